"""The best intercepts of a multinomial model, for given slopes."""

import numpy as np

from surefit.arrays import Floats
from surefit.kernels.blas import add_scaled, dot
from surefit.kernels.compile import kernel

# Each class's fitted total is brought within this share of its observed one.
BALANCE = 1e-11
MOST_STEPS = 200
# Added to the intercepts' Hessian, which vanishes where the classes are separated.
LEAST_CURVATURE = 1e-14


@kernel
def intercept_step(chances: Floats, weighted: Floats, hessian: Floats, step: Floats) -> None:
    """Turn a gradient in the K intercepts into Newton's step, by elimination.

    The (K, n) probabilities are given without and with the rows' weights.
    """
    count, n = chances.shape
    for k in range(count):
        hessian[k, k] = 1 + LEAST_CURVATURE  # the ones pin the sum of the intercepts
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
) -> None:  # fmt: skip
    """Rescale (K, n) odds into probabilities whose weighted sums are the classes' `totals`.

    Class k is multiplied by exp(shifts[k]) and row i divided by sums[0, i], which start as 0 and 1.
    `sums` is (2, n), and `scratch` is (K + 2, K).
    """
    count, n = chances.shape
    step, fitted, divisors = scratch[count], scratch[count + 1], sums[1]
    for steps in range(MOST_STEPS):
        for i in range(n):
            divisors[i] = 0.0
        for k in range(count):
            add_scaled(divisors, 1.0, chances[k], n)
        for i in range(n):
            sums[0, i] *= divisors[i]
            divisors[i] = 1 / divisors[i]
        worst = 0.0
        for k in range(count):
            own, counted = chances[k], weighted[k]
            for i in range(n):
                own[i] *= divisors[i]
                counted[i] = own[i] * weights[i]
            fitted[k] = dot(own, weights, n)
            step[k] = totals[k] - fitted[k]
            worst = max(worst, abs(step[k]) / totals[k])
        if not (has_intercept and worst > BALANCE and steps + 1 < MOST_STEPS):
            return
        intercept_step(chances, weighted, scratch[:count], step)
        longest = mean = 0.0
        for k in range(count):
            longest = max(longest, abs(step[k]))
        if not longest < 1:  # far away, rescaling each class is sure to descend
            for k in range(count):
                step[k] = np.log(totals[k] / max(fitted[k], 1e-100))
                mean += step[k] / count
        for k in range(count):
            shifts[k] += step[k] - mean
            factor, own = np.exp(step[k] - mean), chances[k]
            for i in range(n):
                own[i] *= factor
