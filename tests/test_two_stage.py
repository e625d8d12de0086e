"""The relaxed and the adaptive lasso, against their two stages done by hand."""

import numpy as np
import pytest
from cases import simulate
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge

import surefit as sf


def standardized(n, p):
    X, y = simulate(n, p)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def lasso(X, y, lam):
    return Lasso(lam, tol=1e-13, max_iter=10**6).fit(X, y).coef_


@pytest.mark.parametrize("shape", [(80, 12), (40, 300)])
def test_relaxed_refits_what_the_lasso_selects(shape):
    X, y = standardized(*shape)
    path = sf.fit_path(X, y, sf.Relaxed(0.3), n_lambdas=8, min_ratio=0.1)
    for lam, coef in zip(path.lambdas[1:], path.coef[1:], strict=True):
        selected = lasso(X, y, lam) != 0
        assert_allclose(coef[selected], lasso(X[:, selected], y, 0.3 * lam), atol=1e-6)
        assert not coef[~selected].any()


@pytest.mark.parametrize("options", [{}, {"penalty_groups": np.arange(12) // 2}])
@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_relaxed_for_classes_and_groups(edges, options):
    X, y = standardized(150, 12)
    y = np.digitize(y - y.mean(), edges).astype(str)
    selected = sf.fit_path(X, y, **options).at(0.06).is_selected
    factors = np.where(selected, 1, np.inf)
    refit = sf.fit_path(X, y, penalty_factors=factors, **options).at(0.015)
    assert 0 < selected.sum() < 12
    assert_allclose(sf.fit_path(X, y, "relaxed", **options).at(0.06).coef, refit.coef, atol=1e-5)


@pytest.mark.parametrize("shape", [(80, 12), (40, 300)])
def test_adaptive_weighs_by_ridge(shape):
    X, y = standardized(*shape)
    sizes = np.abs(Ridge(shape[1]).fit(X, y).coef_) / y.std()
    path = sf.fit_path(X, y, "adaptive", n_lambdas=5)
    for lam, coef in zip(path.lambdas, path.coef, strict=True):
        assert_allclose(coef, sizes * lasso(X * sizes, y, lam), atol=1e-6)


@pytest.mark.parametrize("penalty", ["relaxed", "adaptive"])
def test_folds_repeat_both_stages(penalty):
    X, y = simulate(60, 20)
    folds, path = np.arange(60) % 3, sf.fit_path(X, y, penalty, n_lambdas=6)
    refit = sf.fit_path(X[folds > 0], y[folds > 0], penalty, lambdas=path.lambdas)
    errors = (y[::3] - refit.coef @ X[::3].T - refit.intercept[:, None]) ** 2
    assert_allclose(path.risk(folds=folds).fold_scores[0], errors.mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize("penalty", ["relaxed", "adaptive"])
def test_draws_charge_for_the_search(penalty):
    X, y = simulate(100, 40, effects=0)
    path = sf.fit_path(X, y, penalty, n_lambdas=10, min_ratio=0.2)
    assert path.df()[3:].sum() > 1.2 * path.df("formula")[3:].sum()


@pytest.mark.parametrize("penalty", ["relaxed", "adaptive"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_shown_and_saved(penalty, is_binary, tmp_path):
    X, y = simulate(200, 8)
    y = y > np.median(y) if is_binary else y
    model = sf.fit(X, y, penalty, n_lambdas=20)
    model.save(tmp_path / "model.json")
    assert sf.load(tmp_path / "model.json").summary() == model.summary()
    assert model.summary().startswith(penalty.title())
    assert model.converged
    assert model.stability(2).frequency.max() == 1
    with pytest.raises(sf.InputError, match="first stage"):
        model.path.mfdr()
