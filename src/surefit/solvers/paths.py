"""The paths of one penalty on one or more resamples of a problem, solved a stretch at a time."""

from collections.abc import Sequence

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.errors import InputError
from surefit.objective.base import Objective
from surefit.objective.kinds import GramObjective, RowObjective
from surefit.objective.partitioned import PartitionedObjective
from surefit.penalties import Penalty
from surefit.solvers.block_track import BlockTrack
from surefit.solvers.grid import is_unpenalized, route
from surefit.solvers.least_squares import refined, solve_least_squares
from surefit.solvers.partitioned import PartitionedTrack
from surefit.solvers.ridge import has_spectrum, is_large_and_sparse, ridge_units, solve_ridge
from surefit.solvers.rotated import is_rotated, rotated, unrotated
from surefit.solvers.solution import Solution, joined
from surefit.solvers.track import AT_CAP, Track, advance
from surefit.threads import parallel_map

# At this many times the first lambda, every fold and draw has the empty model too.
BEYOND_ALL = 1e4


def is_spectral(objective: Objective, penalty: Penalty) -> bool:
    return not penalty.selects and objective.family.is_quadratic and has_spectrum(objective)


class Paths:
    """`resamples` are `objective` itself, which alone is capped in size, or its folds or draws."""

    def __init__(
        self,
        objective: Objective,
        penalty: Penalty,
        lambdas: Floats,
        resamples: Sequence[Objective],
        start: Solution | None = None,
    ) -> None:
        self.lambdas, self.resamples, self.done, self._own = lambdas, resamples, 0, objective
        # Descent takes lambdas[:split], unless a spectrum does; least squares takes the rest.
        self._split = 0 if is_unpenalized(objective, penalty) else int(np.count_nonzero(lambdas))
        if not objective.family.is_quadratic or not has_spectrum(objective):
            self._split = len(lambdas)
        is_free = lambdas[-1] == 0 or is_unpenalized(objective, penalty)
        if is_free and objective.p >= objective.n and is_large_and_sparse(objective):
            raise InputError(
                f"With no penalty, {objective.p:,} sparse columns on {objective.n:,} rows have no "
                "single fit, and are too many to find the shortest. Use ridge, with lambda above 0."
            )
        self._tracks: list[Track | BlockTrack | PartitionedTrack] = []
        if self._split and not is_spectral(objective, penalty):
            wanted = lambdas[: self._split]
            visited = route(
                objective,
                penalty,
                wanted,
                start.lambdas[-1] if start else None,
                resamples[0].options.stride,
            )
            if penalty.concavity and not (start or objective.leaps or resamples[0] is objective):
                visited = np.append(BEYOND_ALL * visited[0], visited)  # so that each has some model
            repeats = np.arange(len(wanted)) - np.searchsorted(-wanted, -wanted)
            self._places = np.searchsorted(-visited, -wanted) + repeats
            self._rotated = is_rotated(objective, penalty)

            def track(resample: Objective) -> Track | BlockTrack | PartitionedTrack:
                if isinstance(resample, PartitionedObjective):
                    return PartitionedTrack(resample, penalty, visited, start)
                if self._rotated and isinstance(resample, RowObjective):
                    return Track(rotated(resample), penalty, visited, capped=False)
                kind = BlockTrack if objective.has_blocks else Track
                return kind(resample, penalty, visited, start, objective, resample is objective)

            self._tracks = parallel_map(
                track, resamples, 0 if isinstance(objective, GramObjective) else np.inf
            )
            for one in self._tracks:
                one.solver.first_wanted = float(wanted[0])

    def extend(self, stop: int) -> list[Solution]:
        """Each resample's solutions from where the last call ended to `stop`; fewer at the cap."""
        start, stop = self.done, min(stop, len(self.lambdas))
        middle = min(max(self._split, start), stop)
        self.done = stop
        stretches: list[list[Solution]] = [[] for _ in self.resamples]
        if start < middle:
            for stretch, part in zip(stretches, self._penalized(start, middle), strict=True):
                stretch.append(part)
        if middle < stop:
            for stretch, resample in zip(stretches, self.resamples, strict=True):
                if not stretch or len(stretch[0]) == middle - start:
                    copies = solve_least_squares(resample)[np.zeros(stop - middle, np.intp)]
                    stretch.append(copies.at(self.lambdas[middle:stop]))
        return [parts[0] if len(parts) == 1 else joined(parts) for parts in stretches]

    def _penalized(self, start: int, stop: int) -> list[Solution]:
        if not self._tracks:
            return parallel_map(
                lambda one: solve_ridge(one, self.lambdas[start:stop]), self.resamples
            )
        places, reached = self._places[start:stop], [track.done for track in self._tracks]
        advance(self._tracks, places[-1] + 1)
        solved = [track.solution() for track in self._tracks]
        if self._rotated:
            solved = parallel_map(
                lambda pair: unrotated(*pair, pair[0] is self._own),
                list(zip(self.resamples, solved, strict=True)),
            )
        stretches = []
        for part, first, resample in zip(solved, reached, self.resamples, strict=True):
            if start == 0 < len(part) <= places[0] and resample is not self._own:
                # A fold or draw that ended on the way is represented by its last model.
                part = part[-1:].at(self.lambdas[:1])
            elif len(part) != len(places) or places[-1] != first + len(part) - 1:
                part = part[places[places < first + len(part)] - first]
            stretches.append(part)
        return stretches


