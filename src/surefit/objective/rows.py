"""Rows of data and the options of a fit, checked once at the door."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices, Numbers
from surefit.errors import InputError
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix

# Each of these has compiled passes of its own; any other type is converted to float64.
KEPT_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int8))
# Squares of numbers beyond this size, or below its inverse, leave the range of float64.
LARGEST = 1e140


@dataclass(frozen=True, eq=False)
class Rows:
    """n observations. A row of weight 0 takes no part in the fit."""

    matrix: Matrix
    y: Floats
    weights: Floats
    offset: Floats

    def take(self, rows: Indices) -> "Rows":
        return Rows(self.matrix.take(rows), self.y[rows], self.weights[rows], self.offset[rows])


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


def as_numbers(name: str, values: Any) -> Numbers:
    """`values` as a real array, without a copy if it is one."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its type is {array.dtype}")
        return array if array.dtype in KEPT_TYPES else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers in a regular array: {error}") from None


def require_finite(name: str, values: Numbers, place: str = "row {}") -> None:
    """Refuse NaN and infinity, naming the first."""
    bad = ~np.isfinite(values)
    if bad.any():
        first = np.unravel_index(bad.argmax(), values.shape)
        kind = "NaN" if np.isnan(values[first]) else "infinity"
        where = place.format(*first)
        raise InputError(f"{name} has {kind} at {where} (counting from 0). Remove or replace it.")


def as_vector(name: str, values: Any, length: int, unit: str = "row") -> Floats:
    """A finite float64 copy of `values`, which has one number for each row or column of X."""
    vector = np.array(as_numbers(name, values), dtype=np.float64)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0].copy()
    if vector.shape != (length,):
        found = f"{len(vector)} values" if vector.ndim == 1 else f"shape {vector.shape}"
        raise InputError(
            f"{name} has {found}, but X has {length} {unit}s. Give one for each {unit}."
        )
    require_finite(name, vector, unit + " {}")
    return vector


def as_nonnegative(name: str, values: Any, length: int, unit: str = "row") -> Floats:
    """As `as_vector`, with ones for None."""
    if values is None:
        return np.ones(length)
    vector = as_vector(name, values, length, unit)
    if (vector < 0).any():
        at = int(vector.argmin())
        raise InputError(f"{name} is {vector[at]:g} at {unit} {at}. Use 0 or a positive number.")
    return vector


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


def as_rows(X: Any, y: Any, weights: Any = None, offset: Any = None) -> Rows:
    """Check all but the entries of X, which the first pass over them checks."""
    matrix = as_matrix(X)
    n = matrix.shape[0]
    if y is None:
        raise InputError("y is missing. Give the response, one value for each row of X.")
    precisions = as_nonnegative("weights", weights, n)
    if not precisions.any():
        raise InputError("weights are all 0. Give at least one row a positive weight.")
    shift = np.zeros(n) if offset is None else as_vector("offset", offset, n)
    rows = Rows(matrix, as_vector("y", y, n), precisions, shift)
    require_in_range("y", rows.y - shift)
    return rows


def require_in_range(name: str, values: Floats) -> None:
    size = max(values.max(), -values.min())
    if size > LARGEST or 0 < size < 1 / LARGEST:
        raise InputError(
            f"{name} has values of size {size:.0e}, whose squares do not fit in double precision. "
            "Change its units."
        )


def as_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number, at least {least}.")
    return int(value)


def as_positive(name: str, value: Any, below: float = np.inf) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < below):
        limit = (
            "a positive, finite number" if below == np.inf else f"a number between 0 and {below:g}"
        )
        raise InputError(f"{name} is {value!r}; give {limit}.")
    return float(value)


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
    return Options(
        as_nonnegative("penalty_factors", penalty_factors, p, "column"),
        *_as_bounds(bounds, p),
        bool(standardize),
        bool(fit_intercept),
        as_positive("tol", tol, below=1),
        p if max_size is None else as_count("max_size", max_size, 0),
    )
