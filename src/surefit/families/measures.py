"""Measures of how well linear predictors suit some rows."""

from collections.abc import Callable
from dataclasses import dataclass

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
    agreeing, known = concordant_pairs(sets, ranks, weights, np.zeros(len(risk) + 2))
    return agreeing / known if known else np.nan


DEVIANCE = Measure("deviance", "", mean_deviance)
