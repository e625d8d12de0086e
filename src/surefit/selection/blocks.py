"""Degrees of freedom and convexity of a penalty on groups, in the groups' own coordinates."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from surefit.arrays import Flags, Floats, Indices
from surefit.errors import require_memory
from surefit.linalg.factor import inverse_root
from surefit.objective.base import Objective
from surefit.objective.blocks import blocks_of
from surefit.objective.kinds import LikelihoodObjective
from surefit.objective.partitioned import PartitionedObjective
from surefit.penalties import Penalty
from surefit.solvers.block_descent import group_terms, penalty_derivatives
from surefit.solvers.solution import Solution


def active_groups(objective: Objective, solution: Solution) -> Flags:
    """(L, g)."""
    blocks = blocks_of(objective)
    touched = abs(blocks.dual[:, solution.columns]) @ solution.active.T.astype(float)
    return np.asarray(np.add.reduceat(touched, blocks.starts[:-1]).T > 0)


def selected_counts(objective: Objective, solution: Solution) -> Indices:
    """(L,) how many things were selected: groups if there are any, and otherwise columns."""
    if objective.options.groups is None:
        return solution.sizes
    return np.asarray(active_groups(objective, solution).sum(axis=1))


def group_gram(objective: Objective, groups: Indices | None = None) -> Floats:
    """G among the coordinates of some groups, or of all."""
    blocks = blocks_of(objective)
    columns, basis = blocks.part(np.arange(len(blocks.weights)) if groups is None else groups)
    return np.asarray(basis @ (basis @ objective.gram_of(columns)).T)


def _hessians(objective: Objective, solution: Solution, flags: Flags) -> Iterator[Floats]:
    """Of the loss at each solution, among the groups in its row of `flags`."""
    blocks, used = blocks_of(objective), np.flatnonzero(flags.any(axis=0))
    size = int((flags @ blocks.ranks).max()) * objective.contrasts.shape[1]
    require_memory(f"The Hessian of {size:,} coefficients", 32 * size**2, "Use larger lambdas.")
    places = [np.flatnonzero(np.repeat(one[used], blocks.ranks[used])) for one in flags]
    if not len(used):
        yield from np.empty((len(flags), 0, 0))
    elif isinstance(objective, PartitionedObjective):
        slopes, each = (
            objective.slopes(solution.columns, solution.coef),
            sparse.eye_array(objective.passes.rank),
        )
        for one, is_active in zip(slopes, flags, strict=True):
            basis = sparse.kron(
                blocks.basis[blocks.coordinates(np.flatnonzero(is_active))], each, "csr"
            )
            yield basis @ (basis @ objective.hessian_near(one)).T
    elif isinstance(objective, LikelihoodObjective):
        columns, basis = blocks.part(used)
        values = basis @ objective.unweighted.columns(columns)
        for fit, some in zip(
            objective.evaluations(solution.columns, solution.coef), places, strict=True
        ):
            yield objective.loss.hessian(fit, values[some])
    else:
        gram = group_gram(objective, used)
        each = np.eye(objective.contrasts.shape[1])
        for some in places:
            block = gram.take(some, 0).take(some, 1)
            yield np.asarray(np.kron(block, each), float) if len(each) > 1 else block


def block_df(objective: Objective, penalty: Penalty, solution: Solution) -> Floats:
    """(L,) trace((H + D)^-1 H) = rank - trace((H + D)^-1 D), without the intercepts."""
    blocks, contrasts = blocks_of(objective), objective.contrasts
    flags, df = active_groups(objective, solution), np.zeros(len(solution))
    dual = blocks.dual[:, solution.columns]
    for index, hessian in enumerate(_hessians(objective, solution, flags)):
        if len(groups := np.flatnonzero(flags[index])):
            coef = dual @ (np.atleast_2d(solution.coef[index]).T @ contrasts)
            terms = group_terms(objective, penalty, groups, contrasts.shape[1])
            flat = coef[blocks.coordinates(groups)].ravel()
            free, _, bends = penalty_derivatives(terms, solution.lambdas[index], flat)
            root, kept = inverse_root(hessian.take(free, 0).take(free, 1) + bends)
            df[index] = len(kept) - np.vdot(root.T @ root, bends.take(kept, 0).take(kept, 1))
    return df


def locally_convex_blocks(
    objective: Objective, penalty: Penalty, solution: Solution, points: Indices
) -> Flags:
    """Whether the loss outweighs the concavity, among the groups active at a point or the next."""
    blocks, active = blocks_of(objective), active_groups(objective, solution)
    flags = active[points] | active[np.minimum(points + 1, len(solution) - 1)]
    verdicts = np.ones(len(points), bool)
    for i, hessian in enumerate(_hessians(objective, solution[points], flags)):
        sizes = blocks.ranks[flags[i]] * objective.contrasts.shape[1]
        weights = np.repeat(blocks.weights[flags[i]], sizes)
        ridge = solution.lambdas[points[i]] * (1 - penalty.l1_ratio) * weights
        hessian = hessian + np.diag(ridge - penalty.concavity * objective.curvature * (weights > 0))
        verdicts[i] = not len(hessian) or linalg.lapack.dpotrf(hessian)[1] == 0
    return verdicts
