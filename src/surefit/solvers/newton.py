"""Minimize a penalized likelihood on a working set by Newton steps through the same kernel.

Each step minimizes the penalty plus a quadratic model of the loss, and is kept only if the true
objective does not rise. Forming a Hessian costs as much as dozens of steps, so one is kept while
it serves, and Anderson's method makes up for its age. The certificate is of the true gradient.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Evaluation
from surefit.kernels.path import assess_point, multiply_gram
from surefit.kernels.penalty import Terms
from surefit.kernels.storage import Block
from surefit.objective.kinds import LikelihoodObjective
from surefit.penalties import Penalty
from surefit.solvers.irls import IrlsSet
from surefit.solvers.quadratic import Proposal, Solver, run_kernel, targets
from surefit.solvers.solution import Solution

MOST_STEPS = 200
HALVINGS = 6
INNER_SHARE = 0.01  # each model is solved until this share of the violation is left
DEPTH = 5  # steps that Anderson's method looks back on
# A Hessian is renewed when a step leaves more than this share of the violation, or when the steps
# beyond the FREE_STEPS that any lambda needs have cost as much: one for so many columns.
SLOW, FREE_STEPS, COLUMNS_PER_STEP = 0.6, 3, 25
# Near a minimum, Newton steps move the linear predictor by about the tolerance. Towards a minimum
# at infinity each moves it by about 1, however small the gradient.
SETTLED, RUNAWAY, RUNAWAY_STEPS = 1e-2, 0.1, 3
# With less than this share of the null deviance left, every row is fitted all but exactly.
SATURATED = 1e-3
# Two rows whose linear predictors differ by this much differ in odds or hazard by more than double
# precision can add up. If half of it separates the quartiles, the fit is running away.
EXTREME = 40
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


class NewtonSolver(Solver):
    def __init__(self, objective: LikelihoodObjective, penalty: Penalty) -> None:
        super().__init__(objective, penalty)
        self.loss = loss = objective.loss
        self.working: IrlsSet = IrlsSet(objective, self.most_members)
        self._null = objective.null
        self._formed_on: Indices = np.empty(0, np.intp)  # the working set that the model is for
        self._counted = loss.weights > 0
        self._scale = abs(self._null.loss) + float(loss.weights @ loss.y)

    def solve(self, start: Floats, lambdas: Floats, with_residuals: bool) -> Proposal:
        columns, goals = self.working.columns.copy(), targets(self.objective, self.penalty, lambdas)
        terms, point = self.terms(columns), self._point(start, self._null)
        self._lam = float(lambdas[0])
        if not np.array_equal(columns, self._formed_on):
            self._formed_on = columns
            self._renew(point)
        points: list[Point] = []
        violations, stop = [], ""
        for index, (lam, goal) in enumerate(zip(lambdas, goals, strict=True)):
            guess, self._lam = None, float(lam)
            if self._omits_entrants(point):
                self._renew(point)
            if index > 1 and lambdas[index - 2] > lambdas[index - 1] >= lam > 0:
                ahead = np.log(lambdas[index - 1] / lam) / np.log(
                    lambdas[index - 2] / lambdas[index - 1]
                )
                pairs = (point.coef, points[-2].coef), (point.gradient, points[-2].gradient)
                guess = self._linear(*(now + min(ahead, 1) * (now - then) for now, then in pairs))
            (point, _, violation, _, _), stop = self._minimize(
                terms, point, float(lam), float(goal), guess
            )
            if stop:
                break
            points.append(point)
            violations.append(violation)
        count, n = len(points), len(point.fit.score)
        coef = np.reshape([one.coef for one in points], (count, len(columns)))
        errors = np.array([2 * one.fit.loss for one in points])
        solution = Solution(
            lambdas[:count],
            columns,
            coef,
            np.array(violations),
            errors,
            np.full(count, np.nan),
            stop,
        )
        residuals = None
        if with_residuals and count:
            scores = np.reshape([one.fit.score for one in points], (count, n))
            residuals = scores / np.sqrt(self.loss.weights).clip(1e-300)
        return Proposal(solution, (points or [point])[-1].gradient, residuals)

    def _point(self, coef: Floats, near: Evaluation) -> Point:
        fit = self.loss.evaluate(self.working.fitted(coef), near.intercept)
        usable = fit.score if np.isfinite(fit.loss) else near.score
        return Point(coef, fit, self.working.gradient(usable))

    def _renew(self, point: Point, damping: float = 0.0) -> None:
        """Form the model at `point`, on the columns that are active or may soon be."""
        columns = self.working.columns
        is_near = np.abs(point.gradient) >= NEAR * self._lam * self.entry_thresholds[columns]
        self._block: Block = self.working.model(point.fit, damping, is_near | (point.coef != 0))
        self._terms = self.terms(columns[self.working.places])
        self._formed_at, self._damping, self._debt = point, damping, 0
        self._history: list[tuple[Floats, Floats]] = []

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

    def _step(
        self, terms: Terms, lam: float, now: Step, linear: Floats, goal: float, tries: int
    ) -> Step | None:
        """The model's minimum, halved until the objective does not rise; or None."""
        self._block.linear[:] = linear
        start, goals = now.point, np.array([max(INNER_SHARE * now.violation, 1e-3 * goal)])
        coef = np.zeros(len(start.coef))
        coef[self.working.places] = run_kernel(
            self._block,
            self._terms,
            start.coef[self.working.places],
            np.array([lam]),
            goals,
            INNER_PATIENCE,
        ).coef[0]
        for halvings in range(tries):
            point = self._point(coef, start.fit)
            penalty, violation = assess_point(terms, lam, coef, point.gradient)
            if point.fit.loss + penalty <= now.objective + OBJECTIVE_ROUNDING * self._scale:
                moved = np.ptp((point.fit.eta - start.fit.eta)[self._counted])
                return Step(point, point.fit.loss + penalty, violation, float(moved), halvings)
            coef = (coef + start.coef) / 2
        return None

    def _minimize(
        self, terms: Terms, point: Point, lam: float, goal: float, guess: Floats | None
    ) -> tuple[Step, str]:
        """The solution from `point`, and the reason to stop if there is none.

        `guess` is an extrapolated linear term for the model. If it fails the plain one is tried,
        then a fresh Hessian, then shorter steps, then damping.
        """
        penalty, violation = assess_point(terms, lam, point.coef, point.gradient)
        now, runaways, curvature = (
            Step(point, point.fit.loss + penalty, violation, 0.0, 0),
            0,
            self.objective.curvature,
        )
        self._history = []
        for count in range(MOST_STEPS):
            if now.violation <= goal and now.moved <= SETTLED:
                return now, ""
            if self._damping > HOPELESS_DAMPING * curvature:
                self._renew(now.point)
                break
            is_last_resort = self._formed_at is now.point and guess is None
            linear = self._linear(now.point.coef, now.point.gradient) if guess is None else guess
            step = self._step(terms, lam, now, linear, goal, HALVINGS if is_last_resort else 1)
            if step is None:
                if guess is None:
                    damping = max(4 * self._damping, LEAST_DAMPING * curvature)
                    self._renew(now.point, damping if is_last_resort else 0.0)
                guess, self._history = None, []
                continue
            runaways = runaways + 1 if step.violation <= goal and step.moved > RUNAWAY else 0
            if stop := self._reason_to_stop(step.point, lam, runaways):
                return step, stop
            self._debt += count >= FREE_STEPS
            is_old = (self._debt - 1) * COLUMNS_PER_STEP > len(self.working.places)
            is_slow = count > 1 and step.violation > max(SLOW * now.violation, goal)
            is_drifting = count > 0 and step.violation <= goal and step.moved > SETTLED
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
        is_extreme = now.violation > 2 * goal and self._spread(now.point, 0) > EXTREME
        return now, SEPARATION if is_extreme else ""

    def _reason_to_stop(self, point: Point, lam: float, runaways: int) -> str:
        if runaways >= RUNAWAY_STEPS:
            return SEPARATION
        # Large counts may leave as little deviance as that; a tilted loss may fall without end.
        least = (
            -self._scale if self.objective.family.has_dispersion else SATURATED * self._null.loss
        )
        if point.fit.loss < least:
            is_free = self.concavity or lam == 0 or len(self.objective.unpenalized)
            return SEPARATION if is_free else SATURATION
        if (
            self.concavity
            and self._spread(point, 0) > EXTREME
            and self._spread(point, 25) > EXTREME / 2
        ):
            return SEPARATION
        return ""

    def _spread(self, point: Point, percentile: int) -> float:
        """Of the fitted linear predictor, without that many percent at each end."""
        fitted = (point.fit.eta - self.loss.offset)[self._counted]
        return float(
            np.ptp(np.percentile(fitted, [percentile, 100 - percentile]) if percentile else fitted)
        )

    def _extrapolate(self, linear: Floats, point: Point) -> Floats:
        """The next linear term: the mix of recent ones under which model and loss best agree."""
        mismatch = point.gradient[self.working.places] - self._block.gradient
        self._history = [*self._history[-DEPTH:], (linear + mismatch, mismatch)]
        if len(self._history) == 1:
            return self._history[0][0]
        history = np.array(self._history)
        changes = history[:-1] - history[-1]
        active = changes[:, 1] * (point.coef[self.working.places] != 0)
        system = active @ active.T
        system.flat[:: len(system) + 1] += 1e-10 * system.diagonal() + 1e-300
        return np.asarray(
            history[-1, 0] - np.linalg.solve(system, active @ mismatch) @ changes[:, 0]
        )
