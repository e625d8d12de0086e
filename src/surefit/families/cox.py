"""Cox's proportional hazards model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.checks import as_labels, as_numbers, as_vector
from surefit.errors import InputError, unknown
from surefit.families.base import Family, Outcome, Words
from surefit.families.baseline import Baseline
from surefit.families.links import Log
from surefit.families.loss import Evaluation, Loss
from surefit.families.measures import DEVIANCE, Figure, Measure, concordance
from surefit.kernels.survival import RiskSets, hessian_trace, risk_set_means, risk_sets, sum_hazards

TIES = ("efron", "breslow")
# Times closer than this share of their median differ only by rounding.
TIME_ROUNDING = 1.5e-8
SMALL_STRATUM = 10  # rows, on average


def _tied(times: Floats) -> Floats:
    """With each run of times that differ by rounding set to its least."""
    distinct, places = np.unique(times, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > TIME_ROUNDING * np.median(distinct)
    return np.asarray(distinct[is_new][np.cumsum(is_new) - 1][places])


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Outcome):
    """y is 1 for an event at that row's time, and 0 for censoring."""

    times: Floats
    strata: Indices  # 0, 1, ...


def _concordance(loss: Any, eta: Floats) -> float:
    return concordance(loss.sets, eta, loss.weights)


@dataclass(frozen=True)
class Cox(Family):
    """A time to an event, whose log hazard is eta plus a baseline for each stratum.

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
        if table.ndim != 2 or table.shape[1] != 2:
            raise InputError(
                f"y has shape {table.shape}, but family='cox' needs two columns: time and event."
            )
        times = as_vector("The time in y", table[:, 0], len(table))
        if (times < 0).any():
            raise InputError(
                f"The time in y is {times.min():g} at row {times.argmin()}. None may be negative."
            )
        if strata is None:
            return Survival(table[:, 1], times=_tied(times), strata=np.zeros(len(table), np.intp))
        labels, codes = as_labels("strata", strata, len(table))
        return Survival(table[:, 1], (), labels, times=_tied(times), strata=codes)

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
            times=outcome.times, strata=outcome.strata, efron=self.ties == "efron",
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialLikelihood(Loss):
    """Minus the log partial likelihood, less its least possible value."""

    is_separable = False
    times: Floats
    strata: Indices
    efron: bool

    @property
    def is_centred(self) -> bool:
        return True

    @cached_property
    def sets(self) -> RiskSets:
        return risk_sets(self.times, self.y * self.counts, self.strata, self.weights, self.efron)

    @cached_property
    def _marks(self) -> Floats:
        return self.weights * self.y

    @cached_property
    def _least_loss(self) -> float:
        """Approached as each tie of events comes to outweigh all who outlast it."""
        order, starts = self.sets.order, self.sets.starts[:-1]
        marks, deaths = (
            np.add.reduceat(one[order], starts) for one in (self._marks, self.y * self.counts)
        )
        least = special.xlogy(marks, marks).sum()
        if self.efron:
            deaths = np.maximum(deaths, 1)
            least += marks @ (special.gammaln(deaths + 1) / deaths - np.log(deaths))
        return float(least)

    @cached_property
    def _is_one_stratum(self) -> bool:
        return not self.strata.any()

    def _relative(self, eta: Floats) -> Floats:
        """eta, (n,) or (K, n), less its largest value in the stratum, and no lower than exp can
        tell from 0."""
        if self._is_one_stratum:
            relative = eta - eta.max(axis=-1, keepdims=True, where=self._counted, initial=-np.inf)
        else:
            order, firsts = self.sets.order, self.sets.starts[:-1][self.sets.opens]
            tops = np.zeros((*eta.shape[:-1], self.strata.max() + 1))
            tops[..., self.strata[order[firsts]]] = np.maximum.reduceat(eta[..., order], firsts, -1)
            relative = eta - tops[..., self.strata]
        return np.asarray(np.clip(relative, -600, 0, out=relative))

    @cached_property
    def _counted(self) -> Any:
        return True if self.weights.all() else self.weights > 0

    @cached_property
    def _event_marks(self) -> Floats:
        """Each event's even share of its tie's weight."""
        order, starts = self.sets.order, self.sets.starts[:-1]
        marks, deaths = (
            np.add.reduceat(one[order], starts) for one in (self._marks, self.sets.died)
        )
        return np.repeat(marks / np.maximum(deaths, 1), deaths.astype(np.intp))

    def _sums(self, relative: Floats, marks: Floats) -> tuple[Floats, Floats, Floats]:
        """What `sum_hazards` gives, with the fits along the first axis if `relative` has
        several."""
        risks = np.ascontiguousarray(np.atleast_2d(self.weights * np.exp(relative)).T)
        lengths, count = (len(self.sets.opens), len(self._event_marks), 3), risks.shape[1]
        (steps, totals, scratch), expected = (
            (np.empty((one, count)) for one in lengths),
            np.zeros(risks.shape),
        )
        sum_hazards(self.sets, risks, marks, steps, totals, expected, scratch)
        shape = (*relative.shape[:-1], -1)
        return totals.T.reshape(shape), steps.T.reshape(shape), expected.T.reshape(shape)

    def _value(self, relative: Floats, totals: Floats) -> Any:
        return np.log(totals) @ self._event_marks - relative @ self._marks - self._least_loss

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        relative = self._relative(eta)
        totals, _, expected = self._sums(relative, self._marks)
        return Evaluation(
            float(self._value(relative, totals)), self._marks - expected, expected, 0.0, eta
        )

    def scores(self, predictors: Floats, rows: slice) -> Floats:
        return self._marks - self._sums(self._relative(predictors), self._marks)[2]

    def values(self, predictors: Floats, rows: slice) -> Floats:
        relative = self._relative(predictors)
        return np.asarray(self._value(relative, self._sums(relative, self._marks)[0]))

    def recedes(self, change: Floats, slack: float) -> bool:
        """Every event must lead its risk set. Each stratum is lifted clear of those before it."""
        order, starts = self.sets.order, self.sets.starts
        lifted = change[order] + 2 * np.ptp(change[order]) * self.strata[order]
        leads = np.repeat(np.maximum.accumulate(lifted)[starts[1:] - 1], np.diff(starts))
        return bool((leads - lifted)[self.y[order] > 0].max() <= slack)

    def responses(self) -> list[Floats]:
        return [self.y, self.times, self.strata.astype(float)]

    def blocks(self) -> Indices | None:
        """Matched sets."""
        return self.strata if (self.strata.max() + 1) * SMALL_STRATUM >= len(self.y) else None

    def deviances(self, eta: Floats) -> Floats:
        """Squared deviance residuals."""
        expected = self._sums(self._relative(eta), self._marks)[2] / self.weights.clip(1e-300)
        return np.asarray(2 * (expected - self.y - special.xlogy(self.y, expected.clip(1e-300))))

    def mean_deviance(self, eta: Floats) -> float:
        return 2 * self._evaluate(eta, 0.0).loss

    def held_out_deviances(self, predictors: Floats, held: Floats, training: Floats) -> Floats:
        """What the rows add to the deviance of the training rows (Verweij and van Houwelingen),
        so that a small fold needs no risk sets of its own."""
        share = held.sum() / (held + training).sum()
        both, fitted = self.reweighted(held + training), self.reweighted(training)
        whole, own = (2 * one.values(predictors, slice(None)) for one in (both, fitted))
        return np.asarray((whole - (1 - share) * own) / share)

    def neighbour_weights(self, at: Evaluation) -> Floats:
        """Curvatures grow with the survival time, so neighbours chosen by them would follow y."""
        return self.weights

    def left_out_deviances(self, eta: Floats) -> Floats:
        """Their mean is the partial deviance at eta, plus the 2 that an event's share of others'
        risk sets adds when rows are held out. Squared residuals give only the spread."""
        squares = self.deviances(eta)
        mean = 2 * (self._evaluate(eta, 0.0).loss + self._marks.sum())
        return np.asarray(squares - self.weights @ squares + mean)

    def deflation(self, at: Evaluation, columns: Floats) -> Floats:
        means = np.empty((self.sets.died[self.sets.order].sum(), len(columns)))
        risks, sums = self.weights * np.exp(self._relative(at.eta)), np.zeros((2, len(columns)))
        risk_set_means(self.sets, risks, self._marks, np.ascontiguousarray(columns.T), sums, means)
        return means

    def mean_curvature(self, at: Evaluation) -> float:
        """The trace of the Hessian in eta."""
        relative = np.exp(self._relative(at.eta))
        risks = self.weights * relative
        return hessian_trace(
            self.sets, np.array([risks, risks * self.shares * relative]), self._marks
        )

    def score_noise(self, at: Evaluation, normal: Floats) -> Floats:
        """Each event's term of the score gets a random multiplier."""
        marks = np.sqrt(self._marks) * normal
        return np.asarray(marks - self._sums(self._relative(at.eta), marks)[2])

    def baselines(self, eta: Floats) -> tuple[Baseline, ...]:
        """One for each stratum, from the linear predictor of the training rows, offset included."""
        relative = self._relative(eta)
        steps = self._sums(relative, self._marks)[1]
        firsts = self.sets.order[self.sets.starts[:-1]]
        found = [Baseline(np.empty(0), np.empty(0), 0.0)] * (self.strata.max() + 1)
        for groups in np.split(np.arange(len(steps)), np.flatnonzero(self.sets.opens)[1:]):
            members = self.sets.order[
                self.sets.starts[groups[0]] : self.sets.starts[groups[-1] + 1]
            ]
            events = groups[steps[groups] > 0][::-1]
            mean = float(np.average(eta[members], weights=self.weights[members]))
            hazard = np.cumsum(steps[events]) * np.exp(mean - eta[members].max())
            found[self.strata[members[0]]] = Baseline(self.times[firsts[events]], hazard, mean)
        return tuple(found)
