"""A predictor, with how it was chosen and how well it does."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from surefit.arrays import Floats, MaybeInfinite, SavedAs
from surefit.errors import InputError
from surefit.inference.mfdr import marginal_fdr
from surefit.inference.stability import selects, stability
from surefit.inference.table import inference
from surefit.objective.kinds import RowObjective
from surefit.objective.rows import Rows
from surefit.penalties import SavedPenalty
from surefit.results.path import SolvedPath
from surefit.results.predictor import Predictor
from surefit.results.tables import Frequencies, Intervals, intervals_table, positions_of
from surefit.selection.choice import Choice
from surefit.selection.comparison import Candidate
from surefit.selection.convexity import is_convex, least_eigenvalue, locally_convex
from surefit.selection.criteria import SURE
from surefit.selection.curves import Curve, curve_on_df, estimate_df
from surefit.selection.noise import noise_of
from surefit.selection.tuning import Tuning
from surefit.solvers.paths import unscaled


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Predictor):
    """All that is saved of a model, and its path. `Model` describes the attributes."""

    penalty: SavedPenalty
    lam: float
    n_rows: int
    mean_weight: float
    scales: Floats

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
    mfdr: float | None = None
    mfdr_is_trusted: bool = True

    criterion: str | None = None
    reason: str = ""
    curve: Curve | None = None
    comparison: tuple[Candidate, ...] = ()
    cautions: tuple[str, ...] = ()

    path: Annotated[SolvedPath | None, SavedAs(None, lambda _: None, lambda _: None)] = None

    def training(self, purpose: str) -> SolvedPath:
        """`path`, or an error that says that `purpose` needs it."""
        if self.path is None:
            raise InputError(
                f"{purpose} needs the training data, which a loaded model does not hold. Use the "
                "model that `fit` returned."
            )
        return self.path


def intervals(fit: Fit, level: float = 0.95, columns: Any = None, robust: bool = True) -> Intervals:
    objective = fit.training("Inference").objective
    asked = positions_of(fit, columns)
    found = inference(objective, fit.coef, fit.intercept, fit.lam, fit.df, level, asked, robust)
    return intervals_table(fit.names, fit.scales, objective, found, asked)


def frequencies(fit: Fit, pairs: int = 50, seed: int = 0) -> Frequencies:
    path = fit.training("Stability selection")
    found = stability(path.objective, path.procedure, fit.lam, pairs, seed)
    return Frequencies(**vars(found), names=fit.names, estimate=fit.coef.copy())


def training_predictor(fit: Predictor, rows: Rows) -> Floats:
    """(n,) the linear predictor, offset included. It means nothing for a row of weight 0."""
    used = np.flatnonzero(fit.coef)
    linear = rows.matrix.fitted(used, fit.coef[None, used])[0] / rows.matrix.root_weights
    return np.asarray(linear + fit.intercept + rows.offset)


def chosen(path: SolvedPath, choice: Choice, tuning: Tuning) -> Fit:
    """The fit of a choice that was made on this path."""
    fit, curve = fit_at(path, choice.index, tuning), choice.curve
    if choice.criterion.is_error:
        risk, se = float(curve.values[choice.index]), float(curve.se[choice.index])
        fit = replace(
            fit, risk=risk, risk_se=se, risk_criterion=curve.criterion, measure=curve.measure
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
    chance = None
    if selects(objective, penalty, lam):
        chance = marginal_fdr(objective, penalty, path.solution[: index + 1])
    fit = Fit(
        coef=path.widened(coef[0]),
        intercept=float(intercept[0]),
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
        df=float(spent.df[0]),
        df_se=float(spent.se[0]),
        df_method=spent.method,
        risk=float(sure.values[0]),
        risk_se=float(sure.se[0]),
        risk_criterion="sure" if is_quadratic else "aic",
        noise_variance=noise.variance * objective.mean_weight,
        noise_method=noise.method,
        scales=path.scales,
        training_error=max(float(point.errors[0]), 0.0),
        null_error=objective.null_error,
        source=path.source,
        mfdr=float(chance.rate[index]) if chance else None,
        mfdr_is_trusted=chance is None or chance.is_trusted(index),
        stop_reason=path.stop_reason,
        path=path,
    )
    if not isinstance(objective, RowObjective):
        return fit
    rows, has_baseline = objective.rows, not objective.family.has_intercept
    baselines = objective.loss.baselines(training_predictor(fit, rows)) if has_baseline else ()
    return replace(fit, has_offset=fit.has_offset or bool(rows.offset.any()), baselines=baselines)
