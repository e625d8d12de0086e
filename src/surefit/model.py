"""What users get back: the results, with the methods that show and save them."""

from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from surefit.arrays import Floats
from surefit.errors import FEWER_ROWS, SMALLER_PATH, InputError, short_of_memory
from surefit.io.writing import require_writable, write_text
from surefit.options import TuningOptions, declared, takes
from surefit.report import wording
from surefit.results import fit as fits
from surefit.results import validation
from surefit.results.cautions import separation
from surefit.results.fit import Fit
from surefit.results.path import SolvedPath
from surefit.selection.choice import choose
from surefit.selection.tuning import as_tuning
from surefit.shown import Comparison, InferenceTable, StabilityTable, Validation
from surefit.solvers.grid import GridRequest, as_grid_request
from surefit.solvers.solution import joined
from surefit.threads import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Model(Fit):
    """A fitted model: its coefficients, how it was chosen, and how well it does.

    Attributes
    ----------
    coef : ndarray of shape (p,) or (K, p)
        The coefficients, on your scale: with K classes or responses, a row for each.
    intercept : float, or ndarray of shape (K,)
    outputs : tuple of str
        The class or response of each of those rows; empty if there is only one.
    is_selected : ndarray of shape (p,)
        Whether each predictor is in the model.
    tables, terms, shapes, is_linear, is_empty
        With curves or pairs: their knots and values, which add to X coef; every part of the model
        by name; and what the search for them found. `penalty`, `lam`, the certificate and the
        figures on convexity are then those of the linear fit that the search began from.
    term_sizes : dict
        The standard deviation of each term for which a formula makes several columns.
    smearing : float
        With a formula that transforms the response, what `predict` adds to give a mean.
    means : ndarray of shape (p,)
        The mean of each predictor, or 0 without an intercept.
    names : tuple of str
        The name of each coefficient.
    scales : ndarray of shape (p,)
        The standard deviation of each predictor.
    performance : Performance
        A mapping of the family's usual measures, estimated for new rows: rmse, mae and r2;
        deviance, auc and brier; deviance and mae; or concordance. Its `intervals`, `null` and
        `method` say how sure they are, what no predictors would give, and where they come from.
    log_likelihood : float
        Of the training rows at these coefficients; for Cox the partial one.
    dispersion : float
        For counts, Pearson's statistic over the residual df, at a pilot fit. Otherwise NaN.
    forced : tuple of int
        The positions of the predictors with a penalty factor of 0.
    y_total : float or None
        The sum of the response: the number of cases or events, or the total count.
    family : str
        The name of the family; `distribution` is the `Family` itself.
    classes : tuple
        The labels of the response. A binomial model predicts the probability of the second.
    ties, baselines
        A Cox model's rule for tied times, and the baseline hazard of each stratum.
    has_offset : bool
        Whether it was fitted with an offset, and so needs one to predict.
    source : Source
        How the table was encoded. `source.notes` says what was done to the data.
    extent : Extent
        The range of the training rows in the terms that it uses. Predictions far outside it warn.
    penalty : Penalty
    lam : float
        Lambda, the strength of the penalty.
    n_rows, mean_weight
        How many rows have positive weight, and the mean of their weights.
    kkt, converged
        The certificate, and whether it is within the tolerance.
    is_convex, is_locally_convex : bool
        Whether the whole objective is convex at this lambda, and whether it is so among the
        selected predictors.
    gamma_threshold : float
        The gamma above which the whole objective is convex; infinite if none is known.
    stop_reason : str
        Why the path ended early, if it did.
    df, df_se, df_method
        The degrees of freedom, intercept included; their standard error; and how they were found.
    risk, risk_se, risk_criterion, measure
        The score that chose the model, its standard error, and what it is. To know how well the
        model predicts, read `performance`. For "sure" it is the squared error in the mean, if that
        is linear; for "aic" (deviance + 2 df) / n; and otherwise `measure` on a new response.
    noise_variance, noise_method
        The variance of the noise in a row of weight 1, and how it was estimated.
    training_error, null_error : float
        RSS / n or deviance / n, of this model and of one with no predictors.
    mfdr, mfdr_is_trusted
        The marginal false discovery rate, or None if the penalty does not select. It is not
        trusted if it fell again after passing 50% earlier on the path.
    criterion, reason
        The name of the criterion that chose it, or None if lambda was given; and why it won.
    curve : Curve or None
        The criterion along the path.
    comparison : tuple of Candidate
        Each penalty that was tried, at its best lambda. It prints as a table.
    cautions : tuple of str
        What in the data may have spoiled the fit, each with the way out.
    path : Path or None
        The path that it lies on, which refers to the training data. None after `load`.
    figures, assessment, kept
        Where `performance` and the like are worked out when first asked for, and kept once the
        data are gone. These may change between versions.

    Examples
    --------
    >>> import surefit as sf
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [12.5, 13.5, 5.5, 8.5]
    >>> sf.fit_path(X, y).at(0.5).predict([[2, 0]]).round(6).tolist()
    [15.0]
    """

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """The same fit, with this class's methods."""
        comparison = Comparison(fit.comparison)
        comparison.score = wording.score(fit)
        cautions = tuple(dict.fromkeys([*fit.cautions, *separation(fit)]))
        return replace(cls(**vars(fit)), comparison=comparison, cautions=cautions)

    def __repr__(self) -> str:
        if not self.is_linear:
            return (
                f"<Model {self.family}: {', '.join(wording.term_counts(self))}, df {self.df:.1f}>"
            )
        size = f"{self.is_selected.sum():,} of {len(self.names):,} predictors, df {self.df:.1f}"
        family = "" if self.distribution.is_quadratic else f"{self.family} "
        return f"<Model {family}{self.penalty} at lambda {self.lam:.4g}: {size}>"

    def _repr_html_(self) -> str:
        from surefit.report.html import notebook_display

        return notebook_display(self)

    @short_of_memory("these intervals", FEWER_ROWS)
    def predict_interval(
        self, X: Any, level: float = 0.9, *, weights: Any = None, **how: Any
    ) -> Floats:
        """For each row of X, an interval that should hold its response.

        It comes from held-out residuals, assumes no shape for the noise, and is wider for the kinds
        of row whose errors were larger. It is for a measurement or a count.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        level : float
            The share of new responses to cover, between 0 and 1.
        weights : float or array, optional
            The precision of the new rows, as in `fit`. By default that of an average training row.
        **how
            `offset`, `exposure`, `missing` and `unseen`, as in `predict`.

        Returns
        -------
        ndarray of shape (n, 2), or (n, K, 2) for K responses
            The lower and upper ends.

        Examples
        --------
        >>> import numpy as np
        >>> import surefit as sf
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(5000, 2))
        >>> model = sf.fit(X, 3 * X[:, 0] + rng.uniform(-1, 1, 5000))
        >>> model.predict_interval([[1, 0]]).round(1).tolist()
        [[2.1, 3.9]]
        """
        return validation.prediction_intervals(self, X, level, weights, how)

    @short_of_memory("validation", "Use fewer `folds`, or read `performance` instead.")
    def validate(self, folds: Any = None, seed: int = 0) -> Validation:
        """Repeat the whole fit, with its choice of penalty and lambda, without each fold in turn.

        Parameters
        ----------
        folds : int, array or splitter, optional
            A count, or a label for each row. By default those given to `fit`, or ten that keep
            clusters together and, for rows in time, test only on later ones.
        seed : int
            Of the folds.

        Returns
        -------
        Validation
            With `performance`, `predictions` and `calibration`.

        Examples
        --------
        >>> import numpy as np
        >>> import surefit as sf
        >>> X = np.random.default_rng(0).normal(size=(500, 3))
        >>> found = sf.fit(X[:, :2], X[:, 0] + X[:, 2]).validate()
        >>> round(found.performance["rmse"], 1), found.predictions.shape
        (1.0, (500,))
        """
        return Validation(**vars(validation.validate(self, folds, seed)))

    def residuals(self, kind: str = "deviance") -> Floats:
        """Of the rows that the model was fitted on.

        Parameters
        ----------
        kind : {"deviance", "pearson", "response"}
            The first two are scaled by the root of each row's weight over the mean weight. The last
            is y less its prediction; for Cox, the martingale residual.

        Returns
        -------
        ndarray of shape (n,)

        Examples
        --------
        >>> import surefit as sf
        >>> sf.fit([[0], [1], [2]], [1, 5, 3], "none").residuals().round(6).tolist()
        [-1.0, 2.0, -1.0]
        """
        return validation.residuals(self, kind)

    @short_of_memory("inference", "Ask for fewer `columns`, or fit fewer of them.")
    def inference(
        self, level: float = 0.95, columns: Any = None, *, robust: bool = True
    ) -> InferenceTable:
        """For each predictor: an estimate free of shrinkage, its interval, and p- and q-values.

        Parameters
        ----------
        level : float
            Coverage of the intervals, between 0 and 1.
        columns : names, positions or a mask, optional
            The predictors to report. With p above n the whole table takes time n p^2, and k rows of
            it n p k. Their q-values still allow for all p tests.
        robust : bool
            Whether standard errors allow for uneven noise, clusters and order. If not, they are the
            classical ones for independent rows.

        Returns
        -------
        InferenceTable

        Examples
        --------
        >>> import surefit as sf
        >>> model = sf.fit([[0], [1], [2], [3]], [1, 5, 3, 8], "none")
        >>> model.inference(robust=False).se.round(3).tolist()
        [0.933]
        """
        return InferenceTable(**vars(fits.intervals(self, level, columns, robust)))

    @short_of_memory("stability selection", "Use fewer `pairs`.")
    def stability(self, pairs: int = 50, seed: int = 0) -> StabilityTable:
        """Refit on both halves of `pairs` random splits of the rows.

        Returns
        -------
        StabilityTable
            How often each predictor is selected.
        """
        return StabilityTable(**vars(fits.frequencies(self, pairs, seed)))

    @short_of_memory("the summary", "Fit fewer columns, or a sample of the rows.")
    def summary(
        self, most: int | None = 40, *, inference: bool | None = False,
        stability: bool | None = False, level: float = 0.95,
    ) -> str:  # fmt: skip
        """The model in words: how well it will predict, which predictors matter, what to know of
        the data, and how it was chosen.

        Parameters
        ----------
        most : int or None
            The most predictors to list.
        inference, stability, level
            As in `report`.

        Returns
        -------
        str

        Examples
        --------
        >>> import surefit as sf
        >>> print(sf.fit([[0], [1], [2], [3]], [1, 5, 3, 8], "none").summary().splitlines()[0])
        Least squares: 1 predictor, 4 rows
        """
        from surefit.report.summary import summarize

        return summarize(self, most, inference, stability, level)

    def plot(
        self, kind: str | None = None, ax: "Axes | None" = None, *, term: str | None = None
    ) -> "Axes":
        """Draw on `ax`, or on a new figure.

        Parameters
        ----------
        kind : str
            "coefficients", "effects", "risk", "df", "comparison", "intervals", "mfdr" or
            "residuals"; and by family "quantiles", "calibration", "roc", "survival" or "hazards".
            By default "coefficients", or "effects" for a model with curves.
        term : str, optional
            For "effects": the one term to draw, by its name in the summary.
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes

        Examples
        --------
        >>> model.plot("calibration").figure.savefig("calibration.png")  # doctest: +SKIP
        """
        from surefit.report.effects import draw_term
        from surefit.report.plots import plot_model

        if term is None:
            return plot_model(self, kind or ("coefficients" if self.is_linear else "effects"), ax)
        if kind not in (None, "effects"):
            raise InputError(f"term belongs to the plot 'effects', not to {kind!r}.")
        return draw_term(self, term, ax)

    @short_of_memory("the report", "Turn off `inference` and `stability`, or fit fewer rows.")
    def report(
        self, file: str | PathLike[str], *, inference: bool | None = None,
        stability: bool | None = None, level: float = 0.95,
    ) -> None:  # fmt: skip
        """Write one self-contained HTML page.

        Parameters
        ----------
        file : str or path
        inference, stability : bool or None
            True for every predictor's interval or selection frequency, False for none, and None for
            what is quick. A part that this model cannot give is replaced by the reason.
        level : float
            Coverage of the intervals, between 0 and 1.
        """
        from surefit.report.html import render

        require_writable(file)
        write_text(file, render(self, inference, stability, level))

    @short_of_memory("the figures that are saved", "Fit fewer columns, or fewer rows.")
    def save(self, file: str | PathLike[str]) -> None:
        """Write the model as JSON, for `surefit.load`. It holds no rows of the data."""
        from surefit.results.saved import save

        save(self, file)


