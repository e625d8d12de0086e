"""Minimize a penalized likelihood on a working set: serve the Newton kernel, and heed
separation."""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.kernels import newton
from surefit.kernels.anderson import empty_history
from surefit.kernels.compile import address_of
from surefit.kernels.likelihood import CURVATURES, UNCOMPILED
from surefit.kernels.newton import (
    CONSTANT,
    DAMPING,
    HAS_MODEL,
    INDEX,
    LEVEL,
    LOSS,
    MOVED,
    NOW,
    PHASE,
    SPREAD,
    VIOLATION,
    Model,
    Points,
    Rules,
    State,
)
from surefit.kernels.path import solve_block
from surefit.kernels.penalty import SLOPE, START
from surefit.objective.kinds import LikelihoodObjective
from surefit.penalties import Penalty
from surefit.solvers.irls import IrlsSet
from surefit.solvers.quadratic import Proposal, Solver, empty_run, empty_search, targets
from surefit.solvers.separation import separating_places, weak_priors
from surefit.solvers.solution import Solution

# At the default tolerance, a step that moves the linear predictor less than this is the last.
SETTLED = 1e-2
# With fewer rows than this for each column, columns separate the data by chance. A path then ends
# once several do so together, or this many each by itself.
ROWS_PER_COLUMN, MOST_SEPARATING = 4, 3
# With less than this share of the null deviance left, every row is fitted all but exactly.
SATURATED = 1e-3
# Quartiles of the linear predictor this far apart differ in odds or hazard by 160,000 times.
EXTREME = 12
# A Hessian of this many columns costs as much as a step in Python, and as a compiled one.
COLUMNS_PER_STEP = 25.0, 12.0
INNER_PATIENCE = 50
OBJECTIVE_ROUNDING = 1e-13

SEPARATION = "separation: some rows can be fitted exactly, so the coefficients have no finite best"
SATURATION = "saturation: the model explains over 99.9% of the deviance"


def _empty_points(count: int, size: int) -> Points:
    coef, gradient = np.zeros((2, count, size))
    return Points(coef, gradient, np.zeros((count, 6)))


