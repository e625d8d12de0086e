"""Amounts whose variance is a power of their mean: Tweedie's, which may be 0, and the gamma."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import optimize, special

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families.base import Family, Words
from surefit.families.glm import GLM
from surefit.families.links import Log
from surefit.families.loss import Loss
from surefit.families.measures import MAE, MEAN_DEVIANCE
from surefit.kernels.likelihood import LARGEST_ETA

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
        falling = np.exp((1 - self.exponent) * eta)
        if self.exponent == 2:
            return falling, np.ones_like(falling)
        return falling, np.exp((2 - self.exponent) * eta)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        falling, rising = self._powers(eta)
        return y * falling - rising, rising

    def score(self, y: Floats, eta: Floats) -> Floats:
        work = np.multiply(eta, 1 - self.exponent)
        np.exp(work, out=work)
        work *= y
        work -= 1 if self.exponent == 2 else np.exp((2 - self.exponent) * eta)
        return work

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
        return f"Tweedie (power {self.exponent:.3g}), with a log link"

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

    def estimated(self, loss: Loss, eta: Floats, spent: float) -> Family:
        sample = _sample(loss)
        found = _lowest(
            lambda power: Tweedie(power)._best_dispersion(loss, eta, sample).fun, *POWERS
        )
        return Tweedie(found.x)

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        """With the dispersion at its maximum."""
        log_phi = self._best_dispersion(loss, eta, _sample(loss)).x
        rows = np.flatnonzero(loss.y * loss.weights)
        peaks = sum(
            loss.counts[some] @ self._log_peaks(loss.y[some], np.exp(log_phi) / loss.shares[some])
            for some in np.array_split(rows, len(rows) // MOST_SUMMED + 1)
        )
        return float(peaks - loss.weights @ self.unit_deviance(loss.y, eta) / (2 * np.exp(log_phi)))

    def _best_dispersion(self, loss: Loss, eta: Floats, sample: Indices) -> optimize.OptimizeResult:
        """log phi, and minus the log-likelihood there. An observation has the dispersion phi over
        its share of the weight, and `sample` stands for the positive ones."""
        deviance = float(loss.weights @ self.unit_deviance(loss.y, eta))
        positives = float(loss.counts @ (loss.y * loss.weights > 0))
        y, shares, counts = loss.y[sample], loss.shares[sample], loss.counts[sample]

        def misfit(log_phi: float) -> float:
            peak = np.average(self._log_peaks(y, np.exp(log_phi) / shares), weights=counts)
            return float(deviance / (2 * np.exp(log_phi)) - positives * peak)

        least = 1e-12 * float(loss.weights @ loss.y) ** (2 - self.exponent)
        guess = float(np.log(max(deviance, least) / positives))
        return _lowest(misfit, guess - 4, guess + 2)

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


def _sample(loss: Loss) -> Indices:
    """Rows with a positive amount, taken evenly by its size."""
    rows = np.flatnonzero(loss.y * loss.weights)
    step = -(-len(rows) // MOST_SUMMED)
    return np.asarray(rows[np.lexsort((loss.weights[rows], loss.y[rows]))][step // 2 :: step])


def _lowest(function: Callable[[float], float], low: float, high: float) -> optimize.OptimizeResult:
    options = {"xatol": 2e-3}
    return optimize.minimize_scalar(function, bounds=(low, high), options=options)
