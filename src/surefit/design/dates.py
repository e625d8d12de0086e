"""Dates and times: how they are read, and the terms that they give."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from surefit.arrays import Floats
from surefit.design.cells import NO_NUMBER, trimmed

# How a column's dates are written. YEAR_FIRST includes all forms that leave no doubt.
YEAR_FIRST, DAY_FIRST, MONTH_FIRST, EITHER, CLOCK = "ymd", "dmy", "mdy", "either", "clock"
DATE_ORDERS = (DAY_FIRST, MONTH_FIRST)
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
TREND, SEASON, HOUR = ("years",), ("season sin", "season cos"), ("hour sin", "hour cos")
YEAR = 365.2425
YEAR_2000 = 10957  # in days since 1970
# A cycle can be told from the trend once it has run this often.
LEAST_CYCLES = 1.5
# Two digits of a year from here on are of the last century: birth dates outnumber far plans.
PIVOT = 40

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:\.\d+)?(?: ?[ap]m)?"
_ZONE = r"(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
_PARTS = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.*?)(?:(?:^|t|,? +)({_TIME}){_ZONE})?$"
_NUMERIC = r"^(?:\d{1,2}[-/]\d{1,2}[-/]|\d\d\.\d\d\.)\d\d$|^\d{1,2}[-/.] ?\d{1,2}[-/.] ?\d{4}$"
LOOKS = rf"(?i)^\d{{1,4}}[-/.] ?\d|^\d{{4}} ?q\d|\d:\d\d|\b{_MONTH}[-., /]*\d"
# After every run of separators has become one space: a pattern, what to add, and the format.
_FORMS = (
    (r"^\d{4} \d\d? \d\d?$", "", "%Y %m %d"),
    (r"^\d{4} \d\d$", " 1", "%Y %m %d"),
    (r"^\d\d? \d{4}$", " 1", "%m %Y %d"),
    (r"^\d\d? [a-z]+ \d{4}$", "", "%d %b %Y"),
    (r"^[a-z]+ \d\d? \d{4}$", "", "%b %d %Y"),
    (r"^[a-z]+ \d{4}$", " 1", "%b %Y %d"),
    (r"^\d{4} [a-z]+$", " 1", "%Y %b %d"),
)
_QUARTERS = {" q1": " 01", " q2": " 04", " q3": " 07", " q4": " 10"}


def _days_of_dates(written: pl.Expr, order: str) -> pl.Expr:
    text = written.str.replace(_MONTH, " $1 ").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    text = text.str.replace(r"^(\d{4})[- ]?q", "$1 q").str.replace_many(_QUARTERS)
    text = text.str.replace_all(r"[-/., ]+", " ").str.strip_chars()
    for century, decades in ("20", f"0-{PIVOT // 10 - 1}"), ("19", "0-9"):
        text = text.str.replace(rf"^(\w{{1,3}} \w+) ([{decades}]\d)$", f"$1 {century}$2")
    is_decimal = written.str.contains(r"^\d+\.\d+$")
    forms = [(text.str.contains(shape) & ~is_decimal, end, form) for shape, end, form in _FORMS]
    if order != YEAR_FIRST:
        form = "%m %d %Y" if order == MONTH_FIRST else "%d %m %Y"
        forms.append((written.str.contains(_NUMERIC), "", form))
    dates = (
        pl.when(fits).then(text + end).str.to_date(form, strict=False) for fits, end, form in forms
    )
    return pl.coalesce(*dates).cast(pl.Float64)


def _share_of_day(time: pl.Expr) -> pl.Expr:
    hours, minutes, seconds = (
        time.str.extract(r"(\d+):([\d.]+):?([\d.]+)?", k).cast(pl.Float64).fill_null(0)
        for k in (1, 2, 3)
    )
    afternoon = 12 * time.str.ends_with("pm").cast(pl.Float64)
    hours = pl.when(time.str.ends_with("m")).then(hours % 12 + afternoon).otherwise(hours)
    return (hours + minutes / 60 + seconds / 3600) / 24


def parse_dates(cells: pl.Series, order: str) -> tuple[Floats, pl.Series]:
    """Days since 1970 on the local clock, or NaN; and whether each cell is stray."""
    if cells.dtype.is_temporal():
        if cells.dtype == pl.Time:
            days = cells.cast(pl.Int64) / 864e11
        else:
            local = cells.cast(pl.Datetime("ms")) if cells.dtype == pl.Date else cells
            days = local.dt.replace_time_zone(None).dt.epoch("ms") / 864e5
        return np.array(days.to_numpy(), float), pl.zeros(len(cells), pl.Boolean, eager=True)
    text = trimmed(cells).str.to_lowercase().alias("text").to_frame()
    # A workbook gives a time of day the date 1899-12-31.
    parts = pl.col("text").str.replace(r"^1899-12-31 ", "").str.extract_groups(_PARTS)
    distinct = text.unique().with_columns(date=parts.struct[0], time=parts.struct[1])
    time = _share_of_day(pl.col("time"))
    found: pl.Expr
    if order == CLOCK:
        # Beside 1:02:03, 59:30 may be minutes and seconds.
        colons = pl.col("time").str.count_matches(":")
        is_doubtful = (colons == 1) & (colons.max() == 2) & (time > 1)
        found = pl.when((pl.col("date") == "") & (colons > 0) & ~is_doubtful).then(time)
    else:
        found = _days_of_dates(pl.col("date"), order) + time
    days = text.join(distinct.with_columns(days=found), "text", "left", maintain_order="left")[
        "days"
    ]
    return np.array(days.to_numpy(), float), days.is_null() & ~text["text"].is_in(NO_NUMBER)


def order_of(distinct: pl.Series, preferred: str | None) -> str:
    """The way of writing that explains the most cells. EITHER if two explain them differently."""
    if distinct.dtype.is_temporal():
        return CLOCK if distinct.dtype == pl.Time else YEAR_FIRST
    days = {}
    for order in YEAR_FIRST, CLOCK, *([preferred] if preferred else DATE_ORDERS):
        days[order], stray = parse_dates(distinct, order)
        if order in (YEAR_FIRST, CLOCK) and not stray.any():
            return order
    read = {order: int(np.isfinite(values).sum()) for order, values in days.items()}
    best = max(read, key=read.__getitem__)
    is_tied = best == DAY_FIRST and read.get(MONTH_FIRST) == read[best]
    return EITHER if is_tied and not trimmed(distinct).str.contains(r"^\d+\.").all() else best


@dataclass(frozen=True)
class Calendar:
    """What some dates span. It merges with that of other dates."""

    first: float
    last: float
    marks: tuple[str, ...]  # the weekdays, months, days of the month and hours that occur

    @classmethod
    def of(cls, days: Floats) -> "Calendar":
        stamps = pl.Series(np.rint(days * 864e5).astype(np.int64)).cast(pl.Datetime("ms")).dt
        fields = {"month": stamps.month(), "day": stamps.day(), "hour": stamps.hour()}
        marks = [f"{name} {one}" for name, values in fields.items() for one in values.unique()]
        marks += [WEEKDAYS[one - 1] for one in stamps.weekday().unique()]
        return cls(float(days.min()), float(days.max()), tuple(sorted(marks)))

    def merged(self, other: "Calendar") -> "Calendar":
        marks = tuple(sorted({*self.marks, *other.marks}))
        return Calendar(min(self.first, other.first), max(self.last, other.last), marks)

    def terms(self, order: str) -> tuple[str, ...]:
        """A trend, and each cycle that the span covers and the dates resolve."""
        if order == CLOCK:
            return all_terms(order)
        cycles = (self.last - self.first) / LEAST_CYCLES
        months, days, hours = (
            sum(mark.startswith(field) for mark in self.marks) for field in ("month", "day", "hour")
        )
        # The first or last of each month falls on any weekday, which then means nothing.
        weekdays = [one for one in WEEKDAYS if one in self.marks and cycles >= 7 and days > 4]
        season = SEASON if cycles >= YEAR and months > 2 else ()
        return (*TREND, *season, *weekdays[1:], *(HOUR if cycles >= 1 and hours > 2 else ()))

    def __str__(self) -> str:
        ends = (np.datetime64(int(np.floor(one)), "D") for one in (self.first, self.last))
        return " to ".join(map(str, ends))


def all_terms(order: str) -> tuple[str, ...]:
    return ("hours",) if order == CLOCK else (*TREND, *SEASON, *WEEKDAYS, *HOUR)


def term_values(term: str, days: Floats) -> Floats:
    """One of `all_terms`, for days since 1970, which began on a Thursday. NaN stays."""
    years = (days - YEAR_2000) / YEAR
    if term in WEEKDAYS:
        return np.where(np.isnan(days), np.nan, (np.floor(days) + 3) % 7 == WEEKDAYS.index(term))
    if term in SEASON + HOUR:
        angle = 2 * np.pi * ((years if term in SEASON else days) % 1)
        return np.asarray(np.sin(angle) if term.endswith("sin") else np.cos(angle))
    return 24 * days if term == "hours" else years


def order_for(cells: pl.Series, trained: str) -> str:
    """For new rows: the order of the training rows; if those showed none, these rows' own."""
    own = order_of(cells.unique(), None) if trained == YEAR_FIRST else trained
    return own if own in DATE_ORDERS else trained
