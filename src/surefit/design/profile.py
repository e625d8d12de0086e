"""What a column holds, as far as some of its rows show. The profiles of chunks merge."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from surefit.arrays import Flags, Floats
from surefit.design import dates
from surefit.design.cells import (
    BLANK,
    CODE,
    FEW_VALUES,
    MISSING_CODE,
    NO_NUMBER,
    cells_of,
    codes_of,
    count_labels,
    declared_order,
    is_typed,
    numbers_of,
    parse_numbers,
    require_no_infinity,
    stray_cell,
    trimmed,
    unit_of,
)
from surefit.design.table import Table
from surefit.errors import InputError

# The kinds of column. Where chunks disagree, the later kind here is right.
KINDS = EMPTY, INDEX, NUMBERS, LABELS, DATES = "empty", "index", "numbers", "labels", "dates"
# A number with grouping, a currency or a unit: "1,200", "$5", "(3.1)", "12 kg", "1.5kg".
MEASURED = r"^[^\p{L}\d]{0,3}(\d[\d.,'\s]*([^\p{L}\d]{0,3}|\s\D{1,12})|\d+\.\d+\D{1,12})$"
DOTTED = r"\.\d{1,2}\.|\.\d+\.\d{1,2}\b"  # as versions and addresses are, and thousands are not
_DIGIT = re.compile(r"\d")
# Beyond this many different cells, no other rows can change what a column is taken for.
MANY_VALUES = 200
# Whole numbers under such a name number the rows, if no two are alike in more than a few rows.
INDEX_NAME = re.compile(r"(?i:(.*[_. ])?id|row[_. ]?(names?|number)|index)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Profile:
    kind: str = NUMBERS
    notation: str = ""  # the unit of numbers, or the order of dates
    missing: int = 0
    first_missing: str = ""  # where
    levels: dict[str, int] = field(default_factory=dict)  # how often each label occurs
    order: tuple[str, ...] = ()  # of the labels, if their type declares one
    calendar: dates.Calendar | None = None
    doubt: str = ""  # why text is not numbers, or a date that can be read in two ways
    fault: str = ""  # what no other rows can mend
    is_mixed: bool = False  # chunks read the cells in different ways

    def merged(self, other: "Profile") -> "Profile":
        if self is other is PLAIN:
            return self
        low, high = sorted((self, other), key=_rank)
        is_alike = low.kind == high.kind or (low.kind, high.kind) == (INDEX, NUMBERS)
        is_mixed = low.kind != EMPTY and not (is_alike and _reads_alike(low, high))
        calendars = [one.calendar for one in (self, other) if one.calendar]
        return replace(
            high,
            missing=self.missing + other.missing,
            first_missing=self.first_missing or other.first_missing,
            levels=dict(sorted((Counter(self.levels) + Counter(other.levels)).items())),
            order=_merged_order(self.order, other.order),
            calendar=calendars[0].merged(calendars[-1]) if calendars else None,
            doubt=self.doubt or other.doubt,
            fault=self.fault or other.fault,
            is_mixed=is_mixed or self.is_mixed or other.is_mixed,
        )


PLAIN = Profile()  # numbers, all present


def _rank(profile: Profile) -> tuple[int, bool, bool]:
    """Higher for a reading that tells more. A chunk with few values takes "3 kg" for a label."""
    kind, notation = profile.kind, profile.notation
    place = KINDS.index(LABELS if kind == NUMBERS and notation else kind)
    return place, notation not in ("", dates.YEAR_FIRST), notation != dates.EITHER


def _reads_alike(low: Profile, high: Profile) -> bool:
    """Whether the notation of `high` would have given the rows of `low` the same values."""
    if low.notation == dates.YEAR_FIRST:
        return high.notation != dates.CLOCK
    pair = low.notation, high.notation
    return low.notation in ("", high.notation) or pair == (dates.EITHER, dates.DAY_FIRST)


def _natural(label: str) -> tuple[int, str]:
    return len(label) if label.isdecimal() else 0, label


def _merged_order(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """Partitions that were each made categorical have each sorted their own levels."""
    both = tuple(dict.fromkeys(one + other))
    is_sorted = all(list(part) == sorted(part, key=_natural) for part in (one, other))
    return tuple(sorted(both, key=_natural)) if is_sorted else both


def is_spoiled_numbers(levels: dict[str, int]) -> bool:
    """Whether labels are more likely numbers with some stray cells than categories."""
    if not any(map(_DIGIT.search, levels)):
        return False
    text, counts = pl.Series(list(levels), dtype=pl.String), np.array(list(levels.values()))
    plain, stray = (one.to_numpy() for one in parse_numbers(text))
    if not stray.any():
        return False
    is_measured = text.str.contains(MEASURED) & ~text.str.contains(DOTTED)
    is_number = ~np.isnan(plain) | is_measured.to_numpy()
    if 2 * is_number.sum() < len(text) and 2 * counts[is_number].sum() < counts.sum():
        return False
    words = int((stray & ~is_number).sum())
    if words > max(FEW_VALUES, len(text) / 10):  # such as ticket numbers, some with letters
        return False
    is_grouped = text.str.contains(r"^[-+]?\d[\d.,'\s]*$").to_numpy()
    recurs = (counts[stray & ~is_grouped] > 1).any()  # as "3+" or "refused" does among 1 and 2
    return bool(is_number.sum() > FEW_VALUES or not (recurs or counts[is_number].sum() < 2 * words))


def _date_order(distinct: pl.Series, preferred: str | None) -> str:
    """Of text that is mostly dates; otherwise ""."""
    text = trimmed(distinct)
    text = text.filter(~text.str.to_lowercase().is_in(NO_NUMBER))
    looks = text.str.contains(dates.LOOKS) & text.cast(pl.Float64, strict=False).is_null()
    if 2 * looks.sum() < len(text):
        return ""
    order = dates.order_of(text, preferred)
    stray = dates.parse_dates(text, order)[1]
    are_seasons = text.str.contains(r"^\d{4}[-/]\d\d$").all()  # "2019-20"
    are_ratios = text.str.contains(r"^\d+:\d+$").all() and len(text) <= FEW_VALUES  # "1:2"
    return "" if stray.sum() > (0 if are_seasons or are_ratios else len(text) / 2) else order


def _is_index(table: Table, name: str) -> bool:
    if len(table) <= FEW_VALUES or not INDEX_NAME.fullmatch(name):
        return False
    values = numbers_of(table, name)
    if not np.isfinite(values).all() or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    return name.lower() != "index" or bool(np.ptp(values) < 2 * len(values))  # not one of prices


def _reading(table: Table, name: str, date_order: str | None) -> Profile:
    """The kind and notation that the cells suggest."""
    if name in table.numeric:
        return Profile(INDEX) if _is_index(table, name) else PLAIN
    cells = cells_of(table, name)
    if cells.dtype.is_temporal():
        return Profile(DATES, dates.order_of(cells, None))
    if is_typed(cells):
        return Profile(LABELS)
    distinct = trimmed(cells.unique().sort())
    numbers, stray = parse_numbers(distinct)
    if not stray.any():
        digits = distinct.filter(numbers.is_not_null())
        are_codes = digits.str.contains(CODE).any() and digits.str.contains(r"^\d+$").all()
        return Profile(LABELS if are_codes else INDEX if _is_index(table, name) else NUMBERS)
    if not distinct.str.contains("[0-9]").any():
        return Profile(LABELS)
    if unit := unit_of(distinct):
        return Profile(NUMBERS, unit)
    order = _date_order(distinct, date_order)
    return Profile(DATES, order) if order else Profile(LABELS)


def days_of(table: Table, name: str, order: str) -> Floats:
    """A column that must be dates, in days since 1970, with NaN for missing values."""
    days, stray = dates.parse_dates(cells_of(table, name), order)
    if stray.any():
        wanted = "a time of day" if order == dates.CLOCK else "a date like the others"
        raise InputError(stray_cell(table, name, stray, wanted))
    return days


def _of_labels(
    table: Table, name: str, is_declared: bool, counts: Floats | None
) -> tuple[Profile, Flags]:
    cells = cells_of(table, name)
    typed = is_declared or is_typed(cells)
    levels, doubt = count_labels(cells, typed, counts), ""
    is_missing = np.zeros(len(cells), bool)
    if levels.pop(BLANK, 0):
        is_missing = codes_of(cells, dict.fromkeys(levels, 0))[0] == MISSING_CODE
    is_identifier = name.lower() != "index" and INDEX_NAME.fullmatch(name)
    distinct = cells.unique()
    if not (typed or is_identifier) and len(words := distinct.filter(parse_numbers(distinct)[1])):
        doubt = stray_cell(table, name, cells.is_in(words.implode()).fill_null(False))
        if len(levels) > MANY_VALUES and is_spoiled_numbers(levels):
            raise InputError(doubt)
    return Profile(LABELS, levels=levels, order=declared_order(cells), doubt=doubt), is_missing


def _of_dates(table: Table, name: str, order: str) -> tuple[Profile, Flags]:
    days = days_of(table, name, order)
    is_missing, doubt = np.isnan(days), ""
    if order == dates.EITHER:
        swapped = days_of(table, name, dates.MONTH_FIRST)
        for row in np.flatnonzero(np.nan_to_num(days - swapped))[:1].tolist():
            doubt = f"Column {name!r} has {cells_of(table, name)[row]!r} at {table.place(row)}"
    calendar = None if is_missing.all() else dates.Calendar.of(days[~is_missing])
    return Profile(DATES, order, calendar=calendar, doubt=doubt), is_missing


def profile_of(
    table: Table, name: str, is_declared: bool = False, date_order: str | None = None,
    known: Profile | None = None, counts: Floats | None = None,
) -> Profile:  # fmt: skip
    """`is_declared` makes it labels. `known`, from all rows, says how to read these."""
    try:
        if known is None or known.kind == EMPTY:
            known = Profile(LABELS) if is_declared else _reading(table, name, date_order)
        if known.kind == LABELS:
            profile, is_missing = _of_labels(table, name, is_declared, counts)
        elif known.kind == DATES:
            profile, is_missing = _of_dates(table, name, known.notation)
        else:
            values = numbers_of(table, name, known.notation)
            require_no_infinity(table, name, values)
            profile, is_missing = Profile(known.kind, known.notation), np.isnan(values)
    except InputError as error:
        return Profile(fault=str(error))
    return with_missing(profile, table, is_missing, counts)


def with_missing(
    profile: Profile, table: Table, is_missing: Flags, counts: Floats | None
) -> Profile:
    if not (rows := np.count_nonzero(is_missing)):
        return profile
    missing = int(rows if counts is None else counts[is_missing].sum())
    profile = Profile(EMPTY) if rows == len(is_missing) else profile
    return replace(profile, missing=missing, first_missing=table.place(int(is_missing.argmax())))
