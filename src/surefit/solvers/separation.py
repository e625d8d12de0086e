"""Separation: a direction in which the loss falls for ever, so that coefficients would run off.

It is a property of the data. A direction is only suggested by the solver's steps, and is then
checked against every row. Its columns get a weak normal prior, which keeps them finite.
"""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.families.loss import Loss
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective
from surefit.solvers.irls import Columns

# A row may go the wrong way by this share of the direction's range: that is the steps' rounding.
SLACK = 1e-5
# The prior's standard deviation, on the scale of the link, for a change from one level to another
# or of two standard deviations. A level that never has the event is then put about where half an
# event would put it.
PRIOR_SD = 3.0
MOST_SOUGHT = 30  # columns, for the search for the fewest that suffice


def separating_places(loss: Loss, held: Columns, direction: Floats) -> Indices:
    """The fewest of the largest parts of `direction` along which the loss recedes; or none."""
    counted, order = loss.weights > 0, np.argsort(-np.abs(direction))[: np.count_nonzero(direction)]

    def recedes(places: Indices) -> bool:
        part = np.zeros(len(direction))
        part[places] = direction[places]
        change = held.fitted(part)
        size = np.ptp(change[counted]) if loss.is_centred else np.abs(change[counted]).max()
        return bool(size > SLACK * np.abs(part).max() and loss.recedes(change, SLACK * size))

    sizes = np.abs(direction[order])
    cliffs = np.flatnonzero(sizes[1:] < sizes[:-1] / 4)[:2] + 1  # what follows may be mere settling
    for count in dict.fromkeys([1, *cliffs.tolist(), len(order)] if len(order) else []):
        if recedes(order[:count]):
            fewer = (order[:k] for k in range(2, min(count, MOST_SOUGHT)))
            return next(filter(recedes, fewer), order[:count])
    return order[:0]


def prior_ridges(objective: Objective, columns: Indices, third: Floats, fourth: Floats) -> Floats:
    """The ridge that the prior comes to, for standardized columns with those absolute moments."""
    reach = fourth / third.clip(1e-300)  # for a rare level, its indicator's height
    step = np.maximum(reach, 2 * np.sqrt(objective.diagonal[columns]))
    noise = objective.curvature if objective.family.is_measured else 1.0  # in the units of y
    return np.asarray(noise * (step / PRIOR_SD) ** 2 / objective.n)


def weak_priors(objective: LikelihoodObjective, columns: Indices) -> Floats:
    values, weights = np.abs(objective.unweighted.columns(columns)), objective.loss.weights
    return prior_ridges(objective, columns, values**3 @ weights, values**4 @ weights)
