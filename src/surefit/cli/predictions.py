"""Predictions as lines of CSV."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.design.doubts import Doubts, collecting
from surefit.design.table import Table
from surefit.errors import InputError, unknown
from surefit.model import Model
from surefit.report.summary import as_csv

# What --type may be: the model's method, and the kind of prediction that its family must offer.
TYPES = {
    "mean": ("predict", None),
    "linear": ("linear_predictor", None),
    "class": ("predict_class", "class"),
    "median": ("median_survival", "survival"),
    "survival": ("survival", "survival"),
    "hazard": ("cumulative_hazard", "survival"),
}
OVER_TIME = ("survival", "hazard")


@dataclass(frozen=True)
class CsvPredictor:
    """It can be pickled, to run on a cluster."""

    model: Model
    kind: str
    options: dict[str, Any]  # of the model's method
    kept: tuple[str, ...] = ()  # columns to copy
    level: float | None = None  # of prediction intervals

    def __post_init__(self) -> None:
        if self.kind not in TYPES:
            raise unknown("--type", self.kind, TYPES)
        if needed := TYPES[self.kind][1]:
            self.model.require(needed, f"--type {self.kind} needs")
        if ("times" in self.options) != (self.kind in OVER_TIME):
            raise InputError("--times and --type survival or hazard go together.")
        for name in "strata", "start", "stop":
            if name in self.options and needed != "survival":
                raise InputError(f"--{name} belongs to --type survival, hazard or median.")
        if "threshold" in self.options and self.kind != "class":
            raise InputError("--threshold belongs to --type class.")
        if self.level is not None and self.kind != "mean":
            raise InputError("--interval belongs to --type mean.")
        for name in set(self.kept) & set(self.columns):
            raise InputError(f"--keep names {name!r}, the output's own column. Rename it.")

    @property
    def columns(self) -> list[str]:
        if self.model.outputs and self.kind != "class":
            ends = [f"{one}_{end}" for one in self.model.outputs for end in ("lower", "upper")]
            return [*self.model.outputs, *ends * (self.level is not None)]
        if self.kind not in OVER_TIME:
            return ["prediction", *["lower", "upper"] * (self.level is not None)]
        return [f"{self.kind}_{time:.15g}" for time in self.options["times"]]

    def __call__(self, table: Table, index: int = 0) -> tuple[str, Doubts]:
        """The lines for one table or chunk, without a header; and what to warn of."""
        if not len(table):
            return "", Doubts()
        with collecting() as doubts:
            found = getattr(self.model, TYPES[self.kind][0])(table, **self.options)
        if self.level is not None:
            with collecting():  # the same doubts again
                ends = self.model.predict_interval(table, self.level, **self.options)
            found = np.column_stack([found, ends.reshape(len(table), -1)])
        copied = (table.cells(table.find(name)).to_list() for name in self.kept)
        cells = [*copied, *found.reshape(len(table), -1).T.tolist()]
        return as_csv((), zip(*cells, strict=True)).removeprefix("\n"), doubts
