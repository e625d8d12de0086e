"""From the accumulator of all rows to the dataset that a fit in memory would have made."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surefit.design.dataset import Dataset, Source
from surefit.design.encoding import Column
from surefit.design.learning import (
    DROP,
    Rules,
    design_of,
    learn,
    nothing_to_fit,
    rows_dropped,
)
from surefit.design.profile import EMPTY, LABELS
from surefit.design.roles import rows_left_out
from surefit.design.table import Table, option
from surefit.design.text import BLANK
from surefit.errors import InputError
from surefit.families import Gaussian
from surefit.families.outputs import MultiGaussian
from surefit.large.accumulator import Accumulator, Term
from surefit.large.plan import Plan
from surefit.objective.moments import SampleMoments


def require_readable(accumulator: Accumulator) -> None:
    """Raise the faults that no further rows could mend."""
    certain = {
        name: replace(profile, doubt="")
        for name, profile in accumulator.profiles.items()
        if profile.fault or (profile.missing and profile.kind != LABELS)
    }
    learn(list(certain), certain, Rules(accumulator.missing))


def _mixed(accumulator: Accumulator) -> list[str]:
    return [name for name, one in accumulator.profiles.items() if one.is_mixed and not one.fault]


def _spared(accumulator: Accumulator, columns: list[Column]) -> tuple[str, ...]:
    """The columns whose missing values should drop no row: left out, or with a term for them."""
    dropping = {column.name for column in columns if not column.takes_missing}
    absent = [name for name, profile in accumulator.profiles.items() if profile.missing]
    return tuple(name for name in absent if name not in dropping and accumulator.missing == DROP)


def revised(accumulator: Accumulator, plan: Plan) -> Plan | None:
    """The plan for another pass, if the terms of this one cannot give the design of all rows."""
    profiles = accumulator.profiles
    if _mixed(accumulator):
        return replace(plan, known=profiles)
    rules = Rules(accumulator.missing, accumulator.declared, dropped=_dropped(plan))
    columns = learn(accumulator.predictors, profiles, rules).columns
    needed = tuple(column.name for column in columns if column.name in accumulator.omitted)
    spared = _spared(accumulator, columns)
    if not needed and spared == plan.spared:
        return None
    return replace(plan, known=profiles, needed=plan.needed + needed, spared=spared)


def _dropped(plan: Plan) -> list[str]:
    return [] if plan.data.drop is None else list(map(str, np.atleast_1d(plan.data.drop)))


def _imputed(accumulator: Accumulator, columns: list[Column]) -> Accumulator:
    """With the weighted mean of the present values for each missing one, unless it is a level."""
    whole, old, fills = accumulator.whole, dict(accumulator.fills), {}
    levelled = {column.name for column in columns if BLANK in column.levels}
    for term, flag in accumulator.incomplete().items():
        j, fill = accumulator.places[term], old.get(term, 0.0)
        present = (1 - whole.origin[flag]) - whole.means[flag]
        excess = (whole.origin[j] - fill) + whole.means[j]
        if present > 0 and term[0] not in levelled:
            fills[term] = fill + float(excess / present)
    return accumulator.refilled(fills)


def _sums(columns: list[Column]) -> dict[Term, list[Term]]:
    """Each term of the design, as a sum of an accumulator's terms."""
    sums = {(one.name, part): [(one.name, part)] for one in columns for part in one.parts}
    for column in columns:
        for label, level in column.aliases:
            sums.get((column.name, level), []).append((column.name, label))
    return sums


def _notes(accumulator: Accumulator) -> list[str]:
    """On the rows that were left out."""
    notes, profiles = list(accumulator.notes), accumulator.profiles
    notes += rows_left_out(
        accumulator.unanswered, accumulator.void, *(accumulator.responses or [accumulator.response])
    )
    if accumulator.dropped == accumulator.rows:
        for name in [name for name, profile in profiles.items() if profile.kind == EMPTY]:
            raise InputError(
                f"Column {name!r} has no values, so every row was left out. "
                f"Leave it out with {option('drop', name)}."
            )
    if accumulator.dropped:
        left = accumulator.fitted_profiles
        missing = {
            name: profiles[name].missing
            for name in accumulator.predictors
            if name in profiles and profiles[name].missing
            if not (name in left and left[name].missing)
        }
        notes.append(rows_dropped(accumulator.dropped, missing))
    return notes


def finished(
    accumulator: Accumulator, has_intercept: bool = True,
    reference: Mapping[Any, Any] | None = None, file: str | None = None,
) -> tuple[Dataset, list[SampleMoments]]:  # fmt: skip
    """A dataset whose X is the moments of all rows; and the moments of each fold."""
    for name in _mixed(accumulator):
        profile = accumulator.profiles[name]
        kinds = f"numbers in one part of the data and {profile.kind} in another"
        if profile.notation:
            raise InputError(
                f"Column {name!r} is written one way in one part of the data, and "
                "another way in another. Give it one type, such as numbers or dates."
            )
        raise InputError(
            f"Column {name!r} is {kinds}. Give it one type, or use {option('categorical', name)}. "
            f"{profile.doubt}".strip()
        )
    header = Table(None, accumulator.predictors)
    baselines = {header.find(name): level for name, level in (reference or {}).items()}
    rules = Rules(accumulator.missing, accumulator.declared, None, baselines, has_intercept)
    notes, has_rows = _notes(accumulator), accumulator.rows > accumulator.dropped
    columns, remarks = learn(accumulator.predictors, accumulator.fitted_profiles, rules)
    for name in [column.name for column in columns if column.name in accumulator.omitted]:
        raise InputError(
            f"Column {name!r} looked like names in part of the data, but its labels repeat. Give "
            f"{option('categorical', name)} to Moments.of."
        )
    if columns and has_rows and not accumulator.parts:
        raise InputError("weights are all 0. Give at least one row a positive weight.")
    if not columns or not has_rows:
        raise nothing_to_fit(file, bool(columns), [*notes, *remarks])
    final = _imputed(accumulator, columns).mapped(_sums(columns))
    whole, folds = final.whole, [final.parts[label] for label in sorted(final.parts)]
    responses = accumulator.responses
    family = MultiGaussian(len(responses)) if responses else Gaussian()
    if not accumulator.is_named:
        return Dataset(
            whole, None, Source(offset=accumulator.offset, responses=responses), family
        ), folds
    design = design_of(
        columns, np.asarray(whole.origin + whole.means)[: whole.p], accumulator.missing
    )
    left_out = accumulator.unanswered + accumulator.void + accumulator.dropped
    source = Source(
        design,
        accumulator.response,
        accumulator.offset,
        file,
        left_out,
        (*notes, *remarks),
        responses=responses,
    )
    return Dataset(whole, None, source, family, predictors=accumulator.predictors), folds
