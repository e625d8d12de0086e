"""Splitting the rows for cross-validation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_count
from surefit.errors import InputError, require_memory
from surefit.families.measures import DEVIANCE, Measure
from surefit.linalg.dense import DenseMatrix
from surefit.objective.base import Objective
from surefit.objective.kinds import (
    GramObjective,
    LikelihoodObjective,
    RowObjective,
    TallObjective,
    canonical_order,
    with_rows,
)
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Rows
from surefit.objective.standardize import from_moments, reweighted
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map

# If held-out rows carry all but this share of a column's spread, subtracting them leaves too few
# digits, and the training rows' moments are formed directly.
LEAST_REMAINING = 1e-4


@dataclass(frozen=True, eq=False)
class Fold(ABC):
    """A training objective, standardized on its own rows, and what is held out from it."""

    objective: Objective
    weight: float  # of the held-out rows

    @abstractmethod
    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        """(L,) the mean deviance of the held-out rows; and the measure there, lower if better."""


@dataclass(frozen=True, eq=False)
class MomentFold(Fold):
    held: SampleMoments

    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        objective, held, columns = self.objective, self.held, solution.columns
        slopes = solution.coef * objective.multiplier[columns]
        contrast = np.column_stack([-slopes, np.ones(len(slopes))])
        used = np.append(columns, objective.p)
        centers = np.append(objective.center[columns], objective.y_center)
        bias = contrast @ ((held.origin[used] - centers) + held.means[used])
        variance = np.sum(contrast @ held.covariance[np.ix_(used, used)] * contrast, axis=1)
        errors = bias**2 + np.maximum(variance, 0)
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


# How many there are, and each one's training and test rows, formed only when they are asked for.
Splits = tuple[int, Iterator[tuple[Indices, Indices]]]


def _from_labels(labels: Any, n: int) -> Splits:
    labels = np.asarray(labels)
    if labels.shape != (n,):
        raise InputError(
            f"folds has shape {labels.shape}, but X has {n} rows. Give a count, a label for each "
            "row, or a scikit-learn splitter."
        )
    if (labels != labels).any():
        raise InputError(f"folds has no label at row {(labels != labels).argmax()}. Give it one.")
    distinct, codes = np.unique(labels, return_inverse=True)
    count = len(distinct)
    return count, ((np.flatnonzero(codes != k), np.flatnonzero(codes == k)) for k in range(count))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (IndexError, ValueError) as error:
        raise InputError(
            f"folds must give pairs of training and test rows of X ({error}). To keep groups "
            "together, give a fold label for each row, or list(splitter.split(X, y, groups))."
        ) from None


def _from_pairs(pairs: Iterable[Any], n: int) -> Iterator[tuple[Indices, Indices]]:
    with _explained():
        yield from ((np.arange(n)[train], np.arange(n)[test]) for train, test in pairs)


def _splits(objective: RowObjective, rows: Rows, folds: Any, seed: int) -> Splits:
    n = len(rows.y)
    if isinstance(folds, Integral):
        count = min(as_count("folds", folds, 2), objective.n)
        labels = np.zeros(n, int)
        dealt = np.random.default_rng(seed).permutation(canonical_order(objective))
        if isinstance(
            objective, LikelihoodObjective
        ):  # stratified: each class is dealt round in its turn
            dealt = dealt[np.argsort(rows.y[dealt], kind="stable")]
        labels[dealt] = np.arange(objective.n) % count
        return _from_labels(labels, n)
    if hasattr(folds, "split") and not isinstance(folds, str):
        X = rows.matrix.values if isinstance(rows.matrix, DenseMatrix) else np.empty((n, 0))
        with _explained():
            return folds.get_n_splits(X, rows.y), _from_pairs(folds.split(X, rows.y), n)
    if isinstance(folds, str) or not np.iterable(folds):
        return _from_labels(folds, n)
    folds = list(folds)
    if folds and np.iterable(folds[0]) and not isinstance(folds[0], str):
        return len(folds), _from_pairs(folds, n)
    return _from_labels(folds, n)


def fold_from_moments(objective: Objective, training: SampleMoments, held: SampleMoments) -> Fold:
    return MomentFold(from_moments(training, objective.options), held.weight, held)


def _fold(objective: RowObjective, train: Indices, test: Indices) -> Fold:
    rows = objective.rows
    weights = rows.weights * np.bincount(train, minlength=len(rows.y))
    if not isinstance(objective, TallObjective):
        held_weights = rows.weights * np.isin(np.arange(len(rows.y)), test)
        training = reweighted(objective, weights, rows.counts)
        return RowFold(training, float(held_weights.sum()), held_weights)
    whole = objective.moments
    held = SampleMoments.of(rows.take(test))
    rest = rows.weights.copy()
    rest[test] = 0
    if np.array_equal(rest, weights) and weights.sum() > LEAST_REMAINING * whole.weight:
        remainder = whole.merged(held, -1)
        if (remainder.covariance.diagonal() >= LEAST_REMAINING * whole.covariance.diagonal()).all():
            return fold_from_moments(objective, remainder, held)
    return fold_from_moments(objective, SampleMoments.of(replace(rows, weights=weights)), held)


def _from_moments(objective: Objective, parts: list[SampleMoments]) -> list[Fold]:
    return [
        fold_from_moments(objective, reduce(SampleMoments.merged, parts[:k] + parts[k + 1 :]), held)
        for k, held in enumerate(parts)
    ]


def make_folds(objective: Objective, folds: Any, seed: int) -> Sequence[Fold]:
    """`folds` is a count, a label for each row, a splitter, pairs of training and test rows, or
    the moments of each fold."""
    if isinstance(folds, list) and len(folds) > 1 and isinstance(folds[0], SampleMoments):
        return _from_moments(objective, folds)
    objective = with_rows(objective, "Cross-validation", "Use SURE.")
    rows = objective.rows
    each = 8 * (
        4 * objective.p**2
        if isinstance(objective, GramObjective)
        else 50 * objective.p + 300 * objective.n
    )
    count, pairs = _splits(objective, rows, folds, seed)
    require_memory(
        f"{count:,} refits at once",
        count * (each + 24 * len(rows.y)),
        "Use fewer folds, such as 10.",
    )
    splits = [pair for pair in pairs if rows.weights[pair[1]].any()]
    if not splits or not all(rows.weights[train].any() for train, _ in splits):
        raise InputError(
            f"folds leaves nothing to train or test on, with n_samples={objective.n}. Give at "
            "least two folds with rows of positive weight."
        )
    return parallel_map(lambda split: _fold(objective, *split), splits, rows.matrix.entries)
