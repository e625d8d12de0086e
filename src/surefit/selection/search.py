"""Choose lambda for one penalty, solving no further than it takes to be sure of the best."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.objective.base import FEW_COLUMNS, Objective
from surefit.objective.kinds import GramObjective
from surefit.selection.estimators import Estimator
from surefit.selection.noise import least_squares_fit
from surefit.selection.null_test import rejects_global_null
from surefit.selection.scores import Scores
from surefit.solvers.paths import is_spectral, within_cap
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution, joined

STRETCH = 10  # lambdas between two looks at the scores
# A model that spends this share of the rows' df is saturated. No estimate of its error is reliable.
SATURATED = 0.9
# Where nothing shows that there is a signal, a dip at more df than this share is luck.
MOST_WITHOUT_SIGNAL = 0.25

# The score has clearly turned up when, this many lambdas after its lowest, it is higher by more
# than RISE times what that many df can gain by chance, and the model has grown.
SETTLING, RISE, GROWTH = 4, 3, 10
# A default grid is carried on while a stretch of it gains more than this many df are worth.
WORTHWHILE = 0.01


@dataclass(frozen=True, eq=False)
class Scan:
    """A penalty's scores, as far along the grid as was needed."""

    procedure: Procedure
    lambdas: Floats
    scores: Scores
    solution: Solution | None  # of the problem itself, if scoring needed it


def _is_cheap(objective: Objective) -> bool:
    """Whether the whole path costs next to nothing."""
    return isinstance(objective, GramObjective) and objective.p <= min(FEW_COLUMNS, objective.n / 2)


def horizon(objective: Objective, scores: Scores) -> int | None:
    """How many leading lambdas count, or None if later ones might.

    It looks only backward, so the choice does not depend on how far the grid runs.
    """
    values, df = scores.errors, scores.df
    over = df > max(SATURATED * objective.n, 1)
    stop = max(int(over.argmax()), 1) if over.any() else None
    if _is_cheap(objective):
        return stop
    lowest = np.minimum.accumulate(values)
    index = np.arange(len(values))
    best = np.maximum.accumulate(np.where(values == lowest, index, 0))
    chance = RISE * np.sqrt(np.maximum(df, 0) + GROWTH) * np.abs(lowest) / objective.n
    turned = (index >= best + SETTLING) & (values - lowest > chance) & (df > df[best] + GROWTH)
    if (
        turned.any()
        and isinstance(objective, GramObjective)
        and (fit := least_squares_fit(objective))
    ):
        # Predictors that only work together can lower the score again; least squares shows it.
        turned &= lowest < fit[0] * (2 * objective.n - fit[1]) / fit[1]
    if turned[:stop].any():
        return int(turned.argmax()) + 1
    return stop


def scan(
    estimator: Estimator, procedure: Procedure, grid: Floats, planned: int, whole: bool = False
) -> Scan:
    """Score grid[:planned] up to the horizon, or `whole`; go on while the best is at the end."""
    objective, penalty = estimator.objective, procedure.penalty
    if objective.options.max_size < objective.p and not whole:
        grid = grid[: len(procedure.solve(objective, grid))]
    scores, solutions = estimator.score_unsolved(penalty, grid), []
    if scores is None:
        paths = procedure.paths(objective, grid, estimator.resamples)
        at_once = whole or is_spectral(objective, penalty) or _is_cheap(objective)
        stretches: list[Scores] = []
        while paths.done < len(grid):
            stop = paths.done + STRETCH
            if paths.done < planned:
                stop = planned if at_once else min(stop, planned)
            solved = paths.extend(stop)
            shortest = min(solved, key=len)  # beyond the end of any one path there is no score
            if not len(shortest):
                if stretches:
                    break
                within_cap(objective, shortest)
            solved = [one[: len(shortest)] for one in solved]
            solutions.append(solved[0])
            stretches.append(estimator.score(penalty, solved))
            scores = Scores.joined(stretches)
            if whole or len(scores.values) < paths.done or horizon(objective, scores) is not None:
                break
            if paths.done >= planned and not _still_falling(objective, scores.errors):
                break
    assert scores is not None
    own = joined(solutions) if solutions and estimator.resamples[0] is objective else None
    return Scan(procedure, grid[: len(scores.values)], scores, own)


def _still_falling(objective: Objective, values: Floats) -> bool:
    earlier = values[:-STRETCH].min(initial=np.inf)
    at_end = values.argmin() >= len(values) - SETTLING
    return bool(at_end and earlier - values.min() > WORTHWHILE * abs(values.min()) / objective.n)


def eligible(objective: Objective, scores: Scores) -> Flags:
    """The points that may be chosen. If none converged, the first, of which a warning has told."""
    allowed = scores.converged & np.isfinite(scores.values)
    allowed[horizon(objective, scores) or len(allowed) :] = False
    allowed[0] |= not allowed.any()
    return allowed


def lowest_within(values: Floats, allowed: Flags, margin: Floats | float = 0.0) -> int:
    """The first allowed index whose value is within the best one's `margin` of it."""
    masked = np.where(allowed, values, np.inf)
    best = int(masked.argmin())
    rounding = 1e-12 * abs(masked[best])  # along a plateau, rounding must not decide
    return int(
        np.argmax(masked <= masked[best] + np.broadcast_to(margin, len(values))[best] + rounding)
    )


def pick(objective: Objective, scores: Scores, one_se: bool = False) -> int:
    """The index of the best lambda, or of the largest within one standard error of it."""
    allowed = eligible(objective, scores)
    modest = allowed & (np.maximum.accumulate(scores.df) <= MOST_WITHOUT_SIGNAL * objective.n)
    doubtful = (
        objective.p >= objective.n
        and modest.any()
        and not modest[lowest_within(scores.values, allowed)]
    )
    if doubtful and not rejects_global_null(objective):
        allowed = modest
    if one_se:
        return lowest_within(scores.values, allowed, scores.se)
    # An AUC or an error rate is level over many lambdas. Among those, the deviance decides.
    tied = scores.values <= scores.values[lowest_within(scores.values, allowed)]
    return lowest_within(scores.errors, allowed & tied)
