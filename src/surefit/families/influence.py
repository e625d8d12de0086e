"""How each row bears on a loss's gradient and on its Hessian."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from surefit.arrays import Floats
from surefit.families.loss import Evaluation, Loss
from surefit.families.partial_likelihood import PartialLikelihood

# A central difference over this change in the linear predictor leaves about ten good digits.
DIFFERENCE_STEP = 1e-5


@singledispatch
def row_terms(loss: Loss, at: Evaluation, columns: Floats) -> tuple[Floats, Floats]:
    """For (m, n) columns, with the intercept or baseline profiled out: rows x whose x x' sum to
    about the Hessian, and the score residuals, which sum to the gradient. Both are (m, n)."""
    if loss.has_intercept:
        columns = columns - (columns @ at.curvature / at.curvature.sum())[:, None]
    return columns * np.sqrt(at.curvature), columns * at.score


@row_terms.register
def _(loss: PartialLikelihood, at: Evaluation, columns: Floats) -> tuple[Floats, Floats]:
    events, expected = _slopes(lambda eta: _likelihood_terms(loss, eta), loss, at, columns)
    return expected / np.sqrt(at.curvature).clip(1e-150), events - expected


def schoenfeld_residuals(loss: PartialLikelihood, at: Evaluation, columns: Floats) -> Floats:
    """(m, n) each event's weight times its values less their mean in its risk set; else 0."""
    return np.asarray(_slopes(lambda eta: _likelihood_terms(loss, eta), loss, at, columns)[0])


def _likelihood_terms(loss: PartialLikelihood, eta: Floats) -> Floats:
    """(2, n) each row's log hazard at its event, and its cumulative hazard, both weighted. Their
    difference is its log-likelihood under the best baseline for eta."""
    relative, sets = loss._relative(eta), loss.sets
    _, steps, expected = loss._sums(relative, loss._marks)
    relative[sets.order] += np.repeat(np.log(steps.clip(1e-300)), np.diff(sets.starts))
    return np.array([loss._marks * relative, expected])


def _slopes(
    terms: Callable[[Floats], Floats], loss: Loss, at: Evaluation, columns: Floats
) -> Floats:
    """(2, m, n) the derivatives of `terms` of eta along each column."""
    slopes = np.empty((2, *columns.shape))
    for j, column in enumerate(columns):
        step = DIFFERENCE_STEP / (np.abs(column[loss.weights > 0]).max() or 1.0)
        slopes[:, j] = (terms(at.eta + step * column) - terms(at.eta - step * column)) / (2 * step)
    return slopes
