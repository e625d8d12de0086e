"""A predictor, with how it was chosen and how well it does."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from surefit.additive.stages import predictor
from surefit.additive.tables import Sum
from surefit.arrays import Floats, MaybeInfinite, SavedAs
from surefit.design.extent import Extent
from surefit.errors import InputError
from surefit.inference.mfdr import marginal_fdr
from surefit.inference.stability import stability
from surefit.inference.table import inference
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective, require_one_output, with_rows
from surefit.objective.partitioned import PartitionedObjective
from surefit.objective.rows import Rows
from surefit.penalties import SavedPenalty
from surefit.performance.estimates import Performance, from_training_error
from surefit.results.figures import Assessment, Figures, stamp_of
from surefit.results.path import SolvedPath
from surefit.results.predictor import Predictor
from surefit.results.sampled import Sampled
from surefit.results.tables import Frequencies, Intervals, intervals_table, positions_of
from surefit.results.terms import term_sizes
from surefit.selection.choice import Choice
from surefit.selection.comparison import Candidate
from surefit.selection.convexity import is_convex, least_eigenvalue, locally_convex
from surefit.selection.criteria import SURE
from surefit.selection.curves import Curve, curve_on_df, estimate_df
from surefit.selection.dependence import wanders
from surefit.selection.noise import noise_of
from surefit.selection.tuning import Tuning
from surefit.solvers.paths import unscaled
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution
from surefit.solvers.two_stage import procedure_for

UNSAVED = SavedAs(None, lambda _: None, lambda _: None)


@dataclass(frozen=True)
class Shapes:
    """What a search for shapes found: for straight lines, curves, and any pairs."""

    errors: tuple[MaybeInfinite, ...]  # the held-out mean deviance of each alone
    weights: tuple[float, ...]  # in the model; all 0 if it is the linear fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Predictor):
    """All that is saved of a model, and its path. `Model` describes the attributes."""

    penalty: SavedPenalty
    lam: float
    n_rows: int
    mean_weight: float
    scales: Floats
    y_total: float | None = None
    forced: tuple[int, ...] = ()
    term_sizes: dict[str, float] = field(default_factory=dict)

    kkt: MaybeInfinite
    converged: bool
    is_convex: bool
    is_locally_convex: bool
    gamma_threshold: MaybeInfinite
    stop_reason: str = ""

    df: float
    df_se: float
    df_method: str
    risk: float
    risk_se: float
    risk_criterion: str
    measure: str = "deviance"
    noise_variance: float
    noise_method: str
    training_error: float
    null_error: float

    criterion: str | None = None
    reason: str = ""
    curve: Curve | None = None
    comparison: tuple[Candidate, ...] = ()
    cautions: tuple[str, ...] = ()
    shapes: Shapes | None = None

    kept: Figures = field(default_factory=Figures)  # once the data are gone
    path: Annotated[SolvedPath | None, UNSAVED] = None
    assessment: Annotated[Assessment | None, UNSAVED] = None

    @property
    def is_linear(self) -> bool:
        """Whether it is one penalty's solution, and not an average that may have curves."""
        return self.shapes is None or not any(self.shapes.weights)

    @property
    def is_empty(self) -> bool:
        """Whether it uses no predictor."""
        return not (self.tables or self.coef.any())

    @property
    def figures(self) -> Figures | Assessment:
        return self.assessment or self.kept

    @property
    def performance(self) -> Performance:
        """The family's usual measures, estimated for new rows."""
        if (found := self.figures.performance) is not None:
            return found
        if self.distribution.is_quadratic:
            return from_training_error(self.training_error, self.null_error, self.df, self.n_rows)
        return Performance(method="The file holds no such figures. Fit the model again.")

    @property
    def log_likelihood(self) -> float:
        """Of the training rows, at these coefficients."""
        return self.figures.log_likelihood

    @property
    def dispersion(self) -> float:
        """How many times the family's own variance the response's is."""
        family = self.distribution
        is_known = family.has_dispersion and not family.is_quadratic
        return self.noise_variance if is_known and "dispersion" in self.noise_method else np.nan

    @property
    def mfdr(self) -> float | None:
        """The marginal false discovery rate of the whole model."""
        return self.figures.mfdr

    @property
    def mfdr_is_trusted(self) -> bool:
        """False if that rate fell again after passing 50% earlier on the path."""
        return self.figures.mfdr_is_trusted

    def assessed(self, purpose: str) -> Assessment:
        """`assessment`, or an error that says that `purpose` needs the training data."""
        if self.assessment is None:
            raise InputError(
                f"{purpose} needs the training data, which a loaded model does not hold, nor one "
                "with curves that was fitted in passes. Use one that `fit` made of rows in memory."
            )
        if self.assessment.stamp:
            self.assessment.rows(purpose)
        return self.assessment

    def training(self, purpose: str) -> SolvedPath:
        """`path`, or the same error."""
        if not self.is_linear:
            raise InputError(
                f"{purpose} is for a linear model, and this one has curves or pairs. Fit one with "
                'terms="linear".'
            )
        self.assessed(purpose)
        assert self.path is not None
        return self.path

    def without_data(self, *, brief: bool = False) -> Self:
        """The model without its path, which refers to the training data. Its pickle is small.

        Parameters
        ----------
        brief : bool
            Leave out the evidence for each predictor, which on many rows takes longer than the fit.

        Returns
        -------
        Model
            With the figures that `save` keeps.

        Examples
        --------
        >>> pickle.dumps(model.without_data())  # doctest: +SKIP
        """
        kept = self.assessment.saved(brief) if self.assessment else self.kept
        return replace(self, path=None, assessment=None, kept=kept)

    def repeating(self, again: Callable[[Objective], Solution], **more: Any) -> Self:
        """The same fit, whose lambda `again` would choose on other rows."""
        return replace(self, assessment=replace(self.assessed("It"), again=again, **more))


