"""What the rows tell of a loss's coefficients, at one fit."""

import numpy as np

from surefit.arrays import Floats
from surefit.families.dispersion import pearson_dispersion
from surefit.families.loss import Evaluation, Loss
from surefit.linalg.matrix import TILE, Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.base import once_per_objective
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.threads import parallel_map, spans


@once_per_objective
def score_shares(objective: RowObjective) -> Floats:
    """(n,) the variance of each row's score over its curvature, for a dispersion of 1.

    With equal weights it is 1 / n. A whole count or an event is one observation whatever its
    weight. A measurement has its weight as its precision, and so has a rate, whose weight is its
    exposure.
    """
    rows, loss = objective.rows, objective.loss
    counted = rows.weights > 0
    if objective.family.is_measured:
        return counted / objective.n
    is_rate = (rows.y % 1).any() and rows.weights @ rows.y >= np.count_nonzero(rows.y * counted)
    return np.asarray(counted / rows.weights.sum() if is_rate else loss.shares)


def usual_share(objective: RowObjective) -> float:
    """The mean of `score_shares`: 1 over the effective number of observations."""
    return float(objective.loss.weights @ score_shares(objective))


def effective_events(objective: LikelihoodObjective) -> float:
    """The rarer class, the events, or the total count; unequal weights make them fewer."""
    weights, shares = objective.loss.weights, score_shares(objective)
    sides = objective.family.sides(objective.loss.y).values()
    return min(float((weights @ side) ** 2 / (weights * shares @ side)) for side in sides)


def dispersion(
    objective: RowObjective, fit: Evaluation, df: float = 0.0, pooled: bool = False
) -> float:
    """Pearson's, with the rows `pooled` by their variances or not; 1 if the family fixes it."""
    family, counts = objective.family, objective.loss.counts if pooled else None
    if not family.has_dispersion or objective.n <= df:
        return 1.0
    found = pearson_dispersion(fit, score_shares(objective), objective.n - df, counts)
    return max(found, family.least_dispersion)


def with_bread(loss: Loss, fit: Evaluation, is_robust: bool) -> Evaluation:
    """With the curvature for a sandwich. Where a loss bounds each row's pull, the expected one
    holds only for even noise: rows that are noisier than the others tell less."""
    return loss.observed(fit) if is_robust else fit


def least_share(objective: RowObjective, dispersion: float) -> float:
    """How far below the variances at that dispersion the family allows them to be."""
    family = objective.family
    return family.least_dispersion / (dispersion or 1.0) if family.has_dispersion else 1.0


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
    curvatures = np.array([fit.curvature for fit in fits])
    scales = [[dispersion(objective, fit, pooled=True)] for fit in fits]
    variances = curvatures * score_shares(objective) * scales
    both = np.vstack([curvatures / curvatures.sum(axis=1)[:, None], variances])
    first, second = _moments(objective.unweighted, both, variances)
    if objective.options.fit_intercept:
        means, sums = np.split(first, 2)
        second += means * (means * variances.sum(axis=1)[:, None] - 2 * sums)
    share = objective.curvature / objective.null.curvature.sum()
    return np.asarray(second.clip(0) * (1 if objective.loss.is_separable else share))


def hessian_dots(loss: Loss, at: Evaluation, left: Floats, right: Floats) -> Floats:
    """(k,) left_k' H right_k, for (k, n) directions of the linear predictor."""
    means = loss.deflation(at, left) * loss.deflation(at, right)
    return np.asarray((left * right) @ at.curvature - means.sum(axis=0))
