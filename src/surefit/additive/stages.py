"""From a linear fit to curves, and from curves to pairs, on one set of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from surefit.additive import outputs
from surefit.additive.bases import Variable, knots_of
from surefit.additive.pairs import Pair, promising
from surefit.additive.smoothing import Blocks, Kind, Smooth, smooth
from surefit.additive.tables import Axis, Cells, Sum, Table, evaluated
from surefit.arrays import Floats, Indices
from surefit.errors import require_memory
from surefit.families.loss import Loss
from surefit.linalg.matrix import Matrix
from surefit.objective.kinds import RowObjective
from surefit.performance.held_out import on_rows

# These bound the time, which grows as the square of the features. The predictors that are left out
# keep the coefficients of the linear fit.
MOST_VARIABLES, MOST_LEVELS, MOST_LINES, MOST_BENDS = 100, 100, 400, 400
BENDS = 16  # for one curve, if the predictors are few
# By kind, the share of the response's variance that all of the kind start with.
FIRST_SHARES = np.array([0.5, 0.1, 0.02])
SCREENED_CELLS = 2**22  # at once


@dataclass(frozen=True)
class Request:
    """What shapes a fit may take. Columns are those of the encoded X."""

    has_pairs: bool
    categories: tuple[tuple[int, ...], ...] = ()  # the indicators of each that has several
    signs: Mapping[int, int] = field(default_factory=dict)  # 1 if held rising, and -1 if falling
    straight: frozenset[int] = frozenset()
    most: int = MOST_VARIABLES  # predictors that get a shape; the others keep their slopes


class Part(NamedTuple):
    """A block of functions of one variable."""

    variable: int
    kind: Kind
    basis: Floats
    is_rising: bool = False


def cells_in(matrix: Matrix) -> Cells:
    return lambda columns: np.array([matrix.raw_column(j) for j in columns], float).T


def linear_part(matrix: Matrix, coef: Floats) -> Floats:
    """(n,) or (K, n): X coef, for the matrix of some `Rows`."""
    rows = np.atleast_2d(coef)
    used = np.flatnonzero(rows.any(axis=0))
    return (matrix.fitted(used, rows[:, used]) / matrix.root_weights).reshape(*coef.shape[:-1], -1)


def predictor(matrix: Matrix, model: Sum) -> Floats:
    """(n,) or (K, n): the linear predictor, without an offset."""
    straight = linear_part(matrix, model.coef) + np.asarray(model.intercept)[..., None]
    return sum(evaluated(model.tables, cells_in(matrix)), straight)


def _promise(cells: Cells, columns: Indices, loss: Loss, fitted: Floats, coef: Floats) -> Floats:
    """Each column's effect in the linear fit, plus those that it and its square would add."""
    fits, found = outputs.each_output(loss, loss.evaluate(fitted)), []
    pulls = np.array([one.score for one in fits]) / np.mean([one.curvature.sum() for one in fits])
    sizes = np.linalg.norm(np.atleast_2d(coef), axis=0)
    for some in np.array_split(columns, len(columns) * len(loss.y) // SCREENED_CELLS + 1):
        values, total = cells(some.tolist()), np.zeros(len(some))
        for slopes in sizes[some], 0.0:
            values = values - loss.weights @ values
            scales = np.sqrt(loss.weights @ values**2)
            values /= np.where(scales, scales, 1)
            total += slopes * scales + np.linalg.norm(pulls @ values, axis=0)
            values **= 2
        found.append(total)
    return np.concatenate(found)


def _screened(
    objective: RowObjective, request: Request, cells: Cells, loss: Loss, linear: Sum, fitted: Floats
) -> list[tuple[int, ...]]:
    """The columns of each predictor that gets a shape."""
    grouped = {j for one in request.categories for j in one}
    groups = [one for one in request.categories if len(one) < MOST_LEVELS]
    groups += [(j,) for j in np.flatnonzero(objective.usable).tolist() if j not in grouped]
    if len(groups) > request.most or sum(map(len, groups)) > MOST_LINES:
        columns, promise = np.concatenate(groups), np.zeros(objective.p)
        promise[columns] = _promise(cells, columns, loss, fitted, linear.coef)
        groups = sorted(groups, key=lambda one: -promise[list(one)].max())[: request.most]
        groups = groups[: np.searchsorted(np.cumsum([*map(len, groups)]), MOST_LINES, "right")]
    return sorted(groups)


def _variables(
    groups: list[tuple[int, ...]], request: Request, cells: Cells, counts: Floats
) -> Iterator[Variable]:
    """Those that vary in these rows."""
    for columns in groups:
        values = cells(columns)
        if not np.ptp(values, axis=0).any():
            continue
        if len(columns) > 1:
            knots = np.empty(0)
        elif columns[0] in request.straight:
            knots = np.array([values.min(), values.max()])
        else:
            knots = knots_of(values[:, 0], counts)
        yield Variable.of(Axis(columns, tuple(knots.tolist())), values, counts / counts.sum())


def _parts(variables: list[Variable], request: Request) -> Iterator[Part]:
    curved = sum(len(one.axis.knots) > 2 for one in variables)
    for j, one in enumerate(variables):
        if sign := request.signs.get(one.axis.columns[0]):
            line = one.line()
            yield Part(j, Kind.LINE, sign * np.sign(line[-1]) * line, True)
        else:
            yield Part(j, Kind.LINE, one.line())
        if len(one.axis.knots) > 2:
            bends = sign * one.steps() if sign else one.bends(min(BENDS, MOST_BENDS // curved))
            yield Part(j, Kind.BEND, bends, bool(sign))


def _features(
    variables: list[Variable], parts: list[Part], pairs: Sequence[Pair], count: int
) -> Floats:
    """(m, n), in the order of the blocks, if there is room to fit `count` outputs to them."""
    ends = np.cumsum([part.basis.shape[1] for part in parts] + [*map(len, pairs)])
    n = variables[0].weights.shape[0]
    way_out = "Fit a sample of the rows, or fewer columns."
    require_memory(f"Curves on {n:,} rows", 8.0 * (n + 2 * count * ends[-1]) * ends[-1], way_out)
    features = np.empty((ends[-1], n))
    blocks = np.split(features, ends[:-1])
    for block, part in zip(blocks, parts, strict=False):
        block[:] = variables[part.variable].on_rows(part.basis)
    for block, pair in zip(blocks[len(parts) :], pairs, strict=True):
        block[:] = pair.on_rows()
    return features


def _blocks(parts: list[Part], variances: Floats, pairs: Sequence[Pair], total: Floats) -> Blocks:
    """For each output, the parts have those variances, and the pairs at least `total` in all."""
    sizes = [part.basis.shape[1] for part in parts] + [*map(len, pairs)]
    expected = np.array([pair.expected for pair in pairs])
    evident = np.reshape([pair.evident for pair in pairs], (len(pairs), len(total))).T
    return Blocks(
        np.repeat(np.arange(len(sizes)), sizes),
        np.repeat([part.is_rising for part in parts] + [False] * len(pairs), sizes),
        np.array([part.kind for part in parts] + [Kind.PAIR] * len(pairs)),
        np.append(np.ones(len(parts)), expected),
        np.hstack([variances, np.maximum(total * expected / expected.sum(), evident)]),
    )


def _effects(variables: list[Variable], parts: list[Part], coefs: list[Floats]) -> list[Floats]:
    """Each variable's, at its knots or levels, from each part's coefficients."""
    found = [np.zeros((*coefs[0].shape[:-1], len(one.axis))) for one in variables]
    for part, coef in zip(parts, coefs, strict=False):
        found[part.variable] += coef @ part.basis.T
    return found


def _as_sum(variables: list[Variable], effects: list[Floats], rest: Sum) -> Sum:
    """Curves become tables, and all else coefficients."""
    coef, intercept, tables = rest.coef.copy(), rest.intercept, []
    for one, values in zip(variables, effects, strict=True):
        knots, columns = one.axis.knots, list(one.axis.columns)
        if len(knots) > 2:
            tables.append(Table((one.axis,), values))
            continue
        start, end = knots or (0.0, 1.0)
        coef[..., columns] = (values[..., 1:] - values[..., :1]) / (end - start)
        intercept = intercept + values[..., 0] - start * coef[..., columns[0]]
    return replace(rest, intercept=intercept, coef=coef, tables=(*tables, *rest.tables))


def _levelled(variables: list[Variable], linear: Sum) -> Sum:
    """The same within the range of the rows. Beyond it, it stays level where a curve would."""
    coef, tables = linear.coef.copy(), []
    for axis in (one.axis for one in variables if len(one.axis.knots) > 2):
        tables.append(Table((axis,), coef[..., axis.columns] * np.array(axis.knots)))
        coef[..., axis.columns] = 0
    return replace(linear, coef=coef, tables=tuple(tables))


def _units(objective: RowObjective, loss: Loss, fitted: Floats) -> Floats:
    """(K, 1) the variance that each output's terms have between them, as a first guess. On a link's
    scale the response does not tell it, and the linear fit's `fitted` does."""
    if not objective.is_squared_error:
        spread = np.mean((fitted - (fitted @ loss.weights)[..., None]) ** 2 @ loss.weights)
        return np.full((objective.family.n_outputs, 1), loss.unit**2 + spread)
    fits = outputs.each_output(loss, loss.evaluate(np.zeros(len(loss.y))))
    totals = np.array([[np.sum(one.score**2 / loss.weights)] for one in fits])
    return np.where(totals, totals, totals.max())


def stages(objective: RowObjective, request: Request, counts: Floats, linear: Sum) -> list[Sum]:
    """Lines, curves and, if asked for, pairs: for so many observations of each row, to which
    `linear` was fitted."""
    rows, family = np.flatnonzero(counts * objective.rows.weights), objective.family
    matrix, counts = objective.rows.matrix.take(rows), counts[rows]
    cells, loss = cells_in(matrix), on_rows(objective.loss, rows, counts)
    groups = _screened(objective, request, cells, loss, linear, linear_part(matrix, linear.coef))
    variables, rest = list(_variables(groups, request, cells, counts)), linear.coef.copy()
    rest[..., [j for one in variables for j in one.axis.columns]] = 0
    loss = replace(loss, offset=loss.offset + linear_part(matrix, rest))
    units = _units(objective, loss, linear_part(matrix, linear.coef - rest))
    if not (variables and units.any()):
        return [linear] * (2 + request.has_pairs)
    rest_df = linear.df * np.count_nonzero(rest) / (np.count_nonzero(linear.coef) or 1)

    clusters = None
    if (labels := objective.rows.clusters) is not None:
        clusters = sparse.csr_array((np.ones(len(rows)), (labels[rows], np.arange(len(rows)))))

    def stage(
        parts: list[Part], variances: Floats, start: Floats, pairs: Sequence[Pair] = ()
    ) -> tuple[Smooth, list[Floats], Sum]:
        blocks = _blocks(parts, variances, pairs, units * FIRST_SHARES[Kind.PAIR])
        start = np.pad(start, ((0, 0), (0, len(blocks.owners) - start.shape[1])))
        features = _features(variables, parts, pairs, len(units))
        fit = smooth(family, loss, counts.sum(), features, blocks, start, clusters)
        coef = outputs.seen(loss, fit.coef).reshape(*rest.shape[:-1], -1)
        coefs = [coef[..., blocks.owners == k] for k in range(len(blocks.kinds))]
        tables = tuple(
            one.table(b) for one, b in zip(pairs, coefs[len(parts) :], strict=True) if b.any()
        )
        effects = _effects(variables, parts, coefs)
        others = Sum(fit.at.intercept, rest, tables, fit.df + rest_df, fit.signal)
        return fit, effects, _as_sum(variables, effects, others)

    parts = list(_parts(variables, request))
    variances = units / len(variables) * FIRST_SHARES[[part.kind for part in parts]]
    fit, effects, curves = stage(parts, variances, units[:, :0])
    found, held = [_levelled(variables, linear), curves], {*request.signs, *request.straight}
    if not request.has_pairs:
        return found
    free = [j for j, one in enumerate(variables) if one.axis.columns[0] not in held]
    given = [variables[j] for j in free], [effects[j] for j in free]
    if not (pairs := promising(*given, outputs.each_output(loss, fit.at), fit.noise)):
        return [*found, curves]
    kept = fit.blocks.variances.max(axis=0) > 0
    parts, start = [parts[k] for k in np.flatnonzero(kept)], fit.coef[:, kept[fit.blocks.owners]]
    return [*found, stage(parts, fit.blocks.variances[:, kept], start, pairs)[2]]
