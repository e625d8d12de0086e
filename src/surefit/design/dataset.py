"""From what the user passes to `fit` to arrays, with a record of what was done on the way."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, Numbers, SavedAs
from surefit.checks import KEPT_TYPES
from surefit.design import notes as say
from surefit.design.cells import numbers_of
from surefit.design.encoding import (
    MISSING,
    Design,
    column_sums,
    encode,
    find_missing,
    learn_columns,
    present_means,
)
from surefit.design.response import Response, is_pair_of_names, response_of
from surefit.design.table import (
    Table,
    as_frame,
    counted,
    default_names,
    listed,
    of_array,
    of_series,
    option,
    require_distinct,
)
from surefit.design.vectors import (
    complete_values,
    require_length,
    require_same_order,
    stratum_labels,
)
from surefit.errors import InputError, unknown
from surefit.families import Family
from surefit.linalg.dense import is_too_large_to_copy
from surefit.objective.rows import as_table

# What pandas, Arrow, readr and R call a column of row names that a file left unnamed.
ROW_NAMES = re.compile(r"|Unnamed: 0|__index_level_0__|\.\.\.1")
# A label that JSON has no type for is saved as text.
Classes: TypeAlias = Annotated[
    tuple[Any, ...],
    SavedAs(
        list[bool | int | float | str], tuple,
        lambda labels: [one if isinstance(one, int | float) else str(one) for one in labels],
    ),
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Source:
    """What a model knows of the table that it came from. Arrays leave it nearly empty."""

    encoding: Design | None = None
    response: str | None = None
    offset: str | None = None  # the column to take it from when predicting
    file: str | None = None
    rows_left_out: int = 0
    notes: tuple[str, ...] = ()  # what was done to the data, in sentences
    event: str | None = None  # for Cox, whose `response` is the time
    strata: str | None = None  # the column to take them from when predicting
    classes: Classes = ()  # for binomial: the model is of the second's probability
    stratum_labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Any
    y: Any
    weights: Any
    offset: Any
    source: Source
    table: Table | None = None  # as it was given
    predictors: tuple[str, ...] = ()  # its columns that were offered as predictors
    kept: Indices | None = None  # its rows that are used
    family: Family | None = None  # if it was named, or the table shows it
    strata: Any = None

    def by_term(self, what: str, values: Any, default: float) -> Any:
        """One value for each coefficient, from one for each predictor or a mapping by name."""
        encoding = self.source.encoding
        if nw.dependencies.is_pandas_series(values) and values.index.inferred_type == "string":
            values = values if encoding is None else values.to_dict()
        if encoding is None or self.table is None:
            if isinstance(values, Mapping):
                raise InputError(
                    f"{what} can go by name only in `fit` or `fit_path` on a data frame. Give a "
                    "list, in the order of the columns."
                )
            return values
        if not isinstance(values, Mapping):
            if values is None or np.ndim(values) == 0:
                return values
            if len(values) != len(self.predictors):
                raise InputError(
                    f"{what} has {len(values)} values, but X has {len(self.predictors)} predictor "
                    "columns. Give one for each, or a dict by name."
                )
            values = dict(zip(self.predictors, values, strict=True))
        named = {self.table.match(name) or str(name): value for name, value in values.items()}
        for name in named.keys() - {*self.predictors, *encoding.names}:
            raise unknown(f"predictor in {what}:", name, self.predictors)
        return [
            named.get(term, named.get(column.name, default))
            for column in encoding.columns
            for term in column.terms
        ]

    def bounds(self, bounds: Any) -> Any:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            return bounds
        return self.by_term("bounds", bounds[0], -np.inf), self.by_term("bounds", bounds[1], np.inf)

    def folds(self, folds: Any) -> Any:
        """Folds given for all rows of the table, for the rows that are used."""
        table, kept = self.table, self.kept
        if table is None or kept is None:
            return folds
        if isinstance(folds, str):
            cells = table.take(kept).column(table.find(folds))
            if cells.has_nulls():
                where = table.place(kept[cells.is_null().arg_true()[0]])
                raise InputError(f"Column {folds!r} has no fold label at {where}. Give it one.")
            return cells.to_numpy()
        if (labels := of_series(folds, "folds")) is not None:
            require_same_order(table, "folds", labels)
        if len(kept) == len(table) or not np.iterable(folds):
            return folds
        folds, rows = list(folds), np.arange(len(table))
        if folds and np.ndim(folds[0][0] if isinstance(folds[0], tuple | list) else 0):
            return [[np.flatnonzero(np.isin(kept, rows[part])) for part in pair] for pair in folds]
        require_length("folds", len(folds), len(table))
        return np.asarray(folds)[kept]


def _found(table: Table, names: Any) -> list[str]:
    many = [] if names is None else [names] if np.isscalar(names) else names
    return [table.find(name) for name in many]


def _predictors(table: Table, taken: set[str], notes: list[str]) -> list[str]:
    names = [name for name in table.names if name not in taken]
    for name in [name for name in {*names[:1], *names[-1:]} if ROW_NAMES.fullmatch(name)]:
        cells = table.column(name)
        is_measured = name in table.numeric and (numbers_of(table, name) % 1).any()
        if is_measured or cells.n_unique() < len(cells):
            raise InputError(
                f"Column {table.positions[name] + 1} has no name, and does not look like row "
                f"names. Name it, or leave it out with {option('drop', name)}."
            )
        names.remove(name)
        notes.append("The unnamed column of row names was left out.")
    return names


def _encoded(
    table: Table, kept: Indices, names: list[str], weights: Floats | None, categorical: set[str],
    missing: str, has_intercept: bool, notes: list[str],
) -> tuple[Numbers, Design, Indices]:  # fmt: skip
    """Whenever rows or columns fall away it starts again: only what is fitted shapes the model."""
    while True:
        if not names or not len(kept):
            raise say.nothing_to_fit(table.file, bool(names), notes)
        part = table if len(kept) == len(table) else table.take(kept)
        columns = learn_columns(part, names, categorical, has_intercept)
        values = encode(part, columns)
        shares = np.ones(len(kept)) if weights is None else weights[kept]
        means = column_sums(values, None if weights is None else shares) / (shares.sum() or 1)
        gaps = find_missing(part, columns, values, means)
        if empty := [name for name, count in gaps.counts.items() if count == len(kept)]:
            notes.append(say.no_values(empty))
            names = [name for name in names if gaps.counts.get(name) != len(kept)]
        elif gaps.counts and missing == "drop":
            notes.append(say.rows_dropped(int(gaps.rows.sum()), gaps.counts))
            kept = kept[~gaps.rows]
        elif gaps.counts and missing == "error":
            raise gaps.error(part, f"leave out {counted(int(gaps.rows.sum()), 'row')}")
        else:
            if gaps.counts:
                notes.append(say.imputed(gaps.counts))
                means = present_means(values, shares, means)
                values = np.where(np.isnan(values), means, values)
            return values, Design(tuple(columns), means, missing == "impute"), kept


def as_named_columns(X: Any, y: Any, missing: str, drop: Any, categorical: Any) -> Table | None:
    """X as a table, or None for an array that can be fitted as it is."""
    if missing not in MISSING:
        raise unknown("choice for missing", missing, MISSING)
    table = as_frame(X)
    if table is not None:
        return table
    if isinstance(y, str) or (is_pair_of_names(y) and np.shape(X)[:1] != (2,)):
        raise InputError(f"y is the name {y!r}, but X is not a data frame. Give y's values.")
    is_plain = missing == "error" and drop is None and categorical is None
    if is_too_large_to_copy(X) and not (is_plain and X.dtype in KEPT_TYPES):
        raise InputError(
            f"X is a memory map of {X.dtype}, and would be copied whole. Store it as int8, float32 "
            "or float64 (uint8 below 128 is X.view('int8')), and give none of missing, drop and "
            "categorical."
        )
    if is_plain:
        return None
    if sparse.issparse(X):
        raise InputError("missing, drop and categorical need a data frame or a dense array.")
    array = as_table(X)
    return of_array(array, default_names(array.shape[1]))


class Roles(NamedTuple):
    """What each column of a table is for. The vectors have a value for every row."""

    response: Response
    weights: Floats | None
    offset: Floats | None
    kept: Indices  # the rows that have a response
    named: dict[str, str]  # the columns that gave the weights, offset, folds and strata
    predictors: list[str]
    declared: set[str]  # to be categories
    notes: list[str]


def assign_roles(
    table: Table, y: Any, weights: Any, offset: Any, drop: Any, categorical: Any, folds: Any,
    family: Family | None, strata: Any = None,
) -> Roles:  # fmt: skip
    response = response_of(table, y, family)
    roles = {"weights": weights, "offset": offset, "folds": folds, "strata": strata}
    named = {role: table.find(one) for role, one in roles.items() if isinstance(one, str)}
    dropped, notes = _found(table, drop), list(table.notes)
    taken = {*dropped, *named.values(), *(response.names if response.is_named else ())}
    if held := response.held_by(table, taken):
        names = response.names if response.family.n_columns > 1 else held
        raise InputError(f"X still holds the response {held!r}. Give y by name: fit(X, {names!r}).")
    notes += [f"Column {column!r} gave the {role}." for role, column in named.items()]
    if dropped:
        notes.append(f"Left out as asked: {listed(map(repr, dropped))}.")
    kept = np.flatnonzero(~np.isnan(response.columns).any(axis=1))
    weights = None if weights is None else complete_values(table, "weights", weights, kept)
    offset = None if offset is None else complete_values(table, "offset", offset, kept)
    predictors, declared = _predictors(table, taken, notes), set(_found(table, categorical))
    return Roles(response, weights, offset, kept, named, predictors, declared, notes)


def prepare(
    X: Any, y: Any, weights: Any = None, offset: Any = None, missing: str = "error",
    drop: Any = None, categorical: Any = None, has_intercept: bool = True, folds: Any = None,
    family: Family | None = None, strata: Any = None,
) -> Dataset:  # fmt: skip
    """Encode a data frame. Arrays pass untouched, unless an option asks for more."""
    table = as_named_columns(X, y, missing, drop, categorical)
    if table is None:
        labels = None if strata is None else stratum_labels(None, strata)
        return Dataset(X, y, weights, offset, Source(), family=family, strata=labels)
    response, weights, offset, kept, named, predictors, declared, notes = assign_roles(
        table, y, weights, offset, drop, categorical, folds, family, strata
    )
    name, event = (*response.names, None)[:2]
    if len(kept) < len(table):
        notes.append(say.no_response(len(table) - len(kept), *response.names))
    has_intercept = (
        has_intercept or not response.family.has_intercept
    )  # its baseline does that work
    values, encoding, kept = _encoded(
        table, kept, predictors, weights, declared, missing, has_intercept, notes
    )
    note_indicators(encoding, notes)
    left_out = len(table) - len(kept)
    return Dataset(
        values,
        response.at(kept),
        None if weights is None else weights[kept],
        None if offset is None else offset[kept],
        Source(
            encoding,
            name,
            named.get("offset"),
            table.file,
            left_out,
            tuple(notes),
            event,
            named.get("strata"),
        ),
        table,
        tuple(predictors),
        kept,
        response.family,
        None if strata is None else stratum_labels(table, strata, kept),
    )


def note_indicators(encoding: Design, notes: list[str]) -> None:
    if encoding.categories:
        require_distinct(encoding.names, "With its indicators, X")
        notes.append(say.indicators(encoding.categories))
