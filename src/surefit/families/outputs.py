"""Losses with K linear predictors for each row, and several Gaussian responses."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_numbers, require_finite, require_in_range
from surefit.errors import InputError
from surefit.families.base import Family, Outcome, Words
from surefit.families.loss import Evaluation, Loss
from surefit.families.measures import MAE, R_SQUARED, RMSE


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorLoss(Loss):
    """Its eta and scores are (K, n), and its intercept is (K,). Its Hessian is in the r directions
    of `contrasts`, with a column's r coefficients side by side."""

    is_squared_error: ClassVar[bool] = False  # then the Hessian is G for each output
    targets: Floats  # (n, K) what the means are fitted to

    @property
    @abstractmethod
    def contrasts(self) -> Floats:
        """(K, r) an orthonormal basis of the changes in a row's eta that the loss can see."""

    @abstractmethod
    def means(self, eta: Floats) -> Floats:
        """(K, n) at eta."""

    def evaluate(self, fitted: Floats, intercept: Any = 0.0) -> Evaluation:
        """One (n,) linear predictor stands for all K."""
        eta = fitted if fitted.ndim == 2 else np.tile(fitted, (self.targets.shape[1], 1))
        return super().evaluate(eta, intercept)

    def scores(self, predictors: Floats, rows: slice) -> Floats:
        return np.asarray((self.targets[rows].T - self.means(predictors)) * self.weights[rows])

    def values(self, predictors: Floats, rows: slice) -> Floats:
        some = replace(self, y=self.y[rows], targets=self.targets[rows])
        return some.deviances(predictors) @ self.weights[rows] / 2

    def recedes(self, change: Floats, slack: float) -> bool:
        return False

    def held_out_deviances(self, predictors: Floats, held: Floats, training: Floats) -> Floats:
        rows = np.flatnonzero(held)
        some = replace(self, y=self.y[rows], targets=self.targets[rows])
        return np.asarray(some.deviances(predictors[..., rows]) @ held[rows] / held.sum())


@dataclass(frozen=True)
class VectorFamily(Family):
    """A family whose number of outputs is a parameter, which `sized` sets from the response."""

    kind: ClassVar[type[VectorLoss]]
    n_outputs: int = 2  # type: ignore[misc]

    def sized(self, outcome: Outcome) -> Family:
        return replace(self, n_outputs=outcome.targets.shape[1])

    def loss(
        self, outcome: Outcome, weights: Floats, offset: Floats, counts: Floats, has_intercept: bool
    ) -> Loss:
        return self.kind(
            y=outcome.y, targets=outcome.targets, weights=weights, offset=offset, counts=counts,
            has_intercept=has_intercept,
        )  # fmt: skip


def squared_error(loss: Any, eta: Floats) -> float:
    """Summed over the outputs."""
    return float(np.sum((loss.targets.T - loss.means(eta)) ** 2 @ loss.weights))


def _mean_squared_error(loss: Any, eta: Floats) -> float:
    return squared_error(loss, eta) / len(eta)


def _mean_absolute_error(loss: Any, eta: Floats) -> float:
    return float(np.mean(np.abs(loss.targets.T - eta) @ loss.weights))


@dataclass(frozen=True, eq=False, kw_only=True)
class SquaredErrors(VectorLoss):
    """Half the squared error, summed over the responses."""

    is_squared_error = True

    @property
    def contrasts(self) -> Floats:
        return np.eye(self.targets.shape[1])

    def means(self, eta: Floats) -> Floats:
        return eta

    def responses(self) -> list[Floats]:
        return list(self.targets.T)

    def deviances(self, eta: Floats) -> Floats:
        return np.asarray(np.sum((self.targets.T - eta) ** 2, axis=-2))

    def _evaluate(self, eta: Floats, intercept: Any) -> Evaluation:
        residuals = self.targets.T - eta
        origin = residuals[:, self.weights.argmax()]  # so that a constant leaves exactly 0
        levels: Any = (origin + (residuals - origin[:, None]) @ self.weights) * self.has_intercept
        residuals -= levels[:, None]
        score = residuals * self.weights
        return Evaluation(float(np.vdot(score, residuals)) / 2, score, self.weights, levels, eta)

    def hessian(self, at: Evaluation, columns: Floats) -> Floats:
        return np.asarray(np.kron(super().hessian(at, columns), self.contrasts))


@dataclass(frozen=True)
class MultiGaussian(VectorFamily):
    """Several measurements that share their predictors, fitted by least squares."""

    name, kind = "mgaussian", SquaredErrors
    words = Words("Least squares", "squared error, summed over the responses", "each response")
    figures = (
        replace(RMSE, of=_mean_squared_error),
        replace(MAE, of=_mean_absolute_error),
        replace(R_SQUARED, of=_mean_squared_error),
    )
    has_dispersion = True

    @property
    def title(self) -> str:
        return f"Gaussian, with {self.n_outputs} responses"

    def read(self, y: Any, strata: Any = None) -> Outcome:
        values = np.array(as_numbers("y", super().read(y, strata).y), float, order="F")
        if values.ndim != 2 or values.shape[1] < 2 or not len(values):
            raise InputError(
                f"y has shape {values.shape}, but several responses need a column each. For one, "
                "use family='gaussian'."
            )
        require_finite("y", values, "row {}, column {}")
        require_in_range("y", values)
        return Outcome(values[:, 0], targets=values)
