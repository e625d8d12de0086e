"""What one pass over some rows tells of a loss at many points. The sums of different rows add up.

A point is (q, r): the standardized coefficients of the p columns and, last, the intercept, in each
of the r directions that the loss can see. Flat, a column's r coefficients lie side by side.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Floats
from surefit.families import Family, Outcome
from surefit.families.loss import BLOCK, Evaluation, Loss
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.rows import Rows
from surefit.threads import parallel_map, shares, spans

# Rows are standardized this many cells at a time, and no fewer rows.
BLOCK_CELLS, FEWEST_ROWS = 2**19, 2048


class Query(NamedTuple):
    """Which sums are wanted."""

    points: Floats  # (k, q, r)
    curved: tuple[int, ...] = ()  # the points whose Hessian is wanted too
    examined: tuple[int, ...] = ()  # and of those, the ones whose `Scatter` is
    has_reach: bool = False  # whether the columns' `Reach` is


@dataclass(frozen=True, eq=False)
class Scatter:
    """How the rows vary about one point."""

    information: Floats  # (q r, q r) the expected Hessian
    meat: Floats  # the variance of the gradient, as the scores show it; empty for several outputs
    curvature: float  # its mean
    spread: float  # the mean square of a row's score
    pearson: float  # the mean of that over its curvature
    share: float  # the sum of the weight of an observation, times that of its row
    fractions: float  # responses that are not whole
    y_total: float
    log_likelihood: float

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True, eq=False)
class Reach:
    """How far each column's values go, and which of them go with each side of the response."""

    lowest: Floats  # (p,) of X
    highest: Floats
    powers: Floats  # (2, p) the means of |z|^3 and z^4
    sides: Floats  # (sides, q) the weighted sums of z, over each of the family's sides

    def __add__(self, other: "Reach") -> "Reach":
        return Reach(
            np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest),
            self.powers + other.powers, self.sides + other.sides,
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Sums:
    """The answer to a query."""

    weight: float  # of its rows, as a share of all
    losses: Floats  # (k,) half the mean deviance
    gradients: Floats  # (k, q, r) downhill
    hessians: Floats  # (len(curved), q r, q r) that Newton steps should use
    scatters: tuple[Scatter, ...]
    reach: Reach | None

    def __add__(self, other: "Sums") -> "Sums":
        with np.errstate(invalid="ignore", over="ignore"):  # a step too far is not kept
            return Sums(
                self.weight + other.weight,
                self.losses + other.losses,
                self.gradients + other.gradients,
                self.hessians + other.hessians,
                tuple(map(operator.add, self.scatters, other.scatters)),
                self.reach and other.reach and self.reach + other.reach,
            )


