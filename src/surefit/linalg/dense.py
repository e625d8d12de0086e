"""Dense predictors, in either memory order and in the type they came in."""

import mmap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices, Numbers, Singles
from surefit.kernels.blas import add_gram
from surefit.kernels.dense import (
    Standardized,
    fill_tile,
    find_extremes,
    gather_columns,
    sum_columns,
)
from surefit.linalg.matrix import TILE, ColumnSums, Matrix, unstandardized
from surefit.threads import parallel_map, shares, spans, workers

# Multiplications in one step of a Gram product, so that Ctrl-C is heard between steps.
GRAM_STEP = 2e10
# A memory map of up to this many entries may be copied: as doubles they take 80 MB.
FEW_ENTRIES = 10_000_000
# Centring after a product loses a digit for each factor of ten between a mean and its spread.
FARTHEST_CENTER = 300


def is_mapped(values: Any) -> bool:
    """Whether an array is a memory map, or any view of one."""
    while isinstance(values, np.ndarray | memoryview):
        values = values.base if isinstance(values, np.ndarray) else values.obj
    return isinstance(values, mmap.mmap)


def is_too_large_to_copy(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.size > FEW_ENTRIES and is_mapped(values)


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    storage: Numbers  # row-major: X, or X' if transposed
    transposed: bool
    resident: bool = True  # if not, X is mapped from disk and no copy of it is kept

    @classmethod
    def of(cls, values: Numbers, resident: bool = True) -> "DenseMatrix":
        resident = resident and not is_mapped(values)
        if is_too_large_to_copy(values):  # even a slice with strides stays where it is
            transposed = abs(values.strides[0]) < abs(values.strides[1])
            storage = values.T if transposed else values
        else:
            transposed = values.flags.f_contiguous and not values.flags.c_contiguous
            storage = values.T if transposed else np.ascontiguousarray(values)
        return cls(*unstandardized(*values.shape), storage, transposed, resident)

    @property
    def values(self) -> Numbers:
        return self.storage.T if self.transposed else self.storage

    @cached_property
    def _view(self) -> Standardized:
        storage = np.asarray(self.storage).view()
        storage.flags.writeable = False  # or writable data would be compiled for a second time
        return Standardized(
            storage, self.transposed, self.root_weights, self.center, self.multiplier
        )

    @property
    def entries(self) -> int:
        return self.storage.size

    def raw_column(self, j: int) -> Floats:
        return self.values[:, j].astype(float)

    def extremes(self) -> tuple[Floats, Floats]:
        (n, p), view = self.shape, self._view

        def of_rows(rows: slice) -> Floats:
            found = np.outer([np.inf, -np.inf], np.ones(p))
            find_extremes(view, rows.start, rows.stop, *found)
            return found

        found = np.array(parallel_map(of_rows, shares(n, self.entries)))
        return found[:, 0].min(axis=0), found[:, 1].max(axis=0)

    def take(self, rows: Indices) -> "DenseMatrix":
        if self.transposed and self.storage.flags.c_contiguous:  # read in the order of storage
            return DenseMatrix.of(np.asarray(self.storage).take(rows, axis=1).T)
        return DenseMatrix.of(self.values[rows])

    def _shifted(self) -> "DenseMatrix":
        """Less the heaviest row: constants become exactly 0, and large means cancel nothing."""
        origin = self.values[self.root_weights.argmax()].astype(float)
        return self.standardized(origin, np.ones(len(origin)))

    def column_sums(self, response: Floats) -> ColumnSums:
        shifted = self._shifted()
        view, sums = shifted._view, np.zeros((3, self.shape[1]))
        parallel_map(
            lambda part: sum_columns(view, part.start, response, *sums[:, part]),
            self._column_spans(16 * TILE, self.entries),
        )
        return ColumnSums(shifted.center, *sums)

    def second_moments(self, response: Floats) -> tuple[Floats, Floats]:
        n, p = self.shape
        shifted = self._shifted()
        view = shifted._view
        height = max(TILE // (p + 2), 512)

        def add_rows(task: tuple[slice, Floats]) -> None:
            share, total = task
            buffer = np.empty(min(height, n) * (p + 2))
            for top in range(share.start, share.stop, height):
                rows = slice(top, min(top + height, share.stop))
                count = rows.stop - top
                stored = buffer[: count * (p + 2)].reshape(
                    (-1, count) if self.transposed else (count, -1)
                )
                fill_tile(view, top, 0, count, p, stored)
                tile = stored.T if self.transposed else stored
                tile[:, p], tile[:, p + 1] = response[rows], self.root_weights[rows]
                add_gram(stored, self.transposed, total)

        totals = [np.zeros((p + 2, p + 2)) for _ in shares(n, n * p * (p + 40) / 20)]
        for step in spans(n, max(int(GRAM_STEP / (p + 40) ** 2), 512) * len(totals)):
            parts = spans(step.stop - step.start, -((step.start - step.stop) // len(totals)))
            moved = [slice(step.start + part.start, step.start + part.stop) for part in parts]
            parallel_map(add_rows, list(zip(moved, totals, strict=False)))
        lower = totals.pop()
        while totals:
            lower += totals.pop()
        whole = lower + lower.T
        np.fill_diagonal(whole, lower.diagonal())
        return shifted.center, whole

    def tile(self, rows: slice, columns: slice, dtype: Any = np.float64) -> Numbers:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        out = np.empty((width, height) if self.transposed else (height, width), dtype)
        fill_tile(self._view, rows.start, columns.start, height, width, out)
        return out.T if self.transposed else out

    def columns(self, which: Indices) -> Floats:
        out = np.empty((len(which), self.shape[0]))
        self.copy_columns(which, np.arange(len(which)), out)
        return out

    def copy_columns(self, which: Indices, places: Indices, out: Floats) -> None:
        view = self._view
        parallel_map(
            lambda part: gather_columns(view, which[part], places[part], out),
            shares(len(which), 8 * len(which) * self.shape[0]),
        )

    def in_place(self) -> tuple[Floats, Floats] | None:
        is_plain = self.storage.dtype == np.float64 and self.storage.flags.c_contiguous
        is_near = (np.abs(self.center) * self._inverse_spread <= FARTHEST_CENTER).all()
        return (np.asarray(self.values), self.center) if is_plain and is_near else None

    @property
    def _inverse_spread(self) -> Floats:
        """Roughly, from a sample of the rows; 0 for a column that is not used."""
        sample = self.values[:: max(self.shape[0] // 64, 1)]
        spread = np.abs(sample - self.center).mean(axis=0)
        return np.asarray((self.multiplier > 0) / spread.clip(1e-150))

    def outer_gram(self) -> Floats:
        n, p = self.shape
        parts = spans(p, max(TILE // n, 256))

        def add_columns(share: slice) -> Floats:
            total = np.zeros((n, n))
            for columns in parts[share]:
                tile = self.tile(slice(0, n), columns)
                add_gram(tile.T if self.transposed else tile, not self.transposed, total)
            return total

        lower = sum(parallel_map(add_columns, shares(len(parts), n * n * p / 20)))
        return np.asarray(lower + np.tril(lower, -1).T)

    def _column_spans(self, entries: int, work: float) -> list[slice]:
        n, p = self.shape
        widest = shares(p, work)[-1]
        return spans(p, min(max(entries // n, 64), widest.stop - widest.start))

    def fitted(self, which: Indices, coef: Floats) -> Floats:
        n, p = self.shape
        if 4 * len(which) < p:
            return super().fitted(which, coef)
        spread = np.zeros((len(coef), p))
        spread[:, which] = coef

        def fit_span(rows: slice) -> Floats:
            parts = spans(p, TILE // (rows.stop - rows.start))
            return sum(spread[:, columns] @ self.tile(rows, columns).T for columns in parts)  # type: ignore[return-value]

        return np.hstack(parallel_map(fit_span, spans(n, max(TILE // p, 256)), self.entries))

    def correlate(self, vectors: Floats) -> Floats:
        n, p = self.shape
        width = min(p, max(TILE // n, 512))

        def correlate_span(columns: slice) -> Floats:
            parts = spans(n, TILE // width)
            return sum(vectors[:, rows] @ self.tile(rows, columns) for rows in parts)  # type: ignore[return-value]

        return np.hstack(parallel_map(correlate_span, spans(p, width), self.entries))

    @cached_property
    def _single(self) -> list[tuple[slice, Singles | None]]:
        """Z in single precision, in tiles of whole columns; not kept for data on disk."""
        parts = self._column_spans(8 * TILE, self.entries)
        if len(parts) % 2 and len(parts) > 1 and workers() == 2:
            parts = spans(self.shape[1], -(-self.shape[1] // (len(parts) + 1)))
        return parallel_map(
            lambda part: (part, self._narrow(part) if self.resident else None), parts
        )

    def _narrow(self, columns: slice) -> Singles:
        return self.tile(slice(0, self.shape[0]), columns, np.float32)

    def screen(self, vectors: Floats) -> Singles:
        narrow = vectors.astype(np.float32)
        out = np.empty((len(vectors), self.shape[1]), np.float32)

        def multiply(task: tuple[slice, Singles | None]) -> None:
            columns, tile = task
            np.matmul(narrow, self._narrow(columns) if tile is None else tile, out=out[:, columns])

        parallel_map(multiply, self._single, self.entries * (len(vectors) + 8) / 16)
        return out
