"""Solve on a working set of groups, in their coordinates: least squares, or any other loss."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from surefit.arrays import Floats, Indices
from surefit.errors import require_memory
from surefit.kernels.blocks import assess
from surefit.kernels.newton import HOPELESS_DAMPING, LEAST_DAMPING
from surefit.linalg.matrix import TILE
from surefit.objective.base import Objective
from surefit.objective.blocks import blocks_of
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.penalties import Penalty
from surefit.solvers.block_descent import BlockDescent, group_terms
from surefit.solvers.newton import EXTREME, SATURATED, SATURATION, SEPARATION
from surefit.threads import spans

WAY_OUT = "Use larger lambdas, a penalty that selects, or max_size."
MOST_STEPS, HALVINGS, INNER_ROUNDS = 200, 25, 10
INNER_SHARE = 0.02  # each model is solved until this share of the violation is left
FREE_STEPS = 2  # that a lambda needs even with a fresh Hessian
# In multiplications, a step costs this much in Python, and so many passes over the Hessian and the
# columns.
STEP_OVERHEAD, PASSES = 2e6, 60
# Near a minimum, Newton steps move the linear predictor by about the tolerance. Towards a minimum
# at infinity each moves it by about 1, however small the gradient.
SETTLED, DRIFTING_STEPS = 0.05, 6


class Point(NamedTuple):
    """One solution."""

    lam: float
    coef: Floats  # (r, m)
    gradient: Floats  # (r, m) downhill
    error: float  # the mean deviance
    level: Any  # the intercept of each output
    violation: float
    fit: Any = None  # the loss's evaluation


class BlockSet(ABC):
    """Some groups, with m coordinates in all."""

    first_wanted = np.inf  # a convex path does not end before this lambda, where it has a fit

    def __init__(self, objective: Objective, penalty: Penalty) -> None:
        self.objective, self.penalty, self.blocks = objective, penalty, blocks_of(objective)
        self.groups: Indices = np.empty(0, np.intp)
        self.contrasts = objective.contrasts
        self.coef = np.zeros((self.contrasts.shape[1], 0))  # where the next solve starts
        self._recent: list[Point] = []
        self._is_concave = penalty.concavity > 0

    @property
    def is_whole(self) -> bool:
        """Whether it holds every group, so that no residuals are needed to check others."""
        return len(self.groups) == len(self.blocks.weights)

    @property
    def step_work(self) -> float:
        """Multiplications between two returns to Python."""
        rows = 0 if self.objective.is_squared_error else self.objective.n
        return self.coef.size * (rows + self.coef.shape[1])

    def exchange(self, stays: Any, new: Indices) -> None:
        """Keep the groups flagged by `stays`, and put the `new` after them."""
        kept = np.flatnonzero(np.repeat(stays, self.blocks.ranks[self.groups]))
        self.groups = np.concatenate([self.groups[stays], new])
        self.columns, self.basis = self.blocks.part(self.groups)
        coef = np.zeros((len(self.coef), self.basis.shape[0]))
        coef[:, : len(kept)] = self.coef[:, kept]
        self.restart(coef)
        self._rebuild(kept, new)

    def restart(self, coef: Floats) -> None:
        self.coef, self._recent = coef, []

    def _exchanged(self, held: Floats, kept: Indices, new: Indices, weighted: bool) -> Floats:
        """(m, n) the coordinates' columns."""
        objective = self.objective
        assert isinstance(objective, RowObjective)
        size, n = self.basis.shape[0], len(objective.response)
        require_memory(f"Holding {size:,} columns in play", 16 * size * n, WAY_OUT)
        matrix, values = objective.matrix if weighted else objective.unweighted, np.empty((size, n))
        if len(kept):
            held.take(kept, axis=0, out=values[: len(kept)], mode="clip")
        filled = len(kept)
        for some in spans(len(new), max(TILE // (n * int(self.blocks.ranks.max(initial=1))), 1)):
            columns, basis = self.blocks.part(new[some])
            values[filled : filled + basis.shape[0]] = basis @ matrix.columns(columns)
            filled += basis.shape[0]
        return values

    def _ahead(self, lam: float) -> Point | None:
        """A guess at the solution, carried on from the last ones of a convex path."""
        if len(self._recent) < 2 or self._is_concave:
            return None
        recent, last = self._recent, self._recent[-1]
        if len(recent) > 2 and ((recent[0].coef == 0) != (last.coef == 0)).any():
            recent = recent[-2:]  # the path has a kink
        knots = [one.lam for one in recent]
        if len(set(knots)) < len(knots) or not 0 < last.lam**2 <= 1.01 * lam * knots[-2]:
            return None
        coef: Any = 0.0
        gradient, level = coef, coef
        for one in recent:
            share = math.prod([(lam - b) / (one.lam - b) for b in knots if b != one.lam])
            coef += share * one.coef
            if one.fit is not None:  # least squares needs only the coefficients
                gradient, level = gradient + share * one.gradient, level + share * one.level
        return Point(last.lam, coef, gradient, last.error, level, last.violation, last.fit)

    def solve(self, lambdas: Floats, goals: Floats) -> tuple[list[Point], str]:
        """Each lambda in turn; fewer, with the reason, if the path must stop."""
        points: list[Point] = []
        for lam, goal in zip(lambdas.tolist(), goals.tolist(), strict=True):
            if isinstance(point := self._minimize(lam, goal), str):
                return points, point
            points.append(point._replace(fit=None) if self.is_whole else point)
            self.coef, self._recent = point.coef, [*self._recent[-2:], point]
        return points, ""

    @abstractmethod
    def _rebuild(self, kept: Indices, new: Indices) -> None: ...

    @abstractmethod
    def _minimize(self, lam: float, goal: float) -> Point | str: ...

    @abstractmethod
    def residuals(self, points: list[Point]) -> Floats:
        """(L, r, n) whose products with the columns of Z are the gradients."""


class SquaresSet(BlockSet):
    """Least squares, from the groups' part of G."""

    _held = _gram = np.empty((0, 0))

    def _rebuild(self, kept: Indices, new: Indices) -> None:
        objective, size, count = self.objective, self.basis.shape[0], len(kept)
        require_memory(f"The Gram matrix of {size:,} columns in play", 32 * size**2, WAY_OUT)
        if len(new) == len(self.blocks.weights):  # no other groups will need residuals
            gram = self.basis @ (self.basis @ objective.gram_of(self.columns)).T
        else:
            self._held, gram = self._exchanged(self._held, kept, new, True), np.empty((size, size))
            gram[:count, :count] = self._gram.take(kept, 0).take(kept, 1)
            gram[count:] = self._held[count:] @ self._held.T
            gram[:count, count:] = gram[count:, :count].T
        self._gram = np.ascontiguousarray(gram)
        self._linear = np.ascontiguousarray((self.basis @ objective.linears.T[self.columns]).T)
        terms = group_terms(objective, self.penalty, self.groups)
        self._descent = BlockDescent(terms, len(self.coef))

    def _minimize(self, lam: float, goal: float) -> Point:
        start = ahead.coef if (ahead := self._ahead(lam)) else self.coef
        coef, gradient, violation = self._descent.minimize(
            self._gram, self._linear, start, lam, goal
        )
        error = self.objective.total - float(np.vdot(coef, self._linear + gradient))
        return Point(lam, coef, gradient, error, self.objective.null_levels, violation)

    def residuals(self, points: list[Point]) -> Floats:
        assert isinstance(self.objective, RowObjective)
        fitted = np.concatenate([one.coef for one in points]) @ self._held
        return self.objective.responses - fitted.reshape(len(points), len(self.coef), -1)


class LikelihoodSet(BlockSet):
    """Proximal Newton steps. The Hessian follows the path by BFGS updates, and is formed anew when
    the steps that its age has cost would have paid for that."""

    objective: LikelihoodObjective
    _held = np.empty((0, 0))
    _hessian: Floats
    _level: Any = 0.0  # the latest intercept

    def _rebuild(self, kept: Indices, new: Indices) -> None:
        size, n = self.coef.size, len(self.objective.response)
        require_memory(f"The Hessian of {size:,} coefficients in play", 32 * size**2, WAY_OUT)
        self._held = self._exchanged(self._held, kept, new, False)
        self._terms = group_terms(self.objective, self.penalty, self.groups, len(self.coef))
        self._descent = BlockDescent(self._terms, 1)
        self._price = 2 + 3 * (n + PASSES) * size**2 / (STEP_OVERHEAD + PASSES * size * (size + n))
        self._debt = np.inf

    def _point(self, lam: float, coef: Floats, level: Any) -> Point:
        loss, is_scalar = self.objective.loss, len(self.contrasts) == 1
        fitted = self.contrasts @ coef @ self._held
        fit = loss.evaluate(fitted[0] if is_scalar else fitted, level)
        score = fit.score if np.isfinite(fit.loss) else self.objective.null.score
        gradient = self.contrasts.T @ (score.reshape(fitted.shape) @ self._held.T)
        return Point(lam, coef, gradient, 2 * fit.loss, fit.intercept, np.inf, fit)

    def _assessed(self, point: Point, lam: float) -> tuple[Point, float]:
        """With its violation at `lam`; and the objective."""
        penalty, violation = assess(self._terms, lam, _flat(point.coef), _flat(point.gradient))
        violation = violation if point.error < np.inf else np.inf
        return point._replace(lam=lam, violation=violation), point.error / 2 + penalty

    def _model_minimum(self, coef: Floats, gradient: Floats, lam: float, goal: float) -> Floats:
        start = _flat(coef)
        linear = _flat(gradient) + start @ self._hessian
        found = self._descent.minimize(self._hessian, linear, start, lam, goal, INNER_ROUNDS)[0]
        return found.reshape(-1, len(coef)).T

    def _update(self, before: Point, after: Point) -> None:
        step, change = _flat(after.coef - before.coef), _flat(before.gradient - after.gradient)
        modelled = step @ self._hessian
        true, own = float(np.vdot(step, change)), float(np.vdot(step, modelled))
        if 0 < own < 10 * true < 100 * own:
            pair = np.concatenate([change, modelled])
            self._hessian = blas.dgemm(
                1.0, pair.T / [true, -own], pair, 1.0, self._hessian.T, overwrite_c=True
            ).T

    def _minimize(self, lam: float, goal: float) -> Point | str:
        objective, null = self.objective, self.objective.null
        last = self._recent[-1] if self._recent else self._point(lam, self.coef, self._level)
        now, height = self._assessed(last, lam)
        unit, guess = objective.loss.unit, self._ahead(lam)
        rounding = 1e-13 * (abs(null.loss) + objective.curvature * unit**2)
        may_drift = self._is_concave or not (lam * self._terms.weights).all()
        moved, drifts, damping = 0.0, 0, 0.0
        for count in range(MOST_STEPS):
            if now.violation <= goal:
                if moved <= SETTLED * unit:
                    break
                self._debt, drifts = np.inf, drifts + 1
            if drifts > DRIFTING_STEPS or self._is_saturated(now):
                return SEPARATION if may_drift else SATURATION
            self._debt += count >= FREE_STEPS
            if is_fresh := self._debt > self._price:
                curved = objective.loss.observed(now.fit)
                self._hessian, self._debt = objective.loss.hessian(curved, self._held), 0
                self._hessian.flat[:: len(self._hessian) + 1] += damping * objective.curvature
            inner = INNER_SHARE * now.violation * (INNER_SHARE if guess else 1)
            inner = max(inner, goal * (1e-4 if drifts else 0.3))
            start = guess or now
            coef = self._model_minimum(start.coef, start.gradient, lam, inner)
            is_last_resort, guess = is_fresh and guess is None, None
            for _ in range(HALVINGS if is_last_resort else 1):
                new, reached = self._assessed(self._point(lam, coef, start.level), lam)
                if reached <= height + rounding:
                    break
                coef = (coef + now.coef) / 2
            else:
                if is_last_resort:  # a concave model's minimum need not lie downhill
                    damping = max(4 * damping, LEAST_DAMPING)
                if damping > HOPELESS_DAMPING:
                    break
                self._debt = np.inf
                continue
            damping /= 4
            if new.violation > goal or count:
                self._update(now, new)
            if may_drift:
                moved = float(np.ptp((new.fit.eta - now.fit.eta)[..., objective.loss.weights > 0]))
            now, height, self._level = new, reached, new.level
        is_lost = may_drift and now.violation > goal and np.ptp(now.fit.eta) > 2 * EXTREME * unit
        if is_lost or self._is_saturated(now):
            return SEPARATION if may_drift else SATURATION
        return now

    def _is_saturated(self, point: Point) -> bool:
        """Large counts may leave as little deviance as that; a tilted loss may fall without end."""
        objective = self.objective
        is_wanted = point.lam >= self.first_wanted and point.lam > 0 and not self.penalty.concavity
        if objective.family.has_dispersion or is_wanted:
            return (
                point.error < -objective.null_error - objective.curvature * objective.loss.unit**2
            )
        return point.error < SATURATED * objective.null_error

    def residuals(self, points: list[Point]) -> Floats:
        scores = np.array([self.contrasts.T @ np.atleast_2d(one.fit.score) for one in points])
        return np.asarray(scores / self.objective.matrix.root_weights.clip(1e-300))


def _flat(values: Floats) -> Floats:
    """(1, m r), with each coordinate's r outputs side by side."""
    return np.ascontiguousarray(values.T).reshape(1, -1)
