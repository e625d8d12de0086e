"""The formats other than delimited text, each through its library."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from scipy import sparse

from surefit.design.table import (
    SparseTable,
    Table,
    as_declared,
    default_names,
    of_stored,
    option,
    stored_categories,
)
from surefit.errors import InputError, needing, unknown
from surefit.io.numerals import with_numbers
from surefit.io.reading import HEAD_LINES, Reading, find_header, has_name, keys_for, tidied


def _extra(module: str, file: str) -> Any:
    with needing("formats", f"Reading {file}"):
        return import_module(module)


@contextmanager
def _reading_as(what: str, file: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{file} cannot be read as {what}: {reason}. Save it again.") from None


def _in_file(table: Table, file: str, before: int = 0) -> Table:
    return replace(table, file=file, row_numbers=np.arange(before + 1, before + len(table) + 1))


def read_parquet(data: BinaryIO, file: str, frame: pl.DataFrame, before: int = 0) -> Table:
    """`frame`, which polars read from `data`, with what pandas stored beside it."""
    data.seek(0)
    pandas, arrow = json.loads(pl.read_parquet_metadata(data).get("pandas", "{}")), None
    if names := stored_categories(pandas, frame.columns):
        with suppress(ImportError):  # only Arrow gives the order of the levels
            parquet = import_module("pyarrow.parquet").ParquetFile(data)
            arrow = parquet.read_row_groups(range(min(parquet.num_row_groups, 1)), names)
    return _in_file(of_stored(frame, pandas, arrow), file, before)


def read_feather(data: BinaryIO, file: str, reading: Reading) -> Table:
    with _reading_as("Feather", file, _extra("pyarrow", file).ArrowException):
        arrow = _extra("pyarrow.ipc", file).open_file(data).read_all()
    return _in_file(of_stored(pl.DataFrame(arrow), arrow.schema.pandas_metadata, arrow), file)


def labelled_reader(kind: str) -> Callable[[BinaryIO, str, Reading], Table]:
    """For Stata, SPSS or SAS. A column whose every value has a label is categories."""

    def read(data: BinaryIO, file: str, reading: Reading) -> Table:
        library = _extra("pyreadstat", file)
        with _reading_as(f"a .{kind} file", file, library.ReadstatError, library.PyreadstatError):
            frame, about = getattr(library, f"read_{kind}")(data, output_format="polars")
        for name, labels in about.variable_value_labels.items():
            codes = frame[name].drop_nulls().unique().sort().to_list()
            if codes and set(codes) <= set(labels):
                levels = pl.Series([labels[code] for code in codes])
                cells = frame[name].replace_strict(codes, levels)
                frame = frame.with_columns(as_declared(cells, levels))
        return _in_file(of_stored(frame, None), file)

    return read


def read_libsvm(data: BinaryIO, file: str, reading: Reading) -> Table:
    """The columns are y, and x1, x2 and so on by the file's own indices. It stays sparse."""
    load_svmlight_file = _extra("sklearn.datasets", file).load_svmlight_file
    with _reading_as("libsvm", file, ValueError):
        X, y = load_svmlight_file(data, zero_based=True)
    # A file does not mention columns of zeros, so it has all those that a model expects.
    wanted = [int(one[1:]) for one in reading.expected if one[:1] == "x" and one[1:].isdecimal()]
    X.resize(len(y), max([X.shape[1] - 1, *wanted]) + 1)
    first = 0 if 0 in wanted or X[:, 0].nnz else 1
    values = sparse.csc_array(sparse.hstack([y[:, None], X[:, first:]]))
    return _in_file(SparseTable(values, ("y", *default_names(X.shape[1])[first:])), file)


def _top(sheet: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in sheet.head(HEAD_LINES).rows()]


def _cells(book: Any, sheet: str, kind: str) -> pl.DataFrame:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()
    return pl.DataFrame(cells)


def _sheet(book: Any, file: str, reading: Reading) -> tuple[str, pl.DataFrame]:
    """The one that is asked for, or the only one with an expected column; and its cells as text."""
    if reading.sheet is not None and reading.sheet not in book.sheet_names:
        raise unknown("sheet", reading.sheet, book.sheet_names)
    names = [reading.sheet] if reading.sheet else book.sheet_names
    sheets = {name: _cells(book, name, "string") for name in names}
    filled = [name for name in names if sheets[name].height]
    fitting = [
        name
        for name in filled
        if any(has_name(row, reading.expected) for row in _top(sheets[name]))
    ]
    names = fitting or filled or names[:1]
    if len(names) > 1:
        raise InputError(
            f"{file} has data on the sheets {', '.join(map(repr, names))}. "
            f"Choose one, as in {option('sheet', names[0])}."
        )
    return names[0], sheets[names[0]]


def read_workbook(data: BinaryIO, file: str, reading: Reading) -> Table:
    """Numbers that are stored as text are read as they would be from delimited text."""
    import fastexcel

    with _reading_as("a workbook", file, fastexcel.FastExcelError):
        book = fastexcel.read_excel(data.read())
        sheet, shown = _sheet(book, file, reading)
        exact, truths = (_cells(book, sheet, kind) for kind in ("float", "boolean"))
    top, names = find_header(_top(shown), reading, file)
    text, written, stored = reading.text_keys(names), {}, {}
    for key, *views in zip(keys_for(names), shown, exact, truths, strict=True):
        cells, numbers, truth = (view.slice(top) for view in views)
        # Text has no truth value. As text, a fraction is rounded; as a float, a date is lost.
        is_number = truth.is_not_null() & cells.cast(pl.Float64, strict=False).is_not_null()
        is_fraction = is_number & (numbers % 1 != 0).fill_null(False) & (key not in text)
        written[key] = cells.set(is_number, None)
        stored[key] = numbers.cast(pl.String).zip_with(is_fraction, cells).set(~is_number, None)
    respelled = with_numbers(pl.DataFrame(written), names, text, reading.decimal, False, file)
    columns = [
        one if stored[one.name].is_null().all() else one.cast(pl.String).fill_null(stored[one.name])
        for one in respelled
    ]
    return tidied(pl.DataFrame(columns), names, top, file)
