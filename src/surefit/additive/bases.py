"""Each predictor's knots, and the functions of it that a fit may combine.

A basis is (knots or levels, r): the values of r functions, centred over the rows. With independent
coefficients of variance 1 their sum has variance 1. So ridge on them is a prior on shapes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.additive.tables import Axis
from surefit.arrays import Floats

# On the real tables 28 knots predict 1% better than 16, and 48 no better than 28.
KNOTS = 28
TAILS = 0.02, 0.98  # quantiles that are knots too, so that an outlier bends only the last piece
NEGLIGIBLE = 1e-12  # of the largest variance in a basis


def knots_of(values: Floats, counts: Floats) -> Floats:
    """Quantiles from the least value to the greatest; all the values, if they are few."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= KNOTS:
        return distinct
    below = np.cumsum(np.bincount(places, counts))
    levels = np.append(np.linspace(0, 1, KNOTS - len(TAILS)), TAILS)
    chosen = np.unique(np.searchsorted(below, levels * below[-1]))
    if len(chosen) < KNOTS * 2 / 3:  # a few values hold most of the rows
        chosen = np.union1d(chosen, np.linspace(0, len(distinct) - 1, KNOTS // 5).astype(int))
    return np.asarray(distinct[chosen])


def principal(functions: Floats, shares: Floats, most: int) -> Floats:
    """The basis of at most so many functions that best stands for those given."""
    centred = functions - shares @ functions
    variances, directions = np.linalg.eigh(centred.T * shares @ centred)
    kept = np.flatnonzero(variances > NEGLIGIBLE * variances[-1])[::-1][:most]
    return np.asarray(centred @ directions[:, kept] / np.sqrt(variances[kept].sum()))


@dataclass(frozen=True, eq=False)
class Variable:
    """A predictor, on the rows that are fitted."""

    axis: Axis
    weights: Any  # from `Axis.weights`
    shares: Floats  # of the rows at each knot or level

    @classmethod
    def of(cls, axis: Axis, cells: Floats, shares: Floats) -> "Variable":
        """`shares` are the rows' own."""
        weights = axis.weights(cells)
        return cls(axis, weights, (shares @ weights).clip(0))

    def on_rows(self, basis: Floats) -> Floats:
        """(r, n)."""
        return np.asarray(self.weights @ basis).T

    def size(self, values: Floats) -> float:
        """The standard deviation of a centred function; of several, the norm of theirs."""
        return float(np.sqrt(np.sum(values**2 @ self.shares)))

    def line(self) -> Floats:
        """What a linear model has: the number itself, or an effect for each level."""
        knots = np.array(self.axis.knots)
        plain = (
            (knots[:, None] - knots[0]) / np.ptp(knots) if len(knots) else np.eye(len(self.axis))
        )
        return principal(plain, self.shares, len(self.axis))

    def steps(self) -> Floats:
        """A rise from each knot to the next. Their sum is Brownian motion in the rank of the
        number, so a curve may bend most where the rows are dense."""
        count = len(self.axis)
        rises = np.tri(count, count - 1, -1) * np.sqrt(self.shares[1:] + self.shares[:-1])
        rises -= self.shares @ rises
        return np.asarray(rises / np.sqrt(np.sum(self.shares @ rises**2)))

    def bends(self, most: int) -> Floats:
        """The smoothest shapes that `steps` make."""
        return principal(self.steps(), self.shares, most)

    def factors(self, effect: Floats, most: int) -> Floats:
        """The functions to multiply by another predictor's. They lean towards its own `effect`,
        since one predictor mostly scales the effect of another, and a little towards a line."""
        plain = np.hstack([self.steps(), self.line() / 2]) if self.axis.knots else self.line()
        leaning = effect.T / (self.size(effect) or 1)
        return principal(np.column_stack([plain, leaning]), self.shares, most)
