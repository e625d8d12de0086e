"""Counts whose variance grows with the square of their mean."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special

from surefit.arrays import Floats
from surefit.checks import as_positive
from surefit.families.base import Family
from surefit.families.loss import Loss
from surefit.families.poisson import Poisson
from surefit.kernels.likelihood import LARGEST_ETA

THETAS = 1e-4, 1e5  # an estimate lies between these; at the upper end the counts are Poisson


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """A count with log mean eta, and variance mean + mean^2 / theta.

    Parameters
    ----------
    theta : float, optional
        By default it is estimated by maximum likelihood, at a pilot fit.

    Examples
    --------
    >>> NegativeBinomial(theta=2).variance(4.0)
    12.0
    """

    name = "negative_binomial"
    theta: float | None = None

    def __post_init__(self) -> None:
        if self.theta is not None:
            object.__setattr__(self, "theta", as_positive("theta", self.theta))

    @property
    def _theta(self) -> float:
        return self.theta or 1.0

    @property
    def title(self) -> str:
        if self._theta == THETAS[1]:
            return "negative binomial (theta is at its limit, which is Poisson), with a log link"
        return f"negative binomial (theta {self._theta:,.4g}), with a log link"

    @property
    def is_incomplete(self) -> bool:
        return self.theta is None

    def estimated(self, loss: Loss, eta: Floats, spent: float) -> Family:
        """Where the likelihood's slope in theta is 0, or at the end of the range if it never is."""
        y, weights, mean = loss.y, loss.weights, np.exp(np.minimum(eta, LARGEST_ETA))
        values, places = np.unique(y, return_inverse=True)
        shares = np.bincount(places, weights)

        @cache
        def slope(log_theta: float) -> float:
            theta = np.exp(log_theta)
            ways = shares @ (special.digamma(values + theta) - special.digamma(theta))
            return float(
                theta * (ways - weights @ (np.log1p(mean / theta) + (y - mean) / (theta + mean)))
            )

        low, high = np.log(THETAS)
        if slope(low) <= 0 or slope(high) >= 0:
            return NegativeBinomial(THETAS[slope(low) > 0])
        return NegativeBinomial(np.exp(optimize.brentq(slope, low, high, xtol=1e-10)))

    def _log_chances(self, y: Floats, eta: Floats) -> Floats:
        theta, odds = self._theta, eta - np.log(self._theta)
        ways = -np.log(y + theta) - special.betaln(y + 1, theta)
        return np.asarray(ways + y * odds - (y + theta) * np.logaddexp(0, odds))

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        return total_weight * float(loss.weights @ self._log_chances(loss.y, eta))

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 / self._theta

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        theta, logs = self._theta, np.log(np.where(y > 0, y, 1))
        eta = np.minimum(eta, LARGEST_ETA)
        rest = np.log1p(y / theta) - np.log1p(np.exp(eta) / theta)
        return np.asarray(2 * (y * (logs - eta) - (y + theta) * rest))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(np.minimum(eta, LARGEST_ETA))
        share = self._theta / (self._theta + mean)
        return (y - mean) * share, mean * share

    def score(self, y: Floats, eta: Floats) -> Floats:
        work = np.exp(eta)
        work += self._theta
        np.divide(self._theta * (y + self._theta), work, out=work)
        work -= self._theta
        return np.asarray(work)

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        mean = np.exp(np.minimum(eta, LARGEST_ETA))
        return self.derivatives(y, eta)[1] * (self._theta + y) / (self._theta + mean)

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        return guess or super().intercept(y, eta, weights, guess)
