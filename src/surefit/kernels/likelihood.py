"""The built-in families' losses on a working set, for problems that cannot bear Python's pace."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from surefit.arrays import Flags, Floats, Indices
from surefit.kernels.blas import add_tile_gram, correlate_rows, dot, subtract_rows
from surefit.kernels.compile import inner
from surefit.kernels.sparse import Compressed

# The loss of a row, up to a constant, with parameters a, b and c:
#   LOGISTIC     (a + b y) log(1 + exp(eta + c)) - y eta
#   EXPONENTIAL  exp(eta) - y eta
#   POWER        exp((2 - a) eta) / (2 - a) - y exp((1 - a) eta) / (1 - a), for 1 < a <= 2
#   HUBER        r^2 / 2 up to |r| = a and linear beyond, for r = y - eta. There, steps take its
#                curvature as b a / |r|
UNCOMPILED, LOGISTIC, EXPONENTIAL, POWER, HUBER = range(5)
# The intercept's Newton steps stop here; the last is applied to first order, leaving its square.
INTERCEPT_STEP = 1e-7
# Beyond this a mean is hopeless in any case, and sums of its square still do not overflow.
LARGEST_ETA = 300.0

Y, WEIGHTS, OFFSET, TILT, SCORE = range(5)
FITTED, CURVATURES = 5, 7  # each for two points


class Likelihood(NamedTuple):
    """A loss on n rows, in the coefficients of m columns."""

    form: int
    parameters: Floats  # a, b and c; a large change in eta; and the intercept's last step
    has_intercept: bool
    columns: Floats  # (m, n); or (0, n), if they are `sparse` less `shift`
    sparse: Compressed
    shift: Floats  # (m,)
    rows: Floats  # (9, n), as named above
    means: Floats  # (m,) of the columns, weighted by the curvature where the Hessian was formed
    tile: Floats  # (m, a few rows) scratch
    places: Indices  # (m,) scratch
    gram: Floats  # (m, m) for the Hessian of dense columns
    diagonal: Floats  # (m,)


def _polynomial(terms: list[float]) -> Any:
    """By Horner's rule, unrolled: a loop within a loop would keep the outer one scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0].type(terms[-1])
        for term in terms[-2::-1]:
            product = builder.fmul(total, values[0], flags=["contract"])
            total = builder.fadd(product, values[0].type(term), flags=["contract"])
        return total

    return intrinsic(lambda _context, x: (x(x), generate))


# Taylor's series, with enough terms for double precision on the ranges below.
_exp_series = _polynomial([1 / math.factorial(k) for k in range(13)])
_atanh_series = _polynomial([2 / (2 * k + 1) for k in range(16)])


@inner
def _exp(x: float) -> float:
    """Unlike the C library's, a loop over it becomes SIMD instructions."""
    x = min(max(x, -700.0), LARGEST_ETA)
    power = np.floor(x * 1.4426950408889634 + 0.5)
    total = _exp_series(x - power * 0.6931471805599453)
    return total * np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)  # type: ignore[no-any-return]


@inner
def _log1p(x: float) -> float:
    """The same, for x from 0 to 1."""
    ratio = x / (2 + x)
    return float(_atanh_series(ratio * ratio) * ratio)


@inner
def _derivatives(data: Likelihood, point: int, level: float) -> float:
    """Fill in the rows' scores and curvatures, and return the loss."""
    y, weights, offset, score = (
        data.rows[Y],
        data.rows[WEIGHTS],
        data.rows[OFFSET],
        data.rows[SCORE],
    )
    fitted, curvature = data.rows[FITTED + point], data.rows[CURVATURES + point]
    a, b, c = data.parameters[0], data.parameters[1], data.parameters[2]
    loss = 0.0
    if data.form == LOGISTIC:
        for i in range(len(y)):
            eta, trials = fitted[i] + offset[i] + (level + c), a + b * y[i]
            odds = _exp(-abs(eta))
            larger = 1 / (1 + odds)
            loss += weights[i] * (trials * (max(eta, 0.0) + _log1p(odds)) - y[i] * eta)
            score[i] = weights[i] * (y[i] - trials * larger * (1.0 if eta > 0 else odds))
            curvature[i] = weights[i] * trials * odds * larger * larger
    elif data.form == EXPONENTIAL:
        for i in range(len(y)):
            eta = fitted[i] + offset[i] + level
            mean = _exp(eta)
            loss += weights[i] * (mean - y[i] * eta)
            score[i], curvature[i] = weights[i] * (y[i] - mean), weights[i] * mean
    elif data.form == HUBER:
        for i in range(len(y)):
            residual = y[i] - (fitted[i] + offset[i]) - level
            pull = min(max(residual, -a), a)
            loss += weights[i] * pull * (residual - pull / 2)
            score[i] = weights[i] * pull
            curvature[i] = weights[i] * (1.0 if pull == residual else b * a / abs(residual))
    else:
        rise, fall, limit = (1 / (2 - a) if a < 2 else 0.0), 1 / (a - 1), 1.0 * (a == 2)
        for i in range(len(y)):
            eta = fitted[i] + offset[i] + level
            falling, rising = y[i] * _exp((1 - a) * eta), _exp((2 - a) * eta)
            loss += weights[i] * (rise * rising + fall * falling + limit * eta)
            score[i] = weights[i] * (falling - rising)
            curvature[i] = weights[i] * ((a - 1) * falling + (2 - a) * rising)
    return loss


