"""Splitting the rows, so that what is held out is like what will be predicted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_count, as_labels
from surefit.errors import InputError, require_memory
from surefit.linalg.dense import DenseMatrix
from surefit.objective.kinds import RowObjective, canonical_order
from surefit.objective.rows import Rows
from surefit.selection.constants import LEAST_PAST


class Split(NamedTuple):
    """(n,) how many of each row's observations are trained on, and how many are held out."""

    training: Floats
    held: Floats


# How many there are, and each one, formed only when it is asked for.
Splits = tuple[int, Iterator[Split]]


def _from_codes(rows: Rows, codes: Indices) -> Splits:
    count = int(codes.max()) + 1
    return count, (
        Split(rows.counts * (codes != k), rows.counts * (codes == k)) for k in range(count)
    )


def _from_labels(rows: Rows, labels: Any) -> Splits:
    labels, n = np.asarray(labels), len(rows.y)
    if labels.shape != (n,):
        raise InputError(
            f"folds has shape {labels.shape}, but X has {n} rows. Give a count, a label for each "
            "row, or a scikit-learn splitter."
        )
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise InputError(f"folds has no label at row {np.isnan(labels).argmax()}. Give it one.")
    return _from_codes(rows, as_labels("folds", labels)[1])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (IndexError, ValueError) as error:
        raise InputError(
            f"folds must give pairs of training and test rows of X ({error}). To keep groups "
            "together, give a fold label for each row, or list(splitter.split(X, y, groups))."
        ) from None


def _from_pairs(rows: Rows, pairs: Iterable[Any]) -> Iterator[Split]:
    n = len(rows.y)
    with _explained():
        for pair in pairs:
            train, test = (np.bincount(np.arange(n)[part], minlength=n) for part in pair)
            yield Split(rows.counts * train, rows.counts * (test > 0))


def _in_time(rows: Rows, times: Floats, count: int) -> Splits:
    """Each of `count` runs of the later rows, from all the rows before it."""
    shares = np.linspace(LEAST_PAST, 1, count + 1)[:-1]
    starts = np.unique(np.quantile(times[rows.weights > 0], shares, method="higher"))
    starts = starts[starts > times[rows.weights > 0].min()]
    codes = np.searchsorted(starts, times, side="right")
    runs = range(1, len(starts) + 1)
    return len(runs), (Split(rows.counts * (codes < k), rows.counts * (codes == k)) for k in runs)


def _dealt(objective: RowObjective, count: int, seed: int) -> Splits:
    """At random. Clusters stay whole, and otherwise each class of a likelihood is shared evenly."""
    rows, rng, order = objective.rows, np.random.default_rng(seed), canonical_order(objective)
    groups = objective.loss.blocks() if rows.clusters is None else rows.clusters
    codes = np.zeros(len(rows.y), np.intp)
    if groups is not None:
        firsts = np.sort(np.unique(groups[order], return_index=True)[1])
        folds = np.zeros(groups.max() + 1, np.intp)
        folds[rng.permutation(groups[order[firsts]])] = np.arange(len(firsts)) % count
        return _from_codes(rows, folds[groups])
    if objective.n > len(order):  # a row's observations go their own ways
        held = np.zeros((count, len(rows.y)))
        held[:, order] = rng.multinomial(
            rows.counts[order].astype(int), np.full(count, 1 / count)
        ).T
        return count, (Split(rows.counts - one, one) for one in held)
    dealt = rng.permutation(order)
    if not objective.family.is_quadratic:
        dealt = dealt[np.argsort(rows.y[dealt], kind="stable")]
    codes[dealt] = np.arange(len(dealt)) % count
    if objective.family.n_classes > 2:  # the only row of its class is never held out
        classes = rows.y[order].astype(np.intp)
        codes[order[np.bincount(classes)[classes] == 1]] = -1
    return _from_codes(rows, codes)


def _lazy_splits(objective: RowObjective, folds: Any, seed: int) -> Splits:
    rows = objective.rows
    if isinstance(folds, Integral):
        count = min(as_count("folds", folds, 2), objective.n)
        if rows.order is not None and rows.clusters is None:
            return _in_time(rows, rows.order, count)
        return _dealt(objective, count, seed)
    if hasattr(folds, "split") and not isinstance(folds, str):
        X = (
            rows.matrix.values
            if isinstance(rows.matrix, DenseMatrix)
            else np.empty((len(rows.y), 0))
        )
        with _explained():
            count = folds.get_n_splits(X, rows.y)
            return count, _from_pairs(rows, folds.split(X, rows.y))
    if isinstance(folds, str) or not np.iterable(folds):
        return _from_labels(rows, folds)
    folds = list(folds)
    if folds and isinstance(folds[0], Split):
        return len(folds), iter(folds)
    if folds and np.iterable(folds[0]) and not isinstance(folds[0], str):
        return len(folds), _from_pairs(rows, folds)
    return _from_labels(rows, folds)


def splits(objective: RowObjective, folds: Any, seed: int, each: float = 0) -> list[Split]:
    """Those that leave something to train on and to test.

    `folds` is a count, a label for each row, a splitter, pairs of training and test rows, or
    splits. Work on each will take `each` bytes.
    """
    rows, (count, lazy) = objective.rows, _lazy_splits(objective, folds, seed)
    way_out = f"Use fewer than {count:,} folds, or a criterion that needs none, such as 'aic'."
    require_memory(f"{count:,} refits at once", count * (each + 16 * len(rows.y)), way_out)
    sides = [side * rows.weights for side in objective.family.sides(rows.y).values()]
    found = [
        one
        for one in lazy
        if one.held @ rows.weights and all(one.training @ side for side in sides)
    ]
    if not found:
        raise InputError(
            f"folds leaves nothing to train or test on, with n_samples={objective.n}. Give at "
            "least two folds, each with rows of positive weight and every kind of response."
        )
    return found
