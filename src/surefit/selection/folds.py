"""Splitting the rows for cross-validation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError, require_memory
from surefit.linalg.dense import DenseMatrix
from surefit.objective.base import Objective, canonical_order, from_moments, pose
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Rows, as_count
from surefit.selection.held_out import LikelihoodFold, likelihood_fold
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map

# If held-out rows carry all but this share of a column's spread, subtracting them leaves too few
# digits, and the training rows' moments are formed directly.
LEAST_REMAINING = 1e-4


@dataclass(frozen=True, eq=False)
class Fold:
    """A training problem, standardized on its own rows, and what is held out from it."""

    objective: Objective
    weight: float  # of the held-out rows
    held: SampleMoments | Indices
    held_weights: Floats | None = None

    def errors(self, solution: Solution) -> Floats:
        """(L,) the weighted mean squared error on the held-out rows."""
        objective, held, columns = self.objective, self.held, solution.columns
        if isinstance(held, SampleMoments):
            slopes = solution.coef * objective.multiplier[columns]
            contrast = np.column_stack([-slopes, np.ones(len(slopes))])
            used = np.append(columns, objective.p)
            centers = np.append(objective.center[columns], objective.y_center)
            bias = contrast @ ((held.origin[used] - centers) + held.means[used])
            spread = np.sum(contrast @ held.covariance[np.ix_(used, used)] * contrast, axis=1)
            return np.asarray(bias**2 + np.maximum(spread, 0))
        rows = objective.rows
        assert rows is not None
        assert self.held_weights is not None
        fitted = objective.unweighted.fitted(columns, solution.coef)[:, held]
        misses = (rows.y - rows.offset)[held] - objective.y_center - fitted
        return np.asarray(misses**2 @ self.held_weights / self.weight)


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


def _splits(objective: Objective, rows: Rows, folds: Any, seed: int) -> Splits:
    n = len(rows.y)
    if isinstance(folds, Integral):
        count = min(as_count("folds", folds, 2), objective.n)
        labels = np.zeros(n, int)
        dealt = np.random.default_rng(seed).permutation(canonical_order(objective))
        if objective.likelihood is not None:  # stratified: each class is dealt round in its turn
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
    return Fold(from_moments(training, objective.options), held.weight, held)


def _fold(objective: Objective, rows: Rows, train: Indices, test: Indices) -> Fold | LikelihoodFold:
    weights = rows.weights * np.bincount(train, minlength=len(rows.y))
    if objective.likelihood is not None:
        return likelihood_fold(objective, weights, test)
    whole = objective.moments
    if whole is None:
        training = pose(replace(rows, weights=weights), objective.options)
        return Fold(training, float(rows.weights[test].sum()), test, rows.weights[test])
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


def make_folds(objective: Objective, folds: Any, seed: int) -> Sequence[Fold | LikelihoodFold]:
    """`folds` is a count, a label for each row, a splitter, pairs of training and test rows, or
    the moments of each fold."""
    if isinstance(folds, list) and len(folds) > 1 and isinstance(folds[0], SampleMoments):
        return _from_moments(objective, folds)
    rows = objective.rows
    if rows is None:
        raise InputError("Cross-validation needs the rows, and only moments were given. Use SURE.")
    each = 8 * (
        4 * objective.p**2 if objective.gram is not None else 50 * objective.p + 300 * objective.n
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
            f"folds leaves nothing to train or test on, with n_samples={objective.n}. Give at least "
            "two folds with rows of positive weight."
        )
    return parallel_map(lambda split: _fold(objective, rows, *split), splits, rows.matrix.entries)
