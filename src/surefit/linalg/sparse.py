"""Sparse predictors, centred implicitly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, Numbers, Singles
from surefit.kernels.sparse import LANES, Compressed, correlate_sparse, sum_sparse_columns
from surefit.linalg.matrix import ColumnSums, Matrix, unstandardized
from surefit.threads import parallel_map, shares, spans

# With an entry in one place of this many, a few columns multiply far faster through BLAS.
FULL_ENOUGH = 8
# Implicit centring loses too many digits of a variance below this share of the mean square.
LEAST_SPREAD = 0.04  # variance over squared mean; rounding in G grows as its inverse


@dataclass(frozen=True, eq=False)
class SparseMatrix(Matrix):
    """X is `stored + origin`; the origin is 0 but where a column's mean dwarfs its spread."""

    stored: sparse.csc_array
    origin: Floats

    @classmethod
    def of(cls, values: Any) -> "SparseMatrix":
        stored = sparse.csc_array(values, dtype=np.float64)
        if not stored.has_canonical_format:
            stored = stored.copy()
            stored.sum_duplicates()
        n, p = stored.shape
        origin = np.zeros(p)
        # Implicit centring would cancel such a column's digits. It is nearly full in any case.
        for j in np.flatnonzero(np.diff(stored.indptr) > (1 - 10 * LEAST_SPREAD) * n):
            column = stored.data[stored.indptr[j] : stored.indptr[j + 1]]
            with np.errstate(all="ignore"):
                origin[j] = (
                    np.partition(column, len(column) // 2)[len(column) // 2]
                    if column.var() < LEAST_SPREAD * column.mean() ** 2
                    else 0
                )
        if origin.any():
            stored = _shifted(stored, -origin)
        return cls(*unstandardized(n, p), stored, origin)

    def weighted(self, weights: Floats) -> Self:
        """Weights can leave a column's mean far beyond its spread, however few entries it has."""
        changed = super().weighted(weights)
        if not np.ptp(weights):
            return changed
        sums = changed.column_sums(changed.root_weights)
        with np.errstate(over="ignore", invalid="ignore"):
            level = sums.means**2 > (1 - LEAST_SPREAD) * sums.squares
        if not level.any():
            return changed
        shift = np.where(level, self.stored[[int(weights.argmax())]].toarray()[0], 0)
        return replace(changed, stored=_shifted(self.stored, -shift), origin=self.origin + shift)

    def standardized(self, center: Floats, multiplier: Floats) -> Self:
        """The implicit shift of a column must be its mean or, in an uncentred matrix, nothing."""
        changed = super().standardized(center, multiplier)
        if center.any() or not self.origin.any():
            return changed
        return replace(changed, stored=_shifted(self.stored, self.origin), origin=0 * self.origin)

    @cached_property
    def _compressed(self) -> Compressed:
        return compressed(self.stored)

    @property
    def entries(self) -> int:
        return int(self.stored.nnz)

    def raw_column(self, j: int) -> Floats:
        return np.asarray(self.stored[:, [j]].toarray()[:, 0] + self.origin[j])

    def extremes(self) -> tuple[Floats, Floats]:
        least, most = (ends(axis=0).toarray() for ends in (self.stored.min, self.stored.max))
        return least + self.origin, most + self.origin

    def filled_shares(self) -> Floats:
        return np.where(self.origin != 0, 1, np.diff(self.stored.indptr) / self.shape[0])

    def take(self, rows: Indices) -> "SparseMatrix":
        return SparseMatrix(
            *unstandardized(len(rows), self.shape[1]), self.stored[rows], self.origin
        )

    def column_sums(self, response: Floats) -> ColumnSums:
        sums = np.empty((3, self.shape[1]))
        sum_sparse_columns(
            self._compressed, self.root_weights**2, self.root_weights * response, *sums
        )
        return ColumnSums(self.origin, *sums)

    def second_moments(self, response: Floats) -> tuple[Floats, Floats]:
        weighted = sparse.diags_array(self.root_weights) @ self.stored
        extra = np.column_stack([response, self.root_weights])
        cross = weighted.T @ extra
        square = (weighted.T @ weighted).toarray()
        return self.origin, np.block([[square, cross], [cross.T, extra.T @ extra]])

    def split(self, which: Indices | slice) -> tuple[sparse.csc_array, Floats]:
        """Sparse V and a shift with Z[:, which] = V - outer(root_weights, shift)."""
        part, multiplier = self.stored[:, which], self.multiplier[which]
        values = (
            part.data
            * self.root_weights[part.indices]
            * np.repeat(multiplier, np.diff(part.indptr))
        )
        shift = (self.center[which] - self.origin[which]) * multiplier
        return sparse.csc_array((values, part.indices, part.indptr), shape=part.shape), shift

    def tile(self, rows: slice, columns: slice) -> Floats:
        values = self.stored[rows, columns].toarray() - (self.center - self.origin)[columns]
        return np.asarray(self.root_weights[rows, None] * values * self.multiplier[columns])

    def columns(self, which: Indices) -> Floats:
        part, shift = self.split(which)
        return np.asarray(part.T.toarray() - np.outer(shift, self.root_weights))

    def fitted(self, which: Indices, coef: Floats) -> Floats:
        part, shift = self.split(which)
        return np.asarray((part @ coef.T).T - np.outer(coef @ shift, self.root_weights))

    def gram(self, which: Indices) -> Floats:
        part, shift = self.split(which)
        if part.shape[0] * part.shape[1] <= FULL_ENOUGH * part.nnz:
            values = part.toarray()
            return np.asarray(values.T @ values - np.outer(shift, shift))
        return np.asarray((part.T @ part).toarray() - np.outer(shift, shift))

    def outer_gram(self) -> Floats:
        part, shift = self.split(slice(None))
        cross = np.outer(part @ shift - (shift @ shift / 2) * self.root_weights, self.root_weights)
        return np.asarray((part @ part.T).toarray() - cross - cross.T)

    def correlate(self, vectors: Floats, dtype: Any = np.float64) -> Numbers:
        n, p = self.shape
        out = np.empty((len(vectors), p), dtype)
        matrix, center = self._compressed, self.center - self.origin
        lanes = np.zeros((n + 1, LANES))

        def correlate_span(task: tuple[slice, Numbers]) -> None:
            part, rows = task
            scratch = np.empty(8 * LANES)[:LANES]  # padded, so two threads share no cache line
            correlate_sparse(
                matrix, lanes, center, self.multiplier, part.start, part.stop, scratch, rows
            )

        for group in spans(len(vectors), LANES):
            count = group.stop - group.start
            lanes[:n, :count] = (vectors[group] * self.root_weights).T
            lanes[n, :count] = vectors[group] @ self.root_weights
            parallel_map(
                correlate_span, [(part, out[group]) for part in shares(p, 4 * self.entries)]
            )
        return out

    def screen(self, vectors: Floats) -> Singles:
        return self.correlate(vectors, np.float32)


def _shifted(matrix: sparse.csc_array, shift: Floats) -> sparse.csc_array:
    ones = sparse.csc_array(np.ones((matrix.shape[0], 1)))
    return sparse.csc_array(matrix + ones @ sparse.csc_array(shift[None]))


def compressed(matrix: sparse.csc_array) -> Compressed:
    rows = np.asarray(matrix.indices, np.int32).view(np.uint32)
    values = np.ascontiguousarray(matrix.data).view()
    rows.flags.writeable = values.flags.writeable = False
    return Compressed(matrix.indptr.astype(np.uint64), rows, values)
