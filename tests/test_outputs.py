"""Three or more classes, and several responses. Their certificates are in test_groups.py."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.linear_model import LogisticRegression, MultiTaskLasso
from typer.testing import CliRunner

import surefit as sf
from surefit.cli.commands import app
from surefit.sklearn import SureClassifier

KINDS = np.array(["ash", "birch", "cedar"])


def trees(n=240, p=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    eta = X[:, :2] @ [[1.5, -1.5, 0], [0, 1, -1]]
    return X, KINDS[(eta + rng.gumbel(size=(n, 3))).argmax(axis=1)], eta + rng.normal(size=(n, 3))


def frame():
    X, kind, Y = trees()
    return pd.DataFrame(X, columns=list("abcde")).assign(kind=kind, u=Y[:, 0], v=Y[:, 1])


def test_no_penalty_is_maximum_likelihood():
    X, y, _ = trees()
    model, peer = sf.fit(X, y, "none"), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert (model.family, model.classes, model.coef.shape) == ("multinomial", tuple(KINDS), (3, 5))
    assert_allclose(model.predict(X), peer.predict(), atol=1e-8)
    assert_allclose(model.coef.sum(axis=0), 0, atol=1e-12)
    assert (model.df, model.log_likelihood) == pytest.approx((12, peer.llf))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_and_lasso_agree_with_scikit_learn(fit_intercept):
    X, y, Y = trees()
    options = {"standardize": False, "fit_intercept": fit_intercept}
    peer = LogisticRegression(C=1 / 24, tol=1e-12, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(sf.fit_path(X, y, "ridge", **options).at(0.1).coef, peer.coef_, atol=1e-6)
    peer = MultiTaskLasso(0.15, tol=1e-12, fit_intercept=fit_intercept).fit(X, Y)
    model = sf.fit_path(X, Y, family="gaussian", **options).at(0.15)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-6)


def test_no_penalty_gives_the_shortest_of_many_fits():
    X, _, Y = trees(20, 40)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = sf.fit(X, Y, "none", family="gaussian")
    assert_allclose(model.coef, np.linalg.lstsq(X, Y - Y.mean(axis=0))[0].T, atol=1e-8)


def test_two_classes_give_the_binomial_lasso():
    X, y, _ = trees()
    both = sf.fit_path(X, y == "ash", family="multinomial").at(0.05 * np.sqrt(2))
    assert_allclose(
        both.predict(X)[:, 1], sf.fit_path(X, y == "ash").at(0.05).predict(X), atol=1e-6
    )


def test_cross_validation_is_explicit_refits():
    X, y, _ = trees()
    folds, lambdas = np.arange(240) % 3, [0.1, 0.01]
    refit = sf.fit_path(X[folds > 0], y[folds > 0], lambdas=lambdas)
    logs = special.log_softmax(refit.coef @ X[::3].T + refit.intercept[..., None], axis=1)
    deviances = -2 * logs[:, np.searchsorted(KINDS, y[::3]), np.arange(80)].mean(axis=1)
    scores = sf.fit_path(X, y, lambdas=lambdas).risk(folds=folds).fold_scores
    assert_allclose(scores[0], deviances, rtol=1e-6)


def test_counts_are_repeated_rows():
    X, y, _ = trees(60)
    counts = np.arange(60) % 3 + 1
    repeated = sf.fit_path(X.repeat(counts, axis=0), y.repeat(counts), n_lambdas=5)
    assert_allclose(sf.fit_path(X, y, counts=counts, n_lambdas=5).coef, repeated.coef, atol=1e-5)


def test_performance_is_that_of_new_rows():
    X, y, Y = trees(20_600)
    model = sf.fit(X[:600], y[:600])
    lower, upper = model.performance.intervals["error"]
    assert lower < np.mean(model.predict_class(X[600:]) != y[600:]) < upper
    model = sf.fit(X[:600], Y[:600], family="gaussian")
    lower, upper = model.performance.intervals["rmse"]
    assert lower < np.sqrt(np.mean((model.predict(X[600:]) - Y[600:]) ** 2)) < upper


@pytest.mark.parametrize("criterion", ["sure", "aic", "bic", "ebic", "loo"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_every_criterion_finds_the_effects(criterion, penalty):
    X, y, Y = trees(70)
    for response, family in (y, None), (Y, "gaussian"):
        model = sf.fit(
            X, response, penalty, family=family, criterion=criterion, n_lambdas=8, min_ratio=0.1
        )
        assert model.is_selected[:2].all()


@pytest.mark.parametrize(
    ("y", "options"), [("kind", {"drop": ["u", "v"]}), (["u", "v"], {"family": "gaussian"})]
)
def test_a_table_is_shown_saved_and_validated(y, options, tmp_path):
    table = frame()
    model = sf.fit(table, y, **options)
    assert model.outputs == (tuple(KINDS) if y == "kind" else ("u", "v"))
    model.report(tmp_path / "report.html")
    model.save(tmp_path / "model.json")
    loaded = sf.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.summary() == model.summary()
    assert model.validate(3).predictions.shape == model.residuals("response").shape
    assert_array_equal(model.stability(3).frequency[:2], 1)
    for kind in "df", "risk", "comparison":
        assert model.plot(kind).has_data()
    intervals = [lambda: model.predict_interval(table)] if model.classes else []
    for refused in model.inference, model.residuals, *intervals:
        with pytest.raises(sf.InputError, match=r"one response|a measurement"):
            refused()
    record = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(record | {"intercept": 1.0}))
    with pytest.raises(sf.InputError, match="each class or response"):
        sf.load(tmp_path / "model.json")


def test_a_rare_class_is_fitted_and_named():
    table = frame().drop(columns=["u", "v"])
    table.loc[[5, 6, 7], "kind"] = "yew", "oak", "oak"
    model = sf.fit(table, "kind")
    assert "'oak' (2), 'yew' (1)" in " ".join(model.source.notes)
    assert model.predict(table).shape == (240, 5)
    assert np.isfinite(model.performance["deviance"])


def test_a_class_that_leaves_with_its_rows():
    table = frame().drop(columns=["u", "v"])
    table.loc[0, ["kind", "a"]] = "alder", np.nan
    model = sf.fit(table, "kind", "lasso", missing="drop")
    assert model.classes == tuple(KINDS)
    assert np.mean(model.predict_class(table[1:]) == table.kind[1:]) > 0.6


def test_bad_responses():
    X, y, Y = trees(60)
    for message, response, options in [
        ("too many", np.arange(60).astype(str), {}),
        ("no offset", y, {"offset": X[:, 0]}),
        ("bounds", y, {"bounds": (0, None)}),
        ("positive_class", y, {"positive_class": "ash"}),
        ("NaN at row 0, column 1", Y * [1, np.nan, 1], {"family": "gaussian"}),
        ("separation", KINDS[np.digitize(X[:, 0], [-0.5, 0.5])], {"penalty": "none"}),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.fit(X, response, **options)


def test_the_classifier():
    X, y, _ = trees()
    classifier, model = SureClassifier("lasso").fit(X, y), sf.fit(X, y, "lasso")
    assert_allclose(classifier.predict_proba(X), model.predict(X))
    assert_array_equal(classifier.predict(X), model.predict_class(X))


@pytest.mark.parametrize(("target", "columns"), [("kind", list(KINDS)), ("u,v", ["u", "v"])])
def test_the_command(target, columns, tmp_path):
    file, saved, runner = str(tmp_path / "trees.csv"), str(tmp_path / "model.json"), CliRunner()
    frame().to_csv(file, index=False)
    flags = [
        "--penalty-groups",
        "a=ab,b=ab",
        "--json",
        "--coefficients",
        str(tmp_path / "coef.csv"),
    ]
    fitted = runner.invoke(app, ["fit", file, "-t", target, "--save", saved, *flags])
    assert json.loads(fitted.stdout)["outputs"] == columns
    header, *rows = csv.reader(io.StringIO(runner.invoke(app, ["predict", saved, file]).stdout))
    assert header == columns
    assert_allclose(np.array(rows, float), sf.load(saved).predict(frame()))
    assert_allclose(pd.read_csv(tmp_path / "coef.csv")[columns][1:].T, sf.load(saved).coef)


def test_intercepts_are_found_far_from_their_start():
    """A skewed column that all but separates the classes needs intercepts in the hundreds."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    X = (np.array([1e5, 10, 7, 3e3])[y] * rng.lognormal(0, 0.3, 400))[:, None]
    path = sf.fit_path(X, y, family="multinomial", n_lambdas=30, min_ratio=1e-5)
    chances = special.softmax(path.coef @ X.T + path.intercept[..., None], axis=1)
    assert path.converged.all()
    assert np.abs(path.coef[-1] * X.std()).max() > 200
    assert_allclose(chances.mean(axis=2), 0.25, atol=1e-9)
