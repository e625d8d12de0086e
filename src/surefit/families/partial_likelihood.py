"""Cox's partial likelihood, and the baseline hazards that it profiles out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.families.baseline import Baseline
from surefit.families.loss import Evaluation, Loss
from surefit.kernels.survival import (
    RiskSets,
    hessian_trace,
    outlasting,
    risk_set_means,
    risk_sets,
    sum_hazards,
)

SMALL_STRATUM = 10  # rows, on average


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialLikelihood(Loss):
    """Minus the log partial likelihood, less its least possible value."""

    is_separable = False
    times: Floats
    entries: Floats | None  # after which each row is at risk; None if all are from the beginning
    strata: Indices
    efron: bool

    @property
    def is_centred(self) -> bool:
        return True

    @cached_property
    def sets(self) -> RiskSets:
        died = self.y * self.counts
        return risk_sets(self.times, died, self.strata, self.weights, self.efron, self.entries)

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
        others, expected = outlasting(self.sets, risks), np.zeros(risks.shape)
        lengths = len(others) + len(self.sets.opens), len(self._event_marks), 3
        tree, totals, scratch = (np.empty((one, risks.shape[1])) for one in lengths)
        sum_hazards(self.sets, risks, others, marks, tree, totals, expected, scratch)
        steps, shape = tree[len(others) :], (*relative.shape[:-1], -1)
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
        if self.entries is None:
            change = change + 2 * np.ptp(change[order]) * self.strata
            leads = np.maximum.accumulate(change[order])[starts[1:] - 1]
        else:
            others = outlasting(self.sets, change[:, None], is_largest=True)[:, 0]
            leads = np.maximum(others, np.maximum.reduceat(change[order], starts[:-1]))
        behind = np.repeat(leads, np.diff(starts)) - change[order]
        return bool(behind[self.y[order] > 0].max() <= slack)

    def responses(self) -> list[Floats]:
        entries = [] if self.entries is None else [self.entries]
        return [self.y, self.times, self.strata.astype(float), *entries]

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
        rows, others = np.ascontiguousarray(columns.T), np.empty((0, 0))
        if self.entries is not None:
            others = outlasting(self.sets, np.column_stack([rows * risks[:, None], risks]))
        risk_set_means(self.sets, risks, others, self._marks, rows, sums, means)
        return means

    def mean_curvature(self, at: Evaluation) -> float:
        """The trace of the Hessian in eta."""
        relative = np.exp(self._relative(at.eta))
        risks = self.weights * relative
        both = np.column_stack([risks, risks * self.shares * relative])
        return hessian_trace(self.sets, both, outlasting(self.sets, both), self._marks)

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
