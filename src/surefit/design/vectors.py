"""What comes with a table, one value for each row or column: by name, or as a series or array."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_numbers
from surefit.design import stamps
from surefit.design.cells import (
    codes_of,
    count_labels,
    days_of,
    declared_order,
    numbers_of,
    require_no_infinity,
)
from surefit.design.profile import DATES, profile_of
from surefit.design.table import Table, of_array, of_series, option
from surefit.design.text import BLANK
from surefit.errors import InputError, unknown


def require_length(what: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"{what} has {length} values, but X has {rows} rows. Give one for each row."
        )


def matching_rows(what: str, ours: Any, theirs: Any) -> Indices | None:
    """For each label of X's index, its row in another's. None if the rows go by position: the
    indexes are the same, or have nothing in common."""
    if ours is None or theirs is None or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return None
    shared = ours.isin(theirs)
    if not shared.any():
        return None
    if not (shared.all() and ours.is_unique and theirs.is_unique):
        fault = "only overlap" if not shared.all() else "differ, and repeat labels"
        raise InputError(
            f"The indexes of X and {what} {fault}, so their rows cannot be matched. Give both the "
            f"same index, or use {what}.to_numpy() to match rows by position."
        )
    return np.asarray(theirs.get_indexer(ours))


def aligned(table: Table | None, what: str, own: Table) -> Table:
    """`own`, with its rows in the order of the table's."""
    if table is None:
        return own
    require_length(what, len(own), len(table))
    rows = matching_rows(what, table.index, own.index)
    return own if rows is None else own.take(rows)


def _of_values(what: str, given: Any, as_labels: bool) -> Table:
    if np.ma.is_masked(given) and as_labels and given.dtype.kind in "bUO":
        given = np.where(given.mask, np.array(None), given.data.astype(object))
    try:
        array = np.asarray(given) if as_labels and not np.ma.is_masked(given) else None
    except ValueError:  # ragged, which `as_numbers` explains
        array = None
    if array is None or array.dtype.kind not in "biuUOM":
        array = as_numbers(what, given)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{what} has shape {array.shape}. Give one value for each row of X.")
    if array.dtype.kind == "M":
        return of_array(array.reshape(-1, 1).astype("datetime64[ms]"), [what])
    if array.dtype.kind not in "UO":
        return of_array(array.reshape(-1, 1), [what])
    absent = ("None", "nan", "<NA>", "NaT") if array.dtype.kind == "O" else ("nan",)
    cells = [one if isinstance(one, str) or str(one) not in absent else None for one in array.flat]
    text = [None if one is None or one == "nan" else str(one) for one in cells]
    return of_array(np.array(text, object).reshape(-1, 1), [what])


def located(
    table: Table | None, what: str, given: Any, as_labels: bool = False
) -> tuple[Table, str]:
    """The table that holds `given`, row for row with X, and its name there."""
    if isinstance(given, str):
        if table is None or not table.names:
            raise InputError(
                f"{what} is the name {given!r}, but X is not a data frame. Give its values."
            )
        return table, table.find(given)
    own = of_series(given, what)
    if own is None:
        own = _of_values(what, given, as_labels)
    return aligned(table, what, own), own.names[0]


def finite_numbers(table: Table, name: str) -> Floats:
    """With NaN for a missing value."""
    values = numbers_of(table, name)
    require_no_infinity(table, name, values)
    return values


def complete_values(table: Table, what: str, given: Any, rows: Indices) -> Floats:
    """Numbers for all rows, which each of `rows` must have. Only an offset may be negative."""
    if what in ("trials", "exposure") and isinstance(given, Real):
        given = np.full(len(table), given)
    own, name = located(table, what, given)
    values = finite_numbers(own, name)
    some = values[rows]
    faults = {"missing": np.isnan(some), "negative": (some < 0) & (what != "offset")}
    if what in ("counts", "trials"):
        faults["not a whole number"] = some % 1 > 0
    for fault, flags in faults.items():
        if flags.any():
            label = what if name == what else f"{what} (column {name!r})"
            raise InputError(
                f"{label} is {fault} at {table.place(rows[flags.argmax()])}. Correct it."
            )
    return values


GROUPS = {"strata": "stratum", "clusters": "cluster", "folds": "fold label"}


