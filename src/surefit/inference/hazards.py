"""Whether hazards are proportional: whether a predictor's effect drifts as time goes on."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.families.influence import schoenfeld_residuals
from surefit.inference.sandwich import Units
from surefit.objective.kinds import RowObjective


class Drift(NamedTuple):
    """For m columns."""

    residuals: Floats  # (m, n) Schoenfeld's, weighted, for the standardized columns
    places: Floats  # (n,) the share of the events that come before each row's time
    p_values: Floats  # (m,)


def drift(objective: RowObjective, eta: Floats, columns: Indices) -> Drift:
    """Score tests for a trend of the Schoenfeld residuals in the rank of time.

    Shrinkage gives the residuals a mean, which is no trend and is taken out.
    """
    loss: Any = objective.loss
    fit, marks = loss.evaluate(eta - loss.offset), loss.weights * loss.y
    residuals = schoenfeld_residuals(loss, fit, objective.unweighted.columns(columns))
    steps = np.unique(loss.times, return_inverse=True)[1]
    events = np.bincount(steps, marks) / marks.sum()
    places = (np.cumsum(events) - events / 2)[steps]
    terms = (residuals - np.outer(residuals.sum(axis=1), marks / marks.sum())) * (places - 0.5)
    units = Units.of(objective.rows, fit.score)
    squares = units.sums(terms) ** 2 @ (1 / units.copies)
    statistics = terms.sum(axis=1) / np.sqrt(squares.clip(1e-18))
    return Drift(residuals, places, 2 * special.ndtr(-np.abs(statistics)))