class _Columns:
    """(q, rows) the standardized columns and one of ones, as `values` less `shift`."""

    def __init__(self, matrix: Matrix, is_single: bool) -> None:
        n, p = matrix.shape
        self.values: Any
        if isinstance(matrix, SparseMatrix) and is_single:
            values, shift = matrix.split(slice(None))
            self.values = sparse.csr_array(sparse.vstack([values.T, np.ones((1, n))]))
            self.shift = np.append(shift, 0)
        else:
            self.values, self.shift = np.ones((p + 1, n)), np.zeros(p + 1)
            matrix.copy_columns(np.arange(p), np.arange(p), self.values[:p])

    def tiles(self, width: int) -> list[tuple[slice, Any]]:
        """Runs of rows whose `width` linear predictors stay in cache."""
        n = self.values.shape[1]
        if sparse.issparse(self.values):
            stored = self.values.tocsc()
            return [(rows, stored[:, rows]) for rows in spans(n, max(8 * BLOCK // width, 256))]
        return [(rows, self.values[:, rows]) for rows in spans(n, max(BLOCK // width, 256))]

    def shifted(self, coef: Floats) -> Floats:
        """(k, q) coefficients for `values` itself."""
        moved = coef.copy()
        moved[:, -1] -= coef @ self.shift
        return moved

    def centred(self, sums: Floats) -> Floats:
        """(k, q) sums over the standardized columns, from those over `values`."""
        return np.asarray(sums - sums[:, -1:] * self.shift)

    def powers(self, weights: Floats) -> Floats:
        """(2, q) the weighted sums of |z|^3 and z^4."""
        if not sparse.issparse(self.values):
            squares = np.square(self.values)
            return np.array([(squares * one) @ weights for one in (np.abs(self.values), squares)])
        stored, zeros, found = self.values.copy(), np.abs(self.shift), []
        for k in 3, 4:
            shifts = np.repeat(self.shift, np.diff(stored.indptr))
            stored.data = np.abs(self.values.data - shifts) ** k - np.abs(shifts) ** k
            found.append(stored @ weights + zeros**k * weights.sum())
        return np.array(found)

    def hessian(self, loss: Loss, at: Evaluation) -> Floats:
        if not sparse.issparse(self.values):
            return loss.hessian(at, self.values)
        plain = (self.values * at.curvature @ self.values.T).toarray()
        return self.centred(self.centred(plain).T)


@dataclass(frozen=True, eq=False)
class Summer:
    """All that it takes to turn rows into sums. It is sent to wherever they are."""

    family: Family
    contrasts: Floats  # (K, r)
    center: Floats
    multiplier: Floats
    total_weight: float  # of all rows, here and elsewhere
    features: Callable[[Matrix], Matrix] | None = None  # of X, if its own columns are not meant

    def __call__(self, rows: Rows, query: Query) -> Sums:
        """Every row has positive weight. Classes are numbered as in all rows."""
        n, is_dense = len(rows.y), self.features or len(self.contrasts) > 1
        width = len(self.center) if is_dense else rows.matrix.entries // n + 1
        height = max(BLOCK_CELLS // width, FEWEST_ROWS)

        def of_block(block: slice) -> Sums:
            with np.errstate(all="ignore"):
                return self._of_block(rows.take(np.arange(block.start, block.stop)), query)

        blocks = spans(n, height)
        groups = [blocks[some] for some in shares(len(blocks), np.inf)]
        found = parallel_map(lambda some: reduce(operator.add, map(of_block, some)), groups)
        return reduce(operator.add, found)

    def _loss(self, rows: Rows) -> Loss:
        """Its intercept is left to the column of ones."""
        outputs = len(self.contrasts)
        targets = np.eye(outputs)[:, rows.y.astype(np.intp)].T if outputs > 1 else None
        weights = rows.weights / rows.weights.sum()
        outcome = Outcome(rows.y, targets=targets)
        return self.family.loss(outcome, weights, rows.offset, rows.counts, False)

    def _of_block(self, rows: Rows, query: Query) -> Sums:
        outputs, (count, size, rank) = len(self.contrasts), query.points.shape
        matrix = self.features(rows.matrix) if self.features else rows.matrix
        matrix = replace(matrix, root_weights=np.ones(len(rows.y)))
        columns = _Columns(matrix.standardized(self.center, self.multiplier), outputs == 1)
        loss, share = self._loss(rows), float(rows.weights.sum()) / self.total_weight
        coef = columns.shifted((self.contrasts @ query.points.mT).reshape(-1, size))
        shape = (count, outputs, -1) if outputs > 1 else (count, -1)
        losses, sums = np.zeros(count), np.zeros((len(coef), size))
        for some, values in columns.tiles(len(coef)):
            eta = np.ascontiguousarray(coef @ values)
            eta += rows.offset[some]
            losses += loss.values(eta.reshape(shape), some)
            sums += loss.scores(eta.reshape(shape), some).reshape(eta.shape) @ values.T
        gradients = columns.centred(sums).reshape(count, outputs, size).mT @ self.contrasts

        hessians, scatters = np.empty((len(query.curved), size * rank, size * rank)), {}
        for place, k in enumerate(query.curved):
            fitted = np.ascontiguousarray(coef[k * outputs : (k + 1) * outputs] @ columns.values)
            at = loss.evaluate(fitted if outputs > 1 else fitted[0])
            observed = loss.observed(at)
            hessians[place] = share * columns.hessian(loss, observed)
            if k in query.examined:
                expected = hessians[place] if observed is at else share * columns.hessian(loss, at)
                scatters[k] = self._scatter(rows, columns, loss, at, expected)
        examined = tuple(scatters[k] for k in query.examined)
        reach = None
        if query.has_reach:
            sides = np.array([*self.family.sides(loss.y).values()]) * (share * loss.weights)
            powers, sums = columns.powers(share * loss.weights), sides @ columns.values.T
            reach = Reach(*matrix.extremes(), powers[:, :-1], columns.centred(sums))
        return Sums(share, share * losses, share * gradients, hessians, examined, reach)

    def _scatter(
        self, rows: Rows, columns: _Columns, loss: Loss, at: Evaluation, information: Floats
    ) -> Scatter:
        weight, squares, is_single = float(rows.weights.sum()), at.score**2, at.score.ndim == 1
        share, meat, pearson = weight / self.total_weight, np.empty(0), 0.0
        if is_single:
            meat = share**2 * columns.hessian(loss, at._replace(curvature=squares / rows.counts))
            pearson = float(np.sum(squares / at.curvature.clip(1e-300)))
        return Scatter(
            information, meat, share * loss.mean_curvature(at),
            share * float(np.sum(squares / loss.weights.clip(1e-300))), share * pearson,
            share**2 * float(loss.weights @ loss.shares),
            float(np.count_nonzero(rows.y % 1)), float(rows.y @ rows.counts),
            self.family.log_likelihood(loss, at.eta, weight),
        )  # fmt: skip
