"""A formula as it is saved: the columns that it derives from a table, and its response's scale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from surefit.additive.tables import Axis
from surefit.arrays import Floats, Indices, Numbers
from surefit.design.cells import numbers_of
from surefit.design.distinct import Cells
from surefit.design.encoding import Column
from surefit.design.expressions import UNARY, Expression
from surefit.design.table import Table, as_frame, of_array, require_distinct
from surefit.errors import InputError

# The transforms of a response that predictions undo.
INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp, "log2": np.exp2, "log10": lambda values: 10.0**values, "log1p": np.expm1,
    "sqrt": lambda values: values.clip(0) ** 2,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class _Derived(Table):
    """Some columns of `source`, and after them those of `frame`, a table of numbers."""

    source: Any = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def index(self) -> Any:
        return self.source.index

    def _holder(self, name: str) -> tuple[Table, str]:
        is_own = name in self.frame.positions
        return (self.frame, name) if is_own else (self.source, self.source.find(name))

    @cached_property
    def numeric(self) -> frozenset[str]:
        holders = zip(self.names, map(self._holder, self.names), strict=True)
        return frozenset(name for name, (table, there) in holders if there in table.numeric)

    def take(self, rows: Indices) -> Self:
        return replace(super().take(rows), source=self.source.take(rows))

    def _rows(self, rows: Indices) -> Any:
        return self.frame.take(rows)

    def is_boolean(self, name: str) -> bool:
        table, there = self._holder(name)
        return table.is_boolean(there)

    def cells(self, name: str) -> Cells:
        table, there = self._holder(name)
        return table.cells(there)

    def block(self, names: Sequence[str]) -> Numbers:
        return np.array([numbers_of(*self._holder(name)) for name in names]).T


def named_columns(X: Any) -> Table:
    if (table := as_frame(X)) is None:
        raise InputError("A formula names columns, so X must be a data frame in memory.")
    return table


def number_behind(expressions: Iterable[Expression]) -> str:
    """The column of numbers that they are all functions of, or "" if they need more."""
    leaves = {
        (part.function, part.column) for one in expressions for part in one.parts() if part.column
    }
    return next(
        (column for function, column in leaves if function == "column" and len(leaves) == 1), ""
    )


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    plain: tuple[str, ...]  # the columns that are predictors as they are
    derived: dict[str, Expression]  # the others, by name
    terms: dict[str, list[str]]  # the names of each term's columns
    categories: tuple[Column, ...] = ()  # those whose levels the expressions test
    transform: str = ""  # of the response
    # For a term whose several columns are functions of one number: values of that, to draw it at.
    grids: dict[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tested = {part.column for part in self._parts() if part.function == "level"}
        if tested - {one.name for one in self.categories} or self.transform not in ("", *INVERSES):
            raise ValueError("a formula has an unknown category or transform")
        for term, grid in self.grids.items():
            Axis((0,), tuple(grid))
            if not (len(grid) and number_behind(self.expressions(term))):
                raise ValueError("a formula's grid is for a term that is a function of one column")

    def expressions(self, term: str) -> list[Expression]:
        """Of a term's columns; none if it is a column as it is."""
        return [self.derived[name] for name in self.terms.get(term, ()) if name in self.derived]

    def on_grid(self, term: str) -> dict[str, Floats]:
        """Each of a term's columns, at its `grids`."""
        table = of_array(self.grids[term][:, None], (number_behind(self.expressions(term)),))
        return {name: self.derived[name].on(table, {}, name) for name in self.terms[term]}

    def _parts(self) -> list[Expression]:
        return [part for one in self.derived.values() for part in one.parts()]

    @property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        return [*dict.fromkeys([*self.plain, *(one.column for one in self._parts() if one.column)])]

    def on(self, table: Table, kept: Iterable[str] = (), **more: Expression) -> Table:
        """The table of its predictors, with some columns `kept` and `more` derived."""
        plain, derived = [*dict.fromkeys([*self.plain, *kept])], self.derived | more
        require_distinct(names := (*plain, *derived), "With the formula's terms, the table")
        categories = {one.name: one for one in self.categories}
        for name in plain:
            table.find(name)
        values = [one.on(table, categories, name) for name, one in derived.items()]
        frame = of_array(np.reshape(values, (len(values), len(table))).T, list(derived))
        return _Derived(frame, names, table.file, table.row_numbers, table.notes, source=table)

    def by_term(self, shares: dict[str, Floats]) -> dict[str, Floats]:
        """From shares by column, their sums by term."""
        owners = {name: term for term, names in self.terms.items() for name in names}
        found: dict[str, Floats] = {}
        for name, values in shares.items():
            term = owners.get(name, name)
            found[term] = found.get(term, 0.0) + values
        return found

    def smearing(self, residuals: Floats, weights: Floats) -> float:
        """What `mean` needs to know of the noise on the transformed scale (Duan 1983): its variance
        for a root, and for a logarithm the shift that turns a median into a mean."""
        if self.transform == "sqrt":
            return float(weights @ residuals**2)
        return float(UNARY[self.transform](weights @ INVERSES[self.transform](residuals)))

    def mean(self, fitted: Floats, smearing: float) -> Floats:
        """On the response's own scale."""
        if self.transform == "sqrt":
            return self.restored(fitted) + smearing
        return self.restored(fitted + smearing)

    def restored(self, values: Floats) -> Floats:
        """Quantiles on the response's own scale."""
        return INVERSES[self.transform](values) if self.transform else values
