"""Degrees of freedom by perturbation: refit with noise added to y, and see how the fit follows.

With K noise vectors w that sum to zero, and F the fit to y + h w, the mean of w'F / (h sigma^2) is
unbiased for the df of the same problem with (1 + h^2) times the noise, jumps included. This is the
coupled bootstrap of Oliveira, Lei and Tibshirani, with draws that cancel.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.linalg.factor import inverse_root
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import (
    CompressedObjective,
    GramObjective,
    LikelihoodObjective,
    RowObjective,
    along_last,
    canonical_order,
)
from surefit.objective.standardize import is_tall
from surefit.selection.pilot import pilot_fit, pilot_residuals
from surefit.solvers.ridge import gram_root, is_short, spectrum
from surefit.solvers.solution import Solution

MOST_STEADIED = 300  # columns. Beyond that the chance part of df is a small share of it.

JITTER, MOST_DECOMPOSED = 1e-9, 500


def cancelling_noise(seed: object, count: int, length: int) -> Floats:
    """(count, length) nearly normal entries. Each column has mean 0 and variance 1 exactly, which
    takes most of the chance out of df."""
    noise = np.random.default_rng(seed).standard_normal((count, length))  # type: ignore[arg-type]
    return np.asarray((noise - noise.mean(axis=0)) / noise.std(axis=0))


@dataclass(frozen=True, eq=False)
class Draws:
    objective: Objective
    variance: float  # sigma^2, with weights scaled to average 1
    step: float  # h
    noise: Floats  # (K, n) the w, on the scale of the response; (K, 0) if drawn without rows
    correlations: Floats  # (K, p) Z'w
    resamples: list[Objective]  # the objective with h w added to its response

    def read(self, solutions: list[Solution]) -> tuple[Floats, Floats]:
        """From the resamples' solutions: each one's error against y, and its df; both (K, L)."""
        # products[k, j] is w_j'F_k.
        products = np.array(
            [_flat(self.correlations[..., one.columns]) @ _flat(one.coef).T for one in solutions]
        )
        own = products.diagonal().T
        # A resample keeps the total of the unperturbed y, so this gives its error against y.
        errors = np.array([one.errors for one in solutions]) + 2 * self.step * own
        # The mean fit's share cancels over the draws. Left in, it would swell the standard error.
        return errors, self._df(own - products.mean(axis=0))

    def read_ridge(self, lambdas: Floats) -> tuple[Floats, Floats]:
        """The same for ridge, from the spectrum alone."""
        parts = spectrum(self.objective)
        short = is_short(self.objective)
        noise = gram_root(self.objective).coordinates(self.correlations) if short else self.noise
        if not noise.shape[1]:
            noise = np.zeros((len(noise), 1))
        along, kept = noise @ parts.vectors, parts.shrinkage(lambdas).T
        free = np.sum((noise @ parts.free) ** 2, axis=1, keepdims=True)
        moved = self.step * along
        errors = (
            parts.errors(lambdas)
            - 2 * (moved * parts.scores) @ (kept * (1 - kept))
            + moved**2 @ kept**2
            + self.step**2 * free
        )
        return errors, self._df(self.step * (along**2 @ kept + free))

    def linear_error(self, point: Solution) -> Floats:
        """(K,) the chance part of each draw's df, were the fit least squares on `point`'s columns.

        Its mean is 0, so taking it away leaves df unbiased, and much steadier.
        """
        used = np.flatnonzero(point.coef[0])
        if not 0 < len(used) <= MOST_STEADIED or point.coef.ndim > 2:
            return np.zeros(len(self.correlations))
        root, kept = inverse_root(self.objective.hessians(point.columns, point.coef, used)(0, used))
        whitened = self.correlations[:, point.columns[used[kept]]] @ root.T
        return np.asarray(
            np.sum(whitened**2, axis=1) * self.objective.n / self.variance - len(kept)
        )

    def _df(self, products: Floats) -> Floats:
        scale = self.objective.n / (self.step * self.variance)
        return scale * products + self.objective.intercept_df


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _normal_noise(objective: RowObjective, variance: float, count: int, seed: object) -> Floats:
    matrix, order = objective.matrix, canonical_order(objective)
    shape = (count, *np.shape(objective.null_levels))
    normal = cancelling_noise(seed, count, objective.family.n_outputs * len(order))
    noise = np.zeros((*shape, matrix.shape[0]))
    noise[..., order] = np.sqrt(variance / objective.n) * normal.reshape(*shape, -1)
    if not isinstance(objective, LikelihoodObjective) or objective.is_squared_error:
        return noise
    scores = [objective.loss.score_noise(pilot_fit(objective).fit, normal) for normal in noise]
    return np.asarray(np.array(scores) / matrix.root_weights.clip(1e-300))


def _wild_noise(objective: RowObjective, groups: Indices, count: int, seed: object) -> Floats:
    """The pilot's residuals, with one random multiplier for each group of rows."""
    ordered = groups[canonical_order(objective)]
    firsts = ordered[np.sort(np.unique(ordered, return_index=True)[1])]
    multipliers = np.zeros((count, groups.max() + 1))
    multipliers[:, firsts] = cancelling_noise(seed, count, len(firsts))
    return np.array([one[groups] * pilot_residuals(objective) for one in multipliers])


