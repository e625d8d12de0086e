"""Factorizations that stand in for the rows: a short matrix R with R'R = G."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.linalg.matrix import TILE, Matrix
from surefit.objective.base import EPSILON, Objective, once_per_objective
from surefit.threads import interruptible, spans

# A column whose squared distance from the others is below this share of its own length is, as far
# as a Gram matrix can tell, a combination of them.
DEPENDENT = 1e-12
# LAPACK calls on matrices of at least this order last long enough for Ctrl-C to matter.
SLOW_ORDER = 1000


class Root(NamedTuple):
    """G = factor' factor, and factor[:, pivots] is upper triangular."""

    factor: Floats  # (rank, p)
    pivots: Indices  # (rank,) independent columns

    def coordinates(self, correlations: Floats) -> Floats:
        """t with factor' t = correlations: a vector's projection on the columns, in short form."""
        triangle, known = self.factor[:, self.pivots], correlations[..., self.pivots]
        return np.asarray(linalg.solve_triangular(triangle, known.T, "T", check_finite=False).T)


def root_of(gram: Floats) -> Root:
    """By Cholesky's method with pivoting, on columns of unit length."""
    lengths = np.sqrt(gram.diagonal())
    if not lengths.any():
        return Root(np.empty((0, len(gram))), np.empty(0, np.intp))
    scale = 1 / np.where(lengths > 0, lengths, 1)
    triangle, order, rank, _ = linalg.lapack.dpstrf(
        (gram * scale * scale[:, None]).T, tol=DEPENDENT
    )
    factor = np.empty((rank, len(gram)))
    factor[:, order - 1] = np.triu(triangle[:rank])
    return Root(factor * lengths, order[:rank].astype(np.intp) - 1)


@once_per_objective
def gram_root(objective: Objective) -> Root:
    return root_of(
        objective.gram if objective.gram is not None else objective.gram_of(np.arange(objective.p))
    )


def _triangle(blocks: Iterable[Floats], width: int) -> Floats:
    """R in the QR decomposition of the blocks stacked, holding one at a time."""
    triangle = np.empty((0, width))
    for block in blocks:
        reduce: Callable[[], Any] = partial(np.linalg.qr, np.vstack([triangle, block]), mode="r")
        triangle = reduce() if width < SLOW_ORDER else interruptible(reduce)
    return triangle


@once_per_objective
def rows_triangle(objective: Objective) -> Floats:
    """R from QR of [Z, response]: it holds twice the digits that G does."""
    matrix, response = objective.matrix, objective.response
    assert matrix is not None
    assert response is not None
    n, p = matrix.shape
    parts = spans(n, max(TILE // p, 8 * p if p < SLOW_ORDER else p))
    blocks = (np.column_stack([matrix.tile(rows, slice(0, p)), response[rows]]) for rows in parts)
    return _triangle(blocks, p + 1)


def left_root(matrix: Matrix) -> Floats:
    """L with L L' = Z Z', from QR of Z'."""
    n, p = matrix.shape
    return _triangle(
        (matrix.tile(slice(0, n), part).T for part in spans(p, max(TILE // n, 4 * n))), n
    ).T


def singular(square: Floats, longest_side: int) -> tuple[Floats, Floats]:
    """Left singular vectors and squared singular values, without those that are rounding."""
    vectors, values, _ = interruptible(lambda: np.linalg.svd(square, full_matrices=False))
    kept = values > values.max(initial=0) * longest_side * EPSILON
    return vectors[:, kept], values[kept] ** 2
