"""Standard errors under uneven and dependent noise: against statsmodels, refits and the truth."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import simulate
from numpy.testing import assert_allclose
from scipy import signal, sparse, special

import surefit as sf


def table(X, y, family="gaussian", robust=True, **options):
    """Of the empty model: only debiasing a Gaussian fit depends on which model it is."""
    path = sf.fit_path(X, y, family=family, lambdas=1e3, **options)
    return path.at(1e3).inference(robust=robust)


def errors(found):
    return np.r_[found.intercept.se, found.se]


def response(family, eta, rng, noise=None):
    noise = rng.standard_normal(len(eta)) if noise is None else noise
    if family == "cox":
        failure = -np.log(special.ndtr(noise)) * np.exp(-eta)
        censoring = rng.exponential(3, len(eta))
        return np.column_stack([np.minimum(failure, censoring), failure < censoring])
    if family == "binomial":
        return 1 * (special.logit(special.ndtr(noise)) < eta)
    return rng.poisson(np.exp(eta + noise / 2)) if family == "poisson" else eta + noise


def over_draws(count, draw):
    """The mean of `draw(rng)`."""
    return np.mean([draw(np.random.default_rng(seed)) for seed in range(count)], axis=0)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [np.ones(200), np.linspace(1, 4, 200)])
def test_least_squares_has_hc3_errors_less_their_mean_bias(storage, weights):
    X, y = simulate(200, 4)
    y *= 1 + np.abs(X[:, 0])
    peer = sm.WLS(y, sm.add_constant(X + 2), weights).fit()
    found = table(storage(X + 2), y, weights=weights)
    assert_allclose(errors(found), peer.HC3_se * np.sqrt(195 / 200))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_clusters_have_the_bias_reduced_errors_of_estimating_equations(family):
    rng = np.random.default_rng(0)
    groups = np.sort(rng.integers(0, 50, 500))
    shared = rng.standard_normal((50, 4))[groups]
    X = shared[:, :3] + 0.3 * rng.standard_normal((500, 3))
    y = response(family, X[:, 0] / 2, rng, 0.8 * shared[:, 3] + 0.6 * rng.standard_normal(500))
    kind = getattr(sm.families, family.title())()
    peer = sm.GEE(y, sm.add_constant(X), groups, family=kind).fit(cov_type="bias_reduced")
    found = table(X, y, family, clusters=groups)
    assert_allclose(errors(found), peer.bse * np.sqrt(496 / 500), 1e-4)
    assert (found.units, found.df.max() < 49) == ("50 clusters", True)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_has_about_the_errors_of_leaving_out_each_cluster(ties):
    rng, groups = np.random.default_rng(0), np.arange(400) // 8
    X = rng.standard_normal((50, 2))[groups] + 0.3 * rng.standard_normal((400, 2))
    y = response("cox", X[:, 0] / 2, rng, rng.standard_normal(50)[groups])
    y[:, 0], strata = np.ceil(20 * y[:, 0]), np.arange(400) % 2

    def refit(kept):
        return (
            sm.PHReg(y[kept, 0], X[kept], y[kept, 1], strata=strata[kept], ties=ties).fit().params
        )

    moves = np.array([refit(groups != one) for one in range(50)]) - refit(groups >= 0)
    found = table(X, y, "cox", clusters=groups, strata=strata, ties=ties)
    assert_allclose(found.se, np.sqrt(49) * moves.std(axis=0), 0.05)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
@pytest.mark.parametrize("p", [4, 130])
def test_counts_give_what_repeated_rows_give(family, p):
    rng = np.random.default_rng(0)
    X, counts = rng.standard_normal((60, p)), rng.integers(2, 6, 60)
    y = response(family, X[:, 0] / 2, rng).round()
    counted = table(X, y, family, counts=counts)
    repeated = table(X.repeat(counts, axis=0), y.repeat(counts, axis=0), family)
    assert_allclose([counted.lower, counted.upper], [repeated.lower, repeated.upper], atol=1e-5)


@pytest.mark.parametrize("p", [5, 400])
@pytest.mark.parametrize("robust", [True, False])
def test_a_rate_with_its_exposure_as_weights_is_the_count_with_an_offset(p, robust):
    rng = np.random.default_rng(0)
    X, years = rng.standard_normal((300, p)), rng.uniform(100, 5000, 300)
    claims = rng.poisson(years * np.exp(0.4 * X[:, 0] - 6))
    rate = table(X, claims / years, "poisson", robust, weights=years)
    count = table(X, claims, "poisson", robust, exposure=years)
    assert_allclose([rate.lower, rate.upper], [count.lower, count.upper], atol=1e-5)


def test_a_row_that_is_fitted_exactly_gets_the_classical_error():
    X, y = simulate(300, 3)
    X[:, 2] = np.arange(300) == 7
    found, classical = table(X, y), table(X, y, robust=False)
    assert found.se[2] == pytest.approx(classical.se[2], rel=0.02)
    assert found.df[2] > 100


def test_intervals_cover_where_the_noise_grows_with_a_skewed_predictor():
    def covered(rng):
        x = rng.lognormal(size=500)
        found = table(x[:, None], x + x * rng.standard_normal(500))
        return found.lower[0] < 1 < found.upper[0]

    assert over_draws(400, covered) >= 0.92


def test_a_noisy_tenth_of_the_rows_is_no_effect():
    def rejected(rng):
        X = np.column_stack([np.arange(300) < 30, rng.standard_normal(300)])
        return table(X, X[:, 1] + (1 + 3 * X[:, 0]) * rng.standard_normal(300)).p_value[0] < 0.05

    assert 0.02 <= over_draws(400, rejected) <= 0.08


def test_visits_of_one_patient_are_not_independent_evidence():
    patient = np.arange(360) // 6

    def rejected(rng):
        y = rng.standard_normal(60)[patient] + rng.standard_normal(360)
        return table((patient % 2)[:, None], y, clusters=patient).p_value[0] < 0.05

    assert 0.02 <= over_draws(400, rejected) <= 0.08


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_tests_hold_their_level_under_autocorrelated_noise(family):
    def rejected(rng):
        values = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((500, 11)), axis=0)
        y = response(family, np.zeros(500), rng, values[:, 10])
        return np.mean(table(values[:, :10], y, family, ordered_by=range(500)).p_value < 0.05)

    assert over_draws(40, rejected) <= 0.08


@pytest.mark.parametrize(
    ("family", "n", "p"), [("binomial", 1000, 40), ("binomial", 300, 80), ("gaussian", 200, 300)]
)
def test_a_forced_treatment_is_adjusted_for_many_weak_confounders(family, n, p):
    def estimate(rng):
        X = rng.standard_normal((n, p + 1))
        confounder = 0.2 * X[:, 1:26].sum(axis=1)
        X[:, 0] = rng.logistic(size=n) < confounder
        y = response(family, confounder - 0.85, rng)
        path = sf.fit_path(X, y, family=family, lambdas=9, penalty_factors=np.arange(p + 1) > 0)
        return path.at(9).inference(columns=[0]).statistic[0]

    statistics = np.array([estimate(np.random.default_rng(seed)) for seed in range(60)])
    assert abs(statistics.mean()) < 3 / np.sqrt(60)  # it is 1.2 without the adjustment
    assert np.sum(np.abs(statistics) > 1.96) <= 8  # 3 are expected


def test_wide_cox_keeps_false_discoveries_down():
    def false(rng):
        X = rng.standard_normal((100, 300))
        y = response("cox", X[:, :4] @ [0.7, -0.7, 0.5, -0.5], rng)
        found = table(X, y, "cox").q_value <= 0.1
        return found[4:].sum() / max(found.sum(), 1), found[:4].sum()

    share, count = over_draws(30, false)
    assert share <= 0.12
    assert count > 0.5
