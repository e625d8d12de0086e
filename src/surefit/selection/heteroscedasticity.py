"""Whether the noise varies from row to row in the way that misleads SURE.

SURE charges sigma^2 for each df, and rows spend df in proportion to their leverage. Unequal
variances therefore do no harm until they go together with leverage.
"""

from dataclasses import replace

import numpy as np

from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import RowObjective
from surefit.selection.constants import (
    ENOUGH_COLUMNS,
    ENOUGH_ROWS,
    GRAM_RESOLUTION,
    MISLEADING,
    SURELY,
)
from surefit.selection.pilot import least_squares_fit, pilot_residuals


@once_per_objective
def noise_follows_leverage(objective: Objective) -> bool:
    varying = np.flatnonzero(objective.diagonal)
    if not (isinstance(objective, RowObjective) and objective.total and len(varying)):
        return False
    if (fit := least_squares_fit(objective)) and fit[0] <= GRAM_RESOLUTION * objective.total:
        return False
    matrix, residuals, counts = objective.matrix, pilot_residuals(objective), objective.rows.counts
    rows = np.flatnonzero(matrix.root_weights)
    if len(rows) > 2 * ENOUGH_ROWS:  # taken evenly by size, so that their order is nothing
        rows = rows[np.argsort(np.abs(residuals[rows]))[:: len(rows) // ENOUGH_ROWS]]
    if len(rows) < len(residuals):
        taken = matrix.take(rows).standardized(matrix.center, matrix.multiplier)
        matrix = replace(taken, root_weights=matrix.root_weights[rows])
    sampled, counts = varying[:: -(-len(varying) // ENOUGH_COLUMNS)], counts[rows]
    squares = residuals[rows] ** 2 / objective.total / counts
    leverages = 1 / objective.diagonal[sampled] @ matrix.columns(sampled) ** 2 / counts
    shares = counts / counts.sum()
    if objective.n * (shares @ squares) <= 1e-14 or not leverages.any():  # an exact fit
        return False
    squares, leverages = squares / (shares @ squares) - 1, leverages / (shares @ leverages) - 1
    se = np.sqrt((shares @ squares**2) * (shares @ leverages**2) / counts.sum())
    return bool(shares @ (squares * leverages) > max(MISLEADING - 1, SURELY * se))
