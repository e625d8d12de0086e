"""Measures of how well linear predictors suit some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.families.loss import Loss
from surefit.kernels.survival import RiskSets, concordant_pairs


@dataclass(frozen=True)
class Measure:
    """`of(loss, eta)` is its value on the loss's rows, for eta with offset and intercept."""

    name: str
    title: str  # empty if the family's words name it
    of: Callable[[Loss, Floats], float]
    is_agreement: bool = False  # better when higher, at most 1; searches minimize 1 less it


def mean_deviance(loss: Loss, eta: Floats) -> float:
    return loss.mean_deviance(eta)


def concordance(sets: RiskSets, risk: Floats, weights: Floats) -> float:
    """Harrell's C within strata; NaN if no pair can be ordered."""
    ranks = np.unique(risk, return_inverse=True)[1]
    leavers, ends = sets.order, sets.ends
    if len(ends):
        leavers, ends = leavers[np.argsort(ends)], np.sort(ends)
    else:  # at the next stratum
        firsts = np.append(np.flatnonzero(sets.opens), len(sets.opens))
        ends = np.repeat(firsts[1:], np.diff(sets.starts[firsts]))
    tree = np.zeros(len(risk) + 2)
    agreeing, known = concordant_pairs(sets, ranks, weights, leavers, ends, tree)
    return agreeing / known if known else np.nan


DEVIANCE = Measure("deviance", "", mean_deviance)


@dataclass(frozen=True)
class Figure(Measure):
    """A measure that is reported. `shown` makes it from the means of `of` over some folds, for the
    model and for one with no predictors."""

    shown: Callable[[Any, Any], Any] = lambda own, null: own
    limits: tuple[float, float] = (0.0, np.inf)
    is_pooled: bool = False  # it is of all folds at once, being no mean over the rows


def _squared_error(loss: Any, eta: Floats) -> float:
    return float(loss.weights @ (loss.y - loss.family.link.mean(eta)) ** 2)


def _absolute_error(loss: Any, eta: Floats) -> float:
    return float(loss.weights @ np.abs(loss.y - loss.family.link.mean(eta)))


def weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Midway between two values if the level falls between them, as the usual median is."""
    order = np.argsort(values)
    below = np.cumsum(weights[order]) / weights.sum()
    return float(values[order[np.searchsorted(below, [level - 1e-10, level + 1e-10])]].mean())


def _median_error(loss: Any, eta: Floats) -> float:
    return weighted_quantile(np.abs(loss.y - loss.family.link.mean(eta)), loss.weights, 0.5)


def _explained(own: Any, null: Any) -> Any:
    return (null - own) / np.where(null > 0, null, np.inf)


MEAN_DEVIANCE = Figure("deviance", "Mean deviance", mean_deviance)
RMSE = Figure("rmse", "RMSE", _squared_error, shown=lambda own, null: np.sqrt(own))
MAE = Figure("mae", "Mean absolute error", _absolute_error)
MEDIAN_ERROR = Figure("median_error", "Median absolute error", _median_error, is_pooled=True)
R_SQUARED = Figure("r2", "R squared", _squared_error, shown=_explained, limits=(-np.inf, 1))
BRIER = Figure("brier", "Brier score", _squared_error, limits=(0, 1))
