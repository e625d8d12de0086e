"""What a column holds, as far as some of its rows show. The profiles of chunks merge."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.design import dates, stamps
from surefit.design.cells import (
    MISSING_CODE,
    codes_of,
    count_labels,
    days_of,
    numbers_of,
    require_no_infinity,
    stray_cell,
)
from surefit.design.distinct import Cells
from surefit.design.table import Table
from surefit.design.text import BLANK, CODE, FEW_VALUES, NO_NUMBER, flags, parse_numbers
from surefit.errors import InputError

# The kinds of column. Where chunks disagree, the later kind here is right.
KINDS = EMPTY, INDEX, NUMBERS, LABELS, DATES = "empty", "index", "numbers", "labels", "dates"
# A number with grouping, a currency or a unit: "1,200", "$5", "(3.1)", "12 kg", "1.5kg".
MEASURED = re.compile(r"[\W_]{0,3}(\d[\d.,'\s]*([\W_]{0,3}|\s\D{1,12})|\d+\.\d+\D{1,12})")
# As versions and addresses are, and thousands are not.
DOTTED = re.compile(r"\.\d{1,2}\.|\.\d+\.\d{1,2}\b")
_GROUPED = re.compile(r"[-+]?\d[\d.,'\s]*")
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
    return place, notation not in ("", stamps.YEAR_FIRST), notation != stamps.EITHER


def _reads_alike(low: Profile, high: Profile) -> bool:
    """Whether the notation of `high` would have given the rows of `low` the same values."""
    if low.notation == stamps.YEAR_FIRST:
        return high.notation != stamps.CLOCK
    pair = low.notation, high.notation
    return low.notation in ("", high.notation) or pair == (stamps.EITHER, stamps.DAY_FIRST)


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
    text, counts = list(levels), np.array(list(levels.values()))
    plain, stray = parse_numbers(text)
    if not stray.any():
        return False
    is_measured = flags(MEASURED.fullmatch(one) and not DOTTED.search(one) for one in text)
    is_number = ~np.isnan(plain) | is_measured
    if 2 * is_number.sum() < len(text) and 2 * counts[is_number].sum() < counts.sum():
        return False
    words = int((stray & ~is_number).sum())
    if words > max(FEW_VALUES, len(text) / 10):  # such as ticket numbers, some with letters
        return False
    is_grouped = flags(map(_GROUPED.fullmatch, text))
    recurs = (counts[stray & ~is_grouped] > 1).any()  # as "3+" or "refused" does among 1 and 2
    return bool(is_number.sum() > FEW_VALUES or not (recurs or counts[is_number].sum() < 2 * words))


def _date_order(cells: Cells, preferred: str | None) -> str:
    """Of text that is mostly dates; otherwise ""."""
    text = [one[: stamps.LONGEST] for one in cells.texts if one.lower() not in NO_NUMBER]
    words = compress(cells.texts, cells.numbers()[1])
    if 2 * sum(1 for one in words if stamps.LOOKS.search(one[: stamps.LONGEST])) < len(text):
        return ""
    order = cells.date_order(preferred)
    are_seasons = all(re.fullmatch(r"\d{4}[-/]\d\d", one) for one in text)  # "2019-20"
    are_ratios = len(text) <= FEW_VALUES and all(re.fullmatch(r"\d+:\d+", one) for one in text)
    most_stray = 0 if are_seasons or are_ratios else len(text) / 2
    return "" if cells.days(order)[1].sum() > most_stray else order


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
    cells = table.cells(name)
    if cells.is_temporal:
        return Profile(DATES, cells.date_order(None))
    if cells.is_typed:
        return Profile(LABELS)
    numbers, stray = cells.numbers()
    if not stray.any():
        digits = list(compress(cells.texts, ~np.isnan(numbers)))
        are_codes = all(map(str.isdecimal, digits)) and any(map(re.compile(CODE).match, digits))
        return Profile(LABELS if are_codes else INDEX if _is_index(table, name) else NUMBERS)
    if not any(map(_DIGIT.search, cells.texts)):
        return Profile(LABELS)
    if cells.unit:
        return Profile(NUMBERS, cells.unit)
    order = _date_order(cells, date_order)
    return Profile(DATES, order) if order else Profile(LABELS)


def _of_labels(
    table: Table, name: str, is_declared: bool, counts: Floats | None
) -> tuple[Profile, Flags]:
    cells = table.cells(name)
    typed = is_declared or cells.is_typed
    levels, doubt = count_labels(cells, typed, counts), ""
    is_missing = np.zeros(len(table), bool)
    if levels.pop(BLANK, 0):
        is_missing = codes_of(cells, dict.fromkeys(levels, 0))[0] == MISSING_CODE
    is_identifier = name.lower() != "index" and INDEX_NAME.fullmatch(name)
    if not (typed or is_identifier) and (stray := cells.numbers()[1]).any():
        doubt = stray_cell(table, name, stray)
        if len(levels) > MANY_VALUES and is_spoiled_numbers(levels):
            raise InputError(doubt)
    return Profile(LABELS, levels=levels, order=cells.order, doubt=doubt), is_missing


def _of_dates(table: Table, name: str, order: str) -> tuple[Profile, Flags]:
    days = days_of(table, name, order)
    is_missing, doubt = np.isnan(days), ""
    if order == stamps.EITHER:
        swapped = days_of(table, name, stamps.MONTH_FIRST)
        for row in np.flatnonzero(np.nan_to_num(days - swapped))[:1].tolist():
            cells = table.cells(name)
            doubt = f"Column {name!r} has {cells.texts[cells.codes[row]]!r} at {table.place(row)}"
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
