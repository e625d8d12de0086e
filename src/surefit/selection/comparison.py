"""Compare penalties, each at its best lambda, with one another and with the empty model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surefit.arrays import MaybeUndefined
from surefit.objective.base import Objective
from surefit.penalties import MCP, SCAD, ElasticNet, Lasso, Penalty, Ridge, SavedPenalty
from surefit.selection.constants import CLOSE, FAR_BEHIND, MOST_RIDGE_BLOCKS
from surefit.selection.noise import has_cheap_spectrum, is_cheap
from surefit.selection.scores import Scores
from surefit.selection.search import Scan, beats_empty, difference_se, gain_se


@dataclass(frozen=True)
class Candidate:
    """One row of the comparison: a penalty at its best lambda, or the empty model."""

    penalty: SavedPenalty
    lam: float
    score: MaybeUndefined  # the criterion, by the same method and draws or folds in every row
    se: MaybeUndefined  # of its difference from the lowest score
    chosen: bool
    is_empty: bool = False  # the lasso at a lambda that selects nothing


class Entry(NamedTuple):
    """A penalty's scan, and the point on it that would be chosen."""

    scan: Scan
    place: int

    @property
    def best(self) -> Scores:
        return self.scan.scores.point(self.place)

    @property
    def score(self) -> float:
        return float(self.scan.scores.values[self.place])


def default_candidates(objective: Objective) -> dict[Penalty, tuple[Penalty, ...]]:
    """Each after the neighbours that must do well for it to stand a chance.

    Ridge shares are set against the spread of y, so that its units cancel.
    """
    spread, options = float(np.sqrt(objective.total)) or 1.0, objective.options
    lasso, mcp, net = Lasso(), MCP(3), ElasticNet(spread / (spread + objective.curvature))
    has_ridge = (
        has_cheap_spectrum(objective)
        and not objective.is_bounded
        and options.max_size >= objective.p
    )
    if objective.has_blocks:  # ridge has no spectrum to be solved from
        has_ridge &= objective.p * objective.family.n_outputs <= MOST_RIDGE_BLOCKS
    if objective.family.n_outputs > 1:
        return {lasso: (), net: (), Ridge(): (net,)} if has_ridge else {lasso: ()}
    ends = (lasso, Ridge())[: 1 + has_ridge]
    others = {
        mcp: (lasso,), net: ends, MCP(8): (lasso, mcp), SCAD(): (mcp, MCP(8)), MCP(1.8): (mcp,),
    }  # fmt: skip
    return {**dict.fromkeys(ends, ()), **others}


def race(
    objective: Objective,
    candidates: dict[Penalty, tuple[Penalty, ...]],
    enter: Callable[[Penalty], Entry],
) -> list[Entry]:
    """Score each candidate that may yet win, or all if that is cheap. Simplest first."""
    entries: dict[Penalty, Entry] = {}

    def is_contender(penalty: Penalty) -> bool:
        if penalty not in entries:
            return False
        one, leader = entries[penalty], min(entries.values(), key=lambda one: one.score)
        return one.score - leader.score <= FAR_BEHIND * difference_se(
            objective, one.best, leader.best
        )

    for penalty, neighbours in candidates.items():
        if is_cheap(objective) or all(map(is_contender, neighbours)):
            entries[penalty] = enter(penalty)
    return sorted(entries.values(), key=lambda one: one.scan.procedure.penalty.concavity)


class Verdict(NamedTuple):
    winner: int  # among the entries; -1 for the empty model
    errors: list[float]  # of each score's difference from the lowest, the empty model's last
    reason: str


def compare(objective: Objective, entries: list[Entry], empty: Scores | None) -> Verdict:
    """The simplest candidate whose score is within the noise of the lowest."""
    lowest = min(entries, key=lambda one: one.score)
    errors = [
        0 if one is lowest else difference_se(objective, one.best, lowest.best) for one in entries
    ]
    if empty is not None:
        errors.append(gain_se(objective, empty, lowest.best))
        if not beats_empty(objective, empty, lowest.best):
            return Verdict(
                -1, errors, "No model scores better than the empty one beyond the noise."
            )

    def complexity(k: int) -> tuple[float, bool, bool, float]:
        penalty = entries[k].scan.procedure.penalty
        mixes = penalty.selects and penalty.has_ridge
        return penalty.concavity, mixes, not penalty.selects, entries[k].score

    bar = lowest.score + 1e-12 * abs(lowest.score)
    close = [k for k, one in enumerate(entries) if one.score <= bar + CLOSE * errors[k]]
    winner = min(close, key=complexity)
    if len(entries) == 1:
        return Verdict(winner, errors, "")
    if entries[winner].score <= bar:
        return Verdict(winner, errors, "It has the best score.")
    concavities = complexity(winner)[0], lowest.scan.procedure.penalty.concavity
    merit = (
        "simpler"
        if concavities[0] == concavities[1]
        else "less concave"
        if concavities[0]
        else "convex"
    )
    return Verdict(
        winner, errors, f"Its score is within the noise of the best, and its penalty is {merit}."
    )
