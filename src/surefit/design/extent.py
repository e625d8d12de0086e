"""How far the training rows reach in the terms that a model uses, and new rows far beyond that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, Numbers
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.matrix import TILE
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.objective.partitioned import PartitionedObjective
from surefit.threads import spans

# A value is far outside if it is this many times the training range beyond it. With 100 training
# rows of a lognormal column, about one new row in 10,000 is.
WIDTHS = 3


def _tiles(values: Numbers, terms: Indices) -> Iterator[tuple[slice, Numbers]]:
    """values[:, terms], a few rows at a time: it may be a memory map."""
    for rows in spans(len(values), max(TILE // len(terms), 16)):
        tile = np.asarray(values[rows])
        yield rows, tile if len(terms) == tile.shape[1] else tile[:, terms]


@dataclass(frozen=True, eq=False)
class Extent:
    terms: tuple[int, ...]
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, objective: Objective, coef: Floats) -> "Extent | None":
        """Of the terms with a coefficient. Moments do not tell it."""
        terms = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        if len(terms) and isinstance(objective, PartitionedObjective):
            reach = objective.passes.reach
            return cls(tuple(terms.tolist()), reach.lowest[terms], reach.highest[terms])
        if not len(terms) or not isinstance(objective, RowObjective):
            return None
        matrix = objective.rows.matrix
        if isinstance(matrix, SparseMatrix):
            ends = (one(axis=0).toarray().ravel() for one in (matrix.stored.min, matrix.stored.max))
            lowest, highest = ((end + matrix.origin)[terms] for end in ends)
        elif isinstance(matrix, DenseMatrix):
            tiles = (np.asfortranarray(tile) for _, tile in _tiles(matrix.values, terms))
            found = np.array([[tile.min(axis=0), tile.max(axis=0)] for tile in tiles])
            lowest, highest = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        else:
            return None
        return cls(tuple(terms.tolist()), lowest.astype(float), highest.astype(float))

    def __post_init__(self) -> None:
        if not 0 < len(self.terms) == len(self.lowest) == len(self.highest):
            raise ValueError("an extent has a lowest and a highest value for each of its terms")

    def beyond(self, values: Any) -> Indices:
        """For each row of (n, p) values, a place among `terms` where it is far outside, or -1."""
        terms, margin = np.array(self.terms), WIDTHS * (self.highest - self.lowest)
        margin[margin == 0] = np.inf  # a constant, such as a level that stands for an intercept
        lower, upper = self.lowest - margin, self.highest + margin
        culprit = np.full(values.shape[0], -1)
        if sparse.issparse(values):
            some = sparse.csc_array(values)[:, terms].tocoo()
            is_far = (some.data < lower[some.col]) | (some.data > upper[some.col])
            culprit[some.row[is_far]] = some.col[is_far]
        else:
            for rows, tile in _tiles(values, terms):
                if (is_far := (tile < lower) | (tile > upper)).any():
                    culprit[rows] = np.where(is_far.any(axis=1), is_far.argmax(axis=1), -1)
        return culprit
