"""What the cells of one column say, as numbers or as labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats, Indices
from surefit.design.distinct import Cells
from surefit.design.stamps import CLOCK
from surefit.design.table import Table, option
from surefit.design.text import BLANK, spelling_key
from surefit.errors import InputError

MISSING_CODE, UNSEEN_CODE = -1, -2


def stray_cell(table: Table, name: str, stray: Flags, wanted: str = "a plain number") -> str:
    """A sentence on the first cell whose value is flagged, and how to mend it."""
    cells = table.cells(name)
    rows = np.flatnonzero(cells.by_row(stray, False)).tolist()
    cell = cells.texts[cells.codes[rows[0]]]
    others = f" (as are {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    found = f"Column {name!r} has {cell[:60]!r} at {table.place(rows[0])}"
    advice = "Correct it, or leave the cell empty."
    if table.has_decimal_option and "," in cell and not any(map(str.isalpha, cell)):
        marks = f"{option('decimal', '.')} or {option('decimal', ',')}"
        advice = f"If it is one, {marks} names its decimal mark."
    return f"{found}, which is not {wanted}{others}. {advice}"


def numbers_of(table: Table, name: str, unit: str | None = None) -> Floats:
    """A column that must be numbers, with NaN for missing values. None stands for its own unit."""
    if name in table.numeric:
        values: Any = table.block([name])
        return np.array(values.toarray() if sparse.issparse(values) else values, float)[:, 0]
    cells = table.cells(name)
    if cells.is_temporal:
        raise InputError(f"Column {name!r} holds dates or times. Turn it into numbers first.")
    numbers, stray = cells.numbers(cells.unit if unit is None else unit)
    if stray.any():
        raise InputError(stray_cell(table, name, stray))
    return np.asarray(cells.by_row(numbers, np.nan))


def days_of(table: Table, name: str, order: str) -> Floats:
    """A column that must be dates, in days since 1970, with NaN for missing values."""
    days, stray = table.cells(name).days(order)
    if stray.any():
        wanted = "a time of day" if order == CLOCK else "a date like the others"
        raise InputError(stray_cell(table, name, stray, wanted))
    return np.asarray(table.cells(name).by_row(days, np.nan))


def require_no_infinity(table: Table, name: str, values: Floats) -> None:
    if np.isinf(values).any():
        where = table.place(int(np.isinf(values).argmax()))
        raise InputError(f"Column {name!r} has infinity at {where}. Remove or replace it.")


def count_labels(cells: Cells, is_typed: bool, counts: Floats | None = None) -> dict[str, int]:
    """How often each label occurs, in sorted order. Among typed categories "NA" is a label."""
    labels = [BLANK, *cells.labels(None if is_typed else ())]
    totals = np.bincount(cells.codes + 1, counts, len(labels)).astype(np.int64).tolist()
    found = dict.fromkeys(sorted(labels), 0)
    for label, total in zip(labels, totals, strict=True):
        found[label] += total
    if not found[BLANK]:
        del found[BLANK]
    return found


def declared_order(table: Table, name: str) -> tuple[str, ...]:
    """The labels in the order that the column's type gives them, if it gives one."""
    return () if name in table.numeric else table.cells(name).order


def codes_of(
    cells: Cells, places: Mapping[str, int], is_lenient: bool = False
) -> tuple[Indices, list[str]]:
    """Each row's value in `places`, MISSING_CODE or UNSEEN_CODE; and the unseen labels.

    If `is_lenient`, a new spelling of a known label counts as that label.
    """
    labels, blank = cells.labels(places), places.get(BLANK, MISSING_CODE)
    known = {**places, BLANK: blank}
    if is_lenient and (new := [label for label in labels if label not in known]):
        by_key = {spelling_key(label): place for label, place in places.items()}
        known |= {label: by_key.get(spelling_key(label), UNSEEN_CODE) for label in new}
    codes = [known.get(label, UNSEEN_CODE) for label in labels]
    unseen = [label for label, code in zip(labels, codes, strict=True) if code == UNSEEN_CODE]
    return cells.by_row(np.array(codes, np.int32), blank), unseen
