"""What each column of a table is for: the response, a vector that an option names, a predictor."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from surefit.arrays import Floats, Indices
from surefit.design import stamps
from surefit.design.cells import numbers_of
from surefit.design.encoding import Block
from surefit.design.learning import INDICATE, MISSING, Rules, TableError, learn, survey
from surefit.design.profile import DATES, EMPTY, INDEX, LABELS, profile_of
from surefit.design.response import Response, is_boolean, refusal, response_of
from surefit.design.table import Table, counted, listed, option
from surefit.design.vectors import complete_values
from surefit.errors import InputError, unknown
from surefit.families import Binomial, Family, Gaussian, Log, Poisson, as_family
from surefit.options import DataOptions

# What pandas, Arrow, Dask, readr and R call a column of row names that a file left unnamed.
ROW_NAMES = re.compile(r"|Unnamed: 0|__index_level_\d__|__null_dask_index__|\.\.\.1")
# The options that may name a column, and what a note calls them.
NUMERIC_ROLES = ("weights", "offset", "exposure", "counts", "trials")
ROLES = {role: role for role in (*NUMERIC_ROLES, "folds", "strata", "clusters")}
ROLES["ordered_by"] = "order in time"
# An offset lacks its logarithm if it spans this much, and explains counts far worse than none.
WIDE_OFFSET, MUCH_WORSE = 3, 2


@dataclass(frozen=True, eq=False)
class Roles:
    """The vectors have a value for every row of the table."""

    response: Response  # with `trials`, the successes
    answered: int  # rows with a response
    kept: Indices  # those of them that stand for some observation
    vectors: dict[str, Floats]  # those of NUMERIC_ROLES that were given
    named: dict[str, str]  # the column that gave each role
    predictors: list[str]
    rules: Rules
    notes: list[str]

    def at(self, role: str, rows: Indices) -> Floats | None:
        return self.vectors[role][rows] if role in self.vectors else None

    def product(self, rows: Indices, *roles: str) -> Floats | None:
        given = [self.vectors[role][rows] for role in roles if role in self.vectors]
        return np.prod(given, axis=0) if given else None


def checked(data: DataOptions) -> DataOptions:
    """With the family as a value, if it is named or another option implies it."""
    if data.missing not in (None, *MISSING):
        raise unknown("choice for missing", data.missing, MISSING)
    if data.date_order not in (None, *stamps.DATE_ORDERS):
        raise unknown("date_order", data.date_order, stamps.DATE_ORDERS)
    if isinstance(data.categorical, Mapping):
        raise InputError(
            "categorical takes names of columns. To choose their baselines, use "
            f"{option('reference', dict(data.categorical))}."
        )
    if not isinstance(data.reference, Mapping | None):
        raise InputError("reference takes a dict from columns to levels: {'smoke': 'never'}.")
    implied = (
        Binomial() if data.trials is not None else None if data.exposure is None else Poisson()
    )
    family = implied if data.family is None else as_family(data.family)
    if data.trials is not None and not (family and family.n_classes == 2):
        raise InputError(f"trials belong to the binomial family, not to {data.family}.")
    if data.trials is not None and data.positive_class is not None:
        raise InputError("With trials, y counts the successes. Leave positive_class out.")
    if family and data.exposure is not None and not isinstance(family.link, Log):
        raise InputError(f"exposure needs a log link, as poisson has, and not {family.name}.")
    return replace(data, family=family)


def _found(table: Table, names: Any) -> list[str]:
    many = [] if names is None else [names] if np.isscalar(names) else names
    return [table.find(name) for name in many]


def _is_row_names(table: Table, name: str) -> bool:
    """Distinct labels; or whole numbers that are distinct, or count up through each part."""
    if name not in table.numeric:
        return len(np.unique(table.cells(name).codes)) == len(table)
    values = numbers_of(table, name)
    is_counting = 4 * int((np.diff(values) > 0).sum()) > 3 * (len(values) - 1)
    return not (values % 1).any() and (is_counting or len(np.unique(values)) == len(values))


def _predictors(table: Table, taken: set[str], declared: set[str], notes: list[str]) -> list[str]:
    index = [name for name in table.stored_index if name not in taken | declared]
    if index:
        notes.append(f"The stored index was left out: {listed(map(repr, index))}.")
    left_out = {*taken, *index}
    names = [name for name in table.names if name not in left_out]
    for name in [name for name in {*names[:1], *names[-1:]} if ROW_NAMES.fullmatch(name)]:
        if not (name.startswith("__") or _is_row_names(table, name)):
            raise InputError(
                f"Column {table.positions[name] + 1} has no name, and does not look like row "
                f"names. Name it, or leave it out with {option('drop', name)}."
            )
        names.remove(name)
        notes.append("The unnamed column of row names was left out.")
    return names


def require_logged_offset(family: Family | None, y: Floats, offset: Floats) -> None:
    """Compare the Poisson deviances of a constant rate with the offset and without it."""
    if not (family and isinstance(family.link, Log) and len(y) and y.min() >= 0 and y.any()):
        return
    if offset.min() < 0 or np.ptp(offset) < WIDE_OFFSET:
        return
    shares, logs = y[y > 0] / y.sum(), (offset - logsumexp(offset))[y > 0]
    if shares @ (np.log(shares) - logs) > MUCH_WORSE * (shares @ np.log(shares * len(y))) + 0.1:
        raise InputError(
            f"The offset runs from {offset.min():g} to {offset.max():g}, and y does not grow with "
            "its exponential. An offset is a logarithm. Give a time or a size as `exposure`, which "
            "takes the logarithm itself."
        )


def _informative(
    table: Table, response: Response, vectors: dict[str, Floats], kept: Indices
) -> Indices:
    """Without rows of no exposure, no trials or a count of 0, once their response is possible."""
    y, name = response.columns[:, -1], response.names[-1]
    rules = {}
    if "trials" in vectors:
        is_odd = (y < 0) | (y % 1 > 0) | (y > vectors["trials"])
        rules["Successes are a whole number, from 0 to the trials"] = is_odd
    if "exposure" in vectors:
        rules["Its exposure is 0, so it must be 0"] = (vectors["exposure"] == 0) & (y != 0)
    for rule, flags in rules.items():
        for row in kept[flags[kept]][:1].tolist():
            raise refusal(table, name, y, row, rule)
    for role in "exposure", "trials", "counts":
        kept = kept[vectors[role][kept] > 0] if role in vectors else kept
    return kept


def _are_counts(table: Table, roles: Roles) -> bool:
    """Whether the weights are the frequencies of a contingency table, whose response is a category
    too. Beside a measured response they may be the precisions of cell means."""
    weights = roles.at("weights", roles.kept)
    if weights is None or {"counts", "trials"} & {*roles.vectors} or not roles.response.classes:
        return False
    return bool(roles.predictors and (weights > 1).any() and not (weights % 1).any()) and all(
        name in roles.rules.declared
        or is_boolean(table, name)
        or profile_of(table, name).kind in (LABELS, INDEX, EMPTY)  # the last two are left out
        for name in roles.predictors
    )


def _response(table: Table, y: Any, data: DataOptions) -> Response:
    if data.trials is None:
        return response_of(table, y, data.family, data.positive_class)
    return response_of(table, y, Gaussian())._replace(family=data.family)


def assign_roles(table: Table, y: Any, data: DataOptions, folds: Any = None) -> Roles:
    """`data` is `checked`."""
    try:
        response = _response(table, y, data)
    except InputError as error:
        is_named = isinstance(y, str) and table.match(y)
        raise _with_other_faults(error, table, y, data) if is_named else error from None
    given = {role: folds if role == "folds" else getattr(data, role) for role in ROLES}
    named = {role: table.find(one) for role, one in given.items() if isinstance(one, str)}
    dropped, notes = _found(table, data.drop), [*table.notes, *response.notes]
    notes += [f"Column {column!r} gave the {ROLES[role]}." for role, column in named.items()]
    if dropped:
        notes.append(f"Left out as asked: {listed(map(repr, dropped))}.")
    taken = {*dropped, *(response.names if response.is_named else ())}
    taken.update(
        name for role, name in named.items()
        if role != "ordered_by" or profile_of(table, name).kind != DATES  # a date keeps its terms
    )  # fmt: skip
    if held := response.held_by(table, taken):
        names = response.names if len(response.names) > 1 else held
        raise InputError(f"X still holds the response {held!r}. Give y by name: fit(X, {names!r}).")
    reference = {table.find(name): level for name, level in (data.reference or {}).items()}
    declared = {*_found(table, data.categorical)}
    declared.update(name for name in reference if profile_of(table, name).kind != LABELS)
    predictors = _predictors(table, taken, declared, notes)
    kept = np.flatnonzero(~np.isnan(response.columns).any(axis=1))
    vectors = {
        role: complete_values(table, role, given[role], kept)
        for role in NUMERIC_ROLES
        if given[role] is not None
    }
    rules = Rules(data.missing or INDICATE, declared, data.date_order, reference, dropped=dropped)
    roles = Roles(response, len(kept), kept, vectors, named, predictors, rules, notes)
    if _are_counts(table, roles):
        vectors["counts"] = vectors.pop("weights")
        notes.append("The weights are whole and every column is a category, so they count rows.")
    if "offset" in vectors and "exposure" not in vectors and len(response.names) == 1:
        require_logged_offset(response.family, response.values[kept], vectors["offset"][kept])
    return replace(roles, kept=_informative(table, response, vectors, kept))


def _with_other_faults(error: InputError, table: Table, y: str, data: DataOptions) -> InputError:
    """A fault of the response, together with those of the predictors: one run shows all."""
    others = DataOptions(
        Gaussian(), drop=[y, *_found(table, data.drop)], categorical=data.categorical,
        date_order=data.date_order,
    )  # fmt: skip
    roles = assign_roles(table, np.zeros(len(table)), others)
    names, rules = roles.predictors, roles.rules
    try:
        learn(names, survey(table, names, Block.of(table, names), rules), rules)
    except TableError as more:
        return InputError(f"{error}\nBeside the response: {more.faults}")
    return error


def rows_left_out(unanswered: int, void: int, *names: str | None) -> list[str]:
    """Notes on the rows with no response, and on those that stand for no observation."""
    causes = {
        f"no {' or no '.join(map(repr, names))}": unanswered,
        "a count, trials or an exposure of 0": void,
    }
    return [f"Left out {counted(n, 'row')} with {cause}." for cause, n in causes.items() if n]
