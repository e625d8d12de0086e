"""Sweeps with conjugate steps between them: the stand-in for the active-set Newton step on large
sparse data.

After a sweep forward and one back, go to the active set's minimum on the plane of their change and
the whole step before. Both are known in the fitted values too, so that takes no pass over the
columns. On a fixed active set this is the conjugate gradient method, with the two sweeps as its
preconditioner.
"""

from surefit.arrays import Floats, Indices
from surefit.kernels.active_set import is_free
from surefit.kernels.blas import add_scaled, copy, dot
from surefit.kernels.compile import inner
from surefit.kernels.descent import descend
from surefit.kernels.penalty import CURVATURE, Terms, piece_at, total_penalty
from surefit.kernels.storage import SparseBlock, add_column

STEPS = 60  # between two certificates
FULL_EVERY = 6  # steps; the other sweeps leave out the coordinates at zero
# Steps are single sweeps at first, which cost less: up to this many, while they keep this pace.
PLAIN, SLOW_PACE = 12, 0.55
OBJECTIVE_ROUNDING = 1e-13  # a rise below this share of the objective is no reason to go back

# Rows of the block's `steps` and `fitted_steps`. KEPT is a point on the way.
CHANGE, EARLIER, KEPT = range(3)


@inner
def _product(left: Floats, right: Floats) -> float:
    """a'Gb, from the fitted values of a and b."""
    return float(dot(left, right, len(left) - 1) - left[-1] * right[-1])


@inner
def _objective(block: SparseBlock, terms: Terms, coef: Floats) -> float:
    loss = 0.5 * _product(block.fitted, block.fitted) - dot(block.linear, coef, len(coef))
    return float(loss + total_penalty(terms, coef))


@inner
def _lengths(block: SparseBlock, terms: Terms, coef: Floats) -> tuple[float, float]:
    """Confine the change d and the earlier step e to the active set; return how far to go along
    each.

    With H the Hessian, h its diagonal and b the backward sweep's change, from KEPT, the slope is
    b'hb along d and -d'He along e. Slopes taken from the gradient would drown in rounding.
    """
    change, earlier = block.steps[CHANGE], block.steps[EARLIER]
    slope = first = cross = second = 0.0
    for j in range(len(coef)):
        if is_free(terms, j, coef[j]):
            piece = piece_at(terms.pieces, abs(coef[j]), terms.l1[j])
            bend = terms.pieces[piece, CURVATURE] + terms.l2[j]
            slope += (block.diagonal[j] + bend) * (coef[j] - block.steps[KEPT, j]) ** 2
            first += bend * change[j] ** 2
            cross += bend * change[j] * earlier[j]
            second += bend * earlier[j] ** 2
        elif change[j] != 0 or earlier[j] != 0:
            for row in range(KEPT):
                add_column(block, j, -block.steps[row, j], block.fitted_steps[row])
                block.steps[row, j] = 0.0
    change, earlier = block.fitted_steps[CHANGE], block.fitted_steps[EARLIER]
    first += _product(change, change)
    cross += _product(change, earlier)
    second += _product(earlier, earlier)
    determinant = first * second - cross**2
    if first > 0 and second == 0:
        return slope / first, 0.0
    if first > 0 and determinant > 1e-8 * first * second:
        return (slope * second + cross**2) / determinant, -cross * (first + slope) / determinant
    return 1.0, 1.0  # the plane has no minimum: gather speed down it


@inner
def _extrapolate(block: SparseBlock, terms: Terms, coef: Floats) -> None:
    """Take the step, within signs and bounds, if it goes lower. Leave the whole step in EARLIER."""
    steps, fitted_steps, fitted = block.steps, block.fitted_steps, block.fitted
    along_change, along_earlier = _lengths(block, terms, coef)
    before = _objective(block, terms, coef)
    copy(steps[KEPT], coef, len(coef))
    copy(fitted_steps[KEPT], fitted, len(fitted))
    add_scaled(fitted, along_change, fitted_steps[CHANGE], len(fitted))
    add_scaled(fitted, along_earlier, fitted_steps[EARLIER], len(fitted))
    for j in range(len(coef)):
        wanted = coef[j] + along_change * steps[CHANGE, j] + along_earlier * steps[EARLIER, j]
        coef[j] = min(max(wanted, terms.lower[j]), terms.upper[j]) if wanted * coef[j] > 0 else 0.0
        if coef[j] != wanted:
            add_column(block, j, coef[j] - wanted, fitted)
    is_lower = _objective(block, terms, coef) <= before + OBJECTIVE_ROUNDING * abs(before)
    for rows, now in (steps, coef), (fitted_steps, fitted):
        if not is_lower:
            copy(now, rows[KEPT], len(now))
        for i in range(len(now)):
            rows[EARLIER, i] = is_lower * (now[i] - rows[KEPT, i] + rows[CHANGE, i])


@inner
def _sweep(
    block: SparseBlock, terms: Terms, coef: Floats, order: Indices, target: float, is_full: bool,
    is_forward: bool,
) -> float:  # fmt: skip
    count = 0
    for place in range(len(coef)):
        j = order[count] = place if is_forward else len(coef) - 1 - place
        count += is_full or coef[j] != 0
    return descend(block, terms, coef, order, count, 0.01 * target * is_full)


def iterate(
    block: SparseBlock, terms: Terms, coef: Floats, order: Indices, target: float
) -> tuple[int, float]:
    """Sweep until changes are below `target`, or STEPS are up. Returns what `active_newton`
    does."""
    spaces = (block.steps, coef), (block.fitted_steps, block.fitted)
    for rows, now in spaces:
        for i in range(len(now)):
            rows[EARLIER, i] = 0.0
    largest = work = 0.0
    plain = PLAIN if block.pace[0] < SLOW_PACE else 0
    for step in range(STEPS):
        work += 40.0 * len(block.values) + 10 * len(block.fitted)
        is_full = step % FULL_EVERY == 0 or largest <= 0.5 * target
        if step >= plain:
            for rows, now in spaces:
                copy(rows[CHANGE], now, len(now))
        before, largest = largest, _sweep(block, terms, coef, order, target, is_full, True)
        if 1 < step < plain and not is_full:
            block.pace[0] += 0.1 * (min(largest / before, 1.0) - block.pace[0])
        if is_full and largest <= 0.5 * target:
            break
        if step < plain:
            continue
        copy(block.steps[KEPT], coef, len(coef))
        largest = _sweep(block, terms, coef, order, target, False, False)
        for rows, now in spaces:
            for i in range(len(now)):
                rows[CHANGE, i] = now[i] - rows[CHANGE, i]
        _extrapolate(block, terms, coef)
    return -1, work
