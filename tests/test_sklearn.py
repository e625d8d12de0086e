import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from cases import simulate
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, PoissonRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import surefit as sf
from surefit.sklearn import SureClassifier, SureRegressor


@parametrize_with_checks(
    [
        SureRegressor(),
        SureRegressor("elasticnet", lambdas=0.01, tol=1e-9),
        SureRegressor("elasticnet", family="poisson", criterion="aic", lambdas=0.01, tol=1e-9),
        SureClassifier(n_lambdas=10, cv=3),
        SureClassifier("elasticnet", criterion="aic", lambdas=0.01, tol=1e-9),
    ],
)
def test_the_estimator_contract(estimator, check):
    # That check weights one class 1e7 times the others, so tol times lambda is below rounding.
    is_extreme = check.func.__name__ == "check_class_weight_classifiers"
    with warnings.catch_warnings(
        action="ignore" if is_extreme else "error", category=sf.ConvergenceWarning
    ):
        check(estimator)


def test_it_is_the_librarys_fit():
    X, y = simulate(80, 12)
    weights = np.linspace(1, 3, 80)
    expected = sf.fit(X, y, "mcp", weights=weights, criterion="cv", folds=KFold(4))
    for stored in X, sparse.csr_array(X):
        fitted = SureRegressor("mcp", criterion="cv", cv=KFold(4)).fit(stored, y, weights)
        assert fitted.predict(stored) == pytest.approx(expected.predict(X))


def test_the_classifier_is_the_librarys_fit_with_its_labels():
    X, y = simulate(120, 6)
    frame, labels = (
        pd.DataFrame(X, columns=list("abcdef")),
        np.where(y > np.median(y), "up", "down"),
    )
    expected = sf.fit(X, labels, "lasso", measure="auc", folds=4)
    fitted = SureClassifier("lasso", measure="auc", cv=4).fit(frame, labels)
    assert fitted.predict_proba(frame)[:, 1] == pytest.approx(expected.predict(X))
    assert list(fitted.predict(frame)) == list(expected.predict_class(X))
    assert list(fitted.model_.predict_class(frame)) == list(fitted.predict(frame))


def test_it_works_in_scikit_learns_tools():
    X, y = simulate(120, 10, effects=3, noise=0.3)
    pipeline = make_pipeline(StandardScaler(), SureRegressor())
    assert cross_val_score(pipeline, X, y, cv=3).min() > 0.9
    search = GridSearchCV(pipeline, {"sureregressor__max_size": [1, 5]}, cv=3).fit(X, y)
    assert search.best_params_ == {"sureregressor__max_size": 5}
    selector = SelectFromModel(SureRegressor("lasso"), threshold=1e-300).fit(X, y)
    assert np.array_equal(selector.get_support(), selector.estimator_.coef_ != 0)


def test_names_reach_the_model_and_the_data_does_not():
    X, y = simulate(2000, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fitted = SureRegressor().fit(frame, y)
    assert fitted.model_.names == ("a", "b", "c")
    assert fitted.model_.predict(frame[["c", "a", "b"]]) == pytest.approx(fitted.predict(frame))
    assert len(pickle.dumps(fitted)) < X.nbytes / 2
    assert SureRegressor(keep_data=True).fit(frame, y).model_.path.names == ("a", "b", "c")


def test_groups_reach_the_splitter_and_are_clusters():
    (X, y), groups = simulate(90, 6), np.arange(90) // 3
    folds = list(GroupKFold(3).split(X, y, groups))
    expected = sf.fit(X, y, "lasso", folds=folds, clusters=groups)
    estimator = SureRegressor("lasso", cv=GroupKFold(3))
    assert estimator.fit(X, y, groups=groups).risk_ == pytest.approx(expected.risk)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(StandardScaler(), estimator).fit(X, y, groups=groups)
        assert routed[-1].risk_ == pytest.approx(expected.risk)
        aliased = SureRegressor("lasso", cv=GroupKFold(3).set_split_request(groups="ward"))
        assert aliased.fit(X, y, ward=groups).lambda_ == pytest.approx(expected.lam)
        outer = cross_validate(
            SureClassifier("lasso"), X, y > np.median(y), cv=GroupKFold(2),
            params={"groups": groups}, return_estimator=True,
        )  # fmt: skip
    assert "cluster" in outer["estimator"][0].model_.performance.method
    with pytest.raises(TypeError, match="gruops"):
        estimator.fit(X, y, gruops=groups)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "b": 1, "c": 0.5}])
def test_class_weights_are_those_of_logistic_regression(class_weight):
    X, y = simulate(150, 3, noise=3)
    labels = np.array([*"abc"])[np.digitize(y, np.quantile(y, [0.2, 0.45]))]
    ours = SureClassifier("none", class_weight=class_weight, tol=1e-9).fit(X, labels)
    theirs = LogisticRegression(C=1e12, class_weight=class_weight, tol=1e-10).fit(X, labels)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)


def test_a_rate_with_exposure_is_poisson_regression_on_weighted_rates():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(200, 3)), rng.uniform(0.2, 3, 200)
    claims = rng.poisson(years * np.exp(X[:, 0] / 2))
    theirs = PoissonRegressor(alpha=0, tol=1e-10).fit(X, claims / years, years)
    score = theirs.score(X, claims / years, years)
    for shift in {"exposure": years}, {"offset": np.log(years)}:
        ours = SureRegressor("none", family="poisson").fit(X, claims, **shift)
        assert ours.predict(X, **shift) == pytest.approx(years * theirs.predict(X), rel=1e-5)
        assert ours.score(X, claims, **shift) == pytest.approx(score)
        with pytest.raises(sf.InputError, match="here too"):
            ours.predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = SureRegressor(family="poisson")
        assert cross_val_score(estimator, X, claims, cv=2, params={"exposure": years}).min() > 0.1
        pipeline = make_pipeline(StandardScaler(), estimator).fit(X, claims, exposure=years)
        assert pipeline.predict(X, exposure=years).sum() == pytest.approx(claims.sum())
    with pytest.raises(sf.InputError, match="SureClassifier"):
        SureRegressor(family="binomial").fit(X, claims > 0)


def test_several_responses_are_the_multitask_lasso():
    X, y = simulate(60, 5)
    Y = np.column_stack([y, X[:, 1] - y])
    ours = SureRegressor("lasso", lambdas=0.2, standardize=False).fit(X, Y)
    theirs = MultiTaskLasso(0.2, tol=1e-12).fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
