"""Huber's loss."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import simulate
from numpy.testing import assert_allclose
from scipy import sparse, stats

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


@pytest.mark.parametrize("options", [{}, {"one_se": True, "criterion": "cv", "penalty": "lasso"}])
def test_outliers_of_any_size_do_not_decide_the_model(options):
    X, mean, clean, spoiled = sample(300, 10)
    y = np.where(clean == spoiled, clean, 1e30)
    near, far = (sf.fit(X, one, family="huber", **options) for one in (spoiled, y))
    assert_allclose(far.coef, near.coef, atol=1e-3)
    assert np.mean((far.predict(X) - mean) ** 2) < 0.3
    assert "15 rows over 5 scales" in far.source.notes[0]


def test_sure_estimates_the_loss_on_new_responses():
    X, rng, gaps = np.random.default_rng(0).normal(size=(200, 20)), np.random.default_rng(1), []
    family = sf.Huber(1, 1)
    for noise in rng.standard_t(3, (40, 200)):
        model = sf.fit(X, noise, "none", family=family)
        new = rng.standard_t(3, (50, 200))
        excess = np.mean(family.unit_deviance(new, model.predict(X)) - family.unit_deviance(new, 0))
        gaps.append([model.risk - family.unit_deviance(noise, 0).mean(), excess])
    claimed, real = np.mean(gaps, axis=0)
    assert claimed == pytest.approx(real, rel=0.25)


def test_standard_errors_allow_for_a_noisier_group():
    rng, group = np.random.default_rng(0), 1.0 * (np.arange(4000) < 800)
    model = sf.fit(group[:, None], rng.normal(size=4000) * (1 + 4 * group), "none", family="huber")
    k = model.distribution.threshold / np.array([1, 5])
    inside = 2 * stats.norm.cdf(k) - 1
    squares = inside - 2 * k * stats.norm.pdf(k) + k**2 * (1 - inside)
    expected = np.sqrt(squares / inside**2 @ [1 / 3200, 25 / 800])
    assert model.inference().se[0] == pytest.approx(expected, rel=0.15)


def test_it_is_shown_and_saved(tmp_path):
    X, _, clean, y = sample(300, 6)
    model = sf.fit(X, y, family=sf.Huber(2))
    assert 0.55 < model.performance["median_error"] < 0.85
    assert "delta 2 and scale" in model.summary(inference=False, stability=False)
    model.save(tmp_path / "model.json")
    loaded = sf.load(tmp_path / "model.json")
    assert loaded.distribution == model.distribution
    low, high = loaded.predict_interval(X, 0.8).T
    assert 0.75 < np.mean((low < clean) & (clean < high)) < 0.9


@pytest.mark.parametrize("shape", [(200, 5), (40, 100)])
def test_a_response_that_is_mostly_one_value_leaves_a_scale(shape):
    X, _, clean, _ = sample(*shape)
    model = sf.fit(X, np.where(clean > np.quantile(clean, 0.6), clean, 0), "lasso", family="huber")
    assert model.converged
    assert model.distribution.scale > 0.3
    assert_allclose(sf.fit(X, np.full(len(X), 3.0), "lasso", family="huber").predict(X), 3)


def test_an_exact_fit_is_found_among_outliers():
    X, mean, clean, spoiled = sample(200, 5)
    assert_allclose(sf.fit(X, mean + spoiled - clean, family="huber").predict(X), mean, atol=0.01)


def test_the_default_sets_gross_outliers_aside_but_not_a_rare_effect():
    X, _, clean, spoiled = sample(200, 6)
    found = sf.fit(X, spoiled, family="huber")
    without = sf.fit(X[clean == spoiled], clean[clean == spoiled], family="huber")
    assert found.n_rows == 190
    assert_allclose(found.predict(X), without.predict(X), atol=0.05)
    assert sf.fit(X, spoiled, "lasso", family="huber").n_rows == 200
    X, _, clean, spoiled = sample(80, 100)
    found = sf.fit(np.column_stack([X, clean != spoiled]), spoiled, family="huber")
    assert found.coef[-1] == pytest.approx(50, abs=3)
