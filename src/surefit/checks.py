"""Numbers and arrays as users give them, checked once at the door."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices, Numbers
from surefit.errors import InputError

# Each of these has compiled passes of its own; any other type is converted to float64.
KEPT_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int8))
# Squares of numbers beyond this size, or below its inverse, leave the range of float64.
LARGEST = 1e140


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


def as_labels(name: str, values: Any, length: int | None = None) -> tuple[tuple[Any, ...], Indices]:
    """Distinct labels in rising order, and each row's place among them."""
    labels = np.asarray(values)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"{name} has shape {labels.shape}. Give one label for each row.")
    if length not in (None, len(labels)):
        raise InputError(
            f"{name} has {len(labels)} values, but there are {length} rows. Give one for each row."
        )
    if labels.dtype.kind == "f":
        require_finite(name, labels)
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError(
            f"{name} has missing labels, or labels of mixed types. Remove or replace them."
        ) from None
    return tuple(distinct.tolist()), codes
