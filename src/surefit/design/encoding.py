"""From named columns to the numbers that a model multiplies, the same way for old rows and new."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats, Indices, Numbers
from surefit.design import dates
from surefit.design.cells import (
    MISSING_CODE,
    UNSEEN_CODE,
    codes_of,
    days_of,
    numbers_of,
    require_no_infinity,
)
from surefit.design.table import Table
from surefit.design.text import BLANK
from surefit.errors import require_memory

# Terms are stored sparse if they have this many entries, and at most this share is not 0.
SPARSE_ENTRIES, SPARSE_SHARE = 2**23, 1 / 8


@dataclass(slots=True, unsafe_hash=True)  # frozen, 10,000 of them would cost as much as a path
class Column:
    """Numbers; dates; or categories, with an indicator for each level but the baseline."""

    name: str
    levels: tuple[str, ...] = ()  # "" among them is the level of a missing value
    baseline: str | None = None
    aliases: tuple[tuple[str, str], ...] = ()  # other labels, each with the level that it counts as
    unit: str = ""  # that numbers may carry, such as "$"
    date_order: str = ""
    date_terms: tuple[str, ...] = ()
    has_indicator: bool = False  # of missing numbers or dates

    @property
    def parts(self) -> list[str | None]:
        """What each term stands for: None for the numbers, a level, a term of dates, or ""."""
        if self.levels:
            return [level for level in self.levels if level != self.baseline]
        return [*(self.date_terms or [None]), *[BLANK] * self.has_indicator]

    def label(self, part: str) -> str:
        return part or ("" if "missing" in self.levels else "missing")

    @property
    def terms(self) -> list[str]:
        """The names of its coefficients."""
        name = self.name
        return [name if part is None else f"{name}[{self.label(part)}]" for part in self.parts]

    @property
    def is_plain(self) -> bool:
        """Whether its one term is the column itself."""
        return not (self.levels or self.date_terms or self.has_indicator)

    @property
    def takes_missing(self) -> bool:
        """Whether a missing value has an effect of its own."""
        return self.has_indicator or BLANK in self.levels


@dataclass(frozen=True, eq=False)
class Design:
    """How the columns of a table become a model's terms."""

    columns: tuple[Column, ...]
    means: Floats  # (p,) of the terms over the training rows: what stands in for a missing value
    imputes: bool = False  # by default, and without a warning
    # If not, by default a row gets the training average, with a warning.
    refuses_missing: bool = True
    refuses_unseen: bool = True
    ignores_spelling: bool = False  # "GOLD" counts as the level "gold"

    @cached_property
    def is_plain(self) -> bool:
        return all(column.is_plain for column in self.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.is_plain:
            return tuple([column.name for column in self.columns])
        return tuple(term for column in self.columns for term in column.terms)

    @cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.levels]

    @cached_property
    def owners(self) -> Indices:
        """(p,) each term's place among `columns`. The terms of a column are a group."""
        return np.repeat(np.arange(len(self.columns)), np.diff(starts_of(self.columns)))

    @cached_property
    def groups(self) -> tuple[tuple[int, ...], ...]:
        """The terms of each categorical column that has more than one."""
        starts = starts_of(self.columns).tolist()
        spans = zip(self.columns, starts, starts[1:], strict=False)
        return tuple(tuple(range(a, b)) for column, a, b in spans if column.levels and b - a > 1)

    def column_of(self, term: int) -> Column:
        return self.columns[int(self.owners[term])]


def starts_of(columns: Sequence[Column]) -> Indices:
    """Where each column's terms begin, and where the last end."""
    return np.cumsum([0, *(1 if one.is_plain else len(one.parts) for one in columns)])


def _means(values: Any, weights: Floats | None) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        if weights is None:
            return np.asarray(values.sum(axis=0, dtype=float) / max(values.shape[0], 1))
        sums = (
            weights @ values if sparse.issparse(values) else np.einsum("i,ij->j", weights, values)
        )
        return np.asarray(sums / (weights.sum() or 1))


