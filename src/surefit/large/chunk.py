"""The accumulator of one chunk of the data."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from surefit.arrays import Floats, Indices, Numbers
from surefit.checks import as_nonnegative
from surefit.design import cells
from surefit.design.dataset import Roles, as_named_columns, assign_roles
from surefit.design.encoding import Column, column_sums, encode, find_missing, present_means
from surefit.design.table import Table, default_names, of_series, option
from surefit.errors import InputError
from surefit.families import Binomial
from surefit.large.accumulator import GAP, NO_FOLD, Accumulator, Term
from surefit.large.plan import Plan, require_gaussian, require_room
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import as_rows, as_table
from surefit.threads import parallel_map, serial_blas


def gap_error(name: str, where: str) -> InputError:
    return InputError(
        f"A value is missing in column {name!r} at {where}. Use {option('missing', 'drop')} to "
        f"leave out such rows, or {option('missing', 'impute')} to fill in the training mean."
    )


def _fold_rows(
    plan: Plan, table: Table | None, length: int, kept: Indices, index: int
) -> dict[str, Indices]:
    """Each fold's places among the `kept` of `length` rows."""
    folds = plan.folds
    if isinstance(folds, Integral):
        count, rng = int(folds), np.random.default_rng([plan.seed, index])
        codes = (rng.permutation(len(kept)) + rng.integers(count)) % count
        return {str(k): np.flatnonzero(codes == k) for k in range(count)}
    if isinstance(folds, str) and table is not None:
        own, name = table, table.find(folds)
    else:
        if np.shape(folds) != (length,):
            raise InputError(
                f"folds has shape {np.shape(folds)}, but X has {length} rows. Without the rows in "
                "memory, give a count, a column's name, or a label for each row."
            )
        own = of_series(folds, "folds") or Table(pl.DataFrame([pl.Series(folds)]), ("folds",))
        name = own.names[0]
    own = own.take(kept)
    labels = tuple(cells.count_levels(own, name, typed=True))
    require_room(0, len(labels))
    found = cells.codes_of(own, name, labels)[0]
    if np.isnan(found).any():
        where = own.place(int(np.isnan(found).argmax()))
        raise InputError(f"Column {name!r} has no fold label at {where}. Give it one.")
    return {label: np.flatnonzero(found == k) for k, label in enumerate(labels)}


def _moments_by_fold(
    X: Any, y: Any, weights: Any, offset: Any, folds: dict[str, Indices] | None
) -> dict[str, SampleMoments]:
    require_room(X.shape[1], len(folds or [NO_FOLD]))
    if not as_nonnegative("weights", weights, X.shape[0]).any():
        return {}
    rows = as_rows(X, y, weights, offset)
    if folds is None:
        return {NO_FOLD: SampleMoments.of(rows)}
    used = [label for label, at in folds.items() if rows.weights[at].any()]
    try:
        parts = parallel_map(
            lambda k: SampleMoments.of(rows.take(folds[k])), used, rows.matrix.entries
        )
    except InputError:
        SampleMoments.of(rows)  # the same error, with the row counted among all of them
        raise
    return dict(zip(used, parts, strict=True))


def _offset_name(offset: Any, column: str | None = None) -> str | None:
    return column or ("offset" if offset is not None and np.any(offset) else None)


def _of_array(X: Any, plan: Plan, index: int) -> Accumulator:
    if plan.family is None and np.asarray(plan.y).dtype.kind in "bU":
        require_gaussian(Binomial())
    is_void = len(getattr(X, "shape", ())) == 2 and not X.shape[0]
    values = X if is_void else as_table(X)
    n, p = values.shape
    folds = None if plan.folds is None else _fold_rows(plan, None, n, np.arange(n), index)
    parts = _moments_by_fold(values, plan.y, plan.weights, plan.offset, folds)
    names = default_names(p)
    terms = tuple((name, None) for name in names)
    return Accumulator(names, terms, parts, offset=_offset_name(plan.offset), rows=n)


def _levels(
    table: Table, names: list[str], declared: set[str], known: dict[str, str]
) -> tuple[dict[str, dict[str, int]], dict[str, str]]:
    """How often each level occurs in each column of categories; and why text is not numbers."""
    levels, text = {}, {}
    for name in names:
        if name in table.numeric and name not in declared and name not in known:
            continue
        typed = cells.is_typed(table, name, name in declared)
        if counts := cells.count_levels(table, name, typed, name in known):
            levels[name] = counts
            if not typed:
                text[name] = known.get(name) or cells.not_numbers(table, name)
            if len(counts) > cells.MOST_LEVELS:  # no other chunk can mend that
                why = None if typed else partial(text.__getitem__, name)
                cells.require_categories(name, counts, name in declared, why)
    return levels, text


