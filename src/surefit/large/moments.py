"""`Moments`: all that a Gaussian fit needs to know of any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count, as_numbers, as_vector, require_finite
from surefit.design.dataset import Dataset
from surefit.design.encoding import MISSING
from surefit.design.table import default_names, require_distinct
from surefit.errors import InputError, unknown
from surefit.large import saved
from surefit.large.accumulator import NO_FOLD, Accumulator
from surefit.large.chunk import accumulate
from surefit.large.partitions import DaskStream, is_dask
from surefit.large.plan import VECTORS, Plan, Stream, require_room
from surefit.large.settle import accumulate_stream, settled
from surefit.objective.moments import SampleMoments
from surefit.selection.tuning import FOLDS

# Correlations may be asymmetric, or have a negative eigenvalue, by this much rounding.
ROUNDING = 1e-8
EVEN_NOISE = "Fitted from moments, which take the noise to be even across rows."
OWN_FOLDS = "Folds were drawn chunk by chunk, and differ from those of a fit in memory."


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The count, means and covariances of X and y. `fit` and `fit_path` take it in their place.

    Moments of different rows add up, in any order: `sum(Moments.of(X, y) for X, y in chunks)`.
    """

    _accumulator: Accumulator

    @classmethod
    def of(
        cls, X: Any, y: Any, *, weights: Any = None, offset: Any = None, folds: Any = None,
        seed: int = 0, missing: str = "error", drop: str | Sequence[str] | None = None,
        categorical: str | Sequence[str] | None = None,
    ) -> "Moments":  # fmt: skip
        """Of an array, a data frame or a Dask collection. The options are those of `fit`.

        With `folds` (a count, a column's name or a label for each row), moments are kept for each
        fold, and can be cross-validated.
        """
        seed = as_count("seed", seed, 0)
        plan = _checked(Plan(y, weights, offset, folds, missing, drop, categorical, seed))
        return cls(accumulate_stream(DaskStream(X), plan) if is_dask(X) else accumulate(X, plan))

    @classmethod
    def from_covariance(
        cls, covariance: Any, n: int, means: Any = None, *, names: Sequence[str] | None = None,
        ddof: int = 1,
    ) -> "Moments":  # fmt: skip
        """From the covariance matrix of n rows of the predictors and, last, the response.

        Args:
            means: Of the same p + 1 variables, by name if both have names; zeros by default.
            names: Of the same. A pandas frame brings its own.
            ddof: The matrix has divisor n - ddof. The default is that of NumPy, pandas and R.
        """
        if names is None and hasattr(covariance, "columns"):
            names = list(covariance.columns)
        matrix = _as_covariance(covariance)
        n = as_count("n", n, as_count("ddof", ddof, 0) + 1)
        size = len(matrix)
        labels = (*default_names(size - 1), "y") if names is None else tuple(map(str, names))
        if len(labels) != size:
            raise InputError(f"names has {len(labels)} entries. Give {size}, the response last.")
        require_distinct(labels, "covariance")
        if names is not None and hasattr(means, "keys"):
            if set(means.keys()) != set(names):
                raise InputError("means has other names than covariance. Give the same ones.")
            means = [means[name] for name in names]
        origin = np.zeros(size) if means is None else as_vector("means", means, size, "variable")
        moments = SampleMoments(n, float(n), origin, np.zeros(size), matrix * ((n - ddof) / n))
        terms, is_named = tuple((name, None) for name in labels[:-1]), names is not None
        response = labels[-1] if is_named else None
        return cls(Accumulator(labels[:-1], terms, {NO_FOLD: moments}, is_named, response, rows=n))

    @classmethod
    def load(cls, file: str | PathLike[str]) -> "Moments":
        """Moments written by `save`. Loading runs nothing in the file."""
        return cls(saved.load(file))

    def save(self, file: str | PathLike[str]) -> None:
        """Write them as JSON. Loaded again, they can still be added to."""
        saved.save(self._accumulator, file)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return Moments(self._accumulator.merged(other._accumulator))

    def __radd__(self, other: int) -> "Moments":
        return (
            self if isinstance(other, int) and other == 0 else NotImplemented
        )  # `sum` starts at 0

    def __repr__(self) -> str:
        folds = (
            f", in {len(self._accumulator.parts)} folds" if len(self._accumulator.parts) > 1 else ""
        )
        p = len(self._accumulator.predictors)
        return f"<Moments of {self.n:,} rows and {p:,} predictors{folds}>"

    @cached_property
    def _design(self) -> Dataset:
        return settled(self._accumulator, True, None)[0]

    @property
    def n(self) -> int:
        """Rows of positive weight."""
        return sum(part.count for part in self._accumulator.parts.values())

    @property
    def names(self) -> tuple[str, ...]:
        """Of the p encoded predictors."""
        encoding = self._design.source.encoding
        return self._accumulator.predictors if encoding is None else encoding.names

    @property
    def means(self) -> Floats:
        """(p + 1,), the response less its offset last."""
        return np.asarray(self._design.X.origin + self._design.X.means)

    @property
    def covariance(self) -> Floats:
        """(p + 1, p + 1), with divisor n or the total weight."""
        return np.array(self._design.X.covariance)


