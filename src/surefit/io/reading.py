"""Where the table sits among rows of cells: its header, its names, and the rows that are data."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from surefit.design.table import Table, counted, default_names, option, require_distinct
from surefit.errors import InputError

# The layout is judged from the top of the file: this many lines, or fewer if they are very long.
HEAD_LINES, LEAST_HEAD_LINES, HEAD_CHARACTERS = 100, 12, 200_000
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    """What is known of a file before it is read."""

    expected: Collection[str] = ()  # column names by which to know the header
    text: Collection[str] = ()  # columns to keep as written, even if they look like numbers
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    has_header: bool = True

    def text_keys(self, names: Sequence[str]) -> set[str]:
        wanted = {name.strip().casefold() for name in self.text}
        keys = zip(keys_for(names), names, strict=True)
        return {key for key, name in keys if name.casefold() in wanted}


def keys_for(names: Sequence[str]) -> list[str]:
    """Stand-ins for polars, which needs names to differ and takes some for patterns."""
    return [str(j) for j in range(len(names))]


def has_name(row: Sequence[str], names: Collection[str]) -> bool:
    cells = {cell.strip().casefold() for cell in row}
    return any(name.strip().casefold() in cells for name in names)


def _is_data(row: Sequence[str], body: Sequence[Sequence[str]], is_expected: bool) -> bool:
    """Whether a row has a number above every column of numbers, as no row of names has. A row with
    an expected name may be `country, 2019, 2020`, so its words must also recur below."""
    words = [j for j, cell in enumerate(row) if cell.strip() and not NUMBER.fullmatch(cell.strip())]
    if not any(NUMBER.fullmatch(cell.strip()) for cell in row):
        return False
    recurs = False
    for j in words:
        below = [one[j].strip() for one in body if len(one) > j and one[j].strip()]
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in below) > len(below):
            return False
        recurs |= row[j].strip() in below
    return recurs or not is_expected


def find_header(
    rows: Sequence[Sequence[str]], reading: Reading, file: str
) -> tuple[int, list[str]]:
    """How many rows come before the data, and a name for each column: "" where it has none.

    The header is the first row that spans the table and holds an expected name, or else just spans
    it.
    """
    counts = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(counts):
        raise InputError(f"{file} is empty. It needs a header row of column names, and data.")
    if not reading.has_header:
        return 0, list(default_names(max(map(len, rows))))
    spanning = [i for i, count in enumerate(counts) if 2 * count > max(counts)]
    named = next((i for i in spanning if has_name(rows[i], reading.expected)), None)
    header = spanning[0] if named is None else named
    if _is_data(rows[header], rows[header + 1 :], named is not None):
        raise InputError(
            f"{file} has no header: row {header + 1} holds numbers. Add a row of column names, or "
            f"use {option('header', False)}, which names the columns x0, x1 and so on."
        )
    names = _column_names(rows[header], rows[header + 1 :])
    require_distinct([name for name in names if name], file)
    return header + 1, names


def _column_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    names = [cell.strip() for cell in header]
    rows = [row for row in body if len(row) > 1]
    if rows and all(len(row) == len(names) + 1 for row in rows):
        if not any(row[-1].strip() for row in rows):
            return [*names, ""]
        if len(names) > 1:  # R's write.table gives the row names no header cell
            return ["", *names]
    return names


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_chars().fill_null("") == ""
    return column.is_null()


class Stretch(NamedTuple):
    """Where some rows lie in the body of a file."""

    before: int = 0  # rows between the header and them
    is_last: bool = True


WHOLE = Stretch()


def tidied(
    frame: pl.DataFrame, names: list[str], top: int, file: str, stretch: Stretch = WHOLE
) -> Table:
    """Without blank rows and blank unnamed columns. `top` counts the rows before the data."""
    notes = [f"Skipped {counted(top - 1, 'row')} above the header."] if top > 1 else []
    for j, key in enumerate(keys_for(names)):
        if not names[j] and _is_blank(frame[key]).all():
            frame = frame.drop(key)
        elif not names[j] and j:
            raise InputError(f"Column {j + 1} of {file} has values but no name. Give it one.")
    blank = np.ones(frame.height, bool)
    for column in sorted(frame.get_columns(), key=lambda one: one.dtype == pl.String):
        if blank.any():
            blank &= _is_blank(column).to_numpy()
    numbers = np.flatnonzero(~blank) + top + stretch.before + 1
    if not len(numbers) and stretch == WHOLE:
        raise InputError(f"{file} has a header but no rows of data.")
    frame = frame.filter(~blank) if blank.any() else frame
    first = frame.to_series(0)
    ends_file = stretch.is_last and len(first)
    if ends_file and TOTAL.fullmatch(str(first[-1]).strip()) and (first == first[-1]).sum() == 1:
        raise InputError(
            f"Row {numbers[-1]} of {file} starts with {first[-1]!r}, and looks like a summary of "
            "the rows above it. Remove it, or rename it if it is data."
        )
    kept = tuple(names[int(key)] for key in frame.columns)
    return Table(frame, kept, file, numbers, tuple(notes), has_decimal_option=True)
