"""The predictors as the solver sees them: a weighted, shifted and scaled view of untouched data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from surefit.arrays import Floats, Indices, Singles
from surefit.threads import spans

# Entries in a tile: it stays in cache between being filled and being multiplied.
TILE = 2**18


class ColumnSums(NamedTuple):
    """With weights that sum to 1, for D = X - origin: means of D, of D^2 and of D * y."""

    origin: Floats
    means: Floats
    squares: Floats
    cross: Floats


@dataclass(frozen=True, eq=False)
class Matrix(ABC):
    """Z = root_weights[:, None] * (X - center) * multiplier, (n, p). The squares of `root_weights`
    sum to 1."""

    root_weights: Floats
    center: Floats
    multiplier: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.root_weights), len(self.center)

    def weighted(self, weights: Floats) -> Self:
        """The same data with other weights."""
        relative = weights / weights.max()
        return replace(self, root_weights=np.sqrt(relative / relative.sum()))

    def standardized(self, center: Floats, multiplier: Floats) -> Self:
        return replace(self, center=center, multiplier=multiplier)

    @property
    @abstractmethod
    def entries(self) -> int:
        """How many numbers are stored."""

    @abstractmethod
    def raw_column(self, j: int) -> Floats:
        """X[:, j]."""

    @abstractmethod
    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest value in each column of X."""

    def filled_shares(self) -> Floats:
        """For each column, at least the share of its values that are not 0."""
        return np.ones(self.shape[1])

    @abstractmethod
    def take(self, rows: Indices) -> "Matrix":
        """A copy of some rows of X, evenly weighted and not standardized."""

    @abstractmethod
    def column_sums(self, response: Floats) -> ColumnSums:
        """One pass for what standardizing needs. `response` is y times `root_weights`."""

    @abstractmethod
    def second_moments(self, response: Floats) -> tuple[Floats, Floats]:
        """An origin, and A'A for A = [root_weights * (X - origin), response, root_weights]."""

    @abstractmethod
    def tile(self, rows: slice, columns: slice) -> Floats:
        """Z[rows, columns]."""

    @abstractmethod
    def columns(self, which: Indices) -> Floats:
        """Z[:, which].T"""

    @abstractmethod
    def correlate(self, vectors: Floats) -> Floats:
        """vectors @ Z, for (k, n) vectors."""

    @abstractmethod
    def screen(self, vectors: Floats) -> Singles:
        """vectors @ Z in single precision, for (k, n) vectors of length about 1."""

    @abstractmethod
    def outer_gram(self) -> Floats:
        """Z @ Z.T"""

    def copy_columns(self, which: Indices, places: Indices, out: Floats) -> None:
        """out[places] = Z[:, which].T"""
        out[places] = self.columns(which)

    def in_place(self) -> tuple[Floats, Floats] | None:
        """X and its centre, if products may be taken with X itself and centred afterwards."""
        return None

    def fitted(self, which: Indices, coef: Floats) -> Floats:
        """coef @ Z[:, which].T, for (k, len(which)) coefficients."""
        total = np.zeros((len(coef), self.shape[0]))
        for part in spans(len(which), max(64, 8 * TILE // self.shape[0])):
            total += coef[:, part] @ self.columns(which[part])
        return total

    def gram(self, which: Indices) -> Floats:
        """Z[:, which].T @ Z[:, which]."""
        columns = self.columns(which)
        return columns @ columns.T

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def unstandardized(n: int, p: int) -> tuple[Floats, Floats, Floats]:
    """Roots, centre and multiplier that leave X as it is, but for even weights."""
    return np.full(n, n**-0.5), np.zeros(p), np.ones(p)
