"""The adaptive lasso on groups and outputs is the group lasso with factors from ridge."""

import numpy as np
import pytest

import surefit as sf


def ridge(Z, Y):
    p = Z.shape[1]
    return np.linalg.solve(Z.T @ Z + p * np.eye(p), Z.T @ (Y - Y.mean(axis=0)))


@pytest.mark.parametrize("p", [9, 240])
def test_groups_get_factors_from_their_ridge_fit_however_they_are_coded(p):
    rng, n = np.random.default_rng(0), 80
    X, groups = rng.normal(size=(n, p)), np.arange(p) // 3
    y = X[:, :3].sum(axis=1) + rng.normal(size=n)
    Z = np.hstack([np.linalg.qr(one - one.mean(axis=0))[0] for one in np.hsplit(X, p // 3)])
    sizes = np.sqrt(np.bincount(groups, ridge(Z * np.sqrt(n), y) ** 2) / 3)
    how = {"penalty_groups": groups, "lambdas": [0.02, 0.005], "tol": 1e-9}
    expected = sf.fit_path(X, y, penalty_factors=y.std() / sizes[groups], **how).coef
    assert expected.any() and np.allclose(sf.fit_path(X, y, "adaptive", **how).coef, expected)


def test_responses_share_one_factor_for_each_predictor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    Y = X[:, :2] @ rng.normal(size=(2, 3)) + rng.normal(size=(80, 3))
    sizes = np.linalg.norm(ridge((X - X.mean(axis=0)) / X.std(axis=0), Y), axis=1)
    how = {"family": "gaussian", "lambdas": [0.05], "tol": 1e-9}
    expected = sf.fit_path(X, Y, penalty_factors=np.sqrt(Y.var(axis=0).sum()) / sizes, **how).coef
    assert expected.any() and np.allclose(sf.fit_path(X, Y, "adaptive", **how).coef, expected)


def test_classes_keep_the_predictors_that_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    y = (2 * X[:, :3] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    model = sf.fit(X, y, "adaptive", family="multinomial", criterion="bic", n_lambdas=15)
    assert model.is_selected.tolist() == [True] * 3 + [False] * 5
