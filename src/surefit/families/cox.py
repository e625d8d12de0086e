"""Cox's proportional hazards model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_labels, as_numbers, as_vector
from surefit.errors import InputError, unknown
from surefit.families.base import Family, Outcome, Words
from surefit.families.links import Log
from surefit.families.loss import Loss
from surefit.families.measures import DEVIANCE, Figure, Measure, concordance
from surefit.families.partial_likelihood import PartialLikelihood

TIES = ("efron", "breslow")
# Times closer than this share of their median differ only by rounding.
TIME_ROUNDING = 1.5e-8


def _tied(times: Floats) -> Floats:
    """With each run of times that differ by rounding set to its least."""
    distinct, places = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > TIME_ROUNDING * np.median(np.abs(distinct))
    return np.asarray(distinct[is_new][np.cumsum(is_new) - 1][places])


def interval_fault(starts: Floats, stops: Floats) -> tuple[int, str] | None:
    """The first row whose stop is not after its start, and that rule. NaN passes."""
    rows = np.flatnonzero(~np.isnan(starts + stops))
    if not len(rows):
        return None
    tied = _tied(np.concatenate([starts[rows], stops[rows]])).reshape(2, -1)
    if not len(empty := rows[tied[1] <= tied[0]]):
        return None
    more = f". {len(empty):,} rows break that rule" * (len(empty) > 1)
    return int(
        empty[0]
    ), f"A stop must be after its start, which is {starts[empty[0]]:g} there{more}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Outcome):
    """y is 1 for an event at that row's time, and 0 for censoring."""

    times: Floats
    entries: Floats | None  # after which each row is at risk
    strata: Indices  # 0, 1, ...


def _concordance(loss: Any, eta: Floats) -> float:
    return concordance(loss.sets, eta, loss.weights)


@dataclass(frozen=True)
class Cox(Family):
    """A time to an event, whose log hazard is eta plus a baseline for each stratum.

    With a start as well, a row is at risk in (start, stop]. That allows delayed entry, and
    predictors that change over time.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        The rule for events at the same time.
    """

    ties: str = "efron"

    name = "cox"
    link = Log()
    words = Words(
        "Maximum partial likelihood", "mean partial deviance", "the log hazard", "Hazard ratio",
        "relative hazard", "events",
        "Above zero are events that came sooner than predicted; below it, rows that lasted longer.",
        "event",
    )  # fmt: skip
    measures = DEVIANCE, Measure("concordance", "concordance", _concordance, True)
    figures = (Figure("concordance", "Concordance", _concordance, True, limits=(0, 1)),)
    plots, predictions = ("survival", "hazards"), ("survival",)
    n_columns, has_intercept = 2, False

    def __post_init__(self) -> None:
        if self.ties not in TIES:
            raise unknown("ties", self.ties, TIES)

    @property
    def title(self) -> str:
        return f"Cox proportional hazards, with {self.ties.title()}'s rule for ties"

    def log_likelihood(self, loss: Any, eta: Floats, total_weight: float) -> float:
        """The partial one. The loss's risk sets hold weights that sum to 1."""
        mean = loss.mean_deviance(eta) / 2 + loss._least_loss
        return -total_weight * float(mean + loss.weights @ loss.y * np.log(total_weight))

    def read(self, y: Any, strata: Any = None) -> Survival:
        table = as_numbers("y", y)
        if table.ndim != 2 or table.shape[1] not in (2, 3):
            raise InputError(
                f"y has shape {table.shape}, but family='cox' needs two columns: time and event; "
                "or three: start, stop and event."
            )
        times = as_vector("The time in y", table[:, -2], len(table))
        if (times < 0).any():
            raise InputError(
                f"The time in y is {times.min():g} at row {times.argmin()}. None may be negative."
            )
        entries = None
        if table.shape[1] == 2:
            times = _tied(times)
        else:
            starts = as_vector("The start in y", table[:, 0], len(table))
            if fault := interval_fault(starts, times):
                row, rule = fault
                raise InputError(f"The stop in y is {times[row]:g} at row {row}. {rule}.")
            starts, times = _tied(np.concatenate([starts, times])).reshape(2, -1)
            entries = starts if starts.max() >= times.min() else None
        if strata is None:
            labels, codes = tuple[Any, ...](), np.zeros(len(table), np.intp)
        else:
            labels, codes = as_labels("strata", strata, len(table))
        return Survival(table[:, -1], (), labels, times=times, entries=entries, strata=codes)

    def fault(self, y: Floats) -> tuple[int, str] | None:
        odd = (y != 0) & (y != 1) & ~np.isnan(y)
        return (int(odd.argmax()), "Use 1 for an event and 0 for censoring") if odd.any() else None

    def sides(self, y: Floats) -> dict[str, Floats]:
        return {"events": y}

    def loss(
        self, outcome: Any, weights: Floats, offset: Floats, counts: Floats, has_intercept: bool
    ) -> Loss:
        totals = np.bincount(outcome.strata, weights)
        if not totals.all():
            label = outcome.stratum_labels[totals.argmin()]
            raise InputError(
                f"Every row of the stratum {label!r} has weight 0. Leave those rows out."
            )
        return PartialLikelihood(
            y=outcome.y, weights=weights, offset=offset, counts=counts, has_intercept=False,
            times=outcome.times, entries=outcome.entries, strata=outcome.strata,
            efron=self.ties == "efron",
        )  # fmt: skip
