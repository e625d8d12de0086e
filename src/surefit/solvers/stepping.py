"""Newton's method for many problems at once on rows that are elsewhere: each pass serves them all.

A problem's Hessian is interpolated among the few that passes have given, and corrected by its own
last steps. A step is kept only if the true objective does not rise, and is otherwise shortened.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.objective.partitioned import Model, Passes, Point

REMEMBERED = 3  # steps, that correct the Hessian
LONGEST_SECANT = 0.3  # a longer step says little of the Hessian at its end
SHORTENING = 4  # a step that fails is tried again with so many times the Hessian
ROUNDING = 1e-12  # of the loss: a sum over many chunks
# A pilot is near enough when its next step would gain less than this, in units of the noise, times
# the step's length: about the error of an expansion there.
PILOT_ERROR = 0.1
PILOT_SHIFT = 0.005  # and would move the linear predictor by less: the error of a variance there


class Secant(NamedTuple):
    step: Floats
    change: Floats  # in the gradient, had the Hessian been that at the step's end all the way


class Descent(ABC):
    """One problem. `point` is the best so far, and `trial` the place to try next."""

    is_examined = False  # whether its points need a scatter

    def __init__(self, passes: Passes, point: Point, trial: Floats) -> None:
        self.passes, self.point, self.trial = passes, point, trial
        self._secants: list[Secant] = []
        self._stiffness = 1.0

    @abstractmethod
    def minimum(self, model: Model, start: Floats) -> Floats:
        """The slopes that minimize the model and the penalty."""

    @abstractmethod
    def height(self, point: Point) -> float:
        """The loss and the penalty."""

    @property
    @abstractmethod
    def is_done(self) -> bool: ...

    @property
    def is_slow(self) -> bool:
        """Whether a Hessian at its trial may spare it a pass."""
        return True

    def _hessian(self) -> Floats:
        hessian = self.passes.hessian_near(self.point.place)
        for step, change in self._secants:  # Broyden, Fletcher, Goldfarb and Shanno's update
            modelled = hessian @ step
            true, own = float(step @ change), float(step @ modelled)
            if 0 < own < 4 * true < 16 * own:
                hessian += np.outer(change / true, change) - np.outer(modelled / own, modelled)
        return hessian

    def receive(self, new: Point) -> None:
        """Learn what the loss is at `trial`."""
        old, passes = self.point, self.passes
        is_finite = np.isfinite(new.loss) and np.isfinite(new.gradient).all()
        if not (is_finite and self.height(new) <= self.height(old) + ROUNDING * abs(new.loss)):
            self._stiffness *= SHORTENING
            self._secants = []
            return
        step = new.place - old.place
        drift = passes.hessian_near(new.place) @ step - passes.hessian_near(old.place) @ step
        if old.loss < np.inf and np.linalg.norm(passes.marks(step[None])) < LONGEST_SECANT:
            self._secants.append(Secant(step, old.gradient - new.gradient + drift / 2))
        self._secants = self._secants[-REMEMBERED:]
        self.point, self._stiffness = new, max(self._stiffness / SHORTENING, 1)

    def propose(self, start: Floats | None = None) -> None:
        """The search of the model begins at the place `start`, or else at its own point."""
        model = self.passes.model(self.point, self._stiffness * self._hessian())
        place = self.point.place if start is None else start
        self.trial = model.place(self.minimum(model, place[: len(model.linear)]))


def step(descents: Sequence[Descent], others: Sequence[Floats] = ()) -> None:
    """One pass, at the trial of each. `others` are places whose Hessians may be of use later."""
    examined = [k for k, one in enumerate(descents) if one.is_examined]
    places = np.array([*(one.trial for one in descents), *others])
    slow = [k for k in range(len(places)) if k >= len(descents) or descents[k].is_slow]
    points = descents[0].passes.at(places, examined, slow)
    for one, point in zip(descents, points, strict=False):
        one.receive(point)


def unseen(place: Floats) -> Point:
    """Worse than any point that a pass may find."""
    return Point(place, np.inf, np.zeros(len(place)))


class NullDescent(Descent):
    """The intercepts alone."""

    is_examined = True
    # Of the gradient, over the spread of the scores. The grid and the scale of MCP come from here.
    TOLERANCE = 1e-9

    def minimum(self, model: Model, start: Floats) -> Floats:
        return np.zeros(len(start))

    def height(self, point: Point) -> float:
        return point.loss

    @property
    def is_done(self) -> bool:
        passes, point = self.passes, self.point
        left = passes.has_intercept * np.linalg.norm(point.gradient[-passes.rank :])
        return bool(point.scatter and left <= self.TOLERANCE * np.sqrt(point.scatter.spread))


class PilotDescent(Descent):
    """A ridge, only as far as it takes for the expansion about it to be good."""

    is_examined = True

    def __init__(self, passes: Passes, start: Floats, ridges: Floats, noise: float) -> None:
        """`noise` is the loss that one df gains by chance."""
        super().__init__(passes, unseen(np.zeros(len(start))), start)
        self._ridges, self._noise = ridges, noise

    def minimum(self, model: Model, start: Floats) -> Floats:
        ridges = self._ridges + 1e-11 * model.hessian.diagonal() + (self._ridges == 0)
        return np.linalg.solve(model.hessian + np.diag(ridges), model.linear)

    def height(self, point: Point) -> float:
        return point.loss + float(self._ridges @ point.place[: len(self._ridges)] ** 2) / 2

    @property
    def is_done(self) -> bool:
        if self.point.scatter is None:
            return False
        model = self.passes.model(self.point, self.point.hessian)
        change = model.place(self.minimum(model, self._ridges)) - self.point.place
        square = float(change @ self.point.hessian @ change)
        error = square / 2 / self._noise * np.linalg.norm(self.passes.marks(change[None]))
        shift = np.sqrt(abs(square) / self.point.hessian[-1, -1]) * self.passes.ruler[-1, -1]
        return bool(error <= PILOT_ERROR and shift <= PILOT_SHIFT)


def settle(descents: Sequence[Descent], most: int, others: Sequence[Floats] = ()) -> None:
    """Until all are done, or for so many passes. `others` go with the first.

    A start from a sample may be far out in a row that the sample lacks. It is then given up for
    the point of the first descent, whose slopes are 0.
    """
    first = descents[0]
    for count in range(most):
        step(descents, () if count else others)
        if first.point.scatter is None:
            raise InputError(
                "The loss overflows in some rows. Look for a wild value in X, y or the offset."
            )
        for one in descents:
            if not one.height(one.point) <= one.height(first.point):
                one.point = first.point
        if not (descents := [one for one in descents if not one.is_done]):
            return
        for one in descents:
            one.propose()
