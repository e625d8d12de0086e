"""Families in which each row has a loss of its own: generalized linear models."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.families.base import Family, Outcome
from surefit.families.loss import Evaluation, Loss
from surefit.kernels.likelihood import INTERCEPT_STEP

# A row with no deviance this far out, and twice as far, is fitted exactly at infinity.
FAR = 300.0


@dataclass(frozen=True)
class GLM(Family):
    """A family given by its `link`, its `variance` and its `unit_deviance`.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit.families import GLM, Log
    >>> class InverseGaussian(GLM):
    ...     name, link, has_dispersion = "inverse_gaussian", Log(), True
    ...     def variance(self, mean):
    ...         return mean**3
    ...     def unit_deviance(self, y, eta):
    ...         return (y / np.exp(eta) - 1) ** 2 / y
    """

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Of a response with that mean, up to the dispersion."""

    @abstractmethod
    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Twice each row's loss, and 0 for an exact fit. eta may hold several predictors."""

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Minus the slope of each row's loss in eta, and its expected curvature."""
        mean = self.link.mean(eta)
        slope = self.link.slope(mean)
        ratio = slope / self.variance(mean)
        return (y - mean) * ratio, slope * ratio

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats | None:
        """The second derivative, if it is positive and not the expected one. Steps then use it."""
        return None

    def score(self, y: Floats, eta: Floats) -> Floats:
        """The first of `derivatives`, as a new array."""
        return self.derivatives(y, eta)[0]

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        """A start for the search for the best intercept."""
        return guess

    def loss(
        self, outcome: Outcome, weights: Floats, offset: Floats, counts: Floats, has_intercept: bool
    ) -> Loss:
        return RowLoss(
            family=self, y=outcome.y, weights=weights, offset=offset, counts=counts,
            has_intercept=has_intercept,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class RowLoss(Loss):
    """A weighted sum over rows."""

    family: GLM

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        family, weights = self.family, self.weights
        counted = np.where(weights > 0, eta, 0)  # a row of weight 0 may lie anywhere
        if self.has_intercept:
            intercept = family.intercept(self.y, counted, weights, intercept)
        low, high = -np.inf, np.inf
        for _ in range(200):
            score, curvature = family.derivatives(self.y, counted + intercept)
            score, curvature = weights * score, weights * curvature
            step = float(score.sum() / max(curvature.sum(), 1e-300)) if self.has_intercept else 0.0
            if not abs(step) > INTERCEPT_STEP:
                break
            low, high = (intercept, high) if step > 0 else (low, intercept)
            intercept += min(max(step, -2 - abs(intercept)), 2 + abs(intercept))
            if not low < intercept < high:
                intercept = (low + high) / 2
        loss = self.mean_deviance(counted + intercept) / 2
        return Evaluation(loss, score - step * curvature, curvature, intercept + step, eta)

    def observed(self, at: Evaluation) -> Evaluation:
        eta = np.where(self.weights > 0, at.eta, 0) + at.intercept
        found = self.family.observed_curvature(self.y, eta)
        return at if found is None else at._replace(curvature=self.weights * found)

    def deviances(self, eta: Floats) -> Floats:
        return self.family.unit_deviance(self.y, eta)

    def scores(self, predictors: Floats, rows: slice) -> Floats:
        scores = self.family.score(self.y[rows], predictors)
        scores *= self.weights[rows]
        return scores

    def values(self, predictors: Floats, rows: slice) -> Floats:
        return self.family.unit_deviance(self.y[rows], predictors) @ self.weights[rows] / 2

    @cached_property
    def _held(self) -> list[Flags]:
        """The rows whose loss grows without end as eta falls, and those as it rises."""
        ends = np.outer([-FAR, -2 * FAR, FAR, 2 * FAR], np.ones(len(self.y)))
        with np.errstate(all="ignore"):
            is_exact = (self.deviances(ends) < 1e-9).reshape(2, 2, -1).all(axis=1)
        return list(~is_exact & (self.weights > 0))

    def recedes(self, change: Floats, slack: float) -> bool:
        lowest = change.min(where=self._held[0], initial=np.inf if self.has_intercept else 0)
        highest = change.max(where=self._held[1], initial=-np.inf if self.has_intercept else 0)
        return bool(highest - lowest <= slack)
