"""The table by predictor: an estimate free of shrinkage, its interval, and the evidence for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.checks import as_positive
from surefit.errors import InputError
from surefit.inference.classical import Estimates, least_squares_estimates
from surefit.inference.debias import debiased_estimates
from surefit.inference.one_step import one_step_estimates
from surefit.inference.partitioned import partitioned_estimates
from surefit.inference.pilot import least_squares_pilot, likelihood_pilot
from surefit.inference.wald import has_rows_enough, wald_estimates
from surefit.objective.base import Objective
from surefit.objective.kinds import GramObjective, LikelihoodObjective, RowObjective, with_rows
from surefit.objective.partitioned import PartitionedObjective
from surefit.selection.pilot import least_squares_fit
from surefit.threads import serial_blas

LEAST_SQUARES, MAXIMUM_LIKELIHOOD, DEBIASED = "least squares", "maximum likelihood", "debiased"
# The correction divides by n - df. An estimated df is capped at n - 1, where it measures nothing.
LEAST_SPARE = 1 + 1e-6
# Finding the largest of a column's correlations costs about as much as this many more rows.
SEARCH_ROWS = 50
# Factoring and inverting G takes as long as debiasing does for this many times p^3 products.
INVERSION_COST = 3
# Maximum likelihood forms about this many Hessians, at n p^2 products each.
HESSIANS = 4


@dataclass(frozen=True)
class Term:
    """One row of the table."""

    estimate: float
    debiased: float
    se: float
    lower: float
    upper: float
    statistic: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Inference:
    """(p,) arrays on the user's scale. All but `estimate` are NaN for a column that is constant,
    held at zero by its bounds, a combination of others, or not asked for."""

    estimate: Floats  # the model's own coefficient
    debiased: Floats
    se: Floats  # of `debiased`
    lower: Floats
    upper: Floats
    statistic: Floats  # debiased / se
    p_value: Floats  # two-sided, for no effect once all other columns are allowed for
    q_value: Floats  # the lowest false discovery rate at which the predictor is a discovery
    intercept: Term | None  # never by debiasing, and only if it is fitted and determined
    level: float
    method: str  # "least squares", "maximum likelihood" or "debiased"
    df: Floats  # of the t distribution behind each interval and p-value; inf for a normal
    residual_df: float
    robust: bool  # whether the errors are from the residuals
    units: str  # the clusters or blocks of time that they allow for, if any
    separating: tuple[int, ...]  # columns that have no finite estimate


def q_values(p_values: Floats, tests: int) -> Floats:
    """Benjamini and Hochberg's: the least tests * p / rank among p-values at least as large.

    Of the `tests`, those without a p-value count as having one of 1. SciPy has this too, in a
    module that takes ten times as long to import as a small fit takes.
    """
    known, values = np.flatnonzero(~np.isnan(p_values)), np.full(len(p_values), np.nan)
    falling = known[np.argsort(-p_values[known])]
    rates = tests * p_values[falling] / np.arange(len(known), 0, -1)
    values[falling] = np.minimum.accumulate(rates).clip(max=1)
    return values


def t_table(center: Floats, se: Floats, df: Floats, level: float) -> tuple[Floats, ...]:
    """Centre, se, both ends of the interval, the t statistic and its two-sided p-value."""
    margin = -special.stdtrit(df, (1 - level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        statistic = np.where(center == 0, 0.0, center / se)
    p_value = 2 * special.stdtr(df, -np.abs(statistic))
    return center, se, center - margin, center + margin, statistic, p_value


def _as_columns(columns: Any, p: int) -> Indices:
    given = np.arange(p) if columns is None else np.atleast_1d(columns)
    if given.dtype == bool and given.shape == (p,):
        return np.flatnonzero(given)
    is_whole = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
    if not is_whole or ((given < 0) | (given >= p)).any():
        raise InputError(f"columns must be positions from 0 to {p - 1}, or a mask of {p} flags.")
    return np.unique(given).astype(np.intp)


def is_classical(objective: Objective) -> bool:
    """Whether all columns can be fitted at once, without a penalty."""
    if isinstance(objective, LikelihoodObjective):
        return has_rows_enough(objective)
    return not isinstance(objective, RowObjective) or least_squares_fit(objective) is not None


def columns_within(objective: Objective, work: float) -> int:
    """How many columns about `work` multiplications buy. A classical table is all or none."""
    p = objective.p
    if not isinstance(objective, RowObjective):
        return p * (INVERSION_COST * p**3 <= work)
    n, passes = len(objective.response), 1 if objective.family.is_quadratic else HESSIANS
    if is_classical(objective):
        return p * ((INVERSION_COST * p + passes * n) * p**2 <= work)
    return min(int(work / (objective.matrix.entries + SEARCH_ROWS * (n + p))), p)


def _likelihood_estimates(
    objective: LikelihoodObjective, wanted: Indices, unpenalized: bool, robust: bool
) -> tuple[Estimates, str]:
    if (unpenalized or is_classical(objective)) and (found := wald_estimates(objective, robust)):
        return found, MAXIMUM_LIKELIHOOD
    return one_step_estimates(objective, likelihood_pilot(objective), wanted, robust), DEBIASED


def _gaussian_estimates(
    objective: Objective, coef: Floats, df: float, wanted: Indices, unpenalized: bool, robust: bool
) -> tuple[Estimates, str]:
    """Least squares wherever it leaves enough df. It is what debiasing any fit comes to when all
    other columns are projected out."""
    if unpenalized or is_classical(objective):
        too_wide = not isinstance(objective, GramObjective) and objective.usable.sum() > objective.n
        exact = None if too_wide else least_squares_estimates(objective, robust)
        if exact is not None:
            return exact, LEAST_SQUARES
    purpose = "With as many predictors as rows, inference"
    objective = with_rows(objective, purpose, "The marginal FDR needs none.")
    if not df < objective.n - LEAST_SPARE:
        raise InputError(
            f"The model spends {df:.4g} degrees of freedom on {objective.n} rows, which "
            'leaves none to measure error by. Use a larger lambda, or penalty="lasso".'
        )
    forced = np.intersect1d(wanted, objective.unpenalized)
    found = debiased_estimates(objective, coef, df, np.setdiff1d(wanted, forced), robust)
    if len(forced):
        adjusted = one_step_estimates(objective, least_squares_pilot(objective), forced, robust)
        found.coef[forced], found.se[forced] = adjusted.coef[forced], adjusted.se[forced]
        found.df[forced] = np.minimum(adjusted.df[forced], found.residual_df)
    return found, DEBIASED


@serial_blas()
def inference(
    objective: Objective, coef: Floats, intercept: float, lam: float, df: float,
    level: float = 0.95, columns: Any = None, robust: bool = True,
) -> Inference:  # fmt: skip
    """The table for a fit of `objective`, given on the user's scale. `df` includes the intercept.

    `columns`, as positions or a mask, limits the work to those rows of the table. Their q-values
    still allow for all the others.
    """
    level, asked = as_positive("level", level, below=1), _as_columns(columns, objective.p)
    wanted = asked[objective.usable[asked]]
    unpenalized = lam == 0 or not objective.options.factors.any()
    if isinstance(objective, PartitionedObjective):
        found, method = partitioned_estimates(objective, robust), MAXIMUM_LIKELIHOOD
    elif isinstance(objective, LikelihoodObjective):
        found, method = _likelihood_estimates(objective, wanted, unpenalized, robust)
    else:
        found, method = _gaussian_estimates(objective, coef, df, wanted, unpenalized, robust)

    center, se = np.full((2, objective.p + 1), np.nan)
    shown = np.append(np.setdiff1d(wanted, np.array(found.separating, np.intp)), objective.p)
    center[shown], se[shown] = found.coef[shown], found.se[shown]
    table = np.array(t_table(center, se, found.df, level))
    first = None if np.isnan(se[-1]) else Term(float(intercept), *table[:, -1].tolist())
    center, se, lower, upper, statistic, p_value = table[:, :-1]
    q_value = q_values(p_value, int(objective.usable.sum()))
    has_scores = isinstance(objective, RowObjective | PartitionedObjective)
    return Inference(
        coef.copy(), center, se, lower, upper, statistic, p_value, q_value, first, level, method,
        found.df[:-1], float(found.residual_df), robust and has_scores,
        found.units, found.separating,
    )  # fmt: skip
