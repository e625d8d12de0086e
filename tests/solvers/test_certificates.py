"""Optimality, recomputed from the published coefficients by code that shares nothing with ours."""

import numpy as np
import pytest
from cases import SHARED, certificates, needs_shared, shared_table, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import surefit as sf

PENALTIES = [
    sf.Lasso(),
    sf.Ridge(),
    sf.ElasticNet(),
    sf.MCP(),
    sf.SCAD(),
    sf.MCP(3, 0.5),
    sf.SCAD(3, 0.8),
]
STORES = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "single rows": np.float32,
    "single columns": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "sparse": sparse.csr_array,
}


def assert_certified(X, y, penalty, **options):
    path = sf.fit_path(X, y, penalty, **options)
    recomputed = certificates(path, X, y, **options)
    assert recomputed.max() <= 1e-6
    assert_allclose(path.kkt, recomputed, atol=2e-7)
    assert path.converged.all()
    return path


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("shape", [(120, 15), (30, 90), (50, 700), (260, 250)], ids=str)
@pytest.mark.parametrize("store", STORES)
def test_every_penalty_shape_and_storage(penalty, shape, store):
    X, y = simulate(*shape)
    X[np.abs(X) < 0.7] = 0
    X[:, -1], X[:, -2] = X[:, 0], -2 * X[:, 1]
    assert_certified(STORES[store](X), y, penalty)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_sparse_columns_too_many_for_a_gram_block(penalty):
    rng = np.random.default_rng(0)
    X = sparse.random_array((900, 3000), density=0.004, rng=rng, format="csc")
    X = sparse.hstack([X, X[:, :50]])
    y = X @ (rng.standard_normal(3050) * (np.arange(3050) < 300)) + 0.3 * rng.standard_normal(900)
    assert_certified(X, y, penalty, weights=rng.uniform(0.5, 2, 900))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(40, 8), (12, 30), (25, 450)]),
    st.sampled_from(PENALTIES),
    st.sampled_from(["rows", "columns", "sparse"]),
    st.sets(
        st.sampled_from(
            ["weights", "offset", "penalty_factors", "bounds", "standardize", "fit_intercept"]
        )
    ),
)
def test_any_mix_of_options(seed, shape, penalty, store, chosen):
    (n, p), rng = shape, np.random.default_rng(seed)
    X, y = simulate(n, p, seed)
    X = X * rng.uniform(0.3, 3, p) + rng.standard_normal(p)
    choices = {
        "weights": rng.exponential(size=n) * (np.arange(n) != 2),
        "offset": rng.standard_normal(n),
        "penalty_factors": rng.uniform(0.2, 3, p) * (np.arange(p) > 1),
        "bounds": (rng.choice([0, -0.2, -np.inf], p), rng.choice([0, 0.3, np.inf], p)),
        "standardize": False,
        "fit_intercept": False,
    }
    options = {name: choices[name] for name in chosen}
    path = assert_certified(STORES[store](X), y, penalty, **options)
    lower, upper = options.get("bounds", (-np.inf, np.inf))
    assert ((lower <= path.coef) & (path.coef <= upper)).all()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(60, 12), (30, 120), (40, 300)]),
    st.sampled_from(["lasso", "ridge", "mcp", "scad"]),
)
def test_units_order_and_storage_leave_predictions_alone(seed, shape, penalty):
    (n, p), rng = shape, np.random.default_rng(seed)
    X, y = simulate(n, p, seed)
    plain = sf.fit_path(X, y, penalty)
    rows, columns = rng.permutation(n), rng.permutation(p)
    other = ((X + rng.normal(0, 50, p)) * 10 ** rng.uniform(-4, 4, p))[:, columns]
    moved = sf.fit_path(sparse.csc_array(other[rows]), 1e3 * y[rows] - 77, penalty)
    expected = 1e3 * (plain.coef @ X.T + plain.intercept[:, None]) - 77
    assert_allclose(moved.coef @ other.T + moved.intercept[:, None], expected, atol=1e-3)