def _row_noise(objective: Objective, variance: float, count: int, seed: object) -> Floats | None:
    """(K, n) noise, unless Z'w alone will do: it is normal with covariance sigma^2 G / n."""
    if not isinstance(objective, RowObjective):
        return None
    if (groups := objective.rows.dependent_groups()) is not None:
        noise = _wild_noise(objective, groups, count, seed)
    elif isinstance(objective, CompressedObjective) or (
        objective.family.is_quadratic and is_tall(objective.n, objective.p)
    ):
        return None
    else:
        noise = _normal_noise(objective, variance, count, seed)
    roots = objective.matrix.root_weights
    return noise - objective.options.fit_intercept * (noise @ roots)[..., None] * roots


def draw(objective: Any, variance: float, step: float, count: int, seed: object) -> Draws:
    """Draws that depend neither on the order of the rows nor on how X is stored."""
    noise, size = _row_noise(objective, variance, count, seed), np.sqrt(variance / objective.n)
    if noise is not None:
        correlations = along_last(objective.matrix.correlate, noise)
    elif isinstance(objective, CompressedObjective):
        correlations = size * objective.root.correlate(
            cancelling_noise(seed, count, objective.p + 1)
        )
    else:
        normal = cancelling_noise(seed, count, objective.family.n_outputs * objective.p)
        correlations = size * normal.reshape(-1, objective.p) @ _steady_root(objective)
        if _jitter(objective):  # which left a trace outside the range of G
            correlations = gram_root(objective).coordinates(correlations)
            correlations = correlations @ gram_root(objective).factor
        correlations = correlations.reshape(count, *np.shape(objective.null_levels), -1)
    if isinstance(objective, GramObjective | CompressedObjective):
        resamples: list[Objective] = [objective.shifted(step * one) for one in correlations]
        return Draws(objective, variance, step, np.empty((count, 0)), correlations, resamples)
    if noise is None:  # the shortest w with that Z'w
        root = gram_root(objective)
        coef = linalg.solve_triangular(
            root.factor[:, root.pivots], root.coordinates(correlations).T
        )
        noise = objective.matrix.fitted(root.pivots, np.ascontiguousarray(coef.T))
    pairs = zip(step * noise, step * correlations, strict=True)
    resamples = [objective.perturbed(*pair) for pair in pairs]
    return Draws(objective, variance, step, noise, correlations, resamples)


def _jitter(objective: Objective) -> float:
    """What makes a large singular G positive definite, since decomposing it would be slow."""
    rank = len(gram_root(objective).pivots)
    return JITTER if MOST_DECOMPOSED < rank < np.count_nonzero(objective.diagonal) else 0.0


@once_per_objective
def _steady_root(objective: Objective) -> Floats:
    """R with R'R = G that, unlike a pivoted factor, rounding in G cannot rearrange."""
    lengths = np.sqrt(objective.diagonal)
    root, jitter = gram_root(objective), _jitter(objective)
    if jitter or len(root.pivots) == np.count_nonzero(lengths):
        padding = np.diag(jitter * objective.diagonal + (lengths == 0))
        padded = objective.gram_of(np.arange(objective.p)) + padding
        return np.asarray(np.linalg.cholesky(padded).T * (lengths > 0))
    _, values, right = np.linalg.svd(root.factor, full_matrices=False)
    return np.asarray(right.T * values @ right * (lengths > 0))
