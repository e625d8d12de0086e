"""The fit with no penalty, by QR. Of several minimizers it gives the shortest."""

import numpy as np
from scipy import linalg

from surefit.arrays import EPSILON, Floats
from surefit.linalg.dense import DenseMatrix
from surefit.objective.base import Objective, once_per_objective, unrestricted
from surefit.objective.kinds import RowObjective
from surefit.solvers.ridge import certified, gram_root, precise_spectrum, rows_triangle
from surefit.solvers.solution import Solution

# Extended precision has no vector instructions; past this size, refining costs more than fitting.
LARGEST_REFINED = 2_000_000


@once_per_objective
def solve_least_squares(objective: Objective) -> Solution:
    zero = np.zeros(1)
    if objective.p > objective.n and isinstance(objective, RowObjective):
        parts = precise_spectrum(unrestricted(objective))
        return certified(objective, zero, parts.coef(zero), parts.errors(zero), parts.df(zero))
    if not isinstance(objective, RowObjective):
        root = gram_root(objective)
        factor, target = root.factor, root.coordinates(objective.linear)
        leftover = max(objective.total - float(target @ target), 0.0)
    else:
        triangle = rows_triangle(objective)
        factor, target, leftover = triangle[:, :-1], triangle[:, -1], 0.0
    scale = objective.usable / np.sqrt(np.where(objective.usable, objective.diagonal, 1))
    coef, rank = np.zeros(objective.p), 0
    if objective.usable.any():
        cutoff = EPSILON * max(objective.p, 10 * np.sqrt(objective.n))
        coef, _, rank, _ = linalg.lstsq(factor * scale, target, cutoff, lapack_driver="gelsy")
        coef *= scale
    error = leftover + np.sum((target - factor @ coef) ** 2)
    return certified(objective, zero, coef[None], np.array([error]), np.array([float(rank)]))


def refined(objective: RowObjective, coef: Floats, intercept: float) -> tuple[Floats, float]:
    """Least squares on the user's scale, with the digits that standardizing lost put back.

    Each step solves R'R change = Z'r, with the residual r of the raw data in extended precision.
    """
    rows, matrix = objective.rows, objective.matrix
    if not isinstance(matrix, DenseMatrix) or matrix.entries > LARGEST_REFINED:
        return coef, intercept
    if solve_least_squares(objective).df[0] < objective.p:
        return coef, intercept
    triangle = rows_triangle(objective)[: objective.p, : objective.p]
    centered = matrix.values.astype(np.longdouble) - objective.center
    weights = rows.weights.astype(np.longdouble) / rows.weights.sum()
    y = rows.y.astype(np.longdouble) - rows.offset
    slopes, level = coef.astype(np.longdouble), np.longdouble(0)
    for step in range(3):
        if objective.options.fit_intercept:
            level = weights @ (y - centered @ slopes) / weights.sum()
        if step < 2:
            gradient = (weights * (y - level - centered @ slopes)) @ centered * objective.multiplier
            slopes += (
                linalg.cho_solve((triangle, False), gradient.astype(float)) * objective.multiplier
            )
    return slopes.astype(float), float(level - objective.center @ slopes)
