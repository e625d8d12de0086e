"""A working set for a likelihood: its columns, and a quadratic model of the loss on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats, Indices
from surefit.families.loss import BLOCK, Evaluation
from surefit.kernels.active_set import empty_active_set
from surefit.kernels.storage import Block, GramBlock, SparseBlock
from surefit.linalg.sparse import SparseMatrix, compressed
from surefit.objective.base import FEW_COLUMNS
from surefit.objective.kinds import LikelihoodObjective
from surefit.solvers.working import placed, require_room
from surefit.threads import parallel_map

# Sparse columns are held dense while they have fewer entries than this, or are this full.
LARGEST_HELD_DENSE, FULL = 200_000, 0.25
# A Hessian leaves out the idle columns if the others are less than this share of all.
FEW_LIVE = 0.7
# With this many rows for each column, all columns end up active, and are worked on from the start.
TALL = 10


@dataclass(frozen=True, eq=False)
class Columns:
    """Z = (values - shift) * scale, for (n, m) values that are dense or sparse."""

    values: Any
    shift: Floats
    scale: Floats

    @cached_property
    def _transposed(self) -> Any:
        return self.values.T  # which for a sparse matrix costs as much as a product

    def fitted(self, coef: Floats) -> Floats:
        """coef @ Z', for one vector of coefficients or several."""
        slopes = coef * self.scale
        fitted = np.ascontiguousarray(_product(slopes, self.values))
        fitted -= (slopes @ self.shift)[..., None]
        return fitted

    def gradient(self, scores: Floats) -> Floats:
        """scores @ Z"""
        means = scores.sum(axis=-1)[..., None] * self.shift
        return np.asarray((_product(scores, self._transposed) - means) * self.scale)


def _product(vectors: Floats, matrix: Any) -> Any:
    """vectors @ matrix'"""
    if not isinstance(matrix, np.ndarray):
        return (matrix @ vectors.T).T
    # Unlike `@`, `dot` releases the GIL even when its result is short.
    return np.dot(vectors, matrix.T) if vectors.ndim == 1 else vectors @ matrix.T


class Batch(NamedTuple):
    """The loss at k points, each with an intercept of its own."""

    gradients: Floats  # (k, m) downhill
    sums: Floats  # (k,) the same in the intercept


