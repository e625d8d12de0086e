"""Whether y depends on the penalized predictors at all."""

import numpy as np
from scipy import special

from surefit.objective.base import Objective, once_per_objective
from surefit.penalties import Lasso
from surefit.selection.noise import has_cheap_spectrum, least_squares_fit
from surefit.solvers.grid import null_gradient
from surefit.solvers.ridge import spectrum

# Of each of the three tests. They overlap, so pure noise passes one about a tenth of the time.
LEVEL = 0.04
NULL_SAMPLES = 500


@once_per_objective
def rejects_global_null(objective: Objective) -> bool:
    """Whether any of three tests rejects pure noise: one for a single strong predictor, one for
    many weak ones, and the F test, for predictors that only work together."""
    penalized = objective.usable & (objective.options.factors > 0)
    if not penalized.any() or objective.total == 0:
        return False
    rows = objective.n - objective.options.fit_intercept - len(objective.unpenalized)
    if rows < 3:
        return False
    gradient = null_gradient(objective, Lasso())[penalized]
    explained = min(np.max(gradient**2 / objective.diagonal[penalized]) / objective.total, 1)
    if penalized.sum() * special.betainc((rows - 1) / 2, 0.5, 1 - explained) < LEVEL:
        return True
    if not has_cheap_spectrum(objective):
        return True  # with so many rows, the risk estimate is sharp enough on its own
    parts = spectrum(objective)
    null_error = parts.leftover + np.sum(parts.scores**2)
    rank = len(parts.values)
    if not rank or null_error <= 1e-14 * objective.total:
        return False
    rng = np.random.default_rng(0)
    squares = rng.standard_normal((NULL_SAMPLES, rank)) ** 2
    lengths = squares.sum(axis=1) + 2 * rng.standard_gamma(max(rows - rank, 0) / 2, NULL_SAMPLES)
    observed = parts.scores**2 @ parts.values / null_error
    if np.mean(squares @ parts.values / lengths >= observed) < LEVEL:
        return True
    return least_squares_fit(objective) is not None and bool(
        special.betainc((rows - rank) / 2, rank / 2, parts.leftover / null_error) < LEVEL
    )
