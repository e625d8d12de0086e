"""The response of a table: numbers, two classes, or times with their events."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from surefit.arrays import Floats, Indices
from surefit.checks import as_numbers
from surefit.design.cells import codes_of, count_levels, is_typed, parse_numbers
from surefit.design.table import Table, as_frame, listed, of_array
from surefit.design.vectors import finite_numbers, located, require_length, require_same_order
from surefit.errors import InputError
from surefit.families import Binomial, Cox, Family, Gaussian


class Response(NamedTuple):
    family: Family
    values: Floats  # (n,), or (n, 2) for Cox; NaN where missing
    names: tuple[str, ...]  # one for each of those columns
    is_named: bool  # they are columns of X
    classes: tuple[Any, ...] = ()  # if `values` are places among labels

    @property
    def columns(self) -> Floats:
        return self.values.reshape(len(self.values), len(self.names))

    def at(self, rows: Indices) -> Any:
        """As `as_outcome` takes it."""
        values = self.values if len(rows) == len(self.values) else self.values[rows]
        return np.array(self.classes)[values.astype(np.intp)] if self.classes else values

    def held_by(self, table: Table, taken: set[str]) -> str | None:
        """A column of the table, outside `taken`, that has the response's name and values."""
        for name, values in zip(self.names, self.columns.T, strict=True):
            if name in table.positions and name not in taken and len(table):
                with suppress(InputError):  # a column that cannot be read so is another one
                    own = _classes(table, name)[0] if self.classes else finite_numbers(table, name)
                    if np.array_equal(values, own, equal_nan=True):
                        return name
        return None


def is_pair_of_names(y: Any) -> bool:
    return isinstance(y, tuple | list) and len(y) == 2 and all(isinstance(one, str) for one in y)


def _is_boolean(table: Table, name: str) -> bool:
    cells = table.column(name)
    if cells.dtype != pl.String:
        return bool(cells.dtype == pl.Boolean)
    distinct = cells.unique().drop_nulls()
    spelled = distinct.str.strip_chars().str.to_lowercase().is_in(["true", "false"])
    numbers, stray = parse_numbers(distinct.filter(~spelled))
    return spelled.any() and not stray.any() and numbers.is_null().all()


def _words(table: Table, name: str) -> tuple[str, ...]:
    """The labels of a column of text. Numbers have none, even with a few stray cells among them."""
    if name in table.numeric or table.column(name).dtype.is_temporal():
        return ()
    levels = pl.Series(list(count_levels(table, name, typed=False)), dtype=pl.String)
    numeric = levels.str.contains(r"\d").sum()
    is_words = len(levels) == 2 or 2 * numeric < len(levels)
    return tuple(levels) if is_words else ()


def family_of_column(table: Table, name: str) -> Family:
    """Binomial for a column of labels or Booleans, and otherwise Gaussian."""
    is_pair = is_typed(table, name, False) and table.column(name).drop_nulls().n_unique() == 2
    return Binomial() if is_pair or _is_boolean(table, name) or _words(table, name) else Gaussian()


def _classes(table: Table, name: str) -> tuple[Floats, tuple[Any, ...]]:
    classes: tuple[Any, ...]
    if classes := _words(table, name):
        codes = codes_of(table, name, classes)[0]
    else:
        numbers = finite_numbers(table, name)
        distinct = np.unique(numbers[~np.isnan(numbers)])
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
        kind = bool if _is_boolean(table, name) else float if (distinct % 1).any() else int
        classes = tuple(map(kind, distinct.tolist()))
    if len(classes) > 2:
        raise InputError(
            f"The response {name!r} has {len(classes):,} classes ({listed(map(repr, classes), 5)}),"
            " but the binomial family needs exactly two. Merge classes. For proportions, give a "
            "row for each trial; for a measurement, give numbers and name no family."
        )
    return codes, classes


def _refusal(table: Table, name: str, values: Floats, row: int, rule: str) -> InputError:
    return InputError(f"Column {name!r} is {values[row]:g} at {table.place(row)}. {rule}.")


def _require_support(table: Table, name: str, values: Floats, family: Family) -> None:
    if (fault := family.fault(values)) is not None:
        raise _refusal(table, name, values, *fault)


def _survival(table: Table, y: Any, family: Family) -> Response:
    if is_pair_of_names(y):
        own, names = table, tuple(map(table.find, y))
    else:
        frame = as_frame(y)
        if frame is None and np.ndim(y) == 2 and np.shape(y)[1] == 2:
            frame = of_array(as_numbers("y", y), ("time", "event"))
        if frame is None or len(frame.names) != 2:
            raise InputError(
                "The cox family needs a time and an event for each row. Give y as two columns or "
                "their two names; in the command, add --event."
            )
        require_length("y", len(frame), len(table))
        require_same_order(table, "y", frame)
        own, names = frame, frame.names
    time, event = (finite_numbers(own, name) for name in names)
    if (time < 0).any():
        raise _refusal(own, names[0], time, int((time < 0).argmax()), "A time cannot be negative")
    _require_support(own, names[1], event, family)
    return Response(family, np.column_stack([time, event]), names, own is table)


def response_of(table: Table, y: Any, family: Family | None) -> Response:
    """With no family named, labels mean binomial, and the names of two columns mean Cox."""
    if y is None:
        raise InputError("y is missing. Give the response's column name, or its values.")
    if (is_pair_of_names(y) and len(table) != 2) if family is None else family.n_columns == 2:
        return _survival(table, y, family or Cox())
    if family is not None and is_pair_of_names(y) and len(table) != 2:
        raise InputError(f"A time and an event belong to the cox family, not to {family.name}.")
    own, name = located(table, "y", y, as_labels=family is None or family.n_classes > 0)
    family = family or family_of_column(own, name)
    if family.n_classes:
        codes, classes = _classes(own, name)
        return Response(family, codes, (name,), own is table, classes)
    values = finite_numbers(own, name)
    _require_support(own, name, values, family)
    return Response(family, values, (name,), own is table)
