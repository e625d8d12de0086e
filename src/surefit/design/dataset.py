"""From what the user passes to `fit` to arrays, with a record of what was done on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, SavedAs
from surefit.checks import KEPT_TYPES, as_vector
from surefit.design.encoding import Block, Design, encode
from surefit.design.formula import Formula
from surefit.design.learning import (
    DROP,
    ERROR,
    design_of,
    learn,
    nothing_to_fit,
    rows_dropped,
    survey,
)
from surefit.design.response import (
    are_survival_names,
    has_intervals,
    has_several,
    is_binary,
    is_structured,
)
from surefit.design.roles import Roles, assign_roles, require_logged_offset, rows_left_out
from surefit.design.table import Table, as_frame, default_names, listed, of_array, of_length
from surefit.design.vectors import (
    are_labels,
    by_label,
    by_name,
    folds_of,
    groups_of,
    stratum_labels,
    times_of,
)
from surefit.errors import InputError
from surefit.families import Binomial, Cox, Family, MultiGaussian, implied_family
from surefit.linalg.dense import is_too_large_to_copy
from surefit.objective.rows import as_table
from surefit.options import DataOptions

# A label that JSON has no type for is saved as text.
Classes: TypeAlias = Annotated[
    tuple[Any, ...],
    SavedAs(
        list[bool | int | float | str], tuple,
        lambda labels: [one if isinstance(one, int | float) else str(one) for one in labels],
    ),
]  # fmt: skip
# Fold labels of more groups than this, with rows to share them, say which rows belong together.
MANY_FOLDS = 20
DEFAULTS = DataOptions()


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
    exposure: str | None = None  # the column to take it from when predicting
    shifts: tuple[str, ...] = ()  # with an exposure: "exposure", and "offset" if there is one too
    responses: tuple[str, ...] = ()  # their names, if there are several
    groups: tuple[str, ...] = ()  # with `penalty_groups`, the name of each term's group
    lasso_share: float = 0.0  # of their penalty, that is a lasso within them
    formula: Formula | None = None  # makes the table that `encoding` describes
    start: str | None = None  # for Cox, the column of times after which the rows are at risk


@dataclass(frozen=True, eq=False)
class Dataset:
    """The vectors have one value for each row of X, or are None."""

    X: Any
    y: Any
    source: Source
    family: Family
    weights: Any = None
    offset: Any = None
    counts: Any = None
    clusters: Any = None
    order: Any = None
    strata: Any = None
    folds: Any = None
    predictors: tuple[str, ...] = ()  # the columns that were offered as predictors
    row_numbers: Indices | None = None  # in the user's file or frame, if not 0, 1, 2, ...

    def place(self, row: int) -> str:
        """A row of X as its user knows it."""
        return Table(None, (), self.source.file, self.row_numbers).place(row)

    def by_term(self, what: str, values: Any, default: float) -> Any:
        """One value for each coefficient, from one for each predictor or a mapping by name."""
        design = self.source.encoding
        if design is None:
            return by_label(what, values, default, None)
        if values is None or (np.ndim(values) == 0 and not isinstance(values, Mapping)):
            return values
        named = by_name(what, values, self.predictors, design.names)
        return [
            named.get(term, named.get(column.name, default))
            for column in design.columns
            for term in column.terms
        ]

    def bounds(self, bounds: Any) -> Any:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            return bounds
        return self.by_term("bounds", bounds[0], -np.inf), self.by_term("bounds", bounds[1], np.inf)


def as_named_columns(X: Any, y: Any, data: DataOptions) -> tuple[Table | None, DataOptions]:
    """X as a table, or None for an array that can be fitted as it is. In an array, NaN is an error
    unless `missing` says otherwise."""
    if (table := as_frame(X)) is not None:
        return table, data
    if isinstance(y, str) or (are_survival_names(y) and np.shape(X)[:1] != (len(y),)):
        raise InputError(f"y is the name {y!r}, but X is not a data frame. Give y's values.")
    data = replace(data, missing=data.missing or ERROR)
    is_plain = data.missing == ERROR and all(
        one is None for one in (data.drop, data.categorical, data.reference)
    )
    if is_too_large_to_copy(X) and not (is_plain and X.dtype in KEPT_TYPES):
        raise InputError(
            f"X is a memory map of {X.dtype}, and would be copied whole. Store it as int8, float32 "
            "or float64 (uint8 below 128 is X.view('int8')), and give none of missing, drop and "
            "categorical."
        )
    if is_plain:
        return None, data
    if sparse.issparse(X):
        raise InputError("missing, drop and categorical need a data frame or a dense array.")
    array = as_table(X)
    return of_array(array, default_names(array.shape[1])), data


def _encoded(table: Table, roles: Roles) -> tuple[Any, Design, Indices]:
    """Whenever rows fall away it starts again: only what is fitted shapes the model."""
    kept, names, rules, notes = roles.kept, roles.predictors, roles.rules, roles.notes
    while True:
        if not names or not len(kept):
            raise nothing_to_fit(table.file, bool(names), notes)
        part = table if len(kept) == len(table) else table.take(kept)
        weights = roles.product(kept, "weights", "counts", "trials")
        block = Block.of(part, names, weights)
        profiles = survey(part, names, block, rules, roles.product(kept, "counts", "trials"))
        columns, remarks = learn(names, profiles, rules)
        if not columns:
            raise nothing_to_fit(table.file, False, [*notes, *remarks])
        encoded = encode(part, columns, weights, block=block)
        if rules.missing != DROP or not encoded.missing:
            notes += remarks
            return encoded.matrix(), design_of(columns, encoded.means, rules.missing), kept
        absent = np.any(list(encoded.missing.values()), axis=0)
        counts = {name: profiles[name].missing for name in names if name in encoded.missing}
        notes.append(rows_dropped(int(absent.sum()), counts))
        kept = kept[~absent]


def _with_clusters(dataset: Dataset) -> Dataset:
    folds = dataset.folds
    if dataset.clusters is not None or not (np.iterable(folds) and are_labels(folds)):
        return dataset
    if not MANY_FOLDS < (groups := len(set(dataset.folds))) < len(dataset.folds):
        return dataset
    note = f"The {groups:,} folds are small groups of rows, and were taken as clusters too."
    source = replace(dataset.source, notes=(*dataset.source.notes, note))
    return replace(dataset, clusters=folds, source=source)


def _trial_rows(roles: Roles, kept: Indices) -> tuple[Indices, Floats, Floats]:
    """s successes in t trials are a success counted s times and a failure counted t - s times.

    Returns each new row's place among `kept`, its response and its count.
    """
    successes, repeats = roles.response.values[kept], roles.at("counts", kept)
    counts = np.column_stack([successes, roles.vectors["trials"][kept] - successes])
    places, is_failure = np.nonzero(counts)
    counts = counts[places, is_failure] * (1 if repeats is None else repeats[places])
    return places, (is_failure == 0).astype(float), counts


def dataset_of_rows(
    table: Table, roles: Roles, data: DataOptions, folds: Any, X: Any, design: Design | None,
    kept: Indices,
) -> Dataset:  # fmt: skip
    """X has the rows `kept` of the table."""
    response, named, rows = roles.response, roles.named, kept
    y, counts, classes = response.values[kept], roles.at("counts", kept), response.classes
    if "trials" in roles.vectors:
        places, y, counts = _trial_rows(roles, kept)
        X, rows, classes = X[places], kept[places], ("failure", "success")
    offset, shifts = roles.at("offset", rows), tuple[str, ...]()
    if (exposure := roles.at("exposure", rows)) is not None:
        shifts = ("exposure",) if offset is None else ("offset", "exposure")
        offset = np.log(exposure) + (0 if offset is None else offset)
    name, event = (*response.names[-2:], None)[:2] if design else (None, None)
    source = Source(
        design, name, named.get("offset"), table.file, len(table) - len(kept), tuple(roles.notes),
        event, named.get("strata"), classes, exposure=named.get("exposure"), shifts=shifts,
    )  # fmt: skip
    if response.family.n_outputs > 1 and not classes:
        names = response.names
        source = replace(source, response=listed(names), event=None, responses=names)
    elif design and len(response.names) == 3:
        source = replace(source, start=response.names[0])
    clusters = (
        None if data.clusters is None else groups_of(table, "clusters", data.clusters, rows)[1]
    )
    strata = None if data.strata is None else stratum_labels(table, data.strata, rows)
    order = (
        None if data.ordered_by is None else times_of(table, data.ordered_by, rows, data.date_order)
    )
    return Dataset(
        X, y, source, response.family, roles.at("weights", rows), offset, counts, clusters, order,
        strata, folds_of(table, folds, rows), tuple(roles.predictors),
        rows if table.row_numbers is None else table.row_numbers[rows],
    )  # fmt: skip


def _of_arrays(X: Any, y: Any, data: DataOptions, folds: Any) -> Dataset:
    """X is not looked at. Nor are the other arrays, unless they need reading as a table's do."""
    family, vectors = data.family, (data.trials, data.exposure, data.clusters, data.ordered_by)
    is_typed = str(getattr(y, "dtype", "")).startswith(("category", "Enum")) or is_structured(y)
    family = Cox() if family is None and has_intervals(y) else family
    is_survival = family is not None and family.n_columns == 2 and np.ndim(y) == 2
    has_twos = is_survival and (np.asarray(y)[:, -1:] == 2).any()
    if is_typed or has_twos or any(one is not None for one in (*vectors, data.positive_class)):
        values = X if is_too_large_to_copy(X) else as_table(X)
        table = of_length(values.shape[0])
        if family is None and not is_typed and (implied := implied_family(y)).n_classes:
            data = replace(data, family=implied)  # labels stay labels, though they spell numbers
        roles = assign_roles(table, y, data, folds)
        for row in np.flatnonzero(np.isnan(roles.response.columns).any(axis=1))[:1]:
            raise InputError(f"y has NaN at {table.place(row)}. Remove or replace it.")
        values = sparse.csr_array(values) if getattr(values, "format", "csc") != "csc" else values
        values = X if len(roles.kept) == len(table) and data.trials is None else values[roles.kept]
        return dataset_of_rows(table, roles, data, folds, values, None, roles.kept)
    family = MultiGaussian() if has_several(y, family) else family
    if family is None and not (family := implied_family(y)).n_classes and np.ndim(y) in (1, 2):
        numbers = np.asarray(y)
        is_whole = numbers.dtype.kind in "fiu" and not np.ma.is_masked(y)
        family = Binomial() if is_whole and is_binary(numbers) else family
    if (
        data.offset is not None
        and not family.is_quadratic
        and np.ndim(y) == 1
        and not family.n_classes
    ):
        n = as_table(X).shape[0]
        require_logged_offset(family, as_vector("y", y, n), as_vector("offset", data.offset, n))
    strata = None if data.strata is None else stratum_labels(None, data.strata)
    if np.iterable(folds) and are_labels(folds) and np.asarray(folds).dtype == object:
        folds = groups_of(None, "folds", folds)[1]
    return Dataset(
        X, y, Source(), family, data.weights, data.offset, data.counts, strata=strata, folds=folds
    )


def prepare(
    X: Any, y: Any, data: DataOptions = DEFAULTS, has_intercept: bool = True, folds: Any = None
) -> Dataset:
    """Encode a data frame. An array passes untouched, unless an option asks for more."""
    table, data = as_named_columns(X, y, data)
    if table is None:
        return _with_clusters(_of_arrays(X, y, data, folds))
    roles = assign_roles(table, y, data, folds)
    response = roles.response
    unanswered, void = len(table) - roles.answered, roles.answered - len(roles.kept)
    roles.notes.extend(rows_left_out(unanswered, void, *response.names))
    has_intercept = has_intercept or not response.family.has_intercept  # as Cox's baseline does
    roles = replace(roles, rules=replace(roles.rules, has_intercept=has_intercept))
    return _with_clusters(dataset_of_rows(table, roles, data, folds, *_encoded(table, roles)))
