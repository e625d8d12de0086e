"""The two forms of a working set's least squares problem, and what descent needs from each.

The loss is b'Gb / 2 - linear'b over m coordinates; `gradient` is its downhill slope, linear - Gb.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices, Numbers
from surefit.kernels.active_set import ActiveSet
from surefit.kernels.blas import add_scaled, copy, subtract_rows
from surefit.kernels.compile import by_storage, inner
from surefit.kernels.sparse import Compressed


class GramBlock(NamedTuple):
    """G itself, in the leading corner of a buffer."""

    linear: Floats  # (m,)
    diagonal: Floats  # (m,)
    gradient: Floats  # (m,) always current
    gram: Floats
    active_set: ActiveSet
    heading: Floats  # (m,) which way each coordinate last crossed a knot
    waiting: Indices  # (m,) scratch: free coordinates that are not members


class SparseBlock(NamedTuple):
    """G = V'V - outer(shift, shift) for sparse columns V, where G would dwarf them."""

    linear: Floats
    diagonal: Floats
    gradient: Floats  # (m,) current only after `refresh`
    starts: Numbers  # V in compressed columns; unsigned, which spares a test for negative indices
    rows: Numbers
    values: Floats
    shift: Floats  # (m,)
    fitted: Floats  # (n + 1,) V b, then shift'b
    steps: Floats  # (3, m) scratch for extrapolating sweeps
    fitted_steps: Floats  # (3, n + 1) the same in `fitted`
    pace: Floats  # (1,) the share of the largest change that a plain sweep lately left

    @staticmethod
    def of(
        linear: Floats,
        diagonal: Floats,
        gradient: Floats,
        columns: Compressed,
        shift: Floats,
        n: int,
    ) -> "SparseBlock":
        scratch = np.empty(n + 1), np.empty((3, len(shift))), np.empty((3, n + 1)), np.zeros(1)
        values = np.array(columns.values)  # writable, so that all are compiled as one type
        return SparseBlock(linear, diagonal, gradient, *columns[:2], values, shift, *scratch)


Block = GramBlock | SparseBlock


def _gram_slope(block: GramBlock, j: int) -> float:
    return float(block.gradient[j])


def _gram_move(block: GramBlock, j: int, change: float) -> None:
    add_scaled(block.gradient, -change, block.gram[j], len(block.gradient))


def _gram_refresh(block: GramBlock, coef: Floats) -> None:
    copy(block.gradient, block.linear, len(coef))
    subtract_rows(block.gradient, 1.0, coef, block.gram, block.waiting)


def _sparse_slope(block: SparseBlock, j: int) -> float:
    fitted, rows, values = block.fitted, block.rows, block.values
    total = block.shift[j] * fitted[-1]
    entry, end = block.starts[j], block.starts[j + 1]
    while entry < end:
        total -= values[entry] * fitted[rows[entry]]
        entry += np.uint64(1)
    return float(block.linear[j] + total)


@inner
def add_column(block: SparseBlock, j: int, change: float, fitted: Floats) -> None:
    """Add to `fitted` what that change in one coordinate adds to the fitted values."""
    rows, values = block.rows, block.values
    for entry in range(block.starts[j], block.starts[j + 1]):
        fitted[rows[entry]] += change * values[entry]
    fitted[-1] += change * block.shift[j]


def _sparse_move(block: SparseBlock, j: int, change: float) -> None:
    add_column(block, j, change, block.fitted)


def _sparse_refresh(block: SparseBlock, coef: Floats) -> None:
    for i in range(len(block.fitted)):
        block.fitted[i] = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            move(block, j, coef[j])
    for j in range(len(coef)):
        block.gradient[j] = slope(block, j)


# slope(block, j): the current gradient of one coordinate.
slope = by_storage({GramBlock: _gram_slope, SparseBlock: _sparse_slope})
# move(block, j, change): take note that one coordinate has changed.
move = by_storage({GramBlock: _gram_move, SparseBlock: _sparse_move})
# refresh(block, coef): recompute everything from the coefficients, free of accumulated rounding.
refresh = by_storage({GramBlock: _gram_refresh, SparseBlock: _sparse_refresh})
