"""From a sample and the moments of all rows to their objective, in a few passes."""

from dataclasses import replace
from functools import partial

import numpy as np

from surefit.arrays import Floats
from surefit.errors import require_memory
from surefit.large.sample import Sample
from surefit.objective.base import Objective, unrestricted
from surefit.objective.kinds import GramObjective, RowObjective
from surefit.objective.partitioned import MOST_CURVED, PartitionedObjective, Passes
from surefit.objective.standardize import from_moments
from surefit.objective.sums import Reach, Summer
from surefit.penalties import Lasso, Ridge
from surefit.solvers.grid import GridRequest
from surefit.solvers.paths import unscaled
from surefit.solvers.procedure import Procedure
from surefit.solvers.separation import PRIOR_SD, prior_ridges
from surefit.solvers.solution import Solution
from surefit.solvers.stepping import NullDescent, PilotDescent, settle, unseen

MOST_PASSES = 12
AT_END = 1e-11  # of a column's range: the rounding in a mean
ROUGH = 1e-2  # the tolerance of the fits to the sample
# A Hessian is held by each thread, by each worker's results, and among those that are kept.
HESSIANS_HELD = 32


def require_hessians(size: int) -> None:
    require_memory(
        f"The Hessians of {size:,} coefficients",
        8 * HESSIANS_HELD * size**2,
        "Use fewer columns or classes, or fit the rows themselves: in memory, or as a memory map.",
    )


def _places(sample: RowObjective, solution: Solution, whole: Objective) -> Floats:
    """(L, q r) fits to the sample, as all rows are standardized."""
    coef, intercept = unscaled(sample, solution)
    used, outputs = solution.columns, len(sample.contrasts)
    places = np.zeros((len(solution), outputs, whole.p + 1))
    units = np.where(whole.multiplier > 0, whole.multiplier, np.inf)[used]
    places[..., used] = (coef / units).reshape(len(solution), outputs, len(used))
    places[..., -1] = (intercept + coef @ whole.center[used]).reshape(len(solution), -1)
    return np.asarray((places.mT @ sample.contrasts).reshape(len(solution), -1))


def _starts(
    sample: RowObjective, whole: Objective, heights: Floats
) -> tuple[Floats, Floats, Floats]:
    """From the sample: the null model, a ridge, and some points of the lasso between them.

    The ridge is light, but for rare levels, of which the sample says little.
    """
    plain = unrestricted(sample)
    plain = replace(plain, options=replace(plain.options, tol=ROUGH, stride=100))
    noise = (sample.family.known_noise or sample.null_error) / sample.loss.unit**2
    factors = np.maximum(plain.diagonal, (heights > 0) * plain.multiplier**2)
    factors[factors == 0] = 1
    even = replace(plain, options=replace(plain.options, factors=factors))
    ridge = Procedure(Ridge()).solve(even, np.array([noise / sample.n]))
    lasso = Procedure(Lasso())
    path = lasso.solve(plain, lasso.grid(plain, GridRequest(length=3 * MOST_CURVED, ratio=0.02)))
    level = sample.loss.evaluate(np.zeros(len(sample.response))).intercept
    null = replace(ridge, coef=0 * ridge.coef, levels=np.array([level]))
    nulls, ridges, between = (_places(sample, one, whole) for one in (null, ridge, path))
    return nulls[0], ridges[0], between


def _indicators(sample: Sample, whole: Objective) -> Floats:
    """(p,) for a column of 0 and 1, its height when standardized; and 0 for any other."""
    moments = sample.moments
    means, variances = (moments.origin + moments.means)[:-1], moments.covariance.diagonal()[:-1]
    is_indicator = np.abs(means * (1 - means) - variances) < 1e-9 * variances
    return np.asarray(is_indicator * whole.multiplier)


def _ruler(whole: GramObjective, heights: Floats, unit: float) -> Floats:
    """Distance is the root mean square change in the linear predictor. A rare level hardly shows in
    that, so the change in each indicator's rows counts too."""
    values, vectors = np.linalg.eigh(whole.gram)
    ruler = np.hstack([vectors * np.sqrt(values.clip(0)), np.diag(heights)[:, heights > 0] / 2])
    ruler = np.pad(ruler, [(0, 1), (0, 1)])
    ruler[-1, -1] = 1
    return np.asarray(ruler / unit)


def _separating(sample: Sample, whole: Objective, reach: Reach) -> Floats:
    """The ridge of a weak prior, for each column that has one side of the response all at one of
    its ends; and for the indicators of a category whose baseline lacks a side."""
    means = reach.sides[:, :-1] / reach.sides[:, -1:]
    ends = (np.array([reach.lowest, reach.highest]) - whole.center) * whole.multiplier
    is_at_end = (np.abs(means[:, None] - ends) < AT_END * (ends[1] - ends[0])).any(axis=0)
    has_level = whole.options.fit_intercept
    separates = (is_at_end & (has_level | (ends == 0))).any(axis=0)
    design, units = sample.source.encoding, np.where(whole.multiplier > 0, whole.multiplier, np.inf)
    for group in map(list, design.groups if design and has_level else ()):
        shares = (means / units + whole.center)[:, group].sum(axis=1)
        separates[group] |= (np.abs(1 - shares) < AT_END).any()
    return np.asarray(separates * prior_ridges(whole, np.arange(whole.p), *reach.powers))


def whole_objective(dataset: Sample, sample: RowObjective) -> Objective:
    """Of all rows. `sample` is the dataset's own objective, whose family has its parameters."""
    whole, family, loss = from_moments(dataset.moments, sample.options), sample.family, sample.loss
    if family.is_quadratic:
        return whole
    rank = sample.contrasts.shape[1]
    summer = Summer(
        family, sample.contrasts, whole.center, whole.multiplier, dataset.moments.weight
    )
    heights = _indicators(dataset, whole)
    ruler = _ruler(whole, heights, loss.unit)
    passes = Passes(partial(dataset.remote.sums, summer), rank, whole.options.fit_intercept, ruler)
    level, ridge, between = _starts(sample, whole, heights)
    noise = (family.known_noise or sample.null_error) / whole.n
    ridges = np.maximum(whole.diagonal, (heights / PRIOR_SD) ** 2) * noise / loss.unit**2
    ridges = np.repeat(ridges, rank)
    null = NullDescent(passes, unseen(level), level)
    pilot = PilotDescent(passes, ridge, ridges, noise)
    settle([null, pilot], MOST_PASSES, list(between))
    gradient = null.point.gradient[:-rank].reshape(-1, rank)
    return PartitionedObjective(
        family=family, options=whole.options, n=whole.n, mean_weight=whole.mean_weight,
        center=whole.center, multiplier=whole.multiplier, diagonal=whole.diagonal, y_center=0.0,
        linear=gradient[:, 0] if family.n_outputs == 1 else np.linalg.norm(gradient, axis=1),
        total=null.point.scatter.spread, curvature=null.point.scatter.curvature, leaps=False,
        passes=passes, gram=whole.gram, directions=sample.contrasts, null=null.point,
        pilot=pilot.point, separating=_separating(dataset, whole, passes.reach), sample=sample,
        chances=dataset.chances, by_fold=partial(dataset.remote.by_fold, summer),
    )  # fmt: skip
