"""From named columns to the numbers that a model multiplies, the same way for old rows and new."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices, Numbers
from surefit.design.cells import codes_of, level_counts, numbers_of
from surefit.design.table import Table, counted, listed, option
from surefit.errors import InputError

MISSING = ("error", "drop", "impute")
UNSEEN = ("error", "average")


class Column(NamedTuple):
    """Numbers, or categories with an indicator for each level but the baseline."""

    name: str
    levels: tuple[str, ...] = ()
    baseline: str | None = None

    @property
    def terms(self) -> list[str]:
        """The names of its coefficients."""
        if not self.levels:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels if level != self.baseline]


@dataclass(frozen=True, eq=False)
class Design:
    columns: tuple[Column, ...]
    means: Floats  # (p,) of the terms over the training rows: what stands in for a missing value
    imputes: bool = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        if not self.categories:
            return tuple([column.name for column in self.columns])
        return tuple(term for column in self.columns for term in column.terms)

    @cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.levels]


def learn_columns(
    table: Table, names: Sequence[str], categorical: Collection[str], has_intercept: bool
) -> list[Column]:
    """Decide what each column is."""
    plain = table.numeric.difference(categorical)
    levels = {
        one: level_counts(table, one, one in categorical) for one in names if one not in plain
    }
    return columns_of(names, levels, has_intercept)


def columns_of(
    names: Sequence[str], tallies: Mapping[str, dict[str, int]], has_intercept: bool
) -> list[Column]:
    """From how often each level occurs. The commonest is the baseline, so that a penalty shrinks
    rare levels toward it; between two levels the choice changes no fit, and the first is taken."""
    columns = []
    for name in names:
        counts = tallies.get(name)
        if not counts:
            columns.append(Column(name))
            continue
        levels = tuple(counts)
        baseline = levels[0] if len(levels) == 2 else max(levels, key=counts.__getitem__)
        columns.append(Column(name, levels, baseline if has_intercept and levels[1:] else None))
        has_intercept = True  # a full set of indicators does an intercept's work
    return columns


def starts_of(columns: Sequence[Column]) -> Indices:
    """Where each column's terms begin, and where the last end."""
    return np.cumsum([0, *(len(one.terms) if one.levels else 1 for one in columns)])


def _indicators(table: Table, column: Column, unseen: str) -> Floats:
    codes, unseen_levels = codes_of(table, column.name, column.levels)
    if unseen_levels and unseen == "error":
        where = table.place(int((codes < 0).argmax()))
        raise InputError(
            f"Column {column.name!r} has {unseen_levels[0]!r} at {where}, a level that the "
            "model has "
            f"not seen. It knows {listed(map(repr, column.levels))}. "
            f"Correct it, or give such rows the average effect with {option('unseen', 'average')}."
        )
    own = [k for k, level in enumerate(column.levels) if level != column.baseline]
    indicators = np.equal.outer(own, codes).astype(float)
    indicators[:, np.isnan(codes)] = np.nan
    indicators[:, codes < 0] = np.inf
    return np.asarray(indicators.T)


def encode(
    table: Table, columns: Sequence[Column], unseen: str = "error", means: Floats | None = None
) -> Numbers:
    """(n, p), with NaN for a missing value. Unseen levels, if allowed, take `means`."""
    numeric = table.numeric
    names = [one.name for one in columns if not one.levels and one.name in numeric]
    if len(names) == len(columns):
        return table.block(names)
    is_plain = np.array([not one.levels and one.name in numeric for one in columns])
    starts = starts_of(columns)
    values = np.empty((len(table), starts[-1]), order="F")
    if names:
        values[:, starts[:-1][is_plain]] = table.block(names)
    for j in np.flatnonzero(~is_plain).tolist():
        column, span = columns[j], slice(starts[j], starts[j + 1])
        if not column.levels:
            values[:, starts[j]] = numbers_of(table, column.name)
            continue
        part = _indicators(table, column, unseen)
        values[:, span] = part if means is None else np.where(np.isinf(part), means[span], part)
    return values


def listed_counts(counts: Mapping[str, int]) -> str:
    return listed(f"{name!r} ({count:,})" for name, count in counts.items())


@dataclass(frozen=True)
class MissingValues:
    """Where encoded values are missing."""

    rows: Flags  # (n,)
    counts: dict[str, int]  # for the columns that have any

    def __str__(self) -> str:
        return listed_counts(self.counts)

    def error(self, table: Table, dropping: str) -> InputError:
        return InputError(
            f"Values are missing in {counted(len(self.counts), 'column')}: {self}; the first is at "
            f"{table.place(int(self.rows.argmax()))}. Use {option('missing', 'drop')} to {dropping}"
            f", or {option('missing', 'impute')} to fill in the training mean."
        )


def find_missing(
    table: Table, columns: Sequence[Column], values: Numbers, sums: Numbers
) -> MissingValues:
    """Look into the terms whose `sums` are not finite, and refuse infinity."""
    rows, counts = np.zeros(len(values), bool), {}
    suspects = np.flatnonzero(~np.isfinite(sums))
    if not len(suspects):
        return MissingValues(rows, {})
    owners = np.searchsorted(starts_of(columns), suspects, "right") - 1
    for term, owner in zip(suspects, owners, strict=True):
        name, cells = columns[owner].name, values[:, term]
        require_no_infinity(table, name, cells)
        absent = np.isnan(cells)
        if absent.any():
            rows |= absent
            counts[name] = int(absent.sum())
    return MissingValues(rows, counts)


def require_no_infinity(table: Table, name: str, cells: Numbers) -> None:
    if np.isinf(cells).any():
        where = table.place(int(np.isinf(cells).argmax()))
        raise InputError(f"Column {name!r} has infinity at {where}. Remove or replace it.")


def present_means(values: Numbers, weights: Floats, means: Floats) -> Floats:
    """`means`, with those that gaps spoiled taken over the values that are present."""
    spoiled = np.flatnonzero(np.isnan(means))
    cells, means[spoiled] = values[:, spoiled], 0
    present = ~np.isnan(cells)
    total = np.maximum(weights @ present, np.finfo(float).tiny)
    for _ in range(2):  # the second step restores the last digits of a large mean
        means[spoiled] += weights @ np.where(present, cells - means[spoiled], 0) / total
    return means


def column_sums(values: Numbers, weights: Floats | None = None) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        if weights is None:
            return np.asarray(values.sum(axis=0, dtype=float))
        return np.asarray(np.einsum("i,ij->j", weights, values))
