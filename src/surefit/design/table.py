"""A data frame of any library, seen as named columns."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from surefit.arrays import Indices, Numbers
from surefit.design.distinct import Cells, NestedError, of_numpy, of_pandas, of_polars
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
    has_decimal_option: bool = False  # read from a file whose decimal mark can be named
    stored_index: tuple[str, ...] = ()  # columns that were the index of the frame that was saved

    def __len__(self) -> int:
        return int(self.frame.shape[0])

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

    @property
    def index(self) -> Any:
        """The labels of the rows, if they have any."""
        return None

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

    def is_boolean(self, name: str) -> bool:
        """Whether one of the `numeric` columns is stored as Booleans."""
        return str(self._kinds[self.positions[name]]).lower().startswith("bool")

    @cached_property
    def _read(self) -> dict[str, Cells]:
        return {}

    def cells(self, name: str) -> Cells:
        if name not in self._read:
            try:
                self._read[name] = self._cells(self.positions[name])
            except NestedError as kind:
                message = f"Column {name!r} holds {kind}, not single numbers or labels."
                raise InputError(message) from None
        return self._read[name]

    def _cells(self, position: int) -> Cells:
        # Without its name, which polars would take for a pattern if it looks like one.
        return of_polars(self.frame.to_series(position).alias(""))

    def block(self, names: Sequence[str]) -> Numbers:
        """(n, len(names)) floats from numeric columns, NaN where a value is missing."""
        if tuple(names) == self.names and set(self._kinds) in ({pl.Float64}, {pl.Float32}):
            return np.asarray(self.frame.to_numpy())
        fetch = self.frame.get_columns().__getitem__ if len(names) > 1 else self.frame.to_series
        chosen = [fetch(self.positions[name]) for name in names]
        floats = [one if one.dtype.is_float() else one.cast(pl.Float64) for one in chosen]
        if len(floats) > len(self) // 1000:  # wide, so that a call for each column would tell
            return pl.DataFrame(floats).to_numpy()
        return np.array([one.to_numpy() for one in floats]).T  # polars would hold on to the memory


class PandasTable(Table):
    """Columns left in pandas, which can lend its numbers without a copy."""

    @property
    def index(self) -> Any:
        return self.frame.index

    @cached_property
    def _kinds(self) -> list[Any]:
        return list(self.frame.dtypes.to_numpy())

    def _is_plain(self, kind: Any) -> bool:
        return kind.kind in "fiub"

    def _rows(self, rows: Indices) -> Any:
        return self.frame.iloc[rows]

    def _cells(self, position: int) -> Cells:
        return of_pandas(self.frame.iloc[:, position])

    def block(self, names: Sequence[str]) -> Numbers:
        part = self.frame
        if tuple(names) != self.names:
            part = part.iloc[:, [self.positions[name] for name in names]]
        kinds = set(self._kinds if part is self.frame else part.dtypes)
        if all(isinstance(kind, np.dtype) for kind in kinds):
            single = kinds == {np.dtype(np.float32)}
            return np.asarray(part.to_numpy(np.float32 if single else np.float64))
        return np.asarray(part.to_numpy(np.float64, na_value=np.nan))


class ArrayTable(Table):
    """The columns of a NumPy array: of numbers, of dates, or of text and None."""

    @cached_property
    def _kinds(self) -> list[Any]:
        return [self.frame.dtype] * len(self.names)

    def _is_plain(self, kind: Any) -> bool:
        return kind.kind in "fiub"

    def _cells(self, position: int) -> Cells:
        return of_numpy(self.frame[:, position])

    def block(self, names: Sequence[str]) -> Numbers:
        places = [self.positions[name] for name in names]
        part = self.frame if tuple(names) == self.names else self.frame[:, places]
        return np.asarray(part, np.float32 if part.dtype == np.float32 else np.float64)


class SparseTable(ArrayTable):
    """Numbers in a SciPy array of compressed columns."""

    def _cells(self, position: int) -> Cells:
        return of_numpy(self.frame[:, [position]].toarray()[:, 0])

    def block(self, names: Sequence[str]) -> Any:
        return sparse.csc_array(self.frame[:, [self.positions[name] for name in names]])


def as_declared(cells: pl.Series, order: pl.Series) -> pl.Series:
    """As categories that remember the order in which their levels were declared."""
    text = cells.cast(pl.String)
    levels = pl.concat([order.cast(pl.String), text.unique().sort()]).drop_nulls()
    return text.cast(pl.Enum(levels.unique(maintain_order=True)))


def of_stored(frame: pl.DataFrame, pandas: Mapping[str, Any] | None, arrow: Any = None) -> Table:
    """With the index and the categories that polars forgets, from the metadata that pandas stores
    and from the same columns as an Arrow table."""
    pandas, orders = pandas or {}, {}
    for name in (declared := stored_categories(pandas, frame.columns)):
        if frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean:
            orders[name] = frame[name].unique().sort()
    for field in () if arrow is None else arrow.schema:
        if hasattr(field.type, "ordered") and frame.height:  # a dictionary
            if field.type.ordered or field.name in declared:
                orders[field.name] = pl.Series(arrow[field.name].combine_chunks().dictionary)
            elif frame[field.name].dtype.is_numeric():
                orders[field.name] = frame[field.name].unique().sort()
    typed = [as_declared(frame[name], order) for name, order in orders.items()]
    index = tuple(name for name in pandas.get("index_columns", ()) if isinstance(name, str))
    frame = frame.with_columns(typed) if typed else frame
    return Table(frame, tuple(frame.columns), stored_index=index)


def stored_categories(pandas: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Those of `names` that were categorical when pandas stored them."""
    kinds = {one.get("field_name"): one.get("pandas_type") for one in pandas.get("columns", ())}
    return [name for name in names if kinds.get(name) == "categorical"]


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(values))


