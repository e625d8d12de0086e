"""Paths on rows that are elsewhere. All their lambdas are solved together, in a few passes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.kernels.blocks import assess
from surefit.kernels.path import assess_points
from surefit.kernels.penalty import SLOPE, START
from surefit.objective.base import once_per_objective
from surefit.objective.blocks import blocks_of
from surefit.objective.partitioned import Model, PartitionedObjective, Point
from surefit.penalties import Lasso, Penalty
from surefit.solvers.block_descent import group_terms
from surefit.solvers.block_track import BlockTrack
from surefit.solvers.newton import SATURATED, SATURATION, SEPARATION
from surefit.solvers.quadratic import QuadraticSolver, targets
from surefit.solvers.solution import Solution, joined
from surefit.solvers.stepping import Descent, step
from surefit.solvers.track import AT_CAP, Track, advance

MOST_PASSES = 40
INNER_SHARE = 0.01  # of the tolerance, to which each model is solved
LEVEL_SHARE = 0.1  # and the intercept, which a fit in memory has exactly
# For so many passes a concave fit is sought from that of the lambda before, as a path defines it.
FOLLOWING_PASSES = 3
FAST = 0.1  # a step that leaves less of the violation had a good Hessian
AHEAD = 100  # lambdas are solved at once, though fewer are asked for
SAME_PLACE = 1e-13  # along a plateau, one place serves many lambdas


class LambdaDescent(Descent):
    """A penalty at one lambda."""

    def __init__(
        self, objective: PartitionedObjective, penalty: Penalty, lam: float, goal: float
    ) -> None:
        super().__init__(objective.passes, objective.null, objective.null.place)
        self.objective, self.penalty, self.lam, self.goal = objective, penalty, lam, goal
        self.df, flat = np.nan, objective.flat
        self._columns = np.arange(flat.p)
        if flat.has_blocks:
            groups = np.arange(len(blocks_of(flat).weights))
            self._groups = group_terms(flat, penalty, groups)
        else:
            self._terms = QuadraticSolver(flat, penalty).terms(self._columns)
        self.priors, self._violations = np.zeros(flat.p), list[float]()

    def _assessed(self, point: Point) -> tuple[float, float]:
        """The penalty and the violation."""
        size, out = len(self._columns), np.empty((2, 1))
        coef, gradient = point.place[:size], point.gradient[:size]
        if self.objective.has_blocks:
            blocks = blocks_of(self.objective.flat)
            turned = (blocks.dual @ coef)[None], (blocks.basis @ gradient)[None]
            out[:, 0] = assess(self._groups, self.lam, *turned)
        else:
            terms = self._terms._replace(priors=self.priors)
            assess_points(
                terms, np.array([self.lam]), coef[None].copy(), gradient[None].copy(), out
            )
        level = self.passes.has_intercept * np.abs(point.gradient[size:]).max()
        return float(out[0, 0]), max(float(out[1, 0]), level)

    def height(self, point: Point) -> float:
        return point.loss + self._assessed(point)[0]

    @property
    def violation(self) -> float:
        return self._assessed(self.point)[1]

    @property
    def is_done(self) -> bool:
        level = np.abs(self.point.gradient[len(self._columns) :]).max() * self.passes.has_intercept
        return self.violation <= self.goal and level <= LEVEL_SHARE * self.goal

    def receive(self, new: Point) -> None:
        super().receive(new)
        self._violations.append(self.violation)

    @property
    def is_slow(self) -> bool:
        """Unless, at the pace of its last step, the step after the trial will do."""
        if len(self._violations) < 2:
            return True
        before, now = self._violations[-2:]
        return now * now * now > self.goal * before * before or now > FAST * before

    def minimum(self, model: Model, start: Floats) -> Floats:
        own = self.objective.least_squares(
            model._replace(hessian=model.hessian + np.diag(self.priors))
        )
        options = replace(own.options, tol=INNER_SHARE * own.options.tol)
        own, lambdas = (
            replace(own, options=options, total=self.objective.total),
            np.array([self.lam]),
        )
        first = Solution(lambdas, self._columns, start[None], *np.zeros((4, 1)))
        track = (BlockTrack if own.has_blocks else Track)(
            own, self.penalty, lambdas, first, capped=False
        )
        advance([track], 1)
        found, slopes = track.solution(), np.zeros(own.p)
        slopes[found.columns], self.df = found.coef[0], float(found.df[0])
        return slopes

    def begin(self, before: Floats) -> None:
        """From the known point nearest to where the path goes from the place `before`."""
        place, near = before, None
        for _ in range(3):
            if near is (near := self.passes.nearest(place)):
                break
            model = self.passes.model(near, self.passes.hessian_near((near.place + place) / 2))
            place = model.place(self.minimum(model, before[: len(model.linear)]))
        self.trial = place
        for known in self.objective.null, self.passes.nearest(place):
            is_there = np.abs(known.place - place).max() <= np.sqrt(self.goal)
            if is_there and self._admits(known) and self._assessed(known)[1] <= self.goal:
                self.point, self.trial = known, known.place

    def _admits(self, point: Point) -> bool:
        lower, upper = self.objective.flat.bounds
        coef = point.place[: len(lower)]
        return bool(((lower <= coef) & (coef <= upper)).all())

    def runaways(self) -> Flags:
        """The separating columns that, at the trial, the penalty no longer holds back."""
        flat, penalty = self.objective.flat, self.penalty
        coef, levels = self.trial[: flat.p], self.lam * flat.options.factors
        sizes, last = np.abs(coef), penalty.scaled_pieces(flat.curvature)[-1]
        if flat.has_blocks:
            blocks = blocks_of(flat)
            norms = np.sqrt(np.add.reduceat((blocks.dual @ coef) ** 2, blocks.starts[:-1]))
            owners = np.repeat(norms / np.sqrt(blocks.ranks), blocks.ranks)
            sizes = (abs(blocks.dual).T @ owners) / abs(blocks.dual).sum(axis=0).clip(1e-300)
        is_level = not (last[SLOPE:].any() or penalty.has_ridge or flat.options.lasso_share)
        is_free = (levels == 0) | (is_level & (sizes > last[START] * levels))
        is_open = np.isinf(np.where(coef > 0, flat.options.upper, flat.options.lower))
        separates = np.repeat(self.objective.separating > 0, self.passes.rank)
        return np.asarray(is_free & is_open & separates & (coef != 0))


def _held_back(descents: list[LambdaDescent]) -> int:
    """Give a column that runs away a weak prior, from that lambda on. A group has none, and ends
    the path. Returns how many lambdas are left."""
    priors = np.zeros(len(descents[0].priors))
    for k, one in enumerate(descents):
        if one.objective.separating.any() and (found := one.runaways()).any():
            if one.objective.has_blocks:
                return k
            priors = np.maximum(priors, found * one.objective.separating)
        one.priors = np.maximum(one.priors, priors)
    return len(descents)


def _unsaturated(descents: list[LambdaDescent]) -> int:
    """How many come before a fit that is all but exact. A convex path has at least one."""
    for k, one in enumerate(descents):
        objective, may_end = one.objective, k > 0 or one.penalty.concavity or not one.lam
        is_exact = one.point.loss < SATURATED * objective.null.loss
        if may_end and is_exact and not objective.family.has_dispersion:
            return k
    return len(descents)


def _solved(descents: list[LambdaDescent], start: Floats) -> Solution:
    """Each begins from the one before it, and the first from the place `start`."""
    objective, is_concave, stop = descents[0].objective, bool(descents[0].penalty.concavity), ""
    for one, before in zip(descents, [None, *descents], strict=False):
        one.begin(start if before is None else before.trial)
    for count in range(MOST_PASSES):
        for find, reason in (_held_back, SEPARATION), (_unsaturated, SATURATION):
            if descents and (left := find(descents)) < len(descents):
                descents, stop = descents[:left], SEPARATION if is_concave else reason
        if not (pending := [one for one in descents if not one.is_done]):
            break
        for before, one in pairwise(pending):
            if np.abs(one.trial - before.trial).max() <= SAME_PLACE:
                one.trial = before.trial
        step(pending)
        follows = is_concave and count < FOLLOWING_PASSES
        for one, before in zip(descents, [None, *descents], strict=False):
            if one.is_done:
                one.trial = one.point.place
            else:
                one.propose(None if not follows else start if before is None else before.trial)
    places = np.array([one.point.place for one in descents]).reshape(len(descents), len(start))
    coef, levels = objective.by_output(places)
    lambdas, violations, errors, df = np.array(
        [[one.lam, one.violation, 2 * one.point.loss, one.df] for one in descents]
    ).reshape(-1, 4).T.copy()  # fmt: skip
    separating = {
        one.lam: np.flatnonzero(one.priors * one.point.place[: len(one.priors)])
        for one in descents
        if one.priors.any()
    }
    columns = np.arange(objective.p)
    return Solution(lambdas, columns, coef, violations, errors, df, levels, stop, separating)


def solve_each(
    objectives: Sequence[PartitionedObjective], penalty: Penalty, lambdas: Floats,
    start: Solution | None = None,
) -> Solution:  # fmt: skip
    """One lambda for each of the objectives, which differ only in their options."""
    first, goals = objectives[0], targets(objectives[0], penalty, lambdas)
    place = first.null.place
    if start:
        place = first.place_of(first.slopes(start.columns, start.coef[-1:])[0])
    each = zip(objectives, lambdas.tolist(), goals.tolist(), strict=True)
    return _solved([LambdaDescent(one, penalty, lam, goal) for one, lam, goal in each], place)


@once_per_objective
def unpenalized_gradient(objective: PartitionedObjective) -> Floats:
    """(K, p) where only the columns with a penalty factor of 0 are fitted."""
    if not len(objective.unpenalized):
        return objective.linears
    own, is_free = objective.options, objective.options.factors == 0
    options = replace(
        own, lower=np.where(is_free, own.lower, 0), upper=np.where(is_free, own.upper, 0)
    )
    confined = replace(objective, options=options)
    descent = LambdaDescent(
        confined, Lasso(), 0.0, float(targets(confined, Lasso(), np.zeros(1))[0])
    )
    _solved([descent], objective.null.place)
    return np.atleast_2d(objective.by_output(descent.point.gradient[None])[0][0])


class PartitionedTrack:
    """As `Track`, but it solves ahead."""

    first_wanted = step_work = np.inf

    def __init__(
        self, objective: PartitionedObjective, penalty: Penalty, lambdas: Floats,
        start: Solution | None = None,
    ) -> None:  # fmt: skip
        self.objective, self.penalty, self.lambdas, self.solver = objective, penalty, lambdas, self
        self.done, self.ended = 0, False
        self._start, self._parts = start, list[Solution]()
        self._ahead: Solution | None = None

    def propose(self, stop: int) -> None:
        objective, wanted = self.objective, stop - self.done
        if self._ahead is None or not (len(self._ahead) or self._ahead.stop):
            lambdas = self.lambdas[self.done : self.done + max(wanted, AHEAD)]
            found = solve_each([objective] * len(lambdas), self.penalty, lambdas, self._start)
            if (too_large := found.sizes > objective.options.max_size).any():
                found = replace(found[: int(too_large.argmax())], stop=AT_CAP)
            self._start = self._ahead = found
        part, self._ahead = self._ahead[:wanted], self._ahead[wanted:]
        self.done, self.ended = self.done + len(part), len(part) < wanted and bool(part.stop)
        self._parts.append(replace(part, stop=part.stop if self.ended else ""))

    def solution(self) -> Solution:
        """The solutions accepted since the last call."""
        parts, self._parts = self._parts, [self._parts[-1][:0]]
        return joined(parts)
