"""Prediction intervals: quantiles of held-out residuals, on a scale that follows the noise.

The scale rises with an index, a sum of a few terms that go with large residuals. A term is the
linear predictor or a column, or its distance from its mean.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.checks import LARGEST
from surefit.errors import InputError
from surefit.families import GLM
from surefit.objective.kinds import RowObjective
from surefit.performance.estimates import GROUPS, groups_of
from surefit.performance.held_out import HeldOut

MOST_TERMS, MOST_CANDIDATES, MOST_SEARCHED = 8, 200, 3000  # the last two are columns and rows
ROWS_PER_SCALE = 40  # a scale from so many residuals is good to about an eighth
LEAST_SCALE = 0.05  # of the mean: a group that was fitted exactly may not be next time
MOST_QUANTILES = 201
NOVEL = 1e-6  # share of a term's square that those before it must leave


class Term(NamedTuple):
    column: int | None  # None for the linear predictor
    center: float
    is_folded: bool  # the distance from `center`, whatever the sign
    slope: float


@dataclass(frozen=True, eq=False)
class Spread:
    terms: tuple[Term, ...]
    knots: Floats  # rising values of the index
    scales: Floats  # at those; level below the first, and straight beyond the last
    levels: Floats  # rising, between 0 and 1
    quantiles: Floats  # at those, of a Pearson residual of weight 1 over its scale
    is_whole: bool  # the response is a count

    def scale(self, eta: Floats, column: Callable[[int], Floats]) -> Floats:
        """Of the residuals of rows with that linear predictor, and those columns of X."""
        index = _index(self.terms, eta, column)
        scales = np.interp(index, self.knots, self.scales)
        if len(self.knots) > 1:
            rise = np.diff(self.scales)[-1] / np.diff(self.knots)[-1]
            scales += rise * np.maximum(index - self.knots[-1], 0)
        return np.asarray(scales)

    def interval(
        self, family: GLM, eta: Floats, column: Callable[[int], Floats], weights: Floats,
        level: float,
    ) -> Floats:  # fmt: skip
        """(n, 2), with equal chances of a response below and above it."""
        if (1 - level) / 2 < self.levels[0] * (1 - 1e-9):
            most = np.floor(1e6 * (1 - 2 * self.levels[0])) / 1e6
            raise InputError(
                f"level is {level:g}, but the held-out rows are too few to show tails so thin. "
                f"Give at most {most:g}."
            )
        ends = np.interp([(1 - level) / 2, (1 + level) / 2], self.levels, self.quantiles)
        mean = family.link.mean(eta)
        sizes = self.scale(eta, column) * np.sqrt(family.variance(mean) / weights)
        least = family.link.mean(np.array(-np.inf))
        found = np.maximum(mean[:, None] + np.outer(sizes, ends), least)
        return np.asarray(found.round() if self.is_whole else found)


def _index(terms: tuple[Term, ...], eta: Floats, column: Callable[[int], Floats]) -> Floats:
    index = 0 * eta
    for term in terms:
        values = (eta if term.column is None else column(term.column)) - term.center
        index += term.slope * (np.abs(values) if term.is_folded else values)
    return index


def _search(
    objective: RowObjective, columns: Indices, rows: Indices, eta: Floats, sizes: Floats
) -> tuple[Term, ...]:
    """Forward selection for the ranks of `sizes`. Each term must gain 2 log(candidates)."""
    matrix = objective.rows.matrix.take(rows)
    values = np.vstack([eta, matrix.columns(columns) / matrix.root_weights])
    centers = values.mean(axis=1)
    values -= centers[:, None]
    lengths = np.abs(values).max(axis=1, keepdims=True).clip(1e-300)
    features = np.vstack([values, np.abs(values)]) / np.vstack([lengths, lengths])
    features -= features.mean(axis=1, keepdims=True)
    target = np.searchsorted(np.sort(sizes), sizes).astype(float)
    target -= target.mean()
    cost, taken = 2 * np.log(len(features)) / len(rows), []
    squares, basis = np.einsum("ij,ij->i", features, features), np.empty((0, len(rows)))
    novelty, residual = squares.copy(), target
    for _ in range(min(MOST_TERMS, len(rows) // ROWS_PER_SCALE - 1)):
        gains = (features @ residual) ** 2 / np.where(novelty > NOVEL * squares, novelty, np.inf)
        if not gains.max() > cost * (residual @ residual):
            break
        taken.append(best := int(gains.argmax()))
        unit = (features[best] - basis @ features[best] @ basis) / np.sqrt(novelty[best])
        basis, residual = np.vstack([basis, unit]), residual - unit * (unit @ residual)
        novelty -= (features @ unit) ** 2
    slopes = np.linalg.lstsq(features[taken].T, target / len(rows))[0]
    names = [None, *columns.tolist()]
    return tuple(
        Term(names[j], float(centers[j]), bool(is_folded), float(slope / lengths[j, 0]))
        for (is_folded, j), slope in zip(
            (divmod(k, len(names)) for k in taken), slopes, strict=True
        )
    )


def _quantiles(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """A new value falls below the k-th of n with chance k / (n + 1), in any distribution."""
    order, n = np.argsort(values), round(counts.sum())
    if n <= MOST_QUANTILES:
        ranks = np.arange(1.0, n + 1)
    else:
        ranks = (n + 1) * special.expit(np.linspace(-np.log(n), np.log(n), MOST_QUANTILES))
        ranks = np.unique(ranks.round().clip(1, n))
    places = np.searchsorted(np.cumsum(counts[order]), ranks - 0.5).clip(max=len(order) - 1)
    return ranks / (n + 1), values[order[places]]


@np.errstate(over="ignore")  # at a wild row that is held out
def spread_of(objective: RowObjective, family: GLM, held: HeldOut, effects: Floats) -> Spread:
    """`effects` say which columns to search, if there are too many."""
    pooled, rows = held.pooled(), objective.rows
    mean, y = family.link.mean(pooled.eta).clip(max=LARGEST), rows.y[pooled.rows]
    precisions = rows.weights[pooled.rows] / rows.counts[pooled.rows]
    residuals = (y - mean) * np.sqrt(precisions / family.variance(mean).clip(1e-300))
    sizes = np.abs(residuals - np.median(residuals))
    columns = np.flatnonzero(objective.diagonal)
    if len(columns) > MOST_CANDIDATES:
        columns = np.argsort(-np.abs(effects))[: min(MOST_CANDIDATES, np.count_nonzero(effects))]
    some = slice(None, None, -(-len(y) // MOST_SEARCHED))
    terms = _search(objective, columns, pooled.rows[some], pooled.eta[some], sizes[some])

    def column(j: int) -> Floats:
        return np.asarray(rows.matrix.raw_column(j)[pooled.rows])

    index = _index(terms, pooled.eta, column).round(9)  # rounding must not make two knots of one
    groups = groups_of(index, pooled.counts, min(max(len(y) // ROWS_PER_SCALE, 1), GROUPS))
    totals = np.bincount(groups, pooled.counts)
    knots, scales = (np.bincount(groups, pooled.counts * one) / totals for one in (index, sizes))
    scales = np.maximum.accumulate(scales).clip(LEAST_SCALE * sizes.mean() or 1.0)
    is_whole = not family.is_quadratic and not (y % 1).any()
    spread = Spread(terms, knots, scales, np.empty(0), np.empty(0), is_whole)
    levels, quantiles = _quantiles(residuals / spread.scale(pooled.eta, column), pooled.counts)
    return replace(spread, levels=levels, quantiles=quantiles)
