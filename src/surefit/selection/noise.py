"""The variance of the noise."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from surefit.arrays import Floats, Indices
from surefit.families import Gaussian, Outcome
from surefit.families.dispersion import pearson_dispersion
from surefit.families.loss import Evaluation
from surefit.linalg.factor import root_of
from surefit.objective.base import (
    FEW_COLUMNS,
    MANY_COLUMNS,
    Objective,
    once_per_objective,
    unrestricted,
)
from surefit.objective.kinds import (
    CompressedObjective,
    GramObjective,
    LikelihoodObjective,
    RowObjective,
    VectorGramObjective,
)
from surefit.objective.partitioned import PartitionedObjective
from surefit.objective.rows import as_options
from surefit.objective.standardize import standardize
from surefit.penalties import MCP, Lasso, Penalty, Ridge
from surefit.selection.blocks import block_df
from surefit.selection.constants import (
    DEEP_FIT_MARGIN,
    ENOUGH_DF,
    ENOUGH_SHARE,
    EVENTS_PER_COLUMN,
    GRAM_RESOLUTION,
    LARGEST_SPECTRUM,
    LEAST_LEFT,
    MOST_MODELLED,
    NOTHING_ELSE,
    ROBUST_ROWS_PER_COLUMN,
    ROWS_PER_COLUMN,
)
from surefit.selection.outliers import wild_rows
from surefit.solvers.grid import GridRequest, extended, make_grid
from surefit.solvers.least_squares import solve_least_squares
from surefit.solvers.paths import Paths
from surefit.solvers.procedure import Procedure
from surefit.solvers.ridge import gram_root, spectrum
from surefit.solvers.solution import Solution, joined

EXACT = 1e-20  # share of y's variance that rounding alone may leave
LOOK_EVERY = 12  # lambdas between two looks at whether to go on


@dataclass(frozen=True)
class Noise:
    variance: float  # with the weights scaled to average 1
    method: str


def is_cheap(objective: Objective) -> bool:
    """Whether the whole path costs next to nothing."""
    return isinstance(objective, GramObjective) and objective.p <= min(FEW_COLUMNS, objective.n / 2)


def has_cheap_spectrum(objective: Objective) -> bool:
    return min(objective.n, objective.p) <= LARGEST_SPECTRUM


@once_per_objective
def least_squares_fit(objective: Objective) -> tuple[float, int] | None:
    """RSS / n and the residual df with every column in, if that leaves enough df."""
    enough = max(min(ENOUGH_DF, ENOUGH_SHARE * objective.n), 1)
    if isinstance(objective, CompressedObjective):
        return objective.root.least_squares(objective.n)
    if not isinstance(objective, GramObjective) and objective.p > min(
        objective.n - enough, MANY_COLUMNS
    ):
        return None
    root = gram_root(objective)
    residual_df = objective.n - len(root.pivots) - objective.options.fit_intercept
    if residual_df < 1:
        return None
    error = objective.total - float(np.sum(root.coordinates(objective.linear) ** 2))
    if error < GRAM_RESOLUTION * objective.total:
        error = float(solve_least_squares(unrestricted(objective)).errors[0])
    is_exact = error <= EXACT * objective.total  # which even one residual df is enough to show
    return (error, residual_df) if residual_df >= enough or is_exact else None


def _stretches(objective: Objective, penalty: Penalty) -> Iterator[Solution]:
    request = GridRequest()
    grid = extended(make_grid(objective, penalty, request), penalty, request)
    paths = Paths(objective, penalty, grid, [objective])
    for stop in range(LOOK_EVERY, len(grid) + LOOK_EVERY, LOOK_EVERY):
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


class Pilot(NamedTuple):
    """A fit that is good enough to show the noise."""

    coef: Floats  # (p,) standardized
    fit: Evaluation


def pilot_at(objective: LikelihoodObjective, point: Solution) -> Pilot:
    coef = np.zeros((*point.coef.shape[1:-1], objective.p))
    coef[..., point.columns] = point.coef[0]
    fitted = objective.fitted(point.columns, point.coef)[0]
    return Pilot(coef, objective.loss.evaluate(fitted, point.levels[0]))


def is_plentiful(objective: LikelihoodObjective) -> bool:
    """Whether there are events enough to fit every column at once."""
    sides, p = (
        objective.family.sides(objective.loss.y).values(),
        np.count_nonzero(objective.diagonal),
    )
    events = min(
        objective.n * min(float(objective.loss.weights @ side) for side in sides), objective.n
    )
    rows = ROBUST_ROWS_PER_COLUMN if objective.family.is_robust else ROWS_PER_COLUMN
    return bool(0 < p <= min(events / EVENTS_PER_COLUMN, objective.n / rows, MOST_MODELLED))


@once_per_objective
def pilot_residuals(objective: RowObjective) -> Floats:
    """(n,) on the scale of the response, from a fit that hides little of the noise.

    With few rows for each column, least squares would hide that of the rows of high leverage.
    """
    if isinstance(objective, LikelihoodObjective):
        return np.asarray(
            pilot_fit(objective).fit.score / objective.matrix.root_weights.clip(1e-300)
        )
    if isinstance(objective, CompressedObjective):  # a lasso that keeps all clear effects
        lam = np.sqrt(objective.root.error * np.log(objective.p) / objective.n) or 1.0
        found = Procedure(Lasso()).solve(unrestricted(objective), np.array([lam]))
        return np.asarray(
            objective.response - objective.matrix.fitted(found.columns, found.coef)[0]
        )
    is_tall = objective.n >= 20 * objective.p and least_squares_fit(objective)
    columns = (
        np.flatnonzero(objective.diagonal) if is_tall else strong_columns(unrestricted(objective))
    )
    root = (
        gram_root(objective) if len(columns) == objective.p else root_of(objective.gram_of(columns))
    )
    if not len(root.pivots):
        return objective.response
    coordinates = root.coordinates(objective.linear[columns])
    coef = linalg.solve_triangular(root.factor[:, root.pivots], coordinates)
    return np.asarray(
        objective.response - objective.matrix.fitted(columns[root.pivots], coef[None])[0]
    )


def _in_noise_units(objective: LikelihoodObjective, path: Solution) -> Floats:
    """Mean deviances, with any dispersion profiled out."""
    family, errors, n = objective.family, path.errors, objective.n
    if family.is_robust:  # outliers fill the deviance, so each fall in it goes over the dispersion
        fits = objective.evaluations(path.columns, path.coef)
        levels = np.array([pearson_dispersion(one, 1 / n, n) for one in fits]).clip(1e-300)
        between = levels[:-1] * special.exprel(np.diff(np.log(levels)))  # their logarithmic mean
        return np.append(0, np.cumsum(np.diff(errors) / between))
    if not family.has_dispersion:
        return errors
    dispersion = np.maximum(errors, family.least_dispersion or 1e-300)
    return np.asarray(errors / dispersion + np.log(dispersion))


@once_per_objective
def pilot_fit(objective: LikelihoodObjective) -> Pilot:
    """A likelihood's variances depend on its means. These are from a light ridge where the rows
    allow it, and otherwise from MCP at the same 2 log p."""
    if is_plentiful(objective):
        options = as_options(objective.p, objective.diagonal, None, tol=0.1)
        options = replace(options, fit_intercept=objective.options.fit_intercept)
        plain = replace(objective, options=options)
        family = objective.family
        noise = family.known_noise or (objective.curvature if family.is_measured else 1)
        noise /= objective.loss.unit**2
        found = Procedure(Ridge()).solve(plain, np.array([noise / objective.n]))
        return pilot_at(objective, found)
    return pilot_at(objective, _strong_fit(objective))


def _strong_fit(objective: LikelihoodObjective) -> Solution:
    """The point on the MCP path that is best when each predictor costs 2 log p."""
    cost, stretches = 2 * np.log(max(objective.p, 3)), []
    # A dispersion that is profiled out rewards a fit for passing through the rows.
    most = objective.n / 4 if objective.family.has_dispersion else np.inf
    for stretch in _stretches(unrestricted(objective), MCP()):
        stretches.append(stretch)
        path = joined(stretches)
        scores = objective.n * _in_noise_units(objective, path) + cost * path.sizes
        scores[1:][path.sizes[1:] > most] = np.inf
        if scores.argmin() < len(path) - len(stretch) and scores[-1] > scores.min() + 5 * cost:
            break
    return path[scores.argmin(keepdims=True)]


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
        df = block_df(objective, Lasso(), stretch) if objective.has_blocks else stretch.sizes
        left = np.maximum(1 - (df + objective.options.fit_intercept) / n, 1 / n)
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
        if (groups := objective.options.groups) is not None:  # a fourth that knows them
            grouped = replace(plain, options=replace(plain.options, groups=groups))
            variance = float(np.sqrt(variance) * np.sqrt(_by_lasso(grouped)))
            method += ", with group lasso residuals"
    else:
        variance, method = _by_lasso(plain), "lasso residuals"
    # A fit that is exact to rounding still needs a positive variance to divide by.
    return Noise(max(variance, 1e-14 * objective.total, 1e-290), method)


def _pooled_noise(each: Iterable[Objective]) -> Noise:
    return Noise(
        float(np.mean([estimate_noise(one).variance for one in each])), "mean over the responses"
    )


@once_per_objective
def _dispersion(objective: LikelihoodObjective) -> Noise:
    """Pearson's, at the pilot fit. Only whole counts of unit weight have a least variance."""
    family, loss = objective.family, objective.loss
    if not family.has_dispersion:
        return Noise(1.0, "fixed by the family")
    if objective.is_squared_error:
        return _pooled_noise(
            standardize(replace(objective.rows, y=y), objective.options, Gaussian(), Outcome(y))
            for y in loss.responses()
        )
    coef, fit = pilot_fit(objective)
    shares = np.full(len(loss.y), 1 / objective.n)
    shares[wild_rows(objective)] = 0
    left = max(1 - (np.count_nonzero(coef) + objective.intercept_df) / objective.n, LEAST_LEFT)
    least = family.least_dispersion * (not (loss.y % 1).any()) / max(objective.mean_weight, 1)
    found = pearson_dispersion(fit, shares, left * objective.n)
    if family.is_robust:  # Huber's correction: the df are spent on the rows within the threshold
        within = float(fit.curvature.sum())
        found /= max((within - 1 + left) / (within * left), 0.5)
    floor = 1e-14 * (family.known_noise or objective.null_error)
    return Noise(max(found, least, floor), "Pearson's dispersion")


