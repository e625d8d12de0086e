"""Maximum likelihood on all usable columns, with Wald's standard errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.inference.classical import Estimates, identified
from surefit.inference.information import effective_rows, uneven_information
from surefit.linalg.factor import DEPENDENT, root_of
from surefit.objective.base import MANY_COLUMNS, unrestricted
from surefit.objective.kinds import LikelihoodObjective
from surefit.penalties import LeastSquares
from surefit.solvers.paths import Paths, has_converged

# With fewer events than this for each column, maximum likelihood overstates large effects.
EVENTS_PER_COLUMN = 10
# Large counts make up for few rows, but some must be left over.
ROWS_PER_COLUMN = 2
# Descent is not asked for more; the estimates then take one exact Newton step.
TOLERANCE = 1e-6


def has_rows_enough(objective: LikelihoodObjective) -> bool:
    """For maximum likelihood on all columns to be nearly normal about the truth."""
    events = effective_rows(objective) / EVENTS_PER_COLUMN
    return bool(objective.usable.sum() <= min(events, objective.n / ROWS_PER_COLUMN, MANY_COLUMNS))


class Maximum(NamedTuple):
    coef: Floats  # (len(columns),) standardized
    fit: Evaluation


def maximum_likelihood(objective: LikelihoodObjective, columns: Indices) -> Maximum | None:
    """On `columns` alone, without bounds. None if the likelihood has no finite maximum."""
    reach, coef = np.zeros((2, objective.p))
    reach[columns] = np.inf
    options = replace(unrestricted(objective).options, lower=-reach, upper=reach, tol=TOLERANCE)
    if len(columns):
        plain = replace(objective, options=options)
        solution = Paths(plain, LeastSquares(), np.zeros(1), [plain]).extend(1)[0]
        if (
            not len(solution)
            or solution.separating
            or not has_converged(plain, LeastSquares(), solution)[0]
        ):
            return None
        coef[solution.columns] = solution.coef[0]
    return Maximum(coef[columns], objective.evaluations(columns, coef[None, columns])[0])


def _pearson_dispersion(objective: LikelihoodObjective, fit: Evaluation, residual_df: int) -> float:
    """For counts, the sum of (y - mean)^2 / mean over the residual df, if that is above 1."""
    if not objective.family.has_dispersion or residual_df < 1:
        return 1.0
    counted = objective.loss.weights > 0
    mean_square = np.sum(fit.score[counted] ** 2 / fit.curvature[counted].clip(1e-300))
    return max(float(mean_square * counted.sum() / residual_df), objective.family.least_dispersion)


def wald_estimates(objective: LikelihoodObjective) -> Estimates | None:
    """b with covariance H^-1 V H^-1, for V that of the gradient: H^-1 / n with equal weights.

    For counts it is scaled by their dispersion. None if the likelihood has no finite maximum.
    """
    loss, columns = objective.loss, np.flatnonzero(objective.usable)
    if (maximum := maximum_likelihood(objective, columns)) is None:
        return None
    fit, lengths = maximum.fit, np.sqrt(objective.diagonal[columns])
    values, units = objective.unweighted.columns(columns), objective.multiplier[columns] / lengths
    values /= lengths[:, None]
    hessian = loss.hessian(fit, values)
    # Cox cannot see a column that is constant within every risk set.
    seen = hessian.diagonal() > DEPENDENT * (values**2 @ fit.curvature)
    root = root_of(hessian * np.outer(seen, seen))
    found = identified(root, objective.center[columns] * units)
    pivots, inverse = root.pivots, found.inverse

    slopes = maximum.coef * lengths
    step = inverse @ root.coordinates(values @ fit.score)
    slopes[pivots] += step
    # The intercept is its own error at the curvature's centre, less that of the slopes out to 0.
    total = fit.curvature.sum()
    means, centers = values[pivots] @ fit.curvature / total, objective.center[columns] * units
    contrasts = np.vstack([inverse, -(means + centers[pivots]) @ inverse])
    variances = np.sum(contrasts**2, axis=1) / objective.n
    variances[-1] += 1 / total / objective.n
    if np.ptp(loss.weights[loss.weights > 0]):
        influence = contrasts @ inverse.T @ uneven_information(loss, fit, values[pivots])
        influence[-1] += np.sqrt(fit.curvature) / total
        variances += influence**2 @ (loss.weights - 1 / objective.n)
    variances *= _pearson_dispersion(
        objective, fit, objective.n - len(pivots) - objective.intercept_df
    )

    coef, se = np.full((2, objective.p), np.nan)
    places = pivots[found.determined]
    coef[columns[places]] = slopes[places] * units[places]
    se[columns[places]] = np.sqrt(variances[:-1][found.determined]) * units[places]
    if not (objective.intercept_df and found.has_intercept):
        return Estimates(coef, se, np.inf)
    intercept = fit.intercept - means @ step - centers @ slopes
    return Estimates(coef, se, np.inf, float(intercept), float(np.sqrt(variances[-1])))
