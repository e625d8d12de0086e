"""Read delimited text, by the fastest means that its cells allow."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from surefit.arrays import Flags
from surefit.design.table import Table
from surefit.design.text import CODE
from surefit.errors import InputError
from surefit.io.numerals import GROUPED, marks_shown, with_numbers
from surefit.io.reading import (
    HEAD_CHARACTERS,
    HEAD_LINES,
    LEAST_HEAD_LINES,
    WHOLE,
    Reading,
    Stretch,
    find_header,
    has_name,
    keys_for,
    tidied,
)

SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur within numbers and names
ALIGNED = " "  # as a separator: any run of spaces and tabs
LONGEST_CELL = 2**31 - 1


def split(lines: Iterable[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows of cells, and how many lines have passed after each."""
    if separator == ALIGNED:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(LONGEST_CELL)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    return rows, ends


def _find_separator(lines: Sequence[str], expected: Collection[str]) -> str:
    """The one that cuts the most rows into the same number of cells. Spaces also occur within
    cells, so they count only if the others leave the header unread, or the rows ragged at tabs."""

    def agreement(separator: str) -> int:
        if separator != ALIGNED and not any(separator in line for line in lines):
            return 0
        widths = Counter(len(row) for row in split(lines, separator)[0] if len(row) > 1)
        return max(widths.values(), default=0)

    scores = {separator: agreement(separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    has_tabs = best == "\t" and scores[best] > 0
    if scores[best] == len(lines) or agreement(ALIGNED) <= scores[best]:
        return best
    is_read = not has_tabs and any(has_name(row, expected) for row in split(lines, best)[0])
    return best if is_read else ALIGNED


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
    data: BinaryIO, separator: str, skip: int, schema: dict[str, type[pl.DataType]]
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


def _in_one_pass(
    parse: Callable[[dict[str, type[pl.DataType]]], pl.DataFrame | None], body: list[list[str]],
    keys: list[str], text: set[str], doubts_points: bool,
) -> pl.DataFrame | None:  # fmt: skip
    """With the types of the first rows, if those spell their numbers as programs do."""
    rows = [row for row in body if len(row) == len(keys)]
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    is_text = cells.cast(pl.Float64, strict=False).is_null() & ~cells.is_in(["", "NA"])
    if not rows or cells.filter(is_text).str.contains(GROUPED).any():
        return None
    if doubts_points and not marks_shown(cells)["."]:
        return None
    has_text = np.asarray(is_text.to_numpy().reshape(len(rows), -1).any(axis=0))
    labels = {*text, *compress(keys, has_text)}
    codes = [key for key in compress(keys, _may_be_codes(cells, len(rows))) if key not in labels]
    frame = parse(
        dict.fromkeys(keys, pl.Float64) | dict.fromkeys({*labels, *codes} & {*keys}, pl.String)
    )
    if frame is None or not codes:
        return frame
    are_plain = frame.select(pl.col(codes).str.contains(r"^([1-9]\d*|NA)$").all()).row(0)
    numbers = list(compress(codes, are_plain))
    return frame.with_columns(pl.col(numbers).cast(pl.Float64, strict=False)) if numbers else frame


def _may_be_codes(cells: pl.Series, rows: int) -> Flags:
    """The columns with a leading zero, or digits of one width that may have it further down."""
    widths = (cells.str.len_bytes() * cells.str.contains(r"^\d+$")).to_numpy().reshape(rows, -1)
    is_blank = cells.is_in(["", "NA"]).to_numpy().reshape(rows, -1)
    is_even = ((widths == widths.max(axis=0)) | is_blank).all(axis=0) & (widths.max(axis=0) > 1)
    has_zero = cells.str.contains(CODE).to_numpy().reshape(rows, -1).any(axis=0)
    return np.asarray(is_even | has_zero)


def _as_cells(
    lines: Iterator[str], separator: str, top: int, before: int, keys: list[str], file: str
) -> pl.DataFrame:
    """Every cell as text, by a parser that is slower but can say where a row goes wrong."""
    rows = split(chain(lines, ["\n"]), separator)[0]
    if rows[-1]:  # an open quote has swallowed even the blank line that was added
        raise InputError(f"Row {len(rows) + before} of {file} opens a quote and does not close it.")
    rows = rows[top:-1]
    width = len(keys)
    for number, row in enumerate(rows, top + before + 1):
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Row {number} of {file} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around a cell that contains {separator!r}."
            )
        if separator == ALIGNED and 0 < len(row) < width:
            raise InputError(
                f"Row {number} of {file} has {len(row)} cells, but the header has {width}. Between "
                "spaces, write NA for a missing value, and quote text that has a space."
            )
    cells = [cell for row in rows for cell in (row + [""] * (width - len(row)))[:width]]
    flat = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame({key: flat.gather_every(width, j) for j, key in enumerate(keys)})


class Layout(NamedTuple):
    """What the top of a file says of all of it."""

    separator: str
    top: int  # rows before the data
    names: list[str]
    top_text: str
    mark: str | None  # the decimal mark, if the first rows show just one


def _top_rows(
    lines: list[str], file: str, reading: Reading
) -> tuple[str, list[list[str]], list[int]]:
    """The separator, the rows, and how many lines come before each row and after the last."""
    if any("\0" in line for line in lines):
        raise UnicodeError(f"{file} has null bytes")
    separator = reading.separator or _find_separator(lines, reading.expected)
    rows, ends = split(lines, separator)
    return separator, rows, [0, *ends]


def find_layout(data: BinaryIO, file: str, reading: Reading) -> Layout:
    lines = _head(data, reading.encoding)
    separator, rows, starts = _top_rows(lines, file, reading)
    top, names = find_header(rows, reading, file)
    text = reading.text_keys(names)
    cells = [cell.strip() for row in rows[top:] for j, cell in enumerate(row) if str(j) not in text]
    shown = [
        mark for mark, count in marks_shown(pl.Series(cells, dtype=pl.String)).items() if count
    ]
    mark = shown[0] if len(shown) == 1 else None
    return Layout(separator, top, names, "".join(lines[: starts[top]]), mark)


def read_text(
    data: BinaryIO, file: str, reading: Reading, layout: Layout | None = None,
    stretch: Stretch = WHOLE,
) -> Table:  # fmt: skip
    """A whole file; or, given its layout, its top followed by one stretch of its rows."""
    lines = _head(data, reading.encoding)
    separator, rows, starts = _top_rows(lines, file, reading)
    top, names = (layout.top, layout.names) if layout else find_header(rows, reading, file)
    keys, text = keys_for(names), reading.text_keys(names)
    is_whole = stretch == WHOLE
    decimal = reading.decimal or (layout.mark if layout and not is_whole else None)
    doubts_points = separator == ";"  # semicolons come from places where the comma is decimal
    is_usual = reading.encoding == Reading.encoding and not any(
        line.endswith("\r") or f'{separator} "' in line for line in lines
    )
    cells = None
    if is_usual and separator != ALIGNED and rows[top:]:
        parse = partial(_parse, data, separator, starts[top])
        if decimal != ",":
            plain = _in_one_pass(parse, rows[top:], keys, text, doubts_points)
            if plain is not None:
                return tidied(plain, names, top, file, stretch)
        cells = parse(dict.fromkeys(keys, pl.String))
    if cells is None:
        with _lines(data, reading.encoding) as stream:
            cells = _as_cells(stream, separator, top, stretch.before, keys, file)
    frame = with_numbers(cells, names, text, decimal, doubts_points, file, is_whole)
    return tidied(frame, names, top, file, stretch)
