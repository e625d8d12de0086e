"""What a Cox model says of new rows, stratum by stratum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families.cox import Baseline
from surefit.objective.rows import as_numbers


@dataclass(frozen=True, eq=False)
class Prognosis:
    """A row whose linear predictor is NaN gets NaN throughout."""

    baselines: Sequence[Baseline]
    eta: Floats  # (n,)
    strata: Indices  # (n,) places in `baselines`

    def _groups(self) -> list[tuple[Baseline, Indices]]:
        known = np.flatnonzero(~np.isnan(self.eta))
        order = known[np.argsort(self.strata[known], kind="stable")]
        groups = np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1)
        return [(self.baselines[self.strata[rows[0]]], rows) for rows in groups if len(rows)]

    def cumulative_hazard(self, times: Any) -> Floats:
        """(n, len(times))."""
        times = np.atleast_1d(as_numbers("times", times)).astype(float)
        if times.ndim != 1 or not (times >= 0).all():
            raise InputError("times must be a number or a list of numbers, none of them negative.")
        hazard = np.full((len(self.eta), len(times)), np.nan)
        for baseline, rows in self._groups():
            hazard[rows] = baseline.cumulative(self.eta[rows], times)
        return hazard

    def median(self) -> Floats:
        medians = np.full(len(self.eta), np.nan)
        for baseline, rows in self._groups():
            medians[rows] = baseline.median(self.eta[rows])
        return medians
