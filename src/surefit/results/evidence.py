"""How surely each selected predictor matters: the part of the inference that is quick and saved."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.inference.marginal import marginal_p_values
from surefit.inference.table import Inference, columns_within, inference, is_classical, q_values
from surefit.objective.base import Objective
from surefit.objective.kinds import with_rows
from surefit.results.tables import Intervals
from surefit.threads import serial_blas

# Multiplications that take under a second on two cores.
QUICK_WORK = 1e10
MOST_DEBIASED = 200  # of the largest effects: each takes some passes over X
ALONE = "each taken alone"
SLOW = "Intervals take a while at this size. Turn on inference to get them."


@dataclass(frozen=True, eq=False)
class Evidence:
    """For some of the model's predictors. NaN marks what is not known."""

    columns: tuple[int, ...]
    debiased: Floats
    se: Floats
    df: Floats  # NaN too for a normal distribution
    q_value: Floats
    method: str  # that of the intervals, or ALONE
    robust: bool = True
    units: str = ""
    refusal: str = ""  # why there are no intervals

    @classmethod
    def of(cls, table: Inference | Intervals, columns: Indices) -> "Evidence":
        df = np.where(np.isinf(table.df), np.nan, table.df)[columns]
        return cls(
            tuple(columns.tolist()), table.debiased[columns], table.se[columns], df,
            table.q_value[columns], table.method, table.robust, table.units,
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
    """From the intervals, given all other predictors; failing those, from each predictor alone."""
    selected = np.flatnonzero(coef)
    try:
        columns = quick_columns(objective, effects)
        asked = None if is_classical(objective) else columns
        return Evidence.of(inference(objective, coef, 0.0, lam, df, columns=asked), columns)
    except InputError as refusal:
        p_values = marginal_p_values(with_rows(objective, "Evidence"), selected)
        found, none = q_values(p_values, int(objective.usable.sum())), np.nan * p_values
        return Evidence(
            tuple(selected.tolist()), none, none, none, found, ALONE, refusal=str(refusal)
        )
