"""Solve a run of lambdas on one working set, each from the solution before it."""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.kernels.active_newton import active_newton
from surefit.kernels.active_set import clear, is_free
from surefit.kernels.blas import copy, dot
from surefit.kernels.compile import by_storage, inner, kernel
from surefit.kernels.descent import descend
from surefit.kernels.drop import drop
from surefit.kernels.extrapolate import iterate
from surefit.kernels.penalty import Terms, minimizer, total_penalty, violation
from surefit.kernels.storage import Block, GramBlock, SparseBlock, refresh

# About a fifth of a second of multiplications. Then the kernel returns, and Ctrl-C is heard.
WORK_PER_CALL = 1e9
# Rounds that got nowhere even with a fresh inverse: rounding is all that is left to fight.
MOST_SETBACKS = 8
# The objective is a sum of terms of both signs, and is known to about this share of them.
OBJECTIVE_ROUNDING = 1e-11

ROUNDS, SETBACKS = range(2)


class Search(NamedTuple):
    """Where the search stands among m coordinates. It can be resumed at any return."""

    coef: Floats  # (m,)
    saved: Floats  # (m,) scratch
    excess: Floats  # (m,) scratch
    order: Indices  # (m,) scratch
    effort: Indices  # (2,) ROUNDS and SETBACKS at the current lambda
    patience: int  # the most rounds for one lambda


class Run(NamedTuple):
    """L lambdas, and room for their solutions."""

    lambdas: Floats  # (L,)
    targets: Floats  # (L,) the violation to get below
    linear: Floats  # (L, m) if each has a linear term of its own, and starts from its `coef`
    coef: Floats  # (L, m)
    violations: Floats  # (L,)
    losses: Floats  # (L,) b'Gb / 2 - linear'b
    ranks: Indices  # (L,) of the free columns, or -1 if unknown


def _forget_inverse(block: GramBlock) -> None:
    clear(block.active_set)


def _forget_nothing(block: SparseBlock) -> None:
    pass


def _drop_nothing(block: SparseBlock, terms: Terms, coef: Floats) -> bool:
    return False


_drop = by_storage({GramBlock: drop, SparseBlock: _drop_nothing})
_settle = by_storage({GramBlock: active_newton, SparseBlock: iterate})
forget = by_storage({GramBlock: _forget_inverse, SparseBlock: _forget_nothing})


@inner
def _loss(block: Block, coef: Floats) -> float:
    return -0.5 * (dot(block.linear, coef, len(coef)) + dot(block.gradient, coef, len(coef)))


@inner
def _certify(
    block: Block, terms: Terms, search: Search, lam: float, target: float, settled: bool
) -> tuple[float, int]:
    """Return the largest violation, and list in `order`, worst first, what descent should move.

    Free coordinates are left to the active-set Newton step if it is `settled`. A coordinate whose
    own problem is not convex is listed whenever its global minimum lies elsewhere.
    """
    coef, order, excess = search.coef, search.order, search.excess
    worst, count = 0.0, 0
    for j in range(len(coef)):
        gradient, diagonal = block.gradient[j], block.diagonal[j]
        if coef[j] == 0 and abs(gradient) <= terms.entry_thresholds[j] * lam:
            continue
        distance = violation(terms, j, coef[j], gradient)
        worst = max(worst, distance)
        if settled and is_free(terms, j, coef[j]):
            distance = 0.0
        if terms.leaps and diagonal + terms.l2[j] <= terms.concavity:
            jump = abs(minimizer(terms, j, coef[j], gradient, diagonal) - coef[j])
            distance = max(distance, jump * diagonal if jump > terms.l1[j] else 0.0)
        if distance > target:
            place = count
            while settled and place > 0 and excess[place - 1] < distance - 0.001 * target:
                order[place], excess[place] = order[place - 1], excess[place - 1]
                place -= 1
            order[place], excess[place] = j, distance
            count += 1
    return worst, count


@inner
def _set_lambda(terms: Terms, lam: float) -> None:
    for j in range(len(terms.l1)):
        terms.l1[j] = lam * terms.l1_ratio * terms.factors[j]
        terms.l2[j] = lam * (1 - terms.l1_ratio) * terms.factors[j] + terms.priors[j]


@inner
def assess(terms: Terms, lam: float, coef: Floats, gradient: Floats) -> tuple[float, float]:
    """The penalty, and the largest violation."""
    _set_lambda(terms, lam)
    worst = 0.0
    for j in range(len(coef)):
        worst = max(worst, violation(terms, j, coef[j], gradient[j]))
    return total_penalty(terms, coef), worst


@kernel
def assess_points(
    terms: Terms, lambdas: Floats, coef: Floats, gradients: Floats, out: Floats
) -> None:
    """The same for each row of `coef`, into the two rows of `out`."""
    for k in range(len(lambdas)):
        out[0, k], out[1, k] = assess(terms, lambdas[k], coef[k], gradients[k])


@kernel
def solve_block(block: Block, terms: Terms, search: Search, run: Run, first: int) -> int:
    """Solve run.lambdas[first:], and return the index reached when the work allowed is done."""
    coef, effort = search.coef, search.effort
    size = len(coef)
    work = 0.0
    refresh(block, coef)
    for index in range(first, len(run.lambdas)):
        lam, target = run.lambdas[index], run.targets[index]
        _set_lambda(terms, lam)
        if len(run.linear) and effort[ROUNDS] == 0:
            copy(block.linear, run.linear[index], size)
            copy(coef, run.coef[index], size)
            refresh(block, coef)
        objective = _loss(block, coef) + total_penalty(terms, coef)
        last_worst = np.inf
        while True:
            if work > WORK_PER_CALL:
                return index
            copy(search.saved, coef, size)
            rank, spent = _settle(block, terms, coef, search.order, target)
            work += spent
            refresh(block, coef)
            loss = _loss(block, coef)
            reached = loss + total_penalty(terms, coef)
            failed = not reached <= objective + OBJECTIVE_ROUNDING * abs(loss)
            if failed:  # the inverse has lost its accuracy
                copy(coef, search.saved, size)
                refresh(block, coef)
                loss, reached, rank = _loss(block, coef), objective, -1
            objective = reached
            worst, count = _certify(block, terms, search, lam, target, rank >= 0)
            if count == 0 and worst <= target:
                may_drop = terms.leaps and terms.concavity > 0 and rank > 0
                if may_drop and effort[ROUNDS] < search.patience // 2 and _drop(block, terms, coef):
                    effort[ROUNDS] += 1
                    refresh(block, coef)
                    continue
                break
            if failed or (count == 0 and worst > 0.5 * last_worst):
                forget(block)
                effort[SETBACKS] += 1
            last_worst = worst if count == 0 else np.inf
            effort[ROUNDS] += 1
            if effort[ROUNDS] > search.patience or effort[SETBACKS] > MOST_SETBACKS:
                break
            descend(block, terms, coef, search.order, count, 0.5 * target)
        effort[ROUNDS] = effort[SETBACKS] = 0
        copy(run.coef[index], coef, size)
        run.violations[index], run.losses[index], run.ranks[index] = worst, loss, rank
    return len(run.lambdas)
