"""The figures that users see: df and risk along a path, each with its standard error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.objective.base import Objective, roughly
from surefit.objective.kinds import LikelihoodObjective, RowObjective, with_structure
from surefit.selection.blocks import selected_counts
from surefit.selection.constants import (
    FEWEST_DRAWS,
    REPORTING_COLUMNS,
    REPORTING_DRAWS,
    REPORTING_STEP,
    REPORTING_TOLERANCE,
)
from surefit.selection.criteria import DfCriterion
from surefit.selection.df import formula_df
from surefit.selection.draws import draw
from surefit.selection.estimators import estimator_for, has_formula
from surefit.selection.local import expansion_at, pilot_model
from surefit.selection.noise import noise_of
from surefit.selection.scores import Scores, mean_and_se, sampling_se
from surefit.selection.search import scan
from surefit.selection.tuning import Tuning, suited
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Curve:
    """A criterion along a path. Lower is better, except for an AUC or a concordance.

    SURE estimates |fitted - true mean|^2 / n. CV, leave-one-out and GCV estimate the error on a
    new response, which is larger by the noise variance. AIC, BIC and EBIC are -2 log-likelihood
    plus their complexity. A fold whose path has ended is scored by its last model.
    """

    criterion: str
    method: str
    lambdas: Floats
    values: Floats
    se: Floats
    noise_variance: float | None = None  # for a row of weight 1, if the criterion uses it
    training_error: Floats | None = None  # RSS / n
    df: Floats | None = None  # intercept included, if the criterion uses it
    df_se: Floats | None = None  # from the draws; 0 for a closed form
    fold_scores: Floats | None = None  # (K, L), for cross-validation
    measure: str = "deviance"  # which is squared error for the Gaussian family


class DfEstimate(NamedTuple):
    df: Floats
    se: Floats
    method: str


def estimate_df(
    objective: Objective, procedure: Procedure, solution: Solution, tuning: Tuning,
    method: str = "auto", only: int | None = None,
) -> DfEstimate:  # fmt: skip
    """df in closed form where the fit is continuous in y, and by perturbation where it may jump.

    It is for the whole path, or `only` for one index of it.
    """
    penalty = procedure.penalty
    points = slice(None) if only is None else slice(only, only + 1)
    lambdas = solution.lambdas[: points.stop]
    if method == "formula" or (method == "auto" and has_formula(objective, procedure, lambdas[-1])):
        df = formula_df(objective, penalty, solution[points])
        return DfEstimate(df, np.zeros(len(df)), "closed form")
    variance = noise_of(objective, tuning.noise_variance).variance
    if isinstance(objective, RowObjective):  # df belongs to the fit, however the noise is related
        objective = with_structure(objective, clusters=None, order=None)
    drawn = pilot_model(objective) or objective
    is_local = only is not None and not objective.family.is_quadratic
    if is_local and drawn is not objective and isinstance(objective, LikelihoodObjective):
        drawn = expansion_at(objective, solution[points])[1]()  # the pilot's curvature may differ
    if method == "auto" and has_formula(drawn, procedure, lambdas[-1]):
        return estimate_df(objective, procedure, solution, tuning, "formula", only)
    count = REPORTING_COLUMNS // (solution[points].sizes.min() + 1)
    count = int(np.clip(count, FEWEST_DRAWS, REPORTING_DRAWS))
    draws = draw(drawn, variance, REPORTING_STEP, count, [tuning.seed, 1])
    resamples = [roughly(one, REPORTING_TOLERANCE) for one in draws.resamples]
    solved = procedure.paths(drawn, lambdas, resamples).extend(len(lambdas))
    reached = min(map(len, solved))
    by_draw = draws.read([one[:reached] for one in solved])[1]
    if only is not None and only < reached:
        by_draw[:, only] -= draws.linear_error(solution[points]) * procedure.penalty.selects
    df, se = mean_and_se(by_draw)
    method = "perturbation"
    if is_local and lambdas.size == reached and procedure.is_plain:
        # Near separation draws read low. Jumps only add to the df of the fit between them.
        df[-1] = max(df[-1], formula_df(objective, penalty, solution[points])[0])
    if reached < len(lambdas):
        rest = formula_df(objective, penalty, solution[reached : len(lambdas)])
        df, se = np.append(df, rest), np.append(se, 0 * rest)
        method = (
            "closed form, without jumps, where draws are separated"
            if only is not None
            else "perturbation, then closed form where draws are separated"
        )
    # Only an interpolating fit spends all n df; an estimate that high is the noise of the draws.
    most = objective.n * objective.contrasts.shape[1] - (objective.total > 0) * (
        solution.errors[: len(lambdas)] > 1e-9 * objective.total
    )
    return DfEstimate(np.clip(df, objective.intercept_df, most)[points], se[points], method)


def on_customary_scale(
    objective: Objective, tuning: Tuning, values: Floats, se: Floats
) -> tuple[Floats, Floats]:
    """From the common scale of scores to the criterion's own."""
    if objective.family.measure(tuning.measure).is_agreement:
        return 1 - values, se
    if tuning.criterion.is_error:
        return values, se
    variance = noise_of(objective, tuning.noise_variance).variance
    return tuning.criterion.customary(objective, variance, values, se)


