"""Choose lambda for one penalty, solving no further than it takes to be sure of the best."""

import gc
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.objective.base import Objective
from surefit.objective.kinds import GramObjective
from surefit.selection.constants import (
    CLOSE_FOR_EMPTY,
    FEW_ROWS,
    GROWTH,
    MOST_WITHOUT_SIGNAL,
    RISE,
    SATURATED,
    SETTLING,
    SMALL_TABLE,
    STEEP,
    STRETCH,
    STRETCH_COLUMNS,
    STRETCH_WORK,
    WORTHWHILE,
)
from surefit.selection.estimators import Estimator, InBatches
from surefit.selection.noise import is_cheap, noise_level
from surefit.selection.pilot import least_squares_fit
from surefit.selection.scores import Scores, mean_and_se
from surefit.solvers.grid import DEFAULT_LENGTH
from surefit.solvers.paths import is_spectral, within_cap
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution, joined


@dataclass(frozen=True, eq=False)
class Scan:
    """A penalty's scores, as far along the grid as was needed."""

    procedure: Procedure
    lambdas: Floats
    scores: Scores
    solution: Solution | None  # of the problem itself, if scoring needed it


def horizon(objective: Objective, scores: Scores) -> int | None:
    """How many leading lambdas count, or None if later ones might.

    It looks only backward, so the choice does not depend on how far the grid runs.
    """
    values, df = scores.errors, scores.df
    over = df > max(SATURATED * objective.n * objective.contrasts.shape[1], 1)
    stop = max(int(over.argmax()), 1) if over.any() else None
    is_tall = isinstance(objective, GramObjective) and objective.leaps
    if stop and is_tall and objective.n > objective.p and least_squares_fit(objective):
        stop = None  # least squares has shown the noise
    if is_cheap(objective):
        return stop
    lowest = np.minimum.accumulate(values)
    index = np.arange(len(values))
    best = np.maximum.accumulate(np.where(values == lowest, index, 0))
    chance = (
        RISE * np.sqrt(np.maximum(df, 0) + GROWTH) * noise_level(objective, lowest) / objective.n
    )
    is_settled = (index >= best + SETTLING) | (values - lowest > STEEP * chance)
    # Folds count what is selected, and not the df that a group or ridge spends as shrinkage eases.
    is_uncounted = objective.has_blocks or not (np.ptp(df) or objective.family.is_quadratic)
    has_grown = (df > df[best] + GROWTH) | (is_uncounted and scores.is_by_folds)
    turned = is_settled & (values - lowest > chance) & has_grown
    if turned.any() and is_tall and (fit := least_squares_fit(objective)):
        # Predictors that only work together can lower the score again; least squares shows it.
        turned &= lowest < fit[0] * (2 * objective.n - fit[1]) / fit[1]
    if turned[:stop].any():
        return int(turned.argmax()) + 1
    return stop


