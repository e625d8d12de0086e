"""Intervals for a likelihood whose columns are too many to fit at once.

Near a fit the likelihood is least squares with the curvatures as weights, and a coefficient can be
debiased as it is there. But a shrunken fit has the wrong curvatures, and one step from it falls
short. So each step starts from the clear effects at their full size, and allows for their error.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.influence import row_terms
from surefit.inference.classical import Estimates
from surefit.inference.confounders import unconfounded
from surefit.inference.debias import in_blocks, nodewise_residuals
from surefit.inference.information import (
    dispersion,
    hessian_dots,
    least_share,
    score_shares,
    with_bread,
)
from surefit.inference.sandwich import Units
from surefit.inference.wald import Maximum
from surefit.linalg.factor import DEPENDENT, inverse_root
from surefit.linalg.matrix import Matrix
from surefit.objective.kinds import RowObjective

# Beyond this a row is all but fitted exactly, and its residual is mostly rounding.
MOST_LEVERAGE = 0.9


def _working_matrix(objective: RowObjective, weights: Floats) -> Matrix:
    """The columns with these weights, and centred and of unit length under them."""
    matrix = objective.unweighted.weighted(weights)
    sums = matrix.column_sums(np.zeros(len(weights)))
    center, squares = sums.origin + sums.means, (sums.squares - sums.means**2).clip(0)
    if not objective.options.fit_intercept:
        center, squares = 0 * center, squares + center**2
    lengths = np.sqrt(np.where(objective.usable & (squares > 0), squares, np.inf))
    return matrix.standardized(center, 1 / lengths)


def one_step_estimates(
    objective: RowObjective, pilot: tuple[Indices, Maximum], wanted: Indices, robust: bool
) -> Estimates:
    """b_j + v'score / v'H z_j, whose variance the family puts at v'Hv / (n (v'H z_j)^2).

    b maximizes the likelihood on the clear effects, and H is its Hessian in the linear predictor.
    v is column j less its projections on its neighbours and on the other clear effects. For a
    column that was forced in, all others count as neighbours, as far as the rows allow.
    """
    loss = objective.loss
    clear, (slopes, expected, separating) = pilot
    fit = with_bread(loss, expected, robust and objective.family.is_robust)
    start = np.zeros(objective.p)
    start[clear] = slopes
    matrix = _working_matrix(objective, loss.neighbour_weights(expected))
    inverse_root_weights = 1 / np.where(matrix.root_weights > 0, matrix.root_weights, np.inf)
    basis = objective.unweighted.columns(clear)
    root, kept = inverse_root(loss.hessian(fit, basis))
    clear, basis, inverse = clear[kept], basis[kept], root.T @ root
    means, spent = loss.deflation(fit, basis), len(clear) + objective.intercept_df
    scale, units = (
        dispersion(objective, expected, spent),
        Units.of(objective.rows, fit.score, robust),
    )
    leverages = np.sum(row_terms(loss, fit, root @ basis)[0] ** 2, axis=0)
    leverages += objective.intercept_df * fit.curvature / fit.curvature.sum()
    left = 1 - (leverages / loss.counts.clip(1)).clip(max=MOST_LEVERAGE)
    estimates = Estimates.unknown(objective.p, np.inf, units.title)

    def less_pilot_columns(which: Indices, parts: Floats) -> Floats:
        """A column that is itself a clear effect is projected on the others only."""
        cross = parts * fit.curvature @ basis.T - loss.deflation(fit, parts).T @ means
        recipes, (row, own) = cross @ inverse, np.nonzero(which[:, None] == clear)
        recipes[row] -= (recipes[row, own] / inverse[own, own])[:, None] * inverse[own]
        return np.asarray(parts - recipes @ basis)

    def correct(own_part: Callable[..., Floats], which: Indices) -> None:
        parts = less_pilot_columns(which, own_part(objective, matrix, which) * inverse_root_weights)
        information = hessian_dots(loss, fit, parts, parts)
        is_determined = information > DEPENDENT * fit.curvature.sum()
        rates = hessian_dots(loss, fit, parts, objective.unweighted.columns(which))
        steps = objective.multiplier[which] / np.where(is_determined, rates, np.nan)
        design, scores = row_terms(loss, fit, parts)
        squares = design**2
        squares *= (information.clip(0) / squares.sum(axis=1).clip(1e-300))[:, None]
        found = units.variances(scores / left, squares * scale * score_shares(objective))
        coef = objective.multiplier[which] * start[which] + steps * (parts @ fit.score)
        estimates.fill(which, coef, steps, found, least_share(objective, scale) if robust else None)

    is_forced = objective.options.factors[wanted] == 0
    in_blocks(partial(correct, nodewise_residuals), matrix, wanted[~is_forced])
    in_blocks(partial(correct, unconfounded), matrix, wanted[is_forced])
    return estimates._replace(separating=separating)
