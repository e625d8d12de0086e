"""The marginal false discovery rate: the share of a model that chance alone would have selected.

A predictor is false here if it is independent of the response. One that is merely correlated with
a real predictor is not.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.checks import as_positive
from surefit.errors import InputError
from surefit.inference.information import gradient_variances
from surefit.inference.partitioned import gradient_spreads
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective
from surefit.objective.partitioned import PartitionedObjective
from surefit.penalties import Penalty, TwoStage
from surefit.solvers.quadratic import entry_thresholds
from surefit.solvers.solution import Solution
from surefit.threads import serial_blas, spans

# A nonconvex path that runs on past this rate can fit the noise so closely that tau collapses, and
# the rate with it. On pure noise, MCP with gamma 1.5 then gets dozens of predictors under 10%.
MOSTLY_FALSE = 0.5
BLOCK_ENTRIES = 2**21  # of the lambdas by columns, or by rows, held at once


@dataclass(frozen=True, eq=False)
class MarginalFdr:
    """One entry for each lambda. Unpenalized columns are counted nowhere."""

    lambdas: Floats
    selected: Indices  # nonzero coefficients
    expected_false: Floats  # at most `selected`
    rate: Floats  # their ratio, and 0 for an empty model

    def is_trusted(self, index: int) -> bool:
        """False for a rate that has fallen again after the path became mostly false."""
        return bool(self.rate[index] > MOSTLY_FALSE or self.rate[: index + 1].max() <= MOSTLY_FALSE)

    def to_dict(self) -> dict[str, Floats | Indices]:
        """Column name to values: what a data frame's constructor takes."""
        return dict(vars(self))

    def largest_under(self, rate: float) -> int:
        """The index of the largest model within `rate`; of equally large ones, the least shrunk.

        The search ends where the path first becomes mostly false.
        """
        rate = as_positive("rate", rate, below=1)
        trusted = np.maximum.accumulate(self.rate) <= max(rate, MOSTLY_FALSE)
        allowed = np.flatnonzero(trusted & (self.rate <= rate))[::-1]
        if not len(allowed):
            raise InputError(
                f"No model on this path can be trusted to a marginal FDR of {rate:g}; the first "
                f"has {self.rate[0]:.3g}. Start from a larger lambda, with a penalty that selects: "
                "ridge and least squares keep every predictor."
            )
        return int(allowed[self.selected[allowed].argmax()])


def gradient_spread(objective: Objective, solution: Solution) -> Floats:
    """(L,) tau / sqrt(n), with tau^2 = RSS / (n - nonzeros - 1): the standard deviation of the
    gradient of a standardized noise column. Infinite where no residual df is left."""
    residual_df = objective.n - solution.sizes - objective.options.fit_intercept
    return np.where(residual_df > 0, np.sqrt(solution.errors.clip(0) / residual_df.clip(1)), np.inf)


def _counted(objective: Objective) -> tuple[Indices, Floats]:
    """The penalized columns, and their tails: one if a bound keeps the column to one sign."""
    counted = np.flatnonzero(objective.usable & (objective.options.factors > 0))
    lower, upper = (bound[counted] for bound in objective.bounds)
    return counted, (lower < 0).astype(float) + (upper > 0)


def chance_selections(
    objective: Objective, penalty: Penalty, lambdas: Floats, spreads: Floats
) -> Floats:
    """(L,) the sum over penalized columns of 2 Phi(-l1_j / (spread |z_j|))."""
    counted, sides = _counted(objective)
    heights = entry_thresholds(objective, penalty)[counted] / np.sqrt(objective.diagonal[counted])
    distinct, groups = np.unique(heights, return_inverse=True)
    tails = np.bincount(groups, sides, len(distinct))
    levels = lambdas / np.maximum(spreads, np.finfo(float).eps * lambdas).clip(1e-300)
    return np.array([special.ndtr(-level * distinct) @ tails for level in levels], float)


@serial_blas()
def likelihood_chance_selections(
    objective: LikelihoodObjective, penalty: Penalty, solution: Solution
) -> Floats:
    """(L,) the sum over penalized columns of 2 Phi(-l1_j / s_j), with s_j^2 the variance of column
    j's gradient under the fit's curvature."""
    (counted, sides), expected = _counted(objective), np.empty(len(solution))
    heights = entry_thresholds(objective, penalty)[counted]
    for block in spans(len(solution), max(BLOCK_ENTRIES // max(objective.unweighted.shape), 1)):
        fits = objective.evaluations(solution.columns, solution.coef[block])
        spreads = np.sqrt(gradient_variances(objective, fits)[:, counted].clip(1e-300))
        expected[block] = special.ndtr(-solution.lambdas[block, None] * heights / spreads) @ sides
    return expected


def marginal_fdr(objective: Objective, penalty: Penalty, solution: Solution) -> MarginalFdr:
    """At each of the solution's lambdas. Least squares needs no rows for it."""
    if objective.has_blocks:
        raise InputError(
            "The marginal FDR is for single coefficients, not for groups, several classes or "
            "several responses. Use stability selection."
        )
    if isinstance(penalty, TwoStage):
        raise InputError(
            f"The marginal FDR does not allow for the first stage of the {penalty.name} lasso. Use "
            "stability selection."
        )
    penalized = objective.options.factors[solution.columns] > 0
    selected = np.count_nonzero(solution.coef[:, penalized], axis=1)
    if isinstance(objective, LikelihoodObjective):
        expected = likelihood_chance_selections(objective, penalty, solution)
    elif isinstance(objective, PartitionedObjective):
        counted, sides = _counted(objective)
        heights = np.outer(solution.lambdas, entry_thresholds(objective, penalty)[counted])
        expected = (
            special.ndtr(-heights / gradient_spreads(objective, solution)[:, counted]) @ sides
        )
    else:
        spreads = gradient_spread(objective, solution)
        expected = chance_selections(objective, penalty, solution.lambdas, spreads)
    false = np.minimum(expected, selected)
    return MarginalFdr(solution.lambdas, selected, false, false / selected.clip(1))