def curve_on_df(
    objective: Objective,
    solution: Solution,
    spent: DfEstimate,
    criterion: DfCriterion,
    given: float | None,
) -> Curve:
    name, errors = criterion.name, solution.errors.clip(0)
    variance = noise_of(objective, given).variance
    sizes = np.minimum(selected_counts(objective, solution), spent.df)
    values = criterion.score(objective, variance, errors, spent.df, sizes)
    from_draws = criterion.score(objective, variance, errors, spent.df + spent.se, sizes) - values
    se = np.hypot(sampling_se(objective, variance, values), from_draws)
    values, se = criterion.customary(objective, variance, values, se)
    noise_variance = variance * objective.mean_weight
    return Curve(
        name, spent.method, solution.lambdas, values, se, noise_variance, errors, spent.df, spent.se
    )


def curve_of_scores(
    objective: Objective, method: str, solution: Solution, scores: Scores, tuning: Tuning
) -> Curve:
    """The curve that a choice was made on."""
    name = tuning.criterion.name
    lambdas, errors = solution.lambdas, solution.errors.clip(0)
    scores = scores.at(slice(len(lambdas)))
    if not isinstance(tuning.criterion, DfCriterion):
        padding = [(0, 0), (0, len(lambdas) - len(scores.values))]
        stacked = np.pad([scores.values, scores.se, *scores.parts], padding, constant_values=np.inf)
        rows, se = on_customary_scale(objective, tuning, stacked, stacked[1])
        by_fold = rows[2:] if len(scores.parts) > 1 else None
        return Curve(
            name,
            method,
            lambdas,
            rows[0],
            se,
            None,
            errors,
            fold_scores=by_fold,
            measure=tuning.measure,
        )
    variance = noise_of(objective, tuning.noise_variance).variance
    values, se = on_customary_scale(objective, tuning, scores.values, scores.se)
    return Curve(
        name,
        method,
        lambdas,
        values,
        se,
        variance * objective.mean_weight,
        errors,
        scores.df,
        scores.df_se,
    )


def risk_curve(
    objective: Objective, procedure: Procedure, solution: Solution, tuning: Tuning
) -> Curve:
    """The criterion at every lambda of a path."""
    tuning = suited(objective, tuning)
    if isinstance(tuning.criterion, DfCriterion):
        spent = estimate_df(objective, procedure, solution, tuning)
        return curve_on_df(objective, solution, spent, tuning.criterion, tuning.noise_variance)
    estimator = estimator_for(objective, [procedure], tuning)
    scores = scan(estimator, procedure, solution.lambdas, len(solution), whole=True).scores
    return curve_of_scores(objective, estimator.method(procedure.penalty), solution, scores, tuning)
