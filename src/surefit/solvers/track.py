"""One path in the making: solve a few lambdas on a working set, then learn how many hold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices, Singles
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective, with_rows
from surefit.penalties import Penalty
from surefit.solvers.batch import BatchNewtonSolver
from surefit.solvers.quadratic import QuadraticSolver, Solver
from surefit.solvers.screening import Screen, highest
from surefit.solvers.solution import Solution, joined
from surefit.threads import parallel_map

# Lambdas solved between two passes over X. A long batch spares passes, a short one wasted solving;
# it shrinks when a check fails and grows when one passes.
FIRST_BATCH, SHORTEST_BATCH, LONGEST_BATCH = 12, 4, 16
# Columns added beyond those expected to come in.
SPARE_COLUMNS = 32
# An idle column gives up its place if its score is below this share of the newcomers'.
IDLE = 0.85
# A failed lambda is solved again from the last good one, so that the working set does not steer a
# nonconvex path. After this many failures it goes on from the failed solution, which must descend.
FRESH_STARTS = 2
MOST_EXCHANGES = 50
STEPS_PER_TURN = 16  # sets where threads begin to pay: at steps of 25,000 multiplications

AT_CAP = "max_size: the next model has more predictors than that"


@singledispatch
def solver_for(objective: Objective, penalty: Penalty) -> Solver:
    return QuadraticSolver(objective, penalty)


solver_for.register(LikelihoodObjective, BatchNewtonSolver)


class Track:
    """Follows `lambdas` downward from a start, which is zero unless given."""

    def __init__(
        self,
        objective: Objective,
        penalty: Penalty,
        lambdas: Floats,
        start: Solution | None = None,
        scanner: Objective | None = None,
        capped: bool = True,
    ) -> None:
        self.objective, self.lambdas, self.scanner = objective, lambdas, scanner or objective
        self.done = 0
        self.ended = False  # before the last lambda
        self._most = objective.options.max_size if capped else objective.p
        self.solver = solver_for(objective, penalty)
        self._working = self.solver.working
        self._parts: list[Solution] = []
        self._coef = np.zeros(len(self._working.columns))
        self._batch, self._failures = FIRST_BATCH, 0
        self._wanted: Indices = np.empty(0, np.intp)
        self._vacancies = self._wanted
        self._screen: Screen | None = None
        if len(self._coef) < objective.p:
            own, shared = (with_rows(one, "Screening") for one in (objective, self.scanner))
            self._screen = Screen(own, shared, self.solver.entry_thresholds)
            first = objective.usable & ~self._screen.screened
            first[highest(self._screen.first_scores, 2 * SPARE_COLUMNS)] = True
            first[0] |= not first.any()  # the kernel needs a column, if only an idle one
            if start:
                first[start.columns] = True
            self._wanted = np.flatnonzero(first)
            self._grow(self._screen)
        if start:  # the first columns are in rising order
            self._coef[np.searchsorted(self._working.columns, start.columns)] = start.coef[-1]

    def solution(self) -> Solution:
        """The solutions accepted since the last call."""
        parts, self._parts = self._parts, [self._parts[-1][:0]]
        return joined(parts)

    def _grow(self, screen: Screen) -> None:
        new, working = self._wanted, self._working
        screen.exchange(new, working.columns[self._vacancies[: len(new)]])
        working.add(new, self._vacancies)
        self._coef = np.concatenate([self._coef, np.zeros(len(working.columns) - len(self._coef))])
        self._wanted = self._vacancies = new[:0]

    def propose(self, stop: int) -> tuple[Screen, Floats] | None:
        """Solve the next lambdas before index `stop`. Return any vectors to check them by."""
        screen = self._screen
        if screen and len(self._wanted):
            self._grow(screen)
        checked = screen is not None and screen.count > 0
        count = self._batch if checked or self._most < self.objective.p else stop
        count = 1 if self._failures >= FRESH_STARTS else count
        lambdas = self.lambdas[self.done : min(self.done + count, stop)]
        self._proposal = self.solver.solve(self._coef, lambdas, checked)
        proposed, _, residuals = self._proposal
        if screen is None or residuals is None:
            self._accept(len(proposed))
            return None
        return screen, screen.probes(residuals, proposed.lambdas)

    def review(self, screen: Screen, gradients: Singles) -> None:
        """Keep the proposed solutions up to the first that a screened column would have changed."""
        passed, scores = screen.review(gradients)
        proposed, columns = self._proposal.solution, self._working.columns
        self._accept(passed)
        if self.ended or self.done == len(self.lambdas):
            return
        self._failures = 0 if passed else self._failures + 1
        goes_on = self._failures >= FRESH_STARTS
        if goes_on:
            self._coef = proposed.coef[0].copy()
        if passed < len(proposed):
            self._batch = max(self._batch * 3 // 5, SHORTEST_BATCH)
        else:
            self._batch = min(self._batch + 2, LONGEST_BATCH)
        expected = min(int(np.count_nonzero(scores >= 1)), len(columns))
        self._wanted = highest(scores, expected + SPARE_COLUMNS)
        # Without progress nobody leaves, or two groups of columns could take turns for ever.
        if (passed or (goes_on and self._failures < MOST_EXCHANGES)) and len(self._wanted):
            lowest = min(scores[self._wanted].min(), 1)
            bar = IDLE * lowest * proposed.lambdas[-1] * self.solver.entry_thresholds[columns]
            idle = (np.abs(self._proposal.gradient) < bar) & ~proposed.coef.any(axis=0)
            idle[self._working.members] = False
            self._vacancies = np.flatnonzero(idle & screen.screened[columns])

    def _accept(self, count: int) -> None:
        proposed = self._proposal.solution
        # A stop is real only if nothing before it has to be solved again.
        stop = proposed.stop if count == len(proposed) else ""
        if (
            self._most < self.objective.p
            and (too_large := proposed.sizes[:count] > self._most).any()
        ):
            count, stop = int(too_large.argmax()), AT_CAP
        part = proposed if count == len(proposed) else replace(proposed[:count], stop=stop)
        self.ended = bool(stop)
        self._parts.append(part)
        self.done += len(part)
        if len(part):
            self._coef = part.coef[-1].copy()


def advance(tracks: Sequence[Any], stop: int) -> None:
    """Solve each track's lambdas before index `stop`. The tracks, of any kind, have one scanner."""
    while busy := [t for t in tracks if not t.ended and t.done < min(stop, len(t.lambdas))]:
        # Threads that return to Python after every few multiplications only wait for each other.
        work = STEPS_PER_TURN * max(track.solver.step_work for track in busy)
        proposals = parallel_map(lambda track: track.propose(stop), busy, work)
        checks = [(track, *found) for track, found in zip(busy, proposals, strict=True) if found]
        if checks:
            matrix, probes = checks[0][1].scanner.matrix, [check[2] for check in checks]
            gradients = matrix.screen(np.concatenate(probes))
            blocks = np.split(gradients, np.cumsum([len(one) for one in probes[:-1]], dtype=int))
            reviews: list[Any] = [
                (*check[:2], block) for check, block in zip(checks, blocks, strict=True)
            ]
            parallel_map(lambda review: review[0].review(*review[1:]), reviews, gradients.size)