class NewtonSolver(Solver):
    """One lambda at a time."""

    objective: LikelihoodObjective

    def __init__(self, objective: LikelihoodObjective, penalty: Penalty) -> None:
        super().__init__(objective, penalty)
        self.loss = loss = objective.loss
        self.working: IrlsSet = IrlsSet(objective, self.most_members)
        self._null = null = objective.null
        self._fits = [null, null]  # at the kernel's two points, if the loss is not compiled
        self._columns: Indices | None = None  # that the kernel's arrays are for
        self._level, self._levels = null.intercept, np.array([0.0, np.nan])
        self._counted = slice(None) if loss.weights.all() else np.flatnonzero(loss.weights)
        self._is_wide = objective.n < ROWS_PER_COLUMN * objective.p
        self._scale = abs(null.loss) + float(null.curvature.sum()) * loss.unit**2
        self._is_level = not self.pieces[-1, SLOPE:].any() and not penalty.has_ridge

    @property
    def step_work(self) -> float:
        working = self.working
        return np.inf if working.is_compiled else len(self.loss.y) * len(working.columns)

    def _allot(self) -> None:
        """The kernel's arrays, for the working set as it now is."""
        self._columns = columns = self.working.columns.copy()
        size, self._levels[DAMPING] = len(columns), 0.0
        self._block = block = self.working.block()
        self._data = data = self.working.likelihood(block)
        self._terms = self.terms(columns)
        search = empty_search(np.zeros(size), INNER_PATIENCE)
        run = empty_run(np.zeros(1), np.zeros(1), size)
        self._state = State(
            _empty_points(2, size), np.zeros(11, np.intp), self._levels, np.zeros(size, bool)
        )
        anderson = np.zeros((2, size)), empty_history(1, size), np.zeros(1, np.intp)
        solver = address_of(solve_block, block, self._terms, search, run, 0)
        server = 0 if data.form == UNCOMPILED else address_of(newton.serve, 0, data, self._state)
        self._model = Model(*anderson, search, run, solver, server)

    def solve(self, start: Floats, lambdas: Floats, with_residuals: bool) -> Proposal:
        working = self.working
        if self._columns is None or not np.array_equal(working.columns, self._columns):
            self._allot()
        path = _empty_points(len(lambdas) + 1, len(start))
        path.coef[0], path.figures[0, LEVEL] = start, self._level
        if np.isnan(self._levels[CONSTANT]):
            first = self._fit_at(start) if start.any() else self._null
            path.figures[0, [LOSS, LEVEL]] = first.loss, first.intercept
        asked = np.array([lambdas, targets(self.objective, self.penalty, lambdas), lambdas])
        asked[2], self._since = self._floors(lambdas), np.where(self.priors > 0, 0, len(lambdas))
        count, stop = 0, ""
        while count < len(lambdas) and not stop:
            count, stop = self._advance(asked, path, count)
        columns, coef, figures = self._columns, path.coef[1 : count + 1], path.figures[: count + 1]
        assert columns is not None
        separating = {
            float(lambdas[k]): columns[(coef[k] != 0) & (self._since[columns] <= k)]
            for k in range(self._since.min(), count)
        }
        losses, levels, violations = figures[1:, [LOSS, LEVEL, VIOLATION]].T
        self._level = float(figures[-1, LEVEL])
        solution = Solution(
            lambdas[:count], columns, coef, violations, 2 * losses, np.full(count, np.nan), levels,
            stop, separating,
        )  # fmt: skip
        residuals = None
        if with_residuals and count:
            residuals = working.scores(coef, levels) / np.sqrt(self.loss.weights).clip(1e-300)
        return Proposal(solution, path.gradient[count], residuals)

    def _floors(self, lambdas: Floats) -> Floats:
        """The losses below which a fit is saturated.

        Large counts may leave as little deviance as that; a tilted loss may fall without end.
        """
        is_open = (lambdas == 0) | (self.objective.family.has_dispersion or self.priors.any())
        is_open |= (lambdas >= self.first_wanted) & (not self.concavity)
        return np.where(is_open, -self._scale, SATURATED * self._null.loss)

    def _advance(self, asked: Floats, path: Points, first: int) -> tuple[int, str]:
        """Go on from lambda `first`. Returns how many are then solved, and why no more can be."""
        return self._follow(asked, path, first, asked.shape[1])

    def _follow(self, asked: Floats, path: Points, first: int, last: int) -> tuple[int, str]:
        state, terms, is_compiled = self._state, self._terms, self._data.form != UNCOMPILED
        counts, points = state.counts, state.points
        counts[PHASE], counts[INDEX] = newton.START, first
        rules = Rules(
            float(self.objective.curvature),
            OBJECTIVE_ROUNDING * self._scale,
            SETTLED * max(self.objective.options.tol / 1e-4, 1.0),
            2.0 * EXTREME if self._is_wide and self.concavity else np.inf,
            bool(self._is_level or not (asked[0, last - 1] and terms.factors.all())),
            self.working.omits,
            1 if self.concavity else 2,
            not (self.working.has_gram or self.concavity),
            1e-3 if self.working.has_gram else 0.3,
            COLUMNS_PER_STEP[is_compiled]
            if self.working.has_gram or not self.loss.is_separable
            else np.inf,
        )
        arguments = self._block, terms, state, self._model, rules, self._data, asked, path, last
        while request := newton.follow(*arguments):
            index, now = int(counts[INDEX]), counts[NOW]
            if request == newton.EVALUATE:
                self._evaluate(1 - now)
            elif request == newton.MODEL:
                if is_compiled:
                    curvature = self._data.rows[CURVATURES + now]
                    self._form(self._null._replace(curvature=curvature))
                else:
                    self._form(self.loss.observed(self._fits[now]))
            elif request == newton.DOUBTFUL:
                is_saturated = path.figures[index, LOSS] < asked[2, index - 1]
                if is_saturated or self._is_extreme(path.coef[index]):
                    return index - 1, SEPARATION if self.concavity else SATURATION
            elif request == newton.SUSPECT:
                if points.figures[now, SPREAD] > rules.far and self._is_extreme(points.coef[now]):
                    return index, SEPARATION
                if len(places := self._separating(points.coef[1 - now], points.coef[now])):
                    return index, self._restrain(places, asked, index)
        return last, ""

    def _fit_at(self, coef: Floats, level: float | None = None) -> Evaluation:
        guess = self._level if level is None else level
        return self.loss.evaluate(self.working.held.fitted(coef), guess)

    def _evaluate(self, which: int) -> None:
        points, near = self._state.points, self._fits[1 - which]
        self._fits[which] = fit = self._fit_at(points.coef[which], near.intercept)
        self._levels[CONSTANT], figures = 0.0, points.figures[which]
        figures[LOSS], figures[LEVEL] = fit.loss, fit.intercept
        if np.isfinite(fit.loss):
            points.gradient[which] = self.working.held.gradient(fit.score)
            figures[MOVED] = np.ptp((fit.eta - near.eta)[self._counted]) / self.loss.unit
            if self._is_wide and self.concavity:
                figures[SPREAD] = (
                    np.ptp((fit.eta - self.loss.offset)[self._counted]) / self.loss.unit
                )

    def _form(self, at: Evaluation) -> None:
        self._total = float(at.curvature.sum())
        self._data.means[:] = self.working.held.gradient(at.curvature) / max(self._total, 1e-300)
        self._data.means[:] *= self.loss.has_intercept
        self.working.form(self._block, at, self._levels[DAMPING], self._state.is_live)

    def _is_extreme(self, coef: Floats) -> bool:
        """Whether a concave fit to wide data has all but separated most of its rows."""
        low, high = np.percentile(self.working.held.fitted(coef)[self._counted], [25, 75])
        return bool(high - low > EXTREME * self.loss.unit)

    def _separating(self, before: Floats, coef: Floats) -> Indices:
        """Among the columns that nothing holds back, along the last step or the whole fit."""
        terms = self._terms
        is_flat = (terms.l1 + terms.l2 == 0) | (
            self._is_level & (np.abs(coef) > self.pieces[-1, START] * terms.l1) & (terms.l2 == 0)
        )
        places = np.empty(0, np.intp)
        for direction in coef - before, coef:
            is_open = is_flat & np.isinf(np.where(direction > 0, terms.upper, terms.lower))
            if not len(places) and is_open.any():
                places = separating_places(self.loss, self.working.held, direction * is_open)
        return places

    def _restrain(self, places: Indices, asked: Floats, index: int) -> str:
        """Give separating columns a weak prior from lambda `index` on; or say why the path ends."""
        columns = self.working.columns[places]
        is_many = len(places) > 1 or np.count_nonzero(self.priors) >= MOST_SEPARATING
        is_penalized = asked[0, index] > 0 and self.objective.options.factors[columns].any()
        if self._is_wide and is_many and is_penalized:
            return SEPARATION
        self.priors[columns] = self._terms.priors[places] = weak_priors(self.objective, columns)
        self._since[columns], self._state.counts[HAS_MODEL] = index, False
        asked[2] = self._floors(asked[0])
        return ""