@dataclass(frozen=True, eq=False)
class Block:
    """The columns that are stored as numbers, fetched at once so that wide frames stay cheap."""

    names: list[str]
    values: Any  # (n, len(names))
    means: Floats  # not finite for a column with a missing or an infinite value

    @classmethod
    def of(cls, table: Table, names: Sequence[str], weights: Floats | None = None) -> "Block":
        numeric = table.numeric
        names = [name for name in names if name in numeric]
        values = table.block(names) if names else np.empty((len(table), 0))
        return cls(names, values, _means(values, weights))

    @cached_property
    def flawed(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(~np.isfinite(self.means))]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.names)}

    @cached_property
    def absent(self) -> dict[str, Flags]:
        """The rows with no value, for each column whose only flaw is to have some."""
        if not self.flawed:
            return {}
        cells = self.dense[:, ~np.isfinite(self.means)]
        pairs = zip(self.flawed, np.isnan(cells).T, np.isinf(cells).sum(axis=0), strict=True)
        return {name: rows for name, rows, has_infinity in pairs if not has_infinity}

    @cached_property
    def dense(self) -> Numbers:
        return np.asarray(self.values.toarray() if sparse.issparse(self.values) else self.values)


@dataclass(eq=False)
class Encoded:
    """(n, p) terms. Where a value is missing or unseen, and has no term, the means stand in."""

    stored: Any  # dense or sparse; zero in the rows and terms of `averaged`
    means: Floats
    averaged: list[tuple[Flags, slice]] = field(default_factory=list)
    missing: dict[str, Flags] = field(default_factory=dict)  # by column, the rows with no term
    unseen: dict[str, tuple[Flags, list[str]]] = field(default_factory=dict)  # rows, and labels
    dropped: Flags | None = None  # rows whose product is to be NaN

    def __matmul__(self, coef: Floats) -> Floats:
        """Sparse terms are not filled in with the means, which may be thousands for each row."""
        values = self.stored if sparse.issparse(self.stored) else self.matrix()
        product = np.asarray(values @ coef, float)
        for rows, span in self.averaged:
            product[rows] += self.means[span] @ coef[span]
        if self.dropped is not None:
            product[self.dropped] = np.nan
        return product

    def matrix(self) -> Any:
        values, p = self.stored, len(self.means)
        for rows, span in self.averaged:
            if not sparse.issparse(values):
                values[rows, span] = self.means[span]
                continue
            shares = np.zeros((1, p))
            shares[0, span] = self.means[span]
            size = 24.0 * rows.sum() * np.count_nonzero(shares)
            require_memory("The means of so many levels", size, "Use the default for `missing`.")
            values = values + sparse.csc_array(rows[:, None] * 1.0) @ sparse.csc_array(shares)
        self.stored, self.averaged = values, []
        return values


def _present_means(values: Numbers, weights: Floats | None) -> Floats:
    """Of each column of (n, k) values, over the rows where it is not NaN."""
    present, means = ~np.isnan(values), np.zeros(values.shape[1])
    weights = np.ones(len(values)) if weights is None else weights
    total = np.maximum(weights @ present, np.finfo(float).tiny)
    for _ in range(2):  # the second step restores the last digits of a large mean
        means += weights @ np.where(present, values - means, 0) / total
    return means


