import numpy as np
import pytest
from cases import penalty_slope
from scipy import integrate

import surefit as sf

PENALTIES = [
    sf.Lasso(), sf.Ridge(), sf.ElasticNet(0.3), sf.MCP(1.2), sf.MCP(3, 0.6), sf.SCAD(2.1),
    sf.SCAD(3.7, 0.6),
]  # fmt: skip
Z = np.linspace(-5, 5, 81)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_value_is_the_integral_of_the_slope(penalty):
    level, sizes = 0.8 * penalty.l1_ratio, np.linspace(0, 5, 50001)
    area = integrate.cumulative_trapezoid(penalty_slope(penalty, sizes, level), sizes, initial=0)
    ridge = (0.8 - level) * sizes**2 / 2
    np.testing.assert_allclose(penalty.value(-sizes, 0.8), area + ridge, atol=1e-8)


@pytest.mark.parametrize("penalty", [*PENALTIES, sf.LeastSquares()], ids=str)
def test_threshold_is_the_minimizer_found_by_brute_force(penalty):
    grid = np.linspace(-5, 5, 20001)
    heights = (grid - Z[:, None]) ** 2 / 2 + penalty.value(grid, 0.8)
    np.testing.assert_allclose(penalty.threshold(Z, 0.8), grid[heights.argmin(axis=1)], atol=5e-4)


@pytest.mark.parametrize("kind", [sf.MCP, sf.SCAD])
def test_concave_penalties_tend_to_the_lasso(kind):
    soft = np.sign(Z) * np.maximum(np.abs(Z) - 1, 0)
    np.testing.assert_allclose(kind(1e9).threshold(Z, 1), soft, atol=1e-7)


def test_mcp_tends_to_hard_thresholding_and_scad_does_not():
    assert sf.MCP(1 + 1e-9).threshold(1.5, 1) == pytest.approx(1.5)
    assert sf.SCAD(2 + 1e-9).threshold(1.5, 1) == pytest.approx(0.5)


def test_arguments_broadcast():
    assert sf.Lasso().threshold([[3], [-3]], [1, 2]).tolist() == [[2, 1], [-2, -1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.MCP(1), "gamma is 1; MCP needs a finite gamma above 1"),
        (lambda: sf.SCAD(2), "above 2"),
        (lambda: sf.MCP(np.nan), "gamma is nan"),
        (lambda: sf.ElasticNet(1.5), "l1_ratio is 1.5"),
        (lambda: sf.Lasso().value(1, -1), "lam must be"),
    ],
)
def test_parameters_out_of_range_are_refused(make, message):
    with pytest.raises(sf.InputError, match=message):
        make()
