"""Rows of data and the options of a fit, checked once at the door."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices
from surefit.checks import (
    as_count,
    as_labels,
    as_nonnegative,
    as_numbers,
    as_positive,
    as_vector,
    require_finite,
    require_in_range,
)
from surefit.errors import InputError
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix


@dataclass(frozen=True, eq=False)
class Rows:
    """The data of a fit. A row of weight 0 takes no part in it."""

    matrix: Matrix
    y: Floats
    weights: Floats  # the precision of one observation, times `counts`
    offset: Floats
    counts: Floats  # how many observations each row stands for
    clusters: Indices | None = None  # 0, 1, ...: rows that belong together, if any are known to
    order: Floats | None = None  # each row's place in time, if it has one

    @property
    def n(self) -> int:
        """The number of observations of positive weight."""
        return round(float(self.counts @ (self.weights > 0)))

    def dependent_groups(self) -> Indices | None:
        """Labels of groups that may be taken as independent: clusters, or runs in time."""
        if self.clusters is not None or self.order is None:
            return self.clusters
        runs = np.quantile(self.order, np.linspace(0, 1, int(np.sqrt(len(self.y))) + 1)[1:-1])
        return np.searchsorted(runs, self.order)

    def take(self, rows: Indices) -> "Rows":
        """A copy of some rows."""
        vectors = self.y, self.weights, self.offset, self.counts, self.clusters, self.order
        taken: list[Any] = [None if one is None else one[rows] for one in vectors]
        return Rows(self.matrix.take(rows), *taken)


@dataclass(frozen=True, eq=False)
class Options:
    """Everything but the data and the penalty. Bounds are on the user's scale."""

    factors: Floats
    lower: Floats
    upper: Floats
    standardize: bool
    fit_intercept: bool
    tol: float
    max_size: int
    stride: int = 1  # how many of the default grid's steps a path may take at once
    groups: Indices | None = None  # (p,) 0, 1, ...: columns that are penalized together, if any are
    lasso_share: float = 0.0  # of the groups' penalty, that is a lasso on their coefficients


def as_table(X: Any) -> Any:
    """X as a real two-dimensional array, dense or sparse, with rows and columns."""
    values = X if sparse.issparse(X) else as_numbers("X", X)
    if values.dtype.kind == "c":
        raise InputError(f"X must hold real numbers, not {values.dtype}.")
    if values.ndim != 2:
        raise InputError(
            f"X has shape {values.shape}, but must be rows by columns. "
            "For one predictor, use X.reshape(-1, 1); for one row, X.reshape(1, -1)."
        )
    if 0 in values.shape:
        missing = "rows" if values.shape[0] == 0 else "columns"
        raise InputError(f"X has no {missing} (shape {values.shape}). Give at least one.")
    return values


def require_finite_table(values: Any) -> None:
    """Refuse NaN and infinity in the result of `as_table`."""
    if not sparse.issparse(values):
        require_finite("X", values, "row {}, column {}")
    elif not np.isfinite((entries := values.tocoo()).data).all():
        first = np.isfinite(entries.data).argmin()
        require_finite("X", entries.data, f"row {entries.row[first]}, column {entries.col[first]}")


def as_matrix(X: Any) -> Matrix:
    values = as_table(X)
    if sparse.issparse(values):
        return SparseMatrix.of(values)
    return DenseMatrix.of(values, resident=not isinstance(X, np.memmap))


def as_rows(
    X: Any, y: Any, weights: Any = None, offset: Any = None, counts: Any = None,
    clusters: Any = None, order: Any = None,
) -> Rows:  # fmt: skip
    """Check all but the entries of X, which the first pass over them checks."""
    matrix = as_matrix(X)
    n = matrix.shape[0]
    if y is None:
        raise InputError("y is missing. Give the response, one value for each row of X.")
    repeats = as_nonnegative("counts", counts, n)
    if counts is not None and (odd := repeats % 1 != 0).any():
        raise InputError(
            f"counts is {repeats[odd][0]:g} at row {odd.argmax()}. It must be a whole number."
        )
    precisions = as_nonnegative("weights", weights, n) * repeats
    if not precisions.any():
        raise InputError("weights are all 0. Give at least one row a positive weight.")
    shift = np.zeros(n) if offset is None else as_vector("offset", offset, n)
    groups = None if clusters is None else as_labels("clusters", clusters, n)[1]
    times = None if order is None else as_vector("ordered_by", order, n)
    rows = Rows(matrix, as_vector("y", y, n), precisions, shift, repeats, groups, times)
    require_in_range("y", rows.y - shift)
    return rows


def _as_side(given: Any, unbounded: float, p: int) -> Floats:
    values = np.asarray(given)
    return np.broadcast_to(np.where(values == np.array(None), unbounded, values).astype(float), p)


def _as_bounds(bounds: Any, p: int) -> tuple[Floats, Floats]:
    try:
        lower, upper = (None, None) if bounds is None else bounds
        lower, upper = _as_side(lower, -np.inf, p), _as_side(upper, np.inf, p)
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be (lower, upper), each None, a number, or {p} numbers, one for each "
            "column. For example, bounds=(0, None) keeps coefficients non-negative."
        ) from None
    bad = ~((lower <= 0) & (upper >= 0))
    if bad.any():
        j = int(bad.argmax())
        raise InputError(
            f"bounds for column {j} are ({lower[j]:g}, {upper[j]:g}), but must include 0, where "
            "the path starts. To force an effect, move it into `offset`."
        )
    return lower.copy(), upper.copy()


def as_options(
    p: int,
    penalty_factors: Any = None,
    bounds: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    tol: float = 1e-6,
    max_size: int | None = None,
) -> Options:
    """A column with an infinite factor is held at 0 by its bounds."""
    given = (
        np.ones(p) if penalty_factors is None else as_numbers("penalty_factors", penalty_factors)
    )
    factors = as_nonnegative("penalty_factors", np.where(given == np.inf, 1, given), p, "column")
    is_kept = given.ravel() < np.inf
    lower, upper = (np.where(is_kept, side, 0.0) for side in _as_bounds(bounds, p))
    if not is_kept.any():
        raise InputError("penalty_factors are all infinite, which leaves no column to fit.")
    return Options(
        factors,
        lower,
        upper,
        bool(standardize),
        bool(fit_intercept),
        as_positive("tol", tol, below=1),
        p if max_size is None else as_count("max_size", max_size, 0),
    )


def with_groups(options: Options, names: Sequence[str], share: Any, outputs: int) -> Options:
    """`names` has each column's group, or is empty. Groups of one are no groups."""
    distinct, groups = np.unique(names, return_inverse=True)
    is_open, is_grouped = options.lower < options.upper, len(distinct) < len(names)
    is_bounded = np.isfinite([options.lower, options.upper])[:, is_open].any()
    if is_bounded and (is_grouped or outputs > 1):
        raise InputError(
            "bounds do not go with penalty_groups, several classes or several responses. Leave "
            "them out."
        )
    if not (isinstance(share, Real) and 0 <= float(share) < 1):
        raise InputError(f"lasso_share is {share!r}; give a number from 0 to below 1.")
    if share and (not is_grouped or outputs > 1):
        raise InputError("lasso_share needs penalty_groups, and one response or two classes.")
    if not is_grouped:
        return options
    factors = np.zeros(len(distinct))
    factors[groups[is_open]] = options.factors[is_open]
    for j in np.flatnonzero(is_open & (factors[groups] != options.factors))[:1]:
        raise InputError(
            f"penalty_factors differ within the group {names[j]!r}. Give its columns one factor."
        )
    return replace(options, groups=groups, lasso_share=float(share))