class _Encoder:
    """Collects each term as its rows and values, and learns the means if it has none."""

    def __init__(
        self, table: Table, p: int, weights: Floats | None, design: Design | None
    ) -> None:  # fmt: skip
        self.table, self.weights, self.design = table, weights, design
        self.result = Encoded(None, np.zeros(p) if design is None else design.means)
        self.full: dict[int, Numbers] = {}  # the terms with a value for every row
        self.indicators: dict[int, Numbers] = {}  # the others, as the rows where they are 1

    def add_terms(self, values: Numbers, terms: Indices) -> None:
        """(n, len(terms)) values, with the means in place of NaN."""
        means = self.result.means
        if self.design is None:
            means[terms] = _present_means(values, self.weights)
        filled = np.where(np.isnan(values), means[terms], values)
        self.full |= dict(zip(terms.tolist(), filled.T, strict=True))

    def add_missing(self, column: Column, term: int, absent: Flags) -> None:
        """`term` follows the column's values."""
        if column.has_indicator:
            self.indicators[term] = rows = np.flatnonzero(absent).astype(np.int32)
            if self.design is None:
                self.result.means[term] = self.shares[rows].sum()
        elif absent.any():
            self.result.missing[column.name] = absent

    def add_parsed(self, column: Column, start: int) -> None:
        """Dates, or numbers that are not in the block."""
        table, name = self.table, column.name
        if column.date_terms:
            days = days_of(table, name, dates.order_for(table.cells(name), column.date_order))
            terms = [dates.term_values(term, days) for term in column.date_terms]
        else:
            terms = [numbers_of(table, name, column.unit)]
            require_no_infinity(table, name, terms[0])
        self.add_terms(np.array(terms).T, start + np.arange(len(terms)))
        self.add_missing(column, start + len(terms), np.isnan(terms[0]))

    def add_block(self, block: Block, found: list[tuple[Column, int]]) -> None:
        """Columns of the block, each with its first term. Complete ones are not copied here."""
        places = np.array([(block.places[one.name], j) for one, j in found], np.intp).reshape(-1, 2)
        is_complete = np.isfinite(block.means[places[:, 0]])
        (sources, terms), (flawed, filled) = places[is_complete].T, places[~is_complete].T
        self.full |= {j: block.dense[:, k] for j, k in zip(terms.tolist(), sources, strict=True)}
        if self.design is None:
            self.result.means[terms] = block.means[sources]
        if len(flawed):
            self.add_terms(block.dense[:, flawed], filled)
        nowhere = np.zeros(len(self.table), bool)
        for column, start in found:
            if column.has_indicator or column.name in block.absent:
                self.add_missing(column, start + 1, block.absent.get(column.name, nowhere))

    @cached_property
    def shares(self) -> Floats:
        weights = np.ones(len(self.table)) if self.weights is None else self.weights
        return weights / (weights.sum() or 1)

    def add_categories(self, column: Column, start: int) -> None:
        own = {level: k for k, level in enumerate(column.parts)}
        places = {level: own.get(level, len(own)) for level in column.levels}
        places |= {label: places[level] for label, level in column.aliases}
        is_lenient = self.design is not None and self.design.ignores_spelling
        codes, labels = codes_of(self.table.cells(column.name), places, is_lenient)
        span, known, result = slice(start, start + len(own)), codes >= 0, self.result
        if self.design is None:
            weights = None if self.weights is None else self.weights[known]
            totals = np.bincount(codes[known], weights, len(own) + 1)
            result.means[span] = totals[:-1] / (totals.sum() or 1)
        if (absent := codes == MISSING_CODE).any():
            result.missing[column.name] = absent
        if labels:
            result.unseen[column.name] = codes == UNSEEN_CODE, labels
        if not known.all():
            result.averaged.append((~known, span))
        order = np.argsort(codes, kind="stable").astype(np.int32)
        ends = np.searchsorted(codes[order], np.arange(len(own) + 1))
        self.indicators |= dict(enumerate(np.split(order, ends)[1:-1], start))

    def assembled(self) -> Any:
        n, p = len(self.table), len(self.result.means)
        entries = n * len(self.full) + sum(map(len, self.indicators.values()))
        if n * p < SPARSE_ENTRIES or entries > SPARSE_SHARE * n * p:
            values = np.zeros((n, p), order="F")
            for j, cells in self.full.items():
                values[:, j] = cells
            for j, rows in self.indicators.items():
                values[rows, j] = 1
            return values
        every = np.arange(n, dtype=np.int32)
        pieces = [self.indicators.get(j, every) for j in range(p)]
        starts = np.cumsum([0, *map(len, pieces)]).astype(np.int32 if entries < 2**31 else np.int64)
        data = np.ones(entries)
        for j, cells in self.full.items():
            data[starts[j] : starts[j + 1]] = cells
        return sparse.csc_array((data, np.concatenate(pieces), starts), shape=(n, p))


def encode(
    table: Table, columns: Sequence[Column], weights: Floats | None = None,
    design: Design | None = None, block: Block | None = None,
) -> Encoded:  # fmt: skip
    """New rows take the means of `design`. Without one, they are those of these rows."""
    if block is None:
        block = Block.of(table, [one.name for one in columns if not one.levels], weights)
    if [one.is_plain and one.name for one in columns] == block.names and not block.flawed:
        return Encoded(block.values, block.means if design is None else design.means)
    starts = starts_of(columns)
    encoder = _Encoder(table, int(starts[-1]), weights, design)
    ready, found = block.places.keys() - (set(block.flawed) - block.absent.keys()), []
    for column, start in zip(columns, starts.tolist(), strict=False):
        if column.levels:
            encoder.add_categories(column, start)
        elif column.name in ready and not column.date_terms:
            found.append((column, start))
        else:
            encoder.add_parsed(column, start)
    encoder.add_block(block, found)
    encoder.result.stored = encoder.assembled()
    return encoder.result