class Path(SolvedPath):
    """The solutions of one penalty at L lambdas, from the largest down.

    A path refers to X and does not copy it. Change X, and its methods no longer describe the fit.

    Attributes
    ----------
    lambdas : ndarray of shape (L,)
    coef, sparse_coef : ndarray or sparse array of shape (L, p)
        The coefficients, on your scale. With K classes or responses, (L, K, p) and (L, K p).
    intercept : ndarray of shape (L,) or (L, K)
    names : tuple of str
        The name of each coefficient.
    scales : ndarray of shape (p,)
        The standard deviation of each predictor.
    kkt, converged : ndarray of shape (L,)
        The certificates, and whether each is within the tolerance.
    penalty : Penalty
    stop_reason : str
        Why the path ends before its grid does; empty if it does not.
    source : Source
        How the table was encoded. `source.notes` says what was done to the data.
    procedure, objective, solution
        What was solved, and the solutions on the standardized scale. These may change between
        versions.

    Examples
    --------
    >>> import surefit as sf
    >>> path = sf.fit_path([[1, 1], [1, -1], [-1, 1], [-1, -1]], [12.5, 13.5, 5.5, 8.5], "mcp")
    >>> path.coef.shape, bool(path.converged.all())
    ((100, 2), True)
    """

    @takes(declared(TuningOptions, without=("criterion", "noise_variance")))
    @serial_blas()
    @short_of_memory("this choice", SMALLER_PATH)
    def select(
        self, criterion: Any = None, noise_variance: float | None = None, **options: Any
    ) -> Model:
        """Choose a lambda on this path.

        Parameters
        ----------
        criterion, noise_variance
            As in `fit`.
        {options}

        Returns
        -------
        Model
        """
        tuning = as_tuning(TuningOptions(criterion, noise_variance=noise_variance, **options))
        choice = choose(
            self.objective, [self.procedure], GridRequest(self.lambdas), tuning, self.solution
        )
        return Model.of(fits.chosen(replace(self, objective=choice.objective), choice, tuning))

    @serial_blas()
    @short_of_memory("this choice", SMALLER_PATH)
    def select_mfdr(
        self, rate: float = 0.1, noise_variance: float | None = None, *, seed: int = 0
    ) -> Model:
        """The largest model whose marginal false discovery rate is at most `rate`.

        `noise_variance` and `seed` affect its df and risk, and not the choice.

        Returns
        -------
        Model
        """
        tuning = as_tuning(TuningOptions("sure", noise_variance=noise_variance, seed=seed))
        model = Model.of(fits.fit_at(self, self.mfdr().largest_under(rate), tuning))
        reason = f"It is the largest model with a marginal FDR of at most {100 * rate:.10g}%."
        again = partial(fits.largest_under, self.procedure, self.lambdas, rate)
        return replace(model.repeating(again), criterion="mfdr", reason=reason)

    @serial_blas()
    @short_of_memory("this model", SMALLER_PATH)
    def at(self, lam: float, noise_variance: float | None = None, *, seed: int = 0) -> Model:
        """The model at one lambda. Off the grid it is solved, from the grid point above.

        Returns
        -------
        Model
        """
        wanted = as_grid_request(lam, 1, None).lambdas
        if wanted is None or len(wanted) != 1:
            raise InputError(
                f"lam is {lam!r}; give one number. For several, use fit_path(lambdas=)."
            )
        tuning = as_tuning(TuningOptions("sure", noise_variance=noise_variance, seed=seed))
        above = int(np.sum(self.lambdas >= wanted[0]))
        if self.penalty.is_zero or (above and self.lambdas[above - 1] == wanted[0]):
            return Model.of(fits.fit_at(self, max(above - 1, 0), tuning))
        before = self.solution[:above]
        solved = self.procedure.solve(self.objective, wanted, before if above else None)
        longer = replace(self, solution=joined([before, solved]))
        return replace(Model.of(fits.fit_at(longer, above, tuning)), path=self)

    def plot(self, kind: str = "coefficients", ax: "Axes | None" = None) -> "Axes":
        """Draw "coefficients", "risk", "df" or "mfdr" along the path, on `ax` or a new figure."""
        from surefit.report.plots import plot_path

        return plot_path(self, kind, ax)


def load(file: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run.

    Returns
    -------
    Model
        It predicts as the saved one did, and has no `path`.

    Examples
    --------
    >>> load("model.json").predict(new_rows)  # doctest: +SKIP
    """
    from surefit.results.saved import read_fit

    return Model.of(read_fit(file))
