"""A likelihood's quadratic model about a fit, on which all that is fast for least squares applies.

Near the fit b0 the mean deviance is D - 2 g'(b - b0) + (b - b0)'H(b - b0), and the gradient g has
noise of covariance H / n times the dispersion. That is least squares with G = H.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats
from surefit.families import Gaussian
from surefit.families.loss import Evaluation
from surefit.linalg.factor import DEPENDENT
from surefit.objective.base import Objective, once_per_objective
from surefit.objective.kinds import GramObjective, LikelihoodObjective, is_dependent
from surefit.objective.partitioned import PartitionedObjective, Point
from surefit.selection.pilot import Pilot, is_plentiful, pilot_at, pilot_fit
from surefit.solvers.irls import IrlsSet
from surefit.solvers.solution import Solution


@dataclass(frozen=True)
class KnownVariance(Gaussian):
    """Least squares whose noise has that variance, however large its errors are."""

    known_noise: float = 1.0
    has_dispersion = False


def _noise_family(objective: Objective) -> Gaussian:
    return KnownVariance(known) if (known := objective.family.known_noise) else Gaussian()


def _hessian(objective: LikelihoodObjective, at: Evaluation) -> tuple[Floats, Floats]:
    """Among all columns; and their gradient."""
    working, everything = IrlsSet(objective, objective.p), np.arange(objective.p)
    if not len(working.columns):
        working.add(everything, everything[:0])
    if working.is_dense or objective.loss.is_separable:
        hessian = working.hessian(at, everything)
    else:
        hessian = objective.loss.hessian(at, objective.unweighted.columns(everything))
    return hessian, working.held.gradient(at.score)


def quadratic_model(objective: LikelihoodObjective, about: Pilot) -> GramObjective:
    # Only the rows within a robust loss's threshold hold the fit, and the path follows those.
    at = objective.loss.observed(about.fit) if objective.family.is_robust else about.fit
    hessian, gradient = _hessian(objective, at)
    # Cox cannot see a column that is constant within every risk set.
    seen = hessian.diagonal() > DEPENDENT * objective.diagonal * objective.curvature
    hessian *= np.outer(seen, seen)
    linear = (gradient + hessian @ about.coef) * seen
    return GramObjective(
        family=_noise_family(objective),
        options=replace(objective.options, fit_intercept=bool(objective.intercept_df)),
        n=objective.n,
        mean_weight=1.0,
        center=objective.center,
        multiplier=objective.multiplier,
        diagonal=hessian.diagonal().copy(),
        y_center=0.0,
        linear=linear,
        total=2 * about.fit.loss + float((gradient + linear) @ about.coef),
        curvature=objective.curvature,
        leaps=False,
        metric=objective if objective.has_blocks else None,
        gram=hessian,
    )


def _partitioned_model(objective: PartitionedObjective, about: Point) -> GramObjective:
    model = objective.least_squares(objective.passes.model(about, about.scatter.information))
    return replace(model, family=_noise_family(objective))


def expansion_at(
    objective: Objective, point: Solution
) -> tuple[float, Callable[[], GramObjective]]:
    """The information in all rows at one solution, and the means to form the model about it."""
    if isinstance(objective, PartitionedObjective):
        place = objective.place_of(objective.slopes(point.columns, point.coef)[0])
        curvature = objective.passes.hessian_near(place).diagonal()[-objective.passes.rank :].sum()
        return objective.n * curvature, lambda: _partitioned_model(
            objective, objective.passes.at(place[None], [0])[0]
        )
    assert isinstance(objective, LikelihoodObjective)
    about = pilot_at(objective, point)
    return objective.n * about.fit.curvature.sum(), lambda: quadratic_model(objective, about)


@once_per_objective
def pilot_model(objective: Objective) -> GramObjective | None:
    """The model about the pilot fit, for a likelihood whose rows are plentiful and alike."""
    if isinstance(objective, PartitionedObjective):
        return _partitioned_model(objective, objective.pilot)
    if not isinstance(objective, LikelihoodObjective) or is_dependent(objective):
        return None
    if objective.family.n_outputs > 1:
        return None
    shares = objective.loss.shares[objective.loss.weights > 0]
    is_even = np.ptp(shares) <= 1e-9 * shares.max() or objective.family.has_dispersion
    if not (is_even and is_plentiful(objective)):
        return None
    return quadratic_model(objective, pilot_fit(objective))
