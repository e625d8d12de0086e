"""Read a table from delimited text, gzip, Parquet or a workbook."""

import csv
import gzip
import io
import string
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from surefit.design.table import Table, option
from surefit.errors import InputError, unknown
from surefit.io.delimited import read_text
from surefit.io.numerals import OTHER_MARK
from surefit.io.reading import Reading
from surefit.io.workbook import read_workbook


def format_of(data: BinaryIO) -> str:
    """By the first bytes: "gzip", "parquet", "workbook" or "text"."""
    start = data.read(6)
    data.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    if start.startswith(b"PAR1") and start[4:5] not in string.printable.encode():  # not a name
        return "parquet"
    return "workbook" if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else "text"


def of_parquet(frame: pl.DataFrame, file: str, before: int = 0) -> Table:
    return Table(frame, tuple(frame.columns), file, np.arange(1, frame.height + 1) + before)


def _read(data: BinaryIO, file: str, reading: Reading) -> Table:
    kind = format_of(data)
    if kind == "gzip":
        return _read(io.BytesIO(gzip.decompress(data.read())), file, reading)
    if kind == "parquet":
        return of_parquet(pl.read_parquet(data), file)
    if kind == "workbook":
        return read_workbook(data.read(), file, reading)
    return replace(read_text(data, file, reading), is_delimited=True)


def _opened(path: str) -> BinaryIO:
    """A stream that can be rewound. A file stays on disk, where polars can map it."""
    if path == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    return open(path, "rb", 0) if Path(path).is_file() else io.BytesIO(Path(path).read_bytes())


@contextmanager
def explained(file: str, reading: Reading) -> Iterator[None]:
    """Check the options, and turn the failures of reading into advice."""
    if reading.decimal not in (None, *OTHER_MARK):
        raise unknown("decimal mark", reading.decimal, OTHER_MARK)
    if reading.separator is not None and len(reading.separator.encode()) != 1:
        raise InputError(f"The separator is {reading.separator!r}; give one ASCII character.")
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{file} is not {reading.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
            f"name its encoding, such as {option('encoding', 'cp1252')} or "
            f"{option('encoding', 'utf-16')}."
        ) from None
    except (pl.exceptions.PolarsError, csv.Error, EOFError, OSError, zlib.error) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{file} is damaged or cut short: {reason}. Export it again.") from None


def read_table(path: str, reading: Reading) -> Table:
    """The file at `path`, or standard input for "-". Its first bytes tell its format."""
    file = "standard input" if path == "-" else Path(path).name
    with _opened(path) as data, explained(file, reading):
        return _read(data, file, reading)
