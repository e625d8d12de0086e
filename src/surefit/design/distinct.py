"""A column as its different values, and each row's place among them.

Text is read once for each value, in Python. polars only holds the values and casts them: its other
operations start a pool of threads, which a forked child would wait on for ever.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from surefit.arrays import Flags, Floats
from surefit.design.stamps import CLOCK, YEAR_FIRST, Stamps
from surefit.design.text import BLANK, NO_CATEGORY, label_of, parse_numbers, unit_of


class NestedError(Exception):
    """The cells are lists, records or bytes."""


@dataclass(frozen=True, eq=False)
class Cells:
    values: pl.Series  # those that occur, but for missing ones
    codes: NDArray[np.int32]  # (n,) places among them; -1 for a missing value
    is_typed: bool = False  # stored as categories, among which "NA" is a label
    declared: Sequence[str] = ()  # all the categories, if their type gives them an order
    local: pl.Series | None = None  # the values on their local clock, if they have a time zone

    def by_row(self, of_values: Any, missing: Any) -> Any:
        """From an array with an entry for each value, one with an entry for each row."""
        return np.append(of_values, np.array(missing, of_values.dtype))[self.codes]

    def to_list(self) -> list[Any]:
        values = [*self.values.to_list(), None]
        return [values[code] for code in self.codes.tolist()]

    @cached_property
    def texts(self) -> list[str]:
        values = self.values.cast(pl.Int64) if self.values.dtype == pl.Duration else self.values
        return [text.strip() for text in values.cast(pl.String).to_list()]

    @cached_property
    def _labels(self) -> list[str]:
        return list(map(label_of, self.texts))

    def labels(self, kept: Collection[str] | None) -> list[str]:
        """Spellings of a missing value, such as "NA", are BLANK unless in `kept`, or it is None."""
        if kept is None:
            return self._labels
        return [
            BLANK if one.lower() in NO_CATEGORY and one not in kept else one for one in self._labels
        ]

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The labels in the order that the column's type gives them, if it gives one."""
        return tuple(dict.fromkeys(map(label_of, self.declared)))

    @cached_property
    def _plain(self) -> tuple[Floats, Flags]:
        return parse_numbers(self.texts)

    def numbers(self, unit: str = "") -> tuple[Floats, Flags]:
        """Each value as a number or NaN, and whether it is stray."""
        return parse_numbers(self.texts, unit) if unit else self._plain

    @cached_property
    def unit(self) -> str:
        return unit_of(self.texts)

    @property
    def is_temporal(self) -> bool:
        return self.values.dtype in (pl.Date, pl.Datetime, pl.Time)

    @cached_property
    def _stamps(self) -> Stamps:
        return Stamps(self.texts)

    def date_order(self, preferred: str | None) -> str:
        if self.is_temporal:
            return CLOCK if self.values.dtype == pl.Time else YEAR_FIRST
        return self._stamps.order(preferred)

    def days(self, order: str) -> tuple[Floats, Flags]:
        """Each value in days since 1970 on the local clock, or NaN; and whether it is stray."""
        values = self.values if self.local is None else self.local
        none = np.zeros(len(self.values), bool)
        if not self.is_temporal:
            return self._stamps.days(order)
        if values.dtype == pl.Time:
            return values.cast(pl.Int64).to_numpy() / 864e11, none
        if getattr(values.dtype, "time_zone", None):
            values = values.dt.replace_time_zone(None)
        return values.to_numpy().astype("datetime64[ms]").astype(np.int64) / 864e5, none


def _require_single(values: pl.Series) -> None:
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        raise NestedError(str(values.dtype))


def of_objects(cells: Sequence[Any]) -> Cells:
    """As text, with None for a missing value."""
    places: dict[str, int] = {}
    codes = [-1 if one is None else places.setdefault(str(one), len(places)) for one in cells]
    return Cells(pl.Series(list(places), dtype=pl.String), np.array(codes, np.int32))


def of_numpy(cells: Any) -> Cells:
    if cells.dtype.kind == "O":
        return of_objects(cells)
    is_present, codes = ~np.isnan(cells), np.full(len(cells), -1, np.int32)
    values, codes[is_present] = np.unique(cells[is_present], return_inverse=True)
    values = values + 0.0 if values.dtype.kind == "f" else values  # -0.0 is no label of its own
    return Cells(pl.Series(values), codes)


def of_polars(cells: pl.Series) -> Cells:
    _require_single(cells)
    if cells.dtype == pl.Object or cells.null_count() == len(cells):
        return of_objects(cells.to_list())
    if cells.dtype.is_float():
        return of_numpy(cells.to_numpy())
    declared = cells.dtype.categories.to_list() if isinstance(cells.dtype, pl.Enum) else ()
    if is_typed := cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    values = cells.drop_nulls().unique(maintain_order=True)
    places = np.arange(len(values), dtype=np.int32)
    codes = cells.replace_strict(values, pl.Series(places), default=-1, return_dtype=pl.Int32)
    return Cells(values, codes.to_numpy(), is_typed, declared)


def of_pandas(cells: Any) -> Cells:
    if cells.dtype.kind == "f":
        return of_numpy(cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None), na_value=np.nan))
    try:
        codes, distinct = cells.factorize()
    except (TypeError, NotImplementedError):
        raise NestedError("lists or records") from None
    codes, is_typed = codes.astype(np.int32), cells.dtype.name == "category"
    # Periods and intervals have no type in polars, nor has a mix; and Arrow may be absent.
    with suppress(ImportError, TypeError, ValueError, OverflowError, NotImplementedError):
        if not cells.dtype.name.startswith(("period", "interval", "category", "str")):
            own = nw.from_native(distinct.to_series(), series_only=True).to_polars()
            if own.dtype != pl.Object:
                _require_single(own)
                is_zoned = cells.dtype.kind == "M" and getattr(own.dtype, "time_zone", None)
                clock = distinct.to_series().dt.tz_localize(None) if is_zoned else None
                local = None if clock is None else pl.Series(clock.to_numpy("datetime64[ms]"))
                return Cells(own.alias(""), codes, local=local)
    values = pl.Series(list(map(str, distinct.tolist())), dtype=pl.String)
    declared = list(map(str, cells.cat.categories.tolist())) if is_typed else ()
    return Cells(values, codes, is_typed, declared)
