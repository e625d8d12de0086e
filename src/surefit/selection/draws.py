"""Degrees of freedom by perturbation: refit with noise added to y, and see how the fit follows.

With K noise vectors w that sum to zero, and F the fit to y + h w, the mean of w'F / (h sigma^2) is
unbiased for the df of the same problem with (1 + h^2) times the noise, jumps included. This is the
coupled bootstrap of Oliveira, Lei and Tibshirani, with draws that cancel.
"""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import GramObjective, LikelihoodObjective, canonical_order
from surefit.selection.noise import pilot_fit
from surefit.solvers.ridge import gram_root, is_short, spectrum
from surefit.solvers.solution import Solution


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
        products = np.array([self.correlations[:, one.columns] @ one.coef.T for one in solutions])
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

    def _df(self, products: Floats) -> Floats:
        scale = self.objective.n / (self.step * self.variance)
        return scale * products + self.objective.intercept_df


@singledispatch
def draw(objective: Any, variance: float, step: float, count: int, seed: object) -> Draws:
    """Draws that do not depend on the order of the rows."""
    matrix, order = objective.matrix, canonical_order(objective)
    noise = np.zeros((count, matrix.shape[0]))
    noise[:, order] = np.sqrt(variance / objective.n) * cancelling_noise(seed, count, len(order))
    if isinstance(objective, LikelihoodObjective):
        scores = [objective.loss.score_noise(pilot_fit(objective), normal) for normal in noise]
        noise = np.array(scores) / matrix.root_weights.clip(1e-300)
    elif objective.options.fit_intercept:
        noise -= np.outer(noise @ matrix.root_weights, matrix.root_weights)
    correlations = matrix.correlate(noise)
    pairs = zip(step * noise, step * correlations, strict=True)
    resamples = [objective.perturbed(*pair) for pair in pairs]
    return Draws(objective, variance, step, noise, correlations, resamples)


@draw.register
def _(objective: GramObjective, variance: float, step: float, count: int, seed: object) -> Draws:
    """With G at hand they need no rows: Z'w is normal with covariance sigma^2 G / n."""
    size = np.sqrt(variance / objective.n)
    correlations = size * cancelling_noise(seed, count, objective.p) @ _steady_root(objective)
    resamples: list[Objective] = [objective.shifted(step * one) for one in correlations]
    return Draws(objective, variance, step, np.empty((count, 0)), correlations, resamples)


@once_per_objective
def _steady_root(objective: GramObjective) -> Floats:
    """R with R'R = G that, unlike a pivoted factor, rounding in G cannot rearrange."""
    lengths = np.sqrt(objective.diagonal)
    root = gram_root(objective)
    if len(root.pivots) == np.count_nonzero(lengths):
        padded = objective.gram + np.diag(lengths == 0)
        return np.asarray(np.linalg.cholesky(padded).T * (lengths > 0))
    _, values, right = np.linalg.svd(root.factor, full_matrices=False)
    return np.asarray(right.T * values @ right * (lengths > 0))
