"""`Moments`: all that a Gaussian fit needs to know of any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_count, as_numbers, as_vector, require_finite
from surefit.design.dataset import Dataset
from surefit.design.learning import ERROR
from surefit.design.roles import checked
from surefit.design.table import default_names, is_dask, listed, require_distinct
from surefit.errors import InputError
from surefit.families import Gaussian
from surefit.large import saved
from surefit.large.accumulator import NO_FOLD, Accumulator
from surefit.large.chunk import accumulate
from surefit.large.design import finished, require_readable
from surefit.large.partitions import DaskStream
from surefit.large.plan import Plan, require_room
from surefit.objective.moments import SampleMoments
from surefit.options import DataOptions, declared, takes

# Correlations may be asymmetric, or have a negative eigenvalue, by this much rounding.
ROUNDING = 1e-8
# The options that `Moments.of` applies to rows.
OF_ROWS = ("weights", "offset", "counts", "missing", "drop", "categorical", "date_order")


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The count, means and covariances of X and y. `fit` and `fit_path` take it in their place.

    Moments of different rows add up, in any order: `sum(Moments.of(X, y) for X, y in chunks)`.
    They serve the Gaussian family, and their size does not grow with the number of rows.

    Attributes
    ----------
    n : int
        The number of observations of positive weight.
    names : tuple of str
        The names of the p encoded predictors.
    means : ndarray of shape (p + 1,)
        The means of the predictors and, last, of the response less its offset. With K responses
        there are p + K.
    covariance : ndarray of shape (p + 1, p + 1)
        The covariances of the same variables, with divisor n or the total weight.

    Examples
    --------
    >>> import surefit as sf
    >>> moments = sf.Moments.of([[0], [1]], [1, 3]) + sf.Moments.of([[2], [3]], [5, 7])
    >>> moments.n, moments.means.tolist()
    (4, [1.5, 4.0])
    >>> sf.fit_path(moments, penalty="none").coef.round(6).tolist()
    [[2.0]]
    """

    _accumulator: Accumulator

    @classmethod
    @takes([one for one in declared(DataOptions) if one.name in OF_ROWS])
    def of(cls, X: Any, y: Any, *, folds: Any = None, seed: int = 0, **options: Any) -> "Moments":
        """Compute the moments of some rows.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection
            The predictors, as `fit` takes them.
        y : array or str
            The response, or with a frame its column; or several of them.
        folds : int, str or array, optional
            A count, a column's name or a label for each row. Moments are then kept for each fold,
            and can be cross-validated.
        seed : int, default 0
            The seed from which a count of folds is dealt.
        {options}

        Returns
        -------
        Moments
            To be added to those of other rows, saved or fitted.

        Examples
        --------
        >>> import polars as pl
        >>> import surefit as sf
        >>> frame = pl.DataFrame({"city": ["Oslo", "Rome", "Rome"], "y": [1.5, 2.0, 4.0]})
        >>> sf.Moments.of(frame, "y").names
        ('city[Rome]',)
        """
        data = checked(DataOptions(family=Gaussian(), **options))
        plan = Plan(y, data, folds, as_count("seed", seed, 0)).checked()
        accumulator = (
            DaskStream(X).survey(plan)[0].accumulator if is_dask(X) else accumulate(X, plan)
        )
        require_readable(accumulator)
        return cls(accumulator)

    @classmethod
    def from_covariance(
        cls, covariance: Any, n: int, means: Any = None, *, names: Sequence[str] | None = None,
        ddof: int = 1, n_responses: int = 1,
    ) -> "Moments":  # fmt: skip
        """Take the moments from a covariance matrix.

        Parameters
        ----------
        covariance : array or data frame of shape (p + 1, p + 1)
            The covariances of the predictors and, last, the response.
        n : int
            The number of rows that they come from.
        means : array or series, optional
            The means of the same variables, matched by name if both have names. Zeros by default.
        names : list of str, optional
            The names of the same variables. A pandas frame brings its own.
        ddof : int, default 1
            The matrix has divisor n - ddof. The default is that of NumPy, pandas and R.
        n_responses : int, default 1
            How many of the last variables are responses.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import surefit as sf
        >>> moments = sf.Moments.from_covariance([[1, 3], [3, 10]], n=50)
        >>> sf.fit_path(moments, penalty="none").coef.round(6).tolist()
        [[3.0]]
        """
        if names is None and hasattr(covariance, "columns"):
            names = list(covariance.columns)
        matrix = _as_covariance(covariance)
        n = as_count("n", n, as_count("ddof", ddof, 0) + 1)
        size = len(matrix)
        if (p := size - as_count("n_responses", n_responses, 1)) < 1:
            raise InputError(
                f"n_responses is {n_responses}, which leaves no predictor among {size}."
            )
        unnamed = [f"y{k}" for k in range(n_responses)]
        labels = (*default_names(p), *unnamed) if names is None else tuple(map(str, names))
        if len(labels) != size:
            raise InputError(f"names has {len(labels)} entries. Give {size}, the response last.")
        require_distinct(labels, "covariance")
        if names is not None and hasattr(means, "keys"):
            if set(means.keys()) != set(names):
                raise InputError("means has other names than covariance. Give the same ones.")
            means = [means[name] for name in names]
        origin = np.zeros(size) if means is None else as_vector("means", means, size, "variable")
        moments = SampleMoments(
            n, float(n), origin, np.zeros(size), matrix * ((n - ddof) / n), n_responses
        )
        terms, is_named = tuple((name, None) for name in labels[:p]), names is not None
        responses = labels[p:] if n_responses > 1 else ()
        response = (listed(responses) if responses else labels[-1]) if is_named else None
        parts = {NO_FOLD: moments}
        return cls(
            Accumulator(labels[:p], terms, parts, is_named, response, rows=n, responses=responses)
        )

    @classmethod
    def load(cls, file: str | PathLike[str]) -> "Moments":
        """Read moments that `save` wrote. Loading runs nothing in the file.

        Parameters
        ----------
        file : str or path

        Returns
        -------
        Moments
        """
        return cls(saved.load(file))

    def save(self, file: str | PathLike[str]) -> None:
        """Write the moments as JSON. Loaded again, they can still be added to.

        Parameters
        ----------
        file : str or path
            It is replaced in one step.
        """
        saved.save(self._accumulator, file)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return Moments(self._accumulator.merged(other._accumulator))

    def __radd__(self, other: int) -> "Moments":
        is_start = isinstance(other, int) and other == 0  # of `sum`
        return self if is_start else NotImplemented

    def __repr__(self) -> str:
        folds = (
            f", in {len(self._accumulator.parts)} folds" if len(self._accumulator.parts) > 1 else ""
        )
        p = len(self._accumulator.predictors)
        return f"<Moments of {self.n:,} rows and {p:,} predictors{folds}>"

    @cached_property
    def _design(self) -> Dataset:
        return finished(self._accumulator)[0]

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


def given_accumulator(moments: Moments, plan: Plan, is_cv: bool) -> Accumulator:
    given = {name: getattr(plan.data, name) for name in OF_ROWS} | plan.vectors
    if isinstance(plan.folds, Integral):
        del given["folds"]
    if plan.data.missing in (ERROR, moments._accumulator.missing):
        del given["missing"]
    for name in [name for name, value in given.items() if value is not None]:
        raise InputError(
            f"Moments stand for both X and y, and hold no rows to apply {name} to. Give {name} "
            "to Moments.of, and a penalty by keyword: fit(moments, penalty='mcp')."
        )
    if is_cv and NO_FOLD in moments._accumulator.parts:
        raise InputError(
            "Cross-validation needs moments for each fold. Build them with "
            "Moments.of(X, y, folds=10), or use SURE."
        )
    if plan.folds not in (None, held := len(moments._accumulator.parts)):
        raise InputError(f"These moments hold {held} folds, not {plan.folds}. Leave folds out.")
    return moments._accumulator
