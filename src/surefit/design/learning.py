"""What each column becomes, decided from its profile: the same for a frame and for merged chunks.

Nothing here looks at the response, so nothing of it can leak into held-out rows.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from surefit.arrays import Floats
from surefit.design import stamps
from surefit.design.encoding import Block, Column, Design
from surefit.design.profile import (
    DATES,
    EMPTY,
    INDEX,
    INDEX_NAME,
    LABELS,
    NUMBERS,
    PLAIN,
    Profile,
    is_spoiled_numbers,
    profile_of,
    with_missing,
)
from surefit.design.table import Table, counted, listed, option, require_distinct
from surefit.design.text import BLANK, LEDGER, label_of, spelling_key
from surefit.errors import InputError, unknown

MISSING = INDICATE, IMPUTE, DROP, ERROR = "indicate", "impute", "drop", "error"
# A column is crowded with over MANY_LEVELS; or with over FEW_LEVELS, and half as many as rows. Its
# levels of one row are pooled, since no other row can bear out an effect of theirs. If they are
# this share of its rows, it holds names.
MANY_LEVELS, FEW_LEVELS, SHARE_OF_NAMES = 50, 5, 0.8
RARE = "(rare)"

NOTES = {
    "empty": "Left out for having no values: {}.",
    "names": "Left out as names or row numbers, which hardly repeat: {}.",
    "unit": "Read as numbers, with their notation set aside: {}.",
    "dates": "Dates and times became a trend, and the cycles that they span: {}.",
    "spelling": "Spellings that differ by case, spaces or zeros are one level: {}.",
    "rare": f"Levels of a single row were pooled as {RARE!r}: {{}}.",
    "indicated": "Missing values got the column's mean, and an indicator: {}.",
    "imputed": "Missing values were filled in with the column's mean: {}.",
    "blank": "Missing values are a level of their own: {}.",
    "levels": "Encoded as indicators: {}.",
}


class TableError(InputError):
    """All the faults of a table."""

    faults: str  # the message, without its last sentence
    fixes: dict[str, Any]  # what to add to the options, to get past them


@dataclass(frozen=True)
class Rules:
    """What the user said of the columns."""

    missing: str = INDICATE
    declared: Collection[str] = ()  # to be categories, as they are written
    date_order: str | None = None
    reference: Mapping[str, Any] = field(default_factory=dict)  # baselines
    has_intercept: bool = True
    dropped: Sequence[str] = ()  # to be repeated in a corrected call


def survey(
    table: Table, names: Sequence[str], block: Block, rules: Rules,
    counts: Floats | None = None, known: Mapping[str, Profile] | None = None,
) -> dict[str, Profile]:  # fmt: skip
    """The profiles of those columns that are not PLAIN, which most of a wide table are."""
    known, numeric = known or {}, table.numeric
    special = {*rules.declared, *(name for name in known if known[name].kind != NUMBERS)}
    special.update(name for name in names if name[-1:] in "dDesrxX" and INDEX_NAME.fullmatch(name))
    flawed, profiles = set(block.flawed), {}
    for name in names:
        if name in block.absent and name not in special:
            profiles[name] = with_missing(PLAIN, table, block.absent[name], counts)
        elif name in special or name in flawed or name not in numeric:
            is_declared, how = name in rules.declared, known.get(name)
            profiles[name] = profile_of(table, name, is_declared, rules.date_order, how, counts)
    return {name: one for name, one in profiles.items() if one.missing or one != PLAIN}


def _single_rows(profile: Profile, levels: Mapping[str, int]) -> list[str]:
    """The levels that have one row, if the column is crowded."""
    rows = sum(levels.values()) + profile.missing
    is_crowded = len(levels) > MANY_LEVELS or len(levels) > max(FEW_LEVELS, rows / 2)
    return [level for level, count in levels.items() if count == 1] if is_crowded else []


def holds_names(profile: Profile) -> bool:
    """A few remarks in a column that is otherwise blank are not names: having one may matter."""
    levels = profile.levels
    rows = sum(levels.values()) + (profile.missing if len(levels) <= MANY_LEVELS else 0)
    return len(_single_rows(profile, levels)) > SHARE_OF_NAMES * rows


def merged_spellings(levels: Mapping[str, int]) -> tuple[dict[str, int], dict[str, str]]:
    """The count of each level under its commonest spelling; and the level of each other one."""
    groups = defaultdict(list)
    for label in levels:
        groups[spelling_key(label)].append(label)
    counts, aliases = {}, dict[str, str]()
    for labels in groups.values():
        level = max(labels, key=levels.__getitem__)
        counts[level] = sum(map(levels.__getitem__, labels))
        aliases |= {label: level for label in labels if label != level}
    return dict(sorted(counts.items())), aliases


def in_declared_order(
    levels: Collection[str], order: Sequence[str], aliases: Mapping[str, str]
) -> list[str]:
    declared = [aliases.get(label, label) for label in order]
    return [level for level in dict.fromkeys([*declared, *levels]) if level in levels]


def _baseline(counts: Mapping[str, int], is_ordered: bool) -> str:
    """The first declared. Or the commonest, so that a penalty shrinks rare levels toward it;
    between two levels the choice changes no fit, and the first is taken."""
    present = [level for level in counts if level != BLANK]
    commonest = max(counts, key=counts.__getitem__)
    if len(present) == 1:
        return BLANK
    return present[0] if is_ordered or (len(present) == 2 and commonest != BLANK) else commonest


class Learnt(NamedTuple):
    columns: list[Column]
    notes: list[str]


class _Learner:
    def __init__(self, rules: Rules) -> None:
        self.rules, self.has_intercept = rules, rules.has_intercept
        self.remarks: dict[str, list[str]] = {topic: [] for topic in NOTES}
        self.faults: dict[str, str] = {}  # by column
        self.refused: dict[str, Profile] = {}  # for their missing values

    def column(self, name: str, profile: Profile) -> Column | None:
        """None for a column that is left out, or at fault."""
        rules, is_labels = self.rules, profile.kind == LABELS
        if fault := profile.fault or self._ambiguity(name, profile):
            self.faults[name] = fault
            return None
        is_names = is_labels and name not in rules.declared and holds_names(profile)
        if is_names or profile.kind in (EMPTY, INDEX):
            self.remarks["empty" if profile.kind == EMPTY else "names"].append(repr(name))
            return None
        column = self._categories(name, profile) if is_labels else self._numbers(name, profile)
        if profile.missing and rules.missing == ERROR:
            self.refused[name] = profile
        elif profile.missing and (column.takes_missing or rules.missing == IMPUTE):
            topic = "imputed" if not column.takes_missing else "blank" if is_labels else "indicated"
            self.remarks[topic].append(f"{name!r} ({profile.missing:,})")
        return column

    def _ambiguity(self, name: str, profile: Profile) -> str:
        if profile.doubt and profile.notation == stamps.EITHER:
            orders = " or ".join(option("date_order", order) for order in stamps.DATE_ORDERS)
            return f"{profile.doubt}, whose day may come first or second. Say which: {orders}."
        if profile.doubt and profile.kind == LABELS and is_spoiled_numbers(profile.levels):
            return f"{profile.doubt} If it holds categories, use {option('categorical', name)}."
        return ""

    def _numbers(self, name: str, profile: Profile) -> Column:
        has_indicator = bool(profile.missing) and self.rules.missing == INDICATE
        if profile.kind != DATES or profile.calendar is None:
            if shown := "(5) or 5- is -5" if profile.notation == LEDGER else profile.notation:
                self.remarks["unit"].append(f"{name!r} ({shown})")
            return Column(name, unit=profile.notation, has_indicator=has_indicator)
        order = stamps.DAY_FIRST if profile.notation == stamps.EITHER else profile.notation
        span = "hours" if order == stamps.CLOCK else profile.calendar
        self.remarks["dates"].append(f"{name!r} ({span})")
        terms = profile.calendar.terms(order)
        return Column(name, date_order=order, date_terms=terms, has_indicator=has_indicator)

    def _levels(self, name: str, profile: Profile) -> tuple[dict[str, int], dict[str, str]]:
        """The count of each level, and the level of each other label."""
        if name in self.rules.declared:
            return profile.levels, {}
        counts, aliases = merged_spellings(profile.levels)
        if aliases:
            label, level = next(iter(aliases.items()))
            self.remarks["spelling"].append(f"{name!r} ({label!r} as {level!r})")
        rare = set(_single_rows(profile, counts)) - {label_of(self.rules.reference.get(name))}
        if len(rare) > 1:
            self.remarks["rare"].append(f"{name!r} ({len(rare):,})")
            counts = {level: count for level, count in counts.items() if level not in rare}
            counts[RARE] = counts.get(RARE, 0) + len(rare)
            aliases |= dict.fromkeys(sorted(rare - {RARE}), RARE)
        return counts, aliases

    def _categories(self, name: str, profile: Profile) -> Column:
        (counts, aliases), rules = self._levels(name, profile), self.rules
        counts = {one: counts[one] for one in in_declared_order(counts, profile.order, aliases)}
        # Beside a single level, a blank is plainly the other answer: "yes", or nothing.
        if profile.missing and (rules.missing == INDICATE or len(counts) == 1):
            counts[BLANK] = profile.missing
        baseline = None
        if name in rules.reference:
            label = label_of(rules.reference[name])
            baseline = aliases.get(label, label)
            if baseline not in counts:
                raise unknown(f"level of {name!r} in reference:", rules.reference[name], counts)
        elif self.has_intercept and len(counts) > 1:
            baseline = _baseline(counts, bool(profile.order))
        self.has_intercept |= baseline is None  # a full set of indicators does an intercept's work
        column = Column(name, tuple(counts), baseline, tuple(aliases.items()))
        against = "" if baseline is None else f", baseline {column.label(baseline)!r}"
        self.remarks["levels"].append(f"{name!r} ({counted(len(counts), 'level')}{against})")
        return column

    def error(self) -> TableError:
        lines, fixes = list(self.faults.values()), dict[str, Any]()
        if self.faults:
            fixes["drop"] = list(self.faults)
        if self.refused:
            fixes["missing"] = INDICATE
            counts = {name: profile.missing for name, profile in self.refused.items()}
            lines.append(
                f"Values are missing in {counted(len(counts), 'column')}: {listed_counts(counts)}; "
                f"one is at {next(iter(self.refused.values())).first_missing}. Use "
                f"{option('missing', DROP)} to leave out such rows, or {option('missing', IMPUTE)} "
                "to fill in the training mean."
            )
        whole = fixes | ({"drop": [*self.rules.dropped, *self.faults]} if self.faults else {})
        way_out = " and ".join(option(name, value) for name, value in whole.items())
        several = "\n- ".join([f"The table has {len(lines)} faults.", *lines])
        faults = several if lines[1:] else lines[0]
        error = TableError(f"{faults}\nTo fit the table as it is, use {way_out}.")
        error.faults, error.fixes = faults, fixes
        return error


def learn(names: Sequence[str], profiles: Mapping[str, Profile], rules: Rules) -> Learnt:
    """The columns of a design, and what was done to them in sentences. Or all their faults."""
    learner = _Learner(rules)
    for name in rules.reference:
        if name not in names or profiles.get(name, PLAIN).kind != LABELS:
            raise InputError(f"reference names {name!r}, which is no categorical predictor.")
    found = [
        learner.column(one, profiles[one]) if one in profiles else Column(one) for one in names
    ]
    if learner.faults or learner.refused:
        raise learner.error()
    notes = [NOTES[topic].format(listed(some)) for topic, some in learner.remarks.items() if some]
    return Learnt([column for column in found if column is not None], notes)


def listed_counts(counts: Mapping[str, int]) -> str:
    return listed(f"{name!r} ({count:,})" for name, count in counts.items())


def rows_dropped(rows: int, missing: Mapping[str, int]) -> str:
    return f"Left out {counted(rows, 'row')} with missing values in {listed_counts(missing)}."


def design_of(columns: Sequence[Column], means: Floats, missing: str) -> Design:
    """New rows are refused for a missing value only if the training rows would have been."""
    design = Design(
        tuple(columns), means, imputes=missing == IMPUTE, refuses_missing=missing == ERROR,
        refuses_unseen=False, ignores_spelling=True,
    )  # fmt: skip
    if not design.is_plain:
        require_distinct(design.names, "With its indicators, X")
    return design


def nothing_to_fit(file: str | None, has_columns: bool, notes: Sequence[str]) -> InputError:
    lacking = "rows" if has_columns else "predictor columns"
    return InputError(" ".join([f"{file or 'X'} has no {lacking} to fit.", *notes]))
