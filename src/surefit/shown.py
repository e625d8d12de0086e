"""The results that print as tables, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from surefit.results.tables import Frequencies, Intervals, PredictorTable
from surefit.results.validation import Validated
from surefit.selection.comparison import Candidate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from surefit.report.listings import Listing


class Shown(ABC):
    """A result that can list itself."""

    @abstractmethod
    def _listing(self, most: int | None) -> "Listing": ...

    def summary(self, most: int | None = 40) -> str:
        """The table as text, with at most `most` predictors.

        Returns
        -------
        str
        """
        from surefit.report.summary import as_text

        return as_text(self._listing(most))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from surefit.report.html import notebook_listing

        return notebook_listing(self._listing(20))


class ShownByPredictor(Shown, PredictorTable):
    def _listing(self, most: int | None) -> "Listing":
        from surefit.report.listings import listing

        return listing(self, most)


class Comparison(Shown, tuple[Candidate, ...]):
    """Each penalty that was tried: its `penalty`, `lam`, `score`, `se` and whether `chosen`."""

    score: tuple[str, bool, float]  # from `wording.score`

    def _listing(self, most: int | None) -> "Listing":
        from surefit.report.answers import comparison_listing

        return comparison_listing(self, *self.score)


class Validation(Shown, Validated):
    """What happened when the whole fit was repeated without each fold in turn.

    Attributes
    ----------
    performance : Performance
        The family's measures on the held-out rows, with their `intervals`.
    predictions : ndarray of shape (n,)
        As from `predict`, for the rows that the model was fitted on, each from a fit that did not
        see it. NaN for a row that was never held out, as the earliest of rows in time are not.
    calibration : Calibration
        `predicted` and `observed` means by group, and the calibration `slope`.
    distribution : Family
    """

    def _listing(self, most: int | None) -> "Listing":
        from surefit.report.answers import validation_listing

        return validation_listing(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the calibration, on `ax` or a new figure.

        Returns
        -------
        Axes
        """
        from surefit.report.held_out import draw_calibration

        family = self.distribution
        mean = family.words.mean if family.has_intercept else "events for each row"
        return draw_calibration(self.calibration, mean, ax)


class InferenceTable(ShownByPredictor, Intervals):
    """For each predictor, an estimate free of shrinkage, with its interval and evidence.

    Attributes
    ----------
    names : tuple of str
        The predictors. Every array is in their order, and on your scale.
    estimate : ndarray
        The model's own coefficients.
    debiased, se : ndarray
        The effects with shrinkage undone, and their standard errors.
    lower, upper : ndarray
        The interval around `debiased`, whose coverage is `level`.
    statistic, p_value, q_value : ndarray
        A two-sided test of no effect, and the lowest false discovery rate at which it is rejected.
    notes : tuple of str
        Why a predictor has no interval; empty where it has one.
    intercept : Term or None
        The same figures for the intercept, unless the method is debiasing.
    method : str
        "least squares", "maximum likelihood" or "debiased".
    robust, units : bool, str
        Whether the standard errors come from the residuals, and the clusters or blocks of time that
        they allow for.
    df, residual_df : ndarray, float
        The degrees of freedom of each interval's t distribution, and the most that they can be.
    """

    def plot(self, ax: "Axes | None" = None, most: int = 20) -> "Axes":
        """Draw the intervals of at most `most` predictors, on `ax` or a new figure.

        Returns
        -------
        Axes
        """
        from surefit.report.plots import draw_intervals

        return draw_intervals(self, ax, most)


class StabilityTable(ShownByPredictor, Frequencies):
    """How often each predictor is selected on half of the rows.

    Attributes
    ----------
    names : tuple of str
    estimate : ndarray
        The model's own coefficients.
    frequency : ndarray
        The share of the refits, `halves` in all, that select each predictor.
    """
