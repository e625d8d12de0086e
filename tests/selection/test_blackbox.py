"""Estimators whose degrees of freedom are known."""

import numpy as np
import pytest
from scipy import stats

import surefit as sf

N = 400
MEAN = np.where(np.arange(N) < 80, 2.5, 0.0)
SMOOTHER = np.exp(-0.5 * (np.subtract.outer(np.arange(N), np.arange(N)) / 3) ** 2)
SMOOTHER /= SMOOTHER.sum(axis=1, keepdims=True)


def hard_threshold_df(level):
    """The chance of being kept, plus the size of the jump times the density at it."""
    kept = stats.norm.sf(level - MEAN) + stats.norm.sf(level + MEAN)
    return np.sum(kept + level * (stats.norm.pdf(level - MEAN) + stats.norm.pdf(level + MEAN)))


@pytest.mark.parametrize(
    ("estimator", "known_df"),
    [
        (lambda y: SMOOTHER @ y, lambda y: np.trace(SMOOTHER)),
        (lambda y: (1 - (N - 2) / (y @ y)) * y, lambda y: N - (N - 2) ** 2 / (y @ y)),
        (lambda y: y * (np.abs(y) > 2), lambda y: hard_threshold_df(2)),
    ],
    ids=["smoother", "James-Stein", "hard threshold"],
)
def test_df_and_risk_are_recovered_within_their_standard_errors(estimator, known_df):
    df_errors, risk_errors = [], []
    for seed in range(60):
        y = MEAN + np.random.default_rng(seed).standard_normal(N)
        found = sf.sure(estimator, y, 1, seed=seed)
        df_errors.append((found.df - known_df(y)) / found.se)
        risk_errors.append((found.risk - np.mean((estimator(y) - MEAN) ** 2)) / found.risk_se)
    assert abs(np.mean(df_errors)) < 0.5
    assert 0.6 < np.std(df_errors) < 1.4
    assert np.sqrt(np.mean(np.square(risk_errors))) < 1.4


def test_an_image_keeps_its_shape_and_its_values():
    image = np.arange(12.0).reshape(3, 4)

    def spoil(y):
        y *= 0
        return y

    assert sf.sure(spoil, image, 1).risk == pytest.approx(np.mean(np.arange(12) ** 2) - 1)
    assert image[2, 3] == 11


def test_a_result_of_the_wrong_shape_is_refused():
    with pytest.raises(sf.InputError, match="one fitted mean for each value"):
        sf.sure(np.mean, [1, 2, 3], 1)
