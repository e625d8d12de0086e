"""From rows or their moments to an objective, in one pass over X."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefit.arrays import EPSILON, Floats
from surefit.errors import InputError
from surefit.families import Family, Gaussian, Outcome
from surefit.families.loss import Loss
from surefit.families.outputs import MultiGaussian, VectorLoss
from surefit.linalg.compress import sparse_root
from surefit.linalg.matrix import Matrix
from surefit.linalg.sparse import SparseMatrix
from surefit.objective.base import FEW_COLUMNS, MANY_COLUMNS
from surefit.objective.kinds import (
    CompressedObjective,
    GramObjective,
    LikelihoodObjective,
    RowObjective,
    TallObjective,
    VectorGramObjective,
    VectorObjective,
)
from surefit.objective.moments import SampleMoments, require_usable
from surefit.objective.rows import Options, Rows

# A round on G costs about as much as sweeps over sparse columns with this many times fewer entries.
GRAM_ENTRIES_PER_STORED = 12

# From this many sparse columns on, a sparse root of G is sought: G's dense factors take too long.
MANY_LEVELS = 600

Fields = dict[str, Any]  # of an objective


def is_tall(n: int, p: int) -> bool:
    """Whether all of G is worth having, were the columns dense."""
    return p <= max(FEW_COLUMNS, min(n, MANY_COLUMNS))


def gram_pays(matrix: Matrix, columns: int, entries: float) -> bool:
    """Whether columns that store so many entries are better solved through their part of G."""
    dense = not isinstance(matrix, SparseMatrix)
    return dense or columns <= 2 * FEW_COLUMNS or columns**2 <= GRAM_ENTRIES_PER_STORED * entries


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


def _moment_fields(moments: SampleMoments, options: Options) -> Fields:
    covariance, means = moments.covariance, moments.origin + moments.means
    center, multiplier, diagonal = _scaling(
        moments.origin[:-1], moments.means[:-1], covariance.diagonal()[:-1], options
    )
    if not options.fit_intercept:
        covariance = covariance + np.outer(means, means)
    gram = covariance[:-1, :-1] * multiplier
    gram *= multiplier[:, None]
    np.fill_diagonal(gram, diagonal)
    return {
        "options": options, "n": moments.count, "mean_weight": moments.weight / moments.count,
        "center": center, "multiplier": multiplier, "diagonal": diagonal, "gram": gram,
        "y_center": float(means[-1]) if options.fit_intercept else 0.0,
        "linear": covariance[-1, :-1] * multiplier, "total": max(float(covariance[-1, -1]), 0.0),
    }  # fmt: skip


def _sum_fields(rows: Rows, matrix: Matrix, y: Floats, options: Options) -> Fields:
    """The same, without G."""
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
    return {
        "options": options, "n": rows.n, "mean_weight": float(rows.weights.sum()) / rows.n,
        "center": center, "multiplier": multiplier, "diagonal": diagonal, "y_center": y_mean,
        "linear": cross * multiplier, "total": total,
    }  # fmt: skip


def _with_matrix(fields: Fields, matrix: Matrix, y: Floats) -> Fields:
    matrix = matrix.standardized(fields["center"], fields["multiplier"])
    return fields | {"matrix": matrix, "response": matrix.root_weights * (y - fields["y_center"])}


def from_moments(moments: SampleMoments, options: Options) -> GramObjective:
    """Least squares as far as moments define it: all of it, but for its rows."""
    if moments.n_outputs == 1:
        return GramObjective(family=Gaussian(), **_moment_fields(moments, options))
    each: list[GramObjective] = []
    for k in range(moments.n_outputs):
        own = from_moments(moments.response(k), options)
        each.append(replace(own, gram=each[0].gram) if each else own)
    gradients, total = np.array([one.linear for one in each]), sum(one.total for one in each)
    fields: Fields = each[0].__getstate__()
    fields |= {"linear": np.linalg.norm(gradients, axis=0), "total": total}
    fields |= {"family": MultiGaussian(len(each)), "leaps": False}
    return VectorGramObjective(each=tuple(each), null_gradients=gradients, **fields)


def _least_squares(
    rows: Rows, options: Options, moments: SampleMoments | None, **given: Any
) -> RowObjective:
    """G is formed too if X is tall or small."""
    matrix, y = rows.matrix.weighted(rows.weights), rows.y - rows.offset
    n, p = int(np.count_nonzero(rows.weights)), matrix.shape[1]
    is_levelled = not moments and options.fit_intercept and MANY_LEVELS < p <= n / 4
    if is_levelled and options.groups is None and isinstance(matrix, SparseMatrix):
        fields = _with_matrix(_sum_fields(rows, matrix, y, options), matrix, y)
        if (root := sparse_root(fields["matrix"], fields["response"])) is not None:
            return CompressedObjective(rows=rows, root=root, **fields, **given)
    if moments or (is_tall(n, p) and gram_pays(matrix, p, matrix.entries)):
        moments = moments or SampleMoments.of(rows)
        fields = _with_matrix(_moment_fields(moments, options), matrix, y)
        return TallObjective(rows=rows, moments=moments, **fields, **given)
    fields = _with_matrix(_sum_fields(rows, matrix, y, options), matrix, y)
    return RowObjective(rows=rows, **fields, **given)


def _likelihood(
    rows: Rows, options: Options, family: Family, loss: Loss, name: str
) -> RowObjective:
    for side, amounts in family.sides(loss.y).items():
        if not amounts @ loss.weights:
            raise InputError(f"{name} has no {side} among rows of positive weight. It needs some.")
    null = loss.evaluate(np.zeros(len(rows.y)))
    curvature = loss.mean_curvature(null)
    if not (np.isfinite(null.loss) and curvature > 1e-12 * null.curvature.sum()):
        raise InputError(
            f"{name} leaves nothing to fit: no event has others at risk beside it, or `offset` is "
            "extreme. An offset is on the scale of the link, such as log(exposure)."
        )
    matrix, residuals = rows.matrix.weighted(rows.weights), null.score / loss.weights.clip(1e-300)
    given: Fields = {"family": family, "rows": rows, "loss": loss, "curvature": curvature}
    if isinstance(loss, VectorLoss):
        return VectorObjective(
            leaps=False, **given, **_vector_fields(rows, matrix, residuals, options)
        )
    fields = _with_matrix(_sum_fields(rows, matrix, residuals, options), matrix, residuals)
    return LikelihoodObjective(leaps=False, **given, **fields)


def _vector_fields(rows: Rows, matrix: Matrix, residuals: Floats, options: Options) -> Fields:
    """For the (K, n) residuals of the null model."""
    squares = residuals**2 @ matrix.root_weights**2
    widest = residuals[squares.argmax()]
    fields = _with_matrix(_sum_fields(rows, matrix, widest, options), matrix, widest)
    gradients = fields["matrix"].correlate(residuals * matrix.root_weights)
    linear, total = np.linalg.norm(gradients, axis=0), float(squares.sum())
    return fields | {"null_gradients": gradients, "linear": linear, "total": total}


def _of_loss(
    rows: Rows,
    options: Options,
    family: Family,
    loss: Loss,
    name: str,
    moments: SampleMoments | None = None,
) -> RowObjective:
    counts = np.where(rows.counts > 0, rows.counts, loss.counts)  # held-out rows keep theirs
    loss = replace(loss, counts=counts).reweighted(rows.weights)
    if family.is_quadratic:
        return _least_squares(rows, options, moments, family=family, loss=loss)
    return _likelihood(rows, options, family, loss, name)


def standardize(rows: Rows, options: Options, family: Family, outcome: Outcome) -> RowObjective:
    """The family's loss on `rows`, which hold `outcome.y`."""
    if (fault := family.fault(rows.y)) is not None:
        raise InputError(f"y is {rows.y[fault[0]]:g} at row {fault[0]}. {fault[1]}.")
    if family.n_outputs > 1 and rows.offset.any():
        raise InputError(f"The {family.name} family takes no offset. Leave it out.")
    if not family.has_intercept:  # centring then changes nothing
        options = replace(options, fit_intercept=True)
    outcome = replace(outcome, y=rows.y)
    loss = family.loss(outcome, rows.weights, rows.offset, rows.counts, options.fit_intercept)
    return _of_loss(rows, options, family, loss, "y")


def with_family(objective: RowObjective, family: Family) -> RowObjective:
    """The same rows under another loss, for a response that is plain numbers."""
    return standardize(objective.rows, objective.options, family, Outcome(objective.rows.y))


def reweighted(
    objective: RowObjective, weights: Floats, counts: Floats, moments: SampleMoments | None = None
) -> RowObjective:
    """The same loss on a subset or resample of the rows, standardized afresh.

    `moments` are those of the resample, if they are known.
    """
    rows = replace(objective.rows, weights=weights, counts=counts)
    name = "The part of y that one fold trains on"
    return _of_loss(rows, objective.options, objective.family, objective.loss, name, moments)
