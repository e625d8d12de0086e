"""The kinds of objective: least squares from a Gram matrix or from rows, and any loss on rows."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from surefit.arrays import Floats, Indices, Numbers, Singles
from surefit.errors import InputError, require_memory
from surefit.families.loss import Evaluation, Loss
from surefit.families.outputs import VectorLoss
from surefit.linalg.compress import SparseRoot
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.base import Hessians, Objective, once_per_objective
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Rows

TIE_BREAKING_COLUMNS = 64


def _require_gram(columns: Indices) -> None:
    what = f"The Gram matrix of {len(columns):,} columns in use, with its factors,"
    require_memory(what, 4 * 8 * len(columns) ** 2, "Use larger lambdas, or criterion='cv'.")


@dataclass(frozen=True, eq=False, kw_only=True)
class GramObjective(Objective):
    """Least squares, from all of G."""

    gram: Floats

    def gram_of(self, columns: Indices) -> Floats:
        return np.asarray(self.gram.take(columns, 0).take(columns, 1))

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        return self.linear - coef @ self.gram[columns]

    def shifted(self, correlations: Floats) -> "GramObjective":
        """With noise w added to the response, for `correlations` Z'w."""
        own: Any = {one.name: getattr(self, one.name) for one in fields(GramObjective)}
        return self._alike(GramObjective(**own | {"linear": self.linear + correlations}))


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorGramObjective(GramObjective):
    """The same for K responses. `total` and `linear` are as in a `VectorObjective`."""

    each: tuple[GramObjective, ...]  # response by itself, sharing G
    null_gradients: Floats  # (K, p)

    @property
    def is_squared_error(self) -> bool:
        return True

    @property
    def contrasts(self) -> Floats:
        return np.eye(len(self.each))

    @property
    def linears(self) -> Floats:
        return self.null_gradients

    @property
    def null_levels(self) -> Any:
        return np.array([one.y_center for one in self.each])

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        return self.linears - coef @ self.gram[columns]

    def shifted(self, correlations: Floats) -> Self:
        return self._alike(replace(self, null_gradients=self.linears + correlations))


