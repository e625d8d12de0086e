"""Standard errors from the residuals themselves, which allow for uneven and dependent noise.

An estimate's error is a sum of one term for each independent unit: an observation, a cluster, or a
block of time. Its variance is the sum of their squares, and has as many degrees of freedom as there
are units that matter to it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.linalg.matrix import TILE
from surefit.objective.rows import Rows
from surefit.threads import parallel_map, spans

# A block of time is this many times as long as the noise's memory, (1 + rho) / (1 - rho) rows. Its
# variance then misses about a twentieth, in what it shares with its neighbours.
MEMORIES_PER_BLOCK = 10
FEWEST_BLOCKS = 5  # with fewer the t distribution leaves no power
# With fewer df than this, residuals can all be small by chance, or be equal because y is discrete.
FEW_DF = 10
# A unit with a leverage this close to 1 is fitted exactly, and its residual shows nothing.
FITTED_EXACTLY = 1e-8


class Variances(NamedTuple):
    """Of m estimates."""

    assumed: Floats  # if rows are independent, and vary as the family says
    seen: Floats  # from the residuals
    df: Floats  # of `seen`

    def robust(self, least: float) -> tuple[Floats, Floats]:
        """`seen`, but no less than `least` times `assumed`, or all of it if `seen` has few df; and
        the df of that, in which what was added counts as known."""
        variances = np.maximum(self.seen, np.where(self.df < FEW_DF, 1, least) * self.assumed)
        return variances, self.df * (variances / self.seen.clip(1e-300)).clip(1, 1e6) ** 2


def satterthwaite(total: Floats, squares: Floats) -> Floats:
    """The df of a sum of squared terms, from the sums of their variances and of those squared. It
    is one less than the number of terms if they are alike."""
    return np.asarray(np.maximum(total**2 / squares.clip(1e-300) - 1, 1))


@dataclass(frozen=True, eq=False)
class Units:
    """Which rows vary independently of one another."""

    rows: Indices  # those of positive weight, with each group's together
    sizes: Indices  # of the groups
    copies: Floats  # of each group: the observations in a lone row are so many units
    title: str

    @classmethod
    def of(cls, rows: Rows, residuals: Floats, robust: bool = True) -> "Units":
        """Unless `robust`, the observations, whatever is known of their dependence."""
        counted = np.flatnonzero(rows.weights)
        if robust and rows.clusters is not None:
            labels, kind = rows.clusters[counted], "clusters"
        elif robust and rows.order is not None:
            times, kind = rows.order[counted], "blocks of consecutive rows"
            labels = time_blocks(times, _block_count(times, residuals[counted]))
        else:
            return cls(counted, np.ones(len(counted), np.intp), rows.counts[counted], "")
        sizes = np.unique(labels, return_counts=True)[1]
        if len(sizes) < 2:
            raise InputError(f"Standard errors need at least two {kind}, and there is one.")
        order = counted[np.argsort(labels, kind="stable")]
        return cls(order, sizes, np.ones(len(sizes)), f"{len(sizes):,} {kind}")

    @cached_property
    def _starts(self) -> Indices:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    def sums(self, terms: Floats) -> Floats:
        """(m, groups), from (m, n)."""
        ends = np.append(self._starts, len(self.rows))
        shape = len(self.sizes), terms.shape[1]
        members = sparse.csr_array((np.ones(len(self.rows)), self.rows, ends), shape=shape)
        return np.asarray((members @ terms.T).T)

    def variances(self, terms: Floats, assumed: Floats) -> Variances:
        """Of the sums of (m, n) `terms`, whose variances would be `assumed`."""
        parts = self.sums(assumed)
        df = satterthwaite(parts.sum(axis=1), parts**2 @ (1 / self.copies))
        return Variances(parts.sum(axis=1), self.sums(terms) ** 2 @ (1 / self.copies), df)

    def batches(self, width: int) -> Iterator[tuple[Indices, Floats]]:
        """The (groups, size) rows of a few groups of one size, and their copies."""
        for size in np.unique(self.sizes):
            groups = np.flatnonzero(self.sizes == size)
            for some in spans(len(groups), max(TILE // (width * size), 256 // size, 1)):
                places = self._starts[groups[some], None] + np.arange(size)
                yield self.rows[places], self.copies[groups[some]]


def time_blocks(times: Floats, count: int) -> Indices:
    """Each row's block among so many of about equal size. Rows of one time share a block."""
    return np.asarray(np.searchsorted(np.sort(times), times) * count // len(times))


def _block_count(times: Floats, residuals: Floats) -> int:
    series = np.bincount(np.unique(times, return_inverse=True)[1], residuals)
    rho = max(float(series[1:] @ series[:-1] / (series @ series or 1.0)), 0.0)
    count = min(len(series) * (1 - rho) / (1 + rho) / MEMORIES_PER_BLOCK, np.sqrt(len(series)))
    return max(int(count), FEWEST_BLOCKS)


def jackknife(
    units: Units, terms: Callable[[Indices], tuple[Floats, Floats]], shares: Floats,
    contrasts: Floats, usual_share: float,
) -> Variances:  # fmt: skip
    """Of the (m, k) `contrasts` of k coefficients whose Hessian is the identity.

    `terms` gives some rows' part X of the design, (rows, k), and their score residuals, whose
    variances are taken to be `shares` times x x'. Leaving out a unit moves the coefficients by
    (I - X'X)^-1 times its score: HC3 for single rows, and CR3 for clusters.
    """
    k = contrasts.shape[1]

    def add(batch: tuple[Indices, Floats]) -> Floats:
        rows, copies = batch
        design, scores = (one.reshape(*rows.shape, k) for one in terms(rows.ravel()))
        if rows.shape[1] == 1:
            lengths = np.linalg.norm(design, axis=2)
            directions = design / lengths.clip(1e-150)[:, :, None]
        else:
            _, lengths, directions = np.linalg.svd(design, full_matrices=False)
        left, score = 1 - lengths**2 / copies[:, None], scores.sum(axis=1)
        is_exact = left < FITTED_EXACTLY
        gains = ~is_exact / left.clip(FITTED_EXACTLY) - 1
        gains *= np.einsum("grk,gk->gr", directions, score)
        steps = (score + np.einsum("gr,grk->gk", gains, directions)) @ contrasts.T
        squares = (design.reshape(-1, k) @ contrasts.T).reshape(*rows.shape, -1) ** 2
        parts = np.einsum("gr,grm->gm", shares[rows], squares)
        groups, exact = np.nonzero(is_exact)
        unseen = (directions[groups, exact] @ contrasts.T) ** 2 * shares[rows[groups, :1]]
        sums = [parts.sum(axis=0), squares.sum(axis=(0, 1)), unseen.sum(axis=0)]
        np.subtract.at(parts, groups, unseen)
        return np.array([*sums, 1 / copies @ steps**2, 1 / copies @ parts**2])

    total, plain, unseen, seen, squares = np.sum(parallel_map(add, list(units.batches(k))), axis=0)
    # The jackknife overstates by the mean leverage, which matters where columns are many.
    seen *= max(1 - k / float(units.sizes @ units.copies), 0)
    assumed = total + usual_share * (np.sum(contrasts**2, axis=1) - plain)
    return Variances(assumed, seen + unseen, satterthwaite(total, squares))
