"""Which of the compiled losses each built-in family has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.families import huber
from surefit.families.binomial import Binomial
from surefit.families.loss import Loss
from surefit.families.negative_binomial import NegativeBinomial
from surefit.families.poisson import Poisson
from surefit.families.tweedie import Gamma, Tweedie
from surefit.kernels.likelihood import (
    EXPONENTIAL,
    HUBER,
    INTERCEPT_STEP,
    LOGISTIC,
    POWER,
    UNCOMPILED,
)

# By exact class, since a subclass may change the loss.
_FORMS: dict[type, Callable[[Any], tuple[int, float, float, float]]] = {
    Binomial: lambda _: (LOGISTIC, 1, 0, 0),
    NegativeBinomial: lambda one: (LOGISTIC, one._theta, 1, -np.log(one._theta)),
    Poisson: lambda _: (EXPONENTIAL, 0, 0, 0),
    Gamma: lambda one: (POWER, one.exponent, 0, 0),
    Tweedie: lambda one: (POWER, one.exponent, 0, 0),
    huber.Huber: lambda one: (HUBER, one.threshold, huber.LEAST_CURVATURE, 0),
}


def compiled_form(loss: Loss) -> tuple[int, Floats]:
    """The form and its parameters, as in `kernels.likelihood`."""
    family = getattr(loss, "family", None)
    if type(family) not in _FORMS:
        return UNCOMPILED, np.empty(0)
    form, *own = _FORMS[type(family)](family)
    last = INTERCEPT_STEP
    if isinstance(loss, huber.HuberLoss):  # whose kinks a step cannot cross to first order
        last = INTERCEPT_STEP * loss.family.threshold + 1e-15 * abs(loss.middle)
    return form, np.array([*own, loss.unit, last], float)
