"""The standardized least squares problem that every solver works on.

With Z the standardized predictors, and weights absorbed into the rows, the loss RSS / 2n is
|response - Z b|^2 / 2. It equals total / 2 - linear'b + b'Gb / 2, where G = Z'Z.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from surefit.arrays import Flags, Floats, Indices, Singles
from surefit.errors import require_memory
from surefit.families.base import Evaluation, Likelihood
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.moments import SampleMoments, require_usable
from surefit.objective.rows import Options, Rows, as_options

Result = TypeVar("Result")

EPSILON = float(np.finfo(float).eps)
# Up to this many columns, the whole of G is cheaper than deciding which part of it is needed.
FEW_COLUMNS = 200
# Beyond this many, it takes so long and so much room that only the part in use is formed.
MANY_COLUMNS = 4096
# A round on G costs about as much as sweeps over sparse columns with this many times fewer entries.
GRAM_ENTRIES_PER_STORED = 12
TIE_BREAKING_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Objective:
    options: Options
    n: int  # rows of positive weight
    mean_weight: float  # of those rows
    center: Floats  # (p,)
    multiplier: Floats  # (p,) 1 / scale, and 0 for a constant column
    diagonal: Floats  # (p,) of G
    y_center: float
    linear: Floats  # (p,) Z' response
    total: float  # |response|^2
    gram: Floats | None = None  # all of G, if it is worth having
    moments: SampleMoments | None = None  # what G came from
    rows: Rows | None = None
    matrix: Matrix | None = None  # Z
    response: Floats | None = None
    # For a family other than the Gaussian. `response` is then the null model's residual.
    likelihood: Likelihood | None = None
    curvature: float = 1.0  # v: of the loss at the null model. The penalty is P(v |b|) / v.

    @property
    def p(self) -> int:
        return len(self.center)

    @property
    def family(self) -> str:
        return "gaussian" if self.likelihood is None else self.likelihood.name

    @property
    def intercept_df(self) -> int:
        return int(self.options.fit_intercept and self.family != "cox")

    @cached_property
    def unweighted(self) -> Matrix:
        """Z without the weights of its rows."""
        assert self.matrix is not None
        return replace(self.matrix, root_weights=np.ones(self.matrix.shape[0]))

    def evaluations(self, columns: Indices, coef: Floats) -> list[Evaluation]:
        """The likelihood at each row of `coef`, (k, len(columns))."""
        assert self.likelihood is not None
        found: list[Evaluation] = []
        for fitted in self.unweighted.fitted(columns, coef):
            found.append(self.likelihood.evaluate(fitted, found[-1].intercept if found else 0.0))
        return found

    @cached_property
    def usable(self) -> Flags:
        """The columns whose coefficient can be other than zero."""
        return (self.diagonal > 0) & (self.options.lower < self.options.upper)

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

    def gram_of(self, columns: Indices) -> Floats:
        if self.gram is not None:
            return self.gram[np.ix_(columns, columns)]
        assert self.matrix is not None
        what = f"The Gram matrix of {len(columns):,} columns in use, with its factors,"
        require_memory(what, 4 * 8 * len(columns) ** 2, "Use larger lambdas, or criterion='cv'.")
        return self.matrix.gram(columns)

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        """linear - G b over all p columns, for each row b of `coef` (k, len(columns))."""
        if not coef.any():
            return np.tile(self.linear, (len(coef), 1))
        if self.likelihood is not None:
            return self.unweighted.correlate(
                np.array([fit.score for fit in self.evaluations(columns, coef)])
            )
        if self.gram is not None:
            return self.linear - coef @ self.gram[columns]
        assert self.matrix is not None
        assert self.response is not None
        return self.matrix.correlate(self.response - self.matrix.fitted(columns, coef))

    def perturbed(self, noise: Floats | None, correlations: Floats) -> "Objective":
        """The problem with `noise` added to the response; `correlations` is Z' noise."""
        response = None if noise is None or self.response is None else self.response + noise
        changed = replace(self, linear=self.linear + correlations, response=response)
        if self.likelihood is not None and noise is not None:
            tilted = replace(self.likelihood, tilt=noise * np.sqrt(self.likelihood.weights))
            changed = replace(changed, likelihood=tilted)
        vars(changed).update(usable=self.usable, unpenalized=self.unpenalized, bounds=self.bounds)
        return changed


def once_per_objective(function: Callable[[Objective], Result]) -> Callable[[Objective], Result]:
    """Keep the result with the problem, for as long as that lives."""

    @wraps(function)
    def remembered(objective: Objective) -> Result:
        if function.__qualname__ not in vars(objective):
            vars(objective)[function.__qualname__] = function(objective)
        result: Result = vars(objective)[function.__qualname__]
        return result

    return remembered


@once_per_objective
def _relaxed(objective: Objective) -> Objective | None:
    options, p = objective.options, objective.p
    even = (options.factors == 1).all() and options.max_size >= p
    if even and np.isinf(options.lower).all() and np.isinf(options.upper).all():
        return None
    return replace(
        objective, options=as_options(p, None, None, options.standardize, options.fit_intercept)
    )


