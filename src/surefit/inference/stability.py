"""Stability selection: how often each predictor is selected on half of the rows."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count
from surefit.errors import InputError, require_memory
from surefit.inference.sandwich import time_blocks
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective, RowObjective, with_rows, with_structure
from surefit.penalties import Penalty
from surefit.selection.folds import make_folds
from surefit.selection.splits import Split, splits
from surefit.solvers.grid import is_unpenalized, route
from surefit.solvers.procedure import Procedure
from surefit.threads import serial_blas, spans

# Halves solved at once share each pass over X. This many take the memory of 10-fold CV.
HALVES_AT_ONCE = 10
HALVED_BLOCKS = 20  # of time: long enough to be nearly independent, with many ways to halve them
FEWEST_ROWS = 4  # each half needs two for a column to vary


@dataclass(frozen=True, eq=False)
class Stability:
    frequency: Floats  # (p,) the share of halves in which the coefficient is not zero
    lam: float
    halves: int
    mean_size: float  # penalized predictors selected in a half
    candidates: int  # penalized predictors that could be selected

    def expected_false(self, threshold: float = 0.9) -> float:
        """q^2 / ((2 threshold - 1) p), for q = `mean_size` and p = `candidates`.

        It bounds the expected number of predictors that reach `threshold` although a half selects
        them no more often than the average, q / p.
        """
        if not (isinstance(threshold, Real) and 0.5 < float(threshold) <= 1):
            raise InputError(f"threshold is {threshold!r}; give a number above 0.5, at most 1.")
        bound = self.mean_size**2 / ((2 * threshold - 1) * max(self.candidates, 1))
        return min(bound, float(self.candidates))


def selects(objective: Objective, penalty: Penalty, lam: float) -> bool:
    """Whether the fit can leave a predictor out."""
    return penalty.selects and lam > 0 and not is_unpenalized(objective, penalty)


def complementary_halves(objective: RowObjective, pairs: int, seed: int) -> list[Split]:
    """Both halves of each random split. They share classes and events evenly, and keep clusters
    and blocks of time whole."""
    rows = objective.rows
    if rows.order is not None and rows.clusters is None:
        objective = with_structure(objective, clusters=time_blocks(rows.order, HALVED_BLOCKS))
    seeds = np.random.default_rng(seed).integers(2**62, size=pairs).tolist()
    return [half for one in seeds for half in splits(objective, 2, one)]


def _require_two_of_each(objective: RowObjective) -> None:
    counted = objective.rows.y[objective.rows.weights > 0]
    for side, amounts in objective.family.sides(counted).items():
        if (count := np.count_nonzero(amounts)) < 2:
            raise InputError(
                f"Stability selection needs two {side}, one for each half; y has {count}."
            )


@serial_blas()
def stability(
    objective: Objective, procedure: Procedure, lam: float, pairs: int = 50, seed: int = 0
) -> Stability:
    """Refit at `lam` on both halves of `pairs` random splits, each standardized afresh.

    A half whose path ends sooner counts the last model that it reached.
    """
    pairs, seed = as_count("pairs", pairs, 1), as_count("seed", seed, 0)
    objective = with_rows(objective, "Stability selection", "The marginal FDR needs none.")
    penalty = procedure.penalty
    if not selects(objective, penalty, lam):
        raise InputError(
            f"{penalty} at lambda = {lam:g} keeps every predictor, so there is no selection to "
            'repeat. Fit with a penalty that selects, such as penalty="lasso".'
        )
    if objective.n < FEWEST_ROWS:
        raise InputError(
            f"Stability selection needs at least {FEWEST_ROWS} rows; there are {objective.n}."
        )
    require_memory(
        f"{pairs:,} splits of the rows", 32 * pairs * len(objective.response), "Use fewer pairs."
    )
    lambdas = np.array([float(lam)])
    if isinstance(objective, LikelihoodObjective):
        _require_two_of_each(objective)
        lambdas = route(objective, penalty, lambdas)
    halves, counts = complementary_halves(objective, pairs, seed), np.zeros(objective.p)
    for batch in spans(len(halves), HALVES_AT_ONCE):
        resamples = [fold.objective for fold in make_folds(objective, halves[batch], seed)]
        for solution in procedure.paths(objective, lambdas, resamples).extend(len(lambdas)):
            if not len(solution):
                raise InputError(
                    f"Half of the rows have no fit at any lambda, because of {solution.stop}. Give "
                    "every column a positive penalty factor, or use the marginal FDR."
                )
            counts[solution.columns] += solution.active[-1]
    frequency = counts / len(halves)
    penalized = objective.usable & (objective.options.factors > 0)
    size = float(frequency[penalized].sum())
    return Stability(frequency, float(lam), len(halves), size, int(penalized.sum()))
