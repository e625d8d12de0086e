"""From the standardized scale back to the user's."""

import numpy as np

from surefit.arrays import Floats
from surefit.objective.base import Objective
from surefit.solvers.least_squares import refined
from surefit.solvers.solution import Solution


def unscaled(objective: Objective, solution: Solution) -> tuple[Floats, Floats]:
    """Coefficients of `solution.columns`, (L, m), and intercepts, (L,)."""
    columns, options = solution.columns, objective.options
    coef = solution.coef * objective.multiplier[columns]
    if objective.is_bounded:  # a coefficient held at a bound equals it, with no rounding
        for scaled, given in zip(objective.bounds, (options.lower, options.upper), strict=True):
            coef = np.where(solution.coef == scaled[columns], given[columns], coef)
    if objective.likelihood is not None:
        levels = np.array([fit.intercept for fit in objective.evaluations(columns, solution.coef)])
        return coef, objective.intercept_df * (levels - coef @ objective.center[columns])
    intercept = objective.y_center - coef @ objective.center[columns]
    if not objective.is_bounded and len(columns) == objective.p:
        for index in np.flatnonzero(solution.lambdas == 0):
            coef[index], intercept[index] = refined(objective, coef[index], intercept[index])
    return coef, intercept
