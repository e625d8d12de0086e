"""The accumulator of one chunk of the data."""

from dataclasses import replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import as_nonnegative
from surefit.design import dates
from surefit.design.dataset import as_named_columns
from surefit.design.encoding import Block, Column, encode
from surefit.design.learning import DROP, survey
from surefit.design.profile import DATES, EMPTY, LABELS, Profile
from surefit.design.response import family_of_column, has_several, is_zero_or_one
from surefit.design.roles import Roles, assign_roles
from surefit.design.table import Table, as_frame, default_names, listed
from surefit.design.text import BLANK
from surefit.design.vectors import groups_of, located, require_length
from surefit.errors import InputError
from surefit.families import Gaussian, implied_family
from surefit.families.outputs import MultiGaussian
from surefit.large.accumulator import NO_FOLD, Accumulator, Term, many_names, thinned
from surefit.large.plan import Plan, require_gaussian, require_room
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import as_rows, as_table
from surefit.threads import parallel_map, serial_blas


def fold_rows(
    plan: Plan, table: Table | None, kept: Indices, index: int
) -> dict[str, Indices] | None:
    """Each fold's places among the `kept` rows."""
    if plan.folds is None:
        return None
    if isinstance(plan.folds, Integral):
        count, rng = int(plan.folds), np.random.default_rng([plan.seed, index])
        codes = (rng.permutation(len(kept)) + rng.integers(count)) % count
        return {str(k): np.flatnonzero(codes == k) for k in range(count)}
    labels, codes = groups_of(table, "folds", plan.folds, None if table is None else kept)
    require_length("folds", len(codes), len(kept))
    require_room(0, len(labels))
    return {label: np.flatnonzero(codes == k) for k, label in enumerate(labels)}


def _moments_by_fold(
    X: Any, y: Any, weights: Any, offset: Any, counts: Any, folds: dict[str, Indices] | None
) -> dict[str, SampleMoments]:
    n, p = X.shape
    require_room(p, len(folds or [NO_FOLD]))
    if not (as_nonnegative("weights", weights, n) * as_nonnegative("counts", counts, n)).any():
        return {}
    several = MultiGaussian().read(y).targets if has_several(y, Gaussian()) else None
    rows = as_rows(X, y if several is None else several[:, 0], weights, offset, counts)
    if several is not None and rows.offset.any():
        raise InputError("Several responses take no offset. Subtract it from them.")

    def moments(at: Indices | None) -> SampleMoments:
        some = rows if at is None else rows.take(at)
        if several is None:
            return SampleMoments.of(some)
        return SampleMoments.of_several(some, several if at is None else several[at])

    if folds is None:
        return {NO_FOLD: moments(None)}
    used = [label for label, at in folds.items() if rows.weights[at].any()]
    try:
        parts = parallel_map(lambda k: moments(folds[k]), used, rows.matrix.entries)
    except InputError:
        SampleMoments.of(rows)  # the same error, with the row counted among all of them
        raise
    return dict(zip(used, parts, strict=True))


def _offset_name(offset: Any, column: str | None = None) -> str | None:
    return column or ("offset" if offset is not None and np.any(offset) else None)


def _outcomes(y: Floats) -> tuple[int, ...] | None:
    return tuple(map(int, np.unique(y))) if y.size == len(y) and is_zero_or_one(y) else None


def of_array(X: Any, plan: Plan, index: int) -> Accumulator:
    data = plan.data
    is_void = len(getattr(X, "shape", ())) == 2 and not X.shape[0]
    values = X if is_void else as_table(X)
    n, p = values.shape
    folds = fold_rows(plan, None, np.arange(n), index)
    parts = _moments_by_fold(values, plan.y, data.weights, data.offset, data.counts, folds)
    names, offset = default_names(p), _offset_name(data.offset)
    outcomes = _outcomes(np.asarray(plan.y, float)) if parts else ()
    terms = tuple((name, None) for name in names)
    responses = tuple[str, ...]()
    if has_several(plan.y, Gaussian()):
        frame = as_frame(plan.y)
        responses = frame.names if frame else tuple(f"y{k}" for k in range(np.shape(plan.y)[1]))
    return Accumulator(
        names, terms, parts, offset=offset, rows=n, outcomes=outcomes, responses=responses
    )


