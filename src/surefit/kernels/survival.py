"""Sums over risk sets, in time linear in the rows.

Rows come by stratum and then from the latest time to the earliest, so a risk set is the rows so
far. Among the d events of a tie, Efron's rule leaves k / d of each out of the k-th risk set.

A row that enters late is at risk for only a run of the groups of equal time. Taking it out of a
running sum again could cancel every digit of those that stay, so such sums go through a segment
tree, which only adds.
"""

import math
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices, Numbers
from surefit.kernels.blas import add_scaled, copy
from surefit.kernels.compile import inner, kernel


class RiskSets(NamedTuple):
    order: Indices  # the rows of positive weight, sorted
    starts: Indices  # (groups + 1,) where each group of equal stratum and time begins in `order`
    opens: Flags  # (groups,) whether it is the first of its stratum
    died: Indices  # (n,) how many events each row stands for
    efron: bool
    ends: Indices  # for each of `order`, the first group before its entry; empty if none is late


def risk_sets(
    times: Floats, died: Numbers, strata: Indices, weights: Floats, efron: bool = True,
    entries: Floats | None = None,
) -> RiskSets:  # fmt: skip
    """A row is at risk after its entry, and up to its time."""
    counted = np.flatnonzero(weights)
    order = counted[np.lexsort([-times[counted], strata[counted]])]
    new_stratum = np.diff(strata[order], prepend=-1) != 0
    starts = np.flatnonzero(new_stratum | (np.diff(times[order], prepend=np.inf) != 0))
    ends = np.empty(0, np.intp)
    if entries is not None:  # complex numbers sort by their real part first
        groups = (strata - 1j * times)[order[starts]]
        ends = np.searchsorted(groups, (strata - 1j * entries)[order])
    opens, starts = new_stratum[starts], np.append(starts, len(order))
    return RiskSets(order, starts, opens, died.astype(np.intp), efron, ends)


@inner
def _join(out: Floats, values: Floats, is_largest: bool) -> None:
    for j in range(len(out)):
        out[j] = max(out[j], values[j]) if is_largest else out[j] + values[j]


@kernel
def _spread_runs(sets: RiskSets, values: Floats, is_largest: bool, tree: Floats) -> None:
    count = len(sets.opens)
    for group in range(count):
        for place in range(sets.starts[group], sets.starts[group + 1]):
            low, high, own = count + group + 1, count + sets.ends[place], values[sets.order[place]]
            while low < high:
                if low & 1:
                    _join(tree[low], own, is_largest)
                if high & 1:
                    _join(tree[high - 1], own, is_largest)
                low, high = (low + 1) >> 1, high >> 1
    for node in range(2, 2 * count):
        _join(tree[node], tree[node >> 1], is_largest)


def outlasting(sets: RiskSets, values: Floats, is_largest: bool = False) -> Floats:
    """(groups, K) the sum or the largest of `values`, (n, K), over the rows at risk whose time is
    later. It is empty if no row enters late, since a running sum then serves."""
    count = len(sets.opens) * bool(len(sets.ends))
    tree = np.full((2 * count, values.shape[1]), -np.inf if is_largest else 0.0)
    if count:
        _spread_runs(sets, np.ascontiguousarray(values), is_largest, tree)
    return tree[count:]


@inner
def _accrue_runs(sets: RiskSets, tree: Floats, out: Floats) -> None:
    """Add to each row of `out` the leaves of `tree` that it outlasts."""
    count = len(sets.opens)
    for node in range(count - 1, 0, -1):
        for j in range(tree.shape[1]):
            tree[node, j] = tree[2 * node, j] + tree[2 * node + 1, j]
    for group in range(count):
        for place in range(sets.starts[group], sets.starts[group + 1]):
            low, high, own = count + group + 1, count + sets.ends[place], out[sets.order[place]]
            while low < high:
                if low & 1:
                    _join(own, tree[low], False)
                if high & 1:
                    _join(own, tree[high - 1], False)
                low, high = (low + 1) >> 1, high >> 1


