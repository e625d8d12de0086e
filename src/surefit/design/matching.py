"""New rows, brought into the columns that a model was fitted on."""

from collections import Counter
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from surefit.additive.tables import Cells, cells_of
from surefit.arrays import Floats, Indices, Numbers
from surefit.checks import as_vector, require_finite
from surefit.design.dataset import Source
from surefit.design.doubts import Doubts, collecting, submit, unseen_error
from surefit.design.encoding import Column, Design, Encoded, encode
from surefit.design.extent import Extent
from surefit.design.formula import named_columns
from surefit.design.learning import DROP, ERROR, IMPUTE, INDICATE, MISSING, listed_counts
from surefit.design.table import (
    Table,
    as_frame,
    counted,
    default_names,
    is_placeholder,
    listed,
    of_array,
    of_length,
    option,
)
from surefit.design.vectors import (
    complete_values,
    finite_numbers,
    groups_of,
    located,
    require_length,
)
from surefit.errors import InputError, unknown
from surefit.linalg.dense import is_too_large_to_copy
from surefit.linalg.matrix import TILE
from surefit.objective.rows import as_table, require_finite_table
from surefit.threads import spans

UNSEEN = (ERROR, "average")


@dataclass(frozen=True)
class _OnDisk:
    """A memory map that is multiplied a few rows at a time, and only where it counts."""

    values: Numbers

    def __matmul__(self, coef: Floats) -> Floats:
        (n, p), used = self.values.shape, np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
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


def _renamed(table: Table, design: Design) -> Table:
    """With the model's names for columns that differ from them by case or padding."""
    own = {column.name for column in design.columns}
    found = {
        one.name: table.match(one.name) for one in design.columns if one.name not in table.positions
    }
    if absent := [name for name, other in found.items() if other is None or other in own]:
        spare = [name for name in table.names if name not in own]
        has = f" Its other columns are {listed(map(repr, spare))}." if spare else ""
        raise InputError(
            f"{table.file or 'X'} lacks columns that the model was fitted on: "
            f"{listed(map(repr, absent))}.{has} Add or rename them. If the values are unknown, "
            f"add the columns empty and use {option('missing', 'impute')}."
        )
    ours = {other: name for name, other in found.items()}
    return replace(table, names=tuple(ours.get(one, one) for one in table.names)) if ours else table


def _by_name(
    table: Table, design: Design, missing: str | None, unseen: str | None
) -> tuple[Encoded, Doubts]:
    """None for `missing` or `unseen` is the training average, with a report."""
    encoded = encode(_renamed(table, design), design.columns, design=design)
    absent = np.any([np.zeros(len(table), bool), *encoded.missing.values()], axis=0)
    counts = Counter({name: int(rows.sum()) for name, rows in encoded.missing.items()})
    if counts and missing == ERROR:
        raise InputError(
            f"Values are missing in {counted(len(counts), 'column')}: {listed_counts(counts)}; the "
            f"first is at {table.place(int(absent.argmax()))}. Use {option('missing', DROP)} to "
            f"give those rows no prediction, or {option('missing', IMPUTE)} to fill in the "
            "training mean."
        )
    found = Doubts(len(table), missing=counts if missing is None else Counter())
    affected = absent & (missing is None)
    for column in design.categories if unseen in (None, ERROR) else ():
        if column.name in encoded.unseen:
            rows, labels = encoded.unseen[column.name]
            example = f"{labels[0][:60]!r} at {table.place(int(rows.argmax()))}"
            if unseen == ERROR:
                raise unseen_error(column, example)
            found.unseen[column.name], found.examples[column.name] = int(rows.sum()), example
            affected |= rows
    found.averaged = int(affected.sum())
    encoded.dropped = absent if missing == DROP and counts else None
    return encoded, found


def _add_far_rows(
    doubts: Doubts, extent: Extent | None, values: Any, design: Design | None, table: Table | None
) -> None:
    culprits = np.empty(0, np.intp) if extent is None else extent.beyond(values)
    if extent is None or not len(rows := np.flatnonzero(culprits >= 0)):
        return
    names = default_names(values.shape[1]) if design is None else design.names
    doubts.far.update(names[extent.terms[k]] for k in culprits[rows].tolist())
    row, k = int(rows[0]), int(culprits[rows[0]])
    value = (sparse.csr_array(values) if sparse.issparse(values) else values)[row, extent.terms[k]]
    where = (Table(None, ()) if table is None else table).place(row)
    span = f"{extent.lowest[k]:.4g} to {extent.highest[k]:.4g}"
    doubts.first_far = f"{names[extent.terms[k]]!r} is {value:.4g} at {where}, and was {span}"


