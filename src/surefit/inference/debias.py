"""Undo a penalty's shrinkage one coefficient at a time, where least squares cannot be fitted.

Let u_j be the part of column j that the other columns do not predict. Were b_j held at its true
value, the residual r would be independent of u_j. Solving u_j'r = 0 for b_j, with the fit absorbing
df / n of any change, gives b_j + u_j'r / (|u_j|^2 (1 - df / n)).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from surefit.arrays import Floats, Indices
from surefit.families.loss import Loss
from surefit.inference.classical import Estimates
from surefit.inference.information import score_shares
from surefit.inference.sandwich import Units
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


def nodewise_residuals(
    objective: RowObjective, matrix: Matrix, which: Indices, most: int = MOST_NEIGHBOURS
) -> Floats:
    """(len(which), n): each unit column of `matrix` less its projection on its neighbours.

    The next neighbour is the column most correlated with what is left. It is taken if it gains more
    log-likelihood than log p, the most expected from that many unrelated columns.
    """
    rows = objective.n - objective.options.fit_intercept
    gain = np.log(max(objective.usable.sum() - 1, 2))
    parts = matrix.columns(which)
    growing = np.arange(len(which))
    bases: list[Floats] = []  # orthonormal for each growing column
    for step in range(min(most, max(rows // ROWS_PER_NEIGHBOUR, 1))):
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
        least_gain = -np.expm1(-2 * gain / max(rows - step, 1))
        taken = (along**2 > least_gain * squares) & (novelty > DEPENDENT)
        taken &= nearest != which[growing]
        parts[growing[taken]] -= along[taken, None] * new[taken]
        taken &= squares - along**2 > DEPENDENT
        growing, bases = growing[taken], [basis[taken] for basis in [*bases, new]]
        if not len(growing):
            break
    return parts


def unabsorbed_shares(loss: Loss, share: float) -> Floats:
    """(n,) 1 - h_i, for leverages h_i that average `share` over the observations.

    A fit follows heavy ones more closely: h_i = t w_i / (1 + t w_i), with one t for all.
    """
    if share <= 0:
        return np.ones(len(loss.y))
    counted, even = loss.weights > 0, special.logit(share)
    logs = np.log(loss.shares[counted])
    log_t = optimize.brentq(
        lambda shift: np.average(special.expit(logs + shift), weights=loss.counts[counted]) - share,
        even - logs.max() - 1,
        even - logs.min() + 1,
    )
    return np.asarray(1 / (1 + np.exp(log_t) * loss.shares))


def in_blocks(correct: Callable[[Indices], None], matrix: Matrix, wanted: Indices) -> None:
    """Call `correct` on as many of the `wanted` columns at a time as `nodewise_residuals` has room
    for."""
    if len(wanted):
        n, p = matrix.shape
        matrix.screen(matrix.root_weights[None])  # makes the single-precision copy for all threads
        size = max(BLOCK_ENTRIES // max(p, MOST_NEIGHBOURS * n), LEAST_BLOCK)
        parallel_map(lambda block: correct(wanted[block]), spans(len(wanted), size))


def debiased_estimates(
    objective: RowObjective, fitted: Floats, df: float, wanted: Indices, robust: bool
) -> Estimates:
    """For the `wanted` usable columns, from `fitted` coefficients on the user's scale and df < n.

    Under even noise the standard error is the root mean square residual over |u_j| (1 - df / n).
    The residual holds the fit's error as well as the noise, and both disturb the estimate.
    """
    matrix, active = objective.matrix, np.flatnonzero(fitted)
    coef = fitted[active] / objective.multiplier[active]
    residual = objective.response - matrix.fitted(active, coef[None])[0]
    rows = objective.n - objective.intercept_df
    size = np.sqrt(objective.n / rows) * float(np.linalg.norm(residual))
    relative = residual * (objective.n / rows) / (size or 1.0)  # so that no square overflows
    shares = unabsorbed_shares(objective.loss, (df - objective.intercept_df) / rows)
    variances = shares**2 / (shares**2 @ score_shares(objective)) / objective.n
    lengths = np.sqrt(np.where(objective.usable, objective.diagonal, np.inf))
    scales = objective.multiplier / lengths
    unit_matrix = matrix.standardized(objective.center, scales)
    units = Units.of(objective.rows, relative, robust)
    estimates = Estimates.unknown(objective.p, rows, units.title)

    def correct(which: Indices) -> None:
        parts = nodewise_residuals(objective, unit_matrix, which)
        squares = parts**2
        steps = scales[which] / np.where(squares.sum(axis=1) > DEPENDENT, squares @ shares, np.nan)
        found = units.variances(parts * relative, squares * variances)
        debiased = fitted[which] + steps * (parts @ residual)
        estimates.fill(which, debiased, size * steps, found, 0.0 if robust else None)

    in_blocks(correct, unit_matrix, wanted)
    return estimates