@dataclass(frozen=True, eq=False, kw_only=True)
class RowObjective(Objective):
    """Least squares, from the rows."""

    rows: Rows
    loss: Loss
    matrix: Matrix  # Z
    response: Floats

    @cached_property
    def unweighted(self) -> Matrix:
        """Z without the weights of its rows."""
        return replace(self.matrix, root_weights=np.ones(self.matrix.shape[0]))

    @property
    def responses(self) -> Floats:
        """(K, n) `response`, for each output."""
        return self.response[None]

    def gram_of(self, columns: Indices) -> Floats:
        _require_gram(columns)
        return self.matrix.gram(columns)

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        if not coef.any():
            return np.tile(self.linear, (len(coef), 1))
        return self.matrix.correlate(self.response - self.matrix.fitted(columns, coef))

    def predictors(self, columns: Indices, coef: Floats, levels: Floats) -> Floats:
        """(k, n) the linear predictor of every row, with offset and intercept; or (k, K, n)."""
        return np.asarray(self.fitted(columns, coef) + self.rows.offset + levels[..., None])

    def fitted(self, columns: Indices, coef: Floats) -> Floats:
        """Without them, for coefficients along the last axis."""
        return along_last(lambda flat: self.unweighted.fitted(columns, flat), coef)

    def perturbed(self, noise: Floats, correlations: Floats) -> Self:
        """With `noise` added to the response; `correlations` is Z' noise."""
        return self._alike(
            replace(self, linear=self.linear + correlations, response=self.response + noise)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TallObjective(GramObjective, RowObjective):
    """Least squares that is solved from G, with the rows still at hand."""

    moments: SampleMoments  # what G came from


@dataclass(frozen=True, eq=False, kw_only=True)
class CompressedObjective(RowObjective):
    """Least squares that is solved from a sparse root of G, with the rows still at hand."""

    root: SparseRoot

    def gram_of(self, columns: Indices) -> Floats:
        _require_gram(columns)
        values, shift = self.root.values[:, columns], self.root.shift[columns]
        gram: Floats = np.ascontiguousarray((values.T @ values).toarray())
        for row, own in zip(gram, shift, strict=True):
            row -= own * shift
        return gram

    def shifted(self, correlations: Floats) -> Self:
        """With noise w added to the response, for `correlations` Z'w. It is only to be solved."""
        return self._alike(replace(self, linear=self.linear + correlations))


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodObjective(RowObjective):
    """Any other loss, from the rows."""

    @cached_property
    def null(self) -> Evaluation:
        """The loss with no predictors."""
        return self.loss.evaluate(np.zeros(len(self.response)))

    @property
    def null_error(self) -> float:
        return max(2 * self.null.loss, 0.0)

    def evaluations(self, columns: Indices, coef: Floats) -> list[Evaluation]:
        """The loss at each row of `coef`, (k, len(columns))."""
        found: list[Evaluation] = []
        for fitted in self.fitted(columns, coef):
            found.append(self.loss.evaluate(fitted, found[-1].intercept if found else 0.0))
        return found

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        if not coef.any():
            return super().gradients(columns, coef)
        scores = np.array([fit.score for fit in self.evaluations(columns, coef)])
        return self.unweighted.correlate(scores)

    def hessians(self, columns: Indices, coef: Floats, used: Indices) -> Hessians:
        values, fits = self.unweighted.columns(columns[used]), self.evaluations(columns, coef)
        return lambda k, places: self.loss.hessian(fits[k], values[np.searchsorted(used, places)])

    def perturbed(self, noise: Floats, correlations: Floats) -> Self:
        tilted = replace(self.loss, tilt=noise * np.sqrt(self.loss.weights))
        return self._alike(replace(super().perturbed(noise, correlations), loss=tilted))


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorObjective(LikelihoodObjective):
    """A loss with K outputs, whose coefficients are (K, p).

    `total` is summed over the outputs, `linear` is the norm of each column's K gradients, and
    `response` is the output that varies most.
    """

    loss: VectorLoss
    null_gradients: Floats  # (K, p)

    @property
    def is_squared_error(self) -> bool:
        return self.loss.is_squared_error

    @property
    def contrasts(self) -> Floats:
        return self.loss.contrasts

    @property
    def linears(self) -> Floats:
        return self.null_gradients

    @property
    def null_levels(self) -> Any:
        return self.null.intercept

    @cached_property
    def responses(self) -> Floats:
        return np.asarray(self.null.score / self.matrix.root_weights.clip(1e-300))

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        scores = np.array([fit.score for fit in self.evaluations(columns, coef)])
        return along_last(self.unweighted.correlate, scores)

    def perturbed(self, noise: Floats, correlations: Floats) -> Self:
        tilted = replace(self.loss, tilt=noise * np.sqrt(self.loss.weights))
        return self._alike(replace(self, loss=tilted, null_gradients=self.linears + correlations))


def along_last(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """A function of the rows of a matrix, for an array with any leading axes."""
    leading = values.shape[:-1]
    found = function(values.reshape(np.prod(leading, dtype=int), values.shape[-1]))
    return found.reshape(*leading, found.shape[1])


def with_rows(objective: Objective, purpose: str, way_out: str = "") -> RowObjective:
    """The objective, or an error that says that `purpose` needs its rows."""
    if not isinstance(objective, RowObjective):
        raise InputError(
            f"{purpose} needs the rows in memory, and this fit keeps only sums. {way_out}".strip()
        )
    return objective


def require_one_output(objective: Objective, purpose: str) -> None:
    if objective.family.n_outputs > 1:
        raise InputError(
            f"{purpose} is for one response or two classes. Fit a response, or one class against "
            "another, by itself."
        )


def is_sparse(objective: Objective) -> bool:
    return isinstance(objective, RowObjective) and isinstance(objective.matrix, SparseMatrix)


def fingerprints(objective: RowObjective, columns: int) -> Singles:
    """(n,) a mix of each row's first so many varying columns, rounded so that equal rows agree."""
    some = np.flatnonzero(objective.diagonal)[:columns]
    mix = np.sin(np.arange(1.0, len(some) + 1)) / np.sqrt(objective.diagonal[some])
    return np.asarray(objective.unweighted.fitted(some, mix[None])[0], np.float32)


@once_per_objective
def canonical_order(objective: RowObjective) -> Indices:
    """The rows of positive weight, sorted by their values. Random numbers are dealt out in this
    order, so that shuffling the rows changes nothing."""
    rows = objective.rows
    counted = np.flatnonzero(rows.weights)
    own = [*objective.loss.responses(), rows.offset, rows.weights, rows.counts]
    keys: list[Numbers] = [key[counted] for key in own if np.ptp(key)] or [rows.y[counted]]
    for columns in 0, TIE_BREAKING_COLUMNS, objective.p:
        if columns:
            keys.append(fingerprints(objective, columns)[counted])
        order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.argsort(keys[0])
        if columns >= objective.p or np.any([np.diff(key[order]) for key in keys], axis=0).all():
            break
    return counted[order]


def with_structure(objective: RowObjective, **structure: Any) -> RowObjective:
    """With `clusters` or an `order` for its rows, which changes nothing that has been worked
    out."""
    changed = replace(objective)
    vars(changed).update(vars(objective), rows=replace(objective.rows, **structure))
    return changed


def is_dependent(objective: Objective) -> bool:
    """Whether its rows are known to come in clusters, or in time."""
    if not isinstance(objective, RowObjective):
        return False
    return objective.rows.clusters is not None or objective.rows.order is not None
