"""Maximum likelihood on all usable columns, with Wald's standard errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.influence import row_terms
from surefit.families.loss import Evaluation
from surefit.inference.classical import Estimates, contrasts, identified
from surefit.inference.information import (
    dispersion,
    effective_events,
    least_share,
    score_shares,
    usual_share,
    with_bread,
)
from surefit.inference.sandwich import Units, jackknife
from surefit.linalg.factor import DEPENDENT, root_of
from surefit.objective.base import MANY_COLUMNS, unrestricted
from surefit.objective.kinds import LikelihoodObjective
from surefit.penalties import LeastSquares
from surefit.solvers.paths import Paths, has_converged

# With fewer events than this for each column, maximum likelihood overstates large effects.
EVENTS_PER_COLUMN = 10
# For a predictor that was forced in, that matters less than any confounder left out. A
# measurement has no such bias.
EVENTS_PER_CONFOUNDER = 5
# Large counts make up for few rows, but some must be left over.
ROWS_PER_COLUMN = 2
# Descent is not asked for more; the estimates then take one exact Newton step.
TOLERANCE = 1e-6


def has_rows_enough(objective: LikelihoodObjective) -> bool:
    """For maximum likelihood on all columns to be nearly normal about the truth."""
    is_lenient = len(objective.unpenalized) or objective.family.is_measured
    each = EVENTS_PER_CONFOUNDER if is_lenient else EVENTS_PER_COLUMN
    events = effective_events(objective) / each
    return bool(objective.usable.sum() <= min(events, objective.n / ROWS_PER_COLUMN, MANY_COLUMNS))


class Maximum(NamedTuple):
    coef: Floats  # (len(columns),) standardized
    fit: Evaluation
    separating: tuple[int, ...] = ()  # columns that only a weak prior keeps finite


def maximum_likelihood(objective: LikelihoodObjective, columns: Indices) -> Maximum | None:
    """On `columns` alone, without bounds. None if no maximum is found."""
    separating: tuple[int, ...] = ()
    reach, coef = np.zeros((2, objective.p))
    reach[columns] = np.inf
    options = replace(unrestricted(objective).options, lower=-reach, upper=reach, tol=TOLERANCE)
    if len(columns):
        plain = replace(objective, options=options)
        solution = Paths(plain, LeastSquares(), np.zeros(1), [plain]).extend(1)[0]
        if not len(solution) or not has_converged(plain, LeastSquares(), solution)[0]:
            return None
        separating = tuple(map(int, solution.separating.get(0.0, ())))
        coef[solution.columns] = solution.coef[0]
    return Maximum(
        coef[columns], objective.evaluations(columns, coef[None, columns])[0], separating
    )


def wald_estimates(objective: LikelihoodObjective, robust: bool) -> Estimates | None:
    """b with covariance H^-1 V H^-1, for V that of the gradient. None if no maximum is found.

    Unless robust, V is what the family says times the dispersion: H / n, with equal weights.
    """
    loss, columns = objective.loss, np.flatnonzero(objective.usable)
    if (maximum := maximum_likelihood(objective, columns)) is None:
        return None
    fit = with_bread(loss, maximum.fit, robust and objective.family.is_robust)
    lengths = np.sqrt(objective.diagonal[columns])
    values = objective.unweighted.columns(columns) / lengths[:, None]
    hessian = loss.hessian(fit, values)
    # Cox cannot see a column that is constant within every risk set.
    seen = hessian.diagonal() > DEPENDENT * (values**2 @ fit.curvature)
    root = root_of(hessian * np.outer(seen, seen))
    found, pivots = identified(objective, columns, root), root.pivots

    slopes, total = maximum.coef * lengths, fit.curvature.sum()
    is_finite = ~np.isin(columns, maximum.separating)
    step = found.inverse @ root.coordinates(values @ fit.score * is_finite)
    slopes[pivots] += step
    means = values[pivots] @ fit.curvature / total
    centers = objective.center[columns] * objective.multiplier[columns] / lengths
    coef = np.append(slopes[pivots], fit.intercept - means @ step - centers @ slopes)[found.known]
    if not (k := len(pivots) + objective.intercept_df):
        return Estimates.unknown(objective.p, np.inf)

    design, scores = (
        np.column_stack([slope_terms.T, level / np.sqrt(total)])[:, :k]
        for slope_terms, level in zip(
            row_terms(loss, fit, found.inverse.T @ values[pivots]),
            (np.sqrt(fit.curvature), fit.score),
            strict=True,
        )
    )
    scale, units = (
        dispersion(objective, maximum.fit, k),
        Units.of(objective.rows, fit.score, robust),
    )
    variances = jackknife(
        units, lambda rows: (design[rows], scores[rows]), scale * score_shares(objective),
        contrasts(found, means + centers[pivots], total)[:, :k], scale * usual_share(objective),
    )  # fmt: skip
    residual_df = max(objective.n - k, 1) if objective.family.is_measured else np.inf
    estimates = Estimates.unknown(objective.p, residual_df, units.title)
    least = least_share(objective, scale) if robust else None
    estimates.fill(found.places, coef * found.scales, found.scales, variances, least)
    return estimates._replace(separating=maximum.separating)
