"""What a model needs in order to predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from surefit.additive.tables import BY_OUTPUT, Table, evaluated
from surefit.arrays import Flags, Floats, SavedAs
from surefit.checks import as_positive
from surefit.design.dataset import Source
from surefit.design.extent import Extent
from surefit.design.matching import new_cells, new_offset, new_strata, new_terms, new_times
from surefit.errors import FEWER_ROWS, InputError, short_of_memory
from surefit.families import FAMILIES, SavedFamily
from surefit.families.baseline import Baseline, Prognosis
from surefit.results.terms import Contributions, Term, terms_of

# Beyond this, exp of a linear predictor is infinite or 0.
LARGEST_EXPONENT = 700
ONE_OR_EACH = SavedAs(
    float | list[float],
    lambda value: np.array(value) if isinstance(value, list) else value,
    lambda value: np.asarray(value).tolist(),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictor:
    """A design, a family and coefficients. `Model` describes the attributes."""

    coef: Annotated[NDArray[np.float64], BY_OUTPUT]  # (p,), or (K, p)
    intercept: Annotated[Any, ONE_OR_EACH]  # a number, or (K,)
    names: tuple[str, ...]
    distribution: SavedFamily
    has_offset: bool
    source: Source
    baselines: tuple[Baseline, ...] = ()  # for Cox: one for each of `source.stratum_labels`, or one
    extent: Extent | None = None  # of the training rows, to warn of new ones far outside
    tables: tuple[Table, ...] = ()  # curves and pairs, which add to the linear predictor
    means: Floats | None = None  # (p,) of the training rows; version 1 did not save them
    smearing: float = 0.0  # for a formula that transforms the response

    @cached_property
    def terms(self) -> list[Term]:
        """The parts of the linear predictor: one for each predictor in use, and each pair."""
        means = np.zeros(len(self.names)) if self.means is None else self.means
        return terms_of(self.coef, means, self.tables, self.names, self.source)

    @property
    def family(self) -> str:
        """The name of the family."""
        return self.distribution.name

    @property
    def ties(self) -> str | None:
        """A Cox model's rule for tied times."""
        return self.distribution.parameters().get("ties")

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the response. A binomial model predicts the probability of the second."""
        return self.source.classes

    @property
    def outputs(self) -> tuple[str, ...]:
        """The class or response of each row of `coef`; empty if there is only one."""
        return tuple(map(str, self.source.responses or self.classes)) if self.coef.ndim > 1 else ()

    @property
    def is_selected(self) -> Flags:
        """(p,) whether each predictor has a coefficient."""
        return np.asarray(np.atleast_2d(self.coef).any(axis=0))

    def predict(
        self, X: Any, offset: Any = None, *, exposure: Any = None, missing: str | None = None,
        unseen: str | None = None,
    ) -> Floats:  # fmt: skip
        """The fitted mean for each row of X. A frame's columns are matched by name.

        That is a probability for binomial, an expected count for Poisson, and for Cox the hazard
        relative to a row of zeros.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        offset, exposure : str or array, optional
            Needed if the model was fitted with one, unless X has that column.
        missing : {"impute", "drop", "error"}, optional
            For a missing value that has no term of its own: "impute" fills in the training mean,
            and "drop" predicts NaN. The default fills it in, with a warning; but NaN in an array
            is an error, as is any missing value after a fit with `missing="error"`.
        unseen : {"average", "error"}, optional
            For a level that is new to the model. The default gives it the column's average effect,
            with a warning, unless most of the column is new.

        Returns
        -------
        ndarray of shape (n,), or (n, K) for K classes or responses
        """
        eta = self.linear_predictor(X, offset, exposure=exposure, missing=missing, unseen=unseen)
        if self.baselines and (np.abs(eta) > LARGEST_EXPONENT).any():
            raise InputError(
                "These rows are so far from zero that their relative hazard is out of range. Use "
                "its logarithm, the linear predictor."
            )
        return self.mean_at(eta)

    def mean_at(self, eta: Floats) -> Floats:
        """From linear predictors to the response's own scale."""
        mean, formula = self.distribution.link.mean(eta), self.source.formula
        return mean if formula is None else formula.mean(mean, self.smearing)

    @short_of_memory("these predictions", FEWER_ROWS)
    def linear_predictor(
        self, X: Any, offset: Any = None, *, exposure: Any = None, missing: str | None = None,
        unseen: str | None = None,
    ) -> Floats:  # fmt: skip
        """X coef + intercept + offset, and any curves. The arguments are those of `predict`."""
        values = new_terms(self.source, len(self.names), X, missing, unseen, self.extent)
        eta = values @ self.coef.T
        if self.tables:
            eta = sum(evaluated(self.tables, new_cells(values)), eta.T).T
        shift = new_offset(
            self.source, self.has_offset, X, len(eta), offset=offset, exposure=exposure
        )
        if self.outputs and shift.any():
            raise InputError(f"A {self.family} model takes no offset. Leave it out.")
        return np.asarray(eta + self.intercept + (0 if self.outputs else shift))

    @short_of_memory("these contributions", FEWER_ROWS)
    def contributions(
        self, X: Any, *, missing: str | None = None, unseen: str | None = None
    ) -> Contributions:
        """What each term adds to each row's linear predictor, beside an average training row's.

        Parameters
        ----------
        X, missing, unseen
            As in `predict`.

        Returns
        -------
        Contributions
            A dict from each term's name to its (n,) or (n, K) shares. These, its `base` and any
            offset sum to the linear predictor.

        Examples
        --------
        >>> import surefit as sf
        >>> found = sf.fit([[0], [1], [2]], [1, 3, 5], "none").contributions([[3]])
        >>> round(found.base, 6), found["x0"].round(6).tolist()
        (3.0, [4.0])
        """
        terms = self.terms
        values = new_terms(self.source, len(self.names), X, missing, unseen, self.extent)
        blank, cells = values @ (0 * self.coef.T), new_cells(values)  # NaN in a dropped row
        shares, formula = {term.name: term.at(cells) + blank for term in terms}, self.source.formula
        found = Contributions(shares if formula is None else formula.by_term(shares))
        base = self.intercept + (0.0 if self.means is None else self.coef @ self.means)
        found.base = base if self.outputs else float(base)
        found.n_rows = len(blank)
        return found

    def require(self, prediction: str, what: str) -> None:
        """Refuse `what` unless the family offers that kind of prediction."""
        if prediction not in self.distribution.predictions:
            able = " or ".join(
                one.name for one in FAMILIES.values() if prediction in one.predictions
            )
            raise InputError(f"{what} a {able} model, and this one is {self.family}.")

    def predict_class(
        self, X: Any, offset: Any = None, *, threshold: float = 0.5, **how: Any
    ) -> Any:
        """The second class where its probability is above `threshold`, and otherwise the first.

        A multinomial model gives the likeliest class.
        `how` is `missing` and `unseen`, as in `predict`. A dropped row gets None.
        """
        self.require("class", "Classes come from")
        threshold, chance = (
            as_positive("threshold", threshold, below=1),
            self.predict(X, offset, **how),
        )
        if self.outputs and threshold != 0.5:
            raise InputError("threshold is for a binomial model. Use the probabilities instead.")
        places = chance.argmax(axis=1) if self.outputs else (chance > threshold).astype(np.intp)
        labels, chance = np.array(self.classes)[places], chance.reshape(len(places), -1)[:, 0]
        return (
            np.where(np.isnan(chance), np.array(None), labels) if np.isnan(chance).any() else labels
        )

    def _prognosis(
        self, X: Any, offset: Any, strata: Any, start: Any = -np.inf, stop: Any = np.inf, **how: Any
    ) -> Prognosis:
        self.require("survival", "Hazards and survival come from")
        eta = self.linear_predictor(X, offset, **how)
        period = new_times("start", start, X, len(eta)), new_times("stop", stop, X, len(eta))
        return Prognosis(self.baselines, eta, new_strata(self.source, X, strata, len(eta)), *period)

    @short_of_memory("these hazards", "Ask for fewer rows or fewer times at once.")
    def cumulative_hazard(
        self, X: Any, times: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """(n, len(times)) for a Cox model. After the last event in training it stays level.

        `strata` is needed if the model was fitted with them, unless X has that column. `how` is
        `missing` and `unseen`, as in `predict`; and `start` and `stop`, each a number, a column or
        an array, between which the hazard accrues.
        """
        return self._prognosis(X, offset, strata, **how).cumulative_hazard(times)

    def survival(
        self, X: Any, times: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """(n, len(times)) the probability of no event by each time: exp(-cumulative_hazard)."""
        hazard = self.cumulative_hazard(X, times, offset, strata=strata, **how)
        return np.exp(np.negative(hazard, out=hazard), out=hazard)

    def median_survival(
        self, X: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """The first time at which `survival` is at most a half; infinite if it never is."""
        return self._prognosis(X, offset, strata, **how).median()

    def baseline_hazard(self, stratum: Any = None) -> Baseline:
        """The cumulative `.hazard` at the event `.times`, where the linear predictor is at its
        training mean, `.reference`."""
        self.require("survival", "Hazards and survival come from")
        strata = None if stratum is None else [stratum]
        return self.baselines[int(new_strata(self.source, None, strata, 1)[0])]
