"""Sums over risk sets, in time linear in the rows.

Rows come by stratum and then from the latest time to the earliest, so a risk set is the rows so
far. Among the d events of a tie, Efron's rule leaves k / d of each out of the k-th risk set.
"""

import math
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices, Numbers
from surefit.kernels.blas import add_scaled
from surefit.kernels.compile import inner, kernel


class RiskSets(NamedTuple):
    order: Indices  # the rows of positive weight, sorted
    starts: Indices  # (groups + 1,) where each group of equal stratum and time begins in `order`
    opens: Flags  # (groups,) whether it is the first of its stratum
    died: Indices  # (n,) how many events each row stands for
    efron: bool


def risk_sets(
    times: Floats, died: Numbers, strata: Indices, weights: Floats, efron: bool = True
) -> RiskSets:
    counted = np.flatnonzero(weights)
    order = counted[np.lexsort([-times[counted], strata[counted]])]
    new_stratum = np.diff(strata[order], prepend=-1) != 0
    starts = np.flatnonzero(new_stratum | (np.diff(times[order], prepend=np.inf) != 0))
    return RiskSets(
        order, np.append(starts, len(order)), new_stratum[starts], died.astype(np.intp), efron
    )


@kernel
def sum_hazards(
    sets: RiskSets, risks: Floats, marks: Floats, steps: Floats, totals: Floats, expected: Floats,
    scratch: Floats,
) -> None:  # fmt: skip
    """For K fits side by side, whose `risks` are (n, K). A tie shares its marks evenly.

    `steps`, (groups, K), gets each group's rise in the cumulative hazard; `totals`, (events, K),
    the total of each event's risk set; and `expected`, (n, K), each row's risk times its cumulative
    hazard. `scratch` is (3, K).
    """
    order, starts, lanes = sets.order, sets.starts, range(risks.shape[1])
    at_risk, dying, spared, event = scratch[0], scratch[1], scratch[2], 0
    for group in range(len(steps)):
        step, deaths, mark, opens = steps[group], 0, 0.0, sets.opens[group]
        for j in lanes:
            at_risk[j] = 0.0 if opens else at_risk[j] + dying[j]
            dying[j] = spared[j] = step[j] = 0.0
        for place in range(starts[group], starts[group + 1]):
            i = order[place]
            add_scaled(dying if sets.died[i] else at_risk, 1.0, risks[i], len(step))
            deaths, mark = deaths + sets.died[i], mark + (marks[i] if sets.died[i] else 0.0)
        for k in range(deaths):
            gone, share, total = k / deaths if sets.efron else 0.0, mark / deaths, totals[event]
            for j in lanes:
                total[j] = at_risk[j] + (1 - gone) * dying[j]
                step[j] += share / total[j]
                spared[j] += gone * share / total[j]
            event += 1
        for place in range(starts[group], starts[group + 1]):
            out, sign = expected[order[place]], -1.0 * (sets.died[order[place]] > 0)
            for j in lanes:
                out[j] = sign * spared[j]
    hazard = at_risk
    for group in range(len(steps) - 1, -1, -1):
        step, closes = steps[group], group + 1 == len(steps) or sets.opens[group + 1]
        for j in lanes:
            hazard[j] = step[j] + (0.0 if closes else hazard[j])
        for place in range(starts[group], starts[group + 1]):
            out, risk = expected[order[place]], risks[order[place]]
            for j in lanes:
                out[j] = risk[j] * (hazard[j] + out[j])


@kernel
def risk_set_means(
    sets: RiskSets, risks: Floats, marks: Floats, rows: Floats, sums: Floats, out: Floats
) -> None:
    """For each event, the risk-weighted mean of `rows`, (n, m), times the root of its mark.

    `sums` is (2, m) scratch.
    """
    order, starts, staying, leaving = sets.order, sets.starts, sums[0], sums[1]
    event, at_risk = 0, 0.0
    for group in range(len(sets.opens)):
        at_risk = 0.0 if sets.opens[group] else at_risk
        for j in range(len(staying)):
            staying[j] = 0.0 if sets.opens[group] else staying[j] + leaving[j]
            leaving[j] = 0.0
        deaths, mark, dying = 0, 0.0, 0.0
        for i in order[starts[group] : starts[group + 1]]:
            target, row, risk = leaving if sets.died[i] else staying, rows[i], risks[i]
            for j in range(len(row)):
                target[j] += risk * row[j]
            if sets.died[i]:
                deaths, mark, dying = deaths + sets.died[i], mark + marks[i], dying + risk
            else:
                at_risk += risk
        for k in range(deaths):
            kept = 1 - k / deaths if sets.efron else 1.0
            scale, mean = math.sqrt(mark / deaths) / (at_risk + kept * dying), out[event]
            for j in range(len(mean)):
                mean[j] = scale * (staying[j] + kept * leaving[j])
            event += 1
        at_risk += dying


@kernel
def hessian_trace(sets: RiskSets, risks: Floats, marks: Floats) -> float:
    """In the observations' eta: an event adds 1 less its risk set's squared shares.

    `risks` is (2, n): each row's total risk, and the total of its observations' squared risks.
    """
    total = at_risk = squares = 0.0
    for group in range(len(sets.opens)):
        at_risk, squares = (0.0, 0.0) if sets.opens[group] else (at_risk, squares)
        deaths, mark, dying, dying_squares = 0, 0.0, 0.0, 0.0
        for i in sets.order[sets.starts[group] : sets.starts[group + 1]]:
            if sets.died[i]:
                deaths, mark = deaths + sets.died[i], mark + marks[i]
                dying, dying_squares = dying + risks[0, i], dying_squares + risks[1, i]
            else:
                at_risk, squares = at_risk + risks[0, i], squares + risks[1, i]
        for k in range(deaths):
            kept = 1 - k / deaths if sets.efron else 1.0
            shares = (squares + kept**2 * dying_squares) / (at_risk + kept * dying) ** 2
            total += mark / deaths * (1 - shares)
        at_risk, squares = at_risk + dying, squares + dying_squares
    return total


@inner
def _add_rank(tree: Floats, rank: int, weight: float) -> float:
    """Add `weight` at `rank` in a Fenwick tree, and return the weight at lower ranks."""
    node = rank + 1
    while weight != 0 and node < len(tree):
        tree[node] += weight
        node += node & -node
    below = 0.0
    while rank > 0:
        below += tree[rank]
        rank -= rank & -rank
    return below


@kernel
def concordant_pairs(
    sets: RiskSets, ranks: Indices, weights: Floats, tree: Floats
) -> tuple[float, float]:
    """The weight of pairs in which the row that fails first has the higher rank, ties counting a
    half; and of all pairs whose order of failing is known. `tree` is n + 2 zeros."""
    order, starts = sets.order, sets.starts
    agreeing = known = outlasting = 0.0
    opened = 0
    for group in range(len(sets.opens)):
        members = order[starts[group] : starts[group + 1]]
        if sets.opens[group]:
            for i in order[opened : starts[group]]:
                _add_rank(tree, ranks[i], -weights[i])
            opened, outlasting = starts[group], 0.0
        for dead in (False, True):  # those censored at a time outlast those who die at it
            for i in members:
                if dead and sets.died[i]:
                    around = _add_rank(tree, ranks[i], 0.0) + _add_rank(tree, ranks[i] + 1, 0.0)
                    agreeing += weights[i] * around / 2
                    known += weights[i] * outlasting
            for i in members:
                if (sets.died[i] > 0) == dead:
                    _add_rank(tree, ranks[i], weights[i])
                    outlasting += weights[i]
    return agreeing, known
