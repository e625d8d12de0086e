"""Functions of one or two predictors, as tables of values to interpolate in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from surefit.arrays import Floats, SavedAs

BY_OUTPUT = SavedAs(
    list[float | list[float]], lambda rows: np.array(rows, float), np.ndarray.tolist
)
# The (n, k) cells of some columns of an encoded X.
Cells = Callable[[Sequence[int]], Floats]


def cells_of(values: Any) -> Cells:
    """Of a dense or sparse matrix."""
    if not sparse.issparse(values):
        return lambda columns: np.asarray(values[:, list(columns)], float)
    stored = sparse.csc_array(values, dtype=float)
    return lambda columns: np.asarray(stored[:, list(columns)].toarray())


@dataclass(frozen=True)
class Axis:
    """A number, with rising knots; or a category, with the indicators of all levels but one."""

    columns: tuple[int, ...]  # of the encoded X
    knots: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        is_rising = np.isfinite(self.knots).all() and (np.diff(self.knots) > 0).all()
        if not self.columns or (
            self.knots and not (is_rising and len(self.columns) == 1 < len(self))
        ):
            raise ValueError("an axis is some indicators, or one column with rising knots")

    def __len__(self) -> int:
        return len(self.knots) or len(self.columns) + 1

    def weights(self, cells: Floats) -> Any:
        """(n, len(self)) sparse: each row's share in each knot or level, from its own `columns`.

        A row beyond the knots counts as at the nearest. The level with no indicator comes first.
        """
        if not self.knots:
            return sparse.csr_array(np.column_stack([1 - cells.sum(axis=1), cells]))
        places = np.interp(cells[:, 0], self.knots, np.arange(len(self)))
        below = np.minimum(places.astype(np.intp), len(self) - 2)
        shares = np.column_stack([below + 1 - places, places - below]).ravel()
        where = np.column_stack([below, below + 1]).ravel(), np.arange(0, len(shares) + 1, 2)
        return sparse.csr_array((shares, *where), shape=(len(cells), len(self)))


@dataclass(frozen=True, eq=False)
class Table:
    """A value at each knot or level of one axis, or at each pair of two."""

    axes: tuple[Axis, ...]
    # Flat, with the last axis running fastest. With K outputs, a row for each.
    values: Annotated[NDArray[np.float64], BY_OUTPUT]
    size: float = 0.0  # the root of its variance over the training rows, summed over the outputs

    def __post_init__(self) -> None:
        if len(self.axes) not in (1, 2) or self.values.shape[-1] != np.prod([*map(len, self.axes)]):
            raise ValueError("a table has one or two axes, and a value for each of their places")

    @property
    def grid(self) -> Floats:
        return self.values.reshape(*self.values.shape[:-1], *map(len, self.axes))

    def at(self, weights: list[Any]) -> Floats:
        """(n,) or (K, n), for rows with those `Axis.weights`."""
        if self.values.ndim > 1:
            return np.array([Table(self.axes, one).at(weights) for one in self.values])
        along = weights[0] @ self.grid
        return np.asarray(along if len(weights) == 1 else weights[1].multiply(along).sum(axis=1))


def evaluated(tables: Sequence[Table], cells: Cells) -> Iterator[Floats]:
    """(n,) or (K, n): each table's values for some rows."""
    axes = {axis for table in tables for axis in table.axes}
    weights = {axis: axis.weights(cells(axis.columns)) for axis in axes}
    return (table.at([weights[axis] for axis in table.axes]) for table in tables)


@dataclass(frozen=True, eq=False)
class Sum:
    """A linear predictor: intercept + X coef + the tables."""

    intercept: Any  # a number, or (K,)
    coef: Floats  # (p,) or (K, p)
    tables: tuple[Table, ...] = ()
    df: float = 0.0
    signal: float = 0.0  # the sum of the chi-squares of bends and pairs


def average(sums: Sequence[Sum], weights: Floats) -> Sum:
    """Tables on the same axes become one."""
    parts = [(weight, one) for weight, one in zip(weights, sums, strict=True) if weight]
    values: dict[tuple[Axis, ...], Floats] = {}
    for weight, one in parts:
        for table in one.tables:
            values[table.axes] = values.get(table.axes, 0.0) + weight * table.values
    return Sum(
        sum(weight * one.intercept for weight, one in parts),
        np.sum([weight * one.coef for weight, one in parts], axis=0),
        tuple(Table(*item) for item in values.items()),
        float(sum(weight * one.df for weight, one in parts)),
        max(one.signal for _, one in parts),
    )
