"""The whole fit repeated in outer folds; and residuals."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count
from surefit.errors import unknown
from surefit.families import GLM, Family
from surefit.performance.estimates import Calibration, Performance, calibration_of, performance_of
from surefit.performance.held_out import by_refits, by_repeating
from surefit.results.fit import Fit
from surefit.selection.tuning import FOLDS
from surefit.threads import serial_blas


@dataclass(frozen=True, eq=False, repr=False)
class Validated:
    """`Validation` describes the attributes."""

    performance: Performance
    predictions: Floats
    calibration: Calibration
    distribution: Family


@serial_blas()
def validate(fit: Fit, folds: Any, seed: int) -> Validated:
    own = fit.assessed("Validation")
    objective, seed = own.rows("Validation"), as_count("seed", seed, 0)
    if folds is None:
        folds = FOLDS if isinstance(own.tuning.folds, Integral) else own.tuning.folds
    if own.again is None:
        held = by_refits(objective, own.procedure, own.solution.lambdas, folds, seed)
    else:
        held = by_repeating(objective, own.again, folds, seed)
    pooled, n = held.pooled(), len(objective.response)
    sums, counts = (np.bincount(pooled.rows, pooled.counts * one, n) for one in (pooled.eta, 1))
    eta = sums / np.where(counts > 0, counts, np.nan)
    if not fit.distribution.has_intercept:  # relative to a row of zeros, as `predict` is
        eta += fit.coef @ objective.center
    return Validated(
        performance_of(held), fit.distribution.link.mean(eta), calibration_of(held), fit.distribution
    )  # fmt: skip


def residuals(fit: Fit, kind: str) -> Floats:
    """(n,) scaled to a row of average weight, but for those of the response."""
    own, family = fit.assessed("A residual"), fit.distribution
    objective, eta = own.rows("A residual"), own.predictor("A residual")
    rows, loss = objective.rows, objective.loss
    at = replace(loss, has_intercept=False).evaluate(eta - rows.offset)
    weights = np.where(rows.weights > 0, loss.weights, np.nan)
    sizes = np.sqrt(weights * objective.n / rows.counts.clip(1))
    kinds = {
        "deviance": lambda: np.sign(at.score) * np.sqrt(loss.deviances(eta).clip(0)) * sizes,
        "pearson": lambda: at.score / np.sqrt((at.curvature * weights).clip(1e-300)) * sizes,
        "response": lambda: (
            rows.y - family.link.mean(eta) if isinstance(family, GLM) else at.score / weights
        ),
    }
    if kind not in kinds:
        raise unknown("kind of residual", kind, kinds)
    return np.asarray(kinds[kind]())
