"""The coordinates in which each group's penalty is on a plain Euclidean norm.

With standardizing, a group's coordinates are those of an orthonormal basis of its centred columns,
so their norm is |Z_g b_g| however the group is coded. Without, or with a lasso within the groups,
they are its coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.matrix import TILE
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import GramObjective, RowObjective
from surefit.threads import spans

# A direction with less than this share of a group's largest eigenvalue is rounding in its block.
LEAST_EIGENVALUE = 1e-11
MOST_STEPS = 50  # of Newton's method for a lambda; it takes about five
GRAM_WIDTH = 256  # columns whose Gram matrix is formed at once, for its diagonal blocks


class Blocks(NamedTuple):
    """g groups of usable columns, with q coordinates in all."""

    starts: Indices  # (g + 1,)
    weights: Floats  # (g,) the penalty factor, times the root of the rank and the group's share
    within: Floats  # (g,) the penalty factor, times the share of a lasso within the group
    basis: sparse.csr_array  # (q, p): standardized coefficients are coordinates @ basis
    dual: sparse.csr_array  # (q, p): and coordinates are coefficients @ dual.T

    @property
    def ranks(self) -> Indices:
        return np.diff(self.starts)

    def coordinates(self, groups: Indices) -> Indices:
        """Those of some groups, one group after another."""
        ranks = self.ranks[groups]
        shifts = self.starts[groups] - (np.cumsum(ranks) - ranks)
        return np.asarray(np.repeat(shifts, ranks) + np.arange(ranks.sum()))

    def part(self, groups: Indices) -> tuple[Indices, sparse.csr_array]:
        """The columns of some groups, and the part of `basis` between them."""
        rows = self.basis[self.coordinates(groups)]
        columns, places = np.unique(rows.indices, return_inverse=True)
        shape = rows.shape[0], len(columns)
        return columns.astype(np.intp), sparse.csr_array((rows.data, places, rows.indptr), shape)

    def entries(self, gradients: Floats) -> Floats:
        """(L, g) the lambda below which each group comes in, for (L, K, p) gradients; 0 if it is
        not penalized. It solves |soft(gradient, lambda within)| = lambda weight."""
        count, outputs, p = gradients.shape
        turned = (self.basis @ gradients.reshape(-1, p).T).reshape(-1, count, outputs)
        squares, starts = np.einsum("qlk,qlk->lq", turned, turned), self.starts[:-1]
        weights = np.where(self.weights > 0, self.weights, np.inf)
        if not self.within.any():
            return np.asarray(np.sqrt(np.add.reduceat(squares, starts, axis=1)) / weights)
        sizes, found = np.sqrt(squares), np.zeros((count, len(starts)))
        for _ in range(MOST_STEPS):  # on a convex function, so from below
            left = (sizes - np.repeat(found * self.within, self.ranks, axis=1)).clip(0)
            sums, norms = np.add.reduceat([left, left**2], starts, axis=2)
            norms = np.sqrt(norms).clip(1e-300)
            steps = (norms - found * self.weights) / (weights + self.within * sums / norms)
            found += steps
            if (steps <= 1e-12 * found + 1e-290).all():
                break
        return found


def _grams(objective: Objective, members: Indices) -> Floats:
    """(g, s, s) for (g, s) columns."""
    count, size = members.shape
    if isinstance(objective, GramObjective):
        return np.asarray(objective.gram[members[:, :, None], members[:, None, :]])
    grams = np.empty((count, size, size))
    if isinstance(objective, RowObjective) and isinstance(objective.matrix, DenseMatrix):
        for some in spans(count, max(TILE // (size * objective.matrix.shape[0]), 1)):
            values = objective.matrix.columns(members[some].ravel())
            values = values.reshape(-1, size, values.shape[1])
            grams[some] = values @ values.transpose(0, 2, 1)
        return grams
    for some in spans(count, max(GRAM_WIDTH // size, 1)):
        gram = objective.gram_of(members[some].ravel())
        grams[some] = np.einsum("gigj->gij", gram.reshape(2 * members[some].shape))
    return grams


def _axes(objective: Objective, members: Indices) -> tuple[Floats, Floats]:
    """For (g, s) columns: (g, s, s) each group's axes, as rows; and (g, s) the length that a unit
    along each counts as, which is 0 beyond the group's rank."""
    count, size = members.shape
    if size == 1 or not objective.options.standardize or objective.options.lasso_share:
        return np.broadcast_to(np.eye(size), (count, size, size)), np.ones((count, size))
    values, vectors = np.linalg.eigh(_grams(objective, members))
    values[values <= LEAST_EIGENVALUE * values[:, -1:]] = 0
    return vectors.transpose(0, 2, 1), np.sqrt(values)


@once_per_objective
def blocks_of(objective: Objective) -> Blocks:
    """Without `groups`, each column is one."""
    if objective.metric is not None:
        return blocks_of(objective.metric)
    options, usable = objective.options, np.flatnonzero(objective.usable)
    labels = usable if options.groups is None else options.groups[usable]
    sizes = np.bincount(labels)[labels]
    ordered = np.lexsort([labels, sizes])
    ranks, factors, widths = [np.empty(0, np.intp)], [np.empty(0)], [np.zeros(1, np.intp)]
    columns, forward, backward = [usable[:0]], [np.empty(0)], [np.empty(0)]
    for size in np.unique(sizes).tolist():
        members = usable[ordered[sizes[ordered] == size]].reshape(-1, size)
        axes, lengths = _axes(objective, members)
        group, axis = np.nonzero(lengths)
        ranks.append(np.bincount(group))
        factors.append(options.factors[members[:, 0]])
        widths.append(np.full(len(group), size))
        columns.append(members[group].ravel())
        forward.append((axes[group, axis] / lengths[group, axis, None]).ravel())
        backward.append((axes[group, axis] * lengths[group, axis, None]).ravel())
    rank, ends = np.concatenate(ranks), np.cumsum(np.concatenate(widths))
    basis, dual = (
        sparse.csr_array(
            (np.concatenate(values), np.concatenate(columns), ends), (len(ends) - 1, objective.p)
        )
        for values in (forward, backward)
    )
    factor, share = np.concatenate(factors), options.lasso_share
    weights = (1 - share) * factor * np.sqrt(rank)
    return Blocks(np.append(0, np.cumsum(rank)), weights, share * factor, basis, dual)
