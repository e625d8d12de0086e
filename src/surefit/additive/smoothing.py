"""Ridge regression on blocks of features, each with a prior variance that is learned.

The variances climb the marginal likelihood by MacKay's step, |b|^2 / df for a block's coefficients
b. Blocks of one kind share a typical variance, which steadies those that the rows say little of.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from surefit.arrays import EPSILON, Flags, Floats, Indices
from surefit.families import Family
from surefit.families.dispersion import pearson_dispersion
from surefit.families.loss import Evaluation, Loss


class Kind(IntEnum):
    LINE, BEND, PAIR = range(3)


# The figures that follow were the best on the real tables, and within 1% of half or twice as much.
PRIOR_DF = np.array([1.0, 1.0, 2.0])  # by kind: the typical variance counts as so many df
ROUNDS = 5  # more go on to fit the noise
# By kind: a block is left out if what it adds to the fit has a smaller chi-square than this.
LEAST_SIGNAL = np.array([-1.0, 0.3, 2.0])
HALVINGS = 12
# Keeps the system definite when the fit is exact: the least noise, over a block's variance.
LEAST_NOISE = 1e4 * EPSILON


@dataclass(frozen=True, eq=False)
class Blocks:
    """m features in g blocks."""

    owners: Indices  # (m,) each feature's block
    is_rising: Flags  # (m,) its coefficient may not be negative
    kinds: Indices  # (g,)
    expected: Floats  # (g,) variances, relative to others of the kind, before seeing y
    variances: Floats  # (g,) 0 for a block that is left out


@dataclass(frozen=True, eq=False)
class Smooth:
    blocks: Blocks
    coef: Floats
    at: Evaluation
    df: float
    noise: float  # the variance of the loss's gradient, over its Hessian
    signal: float  # the sum of the chi-squares of bends and pairs


def _noise(family: Family, at: Evaluation, n: float, df: float) -> float:
    if not family.has_dispersion:
        return 1 / n
    return max(pearson_dispersion(at, 1 / n, max(n - 1 - df, 1)), family.least_dispersion) / n


def _design_effects(clusters: Any, features: Floats, at: Evaluation, owners: Indices) -> Floats:
    """(m,) how many times the variance of independent rows each block's gradient has.

    `clusters` is a sparse matrix that sums the rows of each.
    """
    sums = np.array(
        [
            [np.sum((clusters @ terms) ** 2), terms @ terms]
            for terms in (one * at.score for one in features)
        ]
    )
    together, apart = (np.bincount(owners, one) for one in sums.T)
    return np.asarray(np.maximum(together / apart.clip(1e-300), 1)[owners])


def _posterior(
    hessian: Floats, linear: Floats, scales: Floats, is_rising: Flags
) -> tuple[Floats, Floats]:
    """The b that minimizes b'Hb / 2 - linear'b + |b / scales|^2 / 2, and each coefficient's df."""
    system = hessian * scales * scales[:, None]
    system.flat[:: len(system) + 1] += 1
    root = lapack.dpotrf(system.T, lower=True, overwrite_a=True)[0]
    inverse = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    whitened = inverse @ (scales * linear)
    if is_rising.any():  # the multipliers of the bounds solve a nonnegative least squares problem
        bounded = inverse[:, is_rising]
        whitened += bounded @ nnls(bounded, -whitened, maxiter=30 * bounded.shape[1])[0]
    coef = scales * (whitened @ inverse)
    return np.where(is_rising, coef.clip(0), coef), 1 - np.einsum("ij,ij->j", inverse, inverse)


def _descend(
    loss: Loss, features: Floats, scales: Floats, start: Floats, at: Evaluation, end: Floats
) -> tuple[Floats, Evaluation]:
    """As far from `start` towards `end` as lowers the penalized loss."""
    before = at.loss + np.sum((start / scales) ** 2) / 2
    for _ in range(HALVINGS):
        there = loss.evaluate(end @ features, at.intercept)
        if there.loss + np.sum((end / scales) ** 2) / 2 <= before:
            return end, there
        end = (start + end) / 2
    return start, at


def _learned(blocks: Blocks, typical: Floats, coef: Floats, df: Floats) -> tuple[Blocks, Floats]:
    """One step in the blocks' variances, and in the typical variance of each kind."""
    kinds, squares = blocks.kinds, np.bincount(blocks.owners, coef**2)
    used, spent = (
        np.bincount(kinds, one, len(Kind)) + EPSILON for one in (squares / blocks.variances, df)
    )
    typical, prior = typical * used / spent, PRIOR_DF[kinds]
    variances = (squares + prior * typical[kinds] * blocks.expected) / (df + prior)
    return replace(blocks, variances=variances), typical


def _signals(owners: Indices, hessian: Floats, coef: Floats) -> Floats:
    """b'Hb within each block."""
    within = hessian * (owners[:, None] == owners)
    return np.asarray(np.bincount(owners, coef * (within @ coef)), float)


def smooth(
    family: Family,
    loss: Loss,
    n: float,
    features: Floats,
    blocks: Blocks,
    coef: Floats,
    clusters: Any = None,
) -> Smooth:
    """Fit (m, rows) features to n observations, starting from `coef`.

    Within `clusters`, rows tell less of a block than their number suggests, and it is shrunk more.
    """
    kinds, at, df = blocks.kinds, loss.evaluate(coef @ features), np.zeros(1)
    logs = np.bincount(kinds, np.log(blocks.variances / blocks.expected), len(Kind))
    typical = np.exp(logs / np.bincount(kinds, minlength=len(Kind)).clip(1))
    hessian, noise = loss.hessian(at, features), 0.0
    for turn in range(ROUNDS):
        if turn:
            blocks, typical = _learned(blocks, typical, coef, df)
        if turn == ROUNDS - 1:
            is_kept = _signals(blocks.owners, hessian, coef) > LEAST_SIGNAL[kinds] * noise
            blocks = replace(blocks, variances=blocks.variances * is_kept)
            coef = coef * is_kept[blocks.owners]
            at = loss.evaluate(coef @ features, at.intercept)
        if turn and turn % 2 == 0 and not family.is_quadratic:
            hessian = loss.hessian(at, features)
        variances = blocks.variances[blocks.owners]
        least = LEAST_NOISE * float(variances @ hessian.diagonal())
        noise = max(_noise(family, at, n, float(df.sum())), least, 1e-300)
        if clusters is not None:
            variances = variances / _design_effects(clusters, features, at, blocks.owners)
        scales, linear = np.sqrt(variances / noise), features @ at.score + hessian @ coef
        end, spent = _posterior(hessian, linear, scales, blocks.is_rising)
        coef, at = _descend(loss, features, np.where(scales, scales, 1), coef, at, end)
        df = np.bincount(blocks.owners, spent).clip(0)
    signal = _signals(blocks.owners, hessian, coef)[kinds != Kind.LINE].sum() / noise
    return Smooth(blocks, coef, at, float(df.sum()), noise, float(signal))
