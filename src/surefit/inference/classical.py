"""Least squares on all usable columns, with its exact standard errors."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from surefit.arrays import EPSILON, Flags, Floats, Indices
from surefit.linalg.factor import Root, root_of
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.solvers.ridge import rows_triangle

# While every column, and the response, keeps this share of its squared length apart from the
# columns before it, G leaves about ten good digits. Below it the rows are factored by QR.
WELL_SEPARATED = 1e-6
# A unit column with a smaller part than this in an exact dependence has none but for rounding.
NEGLIGIBLE_PART = 1e-7
# QR can leave an exactly dependent column this far from the others, for each column before it.
QR_ROUNDING = 10 * EPSILON


class Estimates(NamedTuple):
    """On the user's scale. NaN marks what the data cannot determine."""

    coef: Floats  # (p,)
    se: Floats  # (p,)
    residual_df: float  # of the t distribution that (coef - truth) / se follows; may be inf
    intercept: float = np.nan
    intercept_se: float = np.nan


class Identified(NamedTuple):
    inverse: Floats  # (rank, rank) of the root's triangle
    determined: Flags  # (rank,) the pivots that have no part in any dependence
    has_intercept: bool  # whether an intercept would be determined


def identified(root: Root, centers: Floats) -> Identified:
    """What can be told apart among columns of about unit length, whose means were `centers`."""
    inverse = linalg.solve_triangular(root.factor[:, root.pivots], np.eye(len(root.pivots)))
    others = np.setdiff1d(np.arange(len(centers)), root.pivots)
    recipes = inverse @ root.factor[:, others]  # of the dependent columns, from the pivots
    aliased = np.abs(centers[others] - centers[root.pivots] @ recipes)
    has_intercept = not (aliased > NEGLIGIBLE_PART * (1 + np.abs(centers[others]))).any()
    return Identified(inverse, (np.abs(recipes) < NEGLIGIBLE_PART).all(axis=1), has_intercept)


def _reduced(objective: Objective, columns: Indices, lengths: Floats) -> tuple[Root, Floats, float]:
    """A root of G for `columns` at unit length, the response's coordinates in it, and RSS / n."""
    root = root_of(objective.gram_of(columns) / lengths / lengths[:, None])
    target = root.coordinates(objective.linear[columns] / lengths)
    error = max(objective.total - float(target @ target), 0.0)
    apart = root.factor[np.arange(len(root.pivots)), root.pivots] ** 2
    is_clear = len(apart) == len(columns) and apart.min(initial=1) >= WELL_SEPARATED
    if not isinstance(objective, RowObjective) or (
        is_clear and error >= WELL_SEPARATED * objective.total
    ):
        return root, target, error
    whole = rows_triangle(objective)
    basis, triangle, order = linalg.qr(whole[:, columns] / lengths, mode="economic", pivoting=True)
    cutoff = QR_ROUNDING * max(objective.p, 10 * np.sqrt(objective.n))
    rank = int(np.sum(np.abs(triangle.diagonal()) > cutoff))
    target = whole[:, -1] @ basis[:, :rank]
    error = float(np.sum((whole[:, -1] - basis[:, :rank] @ target) ** 2))
    return Root(triangle[:rank, np.argsort(order)], order[:rank].astype(np.intp)), target, error


def least_squares_estimates(objective: Objective) -> Estimates | None:
    """b = G^-1 Z'y with covariance G^-1 RSS / (n (n - rank - 1)); None if no residual df is left.

    A coefficient is determined only if its column is no combination of the others.
    """
    columns = np.flatnonzero(objective.usable)
    lengths = np.sqrt(objective.diagonal[columns])
    root, target, error = _reduced(objective, columns, lengths)
    rank, has_intercept = len(root.pivots), objective.options.fit_intercept
    residual_df = objective.n - rank - has_intercept
    if residual_df < 1:
        return None
    units, spread = objective.multiplier[columns] / lengths, np.sqrt(error / residual_df)
    centers = objective.center[columns] * units
    inverse, determined, intercept_is_determined = identified(root, centers)
    slopes = inverse @ target
    coef, se = np.full((2, objective.p), np.nan)
    places = root.pivots[determined]
    coef[columns[places]] = slopes[determined] * units[places]
    se[columns[places]] = spread * np.linalg.norm(inverse[determined], axis=1) * units[places]

    if not (has_intercept and intercept_is_determined):
        return Estimates(coef, se, residual_df)
    intercept = objective.y_center - centers[root.pivots] @ slopes
    intercept_se = spread * np.sqrt(1 + np.sum((centers[root.pivots] @ inverse) ** 2))
    return Estimates(coef, se, residual_df, float(intercept), float(intercept_se))
