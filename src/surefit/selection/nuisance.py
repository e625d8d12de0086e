"""Estimate the parameters that a family was not given, such as a negative binomial's theta."""

import numpy as np

from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.objective.standardize import with_family
from surefit.selection.noise import pilot_fit
from surefit.selection.outliers import wild_rows

ROUNDS = 2  # the means hardly depend on those parameters


def with_nuisance(objective: RowObjective) -> RowObjective:
    """They describe the data, so every penalty and every fold shares them."""
    family = objective.family
    for _ in range(ROUNDS * family.is_incomplete):
        assert isinstance(objective, LikelihoodObjective)
        fit, loss = pilot_fit(objective).fit, objective.loss
        rows = np.setdiff1d(np.flatnonzero(loss.weights), wild_rows(objective))
        found = family.estimated(loss.y[rows], fit.eta[rows] + fit.intercept, loss.weights[rows])
        objective = with_family(objective, found)
    return objective
