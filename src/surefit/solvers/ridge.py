"""Ridge at every lambda from one singular value decomposition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefit.arrays import Floats
from surefit.errors import require_memory
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.factor import (
    DEPENDENT,
    SLOW_ORDER,
    Root,
    left_root,
    root_of,
    singular,
    stacked_triangle,
)
from surefit.linalg.matrix import TILE, Matrix
from surefit.objective.base import MANY_COLUMNS, Objective, once_per_objective
from surefit.objective.kinds import GramObjective, RowObjective, is_sparse
from surefit.solvers.solution import Solution
from surefit.threads import interruptible, spans

# While the condition number of G + lambda stays below this, singular vectors taken from a Gram
# matrix leave ten good digits, several times sooner than QR does.
WELL_CONDITIONED = 1e6


@once_per_objective
def gram_root(objective: Objective) -> Root:
    """R with R'R = G."""
    return root_of(objective.gram_of(np.arange(objective.p)))


@once_per_objective
def rows_triangle(objective: RowObjective) -> Floats:
    """R from QR of [Z, response]: it holds twice the digits that G does."""
    matrix, response = objective.matrix, objective.response
    n, p = matrix.shape
    parts = spans(n, max(TILE // p, 8 * p if p < SLOW_ORDER else p))
    blocks = (np.column_stack([matrix.tile(rows, slice(0, p)), response[rows]]) for rows in parts)
    return stacked_triangle(blocks, p + 1)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Of A, which is Z or a short root of G, once its unpenalized columns are projected out and
    the rest divided by the roots of their factors."""

    objective: Objective
    matrix: Matrix  # A
    response: Floats  # in the rows of A
    free: Floats  # an orthonormal basis of the unpenalized columns
    vectors: Floats  # left singular vectors
    values: Floats  # squared singular values, all positive

    @cached_property
    def scores(self) -> Floats:
        return self.response @ self.vectors

    @cached_property
    def leftover(self) -> float:
        """The mean squared residual that no lambda can remove."""
        explained = np.sum(self.scores**2) + np.sum((self.response @ self.free) ** 2)
        return max(self.objective.total - float(explained), 0.0)

    def shrinkage(self, lambdas: Floats) -> Floats:
        """(L, rank): the share of each component that is fitted, e / (e + lambda)."""
        return np.asarray(self.values / (self.values + lambdas[:, None]))

    def df(self, lambdas: Floats) -> Floats:
        return np.asarray(self.free.shape[1] + self.shrinkage(lambdas).sum(axis=1))

    def errors(self, lambdas: Floats) -> Floats:
        return np.asarray(self.leftover + (1 - self.shrinkage(lambdas)) ** 2 @ self.scores**2)

    def coef(self, lambdas: Floats) -> Floats:
        """(L, p): b = A'U (U'y / (e + lambda)) / factors."""
        return self.from_dual(self.scores / (self.values + lambdas[:, None]), self.response)

    def from_dual(self, dual: Floats, target: Floats) -> Floats:
        """A'U dual / factors; then the unpenalized columns fit what is left of `target`."""
        objective = self.objective
        coef = self.matrix.correlate(dual @ self.vectors.T)
        coef *= _looseness(objective)
        if len(objective.unpenalized):
            residuals = target - self.matrix.fitted(np.arange(objective.p), coef)
            columns = self.matrix.columns(objective.unpenalized)
            coef[:, objective.unpenalized] = np.linalg.lstsq(columns.T, residuals.T)[0].T
        return coef


def is_short(objective: Objective) -> bool:
    """Whether a root of G has fewer rows than Z."""
    return isinstance(objective, GramObjective) or objective.p <= objective.n


def is_large_and_sparse(objective: Objective) -> bool:
    return is_sparse(objective) and min(objective.n, objective.p) > MANY_COLUMNS


def has_spectrum(objective: Objective) -> bool:
    """Whether ridge is solved here, or else by descent."""
    return not (objective.is_bounded or objective.has_blocks or is_large_and_sparse(objective))


def _looseness(objective: Objective) -> Floats:
    """1 / factor for the penalized columns, and 0 for the rest."""
    factors = objective.options.factors
    return np.asarray((objective.usable & (factors > 0)) / np.where(factors > 0, factors, 1))


def _as_matrix(factor: Floats) -> Matrix:
    return replace(DenseMatrix.of(factor), root_weights=np.ones(len(factor)))


def _decompose(objective: Objective, matrix: Matrix, response: Floats, by_qr: bool) -> Spectrum:
    rows, longest = len(response), max(objective.n, objective.p)
    free = np.empty((rows, 0))
    if len(objective.unpenalized):
        columns = matrix.columns(objective.unpenalized)
        free = singular(columns.T / np.linalg.norm(columns, axis=1), longest)[0]
    scaled = matrix.standardized(matrix.center, matrix.multiplier * np.sqrt(_looseness(objective)))
    if by_qr:
        root = left_root(scaled)
        vectors, values = singular(root - free @ (free.T @ root), longest)
    else:
        square = scaled.outer_gram()
        noise = DEPENDENT * 0.01 * np.trace(square)
        if free.size:
            square -= free @ (free.T @ square)
            square -= (square @ free) @ free.T
        slow = rows >= SLOW_ORDER
        values, vectors = (
            interruptible(lambda: np.linalg.eigh(square)) if slow else np.linalg.eigh(square)
        )
        vectors, values = vectors[:, values > noise], values[values > noise]
    if free.size:  # what rounding left of the free columns would be divided by a small lambda
        vectors = vectors - free @ (free.T @ vectors)
    return Spectrum(objective, matrix, response, free, vectors, values)


@once_per_objective
def spectrum(objective: Objective) -> Spectrum:
    """From the smaller of the two Gram matrices."""
    if is_short(objective) or not isinstance(objective, RowObjective):
        root = gram_root(objective)
        if not len(root.pivots):
            nothing = np.empty((1, 0))
            return Spectrum(
                objective,
                _as_matrix(np.zeros((1, objective.p))),
                np.zeros(1),
                nothing,
                nothing,
                np.empty(0),
            )
        return _decompose(
            objective, _as_matrix(root.factor), root.coordinates(objective.linear), False
        )
    return _decompose(objective, objective.matrix, objective.response, False)


@once_per_objective
def precise_spectrum(objective: Objective) -> Spectrum:
    """From QR, where there are rows to take it from."""
    if not isinstance(objective, RowObjective):
        return spectrum(objective)
    if objective.p > objective.n:
        return _decompose(objective, objective.matrix, objective.response, True)
    triangle = rows_triangle(objective)
    return _decompose(objective, _as_matrix(triangle[:, :-1]), triangle[:, -1], True)


def spectrum_for(objective: Objective, lambdas: Floats) -> Spectrum:
    """The quicker spectrum if it is accurate at all of `lambdas`."""
    quick = spectrum(objective)
    full_rank = len(quick.values) + quick.free.shape[1] >= min(
        objective.usable.sum(), objective.n - objective.options.fit_intercept
    )
    least = lambdas.min() + (quick.values.min() if full_rank and len(quick.values) else 0)
    accurate = quick.values.max(initial=0) <= WELL_CONDITIONED * least
    return quick if accurate else precise_spectrum(objective)


def certified(
    objective: Objective, lambdas: Floats, coef: Floats, errors: Floats, df: Floats
) -> Solution:
    """A solution from a factorization, with its violations recomputed from the data."""
    columns = np.flatnonzero(objective.usable)
    coef = coef if len(columns) == objective.p else coef[:, columns]
    gradients = objective.gradients(columns, coef)
    gradients = gradients if len(columns) == objective.p else gradients[:, columns]
    for gradient, row, lam in zip(gradients, coef, lambdas, strict=True):
        gradient -= lam * objective.options.factors[columns] * row
    violations = np.maximum(gradients.max(axis=1, initial=0), -gradients.min(axis=1, initial=0))
    return Solution(
        lambdas, columns, coef, violations, errors, df, np.full(len(df), objective.y_center)
    )


def solve_ridge(objective: Objective, lambdas: Floats) -> Solution:
    shape = f"{len(lambdas):,} ridge fits of {objective.p:,} coefficients"
    require_memory(shape, 3 * 8 * len(lambdas) * objective.p, "Use fewer lambdas.")

    def by(parts: Spectrum) -> Solution:
        figures = parts.coef(lambdas), parts.errors(lambdas), parts.df(lambdas)
        return certified(objective, lambdas, *figures)

    first = spectrum_for(objective, lambdas)
    solution = by(first)
    # A Gram matrix cannot see the difference between near copies, which small lambdas do fit.
    is_exact = (
        solution.violations <= objective.options.tol * ridge_units(objective) * lambdas
    ).all()
    if is_exact or precise_spectrum(objective) is first:
        return solution
    return by(precise_spectrum(objective))


def ridge_units(objective: Objective) -> float:
    """Ridge's lambda has no units, so its certificate carries those of y, and is allowed them."""
    return max(float(np.sqrt(objective.total)), 1.0)
