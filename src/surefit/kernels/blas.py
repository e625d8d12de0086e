"""SciPy's BLAS, called from kernels on the leading corner of row-major buffers.

Numba's `np.dot` needs contiguous operands and cannot add to its output. Routines are linked by
name rather than by address, so the kernels that use them can be cached.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from surefit.arrays import Floats, Indices
from surefit.kernels.compile import inner, kernel

PLAIN, TRANSPOSED, UPPER = ord("N"), ord("T"), ord("U")


def _routine(name: str) -> Any:
    """A Fortran routine as a function of one tuple, whose items are passed by reference."""
    symbol = f"surefit_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        items = cgutils.unpack_tuple(builder, values[0])
        for kind, item in zip(signature.args[0], items, strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, item).data
            elif isinstance(kind, types.Integer):
                # Numba's machines are little-endian, so this is also a 32-bit integer or a letter.
                wide = context.cast(builder, item, kind, types.int64)
                pointer = cgutils.alloca_once_value(builder, wide)
            else:
                pointer = cgutils.alloca_once_value(builder, item)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)
        return context.get_dummy_value()

    return intrinsic(lambda _context, arguments: (types.none(arguments), generate))


_dgemm, _dgemv, _dsyrk = _routine("dgemm"), _routine("dgemv"), _routine("dsyrk")


@kernel
def add_gram(tile: Floats, transposed: bool, out: Floats) -> None:
    """Add tile.T @ tile (tile @ tile.T if transposed) to the lower triangle of `out`."""
    form, depth = (TRANSPOSED, tile.shape[1]) if transposed else (PLAIN, tile.shape[0])
    _dsyrk((UPPER, form, len(out), depth, 1.0, tile, tile.shape[1], 1.0, out, len(out)))


@inner
def multiply(left: Floats, right: Floats, out: Floats, rows: int, size: int) -> None:
    """out[:rows, :size] = left[:rows, :size] @ right[:size, :size], all of one width."""
    width = right.shape[1]
    if rows > 2:
        _dgemm((PLAIN, PLAIN, size, rows, size, 1.0, right, width, left, width, 0.0, out, width))
    else:  # a matrix product would first copy `right`, which costs more than two passes over it
        for row in range(rows):
            _dgemv((PLAIN, size, size, 1.0, right, width, left[row], 1, 0.0, out[row], 1))


@inner
def add_outer_products(left: Floats, right: Floats, out: Floats, rows: int, size: int) -> None:
    """out[:size, :size] += left[:rows, :size].T @ right[:rows, :size], all of one width."""
    width = out.shape[1]
    _dgemm((PLAIN, TRANSPOSED, size, size, rows, 1.0, right, width, left, width, 1.0, out, width))


@inner
def add_tile_gram(tile: Floats, count: int, depth: int, kept: float, out: Floats) -> None:
    """The lower triangle of out[:count, :count] becomes `kept` times itself plus T @ T.T, for
    T = tile[:count, :depth]."""
    _dsyrk((UPPER, TRANSPOSED, count, depth, 1.0, tile, tile.shape[1], kept, out, out.shape[1]))


@inner
def correlate_rows(rows: Floats, vector: Floats, out: Floats) -> None:
    """out = rows @ vector"""
    width = rows.shape[1]
    _dgemv((TRANSPOSED, width, len(out), 1.0, rows, width, vector, 1, 0.0, out, 1))


@inner
def subtract_rows(out: Floats, sign: float, coef: Floats, rows: Floats, active: Indices) -> None:
    """out -= sign * coef @ rows[: len(coef), : len(out)], without the zeros. `active` is
    scratch."""
    count = 0
    for j in range(len(coef)):
        active[count] = j
        count += coef[j] != 0
    for i in range(0, count - 1, 4):  # up to four rows at a time: a quarter of the stores
        a, b, c, d = (
            active[i],
            active[i + 1],
            active[min(i + 2, count - 1)],
            active[min(i + 3, count - 1)],
        )
        row_a, row_b, row_c, row_d = rows[a], rows[b], rows[c], rows[d]
        coef_a, coef_b = sign * coef[a], sign * coef[b]
        coef_c, coef_d = sign * coef[c] * (c != b), sign * coef[d] * (d != c)
        for j in range(len(out)):
            out[j] -= coef_a * row_a[j] + coef_b * row_b[j] + coef_c * row_c[j] + coef_d * row_d[j]
    if count % 4 == 1:
        add_scaled(out, -sign * coef[active[count - 1]], rows[active[count - 1]], len(out))


@inner
def dot(left: Floats, right: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@inner
def add_scaled(out: Floats, scale: float, vector: Floats, size: int) -> None:
    for i in range(size):
        out[i] += scale * vector[i]


@inner
def copy(out: Floats, vector: Floats, size: int) -> None:
    for i in range(size):
        out[i] = vector[i]
