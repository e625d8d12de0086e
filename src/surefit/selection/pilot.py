"""Pilot fits: those that are good enough to show the noise, and cheap enough to come first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from surefit.arrays import Floats, Indices
from surefit.families.dispersion import pearson_dispersion
from surefit.families.loss import Evaluation
from surefit.linalg.factor import root_of
from surefit.objective.base import (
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
)
from surefit.objective.rows import as_options
from surefit.penalties import MCP, Lasso, Penalty, Ridge
from surefit.selection.constants import (
    ENOUGH_DF,
    ENOUGH_SHARE,
    EVENTS_PER_COLUMN,
    GRAM_RESOLUTION,
    MOST_MODELLED,
    ROBUST_ROWS_PER_COLUMN,
    ROWS_PER_COLUMN,
)
from surefit.solvers.grid import GridRequest, extended, make_grid
from surefit.solvers.least_squares import solve_least_squares
from surefit.solvers.paths import Paths
from surefit.solvers.procedure import Procedure
from surefit.solvers.ridge import gram_root
from surefit.solvers.solution import Solution, joined

EXACT = 1e-20  # share of y's variance that rounding alone may leave
LOOK_EVERY = 12  # lambdas between two looks at whether to go on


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


def stretches_of(objective: Objective, penalty: Penalty) -> Iterator[Solution]:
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
    for stretch in stretches_of(objective, MCP()):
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
    for stretch in stretches_of(unrestricted(objective), MCP()):
        stretches.append(stretch)
        path = joined(stretches)
        scores = objective.n * _in_noise_units(objective, path) + cost * path.sizes
        scores[1:][path.sizes[1:] > most] = np.inf
        if scores.argmin() < len(path) - len(stretch) and scores[-1] > scores.min() + 5 * cost:
            break
    return path[scores.argmin(keepdims=True)]
