"""The parts of a summary or report that take time: which to compute, and why one is missing."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from surefit.checks import as_positive
from surefit.errors import InputError
from surefit.inference.stability import selects
from surefit.inference.table import columns_within
from surefit.objective.kinds import require_one_output
from surefit.results import evidence
from surefit.results.fit import Fit, frequencies, intervals
from surefit.results.tables import Frequencies, Intervals

Table = TypeVar("Table")

# Refits take under a second if X has this many entries, or the model this many predictors.
QUICK_ENTRIES, QUICK_SIZE = 500_000, 100
# A likelihood takes several Newton steps where least squares takes one.
NEWTON_COST = 5


class Extras(NamedTuple):
    """Each is a table, the reason why there is none, or None if it was switched off."""

    inference: Intervals | str | None
    stability: Frequencies | str | None


def quick_inference(model: Fit, level: float = 0.95) -> Intervals:
    """For all predictors if that is quick, and otherwise for the model's largest effects."""
    own = model.assessed("Inference")
    require_one_output(own.objective, "Inference")
    if columns_within(own.objective, evidence.QUICK_WORK) >= len(model.coef):
        return intervals(model, level)
    return intervals(model, level, evidence.quick_columns(own.objective, own.effects))


def evidence_of(model: Fit, table: Intervals | str | None) -> evidence.Evidence | None:
    """From the table if that is whole, so that one page does not give two q-values."""
    found = model.figures.evidence
    is_whole = isinstance(table, Intervals) and table.names == model.names
    return found.from_table(table) if found and isinstance(table, Intervals) and is_whole else found


def _quick_stability(model: Fit) -> Frequencies | None:
    path = model.path
    if path is None or not selects(path.objective, model.penalty, model.lam):
        return None
    entries = (
        path.objective.n
        * path.objective.p
        * (1 if model.distribution.is_quadratic else NEWTON_COST)
    )
    if entries > QUICK_ENTRIES or np.count_nonzero(model.coef) > QUICK_SIZE:
        raise InputError("Refits take a while at this size. Turn on stability to get them.")
    return frequencies(model)


def _attempt(
    name: str, switch: bool | None, whole: Callable[[], Table], quick: Callable[[], Table | None]
) -> Table | str | None:
    if switch is not None and not isinstance(switch, bool | np.bool_):
        raise InputError(f"{name} is {switch!r}; give True, False, or None for what is quick.")
    try:
        return quick() if switch is None else whole() if switch else None
    except InputError as refusal:
        return str(refusal)


def extras(model: Fit, inference: bool | None, stability: bool | None, level: float) -> Extras:
    """True computes all of a part, False none, and None as much as is quick."""
    level = as_positive("level", level, below=1)
    if not model.is_linear:  # neither can be had, which is said only if they are asked for
        inference, stability = (False if one is None else one for one in (inference, stability))
    return Extras(
        _attempt(
            "inference",
            inference,
            lambda: intervals(model, level),
            lambda: quick_inference(model, level),
        ),
        _attempt(
            "stability", stability, lambda: frequencies(model), lambda: _quick_stability(model)
        ),
    )
