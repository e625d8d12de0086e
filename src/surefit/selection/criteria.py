"""The criteria. All are put on the scale of a mean prediction error, so one search serves them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from surefit.arrays import Floats
from surefit.errors import unknown
from surefit.objective.base import Objective


@dataclass(frozen=True)
class Criterion:
    """A rule for choosing a model. A new one is usually an `InformationCriterion`."""

    name: ClassVar[str]
    title: ClassVar[str]
    is_error: ClassVar[bool] = True  # it estimates the error on a new response, as it stands
    is_for_least_squares: ClassVar[bool] = False

    def customary(
        self, objective: Objective, variance: float, values: Floats, se: Floats
    ) -> tuple[Floats, Floats]:
        """Scores and their standard errors, from the common scale to the criterion's own."""
        return values, se


class CrossValidation(Criterion):
    """The error on folds that are held out in turn."""

    name, title = "cv", "cross-validation"


class LeaveOneOut(Criterion):
    """The error on single rows that are held out in turn."""

    name, title = "loo", "leave-one-out"


class DfCriterion(Criterion, ABC):
    """The training error, with an allowance for the degrees of freedom."""

    @abstractmethod
    def score(
        self, objective: Objective, variance: float, errors: Floats, df: Floats, sizes: Floats
    ) -> Floats:
        """For fits with those mean deviances, df and counts of predictors."""


class GCV(DfCriterion):
    """Generalized cross-validation: (RSS / n) / (1 - df / n)^2."""

    name, title, is_for_least_squares = "gcv", "GCV", True

    def score(
        self, objective: Objective, variance: float, errors: Floats, df: Floats, sizes: Floats
    ) -> Floats:
        values = objective.n * objective.family.n_outputs
        return np.asarray(errors / np.maximum(1 - df / values, 1 / values) ** 2)


class InformationCriterion(DfCriterion):
    """-2 log-likelihood plus a complexity penalty.

    It uses an estimate of the noise, not log RSS, which would reward a saturated model.

    Examples
    --------
    >>> import numpy as np
    >>> import surefit as sf
    >>> class HannanQuinn(sf.InformationCriterion):
    ...     name, title = "hq", "Hannan-Quinn"
    ...     def complexity(self, df, n):
    ...         return 2 * df * np.log(np.log(n))
    """

    is_error = False

    @abstractmethod
    def complexity(self, df: Floats, n: int) -> Floats:
        """What that many df cost, in units of deviance."""

    def search_cost(self, sizes: Floats, p: int) -> Floats | float:
        """What it costs besides to have picked that many of p predictors."""
        return 0.0

    def score(
        self, objective: Objective, variance: float, errors: Floats, df: Floats, sizes: Floats
    ) -> Floats:
        cost = self.complexity(df, objective.n) + self.search_cost(sizes, objective.n_candidates)
        return np.asarray(errors + variance * cost / objective.n)

    def customary(
        self, objective: Objective, variance: float, values: Floats, se: Floats
    ) -> tuple[Floats, Floats]:
        constant = objective.family.is_quadratic * np.log(2 * np.pi * variance)
        return objective.n * (constant + values / variance), objective.n * se / variance


class AIC(InformationCriterion):
    """Akaike's: 2 df."""

    name, title = "aic", "AIC"

    def complexity(self, df: Floats, n: int) -> Floats:
        return 2 * df


class SURE(AIC):
    """Stein's unbiased estimate of the error in the mean. It ranks models as AIC does."""

    name, title = "sure", "SURE"

    def customary(
        self, objective: Objective, variance: float, values: Floats, se: Floats
    ) -> tuple[Floats, Floats]:
        """For a loss other than squared error, it stays the deviance on new responses."""
        return values - objective.family.is_quadratic * variance, se


class BIC(InformationCriterion):
    """Schwarz's: df log n."""

    name, title = "bic", "BIC"

    def complexity(self, df: Floats, n: int) -> Floats:
        return np.asarray(df * np.log(n))


class EBIC(BIC):
    """BIC plus 2 log (p choose size)."""

    name, title = "ebic", "EBIC"

    def search_cost(self, sizes: Floats, p: int) -> Floats:
        size = np.minimum(sizes, p / 2)  # held at its peak, so that no larger model is cheaper
        return np.asarray(-2 * (np.log(p + 1) + special.betaln(p - size + 1, size + 1)))


CRITERIA: dict[str, Criterion] = {
    one.name: one for one in (SURE(), CrossValidation(), LeaveOneOut(), GCV(), AIC(), BIC(), EBIC())
}


def as_criterion(criterion: object) -> Criterion:
    """A criterion itself, or the one of that name."""
    if isinstance(criterion, Criterion):
        return criterion
    if str(criterion).lower() not in CRITERIA:
        raise unknown("criterion", criterion, CRITERIA)
    return CRITERIA[str(criterion).lower()]
