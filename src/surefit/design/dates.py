"""The terms that dates and times give."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.design.distinct import Cells
from surefit.design.stamps import CLOCK, DATE_ORDERS, YEAR_FIRST

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
TREND, SEASON, HOUR = ("years",), ("season sin", "season cos"), ("hour sin", "hour cos")
YEAR = 365.2425
YEAR_2000 = 10957  # in days since 1970
# A cycle can be told from the trend once it has run this often.
LEAST_CYCLES = 1.5


@dataclass(frozen=True)
class Calendar:
    """What some dates span. It merges with that of other dates."""

    first: float
    last: float
    marks: tuple[str, ...]  # the weekdays, months, days of the month and hours that occur

    @classmethod
    def of(cls, days: Floats) -> "Calendar":
        stamps = np.unique(np.rint(days * 864e5).astype("datetime64[ms]").astype("datetime64[h]"))
        hours, months = stamps.astype(np.int64), stamps.astype("datetime64[M]")
        fields = {
            "month": months.astype(np.int64) % 12 + 1,
            "day": (stamps - months).astype(np.int64) // 24 + 1,
            "hour": hours % 24,
        }
        marks = [f"{name} {one}" for name, values in fields.items() for one in np.unique(values)]
        marks += [WEEKDAYS[one] for one in np.unique((hours // 24 + 3) % 7)]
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


def order_for(cells: Cells, trained: str) -> str:
    """For new rows: the order of the training rows; if those showed none, these rows' own."""
    own = cells.date_order(None) if trained == YEAR_FIRST else trained
    return own if own in DATE_ORDERS else trained
