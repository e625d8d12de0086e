"""Read one sheet of a workbook."""

import polars as pl

from surefit.design.table import Table, option, require_distinct
from surefit.errors import InputError, unknown
from surefit.io.layout import column_names, find_header, has_name
from surefit.io.reading import HEAD_LINES, Reading, keys_for, tidied


def _top(sheet: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in sheet.head(HEAD_LINES).rows()]


def read_workbook(data: bytes, file: str, reading: Reading) -> Table:
    """The sheet that is asked for, or the only one with an expected column."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise unknown("sheet", reading.sheet, book.sheet_names)
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([reading.sheet] if reading.sheet else book.sheet_names)
        ]
        tops = {one.name: _top(one.to_polars()) for one in sheets if one.height}
        fitting = [
            name
            for name, top in tops.items()
            if any(has_name(row, reading.expected) for row in top)
        ]
        sheets = [one for one in sheets if one.name in (fitting or tops)] or sheets[:1]
        if len(sheets) > 1:
            raise InputError(
                f"{file} has data on the sheets {', '.join(repr(one.name) for one in sheets)}. "
                f"Choose one, as in {option('sheet', sheets[0].name)}."
            )
        shown = sheets[0].to_polars()
        exact = book.load_sheet(sheets[0].name, header_row=None, skip_rows=0, dtypes="float")
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{file} cannot be read as a workbook: {reason}. Save it again.") from None
    rows = _top(shown)
    header = find_header(rows, reading.expected, file)
    names = column_names(rows[header], [])
    keys, text = keys_for(names), reading.text_keys(names)
    require_distinct([name for name in names if name], file)
    columns = {}
    for key, cells, numbers in zip(keys, shown, exact.to_polars(), strict=True):
        # As text, a fraction is rounded; as a float, a date or a label is lost.
        is_fraction = cells.cast(pl.Float64, strict=False).is_not_null() & (numbers % 1 != 0)
        if key not in text:
            cells = numbers.cast(pl.String).zip_with(is_fraction.fill_null(False), cells)
        columns[key] = cells.slice(header + 1)
    return tidied(pl.DataFrame(columns), names, header, file)
