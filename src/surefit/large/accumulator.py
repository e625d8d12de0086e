"""Moments of columns whose encoding is not yet settled, so that chunks merge in any order.

Baselines, pooled levels and the means that fill in missing values depend on all rows. So an
accumulator has every term that a column might come to need: an indicator for each label that it has
met, one for its missing values, and all the cycles of a date. Any design is a linear map of those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import islice
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from surefit.arrays import SavedAs
from surefit.design.learning import ERROR, INDICATE, holds_names
from surefit.design.profile import MANY_VALUES, PLAIN, Profile
from surefit.design.table import listed
from surefit.design.text import BLANK
from surefit.errors import InputError
from surefit.large.plan import require_room
from surefit.objective.moments import SampleMoments

# A column, and one of `Column.parts`. BLANK is the indicator of its missing values.
Term = tuple[str, str | None]
NO_FOLD = ""  # the label of all rows, if they are not kept by fold
# More than moments can hold. The first so many labels, with their counts, stand for all of them.
MOST_LABELS = 12_000


def _loaded(saved: dict[str, Any]) -> SampleMoments:
    arrays = {name: np.array(one, float) for name, one in saved.items() if isinstance(one, list)}
    fields: dict[str, Any] = saved | arrays
    return SampleMoments(**fields)


Part: TypeAlias = Annotated[
    SampleMoments,
    SavedAs(
        dict[str, int | float | list[float] | list[list[float]]], _loaded,
        lambda part: {name: np.asarray(value).tolist() for name, value in vars(part).items()},
    ),
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Accumulator:
    predictors: tuple[str, ...]
    terms: tuple[Term, ...]
    parts: dict[str, Part]  # by fold, over `terms`; none for a fold with no weight
    is_named: bool = False  # the columns came from a table, not from an array
    response: str | None = None
    offset: str | None = None
    missing: Literal["indicate", "impute", "drop", "error"] = "error"
    rows: int = 0  # with a response
    unanswered: int = 0  # rows without
    void: int = 0  # rows with a count of 0
    dropped: int = 0  # of `rows`, for their missing values
    fills: tuple[tuple[Term, float], ...] = ()  # what stands for a missing value, if not 0
    profiles: dict[str, Profile] = field(default_factory=dict)  # over `rows`, unless PLAIN
    remaining: dict[str, Profile] | None = None  # the same without the dropped rows, if any are
    omitted: tuple[str, ...] = ()  # columns with no terms, since they looked like names
    needed: tuple[str, ...] = ()  # columns known to be no names
    declared: tuple[str, ...] = ()  # to be categories
    outcomes: tuple[int, ...] | None = None  # which of 0 and 1 y holds, if it holds nothing else
    notes: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()  # their names, if there are several

    @property
    def n_outputs(self) -> int:
        return len(self.responses) or 1

    @cached_property
    def places(self) -> dict[Term, int]:
        return {term: j for j, term in enumerate(self.terms)}

    @cached_property
    def whole(self) -> SampleMoments:
        return reduce(SampleMoments.merged, self.parts.values())

    @property
    def fitted_profiles(self) -> dict[str, Profile]:
        return self.profiles if self.remaining is None else self.remaining

    @property
    def is_binary(self) -> bool:
        return self.outcomes == (0, 1)

    def mapped(self, sums: Mapping[Term, Sequence[Term]]) -> "Accumulator":
        """With new terms, each the sum of some old ones. An unknown one is 0 in every row."""
        if tuple(sums) == self.terms and all(len(some) == 1 for some in sums.values()):
            return self
        found = [[self.places[one] for one in some if one in self.places] for some in sums.values()]
        found += [[len(self.terms) + k] for k in range(self.n_outputs)]
        columns, starts = [j for some in found for j in some], np.cumsum([0, *map(len, found)])
        shape = len(found), len(self.terms) + self.n_outputs
        matrix = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=shape)
        parts = {
            fold: replace(
                part, origin=matrix @ part.origin, means=matrix @ part.means,
                covariance=matrix @ (matrix @ part.covariance).T,
            )
            for fold, part in self.parts.items()
        }  # fmt: skip
        return replace(self, terms=tuple(sums), parts=parts)

    def incomplete(self) -> dict[Term, int]:
        """For each term that has missing values, the place of their indicator."""
        owners = {name: j for (name, part), j in self.places.items() if part == BLANK}
        return {one: owners[one[0]] for one in self.terms if one[0] in owners and one[1] != BLANK}

    def refilled(self, fills: Mapping[Term, float]) -> "Accumulator":
        """With other values standing for the missing ones."""
        incomplete, parts, old = self.incomplete(), self.parts, dict(self.fills)
        steps = np.array([fills.get(term, 0.0) - old.get(term, 0.0) for term in incomplete])
        if steps.any():
            targets = np.array([self.places[term] for term in incomplete])
            sources = np.array(list(incomplete.values()))
            parts = {fold: part.added(targets, sources, steps) for fold, part in parts.items()}
        return replace(self, parts=parts, fills=tuple(fills.items()))

    def merged(self, other: "Accumulator") -> "Accumulator":
        _require_alike(self, other)
        profiles = _merged(self.profiles, self.rows, other.profiles, other.rows)
        omitted = {
            *self.omitted,
            *other.omitted,
            *many_names(profiles, self.declared + self.needed),
        }
        terms = {one: [one] for one in self.terms + other.terms if one[0] not in omitted}
        require_room(len(terms), len({*self.parts, *other.parts}))
        fills = dict(other.fills + self.fills)
        parts = dict(self.mapped(terms).refilled(fills).parts)
        for fold, part in other.mapped(terms).refilled(fills).parts.items():
            parts[fold] = parts[fold].merged(part) if fold in parts else part
        left = [(one.fitted_profiles, one.rows - one.dropped) for one in (self, other)]
        outcomes = None
        if self.outcomes is not None and other.outcomes is not None:
            outcomes = tuple(sorted({*self.outcomes, *other.outcomes}))
        return replace(
            self,
            terms=tuple(terms),
            parts=parts,
            offset=self.offset or other.offset,
            missing=other.missing if self.missing == ERROR else self.missing,
            rows=self.rows + other.rows,
            unanswered=self.unanswered + other.unanswered,
            void=self.void + other.void,
            dropped=self.dropped + other.dropped,
            fills=tuple(fills.items()),
            profiles=profiles,
            remaining=_merged(*left[0], *left[1]) if self.dropped or other.dropped else None,
            omitted=tuple(sorted(omitted)),
            declared=tuple(dict.fromkeys(self.declared + other.declared)),
            outcomes=outcomes,
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )


def many_names(profiles: Mapping[str, Profile], needed: Sequence[str]) -> list[str]:
    """The columns that look like names, and have too many to keep an indicator for each."""
    return [
        name
        for name, profile in profiles.items()
        if len(profile.levels) > MANY_VALUES and name not in needed and holds_names(profile)
    ]


def thinned(profile: Profile) -> Profile:
    if len(profile.levels) <= MOST_LABELS:
        return profile
    return replace(profile, levels=dict(islice(profile.levels.items(), MOST_LABELS)))


def _merged(
    one: dict[str, Profile], rows: int, other: dict[str, Profile], other_rows: int
) -> dict[str, Profile]:
    if not (rows and other_rows):
        return one if rows else other
    return {
        name: thinned(one.get(name, PLAIN).merged(other.get(name, PLAIN))) for name in one | other
    }


def _require_alike(one: Accumulator, other: Accumulator) -> None:
    if odd := sorted(set(one.predictors) ^ set(other.predictors)):
        raise InputError(
            f"Only some parts of the data have the columns {listed(map(repr, odd))}. "
            "Give every part the same columns."
        )
    for what in ("responses", "response", "missing"):
        ours, theirs = getattr(one, what), getattr(other, what)
        are_defaults = what == "missing" and {ours, theirs} == {ERROR, INDICATE}
        if ours != theirs and None not in (ours, theirs) and not are_defaults:
            raise InputError(
                f"One part of the data has {what}={ours!r}, and another {theirs!r}. "
                "Use the same for all."
            )
    if one.parts and other.parts and (NO_FOLD in one.parts) != (NO_FOLD in other.parts):
        raise InputError("Only one of these moments is kept by fold. Give `folds` to all or none.")
