"""How well a likelihood fit predicts rows that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families.base import Likelihood
from surefit.families.cox import Cox, concordance, risk_sets
from surefit.objective.base import Objective
from surefit.objective.outcomes import pose_likelihood
from surefit.solvers.solution import Solution

MEASURES = {
    "gaussian": ("deviance",),
    "binomial": ("deviance", "auc", "error"),
    "poisson": ("deviance",),
    "cox": ("deviance", "concordance"),
}
# These are better when higher, so searches minimize 1 less them.
AGREEMENTS = ("auc", "concordance")


@dataclass(frozen=True, eq=False)
class LikelihoodFold:
    """A training problem, standardized on its own rows, and the rows held out from it."""

    objective: Objective
    weight: float  # of the held-out rows
    held_weights: Floats  # (n,) 0 for the others
    both: Likelihood  # on the training and the held-out rows
    share: float  # of the held-out rows in that

    def _predictors(self, solution: Solution) -> Floats:
        fits = self.objective.evaluations(solution.columns, solution.coef)
        return np.array([fit.eta + fit.intercept for fit in fits])

    def errors(self, solution: Solution) -> Floats:
        """(L,) the mean deviance of the held-out rows.

        For Cox it is what they add to the deviance of the training rows (Verweij and van
        Houwelingen), so a small fold needs no risk sets of its own.
        """
        both, predictors = self.both, self._predictors(solution)
        if isinstance(both, Cox):
            whole = np.array([2 * both.evaluate(eta - both.offset).loss for eta in predictors])
            return np.asarray((whole - (1 - self.share) * solution.errors) / self.share)
        held = np.flatnonzero(self.held_weights)
        deviances = replace(both, y=both.y[held]).deviances(predictors[:, held])
        return np.asarray(deviances @ self.held_weights[held] / self.weight)

    def measured(self, solution: Solution, measure: str) -> Floats:
        """(L,) the error rate, or 1 less the AUC or the concordance."""
        both, predictors, weights = self.both, self._predictors(solution), self.held_weights
        if measure == "error":
            return np.asarray(((predictors > 0) != both.y) @ weights / self.weight)
        # The AUC is the concordance of cases that fail at once with controls that never do.
        times, strata = (
            (both.times, both.strata)
            if isinstance(both, Cox)
            else (-both.y, np.zeros(len(weights), np.intp))
        )
        sets = risk_sets(times, both.y > 0, strata, weights)
        agreement = np.array([concordance(sets, eta, weights) for eta in predictors])
        if np.isnan(agreement).any():
            raise InputError(
                f"A fold holds no pair of rows to compare, so its {measure} is undefined. Use "
                "fewer folds, or measure='deviance'."
            )
        return np.asarray(1 - agreement)


def likelihood_fold(
    objective: Objective, training_weights: Floats, test: Indices
) -> LikelihoodFold:
    rows, likelihood = objective.rows, objective.likelihood
    assert rows is not None
    assert likelihood is not None
    held = np.zeros(len(rows.y))
    held[test] = rows.weights[test]
    name = "The part of y that one fold trains on"
    training = pose_likelihood(
        replace(rows, weights=training_weights), objective.options, likelihood, name
    )
    both, weight = training_weights + held, float(held.sum())
    return LikelihoodFold(training, weight, held, likelihood.reweighted(both), weight / both.sum())