def within_cap(objective: Objective, solution: Solution) -> Solution:
    """The solutions before the first with more nonzero coefficients than `max_size`."""
    most = objective.options.max_size
    if most < objective.p:
        solution = solution[: int(np.append(solution.sizes > most, True).argmax())]
    if not len(solution) and solution.stop not in ("", AT_CAP):
        raise InputError(
            f"There is no fit at these lambdas, because of {solution.stop}. Use larger lambdas, "
            "the lasso or ridge, and a positive penalty factor for every column."
        )
    if not len(solution):
        raise InputError(
            f"max_size is {most}, but the first model on the path already has more predictors. "
            "Raise max_size or lambda; ridge and least squares keep every predictor."
        )
    return solution


def certificates(objective: Objective, solution: Solution) -> Floats:
    """Violations over lambda; at lambda = 0, over the spread of y."""
    lambdas = solution.lambdas
    return solution.violations / np.where(lambdas > 0, lambdas, np.sqrt(objective.total) or 1.0)


def has_converged(objective: Objective, penalty: Penalty, solution: Solution) -> Flags:
    """Whether each certificate is within tol."""
    units = ridge_units(objective) if not penalty.selects else 1.0
    allowed = objective.options.tol * np.where(solution.lambdas > 0, units, 1.0)
    return np.asarray(certificates(objective, solution) <= allowed)


def unscaled(objective: Objective, solution: Solution) -> tuple[Floats, Floats]:
    """Coefficients of `solution.columns`, (L, m), and intercepts, (L,)."""
    columns, options = solution.columns, objective.options
    coef = solution.coef * objective.multiplier[columns]
    if objective.is_bounded:  # a coefficient held at a bound equals it, with no rounding
        for scaled, given in zip(objective.bounds, (options.lower, options.upper), strict=True):
            coef = np.where(solution.coef == scaled[columns], given[columns], coef)
    intercept = objective.family.has_intercept * (
        solution.levels - coef @ objective.center[columns]
    )
    is_exact = objective.family.is_quadratic and not (objective.is_bounded or objective.has_blocks)
    if is_exact and isinstance(objective, RowObjective) and len(columns) == objective.p:
        for index in np.flatnonzero(solution.lambdas == 0):
            coef[index], intercept[index] = refined(objective, coef[index], intercept[index])
    return coef, intercept
