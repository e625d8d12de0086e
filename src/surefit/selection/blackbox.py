"""SURE for any function of y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surefit.arrays import Floats
from surefit.checks import as_count, as_numbers, as_positive, require_finite
from surefit.errors import InputError
from surefit.selection.scores import mean_and_se

# A simulated y may well owe its noise to default_rng(seed), and a draw equal to it would bias df.
OWN_STREAM = int.from_bytes(b"surefit")


@dataclass(frozen=True)
class SureEstimate:
    """Standard errors are of the estimates as such: they count the noise in y and in the draws."""

    risk: float  # of |fitted - true mean|^2 / n
    risk_se: float
    df: float
    se: float  # of df


def sure(
    estimator: Callable[[Floats], ArrayLike],
    y: ArrayLike,
    noise_variance: float,
    *,
    draws: int = 100,
    step: float = 0.05,
    seed: int = 0,
) -> SureEstimate:
    """Estimate the risk and degrees of freedom of `estimator`, which maps y to fitted means.

    y may have any shape, an image's for one. Its noise must be independent, of `noise_variance`.
    The estimator is called 2 * draws + 1 times: at y, and at y +- step * w for normal noise w of
    that variance. df is the mean of w'(f(y + step w) - f(y - step w)) / (2 step noise_variance),
    which counts jumps too. A smaller step has less bias and more noise.

    Parameters
    ----------
    estimator : callable
        From an array like y to its fitted means.
    y : array
    noise_variance : float
    draws : int
        How many noise vectors to average over.
    step : float
        Their size, as a share of the noise's own.
    seed : int

    Returns
    -------
    SureEstimate
        `risk` and `df`, with their standard errors `risk_se` and `se`.

    Examples
    --------
    >>> round(sure(lambda y: y / 2, np.arange(100.0), noise_variance=1, draws=2000).df)
    50
    """
    observed = np.array(as_numbers("y", y), dtype=float, ndmin=1)
    if not observed.size:
        raise InputError("y is empty. Give at least one value.")
    require_finite("y", observed.ravel(), "index {}")
    variance, step = as_positive("noise_variance", noise_variance), as_positive("step", step)
    count, n = as_count("draws", draws, 4), observed.size
    rng = np.random.default_rng([as_count("seed", seed, 0), OWN_STREAM])

    def fitted(response: Any) -> Floats:
        result = np.array(as_numbers("The estimator's result", estimator(response)), dtype=float)
        if np.squeeze(result).shape != np.squeeze(observed).shape:
            raise InputError(
                f"estimator returned shape {result.shape} for y of shape {observed.shape}. "
                "It must return one fitted mean for each value of y."
            )
        require_finite("The estimator's result", result.ravel(), "index {}")
        return result.ravel()

    error = float(np.mean((observed.ravel() - fitted(observed.copy())) ** 2))
    terms = np.zeros((2, n))  # each entry's share of df, summed over even and over odd draws
    dfs = np.empty(count)
    for k in range(count):
        noise = np.sqrt(variance) * rng.standard_normal(observed.shape)
        change = fitted(observed + step * noise) - fitted(observed - step * noise)
        shares = noise.ravel() * change / (2 * step * variance)
        terms[k % 2] += shares
        dfs[k] = shares.sum()
    (df,), (from_draws,) = mean_and_se(dfs[:, None])
    # Near a jump an entry's share is large, and it is chance that put it there. The two halves'
    # covariance over entries measures that without the noise of the draws.
    halves = (terms - terms.mean(axis=1, keepdims=True)) / [[(count + 1) // 2], [count // 2]]
    beyond_smooth = halves[0] @ halves[1] - np.clip(df, 0, n) * (1 - np.clip(df / n, 0, 1))
    se = float(np.sqrt(from_draws**2 + max(beyond_smooth, 0)))
    risk = float(error - variance + 2 * variance * df / n)
    sampling = variance * (2 * variance + 4 * max(risk, 0)) / n
    return SureEstimate(
        risk, float(np.sqrt(sampling + (2 * variance * se / n) ** 2)), float(df), se
    )
