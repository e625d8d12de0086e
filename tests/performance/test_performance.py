"""Stated performance, validation and prediction intervals, against new rows and explicit refits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from cases import diabetes, simulate
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app
from surefit.performance import held_out

KEYS = {
    "gaussian": ["rmse", "mae", "r2"], "binomial": ["deviance", "auc", "brier"],
    "poisson": ["deviance", "mae"], "cox": ["concordance"],
}  # fmt: skip


def sample(family, n, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    eta = X[:, :3] @ [0.8, -0.5, 0.3]
    if family == "cox":
        failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        return X, np.column_stack([np.minimum(failure, censoring), failure < censoring])
    if family == "binomial":
        return X, 1 * (rng.logistic(size=n) < eta)
    return X, rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.standard_normal(n)


def measured(family, y, predicted):
    if family == "cox":
        known = (y[:, :1] < y[:, 0]) & (y[:, 1:] > 0)
        return [np.mean((predicted[:, None] > predicted)[known])]
    if family == "binomial":
        scores = [metrics.roc_auc_score(y, predicted), metrics.brier_score_loss(y, predicted)]
        return [2 * metrics.log_loss(y, predicted), *scores]
    absolute = metrics.mean_absolute_error(y, predicted)
    if family == "poisson":
        return [metrics.mean_poisson_deviance(y, predicted), absolute]
    return [metrics.root_mean_squared_error(y, predicted), absolute, metrics.r2_score(y, predicted)]


def rmse(model, X, y):
    return np.sqrt(np.mean((y - model.predict(X)) ** 2))


def covered(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("family", KEYS)
def test_performance_is_that_on_new_rows(family):
    model = sf.fit(*sample(family, 3000), "lasso", family=family)
    X, y = sample(family, 3000, seed=1)
    assert list(model.performance) == KEYS[family]
    for name, real in zip(KEYS[family], measured(family, y, model.predict(X)), strict=True):
        lower, upper = model.performance.intervals[name]
        assert abs(model.performance[name] - real) < upper - lower < 0.2


@pytest.mark.parametrize("family", KEYS)
@pytest.mark.parametrize("penalty", ["lasso", "ridge", "none"])
def test_newton_steps_stand_in_for_refits(family, penalty):
    own = sf.fit_path(*sample(family, 600, 3), penalty, family=family).at(0.01).assessment
    refits = held_out.by_refits(own.objective, own.procedure, own.solution.lambdas, 10, 1)
    assert "approximate" in own.held_out.method
    stepped, exact = own.held_out.pooled(), refits.pooled()
    moved = exact.eta - own.predictor("")[exact.rows]
    assert np.std(stepped.eta - exact.eta) < 0.3 * np.std(moved)


@pytest.mark.parametrize(
    ("n", "p", "penalty"), [(60, 200, "lasso"), (60, 200, "mcp"), (200, 15, "mcp")]
)
def test_selection_does_not_flatter_the_stated_error(n, p, penalty):
    squares = []
    for seed in range(15):
        X, y = sample("gaussian", n + 2000, p, seed)
        model = sf.fit(X[:n], y[:n], penalty)
        squares.append([rmse(model, X[n:], y[n:]) ** 2, model.performance["rmse"] ** 2])
    real, stated = np.sqrt(np.mean(squares, axis=0))
    assert 0.9 < real / stated < 1.1


def test_a_sample_serves_for_very_many_rows_and_keeps_a_rare_class(monkeypatch):
    X, _ = sample("binomial", 20_000)
    y = np.random.default_rng(1).logistic(size=20_000) < X[:, 0] - 5
    path = sf.fit_path(X, y, "none")
    whole = path.at(0).performance
    monkeypatch.setattr(held_out, "MOST_ROWS", 3000)
    some = path.at(0).performance
    assert "a sample of" in some.method
    assert_allclose(list(some.values()), list(whole.values()), 0.03)


def test_diabetes_has_an_rmse_near_55_against_77():
    found = sf.fit(*diabetes()[:2]).performance
    assert (found["rmse"], found.null["rmse"]) == pytest.approx((54.7, 77), abs=0.6)
    assert found["r2"] == pytest.approx(1 - (found["rmse"] / found.null["rmse"]) ** 2)
    assert found.beats_null


def test_a_mean_that_is_not_linear_counts_as_error():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5))
    model = sf.fit(X, X[:, 0] + 2 * np.sign(X[:, 1] * X[:, 2]) + 0.5 * rng.standard_normal(3000))
    assert model.performance["rmse"] ** 2 == pytest.approx(4.25, abs=0.15)
    assert "true mean" not in model.summary()


def test_pure_noise_has_an_auc_of_a_half_whatever_its_tuning_score():
    models = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((80, 20)), rng.random(80) < 0.5
        models.append(sf.fit(X, y, measure="auc", n_lambdas=12))
    assert {one.performance["auc"] for one in models if not one.coef.any()} == {0.5}
    assert sum(bool(one.performance.beats_null) for one in models) <= 1
    for one in models:
        assert one.coef.any() <= (one.performance["auc"] != one.risk)
        assert "auc" not in repr(one)


def test_equal_rows_tie_in_the_auc():
    sex = np.arange(1000) % 2
    y = np.random.default_rng(0).random(1000) < 0.2 + 0.5 * sex
    found = sf.fit(sex[:, None], y, "none").performance["auc"]
    assert found == pytest.approx(metrics.roc_auc_score(y, sex), abs=0.005)


@pytest.mark.parametrize("family", KEYS)
def test_counts_give_the_performance_of_repeated_rows(family):
    (X, y), counts = sample(family, 40), np.arange(40) % 5 * 10 + 20
    y = y.round()
    counted = sf.fit(X, y, "none", family=family, counts=counts)
    repeated = sf.fit(
        X.repeat(counts, axis=0), y.repeat(counts, axis=0), "none", family=family, folds=10
    )
    assert_allclose(list(counted.performance.values()), list(repeated.performance.values()), 0.03)
    assert counted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_twins_and_clusters_are_held_out_together():
    X, y = simulate(1050, 100, effects=3, noise=0.6)
    twice = np.arange(100) // 2
    noisy = y[twice] + 0.1 * np.random.default_rng(1).standard_normal(100)
    for options in {}, {"clusters": twice}:
        model = sf.fit(X[twice], noisy, **options)
        assert "clusters" in model.performance.method
        assert 0.75 < rmse(model, X[50:], y[50:]) / model.performance["rmse"] < 1.3


def test_rows_listed_by_place_are_judged_among_themselves_unless_dated():
    rng, towns = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    frame = pd.DataFrame({"x": rng.normal(size=60)[towns] + rng.normal(size=480)})
    frame["y"] = frame.x + rng.normal(size=60)[towns] + rng.normal(size=480)
    model = sf.fit(frame, "y", "lasso")
    shuffled = sf.fit(frame.sample(frac=1, random_state=0), "y", "lasso").performance
    assert model.performance["rmse"] == pytest.approx(shuffled["rmse"]) and shuffled.later is None
    later = sf.fit(frame, "y", "lasso", ordered_by=np.arange(480)).performance["rmse"]
    assert model.performance.later == pytest.approx(later, rel=0.03)
    assert "On new rows" in model.summary() and "come after" in " ".join(model.summary().split())
    dated = frame.assign(day=pd.date_range("2020-01-01", periods=480))
    assert "On later rows" in sf.fit(dated, "y", "lasso").summary()


def test_a_number_that_names_units_is_pointed_out():
    rng = np.random.default_rng(0)
    units = rng.integers(50, size=300)
    frame = pd.DataFrame(rng.normal(size=(50, 3))[units], columns=[*"abc"])
    frame = frame.assign(prof=units, x=rng.normal(size=300), y=frame.a + rng.normal(size=300))
    assert not sf.fit(frame, "y", "lasso").cautions
    frame["y"] += rng.normal(size=50)[units]
    assert "clusters='prof'" in sf.fit(frame, "y", "lasso").cautions[0]
    assert not sf.fit(frame, "y", "lasso", clusters="prof").cautions


def test_each_of_several_responses_has_intervals_of_its_own(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    Y = X[:, :2] + rng.normal(size=(5000, 2)) * [0.2, 3]
    model = sf.fit(X[:1000], Y[:1000], "lasso", family="gaussian")
    ends = model.predict_interval(X[1000:], 0.8)
    cover = np.mean((ends[..., 0] <= Y[1000:]) & (Y[1000:] <= ends[..., 1]), axis=0)
    assert cover == pytest.approx([0.8, 0.8], abs=0.04)
    model.save(tmp_path / "model.json")
    assert (sf.load(tmp_path / "model.json").predict_interval(X[1000:], 0.8) == ends).all()


def test_random_walks_are_judged_on_later_rows():
    found = []
    for seed in range(10):
        walks = np.random.default_rng(seed).standard_normal((400, 21)).cumsum(axis=0)
        X, y = walks[:, 1:], walks[:, 0]
        model = sf.fit(X[:300], y[:300], "lasso")
        assert "later rows" in model.performance.method
        squares = rmse(model, X[300:], y[300:]) ** 2, model.performance["rmse"] ** 2
        found.append([*squares, np.sum(model.inference().q_value <= 0.1)])
    real, stated, discoveries = np.mean(found, axis=0)
    assert 0.5 < real / stated < 2
    assert discoveries < 0.5


@pytest.mark.parametrize("family", KEYS)
def test_validation_is_the_whole_fit_on_the_other_rows(family):
    (X, y), labels = sample(family, 300), np.arange(300) % 3
    options = {"penalty": ["lasso", "ridge"], "family": family, "criterion": "bic", "n_lambdas": 20}
    found, scores = sf.fit(X, y, **options).validate(labels), []
    for held in labels == np.arange(3)[:, None]:
        predicted = sf.fit(X[~held], y[~held], **options).predict(X[held])
        ratios = found.predictions[held] / predicted
        assert_allclose(ratios, ratios[0] if family == "cox" else 1, 1e-4)
        scores.append(measured(family, y[held], predicted)[-1 if family == "cox" else 1])
    name = KEYS[family][family != "cox"]
    assert found.performance[name] == pytest.approx(np.mean(scores), rel=1e-4)
    assert "3 repeats of the whole fit" in " ".join(repr(found).split())


def test_your_splits_in_time_are_those_that_are_held_out():
    X, y = simulate(120, 4)
    model = sf.fit(X, y, "lasso", folds=TimeSeriesSplit(4))
    assert model.performance.method.startswith("your folds held out from 4")
    assert np.isnan(model.validate().predictions).tolist() == [True] * 48 + [False] * 72


def test_a_single_case_gives_no_estimate():
    model = sf.fit(simulate(50, 2)[0], np.arange(50) == 0, "ridge", criterion="aic")
    assert not model.performance
    assert "too few rows of the second class" in " ".join(model.summary().split())


def test_calibration_shows_overfitting_and_shrinkage():
    X, y = sample("binomial", 400, 60)
    path = sf.fit_path(X, y, "ridge")
    loose, tight = (path.at(lam).validate(5) for lam in (1e-4, 1.0))
    assert loose.calibration.slope < 0.7 < 2 < tight.calibration.slope
    assert loose.calibration.observed.mean() == pytest.approx(y.mean())
    assert (np.diff(loose.calibration.predicted) > 0).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_residuals_and_the_log_likelihood_are_those_of_statsmodels(family):
    X, y = sample(family, 200)
    model = sf.fit(X, y, "none", family=family, offset=X[:, 0] ** 2 / 9)
    kind = getattr(sm.families, family.title())()
    peer = sm.GLM(y, sm.add_constant(X), kind, offset=X[:, 0] ** 2 / 9).fit()
    assert model.log_likelihood == pytest.approx(peer.llf)
    for name in "deviance", "pearson", "response":
        assert_allclose(model.residuals(name), getattr(peer, f"resid_{name}"), atol=1e-5)


def test_the_partial_likelihood_is_that_of_statsmodels():
    X, y = sample("cox", 200)
    y[:, 0] = np.ceil(10 * y[:, 0])
    model, peer = sf.fit(X, y, "none", family="cox"), sm.PHReg(y[:, 0], X, y[:, 1], ties="efron")
    assert model.log_likelihood == pytest.approx(peer.fit().llf)
    assert_allclose(model.residuals("response") @ X, 0, atol=1e-3)


@pytest.mark.parametrize(
    "noise",
    [
        lambda X, rng: rng.gamma(3, size=len(X)),
        lambda X, rng: np.exp(X[:, 0] / 2) * rng.standard_normal(len(X)),
        lambda X, rng: (0.3 + np.abs(X[:, 1])) * rng.standard_t(4, len(X)),
        lambda X, rng: (1 + 3 * (X[:, 2] > 0)) * rng.standard_normal(len(X)),
    ],
)
def test_prediction_intervals_cover_each_kind_of_row(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((23_000, 4))
    X[:, 2] = X[:, 2] > 1
    y = 2 * X[:, 0] + noise(X, rng)
    ends, (X, y) = (
        sf.fit(X[:3000], y[:3000], "lasso").predict_interval(X[3000:]),
        (X[3000:], y[3000:]),
    )
    assert np.mean(y < ends[:, 0]) == pytest.approx(0.05, abs=0.015)
    assert np.mean(y > ends[:, 1]) == pytest.approx(0.05, abs=0.015)
    for kind in (
        X[:, 0] > 1,
        X[:, 0] < -1,
        np.abs(X[:, 1]) > 1.5,
        np.abs(X[:, 1]) < 0.3,
        X[:, 2] > 0,
    ):
        assert covered(ends, y)[kind].mean() == pytest.approx(0.9, abs=0.05)


def test_prediction_intervals_for_counts_are_whole_and_follow_the_exposure():
    rng = np.random.default_rng(0)
    X, years = rng.standard_normal((6000, 3)), rng.uniform(5, 50, 6000)
    y = rng.poisson(years * np.exp(X[:, 0] / 2) * rng.gamma(5, 0.2, 6000))
    model = sf.fit(X[:2000], y[:2000], "lasso", family="poisson", exposure=years[:2000])
    ends = model.predict_interval(X[2000:], exposure=years[2000:])
    assert (ends >= 0).all()
    assert not (ends % 1).any()
    assert covered(ends, y[2000:]).mean() == pytest.approx(0.91, abs=0.03)


def test_a_heavier_row_has_a_narrower_interval():
    X, y = simulate(100, 3)
    light, heavy = np.diff(sf.fit(X, y).predict_interval(X[[0, 0]], weights=[1, 4]))[:, 0]
    assert light == pytest.approx(2 * heavy)


def test_what_has_no_interval_is_refused():
    X, y = simulate(30, 3)
    for model, options, message in [
        (sf.fit(X, y), {"level": 0.99}, "at most 0.935"),
        (sf.fit(X, y), {"level": 90}, "between 0 and 1"),
        (sf.fit(X, y > 0, "ridge"), {}, "measurement or a count"),
        (sf.fit(sf.Moments.of(X, y)), {}, "held-out residuals"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            model.predict_interval(X, **options)


def test_moments_give_the_error_that_rows_give():
    X, y = simulate(2000, 10)
    rowless, usual = (
        sf.fit(*data, penalty="lasso").performance for data in ([sf.Moments.of(X, y)], [X, y])
    )
    assert (rowless["rmse"], rowless["r2"]) == pytest.approx((usual["rmse"], usual["r2"]), 0.005)


def test_figures_are_never_made_from_rows_that_were_overwritten():
    X, y = simulate(500, 5)
    model, expected = sf.fit(X, y), sf.fit(X, y).performance["rmse"]
    X[:] = special.ndtr(X)
    assert model.performance["rmse"] == pytest.approx(expected, rel=0.01)
    with pytest.raises(sf.InputError, match="X has changed"):
        model.inference()


def test_the_command_validates_and_gives_intervals_from_a_saved_model(tmp_path):
    X, y = simulate(200, 2)
    frame = pl.DataFrame({"a": X[:, 0], "kind": ["u", "v"] * 100, "y": y * np.tile([1, 9], 100)})
    frame.write_csv(file := tmp_path / "rows.csv")
    model, saved = sf.fit(frame, "y", "lasso"), str(tmp_path / "model.json")
    fit = ["fit", str(file), "-t", "y", "--penalty", "lasso", "--validate", "--save", saved]
    assert repr(model.validate()) in CliRunner().invoke(app, fit).stdout
    record = json.loads(CliRunner().invoke(app, [*fit, "--json"]).stdout)
    assert record["performance"] == pytest.approx(dict(model.performance))
    assert record["validation"]["performance"] == pytest.approx(dict(model.validate().performance))
    assert sf.load(saved).performance == pytest.approx(dict(model.performance))
    printed = CliRunner().invoke(app, ["predict", saved, str(file), "--interval", "0.8"]).stdout
    found = pl.read_csv(printed.encode())
    assert found.columns == ["prediction", "lower", "upper"]
    assert_allclose(found[:, 1:], model.predict_interval(frame, 0.8))
