"""The loss's Hessian at each point of a path, among that point's own columns."""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.objective.base import Objective
from surefit.solvers.solution import Solution


class Hessians:
    """G for least squares, which is the same everywhere; for a likelihood, its Hessian at the fit.

    Places count within `solution.columns`, and must be among the sorted `used`.
    """

    def __init__(self, objective: Objective, solution: Solution, used: Indices) -> None:
        self.used, self.likelihood = used, objective.likelihood
        if self.likelihood is None:
            self._gram = objective.gram_of(solution.columns[used])
        else:
            self._columns = objective.unweighted.columns(solution.columns[used])
            self.fits = objective.evaluations(solution.columns, solution.coef)

    def columns(self, places: Indices) -> Floats:
        """(len(places), n), not weighted. Only for a likelihood."""
        return self._columns[np.searchsorted(self.used, places)]

    def at(self, index: int, places: Indices) -> Floats:
        if self.likelihood is not None:
            return self.likelihood.hessian(self.fits[index], self.columns(places))
        inner = np.searchsorted(self.used, places)
        return self._gram[np.ix_(inner, inner)]
