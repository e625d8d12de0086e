import numpy as np
import pytest
from cases import simulate
from scipy import sparse

import surefit as sf
from surefit.inference.stability import complementary_halves, stability
from surefit.objective.standardize import from_moments


def problem_of(X, y, **options):
    return sf.fit_path(X, y, n_lambdas=1, **options).objective


@pytest.mark.parametrize("p", [12, 260])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_plain", [True, False])
def test_frequencies_are_those_of_refits_on_each_half(p, storage, is_plain):
    X, y = simulate(61, p)
    X[:, 3] = 5
    rng = np.random.default_rng(1)
    weights, offset, options = np.ones(61), np.zeros(61), {}
    if not is_plain:
        weights, offset = rng.integers(0, 4, 61), rng.standard_normal(61)
        options = {"penalty_factors": np.r_[0, rng.uniform(0.5, 2, p - 1)], "bounds": (-0.5, 9)}
        options |= {"standardize": False, "fit_intercept": False}
    problem = problem_of(storage(X), y, weights=weights, offset=offset, **options)
    refits = [
        sf.fit_path(
            X[half], y[half], lambdas=0.4, weights=weights[half], offset=offset[half], **options
        ).coef[0]
        for half in (one.training > 0 for one in complementary_halves(problem, 6, seed=2))
    ]
    found = stability(problem, sf.Procedure(sf.Lasso()), 0.4, pairs=6, seed=2)
    np.testing.assert_array_equal(found.frequency, np.mean(np.array(refits) != 0, axis=0))


def test_the_halves_of_a_pair_share_no_row():
    weights = np.arange(30) % 6
    halves = complementary_halves(problem_of(*simulate(30, 4), weights=weights), 1, 0)
    one, other = (half.training[weights > 0] for half in halves)
    assert (one + other == 1).all()
    assert abs(one.sum() - other.sum()) == 1


@pytest.mark.parametrize("structure", [{"clusters": np.arange(80) // 4}, {"ordered_by": range(80)}])
def test_halves_keep_clusters_and_blocks_of_time_whole(structure):
    for half in complementary_halves(problem_of(*simulate(80, 4), **structure), 3, 0):
        assert half.training.sum() == 40
        assert not np.ptp(half.training.reshape(20, 4), axis=1).any()


@pytest.mark.parametrize("penalty", [sf.Lasso(), sf.MCP()])
def test_real_effects_are_stable_and_noise_is_not(penalty):
    X, noise = simulate(150, 300, rho=0, effects=0)
    found = stability(
        problem_of(X, X[:, :3].sum(axis=1) + noise), sf.Procedure(penalty), 0.3, pairs=20
    )
    assert np.flatnonzero(found.frequency >= 0.9).tolist() == [0, 1, 2]
    assert found.expected_false(0.9) == pytest.approx(found.frequency.sum() ** 2 / (0.8 * 300))


def test_the_seed_decides_and_the_order_of_rows_does_not():
    X, y = simulate(50, 20)
    first, reversed_rows, reseeded = (
        stability(
            problem_of(X[::step], y[::step]), sf.Procedure(sf.Lasso()), 0.2, 5, seed
        ).frequency
        for step, seed in [(1, 0), (-1, 0), (1, 1)]
    )
    assert (first == reversed_rows).all()
    assert (first != reseeded).any()


def test_what_cannot_be_done_is_refused():
    problem = problem_of(*simulate(30, 4))
    for arguments, message in [
        ((problem, sf.Procedure(sf.Ridge()), 1.0), "keeps every predictor"),
        ((problem, sf.Procedure(sf.Lasso()), 0.0), "keeps every predictor"),
        ((problem, sf.Procedure(sf.Lasso()), 1.0, 0), "pairs"),
        (
            (from_moments(problem.moments, problem.options), sf.Procedure(sf.Lasso()), 1.0),
            "needs the rows",
        ),
        ((problem_of(*simulate(3, 4)), sf.Procedure(sf.Lasso()), 1.0), "at least 4 rows"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            stability(*arguments)
    with pytest.raises(sf.InputError, match="threshold"):
        stability(problem, sf.Procedure(sf.Lasso()), 1.0, 1).expected_false(0.5)
