"""The path of a penalty on groups: solve a few lambdas on a working set, then check the others."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Flags, Floats, Indices
from surefit.errors import InputError
from surefit.linalg.factor import root_of
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.blocks import blocks_of
from surefit.objective.kinds import GramObjective, with_rows
from surefit.objective.standardize import is_tall
from surefit.penalties import Lasso, Penalty
from surefit.solvers.block_sets import LikelihoodSet, Point, SquaresSet
from surefit.solvers.quadratic import LEAST_PULL, targets
from surefit.solvers.screening import SINGLE_ROUNDING, highest
from surefit.solvers.solution import Solution, joined
from surefit.solvers.track import AT_CAP, FIRST_BATCH, LONGEST_BATCH, SHORTEST_BATCH

# The working set has room for this many coordinates, and this share, beyond those that are due.
SPARE, SPARE_SHARE = 32, 0.25
FEW_COEFFICIENTS = 150  # a likelihood with no more than these is solved on all of them


class BlockTrack:
    """As `Track`, for groups of columns or several outputs. It makes its own passes over X."""

    def __init__(
        self, objective: Objective, penalty: Penalty, lambdas: Floats,
        start: Solution | None = None, scanner: Objective | None = None, capped: bool = True,
    ) -> None:  # fmt: skip
        self.objective, self.lambdas, self.scanner = objective, lambdas, scanner or objective
        self.done, self.ended = 0, False
        self._most = objective.options.max_size if capped else objective.p
        self._goals, self._batch = targets(objective, penalty, lambdas), FIRST_BATCH
        self._parts: list[Solution] = []
        self._blocks = blocks = blocks_of(objective)
        self._thresholds, self._rounding = penalty.l1_ratio * blocks.weights, np.empty(0)
        kind = SquaresSet if objective.is_squared_error else LikelihoodSet
        self.solver = working = kind(objective, penalty)
        coef = np.zeros((len(working.coef), blocks.starts[-1]))
        if start:
            given = working.contrasts.T @ np.atleast_2d(start.coef[-1])
            coef = (blocks.dual[:, start.columns] @ given.T).T
        is_whole = isinstance(objective, GramObjective) or (
            is_tall(objective.n, objective.p)
            if kind is SquaresSet
            else coef.size <= FEW_COEFFICIENTS
        )
        is_whole |= lambdas[-1] == 0
        first = is_whole | (self._thresholds == 0) | self._active(coef, blocks.ranks)
        if not first.all():
            first[highest(blocks.entries(objective.linears[None])[0] + 1e-300, self._room(0))] = (
                True
            )
        working.exchange(first[:0], np.flatnonzero(first))
        working.restart(coef[:, blocks.coordinates(working.groups)])

    @staticmethod
    def _active(coef: Floats, ranks: Indices) -> Flags:
        owners = np.repeat(np.arange(len(ranks)), ranks)
        return np.bincount(owners, coef.any(axis=0), len(ranks)) > 0

    def _room(self, due: int) -> int:
        """How many groups to work on, when so many are active or about to be."""
        return int(due * (1 + SPARE_SHARE) + max(SPARE / self._blocks.ranks.mean(), 4))

    def solution(self) -> Solution:
        """The solutions accepted since the last call."""
        parts, self._parts = self._parts, [self._parts[-1][:0]]
        return joined(parts)

    def propose(self, stop: int) -> None:
        """Solve the next lambdas before index `stop`, and keep those that hold for all groups."""
        working, start = self.solver, self.solver.coef
        if not working.is_whole or self._most < self.objective.p:
            stop = min(self.done + self._batch, stop)
        points, reason = working.solve(
            self.lambdas[self.done : stop], self._goals[self.done : stop]
        )
        if working.is_whole or not points:
            self._accept(points, reason)
            return
        scores = self._scores(points)
        outside = np.ones(len(self._thresholds), bool)
        outside[working.groups] = False
        is_due = (scores >= 1) & outside
        passed = int(np.append(is_due.any(axis=1), True).argmax())
        self._accept(points[:passed], reason if passed == len(points) else "")
        if passed < len(points):
            working.restart(points[passed - 1].coef if passed else start)
            self._batch = max(self._batch * 3 // 5, SHORTEST_BATCH)
        else:
            self._batch = min(self._batch + 2, LONGEST_BATCH)
        if self.ended or self.done == len(self.lambdas):
            return
        stays = self._active(working.coef, self._blocks.ranks[working.groups])
        ahead = np.maximum(scores.max(axis=0), 2 * scores[-1] - scores[0])
        ahead[working.groups[stays]] = 0
        due = min(int(np.sum(ahead >= 1)), self._room(int(stays.sum())))
        wanted = np.zeros(len(ahead), bool)
        wanted[highest(ahead, self._room(due))] = True
        if passed < len(points):
            wanted[highest(scores[passed] * is_due[passed], self._room(due))] = True
        elif not (wanted & outside & (ahead >= 1)).any():
            return
        # Without progress nobody leaves, or two sets of groups could take turns for ever.
        stays |= wanted[working.groups] | (self._thresholds[working.groups] == 0) | (not passed)
        working.exchange(stays, np.flatnonzero(wanted & outside))

    def _scores(self, points: list[Point]) -> Floats:
        """(L, g) each group's gradient over what lets it in, with all that rounding could hide."""
        own, shared = (with_rows(one, "Screening") for one in (self.objective, self.scanner))
        residuals, blocks = self.solver.residuals(points), self._blocks
        if own.matrix is not shared.matrix:
            residuals *= own.matrix.root_weights / shared.matrix.root_weights.clip(1e-300)
        count, outputs, n = residuals.shape
        lengths = np.sqrt(np.einsum("lkn,lkn->l", residuals, residuals)).clip(1e-300)
        probes = (residuals / lengths[:, None, None]).reshape(-1, n)
        scales = own.multiplier / np.where(shared.multiplier > 0, shared.multiplier, 1)
        gradients = (shared.matrix.screen(probes) * scales).reshape(count, outputs, -1)
        if not len(self._rounding):
            errors = SINGLE_ROUNDING * np.sqrt((n + 2) * shared.diagonal) * scales
            self._rounding = blocks._replace(basis=abs(blocks.basis)).entries(errors[None, None])
        lambdas = np.maximum([one.lam for one in points], 1e-100 * lengths)
        units = lengths / (lambdas * self.solver.penalty.l1_ratio)
        return np.asarray((blocks.entries(gradients) + self._rounding) * units[:, None])

    def _accept(self, points: list[Point], stop: str) -> None:
        working, count = self.solver, len(points)
        shape = (count, *np.shape(self.objective.null_levels))
        coef = np.zeros((*shape, len(working.columns)))
        if points and coef.size:
            outputs = working.contrasts @ np.array([one.coef for one in points])
            coef[:] = (working.basis.T @ outputs.reshape(-1, outputs.shape[2]).T).T.reshape(
                coef.shape
            )
        lambdas, violations, errors, levels = (
            np.array([getattr(one, name) for one in points], float)
            for name in ("lam", "violation", "error", "level")
        )
        if (is_free := lambdas == 0).any() and coef.size:
            coef[is_free] = _shortest(self.objective.gram_of(working.columns), coef[is_free])
        unknown = np.full(count, np.nan)
        part = Solution(
            lambdas, working.columns, coef, violations, errors, unknown, levels.reshape(shape), stop
        )
        if (too_large := part.sizes > self._most).any():
            part = replace(part[: int(too_large.argmax())], stop=AT_CAP)
        self._parts.append(part)
        self.done, self.ended = self.done + len(part), bool(part.stop)


