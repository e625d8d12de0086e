"""Rows that depend on one another, though nobody said so: twins, units, and series in time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.objective.kinds import TIE_BREAKING_COLUMNS, RowObjective, fingerprints
from surefit.selection.constants import (
    FEWEST_ROWS,
    MOST_TWINS,
    SERIAL_CORRELATION,
    SERIAL_ERRORS,
    TWIN_NOISE,
    TWIN_SHARE,
)
from surefit.selection.pilot import pilot_residuals
from surefit.solvers.solution import Solution

LONGEST_SERIES = 20_000  # rows that are looked at
ROWS_COMPARED = 500  # to see whether a column is sorted
TREND_KNOTS = 20
# A response wanders if neighbours correlate by this much. A random walk of 100 steps has about
# 0.95, and Boston's house prices, which are listed town by town, 0.74.
WANDERING = 0.85
# A column names units if it has so many values, with two rows each on average, that fix so many
# other columns; and if the residuals' F between them is this unlikely.
FEWEST_UNITS, FIXED_COLUMNS, UNITS_LEVEL = 20, 3, 1e-4
UNIT_ROWS, UNIT_COLUMNS = 2000, 100  # that are searched for such a column
MOSTLY_RISING = 0.9  # share of the steps, in a table that is sorted within a few groups


def _twin_labels(objective: RowObjective, rows: Indices) -> Indices | None:
    """For `rows`, a label for each distinct row of X, if small groups of them are many."""
    for columns in dict.fromkeys([min(TIE_BREAKING_COLUMNS, objective.p), objective.p]):
        prints = fingerprints(objective, columns)[rows]
        repeats = len(rows) - 1 - np.count_nonzero(np.diff(np.sort(prints)))
        least = 1 if len(rows) <= 2 * objective.p else TWIN_SHARE * len(rows)
        if repeats < least:
            return None
    return (
        np.unique(prints, return_inverse=True)[1]
        if len(rows) <= MOST_TWINS * (len(rows) - repeats)
        else None
    )


def twins(objective: RowObjective) -> Indices | None:
    """Cluster labels, if rows that share their predictors also share their noise.

    That happens after a bad join, or with repeated measurements. Rows that agree in their
    predictors by chance or by design differ in y by the whole noise.
    """
    rows = np.flatnonzero(objective.rows.weights)
    if (
        len(rows) < FEWEST_ROWS
        or len(rows) < objective.n
        or objective.family.n_outputs > 1
        or (labels := _twin_labels(objective, rows)) is None
    ):
        return None
    residuals = objective.response[rows] / objective.matrix.root_weights[rows]
    sizes = np.bincount(labels)
    within = np.sum((residuals - (np.bincount(labels, residuals) / sizes)[labels]) ** 2)
    noise = objective.total
    if len(sizes) > 2 * objective.p:  # so that a fit cannot pass through every group
        noise = float(np.sum(pilot_residuals(objective) ** 2))
    if not within < TWIN_NOISE * (noise - 1e-12 * objective.total) * (len(rows) - len(sizes)):
        return None
    clusters = len(sizes) + np.arange(len(objective.response))
    clusters[rows] = labels
    return np.unique(clusters, return_inverse=True)[1]


def _varies_between(labels: Indices, residuals: Floats) -> bool:
    """By the F test on their ranks."""
    ranks = np.unique(residuals, return_inverse=True)[1].astype(float)
    ranks -= ranks.mean()
    count, between = labels.max() + 1, np.sum(np.bincount(labels, ranks) ** 2 / np.bincount(labels))
    within = max(1 - between / (ranks @ ranks or 1), 0)
    return bool(special.betainc((len(ranks) - count) / 2, (count - 1) / 2, within) < UNITS_LEVEL)


def unit_column(objective: RowObjective, residuals: Callable[[Indices], Floats]) -> int | None:
    """A column of whole numbers that seems to name people, firms or the like: other columns are
    constant within its values, and rows of one value share their `residuals`."""
    rows, columns = (
        np.flatnonzero(objective.rows.weights)[:UNIT_ROWS],
        np.flatnonzero(objective.diagonal),
    )
    if len(rows) < 2 * FEWEST_UNITS or not FIXED_COLUMNS < len(columns) <= UNIT_COLUMNS:
        return None
    matrix = objective.rows.matrix.take(rows)
    values = np.array([matrix.raw_column(j) for j in columns.tolist()], float)
    spans, found = np.ptp(values, axis=1), {}
    for j in np.flatnonzero((spans >= FEWEST_UNITS - 1) & (values == values.round()).all(axis=1)):
        _, firsts, labels = np.unique(values[j], return_index=True, return_inverse=True)
        if FEWEST_UNITS <= len(firsts) <= len(rows) / 2:
            fixed = values[(values == values[:, firsts[labels]]).all(axis=1)]
            # A column that is nearly always the same may be fixed by chance.
            count = sum(np.mean(one != np.median(one)) > 0.1 for one in fixed)
            if count > FIXED_COLUMNS and _varies_between(labels, residuals(rows)):
                found[int(columns[j])] = spans[j]
    return min(found, key=found.__getitem__, default=None)  # a serial number has the least range


def wanders(objective: RowObjective) -> bool:
    """Whether the response drifts from row to row, as a level in time does."""
    y = objective.rows.y[objective.rows.weights > 0]
    y = y - y.mean()
    return bool(y[1:] @ y[:-1] > WANDERING * (y @ y))


def _is_serial(residuals: Floats) -> bool:
    """By ranks, so that no few rows decide."""
    ranks = np.unique(residuals, return_inverse=True)[1].astype(float)
    ranks -= ranks.mean()
    bar = max(SERIAL_CORRELATION, SERIAL_ERRORS / np.sqrt(len(ranks)))
    return bool(ranks[1:] @ ranks[:-1] > bar * (ranks @ ranks))


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(steps.any() and max(np.mean(steps >= 0), np.mean(steps <= 0)) >= MOSTLY_RISING)


def follows_row_order(objective: RowObjective, point: Solution) -> bool:
    """Whether the residuals of one solution are correlated from one row to the next.

    Sorting by y does that too. So does sorting by a predictor whose effect is curved, but then a
    smooth trend in the row number takes it away.
    """
    loss, matrix = objective.loss, objective.unweighted
    last = loss.row_blocks(LONGEST_SERIES)[-1]
    block = np.arange(last.start, last.stop)
    if last.start:
        taken = matrix.take(block).standardized(matrix.center, matrix.multiplier)
        matrix = replace(taken, root_weights=np.ones(len(block)))
    predictors = matrix.fitted(point.columns, point.coef) + loss.offset[last] + point.levels[0]
    with np.errstate(all="ignore"):
        scores = loss.scores(predictors, last)[0]
    rows = block[loss.weights[last] > 0]
    residuals = scores[rows - last.start] / loss.weights[rows]
    if len(rows) < FEWEST_ROWS or np.mean(residuals**2) <= 1e-12 * objective.total:
        return False
    if not _is_serial(residuals):
        return False
    if any(_is_sorted(key[rows]) for key in objective.loss.responses()):
        return False
    some = objective.matrix.take(rows[:: len(rows) // ROWS_COMPARED + 1])
    steps = np.diff(some.tile(slice(0, some.shape[0]), slice(0, objective.p)), axis=0)
    if not (steps.any(axis=0) & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))).any():
        return True
    places, knots = (
        np.linspace(0, 1, len(rows)),
        np.linspace(0, 1, min(TREND_KNOTS, len(rows) // 10)),
    )
    basis = np.column_stack([np.interp(places, knots, one) for one in np.eye(len(knots))])
    return _is_serial(residuals - basis @ np.linalg.lstsq(basis, residuals)[0])
