"""Amounts whose variance is a power of their mean: Tweedie's, which may be 0, and the gamma."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import optimize, special

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.families.base import Family, Words
from surefit.families.glm import GLM
from surefit.families.links import Log
from surefit.families.loss import Loss
from surefit.families.measures import MAE, MEAN_DEVIANCE
from surefit.families.poisson import LARGEST_ETA

POWERS = 1.1, 1.9  # an estimate lies between these
MOST_SUMMED = 1000  # positive amounts whose series is summed; they stand for the rest


class PowerVariance(GLM):
    """A log link, and a variance of mean^exponent up to the dispersion."""

    link = Log()
    words = Words(scale="log expected {}", ratio="Ratio of means")
    figures = MEAN_DEVIANCE, MAE
    plots = ("calibration",)
    has_dispersion = True

    @property
    def exponent(self) -> float:
        return 2.0

    def variance(self, mean: Floats) -> Floats:
        return mean**self.exponent

    def _powers(self, eta: Floats) -> tuple[Floats, Floats]:
        """mean^(1 - exponent) and mean^(2 - exponent)."""
        eta = np.clip(eta, -LARGEST_ETA, LARGEST_ETA)
        return np.exp((1 - self.exponent) * eta), np.exp((2 - self.exponent) * eta)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        falling, rising = self._powers(eta)
        return y * falling - rising, rising

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        falling, rising = self._powers(eta)
        return (self.exponent - 1) * y * falling + (2 - self.exponent) * rising

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        falling, rising = self._powers(eta)
        return float(np.log(weights @ (y * falling)) - np.log(weights @ rising))


@dataclass(frozen=True)
class Gamma(PowerVariance):
    """A positive amount with log mean eta, whose spread is in proportion to its mean."""

    name = "gamma"

    @property
    def title(self) -> str:
        return "gamma, with a log link"

    def fault(self, y: Floats) -> tuple[int, str] | None:
        rule = "The gamma family needs positive amounts, and 'tweedie' also takes 0"
        return (int((y <= 0).argmax()), rule) if (y <= 0).any() else None

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        excess = np.minimum(np.log(y) - eta, LARGEST_ETA)
        return np.asarray(2 * (np.expm1(excess) - excess))

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        """With the mean deviance as the dispersion, as R has it."""
        shape = 1 / max(loss.mean_deviance(eta), 1e-300)
        peak = shape * (np.log(shape) - 1) - special.gammaln(shape) - loss.weights @ np.log(loss.y)
        return total_weight * float(peak - 0.5)


@dataclass(frozen=True)
class Tweedie(PowerVariance):
    """A sum of a Poisson number of gamma amounts, such as a year's claims, with log mean eta.

    Parameters
    ----------
    power : float, optional
        The variance goes with mean^power, for a power between 1 and 2. By default it is estimated
        by maximum likelihood, at a pilot fit.

    Examples
    --------
    >>> Tweedie(power=1.5).variance(4.0)
    8.0
    """

    name = "tweedie"
    words = PowerVariance.words._replace(events="amounts above 0")
    power: float | None = None

    def __post_init__(self) -> None:
        if self.power is None:
            return
        if not (isinstance(self.power, Real) and 1 < float(self.power) < 2):
            raise InputError(
                f"power is {self.power!r}; give a number between 1 and 2. For 1 the family is "
                "'poisson', and for 2 'gamma'."
            )
        object.__setattr__(self, "power", float(self.power))

    @property
    def exponent(self) -> float:
        return self.power or 1.5

    @property
    def title(self) -> str:
        return f"Tweedie with power {self.exponent:.3g}, and a log link"

    @property
    def is_incomplete(self) -> bool:
        return self.power is None

    def fault(self, y: Floats) -> tuple[int, str] | None:
        return (int((y < 0).argmax()), "Amounts cannot be negative") if (y < 0).any() else None

    def sides(self, y: Floats) -> dict[str, Floats]:
        return {"amounts above 0": (y > 0).astype(float)}

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        (falling, rising), below, above = self._powers(eta), self.exponent - 1, 2 - self.exponent
        return np.asarray(2 * (y * falling / below + rising / above - y**above / (below * above)))

    def estimated(self, y: Floats, eta: Floats, weights: Floats, spent: float) -> Family:
        """Weights are precisions here: row i has the dispersion phi / w_i."""
        unit = float(weights @ y / weights.sum())
        y, eta = y / unit, eta - float(np.log(unit))
        weights = weights / float(weights.mean())
        positive = np.flatnonzero(y)
        step = -(-len(positive) // MOST_SUMMED)
        some = positive[np.lexsort((weights[positive], y[positive]))][step // 2 :: step]

        def misfit(power: float) -> float:
            family = Tweedie(power)
            deviance = weights @ family.unit_deviance(y, eta)

            def at(log_phi: float) -> float:
                peaks = family._log_peaks(y[some], np.exp(log_phi) / weights[some])
                return float(deviance / (2 * np.exp(log_phi)) - len(positive) * peaks.mean())

            guess = float(np.log(max(float(deviance) / len(positive), 1e-12)))
            return float(_lowest(at, guess - 4, guess + 2).fun)

        return Tweedie(_lowest(misfit, *POWERS).x)

    def _log_peaks(self, y: Floats, dispersions: Floats) -> Floats:
        """The log density at each positive y, were it the mean.

        It is a sum over the number of amounts, whose terms are bell-shaped about `count`.
        """
        below, above = self.exponent - 1, 2 - self.exponent
        shape, count = above / below, (y**above / (above * dispersions))[:, None]
        step = np.ceil(np.sqrt(count * below) / 2)
        numbers = np.maximum(count.round() - 12 * step, 1) + step * np.arange(25)
        terms = numbers * (np.log(count) + shape * np.log(count * shape)) - count * (1 + shape)
        terms -= special.gammaln(numbers + 1) + special.gammaln(numbers * shape)
        return np.asarray(special.logsumexp(terms, axis=1, b=step) - np.log(y))


def _lowest(function: Callable[[float], float], low: float, high: float) -> optimize.OptimizeResult:
    options = {"xatol": 2e-3}
    return optimize.minimize_scalar(function, bounds=(low, high), options=options)