def _shortest(gram: Floats, coef: Floats) -> Floats:
    """Of the coefficients with the same fitted values."""
    if len((root := root_of(gram)).pivots) == len(gram):
        return coef
    span = np.linalg.qr(root.factor.T)[0]
    return np.asarray(coef @ span @ span.T)


@once_per_objective
def entry_lambda(objective: Objective) -> float:
    """The smallest lambda at which the group lasso has every penalized group at zero.

    If every lambda is such, it is one in the units of y.
    """
    blocks, gradient = blocks_of(objective), objective.linears
    reach = np.sqrt(objective.total * objective.diagonal.max()) or 1.0
    if not (penalized := blocks.weights > 0).any():
        return float(reach)
    if not penalized.all():
        beyond_all = 2 * reach * np.sqrt(blocks.ranks.max()) / blocks.weights[penalized].min()
        track = BlockTrack(objective, Lasso(), np.array([beyond_all]), capped=False)
        track._goals = targets(objective, Lasso(), np.zeros(1))
        while not (track.done or track.ended):
            track.propose(1)
        if not len(null := track.solution()):
            raise InputError(
                f"The columns with a penalty factor of 0 have no fit, because of {null.stop}. "
                "Give them a positive factor."
            )
        gradient = np.atleast_2d(objective.gradients(null.columns, null.coef)[0])
    entries = blocks.entries(gradient[None])[0]
    return float(
        entries.max(where=entries * blocks.weights > LEAST_PULL * reach, initial=0) or reach
    )
