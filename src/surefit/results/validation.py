"""A fit against rows: validation in outer folds, prediction intervals and residuals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count, as_nonnegative, as_positive
from surefit.design.doubts import collecting
from surefit.design.matching import new_terms
from surefit.errors import InputError, unknown
from surefit.families import GLM, Family, Gaussian
from surefit.families.outputs import VectorLoss
from surefit.objective.kinds import require_one_output
from surefit.performance.estimates import Calibration, Performance, calibration_of, performance_of
from surefit.results.fit import Fit
from surefit.selection.constants import FOLDS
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
    held = own.repeated(folds, seed)
    pooled, n = held.pooled(), len(objective.response)
    sums, counts = np.zeros((n, *pooled.eta.shape[:-1])), np.bincount(pooled.rows, pooled.counts, n)
    np.add.at(sums, pooled.rows, (pooled.counts * pooled.eta).T)
    eta = (sums.T / np.where(counts > 0, counts, np.nan)).T
    if not fit.distribution.has_intercept:  # relative to a row of zeros, as `predict` is
        eta += fit.coef @ objective.center
    means = fit.mean_at(eta)
    return Validated(performance_of(held), means, calibration_of(held), fit.distribution)


def prediction_intervals(
    fit: Fit, X: Any, level: float, weights: Any, how: dict[str, Any]
) -> Floats:
    level, family = as_positive("level", level, below=1), fit.distribution
    family = Gaussian() if fit.source.responses else family
    if not isinstance(family, GLM) or family.n_classes:
        raise InputError(
            f"Prediction intervals are for a measurement or a count. A {family.name} model gives "
            "the chance of each outcome: use its probabilities or its survival curves."
        )
    spread = fit.figures.spread
    if not (spreads := (spread,) if spread else fit.figures.spreads):
        raise InputError(
            "Prediction intervals need held-out residuals, and this model has none. Fit it again, "
            "on rows in memory."
        )
    eta, p = fit.linear_predictor(X, **how), len(fit.names)
    given = fit.mean_weight if weights is None else weights
    precisions = as_nonnegative(
        "weights", np.full(len(eta), given) if np.ndim(given) == 0 else given, len(eta)
    )
    if not precisions.all():
        raise InputError(
            "weights holds 0, and such a row could be anything. Give positive weights."
        )
    with collecting():  # what was filled in has just been reported
        is_needed = any(term.column is not None for one in spreads for term in one.terms)
        terms = (
            new_terms(fit.source, p, X, how.get("missing"), how.get("unseen"))
            if is_needed
            else None
        )
    each = [
        one.interval(family, own, lambda j: terms @ np.eye(1, p, j)[0], precisions, level)
        for one, own in zip(spreads, np.atleast_2d(eta.T), strict=True)
    ]
    ends = np.stack(each, axis=1) if fit.outputs else each[0]
    return ends if fit.source.formula is None else fit.source.formula.restored(ends)


def residuals(fit: Fit, kind: str) -> Floats:
    """(n,) scaled to a row of average weight, but for those of the response."""
    own, family = fit.assessed("A residual"), fit.distribution
    objective, eta = own.rows("A residual"), own.predictor("A residual")
    rows, loss = objective.rows, objective.loss
    if isinstance(loss, VectorLoss) and kind == "response":
        return np.asarray(loss.targets - loss.means(eta).T)
    require_one_output(objective, "Any residual but kind='response'")
    at = replace(loss, has_intercept=False).evaluate(eta - rows.offset)
    weights = np.where(rows.weights > 0, loss.weights, np.nan)
    sizes = np.sqrt(weights * objective.n / rows.counts.clip(1))
    kinds: dict[str, Callable[[], Floats]] = {
        "deviance": lambda: np.sign(at.score) * np.sqrt(loss.deviances(eta).clip(0)) * sizes,
        "pearson": lambda: at.score / np.sqrt((at.curvature * weights).clip(1e-300)) * sizes,
        "response": lambda: (
            rows.y - family.link.mean(eta) if isinstance(family, GLM) else at.score / weights
        ),
    }
    if kind not in kinds:
        raise unknown("kind of residual", kind, kinds)
    return np.asarray(kinds[kind]())
