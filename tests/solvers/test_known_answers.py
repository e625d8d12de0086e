"""Small tables whose answers can be worked by hand."""

import numpy as np
import pytest
from cases import T_X, T_Y
from numpy.testing import assert_allclose
from scipy import sparse

import surefit as sf

A, B = T_X.T


def slopes(X, y=T_Y, penalty="lasso", lam=0.5, **options):
    return sf.fit_path(X, y, penalty, lambdas=[lam], **options).coef[0]


@pytest.mark.parametrize(
    ("penalty", "lam", "coef", "df", "sure"),
    [
        ("none", 0, (3, -1), 3, 0.75),
        ("lasso", 0.5, (2.5, -0.5), 3, 1.25),
        ("ridge", 1, (1.5, -0.5), 2, 2.75),
        (sf.MCP(3), 0.5, (3, -0.75), 3.5, 1.0625),
        (sf.SCAD(3.7), 0.4, (3, -1.22 / 1.7), 2 + 2.7 / 1.7, None),
    ],
)
def test_table_t(penalty, lam, coef, df, sure):
    path = sf.fit_path(T_X, T_Y, penalty, lambdas=[lam])
    assert_allclose([*path.coef[0], path.intercept[0], path.df()[0]], [*coef, 10, df])
    if sure:
        assert_allclose(path.risk("sure", noise_variance=1).values, [sure])


def test_the_grid_starts_at_the_null_model():
    path = sf.fit_path(T_X, T_Y)
    assert_allclose(path.lambdas, np.geomspace(3, 0.003, 100))
    assert not path.coef[0].any()
    assert path.coef[1].any()


def test_copies_of_a_column_share_its_effect():
    X = np.column_stack([A, B, A])
    lasso = sf.fit_path(X, T_Y, lambdas=[0.5])
    assert_allclose([lasso.coef[0, 0] + lasso.coef[0, 2], lasso.df()[0]], [2.5, 3])
    assert_allclose(slopes(X, penalty="ridge", lam=1), [1, -0.5, 1])
    assert_allclose(sf.fit_path(X, T_Y, "none").df(), [3])


@pytest.mark.parametrize("store", [np.array, sparse.csc_array, np.float32])
@pytest.mark.parametrize("penalty", ["lasso", "mcp", "ridge", "none"])
def test_a_constant_column_gets_exactly_zero(store, penalty):
    options = {"penalty": penalty, "weights": [0.3, 1.7, 0.9, 2.3]}
    X = store(np.column_stack([np.full(4, 0.1), A, B]))
    coef = slopes(X, penalty_factors=[0, 2, 0.5], **options)
    assert coef[0] == 0
    assert_allclose(coef[1:], slopes(T_X, penalty_factors=[2, 0.5], **options))


def test_the_scale_of_a_column_does_not_matter():
    assert_allclose(slopes(T_X * [1e-9, 1]), [2.5e9, -0.5])


@pytest.mark.parametrize(
    "X",
    [T_X + np.array([1e9, 0]), np.float32(T_X + np.array([1e4, 0])), sparse.csr_array(T_X + 1e9)],
)
def test_a_large_mean_costs_no_digits(X):
    assert_allclose(slopes(X), [2.5, -0.5], rtol=1e-12)


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_zero_one_coding(store):
    path = sf.fit_path(store((T_X > 0).astype(int)), T_Y, lambdas=[0.5])
    assert_allclose([*path.coef[0], path.intercept[0]], [5, -1, 8])


def test_whole_weights_are_repeated_rows():
    weighted = sf.fit_path(T_X, T_Y, weights=[3, 1, 1, 0])
    repeated = sf.fit_path(T_X[[0, 0, 0, 1, 2]], T_Y[[0, 0, 0, 1, 2]])
    assert_allclose(weighted.lambdas, repeated.lambdas)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-12)


def test_the_grid_respects_bounds():
    assert sf.fit_path(T_X, -T_Y, bounds=(0, None)).lambdas[0] == pytest.approx(1)


def test_unpenalized_columns():
    path = sf.fit_path(T_X, T_Y, penalty_factors=(0, 1))
    assert_allclose(path.coef[:, 0], 3)
    assert path.lambdas[0] == pytest.approx(1)
    assert_allclose(sf.fit_path(T_X, T_Y, penalty_factors=(0, 0)).coef, [[3, -1]])


def test_each_solution_stays_with_its_lambda():
    path = sf.fit_path(T_X, T_Y, lambdas=(0.5, 2, 0, 0.5, 9))
    assert path.lambdas.tolist() == [9, 2, 0.5, 0.5, 0]
    assert_allclose(path.coef, [(0, 0), (1, 0), (2.5, -0.5), (2.5, -0.5), (3, -1)])


@pytest.mark.parametrize(("lam", "coef"), [(1, (2, 0)), (5, (0, 0)), (0.1, (2.9, -0.9))])
def test_off_the_grid_is_solved_and_not_interpolated(lam, coef):
    assert_allclose(sf.fit_path(T_X, T_Y, lambdas=(2, 0.5)).at(lam).coef, coef, atol=1e-12)


@pytest.mark.parametrize("penalty", ["auto", "lasso", "mcp", "ridge", "none"])
def test_a_constant_response(penalty):
    model = sf.fit(T_X, np.full(4, 7), penalty)
    assert not model.path.coef.any()
    assert model.intercept == 7


def test_one_column():
    assert_allclose(slopes(A[:, None]), [2.5])


def test_inputs_are_never_changed():
    X, y, weights = T_X.copy(), T_Y.copy(), np.ones(4)
    for array in X, y, weights:
        array.flags.writeable = False
    assert_allclose(slopes(X, y, weights=weights), [2.5, -0.5])
    # Unsorted, with the first entry stored in two halves.
    parts = [1.0, 0.5, 0.5, -1, -1, 1, -1, 1, -1], [1, 0, 0, 2, 3, 0, 1, 2, 3], [0, 5, 9]
    untidy = sparse.csc_array(parts)
    assert_allclose(slopes(untidy), [2.5, -0.5])
    assert (untidy.data.tolist(), untidy.indices.tolist()) == parts[:2]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_path_leads_to_the_better_local_minimum(order):
    X = np.column_stack([A, 0.9 * A + np.sqrt(0.19) * B])
    y = X @ np.linalg.solve(X.T @ X / 4, [2, 1.95])
    path = sf.fit_path(X[:, order], y, sf.MCP(3), lambdas=[0.5])
    assert_allclose(path.coef[0, order], [2, 0])
    assert not path.convexity().is_global


@pytest.mark.parametrize("penalty", [sf.MCP(3), sf.SCAD(3.7), sf.MCP(1.5, 0.9)], ids=str)
def test_a_coordinate_that_is_not_convex_takes_its_global_minimum(penalty):
    x = 0.2 * A[:, None]
    path = sf.fit_path(x, T_Y, penalty, standardize=False)
    grid = np.linspace(0, 20, 200001)
    for lam, coef in zip(path.lambdas[1:], path.coef[1:, 0], strict=True):
        heights = 0.04 * grid**2 / 2 - 0.6 * grid + penalty.value(grid, lam)
        assert coef == pytest.approx(grid[heights.argmin()], abs=1e-4)


def test_the_path_ends_at_the_cap_on_size():
    path = sf.fit_path(T_X, T_Y, max_size=1)
    assert len(path) == np.sum(np.geomspace(3, 0.003, 100) >= 1)


def test_none_leaves_one_column_unbounded():
    assert_allclose(slopes(T_X, bounds=([None, 0], [1, None])), [1, 0])
