"""Ridge regression on blocks of features, each with a prior variance that is learned.

The variances climb the marginal likelihood by MacKay's step, |b|^2 / df for a block's coefficients
b. Blocks of one kind share a typical variance, which steadies those that the rows say little of.
Each of K outputs has coefficients and variances of its own.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from surefit.additive import outputs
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
SHARING = 0.5  # in learning an output's variances, the weight of each other output's evidence
# Keeps the system definite when the fit is exact: the least noise, over a block's variance.
LEAST_NOISE = 1e4 * EPSILON


@dataclass(frozen=True, eq=False)
class Blocks:
    """m features in g blocks."""

    owners: Indices  # (m,) each feature's block
    is_rising: Flags  # (m,) its coefficient may not be negative
    kinds: Indices  # (g,)
    expected: Floats  # (g,) variances, relative to others of the kind, before seeing y
    variances: Floats  # (K, g) 0 for a block that is left out


@dataclass(frozen=True, eq=False)
class Smooth:
    blocks: Blocks
    coef: Floats  # (K, m)
    at: Evaluation
    df: float
    noise: Floats  # (K,) the variance of the loss's gradient, over its Hessian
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


def _inverse_root(hessian: Floats, scales: Floats) -> Floats:
    """R, where R'R is the inverse of the penalized Hessian in b / scales."""
    system = hessian * scales * scales[:, None]
    system.flat[:: len(system) + 1] += 1
    root = lapack.dpotrf(system.T, lower=True, overwrite_a=True)[0]
    return np.asarray(lapack.dtrtri(root, lower=True, overwrite_c=True)[0])


def _posterior(inverse: Floats, linear: Floats, scales: Floats, is_rising: Flags) -> Floats:
    """The b that minimizes b'Hb / 2 - linear'b + |b / scales|^2 / 2, given `_inverse_root`."""
    whitened = inverse @ (scales * linear)
    if is_rising.any():  # the multipliers of the bounds solve a nonnegative least squares problem
        bounded = inverse[:, is_rising]
        whitened += bounded @ nnls(bounded, -whitened, maxiter=30 * bounded.shape[1])[0]
    coef = scales * (whitened @ inverse)
    return np.where(is_rising, coef.clip(0), coef)


def _newton(
    loss: Loss, at: Evaluation, features: Floats, hessians: list[Floats], coef: Floats,
    scales: Floats, is_rising: Flags,
) -> tuple[Floats, Floats]:  # fmt: skip
    """(K, m) the minimum of the penalized quadratic model, and each coefficient's df."""
    inverses = list(map(_inverse_root, hessians, scales))
    df = np.array([1 - np.einsum("ij,ij->j", one, one) for one in inverses])
    if outputs.is_coupled(loss):
        end = coef + outputs.coupled_step(loss, at, features, coef, scales, inverses)
        return end, df * outputs.free_share(loss)
    linear = at.score @ features.T + np.array(list(map(np.matmul, hessians, coef)))
    return np.array(
        [_posterior(*one, is_rising) for one in zip(inverses, linear, scales, strict=True)]
    ), df


def _descend(
    loss: Loss, features: Floats, scales: Floats, start: Floats, at: Evaluation, end: Floats
) -> tuple[Floats, Evaluation]:
    """As far from `start` towards `end` as lowers the penalized loss."""
    before = at.loss + np.sum((start / scales) ** 2) / 2
    for _ in range(HALVINGS):
        there = outputs.evaluate(loss, end @ features, at)
        if there.loss + np.sum((end / scales) ** 2) / 2 <= before:
            return end, there
        end = (start + end) / 2
    return start, at


def _sums(labels: Indices, values: Floats, count: int = 0) -> Floats:
    """Of each row of `values`, by label."""
    return np.array([np.bincount(labels, one, count) for one in values], float)


def _learned(blocks: Blocks, typical: Floats, coef: Floats, df: Floats) -> tuple[Blocks, Floats]:
    """One step in the blocks' variances, and in the typical variance of each kind."""
    kinds, squares = blocks.kinds, _sums(blocks.owners, coef**2)
    used, spent = (
        _sums(kinds, one, len(Kind)) + EPSILON for one in (squares / blocks.variances, df)
    )
    shared = SHARING + (1 - SHARING) * np.eye(len(coef))
    typical, prior = typical * (shared @ used) / (shared @ spent), PRIOR_DF[kinds]
    units = typical[:, kinds]
    variances = (
        units * (shared @ (squares / units) + prior * blocks.expected) / (shared @ df + prior)
    )
    return replace(blocks, variances=variances), typical


def _signals(owners: Indices, hessians: list[Floats], coef: Floats) -> Floats:
    """(K, g) b'Hb within each block."""
    is_within = owners[:, None] == owners
    return _sums(
        owners, coef * [one * is_within @ b for one, b in zip(hessians, coef, strict=True)]
    )


def smooth(
    family: Family,
    loss: Loss,
    n: float,
    features: Floats,
    blocks: Blocks,
    coef: Floats,
    clusters: Any = None,
) -> Smooth:
    """Fit (m, rows) features to n observations, starting from (K, m) `coef`.

    Within `clusters`, rows tell less of a block than their number suggests, and it is shrunk more.
    """
    kinds, owners, at = blocks.kinds, blocks.owners, outputs.evaluate(loss, coef @ features)
    logs = _sums(kinds, np.log(blocks.variances / blocks.expected), len(Kind))
    typical = np.exp(logs / np.bincount(kinds, minlength=len(Kind)).clip(1))
    hessians, df = outputs.hessians(loss, at, features), np.zeros(blocks.variances.shape)
    noise = np.zeros((len(coef), 1))
    for turn in range(ROUNDS):
        if turn:
            blocks, typical = _learned(blocks, typical, coef, df)
        if turn == ROUNDS - 1:
            is_kept = (_signals(owners, hessians, coef) > LEAST_SIGNAL[kinds] * noise).any(axis=0)
            blocks = replace(blocks, variances=blocks.variances * is_kept)
            coef = coef * is_kept[owners]
            at = outputs.evaluate(loss, coef @ features, at)
        if turn and turn % 2 == 0 and not outputs.is_squared_error(family, loss):
            hessians = outputs.hessians(loss, at, features)
        variances = blocks.variances[:, owners]
        for k, own in enumerate(outputs.each_output(loss, at)):
            least = LEAST_NOISE * float(variances[k] @ hessians[k].diagonal())
            noise[k] = max(_noise(family, own, n, float(df[k].sum())), least, 1e-300)
            if clusters is not None:
                variances[k] /= _design_effects(clusters, features, own, owners)
        scales = np.sqrt(variances / noise)
        end, spent = _newton(loss, at, features, hessians, coef, scales, blocks.is_rising)
        coef, at = _descend(loss, features, np.where(scales, scales, 1), coef, at, end)
        df = _sums(owners, spent).clip(0)
    signals = (_signals(owners, hessians, coef) / noise)[:, kinds != Kind.LINE]
    return Smooth(blocks, coef, at, float(df.sum()), noise[:, 0], float(signals.sum(axis=1).max()))
