"""Least squares on all usable columns, with its standard errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from surefit.arrays import EPSILON, Flags, Floats, Indices
from surefit.inference.information import score_shares
from surefit.inference.sandwich import Units, Variances, jackknife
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
    """(p + 1,) arrays on the user's scale, with the intercept last. NaN marks what the data cannot
    determine."""

    coef: Floats
    se: Floats
    df: Floats  # of the t distribution that (coef - truth) / se follows; may be inf
    residual_df: float  # the most that any of them can be
    units: str = ""  # the clusters or blocks that the errors allow for
    separating: tuple[int, ...] = ()  # columns whose true estimate is infinite

    @classmethod
    def unknown(cls, p: int, residual_df: float, units: str = "") -> "Estimates":
        coef, se = np.full((2, p + 1), np.nan)
        return cls(coef, se, np.full(p + 1, float(residual_df)), residual_df, units)

    def fill(
        self, places: Indices, coef: Floats, scales: Floats, found: Variances, least: float | None
    ) -> None:
        """With robust errors that go down to `least` of the assumed variances, or with those."""
        self.coef[places] = coef
        variances, df = (found.assumed, np.inf) if least is None else found.robust(least)
        self.se[places] = np.abs(scales) * np.sqrt(variances)
        self.df[places] = np.minimum(df, self.residual_df)


class Identified(NamedTuple):
    """The coefficients that can be told apart, and with them any intercept."""

    inverse: Floats  # (rank, rank) of the root's triangle
    known: Flags  # (rank + 1,) the pivots that have no part in any dependence, and the intercept
    places: Indices  # of those in `Estimates`
    scales: Floats  # from columns of unit length to the user's scale


def identified(objective: Objective, columns: Indices, root: Root) -> Identified:
    """`root` is of the Hessian for `columns` at unit length."""
    scales = objective.multiplier[columns] / np.sqrt(objective.diagonal[columns])
    centers = objective.center[columns] * scales
    inverse = linalg.solve_triangular(root.factor[:, root.pivots], np.eye(len(root.pivots)))
    others = np.setdiff1d(np.arange(len(centers)), root.pivots)
    recipes = inverse @ root.factor[:, others]  # of the dependent columns, from the pivots
    aliased = np.abs(centers[others] - centers[root.pivots] @ recipes)
    is_aliased = (aliased > NEGLIGIBLE_PART * (1 + np.abs(centers[others]))).any()
    determined = (np.abs(recipes) < NEGLIGIBLE_PART).all(axis=1)
    known = np.append(determined, bool(objective.intercept_df) and not is_aliased)
    places = np.append(columns[root.pivots], objective.p)
    return Identified(inverse, known, places[known], np.append(scales[root.pivots], 1)[known])


def contrasts(found: Identified, means: Floats, curvature: float) -> Floats:
    """The known estimates' errors, from those of whitened slopes and of the level at `means`.

    The intercept's is the level's, less that of the slopes on the way from `means` out to 0.
    """
    whole = np.pad(np.vstack([found.inverse, -means @ found.inverse]), [(0, 0), (0, 1)])
    whole[-1, -1] = curvature**-0.5
    return np.asarray(whole[found.known])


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


def least_squares_estimates(objective: Objective, robust: bool) -> Estimates | None:
    """b = G^-1 Z'y, whose covariance under even noise is G^-1 RSS / (n (n - rank - 1)). None if no
    residual df is left. Robust errors need the rows.

    A coefficient is determined only if its column is no combination of the others.
    """
    columns = np.flatnonzero(objective.usable)
    lengths = np.sqrt(objective.diagonal[columns])
    root, target, error = _reduced(objective, columns, lengths)
    residual_df = objective.n - len(root.pivots) - objective.intercept_df
    if residual_df < 1:
        return None
    found, kept = identified(objective, columns, root), columns[root.pivots]
    multiplier = objective.multiplier[kept] / lengths[root.pivots]
    slopes, centers = found.inverse @ target, objective.center[kept] * multiplier
    coef = np.append(slopes, objective.y_center - centers @ slopes)[found.known] * found.scales
    k = len(kept) + objective.intercept_df
    errors = contrasts(found, centers, 1.0)[:, :k]
    if not (robust and isinstance(objective, RowObjective) and k):
        assumed = np.sum(errors**2, axis=1) * error / residual_df
        estimates = Estimates.unknown(objective.p, residual_df)
        estimates.fill(found.places, coef, found.scales, Variances(assumed, assumed, assumed), None)
        return estimates

    matrix = objective.matrix
    residuals = objective.response - matrix.fitted(kept, (slopes / lengths[root.pivots])[None])[0]
    whitening = found.inverse / lengths[root.pivots, None]

    def terms(rows: Indices) -> tuple[Floats, Floats]:
        some = matrix.take(rows).standardized(matrix.center, matrix.multiplier)
        some = replace(some, root_weights=matrix.root_weights[rows])
        design = np.column_stack([some.columns(kept).T @ whitening, some.root_weights])[:, :k]
        return design, design * residuals[rows, None] / size

    size = np.sqrt(error * objective.n / residual_df) or 1.0  # so that no square overflows
    units, shares = (
        Units.of(objective.rows, residuals / size),
        score_shares(objective) * bool(error),
    )
    estimates = Estimates.unknown(objective.p, residual_df, units.title)
    variances = jackknife(units, terms, shares, errors, 0.0)
    estimates.fill(found.places, coef, size * found.scales, variances, 0.0)
    return estimates
