"""Where the objective is convex."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from surefit.arrays import Flags, Floats, Indices
from surefit.linalg.factor import DEPENDENT
from surefit.objective.base import MANY_COLUMNS, Objective, once_per_objective
from surefit.penalties import Penalty
from surefit.selection.blocks import group_gram, locally_convex_blocks
from surefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Convexity:
    """Of the objective along a path.

    A locally convex solution is the minimum among models with those predictors. Other predictors
    may give a lower objective; only `is_global` rules that out.
    """

    min_eigenvalue: float  # of X'X / n on the standardized scale; 0 if p >= n
    gamma_threshold: float  # any larger gamma makes the objective convex, even with no ridge
    is_global: bool  # convex at every lambda of the path
    is_local: Flags  # (L,) convex in the columns active at that lambda or the next
    first_nonconvex: int | None  # the first index that is not locally convex


@once_per_objective
def least_eigenvalue(objective: Objective) -> float:
    """Of G among the usable columns; 0, a safe bound, where there are too many to find it.

    A likelihood flattens out far from its minimum, so its least curvature is 0.
    """
    if not objective.is_squared_error:
        return 0.0
    columns = np.flatnonzero(objective.usable)
    if not len(columns):
        return np.inf
    if len(columns) > min(objective.n - objective.options.fit_intercept, MANY_COLUMNS):
        return 0.0
    gram = group_gram(objective) if objective.has_blocks else objective.gram_of(columns)
    least = float(linalg.eigvalsh(gram, subset_by_index=(0, 0))[0])
    return least if least > DEPENDENT * objective.diagonal[columns].min() else 0.0


def _outweighs(gram: Floats, shift: Floats) -> bool:
    """Whether gram + diag(shift) is positive definite."""
    gram[np.diag_indices(len(gram))] += shift
    return not len(gram) or linalg.lapack.dpotrf(gram.T, overwrite_a=True, clean=False)[1] == 0


def is_convex(objective: Objective, penalty: Penalty, lam: float) -> bool:
    """Whether the whole objective is convex at `lam`, and so at every larger lambda."""
    if not penalty.concavity:
        return True
    ridge = (
        lam
        * (1 - penalty.l1_ratio)
        * objective.options.factors[objective.usable].min(initial=np.inf)
        if penalty.has_ridge and lam
        else 0
    )
    concavity = penalty.concavity * objective.curvature
    return bool(ridge > concavity or least_eigenvalue(objective) + ridge > concavity)


def locally_convex(
    objective: Objective, penalty: Penalty, solution: Solution, points: Indices
) -> Flags:
    """The local test at the grid indices `points`."""
    verdicts = np.ones(len(points), bool)
    if is_convex(objective, penalty, solution.lambdas[points].min()):
        return verdicts
    if objective.has_blocks:
        return locally_convex_blocks(objective, penalty, solution, points)
    active = solution.active
    tested = active[points] | active[np.minimum(points + 1, len(solution) - 1)]
    checkable = tested.sum(axis=1) <= MANY_COLUMNS
    hessians = objective.hessians(
        solution.columns, solution.coef[points], np.flatnonzero(tested[checkable].any(axis=0))
    )
    ridges = solution.lambdas[points] * (1 - penalty.l1_ratio)
    for i, members in enumerate(tested):
        factors = objective.options.factors[solution.columns[members]]
        shift = ridges[i] * factors - penalty.concavity * objective.curvature * (factors > 0)
        same = i and objective.family.is_quadratic and ridges[i] == ridges[i - 1]
        if not checkable[i]:
            verdicts[i] = False
        elif same and np.array_equal(members, tested[i - 1]):
            verdicts[i] = verdicts[i - 1]
        else:
            verdicts[i] = _outweighs(hessians(i, np.flatnonzero(members)), shift)
    return verdicts


def convexity(objective: Objective, penalty: Penalty, solution: Solution) -> Convexity:
    least = least_eigenvalue(objective)
    local = locally_convex(objective, penalty, solution, np.arange(len(solution)))
    first = None if local.all() else int(local.argmin())
    everywhere = is_convex(objective, penalty, solution.lambdas[-1])
    return Convexity(least, penalty.least_gamma(least), everywhere, local, first)
