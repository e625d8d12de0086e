"""What reading text and reading a workbook share: the options, and the last tidying."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from surefit.design.table import Table, counted
from surefit.errors import InputError

# The layout is judged from the top of the file: this many lines, or fewer if they are very long.
HEAD_LINES, LEAST_HEAD_LINES, HEAD_CHARACTERS = 100, 12, 200_000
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

    def text_keys(self, names: Sequence[str]) -> set[str]:
        wanted = {name.strip().casefold() for name in self.text}
        keys = zip(keys_for(names), names, strict=True)
        return {key for key, name in keys if name.casefold() in wanted}


def keys_for(names: Sequence[str]) -> list[str]:
    """Stand-ins for polars, which needs names to differ and takes some for patterns."""
    return [str(j) for j in range(len(names))]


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
    frame: pl.DataFrame, names: list[str], header: int, file: str, stretch: Stretch = WHOLE
) -> Table:
    """Without blank rows and blank unnamed columns. `header` counts the rows above the header."""
    notes = [f"Skipped {counted(header, 'row')} above the header."] if header else []
    for j, key in enumerate(keys_for(names)):
        if not names[j] and _is_blank(frame[key]).all():
            frame = frame.drop(key)
        elif not names[j] and j:
            raise InputError(f"Column {j + 1} of {file} has values but no name. Give it one.")
    blank = np.ones(frame.height, bool)
    for column in sorted(frame.get_columns(), key=lambda one: one.dtype == pl.String):
        if blank.any():
            blank &= _is_blank(column).to_numpy()
    numbers = np.flatnonzero(~blank) + header + stretch.before + 2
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
    return Table(frame, kept, file, numbers, tuple(notes))
