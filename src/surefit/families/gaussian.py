"""Least squares."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.families.base import Words
from surefit.families.glm import GLM


@dataclass(frozen=True)
class Gaussian(GLM):
    """A measurement, fitted by least squares."""

    name = "gaussian"
    words = Words(
        "Least squares", "mean squared error", "{}",
        residuals="A curve suggests a missing term. A funnel means unequal noise, which calls for "
        "weights or a transformed response.",
    )  # fmt: skip
    plots = ("quantiles",)
    is_quadratic = has_dispersion = True

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        return float(weights @ (y - eta))
