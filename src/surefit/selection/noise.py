"""The variance of the noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.linalg.factor import root_of
from surefit.objective.base import MANY_COLUMNS, Objective, once_per_objective, unrestricted
from surefit.objective.kinds import GramObjective, LikelihoodObjective, is_sparse
from surefit.penalties import MCP, Lasso, Penalty, Ridge
from surefit.solvers.grid import GridRequest, extended, make_grid
from surefit.solvers.least_squares import solve_least_squares
from surefit.solvers.paths import Paths
from surefit.solvers.ridge import gram_root, spectrum
from surefit.solvers.solution import Solution

# Least squares is used if it leaves this many df, or this share of the rows.
ENOUGH_DF, ENOUGH_SHARE = 50, 0.25
# Below this share of y's variance, RSS from G is mostly rounding.
GRAM_RESOLUTION = 1e-8
# The prior probability that the strong predictors are all there is. With less, the estimate runs
# low for sparse signals; with more, high for dense ones.
NOTHING_ELSE = 0.4
# A spectrum takes n^3 steps. Past this many rows it would be most of a fit, and the lasso suffices.
LARGEST_SPECTRUM = 2500
# GCV has chance dips where few df are left. This many of its standard errors keep clear of them.
DEEP_FIT_MARGIN = 4
LEAST_LEFT = 0.1  # share of the df that a fit must leave for its residuals to count
STRETCH = 12  # lambdas between two looks at whether to go on


@dataclass(frozen=True)
class Noise:
    variance: float  # with the weights scaled to average 1
    method: str


def has_cheap_spectrum(objective: Objective) -> bool:
    limit = LARGEST_SPECTRUM / (2 if is_sparse(objective) else 1)
    return min(objective.n, objective.p) <= limit


@once_per_objective
def least_squares_fit(objective: Objective) -> tuple[float, int] | None:
    """RSS / n and the residual df with every column in, if that leaves enough df."""
    enough = max(min(ENOUGH_DF, ENOUGH_SHARE * objective.n), 1)
    if not isinstance(objective, GramObjective) and objective.p > min(
        objective.n - enough, MANY_COLUMNS
    ):
        return None
    root = gram_root(objective)
    residual_df = objective.n - len(root.pivots) - objective.options.fit_intercept
    if residual_df < enough:
        return None
    error = objective.total - float(np.sum(root.coordinates(objective.linear) ** 2))
    if error < GRAM_RESOLUTION * objective.total:
        error = float(solve_least_squares(unrestricted(objective)).errors[0])
    return error, residual_df


def _stretches(objective: Objective, penalty: Penalty) -> Iterator[Solution]:
    request = GridRequest()
    grid = extended(make_grid(objective, penalty, request), penalty, request)
    paths = Paths(objective, penalty, grid, [objective])
    for stop in range(STRETCH, len(grid) + STRETCH, STRETCH):
        if not len(stretch := paths.extend(stop)[0]):
            return
        yield stretch


@once_per_objective
def strong_columns(objective: Objective) -> Indices:
    """The model on the MCP path that is best when each predictor costs 2 log p.

    That is the most that any of p useless predictors is expected to gain, so noise stays out.
    """
    rows = objective.n - objective.options.fit_intercept
    cost = 2 * np.log(max(objective.p, 2))
    best, lowest, last = np.empty(0, np.intp), 0.0, np.empty(0, np.intp)
    for stretch in _stretches(objective, MCP()):
        gram = objective.gram_of(stretch.columns)
        for coef in stretch.coef:
            places = np.flatnonzero(coef)
            columns = stretch.columns[places]
            if len(columns) > min(rows / 4, 2 * len(best) + 40):
                return best
            if len(columns) and not np.array_equal(columns, last):
                last, root = columns, root_of(gram[np.ix_(places, places)])
                left = (
                    1 - np.sum(root.coordinates(objective.linear[columns]) ** 2) / objective.total
                )
                residual_df = rows - len(root.pivots)
                score = residual_df * np.log(max(left, 1e-300) * rows / residual_df) + cost * len(
                    root.pivots
                )
                if score < lowest:
                    best, lowest = columns[root.pivots], score
                if left < GRAM_RESOLUTION:
                    return best
    return best


@once_per_objective
def pilot_fit(objective: LikelihoodObjective) -> Evaluation:
    """A likelihood's variances depend on its means. These are from MCP, at the same 2 log p."""
    cost, lowest, best = 2 * np.log(max(objective.p, 3)), np.inf, None
    for stretch in _stretches(unrestricted(objective), MCP()):
        scores = objective.n * stretch.errors + cost * stretch.sizes
        if scores.min() < lowest:
            lowest, best = scores.min(), stretch[scores.argmin(keepdims=True)]
        elif scores[-1] > lowest + 5 * cost:
            break
    assert best is not None
    return objective.evaluations(best.columns, best.coef)[0]