def _filled(
    values: Numbers, weights: Floats, sums: Floats, terms: list[Term], gapped: list[str]
) -> tuple[Numbers, list[Term], dict[Term, float]]:
    """With the chunk's own means in the gaps, and an indicator of each column's gaps."""
    means = present_means(values, weights, sums / (weights.sum() or 1))
    # A mean of 0 may be that of no values, and should not displace another chunk's.
    fills = {term: mean for term, mean in zip(terms, means.tolist(), strict=True) if mean}
    if not gapped:
        return values, terms, fills
    absent, places = np.isnan(values), {name: j for j, (name, _) in enumerate(terms)}
    flags = absent[:, [places[name] for name in gapped]]
    values = np.hstack([np.where(absent, means, values), flags])
    return values, [*terms, *((name, GAP) for name in gapped)], fills


def _of_table(table: Table, roles: Roles, plan: Plan, index: int) -> Accumulator:
    kept, names = roles.kept, [name for name in roles.predictors if name not in plan.empty]
    part = table if len(kept) == len(table) else table.take(kept)
    accumulator = Accumulator(
        tuple(roles.predictors), (), {}, True, roles.response.names[0], roles.named.get("offset"),
        plan.missing, len(kept), len(table) - len(kept), declared=tuple(sorted(roles.declared)),
        gaps=dict.fromkeys(plan.empty, len(kept)), notes=tuple(roles.notes),
    )  # fmt: skip
    if not names or not len(kept):
        return accumulator
    levels, text = _levels(part, names, roles.declared, plan.text)
    columns = [Column(name, tuple(levels.get(name, ()))) for name in names]
    terms: list[Term] = [(one.name, level) for one in columns for level in one.levels or [None]]
    require_room(len(terms), plan.fold_count)
    values = encode(part, columns)
    weights = np.ones(len(kept)) if roles.weights is None else roles.weights[kept]
    sums = column_sums(values, None if roles.weights is None else weights)
    gaps = find_missing(part, columns, values, sums)
    blank = [name for name, count in gaps.counts.items() if count == len(kept)]
    if plan.missing == "error":
        for name in [name for name in gaps.counts if name not in blank]:
            column = [one for one in columns if one.name == name]
            raise gap_error(name, part.place(int(np.isnan(encode(part, column)[:, 0]).argmax())))
    fills: dict[Term, float] = {}
    if plan.missing != "drop":
        values, terms, fills = _filled(values, weights, sums, terms, list(gaps.counts))
    elif gaps.counts:
        kept, values, weights = kept[~gaps.rows], values[~gaps.rows], weights[~gaps.rows]
        totals = dict(zip(terms, values.sum(axis=0).tolist(), strict=True))
        levels = {
            name: {level: int(totals[name, level]) for level in counts if totals[name, level]}
            for name, counts in levels.items()
        }
    offset = None if roles.offset is None else roles.offset[kept]
    folds = None if plan.folds is None else _fold_rows(plan, table, len(table), kept, index)
    accumulator = replace(
        accumulator,
        terms=tuple(terms),
        parts=_moments_by_fold(values, roles.response.values[kept], weights, offset, folds),
        offset=_offset_name(offset, accumulator.offset),
        dropped=accumulator.rows - len(kept),
        fills=fills,
        gaps=accumulator.gaps | gaps.counts,
        first_gaps={name: part.place(0) for name in blank},
        levels=levels,
        text=text,
    )
    # A column that is blank here may be numbers or categories elsewhere.
    return accumulator.over(
        tuple(term for term in terms if term[1] is not None or term[0] not in blank)
    )


@serial_blas()
def accumulate(X: Any, plan: Plan, index: int = 0) -> Accumulator:
    """Of an array or a table in memory. `index`, its place among the chunks, varies the folds."""
    table = as_named_columns(X, plan.y, plan.missing, plan.drop, plan.categorical)
    if table is None:
        return _of_array(X, plan, index)
    roles = assign_roles(
        table,
        plan.y,
        plan.weights,
        plan.offset,
        plan.drop,
        plan.categorical,
        plan.folds,
        plan.family,
    )
    require_gaussian(roles.response.family)
    return _of_table(table, roles, plan, index)
