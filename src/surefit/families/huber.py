"""Huber's loss: squared error for small residuals, and absolute error for large ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from surefit.arrays import Floats
from surefit.checks import as_positive
from surefit.families.base import Family, Outcome, Words
from surefit.families.glm import GLM, RowLoss
from surefit.families.loss import Evaluation, Loss
from surefit.families.measures import MAE, MEDIAN_ERROR, RMSE, weighted_quantile
from surefit.kernels.likelihood import INTERCEPT_STEP

NORMAL_QUARTILE = float(special.ndtri(0.75))
# A scale is at least this share of the response's, so that an exact fit leaves a loss to minimize.
# A path needs more: nearer to absolute error, its solutions on wide data take hundreds of steps.
LEAST_SCALE, LEAST_PATH_SCALE = 1e-7, 1e-3
# A response so many scales from the median is held there. It pulls as hard as it would from farther
# out, where it would leave the other rows no digits of the loss.
FARTHEST = 1e7
# Newton steps give a row beyond the threshold this share of its weight in reweighted least squares.
# With none, they would be unbounded wherever fewer rows lie within it than columns are active.
LEAST_CURVATURE = 0.03


def robust_scale(y: Floats, residuals: Floats, weights: Floats, spent: float = 0.0) -> float:
    """The median absolute residual, as a normal standard deviation.

    A fit can bring the share `spent` of the residuals to 0, and a constant all those of a value
    that half of the rows share. Neither shows the noise.
    """
    is_tied = y == weighted_quantile(y, weights, 0.5)
    if weights @ is_tied / weights.sum() >= 0.5 and weights[~is_tied].any():
        weights = weights * ~is_tied
    return weighted_quantile(np.abs(residuals), weights, (1 + spent) / 2) / NORMAL_QUARTILE


def _middle_and_scale(y: Floats, weights: Floats) -> tuple[float, float]:
    middle = weighted_quantile(y, weights, 0.5)
    return middle, robust_scale(y, y - middle, weights) or abs(middle) or 1.0


@dataclass(frozen=True)
class Huber(GLM):
    """A measurement with outliers. No row pulls harder than one `delta` scales from the fit.

    Parameters
    ----------
    delta : float, default 1.345
        Where the loss turns from squared to absolute error, in scales. The default is 95% as
        efficient as least squares for normal noise. A smaller one is more robust.
    scale : float, optional
        The standard deviation of the noise without its outliers. By default it is estimated from
        the median absolute residual of a pilot fit.

    Examples
    --------
    >>> Huber(delta=2, scale=1).unit_deviance(np.array([1.0, 10.0]), 0.0).tolist()
    [1.0, 36.0]
    """

    delta: float = 1.345
    scale: float | None = None

    name = "huber"
    words = Words(
        "Huber's regression", "mean Huber deviance", "{}",
        residuals="Rows far from zero are outliers, whose pull on the fit is limited. A curve "
        "suggests a missing term.",
    )  # fmt: skip
    figures = MAE, MEDIAN_ERROR, RMSE  # R squared would be against a robust centre, and flatter
    plots = ("calibration", "quantiles")
    has_dispersion = is_robust = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", as_positive("delta", self.delta))
        if self.scale is not None:
            object.__setattr__(self, "scale", as_positive("scale", self.scale))

    @property
    def _scale(self) -> float:
        return self.scale or 1.0

    @property
    def threshold(self) -> float:
        """The largest residual that is squared."""
        return self.delta * self._scale

    @property
    def title(self) -> str:
        return f"Huber's loss, with delta {self.delta:g} and scale {self._scale:,.4g}"

    @property
    def known_noise(self) -> float:
        return self._scale**2

    @property
    def is_incomplete(self) -> bool:
        return self.scale is None

    def estimated(self, loss: Loss, eta: Floats, spent: float) -> Family:
        found = robust_scale(loss.y, loss.y - eta, loss.weights, spent)
        return replace(
            self, scale=max(found, loss.unit * (LEAST_PATH_SCALE if spent else LEAST_SCALE))
        )

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def score(self, y: Floats, eta: Floats) -> Floats:
        residuals = y - eta
        return np.asarray(residuals.clip(-self.threshold, self.threshold, out=residuals))

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        pulls = self.score(y, eta)
        return pulls * (2 * (y - eta) - pulls)

    def observed_curvature(self, y: Floats, eta: Floats) -> Floats:
        sizes = np.maximum(np.abs(y - eta), self.threshold)
        return np.where(sizes > self.threshold, LEAST_CURVATURE * self.threshold / sizes, 1.0)

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        """Of the density that is normal within the threshold and exponential beyond it."""
        middle = np.sqrt(2 * np.pi) * special.erf(self.delta / np.sqrt(2))
        mass = self._scale * (middle + 2 * np.exp(-(self.delta**2) / 2) / self.delta)
        return -total_weight * float(loss.mean_deviance(eta) / 2 / self._scale**2 + np.log(mass))

    def loss(
        self, outcome: Outcome, weights: Floats, offset: Floats, counts: Floats, has_intercept: bool
    ) -> Loss:
        """Until a scale is estimated, that of the response stands in."""
        middle, spread = _middle_and_scale(outcome.y - offset, weights)
        unit = spread if has_intercept else float(np.hypot(middle, spread))
        family = replace(self, scale=self.scale or unit)
        reach = FARTHEST * max(unit, family.threshold)
        return HuberLoss(
            family=family, y=outcome.y.clip(offset + middle - reach, offset + middle + reach),
            weights=weights, offset=offset, counts=counts, has_intercept=has_intercept,
            unit=unit, middle=middle,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class HuberLoss(RowLoss):
    """Its expected curvature is the same in every row: the share of them within the threshold.

    Pearson's dispersion is then mean(score^2) over that share, as the sandwich has it.
    """

    family: Huber
    middle: float  # of the response

    def _evaluate(self, eta: Floats, intercept: float) -> Evaluation:
        threshold, weights, centred = self.family.threshold, self.weights, self.y - eta
        intercept = (intercept or self.middle) * self.has_intercept
        low, high = -np.inf, np.inf
        for _ in range(200):
            residuals = centred - intercept
            pulls = residuals.clip(-threshold, threshold)
            within = weights * (pulls == residuals)
            share = float(within.sum()) or LEAST_CURVATURE * min(threshold / self.unit, 1)
            step = float(weights @ pulls) / share * self.has_intercept
            if not abs(step) > INTERCEPT_STEP * threshold + 1e-15 * abs(intercept):
                break
            low, high = (intercept, high) if step > 0 else (low, intercept)
            intercept = intercept + step if low < intercept + step < high else (low + high) / 2
        score = weights * pulls
        loss = float(score @ (residuals - pulls / 2))
        return Evaluation(loss, score - step * within, share * weights, intercept + step, eta)

    def mean_curvature(self, at: Evaluation) -> float:
        """At a good fit. At the null model most rows may lie beyond the threshold."""
        return float(special.erf(self.family.delta / np.sqrt(2)))

    def recedes(self, change: Floats, slack: float) -> bool:
        return False