def new_terms(
    source: Source, p: int, X: Any, missing: str | None = None, unseen: str | None = None,
    extent: Extent | None = None,
) -> Any:  # fmt: skip
    """(n, p) values to multiply by coefficients with `@`: an array, or `Encoded` terms."""
    if not is_placeholder(X):
        return _terms(source, p, X, missing, unseen, extent)
    blank = X.copy()
    is_text = [kind.kind == "O" and kind.name != "category" for kind in X.dtypes]
    blank.iloc[:, np.flatnonzero(is_text)] = None
    with collecting():  # nothing is in doubt about rows that nobody gave
        return _terms(source, p, blank, IMPUTE if source.encoding else DROP, "average", None)


def _terms(
    source: Source, p: int, X: Any, missing: str | None, unseen: str | None, extent: Extent | None
) -> Any:
    design, formula = source.encoding, source.formula
    table = as_frame(X) if formula is None else formula.on(named_columns(X))
    if missing not in (None, *MISSING):
        raise unknown("choice for missing", missing, MISSING)
    if unseen not in (None, *UNSEEN):
        raise unknown("choice for unseen", unseen, UNSEEN)
    if design is None and missing in (IMPUTE, INDICATE):
        raise InputError(f"The model holds no means. Fit it with {option('missing', 'impute')}.")
    is_plain = design is None or design.is_plain
    if missing is None and design is not None and design.imputes:
        missing = IMPUTE
    elif missing is None and (
        design is None or design.refuses_missing or (table is None and is_plain)
    ):
        missing = ERROR
    if table is None:
        on_disk = is_too_large_to_copy(X) and X.ndim == 2 and X.dtype.kind in "fiub"
        values = X if on_disk else as_table(X)
        names = default_names(p) if design is None else tuple(one.name for one in design.columns)
        has_text = design and any(one.levels or one.date_terms for one in design.columns)
        if has_text and not all(name[:1] == "x" and name[1:].isdecimal() for name in names):
            raise InputError("The model has categories or dates. Give X as a data frame.")
        _require_width(values.shape[1], len(names))
        if is_plain and (missing == ERROR or sparse.issparse(values)):
            if not on_disk:
                require_finite_table(values)
            _add_far_rows(doubts := Doubts(values.shape[0]), extent, values, design, None)
            submit(doubts, design)
            return _OnDisk(values) if on_disk else values
        table = of_array(values.toarray() if sparse.issparse(values) else values, names)
    if design is None:  # fitted on an array, so a frame goes by position unless it has x0, x1, ...
        names = default_names(p)
        if not set(names) <= set(table.names):
            _require_width(len(table.names), p)
            names = table.names
        design = Design(tuple(map(Column, names)), np.zeros(p))
    unseen = unseen or (ERROR if design.refuses_unseen else None)
    encoded, doubts = _by_name(table, design, missing, unseen)
    _add_far_rows(doubts, extent, encoded.stored, design, table)
    submit(doubts, design)
    return encoded


def new_cells(terms: Any) -> Cells:
    """Of the result of `new_terms`."""
    if isinstance(terms, Encoded):
        return cells_of(terms.matrix())
    return cells_of(terms.values if isinstance(terms, _OnDisk) else terms)


def new_offset(source: Source, has_offset: bool, X: Any, rows: int, **given: Any) -> Any:
    """The offset and the logarithm of the exposure: as `given`, or from their columns of X."""
    table, total = as_frame(X), np.zeros(rows)
    needed = source.shifts or ("offset",) * has_offset
    if given["exposure"] is not None and "exposure" not in needed:
        raise InputError("The model was fitted without an exposure. Leave it out.")
    for role, values in given.items():
        column = getattr(source, role)
        if values is None and table is not None and column and table.match(column):
            values = column
        if values is None and role in needed:
            where, neutral = (
                f" (column {column!r})" * bool(column),
                "ones" if role == "exposure" else "zeros",
            )
            raise InputError(
                f"The model was fitted with an {role}{where}. Give `{role}` here too, or {neutral}."
            )
        if values is None:
            continue
        if table is None and role == "offset":
            total += as_vector(role, values, rows)
            continue
        own = of_length(rows) if table is None else table
        numbers = complete_values(own, role, values, np.arange(rows))
        with np.errstate(divide="ignore"):  # no exposure, no events
            total += np.log(numbers) if role == "exposure" else numbers
    return total


def new_times(what: str, given: Any, X: Any, rows: int) -> Floats:
    """One for each new row, from a number, an array or a column of X."""
    if isinstance(given, str):
        given = finite_numbers(*located(as_frame(X), what, given))
    elif isinstance(given, Real) and not np.isnan(float(given)):
        return np.full(rows, float(given))
    return as_vector(what, given, rows)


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
    labels, codes = groups_of(table, "strata", strata)
    require_length("strata", len(codes), rows)
    places = {label: k for k, label in enumerate(known)}
    for label in labels:
        if label not in places:
            raise unknown("stratum", label, known)
    return np.array([places[label] for label in labels], np.intp)[codes]
