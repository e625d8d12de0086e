"""Undo a penalty's shrinkage one coefficient at a time, where least squares cannot be fitted.

Let u_j be the part of column j that the other columns do not predict. Were b_j held at its true
value, the residual r would be independent of u_j. Solving u_j'r = 0 for b_j, with the fit absorbing
df / n of any change, gives b_j + u_j'r / (|u_j|^2 (1 - df / n)).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from surefit.arrays import Floats, Indices
from surefit.inference.classical import Estimates
from surefit.linalg.factor import DEPENDENT
from surefit.linalg.matrix import TILE, Matrix
from surefit.objective.kinds import RowObjective
from surefit.threads import parallel_map, spans

# Each neighbour costs a pass over X and a row's worth of information; late ones remove little.
MOST_NEIGHBOURS, ROWS_PER_NEIGHBOUR = 10, 5
BLOCK_ENTRIES = 4 * TILE  # of the correlations held at once, so that nothing is p x p
LEAST_BLOCK = 32  # with fewer columns at once, a pass over X waits on memory


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right))


def nodewise_residuals(matrix: Matrix, which: Indices, rows: int, candidates: int) -> Floats:
    """(len(which), n): each unit column less its projection on its neighbours.

    The next neighbour is the column most correlated with what is left. It is taken if it gains more
    log-likelihood than log(candidates), the most expected from that many unrelated columns.
    """
    parts = matrix.columns(which)
    growing = np.arange(len(which))
    bases: list[Floats] = []  # orthonormal for each growing column
    for step in range(min(MOST_NEIGHBOURS, max(rows // ROWS_PER_NEIGHBOUR, 1))):
        left = parts[growing]
        squares = _dots(left, left)
        closeness = matrix.screen(left / np.sqrt(squares)[:, None])
        np.abs(closeness, out=closeness)
        closeness[np.arange(len(growing)), which[growing]] = -1
        nearest = closeness.argmax(axis=1)
        new = matrix.columns(nearest)
        for basis in bases:
            new -= _dots(new, basis)[:, None] * basis
        novelty = _dots(new, new)
        new /= np.sqrt(novelty.clip(DEPENDENT))[:, None]
        along = _dots(left, new)
        least_gain = -np.expm1(-2 * np.log(max(candidates, 2)) / max(rows - step, 1))
        taken = (along**2 > least_gain * squares) & (novelty > DEPENDENT)
        taken &= nearest != which[growing]
        parts[growing[taken]] -= along[taken, None] * new[taken]
        taken &= squares - along**2 > DEPENDENT
        growing, bases = growing[taken], [basis[taken] for basis in [*bases, new]]
        if not len(growing):
            break
    return parts


def unabsorbed_shares(weights: Floats, share: float) -> Floats:
    """(n,) 1 - h_i, for leverages h_i that average `share` over the rows of positive weight.

    A fit follows heavy rows more closely: h_i = t w_i / (1 + t w_i), with one t for all.
    """
    if share <= 0:
        return np.ones(len(weights))
    logs, even = np.log(weights[weights > 0]), special.logit(share)
    log_t = optimize.brentq(
        lambda shift: special.expit(logs + shift).mean() - share,
        even - logs.max() - 1,
        even - logs.min() + 1,
    )
    return np.asarray(1 / (1 + np.exp(log_t) * weights))


def residual_variances(residual: Floats, weights: Floats, shares: Floats) -> Floats:
    """(n,) (1 - h_i)^2 (a + b w_i), fitted to r_i^2. With equal weights it is their mean.

    Weighting evens out the noise, a, but magnifies the fit's own error, b, in the heavy rows.
    """
    terms = shares[:, None] ** 2 * np.column_stack([weights > 0, weights / weights.max()])
    size = float(residual @ residual) or 1.0
    return np.asarray(size * terms @ optimize.nnls(terms, residual**2 / size)[0])


def in_blocks(correct: Callable[[Indices], None], matrix: Matrix, wanted: Indices) -> None:
    """Call `correct` on as many of the `wanted` columns at a time as `nodewise_residuals` has room
    for."""
    if len(wanted):
        n, p = matrix.shape
        matrix.screen(
            matrix.root_weights[None]
        )  # so that threads find its single-precision copy made
        size = max(BLOCK_ENTRIES // max(p, MOST_NEIGHBOURS * n), LEAST_BLOCK)
        parallel_map(lambda block: correct(wanted[block]), spans(len(wanted), size))


def debiased_estimates(
    objective: RowObjective, fitted: Floats, df: float, wanted: Indices
) -> Estimates:
    """For the `wanted` usable columns, from `fitted` coefficients on the user's scale and df < n.

    With equal weights the standard error is the root mean square residual over |u_j| (1 - df / n).
    The residual holds the fit's error as well as the noise, and both disturb the estimate.
    """
    matrix, response, has_intercept = (
        objective.matrix,
        objective.response,
        objective.options.fit_intercept,
    )
    rows, weights = objective.n - has_intercept, matrix.root_weights**2
    active = np.flatnonzero(fitted)
    residual = (
        response - matrix.fitted(active, (fitted[active] / objective.multiplier[active])[None])[0]
    )
    shares = unabsorbed_shares(weights, (df - has_intercept) / rows)
    variances = residual_variances(residual, weights, shares) * objective.n / rows
    lengths = np.sqrt(np.where(objective.usable, objective.diagonal, np.inf))
    units = objective.multiplier / lengths
    unit_matrix = matrix.standardized(objective.center, units)
    candidates = int(objective.usable.sum()) - 1
    coef, se = np.full((2, objective.p), np.nan)

    def correct(which: Indices) -> None:
        parts = nodewise_residuals(unit_matrix, which, rows, candidates)
        squares = parts**2
        slopes = np.where(squares.sum(axis=1) > DEPENDENT, squares @ shares, np.nan)
        coef[which] = fitted[which] + units[which] * (parts @ residual) / slopes
        se[which] = units[which] * np.sqrt(squares @ variances) / slopes

    in_blocks(correct, unit_matrix, wanted)
    return Estimates(coef, se, rows)
