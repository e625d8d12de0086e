"""Block descent: a quadratic loss, plus a penalty on the norm of each group of coefficients.

The loss is the sum over r outputs of b'Gb / 2 - linear'b, and the coefficients are (r, m). A group
is a run of columns, in all outputs at once.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.kernels.anderson import History, mix
from surefit.kernels.blas import copy, dot, subtract_rows
from surefit.kernels.compile import inner, kernel
from surefit.kernels.penalty import derivative, threshold, value

# A group at zero stays there unless its violation is this share of the goal: less may be rounding.
LEAST_ENTRY = 0.1
# Each group's bound on the curvature exceeds the concavity by this factor, so that no update jumps.
CONVEX_MARGIN = 1.05
# Primes, each of which scrambles the order of one sweep in a round. Where the columns share a
# factor, any single order converges several times more slowly.
STRIDES = (100_003, 611_953, 1_299_709)


class GroupTerms(NamedTuple):
    """The penalty on each of g groups."""

    pieces: Floats
    concavity: float
    l1_ratio: float
    starts: Indices  # (g + 1,)
    weights: Floats  # (g,) which multiply lambda
    within: Floats  # (g,) the same for a lasso on each of its coefficients


class Descent(NamedTuple):
    """The kernel's arrays. A state is the coefficients and then the downhill gradient, flat."""

    state: Floats  # (2, r, m)
    plain: Floats  # (1, 2 r m) the state after a sweep
    mixed: Floats  # (1, 2 r m) before it, and then extrapolated
    change: Floats  # (1, 2 r m)
    counted: Floats  # (1, 2 r m) 1 for a coefficient, and 0 for a gradient
    bounds: Floats  # (g,) on the largest eigenvalue of each group's block of G
    history: History
    only: Indices  # [0]
    scratch: Indices  # (m,)


@inner
def _norm(values: Floats, first: int, last: int) -> float:
    total = 0.0
    for k in range(len(values)):
        for j in range(first, last):
            total += values[k, j] * values[k, j]
    return float(np.sqrt(total))


@inner
def _soft(z: float, cut: float) -> float:
    return z - min(max(z, -cut), cut)


@kernel
def assess(terms: GroupTerms, lam: float, coef: Floats, gradient: Floats) -> tuple[float, float]:
    """The penalty, and the largest distance from a group's gradient to its subdifferential."""
    penalty = worst = 0.0
    for group in range(len(terms.weights)):
        first, last = terms.starts[group], terms.starts[group + 1]
        level, size = lam * terms.weights[group], _norm(coef, first, last)
        l1, l2 = level * terms.l1_ratio, level * (1 - terms.l1_ratio)
        pull, total, cut = 0.0, 0.0, lam * terms.l1_ratio * terms.within[group]
        if size != 0:
            penalty += value(terms.pieces, size, l1, l2)
            pull = derivative(terms.pieces, size, l1, l2) / size
        for k in range(len(coef)):
            for j in range(first, last):
                own = coef[k, j]
                if own == 0:
                    total += _soft(gradient[k, j], cut) ** 2
                else:
                    penalty += cut * abs(own)
                    total += (gradient[k, j] - pull * own - (cut if own > 0 else -cut)) ** 2
        distance = np.sqrt(total) - (l1 if size == 0 else 0.0)
        worst = max(worst, distance) if distance == distance else np.inf
    return penalty, worst


@inner
def _bound_curvatures(gram: Floats, terms: GroupTerms, bounds: Floats) -> None:
    """By Gershgorin's circles, which are exact for an orthonormal group."""
    for group in range(len(bounds)):
        first, last = terms.starts[group], terms.starts[group + 1]
        bound = max(CONVEX_MARGIN * terms.concavity, 1e-100)
        for j in range(first, last):
            total = 0.0
            for i in range(first, last):
                total += abs(gram[j, i])
            bound = max(bound, total)
        bounds[group] = bound


@inner
def _refresh(gram: Floats, linear: Floats, state: Floats, scratch: Indices) -> None:
    for k in range(len(linear)):
        copy(state[1, k], linear[k], linear.shape[1])
        subtract_rows(state[1, k], 1.0, state[0, k], gram, scratch)


@inner
def _sweep(
    gram: Floats, terms: GroupTerms, lam: float, goal: float, work: Descent, stride: int
) -> None:
    """Minimize over each group in turn, with its block of G replaced by its bound."""
    coef, gradient, steps = work.state[0], work.state[1], work.change[0]
    for turn in range(len(terms.weights)):
        group = turn * stride % len(terms.weights)
        first, last, bound = terms.starts[group], terms.starts[group + 1], work.bounds[group]
        level = lam * terms.weights[group]
        l1, l2, pull, count = level * terms.l1_ratio, level * (1 - terms.l1_ratio), 0.0, 0
        cut = lam * terms.l1_ratio * terms.within[group]
        for k in range(len(coef)):
            for j in range(first, last):
                steps[count] = _soft(gradient[k, j] + bound * coef[k, j], cut)
                pull += steps[count] * steps[count]
                count += 1
        pull, count = np.sqrt(pull), 0
        if pull <= l1 + LEAST_ENTRY * goal and _norm(coef, first, last) == 0:
            continue
        size = threshold(terms.pieces, terms.concavity, pull, bound + l2, l1, np.inf)
        shrinkage = size / pull if size > 0 else 0.0
        for k in range(len(coef)):
            for j in range(first, last):
                new = shrinkage * steps[count]
                steps[count], coef[k, j] = new - coef[k, j], new
                count += 1
            changes = steps[count - (last - first) : count]
            subtract_rows(gradient[k], 1.0, changes, gram[first:last], work.scratch)


@inner
def _objective(linear: Floats, terms: GroupTerms, lam: float, state: Floats) -> tuple[float, float]:
    """And the violation."""
    total, worst = assess(terms, lam, state[0], state[1])
    for k in range(len(linear)):
        coef, size = state[0, k], linear.shape[1]
        total -= (dot(coef, linear[k], size) + dot(coef, state[1, k], size)) / 2
    return total, worst


@kernel
def descend(
    gram: Floats, linear: Floats, terms: GroupTerms, lam: float, goal: float, sweeps: int,
    work: Descent, flat: Floats,
) -> float:  # fmt: skip
    """Sweep from `work.state[0]`, of which `flat` is a view, with Anderson's extrapolation wherever
    that descends. Returns the violation, from a gradient that is formed afresh."""
    state, size = work.state, len(flat)
    _bound_curvatures(gram, terms, work.bounds)
    _refresh(gram, linear, state, work.scratch)
    work.history.counts[0] = -1
    for _ in range(1 + sweeps // len(STRIDES)):
        copy(work.mixed[0], flat, size)
        for stride in STRIDES:
            _sweep(gram, terms, lam, goal, work, stride)
            reached, worst = _objective(linear, terms, lam, state)
            if worst <= goal:
                break
        if worst <= goal:
            break
        for i in range(size):
            work.plain[0, i], work.change[0, i] = flat[i], flat[i] - work.mixed[0, i]
        mix(work.history, work.only, work.mixed, work.change, work.counted)
        copy(flat, work.mixed[0], size)
        if not _objective(linear, terms, lam, state)[0] <= reached + 1e-15 * abs(reached):
            copy(flat, work.plain[0], size)
            work.history.counts[0] = -1
    else:
        copy(flat, work.plain[0], size)  # only a sweep leaves exact zeros
    _refresh(gram, linear, state, work.scratch)
    return assess(terms, lam, state[0], state[1])[1]
