"""Factorizations that stand in for the rows: a short matrix R with R'R = G."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from surefit.arrays import EPSILON, Floats, Indices
from surefit.linalg.matrix import TILE, Matrix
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


def stacked_triangle(blocks: Iterable[Floats], width: int) -> Floats:
    """R in the QR decomposition of the blocks stacked, holding one at a time."""
    triangle = np.empty((0, width))
    for block in blocks:
        reduce: Callable[[], Any] = partial(np.linalg.qr, np.vstack([triangle, block]), mode="r")
        triangle = reduce() if width < SLOW_ORDER else interruptible(reduce)
    return triangle


def left_root(matrix: Matrix) -> Floats:
    """L with L L' = Z Z', from QR of Z'."""
    n, p = matrix.shape
    return stacked_triangle(
        (matrix.tile(slice(0, n), part).T for part in spans(p, max(TILE // n, 4 * n))), n
    ).T


def singular(square: Floats, longest_side: int) -> tuple[Floats, Floats]:
    """Left singular vectors and squared singular values, without those that are rounding."""
    vectors, values, _ = interruptible(lambda: np.linalg.svd(square, full_matrices=False))
    kept = values > values.max(initial=0) * longest_side * EPSILON
    return vectors[:, kept], values[kept] ** 2


def inverse_root(hessian: Floats) -> tuple[Floats, Indices]:
    """W with W'W = H^-1 among a largest set of independent columns of H = G + D, and that set."""
    triangle, failed = linalg.lapack.dpotrf(hessian, lower=True)
    kept = np.arange(len(hessian))
    if failed or (triangle.diagonal() ** 2 < 1e-8 * hessian.diagonal()).any():
        root = root_of(hessian * np.outer(*2 * [hessian.diagonal() > 0]))
        triangle, kept = root.factor[:, root.pivots].T, root.pivots
    return (linalg.lapack.dtrtri(triangle, lower=True)[0] if len(kept) else triangle), kept
