"""Degrees of freedom in closed form: the divergence of the fitted values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.objective.base import Objective
from surefit.penalties.base import Penalty
from surefit.selection.curvature import Hessians
from surefit.solvers.factor import root_of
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


def inverse_root(hessian: Floats) -> tuple[Floats, Indices]:
    """W with W'W = H^-1 among a largest set of independent columns of H = G + D, and that set."""
    triangle, failed = linalg.lapack.dpotrf(hessian, lower=True)
    kept = np.arange(len(hessian))
    if failed or (triangle.diagonal() ** 2 < 1e-8 * hessian.diagonal()).any():
        root = root_of(hessian * np.outer(*2 * [hessian.diagonal() > 0]))
        triangle, kept = root.factor[:, root.pivots].T, root.pivots
    return (linalg.lapack.dtrtri(triangle, lower=True)[0] if len(kept) else triangle), kept


def divergence(gram: Floats, curvatures: Floats) -> float:
    """trace((G + D)^-1 G) = rank - trace((G + D)^-1 D)."""
    if not len(gram):
        return 0.0
    root, kept = inverse_root(gram + np.diag(curvatures))
    return float(len(kept) - np.einsum("ij,ij->j", root, root) @ curvatures[kept])


def _distinct_columns(objective: Objective, penalty: Penalty, solution: Solution) -> list[int]:
    """The lasso's rank without factoring. Copies aside, its active columns are independent,
    unless a dependence happens to match their signs. Copies show in products with a vector."""
    assert objective.matrix is not None
    probe = np.random.default_rng(0).standard_normal((1, objective.matrix.shape[0]))
    prints = np.abs(objective.matrix.correlate(probe)[0, solution.columns])
    frees = free_columns(objective, penalty, solution)
    return [
        int(np.sum(np.diff(np.sort(prints[free.places]), prepend=-1) > 1e-13)) for free in frees
    ]


def formula_df(objective: Objective, penalty: Penalty, solution: Solution) -> Floats:
    """(L,), intercept included. Unbiased for the true df only where the objective is convex."""
    df = solution.df.copy()
    many = np.isnan(df) & (solution.sizes > (MOST_FACTORED if objective.likelihood is None else 0))
    if many.any() and solution.lambdas[-1] > 0 and penalty.l1_ratio == 1 and not penalty.concavity:
        df[many] = _distinct_columns(objective, penalty, solution[many])
    unknown = np.flatnonzero(np.isnan(df))
    if len(unknown):
        fewer, points = compact(objective, penalty, solution[unknown])
        frees = list(free_columns(fewer, penalty, points))
        used = np.unique(np.concatenate([free.places for free in frees]))
        hessians = Hessians(fewer, points, used)

        def at(index: int) -> float:
            return divergence(hessians.at(index, frees[index].places), frees[index].curvatures)

        df[unknown] = parallel_map(at, range(len(frees)), len(used) ** 3 / 10)
    return df + objective.intercept_df
