"""What comes with a table, one value for each row: by a column's name, or as a series or array."""

from typing import Any

import numpy as np
import polars as pl

from surefit.arrays import Floats, Indices
from surefit.checks import as_numbers
from surefit.design.cells import codes_of, count_levels, is_typed, numbers_of
from surefit.design.encoding import require_no_infinity
from surefit.design.table import Table, of_array, of_series
from surefit.errors import InputError


def require_length(what: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"{what} has {length} values, but X has {rows} rows. Give one for each row."
        )


def require_same_order(table: Table | None, what: str, own: Table) -> None:
    if table is not None and hasattr(table.frame, "index") and hasattr(own.frame, "index"):
        ours, theirs = table.frame.index, own.frame.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
            raise InputError(
                f"{what} has the index of X in another order. Use {what}.loc[X.index], or "
                f"{what}.to_numpy() to match rows by position."
            )


def _of_values(what: str, given: Any, as_labels: bool) -> Table:
    try:
        array = np.asarray(given) if as_labels else None
    except ValueError:  # ragged, which `as_numbers` explains
        array = None
    if array is None or array.dtype.kind not in "biuUO":
        array = as_numbers(what, given)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{what} has shape {array.shape}. Give one value for each row of X.")
    if array.dtype.kind not in "UO":
        return of_array(array.reshape(-1, 1), [what])
    cells = [None if one is None or str(one) in ("nan", "<NA>") else str(one) for one in array.flat]
    return Table(pl.DataFrame([pl.Series(cells, dtype=pl.String)]), (what,))


def located(
    table: Table | None, what: str, given: Any, as_labels: bool = False
) -> tuple[Table, str]:
    """The table that holds `given`, and its name there."""
    if isinstance(given, str):
        if table is None:
            raise InputError(
                f"{what} is the name {given!r}, but X is not a data frame. Give its values."
            )
        return table, table.find(given)
    own = of_series(given, what)
    if own is None:
        own = _of_values(what, given, as_labels)
    require_same_order(table, what, own)
    if table is not None:
        require_length(what, len(own), len(table))
    return own, own.names[0]


def finite_numbers(table: Table, name: str) -> Floats:
    """With NaN for a missing value."""
    values = numbers_of(table, name)
    require_no_infinity(table, name, values)
    return values


def complete_values(table: Table, what: str, given: Any, rows: Indices) -> Floats:
    """Weights or an offset, which each of `rows` must have."""
    own, name = located(table, what, given)
    values = finite_numbers(own, name)
    bad = np.isnan(values[rows]) | ((values[rows] < 0) & (what == "weights"))
    if bad.any():
        row = rows[bad.argmax()]
        fault = "missing" if np.isnan(values[row]) else "negative"
        label = what if name == what else f"{what} (column {name!r})"
        raise InputError(f"{label} is {fault} at {table.place(row)}. Correct it.")
    return values


def stratum_labels(table: Table | None, given: Any, rows: Indices | None = None) -> Any:
    """One for each of `rows`, as text, so that 3 and 3.0 are one stratum."""
    own, name = located(table, "strata", given, as_labels=True)
    own = own if rows is None else own.take(rows)
    levels = tuple(count_levels(own, name, is_typed(own, name, False), is_text=True))
    codes = codes_of(own, name, levels)[0]
    if np.isnan(codes).any():
        where = own.place(int(np.isnan(codes).argmax()))
        raise InputError(f"Column {name!r} has no stratum at {where}. Give it one.")
    return np.array(levels, str)[codes.astype(np.intp)]
