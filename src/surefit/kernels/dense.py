"""Passes over a dense matrix that is never modified or copied whole.

Each takes the matrix as a row-major `storage`, which is X, or X' if `transposed`. So one compiled
version serves both memory orders.
"""

from typing import NamedTuple

from surefit.arrays import Floats, Indices, Numbers
from surefit.kernels.compile import kernel


class Standardized(NamedTuple):
    """Z[i, j] = root_weights[i] * (X[i, j] - center[j]) * multiplier[j]."""

    storage: Numbers
    transposed: bool
    root_weights: Floats
    center: Floats
    multiplier: Floats


@kernel
def sum_columns(
    view: Standardized, first: int, response: Floats, sums: Floats, squares: Floats, cross: Floats
) -> None:
    """Add root_weights'Z, diag(Z'Z) and response'Z, with multiplier 1, for the columns from `first`
    on."""
    storage, root_weights, center = view.storage, view.root_weights, view.center[first:]
    if view.transposed:
        for j in range(len(sums)):
            column, total, square, product = storage[first + j], 0.0, 0.0, 0.0
            for i in range(len(root_weights)):
                z = root_weights[i] * (column[i] - center[j])
                total += root_weights[i] * z
                square += z * z
                product += response[i] * z
            sums[j], squares[j], cross[j] = total, square, product
    else:
        for i in range(len(root_weights)):
            row, root, weight = storage[i, first:], root_weights[i], response[i]
            for j in range(len(sums)):
                z = root * (row[j] - center[j])
                sums[j] += root * z
                squares[j] += z * z
                cross[j] += weight * z


@kernel
def fill_tile(
    view: Standardized, top: int, left: int, height: int, width: int, out: Numbers
) -> None:
    """Copy Z[top : top + height, left : left + width], laid out as stored, into `out`."""
    root_weights, center, multiplier = (
        view.root_weights[top:],
        view.center[left:],
        view.multiplier[left:],
    )
    if view.transposed:
        for j in range(width):
            source, target = view.storage[left + j, top:], out[j]
            shift, scale = center[j], multiplier[j]
            for i in range(height):
                target[i] = root_weights[i] * (source[i] - shift) * scale
    else:
        for i in range(height):
            source, target, root = view.storage[top + i, left:], out[i], root_weights[i]
            for j in range(width):
                target[j] = root * (source[j] - center[j]) * multiplier[j]


@kernel
def gather_columns(view: Standardized, columns: Indices, places: Indices, out: Floats) -> None:
    """out[places] = Z[:, columns].T"""
    storage, root_weights = view.storage, view.root_weights
    # In row-major X, a few rows at a time fill whole cache lines of `out` and touch few pages.
    band = len(root_weights) if view.transposed else 16
    for top in range(0, len(root_weights), band):
        weights = root_weights[top : top + band]
        for k in range(len(columns)):
            j = columns[k]
            shift, scale, target = view.center[j], view.multiplier[j], out[places[k], top:]
            if view.transposed:
                for i in range(len(weights)):
                    target[i] = weights[i] * (storage[j, i] - shift) * scale
            else:
                rows = storage[top:]
                for i in range(len(weights)):
                    target[i] = weights[i] * (rows[i, j] - shift) * scale


@kernel
def find_extremes(view: Standardized, top: int, bottom: int, least: Floats, most: Floats) -> None:
    """Widen `least` and `most` to hold X[top:bottom], column by column."""
    if view.transposed:
        for j in range(len(least)):
            column, low, high = view.storage[j, top:bottom], least[j], most[j]
            for i in range(len(column)):
                low = column[i] if column[i] < low else low
                high = column[i] if column[i] > high else high
            least[j], most[j] = low, high
    else:
        for i in range(top, bottom):
            row = view.storage[i]
            for j in range(len(least)):
                least[j] = row[j] if row[j] < least[j] else least[j]
                most[j] = row[j] if row[j] > most[j] else most[j]
