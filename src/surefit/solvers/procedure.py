"""A procedure: all that looks at y on the way to a path."""

from collections.abc import Sequence
from dataclasses import dataclass

from surefit.arrays import Floats
from surefit.objective.base import Objective
from surefit.penalties import Penalty
from surefit.solvers.grid import GridRequest, make_grid
from surefit.solvers.paths import Paths, within_cap
from surefit.solvers.solution import Solution


@dataclass(frozen=True)
class Procedure:
    """The plain one: minimize the objective with a penalty.

    Folds, draws and stability selection reach the solver only through `paths`, so they repeat
    whatever a subclass learns there from each resample.
    """

    penalty: Penalty

    @property
    def is_plain(self) -> bool:
        """Whether its fit is just the minimum, so that closed forms for df describe it."""
        return type(self).paths is Procedure.paths

    def grid(self, objective: Objective, request: GridRequest) -> Floats:
        return make_grid(objective, self.penalty, request)

    def paths(
        self, objective: Objective, lambdas: Floats, resamples: Sequence[Objective],
        start: Solution | None = None,
    ) -> Paths:  # fmt: skip
        """The paths on resamples of the objective, to be solved a stretch at a time."""
        return Paths(objective, self.penalty, lambdas, resamples, start)

    def solve(
        self, objective: Objective, lambdas: Floats, start: Solution | None = None
    ) -> Solution:
        """The path at falling `lambdas`, from the top or from the last solution of `start`."""
        paths = self.paths(objective, lambdas, [objective], start)
        return within_cap(objective, paths.extend(len(lambdas))[0])
