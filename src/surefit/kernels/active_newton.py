"""The active-set Newton step: go to the minimum of the active set that descent has found.

Take the Newton step as far as the first end of a piece, update the active set, and go on. Where a
free coordinate would make the Hessian indefinite or singular, there is a direction without upward
curvature: slide down it to the end of a piece. Every move lowers the objective.
"""

from surefit.arrays import Floats, Indices
from surefit.kernels.active_set import (
    BEND,
    FLAT,
    HIGH,
    LOW,
    PULL,
    RIDGE,
    STEP,
    advance,
    change_inverse,
    clear,
    is_free,
    reseat,
    seat,
)
from surefit.kernels.blas import copy, dot, multiply
from surefit.kernels.compile import inner
from surefit.kernels.inverse import DELAY, SIZE, add_pending_product, append_zeros, make_room
from surefit.kernels.penalty import Terms, derivative
from surefit.kernels.storage import GramBlock

# Up to this many members, inverting afresh costs less than refining with an outdated ridge.
CHEAP_TO_INVERT = 48
# One call admits no more, so that the kernel returns often enough for Ctrl-C.
MOST_ADMITTED = 512


@inner
def _catch_up(block: GramBlock, terms: Terms, coef: Floats) -> None:
    """Bring the active set in line with the coefficients and lambda, and find its Newton step.

    The ridge in D shrinks with lambda. An inverse that holds a larger ridge still gives steps that
    descend, only shorter, so it is kept until the extra steps have cost as much as a new one.
    """
    active_set = block.active_set
    size = active_set.inverse.counts[SIZE]
    stale = unsafe = False
    for slot in range(size):
        stale |= active_set.slots[RIDGE, slot] != terms.l2[active_set.members[slot]]
        unsafe |= active_set.slots[RIDGE, slot] < terms.l2[active_set.members[slot]]
    active_set.debt[0] += stale * (size + len(coef))
    if unsafe or (stale and (size <= CHEAP_TO_INVERT or 4 * active_set.debt[0] > size * size)):
        clear(active_set)
    for slot in range(active_set.inverse.counts[SIZE] - 1, -1, -1):
        j = active_set.members[slot]
        reseat(active_set, terms, slot, coef[j], block.heading[j])
    size = active_set.inverse.counts[SIZE]
    pull = active_set.slots[PULL]
    for slot in range(size):
        j = active_set.members[slot]
        pull[slot] = block.gradient[j] - derivative(terms.pieces, coef[j], terms.l1[j], terms.l2[j])
    copy(active_set.crosses[0], pull, size)
    multiply(active_set.crosses, active_set.inverse.base, active_set.products, min(size, 1), size)
    copy(active_set.slots[STEP], active_set.products[0], size)
    add_pending_product(active_set.inverse, pull, active_set.slots[STEP])


@inner
def _list_outsiders(block: GramBlock, terms: Terms, coef: Floats) -> int:
    """Put the free coordinates that are not members in `waiting`, and count them."""
    waiting, active_set = block.waiting, block.active_set
    for j in range(len(coef)):
        waiting[j] = coef[j] != 0
    for slot in range(active_set.inverse.counts[SIZE]):
        waiting[active_set.members[slot]] = 0
    count = 0
    for j in range(len(coef)):
        if waiting[j] and count < MOST_ADMITTED and is_free(terms, j, coef[j]):
            waiting[count] = j
            count += 1
    return count


@inner
def _prepare(block: GramBlock, first: int, count: int) -> None:
    """Multiply the rows of G for waiting[first:first + count] by the inverse's base, at once."""
    active_set = block.active_set
    size = active_set.inverse.counts[SIZE]
    make_room(active_set.inverse, count)
    for row in range(count):
        gram, cross = block.gram[block.waiting[first + row]], active_set.crosses[row]
        for slot in range(size):
            cross[slot] = gram[active_set.members[slot]]
        for slot in range(size, min(size + count, len(cross))):
            active_set.products[row, slot] = 0.0
    multiply(
        active_set.crosses, active_set.inverse.base, active_set.products, count if size else 0, size
    )


