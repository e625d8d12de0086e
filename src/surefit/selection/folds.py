"""Folds: an objective to train on, and the rows to score its solutions by."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families.measures import DEVIANCE, Measure
from surefit.objective.base import Objective
from surefit.objective.kinds import (
    GramObjective,
    RowObjective,
    TallObjective,
    with_rows,
)
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Rows
from surefit.objective.standardize import from_moments, reweighted
from surefit.selection.splits import Split, splits
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map, spans

# If held-out rows carry all but this share of a column's spread, subtracting them leaves too few
# digits, and the training rows' moments are formed directly.
LEAST_REMAINING = 1e-4
VECTORS = 12  # of n numbers, that a fold holds while it is solved
MOST_BATCHES = 10  # folds that would fill the limit on memory more often than this take too long


@dataclass(frozen=True, eq=False)
class Fold(ABC):
    """A training objective, standardized on its own rows, and what is held out from it."""

    objective: Objective
    weight: float  # of the held-out rows

    @abstractmethod
    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        """(L,) the mean deviance of the held-out rows; and the measure there, lower if better."""

    def row_errors(self, solution: Solution) -> Floats:
        """(L,) the standard error of that mean deviance, as far as the fold can tell it alone."""
        return np.zeros(len(solution))


@dataclass(frozen=True, eq=False)
class MomentFold(Fold):
    held: SampleMoments

    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        objective, held, columns = self.objective, self.held, solution.columns
        count = held.n_outputs
        slopes = (solution.coef * objective.multiplier[columns]).reshape(
            len(solution) * count, len(columns)
        )
        contrast = np.column_stack([-slopes, np.tile(np.eye(count), (len(solution), 1))])
        used = np.append(columns, objective.p + np.arange(count))
        centers = np.append(objective.center[columns], objective.null_levels)
        bias = contrast @ ((held.origin[used] - centers) + held.means[used])
        variance = np.sum(contrast @ held.covariance[np.ix_(used, used)] * contrast, axis=1)
        errors = (bias**2 + np.maximum(variance, 0)).reshape(-1, count).sum(axis=1)
        return errors, errors


@dataclass(frozen=True, eq=False)
class RowFold(Fold):
    objective: RowObjective
    held: Floats  # (n,) the weights of the held-out rows, and 0 for the others

    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        objective = self.objective
        predictors = objective.predictors(solution.columns, solution.coef, solution.levels)
        errors = objective.loss.held_out_deviances(predictors, self.held, objective.rows.weights)
        if measure is DEVIANCE:
            return errors, errors
        loss = objective.loss.reweighted(self.held)
        values = np.array([measure.of(loss, eta) for eta in predictors])
        if np.isnan(values).any():
            raise InputError(
                f"A fold holds no pair of rows to compare, so its {measure.name} is undefined. Use "
                "fewer folds, or measure='deviance'."
            )
        return errors, 1 - values if measure.is_agreement else values

    def row_errors(self, solution: Solution) -> Floats:
        loss = self.objective.loss.reweighted(self.held)
        predictors = self.objective.predictors(solution.columns, solution.coef, solution.levels)
        deviances = np.array([loss.deviances(eta)[self.held > 0] for eta in predictors])
        shares = loss.weights[self.held > 0]
        return np.asarray(
            np.linalg.norm((deviances - (deviances @ shares)[:, None]) * shares, axis=1)
        )


def fold_from_moments(objective: Objective, training: SampleMoments, held: SampleMoments) -> Fold:
    return MomentFold(from_moments(training, objective.options), held.weight, held)


def _weights(rows: Rows, observations: Floats) -> Floats:
    return rows.weights * (observations / np.maximum(rows.counts, 1))


def _held_moments(rows: Rows, split: Split) -> SampleMoments:
    held = replace(rows, weights=_weights(rows, split.held), counts=split.held)
    return SampleMoments.of(held.take(np.flatnonzero(held.weights)))


def _training_moments(objective: TallObjective, split: Split, held: SampleMoments) -> SampleMoments:
    """By subtraction, where that leaves digits enough."""
    rows, whole = objective.rows, objective.moments
    is_rest = np.array_equal(split.training + split.held, rows.counts)
    if is_rest and held.weight < (1 - LEAST_REMAINING) * whole.weight:
        rest = whole.merged(held, -1)
        if (rest.covariance.diagonal() >= LEAST_REMAINING * whole.covariance.diagonal()).all():
            return rest
    return SampleMoments.of(
        replace(rows, weights=_weights(rows, split.training), counts=split.training)
    )


def training_objective(objective: RowObjective, split: Split) -> RowObjective:
    """The same loss on the rows that are trained on, standardized afresh."""
    rows, moments = objective.rows, None
    if isinstance(objective, TallObjective):
        moments = _training_moments(objective, split, _held_moments(rows, split))
    return reweighted(objective, _weights(rows, split.training), split.training, moments)


def _fold(objective: RowObjective, split: Split, needs_rows: bool) -> Fold:
    if isinstance(objective, TallObjective) and not needs_rows:
        held = _held_moments(objective.rows, split)
        return fold_from_moments(objective, _training_moments(objective, split, held), held)
    weights = _weights(objective.rows, split.held)
    return RowFold(training_objective(objective, split), float(weights.sum()), weights)


def _from_moments(objective: Objective, parts: list[SampleMoments]) -> list[Fold]:
    return [
        fold_from_moments(objective, reduce(SampleMoments.merged, parts[:k] + parts[k + 1 :]), held)
        for k, held in enumerate(parts)
    ]


def _bytes_of_fold(objective: RowObjective) -> float:
    p, n = objective.p, len(objective.rows.y)
    return 8 * (4 * p**2 if isinstance(objective, GramObjective) else 50 * p + VECTORS * n)


def fold_batches(
    objective: Objective, folds: Any, seed: int, kept: Indices | None = None, budget: float = np.inf
) -> list[Callable[[], list[Fold]]]:
    """The means to make the folds, in batches of at most `budget` bytes, or of two folds.

    `folds` is what `splits` takes, the moments of each fold, or the folds themselves. The rows
    `kept` are never held out.
    """
    if isinstance(folds, list) and folds and isinstance(folds[0], Fold):
        return [lambda: folds]
    if isinstance(folds, list) and len(folds) > 1 and isinstance(folds[0], SampleMoments):
        return [partial(_from_moments, objective, folds)]
    whole = with_rows(objective, "Cross-validation", "Use SURE.")
    rows, each = whole.rows, _bytes_of_fold(whole)
    found = splits(whole, folds, seed, each / MOST_BATCHES if budget < np.inf else each)
    if kept is not None and len(kept):
        for split in found:
            split.training[kept], split.held[kept] = rows.counts[kept], 0
        found = splits(whole, found, seed)

    def made(batch: slice) -> list[Fold]:
        one = partial(_fold, whole, needs_rows=len(found) == 1)
        return parallel_map(one, found[batch], rows.matrix.entries)

    size = int(np.clip(budget / each, 2, max(len(found), 2)))
    return [partial(made, batch) for batch in spans(len(found), size)]


def make_folds(objective: Objective, folds: Any, seed: int) -> list[Fold]:
    """All of them at once."""
    return fold_batches(objective, folds, seed)[0]()
