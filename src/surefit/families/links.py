"""Links between a mean and the linear predictor eta."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from surefit.arrays import Floats


class Link(ABC):
    """The inverse of a link function, and its derivative."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The mean at eta."""

    @abstractmethod
    def slope(self, mean: Floats) -> Floats:
        """d mean / d eta, at that mean."""


class Identity(Link):
    """mean = eta."""

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)


class Log(Link):
    """mean = exp(eta)."""

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def slope(self, mean: Floats) -> Floats:
        return mean


class Logit(Link):
    """mean = 1 / (1 + exp(-eta))."""

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta))

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)
