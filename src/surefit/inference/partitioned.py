"""Wald's table for a likelihood whose rows are elsewhere, from the sums about its pilot fit."""

import numpy as np

from surefit.arrays import Floats
from surefit.inference.classical import Estimates, identified
from surefit.inference.sandwich import Variances
from surefit.linalg.factor import root_of
from surefit.objective.partitioned import PartitionedObjective, Point
from surefit.selection.noise import noise_of
from surefit.solvers.solution import Solution
from surefit.solvers.stepping import PilotDescent, settle

MOST_PASSES = 6
HELD = 1e12  # times the ridge of a pilot, which holds a coefficient at 0


def _near_maximum(objective: PartitionedObjective) -> Point:
    """The pilot, unless that leans on a column which the model may not use."""
    passes, pilot, unit = objective.passes, objective.pilot, objective.sample.loss.unit
    noise = noise_of(objective, None).variance / objective.n
    ridges = noise / unit**2 * objective.diagonal * np.where(objective.usable, 1, HELD)
    if (objective.usable == (objective.diagonal > 0)).all():
        return pilot
    descent = PilotDescent(passes, pilot.place, ridges, noise)
    descent.receive(pilot)
    if not descent.is_done:
        descent.propose()
        settle([descent], MOST_PASSES)
    return descent.point


def partitioned_estimates(objective: PartitionedObjective, robust: bool) -> Estimates:
    """One Newton step to the maximum, and the plain sandwich H^-1 V H^-1."""
    point, passes, family = _near_maximum(objective), objective.passes, objective.family
    columns, scatter = np.flatnonzero(objective.usable), point.scatter
    lengths = np.sqrt(objective.diagonal[columns])
    stepped, expected = (passes.model(point, one) for one in (point.hessian, scatter.information))
    root = root_of(expected.hessian[np.ix_(columns, columns)] / lengths / lengths[:, None])
    found, kept = identified(objective, columns, root), columns[root.pivots]
    slopes, among = np.zeros(objective.p), np.ix_(kept, kept)
    slopes[kept] = np.linalg.solve(stepped.hessian[among], stepped.linear[kept])

    used = np.append(kept, objective.p)[: len(kept) + objective.intercept_df]
    to_user = np.zeros((len(kept) + 1, objective.p + 1))
    to_user[np.arange(len(kept)), kept] = objective.multiplier[kept]
    to_user[-1] = np.append(-objective.center * objective.multiplier, 1)
    to_user = to_user[found.known]
    errors = np.linalg.solve(scatter.information[np.ix_(used, used)], to_user[:, used].T).T
    variance = noise_of(objective, None).variance
    assumed, seen = (
        np.sum(errors @ one[np.ix_(used, used)] * errors, axis=1)
        for one in (scatter.information * variance / objective.n, scatter.meat)
    )
    least = family.least_dispersion / variance if family.has_dispersion else 1.0
    estimates, ones = Estimates.unknown(objective.p, np.inf), np.ones(len(errors))
    estimates.fill(
        found.places, to_user @ stepped.place(slopes), ones,
        Variances(assumed, seen, np.inf * ones), least if robust else None,
    )  # fmt: skip
    separating = np.flatnonzero(objective.separating * objective.usable)
    return estimates._replace(separating=tuple(separating.tolist()))


def gradient_spreads(objective: PartitionedObjective, solution: Solution) -> Floats:
    """(L, p) the standard deviation of each column's gradient, under each fit's curvature."""
    slopes = objective.slopes(solution.columns, solution.coef)
    curvatures = np.array([objective.hessian_near(one).diagonal() for one in slopes])
    variances = curvatures * noise_of(objective, None).variance / objective.n
    return np.asarray(np.sqrt(variances.clip(1e-300)))
