"""Curves and pairs that were found on a sample, refitted to all rows.

The sample's model is kept, and corrected by a ridge whose strength SURE chooses: in the line of
each column, in the pieces of each curve, and in the leading products of each pair.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.additive.stages import Request, cells_in, predictor
from surefit.additive.tables import Sum, Table
from surefit.arrays import Floats, Indices
from surefit.families import Gaussian
from surefit.large.likelihood import require_hessians
from surefit.large.sample import Sample
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.kinds import GramObjective, RowObjective
from surefit.objective.partitioned import Model, Passes, log_likelihood
from surefit.objective.rows import as_matrix, as_options
from surefit.objective.standardize import from_moments
from surefit.objective.sums import Query, Summer, Sums
from surefit.options import TuningOptions
from surefit.penalties import Ridge
from surefit.results.fit import Fit
from surefit.results.shapes import PURPOSE, centred
from surefit.selection.choice import choose
from surefit.selection.tuning import as_tuning
from surefit.solvers.grid import GridRequest
from surefit.solvers.procedure import Procedure
from surefit.solvers.stepping import PilotDescent, settle

# These bound the time of a pass, which grows as the square of the features.
MOST_PIECES, FEWEST_PIECES = 400, 4  # among all curves; and of each
MOST_FACTORS = 3  # of each side of a pair
MOST_PASSES = 4
REFITTED = (
    "The curves and pairs were found on a sample of {:,} rows, and refitted to all. Performance is "
    "from that search, before the refit."
)


class Basis(NamedTuple):
    """The changes that a table may take: every product of one function for each of its axes."""

    table: Table
    functions: tuple[Floats, ...]  # (knots or levels, some) for each axis

    @property
    def values(self) -> Floats:
        """(the table's places, changes)."""
        first, *second = self.functions
        return np.asarray(np.kron(first, second[0]) if second else first)


def _basis(table: Table, pieces: int) -> Basis:
    if len(table.axes) == 1:
        count = len(table.axes[0])
        edges = np.linspace(0, count - 1, min(pieces, count - 1) + 1).round()
        ramps = [np.interp(np.arange(count), ends, [0, 1]) for ends in pairwise(edges)]
        return Basis(table, (np.transpose(ramps),))
    sides = [np.moveaxis(table.grid, k, 0).reshape(len(table.axes[k]), -1) for k in (-2, -1)]
    found = [np.linalg.svd(one - one.mean(axis=0), full_matrices=False)[:2] for one in sides]
    factors = (vectors[:, sizes > 1e-6 * sizes[0]][:, :MOST_FACTORS] for vectors, sizes in found)
    return Basis(table, tuple(factors))


@dataclass(frozen=True, eq=False)
class Features:
    """From rows of X to: the model's own predictors, some of the columns, and the changes."""

    model: Sum
    columns: Indices
    bases: tuple[Basis, ...]

    def __call__(self, matrix: Matrix) -> Matrix:
        cells, own = cells_in(matrix), np.atleast_2d(predictor(matrix, self.model)).T
        axes = {axis for one in self.bases for axis in one.table.axes}
        weights, changes = {axis: axis.weights(cells(axis.columns)) for axis in axes}, []
        for table, functions in self.bases:
            first, *second = (weights[a] @ f for a, f in zip(table.axes, functions, strict=True))
            changes.append(
                (first[:, :, None] * second[0][:, None]).reshape(len(own), -1) if second else first
            )
        if isinstance(matrix, SparseMatrix) and len(self.columns) > MOST_PIECES:
            lines = matrix.stored[:, self.columns]
            if (origin := matrix.origin[self.columns]).any():
                lines = lines + sparse.csc_array(np.ones((len(own), 1))) @ sparse.csc_array(
                    origin[None]
                )
            return as_matrix(sparse.hstack([own, lines, *changes], format="csc"))
        lines = matrix.columns(self.columns).T / matrix.root_weights[:, None]
        return as_matrix(np.hstack([own, lines, *changes]))

    def corrected(self, coef: Floats, intercept: Any) -> Sum:
        """With those coefficients of the columns and changes, along the last axis."""
        ends = np.cumsum([len(self.columns), *(one.values.shape[1] for one in self.bases)])
        (lines, *parts), slopes = np.split(coef, ends[:-1], axis=-1), self.model.coef.copy()
        slopes[..., self.columns] += lines
        tables = tuple(
            replace(one.table, values=one.table.values + part @ one.values.T)
            for one, part in zip(self.bases, parts, strict=True)
        )
        return Sum(self.model.intercept + intercept, slopes, tables)

    def signs(self, request: Request) -> tuple[Floats, Floats]:
        """For each column and change: its sign if it is held monotone, and how far it may go the
        other way."""
        signs = [request.signs.get(j, 0) for j in self.columns.tolist()]
        room = np.abs(np.atleast_2d(self.model.coef)[0, self.columns]).tolist()
        for one in self.bases:
            sign = request.signs.get(one.table.axes[0].columns[0], 0) * (len(one.functions) == 1)
            rises = sign * np.diff(np.atleast_2d(one.table.values)[0]).ravel()
            for steps in np.diff(one.values, axis=0).T:
                signs.append(sign)
                room.append(max((rises[steps > 0] / steps[steps > 0]).min(), 0) if sign else 0)
        return np.array(signs, float), np.array(room)


def _features(fit: Fit, is_usable: Any) -> Features:
    curves = [one.axes[0].columns[0] for one in fit.tables if len(one.axes) == 1]
    pieces = max(MOST_PIECES // max(len(curves), 1), FEWEST_PIECES)
    bases = tuple(_basis(one, pieces) for one in fit.tables)
    columns = np.setdiff1d(np.flatnonzero(is_usable), curves).astype(np.intp)
    return Features(Sum(fit.intercept, fit.coef, fit.tables), columns, bases)


def _scaling(
    features: Features, sample: RowObjective, whole: GramObjective
) -> tuple[Floats, Floats]:
    """The centre and multiplier of each feature: roughly, from some rows. A column has its own."""
    n, outputs = len(sample.response), len(sample.contrasts)
    some = features(sample.rows.matrix.take(np.arange(0, n, n // 4096 + 1)))
    sums = some.column_sums(some.root_weights)
    center, spread = sums.origin + sums.means, np.sqrt((sums.squares - sums.means**2).clip(0))
    multiplier, lines = (
        (spread > 1e-9) / spread.clip(1e-9),
        outputs + np.arange(len(features.columns)),
    )
    center[:outputs], multiplier[:outputs] = 0, 1
    center[lines], multiplier[lines] = (
        whole.center[features.columns],
        whole.multiplier[features.columns],
    )
    return center, multiplier


def _with_model(dataset: Sample, summer: Summer, query: Query) -> Sums:
    """The sums for corrections alone: the model's own predictors have their coefficients fixed."""
    own, (outputs, rank) = summer.contrasts, summer.contrasts.shape
    points = np.concatenate([np.tile(own, (len(query.points), 1, 1)), query.points], axis=1)
    sums, rest = (
        dataset.remote.sums(summer, query._replace(points=points)),
        slice(outputs * rank, None),
    )
    return replace(
        sums, gradients=sums.gradients[:, outputs:], hessians=sums.hessians[:, rest, rest]
    )


def _ridge(model: Model, n: int, noise: float, bounds: Any, seed: int) -> tuple[Floats, float]:
    """The corrections, and their df."""
    size, diagonal = len(model.linear), model.hessian.diagonal().clip(0)
    objective = GramObjective(
        family=Gaussian(), options=as_options(size, None, bounds, False), n=n, mean_weight=1.0,
        center=np.zeros(size), multiplier=np.ones(size), diagonal=diagonal, y_center=0.0,
        linear=model.linear, total=2 * model.least, leaps=False, gram=model.hessian,
    )  # fmt: skip
    tuning = as_tuning(TuningOptions("sure", noise_variance=noise, seed=seed))
    choice, coef = choose(objective, [Procedure(Ridge())], GridRequest(), tuning), np.zeros(size)
    coef[choice.solution.columns] = choice.solution.coef[choice.index]
    assert choice.curve.df is not None
    return coef, float(choice.curve.df[choice.index])


def refitted(fit: Fit, dataset: Sample, request: Request) -> Fit:
    """`fit` has curves or pairs, and is of the sample alone."""
    own = fit.assessed(PURPOSE)
    sample, family = own.rows(PURPOSE), fit.distribution
    whole, contrasts = from_moments(dataset.moments, sample.options), sample.contrasts
    features, (outputs, rank) = _features(fit, whole.usable), contrasts.shape
    center, multiplier = _scaling(features, sample, whole)
    summer = Summer(family, contrasts, center, multiplier, dataset.moments.weight, features)
    size, noise = len(center) - outputs, fit.noise_variance / fit.mean_weight
    require_hessians(size * rank)
    unit = np.sqrt(sample.total) if family.is_quadratic else sample.loss.unit
    passes = Passes(partial(_with_model, dataset, summer), rank, True, np.eye(size + 1) / unit)
    ridges = np.full(size * rank, noise / unit**2 / sample.n)
    pilot = PilotDescent(passes, np.zeros((size + 1) * rank), ridges, noise / whole.n)
    settle([pilot], 1 if family.is_quadratic else MOST_PASSES)
    model, (signs, room) = passes.model(pilot.point, pilot.point.hessian), features.signs(request)
    if family.has_dispersion and outputs == 1:  # the linear fit took the curves for noise
        noise = min(
            noise, max(pilot.point.scatter.pearson, family.least_dispersion / whole.mean_weight)
        )
    room = room / multiplier[outputs:].clip(1e-100)
    room[room < 1e-9 * unit] = 0  # the rounding in a level stretch
    bounds = np.where(signs > 0, -room, -np.inf), np.where(signs < 0, room, np.inf)
    slopes, df = _ridge(model, whole.n, noise, bounds if signs.any() else None, own.tuning.seed)

    points = np.zeros((2, outputs + size + 1, rank))
    points[0] = np.vstack([contrasts, model.place(slopes).reshape(-1, rank)])
    level = sample.loss.evaluate(np.zeros(len(sample.response))).intercept
    points[1, -1] = np.atleast_1d(whole.y_center if family.is_quadratic else level) @ contrasts
    error, null_error = (2 * dataset.remote.sums(summer, Query(points)).losses).tolist()
    changes = contrasts @ points[0, outputs:].T
    changes = changes if outputs > 1 else changes[0]
    coef = changes[..., :-1] * multiplier[outputs:]
    found = centred(sample, features.corrected(coef, changes[..., -1] - coef @ center[outputs:]))
    df = max(df, fit.df)
    likelihood = log_likelihood(family, pilot.point, error, dataset.moments.weight)
    noise = error * whole.n / max(whole.n - df, 1) if family.is_quadratic else noise
    return replace(
        fit, coef=found.coef, intercept=found.intercept, tables=found.tables, df=df,
        n_rows=whole.n, mean_weight=whole.mean_weight, means=whole.center, extent=None,
        training_error=error, null_error=null_error, noise_variance=noise * whole.mean_weight,
        y_total=None if outputs > 1 else pilot.point.scatter.y_total,
        source=replace(fit.source, notes=(*fit.source.notes, REFITTED.format(len(dataset.y)))),
        assessment=None, kept=replace(own.saved(False), log_likelihood=likelihood),
    )  # fmt: skip