@kernel
def sum_hazards(
    sets: RiskSets, risks: Floats, others: Floats, marks: Floats, tree: Floats, totals: Floats,
    expected: Floats, scratch: Floats,
) -> None:  # fmt: skip
    """For K fits side by side, whose `risks` are (n, K). A tie shares its marks evenly.

    `others` is from `outlasting`. The rows of `tree` after that many get each group's rise in the
    cumulative hazard; `totals`, (events, K), the total of each event's risk set; and `expected`,
    (n, K), each row's risk times the hazard that it accrues. `scratch` is (3, K).
    """
    order, starts, lanes = sets.order, sets.starts, range(risks.shape[1])
    at_risk, dying, spared, event = scratch[0], scratch[1], scratch[2], 0
    steps, is_late = tree[len(others) :], len(others) > 0
    for group in range(len(steps)):
        step, deaths, mark, opens = steps[group], 0, 0.0, sets.opens[group]
        for j in lanes:
            at_risk[j] = 0.0 if opens else at_risk[j] + dying[j]
            dying[j] = spared[j] = step[j] = 0.0
        if is_late:
            copy(at_risk, others[group], len(step))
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
    if is_late:
        _accrue_runs(sets, tree, expected)
    hazard = at_risk
    for group in range(len(steps) - 1, -1, -1):
        step, closes = steps[group], is_late or group + 1 == len(steps) or sets.opens[group + 1]
        for j in lanes:
            hazard[j] = step[j] + (0.0 if closes else hazard[j])
        for place in range(starts[group], starts[group + 1]):
            out, risk = expected[order[place]], risks[order[place]]
            for j in lanes:
                out[j] = risk[j] * (hazard[j] + out[j])


@kernel
def risk_set_means(
    sets: RiskSets, risks: Floats, others: Floats, marks: Floats, rows: Floats, sums: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """For each event, the risk-weighted mean of `rows`, (n, m), times the root of its mark.

    `others` is from `outlasting`, of the risks times `rows` and then the risks. `sums` is (2, m)
    scratch.
    """
    order, starts, staying, leaving = sets.order, sets.starts, sums[0], sums[1]
    event, at_risk = 0, 0.0
    for group in range(len(sets.opens)):
        at_risk = 0.0 if sets.opens[group] else at_risk
        for j in range(len(staying)):
            staying[j] = 0.0 if sets.opens[group] else staying[j] + leaving[j]
            leaving[j] = 0.0
        if len(others):
            copy(staying, others[group], len(staying))
            at_risk = others[group, len(staying)]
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
def hessian_trace(sets: RiskSets, risks: Floats, others: Floats, marks: Floats) -> float:
    """In the observations' eta: an event adds 1 less its risk set's squared shares.

    `risks` is (n, 2): each row's total risk, and the total of its observations' squared risks.
    `others` is from `outlasting`, of those.
    """
    total = at_risk = squares = 0.0
    for group in range(len(sets.opens)):
        at_risk, squares = (0.0, 0.0) if sets.opens[group] else (at_risk, squares)
        if len(others):
            at_risk, squares = others[group, 0], others[group, 1]
        deaths, mark, dying, dying_squares = 0, 0.0, 0.0, 0.0
        for i in sets.order[sets.starts[group] : sets.starts[group + 1]]:
            if sets.died[i]:
                deaths, mark = deaths + sets.died[i], mark + marks[i]
                dying, dying_squares = dying + risks[i, 0], dying_squares + risks[i, 1]
            else:
                at_risk, squares = at_risk + risks[i, 0], squares + risks[i, 1]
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
    sets: RiskSets, ranks: Indices, weights: Floats, leavers: Indices, ends: Indices, tree: Floats
) -> tuple[float, float]:
    """The weight of pairs in which the row that fails first has the higher rank, ties counting a
    half; and of all pairs whose order of failing is known. The rows `leavers` are no longer at
    risk from the groups `ends` on, which rise. `tree` is n + 2 zeros."""
    order, starts = sets.order, sets.starts
    agreeing = known = at_risk = 0.0
    gone = 0
    for group in range(len(sets.opens)):
        members = order[starts[group] : starts[group + 1]]
        while ends[gone] <= group:
            _add_rank(tree, ranks[leavers[gone]], -weights[leavers[gone]])
            at_risk = at_risk - weights[leavers[gone]] if gone + 1 < starts[group] else 0.0
            gone += 1
        for dead in (False, True):  # those censored at a time outlast those who die at it
            for i in members:
                if dead and sets.died[i] and at_risk > 0:
                    around = _add_rank(tree, ranks[i], 0.0) + _add_rank(tree, ranks[i] + 1, 0.0)
                    agreeing += weights[i] * around / 2
                    known += weights[i] * at_risk
            for i in members:
                if (sets.died[i] > 0) == dead:
                    _add_rank(tree, ranks[i], weights[i])
                    at_risk += weights[i]
    return agreeing, known
