"""A piecewise quadratic penalty on one coordinate: value, slope, minimizer, certificate.

A penalty is a table with one row for each piece. At level l and t = |b| between START * l and
END * l, it is P(t) = HEIGHT * l^2 + SLOPE * l * t + CURVATURE * t^2 / 2.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.kernels.compile import inner, kernel

START, END, HEIGHT, SLOPE, CURVATURE = range(5)


class Terms(NamedTuple):
    """The penalty on each of m coordinates."""

    pieces: Floats
    concavity: float  # the largest -CURVATURE
    leaps: bool  # whether a coordinate may leave a local minimum for its global one
    l1_ratio: float
    factors: Floats  # (m,)
    priors: Floats  # (m,) a ridge that does not shrink with lambda
    entry_thresholds: (
        Floats  # (m,) a zero coordinate stays zero while |gradient| <= threshold * lambda
    )
    lower: Floats  # (m,) at most 0
    upper: Floats  # (m,) at least 0
    l1: Floats  # (m,) at the current lambda
    l2: Floats  # (m,) at the current lambda


@inner
def piece_at(pieces: Floats, size: float, level: float) -> int:
    """The piece that holds t = size; at a knot, the lower one."""
    piece = 0
    while piece + 1 < len(pieces) and size > pieces[piece, END] * level:
        piece += 1
    return piece


@inner
def value(pieces: Floats, coef: float, l1: float, l2: float) -> float:
    """P(|b|; l1) + l2 b^2 / 2."""
    size = abs(coef)
    piece = piece_at(pieces, size, l1)
    linear = pieces[piece, HEIGHT] * l1 + pieces[piece, SLOPE] * size
    return float(l1 * linear + 0.5 * (pieces[piece, CURVATURE] + l2) * size * size)


@inner
def derivative(pieces: Floats, coef: float, l1: float, l2: float) -> float:
    """The derivative of `value` at a nonzero b."""
    piece = piece_at(pieces, abs(coef), l1)
    level = l1 if coef > 0 else -l1
    return float(pieces[piece, SLOPE] * level + (pieces[piece, CURVATURE] + l2) * coef)


@inner
def threshold(
    pieces: Floats, concavity: float, z: float, curvature: float, l1: float, bound: float
) -> float:
    """The b that minimizes curvature b^2 / 2 - z b + P(|b|; l1), with |b| at most `bound`."""
    pull = abs(z)
    best = lowest = 0.0
    for piece in range(len(pieces)):
        end = pieces[piece, END] * l1 if piece + 1 < len(pieces) else bound
        bend = curvature + pieces[piece, CURVATURE]
        size = (pull - pieces[piece, SLOPE] * l1) / bend if bend > 0 else end
        best_here = min(max(size, pieces[piece, START] * l1), end, bound)
        if curvature > concavity:  # convex: the first piece that holds its own minimum wins
            best = best_here
            if size <= end:
                break
        else:
            height = value(pieces, best_here, l1, curvature) - pull * best_here
            if height < lowest:
                best, lowest = best_here, height
    return best if z >= 0 or best == 0 else -best


@inner
def minimizer(terms: Terms, j: int, coef: float, gradient: float, diagonal: float) -> float:
    """The best value of coordinate j with the others held. `gradient` points downhill."""
    z = gradient + diagonal * coef
    bound = terms.upper[j] if z > 0 else -terms.lower[j]
    pieces, level, curvature = terms.pieces, terms.l1[j], diagonal + terms.l2[j]
    if not terms.leaps and curvature <= terms.concavity:  # a minimum near at hand is kept
        piece = piece_at(pieces, abs(coef), level)
        bend = curvature + pieces[piece, CURVATURE]
        if coef == 0 and abs(z) <= level:
            return 0.0
        if bend > 0 and z * coef > 0:
            size = (abs(z) - pieces[piece, SLOPE] * level) / bend
            if pieces[piece, START] * level <= size <= min(pieces[piece, END] * level, bound):
                return float(size if z > 0 else -size)
    return threshold(pieces, terms.concavity, z, curvature, level, bound)


@inner
def violation(terms: Terms, j: int, coef: float, gradient: float) -> float:
    """The distance from `gradient` to the subdifferential of the penalty and bounds at `coef`."""
    if coef == 0:
        upward, downward = gradient - terms.l1[j], -gradient - terms.l1[j]
    else:
        upward = gradient - derivative(terms.pieces, coef, terms.l1[j], terms.l2[j])
        downward = -upward
    return float(
        max(upward if coef < terms.upper[j] else 0.0, downward if coef > terms.lower[j] else 0.0, 0)
    )


@inner
def total_penalty(terms: Terms, coef: Floats) -> float:
    total = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            total += value(terms.pieces, coef[j], terms.l1[j], terms.l2[j])
    return total


@kernel
def fill_values(pieces: Floats, coef: Floats, l1: Floats, l2: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = value(pieces, coef[i], l1[i], l2[i])


@kernel
def fill_thresholds(
    pieces: Floats, concavity: float, z: Floats, l1: Floats, l2: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        out[i] = threshold(pieces, concavity, z[i], 1 + l2[i], l1[i], np.inf)
