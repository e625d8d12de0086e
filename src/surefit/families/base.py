"""Losses other than squared error. A family supplies loss, gradient and curvature.

The intercept is minimized out inside the loss, so solvers see a function of the slopes alone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from surefit.arrays import Floats
from surefit.threads import parallel_map, shares

# The intercept's Newton steps stop here; the last is applied to first order, leaving its square.
INTERCEPT_STEP = 1e-7


class Evaluation(NamedTuple):
    """The loss at one linear predictor eta."""

    loss: float  # half the mean deviance: -loglik / n, less its least possible value
    score: Floats  # (n,) minus the loss's gradient in eta
    curvature: Floats  # (n,) the diagonal part of its Hessian
    intercept: float
    eta: Floats  # with the offset, without the intercept


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """A response with its family."""

    name: ClassVar[str]
    y: Floats
    weights: Floats  # summing to 1
    offset: Floats
    has_intercept: bool
    tilt: Floats | None = None  # added to the score, as noise in y would be

    def reweighted(self, weights: Floats) -> Self:
        relative = weights / weights.max()
        return replace(self, weights=relative / relative.sum())

    def evaluate(self, fitted: Floats, intercept: float = 0.0) -> Evaluation:
        """At the linear predictor `fitted` plus the offset; `intercept` is a first guess."""
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            plain = self._evaluate(fitted + self.offset, intercept)
        if self.tilt is None:
            return plain
        return plain._replace(
            loss=plain.loss - float(self.tilt @ fitted), score=plain.score + self.tilt
        )

    @abstractmethod
    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation: ...

    @abstractmethod
    def deviances(self, eta: Floats) -> Floats:
        """(n,) each row's deviance at eta, which includes offset and intercept."""

    def left_out_deviances(self, eta: Floats) -> Floats:
        """The same, where each row's eta is from a fit without that row."""
        return self.deviances(eta)

    def deflation(self, at: Evaluation, columns: Floats) -> Floats:
        """M, where the Hessian for `columns`, (m, n), is Z' diag(curvature) Z - M'M."""
        if not self.has_intercept:
            return np.empty((0, len(columns)))
        return np.asarray(columns @ at.curvature / np.sqrt(at.curvature.sum()))[None]

    def hessian(self, at: Evaluation, columns: Floats) -> Floats:
        """(m, m), in the slopes of `columns`."""
        root_weights, work = np.sqrt(at.curvature), columns.size * len(columns) / 16
        parts = shares(len(columns), work)
        means = np.hstack(parallel_map(lambda some: self.deflation(at, columns[some]), parts))

        def part_of_sum(part: tuple[slice, Floats]) -> Floats:
            weighted = columns[:, part[0]] * root_weights[part[0]]
            return np.asarray(weighted @ weighted.T - part[1].T @ part[1])

        rows = shares(len(root_weights), work)
        tasks = list(zip(rows, np.array_split(means, len(rows)), strict=True))
        return np.asarray(sum(parallel_map(part_of_sum, tasks)))

    def mean_curvature(self, at: Evaluation) -> float:
        return float(at.curvature.sum())

    def score_noise(self, at: Evaluation, normal: Floats) -> Floats:
        """Turn n standard normal numbers into noise whose covariance is the Hessian in eta."""
        noise: Floats = np.sqrt(at.curvature) * normal
        return noise - self.has_intercept * at.curvature * float(noise.sum() / at.curvature.sum())

    @cached_property
    def _mean(self) -> float:
        return float(self.weights @ self.y)


@dataclass(frozen=True, eq=False)
class Binomial(Likelihood):
    """y is 0 or 1, with log odds eta."""

    name = "binomial"

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        low, high = -np.inf, np.inf
        for _ in range(200):
            chance = 1 / (1 + np.exp(-intercept - eta))
            curvature = self.weights * chance * (1 - chance)
            score = self.weights * (self.y - chance)
            step = float(score.sum() / max(curvature.sum(), 1e-300)) if self.has_intercept else 0.0
            if not abs(step) > INTERCEPT_STEP:
                break
            low, high = (intercept, high) if step > 0 else (low, intercept)
            intercept += min(max(step, -2 - abs(intercept)), 2 + abs(intercept))
            if not low < intercept < high:
                intercept = (low + high) / 2
        loss = float(self.weights @ self.deviances(eta + intercept)) / 2
        return Evaluation(loss, score - step * curvature, curvature, intercept + step, eta)

    def deviances(self, eta: Floats) -> Floats:
        against = (1 - 2 * self.y) * eta
        return np.asarray(2 * (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))))


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    """y is a count, with log mean eta."""

    name = "poisson"

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        counted = np.where(self.weights > 0, eta, -np.inf)
        top = counted.max() if self.has_intercept else 0.0
        expected = self.weights * np.exp(counted - top)
        intercept = 0.0
        if self.has_intercept:
            ratio = self._mean / expected.sum()
            expected, intercept = expected * ratio, float(np.log(ratio) - top)
        observed = self.weights * self.y
        loss = observed @ (self._logs - eta - intercept) + expected.sum() - self._mean
        return Evaluation(float(loss), observed - expected, expected, intercept, eta)

    @cached_property
    def _logs(self) -> Floats:
        return np.asarray(np.log(np.where(self.y > 0, self.y, 1)))

    def deviances(self, eta: Floats) -> Floats:
        return np.asarray(2 * (self.y * (self._logs - eta - 1) + np.exp(np.minimum(eta, 300))))


def inverse_link(family: str, eta: Floats) -> Floats:
    """The mean, the probability, the expected count or the relative hazard."""
    if family == "gaussian":
        return eta
    return np.asarray(special.expit(eta) if family == "binomial" else np.exp(eta))
