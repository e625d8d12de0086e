"""What a penalty is: a table of quadratic pieces, and a share of ridge."""

import math
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.kernels import penalty as table
from surefit.named import Named


class Penalty(Named):
    """P(|b|; lambda a) + lambda (1 - a) b^2 / 2, where a is `l1_ratio`.

    A new penalty is a frozen dataclass with a `name`, an `l1_ratio` and the `pieces` of P.

    Examples
    --------
    >>> import surefit as sf
    >>> sf.MCP(gamma=3).threshold([0.5, 2, 4], lam=1).round(6).tolist()
    [0.0, 1.5, 4.0]
    """

    meaning: ClassVar[str] = ""  # what it does, in a sentence or two for the report
    is_zero: ClassVar[bool] = False  # whatever lambda is
    l1_ratio: float

    def __post_init__(self) -> None:
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise InputError(
                f"l1_ratio is {self.l1_ratio!r}; give a number from 0 (all ridge) to 1 (no ridge)."
            )

    def pieces(self) -> Floats:
        """One row for each piece of P: its start, end, height, slope and curvature.

        At level l, and for t = |b| from start * l to end * l, P is height * l^2 + slope * l * t +
        curvature * t^2 / 2. The first piece starts at 0 with a slope of 1, and P has no kink after.
        """
        return np.array([[0, math.inf, 0, 1, 0]], dtype=float)

    def scaled_pieces(self, curvature: float) -> Floats:
        """The pieces of P(v |b|) / v, where v is `curvature`."""
        return np.ascontiguousarray(  # kernels that are called by address assume that layout
            np.asarray(self.pieces(), float) * curvature ** np.array([-1.0, -1, -1, 0, 1])
        )

    @property
    def concavity(self) -> float:
        """The most that P curves downward: 0 for a convex penalty."""
        return abs(float(self.pieces()[:, table.CURVATURE].min(initial=0))) if self.selects else 0.0

    @property
    def selects(self) -> bool:
        """Whether it has a kink at zero, so that coefficients can vanish. If not it is ridge."""
        return self.l1_ratio > 0

    @property
    def has_ridge(self) -> bool:
        """Whether it curves upward everywhere, so that more than n columns can be active."""
        return self.l1_ratio < 1

    @property
    def is_linear(self) -> bool:
        """Whether it has no curvature away from zero, so that df is the rank of the active set."""
        return not self.has_ridge and not self.pieces()[:, table.CURVATURE].any()

    def least_gamma(self, eigenvalue: float) -> float:
        """The gamma above which a loss with this least curvature outweighs the concavity."""
        return 0.0

    def value(self, beta: ArrayLike, lam: ArrayLike) -> Floats:
        """The penalty on each coefficient in `beta`, at `lam`.

        Returns
        -------
        ndarray
            In the shape that `beta` and `lam` broadcast to.
        """
        flat, l1, l2, out = self._elementwise(beta, lam)
        table.fill_values(self.pieces(), flat, l1, l2, out.reshape(-1))
        return out[()]

    def threshold(self, z: ArrayLike, lam: ArrayLike) -> Floats:
        """The b that minimizes (b - z)^2 / 2 + value(b, lam), for each z.

        Returns
        -------
        ndarray
            In the shape that `z` and `lam` broadcast to.
        """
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
        return {name: float(value) for name, value in super().parameters().items()}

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