def _partitioned_noise(objective: PartitionedObjective) -> Noise:
    """The same from sums. Uneven weights make the gradient vary more than the family says."""
    family, scatter, n = objective.family, objective.scatter, objective.n
    if not family.has_dispersion:
        is_even = abs(n * scatter.share - 1) < 1e-9
        return (
            Noise(1.0, "fixed by the family")
            if is_even
            else Noise(n * scatter.share, "the weights")
        )
    left = max(1 - (np.count_nonzero(objective.diagonal) + objective.intercept_df) / n, LEAST_LEFT)
    least = family.least_dispersion * (not scatter.fractions) / max(objective.mean_weight, 1)
    floor = 1e-14 * (family.known_noise or objective.null_error)
    return Noise(max(scatter.pearson / left, least, floor), "Pearson's dispersion")


def noise_of(objective: Objective, given: float | None) -> Noise:
    """`given` is the variance, or the dispersion, for a row of weight 1."""
    if given is not None:
        return Noise(given / objective.mean_weight, "given")
    if isinstance(objective, PartitionedObjective):
        return _partitioned_noise(objective)
    if isinstance(objective, VectorGramObjective):
        return _pooled_noise(objective.each)
    return (
        _dispersion(objective)
        if isinstance(objective, LikelihoodObjective)
        else estimate_noise(objective)
    )


def noise_level(objective: Objective, errors: Floats | float) -> Floats:
    """Roughly the noise variance, for fits whose mean deviance on new rows is `errors`."""
    known = objective.family.known_noise
    if objective.family.has_dispersion:  # outliers swell the errors, and missed signal a scale
        return np.asarray(np.minimum(np.abs(errors), known or np.inf))
    return np.full(np.shape(errors), known)
