"""Minimize a penalized likelihood on a working set by Newton steps through the same kernel.

Each step minimizes the penalty plus a quadratic model of the loss, and is kept only if the true
objective does not rise. Forming a Hessian costs as much as dozens of steps, so one is kept while
it serves, and Anderson's method makes up for its age. The certificate is of the true gradient.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.kernels.anderson import empty_history, mix
from surefit.kernels.path import assess_points, multiply_gram
from surefit.kernels.penalty import SLOPE, START
from surefit.kernels.storage import Block
from surefit.objective.kinds import LikelihoodObjective
from surefit.penalties import Penalty
from surefit.solvers.irls import IrlsSet
from surefit.solvers.quadratic import Proposal, Solver, run_kernel, targets
from surefit.solvers.separation import separating_places, weak_priors
from surefit.solvers.solution import Solution

MOST_STEPS = 200
HALVINGS = 6
INNER_SHARE = 0.01  # each model is solved until this share of the violation is left
# A Hessian is renewed when a step leaves more than this share of the violation, or when the steps
# beyond the FREE_STEPS that any lambda needs have cost as much: one for so many columns.
SLOW, FREE_STEPS, COLUMNS_PER_STEP = 0.6, 3, 25
# Near a minimum, Newton steps move the linear predictor by about the tolerance. Towards a minimum
# at infinity each moves it by about 1, however small the gradient.
SETTLED, RUNAWAY = 1e-2, 0.1
# A certified point is taken after so many such steps, if the data prove not to be separated.
DRIFTING_STEPS = 6
# With fewer rows than this for each column, columns separate the data by chance. A path then ends
# once several do so together, or this many each by itself.
ROWS_PER_COLUMN, MOST_SEPARATING = 4, 3
# With less than this share of the null deviance left, every row is fitted all but exactly.
SATURATED = 1e-3
# Quartiles of the linear predictor this far apart differ in odds or hazard by 160,000 times.
EXTREME = 12
# Damping, as a share of the null curvature: its least, and where steps are too short to count.
LEAST_DAMPING, HOPELESS_DAMPING = 0.05, 1e4
INNER_PATIENCE = 50
NEAR = 0.85  # an idle column is modelled once its gradient is this share of what lets it in
OBJECTIVE_ROUNDING = 1e-13

SEPARATION = "separation: some rows can be fitted exactly, so the coefficients have no finite best"
SATURATION = "saturation: the model explains over 99.9% of the deviance"


class Point(NamedTuple):
    coef: Floats
    fit: Evaluation
    gradient: Floats


class Step(NamedTuple):
    point: Point
    objective: float
    violation: float
    moved: float  # the range of the change in the linear predictor
    halvings: int


class Found(NamedTuple):
    """One solution."""

    coef: Floats
    gradient: Floats
    level: float
    loss: float
    violation: float


class NewtonSolver(Solver):
    """One lambda at a time."""

    objective: LikelihoodObjective

    def __init__(self, objective: LikelihoodObjective, penalty: Penalty) -> None:
        super().__init__(objective, penalty)
        self.loss = loss = objective.loss
        self.working: IrlsSet = IrlsSet(objective, self.most_members)
        self._null = self._near = objective.null
        self._formed_on: Indices = np.empty(0, np.intp)  # the working set that the model is for
        self._counted = slice(None) if loss.weights.all() else np.flatnonzero(loss.weights)
        self._is_wide = objective.n < ROWS_PER_COLUMN * objective.p
        self._settled = SETTLED * max(objective.options.tol / 1e-4, 1)
        self._scale = abs(self._null.loss) + float(self._null.curvature.sum()) * loss.unit**2

    def solve(self, start: Floats, lambdas: Floats, with_residuals: bool) -> Proposal:
        columns, goals = self.working.columns.copy(), targets(self.objective, self.penalty, lambdas)
        self._all_terms, self._lam = self.terms(columns), float(lambdas[0])
        self._latest = point = self._point(start, self._near)
        if not np.array_equal(columns, self._formed_on):
            self._formed_on = columns
            self._renew(point)
        found = [Found(start, point.gradient, point.fit.intercept, point.fit.loss, 0.0)]
        separating, stop = {}, ""
        while len(found) <= len(lambdas) and not stop:
            more, stop = self._advance(found, lambdas, goals)
            for lam, one in zip(lambdas[len(found) - 1 :].tolist(), more, strict=False):
                if self.priors.any():
                    separating[lam] = columns[one.coef * self.priors[columns] != 0]
            found += more
        coef, _, levels, losses, violations = (
            np.array(one)[1:] for one in zip(*found, strict=True)
        )
        count = len(coef)
        figures = violations, 2 * losses, np.full(count, np.nan), levels
        solution = Solution(lambdas[:count], columns, coef, *figures, stop, separating)
        residuals = None
        if with_residuals and count:
            residuals = self.working.scores(coef, levels) / np.sqrt(self.loss.weights).clip(1e-300)
        return Proposal(solution, found[-1].gradient, residuals)

    def _advance(
        self, found: list[Found], lambdas: Floats, goals: Floats
    ) -> tuple[list[Found], str]:
        """The next solutions after the start and those in `found`; or why there are none."""
        index, last = len(found) - 1, found[-1]
        lam, guess = float(lambdas[index]), None
        point = (
            self._latest if self._latest.coef is last.coef else self._point(last.coef, self._near)
        )
        self._lam = lam
        if self._omits_entrants(point):
            self._renew(point)
        if index > 1 and lambdas[index - 2] > lambdas[index - 1] >= lam > 0:
            steps = np.diff(np.log(lambdas[index - 2 : index + 1]))
            ahead = min(steps[1] / steps[0], 1)
            pairs = (last.coef, found[-2].coef), (last.gradient, found[-2].gradient)
            guess = self._linear(*(now + ahead * (now - then) for now, then in pairs))
        step, places = self._minimize(point, float(goals[index]), guess)
        while len(places):
            columns = self.working.columns[places]
            is_many = len(places) > 1 or np.count_nonzero(self.priors) >= MOST_SEPARATING
            if (
                self._is_wide
                and is_many
                and lam > 0
                and self.objective.options.factors[columns].any()
            ):
                return [], SEPARATION
            self.priors[columns] = weak_priors(self.objective, columns)
            self._all_terms = self.terms(self.working.columns)
            self._renew(point)
            step, places = self._minimize(point, float(goals[index]), None)
        if self._is_saturated(step.point.fit.loss) or self._is_extreme(step.point):
            return [], SEPARATION if self.concavity else SATURATION
        coef, fit, gradient = self._latest = step.point
        self._near = fit
        return [Found(coef, gradient, fit.intercept, fit.loss, step.violation)], ""

    def _is_saturated(self, loss: float) -> bool:
        """Large counts may leave as little deviance as that; a tilted loss may fall without end."""
        is_open = bool(self.objective.family.has_dispersion or self._lam == 0 or self.priors.any())
        is_open |= self._lam >= self.first_wanted and not self.concavity
        return bool(loss < (-self._scale if is_open else SATURATED * self._null.loss))

    def _is_extreme(self, point: Point) -> bool:
        """Whether a concave fit to wide data has all but separated most of its rows."""
        if not (self._is_wide and self.concavity):
            return False
        fitted = (point.fit.eta - self.loss.offset)[self._counted] / self.loss.unit
        return bool(
            np.ptp(fitted) > 2 * EXTREME and np.ptp(np.percentile(fitted, [25, 75])) > EXTREME
        )

    def _assess(self, point: Point) -> tuple[float, float]:
        """The objective and the violation."""
        out = np.empty((2, 1))
        assess_points(
            self._all_terms, np.array([self._lam]), point.coef[None], point.gradient[None], out
        )
        return point.fit.loss + float(out[0, 0]), float(out[1, 0])

    def _point(self, coef: Floats, near: Evaluation) -> Point:
        fit = self.loss.evaluate(self.working.held.fitted(coef), near.intercept)
        usable = fit.score if np.isfinite(fit.loss) else near.score
        return Point(coef, fit, self.working.held.gradient(usable))

    def _renew(self, point: Point, damping: float = 0.0) -> None:
        """Form the model at `point`, on the columns that are active or may soon be."""
        columns = self.working.columns
        is_near = np.abs(point.gradient) >= NEAR * self._lam * self.entry_thresholds[columns]
        self._curved = self.loss.observed(point.fit)
        self._block: Block = self.working.model(self._curved, damping, is_near | (point.coef != 0))
        self._terms = self.terms(columns[self.working.places])
        self._formed_at, self._damping, self._debt = point, damping, 0
        self._history = empty_history(1, len(self.working.places))

    def _omits_entrants(self, point: Point) -> bool:
        """Whether a column that the model leaves out is active, or should become so."""
        if len(self.working.places) == len(point.coef):
            return False
        limits = self._lam * self.entry_thresholds[self.working.columns]
        is_due = (np.abs(point.gradient) > limits) | (point.coef != 0)
        is_due[self.working.places] = False
        return bool(is_due.any())

    def _linear(self, coef: Floats, gradient: Floats) -> Floats:
        """The linear term with which the model has that gradient at those coefficients."""
        multiply_gram(self._block, coef[self.working.places])
        return gradient[self.working.places] - self._block.gradient

    def _step(self, now: Step, linear: Floats, goal: float, tries: int) -> Step | None:
        """The model's minimum, halved until the objective does not rise; or None."""
        self._block.linear[:] = linear
        start, goals = now.point, np.array([max(INNER_SHARE * now.violation, 1e-3 * goal)])
        coef = np.zeros(len(start.coef))
        coef[self.working.places] = run_kernel(
            self._block,
            self._terms,
            start.coef[self.working.places],
            np.array([self._lam]),
            goals,
            INNER_PATIENCE,
        ).coef[0]
        for halvings in range(tries):
            point = self._point(coef, start.fit)
            objective, violation = self._assess(point)
            if objective <= now.objective + OBJECTIVE_ROUNDING * self._scale:
                moved = np.ptp((point.fit.eta - start.fit.eta)[self._counted]) / self.loss.unit
                return Step(point, objective, violation, float(moved), halvings)
            coef = (coef + start.coef) / 2
        return None

    def _minimize(self, point: Point, goal: float, guess: Floats | None) -> tuple[Step, Indices]:
        """The solution from `point`; or the places of columns that separate the data on the way.

        `guess` is an extrapolated linear term for the model. If it fails the plain one is tried,
        then a fresh Hessian, then shorter steps, then damping.
        """
        now, drifts, curvature = (
            Step(point, *self._assess(point), 0.0, 0),
            0,
            self.objective.curvature,
        )
        self._history.counts[:] = -1
        for count in range(MOST_STEPS):
            is_settled = now.moved <= self._settled or drifts >= DRIFTING_STEPS
            if (now.violation <= goal and is_settled) or self._is_saturated(now.point.fit.loss):
                break
            if self._damping > HOPELESS_DAMPING * curvature:
                self._renew(now.point)
                break
            is_last_resort = self._formed_at is now.point and guess is None
            linear = self._linear(now.point.coef, now.point.gradient) if guess is None else guess
            step = self._step(now, linear, goal, HALVINGS if is_last_resort else 1)
            if step is None:
                if guess is None:
                    damping = max(4 * self._damping, LEAST_DAMPING * curvature)
                    self._renew(now.point, damping if is_last_resort else 0.0)
                guess, self._history.counts[:] = None, -1
                continue
            if step.moved > RUNAWAY and self._is_extreme(step.point):
                return step, np.empty(0, np.intp)
            is_suspect = (
                (count and count % FREE_STEPS == 0)
                or drifts
                or self._is_saturated(step.point.fit.loss)
            )
            if (
                is_suspect
                and step.moved > RUNAWAY
                and len(places := self._separating(now.point, step.point))
            ):
                return step, places
            self._debt += count >= FREE_STEPS
            is_old = (self._debt - 1) * COLUMNS_PER_STEP > len(self.working.places)
            is_slow = count > 1 and step.violation > max(SLOW * now.violation, goal)
            is_drifting = count > 0 and step.violation <= goal and step.moved > self._settled
            drifts += is_drifting
            if (
                step.halvings
                or is_old
                or is_slow
                or is_drifting
                or self._omits_entrants(step.point)
            ):
                is_damped = self._damping >= LEAST_DAMPING * curvature
                self._renew(step.point, self._damping / 4 if is_damped else 0.0)
                now, guess = step, None
            else:
                now, guess = step, self._extrapolate(linear, step.point)
        return now, np.empty(0, np.intp)

    def _separating(self, before: Point, after: Point) -> Indices:
        """Among the columns that nothing holds back, along the last step or the whole fit."""
        terms, coef = self._all_terms, after.coef
        is_level = not self.pieces[-1, SLOPE:].any() and not self.penalty.has_ridge
        is_flat = (terms.l1 + terms.l2 == 0) | (
            is_level & (np.abs(coef) > self.pieces[-1, START] * terms.l1) & (terms.l2 == 0)
        )
        places = np.empty(0, np.intp)
        for direction in coef - before.coef, coef:
            is_open = is_flat & np.isinf(np.where(direction > 0, terms.upper, terms.lower))
            if not len(places) and is_open.any():
                places = separating_places(self.loss, self.working.held, direction * is_open)
        return places

    def _extrapolate(self, linear: Floats, point: Point) -> Floats:
        """The next linear term: the mix of recent ones under which model and loss best agree."""
        places, inputs = self.working.places, linear[None].copy()
        mismatch = point.gradient[places] - self._block.gradient
        mix(self._history, np.zeros(1, np.intp), inputs, mismatch[None], point.coef[None, places])
        return np.asarray(inputs[0])
