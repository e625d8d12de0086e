"""`fit` and `fit_path`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surefit.design.dataset import Dataset, Source, prepare
from surefit.design.notes import copies_merged
from surefit.design.response import as_family, is_pair_of_names
from surefit.errors import InputError
from surefit.large.moments import dataset_of, is_rowless
from surefit.large.plan import Plan, require_gaussian
from surefit.objective.base import Objective, from_moments, pose
from surefit.objective.copies import without_copies
from surefit.objective.moments import SampleMoments
from surefit.objective.outcomes import as_outcome, pose_outcome
from surefit.objective.rows import as_options, as_rows
from surefit.penalties.base import MCP, SCAD, Penalty, as_penalty
from surefit.results.model import Model
from surefit.results.path import Path
from surefit.selection.choice import choose
from surefit.selection.criteria import as_tuning
from surefit.solvers.grid import as_grid_request, make_grid
from surefit.solvers.paths import solve_path
from surefit.threads import serial_blas


def _design(
    X: Any, plan: Plan, strata: Any, has_intercept: bool, criterion: str | None = None
) -> tuple[Dataset, Any]:
    """The data as numbers, and its folds."""
    if is_rowless(X):
        require_gaussian("cox" if strata is not None or is_pair_of_names(plan.y) else plan.family)
        return dataset_of(X, plan, has_intercept, criterion)
    design = prepare(
        X, plan.y, plan.weights, plan.offset, plan.missing, plan.drop, plan.categorical,
        has_intercept, plan.folds, plan.family, strata,
    )  # fmt: skip
    return design, design.folds(plan.folds)


def _pose(
    design: Dataset, ties: Any, penalty_factors: Any, bounds: Any, *options: Any
) -> tuple[Objective, Source]:
    data, outcome = design.X, as_outcome(design.y, design.family, ties, design.strata)
    source = replace(design.source, classes=outcome.classes, stratum_labels=outcome.stratum_labels)
    if not isinstance(data, SampleMoments):
        data = as_rows(design.X, outcome.y, design.weights, design.offset)
    p = len(data.means) - 1 if isinstance(data, SampleMoments) else data.matrix.shape[1]
    factors = design.by_term("penalty_factors", penalty_factors, 1.0)
    settled = as_options(p, factors, design.bounds(bounds), *options)
    if isinstance(data, SampleMoments):
        return from_moments(data, settled), source
    objective = pose_outcome(data, settled, outcome)
    if (distinct := without_copies(objective)) is None:
        return objective, source
    merged = pose(distinct, settled)
    return merged, replace(source, notes=(*source.notes, copies_merged(objective.n - merged.n)))


def _penalties(penalty: Any, gamma: Any) -> list[Penalty] | None:
    """The penalties to compare, or None for the default candidates."""
    is_auto = isinstance(penalty, str) and penalty.lower() == "auto"
    if is_auto and gamma is None:
        return None
    given = [MCP()] if is_auto else penalty if isinstance(penalty, list | tuple) else [penalty]
    penalties = [as_penalty(one) for one in given]
    gammas = np.ravel(gamma).tolist()
    if not penalties or not gammas:
        raise InputError("penalty or gamma is an empty list. Give at least one value.")
    if gamma is None:
        return penalties
    if not any(isinstance(one, MCP | SCAD) for one in penalties):
        raise InputError(f"gamma belongs to MCP and SCAD, not to {penalties[0]}. Leave it out.")
    varied = [
        replace(one, gamma=value) if isinstance(one, MCP | SCAD) else one
        for one in penalties
        for value in gammas
    ]
    return list(dict.fromkeys(varied))


@serial_blas()
def fit_path(
    X: Any,
    y: Any = None,
    penalty: Penalty | str = "lasso",
    *,
    family: str | None = None,
    ties: str = "efron",
    strata: Any = None,
    gamma: float | None = None,
    lambdas: Any = None,
    n_lambdas: int = 100,
    min_ratio: float | None = None,
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    bounds: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    max_size: int | None = None,
    tol: float = 1e-6,
    missing: str = "error",
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
) -> Path:
    """Minimize RSS / 2n + the sum over j of penalty(b_j; lambda * factor_j), for each lambda.

    For another family, -loglik / n takes the place of RSS / 2n.

    Args:
        X: n rows by p columns, dense, SciPy sparse, or a pandas, polars or Arrow frame. It is
            never changed. Or a Dask array or frame, or `Moments` in place of X and y.
        y: n responses. With a frame, this, `weights` and `offset` may each name a column, and rows
            with no response are left out. For Cox, n rows of time and event, or two names.
        penalty: A `Penalty`, or "lasso", "ridge", "elasticnet", "mcp", "scad" or "none".
        family: "gaussian", "binomial", "poisson" or "cox". By default text or Boolean y is
            binomial, the names of two columns are Cox, and anything else is Gaussian.
        ties: For Cox: "efron" or "breslow".
        strata: For Cox: a label for each row, or their column. Each has its own baseline hazard.
        gamma: For MCP or SCAD given by name.
        lambdas: Your own, in any order. By default `n_lambdas` values, evenly spaced in logarithm,
            from the smallest that gives the null model down to `min_ratio` of it: 0.001 if n > p,
            else 0.05.
        weights: Precisions: the variance of y_i is the noise variance over weights[i].
        offset: A known part of the linear predictor.
        penalty_factors: Multiply lambda for each column; 0 leaves it unpenalized. With a frame,
            this and each side of `bounds` may be a dict by name.
        bounds: (lower, upper) on the coefficients, each None, a number or p numbers, around 0.
        standardize: Penalize the coefficients of columns scaled to unit variance.
        fit_intercept: Fit an unpenalized intercept.
        max_size: End the path before a model has more nonzero coefficients than this.
        tol: Stop when no gradient is further than tol * lambda from the penalty's subdifferential.
        missing: For missing predictors: "error", "drop" their rows, or "impute" the mean.
        drop: Columns to leave out.
        categorical: Columns to take as categories, whatever they look like.
    """
    penalties = _penalties(penalty, gamma)
    if penalties is None or len(penalties) > 1:
        raise InputError("A path has one penalty and one gamma. To compare several, use `fit`.")
    request = as_grid_request(lambdas, n_lambdas, min_ratio)
    options = standardize, fit_intercept, tol, max_size
    as_options(1, None, None, *options)  # before a pass over large data
    plan = Plan(y, weights, offset, None, missing, drop, categorical, family=as_family(family))
    design = _design(X, plan, strata, fit_intercept)[0]
    objective, source = _pose(design, ties, penalty_factors, bounds, *options)
    grid = make_grid(objective, penalties[0], request)
    return Path(penalties[0], objective, solve_path(objective, penalties[0], grid), source)


@serial_blas()
def fit(
    X: Any,
    y: Any = None,
    penalty: Penalty | str | Sequence[Penalty | str] = "auto",
    *,
    family: str | None = None,
    ties: str = "efron",
    strata: Any = None,
    gamma: float | Sequence[float] | None = None,
    criterion: str | None = None,
    measure: str = "deviance",
    noise_variance: float | None = None,
    folds: Any = None,
    one_se: bool = False,
    seed: int = 0,
    lambdas: Any = None,
    n_lambdas: int = 100,
    min_ratio: float | None = None,
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    bounds: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    max_size: int | None = None,
    tol: float = 1e-6,
    missing: str = "error",
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
) -> Model:
    """Fit paths, and return the model of lowest estimated risk.

    Args:
        penalty: One penalty, a list of them to compare, or "auto" for a standard list.
        gamma: One or several values to try for MCP or SCAD (for MCP, if no penalty is named).
        criterion: "sure", "cv", "loo", "gcv", "aic", "bic" or "ebic". By default SURE for Gaussian
            noise that is even across rows, and otherwise CV.
        measure: For "cv": "deviance"; "auc" or "error" for binomial; "concordance" for Cox.
        noise_variance: Of a row of weight 1, if you know it.
        folds: A count (10), a label for each row, their column, or a scikit-learn splitter. Giving
            them implies "cv".
        one_se: Take the largest lambda within one standard error of the best.
        seed: Of the draws and folds. The same seed gives the same result.

    The other arguments are those of `fit_path`. A default grid is followed until the score has
    clearly turned up, which may be before or after its usual end.
    """
    penalties = _penalties(penalty, gamma)
    request = as_grid_request(lambdas, n_lambdas, min_ratio)
    tuning = as_tuning(criterion, noise_variance, seed, folds, one_se, measure)
    options = standardize, fit_intercept, tol, max_size
    as_options(1, None, None, *options)  # before a pass over large data
    plan = Plan(
        y, weights, offset, folds, missing, drop, categorical, tuning.seed, as_family(family)
    )
    design, folds = _design(X, plan, strata, fit_intercept, tuning.criterion)
    tuning = tuning if folds is None else replace(tuning, folds=folds)
    objective, source = _pose(design, ties, penalty_factors, bounds, *options)
    choice = choose(objective, penalties, request, tuning)
    return Path(choice.penalty, objective, choice.solution, source).chosen(choice, tuning)
