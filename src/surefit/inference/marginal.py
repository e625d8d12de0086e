"""Whether a predictor, taken alone, goes with the response: the evidence that is always there."""

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.inference.sandwich import Units
from surefit.linalg.matrix import TILE
from surefit.objective.kinds import RowObjective
from surefit.threads import spans


def marginal_p_values(objective: RowObjective, columns: Indices) -> Floats:
    """Score tests at the model with no predictors, with variances from the residuals."""
    score = objective.loss.evaluate(np.zeros(len(objective.response))).score
    score = score / (np.abs(score).max() or 1.0)
    units, statistics = Units.of(objective.rows, score), np.empty(len(columns))
    for some in spans(len(columns), max(TILE // len(score), 16)):
        terms = objective.unweighted.columns(columns[some]) * score
        terms /= np.sqrt(objective.diagonal[columns[some], None])
        squares = units.sums(terms) ** 2 @ (1 / units.copies)
        statistics[some] = terms.sum(axis=1) / np.sqrt(squares.clip(1e-300))
    return np.asarray(2 * special.ndtr(-np.abs(statistics)))
