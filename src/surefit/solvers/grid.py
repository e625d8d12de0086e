"""Which lambdas a path visits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count, as_numbers, as_positive, require_finite
from surefit.errors import InputError
from surefit.objective.base import Objective
from surefit.objective.blocks import blocks_of
from surefit.objective.partitioned import PartitionedObjective
from surefit.penalties import Penalty
from surefit.solvers.block_track import entry_lambda
from surefit.solvers.partitioned import unpenalized_gradient
from surefit.solvers.quadratic import LEAST_PULL, entry_thresholds
from surefit.solvers.ridge import has_spectrum, spectrum
from surefit.solvers.track import Track, advance

DEFAULT_LENGTH = 100
LONGEST = 100_000
TALL_RATIO, WIDE_RATIO = 0.001, 0.05
# Ridge runs from a df of about 1 / RIDGE_REACH to within that share of the rank.
RIDGE_REACH = 100
# Below this share of the first lambda, rounding in the gradient nears the default tolerance.
LEAST_RATIO = 1e-7
LEAST_RIDGE_RATIO = 1e-6  # of the largest eigenvalue, for the same reason


@dataclass(frozen=True, eq=False)
class GridRequest:
    """The user's lambdas, falling, or the shape of the default grid."""

    lambdas: Floats | None = None
    length: int = DEFAULT_LENGTH
    ratio: float | None = None

    @property
    def is_default(self) -> bool:
        return self.lambdas is None and self.length == DEFAULT_LENGTH


def as_grid_request(lambdas: Any, n_lambdas: int, min_ratio: float | None) -> GridRequest:
    length = as_count("n_lambdas", n_lambdas, 1)
    ratio = None if min_ratio is None else as_positive("min_ratio", min_ratio, below=1)
    given = None
    if lambdas is not None:
        given = np.atleast_1d(as_numbers("lambdas", lambdas)).astype(float)
        if given.ndim != 1 or not len(given):
            raise InputError(f"lambdas has shape {given.shape}; give a number or a list of them.")
        require_finite("lambdas", given, "index {}")
        if given.min() < 0:
            raise InputError(
                f"lambdas has {given.min():g} at index {given.argmin()}. None may be negative."
            )
        given, length = -np.sort(-given), len(given)
    if length > LONGEST:
        raise InputError(f"A path of {length:,} lambdas is too long; the limit is {LONGEST:,}.")
    return GridRequest(given, length, ratio)


def is_unpenalized(objective: Objective, penalty: Penalty) -> bool:
    return penalty.is_zero or not objective.options.factors.any()


def null_gradient(objective: Objective, penalty: Penalty) -> Floats:
    """The gradient when only the unpenalized columns are fitted."""
    threshold = entry_thresholds(objective, penalty)
    screened = objective.usable & (threshold > 0)
    if not len(objective.unpenalized) or not screened.any():
        return objective.linear
    if isinstance(objective, PartitionedObjective):
        return np.asarray(unpenalized_gradient(objective)[0])
    beyond_all = 2 * np.max(
        np.sqrt(objective.total * objective.diagonal[screened]) / threshold[screened]
    )
    track = Track(objective, penalty, np.array([beyond_all or 1.0]), capped=False)
    advance([track], 1)
    null = track.solution()
    if not len(null):
        raise InputError(
            f"The columns with a penalty factor of 0 have no fit, because of {null.stop}. "
            "Give them a positive factor."
        )
    return np.asarray(objective.gradients(null.columns, null.coef)[0])