def _as_covariance(given: Any) -> Floats:
    matrix = as_numbers("covariance", given).astype(float)
    if matrix.ndim != 2 or not 1 < len(matrix) == matrix.shape[1]:
        raise InputError(
            f"covariance has shape {matrix.shape}. Give a square matrix of the predictors and, "
            "last, the response."
        )
    require_room(len(matrix) - 1, 1)
    require_finite("covariance", matrix, "row {}, column {}")
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    correlations = matrix / scales / scales[:, None]
    if np.abs(correlations - correlations.T).max() > ROUNDING:
        raise InputError("covariance is not symmetric. Give both of its triangles.")
    if (least := np.linalg.eigvalsh(correlations)[0]) < -ROUNDING:
        raise InputError(
            f"covariance is not that of any data: its correlations have the eigenvalue {least:.2g}."
            " Compute every entry from the same rows, and do not round them."
        )
    return np.asarray((matrix + matrix.T) / 2)


def _checked(plan: Plan) -> Plan:
    if plan.missing not in MISSING:
        raise unknown("choice for missing", plan.missing, MISSING)
    if isinstance(plan.folds, Integral):
        require_room(0, as_count("folds", plan.folds, 2))
    elif hasattr(plan.folds, "get_n_splits") or (
        plan.folds is not None and not hasattr(plan.folds, "__len__")
    ):
        raise InputError(
            "A splitter needs the rows in memory. Give folds as a count, a column's name, or a "
            "label for each row."
        )
    return plan


def is_rowless(X: Any) -> bool:
    """Whether X is fitted from moments."""
    return isinstance(X, Moments | Stream) or is_dask(X)


def _given_accumulator(moments: Moments, plan: Plan, is_cv: bool) -> Accumulator:
    plain = replace(plan, folds=None if isinstance(plan.folds, Integral) else plan.folds)
    for name in (*VECTORS, "drop", "categorical"):
        if getattr(plain, name) is not None:
            raise InputError(
                f"Moments stand for both X and y, and hold no rows to apply {name} to. Give {name} "
                "to Moments.of, and a penalty by keyword: fit(moments, penalty='mcp')."
            )
    if plan.missing not in ("error", moments._accumulator.missing):
        raise InputError("Moments hold no rows to apply missing to. Give it to Moments.of.")
    if is_cv and NO_FOLD in moments._accumulator.parts:
        raise InputError(
            "Cross-validation needs moments for each fold. Build them with "
            "Moments.of(X, y, folds=10), or use SURE."
        )
    if plan.folds not in (None, held := len(moments._accumulator.parts)):
        raise InputError(f"These moments hold {held} folds, not {plan.folds}. Leave folds out.")
    return moments._accumulator


def dataset_of(
    X: Any, plan: Plan, has_intercept: bool, criterion: str | None = None
) -> tuple[Dataset, list[SampleMoments]]:
    """The design of moments, a stream or a Dask collection; and the moments of each fold."""
    if criterion == "loo":
        raise InputError(
            "Leave-one-out needs the rows in memory, and this fit keeps only their moments. "
            "Use the criterion 'gcv', which approximates it, or 'cv'."
        )
    is_cv, file = criterion == "cv", None
    if isinstance(X, Moments):
        accumulator = _given_accumulator(X, plan, is_cv)
    else:
        if is_cv and plan.folds is None:
            plan = replace(plan, folds=FOLDS)
        stream = X if isinstance(X, Stream) else DaskStream(X)
        accumulator, file = accumulate_stream(stream, _checked(plan)), stream.name
    design, folds = settled(accumulator, has_intercept, file)
    if is_cv and len(folds) < 2:
        raise InputError("All rows of positive weight are in one fold. Give at least two folds.")
    notes = design.source.notes
    if not is_cv:
        notes += (EVEN_NOISE,)
    elif isinstance(plan.folds, Integral) and not isinstance(X, Moments):
        notes += (OWN_FOLDS,)
    return replace(design, source=replace(design.source, notes=notes)), folds