def intervals(fit: Fit, level: float = 0.95, columns: Any = None, robust: bool = True) -> Intervals:
    objective = fit.training("Inference").objective
    require_one_output(objective, "Inference")
    asked = positions_of(fit, columns)
    found = inference(objective, fit.coef, fit.intercept, fit.lam, fit.df, level, asked, robust)
    return intervals_table(fit.names, fit.scales, objective, found, asked)


def frequencies(fit: Fit, pairs: int = 50, seed: int = 0) -> Frequencies:
    path = fit.training("Stability selection")
    found = stability(path.objective, path.procedure, fit.lam, pairs, seed)
    return Frequencies(**vars(found), names=fit.names, estimate=largest_outputs(fit.coef))


def largest_outputs(coef: Floats) -> Floats:
    """(p,) each predictor's coefficient; of several, the one farthest from 0."""
    rows = np.atleast_2d(coef)
    return np.asarray(rows[np.abs(rows).argmax(axis=0), np.arange(rows.shape[1])])


def training_predictor(fit: Predictor, rows: Rows) -> Floats:
    """(n,) the linear predictor, offset included. It means nothing for a row of weight 0."""
    return predictor(rows.matrix, Sum(fit.intercept, fit.coef, fit.tables)) + rows.offset


def smeared(fit: Fit, objective: RowObjective) -> Fit:
    """With what it takes to undo a transform of the response, if a formula made one."""
    if (formula := fit.source.formula) is None or not formula.transform:
        return fit
    rows, weights = objective.rows, objective.loss.weights
    residuals = (rows.y - training_predictor(fit, rows)) * (weights > 0)
    residuals *= np.sqrt(fit.n_rows / max(fit.n_rows - fit.df, 1))
    return replace(fit, smearing=formula.smearing(residuals, weights))


def _chosen_again(again: Callable[[Objective], Choice], objective: Objective) -> Solution:
    choice = again(objective)
    return choice.solution[choice.index : choice.index + 1]


def largest_under(
    procedure: Procedure, lambdas: Floats, rate: float, objective: Objective
) -> Solution:
    """The path down to its largest model within that marginal FDR."""
    solution = procedure.solve(objective, lambdas)
    return solution[: marginal_fdr(objective, procedure.penalty, solution).largest_under(rate) + 1]


def _best_sparse(fit: Fit, choice: Choice) -> tuple[Procedure, float] | None:
    sign = -1 if fit.distribution.measure(choice.curve.measure).is_agreement else 1
    rows = [row for row in choice.comparison if row.penalty.selects and not row.is_empty]
    best = min(rows, key=lambda row: sign * row.score, default=None)
    return None if best is None else (procedure_for(best.penalty), best.lam)


