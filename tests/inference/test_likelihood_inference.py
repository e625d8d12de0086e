from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import surefit as sf
from surefit.inference.stability import complementary_halves

FAMILIES = ["binomial", "poisson", "cox"]
EFFECTS = np.array([0.7, -0.7, 0.5, -0.3])


def sample(family, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    eta = X[:, :4] @ EFFECTS
    if family == "cox":
        failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        return X, np.column_stack([np.minimum(failure, censoring), failure < censoring])
    return X, rng.poisson(np.exp(eta)) if family == "poisson" else 1 * (rng.logistic(size=n) < eta)


def fit(X, y, family, lam=0.1, penalty="lasso", **options):
    return sf.fit_path(X, y, penalty, family=family, lambdas=lam, **options).at(lam)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_with_rows_enough_the_table_is_that_of_statsmodels(family, has_intercept, storage):
    sm = pytest.importorskip("statsmodels.api")
    X, y = sample(family, 300, 5)
    X, offset = X * [1, 20, 0.1, 1, 1] + 0.5, np.linspace(-0.3, 0.3, 300)
    options = {"offset": offset, "fit_intercept": has_intercept, "bounds": (-0.01, np.inf)}
    table = fit(storage(X), y, family, **options).inference(0.9, robust=False)
    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    design = sm.add_constant(X) if has_intercept else X
    peer = sm.GLM(y, design, kind, offset=offset).fit(tol=1e-13)
    if family == "poisson":
        peer = peer.model.fit(tol=1e-13, scale=float(max(peer.pearson_chi2 / peer.df_resid, 1)))
    assert table.method == "maximum likelihood"
    theirs = peer.params, peer.bse, peer.conf_int(0.1)[:, 0], peer.pvalues
    for name, expected in zip(("debiased", "se", "lower", "p_value"), theirs, strict=True):
        first = [getattr(table.intercept, name)] if has_intercept else []
        np.testing.assert_allclose(np.r_[first, getattr(table, name)], expected, 1e-5, 1e-8)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("strata", [None, np.arange(200) % 3])
def test_the_cox_table_is_that_of_statsmodels(ties, strata):
    sm = pytest.importorskip("statsmodels.api")
    X, y = sample("cox", 200, 5)
    y[:, 0] = np.ceil(10 * y[:, 0])
    table = fit(X, y, "cox", ties=ties, strata=strata).inference(robust=False)
    peer = sm.PHReg(y[:, 0], X, y[:, 1], ties=ties, strata=strata).fit()
    np.testing.assert_allclose([table.debiased, table.se], [peer.params, peer.bse], 1e-5)
    assert table.intercept is None


def test_intervals_allow_for_overdispersed_counts():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2000, 100)), rng.negative_binomial(1, 1 / 7, 2000)  # variance 7 mu
    table = fit(X, y, "poisson").inference()
    assert table.method == "maximum likelihood"
    assert np.mean(table.p_value > 0.05) > 0.85


def test_unequal_weights_give_the_sandwich():
    X, y = sample("binomial", 500, 4)
    weights = np.arange(500) % 4
    table = fit(X + 1, y, "binomial", weights=weights).inference(robust=False)
    design = np.column_stack([np.ones(500), X + 1])
    chance = stats.logistic.cdf(design @ np.r_[table.intercept.debiased, table.debiased])
    np.testing.assert_allclose(weights * (y - chance) @ design, 0, atol=1e-6)
    bread, filling = (design.T * weights**k * chance * (1 - chance) @ design for k in (1, 2))
    covariance = np.linalg.solve(bread, np.linalg.solve(bread, filling).T)
    np.testing.assert_allclose(
        np.r_[table.intercept.se, table.se] ** 2, covariance.diagonal(), 1e-5
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [7, 150])
def test_copies_and_constants_get_no_interval(family, p):
    X, y = sample(family, 300, p)
    X[:, 5], X[:, 6] = X[:, 0], 2
    assert np.flatnonzero(np.isnan(fit(X, y, family).inference().se)).tolist() == [0, 5, 6]


@pytest.mark.parametrize("p", [6, 150])
def test_cox_gives_no_interval_to_a_column_that_is_constant_within_strata(p):
    X, y = sample("cox", 300, p)
    X[:, 5] = np.arange(300) % 3
    table = fit(X, y, "cox", strata=X[:, 5]).inference()
    assert np.flatnonzero(np.isnan(table.se)).tolist() == [5]


