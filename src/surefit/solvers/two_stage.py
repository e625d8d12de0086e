"""The relaxed and the adaptive lasso. Each fold and draw goes through both of their stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from surefit.arrays import Flags, Floats
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.blocks import blocks_of
from surefit.objective.kinds import RowObjective
from surefit.objective.partitioned import PartitionedObjective
from surefit.objective.standardize import is_tall
from surefit.penalties import Adaptive, Lasso, Penalty, Relaxed, Ridge
from surefit.solvers.block_track import BlockTrack
from surefit.solvers.grid import GridRequest, make_grid
from surefit.solvers.partitioned import solve_each
from surefit.solvers.paths import Paths
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution, joined
from surefit.solvers.track import Track, advance
from surefit.threads import parallel_map

# A first coefficient counts as at least this share of the largest, so that its factor is finite.
LEAST_SIZE = 1e-8
RIDGE_TOLERANCE = 1e-10  # of a first stage's residual, over its gradient


def _confined(objective: Objective, is_free: Flags, lower: Floats, upper: Floats) -> Objective:
    """With those bounds, and all other columns held at 0."""
    lower, upper = (np.where(is_free, side, 0.0) for side in (lower, upper))
    options = replace(objective.options, lower=lower, upper=upper, max_size=objective.p)
    return replace(objective, options=options)


def _of_both(run: Solution, refit: Solution) -> Solution:
    """The refit, whose certificate is the worse of the two stages'."""
    first = run[: len(refit)]
    violations = np.maximum(refit.violations, first.violations)
    return replace(refit, lambdas=first.lambdas, violations=violations, stop=refit.stop or run.stop)


def _refitted(objective: Objective, run: Solution, phi: float) -> Solution:
    """For solutions with one active set."""
    active = run.active[0]
    if not active.any() or not run.lambdas.all():
        return run
    is_free, options = np.zeros(objective.p, bool), objective.options
    is_free[run.columns[active]] = True
    confined = _confined(objective, is_free, options.lower, options.upper)
    kind = BlockTrack if objective.has_blocks else Track
    track = kind(confined, Lasso(), phi * run.lambdas, joined([run[:1]]))
    track.solver.first_wanted = 0.0  # the lasso has a fit at every lambda, however saturated
    advance([track], len(run))
    return _of_both(run, track.solution())


def _relaxed_together(objective: PartitionedObjective, solution: Solution, phi: float) -> Solution:
    """All lambdas share each pass."""
    options, is_free = objective.options, np.zeros((len(solution), objective.p), bool)
    is_free[:, solution.columns] = solution.active | (solution.lambdas == 0)[:, None]
    confined: Any = [_confined(objective, one, options.lower, options.upper) for one in is_free]
    refit = solve_each(confined, Lasso(), phi * solution.lambdas)
    return _of_both(solution, refit)


def _relaxed(objective: Objective, solution: Solution, phi: float) -> Solution:
    if not len(solution):
        return solution
    if isinstance(objective, PartitionedObjective):
        return _relaxed_together(objective, solution, phi)
    signature = np.column_stack([solution.active, solution.lambdas > 0])
    ends = [0, *(np.flatnonzero(np.diff(signature, axis=0).any(axis=1)) + 1), len(solution)]
    parts = []
    for first, last in pairwise(ends):
        parts.append(_refitted(objective, solution[first:last], phi))
        if len(parts[-1]) < last - first:
            break
    return joined(parts)


class RelaxedPaths(Paths):
    phi: float

    def extend(self, stop: int) -> list[Solution]:
        pairs = list(zip(self.resamples, super().extend(stop), strict=True))
        return parallel_map(lambda pair: _relaxed(*pair, self.phi), pairs)


@dataclass(frozen=True)
class RelaxedLasso(Procedure):
    penalty: Relaxed

    def paths(
        self, objective: Objective, lambdas: Floats, resamples: Sequence[Objective],
        start: Solution | None = None,
    ) -> Paths:  # fmt: skip
        paths = RelaxedPaths(objective, self.penalty, lambdas, resamples, start)
        paths.phi = self.penalty.phi
        return paths


