import json

import numpy as np
import pytest
from cases import SHARED, T_X, T_Y, needs_shared, shared_table, simulate
from scipy import sparse, stats

import surefit as sf
from surefit.inference.mfdr import marginal_fdr
from surefit.objective.standardize import from_moments


def mfdr(X, y, *penalty, **options):
    path = sf.fit_path(X, y, *penalty, **options)
    return marginal_fdr(path.objective, path.penalty, path.solution)


def test_table_t_by_hand():
    # At lambda = 2 the slopes are 1 and 0, so RSS = 4 (2^2 + 1^2 + 0.5^2) on 2 df.
    found = mfdr(T_X, T_Y, lambdas=[4, 2])
    assert found.selected.tolist() == [0, 1]
    assert found.rate == pytest.approx([0, min(4 * stats.norm.cdf(-4 / np.sqrt(21 / 2)), 1)])


@needs_shared
def test_agrees_with_ncvreg_wherever_the_coefficients_do():
    for entry in json.loads((SHARED / "reference" / "ncvreg_gaussian.json").read_text()):
        X, y = shared_table(entry["data"])
        kind = {"lasso": sf.ElasticNet, "mcp": sf.MCP, "scad": sf.SCAD}[entry["penalty"]]
        penalty = kind(*filter(None, [entry["gamma"], entry["l1_ratio"]]))
        coef, rows = np.array(entry["coef"]), np.array(entry["rows"])
        path = sf.fit_path(X[:, : coef.shape[1]], y, penalty, lambdas=entry["lambdas"], tol=1e-9)
        same = np.isclose(path.coef[rows], coef, rtol=1e-6, atol=1e-8).all(axis=1)
        assert same[rows < (entry["first_nonconvex"] or np.inf)].all()
        rate = marginal_fdr(path.objective, penalty, path.solution).rate[rows]
        np.testing.assert_allclose(rate[same], np.array(entry["mfdr"])[same], 1e-5, 1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": False},
        {"fit_intercept": False},
        {"bounds": (0, None)},
        {"penalty_factors": np.r_[0, np.linspace(0.7, 2, 399)]},
        {"weights": np.linspace(1, 9, 500)},
        {"penalty": sf.ElasticNet(0.8)},
    ],
    ids=lambda options: "".join(options),
)
def test_expected_false_is_the_mean_number_of_noise_columns_selected(options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 400)) * rng.uniform(0.5, 1.5, 400)
    precisions = options.get("weights", np.ones(500))
    spreads = np.sqrt(precisions.mean() / precisions)
    counts = []
    for _ in range(25):
        y = 2 * X[:, 0] + spreads * rng.standard_normal(500)
        path = sf.fit_path(X, y, lambdas=0.11, **options)
        expected = marginal_fdr(path.objective, path.penalty, path.solution)
        counts.append([np.count_nonzero(path.coef[0, 1:]), expected.expected_false[0]])
    actual, expected = np.mean(counts, axis=0)
    assert actual > 2
    assert expected == pytest.approx(actual, abs=3 * np.sqrt(actual / 25))  # Poisson counts


def test_storage_offsets_weight_scale_and_constant_columns_change_nothing():
    X, y = simulate(60, 250)
    shift, plain = np.arange(60.0), mfdr(X, y)
    padded = sparse.csr_array(np.column_stack([X, np.ones((60, 20))]))
    other = mfdr(padded, y + shift, offset=shift, weights=np.full(60, 7), lambdas=plain.lambdas[1:])
    np.testing.assert_allclose(other.rate, plain.rate[1:], rtol=1e-4)


def test_moments_are_enough():
    path = sf.fit_path(*simulate(80, 20), "mcp")
    moments = from_moments(path.objective.moments, path.objective.options)
    found = marginal_fdr(moments, path.penalty, path.procedure.solve(moments, path.lambdas))
    np.testing.assert_allclose(found.rate, mfdr(*simulate(80, 20), "mcp").rate)


def test_selection_is_the_largest_model_within_the_rate():
    found = mfdr(*simulate(100, 300))
    index = found.largest_under(0.1)
    assert found.rate[index] <= 0.1
    assert found.selected[index] >= 5
    assert (found.rate[found.selected > found.selected[index]] > 0.1).all()
    with pytest.raises(sf.InputError, match="between 0 and 1"):
        found.largest_under(10)


@pytest.mark.parametrize(("penalty", "p"), [("ridge", 10), ("ridge", 90), ("none", 10)])
def test_a_penalty_that_keeps_everything_vouches_for_nothing(penalty, p):
    found = mfdr(*simulate(40, p), penalty)
    assert (found.rate == 1).all()
    with pytest.raises(sf.InputError, match="keep every predictor"):
        found.largest_under(0.1)


def test_a_constant_response_selects_nothing():
    assert not mfdr(simulate(30, 5)[0], np.ones(30)).rate.any()


def test_a_nonconvex_path_that_fits_pure_noise_is_not_believed():
    paths = [mfdr(*simulate(50, 2000, seed, 0, effects=0), sf.MCP(1.5)) for seed in range(10)]
    assert any(((found.rate < 0.1) & (found.selected > 10)).any() for found in paths)
    assert all(found.selected[found.largest_under(0.1)] <= 2 for found in paths)
