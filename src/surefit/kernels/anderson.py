"""Anderson's method, for several fixed-point iterations u <- u + residual(u) side by side.

The changes between successive residuals are kept orthonormal, with the matching changes in
u + residual, so the mix that leaves the least residual is a projection.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.kernels.blas import add_scaled, dot
from surefit.kernels.compile import kernel

DEPTH = 8  # steps that it looks back on, before it starts afresh
# A change with less than this share of its squared length apart from earlier ones is rounding.
LEAST_NOVELTY = 1e-10


class History(NamedTuple):
    """The last row of each iteration holds its latest values, and the others their changes."""

    residuals: Floats  # (K, DEPTH + 1, m)
    images: Floats  # (K, DEPTH + 1, m)
    counts: Indices  # (K,) changes kept, or -1 before the first step


def empty_history(count: int, size: int) -> History:
    residuals, images = np.empty((2, count, DEPTH + 1, size))
    return History(residuals, images, np.full(count, -1, np.intp))


@kernel
def mix(history: History, which: Indices, inputs: Floats, residuals: Floats, coef: Floats) -> None:
    """Turn `inputs` into the next ones, for the iterations `which`.

    A residual counts only where `coef` is not zero, and in any places beyond its end.
    """
    size = inputs.shape[1]
    for row in range(len(which)):
        changes, moves = history.residuals[which[row]], history.images[which[row]]
        count, image = history.counts[which[row]], inputs[row]
        newest = count if 0 < count < DEPTH else 0
        for j in range(size):
            counted = residuals[row, j] if j >= coef.shape[1] or coef[row, j] != 0 else 0.0
            image[j] += residuals[row, j]
            changes[newest, j], moves[newest, j] = counted - changes[-1, j], image[j] - moves[-1, j]
            changes[-1, j], moves[-1, j] = counted, image[j]
        if count >= 0:
            before = dot(changes[newest], changes[newest], size)
            for i in range(newest):
                along = dot(changes[i], changes[newest], size)
                add_scaled(changes[newest], -along, changes[i], size)
                add_scaled(moves[newest], -along, moves[i], size)
            after = dot(changes[newest], changes[newest], size)
            if after > LEAST_NOVELTY * before:
                scale = after**-0.5
                for j in range(size):
                    changes[newest, j] *= scale
                    moves[newest, j] *= scale
                newest += 1
        history.counts[which[row]] = newest
        for i in range(newest):
            add_scaled(image, -dot(changes[i], changes[-1], size), moves[i], size)
