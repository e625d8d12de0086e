"""A sparse root of a sparse Gram matrix: p rows that stand for any number.

The indicators of one many-levelled category never overlap. Eliminated first, they cause no fill.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Floats
from surefit.linalg.sparse import SparseMatrix
from surefit.threads import spans

MOST_FILL = 0.03  # share of the Gram matrix, and of its root, that may be other than zero
MOST_PRODUCTS = 10_000  # for each row, in forming it
ROWS_AT_ONCE = 100_000
# Added to each unit diagonal entry, so that dependent columns factor. It is far below any
# tolerance.
JITTER = 1e-13
DEPENDENT_PIVOT = 1e-9  # what is left of such a column's squared length


class SparseRoot(NamedTuple):
    """Z'Z = V'V - outer(shift, shift), where V is `values` and V' `ones` is `shift`."""

    values: sparse.csc_array  # (p + 1, p)
    ones: Floats  # (p + 1,) of unit length
    shift: Floats
    error: float  # RSS / n of least squares on all columns
    rank: int  # of those and the intercept

    def least_squares(self, n: int) -> tuple[float, int]:
        return self.error, n - self.rank

    def correlate(self, vectors: Floats) -> Floats:
        """As `Matrix.correlate`, for (k, p + 1) vectors in the rows of the root."""
        return np.asarray(vectors @ self.values - np.outer(vectors @ self.ones, self.shift))


def sparse_root(matrix: SparseMatrix, response: Floats) -> SparseRoot | None:
    """Of a centred matrix, unless it would not be sparse."""
    from scipy.sparse.linalg import splu

    (n, p), roots = matrix.shape, matrix.root_weights
    gram = sparse.csc_array((p + 1, p + 1))
    for rows in spans(n, ROWS_AT_ONCE):
        part = sparse.hstack(
            [matrix.stored[rows], np.ones((rows.stop - rows.start, 1))], format="csr"
        )
        if np.sum(np.diff(part.indptr).astype(float) ** 2) > MOST_PRODUCTS * part.shape[0]:
            return None  # rows that full would fill it
        part = sparse.diags_array(roots[rows]) @ part
        gram += part.T @ part
        if gram.nnz > MOST_FILL * p**2:
            return None
    lengths = np.sqrt(gram.diagonal()).clip(1e-150)
    unit = sparse.diags_array(1 / lengths)
    order = np.argsort(np.diff(gram.indptr), kind="stable")
    scaled = (unit @ gram @ unit + JITTER * sparse.eye_array(p + 1))[order][:, order]
    factor = splu(sparse.csc_array(scaled), "NATURAL", 0, options={"SymmetricMode": True})
    pivots = factor.U.diagonal()
    if factor.U.nnz > MOST_FILL * p**2 or pivots.min() <= 0:
        return None
    root = sparse.csc_array(sparse.diags_array(pivots**-0.5) @ factor.U)[:, np.argsort(order)]
    values = sparse.csc_array(root[:, :p] @ sparse.diags_array(lengths[:p] * matrix.multiplier))
    cross = (np.append((response * roots) @ matrix.stored, 0) / lengths)[order]
    error = max(float(response @ response - cross @ factor.solve(cross)), 0.0)
    shift = (matrix.center - matrix.origin) * matrix.multiplier
    ones = root[:, [p]].toarray()[:, 0]
    return SparseRoot(values, ones, shift, error, int(np.sum(pivots > DEPENDENT_PIVOT)))