def scan(
    estimator: Estimator, procedure: Procedure, grid: Floats, planned: int, whole: bool = False
) -> Scan:
    """Score grid[:planned] up to the horizon, or `whole`; go on while the best is at the end."""
    if isinstance(estimator, InBatches):
        return _scan_batches(estimator, procedure, grid, planned, whole)
    objective, penalty = estimator.objective, procedure.penalty
    if objective.options.max_size < objective.p and not whole:
        grid = grid[: len(procedure.solve(objective, grid))]
    scores, solutions = estimator.score_unsolved(penalty, grid), []
    if scores is None:
        paths = procedure.paths(objective, grid, estimator.resamples)
        at_once = whole or is_spectral(objective, penalty) or is_cheap(objective)
        stretches: list[Scores] = []
        latest: list[Solution] = []
        while paths.done < len(grid):
            length = _stretch_length(
                objective, latest[0].sizes[-1] if latest else 0, estimator.stride
            )
            stop = planned if at_once else min(paths.done + length, planned)
            if paths.done >= planned:  # each further stretch has to earn the next
                stop = paths.done + min(length, STRETCH // estimator.stride)
            first = paths.done
            solved = _carried_on(paths.extend(stop), latest, grid[first:])
            if not len(solved[0]):
                if stretches:
                    break
                within_cap(objective, solved[0])
            latest = solved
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


def _scan_batches(
    estimator: InBatches, procedure: Procedure, grid: Floats, planned: int, whole: bool
) -> Scan:
    """The first batch shows how far to go. The others go as far, unless their paths end."""
    scored: list[Scores] = []
    weights = []
    for make in estimator.batches:
        found = scan(batch := make(), procedure, grid, planned, whole or bool(scored))
        grid, planned = found.lambdas, len(found.lambdas)
        scored.append(found.scores)
        weights.append(np.array([fold.weight for fold in batch.folds]))
        del batch, found
        gc.collect()  # an objective and what is remembered of it refer to each other
    return Scan(procedure, grid, estimator.merged(scored, weights), None)


def _stretch_length(objective: Objective, size: int, stride: int) -> int:
    """Lambdas to solve before the next look, when so many columns are active. Each look has a cost,
    and so has each lambda beyond the horizon."""
    n, p, length = objective.n, objective.p, STRETCH // stride
    is_quadratic = objective.family.is_quadratic
    if (
        n >= 10 * p and not is_quadratic
    ):  # such a score seldom turns up, and many lambdas share a pass
        return DEFAULT_LENGTH if n * p <= SMALL_TABLE else 32 // stride
    usual = length if is_quadratic else int(np.clip(STRETCH_COLUMNS // (size + 1), 1, length))
    return max(usual, min(STRETCH_WORK // (n * (min(size, n) + 20)), 2 * length))


def _carried_on(solved: list[Solution], latest: list[Solution], lambdas: Floats) -> list[Solution]:
    """Stretches of one length. Until half of the paths have ended, each that has repeats its last
    model, so that no one fold or draw ends the search."""
    lengths = sorted(map(len, solved))
    count = lengths[len(lengths) // 2] if latest or lengths[0] else 0
    if lengths[0] == lengths[-1] or not count:
        return [min(solved, key=len)] * len(solved) if not count else solved
    known = [
        one if len(one) else last[-1:] for one, last in zip(solved, latest or solved, strict=True)
    ]
    return [one[np.arange(count).clip(max=len(one) - 1)].at(lambdas[:count]) for one in known]


def _still_falling(objective: Objective, values: Floats) -> bool:
    earlier = values[:-STRETCH].min(initial=np.inf)
    at_end = values.argmin() >= len(values) - SETTLING
    return bool(
        at_end
        and earlier - values.min() > WORTHWHILE * noise_level(objective, values.min()) / objective.n
    )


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


def difference_se(objective: Objective, one: Scores, other: Scores) -> float:
    """The standard error of the difference between the scores of two models.

    Folds are paired, and show it directly. Otherwise it is 2 sigma |fit - other fit| / n. Two fits
    that are both near their best differ by about a quarter of the variance of either.
    """
    if one.is_by_folds:
        return float(mean_and_se(one.parts - other.parts)[1][0])
    level = noise_level(objective, other.errors[0])
    return float(level * np.sqrt(max(one.df[0], other.df[0], 1)) / objective.n)


def gain_se(objective: Objective, empty: Scores, other: Scores) -> float:
    """The same, against the empty model.

    In units of the noise, the variance of a gain is 4 |fit|^2 + 4 df, and a well shrunk fit gains
    about its own squared length. With few rows the noise is itself uncertain.
    """
    shown_by = other if objective.n > objective.p else empty  # a wide fit can hide the noise
    level = float(noise_level(objective, shown_by.errors[0])) / objective.n
    gain = max(empty.errors[0] - other.errors[0], 0) + level * max(other.df[0] - empty.df[0], 0)
    se = 2 * np.sqrt(level) * np.sqrt(gain) * (1 + FEW_ROWS / objective.n)
    # An AUC or an error rate has a scale of its own, which only the folds can show. A model shrunk
    # almost to nothing scores as well by those as a full one, so luck has more room.
    return (
        float(se)
        if empty.values[0] == empty.errors[0]
        else 2 * difference_se(objective, empty, other)
    )


def beats_empty(objective: Objective, empty: Scores, other: Scores) -> bool:
    """Whether a model is better than the empty one by more than the noise."""
    gain = empty.values[0] - other.values[0] - 1e-12 * abs(empty.values[0])
    return bool(gain > CLOSE_FOR_EMPTY * gain_se(objective, empty, other))


def pick(objective: Objective, scores: Scores, one_se: bool = False) -> int:
    """The index of the best lambda, or of the largest within one standard error of it."""
    allowed = eligible(objective, scores)
    best = lowest_within(scores.values, allowed)
    modest = allowed & (np.maximum.accumulate(scores.df) <= MOST_WITHOUT_SIGNAL * objective.n)
    is_deep = objective.p >= objective.n and modest.any() and not modest[best]
    if is_deep and not beats_empty(objective, scores.point(0), scores.point(best)):
        allowed = modest
    if one_se:
        return lowest_within(scores.values, allowed, scores.se)
    # An AUC or an error rate is level over many lambdas. Among those, the deviance decides.
    tied = scores.values <= scores.values[lowest_within(scores.values, allowed)]
    return lowest_within(scores.errors, allowed & tied)
