"""The penalties that stop shrinking large coefficients."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.penalties.base import Penalty


@dataclass(frozen=True)
class Concave(Penalty):
    """A penalty that levels off at gamma times lambda."""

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
class MCP(Concave):
    """The minimax concave penalty, whose slope at t = |b| is max(lambda - t / gamma, 0).

    Parameters
    ----------
    gamma : float
        Above 1. The larger it is, the closer the penalty comes to the lasso.
    l1_ratio : float
        The share of lambda that is not ridge, from 0 to 1.
    """

    name = "mcp"
    meaning = (
        "MCP sets weak effects to zero and eases its shrinkage as an effect grows. The larger"
        " gamma is, the closer it comes to the lasso."
    )
    gamma: float = 3.0

    def pieces(self) -> Floats:
        gamma = self.gamma
        return np.array([[0, gamma, 0, 1, -1 / gamma], [gamma, math.inf, gamma / 2, 0, 0]])

    def least_gamma(self, eigenvalue: float) -> float:
        return max(1.0, 1 / eigenvalue) if eigenvalue > 0 else math.inf


@dataclass(frozen=True)
class SCAD(Concave):
    """Smoothly clipped absolute deviation: slope lambda up to lambda, 0 from gamma lambda on.

    Parameters
    ----------
    gamma : float
        Above 2. The larger it is, the closer the penalty comes to the lasso.
    l1_ratio : float
        The share of lambda that is not ridge, from 0 to 1.
    """

    name = "scad"
    meaning = (
        "SCAD treats weak effects as the lasso does and leaves strong ones unshrunk. The "
        "larger gamma is, the closer it comes to the lasso."
    )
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
