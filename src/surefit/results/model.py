"""One fitted model."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from surefit.arrays import Floats
from surefit.design.dataset import Source
from surefit.design.matching import new_rows, new_strata
from surefit.errors import InputError
from surefit.families.base import inverse_link
from surefit.families.cox import Baseline
from surefit.inference.stability import stability
from surefit.inference.table import inference
from surefit.io.writing import require_writable, write_text
from surefit.objective.rows import as_positive
from surefit.penalties.base import Penalty
from surefit.results.predictors import InferenceTable, StabilityTable, inference_table, positions_of
from surefit.results.survival import Prognosis
from surefit.selection.choice import Candidate
from surefit.selection.curves import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from surefit.results.path import Path

# Beyond this, exp of a linear predictor is infinite or 0.
LARGEST_EXPONENT = 700


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Coefficients on the user's scale, and what is known of their quality."""

    coef: Floats  # (p,)
    intercept: float
    names: tuple[str, ...]
    family: str
    penalty: Penalty
    lam: float
    n_rows: int  # of positive weight
    mean_weight: float  # of those rows
    has_offset: bool

    kkt: float  # the certificate
    converged: bool
    is_convex: bool  # the whole objective, at this lambda
    is_locally_convex: bool
    gamma_threshold: float

    df: float  # intercept included
    df_se: float
    df_method: str
    risk: float
    risk_se: float
    # "sure": error in the mean; "cv", "loo", "gcv": error on a new response; "aic": AIC / n
    risk_criterion: str
    noise_variance: float  # for a row of weight 1
    noise_method: str
    training_error: float  # RSS / n, or deviance / n
    null_error: float  # the same with no predictors

    scales: Floats  # (p,) the predictors' standard deviations
    source: Source  # the encoding of the table, and what was done to it

    mfdr: float | None = None  # the marginal false discovery rate, if the penalty selects
    mfdr_is_trusted: bool = True  # not if it fell again after passing 50% earlier on the path

    measure: str = "deviance"  # what `risk` is; an "auc" or a "concordance" is better when higher
    stop_reason: str = ""  # why its path ended early, if it did
    ties: str | None = None  # for Cox
    baselines: tuple[Baseline, ...] = ()  # for Cox: one for each of `source.stratum_labels`, or one

    # How it was chosen; empty if the user named the lambda.
    criterion: str | None = None
    reason: str = ""
    curve: Curve | None = None
    comparison: tuple[Candidate, ...] = ()

    path: "Path | None" = None

    def __repr__(self) -> str:
        size = f"{np.count_nonzero(self.coef):,} of {len(self.coef):,} predictors"
        score = "risk" if self.measure == "deviance" else self.measure
        figures = f"df {self.df:.1f}, {score} {self.risk:.4g}"
        family = "" if self.family == "gaussian" else f"{self.family} "
        return f"<Model {family}{self.penalty} at lambda {self.lam:.4g}: {size}, {figures}>"

    def _repr_html_(self) -> str:
        from surefit.report.html import notebook_display

        return notebook_display(self)

    @property
    def classes(self) -> tuple[Any, ...]:
        """A binomial model's two labels. It predicts the probability of the second."""
        return self.source.classes

    def predict(
        self, X: Any, offset: Any = None, *, missing: str | None = None, unseen: str = "error"
    ) -> Floats:
        """The fitted mean for each row of X. A frame's columns are matched by name.

        That is a probability for binomial, an expected count for Poisson, and for Cox the hazard
        relative to a row of zeros.

        Args:
            offset: Needed if the model was fitted with one, unless X has that column.
            missing: "error"; "impute" the training mean; or "drop", which predicts NaN. The default
                is "impute" if the model was fitted so, and otherwise "error".
            unseen: For a level that is new to the model: "error", or its column's "average" effect.
        """
        eta = self.linear_predictor(X, offset, missing=missing, unseen=unseen)
        if self.family == "cox" and (np.abs(eta) > LARGEST_EXPONENT).any():
            raise InputError(
                "These rows are so far from zero that their relative hazard is out of range. Use "
                "its logarithm, the linear predictor."
            )
        return inverse_link(self.family, eta)

    def linear_predictor(
        self, X: Any, offset: Any = None, *, missing: str | None = None, unseen: str = "error"
    ) -> Floats:
        """X coef + intercept + offset. The arguments are those of `predict`."""
        values, shift = new_rows(self.source, len(self.coef), X, offset, missing, unseen)
        if self.has_offset and shift is None:
            column = f" (column {self.source.offset!r})" if self.source.offset else ""
            raise InputError(
                f"The model was fitted with an offset{column}. Give `offset` here too, or zeros."
            )
        return np.asarray(values @ self.coef + self.intercept + (0.0 if shift is None else shift))

    def _require(self, family: str, what: str) -> None:
        if self.family != family:
            raise InputError(f"{what} come from a {family} model, and this one is {self.family}.")

    def predict_class(
        self, X: Any, offset: Any = None, *, threshold: float = 0.5, **how: Any
    ) -> Any:
        """The second class where its probability is above `threshold`, and otherwise the first.

        `how` is `missing` and `unseen`, as in `predict`. A dropped row gets None.
        """
        self._require("binomial", "Classes")
        threshold, chance = (
            as_positive("threshold", threshold, below=1),
            self.predict(X, offset, **how),
        )
        labels = np.array(self.classes)[(chance > threshold).astype(np.intp)]
        return (
            np.where(np.isnan(chance), np.array(None), labels) if np.isnan(chance).any() else labels
        )

    def _prognosis(self, X: Any, offset: Any, strata: Any, how: dict[str, Any]) -> Prognosis:
        self._require("cox", "Hazards and survival")
        eta = self.linear_predictor(X, offset, **how)
        return Prognosis(self.baselines, eta, new_strata(self.source, X, strata, len(eta)))

    def cumulative_hazard(
        self, X: Any, times: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """(n, len(times)) for a Cox model. After the last event in training it stays level.

        `strata` is needed if the model was fitted with them, unless X has that column. `how` is
        `missing` and `unseen`, as in `predict`.
        """
        return self._prognosis(X, offset, strata, how).cumulative_hazard(times)

    def survival(
        self, X: Any, times: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """(n, len(times)) the probability of no event by each time: exp(-cumulative_hazard)."""
        return np.exp(-self.cumulative_hazard(X, times, offset, strata=strata, **how))

    def median_survival(
        self, X: Any, offset: Any = None, *, strata: Any = None, **how: Any
    ) -> Floats:
        """The first time at which `survival` is at most a half; infinite if it never is."""
        return self._prognosis(X, offset, strata, how).median()

    def baseline_hazard(self, stratum: Any = None) -> Baseline:
        """The cumulative `.hazard` at the event `.times`, where the linear predictor is at its
        training mean, `.reference`."""
        self._require("cox", "Hazards and survival")
        strata = None if stratum is None else [stratum]
        return self.baselines[int(new_strata(self.source, None, strata, 1)[0])]

    def training(self, purpose: str) -> "Path":
        """`path`, or an error that says that `purpose` needs it."""
        if self.path is None:
            raise InputError(
                f"{purpose} needs the training data, which a loaded model does not hold. Use the "
                "model that `fit` returned."
            )
        return self.path

    def inference(self, level: float = 0.95, columns: Any = None) -> InferenceTable:
        """For each predictor: an estimate free of shrinkage, its interval, and p- and q-values.

        Args:
            level: Of the intervals.
            columns: Names, positions or a mask. With p above n the whole table takes time n p^2,
                and k rows of it n p k. Their q-values still allow for all p tests.
        """
        objective, asked = self.training("Inference").objective, positions_of(self, columns)
        found = inference(objective, self.coef, self.intercept, self.lam, self.df, level, asked)
        return inference_table(self, objective, found, asked)

    def stability(self, pairs: int = 50, seed: int = 0) -> StabilityTable:
        """How often each predictor is selected on the two halves of `pairs` splits of the rows."""
        objective = self.training("Stability selection").objective
        found = stability(objective, self.penalty, self.lam, pairs, seed)
        return StabilityTable(**vars(found), names=self.names, estimate=self.coef.copy())

    def summary(
        self, most: int | None = 40, *, inference: bool | None = False,
        stability: bool | None = False, level: float = 0.95,
    ) -> str:  # fmt: skip
        """The model in words, with at most `most` rows in a table. The switches are `report`'s."""
        from surefit.report.summary import summarize

        return summarize(self, most, inference, stability, level)

    def plot(self, kind: str = "coefficients", ax: "Axes | None" = None) -> "Axes":
        """Draw on `ax`, or a new figure: "coefficients", "risk", "df", "comparison", "intervals",
        "mfdr", "residuals", and by family "quantiles", "calibration" or "survival"."""
        from surefit.report.plots import plot_model

        return plot_model(self, kind, ax)

    def report(
        self, file: str | PathLike[str], *, inference: bool | None = None,
        stability: bool | None = None, level: float = 0.95,
    ) -> None:  # fmt: skip
        """Write one self-contained HTML page.

        Args:
            inference: True for every predictor's interval, False for none, None for what is quick.
            stability: The same for selection frequencies. A part that this model cannot give is
                replaced by the reason.
            level: Of the intervals.
        """
        from surefit.report.html import render

        require_writable(file)
        write_text(file, render(self, inference, stability, level))

    def save(self, file: str | PathLike[str]) -> None:
        """Write the model as JSON, for `surefit.load`. It holds no rows of the data."""
        from surefit.results.saved import save

        save(self, file)

    def without_data(self) -> "Model":
        """The model without its path, which refers to the training data. Its pickle is small."""
        return replace(self, path=None)
