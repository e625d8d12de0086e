"""Passes over a sparse matrix in compressed columns, centred implicitly."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from surefit.arrays import Floats, Numbers
from surefit.kernels.compile import kernel

# Vectors are multiplied this many at a time: a fixed count lets each entry be one SIMD operation.
LANES = 16


def _generate_add_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = ir.VectorType(ir.DoubleType(), LANES)
    out, vector = (
        builder.bitcast(
            context.make_array(signature.args[i])(context, builder, values[i]).data,
            lanes.as_pointer(),
        )
        for i in (0, 2)
    )
    scale = ir.Constant(lanes, ir.Undefined)
    for lane in range(LANES):
        scale = builder.insert_element(scale, values[1], ir.IntType(32)(lane))
    product = builder.fmul(scale, builder.load(vector, align=8))
    builder.store(builder.fadd(builder.load(out, align=8), product), out, align=8)
    return context.get_dummy_value()


# out[:LANES] += scale * vector[:LANES], in one operation. LLVM leaves so short a loop scalar.
_add_lanes = intrinsic(
    lambda _context, out, scale, vector: (types.none(out, scale, vector), _generate_add_lanes)
)


class Compressed(NamedTuple):
    """Indices are unsigned, which spares every access a test for a negative index."""

    starts: Numbers  # (p + 1,) uint64
    rows: Numbers  # uint32
    values: Floats


@kernel
def sum_sparse_columns(
    matrix: Compressed,
    weights: Floats,
    weighted: Floats,
    sums: Floats,
    squares: Floats,
    cross: Floats,
) -> None:
    """weights'X, weights'(X * X) and weighted'X."""
    for j in range(len(sums)):
        total = square = product = 0.0
        entry, end = matrix.starts[j], matrix.starts[j + 1]
        while entry < end:
            value, row = matrix.values[entry], matrix.rows[entry]
            total += weights[row] * value
            square += weights[row] * value * value
            product += weighted[row] * value
            entry += np.uint64(1)
        sums[j], squares[j], cross[j] = total, square, product


@kernel
def correlate_sparse(
    matrix: Compressed, vectors: Floats, center: Floats, multiplier: Floats, first: int, last: int,
    scratch: Floats, out: Numbers,
) -> None:  # fmt: skip
    """out[:, first:last] = vectors[:n].T @ ((X - center) * multiplier)[:, first:last].

    `vectors` is (n + 1, LANES), and its last row holds the sums of the others.
    """
    for j in range(first, last):
        for lane in range(len(scratch)):
            scratch[lane] = -center[j] * vectors[-1, lane]
        for entry in range(matrix.starts[j], matrix.starts[j + 1]):
            _add_lanes(scratch, matrix.values[entry], vectors[matrix.rows[entry]])
        for lane in range(len(out)):
            out[lane, j] = scratch[lane] * multiplier[j]
