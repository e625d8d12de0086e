"""What a family is: all that the rest of surefit needs to know of one kind of response."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.errors import InputError, unknown
from surefit.families.links import Identity, Link
from surefit.families.loss import Loss
from surefit.families.measures import DEVIANCE, MEAN_DEVIANCE, Figure, Measure
from surefit.named import Named


class Words(NamedTuple):
    """How summaries, reports and messages speak of a family."""

    unpenalized: str = "Maximum likelihood"  # the name of the fit with no penalty
    error: str = "mean deviance"  # what is minimized, for each row
    scale: str = "the linear predictor"  # what a coefficient changes; {} is the response
    ratio: str = ""  # the name of exp(coefficient), if it has one
    mean: str = "mean"  # what `predict` gives
    events: str = "rows"  # what the information in the data is counted in
    residuals: str = "Rows far from zero are those that the model finds surprising."
    total: str = ""  # what one unit of the sum of y is, if it counts anything


@dataclass(frozen=True, eq=False)
class Outcome:
    """A response as numbers, with the labels that those stand for."""

    y: Any  # (n,), for `as_rows` to check
    classes: tuple[Any, ...] = ()
    stratum_labels: tuple[Any, ...] = ()
    targets: Any = None  # (n, K) with several outputs: the responses, or the classes' indicators


@dataclass(frozen=True)
class Family(Named, ABC):
    """A kind of response, with the loss that fits it. Its parameters are dataclass fields.

    Most families are a `GLM`, which needs only a link, a variance and a deviance.
    """

    link: ClassVar[Link] = Identity()
    words: ClassVar[Words] = Words()
    measures: ClassVar[tuple[Measure, ...]] = (DEVIANCE,)  # for cross-validation to minimize
    figures: ClassVar[tuple[Figure, ...]] = (MEAN_DEVIANCE,)  # reported, the chief one first
    plots: ClassVar[tuple[str, ...]] = ()  # the diagnostics that suit it, besides residuals
    predictions: ClassVar[tuple[str, ...]] = ()  # "class" or "survival", besides the mean
    n_classes: ClassVar[int] = 0  # labels of the response; 0 if it is numbers
    n_columns: ClassVar[int] = 1  # of the response, at least: 2 for a time and an event
    n_outputs: ClassVar[int] = 1  # linear predictors for each row
    has_intercept: ClassVar[bool] = True  # if not, the loss is blind to one
    is_quadratic: ClassVar[bool] = False  # the loss is squared error, so moments suffice
    has_dispersion: ClassVar[bool] = False  # the variance has a scale, to be estimated
    least_dispersion: ClassVar[float] = 0.0
    is_robust: ClassVar[bool] = False  # a row's pull is bounded, though its deviance is not

    @property
    def title(self) -> str:
        """Its name in a summary."""
        return type(self).__name__

    @property
    def is_measured(self) -> bool:
        """Whether the noise may have any scale, as a measurement's may and a count's may not."""
        return self.has_dispersion and not self.least_dispersion

    @property
    def known_noise(self) -> float | None:
        """About what one df gains by chance, in deviance; None if the mean deviance shows that."""
        return None if self.has_dispersion else 1.0

    def read(self, y: Any, strata: Any = None) -> Outcome:
        """The response as the user gives it, in numbers."""
        if strata is not None:
            raise InputError(
                f"strata belong to family='cox', not to {self.name!r}. Leave them out."
            )
        return Outcome(y)

    def sized(self, outcome: Outcome) -> "Family":
        """The family with as many outputs as that response has."""
        return self

    @property
    def is_incomplete(self) -> bool:
        """Whether a parameter is left to the data. Until `estimated`, a usual value stands in."""
        return False

    def estimated(self, loss: Loss, eta: Floats, spent: float) -> "Family":
        """With the parameters that best suit the loss's rows and their linear predictors, from a
        fit that has `spent` that share of their df."""
        return self

    def fault(self, y: Floats) -> tuple[int, str] | None:
        """The first row outside the family's support, and the rule that it breaks. NaN passes."""
        return None

    @abstractmethod
    def loss(
        self, outcome: Outcome, weights: Floats, offset: Floats, counts: Floats, has_intercept: bool
    ) -> Loss:
        """The loss on some rows. `outcome.y` is a checked vector, and the weights sum to 1."""

    def sides(self, y: Floats) -> dict[str, Floats]:
        """What a finite fit needs some of, by name, and how much of it each row holds.

        The scarcest side is the number of events, which sets how much the rows can tell.
        """
        return {"rows": np.ones(len(y))}

    def log_likelihood(self, loss: Any, eta: Floats, total_weight: float) -> float:
        """At eta, with offset and intercept, and all its constants. NaN if there is none."""
        return np.nan

    def measure(self, name: str) -> Measure:
        """One of `measures`."""
        by_name = {measure.name: measure for measure in self.measures}
        if name not in by_name:
            raise unknown(f"measure for the {self.name} family", name, by_name)
        return by_name[name]