def unrestricted(objective: Objective) -> Objective:
    """The problem without penalty factors, bounds or a cap on size."""
    return _relaxed(objective) or objective


def fingerprints(objective: Objective, columns: int) -> Singles:
    """(n,) a mix of each row's first so many varying columns, rounded so that equal rows agree."""
    some = np.flatnonzero(objective.diagonal)[:columns]
    mix = np.sin(np.arange(1.0, len(some) + 1)) / np.sqrt(objective.diagonal[some])
    return np.asarray(objective.unweighted.fitted(some, mix[None])[0], np.float32)


def canonical_order(objective: Objective) -> Indices:
    """The rows of positive weight, sorted by their values. Random numbers are dealt out in this
    order, so that shuffling the rows changes nothing."""
    rows = objective.rows
    assert rows is not None
    counted = np.flatnonzero(rows.weights)
    y = rows.y[counted]
    order = np.argsort(y, kind="stable")
    if (np.diff(y[order]) == 0).any():
        prints = fingerprints(objective, TIE_BREAKING_COLUMNS)[counted]
        order = np.lexsort(np.array([rows.weights[counted], prints, y]))
    return counted[order]


def _scaling(
    origin: Floats, means: Floats, variances: Floats, options: Options
) -> tuple[Floats, Floats, Floats]:
    """Centre, multiplier and diagonal of G, for columns with mean `origin + means`."""
    center = origin + means
    rounding = 64 * EPSILON * means**2 + (2 * EPSILON * center) ** 2
    squares = np.where(variances > rounding, variances, 0.0)
    if not options.fit_intercept:
        squares, center = squares + center**2, np.zeros(len(center))
    varies: Floats = (squares > 0).astype(float)
    if options.standardize:
        return center, varies / np.sqrt(np.where(squares > 0, squares, 1)), varies
    return center, varies, squares


def _with_rows(objective: Objective, rows: Rows, matrix: Matrix) -> Objective:
    matrix = matrix.standardized(objective.center, objective.multiplier)
    response = matrix.root_weights * (rows.y - rows.offset - objective.y_center)
    return replace(objective, rows=rows, matrix=matrix, response=response)


def from_moments(moments: SampleMoments, options: Options) -> Objective:
    """The problem as far as moments define it: all of it, but for its rows."""
    covariance, means = moments.covariance, moments.origin + moments.means
    center, multiplier, diagonal = _scaling(
        moments.origin[:-1], moments.means[:-1], covariance.diagonal()[:-1], options
    )
    if not options.fit_intercept:
        covariance = covariance + np.outer(means, means)
    gram = covariance[:-1, :-1] * multiplier
    gram *= multiplier[:, None]
    np.fill_diagonal(gram, diagonal)
    return Objective(
        options,
        moments.count,
        moments.weight / moments.count,
        center,
        multiplier,
        diagonal,
        y_center=float(means[-1]) if options.fit_intercept else 0.0,
        linear=covariance[-1, :-1] * multiplier,
        total=max(float(covariance[-1, -1]), 0.0),
        gram=gram,
        moments=moments,
    )


def gram_pays(matrix: Matrix, columns: int, entries: float) -> bool:
    """Whether columns that store so many entries are better solved through their part of G."""
    dense = not isinstance(matrix, SparseMatrix)
    return dense or columns <= 2 * FEW_COLUMNS or columns**2 <= GRAM_ENTRIES_PER_STORED * entries


def pose(rows: Rows, options: Options) -> Objective:
    """Standardize in one pass over X, which forms G too if X is tall or small."""
    matrix = rows.matrix.weighted(rows.weights)
    n, p = int(np.count_nonzero(rows.weights)), matrix.shape[1]
    if p <= max(FEW_COLUMNS, min(n, MANY_COLUMNS)) and gram_pays(matrix, p, matrix.entries):
        return _with_rows(from_moments(SampleMoments.of(rows), options), rows, matrix)
    return pose_rows(rows, options)


def pose_rows(rows: Rows, options: Options) -> Objective:
    """Standardize in one pass over X, without forming G."""
    matrix, n = rows.matrix.weighted(rows.weights), int(np.count_nonzero(rows.weights))
    y = rows.y - rows.offset
    y_origin = y[matrix.root_weights.argmax()]
    y_mean = float(y_origin + matrix.root_weights**2 @ (y - y_origin))
    centered = matrix.root_weights * (y - y_mean)
    sums = matrix.column_sums(centered)
    require_usable(matrix, sums.origin, sums.squares)
    center, multiplier, diagonal = _scaling(
        sums.origin, sums.means, sums.squares - sums.means**2, options
    )
    cross, total = (
        sums.cross - sums.means * (matrix.root_weights @ centered),
        float(centered @ centered),
    )
    if not options.fit_intercept:
        cross, total, y_mean = cross + (sums.origin + sums.means) * y_mean, total + y_mean**2, 0.0
    mean_weight = float(rows.weights.sum()) / n
    objective = Objective(
        options, n, mean_weight, center, multiplier, diagonal, y_mean, cross * multiplier, total
    )
    return _with_rows(objective, rows, matrix)