def _is_series(path: SolvedPath) -> bool:
    """Whether more than the residuals says that the rows are in time."""
    design = path.source.encoding
    has_date = design is not None and any(one.date_terms for one in design.columns)
    return has_date or wanders(with_rows(path.objective, "It"))


def chosen(path: SolvedPath, choice: Choice, tuning: Tuning) -> Fit:
    """The fit of a choice that was made on this path."""
    fit, curve = fit_at(path, choice.index, tuning), choice.curve
    if choice.criterion.is_error:
        risk, se = float(curve.values[choice.index]), float(curve.se[choice.index])
        fit = replace(
            fit, risk=risk, risk_se=se, risk_criterion=curve.criterion, measure=curve.measure
        )
    fit = fit.repeating(
        partial(_chosen_again, choice.again),
        sparse=_best_sparse(fit, choice),
        is_order_guessed=choice.is_order_guessed,
        is_order_doubted=choice.is_order_guessed and not _is_series(path),
    )
    return replace(
        fit,
        criterion=curve.criterion,
        reason=choice.reason,
        curve=curve,
        comparison=choice.comparison,
    )


def fit_at(path: SolvedPath, index: int, tuning: Tuning) -> Fit:
    """The solution at one index of the path, with its df and risk."""
    objective, penalty, point = path.objective, path.penalty, path.solution[index : index + 1]
    lam, is_quadratic = float(path.lambdas[index]), objective.family.is_quadratic
    spent = estimate_df(objective, path.procedure, path.solution, tuning, only=index)
    sure = curve_on_df(objective, point, spent, SURE(), tuning.noise_variance)
    noise = noise_of(objective, tuning.noise_variance)
    coef, intercept = unscaled(objective, point)
    coef, df = path.widened(coef[0]), float(spent.df[0])
    kind: Any = Sampled if isinstance(objective, PartitionedObjective) else Assessment
    assessment = kind(
        objective, path.procedure, path.solution[: index + 1], coef.copy(), df, tuning,
        stamp_of(objective),
    )  # fmt: skip
    fit = Fit(
        coef=coef,
        intercept=intercept[0] if coef.ndim > 1 else float(intercept[0]),
        names=path.names,
        distribution=objective.family,
        penalty=penalty,
        lam=lam,
        n_rows=objective.n,
        mean_weight=objective.mean_weight,
        has_offset=path.source.offset is not None,
        kkt=float(path.kkt[index]),
        converged=bool(path.converged[index]),
        is_convex=is_convex(objective, penalty, lam),
        is_locally_convex=bool(
            locally_convex(objective, penalty, path.solution, np.array([index]))[0]
        ),
        gamma_threshold=penalty.least_gamma(least_eigenvalue(objective))
        if penalty.concavity
        else 0.0,
        df=df,
        df_se=float(spent.se[0]),
        df_method=spent.method,
        risk=float(sure.values[0]),
        risk_se=float(sure.se[0]),
        risk_criterion="sure" if is_quadratic else "aic",
        noise_variance=noise.variance * objective.mean_weight,
        noise_method=noise.method,
        scales=path.scales,
        means=objective.center.copy(),
        term_sizes=term_sizes(objective, coef, path.source),
        extent=Extent.of(objective, coef),
        training_error=max(float(point.errors[0]), 0.0),
        null_error=objective.null_error,
        source=path.source,
        forced=tuple(objective.unpenalized.tolist()) if lam else (),
        stop_reason=path.stop_reason,
        path=path,
        assessment=assessment,
    )
    if isinstance(objective, PartitionedObjective) and not fit.outputs:
        return replace(fit, y_total=objective.scatter.y_total)
    if not isinstance(objective, RowObjective):
        return fit
    rows, has_baseline = objective.rows, not objective.family.has_intercept
    baselines = objective.loss.baselines(training_predictor(fit, rows)) if has_baseline else ()
    return replace(
        smeared(fit, objective), has_offset=fit.has_offset or bool(rows.offset.any()),
        baselines=baselines,
        y_total=None if fit.outputs else float(rows.y @ (rows.counts * (rows.weights > 0))),
    )  # fmt: skip
