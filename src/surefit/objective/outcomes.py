"""Check a response against its family, and pose the problem."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError, unknown
from surefit.families.base import Binomial, Likelihood, Poisson
from surefit.families.cox import Cox
from surefit.objective.base import Objective, pose, pose_rows
from surefit.objective.rows import Options, Rows, as_numbers, as_vector, require_finite

FAMILIES = ("gaussian", "binomial", "poisson", "cox")
TIES = ("efron", "breslow")


@dataclass(frozen=True, eq=False)
class Outcome:
    """A response as numbers: for binomial, 1 for the second class; for Cox, 1 for an event."""

    family: str
    y: Any  # for `as_rows` to check
    classes: tuple[Any, ...] = ()
    times: Floats | None = None
    strata: Indices | None = None
    stratum_labels: tuple[Any, ...] = ()
    ties: str = "efron"


def _coded(name: str, values: Any) -> tuple[tuple[Any, ...], Indices]:
    """Distinct labels in rising order, and each row's place among them."""
    labels = np.asarray(values)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"{name} has shape {labels.shape}. Give one label for each row.")
    if labels.dtype.kind == "f":
        require_finite(name, labels)
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError(
            f"{name} has missing labels, or labels of mixed types. Remove or replace them."
        ) from None
    return tuple(distinct.tolist()), codes


def _is_labels(y: Any) -> bool:
    values = np.asarray(y) if np.ndim(y) in (1, 2) else np.empty(0)
    first = values.flat[0] if values.size else None
    return isinstance(first, str | bool | np.bool_)


def as_outcome(y: Any, family: Any = None, ties: Any = "efron", strata: Any = None) -> Outcome:
    """With no family named, text or Boolean y means binomial and any other Gaussian."""
    family = ("binomial" if _is_labels(y) else "gaussian") if family is None else family
    if not isinstance(family, str) or (name := family.lower()) not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    if ties not in TIES:
        raise unknown("ties", ties, TIES)
    if strata is not None and name != "cox":
        raise InputError(f"strata belong to family='cox', not to {name!r}. Leave them out.")
    if ties != TIES[0] and name != "cox":
        raise InputError(f"ties belongs to family='cox', not to {name!r}. Leave it out.")
    if name == "binomial":
        classes, codes = _coded("y", y)
        if len(classes) != 2:
            shown = ", ".join(map(repr, classes[:5])) + (", ..." if len(classes) > 5 else "")
            count = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"y has {count} ({shown}), but the binomial family needs exactly two.")
        return Outcome(name, codes, classes)
    if name != "cox":
        return Outcome(name, y)
    table = as_numbers("y", y)
    if table.ndim != 2 or table.shape[1] != 2:
        raise InputError(
            f"y has shape {table.shape}, but family='cox' needs two columns: time and event."
        )
    times = as_vector("The time in y", table[:, 0], len(table))
    if (times < 0).any():
        raise InputError(
            f"The time in y is {times.min():g} at row {times.argmin()}. None may be negative."
        )
    labels, codes = (
        ((), np.zeros(len(table), np.intp)) if strata is None else _coded("strata", strata)
    )
    if len(codes) != len(table):
        raise InputError(
            f"strata has {len(codes)} values, but y has {len(table)} rows. Give one for each row."
        )
    return Outcome(name, table[:, 1], (), times, codes, labels, ties)


def require_informative(likelihood: Likelihood, rows: str = "y") -> None:
    """Refuse a response for which even the null model has no finite fit."""
    counted = likelihood.y[likelihood.weights > 0]
    if isinstance(likelihood, Binomial) and counted.min() == counted.max():
        raise InputError(f"{rows} has only one class among rows of positive weight. It needs both.")
    if not counted.any():
        missing = "events" if isinstance(likelihood, Cox) else "counts above 0"
        raise InputError(f"{rows} has no {missing} among rows of positive weight. It needs some.")


def _likelihood(rows: Rows, outcome: Outcome, has_intercept: bool) -> Likelihood:
    y = rows.y
    if outcome.family == "poisson" and y.min() < 0:
        raise InputError(f"y is {y.min():g} at row {y.argmin()}, but counts cannot be negative.")
    if outcome.times is None or outcome.strata is None:
        kind = Poisson if outcome.family == "poisson" else Binomial
        return kind(y, rows.weights, rows.offset, has_intercept)
    if (odd := (y != 0) & (y != 1)).any():
        raise InputError(
            f"The event in y is {y[odd][0]:g} at row {odd.argmax()}. Use 1 for an event and 0 for "
            "censoring, in the second column."
        )
    totals = np.bincount(outcome.strata, rows.weights)
    if not totals.all():
        label = outcome.stratum_labels[totals.argmin()]
        raise InputError(f"Every row of the stratum {label!r} has weight 0. Leave those rows out.")
    efron = outcome.ties == "efron"
    return Cox(
        y, rows.weights, rows.offset, False, times=outcome.times, strata=outcome.strata, efron=efron
    )


def pose_likelihood(
    rows: Rows, options: Options, likelihood: Likelihood, name: str = "y"
) -> Objective:
    """The problem's response is the null model's residual, so `linear` is the first gradient."""
    likelihood = likelihood.reweighted(rows.weights)
    require_informative(likelihood, name)
    null = likelihood.evaluate(np.zeros(len(rows.y)))
    curvature = likelihood.mean_curvature(null)
    if not (np.isfinite(null.loss) and curvature > 1e-12 * likelihood.weights @ likelihood.y):
        raise InputError(
            f"{name} leaves nothing to fit: no event has others at risk beside it, or `offset` is "
            "extreme. An offset is on the scale of the link, such as log(exposure)."
        )
    residuals = null.score / likelihood.weights.clip(1e-300)
    objective = pose_rows(replace(rows, y=residuals, offset=0 * residuals), options)
    return replace(objective, rows=rows, likelihood=likelihood, curvature=curvature)


def pose_outcome(rows: Rows, options: Options, outcome: Outcome) -> Objective:
    """`rows` holds `outcome.y`."""
    if outcome.family == "gaussian":
        return pose(rows, options)
    if outcome.family == "cox":  # it has no intercept, and centring changes nothing
        options = replace(options, fit_intercept=True)
    return pose_likelihood(rows, options, _likelihood(rows, outcome, options.fit_intercept))
