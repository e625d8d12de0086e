"""The convex penalties."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from surefit.arrays import Floats
from surefit.penalties.base import Penalty


@dataclass(frozen=True)
class LeastSquares(Penalty):
    """No penalty."""

    name = "none"
    meaning = "With no penalty, every predictor is kept and nothing is shrunk."
    l1_ratio = 0.0
    is_zero = True

    def _elementwise(self, x: ArrayLike, lam: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
        flat, l1, l2, out = super()._elementwise(x, lam)
        return flat, l1, 0 * l2, out


@dataclass(frozen=True)
class Ridge(Penalty):
    """lambda b^2 / 2."""

    name = "ridge"
    meaning = "Ridge keeps every predictor and shrinks them all, which suits many small effects."
    l1_ratio = 0.0


@dataclass(frozen=True)
class Lasso(Penalty):
    """lambda |b|."""

    name = "lasso"
    meaning = "The lasso sets weak effects to zero and shrinks the others toward it."
    l1_ratio = 1.0


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """lambda (a |b| + (1 - a) b^2 / 2), where a is `l1_ratio`.

    Parameters
    ----------
    l1_ratio : float
        From 0, which is ridge, to 1, which is the lasso.
    """

    name = "elasticnet"
    meaning = (
        "The elastic net selects as the lasso does, and shares an effect among correlated "
        "predictors as ridge does."
    )
    l1_ratio: float = 0.5
