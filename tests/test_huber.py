"""Huber's loss."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import simulate
from numpy.testing import assert_allclose
from scipy import sparse

import surefit as sf


def sample(n, p, seed=0, size=50):
    """X, its mean, a response, and the same with a twentieth of it spoiled."""
    X, mean = simulate(n, p, seed, noise=0)
    rng = np.random.default_rng(seed + 1)
    clean = mean + rng.normal(size=n)
    return X, mean, clean, clean + size * (np.arange(n) % 20 == 0)


def test_no_penalty_is_the_m_estimate_with_its_scale():
    X, _, _, y = sample(120, 4)
    expected = sm.RLM(y, sm.add_constant(X)).fit(conv="coefs", tol=1e-13, maxiter=500)
    model = sf.fit(X, y, "none", family="huber")
    assert_allclose([model.intercept, *model.coef], expected.params, atol=1e-7)
    assert model.distribution.scale == pytest.approx(expected.scale, rel=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(400, 10), (60, 200)])
def test_lasso_paths_are_optimal(store, shape):
    X, _, _, y = sample(*shape)
    path = sf.fit_path(store(X), y, family=sf.Huber(1.5, 0.8))
    pulls = np.clip(y - (X @ path.coef.T + path.intercept).T, -1.2, 1.2)
    gradients = pulls @ ((X - X.mean(axis=0)) / X.std(axis=0)) / len(y) / path.lambdas[:, None]
    gaps = np.where(path.coef, abs(gradients - np.sign(path.coef)), abs(gradients) - 1)
    assert len(path.lambdas) == 100
    assert gaps.max() < 1e-6
    assert (abs(pulls.mean(axis=1)) < 1e-6 * path.lambdas).all()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200, 8), {}),
        ((50, 80), {"penalty": "mcp"}),
        ((200, 8), {"penalty": "mcp", "penalty_groups": np.arange(8) // 2}),
        ((200, 8), {"penalty": "lasso", "terms": "curves"}),
    ],
)
def test_the_units_of_y_change_nothing(shape, options):
    X, _, _, y = sample(*shape)
    y += 2 * X[:, 0] ** 2 * ("terms" in options)
    small, large = (
        sf.fit(X, unit * (y + 1000), family="huber", **options).predict(X) / unit - 1000
        for unit in (1e-7, 1e7)
    )
    assert small.std() > 1
    assert_allclose(small, large, atol=1e-2)
