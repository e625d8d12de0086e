"""Tables with one row for each named predictor: intervals, and selection frequencies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from surefit.arrays import Floats, Indices
from surefit.design.encoding import starts_of
from surefit.errors import InputError, unknown
from surefit.inference.stability import Stability
from surefit.inference.table import Inference, Term
from surefit.objective.base import Objective
from surefit.results.predictor import Predictor

FIGURES = ("estimate", "debiased", "se", "lower", "upper", "statistic", "p_value", "q_value")
DISCOVERY_RATE = 0.1
# Why a predictor has no interval.
NOTES = (
    "constant", "held at zero", "it fits some rows exactly (separation)", "a combination of others"
)  # fmt: skip


def positions_of(model: Predictor, columns: Any) -> Indices:
    """Names, positions or a mask, as distinct positions in the order given. The name of a
    categorical column stands for all its terms."""
    p, encoding = len(model.names), model.source.encoding
    if columns is None:
        return np.arange(p)
    given = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    if len(given) == p and all(isinstance(one, bool | np.bool_) for one in given):
        return np.flatnonzero(given)
    named = {name: range(j, j + 1) for j, name in enumerate(model.names)}
    if encoding is not None and encoding.categories:
        starts = starts_of(encoding.columns)
        for k, column in enumerate(encoding.columns):
            named.setdefault(column.name, range(starts[k], starts[k + 1]))
    found: list[int] = []
    for one in given:
        if isinstance(one, str):
            if one not in named:
                raise unknown("predictor", str(one), named)
            found.extend(named[one])
        elif isinstance(one, Integral) and not isinstance(one, bool) and 0 <= int(one) < p:
            found.append(int(one))
        else:
            raise InputError(
                f"columns holds {one!r}; give names, positions from 0 to {p - 1}, or a mask of "
                f"{p} flags."
            )
    return np.array(list(dict.fromkeys(found)), np.intp)


class PredictorTable(ABC):
    names: tuple[str, ...]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Column name to values, with every row: what a data frame's constructor takes."""

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_dict())

    def to_pandas(self) -> Any:
        """Indexed by name."""
        return import_module("pandas").DataFrame(self.to_dict()).set_index("name")

    def __len__(self) -> int:
        return len(self.names)

    def row(self, name: str) -> dict[str, Any]:
        """One predictor's figures."""
        if name not in self.names:
            raise unknown("predictor", name, self.names)
        place = self.names.index(name)
        return {
            field: values[place].item() if isinstance(values, np.ndarray) else values[place]
            for field, values in self.to_dict().items()
        }


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(PredictorTable):
    """Arrays on the user's scale, in the order of `names`. Where all but `estimate` are NaN,
    `notes` says why."""

    names: tuple[str, ...]
    estimate: Floats  # the model's own coefficient
    debiased: Floats
    se: Floats  # of `debiased`
    lower: Floats
    upper: Floats
    statistic: Floats
    p_value: Floats
    q_value: Floats
    notes: tuple[str, ...]  # empty for a row with an interval
    scales: Floats  # the predictors' standard deviations
    intercept: Term | None  # only by least squares or maximum likelihood
    level: float
    method: str  # "least squares", "maximum likelihood" or "debiased"
    df: Floats  # of the t distribution behind each interval
    residual_df: float
    robust: bool
    units: str  # the clusters or blocks of time that the errors allow for, if any
    n_predictors: int  # in the model, whether in this table or not

    def to_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in FIGURES}
        return {"name": list(self.names), **figures, "note": list(self.notes)}

    @property
    def order(self) -> Indices:
        """Rows as they are shown: discoveries by evidence, the model's other predictors by size,
        then the rest by evidence. Among thousands, the smallest p-values alone are mostly luck."""
        found = self.q_value <= DISCOVERY_RATE
        size = np.where(found, 0, np.abs(self.estimate * self.scales))
        return np.lexsort([-np.abs(self.statistic), -size, ~found])

    def plotted(self, most: int) -> Indices:
        """The rows with an interval; if they are too many, the first discoveries and selections."""
        known = self.order[~np.isnan(self.se[self.order])]
        notable = known[(self.q_value[known] <= DISCOVERY_RATE) | (self.estimate[known] != 0)]
        return (notable if len(known) > most and len(notable) else known)[:most]


@dataclass(frozen=True, eq=False, repr=False)
class Frequencies(PredictorTable, Stability):
    """`frequency`, and the model's own `estimate`, in the order of `names`."""

    names: tuple[str, ...]
    estimate: Floats

    def to_dict(self) -> dict[str, Any]:
        return {"name": list(self.names), "estimate": self.estimate, "frequency": self.frequency}


def intervals_table(
    names: tuple[str, ...], scales: Floats, objective: Objective, found: Inference, asked: Indices
) -> Intervals:
    separates = np.isin(np.arange(objective.p), found.separating)
    faults = [objective.diagonal == 0, ~objective.usable, separates, np.isnan(found.se)]
    notes = np.select([fault[asked] for fault in faults], NOTES, "")
    return Intervals(
        names=tuple(names[j] for j in asked),
        **{name: getattr(found, name)[asked] for name in FIGURES},
        notes=tuple(notes.tolist()),
        scales=scales[asked],
        intercept=found.intercept,
        level=found.level,
        method=found.method,
        df=found.df[asked],
        residual_df=found.residual_df,
        robust=found.robust,
        units=found.units,
        n_predictors=objective.p,
    )
