"""Read a table from a file, whose first bytes tell its format."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from surefit.design.table import Table, listed, option
from surefit.errors import InputError, unknown
from surefit.io import formats
from surefit.io.delimited import read_text
from surefit.io.numerals import OTHER_MARK
from surefit.io.reading import Reading

SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "workbook": rb"\xd0\xcf\x11\xe0|PK\x03\x04[\s\S]{26}(\[Content_|_rels/|docProps/|xl/|mimet)",
    "zip": rb"PK\x03\x04",
    "parquet": rb"PAR1[^\s -~]",  # not a column's name
    "feather": rb"ARROW1\x00|FEA1[^\s -~]",
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81",
    "libsvm": rb"(#.*\n)*([-+.\deE]+ *\r?\n)*[-+.\deE]+( +qid:\d+)? +\d+:[-+.\d]",
    "R data": rb"RD[XA][23]\n|X\n\x00\x00",
    "HDF5": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format 3",
    "JSON": rb'\[\s*\{|\{\s*"',
    "compressed by zstd": rb"\x28\xb5\x2f\xfd",
    "compressed by 7-Zip": rb"7z\xbc\xaf",
    "a tar archive": rb"[\s\S]{257}ustar[\x00 ]",
}
READERS: dict[str, Callable[[BinaryIO, str, Reading], Table]] = {
    "text": read_text,
    "workbook": formats.read_workbook,
    "parquet": lambda data, file, _: formats.read_parquet(data, file, pl.read_parquet(data)),
    "feather": formats.read_feather,
    "libsvm": formats.read_libsvm,
    **{kind: formats.labelled_reader(kind) for kind in ("dta", "sav", "sas7bdat")},
}
DAMAGE = (
    pl.exceptions.PolarsError, csv.Error, EOFError, OSError, zlib.error, lzma.LZMAError,
    zipfile.BadZipFile,
)  # fmt: skip


def format_of(data: BinaryIO) -> str:
    """A key of SIGNATURES, or "text"."""
    start = data.read(512)
    data.seek(0)
    return next((kind for kind, mark in SIGNATURES.items() if re.match(mark, start)), "text")


def _only_member(raw: BinaryIO) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [one for one in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", one)]
    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:  # the bit of a password
        raise InputError(
            f"The zip archive holds {listed(map(repr, names)) or 'nothing'}, not one open file. "
            "Unpack it, and give the file or folder of data."
        )
    return archive.open(names[0])


PACKED: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open, "zip": _only_member,
}  # fmt: skip


@contextmanager
def unpacked(raw: BinaryIO) -> Iterator[BinaryIO]:
    """The contents of a compressed file, and any other file as it is."""
    kind = format_of(raw)
    with PACKED[kind](raw) if kind in PACKED else nullcontext(raw) as data:
        yield data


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
    except DAMAGE as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{file} is damaged or cut short: {reason}. Export it again.") from None


def read_table(path: str, reading: Reading) -> Table:
    """The file at `path`, or standard input for "-"."""
    file = "standard input" if path == "-" else Path(path).name
    with _opened(path) as raw, explained(file, reading), unpacked(raw) as contents:
        data = raw if contents is raw else io.BytesIO(contents.read())
        kind = format_of(data)
        if kind not in READERS:
            raise InputError(
                f"{file} is {kind}, which surefit does not read. Open it with the program that "
                "wrote it and save the table as CSV or Parquet, or pass it to surefit.fit as a "
                "data frame."
            )
        return READERS[kind](data, file, reading)
