"""Which terms are penalized together."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from surefit.design.encoding import Design
from surefit.design.table import Table, default_names
from surefit.design.vectors import by_name
from surefit.errors import InputError, unknown

BY_COLUMN = "columns"
WHAT = "penalty_groups"
BLANKS = ("None", "nan", "<NA>")


def _from_members(given: Mapping[Any, Any], names: Sequence[str], terms: Sequence[str]) -> Any:
    """Each named predictor's group, from each group's predictors by name or position."""
    header, found = Table(None, tuple(names)), dict[str, str]()
    for group, members in given.items():
        for member in (
            members if np.iterable(members) and not isinstance(members, str) else [members]
        ):
            name = header.match(member) or str(member)
            if name not in header.positions and isinstance(member, Integral):
                name = names[int(member)] if 0 <= int(member) < len(names) else name
            if name not in header.positions and name not in terms:
                raise unknown(f"predictor in the group {group!r} of {WHAT}:", member, names)
            if found.setdefault(name, str(group)) != str(group):
                raise _overlap(name, found[name], str(group))
    return found


def _overlap(name: str, first: str, second: str) -> InputError:
    return InputError(
        f"{name!r} is in the groups {first!r} and {second!r}, but groups may not overlap. Put it "
        "in one, or merge them."
    )


def term_groups(
    given: Any, p: int, design: Design | None, predictors: Sequence[str]
) -> tuple[str, ...]:
    """The name of the group of each of p terms; empty if none were asked for.

    A column brings all its terms. A term that is in no group is one by itself, under its own name.
    """
    if given is None:
        return ()
    is_codes = isinstance(given, np.ndarray) and given.dtype.kind in "iu" and given.shape == (p,)
    if is_codes and design is None:  # many columns are spared the walk through their names
        return tuple(map(str, given.tolist()))
    terms = default_names(p) if design is None else design.names
    columns = terms if design is None else [one.name for one in design.columns for _ in one.terms]
    if isinstance(given, str) and given == BY_COLUMN:
        return tuple(columns)
    names = terms if design is None else predictors or list(dict.fromkeys(columns))
    if isinstance(given, Mapping):
        named = _from_members(given, names, terms)
    elif np.array(given, object).ndim != 1 or any(isinstance(one, list | tuple) for one in given):
        raise InputError(
            f"{WHAT} takes a label for each predictor, a dict from each group to its predictors, "
            f"or {BY_COLUMN!r}."
        )
    else:
        labels = by_name(WHAT, given, names, terms)
        named = {name: str(one) for name, one in labels.items() if str(one) not in BLANKS}
    taken, groups = set(named.values()), []
    for term, column in zip(terms, columns, strict=True):
        if term in named and named.get(column, named[term]) != named[term]:
            raise _overlap(term, named[term], named[column])
        groups.append(named.get(term, named.get(column, term + " (alone)" * (term in taken))))
    return tuple(groups)
