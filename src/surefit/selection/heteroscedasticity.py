"""Whether the noise varies from row to row in the way that misleads SURE.

SURE charges sigma^2 for each df, and rows spend df in proportion to their leverage. Unequal
variances therefore do no harm until they go together with leverage.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.linalg.factor import root_of
from surefit.objective.base import Objective, once_per_objective, unrestricted
from surefit.objective.kinds import RowObjective, canonical_order
from surefit.selection.noise import least_squares_fit, strong_columns
from surefit.solvers.ridge import gram_root

# Noise weighted by leverage is this many times the plain average, by SURELY standard errors.
MISLEADING, SURELY = 1.2, 1.0
# Leverage is judged from this many columns' squares, and residuals from about this many rows.
ENOUGH_COLUMNS, ENOUGH_ROWS = 200, 5000


def _pilot(objective: Objective) -> tuple[Indices, Floats]:
    """Columns and coefficients of a fit whose residuals show the noise.

    With few rows for each column, least squares hides the residuals of just the rows in question.
    """
    is_tall = objective.n >= 20 * objective.p and least_squares_fit(objective)
    columns = (
        np.flatnonzero(objective.diagonal) if is_tall else strong_columns(unrestricted(objective))
    )
    root = (
        gram_root(objective) if len(columns) == objective.p else root_of(objective.gram_of(columns))
    )
    if not len(root.pivots):
        return root.pivots, np.empty(0)
    coordinates = root.coordinates(objective.linear[columns])
    return columns[root.pivots], linalg.solve_triangular(root.factor[:, root.pivots], coordinates)


@once_per_objective
def noise_follows_leverage(objective: Objective) -> bool:
    varying = np.flatnonzero(objective.diagonal)
    if not (isinstance(objective, RowObjective) and objective.total and len(varying)):
        return False
    matrix, response = objective.matrix, objective.response
    if objective.n > 2 * ENOUGH_ROWS:
        some = canonical_order(objective)[:: objective.n // ENOUGH_ROWS]
        taken = matrix.take(some).standardized(matrix.center, matrix.multiplier)
        matrix, response = replace(taken, root_weights=matrix.root_weights[some]), response[some]
    counted, (columns, coef) = matrix.root_weights > 0, _pilot(objective)
    squares = (response - matrix.fitted(columns, coef[None])[0])[counted] ** 2 / objective.total
    sampled = varying[:: -(-len(varying) // ENOUGH_COLUMNS)]
    leverages = (1 / objective.diagonal[sampled] @ matrix.columns(sampled) ** 2)[counted]
    if objective.n * squares.mean() <= 1e-14 or not leverages.any():  # an exact fit
        return False
    squares, leverages = squares / squares.mean(), leverages / leverages.mean()
    se = squares.std() * leverages.std() / np.sqrt(len(squares))
    return bool(np.mean(squares * leverages) - 1 > max(MISLEADING - 1, SURELY * se))
