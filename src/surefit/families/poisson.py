"""Poisson regression."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from surefit.arrays import Floats
from surefit.families.base import Words
from surefit.families.glm import GLM
from surefit.families.links import Log
from surefit.families.loss import Loss
from surefit.families.measures import MAE, MEAN_DEVIANCE
from surefit.kernels.likelihood import LARGEST_ETA


@dataclass(frozen=True)
class Poisson(GLM):
    """A count, whose log mean is eta. Counts may vary more than their means."""

    name = "poisson"
    link = Log()
    words = Words(
        scale="log expected {}", ratio="Rate ratio", mean="count", events="rows or counts",
        residuals="If many lie beyond 2 to either side, the counts are overdispersed.",
    )  # fmt: skip
    figures = MEAN_DEVIANCE, MAE
    plots = ("calibration",)
    has_dispersion, least_dispersion = True, 1.0

    @property
    def title(self) -> str:
        return "Poisson, with a log link"

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        saturated = special.xlogy(loss.y, loss.y) - loss.y - special.gammaln(loss.y + 1)
        return total_weight * float(loss.weights @ saturated - loss.mean_deviance(eta) / 2)

    def fault(self, y: Floats) -> tuple[int, str] | None:
        return (int((y < 0).argmax()), "Counts cannot be negative") if (y < 0).any() else None

    def sides(self, y: Floats) -> dict[str, Floats]:
        return {"counts above 0": y}

    def variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        logs = np.log(np.where(y > 0, y, 1))
        return np.asarray(2 * (y * (logs - eta - 1) + np.exp(np.minimum(eta, LARGEST_ETA))))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(np.minimum(eta, LARGEST_ETA))
        return y - mean, mean

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        top = eta.max(where=weights > 0, initial=-np.inf)
        return float(np.log(weights @ y / (weights @ np.exp(np.minimum(eta - top, 0)))) - top)
