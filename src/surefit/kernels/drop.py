"""Leave a local minimum by dropping a predictor that the others can stand in for.

A coefficient on the penalty's plateau pays the full price and feels no pull towards zero, so
descent keeps it even after later arrivals have made it redundant. Where the objective is convex on
the active columns, no drop gains anything.
"""

from surefit.arrays import Floats
from surefit.kernels.active_set import BEND, RIDGE, ActiveSet
from surefit.kernels.compile import inner
from surefit.kernels.inverse import SIZE, diagonal_entry, read_column
from surefit.kernels.penalty import HEIGHT, START, Terms, derivative, value
from surefit.kernels.storage import GramBlock

# A gain below this share of the plateau's height may be rounding, and could be taken for ever.
LEAST_GAIN = 1e-4


@inner
def _gain(active_set: ActiveSet, terms: Terms, coef: Floats, slot: int) -> float:
    """The objective's fall if `slot` goes to zero and the other members follow at least cost.

    That move is left in `direction`. On the active set it costs b^2 / (2 H^-1[slot, slot]); each
    member then adds what its true penalty exceeds the active set's quadratic by.
    """
    moves, dropped = active_set.direction, coef[active_set.members[slot]]
    read_column(active_set.inverse, slot, moves)
    scale = -dropped / moves[slot]
    gain = 0.5 * scale * dropped
    for other in range(active_set.inverse.counts[SIZE]):
        j = active_set.members[other]
        move = moves[other] = -dropped if other == slot else scale * moves[other]
        if not terms.lower[j] <= coef[j] + move <= terms.upper[j]:
            return 0.0
        l1, l2 = terms.l1[j], terms.l2[j]
        slope = derivative(terms.pieces, coef[j], l1, l2)
        bend = active_set.slots[BEND, other] + active_set.slots[RIDGE, other]
        gain += value(terms.pieces, coef[j], l1, l2) + move * (slope + 0.5 * bend * move)
        gain -= value(terms.pieces, coef[j] + move, l1, l2)
    return float(gain)


def drop(block: GramBlock, terms: Terms, coef: Floats) -> bool:
    """From the minimum of an active set, make the drop that gains most. Return whether there was
    one."""
    active_set = block.active_set
    size = active_set.inverse.counts[SIZE]
    best, most = -1, 0.0
    for slot in range(size):
        j = active_set.members[slot]
        plateau = terms.pieces[-1, HEIGHT] * terms.l1[j] ** 2
        is_high = abs(coef[j]) >= terms.pieces[-1, START] * terms.l1[j]
        if is_high and coef[j] ** 2 < 2 * plateau * diagonal_entry(active_set.inverse, slot):
            gain = _gain(active_set, terms, coef, slot)
            if gain > max(most, LEAST_GAIN * plateau):
                best, most = slot, gain
    if best >= 0:
        _gain(active_set, terms, coef, best)
        for slot in range(size):
            coef[active_set.members[slot]] += active_set.direction[slot]
    return best >= 0
