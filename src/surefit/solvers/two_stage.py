"""The relaxed and the adaptive lasso. Each fold and draw goes through both of their stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.errors import InputError
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.partitioned import PartitionedObjective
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


@once_per_objective
def _adapted(objective: Objective) -> Objective:
    """With factors from ridge at lambda = p / n, which is best if the predictors together explain
    as much as the noise does, and tends to no penalty as the rows grow."""
    if objective.has_blocks:
        raise InputError(
            "The adaptive lasso is for single coefficients, not for groups, several classes or "
            "several responses. Use 'relaxed' or 'mcp'."
        )
    unbounded, sizes = np.full(objective.p, np.inf), np.zeros(objective.p)
    free = _confined(objective, objective.usable, -unbounded, unbounded)
    noise = 1.0 if objective.family.known_noise else objective.curvature
    lam = np.array([noise * max(objective.usable.sum(), 1) / objective.n])
    first = Procedure(Ridge()).solve(free, lam)
    sizes[first.columns] = np.abs(first.coef[0])
    if not sizes.any():
        return objective
    unit = np.sqrt(objective.total) if objective.leaps else 1.0  # a link's scale has no units
    factors = objective.options.factors * unit / sizes.clip(LEAST_SIZE * sizes.max())
    return replace(objective, options=replace(objective.options, factors=factors))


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
