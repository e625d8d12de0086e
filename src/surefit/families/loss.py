"""A family's loss on some rows, as a function of their linear predictor.

The intercept is minimized out inside the loss, so solvers see a function of the slopes alone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.baseline import Baseline
from surefit.threads import parallel_map, shares, spans

# Entries in a block of work that stays in cache.
BLOCK = 2**16


class Evaluation(NamedTuple):
    """The loss at one linear predictor eta."""

    loss: float  # half the mean deviance: -loglik / n, less its least possible value
    score: Floats  # (n,) minus the loss's gradient in eta
    curvature: Floats  # (n,) the diagonal part of its Hessian
    intercept: float
    eta: Floats  # with the offset, without the intercept


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(ABC):
    """Half the weighted mean deviance of a response."""

    is_separable: ClassVar[bool] = True  # it is a sum over rows
    y: Floats
    weights: Floats  # summing to 1
    offset: Floats
    counts: Floats  # observations in each row, which share its weight
    has_intercept: bool
    tilt: Floats | None = None  # added to the score, as noise in y would be
    unit: float = 1.0  # a large change in the linear predictor, which may be in the units of y

    @cached_property
    def shares(self) -> Floats:
        """(n,) the weight of one observation. A row's score has that times its curvature as its
        variance."""
        return self.weights / np.maximum(self.counts, 1)

    @property
    def is_centred(self) -> bool:
        """Whether adding a constant to the linear predictor leaves the loss as it is."""
        return self.has_intercept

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
            loss=plain.loss - float(np.vdot(self.tilt, fitted)), score=plain.score + self.tilt
        )

    @abstractmethod
    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation: ...

    def observed(self, at: Evaluation) -> Evaluation:
        """With the curvature that Newton steps should use, where that is not the expected one."""
        return at

    def row_blocks(self, size: int) -> list[slice]:
        """Runs of about `size` rows, over which the loss is a sum."""
        return spans(len(self.y), size if self.is_separable else len(self.y))

    @abstractmethod
    def scores(self, predictors: Floats, rows: slice) -> Floats:
        """(k, rows) minus the gradient, untilted, at the full predictors of one block of rows."""

    @abstractmethod
    def values(self, predictors: Floats, rows: slice) -> Floats:
        """(k,) that block's part of the loss, untilted."""

    @abstractmethod
    def recedes(self, change: Floats, slack: float) -> bool:
        """Whether the loss never rises along that change in eta, but for `slack` in any row.

        The data are then separated in that direction: the loss has no minimum along it.
        """

    def responses(self) -> list[Floats]:
        """All that makes up each row's response."""
        return [self.y]

    def blocks(self) -> Indices | None:
        """Labels of small groups of rows that mean nothing apart, if there are any."""
        return None

    @abstractmethod
    def deviances(self, eta: Floats) -> Floats:
        """(n,) each row's deviance at eta, which includes offset and intercept."""

    def mean_deviance(self, eta: Floats) -> float:
        return float(self.weights @ self.deviances(eta))

    def held_out_deviances(self, predictors: Floats, held: Floats, training: Floats) -> Floats:
        """(L,) the mean deviance of rows that fits did not see, for (L, n) predictors.

        `held` and `training` are the weights of those rows, and of the rows that were fitted.
        """
        rows = np.flatnonzero(held)
        deviances = replace(self, y=self.y[rows]).deviances(predictors[:, rows])
        return np.asarray(deviances @ held[rows] / held.sum())

    def left_out_deviances(self, eta: Floats) -> Floats:
        """The same, where each row's eta is from a fit without that row."""
        return self.deviances(eta)

    def deflation(self, at: Evaluation, columns: Floats) -> Floats:
        """M, where the Hessian for `columns`, (m, n), is Z' diag(curvature) Z - M'M."""
        if not self.has_intercept:
            return np.empty((0, len(columns)))
        return np.asarray(columns @ at.curvature / np.sqrt(at.curvature.sum()))[None]

    def hessian(self, at: Evaluation, columns: Floats) -> Floats:
        """(m, m), in the slopes of `columns`, (m, n)."""
        size, n = columns.shape
        roots, means = np.sqrt(at.curvature), self.deflation(at, columns)

        def part_of_sum(part: tuple[slice, Floats]) -> Floats:
            share, total = part[0], -(part[1].T @ part[1])
            for rows in spans(share.stop - share.start, max(BLOCK // max(size, 1), 512)):
                weighted = columns[:, share][:, rows] * roots[share][rows]
                total += weighted @ weighted.T
            return np.asarray(total)

        parts = shares(n, columns.size * (size + 16) / 32)
        tasks = zip(parts, (means[k :: len(parts)] for k in range(len(parts))), strict=True)
        return np.asarray(sum(parallel_map(part_of_sum, list(tasks))))

    def mean_curvature(self, at: Evaluation) -> float:
        return float(at.curvature.sum())

    def neighbour_weights(self, at: Evaluation) -> Floats:
        """(n,) weights under which columns resemble each other as they do in the Hessian."""
        return at.curvature

    def baselines(self, eta: Floats) -> tuple[Baseline, ...]:
        """What the loss profiles out in place of an intercept, at that linear predictor."""
        return ()

    def score_noise(self, at: Evaluation, normal: Floats) -> Floats:
        """Turn n standard normal numbers into noise whose covariance is the Hessian in eta."""
        noise: Floats = np.sqrt(at.curvature) * normal
        return noise - self.has_intercept * at.curvature * float(noise.sum() / at.curvature.sum())
