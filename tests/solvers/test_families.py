"""Binomial, Poisson and Cox paths, against their likelihoods written out in full."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import certificates, needs_shared, penalty_slope, shared_table, simulate
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.metrics import roc_auc_score

import surefit as sf

FAMILIES = ["binomial", "poisson", "cox"]
PENALTIES = [sf.Lasso(), sf.Ridge(), sf.ElasticNet(), sf.MCP(), sf.SCAD(), sf.MCP(3, 0.5)]
MEANS = {"binomial": special.expit, "poisson": np.exp}


def outcome(family, n, p, seed=0):
    """Times are rounded, so that many are tied."""
    X, eta = simulate(n, p, seed, noise=0)
    eta, rng = eta / eta.std(), np.random.default_rng(seed + 1)
    if family == "cox":
        return X, np.column_stack(
            [np.ceil(10 * rng.exponential(np.exp(-eta))), rng.random(n) < 0.8]
        )
    return X, rng.poisson(np.exp(eta)) if family == "poisson" else 1.0 * (
        rng.logistic(size=n) < 1.5 * eta
    )


def efron_terms(y, eta, weights):
    """The score in eta, and the trace of the Hessian, by a loop over events."""
    times, died = y.T
    risks, score, trace = weights * np.exp(eta - eta.max()), weights * died, 0.0
    for time in np.unique(times[died == 1]):
        tied = (times == time) & (died == 1)
        for k in range(tied.sum()):
            shares = risks * (times >= time) * (1 - tied * k / tied.sum())
            shares /= shares.sum()
            score = score - weights[tied].mean() * shares
            trace += weights[tied].mean() * (1 - shares @ shares)
    return score, trace


def recomputed(path, X, y, family, weights):
    X, weights = X.toarray() if sparse.issparse(X) else X, weights / weights.sum()
    if family != "cox":
        mean = weights @ y
        curvature = mean * (1 - mean * (family == "binomial"))
        return certificates(path, X, y, weights, mean=MEANS[family], curvature=curvature)
    scale = np.sqrt(weights @ (X - weights @ X) ** 2)
    curvature = efron_terms(y, np.zeros(len(y)), weights)[1]
    points = np.unique([*range(0, len(path), 9), len(path) - 1])
    coef, lam = path.coef[points], path.lambdas[points, None]
    gradient = (
        np.array([efron_terms(y, X @ one, weights)[0] for one in coef]) @ X / scale.clip(1e-300)
    )
    coef, l1 = coef * scale, lam * path.penalty.l1_ratio
    slope = (
        np.sign(coef) * penalty_slope(path.penalty, curvature * np.abs(coef), l1)
        + (lam - l1) * coef
    )
    return np.where(coef == 0, np.abs(gradient) - l1, np.abs(gradient - slope)) / lam


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize(
    ("shape", "store"),
    [((150, 12), np.array), ((70, 200), np.asfortranarray), ((70, 200), sparse.csr_array)],
)
def test_certificates_are_of_the_true_objective(family, penalty, shape, store):
    X, y = outcome(family, *shape)
    X[:, -1] = X[:, 0]
    weights = np.linspace(0.5, 2, len(y))
    path = sf.fit_path(store(X), y, penalty, family=family, weights=weights)
    assert len(path) == 100 or path.solution.stop
    assert recomputed(path, X, y, family, weights).max() <= 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_columns_too_many_to_hold_dense(family, monkeypatch):
    monkeypatch.setattr("surefit.solvers.irls.LARGEST_HELD_DENSE", 0)
    X, y = outcome(family, 200, 100)
    X = sparse.csc_array(X * (X > 1))
    path = sf.fit_path(X, y, family=family, min_ratio=0.1)
    assert recomputed(path, X, y, family, np.ones(200)).max() <= 1e-6


@needs_shared
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_leukemia(penalty):
    X, y = shared_table("leukemia.csv.gz")
    path = sf.fit_path(X, y, penalty, family="binomial")
    assert recomputed(path, X, y, "binomial", np.ones(len(y))).max() <= 1e-6


@pytest.mark.parametrize(
    ("family", "peer"), [("binomial", sm.families.Binomial), ("poisson", sm.families.Poisson)]
)
def test_no_penalty_is_statsmodels(family, peer):
    X, y = outcome(family, 200, 6)
    offset, weights = np.linspace(-1, 1, 200), np.linspace(0.5, 2, 200)
    expected = sm.GLM(y, sm.add_constant(X), peer(), offset=offset, var_weights=weights).fit(
        tol=1e-13
    )
    path = sf.fit_path(X, y, "none", family=family, offset=offset, weights=weights)
    assert_allclose([path.intercept[0], *path.coef[0]], expected.params, atol=1e-8)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_unpenalized_cox_with_strata_is_statsmodels(ties):
    X, y = outcome("cox", 200, 6)
    strata = np.arange(200) % 3
    expected = sm.PHReg(y[:, 0], X, y[:, 1], strata=strata, ties=ties).fit()
    path = sf.fit_path(X + 1e6, y, "none", family="cox", strata=strata, ties=ties)
    assert_allclose(path.coef[0], expected.params, atol=1e-7)


@pytest.mark.parametrize(("ties", "slope"), [("breslow", np.log(2)), ("efron", np.log(6) / 2)])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
def test_three_tied_events(ties, slope, order):
    X, y = np.array([[1.0], [0], [0]]), np.array([[1, 1], [1, 1], [2, 1]])
    assert_allclose(
        sf.fit_path(X[order], y[order], "none", family="cox", ties=ties).coef, [[slope]]
    )


def test_separated_data_have_a_finite_fit_under_every_penalty():
    X, y = np.array([[-2.0], [-1], [1], [2]]), np.array([0, 0, 1, 1])
    for penalty in "lasso", "mcp", "none":
        path = sf.fit_path(X, y, penalty, family="binomial")
        assert (path.stop_reason, path.converged.all()) == ("", True)
        assert 0 < path.coef.max() < 10
    # The last is the mode under a normal prior of sd 3 on the effect of two standard deviations.
    slope, x = path.coef[0, 0], X[:, 0]
    assert x @ (y - special.expit(slope * x)) == pytest.approx(slope * (2 * x.std() / 3) ** 2)


def test_a_concave_path_on_wide_data_ends_at_separation():
    path = sf.fit_path(*outcome("binomial", 40, 100), "mcp", family="binomial")
    assert path.stop_reason.startswith("separation")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rare_level_that_never_has_the_outcome_is_kept_finite_and_named(family):
    X, y = outcome(family, 200, 3)
    happened = y[:, 1] if family == "cox" else y
    X[:, 0] = (happened == 0) & (np.arange(200) < 60)
    model = sf.fit(X, y, "none", family=family)
    assert -8 < model.coef[0] < -1
    assert "fitted exactly by 'x0'," in model.cautions[0]
    assert np.abs(sf.fit(X, y, "mcp", family=family).coef).max() < 8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_tall_paths_are_certified_however_x_is_stored(family, penalty):
    X, y = outcome(family, 400, 12)
    X, weights = X * (X > -0.5) + 40 * np.arange(12), np.linspace(0.5, 2, 400)
    for stored in X, np.asfortranarray(X), X.astype(np.float32), sparse.csc_array(X):
        path = sf.fit_path(stored, y, penalty, family=family, weights=weights, n_lambdas=40)
        assert len(path) == 40
        assert recomputed(path, stored.astype(float), y, family, weights).max() <= 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_shuffling_rows_changes_nothing(family):
    X, y = outcome(family, 120, 15)
    rows = np.random.default_rng(0).permutation(120)
    for criterion in "cv", "sure":
        plain, shuffled = (
            sf.fit(X[some], y[some], "mcp", family=family, criterion=criterion)
            for some in (slice(None), rows)
        )
        assert_allclose(shuffled.coef, plain.coef, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_auto_finds_a_signal_and_gcv_is_refused(family):
    X, y = outcome(family, 150, 20)
    assert sf.fit(X, y, family=family, folds=3).coef.any()
    assert sf.fit(X, y, "mcp", family=family, criterion="bic").curve.method == "perturbation"
    with pytest.raises(sf.InputError, match="GCV is for Gaussian noise"):
        sf.fit(X, y, family=family, criterion="gcv")


@pytest.mark.parametrize("family", FAMILIES)
def test_perturbation_agrees_with_the_formula_where_the_fit_is_smooth(family):
    path = sf.fit_path(*outcome(family, 600, 30), sf.ElasticNet(0.1), family=family, n_lambdas=5)
    drawn = np.mean([path.df("perturbation", seed=seed)[2:] for seed in range(15)], axis=0)
    assert_allclose(drawn, path.df()[2:], rtol=0.15)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_approximate_leave_one_out_is_close_to_refits(family):
    path = sf.fit_path(*outcome(family, 100, 8), "ridge", family=family, lambdas=[0.3, 0.03])
    assert_allclose(path.risk("loo").values, path.risk("cv", folds=100).values, rtol=0.03)


def test_approximate_leave_one_out_for_cox_rises_and_falls_with_refits():
    path = sf.fit_path(*outcome("cox", 100, 8), family="cox", lambdas=[0.4, 0.2, 0.1, 0.05, 0.01])
    approximate, refits = path.risk("loo").values, path.risk("cv", folds=100).values
    assert np.ptp(approximate - refits) < 0.2 * np.ptp(refits)


def test_cross_validated_auc_is_scikit_learns():
    X, y = outcome("binomial", 120, 8)
    labels = np.arange(120) % 3
    curve = sf.fit(
        X, y, "lasso", family="binomial", folds=labels, measure="auc", lambdas=[9, 0.05]
    ).curve
    refit = sf.fit_path(X[labels > 0], y[labels > 0], family="binomial", lambdas=[9, 0.05])
    assert_allclose(
        curve.fold_scores[0], [roc_auc_score(y[::3], X[::3] @ coef) for coef in refit.coef]
    )


def test_cross_validated_concordance_counts_the_pairs():
    X, y = outcome("cox", 120, 8)
    labels = np.arange(120) % 3
    curve = sf.fit(
        X, y, "lasso", family="cox", folds=labels, measure="concordance", lambdas=0.05
    ).curve
    risk = X[::3] @ sf.fit_path(X[labels > 0], y[labels > 0], family="cox", lambdas=0.05).coef[0]
    times, died = y[::3].T
    first = (died[:, None] == 1) & (
        (times[:, None] < times) | ((times[:, None] == times) & (died == 0))
    )
    assert curve.fold_scores[0, 0] == pytest.approx(np.mean((risk[:, None] > risk)[first]))
