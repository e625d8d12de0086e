"""The noise, the quadratic model and the folds of a likelihood whose rows are elsewhere."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.families.measures import Measure
from surefit.objective.partitioned import Model, PartitionedObjective, Point
from surefit.objective.sums import Query, Sums
from surefit.selection.folds import Fold
from surefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class ModelFold(Fold):
    """Both the training rows and those held out are expanded about one point."""

    training: Model
    held: Point

    def scores(self, solution: Solution, measure: Measure) -> tuple[Floats, Floats]:
        slopes, held = np.zeros((len(solution), self.objective.p)), self.held
        slopes[:, solution.columns] = solution.coef
        steps = np.array([*map(self.training.place, slopes)]) - held.place
        errors = 2 * held.loss + np.sum(steps * (steps @ held.hessian - 2 * held.gradient), axis=1)
        return errors, errors


def _mean(place: Floats, sums: Sums) -> Point:
    return Point(
        place, float(sums.losses[0]) / sums.weight, sums.gradients[0].ravel() / sums.weight,
        sums.hessians[0] / sums.weight,
    )  # fmt: skip


def model_folds(objective: PartitionedObjective, folds: Any, seed: int) -> list[Fold]:
    """For the quadratic model about the pilot. It takes one pass."""
    place, found = objective.pilot.place, list[Fold]()
    points = place.reshape(1, objective.p + 1, -1)
    if len(parts := objective.by_fold(folds, seed, Query(points, (0,)))) < 2:
        raise InputError("All rows of positive weight are in one fold. Give at least two folds.")
    for k, held in enumerate(parts):
        rest = _mean(place, reduce(operator.add, parts[:k] + parts[k + 1 :]))
        model = objective.passes.model(rest, rest.hessian)
        own = objective.least_squares(model)
        found.append(ModelFold(own, held.weight * objective.n, model, _mean(place, held)))
    return found
