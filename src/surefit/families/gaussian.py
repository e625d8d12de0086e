"""Least squares."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.families.base import Words
from surefit.families.glm import GLM
from surefit.families.loss import Loss
from surefit.families.measures import MAE, R_SQUARED, RMSE


@dataclass(frozen=True)
class Gaussian(GLM):
    """A measurement, fitted by least squares."""

    name = "gaussian"
    words = Words(
        "Least squares", "mean squared error", "{}",
        residuals="A curve suggests a missing term. A funnel means unequal noise, which calls for "
        "weights or a transformed response.",
    )  # fmt: skip
    figures = RMSE, MAE, R_SQUARED
    plots = ("calibration", "quantiles")
    is_quadratic = has_dispersion = True

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        """With the noise variance at its maximum."""
        counted = loss.weights > 0
        counts, error = loss.counts[counted], loss.mean_deviance(eta)
        variances = np.maximum(error / counts.sum() / loss.shares[counted], 1e-300)
        return float(-counts @ (np.log(2 * np.pi * variances) + 1) / 2)

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        return float(weights @ (y - eta))
