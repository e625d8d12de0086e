"""The part of a forced predictor that no other column explains.

Such a predictor is the point of a study, so it is worth a wider interval to miss no confounder.
"""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.inference.debias import nodewise_residuals
from surefit.linalg.factor import DEPENDENT, inverse_root
from surefit.linalg.matrix import Matrix
from surefit.objective.base import MANY_COLUMNS
from surefit.objective.kinds import RowObjective

# All other columns are projected out if they take at most this share of the rows.
MOST_PROJECTED = 0.75
LEAST_RIDGE = 100 * DEPENDENT
# Allowing for weak confounders multiplies a variance by about 1 + p / n for unrelated columns, and
# by less for related ones. Beyond this factor nothing would be left to estimate the effect from.
MOST_INFLATION = 9


def _less_all(matrix: Matrix, which: Indices, usable: Indices) -> Floats:
    """Z G^-1 e_j / G^-1_jj, with a trace of ridge that leaves nothing of a dependent column."""
    root, kept = inverse_root(matrix.gram(usable) + LEAST_RIDGE * np.eye(len(usable)))
    own = root[:, np.argsort(kept)[np.searchsorted(usable, which)]]
    return matrix.fitted(usable[kept], (own / np.sum(own**2, axis=0)).T @ root)


def _less_weak(matrix: Matrix, which: Indices, parts: Floats, rows: int) -> Floats:
    """(I - a K) u, for K = ZZ' of the other columns and a = trace(K) / trace(K^2).

    Many confounders, each too weak to find, bias u'y in proportion to trace(K), and u'Ky in
    proportion to trace(K^2). In this difference the two cancel on average.
    """
    outer, own = matrix.outer_gram(), matrix.columns(which)
    trace, squares = np.trace(outer), np.sum(outer**2)
    if 1 - trace**2 / (rows * squares) < 1 / MOST_INFLATION:
        return parts
    products = parts @ outer - np.sum(parts * own, axis=1, keepdims=True) * own
    return np.asarray(parts - trace / squares * products)


def unconfounded(objective: RowObjective, matrix: Matrix, which: Indices) -> Floats:
    """(len(which), n), for those unit columns of `matrix`."""
    usable, rows = np.flatnonzero(objective.usable), objective.n - objective.options.fit_intercept
    if len(usable) <= min(MOST_PROJECTED * rows, MANY_COLUMNS):
        return _less_all(matrix, which, usable)
    parts = nodewise_residuals(objective, matrix, which, most=rows)
    return parts if matrix.shape[0] > MANY_COLUMNS else _less_weak(matrix, which, parts, rows)