@pytest.mark.parametrize("family", FAMILIES)
def test_debiased_intervals_cover(family):
    truth, covered = np.r_[EFFECTS, np.zeros(146)], []
    for seed in range(30):
        table = fit(*sample(family, 200, 150, seed), family).inference()
        covered.append((table.lower < truth) & (truth < table.upper))
    assert table.method == "debiased"
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(covered, axis=0)[:4].mean() > 0.88


@pytest.mark.parametrize("family", FAMILIES)
def test_debiasing_follows_units_and_ignores_storage_and_rows_without_weight(family):
    X, y = sample(family, 220, 120)
    plain, units = fit(X[:200], y[:200], family).inference(), np.geomspace(0.01, 100, 120)
    weights = 3.0 * (np.arange(220) < 200)
    other = fit(sparse.csc_array((X + 1) * units), y, family, weights=weights).inference()
    np.testing.assert_allclose(other.debiased * units, plain.debiased, atol=1e-5)
    np.testing.assert_allclose(other.se * units, plain.se, atol=1e-5)


def test_intervals_that_would_not_hold_are_refused():
    with pytest.raises(sf.InputError, match=r"rarer class.*fewer predictors"):
        fit(*sample("binomial", 60, 200), "binomial").inference()


def test_a_level_without_events_leaves_the_others_their_intervals():
    X, y = sample("binomial", 600, 5)
    X[:, 4] = np.arange(600) < 30
    table = fit(X, y * (1 - X[:, 4]), "binomial").inference(robust=False)
    rest = fit(X[30:, :4], y[30:], "binomial").inference(robust=False)
    assert [bool(note) for note in table.notes] == [False] * 4 + [True]
    assert "separation" in table.notes[4]
    np.testing.assert_allclose([table.debiased[:4], table.se[:4]], [rest.debiased, rest.se], 0.02)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_chance_selections_come_from_each_gradients_variance(family, storage):
    X, y = sample(family, 150, 30)
    model = fit(storage(X + 2), y, family, 0.15 if family == "poisson" else 0.08)
    eta = (X + 2) @ model.coef + model.intercept
    mean = np.exp(eta) if family == "poisson" else stats.logistic.cdf(eta)
    variance = mean if family == "poisson" else mean * (1 - mean)
    Z = (X - np.average(X, axis=0, weights=variance)) / X.std(axis=0)
    excess = max(np.sum((y - mean) ** 2) / variance.sum(), 1) if family == "poisson" else 1
    tails = 2 * stats.norm.sf(150 * model.lam / np.sqrt(excess * variance @ Z**2))
    assert model.path.mfdr().expected_false[0] == pytest.approx(tails.sum(), rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_selecting_by_marginal_fdr_keeps_noise_out(family):
    false, found = [], []
    for seed in range(20):
        X, y = sample(family, 200, 100, seed)
        path = sf.fit_path(X, y, "lasso", family=family, n_lambdas=20, min_ratio=0.15)
        chosen = path.coef[path.mfdr().largest_under(0.1)] != 0
        false.append(chosen[4:].sum() / max(chosen.sum(), 1))
        found.append(chosen[:4].sum())
    assert np.mean(false) <= 0.12
    assert np.mean(found) > 1.5


@pytest.mark.parametrize("family", FAMILIES)
def test_frequencies_are_those_of_refits_on_stratified_halves(family):
    X, y = sample(family, 81, 12)
    model, marked = fit(X, y, family), (y[:, 1] if family == "cox" else y) > 0
    halves = [
        np.flatnonzero(half) for half, _ in complementary_halves(model.path.objective, 4, seed=0)
    ]
    assert all(abs(marked[half].sum() - marked.sum() / 2) <= 1 for half in halves)
    assert not set(halves[0]) & set(halves[1])
    refits = [fit(X[half], y[half], family).coef != 0 for half in halves]
    np.testing.assert_array_equal(model.stability(4).frequency, np.mean(refits, axis=0))


@pytest.mark.parametrize("rare", [0, 1])
def test_each_half_needs_a_row_of_each_class(rare):
    X, _ = sample("binomial", 21, 4)
    y = np.where(np.arange(21) < 2, rare, 1 - rare)
    assert fit(X, y, "binomial").stability(5).halves == 10
    with pytest.raises(sf.InputError, match=r"two rows of the (first|second) class"):
        fit(X[1:], y[1:], "binomial").stability()


def test_a_gaussian_df_at_its_cap_is_refused():
    X, y = sample("poisson", 40, 80)
    with pytest.raises(sf.InputError, match="degrees of freedom"):
        replace(fit(X, y, "gaussian"), df=39.0).inference()