class IrlsSet:
    """m columns. Tall dense data are read where they lie; otherwise the columns are copied."""

    def __init__(self, objective: LikelihoodObjective, most_members: int) -> None:
        self.matrix, self.loss, self.most_members = (
            objective.unweighted,
            objective.loss,
            most_members,
        )
        self.columns: Indices = np.empty(0, np.intp)
        self.members = self.columns  # the model is formed anew whenever the columns change
        self.places = self.columns  # of the columns that the latest model is on
        n, p = self.matrix.shape
        self.held = Columns(np.empty((0, n)).T, np.empty(0), np.empty(0))
        if p <= min(n / TALL, 2 * FEW_COLUMNS) and (whole := self.matrix.in_place()) is not None:
            self.columns, self.held = np.arange(p), Columns(*whole, self.matrix.multiplier)

    @property
    def is_dense(self) -> bool:
        return isinstance(self.held.values, np.ndarray)

    @property
    def has_gram(self) -> bool:
        """Whether its models are exact Hessians, or else leave that to sweeps over the rows."""
        return self.is_dense or len(self.columns) <= FEW_COLUMNS

    def add(self, new: Indices, vacancies: Indices) -> None:
        self.columns, places = placed(self.columns, new, vacancies)
        matrix, size, before = self.matrix, len(self.columns), self.held.values.T
        self.places, n = np.arange(size), matrix.shape[0]
        if isinstance(matrix, SparseMatrix):
            values, shift = matrix.split(self.columns)
            is_small = size * n <= max(LARGEST_HELD_DENSE, values.nnz / FULL)
            self.held = Columns(values.toarray() if is_small else values, shift, np.ones(size))
            return
        require_room(size)
        held = np.empty((size, n))
        held[: len(before)] = before
        matrix.copy_columns(new, places, held)
        self.held = Columns(held.T, np.zeros(size), np.ones(size))

    def _over_blocks(
        self, coef: Floats, levels: Floats, function: Callable[[Floats, Any, slice], Any]
    ) -> list[Any]:
        """`function` of the linear predictors, the values and the rows of each block of rows."""
        values, shift, scale = self.held.values, self.held.shift, self.held.scale
        slopes, offset = coef * scale, self.loss.offset
        constants = (levels - slopes @ shift)[:, None]
        size = max(BLOCK // (2 * len(coef)), 64) if self.is_dense else len(offset)
        blocks = self.loss.row_blocks(size)

        def apply(rows: slice) -> Any:
            part = values if len(blocks) == 1 else values[rows]
            predictors = np.ascontiguousarray(_product(slopes, part))
            predictors += constants
            if self._has_offset:
                predictors += offset[rows]
            with np.errstate(all="ignore"):
                return function(predictors, part, rows)

        return parallel_map(apply, blocks, len(coef) * len(offset) * (len(shift) + 40) / 40)

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.loss.offset.any())

    def _scores(self, predictors: Floats, rows: slice) -> Floats:
        scores, tilt = self.loss.scores(predictors, rows), self.loss.tilt
        return scores if tilt is None else scores + tilt[rows]

    def gradients(self, coef: Floats, levels: Floats) -> Batch:
        """At each row of `coef`, in one pass over the columns."""

        def products(predictors: Floats, values: Any, rows: slice) -> tuple[Floats, Floats]:
            scores = self._scores(predictors, rows)
            return scores @ values, scores.sum(axis=1)

        raw, sums = map(sum, zip(*self._over_blocks(coef, levels, products), strict=True))
        gradients = (raw - np.outer(sums, self.held.shift)) * self.held.scale
        return Batch(gradients, np.asarray(sums) * self.loss.has_intercept)

    def losses(self, coef: Floats, levels: Floats) -> Floats:
        parts = self._over_blocks(coef, levels, lambda eta, _, rows: self.loss.values(eta, rows))
        tilt = 0 if self.loss.tilt is None else coef @ self.held.gradient(self.loss.tilt)
        return np.asarray(sum(parts) - tilt)

    def scores(self, coef: Floats, levels: Floats) -> Floats:
        return np.hstack(
            self._over_blocks(coef, levels, lambda eta, _, rows: self._scores(eta, rows))
        )

    def hessian(self, at: Evaluation, places: Indices) -> Floats:
        values, shift, scale = self.held.values, self.held.shift, self.held.scale
        if len(places) < len(scale):
            values, shift, scale = values[:, places], shift[places], scale[places]
        if self.is_dense:  # only a centred loss has a shift, and its Hessian is blind to one
            raw = self.loss.hessian(at, values.T)
        else:  # for Cox, an upper bound
            weighted, total = _row_scaled(values, at.curvature), at.curvature.sum()
            means = weighted.sum(axis=0) * self.loss.is_centred
            raw = (values.T @ weighted).toarray() - np.outer(means, means / total)
        return np.ascontiguousarray(raw * scale * scale[:, None])

    def model(self, at: Evaluation, damping: float, is_live: Flags) -> Block:
        """A block whose G is the Hessian at `at`, with `damping` added to each row's curvature.

        It is on `places`: the live columns, or all of them if that would save little.
        """
        held, loss, has_gram = len(is_live), self.loss, self.has_gram
        saves = has_gram and held > FEW_COLUMNS and 0 < is_live.sum() < FEW_LIVE * held
        self.places = places = np.flatnonzero(is_live) if saves else np.arange(held)
        size = len(places)
        at = at._replace(curvature=at.curvature + damping * loss.weights) if damping else at
        linear, gradient = np.empty((2, size))
        if has_gram:
            gram = self.hessian(at, places)
            active_set = empty_active_set(min(size, self.most_members))
            scratch = np.zeros(size), np.empty(size, np.intp)
            return GramBlock(linear, gram.diagonal().clip(0), gradient, gram, active_set, *scratch)
        # Only the overall mean is taken out, so for Cox this is an upper bound on the Hessian.
        roots = np.sqrt(at.curvature)
        values = _row_scaled(self.held.values, roots)
        shift = roots @ values / np.linalg.norm(roots) * loss.is_centred
        diagonal = (values.power(2).sum(axis=0) - shift**2).clip(0)
        return SparseBlock.of(linear, diagonal, gradient, compressed(values), shift, len(roots))


def _row_scaled(values: sparse.csc_array, factors: Floats) -> sparse.csc_array:
    scaled = values.data * factors[values.indices]
    return sparse.csc_array((scaled, values.indices, values.indptr), shape=values.shape)
