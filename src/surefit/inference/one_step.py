"""Intervals for a likelihood whose columns are too many to fit at once.

Near a fit the likelihood is least squares with the curvatures as weights, and a coefficient can be
debiased as it is there. But a shrunken fit has the wrong curvatures, and one step from it falls
short. So each step starts from the clear effects at their full size, and allows for their error.
"""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.inference.classical import Estimates
from surefit.inference.debias import (
    in_blocks,
    nodewise_residuals,
    residual_variances,
    unabsorbed_shares,
)
from surefit.inference.forward import forward_selection
from surefit.inference.information import hessian_dots
from surefit.linalg.factor import DEPENDENT, inverse_root
from surefit.linalg.matrix import Matrix
from surefit.objective.kinds import LikelihoodObjective


def _working_matrix(objective: LikelihoodObjective, weights: Floats) -> Matrix:
    """The columns with these weights, and centred and of unit length under them."""
    matrix = objective.unweighted.weighted(weights)
    sums = matrix.column_sums(np.zeros(len(weights)))
    center, squares = sums.origin + sums.means, (sums.squares - sums.means**2).clip(0)
    if not objective.options.fit_intercept:
        center, squares = 0 * center, squares + center**2
    lengths = np.sqrt(np.where(objective.usable & (squares > 0), squares, np.inf))
    return matrix.standardized(center, 1 / lengths)


def _score_variances(objective: LikelihoodObjective, fit: Evaluation, spent: float) -> Floats:
    """(n,) each score's variance over its curvature, for a fit that spends that share of the rows.

    It is the row's weight, but for counts that the residuals show to vary more than their means.
    """
    loss, family = objective.loss, objective.family
    if not family.has_dispersion:
        return loss.weights
    shares = unabsorbed_shares(fit.curvature, spent)
    residual = fit.score / np.sqrt(fit.curvature).clip(1e-150)
    seen = residual_variances(residual, fit.curvature, np.sqrt(shares)) / shares
    return np.asarray(np.maximum(family.least_dispersion * loss.weights, seen))


def one_step_estimates(objective: LikelihoodObjective, wanted: Indices) -> Estimates:
    """b_j + v'score / v'H z_j, with variance v'Hv / (n (v'H z_j)^2) if the weights are equal.

    b maximizes the likelihood on the clear effects, and H is its Hessian in the linear predictor.
    v is column j less its projections on its neighbours and on the other clear effects.
    """
    loss = objective.loss
    clear, (slopes, fit) = forward_selection(objective)
    start, rows = np.zeros(objective.p), objective.n - objective.options.fit_intercept
    start[clear] = slopes
    matrix = _working_matrix(objective, loss.neighbour_weights(fit))
    inverse_root_weights = 1 / np.where(matrix.root_weights > 0, matrix.root_weights, np.inf)
    variances = _score_variances(objective, fit, len(clear) / rows)
    basis = objective.unweighted.columns(clear)
    root, kept = inverse_root(loss.hessian(fit, basis))
    clear, basis, inverse = clear[kept], basis[kept], root.T @ root
    means, candidates = loss.deflation(fit, basis), int(objective.usable.sum()) - 1
    coef, se = np.full((2, objective.p), np.nan)

    def less_pilot_columns(which: Indices, parts: Floats) -> Floats:
        """A column that is itself a clear effect is projected on the others only."""
        cross = parts * fit.curvature @ basis.T - loss.deflation(fit, parts).T @ means
        recipes, (row, own) = cross @ inverse, np.nonzero(which[:, None] == clear)
        recipes[row] -= (recipes[row, own] / inverse[own, own])[:, None] * inverse[own]
        return np.asarray(parts - recipes @ basis)

    def correct(which: Indices) -> None:
        parts = less_pilot_columns(
            which, nodewise_residuals(matrix, which, rows, candidates) * inverse_root_weights
        )
        information = hessian_dots(loss, fit, parts, parts)
        is_determined = information > DEPENDENT * fit.curvature.sum()
        rates = hessian_dots(loss, fit, parts, objective.unweighted.columns(which))
        steps = objective.multiplier[which] / np.where(is_determined, rates, np.nan)
        shares = parts**2 * fit.curvature
        noise = shares @ variances / shares.sum(axis=1).clip(1e-300)
        coef[which] = objective.multiplier[which] * start[which] + steps * (parts @ fit.score)
        se[which] = np.abs(steps) * np.sqrt(noise * information.clip(0))

    in_blocks(correct, matrix, wanted)
    return Estimates(coef, se, np.inf)
