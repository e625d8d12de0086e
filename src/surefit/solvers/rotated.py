"""Ridge for a likelihood when p > n: the same problem in the n principal directions."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefit.linalg.dense import DenseMatrix
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.objective.rows import as_options
from surefit.penalties import Penalty
from surefit.solvers.ridge import certified, has_spectrum, spectrum
from surefit.solvers.solution import Solution


def rotated(objective: RowObjective) -> RowObjective:
    """Its columns are the unpenalized basis, then U sqrt(e); ridge is blind to the rotation."""
    parts, matrix = spectrum(objective), objective.matrix
    basis = np.column_stack([parts.free, parts.vectors * np.sqrt(parts.values)])
    counted = matrix.root_weights > 0
    values = basis * (counted / np.where(counted, matrix.root_weights, 1))[:, None]
    size, options = basis.shape[1], objective.options
    factors = 1.0 * (np.arange(size) >= parts.free.shape[1])
    # A violation among the directions can be this much larger in some column.
    tol = options.tol / max(np.sqrt(size * options.factors.max()), 1)
    return replace(
        objective,
        options=as_options(size, factors, None, False, options.fit_intercept, tol),
        center=np.zeros(size),
        multiplier=np.ones(size),
        diagonal=np.sum(basis**2, axis=0),
        linear=objective.response @ basis,
        matrix=replace(DenseMatrix.of(values), root_weights=matrix.root_weights),
    )


def unrotated(objective: Objective, solution: Solution, is_certified: bool) -> Solution:
    """A solution of `rotated(objective)` in the problem's own columns.

    Its certificate implies the tolerance there; if `is_certified`, it is computed there.
    """
    parts, free = spectrum(objective), spectrum(objective).free.shape[1]
    if not len(solution):
        return solution
    full = np.zeros((len(solution), free + len(parts.values)))
    full[:, solution.columns] = solution.coef
    root_weights = np.sqrt(parts.values)
    coef = parts.from_dual(
        full[:, free:] / root_weights,
        full[:, :free] @ parts.free.T + full[:, free:] * root_weights @ parts.vectors.T,
    )
    if not is_certified:
        return replace(solution, columns=np.arange(objective.p), coef=coef)
    return replace(
        certified(objective, solution.lambdas, coef, solution.errors, solution.df),
        levels=solution.levels,
        stop=solution.stop,
    )


def is_rotated(objective: Objective, penalty: Penalty) -> bool:
    is_ridge = not penalty.selects and objective.options.factors.any() and objective.usable.any()
    wide = isinstance(objective, LikelihoodObjective) and objective.p > objective.n
    return bool(wide and is_ridge and has_spectrum(objective))


def compact(objective: Objective, penalty: Penalty, solution: Solution) -> tuple[Any, Solution]:
    """The same fits in the fewest columns, for whoever needs their Hessians."""
    if not (is_rotated(objective, penalty) and isinstance(objective, RowObjective)):
        return objective, solution
    parts, fitted = spectrum(objective), objective.matrix.fitted(solution.columns, solution.coef)
    coef = np.column_stack([fitted @ parts.free, fitted @ parts.vectors / np.sqrt(parts.values)])
    return rotated(objective), replace(solution, columns=np.arange(coef.shape[1]), coef=coef)
