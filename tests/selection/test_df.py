import numpy as np
import pytest
from cases import T_X, T_Y, simulate
from numpy.testing import assert_allclose

import surefit as sf

PENALTIES = [
    sf.Lasso(),
    sf.Ridge(),
    sf.ElasticNet(),
    sf.MCP(),
    sf.SCAD(),
    sf.MCP(3, 0.5),
    sf.LeastSquares(),
]


def fitted(path, X):
    return path.coef @ X.T + path.intercept[:, None]


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("shape", [(25, 6), (15, 220)])
@pytest.mark.parametrize("extras", ["none", "weights and factors", "bounds", "raw"])
def test_the_formula_is_the_divergence_by_finite_differences(penalty, shape, extras):
    (n, p), (X, y) = shape, simulate(*shape)
    options = {
        "none": {},
        "weights and factors": {
            "weights": np.linspace(0.3, 3, n),
            "penalty_factors": np.arange(p) % 300 / p,
        },
        "bounds": {"bounds": (-0.5, 0.8)},
        "raw": {"standardize": False, "fit_intercept": False},
    }[extras]
    lambdas = sf.fit_path(X, y, penalty, **options).lambdas
    path = sf.fit_path(X, y, penalty, lambdas=lambdas, **options)
    nudged = [
        sf.fit_path(X, y + 1e-6 * unit, penalty, lambdas=lambdas, **options) for unit in np.eye(n)
    ]
    divergence = (
        sum(fitted(one, X)[:, i] - fitted(path, X)[:, i] for i, one in enumerate(nudged)) / 1e-6
    )
    some = slice(min(7, len(path) - 1), None, 15)  # the first lambda is a kink
    assert_allclose(path.df("formula")[some], divergence[some], atol=1e-3)


def test_perturbation_counts_the_jumps_that_the_formula_misses():
    X, mean = simulate(60, 150, noise=0)
    lambdas = sf.fit_path(X, mean, "mcp").lambdas[:90]
    noises = np.random.default_rng(1).standard_normal((150, 60))
    paths = [sf.fit_path(X, mean + noise, "mcp", lambdas=lambdas) for noise in noises]
    fits = np.array([fitted(path, X)[-1] for path in paths])
    covariance = np.sum((fits - fits.mean(axis=0)) * noises) / (len(noises) - 1)
    reported = [path.df(noise_variance=1, seed=k)[-1] for k, path in enumerate(paths)]
    assert np.mean(reported) == pytest.approx(covariance, rel=0.1)
    assert np.mean([np.count_nonzero(path.coef[-1]) + 1 for path in paths]) < 0.8 * covariance


def test_each_curve_names_its_method():
    X, y = simulate(30, 60)
    assert sf.fit_path(X, y, "mcp").risk().method == "perturbation"
    assert sf.fit(X, y, "scad").curve.method == "perturbation"
    assert sf.fit_path(X, y, "lasso").risk().method == "closed form"
    assert sf.fit_path(T_X, T_Y, "mcp").risk().method == "closed form"


@pytest.mark.parametrize(("penalty", "threshold"), [(sf.MCP, 10), (sf.SCAD, 11)])
def test_the_global_condition_on_gamma(penalty, threshold):
    X = T_X @ np.linalg.cholesky([[1, 0.9], [0.9, 1]]).T
    below, above = (
        sf.fit_path(X, T_Y, penalty(threshold + gap)).convexity() for gap in (-0.1, 0.1)
    )
    assert_allclose([below.min_eigenvalue, below.gamma_threshold], [0.1, threshold])
    assert (below.is_global, above.is_global, above.first_nonconvex) == (False, True, None)
    assert below.is_local[0]
    assert not below.is_local[below.first_nonconvex]