def _gathered(values: Any) -> Any:
    """A Dask frame or series in memory, and anything else as it is."""
    return values.compute() if is_dask(values) and hasattr(values, "index") else values


def is_placeholder(X: Any) -> bool:
    """Whether X is the two made-up rows that Dask tries a function on, to learn what it returns."""
    frames = sys.modules.get("dask.dataframe")
    if frames is None or not nw.dependencies.is_pandas_dataframe(X) or len(X) != 2:
        return False
    made_up = frames.dispatch.meta_nonempty(X.iloc[:0])
    return bool(X.reset_index(drop=True).equals(made_up.reset_index(drop=True)))


def as_frame(X: Any) -> Table | None:
    """X as a table, if it is a data frame."""
    if isinstance(X, Table):
        return X
    if nw.dependencies.is_pandas_dataframe(X := _gathered(X)):
        names = tuple(map(str, X.columns.tolist()))
        require_distinct(names, "X")
        return PandasTable(X, names)
    if nw.dependencies.is_pyarrow_table(X):
        require_distinct(X.column_names, "X")
        return of_stored(pl.DataFrame(X), X.schema.pandas_metadata, X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return of_stored(frame.to_polars(), None)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):  # such as a record batch
        return of_stored(pl.DataFrame(X), getattr(X.schema, "pandas_metadata", None))
    return None


def of_series(values: Any, name: str) -> Table | None:
    """A series or a frame of one column as a table. `name` stands in if it has none."""
    if nw.dependencies.is_pandas_series(values := _gathered(values)):
        return PandasTable(values.to_frame(), (name if values.name is None else str(values.name),))
    if nw.dependencies.is_pyarrow_chunked_array(values):
        return as_frame(nw.from_native(values, series_only=True).alias(name).to_frame().to_native())
    series = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return Table(series.to_polars().alias("").to_frame(), (series.name or name,))
    table = as_frame(values)
    return table if table is not None and len(table.names) == 1 else None


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def of_array(values: Any, names: Sequence[str]) -> Table:
    return ArrayTable(values, tuple(names))


def of_length(rows: int) -> Table:
    """Rows with no columns, for the vectors that come with an array."""
    return of_array(np.empty((rows, 0)), ())