def _by_variance_components(objective: Objective) -> float:
    """Strong predictors as fixed effects; all others as small random effects, of unknown share.

    Returns the posterior geometric mean of the noise variance under the restricted likelihood.
    """
    strong, parts = strong_columns(objective), spectrum(objective)
    rows = objective.n - objective.options.fit_intercept
    basis = np.column_stack([(parts.matrix.columns(strong) @ parts.vectors).T, parts.scores])
    shares = np.append(0, np.linspace(0.005, 0.995, 100))  # of the random effects in the variance
    spreads = shares[:, None] * parts.values * rows / parts.values.sum() + 1 - shares[:, None]
    logs = np.log(spreads).sum(axis=1) + (rows - len(parts.values)) * np.log1p(-shares)
    squares = np.empty(len(shares))
    for i, spread in enumerate(spreads):
        weighted = basis.T @ (basis / spread[:, None])
        weighted[-1, -1] += parts.leftover / (1 - shares[i]) + 1e-14 * weighted[-1, -1]
        diagonal = np.linalg.cholesky(weighted + 1e-14 * np.diag(weighted.diagonal())).diagonal()
        logs[i] += 2 * np.log(diagonal[:-1]).sum()
        squares[i] = diagonal[-1] ** 2
    residual_df = rows - len(strong)
    likelihood = -0.5 * (logs + residual_df * np.log(squares))
    # Flat in the noise's standard deviation. Flat in its variance, dense signals read 20-40% high.
    density = 1 / np.sqrt(1 - shares[1:])
    prior = np.append(NOTHING_ELSE, (1 - NOTHING_ELSE) * density / density.sum())
    posterior = prior * np.exp(likelihood - likelihood.max())
    estimates = np.log(objective.n * squares * (1 - shares) / residual_df)
    return float(np.exp(np.average(estimates, weights=posterior)))


def _by_lasso(objective: Objective) -> float:
    """RSS / (n - df) at the lasso fit that GCV likes best, with a margin against deep fits."""
    n, lowest, variance = objective.n, np.inf, objective.total
    for stretch in _stretches(objective, Lasso()):
        left = np.maximum(1 - (stretch.sizes + objective.options.fit_intercept) / n, 1 / n)
        scores: Floats = (
            stretch.errors / left**2 * (1 + DEEP_FIT_MARGIN * (1 - left) / np.sqrt(n * left))
        )
        best = int(scores.argmin())
        if scores[best] >= lowest or left[-1] < LEAST_LEFT:
            break
        lowest, variance = scores[best], stretch.errors[best] / left[best]
    return float(variance)


def _by_ridge(objective: Objective) -> float:
    """RSS / (n - df) at the ridge fit that GCV likes best."""
    parts, lambdas = spectrum(objective), make_grid(objective, Ridge(), GridRequest())
    errors, left = (
        parts.errors(lambdas),
        1 - (parts.df(lambdas) + objective.intercept_df) / objective.n,
    )
    best = np.where(left > LEAST_LEFT, errors / left.clip(LEAST_LEFT) ** 2, np.inf).argmin()
    return float(errors[best] / left[best])


@once_per_objective
def estimate_noise(objective: Objective) -> Noise:
    """The same whatever the penalty, its factors and the bounds: it describes the data."""
    plain, fit = unrestricted(objective), least_squares_fit(objective)
    rows = objective.n - objective.options.fit_intercept
    if fit is not None:
        variance, method = objective.n * fit[0] / fit[1], "least squares residuals"
    elif objective.total == 0 or rows < 2 or not plain.usable.any():
        variance, method = objective.n * objective.total / max(rows, 1), "variance of the response"
    elif has_cheap_spectrum(objective):
        # Each of the three is now and then far out, and seldom two together.
        estimates = [
            estimate(plain) for estimate in (_by_variance_components, _by_lasso, _by_ridge)
        ]
        variance, method = float(np.median(estimates)), "median of three estimates"
    else:
        variance, method = _by_lasso(plain), "lasso residuals"
    # A fit that is exact to rounding still needs a positive variance to divide by.
    return Noise(max(variance, 1e-14 * objective.total, 1e-290), method)


def noise_of(objective: Objective, given: float | None) -> Noise:
    """`given` is the variance for a row of weight 1."""
    if not objective.family.is_quadratic:
        return Noise(1.0, "fixed by the family")
    return (
        estimate_noise(objective)
        if given is None
        else Noise(given / objective.mean_weight, "given")
    )
