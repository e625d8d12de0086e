"""The best intercepts of a multinomial model, for given slopes."""

import numpy as np

from surefit.arrays import Floats
from surefit.kernels.blas import add_scaled, dot
from surefit.kernels.compile import kernel

# Each class's fitted total is brought within this share of its observed one.
BALANCE = 1e-11
MOST_STEPS = 60
# Steps are at most so long. After shifts of FARTHEST, odds that had underflowed may matter.
LONGEST, FARTHEST = 64.0, 150.0
# Added to the intercepts' Hessian, which vanishes where the classes are separated.
LEAST_CURVATURE = 1e-14


@kernel
def intercept_step(
    chances: Floats, weighted: Floats, damping: float, hessian: Floats, step: Floats
) -> None:
    """Turn a gradient in the K intercepts into Newton's step, by elimination.

    The (K, n) probabilities are given without and with the rows' weights.
    """
    count, n = chances.shape
    for k in range(count):
        hessian[k, k] = 1 + LEAST_CURVATURE + damping  # the ones pin the sum of the intercepts
        for j in range(k):
            product = dot(weighted[k], chances[j], n)
            hessian[k, j] = hessian[j, k] = 1 - product
            hessian[k, k] += product
            hessian[j, j] += product
    for k in range(count):
        for j in range(count):
            if j != k:
                multiple = hessian[j, k] / hessian[k, k]
                add_scaled(hessian[j], -multiple, hessian[k], count)
                step[j] -= multiple * step[k]
    for k in range(count):
        step[k] /= hessian[k, k]


@kernel
def balance(
    chances: Floats, weights: Floats, totals: Floats, has_intercept: bool, shifts: Floats,
    weighted: Floats, sums: Floats, scratch: Floats,
) -> bool:  # fmt: skip
    """Rescale (K, n) odds into probabilities whose weighted sums are the classes' `totals`.

    Class k is multiplied by exp(shifts[k]) and row i divided by sums[0, i], which start as 0 and 1.
    `sums` is (2, n), and `scratch` is (K + 2, K) zeros. Returns False if it is to be called again,
    on odds formed anew with those shifts.
    """
    count, n = chances.shape
    step, last, divisors, radius = scratch[count], scratch[count + 1], sums[1], 1.0
    for steps in range(MOST_STEPS):
        for i in range(n):
            divisors[i] = 0.0
        for k in range(count):
            add_scaled(divisors, 1.0, chances[k], n)
        for i in range(n):
            sums[0, i] *= divisors[i]
            divisors[i] = 1 / divisors[i]
        worst, largest, rounding = 0.0, 0, 0.0
        for k in range(count):
            own, counted = chances[k], weighted[k]
            for i in range(n):
                own[i] *= divisors[i]
                counted[i] = own[i] * weights[i]
            step[k] = totals[k] - dot(own, weights, n)
            worst = max(worst, abs(step[k]) / totals[k])
            largest, rounding = k if totals[k] > totals[largest] else largest, rounding + step[k]
        step[largest] -= rounding  # shared among all, it would keep a rare class out of balance
        if not (has_intercept and worst > BALANCE):
            return True
        if steps + 1 == MOST_STEPS or dot(shifts, shifts, count) > FARTHEST**2:
            break
        # A step is no longer than the radius, which grows while the slope stays downhill. At a
        # radius of 1 it is sure to descend.
        radius = min(2 * radius, LONGEST) if dot(step, last, count) > 0 else max(radius / 4, 1.0)
        damping = np.sqrt(dot(step, step, count)) / radius
        intercept_step(chances, weighted, damping, scratch[:count], step)
        for k in range(count):
            shifts[k] += step[k]
            last[k], factor, own = step[k], np.exp(step[k]), chances[k]
            for i in range(n):
                own[i] *= factor
    return False
