"""Degrees of freedom in closed form: the divergence of the fitted values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.linalg.factor import inverse_root
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.penalties import Penalty
from surefit.selection.blocks import block_df
from surefit.solvers.rotated import compact
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map

MOST_FACTORED = 300  # beyond this many columns, a rank is not worth a factorization


class FreeColumns(NamedTuple):
    """At one lambda: the active columns not held at a bound, and their entries of D."""

    places: Indices  # in solution.columns
    curvatures: Floats


def free_columns(
    objective: Objective, penalty: Penalty, solution: Solution
) -> Iterator[FreeColumns]:
    lower, upper = (bound[solution.columns] for bound in objective.bounds)
    factors = objective.options.factors[solution.columns]
    for lam, coef in zip(solution.lambdas, solution.coef, strict=True):
        places = np.flatnonzero((coef != 0) & (lower < coef) & (coef < upper))
        yield FreeColumns(
            places,
            penalty.second_derivative(coef[places], lam * factors[places], objective.curvature),
        )


def divergence(gram: Floats, curvatures: Floats) -> float:
    """trace((G + D)^-1 G) = rank - trace((G + D)^-1 D)."""
    if not len(gram):
        return 0.0
    root, kept = inverse_root(gram + np.diag(curvatures))
    return float(len(kept) - np.einsum("ij,ij->j", root, root) @ curvatures[kept])


def _distinct_columns(objective: RowObjective, penalty: Penalty, solution: Solution) -> list[int]:
    """The lasso's rank without factoring. Copies aside, its active columns are independent,
    unless a dependence happens to match their signs. Copies show in products with a vector."""
    matrix = objective.matrix
    probe = np.random.default_rng(0).standard_normal((1, matrix.shape[0]))
    prints = np.abs(matrix.correlate(probe)[0, solution.columns])
    frees = free_columns(objective, penalty, solution)
    return [
        int(np.sum(np.diff(np.sort(prints[free.places]), prepend=-1) > 1e-13)) for free in frees
    ]


def formula_df(objective: Objective, penalty: Penalty, solution: Solution) -> Floats:
    """(L,), intercept included. Unbiased for the true df only where the objective is convex."""
    if objective.has_blocks:
        return block_df(objective, penalty, solution) + objective.intercept_df
    df = solution.df.copy()
    many = np.isnan(df) & (solution.sizes > (MOST_FACTORED if objective.family.is_quadratic else 0))
    if (
        many.any()
        and isinstance(objective, RowObjective)
        and solution.lambdas[-1] > 0
        and penalty.is_linear
    ):
        df[many] = _distinct_columns(objective, penalty, solution[many])
    unknown = np.flatnonzero(np.isnan(df))
    if len(unknown):
        fewer, points = compact(objective, penalty, solution[unknown])
        frees = list(free_columns(fewer, penalty, points))
        used = np.unique(np.concatenate([free.places for free in frees]))
        hessians = fewer.hessians(points.columns, points.coef, used)

        def at(index: int) -> float:
            return divergence(hessians(index, frees[index].places), frees[index].curvatures)

        df[unknown] = parallel_map(at, range(len(frees)), len(used) ** 3 / 10)
    return df + objective.intercept_df
