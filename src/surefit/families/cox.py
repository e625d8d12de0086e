"""Cox's partial likelihood, and the survival curves that follow from a fit."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from surefit.arrays import Flags, Floats, Indices
from surefit.families.base import Evaluation, Likelihood
from surefit.kernels.survival import RiskSets, concordant_pairs, risk_set_means, sum_hazards


def risk_sets(
    times: Floats, died: Flags, strata: Indices, weights: Floats, efron: bool = True
) -> RiskSets:
    counted = np.flatnonzero(weights)
    order = counted[np.lexsort([-times[counted], strata[counted]])]
    new_stratum = np.diff(strata[order], prepend=-1) != 0
    starts = np.flatnonzero(new_stratum | (np.diff(times[order], prepend=np.inf) != 0))
    return RiskSets(order, np.append(starts, len(order)), new_stratum[starts], died, efron)


def concordance(sets: RiskSets, risk: Floats, weights: Floats) -> float:
    """Harrell's C within strata; NaN if no pair can be ordered."""
    ranks = np.unique(risk, return_inverse=True)[1]
    agreeing, known = concordant_pairs(sets, ranks, weights, np.zeros(len(risk) + 2))
    return agreeing / known if known else np.nan


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of one stratum at its event times, for a linear predictor of
    `reference`. That is a typical row's: at 0 it could overflow for uncentred columns."""

    times: Floats
    hazard: Floats
    reference: float

    def cumulative(self, eta: Floats, times: Floats) -> Floats:
        """(len(eta), len(times))."""
        hazard = np.append(0, self.hazard)[np.searchsorted(self.times, times, side="right")]
        return np.outer(np.exp(np.minimum(eta - self.reference, 700)), hazard)

    def survival(self, eta: Floats, times: Floats) -> Floats:
        return np.exp(-self.cumulative(eta, times))

    def median(self, eta: Floats) -> Floats:
        """The first time at which survival is at most a half; infinite if it never is."""
        needed = np.log(2) * np.exp(np.minimum(self.reference - eta, 700))
        return np.asarray(np.append(self.times, np.inf)[np.searchsorted(self.hazard, needed)])


@dataclass(frozen=True, eq=False)
class Cox(Likelihood):
    """y is 1 for an event at that row's time, and 0 for censoring."""

    name = "cox"
    times: Floats = field(kw_only=True)
    strata: Indices = field(kw_only=True)  # 0, 1, ...
    efron: bool = field(kw_only=True)

    @cached_property
    def sets(self) -> RiskSets:
        return risk_sets(self.times, self.y > 0, self.strata, self.weights, self.efron)

    @cached_property
    def _marks(self) -> Floats:
        return self.weights * self.y

    @cached_property
    def _least_loss(self) -> float:
        """Approached as each tie of events comes to outweigh all who outlast it."""
        order, starts = self.sets.order, self.sets.starts[:-1]
        marks, deaths = (np.add.reduceat(one[order], starts) for one in (self._marks, self.y))
        least = special.xlogy(marks, marks).sum()
        if self.efron:
            deaths = np.maximum(deaths, 1)
            least += marks @ (special.gammaln(deaths + 1) / deaths - np.log(deaths))
        return float(least)

    def _relative(self, eta: Floats) -> Floats:
        """eta less its largest value in the stratum, and no lower than exp can tell from 0."""
        order, firsts = self.sets.order, self.sets.starts[:-1][self.sets.opens]
        tops = np.zeros(self.strata.max() + 1)
        tops[self.strata[order[firsts]]] = np.maximum.reduceat(eta[order], firsts)
        return np.asarray(np.clip(eta - tops[self.strata], -600, 0))

    def _sums(self, relative: Floats, marks: Floats) -> tuple[float, Floats, Floats]:
        steps, expected = np.empty(len(self.sets.opens)), np.zeros(len(marks))
        total = sum_hazards(self.sets, self.weights * np.exp(relative), marks, steps, expected)
        return total, steps, expected

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        relative = self._relative(eta)
        total, _, expected = self._sums(relative, self._marks)
        loss = total - float(self._marks @ relative) - self._least_loss
        return Evaluation(loss, self._marks - expected, expected, 0.0, eta)

    def deviances(self, eta: Floats) -> Floats:
        """Squared deviance residuals."""
        expected = self._sums(self._relative(eta), self._marks)[2] / self.weights.clip(1e-300)
        return np.asarray(2 * (expected - self.y - special.xlogy(self.y, expected.clip(1e-300))))

    def left_out_deviances(self, eta: Floats) -> Floats:
        """Their mean is the partial deviance at eta, plus the 2 that an event's share of others'
        risk sets adds when rows are held out. Squared residuals give only the spread."""
        squares = self.deviances(eta)
        mean = 2 * (self._evaluate(eta, 0.0).loss + self._marks.sum())
        return np.asarray(squares - self.weights @ squares + mean)

    def deflation(self, at: Evaluation, columns: Floats) -> Floats:
        means = np.empty((np.count_nonzero(self._marks), len(columns)))
        risks, sums = self.weights * np.exp(self._relative(at.eta)), np.zeros((2, len(columns)))
        risk_set_means(self.sets, risks, self._marks, np.ascontiguousarray(columns.T), sums, means)
        return means

    def mean_curvature(self, at: Evaluation) -> float:
        """The trace of the Hessian in eta: each event adds 1 less its risk set's squared shares."""
        order, starts = self.sets.order, self.sets.starts
        risks = (self.weights * np.exp(self._relative(at.eta)))[order]
        group = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        died, opened = self.y[order], np.flatnonzero(self.sets.opens)
        pieces = np.split(np.column_stack([risks, risks**2]), starts[opened[1:]])
        totals = np.concatenate([piece.cumsum(axis=0) for piece in pieces])[starts[1:] - 1][group]
        deaths, marks, dying, squares = (
            np.add.reduceat(died * one, starts[:-1])[group]
            for one in (1, self.weights[order], risks, risks**2)
        )
        before = np.cumsum(died) - died
        gone = self.efron * died * (before - before[starts[group]]) / np.maximum(deaths, 1)
        shares = (totals[:, 1] - gone * (2 - gone) * squares) / (totals[:, 0] - gone * dying) ** 2
        return float((died * marks / np.maximum(deaths, 1)) @ (1 - shares))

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
