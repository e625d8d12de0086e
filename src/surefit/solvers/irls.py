"""A working set for a likelihood: its columns, and a quadratic model of the loss on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats, Indices
from surefit.families.forms import compiled_form
from surefit.families.loss import BLOCK, Evaluation
from surefit.kernels.active_set import empty_active_set
from surefit.kernels.likelihood import UNCOMPILED, Likelihood
from surefit.kernels.sparse import sum_sparse_columns
from surefit.kernels.storage import Block, GramBlock, SparseBlock
from surefit.linalg.sparse import SparseMatrix, compressed
from surefit.objective.base import FEW_COLUMNS
from surefit.objective.kinds import LikelihoodObjective
from surefit.solvers.working import placed, require_room
from surefit.threads import parallel_map

# Sparse columns are held dense while they have fewer entries than this, or are this full.
LARGEST_HELD_DENSE, FULL = 200_000, 0.25
# The compiled loss serves up to so many entries of a working set; for tall data, batches of lambdas
# are faster sooner.
LARGEST_COMPILED, LARGEST_COPIED = 4_000_000, 500_000
FEW_COMPILED = 40  # columns, among which a compiled Hessian costs too little to economize on
# With this many rows for each column, all columns end up active, and are worked on from the start.
TALL = 10
NO_COLUMNS = compressed(sparse.csc_array((1, 0)))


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
        self._form, self._parameters = compiled_form(self.loss)
        self._is_in_place = False
        n, p = self.matrix.shape
        self.held = Columns(np.empty((0, n)).T, np.empty(0), np.empty(0))
        if p > min(n / TALL, 2 * FEW_COLUMNS) and p > FEW_COMPILED:
            return
        if n * p <= LARGEST_COPIED and (self._form != UNCOMPILED or p <= FEW_COMPILED):
            self.add(np.arange(p), self.columns)
        elif (whole := self.matrix.in_place()) is not None:
            self.columns, self.held = np.arange(p), Columns(*whole, self.matrix.multiplier)
            self._is_in_place = True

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
        n = matrix.shape[0]
        if isinstance(matrix, SparseMatrix):
            values, shift = matrix.split(self.columns)
            if size * n <= max(LARGEST_HELD_DENSE, values.nnz / FULL):
                values, shift = np.asfortranarray(values.toarray() - shift), np.zeros(size)
            self.held = Columns(values, shift, np.ones(size))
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

    @property
    def omits(self) -> bool:
        """Whether a model pays for leaving out the columns that are far from entering."""
        return self.has_gram and len(self.columns) > (FEW_COLUMNS, FEW_COMPILED)[self.is_compiled]

    @property
    def is_compiled(self) -> bool:
        """Whether the kernel evaluates the loss itself, on one core."""
        is_small = self.held.values.size <= LARGEST_COMPILED or not self.has_gram
        return is_small and self._form != UNCOMPILED and not self._is_in_place

    def likelihood(self, block: Block) -> Likelihood:
        """What the kernel needs for that, and to form the model in `block`."""
        loss, values, size = self.loss, self.held.values, len(self.columns)
        nothing = np.empty((0, 0))
        data = Likelihood(
            UNCOMPILED, self._parameters, bool(loss.has_intercept), nothing, NO_COLUMNS,
            self.held.shift, nothing, np.zeros(size), nothing, np.empty(size, np.intp),
            block.gram if isinstance(block, GramBlock) else nothing, block.diagonal,
        )  # fmt: skip
        if not self.is_compiled:
            return data
        n = len(loss.y)
        rows = np.zeros((9, n))
        rows[:4] = loss.y, loss.weights, loss.offset, rows[3] if loss.tilt is None else loss.tilt
        if not self.is_dense:
            return data._replace(form=self._form, rows=rows, sparse=compressed(values))
        tile = np.empty((size, min(n, max(BLOCK // (4 * size), 200))))
        return data._replace(form=self._form, rows=rows, columns=values.T, tile=tile)

    def block(self) -> Block:
        """Room for a quadratic model."""
        size = len(self.columns)
        linear, diagonal, gradient = np.zeros((3, size))
        if self.has_gram:
            active_set = empty_active_set(min(size, self.most_members))
            scratch = np.zeros(size), np.empty(size, np.intp)
            return GramBlock(
                linear, diagonal, gradient, np.empty((size, size)), active_set, *scratch
            )
        columns = compressed(self.held.values)
        return SparseBlock.of(linear, diagonal, gradient, columns, np.empty(size), len(self.loss.y))

    def form(self, block: Block, at: Evaluation, damping: float, is_live: Flags) -> None:
        """Make its G the Hessian at `at` among the live columns, with `damping` added to each row's
        curvature."""
        loss = self.loss
        at = at._replace(curvature=at.curvature + damping * loss.weights) if damping else at
        if isinstance(block, GramBlock):
            places = np.flatnonzero(is_live)
            block.gram[:] = 0
            block.gram[... if is_live.all() else np.ix_(places, places)] = self.hessian(at, places)
            block.diagonal[:] = block.gram.diagonal().clip(0)
            return
        # Only the overall mean is taken out, so for Cox this is an upper bound on the Hessian.
        roots, values = np.sqrt(at.curvature), self.held.values
        np.multiply(values.data, roots[values.indices], out=block.values)
        sums = block.shift, block.diagonal, np.empty(len(is_live))
        sum_sparse_columns(compressed(values), at.curvature, at.curvature, *sums)
        block.shift[:] *= loss.is_centred / np.linalg.norm(roots)
        block.diagonal[:] = (block.diagonal - block.shift**2).clip(0)


def _row_scaled(values: sparse.csc_array, factors: Floats) -> sparse.csc_array:
    scaled = values.data * factors[values.indices]
    return sparse.csc_array((scaled, values.indices, values.indptr), shape=values.shape)