def groups_of(
    table: Table | None, what: str, given: Any, rows: Indices | None = None
) -> tuple[list[str], Indices]:
    """Labels as text, so that 3 and 3.0 are one group; and the place of each of `rows` among them.

    `what` is in GROUPS.
    """
    own, name = located(table, what, given, as_labels=True)
    own = own if rows is None else own.take(rows)
    cells = own.cells(name)
    levels = [label for label in count_labels(cells, cells.is_typed) if label != BLANK]
    codes = codes_of(cells, {label: k for k, label in enumerate(levels)})[0]
    if (codes < 0).any():
        where = own.place(int((codes < 0).argmax()))
        raise InputError(f"Column {name!r} has no {GROUPS[what]} at {where}. Give it one.")
    return levels, codes


def stratum_labels(table: Table | None, given: Any, rows: Indices | None = None) -> Any:
    levels, codes = groups_of(table, "strata", given, rows)
    return np.array(levels, str)[codes]


def times_of(table: Table, given: Any, rows: Indices, date_order: str | None) -> Floats:
    """Each of `rows` in time: from numbers, dates, or categories with a declared order."""
    own, name = located(table, "ordered_by", given, as_labels=True)
    own = own.take(rows)
    profile, order = profile_of(own, name, date_order=date_order), declared_order(own, name)
    if profile.missing:
        raise InputError(f"ordered_by is missing at {profile.first_missing}. Correct it.")
    if order:
        places = {label: k for k, label in enumerate(order)}
        return codes_of(own.cells(name), places)[0].astype(float)
    if profile.kind != DATES:
        return finite_numbers(own, name)
    if profile.doubt:
        orders = " or ".join(option("date_order", one) for one in stamps.DATE_ORDERS)
        raise InputError(f"{profile.doubt}. Say whether the day comes first: {orders}.")
    return days_of(own, name, profile.notation)


def are_labels(folds: Any) -> bool:
    """Whether folds are a label for each row, or a column of them."""
    if isinstance(folds, list | tuple):
        return not (folds and np.iterable(folds[0]) and not isinstance(folds[0], str))
    return isinstance(folds, str) or np.ndim(folds) == 1 or of_series(folds, "") is not None


def folds_of(table: Table, folds: Any, rows: Indices) -> Any:
    """Folds that are given for the table's rows, for `rows`."""
    if hasattr(folds, "test_fold"):  # a splitter that knows the rows
        folds = folds.split()
    if not np.iterable(folds):
        return folds
    if not hasattr(folds, "__len__"):
        folds = list(folds)
    if are_labels(folds):
        return groups_of(table, "folds", folds, rows)[1]
    if np.array_equal(rows, every := np.arange(len(table))):
        return folds
    return [[np.flatnonzero(np.isin(rows, every[part])) for part in pair] for pair in folds]


def by_name(what: str, values: Any, names: Sequence[str], terms: Sequence[str] = ()) -> Any:
    """A dict from a mapping, a labelled series, or one value for each of `names`. Integer labels
    that are no names are positions."""
    header, is_series = Table(None, tuple(names)), nw.dependencies.is_pandas_series(values)
    if (
        is_series
        and values.index.inferred_type == "integer"
        and not all(map(header.match, values.index))
    ):
        is_series = sorted(values.index) != list(range(len(values)))
        values = values.sort_index()
    if not (is_series or isinstance(values, Mapping)):
        if len(values) != len(names):
            raise InputError(
                f"{what} has {len(values)} values, but X has {len(names)} predictor columns. Give "
                "one for each, or a dict by name."
            )
        return dict(zip(names, values, strict=True))
    named = {header.match(name) or str(name): value for name, value in values.items()}
    for name in named.keys() - {*names, *terms}:
        raise unknown(f"predictor in {what}:", name, names)
    return named


def by_label(what: str, values: Any, default: float, names: Sequence[str] | None) -> Any:
    """For an array X, whose columns had `names` or had none: labelled values in their order."""
    is_series = nw.dependencies.is_pandas_series(values)
    if not (is_series or isinstance(values, Mapping)):
        return values
    if names is None:
        if not is_series:
            raise InputError(
                f"{what} can go by name only on a data frame. Give a list, in the order of the "
                "columns."
            )
        is_permuted = sorted(map(str, values.index)) == sorted(map(str, range(len(values))))
        return values.sort_index() if is_permuted else values
    named = by_name(what, values, names)
    return [named.get(name, default) for name in names]
