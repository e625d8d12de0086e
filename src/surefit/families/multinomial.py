"""Multinomial logistic regression."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.checks import as_labels
from surefit.errors import InputError, require_memory
from surefit.families.base import Outcome, Words
from surefit.families.links import Link
from surefit.families.loss import BLOCK, Evaluation, Loss
from surefit.families.measures import BRIER, DEVIANCE, MEAN_DEVIANCE, Figure, Measure
from surefit.families.outputs import VectorFamily, VectorLoss, squared_error
from surefit.kernels.softmax import LEAST_CURVATURE, balance, intercept_step
from surefit.threads import spans

# Labels are not classes if there are more than so many, and most rows have one to themselves.
FEW_CLASSES = 10
MOST_ROUNDS = 200  # of the search for intercepts, each of which can move them by 150


class Softmax(Link):
    """mean = exp(eta) / sum(exp(eta)), along the last axis."""

    def mean(self, eta: Floats) -> Floats:
        odds = np.exp(eta - eta.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)


@cache
def _contrasts(count: int) -> Floats:
    return np.ascontiguousarray(linalg.helmert(count).T)


@cache
def _pairs(count: int) -> tuple[Indices, Indices, Floats]:
    """Each pair of contrasts, and the (pairs, K) products of the two."""
    first, second = np.triu_indices(count - 1)
    return first, second, (_contrasts(count)[:, first] * _contrasts(count)[:, second]).T


@dataclass(frozen=True, eq=False, kw_only=True)
class SoftmaxLoss(VectorLoss):
    """`y` is each row's class, and `targets` its indicators. An evaluation's `curvature` holds the
    (K, n) probabilities, from which the Hessian follows."""

    @property
    def contrasts(self) -> Floats:
        return _contrasts(self.targets.shape[1])

    @cached_property
    def _weighted_targets(self) -> Floats:
        return np.ascontiguousarray(self.targets.T * self.weights)

    @cached_property
    def _totals(self) -> Floats:
        return np.asarray(self._weighted_targets.sum(axis=1))

    def means(self, eta: Floats) -> Floats:
        return Softmax().mean(eta.swapaxes(-1, -2)).swapaxes(-1, -2)

    def deviances(self, eta: Floats) -> Floats:
        shifted = eta - eta.max(axis=-2, keepdims=True)
        own = np.sum(shifted * self.targets.T, axis=-2)
        return np.asarray(2 * (np.log(np.exp(shifted).sum(axis=-2)) - own))

    def _evaluate(self, eta: Floats, intercept: Any) -> Evaluation:
        weights, totals = self.weights, self._totals
        levels: Any = np.zeros(len(eta))
        if self.has_intercept:
            levels = intercept if np.ndim(intercept) else np.log(totals) - np.log(totals).mean()
        for _ in range(MOST_ROUNDS):
            shifted = np.add(eta, levels[:, None], order="C")
            shifted -= shifted.max(axis=0)
            chances, weighted, sums = (
                np.exp(shifted),
                np.empty(eta.shape),
                np.ones((2, len(weights))),
            )
            shifts, scratch = np.zeros(len(eta)), np.zeros((len(eta) + 2, len(eta)))
            is_balanced = balance(
                chances, weights, totals, self.has_intercept, shifts, weighted, sums, scratch
            )
            levels = levels + shifts
            if is_balanced:
                break
        own = np.vdot(self._weighted_targets, shifted) + totals @ shifts
        loss = float(np.log(sums[0]) @ weights - own) if is_balanced else np.inf
        score = np.subtract(self._weighted_targets, weighted, out=weighted)
        return Evaluation(loss, score, chances, levels - levels.mean(), eta)

    def mean_curvature(self, at: Evaluation) -> float:
        spread = np.sum(at.curvature * (1 - at.curvature), axis=0) @ self.weights
        return float(spread) / (len(at.curvature) - 1)

    def score_noise(self, at: Evaluation, normal: Floats) -> Floats:
        chances, weights = at.curvature, self.weights
        noise = np.sqrt(chances * weights) * normal
        noise -= chances * noise.sum(axis=0)
        if self.has_intercept:  # less what the intercepts would take up
            step = noise.sum(axis=1)
            intercept_step(chances, chances * weights, 0.0, np.empty((len(step), len(step))), step)
            noise -= chances * weights * (step[:, None] - step @ chances)
        return np.asarray(noise)

    def hessian(self, at: Evaluation, columns: Floats) -> Floats:
        """The sum over rows of z z' times C'(diag(p) - p p')C, with the intercepts profiled out."""
        contrasts, size = self.contrasts, len(columns) + self.has_intercept
        rank = contrasts.shape[1]
        first, second, products = _pairs(rank + 1)
        pairs = np.zeros((len(first), size, size))
        for rows in spans(len(self.y), max(2 * BLOCK // size, 256)):
            chances, values = at.curvature[:, rows], np.ones((size, rows.stop - rows.start))
            values[: len(columns)] = columns[:, rows]
            along = contrasts.T @ chances
            variances = (products @ chances - along[first] * along[second]) * self.weights[rows]
            for some in spans(len(first), max(2 * BLOCK // values.size, 1)):
                scaled = (variances[some, None] * values).reshape(-1, values.shape[1])
                pairs[some] += (scaled @ values.T).reshape(-1, size, size)
        whole = np.empty((size, rank, size, rank))
        whole[:, first, :, second] = whole[:, second, :, first] = pairs
        hessian = whole.reshape(size * rank, -1)
        if not self.has_intercept:
            return hessian
        cross, own = hessian[-rank:, :-rank], hessian[-rank:, -rank:]
        solved = np.linalg.inv(own + LEAST_CURVATURE * np.eye(rank)) @ cross
        profiled = cross.T @ solved
        return np.asarray(np.subtract(hessian[:-rank, :-rank], profiled, out=profiled))


def error_rate(loss: Loss, eta: Floats) -> float:
    return float((eta.argmax(axis=0) != loss.y) @ loss.weights)


@dataclass(frozen=True)
class Multinomial(VectorFamily):
    """K classes, whose probabilities are in proportion to exp(eta). The etas sum to zero."""

    name, kind = "multinomial", SoftmaxLoss
    link = Softmax()
    words = Words(scale="a class's log odds against the average class", mean="probability")
    measures = DEVIANCE, Measure("error", "error rate", error_rate)
    figures = (
        MEAN_DEVIANCE,
        Figure("error", "Error rate", error_rate, limits=(0, 1)),
        replace(BRIER, of=squared_error, limits=(0, 2)),
    )
    plots = ("calibration",)
    predictions = ("class",)
    n_outputs: int = 3  # type: ignore[misc]

    @property
    def n_classes(self) -> int:  # type: ignore[override]
        return self.n_outputs

    @property
    def title(self) -> str:
        return "multinomial"

    def read(self, y: Any, strata: Any = None) -> Outcome:
        classes, codes = as_labels("y", super().read(y, strata).y)
        if len(classes) < 2:
            raise InputError("y has 1 class, but the multinomial family needs at least two.")
        if len(classes) > max(FEW_CLASSES, len(codes) / 2):
            raise InputError(
                f"y has {len(classes):,} different labels in {len(codes):,} rows, which are too "
                "many to be classes. Merge them, or for a measurement give numbers."
            )
        size = 64 * len(classes) * len(codes)  # a fit holds several (n, K) arrays
        what = f"{len(classes):,} classes on {len(codes):,} rows"
        require_memory(what, size, "Merge rare classes, or fit a sample of the rows.")
        return Outcome(codes, classes, targets=np.eye(len(classes))[:, codes].T)

    def sides(self, y: Floats) -> dict[str, Floats]:
        count = self.n_outputs
        return {f"rows of class {k + 1} of {count}": 1.0 * (y == k) for k in range(count)}

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        return -total_weight * loss.mean_deviance(eta) / 2
