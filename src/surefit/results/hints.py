"""What a fit's residuals say of its family: that another would suit, or which rows it discounts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.design.table import counted, listed, option
from surefit.families.huber import robust_scale
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.objective.rows import Rows
from surefit.results.fit import Fit, training_predictor
from surefit.selection.constants import FEWEST_ROWS
from surefit.selection.nuisance import GROSS

MOST_ROWS = 2000  # that are looked at for a hint
# Skewness by the 5th, 50th and 95th percentiles, which no few rows decide. It is 0.3 for a gamma
# distribution whose standard deviation is half of its mean.
SKEWED = 0.3
# The residuals of the upper half of the fitted values are this many times those of the lower half.
FANNED = 1.5
SMALL_COUNTS = 0.05  # share of the positive values that are 1, 2 or 3, among counts
MOST_NAMED = 3  # outliers


def _skewness(values: Floats) -> float:
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    return float((high + low - 2 * middle) / (high - low)) if high > low else 0.0


def _suited(y: Floats) -> str:
    """The family for a skewed response that is never negative."""
    if not (y % 1).any() and np.mean(y[y > 0] <= 3) >= SMALL_COUNTS:
        return "negative_binomial"
    return "gamma" if y.all() else "tweedie"


def _fitted(fit: Fit, objective: RowObjective, rows: Indices) -> Floats:
    return training_predictor(fit, objective.rows.take(rows))


def _skew(fit: Fit, objective: RowObjective, rows: Indices) -> str:
    """Skewed predictors skew y too, so the residuals must show it as well."""
    whole, some = objective.rows.y[rows], rows[:: len(rows) // MOST_ROWS + 1]
    y = objective.rows.y[some]
    if len(y) < FEWEST_ROWS or whole.min() < 0 or _skewness(y) < SKEWED:
        return ""
    fitted = _fitted(fit, objective, some)
    residuals = (y - fitted)[np.argsort(fitted)]
    lower, upper = (np.mean(np.abs(one - np.median(one))) for one in np.array_split(residuals, 2))
    if np.ptp(residuals) < 1e-6 * np.ptp(y) or (
        upper <= FANNED * lower and _skewness(residuals) < SKEWED
    ):
        return ""
    below = np.mean(fitted < 0)
    return (
        "The response is skewed and never negative"
        + f", and {below:.0%} of the fitted values are below 0" * bool(below >= 0.01)
        + f". Try {option('family', _suited(whole))}, whose effects multiply and whose noise grows "
        "with the mean."
    )


def _named(y: Floats, rows: Indices, place: Callable[[int], str]) -> str:
    return listed(f"{y[row]:,.6g} at {place(row)}" for row in rows[:MOST_NAMED].tolist())


def set_aside(given: Rows, objective: RowObjective, place: Callable[[int], str]) -> list[str]:
    """A note on the gross outliers, if any of the `given` rows have lost their weight."""
    if not len(rows := np.flatnonzero(given.weights != objective.rows.weights)):
        return []
    rows = rows[np.argsort(-np.abs(given.y[rows] - np.median(given.y)))]
    return [
        f"Set aside as outliers: {counted(len(rows), 'row')} over {GROSS:g} scales from a pilot "
        f"fit, {'such as ' * (len(rows) > MOST_NAMED)}{_named(given.y, rows, place)}. The figures "
        "and intervals are for rows like the others. Naming a penalty keeps every row."
    ]


def _outliers(fit: Fit, objective: RowObjective, rows: Indices, place: Callable[[int], str]) -> str:
    y, weights = objective.rows.y[rows], objective.loss.weights[rows]
    residuals = y - _fitted(fit, objective, rows)
    scale = max(robust_scale(y, residuals, weights), np.sqrt(objective.family.known_noise or 0))
    far = np.flatnonzero(np.abs(residuals) > GROSS * scale)
    if not len(far):
        return ""
    farthest = _named(objective.rows.y, rows[far[np.argsort(-np.abs(residuals[far]))]], place)
    return (
        f"Outliers, whose pull is limited: {counted(len(far), 'row')} over {GROSS:g} scales from "
        f"the fit. Farthest: {farthest}."
    )


def _unclustered(objective: RowObjective, rows: Indices) -> str:
    """Whether most late rows of a survival table start where the row before them stops."""
    loss: Any = objective.loss
    if objective.rows.clusters is not None or getattr(loss, "entries", None) is None:
        return ""
    entries, times = loss.entries[rows], loss.times[rows]
    if 2 * np.sum(entries[1:] == times[:-1]) <= np.sum(entries > entries.min()):
        return ""
    return (
        "Rows start where others stop, as one subject's do. Give the column that names the subject "
        "as `clusters`, so that it is no predictor and its rows stay together."
    )


def with_hints(fit: Fit, objective: Objective, place: Callable[[int], str]) -> Fit:
    """`objective` is as the user gave it, and `place` names one of its rows."""
    if not isinstance(objective, RowObjective) or fit.outputs:
        return fit
    family, formula = objective.family, fit.source.formula
    rows = np.flatnonzero(objective.rows.weights)
    if family.is_robust:
        hint = _outliers(fit, objective, rows, place)
    elif family.is_quadratic and not (fit.has_offset or (formula and formula.transform)):
        hint = _skew(fit, objective, rows)
    else:
        hint = _unclustered(objective, rows)
    return (
        replace(fit, source=replace(fit.source, notes=(*fit.source.notes, hint))) if hint else fit
    )