@inner
def _admit(block: GramBlock, terms: Terms, coef: Floats, j: int, row: int, prepared: int) -> float:
    """Make j a member if the Hessian stays positive definite; return the curvature that j adds.

    If not, j is left in the slot after the last, and `direction` moves it by 1 at the least cost.
    `row` is its place in the last `_prepare`, when there were `prepared` members.
    """
    active_set, gram = block.active_set, block.gram[j]
    size = active_set.inverse.counts[SIZE]
    cross, product = active_set.crosses[row], active_set.products[row]
    for slot in range(prepared, size):
        cross[slot] = gram[active_set.members[slot]]
    add_pending_product(active_set.inverse, cross, product)
    for slot in range(size):
        active_set.direction[slot] = -product[slot]
    active_set.direction[size], active_set.members[size] = 1.0, j
    bend = seat(active_set, terms, size, coef[j], block.heading[j])
    gradient = block.linear[j] - dot(gram, coef, len(coef))
    active_set.slots[PULL, size] = gradient - derivative(
        terms.pieces, coef[j], terms.l1[j], terms.l2[j]
    )
    active_set.slots[STEP, size], active_set.slots[BEND, size], active_set.slots[RIDGE, size] = (
        0.0,
        bend,
        terms.l2[j],
    )
    curvature = gram[j] + bend + terms.l2[j] - dot(cross, product, size)
    if curvature > FLAT * gram[j] and size + 1 < len(active_set.members):
        append_zeros(active_set.inverse)
        change_inverse(active_set, 1 / curvature)
    return float(curvature)


@inner
def _slide(block: GramBlock, coef: Floats, curvature: float, negligible: float) -> int:
    """Go down the direction of a coordinate that `_admit` refused. Return the slot that stops it.

    On level ground the coordinate is redundant, and goes towards zero.
    """
    active_set = block.active_set
    last = active_set.inverse.counts[SIZE]
    j = active_set.members[last]
    flat = FLAT * block.diagonal[j]
    pull = dot(active_set.direction, active_set.slots[PULL], last + 1)
    limit = abs(pull) / max(curvature, flat) if curvature > -flat else abs(coef[j]) / FLAT
    if abs(pull) <= negligible and curvature <= -flat:  # on a crest: go on the way it came
        pull = block.heading[j]
    elif abs(pull) <= negligible:
        pull, limit = -coef[j], 2 * abs(coef[j])
        active_set.slots[LOW if coef[j] > 0 else HIGH, last] = 0.0
    if pull < 0:
        for slot in range(last + 1):
            active_set.direction[slot] = -active_set.direction[slot]
    return advance(active_set, coef, active_set.direction, last + 1, limit)[1]


def active_newton(
    block: GramBlock, terms: Terms, coef: Floats, order: Indices, target: float
) -> tuple[int, float]:
    """Minimize over the free coordinates. Return their rank (-1 if unknown) and the work done."""
    active_set, waiting = block.active_set, block.waiting
    counts = active_set.inverse.counts
    _catch_up(block, terms, coef)
    outsiders = _list_outsiders(block, terms, coef)
    refused = 0
    for first in range(0, outsiders, DELAY):
        count, prepared = min(DELAY, outsiders - first), counts[SIZE]
        _prepare(block, first, count)
        for row in range(count):
            j, size = waiting[first + row], counts[SIZE]
            _admit(block, terms, coef, j, row, prepared)
            if counts[SIZE] == size:
                waiting[refused] = j
                refused += 1

    complete = outsiders < MOST_ADMITTED
    at_minimum = False  # over the members. Sliding from anywhere else can cycle on a knot.
    events = 0
    for events in range(MOST_ADMITTED + 8 * min(counts[SIZE], MOST_ADMITTED)):  # noqa: B007
        size = counts[SIZE]
        if at_minimum:
            if not refused:
                break
            refused -= 1
            j = waiting[refused]
            if not is_free(terms, j, coef[j]):
                continue
            _prepare(block, refused, 1)
            curvature = _admit(block, terms, coef, j, 0, size)
            if counts[SIZE] > size:
                at_minimum = False
                continue
            stopper = _slide(block, coef, curvature, 0.1 * target)
            if stopper < 0:
                complete = False
                continue
            refused += 1
            heading = active_set.direction[stopper]
        else:
            length, stopper = advance(active_set, coef, active_set.slots[STEP], size, 1.0)
            heading = active_set.slots[STEP, stopper]
            for slot in range(size):
                active_set.slots[PULL, slot] *= 1 - length
                active_set.slots[STEP, slot] *= 1 - length
            at_minimum = stopper < 0
            if at_minimum:
                continue
        j = active_set.members[stopper]
        block.heading[j] = heading
        if stopper < size and not reseat(active_set, terms, stopper, coef[j], heading):
            waiting[refused] = j
            refused += 1
    else:
        complete = False
    size = counts[SIZE]
    return size if complete else -1, size * (len(coef) + size * (1 + (events + outsiders) / 4))