def _widest(name: str, profile: Profile | None, may_drop: bool) -> Column:
    """With every term that the column may need. One that is empty here may be of any kind."""
    if profile is None:
        return Column(name)
    has_indicator = bool(profile.missing) and not may_drop
    if profile.kind in (LABELS, EMPTY):
        levels = (*profile.levels, *[BLANK] * has_indicator)
        return Column(name, levels)
    if profile.kind == DATES:
        terms = dates.all_terms(profile.notation)
        return Column(name, (), None, (), "", profile.notation, terms, has_indicator)
    return Column(name, unit=profile.notation, has_indicator=has_indicator)


def of_table(table: Table, roles: Roles, plan: Plan, index: int) -> tuple[Accumulator, Indices]:
    """And the rows that it holds."""
    kept, names, rules = roles.kept, roles.predictors, roles.rules
    responses = roles.response.names if len(roles.response.names) > 1 else ()
    response = listed(responses) if responses else roles.response.names[0]
    accumulator = Accumulator(
        tuple(names), (), {}, True, response, roles.named.get("offset"),
        cast(Any, rules.missing), len(kept), len(table) - roles.answered,
        roles.answered - len(kept),
        declared=tuple(sorted(rules.declared)), needed=plan.needed,
        outcomes=_outcomes(roles.response.values[kept]), notes=tuple(roles.notes),
        responses=responses,
    )  # fmt: skip
    known = plan.known
    while names and len(kept):
        part = table if len(kept) == len(table) else table.take(kept)
        weights = roles.product(kept, "weights", "counts", "trials")
        counts = roles.product(kept, "counts", "trials")
        block = Block.of(part, names, weights)
        profiles = survey(part, names, block, rules, counts, known)
        saved = {name: thinned(profile) for name, profile in profiles.items()}
        if accumulator.dropped:
            accumulator = replace(accumulator, remaining=saved)
        else:
            faulty = [name for name, profile in profiles.items() if profile.fault]
            omitted = (*faulty, *many_names(profiles, [*rules.declared, *plan.needed]))
            accumulator = replace(accumulator, profiles=saved, omitted=omitted)
        columns = [
            _widest(name, profiles.get(name), rules.missing == DROP and name not in plan.spared)
            for name in names
            if name not in accumulator.omitted
        ]
        terms: list[Term] = [(column.name, one) for column in columns for one in column.parts]
        require_room(len(terms), plan.fold_count)
        encoded = encode(part, columns, weights, block=block)
        if encoded.missing:
            kept, known = kept[~np.any(list(encoded.missing.values()), axis=0)], profiles
            accumulator = replace(accumulator, dropped=accumulator.rows - len(kept), remaining={})
            continue
        if not terms:
            break
        offset, y = roles.at("offset", kept), roles.response.values[kept]
        folds = fold_rows(plan, table, kept, index)
        # A mean of 0 may be that of no values, and should not displace another chunk's.
        numbers = {column.name for column in columns if not column.levels}
        means = zip(terms, encoded.means.tolist(), strict=True)
        accumulator = replace(
            accumulator,
            terms=tuple(terms),
            parts=_moments_by_fold(
                encoded.matrix(), y, roles.at("weights", kept), offset, counts, folds
            ),
            offset=_offset_name(offset, accumulator.offset),
            fills=tuple((term, mean) for term, mean in means if mean and term[0] in numbers),
        )
        break
    return accumulator, kept


@serial_blas()
def accumulate(X: Any, plan: Plan, index: int = 0) -> Accumulator:
    """Of an array or a table in memory. `index`, its place among the chunks, varies the folds."""
    table, data = as_named_columns(X, plan.y, plan.data)
    if table is None:
        require_gaussian(data.family or implied_family(plan.y))
        return of_array(X, plan, index)
    if data.family is None and plan.y is not None:  # one chunk cannot tell 0 and 1 from counts
        require_gaussian(family_of_column(*located(table, "y", plan.y, as_labels=True)))
    roles = assign_roles(table, plan.y, replace(data, family=Gaussian()), plan.folds)
    require_gaussian(roles.response.family)
    return of_table(table, roles, plan, index)[0]
