"""What could decide a fit by itself: a wild value, a column that varies in one row, or a leak."""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import RowObjective
from surefit.selection.constants import FEWEST_ROWS, LEAST_WILD, MOST_WILD, SURELY_WILD, WILD_GAP

# A column with fewer values than this share that are not 0 is mostly an indicator.
LEAST_FILLED = 0.25
MOST_EXAMINED = 1000  # columns, the farthest first
# A column that explains this share of y's variance restates it. Below the lesser share, it is no
# monotone function of it either.
LEAKED, LEAST_LEAKED = 0.99999, 0.15
MOST_SORTED = 5000  # rows, to see whether it is


class Wild(NamedTuple):
    """A value far from all the others."""

    row: int
    column: int | None  # None for the response
    deviations: float  # of the others, from their mean


@once_per_objective
def _extremes(objective: Objective) -> tuple[Floats, Floats, Flags]:
    """How far each column reaches below and above its mean, in standard deviations; and whether
    it takes just those two values. Moments can tell only indicators."""
    least, most = objective.matrix.extremes() if isinstance(objective, RowObjective) else (0, 1)
    units = objective.multiplier / np.sqrt(np.where(objective.diagonal > 0, objective.diagonal, 1))
    below, above = (objective.center - least) * units, (most - objective.center) * units
    return below, above, np.abs(below * above - 1) < 1e-6


def one_row_columns(objective: Objective) -> Indices:
    """The penalized columns that have one value in all rows but one.

    Such a column fits its row exactly, so nothing in the data can show whether it is right.
    """
    if objective.n < FEWEST_ROWS or not objective.options.fit_intercept:
        return np.empty(0, np.intp)
    below, above, is_two_valued = _extremes(objective)
    rarer = 1 / (1 + np.maximum(below, above) ** 2)  # the share of the weight on the rarer value
    is_open = objective.usable & (objective.options.factors > 0)
    return np.flatnonzero(is_open & is_two_valued & (rarer * objective.n < 1.5))


def _wild_among(values: Floats, counts: Floats) -> list[tuple[int, float]]:
    """The places of the wild values, and how far out they lie."""
    distances = np.abs(values - np.median(values))
    top = np.argpartition(-distances, MOST_WILD)[: MOST_WILD + 1]
    top = top[np.argsort(-distances[top])]
    bar = np.clip(np.sqrt(counts.sum()), LEAST_WILD, SURELY_WILD)
    for count in range(MOST_WILD, 0, -1):
        wild = top[:count]
        if (
            distances[wild[-1]] >= WILD_GAP * distances[top[count]] > 0
            and counts[wild].sum() <= MOST_WILD
        ):
            others = np.delete(values, wild)
            deviations = np.abs(values[wild] - others.mean()) / others.std()
            if deviations.min() >= bar:
                return list(zip(wild.tolist(), deviations.tolist(), strict=True))
    return []


def _matters(objective: RowObjective, values: Floats, rows: Indices, wild: list[int]) -> bool:
    """Whether the column has a clear effect with or without its wild cells, which they change."""
    shares, y = objective.matrix.root_weights[rows], objective.response[rows]
    slopes, evidence = [], []
    for kept in slice(None), np.delete(np.arange(len(rows)), wild):
        roots = shares[kept] / np.linalg.norm(shares[kept])
        x, r = (one - (one @ roots) * roots for one in (values[kept] * shares[kept], y[kept]))
        slopes.append((x @ r) / (x @ x))
        evidence.append(objective.n * (x @ r) ** 2 / max(float((x @ x) * (r @ r)), 1e-300))
    # A link other than the identity magnifies a wild cell beyond what these slopes show.
    is_changed = (
        not objective.family.is_quadratic or abs(np.ptp(slopes)) > 0.2 * np.abs(slopes).max()
    )
    return bool(is_changed and max(evidence) > 2 * np.log(objective.p) + 9)


@once_per_objective
def wild_values(objective: RowObjective) -> list[Wild]:
    """In the response, and in the columns where they matter; the farthest first."""
    rows, found = np.flatnonzero(objective.rows.weights), []
    if len(rows) < 4 * MOST_WILD:
        return []
    counts, response = objective.rows.counts[rows], objective.response[rows]
    # A wild value is at least this far out even when it is counted in the spread.
    reach = 0.9 * LEAST_WILD / np.sqrt(1 + MOST_WILD * LEAST_WILD**2 / len(rows))
    if (
        objective.family.has_dispersion
        and objective.family.n_outputs == 1
        and np.abs(response).max() ** 2 * len(rows) >= reach**2 * objective.total
    ):
        is_even = objective.family.is_quadratic or not objective.rows.offset.any()
        scales = np.sqrt(counts) if is_even else np.sqrt(counts * _null_variances(objective)[rows])
        found += [
            Wild(int(rows[i]), None, far) for i, far in _wild_among(response / scales, counts)
        ]
    below, above, is_two_valued = _extremes(objective)
    farthest = np.maximum(below, above) * (objective.matrix.filled_shares() >= LEAST_FILLED)
    suspects = np.flatnonzero((farthest >= reach) & ~is_two_valued & objective.usable)
    for j in suspects[np.argsort(-farthest[suspects])][:MOST_EXAMINED].tolist():
        values = objective.matrix.raw_column(j)[rows]
        wild = _wild_among(values, counts) if np.mean(values != 0) >= LEAST_FILLED else []
        if wild and _matters(objective, values, rows, [i for i, _ in wild]):
            found += [Wild(int(rows[i]), j, far) for i, far in wild]
    return sorted(found, key=lambda one: -one.deviations)


def _null_variances(objective: RowObjective) -> Floats:
    null = objective.loss.evaluate(np.zeros(len(objective.response)))
    return np.asarray((null.curvature / objective.loss.weights.clip(1e-300)).clip(1e-300))


def wild_rows(objective: Objective) -> Indices:
    found = wild_values(objective) if isinstance(objective, RowObjective) else []
    return np.unique([one.row for one in found]).astype(np.intp)


def determining_column(objective: Objective) -> int | None:
    """The column most correlated with y, if y is a linear or a monotone function of it alone."""
    if objective.n < FEWEST_ROWS or not objective.total or not objective.usable.any():
        return None
    shares = (
        objective.linear**2
        / objective.total
        / np.where(objective.usable, objective.diagonal, np.inf)
    )
    j = int(shares.argmax())
    if shares[j] > LEAKED or shares[j] < LEAST_LEAKED or not isinstance(objective, RowObjective):
        return j if shares[j] > LEAKED else None
    rows = np.flatnonzero(objective.rows.weights)
    rows = rows[:: len(rows) // MOST_SORTED + 1]
    values = objective.matrix.raw_column(j)[rows]
    order = np.argsort(values)
    for response in objective.loss.responses():
        steps = np.diff(response[rows[order]])
        is_function = steps.any() and not steps[np.diff(values[order]) == 0].any()
        if is_function and (steps.min() >= 0 or steps.max() <= 0):
            return j
    return None
