"""From the accumulator of all rows to the design that a fit in memory would have made."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from surefit.design import notes as say
from surefit.design.cells import require_categories
from surefit.design.dataset import Dataset, Source, note_indicators
from surefit.design.encoding import Design, columns_of
from surefit.design.table import Table, option
from surefit.errors import InputError
from surefit.large.accumulator import Accumulator, Term
from surefit.large.chunk import gap_error
from surefit.large.plan import Plan, Stream
from surefit.objective.moments import SampleMoments


def accumulate_stream(stream: Stream, plan: Plan) -> Accumulator:
    """One pass; and a second if the chunks took a column for what, over all rows, it is not."""
    accumulator = stream.accumulate(plan)
    text = {name: accumulator.text[name] for name in accumulator.mixed if name in accumulator.text}
    empty = tuple(accumulator.empty) if plan.missing == "drop" else ()
    return (
        stream.accumulate(replace(plan, text=text, empty=empty)) if text or empty else accumulator
    )


def _imputed(accumulator: Accumulator) -> Accumulator:
    """With each gap holding the weighted mean of the values that are present."""
    whole, fills = accumulator.whole, {}
    for term, gap in accumulator.gapped().items():
        j, fill = accumulator.places[term], accumulator.fills.get(term, 0.0)
        present = (1 - whole.origin[gap]) - whole.means[gap]
        excess = (whole.origin[j] - fill) + whole.means[j]
        fills[term] = fill + float(excess / present) if present > 0 else 0.0
    return accumulator.refilled(fills)


def _notes(accumulator: Accumulator) -> list[str]:
    """What became of rows and gaps, once it is sure that the options allow it."""
    notes, empty = list(accumulator.notes), accumulator.empty
    gaps = {
        one: accumulator.gaps[one]
        for one in accumulator.predictors
        if 0 < accumulator.gaps.get(one, 0) < accumulator.rows
    }
    if accumulator.unanswered:
        notes.append(say.no_response(accumulator.unanswered, accumulator.response))
    if empty and accumulator.rows and accumulator.dropped == accumulator.rows and not gaps:
        raise InputError(
            f"Column {empty[0]!r} has no values, so every row was left out. "
            f"Leave it out with {option('drop', empty[0])}."
        )
    if empty and accumulator.rows:
        notes.append(say.no_values(empty))
    if gaps and accumulator.missing == "error":
        name = next(iter(gaps))
        raise gap_error(name, accumulator.first_gaps[name])
    if gaps:
        drops = accumulator.missing == "drop"
        notes.append(say.rows_dropped(accumulator.dropped, gaps) if drops else say.imputed(gaps))
    return notes


def _require_columns(accumulator: Accumulator) -> None:
    for name in accumulator.mixed:
        raise InputError(
            f"Column {name!r} is numbers in one part of the data and categories in another. "
            + (
                accumulator.text.get(name)
                or f"Give it one type, or use {option('categorical', name)}."
            )
        )
    for name, counts in accumulator.levels.items():
        why = partial(accumulator.text.__getitem__, name) if name in accumulator.text else None
        require_categories(name, counts, name in accumulator.declared, why)


def settled(
    accumulator: Accumulator, has_intercept: bool, file: str | None
) -> tuple[Dataset, list[SampleMoments]]:
    """A design whose X is the moments of all rows; and the moments of each fold."""
    notes, empty = _notes(accumulator), set(accumulator.empty if accumulator.rows else ())
    names = [name for name in accumulator.predictors if name not in empty]
    if names and not accumulator.parts and accumulator.rows > accumulator.dropped:
        raise InputError("weights are all 0. Give at least one row a positive weight.")
    if not names or not accumulator.parts:
        raise say.nothing_to_fit(file, bool(names), notes)
    _require_columns(accumulator)
    columns = columns_of(names, accumulator.levels, has_intercept)
    terms: list[Term] = []
    for name, levels, baseline in columns:
        terms += [(name, one) for one in levels if one != baseline] if levels else [(name, None)]
    final = _imputed(accumulator).over(tuple(terms))
    whole, folds = final.whole, [final.parts[label] for label in sorted(final.parts)]
    if not accumulator.is_named:
        return Dataset(whole, None, None, None, Source(offset=accumulator.offset)), folds
    means = np.asarray(whole.origin + whole.means)[:-1]
    encoding = Design(tuple(columns), means, accumulator.missing == "impute")
    note_indicators(encoding, notes)
    left_out = accumulator.unanswered + accumulator.dropped
    source = Source(
        encoding, accumulator.response, accumulator.offset, file, left_out, tuple(notes)
    )
    header = Table(pl.DataFrame(), accumulator.predictors)
    return Dataset(whole, None, None, None, source, header, accumulator.predictors), folds
