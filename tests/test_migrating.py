"""What docs/migrating.md says of other programs. glmnet's numbers are from version 4.1-10."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, lasso_path

import surefit as sf

X = np.array([[1.0, 2, 4, 3, 6, 5, 2, 7], [3, 1, 2, 5, 4, 2, 6, 3], [2, 2, 1, 4, 3, 5, 1, 1]]).T
Y = np.array([5.0, 4, 8, 11, 14, 9, 10, 15])


def test_lasso_path_has_no_intercept():
    lambdas, theirs, _ = lasso_path(X, Y, alphas=[9, 1, 0.1], tol=1e-14)
    ours = sf.fit_path(X, Y, lambdas=lambdas, standardize=False, fit_intercept=False)
    assert_allclose(ours.coef, theirs.T, atol=1e-7)


def test_weighted_ridge_divides_alpha_by_the_total_weight():
    weights = np.arange(1.0, 9)
    ours = sf.fit_path(X, Y, "ridge", lambdas=8 / weights.sum(), weights=weights, standardize=False)
    assert_allclose(ours.coef[0], Ridge(8).fit(X, Y, weights).coef_)


def test_glmnet_without_an_intercept_scales_by_the_standard_deviation():
    ours = sf.fit_path(
        X, Y, lambdas=0.5, fit_intercept=False, standardize=False, penalty_factors=X.std(axis=0)
    )
    assert_allclose(ours.coef[0], [1.46879523, 1.18480246, 0], atol=1e-6)


def test_glmnet_rescales_the_ridge_term_and_the_penalty_factors():
    """Its lambda and alpha were 0.5, and its factors 1, 2 and 3."""
    lam = 0.5 * (0.5 + 0.5 / Y.std())
    ours = sf.fit_path(X, Y, sf.ElasticNet(0.25 / lam), lambdas=lam, penalty_factors=[0.5, 1, 1.5])
    assert_allclose([*ours.intercept, *ours.coef[0]], [0.49261317, 1.46461294, 1.08156563, 0], 1e-6)


def test_max_size_stops_before_the_first_model_that_is_too_large():
    sizes = np.count_nonzero(sf.fit_path(X, Y).coef, axis=1)
    assert len(sf.fit_path(X, Y, max_size=1)) == np.argmax(sizes > 1) > 0
