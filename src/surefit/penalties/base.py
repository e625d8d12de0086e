"""The penalties, each a table of quadratic pieces and a share of ridge."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from surefit.arrays import Floats
from surefit.errors import InputError, unknown
from surefit.kernels import penalty as table


class Penalty:
    """P(|b|; lambda a) + lambda (1 - a) b^2 / 2, where a is `l1_ratio`."""

    name: ClassVar[str]
    l1_ratio: float

    def __post_init__(self) -> None:
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise InputError(
                f"l1_ratio is {self.l1_ratio!r}; give a number from 0 (all ridge) to 1 (no ridge)."
            )

    def pieces(self) -> Floats:
        """One row for each piece of P: its start, end, height, slope and curvature."""
        return np.array([[0, math.inf, 0, 1, 0]], dtype=float)

    def scaled_pieces(self, curvature: float) -> Floats:
        """The pieces of P(v |b|) / v, where v is `curvature`."""
        return np.asarray(self.pieces() * curvature ** np.array([-1.0, -1, -1, 0, 1]))

    @property
    def concavity(self) -> float:
        """The most that P curves downward: 0 for a convex penalty."""
        return abs(float(self.pieces()[:, table.CURVATURE].min())) if self.l1_ratio else 0.0

    def least_gamma(self, eigenvalue: float) -> float:
        """The gamma above which a loss with this least curvature outweighs the concavity."""
        return 0.0

    def value(self, beta: ArrayLike, lam: ArrayLike) -> Floats:
        """The penalty on each coefficient in `beta`."""
        flat, l1, l2, out = self._elementwise(beta, lam)
        table.fill_values(self.pieces(), flat, l1, l2, out.reshape(-1))
        return out[()]

    def threshold(self, z: ArrayLike, lam: ArrayLike) -> Floats:
        """The b that minimizes (b - z)^2 / 2 + value(b, lam), for each z."""
        flat, l1, l2, out = self._elementwise(z, lam)
        table.fill_thresholds(self.pieces(), self.concavity, flat, l1, l2, out.reshape(-1))
        return out[()]

    def second_derivative(self, beta: Floats, lam: Floats, curvature: float) -> Floats:
        """The curvature of the penalty at each nonzero coefficient: the diagonal D."""
        pieces = self.scaled_pieces(curvature)
        beyond = np.abs(beta)[:, None] > np.outer(lam * self.l1_ratio, pieces[:-1, table.END])
        return np.asarray(pieces[beyond.sum(axis=1), table.CURVATURE] + lam * (1 - self.l1_ratio))

    def _elementwise(self, x: ArrayLike, lam: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
        values, levels = np.broadcast_arrays(np.asarray(x, float), np.asarray(lam, float))
        if not (np.isfinite(levels) & (levels >= 0)).all():
            raise InputError("lam must be finite and not negative.")
        if not np.isfinite(values).all():
            raise InputError("The values given to a penalty must be finite; found NaN or infinity.")
        flat = levels.flatten()
        l1, l2 = flat * self.l1_ratio, flat * (1 - self.l1_ratio)
        return values.flatten(), l1, l2, np.empty(values.shape)

    def parameters(self) -> dict[str, float]:
        """The arguments that make this penalty."""
        return {field.name: float(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    def __str__(self) -> str:
        shown = [
            f"{name}={value:.{_digits(value)}g}"
            for name, value in self.parameters().items()
            if (name, value) != ("l1_ratio", 1)
        ]
        return type(self).__name__ + (f"({', '.join(shown)})" if shown else "")


def _digits(value: float) -> int:
    """Enough that a ratio close to 1 is not printed as 1."""
    return 2 + math.ceil(-math.log10(1 - value)) if 0.9 < value < 1 else 3


@dataclass(frozen=True)
class LeastSquares(Penalty):
    """No penalty."""

    name = "none"
    l1_ratio = 0.0

    def _elementwise(self, x: ArrayLike, lam: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
        flat, l1, l2, out = super()._elementwise(x, lam)
        return flat, l1, 0 * l2, out


@dataclass(frozen=True)
class Ridge(Penalty):
    """lambda b^2 / 2."""

    name = "ridge"
    l1_ratio = 0.0


@dataclass(frozen=True)
class Lasso(Penalty):
    """lambda |b|."""

    name = "lasso"
    l1_ratio = 1.0


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """lambda (a |b| + (1 - a) b^2 / 2), where a is `l1_ratio`."""

    name = "elasticnet"
    l1_ratio: float = 0.5


@dataclass(frozen=True)
class _Concave(Penalty):
    gamma: float
    l1_ratio: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        least = self.least_gamma(math.inf)
        if not (isinstance(self.gamma, Real) and least < float(self.gamma) < math.inf):
            raise InputError(
                f"gamma is {self.gamma!r}; {type(self).__name__} needs a finite gamma above "
                f"{least:g}. The lasso is its limit as gamma grows."
            )


@dataclass(frozen=True)
class MCP(_Concave):
    """The minimax concave penalty, whose slope at t = |b| is max(lambda - t / gamma, 0)."""

    name = "mcp"
    gamma: float = 3.0

    def pieces(self) -> Floats:
        gamma = self.gamma
        return np.array([[0, gamma, 0, 1, -1 / gamma], [gamma, math.inf, gamma / 2, 0, 0]])

    def least_gamma(self, eigenvalue: float) -> float:
        return max(1.0, 1 / eigenvalue) if eigenvalue > 0 else math.inf


@dataclass(frozen=True)
class SCAD(_Concave):
    """Smoothly clipped absolute deviation: slope lambda up to lambda, 0 from gamma lambda on."""

    name = "scad"
    gamma: float = 3.7

    def pieces(self) -> Floats:
        gamma, fall = self.gamma, 1 / (self.gamma - 1)
        return np.array(
            [
                [0, 1, 0, 1, 0],
                [1, gamma, -fall / 2, gamma * fall, -fall],
                [gamma, math.inf, (gamma + 1) / 2, 0, 0],
            ]
        )

    def least_gamma(self, eigenvalue: float) -> float:
        return max(2.0, 1 + 1 / eigenvalue) if eigenvalue > 0 else math.inf


PENALTIES: dict[str, type[Penalty]] = {
    kind.name: kind for kind in (Lasso, Ridge, ElasticNet, MCP, SCAD, LeastSquares)
}


def as_penalty(penalty: object) -> Penalty:
    """A penalty itself, or the default one of that name."""
    if isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty.lower() in PENALTIES:
        return PENALTIES[penalty.lower()]()
    raise unknown("penalty", penalty, PENALTIES)
