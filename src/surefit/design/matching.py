"""New rows, brought into the columns that a model was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, Numbers
from surefit.checks import as_vector, require_finite
from surefit.design.dataset import Source
from surefit.design.encoding import (
    MISSING,
    UNSEEN,
    Column,
    Design,
    column_sums,
    encode,
    find_missing,
)
from surefit.design.table import Table, as_frame, default_names, listed, of_array, option
from surefit.design.vectors import complete_values, require_length, stratum_labels
from surefit.errors import InputError, unknown
from surefit.linalg.dense import is_too_large_to_copy
from surefit.linalg.matrix import TILE
from surefit.objective.rows import as_table, require_finite_table
from surefit.threads import spans


@dataclass(frozen=True)
class _OnDisk:
    """A memory map that is multiplied a few rows at a time, and only where it counts."""

    values: Numbers

    def __matmul__(self, coef: Floats) -> Floats:
        (n, p), used = self.values.shape, np.flatnonzero(coef)
        products = []
        for rows in spans(n, 16 * TILE // p):
            block = np.asarray(self.values[rows])
            if block.dtype.kind == "f" and not np.isfinite(block).all():
                row = int(np.isfinite(block).all(axis=1).argmin())
                require_finite("X", block[row], f"row {rows.start + row}, column {{}}")
            products.append(block[:, used] @ coef[used])
        return np.concatenate(products)


def _require_width(found: int, wanted: int) -> None:
    if found != wanted:
        raise InputError(
            f"X has {found} columns, but the model was fitted on {wanted}. "
            "Give the same columns in the same order."
        )


def _matched(table: Table, encoding: Design) -> list[Column]:
    """The model's columns under the names that the table gives them."""
    columns, own = encoding.columns, {column.name for column in encoding.columns}
    found = [table.match(column.name) for column in columns]
    absent = [
        column.name
        for column, name in zip(columns, found, strict=True)
        if name is None or (name != column.name and name in own)
    ]
    if absent:
        spare = [name for name in table.names if name not in own]
        has = f" Its other columns are {listed(map(repr, spare))}." if spare else ""
        raise InputError(
            f"{table.file or 'X'} lacks columns that the model was fitted on: "
            f"{listed(map(repr, absent))}.{has} Add or rename them. If the values are unknown, "
            f"add the columns empty and use {option('missing', 'impute')}."
        )
    return [
        column if name == column.name else column._replace(name=str(name))
        for column, name in zip(columns, found, strict=True)
    ]


def _by_name(table: Table, encoding: Design, missing: str, unseen: str) -> Any:
    columns = _matched(table, encoding)
    values = encode(table, columns, unseen, encoding.means)
    gaps = find_missing(table, columns, values, column_sums(values))
    if gaps.counts and missing == "error":
        raise gaps.error(table, "give those rows no prediction")
    if gaps.counts and missing == "impute":
        return np.where(np.isnan(values), encoding.means, values)
    return values


def new_rows(
    source: Source, p: int, X: Any, offset: Any, missing: str | None, unseen: str
) -> tuple[Any, Floats | None]:
    """(n, p) values and their offset. Under `missing="drop"` gaps stay NaN."""
    encoding, table = source.encoding, as_frame(X)
    if missing is None:
        missing = "impute" if encoding is not None and encoding.imputes else "error"
    if missing not in MISSING:
        raise unknown("choice for missing", missing, MISSING)
    if unseen not in UNSEEN:
        raise unknown("choice for unseen", unseen, UNSEEN)
    if encoding is None and missing == "impute":
        raise InputError(f"The model holds no means. Fit it with {option('missing', 'impute')}.")
    if table is None:
        on_disk = is_too_large_to_copy(X) and X.ndim == 2 and X.dtype.kind in "fiub"
        values = X if on_disk else as_table(X)
        names = default_names(p) if encoding is None else [one.name for one in encoding.columns]
        if (
            encoding is not None
            and encoding.categories
            and tuple(names) != default_names(len(names))
        ):
            raise InputError("The model has categorical columns. Give X as a data frame.")
        _require_width(values.shape[1], len(names))
        if sparse.issparse(values) or (
            missing == "error" and not (encoding and encoding.categories)
        ):
            if not on_disk:
                require_finite_table(values)
            shift = None if offset is None else as_vector("offset", offset, values.shape[0])
            return _OnDisk(values) if on_disk else values, shift
        table = of_array(values, names)
    if (
        encoding is None
    ):  # fitted on an array, so a frame goes by position unless it has x0, x1, ...
        names = default_names(p)
        if not set(names) <= set(table.names):
            _require_width(len(table.names), p)
            names = table.names
        encoding = Design(tuple(map(Column, names)), np.zeros(p))
    values = _by_name(table, encoding, missing, unseen)
    if offset is None and source.offset is not None and table.match(source.offset):
        offset = source.offset
    rows = np.arange(len(table))
    return values, None if offset is None else complete_values(table, "offset", offset, rows)


def new_strata(source: Source, X: Any, strata: Any, rows: int) -> Indices:
    """Each new row's place among the model's strata."""
    known, table = source.stratum_labels, as_frame(X)
    if not known:
        if strata is not None:
            raise InputError("The model was fitted without strata. Leave them out.")
        return np.zeros(rows, np.intp)
    if strata is None and table is not None and source.strata and table.match(source.strata):
        strata = source.strata
    if strata is None:
        column = f" (column {source.strata!r})" if source.strata else ""
        raise InputError(f"The model was fitted with strata{column}. Give `strata` here too.")
    labels, codes = np.unique(stratum_labels(table, strata), return_inverse=True)
    require_length("strata", len(codes), rows)
    places = {label: k for k, label in enumerate(known)}
    for label in labels.tolist():
        if label not in places:
            raise unknown("stratum", label, known)
    return np.array([places[label] for label in labels.tolist()], np.intp)[codes]
