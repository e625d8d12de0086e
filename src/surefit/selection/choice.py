"""Choose a penalty and a lambda."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import MaybeUndefined
from surefit.objective.base import Objective
from surefit.penalties import MCP, SCAD, ElasticNet, Lasso, Penalty, Ridge, SavedPenalty
from surefit.selection.criteria import Criterion
from surefit.selection.curves import Curve, curve_of_scores, on_customary_scale
from surefit.selection.estimators import (
    ByFormula,
    ByPerturbation,
    Estimator,
    estimator_for,
    has_formula,
)
from surefit.selection.noise import has_cheap_spectrum, noise_of
from surefit.selection.null_test import rejects_global_null
from surefit.selection.scores import Scores, mean_and_se
from surefit.selection.search import Scan, pick, scan
from surefit.selection.tuning import Tuning, suited
from surefit.solvers.grid import GridRequest, extended
from surefit.solvers.paths import has_converged, within_cap
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution

# Within this many standard errors of the lowest score, the more convex and then the simpler penalty
# wins. A whole standard error gives away more than it protects.
CLOSE = 0.5


@dataclass(frozen=True)
class Candidate:
    """One row of the comparison of penalties: a penalty at its best lambda."""

    penalty: SavedPenalty
    lam: float
    score: MaybeUndefined  # the criterion, by the same method and draws or folds in every row
    se: MaybeUndefined  # of its difference from the lowest score
    chosen: bool


@dataclass(frozen=True, eq=False)
class Choice:
    procedure: Procedure
    solution: Solution  # the path, as far as it was scored
    index: int
    criterion: Criterion
    curve: Curve
    comparison: tuple[Candidate, ...]
    reason: str  # why this one, in words


def default_candidates(objective: Objective) -> list[Penalty]:
    """Simplest first. Ridge shares are set against the spread of y, so that its units cancel."""
    spread = float(np.sqrt(objective.total)) or 1.0
    candidates = [
        Lasso(),
        ElasticNet(spread / (spread + objective.curvature)),
        MCP(8),
        SCAD(),
        MCP(3),
        MCP(1.8),
    ]
    options = objective.options
    if (
        has_cheap_spectrum(objective)
        and not objective.is_bounded
        and options.max_size >= objective.p
    ):
        candidates.insert(1, Ridge())
    return candidates


def _difference_se(objective: Objective, one: Scores, other: Scores) -> float:
    """The standard error of the difference between two penalties' scores, each at its pick.

    Folds are paired, and show it directly. Otherwise it is 2 sigma |fit - other fit| / n, and two
    fits that are both near their best differ by about a quarter of the variance of either.
    """
    if len(one.parts) > 1 and not one.df_se.any():
        return float(mean_and_se(one.parts - other.parts)[1][0])
    return float(abs(other.values[0]) * np.sqrt(max(one.df[0], other.df[0], 1)) / objective.n)


def _scan(estimator: Estimator, procedure: Procedure, request: GridRequest) -> Scan:
    grid = procedure.grid(estimator.objective, request)
    return scan(estimator, procedure, extended(grid, procedure.penalty, request), len(grid))


def _compare(
    objective: Objective, scans: list[Scan], tuning: Tuning
) -> tuple[list[Candidate], int, str]:
    """The table of each penalty at its best, the winner's place in it, and why it wins."""
    picks = [pick(objective, one.scores) for one in scans]
    picked = [one.scores.at(slice(i, i + 1)) for one, i in zip(scans, picks, strict=True)]
    values = np.array([scores.values[0] for scores in picked])
    lowest = picked[int(values.argmin())]
    errors = np.array(
        [0 if one is lowest else _difference_se(objective, one, lowest) for one in picked]
    )

    def complexity(k: int) -> tuple[float, bool, bool, float]:
        penalty = scans[k].procedure.penalty
        return (
            penalty.concavity,
            penalty.selects and penalty.has_ridge,
            not penalty.selects,
            values[k],
        )

    slack = CLOSE * errors + 1e-12 * abs(values.min())
    winner = min(np.flatnonzero(values <= values.min() + slack).tolist(), key=complexity)
    shown = on_customary_scale(objective, tuning, values, errors)
    table = [
        Candidate(one.procedure.penalty, float(one.lambdas[i]), float(score), float(se), False)
        for one, i, score, se in zip(scans, picks, *shown, strict=True)
    ]
    if picked[winner] is lowest:
        return table, winner, "It has the best score."
    return table, winner, "Its score is within the noise of the best, and its penalty is simpler."


def choose(
    objective: Objective, procedures: Sequence[Procedure] | None, request: GridRequest,
    tuning: Tuning, solved: Solution | None = None,
) -> Choice:  # fmt: skip
    """The best of `procedures`, or of the default ones. `solved` is the only one's path."""
    candidates = list(procedures or map(Procedure, default_candidates(objective)))
    asked, tuning = tuning, suited(objective, tuning)
    estimator = estimator_for(objective, candidates, tuning)
    scans = [_scan(estimator, procedure, request) for procedure in candidates]
    table, winner, reason = _compare(objective, scans, tuning)
    if tuning.one_se:
        rule = "Lambda is the largest within one standard error of the best."
        reason = rule if len(scans) == 1 else f"{reason} {rule}"
    is_noise = procedures is None and request.lambdas is None and not rejects_global_null(objective)
    if is_noise:
        winner, reason = 0, "No test tells the response from pure noise, so nothing is selected."
    table[winner] = replace(table[winner], chosen=True)
    best, procedure, penalty = scans[winner], candidates[winner], candidates[winner].penalty
    if isinstance(estimator, ByPerturbation) and has_formula(objective, procedure, 0.0):
        # The draws were needed only to compare it fairly, and their extra noise raises lambda.
        estimator = ByFormula(
            objective, estimator.criterion, noise_of(objective, tuning.noise_variance)
        )
        best = _scan(estimator, procedure, request)
    if objective.family.is_quadratic and tuning.criterion != asked.criterion:
        reason += " Rows of high leverage are noisier, which misleads SURE, so CV was used."
    solution = solved or best.solution or procedure.solve(objective, best.lambdas)
    solution = within_cap(objective, solution[: len(best.lambdas)])
    scores = best.scores.at(slice(len(solution)))
    converged = scores.converged & has_converged(objective, penalty, solution)
    index = 0 if is_noise else pick(objective, scores._replace(converged=converged), tuning.one_se)
    curve = curve_of_scores(estimator, penalty, solution, scores, tuning)
    return Choice(procedure, solution, index, tuning.criterion, curve, tuple(table), reason)
