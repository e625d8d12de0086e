"""Rows that are exact copies of one another, as from a bad join or a bootstrap resample.

A copy's noise is not independent. With few rows for each column, a fit that passes through every
distinct row would seem to have residual df to residual_df, and no noise.
"""

import numpy as np

from surefit.arrays import Floats
from surefit.objective.kinds import TIE_BREAKING_COLUMNS, RowObjective, fingerprints

# With more distinct rows than this for each column, no fit can come near passing through them.
ROWS_PER_COLUMN = 2
# Rows agree by chance, or by design, where y takes few values or each row recurs very often.
LEAST_VALUES, MOST_REPEATS = 10, 10


def without_copies(objective: RowObjective) -> Floats | None:
    """Weights with each copy's moved to its first, or None if that is not called for.

    The coefficients at a given lambda stay the same.
    """
    rows, most = objective.rows, ROWS_PER_COLUMN * objective.p
    if not objective.family.is_quadratic or objective.n > MOST_REPEATS * most:
        return None
    counted = np.flatnonzero(rows.weights)
    y = (rows.y - rows.offset)[counted]
    values = len(np.unique(y))
    if not max(LEAST_VALUES, objective.n / MOST_REPEATS) <= values < objective.n:
        return None
    for columns in TIE_BREAKING_COLUMNS, objective.p:  # the first few nearly always tell rows apart
        keys = y + 1j * fingerprints(objective, columns)[counted]
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if not len(firsts) < objective.n or len(firsts) > most:
            return None
    weights = np.zeros(len(rows.y))
    weights[counted[firsts]] = np.bincount(groups, rows.weights[counted])
    return weights
