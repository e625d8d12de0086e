"""What the summary and the report say, and that it is true."""

import re

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from cases import diabetes, simulate
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import surefit as sf
from surefit.report.held_out import kaplan_meier


def words(model, **switches):
    return " ".join(model.summary(**switches).split())


def cells(model, name):
    (line,) = (line for line in model.summary().splitlines() if line.startswith(f"{name} "))
    return re.split(r" {2,}", line)[1:]


def survival_times(eta, rng):
    failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return np.column_stack([np.minimum(failure, censoring), failure < censoring])


def test_diabetes_is_answered_in_order_with_evidence_for_each_predictor():
    X, y, names = diabetes()
    model = sf.fit(pl.DataFrame(X, schema=names), y)
    titles = re.findall(r"(.+)\n-+\n", model.summary())
    assert titles == ["On new rows", "Predictors", "The data", "How it was chosen"]
    assert not re.search("no evidence|Marginal FDR|Estimated risk|nan", words(model))
    assert cells(model, "RMSE")[0] == f"{model.performance['rmse']:.1f}"
    table = model.inference()
    for j in np.flatnonzero(model.coef):
        assert float(cells(model, names[j])[4]) == pytest.approx(table.q_value[j], 0.5, 5e-4)


def test_strong_effects_have_their_odds_ratios_and_nothing_casts_doubt_on_them():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((2000, 3)) < 0.4)
    y = rng.logistic(size=2000) < X @ [2, -1, 1] - 1
    model = sf.fit(X, y, "lasso", penalty_factors=[1, 1, 0])
    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    for j in range(3):
        *_, ratio, interval, q_value = cells(model, f"x{j}")
        shown = [float(one) for one in (ratio, *interval.split(" to "))]
        assert_allclose(shown, np.exp([peer.params[j + 1], *peer.conf_int()[j + 1]]), 0.02)
        assert float(q_value.lstrip("<")) < 1e-7
    assert f"2,000 rows, {y.sum():,} cases" in words(model)
    assert "Forced in x2" in words(model)
    assert not re.search("no evidence|chance|large q|Dispersion|Convexity", words(model))


def test_the_dispersion_of_counts_is_stated():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((3000, 2)), rng.negative_binomial(1, 1 / 7, 3000)
    model = sf.fit(X, y, "none", family="poisson")
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()
    assert model.dispersion == pytest.approx(peer.pearson_chi2 / peer.df_resid, rel=0.02)
    assert f"Dispersion {model.dispersion:.1f}" in words(model)


def test_a_wide_ridge_winner_has_ratios_per_sd_and_a_sparse_rival(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = 500 * (rng.standard_normal((60, 400)) + 0.35 * y[:, None])
    model = sf.fit(X, y, ["ridge", "lasso"], n_lambdas=15)
    text, rival = words(model), model.figures.rival
    assert text.startswith("Ridge: 400 predictors, 60 rows, 30 cases")
    j = np.abs(model.coef * model.scales).argmax()
    ratio = float(cells(model, f"x{j}")[2].removesuffix(" per sd"))
    assert ratio - 1 == pytest.approx(np.expm1(model.coef[j] * X[:, j].std()), rel=0.05)
    lasso = sf.fit_path(X, y, "lasso").at(rival.lam)
    assert f"keeps {np.count_nonzero(lasso.coef)}." in text
    assert rival.value > model.performance["deviance"]
    model.report(page := tmp_path / "report.html")
    assert not re.search("marginal FDR|stability|selected", text + page.read_text(), re.IGNORECASE)
    assert page.stat().st_size < 1_000_000


def test_unshrunk_coefficients_spend_a_df_each():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((1000, 8)) + rng.standard_normal((1000, 1))
        y = survival_times(X[:, :4] @ [0.6, -0.6, 0.5, -0.5], rng)
        model = sf.fit_path(X, y, "mcp", family="cox", lambdas=0.07).at(0.07)
        assert np.count_nonzero(model.coef) == 4
        assert model.df >= 4 - model.df_se - 1e-6


def test_the_reason_for_a_choice_is_true():
    X, y = simulate(100, 60, effects=3)
    assert not re.search("best score|simpler", words(sf.fit(X, y, "mcp")))
    for seed in range(6):
        model = sf.fit(*simulate(100, 60, seed, effects=3))
        best = min(model.comparison, key=lambda one: one.score)
        own = next(one.score for one in model.comparison if one.chosen)
        is_best = own == pytest.approx(best.score, rel=1e-12)  # two penalties can give one model
        assert is_best == ("has the best score" in model.reason)
        assert "simpler" not in model.reason or model.penalty.concavity <= best.penalty.concavity


def test_the_comparison_prints_as_a_table_and_stays_a_tuple():
    comparison = sf.fit(*simulate(60, 5)).comparison
    lines = repr(comparison).splitlines()
    assert lines[2].split() == ["Penalty", "Lambda", "Score", "Gap", "to", "best"]
    assert [line.endswith("chosen") for line in lines[3 : 3 + len(comparison)]] == [
        one.chosen for one in comparison
    ]
    assert "No predictors" in comparison._repr_html_()
    assert isinstance(comparison, tuple)


def test_an_effect_that_fades_is_named_and_a_steady_one_is_not():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 2))
    early = rng.exponential(np.exp(-X.sum(axis=1)))
    times = np.where(early < 0.4, early, 0.4 + rng.exponential(np.exp(-X[:, 1])))
    model = sf.fit(X, np.column_stack([times, np.ones(1500)]), "none", family="cox")
    assert re.search("Not proportional for x0[:,]", words(model))
    effects = model.plot("hazards", Figure().add_subplot()).lines[-1].get_ydata()
    assert (effects[0], effects[-1]) == pytest.approx((1, 0), abs=0.3)
    steady = [
        sf.fit(X[:200], survival_times(X[:200, 0], rng), "none", family="cox").figures.drifts
        for _ in range(100)
    ]
    assert np.mean([[p < 0.05 for p in one.values()] for one in steady]) < 0.1


def test_the_roc_curve_has_the_stated_area():
    X, y = simulate(300, 4, noise=3)
    model = sf.fit(X, y > 0, "lasso")
    across, up = model.plot("roc", Figure().add_subplot()).lines[-1].get_data()
    assert np.trapezoid(up, across) == pytest.approx(model.performance["auc"], abs=0.005)


def test_survival_curves_are_those_of_statsmodels():
    times, events = survival_times(np.zeros(200), np.random.default_rng(0)).T
    times, even = np.minimum(np.ceil(10 * times), 15), np.full(200, 1 / 200)
    events *= times < 15
    found, peer = kaplan_meier(times, events, even, even), sm.SurvfuncRight(times, events)
    _, curve, lower, _ = found[:, np.isin(found[0], peer.surv_times)]
    stretch = np.exp(-1.959964 * peer.surv_prob_se / (curve * np.log(curve)))
    assert_allclose([curve, lower], [peer.surv_prob, peer.surv_prob**stretch], 1e-6)


def test_many_levels_of_one_column_do_not_crowd_out_the_others():
    rng = np.random.default_rng(0)
    codes, small = rng.integers(80, size=2000), rng.normal(size=2000)
    y = 10 * rng.normal(size=80)[codes] + 0.2 * small + rng.normal(size=2000) / 10
    text = sf.fit(pl.DataFrame({"shop": [f"s{k}" for k in codes], "small": small}), y).summary()
    assert len(re.findall(r"^shop\[", text, re.MULTILINE)) == 5
    assert re.search(r"^small ", text, re.MULTILINE)
