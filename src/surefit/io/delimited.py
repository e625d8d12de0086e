"""Read delimited text, by the fastest means that its cells allow."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from surefit.design.table import Table, require_distinct
from surefit.errors import InputError
from surefit.io.layout import column_names, find_header, find_separator, split
from surefit.io.numerals import SPACES, marks_shown, with_numbers
from surefit.io.reading import (
    HEAD_CHARACTERS,
    HEAD_LINES,
    LEAST_HEAD_LINES,
    WHOLE,
    Reading,
    Stretch,
    keys_for,
    tidied,
)


@contextmanager
def _lines(data: BinaryIO, encoding: str) -> Iterator[Iterator[str]]:
    """The text, after which `data` is back at its start."""
    stream = io.TextIOWrapper(data, encoding, newline="")
    try:
        yield stream
    finally:
        stream.detach().seek(0)


def _head(data: BinaryIO, encoding: str) -> list[str]:
    lines: list[str] = []
    size = 0
    with _lines(data, encoding) as stream:
        for line in stream:
            lines.append(line)
            size += len(line)
            if len(lines) >= (HEAD_LINES if size < HEAD_CHARACTERS else LEAST_HEAD_LINES):
                break
    return lines


def _parse(
    data: BinaryIO, schema: dict[str, type[pl.DataType]], separator: str, skip: int
) -> pl.DataFrame | None:
    """By polars, or None if some row does not fit the schema."""
    nulls = {key: "NA" for key, kind in schema.items() if kind == pl.Float64}
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=skip,
            schema=schema,
            null_values=nulls or None,
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        data.seek(0)
        return None


def _plain_schema(
    body: list[list[str]], keys: list[str], text: set[str], doubts_points: bool
) -> dict[str, type[pl.DataType]] | None:
    """Types for one fast pass, if the first rows spell their numbers as programs do."""
    rows = [row for row in body if len(row) == len(keys)]
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    is_text = cells.cast(pl.Float64, strict=False).is_null() & ~cells.is_in(["", "NA"])
    if not rows or cells.filter(is_text).str.contains(rf"^[-+\d.]*\d[,{SPACES}]\d").any():
        return None
    if doubts_points and not marks_shown(cells)["."]:
        return None
    has_text = np.asarray(is_text.to_numpy().reshape(len(rows), -1).any(axis=0))
    return {
        key: pl.String if flag or key in text else pl.Float64
        for key, flag in zip(keys, has_text, strict=True)
    }


def _as_cells(
    lines: Iterator[str], separator: str, header: int, before: int, keys: list[str], file: str
) -> pl.DataFrame:
    """Every cell as text, by a parser that is slower but can say where a row goes wrong."""
    rows = split(chain(lines, ["\n"]), separator)[0]
    if rows[-1]:  # an open quote has swallowed even the blank line that was added
        raise InputError(f"Row {len(rows) + before} of {file} opens a quote and does not close it.")
    rows = rows[header + 1 : -1]
    width = len(keys)
    for number, row in enumerate(rows, header + before + 2):
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Row {number} of {file} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around a cell that contains {separator!r}."
            )
    cells = [cell for row in rows for cell in (row + [""] * (width - len(row)))[:width]]
    flat = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame({key: flat.gather_every(width, j) for j, key in enumerate(keys)})


class Layout(NamedTuple):
    """What the top of a file says of all of it."""

    separator: str
    header: int  # rows above the header
    names: list[str]
    top: str  # the text down to the end of the header
    mark: str | None  # the decimal mark, if these rows show just one


def _top_rows(
    lines: list[str], file: str, reading: Reading
) -> tuple[str, list[list[str]], list[int]]:
    if any("\0" in line for line in lines):
        raise UnicodeError(f"{file} has null bytes")
    separator = reading.separator or find_separator(lines)
    return separator, *split(lines, separator)


def _header(rows: list[list[str]], file: str, reading: Reading) -> tuple[int, list[str]]:
    header = find_header(rows, reading.expected, file)
    names = column_names(rows[header], rows[header + 1 :])
    require_distinct([name for name in names if name], file)
    return header, names


def find_layout(data: BinaryIO, file: str, reading: Reading) -> Layout:
    lines = _head(data, reading.encoding)
    separator, rows, ends = _top_rows(lines, file, reading)
    header, names = _header(rows, file, reading)
    text = reading.text_keys(names)
    cells = [
        cell.strip()
        for row in rows[header + 1 :]
        for j, cell in enumerate(row)
        if str(j) not in text
    ]
    shown = [
        mark for mark, count in marks_shown(pl.Series(cells, dtype=pl.String)).items() if count
    ]
    mark = shown[0] if len(shown) == 1 else None
    return Layout(separator, header, names, "".join(lines[: ends[header]]), mark)


def read_text(
    data: BinaryIO, file: str, reading: Reading, layout: Layout | None = None,
    stretch: Stretch = WHOLE,
) -> Table:  # fmt: skip
    """A whole file; or, given its layout, its top followed by one stretch of its rows."""
    lines = _head(data, reading.encoding)
    separator, rows, ends = _top_rows(lines, file, reading)
    header, names = (layout.header, layout.names) if layout else _header(rows, file, reading)
    keys, text = keys_for(names), reading.text_keys(names)
    is_whole = stretch == WHOLE
    decimal = reading.decimal or (layout.mark if layout and not is_whole else None)
    doubts_points = separator == ";"  # semicolons come from places where the comma is decimal
    is_usual = reading.encoding == Reading.encoding and not any(
        line.endswith("\r") or f'{separator} "' in line for line in lines
    )
    cells = None
    if is_usual:
        schema = _plain_schema(rows[header + 1 :], keys, text, doubts_points)
        if schema and decimal != ",":
            plain = _parse(data, schema, separator, ends[header])
            if plain is not None:
                return tidied(plain, names, header, file, stretch)
        cells = _parse(data, dict.fromkeys(keys, pl.String), separator, ends[header])
    if cells is None:
        with _lines(data, reading.encoding) as stream:
            cells = _as_cells(stream, separator, header, stretch.before, keys, file)
    frame = with_numbers(cells, names, text, decimal, doubts_points, file, is_whole)
    return tidied(frame, names, header, file, stretch)
