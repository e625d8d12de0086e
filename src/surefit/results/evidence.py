"""How surely each selected predictor matters: the part of the inference that is quick and saved."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.inference.marginal import marginal_p_values
from surefit.inference.table import Inference, columns_within, inference, is_classical, q_values
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.results.tables import Intervals
from surefit.threads import serial_blas

# Multiplications that take under a second on two cores.
QUICK_WORK = 1e10
MOST_DEBIASED = 200  # of the largest effects: each takes some passes over X
SLOW = "Intervals take a while at this size. Turn on inference to get them."


@dataclass(frozen=True, eq=False)
class Evidence:
    """For the model's predictors. NaN marks what is not known."""

    columns: tuple[int, ...]
    debiased: Floats
    se: Floats
    df: Floats  # NaN too for a normal distribution
    q_value: Floats  # given all other predictors
    q_alone: Floats
    method: str  # of the intervals; empty if there are none
    robust: bool = True
    units: str = ""
    refusal: str = ""  # why there are no intervals

    def from_table(self, table: Inference | Intervals) -> "Evidence":
        """With the intervals of a table that has a row for every predictor."""
        columns = list(self.columns)
        return replace(
            self, debiased=table.debiased[columns], se=table.se[columns],
            df=np.where(np.isinf(table.df), np.nan, table.df)[columns],
            q_value=table.q_value[columns], method=table.method, robust=table.robust,
            units=table.units, refusal="",
        )  # fmt: skip


def quick_columns(objective: Objective, effects: Floats) -> Indices:
    """The largest effects, as many as get their intervals quickly."""
    most = objective.p if is_classical(objective) else MOST_DEBIASED
    count = min(columns_within(objective, QUICK_WORK), most, np.count_nonzero(effects))
    if not count:
        raise InputError(SLOW)
    forced = (objective.options.factors == 0) & (effects != 0)
    return np.lexsort([-np.abs(effects), ~forced])[:count]


@serial_blas()
def quick_evidence(
    objective: Objective, coef: Floats, effects: Floats, lam: float, df: float
) -> Evidence:
    """For each predictor alone, and as far as it is quick and sound, given all the others."""
    selected = np.flatnonzero(coef)
    none = alone = np.full(len(selected), np.nan)
    if isinstance(objective, RowObjective):
        alone = q_values(marginal_p_values(objective, selected), int(objective.usable.sum()))
    found = Evidence(tuple(selected.tolist()), none, none, none, none, alone, "")
    try:
        columns = quick_columns(objective, effects)
        asked = None if is_classical(objective) else columns
        return found.from_table(inference(objective, coef, 0.0, lam, df, columns=asked))
    except InputError as refusal:
        return replace(found, refusal=str(refusal))
