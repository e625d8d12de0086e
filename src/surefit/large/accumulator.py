"""Moments of columns whose encoding is not yet settled, so that chunks merge in any order.

Baselines and the means that fill gaps depend on all rows. So an accumulator has an indicator for
every level it has met, and one for the gaps of each column. Both choices are then linear maps of
it.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from surefit.design.table import listed
from surefit.errors import InputError
from surefit.large.plan import require_room
from surefit.objective.moments import SampleMoments

# A column, and None for its numbers, a level for that level's indicator, or GAP.
Term = tuple[str, str | None]
GAP = ""  # no level is empty
NO_FOLD = ""  # the label of all rows, if they are not kept by fold


@dataclass(frozen=True, eq=False)
class Accumulator:
    predictors: tuple[str, ...]
    terms: tuple[Term, ...]
    parts: dict[str, SampleMoments]  # by fold, over `terms`; none for a fold with no weight
    is_named: bool = False  # the columns came from a table, not from an array
    response: str | None = None
    offset: str | None = None
    missing: str = "error"
    rows: int = 0  # with a response
    unanswered: int = 0  # rows without
    dropped: int = 0  # of `rows`, for their gaps
    fills: dict[Term, float] = field(default_factory=dict)  # what stands in a gap, if not 0
    gaps: dict[str, int] = field(default_factory=dict)
    first_gaps: dict[str, str] = field(default_factory=dict)  # where they are
    levels: dict[str, dict[str, int]] = field(default_factory=dict)  # how often each occurs
    text: dict[str, str] = field(default_factory=dict)  # why a column is not numbers
    declared: tuple[str, ...] = ()  # to be categories
    notes: tuple[str, ...] = ()

    @cached_property
    def places(self) -> dict[Term, int]:
        return {term: j for j, term in enumerate(self.terms)}

    @cached_property
    def whole(self) -> SampleMoments:
        return reduce(SampleMoments.merged, self.parts.values())

    @property
    def empty(self) -> list[str]:
        """The columns with no value in any row."""
        return [name for name in self.predictors if self.gaps.get(name) == self.rows]

    @property
    def mixed(self) -> list[str]:
        """The columns that were numbers in one chunk and categories in another."""
        return [name for name in self.levels if (name, None) in self.places]

    def over(self, terms: tuple[Term, ...]) -> "Accumulator":
        """With these terms, in this order. A new one is 0 in every row."""
        if terms == self.terms:
            return self
        columns = np.array([self.places.get(term, -1) for term in terms], np.intp)
        parts = {fold: part.take(columns) for fold, part in self.parts.items()}
        return replace(self, terms=terms, parts=parts)

    def gapped(self) -> dict[Term, int]:
        """For each term that has gaps, the place of their indicator."""
        owners = {name: j for (name, level), j in self.places.items() if level == GAP}
        return {
            term: owners[term[0]] for term in self.terms if term[0] in owners and term[1] != GAP
        }

    def refilled(self, fills: dict[Term, float]) -> "Accumulator":
        """With other values standing in the gaps."""
        gapped, parts = self.gapped(), self.parts
        if gapped:
            targets = np.array([self.places[term] for term in gapped])
            sources = np.array(list(gapped.values()))
            steps = np.array([fills.get(term, 0.0) - self.fills.get(term, 0.0) for term in gapped])
            parts = {fold: part.added(targets, sources, steps) for fold, part in parts.items()}
        return replace(self, parts=parts, fills=fills)

    def merged(self, other: "Accumulator") -> "Accumulator":
        _require_alike(self, other)
        terms = tuple(dict.fromkeys(self.terms + other.terms))
        require_room(len(terms), len({*self.parts, *other.parts}))
        fills = other.fills | self.fills
        parts = dict(self.over(terms).refilled(fills).parts)
        for fold, part in other.over(terms).refilled(fills).parts.items():
            parts[fold] = parts[fold].merged(part) if fold in parts else part
        return replace(
            self,
            terms=terms,
            parts=parts,
            offset=self.offset or other.offset,
            rows=self.rows + other.rows,
            unanswered=self.unanswered + other.unanswered,
            dropped=self.dropped + other.dropped,
            fills=fills,
            gaps=_summed(self.gaps, other.gaps),
            first_gaps=other.first_gaps | self.first_gaps,
            levels={
                name: _summed(self.levels.get(name, {}), other.levels.get(name, {}))
                for name in self.levels | other.levels
            },
            text=other.text | self.text,
            declared=tuple(dict.fromkeys(self.declared + other.declared)),
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )


def _summed(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    return dict(sorted((Counter(one) + Counter(other)).items()))


def _require_alike(one: Accumulator, other: Accumulator) -> None:
    if odd := sorted(set(one.predictors) ^ set(other.predictors)):
        raise InputError(
            f"Only some parts of the data have the columns {listed(map(repr, odd))}. "
            "Give every part the same columns."
        )
    for what in ("response", "missing"):
        ours, theirs = getattr(one, what), getattr(other, what)
        if ours != theirs and None not in (ours, theirs):
            raise InputError(
                f"One part of the data has {what}={ours!r}, and another {theirs!r}. "
                "Use the same for all."
            )
    if one.parts and other.parts and (NO_FOLD in one.parts) != (NO_FOLD in other.parts):
        raise InputError("Only one of these moments is kept by fold. Give `folds` to all or none.")