def _ridge_sizes(objective: Objective, lam: float) -> Floats:
    """(p,) the absolute coefficients of ridge."""
    unbounded, sizes = np.full(objective.p, np.inf), np.zeros(objective.p)
    free = _confined(objective, objective.usable, -unbounded, unbounded)
    noise = 1.0 if objective.family.known_noise else objective.curvature  # in the units of y
    first = Procedure(Ridge()).solve(free, np.array([noise * lam]))
    sizes[first.columns] = np.abs(first.coef[0])
    return sizes


def _block_sizes(objective: Objective, lam: float) -> Floats:
    """(p,) for each column, the norm of its group's coefficients over the root of the group's rank.

    They are ridge's on the quadratic model at no predictors, by conjugate gradients: the block
    solver would need the Hessian of all coefficients.
    """
    blocks, sizes = blocks_of(objective), np.zeros(objective.p)
    if not len(blocks.weights):
        return sizes
    columns, basis = blocks.part(np.arange(len(blocks.weights)))
    ridge = lam * np.repeat(blocks.weights > 0, blocks.ranks)
    is_wide = isinstance(objective, RowObjective) and not is_tall(objective.n, objective.p)
    gram = None if is_wide else objective.gram_of(columns)

    def system(coordinates: Floats) -> Floats:
        coef = basis.T @ coordinates
        if gram is not None:
            return np.asarray(basis @ (gram @ coef) + ridge * coordinates)
        assert isinstance(objective, RowObjective)
        pulls = objective.matrix.correlate(objective.matrix.fitted(columns, coef[None]))
        return np.asarray(basis @ pulls[0, columns] + ridge * coordinates)

    operator = LinearOperator((len(ridge),) * 2, system, dtype=float)
    squares = sum(
        cg(operator, blocks.basis @ one, rtol=RIDGE_TOLERANCE)[0] ** 2 for one in objective.linears
    )
    norms = np.sqrt(np.add.reduceat(squares, blocks.starts[:-1]) / blocks.ranks)
    entries = blocks.basis.tocoo()
    sizes[entries.col] = np.repeat(norms, blocks.ranks)[entries.row] / objective.curvature
    return sizes


@once_per_objective
def _adapted(objective: Objective) -> Objective:
    """With factors from ridge at lambda = p / n, which is best if the predictors together explain
    as much as the noise does, and tends to no penalty as the rows grow."""
    if objective.has_blocks:
        sizes = _block_sizes(objective, max(blocks_of(objective).starts[-1], 1) / objective.n)
    else:
        sizes = _ridge_sizes(objective, max(objective.usable.sum(), 1) / objective.n)
    if not sizes.any():
        return objective
    has_units = objective.leaps or (objective.is_squared_error and objective.family.n_outputs > 1)
    unit = np.sqrt(objective.total) if has_units else 1.0  # a link's scale has none
    factors = objective.options.factors * unit / sizes.clip(LEAST_SIZE * sizes.max())
    options = replace(objective.options, factors=factors)
    metric = objective.metric and replace(objective.metric, options=options)
    return replace(objective, options=options, metric=metric)


class AdaptiveLasso(Procedure):
    def grid(self, objective: Objective, request: GridRequest) -> Floats:
        return make_grid(_adapted(objective), self.penalty, request)

    def paths(
        self, objective: Objective, lambdas: Floats, resamples: Sequence[Objective],
        start: Solution | None = None,
    ) -> Paths:  # fmt: skip
        own = _adapted(objective)
        return Paths(own, self.penalty, lambdas, list(map(_adapted, resamples)), start)


def procedure_for(penalty: Penalty) -> Procedure:
    if isinstance(penalty, Relaxed):
        return RelaxedLasso(penalty)
    return AdaptiveLasso(penalty) if isinstance(penalty, Adaptive) else Procedure(penalty)
