"""The active set of the objective that the coefficients are on: who is free, and on which piece.

On an active set the objective is a quadratic with Hessian H = G + D. Its *members* are free
coordinates among which H is positive definite; each has a slot in the arrays here and in the
inverse of H.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.kernels.blas import add_scaled, dot
from surefit.kernels.compile import inner
from surefit.kernels.inverse import (
    DELAY,
    PENDING,
    SIZE,
    Inverse,
    add_outer,
    empty_inverse,
    make_room,
    overwrite_with_last,
    read_column,
)
from surefit.kernels.penalty import CURVATURE, END, START, Terms, piece_at

# Curvature below this share of a column's own is rounding: the column depends on the members.
FLAT = 1e-11

# Rows of ActiveSet.slots. PULL is the downhill gradient of the whole objective, STEP is H^-1 PULL,
# LOW and HIGH bound the piece, and BEND + RIDGE is the entry of D that the inverse holds.
PULL, STEP, LOW, HIGH, BEND, RIDGE = range(6)


class ActiveSet(NamedTuple):
    inverse: Inverse
    members: Indices  # (capacity,) the coordinate in each slot
    slots: Floats  # (6, capacity)
    direction: Floats  # (capacity,) scratch
    crosses: Floats  # (DELAY, capacity) scratch: rows of G among the members
    products: Floats  # (DELAY, capacity) scratch: those rows times the inverse
    debt: Floats  # (1,) work spent on refining since the ridge in the inverse was right


def empty_active_set(capacity: int) -> ActiveSet:
    capacity = capacity // 16 * 16 + 24  # rows that are no multiple of 16 spread over cache sets
    crosses, products = np.empty((2, DELAY, capacity))
    return ActiveSet(
        empty_inverse(capacity),
        np.empty(capacity, np.intp),
        np.zeros((6, capacity)),
        np.empty(capacity),
        crosses,
        products,
        np.zeros(1),
    )


def enlarged(active_set: ActiveSet, capacity: int) -> ActiveSet:
    """The same active set with room for `capacity` members."""
    size = active_set.inverse.counts[SIZE]
    larger = empty_active_set(capacity)
    larger.inverse.counts[:] = active_set.inverse.counts
    larger.inverse.base[:size, :size] = active_set.inverse.base[:size, :size]
    larger.inverse.vectors[:, :size] = active_set.inverse.vectors[:, :size]
    larger.inverse.scaled[:, :size] = active_set.inverse.scaled[:, :size]
    larger.members[:size] = active_set.members[:size]
    larger.slots[:, :size] = active_set.slots[:, :size]
    return larger


@inner
def clear(active_set: ActiveSet) -> None:
    active_set.inverse.counts[SIZE] = active_set.inverse.counts[PENDING] = 0
    active_set.debt[0] = 0.0


@inner
def is_free(terms: Terms, j: int, coef: float) -> bool:
    return bool(coef != 0 and terms.lower[j] < coef < terms.upper[j])


@inner
def seat(active_set: ActiveSet, terms: Terms, slot: int, coef: float, heading: float) -> float:
    """Record the ends of the piece that a slot's coordinate is on, and return its curvature.

    On a knot, that is the piece which `heading` leads into.
    """
    j = active_set.members[slot]
    pieces, level = terms.pieces, terms.l1[j]
    low, high, bend = terms.lower[j], terms.upper[j], 0.0
    if level > 0:
        piece = piece_at(pieces, abs(coef), level)
        if heading * coef > 0 and abs(coef) == pieces[piece, END] * level:
            piece += 1
        near, far = pieces[piece, START] * level, pieces[piece, END] * level
        low, high = (near, min(far, high)) if coef > 0 else (max(-far, low), -near)
        bend = pieces[piece, CURVATURE]
    active_set.slots[LOW, slot], active_set.slots[HIGH, slot] = low, high
    return bend


@inner
def change_inverse(active_set: ActiveSet, weight: float) -> None:
    """Add weight * outer(direction, direction) to the inverse, and keep the Newton step true."""
    size = active_set.inverse.counts[SIZE]
    make_room(active_set.inverse, 1)
    add_outer(active_set.inverse, active_set.direction, weight)
    along = dot(active_set.direction, active_set.slots[PULL], size)
    add_scaled(active_set.slots[STEP], weight * along, active_set.direction, size)


@inner
def reseat(active_set: ActiveSet, terms: Terms, slot: int, coef: float, heading: float) -> bool:
    """Follow a member onto the piece it is now on. Return whether it is still a member.

    It leaves if it is no longer free, or if H would cease to be positive definite.
    """
    free = is_free(terms, active_set.members[slot], coef)
    change = (
        seat(active_set, terms, slot, coef, heading) - active_set.slots[BEND, slot] if free else 0.0
    )
    if free and change == 0:
        return True
    read_column(active_set.inverse, slot, active_set.direction)
    own = active_set.direction[slot]
    stays = free and 1 + change * own > FLAT * own * terms.concavity
    change_inverse(active_set, -change / (1 + change * own) if stays else -1 / own)
    if stays:
        active_set.slots[BEND, slot] += change
        return True
    last = active_set.inverse.counts[SIZE] - 1
    overwrite_with_last(active_set.inverse, slot)
    active_set.members[slot] = active_set.members[last]
    for row in range(len(active_set.slots)):
        active_set.slots[row, slot] = active_set.slots[row, last]
    return False


@inner
def advance(
    active_set: ActiveSet, coef: Floats, direction: Floats, size: int, limit: float
) -> tuple[float, int]:
    """Move the first `size` slots by `limit` times `direction`, or up to the first end of a piece.

    Return how far they went, and the slot that stopped them or -1.
    """
    low, high, members = active_set.slots[LOW], active_set.slots[HIGH], active_set.members
    length, stopper = limit, -1
    for slot in range(size):
        room = (high[slot] if direction[slot] > 0 else low[slot]) - coef[members[slot]]
        if abs(room) < length * abs(direction[slot]):
            length, stopper = abs(room / direction[slot]), slot
    for slot in range(size):
        moved = coef[members[slot]] + length * direction[slot]
        coef[members[slot]] = min(max(moved, low[slot]), high[slot])
    if stopper >= 0:
        coef[members[stopper]] = high[stopper] if direction[stopper] > 0 else low[stopper]
    return length, stopper
