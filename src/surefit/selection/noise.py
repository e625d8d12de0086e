"""The variance of the noise."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats
from surefit.families import Gaussian, Outcome
from surefit.families.dispersion import pearson_dispersion
from surefit.objective.base import (
    FEW_COLUMNS,
    Objective,
    once_per_objective,
    unrestricted,
)
from surefit.objective.kinds import (
    GramObjective,
    LikelihoodObjective,
    VectorGramObjective,
)
from surefit.objective.partitioned import PartitionedObjective
from surefit.objective.standardize import standardize
from surefit.penalties import Lasso, Ridge
from surefit.selection.blocks import block_df
from surefit.selection.constants import (
    DEEP_FIT_MARGIN,
    LARGEST_SPECTRUM,
    LEAST_LEFT,
    NOTHING_ELSE,
)
from surefit.selection.outliers import wild_rows
from surefit.selection.pilot import least_squares_fit, pilot_fit, stretches_of, strong_columns
from surefit.solvers.grid import GridRequest, make_grid
from surefit.solvers.ridge import spectrum


@dataclass(frozen=True)
class Noise:
    variance: float  # with the weights scaled to average 1
    method: str


def is_cheap(objective: Objective) -> bool:
    """Whether the whole path costs next to nothing."""
    return isinstance(objective, GramObjective) and objective.p <= min(FEW_COLUMNS, objective.n / 2)


def has_cheap_spectrum(objective: Objective) -> bool:
    return min(objective.n, objective.p) <= LARGEST_SPECTRUM


def _by_variance_components(objective: Objective) -> float:
    """Strong predictors as fixed effects; all others as small random effects, of unknown share.

    Returns the posterior geometric mean of the noise variance under the restricted likelihood.
    """
    strong, parts = strong_columns(objective), spectrum(objective)
    rows = objective.n - objective.options.fit_intercept
    basis = np.column_stack([(parts.matrix.columns(strong) @ parts.vectors).T, parts.scores])
    shares = np.append(0, np.linspace(0.005, 0.995, 100))  # of the random effects in the variance
    spreads = shares[:, None] * parts.values * rows / parts.values.sum() + 1 - shares[:, None]
    logs = np.log(spreads).sum(axis=1) + (rows - len(parts.values)) * np.log1p(-shares)
    squares = np.empty(len(shares))
    for i, spread in enumerate(spreads):
        weighted = basis.T @ (basis / spread[:, None])
        weighted[-1, -1] += parts.leftover / (1 - shares[i]) + 1e-14 * weighted[-1, -1]
        diagonal = np.linalg.cholesky(weighted + 1e-14 * np.diag(weighted.diagonal())).diagonal()
        logs[i] += 2 * np.log(diagonal[:-1]).sum()
        squares[i] = diagonal[-1] ** 2
    residual_df = rows - len(strong)
    likelihood = -0.5 * (logs + residual_df * np.log(squares))
    # Flat in the noise's standard deviation. Flat in its variance, dense signals read 20-40% high.
    density = 1 / np.sqrt(1 - shares[1:])
    prior = np.append(NOTHING_ELSE, (1 - NOTHING_ELSE) * density / density.sum())
    posterior = prior * np.exp(likelihood - likelihood.max())
    estimates = np.log(objective.n * squares * (1 - shares) / residual_df)
    return float(np.exp(np.average(estimates, weights=posterior)))


def _by_lasso(objective: Objective) -> float:
    """RSS / (n - df) at the lasso fit that GCV likes best, with a margin against deep fits."""
    n, lowest, variance = objective.n, np.inf, objective.total
    for stretch in stretches_of(objective, Lasso()):
        df = block_df(objective, Lasso(), stretch) if objective.has_blocks else stretch.sizes
        left = np.maximum(1 - (df + objective.options.fit_intercept) / n, 1 / n)
        scores: Floats = (
            stretch.errors / left**2 * (1 + DEEP_FIT_MARGIN * (1 - left) / np.sqrt(n * left))
        )
        best = int(scores.argmin())
        if scores[best] >= lowest or left[-1] < LEAST_LEFT:
            break
        lowest, variance = scores[best], stretch.errors[best] / left[best]
    return float(variance)


def _by_ridge(objective: Objective) -> float:
    """RSS / (n - df) at the ridge fit that GCV likes best."""
    parts, lambdas = spectrum(objective), make_grid(objective, Ridge(), GridRequest())
    errors, left = (
        parts.errors(lambdas),
        1 - (parts.df(lambdas) + objective.intercept_df) / objective.n,
    )
    best = np.where(left > LEAST_LEFT, errors / left.clip(LEAST_LEFT) ** 2, np.inf).argmin()
    return float(errors[best] / left[best])


@once_per_objective
def estimate_noise(objective: Objective) -> Noise:
    """The same whatever the penalty, its factors and the bounds: it describes the data."""
    plain, fit = unrestricted(objective), least_squares_fit(objective)
    rows = objective.n - objective.options.fit_intercept
    if fit is not None:
        variance, method = objective.n * fit[0] / fit[1], "least squares residuals"
    elif objective.total == 0 or rows < 2 or not plain.usable.any():
        variance, method = objective.n * objective.total / max(rows, 1), "variance of the response"
    elif has_cheap_spectrum(objective):
        # Each of the three is now and then far out, and seldom two together.
        estimates = [
            estimate(plain) for estimate in (_by_variance_components, _by_lasso, _by_ridge)
        ]
        variance, method = float(np.median(estimates)), "median of three estimates"
        if (groups := objective.options.groups) is not None:  # a fourth that knows them
            grouped = replace(plain, options=replace(plain.options, groups=groups))
            variance = float(np.sqrt(variance) * np.sqrt(_by_lasso(grouped)))
            method += ", with group lasso residuals"
    else:
        variance, method = _by_lasso(plain), "lasso residuals"
    # A fit that is exact to rounding still needs a positive variance to divide by.
    return Noise(max(variance, 1e-14 * objective.total, 1e-290), method)


def _pooled_noise(each: Iterable[Objective]) -> Noise:
    return Noise(
        float(np.mean([estimate_noise(one).variance for one in each])), "mean over the responses"
    )


@once_per_objective
def _dispersion(objective: LikelihoodObjective) -> Noise:
    """Pearson's, at the pilot fit. Only whole counts of unit weight have a least variance."""
    family, loss = objective.family, objective.loss
    if not family.has_dispersion:
        return Noise(1.0, "fixed by the family")
    if objective.is_squared_error:
        return _pooled_noise(
            standardize(replace(objective.rows, y=y), objective.options, Gaussian(), Outcome(y))
            for y in loss.responses()
        )
    coef, fit = pilot_fit(objective)
    shares = np.full(len(loss.y), 1 / objective.n)
    shares[wild_rows(objective)] = 0
    left = max(1 - (np.count_nonzero(coef) + objective.intercept_df) / objective.n, LEAST_LEFT)
    least = family.least_dispersion * (not (loss.y % 1).any()) / max(objective.mean_weight, 1)
    found = pearson_dispersion(fit, shares, left * objective.n)
    if family.is_robust:  # Huber's correction: the df are spent on the rows within the threshold
        within = float(fit.curvature.sum())
        found /= max((within - 1 + left) / (within * left), 0.5)
    floor = 1e-14 * (family.known_noise or objective.null_error)
    return Noise(max(found, least, floor), "Pearson's dispersion")


