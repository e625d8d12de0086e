"""Baseline hazards, and the survival curves that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_numbers
from surefit.errors import InputError


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of one stratum at its event times, for a linear predictor of
    `reference`. That is a typical row's: at 0 it could overflow for uncentred columns."""

    times: Floats
    hazard: Floats
    reference: float

    def cumulative(self, eta: Floats, times: Floats) -> Floats:
        """(len(eta), len(times)), for times that are shared or have a row for each eta."""
        relative = np.exp(np.minimum(eta - self.reference, 700))
        return np.asarray(relative[:, None] * self._by(times))

    def _by(self, times: Floats) -> Floats:
        reached = np.searchsorted(self.times, times * (1 + 1e-12), side="right")  # or rounded to
        return np.asarray(np.append(0, self.hazard)[reached])

    def survival(self, eta: Floats, times: Floats) -> Floats:
        return np.exp(-self.cumulative(eta, times))

    def median(self, eta: Floats, starts: Floats) -> Floats:
        """The first time at which survival from `starts` is at most a half; or infinite."""
        needed = np.log(2) * np.exp(np.minimum(self.reference - eta, 700)) + self._by(starts)
        return np.asarray(np.append(self.times, np.inf)[np.searchsorted(self.hazard, needed)])


@dataclass(frozen=True, eq=False)
class Prognosis:
    """A row whose linear predictor is NaN gets NaN throughout."""

    baselines: Sequence[Baseline]
    eta: Floats  # (n,)
    strata: Indices  # (n,) places in `baselines`
    starts: Floats  # (n,) each row is at risk after its start
    stops: Floats  # and up to its stop

    def __post_init__(self) -> None:
        for row in np.flatnonzero(self.stops < self.starts)[:1]:
            raise InputError(f"stop is {self.stops[row]:g} at row {row}, before its start.")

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
            starts, eta = self.starts[rows, None], self.eta[rows]
            hazard[rows] = baseline.cumulative(eta, times.clip(starts, self.stops[rows, None]))
            hazard[rows] -= baseline.cumulative(eta, starts)
        return hazard

    def median(self) -> Floats:
        medians = np.full(len(self.eta), np.nan)
        for baseline, rows in self._groups():
            medians[rows] = baseline.median(self.eta[rows], self.starts[rows])
        return np.where(medians > self.stops, np.inf, medians)