@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
def test_one_lambda_alone_is_the_point_on_the_path(penalty):
    X, y = simulate(40, 300, rho=0.8)
    path = sf.fit_path(X, y, penalty)
    alone = sf.fit_path(X, y, penalty, lambdas=path.lambdas[80])
    assert_allclose(alone.coef[0], path.coef[80], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_no_predictor_on_the_plateau_is_worth_dropping(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 40)) + 1.5 * rng.standard_normal((60, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X @ rng.standard_normal(40) + rng.standard_normal(60)
    path, y, tried = sf.fit_path(X, y, sf.MCP(2), n_lambdas=40), y - y.mean(), 0
    for lam, coef in zip(path.lambdas, path.coef, strict=True):
        active = np.flatnonzero(coef)
        if (np.abs(coef[active]) > 2 * lam).all():  # so each costs gamma lambda^2 / 2
            for j in active:
                rest = X[:, active[active != j]]
                without = y - rest @ np.linalg.lstsq(rest, y)[0]
                assert np.mean(without**2 - (y - X @ coef) ** 2) / 2 > 0.999 * lam**2
                tried += 1
    assert tried > 50


@pytest.mark.parametrize("seed", range(5))
def test_ridge_on_near_copies(seed):
    X, y = simulate(150, 10, seed)
    assert_certified(np.hstack([X, X + 5e-7 * simulate(150, 10, seed + 9)[0]]), y, "ridge")


@pytest.mark.parametrize("seed", range(5))
def test_ridge_where_an_unpenalized_column_is_most_of_every_other(seed):
    rng = np.random.default_rng(seed)
    X = 0.03 * rng.standard_normal((50, 90)) + rng.standard_normal((50, 1))
    factors = 10 ** rng.uniform(-2, 2, 90) * (np.arange(90) > 0)
    assert_certified(X, X[:, 1] + rng.standard_normal(50), "ridge", penalty_factors=factors)


def test_weights_that_leave_a_sparse_column_nearly_constant():
    X, y = simulate(6, 9)
    assert_certified(sparse.csc_array(X * (X > -0.5)), y, "lasso", weights=np.r_[1e11, 1:6])


def test_an_exact_fit_by_unpenalized_columns_gets_a_grid_in_the_units_of_y():
    X = simulate(5, 300)[0]
    path = sf.fit_path(X, 1e20 * X[:, 0], "scad", penalty_factors=np.arange(300) > 0)
    assert path.converged.all()
    assert_allclose(path.coef, np.tile(1e20 * np.eye(300)[0], (100, 1)))


def test_a_missed_tolerance_is_flagged_and_warned_of():
    with pytest.warns(sf.ConvergenceWarning, match="miss tol=1e-20"):
        path = sf.fit_path(*simulate(50, 10), tol=1e-20)
    assert not path.converged[-1]


def real_data(name):
    if name == "we8there":
        X = sparse.load_npz(SHARED / "data" / "we8there_X.npz").tocsc()
        return sparse.hstack([X, X[:, :20]]), shared_table("we8there_y.csv")[1]
    X, y = shared_table(name, skip=4 if "wheat" in name else 1)
    return np.column_stack([X, X[:, :20]]), y


@needs_shared
@pytest.mark.parametrize("name", ["eye.csv", "riboflavin.csv.gz", "wheat.csv.gz", "we8there"])
def test_real_data_with_duplicated_columns(name):
    X, y = real_data(name)
    for penalty in PENALTIES[:6]:
        assert_certified(X, y, penalty)


def test_ridges_default_grid_is_certified_on_square_data():
    for seed in range(10):
        assert_certified(*simulate(150, 150, seed, rho=0.7), sf.Ridge())


@pytest.mark.parametrize("penalty", ["lasso", "elasticnet", "mcp"])
def test_many_levels_are_solved_from_a_sparse_root(penalty):
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(700, size=4000), rng.standard_normal((4000, 3)) + 5
    levels = sparse.csc_array((np.ones(4000), (np.arange(4000), codes)), shape=(4000, 701))
    X, weights = sparse.hstack([numbers, levels], format="csc"), rng.uniform(0.5, 2, 4000)
    y = numbers[:, 0] + rng.standard_normal(700)[codes] + rng.standard_normal(4000)
    path = sf.fit_path(X, y, penalty, weights=weights, n_lambdas=20, min_ratio=0.01)
    assert type(path.objective).__name__ == "CompressedObjective"
    assert certificates(path, X, y, weights).max() <= 1e-6
    dense = sf.fit_path(X.toarray(), y, weights=weights, n_lambdas=1)
    assert path.risk("aic").noise_variance == pytest.approx(dense.risk("aic").noise_variance)
