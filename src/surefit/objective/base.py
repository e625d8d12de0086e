"""The standardized loss that solvers minimize, whatever holds its data.

With Z the standardized predictors, and weights absorbed into the rows, the loss RSS / 2n is
|response - Z b|^2 / 2. It equals total / 2 - linear'b + b'Gb / 2, where G = Z'Z. For any other loss
these figures are of the null model's residual, so that `linear` is still the first gradient.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from surefit.arrays import Flags, Floats, Indices
from surefit.families import Family
from surefit.objective.rows import Options, as_options

Result = TypeVar("Result")
Kind = TypeVar("Kind", bound="Objective")

# Up to this many columns, the whole of G is cheaper than deciding which part of it is needed.
FEW_COLUMNS = 200
# Beyond this many, it takes so long and so much room that only the part in use is formed.
MANY_COLUMNS = 4096

# The Hessian at one point of a path, among some places in the path's columns.
Hessians = Callable[[int, Indices], Floats]


@dataclass(frozen=True, eq=False, kw_only=True)
class Objective(ABC):
    """A loss in p standardized coefficients. Its kinds differ in where the data are."""

    family: Family
    options: Options
    n: int  # observations of positive weight
    mean_weight: float  # of those
    center: Floats  # (p,)
    multiplier: Floats  # (p,) 1 / scale, and 0 for a constant column
    diagonal: Floats  # (p,) of G
    y_center: float
    linear: Floats  # (p,) Z' response
    total: float  # |response|^2
    curvature: float = 1.0  # v: of the loss at the null model. The penalty is P(v |b|) / v.
    # Whether a coordinate may jump to its global minimum. A model of a loss is wrong so far away.
    leaps: bool = True
    metric: "Objective | None" = None  # whose G measures the norm of a group, if not its own

    @property
    def p(self) -> int:
        return len(self.center)

    @property
    def intercept_df(self) -> int:
        return len(self.contrasts.T) * (self.options.fit_intercept and self.family.has_intercept)

    @property
    def has_blocks(self) -> bool:
        """Whether the penalty is on norms: of groups of columns, or of a column's K outputs."""
        return self.options.groups is not None or self.family.n_outputs > 1

    @property
    def is_squared_error(self) -> bool:
        """Whether G is the Hessian, for each output."""
        return self.family.is_quadratic

    @property
    def contrasts(self) -> Floats:
        """(K, r) an orthonormal basis of the changes among the outputs that the loss can see."""
        return np.ones((1, 1))

    @property
    def linears(self) -> Floats:
        """(K, p) `linear`, for each output."""
        return self.linear[None]

    @property
    def null_levels(self) -> Any:
        """The intercept of least squares on the centred columns; (K,) if there are several."""
        return self.y_center

    @property
    def null_error(self) -> float:
        """The mean deviance with no predictors."""
        return self.total

    @cached_property
    def usable(self) -> Flags:
        """The columns whose coefficient can be other than zero."""
        return (self.diagonal > 0) & (self.options.lower < self.options.upper)

    @property
    def n_candidates(self) -> int:
        """How many things could be selected: groups if there are any, and otherwise columns."""
        groups = self.options.groups
        return int(self.usable.sum()) if groups is None else len(np.unique(groups[self.usable]))

    @cached_property
    def unpenalized(self) -> Indices:
        return np.flatnonzero(self.usable & (self.options.factors == 0))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """On the standardized scale; both 0 for a column that is not usable."""
        scale = 1 / np.where(self.usable, self.multiplier, 1)
        lower, upper = self.options.lower * scale, self.options.upper * scale
        return np.where(self.usable, lower, 0.0), np.where(self.usable, upper, 0.0)

    @cached_property
    def is_bounded(self) -> bool:
        lower, upper = self.bounds
        return bool((self.usable & (np.isfinite(lower) | np.isfinite(upper))).any())

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @abstractmethod
    def gram_of(self, columns: Indices) -> Floats:
        """G among those columns."""

    @abstractmethod
    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        """(k, p) the downhill gradient in all columns, at each row of `coef`, (k, len(columns))."""

    def hessians(self, columns: Indices, coef: Floats, used: Indices) -> Hessians:
        """The Hessians at the rows of `coef`, for any places among the sorted `used`."""
        gram = self.gram_of(columns[used])
        return lambda _, places: gram[np.ix_(*2 * [np.searchsorted(used, places)])]

    def _alike(self, changed: Kind) -> Kind:
        """An objective with the same columns and options, spared working out what follows."""
        vars(changed).update(usable=self.usable, unpenalized=self.unpenalized, bounds=self.bounds)
        return changed


def once_per_objective(function: Callable[[Kind], Result]) -> Callable[[Kind], Result]:
    """Keep the result with the problem, for as long as that lives."""

    @wraps(function)
    def remembered(objective: Kind) -> Result:
        if function.__qualname__ not in vars(objective):
            vars(objective)[function.__qualname__] = function(objective)
        result: Result = vars(objective)[function.__qualname__]
        return result

    return remembered


@once_per_objective
def _relaxed(objective: Kind) -> Kind | None:
    options, p = objective.options, objective.p
    even = (options.factors == 1).all() and options.max_size >= p and options.groups is None
    if even and np.isinf(options.lower).all() and np.isinf(options.upper).all():
        return None
    return replace(
        objective, options=as_options(p, None, None, options.standardize, options.fit_intercept)
    )


def unrestricted(objective: Kind) -> Kind:
    """The problem without penalty factors, groups, bounds or a cap on size."""
    return _relaxed(objective) or objective


def roughly(objective: Objective, tol: float, stride: int = 1) -> Objective:
    """To be solved to that certificate, at one in `stride` of the default lambdas."""
    options = replace(objective.options, tol=max(objective.options.tol, tol), stride=stride)
    return replace(objective, options=options)
