"""Dates and times of day, read from text."""

import re
from collections.abc import Sequence
from datetime import date
from math import nan

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.design.text import NO_NUMBER, flags

# How a column's dates are written. YEAR_FIRST includes all forms that leave no doubt.
YEAR_FIRST, DAY_FIRST, MONTH_FIRST, EITHER, CLOCK = "ymd", "dmy", "mdy", "either", "clock"
DATE_ORDERS = (DAY_FIRST, MONTH_FIRST)
# Two digits of a year from here on are of the last century: birth dates outnumber far plans.
PIVOT = 40
LONGEST = 80  # characters; on much longer text the patterns below would be slow

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(f"({'|'.join(_MONTHS)})[a-z]*")
LOOKS = re.compile(rf"(?i)^\d{{1,4}}[-/.] ?\d|^\d{{4}} ?q\d|\d:\d\d|\b{_MONTH.pattern}[-., /]*\d")
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_TIME = re.compile(
    r"(?:^|t|,? +)(\d{1,2}):(\d\d(?:\.\d+$)?)(?::(\d\d(?:\.\d+)?))?(?: ?([ap])m)?"
    r"(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?$"
)
_NUMERIC = re.compile(r"(?:\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)\d\d|\d\d?[-/.] ?\d\d?[-/.] ?\d{4}")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_SEPARATORS = re.compile(r"[-/., ]+")
_SHORT_YEAR = re.compile(r"\w{1,3} \w+ (\d\d)")
_DECIMAL = re.compile(r"\d+\.\d+")
# The forms that leave no doubt, once every run of separators has become one space.
_FORMS = [
    re.compile(
        form.format(y=r"(?P<y>\d{4})", m=r"(?P<m>\d\d?)", b="(?P<m>[a-z]{3})", d=r"(?P<d>\d\d?)")
    )
    for form in (
        "{y} {m} {d}", r"{y} (?=\d\d){m}", "{m} {y}", "{d} {b} {y}", "{b} {d} {y}", "{b} {y}",
        "{y} {b}",
    )
]  # fmt: skip
_EPOCH = date(1970, 1, 1).toordinal()


def _day(y: str, m: str, d: str = "1") -> float:
    try:
        month = int(m) if m.isdecimal() else _MONTHS.index(m) + 1
        return date(int(y), month, int(d)).toordinal() - _EPOCH
    except ValueError:
        return nan


def _readings(written: str) -> tuple[float, float]:
    """Days since 1970 if the day comes first, and if the month does. NaN for no date."""
    if quarter := _QUARTER.fullmatch(written):
        written = f"{quarter[1]}-{3 * int(quarter[2]) - 2}-1"
    text = _MONTH.sub(lambda month: f" {month[1]} ", written, count=1)
    text = _SEPARATORS.sub(" ", _ORDINAL.sub("", text, count=1)).strip()
    if short := _SHORT_YEAR.fullmatch(text):
        text = f"{text[:-2]}{20 if int(short[1]) < PIVOT else 19}{short[1]}"
    if _NUMERIC.fullmatch(written):
        first, second, year = text.split()
        return _day(year, second, first), _day(year, first, second)
    for form in _FORMS:
        if (found := form.fullmatch(text)) and not _DECIMAL.fullmatch(written):
            return (_day(**found.groupdict()),) * 2
    return nan, nan


def _parts(text: str) -> tuple[str, float, int]:
    """What is written of the date; the time as a share of the day; and its count of colons."""
    text = text.removeprefix("1899-12-31 ")  # the date that a workbook gives to a time of day
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    if not (time := ":" in text and _TIME.search(text)):
        return text, 0.0, 0
    hours, minutes, seconds, half = time.groups()
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    share = (hour + float(minutes) / 60 + float(seconds or 0) / 3600) / 24
    return text[: time.start()], share, 2 if seconds else 1


class Stamps:
    """Some pieces of trimmed text, in every reading as dates or times."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = [one[: LONGEST + 1].lower() for one in texts]
        self.is_blank = flags(map(NO_NUMBER.__contains__, self.texts))
        parts = [_parts(one) for one in self.texts]
        written = [one[0] for one in parts]
        times, colons = (np.array([one[k] for one in parts], float) for k in (1, 2))
        known = {one: _readings(one) for one in set(written)}
        days = np.array([known[one] for one in written]).reshape(-1, 2).T + times
        is_numeric = flags(map(set(filter(_NUMERIC.fullmatch, known)).__contains__, written))
        # Beside 1:02:03, 59:30 may be minutes and seconds.
        is_doubtful = (colons == 1) & (colons == 2).any() & (times > 1)
        self._days = {
            YEAR_FIRST: np.where(is_numeric, nan, days[0]),
            CLOCK: np.where(~flags(written) & (colons > 0) & ~is_doubtful, times, nan),
            DAY_FIRST: days[0], EITHER: days[0], MONTH_FIRST: days[1],
        }  # fmt: skip

    def days(self, order: str) -> tuple[Floats, Flags]:
        """Days since 1970 on the local clock, or NaN; and whether each piece is stray."""
        return self._days[order], np.isnan(self._days[order]) & ~self.is_blank

    def order(self, preferred: str | None) -> str:
        """The way of writing that explains the most. EITHER if two explain as much, differently."""
        orders = YEAR_FIRST, CLOCK, *([preferred] if preferred else DATE_ORDERS)
        strays = {order: int(self.days(order)[1].sum()) for order in orders}
        best = min(strays, key=strays.__getitem__)
        if best != DAY_FIRST or strays.get(MONTH_FIRST) != strays[best]:
            return best
        written = (one for one in self.texts if one not in NO_NUMBER)
        return best if all(re.match(r"\d+\.", one) for one in written) else EITHER