@inner
def _fit(data: Likelihood, coef: Floats, fitted: Floats) -> None:
    starts, rows, values = data.sparse
    mean = dot(coef, data.shift, len(coef))
    for i in range(len(fitted)):
        fitted[i] = -mean
    if len(data.columns):
        subtract_rows(fitted, -1.0, coef, data.columns, data.places)
    for j in range(len(starts) - 1):
        if coef[j] != 0:
            for entry in range(starts[j], starts[j + 1]):
                fitted[rows[entry]] += coef[j] * values[entry]


@inner
def _correlate(data: Likelihood, vector: Floats, out: Floats) -> None:
    if len(data.columns):
        correlate_rows(data.columns, vector, out)
        return
    starts, rows, values = data.sparse
    whole = 0.0
    for i in range(len(vector)):
        whole += vector[i]
    for j in range(len(out)):
        total, entry, end = -whole * data.shift[j], starts[j], starts[j + 1]
        while entry < end:
            total += values[entry] * vector[rows[entry]]
            entry += np.uint64(1)
        out[j] = total


@inner
def evaluate(
    data: Likelihood, point: int, coef: Floats, level: float, gradient: Floats
) -> tuple[float, float]:
    """The loss less a constant, and the best intercept, for which `level` is a guess.

    The loss is infinite if that intercept was not found.
    """
    fitted, score, tilt = data.rows[FITTED + point], data.rows[SCORE], data.rows[TILT]
    curvature, n = data.rows[CURVATURES + point], len(fitted)
    _fit(data, coef, fitted)
    unit, least = data.parameters[3], data.parameters[4]
    low, high, step, loss = -np.inf, np.inf, 0.0, np.inf
    for _ in range(200):
        loss = _derivatives(data, point, level)
        slope = total = 0.0
        for i in range(n):
            slope += score[i]
            total += curvature[i]
        step = slope / max(total, 1e-300) if data.has_intercept else 0.0
        if not abs(step) > least:
            break
        low, high = (level, high) if step > 0 else (low, level)
        level += min(max(step, -2 * unit - abs(level)), 2 * unit + abs(level))
        if not low < level < high:
            level = (low + high) / 2
    for i in range(n):
        score[i] += tilt[i] - step * curvature[i]
    _correlate(data, score, gradient)
    return loss - dot(tilt, fitted, n) if abs(step) <= least else np.inf, level + step


@inner
def _range(rows: Floats, point: int, other: float, scale: float) -> float:
    """With 0, over the rows that count. Singles are ordered as integers are, which allows SIMD."""
    weights, own, rest = rows[WEIGHTS], rows[FITTED + point], rows[FITTED + 1 - point]
    above = below = np.int32(0)
    for i in range(len(own)):
        value = (own[i] - other * rest[i]) * (weights[i] > 0) * scale
        above = max(above, np.float32(value).view(np.int32))
        below = max(below, np.float32(-value).view(np.int32))
    return float(np.int32(above).view(np.float32) + np.int32(below).view(np.float32))


@inner
def spreads(rows: Floats, point: int, unit: float) -> tuple[float, float]:
    """The range of a point's fitted values less the other point's, and that of its own."""
    return _range(rows, point, 1.0, 1 / unit), _range(rows, point, 0.0, 1 / unit)


@inner
def form_hessian(data: Likelihood, point: int, damping: float, is_live: Flags) -> None:
    """Among the live columns, with zeros elsewhere; `damping` is added to each row's curvature."""
    weights, curvature, own = data.rows[WEIGHTS], data.rows[CURVATURES + point], data.rows[SCORE]
    gram, places = data.gram, data.places
    size, n, width, count, total = len(gram), len(weights), data.tile.shape[1], 0, 0.0
    for i in range(n):
        own[i] = curvature[i] + damping * weights[i]
        total += own[i]
    correlate_rows(data.columns, own, data.means)
    for j in range(size):
        data.means[j] *= data.has_intercept / max(total, 1e-300)
        places[count] = j
        count += is_live[j]
    for i in range(n):
        own[i] = np.sqrt(own[i])
    for top in range(0, n, width):
        height, roots = min(width, n - top), own[top:]
        for k in range(count):
            column, mean, out = data.columns[places[k], top:], data.means[places[k]], data.tile[k]
            for i in range(height):
                out[i] = (column[i] - mean) * roots[i]
        add_tile_gram(data.tile, count, height, 1.0 * (top > 0), gram)
    # Spread the lower triangle from its corner to the columns' places, last first; then mirror it.
    row = count
    for j in range(size - 1, -1, -1):
        row -= is_live[j]
        entry = row + 1
        for k in range(j, -1, -1):
            entry -= is_live[k]
            gram[j, k] = gram[row, entry] if is_live[j] and is_live[k] else 0.0
    for j in range(size):
        data.diagonal[j] = gram[j, j]
        for k in range(j):
            gram[k, j] = gram[j, k]