def _partitioned_noise(objective: PartitionedObjective) -> Noise:
    """The same from sums. Uneven weights make the gradient vary more than the family says."""
    family, scatter, n = objective.family, objective.scatter, objective.n
    if not family.has_dispersion:
        is_even = abs(n * scatter.share - 1) < 1e-9
        return (
            Noise(1.0, "fixed by the family")
            if is_even
            else Noise(n * scatter.share, "the weights")
        )
    left = max(1 - (np.count_nonzero(objective.diagonal) + objective.intercept_df) / n, LEAST_LEFT)
    least = family.least_dispersion * (not scatter.fractions) / max(objective.mean_weight, 1)
    floor = 1e-14 * (family.known_noise or objective.null_error)
    return Noise(max(scatter.pearson / left, least, floor), "Pearson's dispersion")


def noise_of(objective: Objective, given: float | None) -> Noise:
    """`given` is the variance, or the dispersion, for a row of weight 1."""
    if given is not None:
        return Noise(given / objective.mean_weight, "given")
    if isinstance(objective, PartitionedObjective):
        return _partitioned_noise(objective)
    if isinstance(objective, VectorGramObjective):
        return _pooled_noise(objective.each)
    return (
        _dispersion(objective)
        if isinstance(objective, LikelihoodObjective)
        else estimate_noise(objective)
    )


def noise_level(objective: Objective, errors: Floats | float) -> Floats:
    """Roughly the noise variance, for fits whose mean deviance on new rows is `errors`."""
    known = objective.family.known_noise
    if objective.family.has_dispersion:  # outliers swell the errors, and missed signal a scale
        return np.asarray(np.minimum(np.abs(errors), known or np.inf))
    return np.full(np.shape(errors), known)
