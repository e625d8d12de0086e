"""What the rows tell of a likelihood's coefficients, at one fit.

Each row is one observation whatever its weight, so its score has variance w_i times its curvature,
for weights w that sum to 1. With equal weights the gradient's covariance is the Hessian over n.
"""

import numpy as np

from surefit.arrays import Floats
from surefit.families.loss import Evaluation, Loss
from surefit.linalg.matrix import TILE, Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.kinds import LikelihoodObjective
from surefit.threads import parallel_map, spans

# A central difference over this change in the linear predictor leaves about ten good digits.
DIFFERENCE_STEP = 1e-5


def effective_rows(objective: LikelihoodObjective) -> float:
    """The rarer class, the events, or the total count; unequal weights make them fewer."""
    weights, sides = objective.loss.weights, objective.family.sides(objective.loss.y).values()
    return min(float((weights @ side) ** 2 / (weights**2 @ side)) for side in sides)


def dispersion(objective: LikelihoodObjective, fit: Evaluation) -> float:
    """At least 1. Effects that are left out or shrunk make counts vary more than their means."""
    if not objective.family.has_dispersion:
        return 1.0
    return max(
        float(fit.score @ fit.score / (objective.loss.weights @ fit.curvature)),
        objective.family.least_dispersion,
    )


def _moments(matrix: Matrix, plain: Floats, squared: Floats) -> tuple[Floats, Floats]:
    """plain @ Z and squared @ Z^2, for (k, n) vectors and a matrix without weights."""
    n, p = matrix.shape
    if isinstance(matrix, SparseMatrix):
        values, shift = matrix.split(slice(None))
        cross = shift * (squared.sum(axis=1)[:, None] * shift - 2 * (squared @ values))
        return matrix.correlate(plain), squared @ values.power(2) + cross
    width = min(p, max(TILE // n, 512))
    first, second = np.zeros((len(plain), p)), np.zeros((len(squared), p))

    def add(columns: slice) -> None:
        for rows in spans(n, TILE // width):
            tile = matrix.tile(rows, columns)
            first[:, columns] += plain[:, rows] @ tile
            second[:, columns] += squared[:, rows] @ np.square(tile, out=tile)

    parallel_map(add, spans(p, width), matrix.entries * len(squared))
    return first, second


def gradient_variances(objective: LikelihoodObjective, fits: list[Evaluation]) -> Floats:
    """(len(fits), p) sum_i w_i c_i (z_ij - m_j)^2, with m the mean under the curvatures c,
    times the dispersion.

    Cox takes out a mean for each risk set. For a column unrelated to survival, that leaves the
    share of this sum that the null Hessian's trace is of its curvatures.
    """
    loss = objective.loss
    curvatures = np.array([fit.curvature for fit in fits])
    variances = curvatures * loss.weights * [[dispersion(objective, fit)] for fit in fits]
    both = np.vstack([curvatures / curvatures.sum(axis=1)[:, None], variances])
    first, second = _moments(objective.unweighted, both, variances)
    if objective.options.fit_intercept:
        means, sums = np.split(first, 2)
        second += means * (means * variances.sum(axis=1)[:, None] - 2 * sums)
    return np.asarray(second.clip(0) * (objective.curvature / objective.null.curvature.sum()))


def hessian_dots(loss: Loss, at: Evaluation, left: Floats, right: Floats) -> Floats:
    """(k,) left_k' H right_k, for (k, n) directions of the linear predictor."""
    means = loss.deflation(at, left) * loss.deflation(at, right)
    return np.asarray((left * right) @ at.curvature - means.sum(axis=0))


def uneven_information(loss: Loss, at: Evaluation, columns: Floats) -> Floats:
    """(m, n) rows T with which the gradient's covariance is H / n + T diag(w - 1 / n) T'.

    T_ji is how fast row i's score falls with slope j, over the root of the row's curvature.
    """
    fitted, root_weights = at.eta - loss.offset, np.sqrt(at.curvature).clip(1e-150)
    rates = np.empty(columns.shape)
    for rate, column in zip(rates, columns, strict=True):
        step = DIFFERENCE_STEP / np.abs(column[loss.weights > 0]).max()
        below, above = (
            loss.evaluate(fitted + sign * step * column, at.intercept).score for sign in (-1, 1)
        )
        rate[:] = (below - above) / (2 * step * root_weights)
    return rates
