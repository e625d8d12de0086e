"""A data frame of any library, seen as named columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl

from surefit.arrays import Indices, Numbers
from surefit.errors import InputError, unknown


def option(name: str, value: object) -> str:
    """An option as advice in a message. The command respells it as a flag."""
    return f"`{name}={value!r}`"


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few, and how many more there are."""
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_distinct(names: Sequence[str], where: str) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{where} has {count} columns named {name!r}. Give each its own name.")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns held by polars."""

    frame: Any
    names: tuple[str, ...]
    file: str | None = None
    row_numbers: Indices | None = None  # what messages call the rows, if not 0, 1, 2, ...
    notes: tuple[str, ...] = ()  # what reading left out
    is_delimited: bool = False  # read from text, where the decimal mark is an option

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def _folded(self) -> dict[str, str | None]:
        folded: dict[str, str | None] = {}
        for name in self.names:
            key = name.strip().casefold()
            folded[key] = None if key in folded else name
        return folded

    def match(self, name: object) -> str | None:
        """The column of that name, or the only one that differs from it by case or padding."""
        text = str(name)
        return text if text in self.positions else self._folded.get(text.strip().casefold())

    def find(self, name: object) -> str:
        found = self.match(name)
        if found is None:
            raise unknown("column", name, self.names)
        return found

    def place(self, row: int) -> str:
        number = row if self.row_numbers is None else self.row_numbers[row]
        return f"row {number} of {self.file}" if self.file else f"row {number} (counting from 0)"

    def take(self, rows: Indices) -> Self:
        numbers = rows if self.row_numbers is None else self.row_numbers[rows]
        return replace(self, frame=self._rows(rows), row_numbers=numbers)

    @cached_property
    def numeric(self) -> frozenset[str]:
        """The columns stored as numbers or Booleans."""
        others = {kind for kind in set(self._kinds) if not self._is_plain(kind)}
        if not others:
            return frozenset(self.names)
        pairs = zip(self.names, self._kinds, strict=True)
        return frozenset(name for name, kind in pairs if kind not in others)

    @cached_property
    def _kinds(self) -> list[Any]:
        return list(self.frame.dtypes)

    def _is_plain(self, kind: Any) -> bool:
        return bool(kind.is_numeric() or kind in (pl.Boolean, pl.Null))

    def _rows(self, rows: Indices) -> Any:
        return self.frame[rows]

    def column(self, name: str) -> pl.Series:
        """Without its name, which polars would take for a pattern if it looks like one."""
        series: pl.Series = self.frame.to_series(self.positions[name]).alias("")
        return _as_text(series.to_list()) if series.dtype == pl.Object else series

    def block(self, names: Sequence[str]) -> Numbers:
        """(n, len(names)) floats from numeric columns, NaN where a value is missing."""
        if tuple(names) == self.names and set(self._kinds) in ({pl.Float64}, {pl.Float32}):
            return np.asarray(self.frame.to_numpy())
        columns = self.frame.get_columns()
        chosen = [columns[self.positions[name]] for name in names]
        floats = [one if one.dtype.is_float() else one.cast(pl.Float64) for one in chosen]
        return pl.DataFrame(floats).to_numpy()


class PandasTable(Table):
    """Columns left in pandas, which can lend its numbers without a copy."""

    @cached_property
    def _kinds(self) -> list[Any]:
        return list(self.frame.dtypes.to_numpy())

    def _is_plain(self, kind: Any) -> bool:
        return kind.kind in "fiub"

    def _rows(self, rows: Indices) -> Any:
        return self.frame.iloc[rows]

    def column(self, name: str) -> pl.Series:
        native = self.frame.iloc[:, self.positions[name]]
        if native.dtype.name == "category":
            codes = pl.Series(native.cat.codes.to_numpy()).replace(-1, None)
            return _as_text(native.cat.categories.tolist()).gather(codes).cast(pl.Categorical)
        # Periods and intervals have no type in polars, nor has a mix; and Arrow may be absent.
        with suppress(ImportError, TypeError, ValueError, NotImplementedError):
            if not native.dtype.name.startswith(("period", "interval")):
                series: pl.Series = nw.from_native(native, series_only=True).to_polars()
                return series.alias("")
        return _as_text(native.astype(object).where(native.notna(), None).tolist())

    def block(self, names: Sequence[str]) -> Numbers:
        part = self.frame
        if tuple(names) != self.names:
            part = part.iloc[:, [self.positions[name] for name in names]]
        kinds = set(self._kinds if part is self.frame else part.dtypes)
        if all(isinstance(kind, np.dtype) for kind in kinds):
            single = kinds == {np.dtype(np.float32)}
            return np.asarray(part.to_numpy(np.float32 if single else np.float64))
        return np.asarray(part.to_numpy(np.float64, na_value=np.nan))


def _as_text(cells: list[Any]) -> pl.Series:
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def as_frame(X: Any) -> Table | None:
    """X as a table, if it is a data frame."""
    if isinstance(X, Table):
        return X
    if nw.dependencies.is_pandas_dataframe(X):
        names = tuple(map(str, X.columns.tolist()))
        require_distinct(names, "X")
        return PandasTable(X, names)
    if nw.dependencies.is_pyarrow_table(X):
        require_distinct(X.column_names, "X")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        native = frame.to_polars()
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):  # such as a record batch
        native = pl.DataFrame(X)
    else:
        return None
    return Table(native, tuple(native.columns))


def of_series(values: Any, name: str) -> Table | None:
    """A series or a frame of one column as a table. `name` stands in if it has none."""
    if nw.dependencies.is_pandas_series(values):
        return PandasTable(values.to_frame(), (name if values.name is None else str(values.name),))
    series = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return Table(series.to_polars().alias("").to_frame(), (series.name or name,))
    table = as_frame(values)
    return table if table is not None and len(table.names) == 1 else None


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def of_array(values: Numbers, names: Sequence[str]) -> Table:
    return Table(pl.from_numpy(values, orient="row"), tuple(names))