def largest_lambda(objective: Objective, penalty: Penalty) -> float:
    """The smallest lambda at which every penalized coefficient is zero.

    If every lambda is such, it is one in the units of y.
    """
    if objective.has_blocks and isinstance(objective, PartitionedObjective):
        entries = blocks_of(objective).entries(unpenalized_gradient(objective)[None])
        return float(entries.max(initial=0) or 1.0) / penalty.l1_ratio
    if objective.has_blocks:
        return entry_lambda(objective) / penalty.l1_ratio
    threshold, gradient = entry_thresholds(objective, penalty), null_gradient(objective, penalty)
    lower, upper = objective.bounds
    pull = np.maximum(gradient * (upper > 0), -gradient * (lower < 0))
    reach = np.sqrt(objective.total * objective.diagonal)  # no gradient can be larger
    pull[pull <= LEAST_PULL * reach] = 0
    first, fallback = (
        (one[threshold > 0] / threshold[threshold > 0]).max(initial=0) for one in (pull, reach)
    )
    return float(first or fallback or 1.0)


def _ridge_range(objective: Objective) -> tuple[float, float]:
    penalized = objective.usable & (objective.options.factors > 0)
    trace = float(np.sum(objective.diagonal[penalized] / objective.options.factors[penalized]))
    typical = trace / max(min(objective.n, penalized.sum()), 1)
    values = spectrum(objective).values if has_spectrum(objective) else np.array([typical / 10])
    if not trace or not len(values):
        return 1.0, TALL_RATIO
    last = max(values.min() / RIDGE_REACH, values.max() * LEAST_RIDGE_RATIO)
    curvature = 1.0 if objective.is_squared_error else objective.curvature  # a model's G holds it
    return RIDGE_REACH * trace * curvature, last / (RIDGE_REACH * trace)


def default_range(objective: Objective, penalty: Penalty) -> tuple[float, float]:
    """The first lambda, and the last as a share of it."""
    if not penalty.selects:
        return _ridge_range(objective)
    return largest_lambda(
        objective, penalty
    ), TALL_RATIO if objective.n > objective.p else WIDE_RATIO


def make_grid(objective: Objective, penalty: Penalty, request: GridRequest) -> Floats:
    if is_unpenalized(objective, penalty) and (request.lambdas is None or penalty.is_zero):
        return np.zeros(1)
    if request.lambdas is not None:
        return request.lambdas
    first, ratio = default_range(objective, penalty)
    return np.asarray(first * (request.ratio or ratio) ** np.linspace(0, 1, request.length))


def extended(grid: Floats, penalty: Penalty, request: GridRequest) -> Floats:
    """A default grid carried on at its own pace, for a search that has not yet found its best."""
    chosen = request.lambdas is not None or request.ratio is not None
    if chosen or len(grid) < 2 or not penalty.selects:
        return grid
    return np.asarray(
        np.concatenate([grid, _steps_below(grid[-1], grid[1] / grid[0], grid[0] * LEAST_RATIO)])
    )


def _steps_below(start: float, step: float, floor: float) -> Floats:
    count = int(np.log(floor / start) / np.log(step)) if start > floor else 0
    return np.asarray(start * step ** np.arange(1, count + 1))


def route(
    objective: Objective,
    penalty: Penalty,
    lambdas: Floats,
    start: float | None = None,
    stride: int = 1,
) -> Floats:
    """`lambdas`, with the default grid's points filled into any wide gap before them.

    A nonconvex fit is defined by the path that leads to it, and a convex one is found sooner so,
    unless each step is a pass.
    """
    if not penalty.selects or (
        isinstance(objective, PartitionedObjective) and not penalty.concavity
    ):
        return lambdas
    first, ratio = default_range(objective, penalty)
    step = ratio ** (1 / (DEFAULT_LENGTH - 1))
    above = np.concatenate([[start or first], lambdas[:-1]])
    wide = lambdas < above * step ** (stride + 0.5)
    if not wide.any():
        return lambdas
    points = _steps_below(first, step, max(lambdas[-1], first * LEAST_RATIO))
    below = np.searchsorted(-lambdas, -points).clip(max=len(lambdas) - 1)
    inside = (
        wide[below] & (points < above[below] * (1 - 1e-9)) & (points > lambdas[below] * (1 + 1e-9))
    )
    return -np.sort(-np.concatenate([lambdas, points[inside]]))
