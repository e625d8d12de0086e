"""Predictions for rows that a fit did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families import Family
from surefit.families.influence import row_terms
from surefit.families.loss import Loss
from surefit.linalg.factor import inverse_root
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective
from surefit.selection.constants import FOLDS
from surefit.selection.df import free_columns
from surefit.selection.folds import make_folds, training_objective
from surefit.selection.splits import Split, splits
from surefit.selection.tuning import Tuning
from surefit.solvers.paths import unscaled
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map

# One Newton step cannot see other predictors entering. It stands in for a refit if there are so
# many observations for each candidate column, or for each df, and none has more than this leverage.
ROWS_PER_COLUMN, ROWS_PER_DF, MOST_LEVERAGE = 10, 100, 0.5
# A sample of this many rows gives an RMSE to half a percent, and an AUC to 0.004.
MOST_ROWS = 20_000
ROWS, LATER = "rows", "later rows"
AT_LAMBDA = "refit{} at this lambda"


@dataclass(frozen=True, eq=False)
class Fold:
    """Some rows, and their linear predictors from fits without them."""

    rows: Indices
    counts: Floats  # how many observations each stands for
    eta: Floats  # with K outputs, (K, rows)
    null: Floats  # the same from a fit with no predictors


@dataclass(frozen=True, eq=False)
class HeldOut:
    family: Family
    whole: Loss
    folds: list[Fold]
    kind: str  # what was held out
    how: str  # and from what, with {} for the plural's ending

    def __post_init__(self) -> None:
        if self.family.n_classes > 2:  # the other classes can be scored without a rare one
            return
        for side, amounts in self.family.sides(self.whole.y).items():
            if not any(amounts[fold.rows].any() for fold in self.folds):
                raise InputError(f"There are too few {side} to hold any out.")

    @property
    def method(self) -> str:
        count = len(self.folds)
        return f"{self.kind} held out from {count:,} {self.how.format('s' * (count > 1))}"

    def mixed(self) -> "HeldOut":
        """The same rows in groups that, unlike folds with even shares of each class, vary as
        samples of new rows would."""
        pooled, count = self.pooled(), len(self.folds)
        if self.kind != ROWS or self.family.is_quadratic or pooled.counts.max() > 1:
            return self
        order = np.argsort(np.atleast_2d(pooled.eta)[0], kind="stable")
        dealt = np.random.default_rng(0).permutation(order)
        groups = [
            Fold(*(one[..., dealt[k::count]] for one in vars(pooled).values()))
            for k in range(count)
        ]
        return replace(self, folds=groups)

    def loss(self, fold: Fold) -> Loss:
        return on_rows(self.whole, fold.rows, fold.counts)

    def pooled(self) -> Fold:
        """All folds as one, in which a row may recur."""
        return Fold(*map(np.hstack, zip(*(vars(one).values() for one in self.folds), strict=True)))


def on_rows(loss: Loss, rows: Indices, counts: Floats) -> Loss:
    values = {one.name: getattr(loss, one.name) for one in fields(loss)}
    taken: Any = {name: one[rows] for name, one in values.items() if isinstance(one, np.ndarray)}
    return replace(loss, **taken).reweighted(loss.shares[rows] * counts)


def kind_of(objective: RowObjective, folds: Any) -> str:
    """What was held out."""
    if not isinstance(folds, Integral):
        return "your folds"
    if objective.rows.clusters is not None:
        return "whole clusters"
    return ROWS if objective.rows.order is None else LATER


def testing_splits(objective: RowObjective, folds: Any, seed: int) -> list[Split]:
    """In time, each fit is tested on all later rows, since errors may grow with the horizon."""
    found = splits(objective, folds, seed)
    if kind_of(objective, folds) != LATER:
        return found
    return [Split(one.training, objective.rows.counts - one.training) for one in found]


def null_predictor(loss: Loss, training: Floats) -> Floats:
    if not loss.has_intercept:
        return loss.evaluate(np.zeros(len(training))).eta
    fit = loss.reweighted(loss.shares * training).evaluate(np.zeros(len(training)))
    return np.asarray(fit.eta + np.asarray(fit.intercept)[..., None])


def _predictor(objective: RowObjective, trained: Objective, point: Solution) -> Floats:
    """(n,) for all rows, from the last solution of a fit to some of them."""
    coef, intercept = unscaled(trained, point[-1:])
    used, coef = point.columns[point.active[-1]], coef[..., point.active[-1]]
    level = objective.family.has_intercept * (intercept + coef @ objective.center[used])
    return np.asarray(objective.predictors(used, coef / objective.multiplier[used], level)[0])


def _folds(
    objective: RowObjective, parts: Sequence[Split], trained: Sequence[Objective],
    solved: Sequence[Solution],
) -> list[Fold]:  # fmt: skip
    found = []
    for split, one, solution in zip(parts, trained, solved, strict=True):
        rows, null = (
            np.flatnonzero(split.held * objective.rows.weights),
            null_predictor(objective.loss, split.training),
        )
        eta = _predictor(objective, one, solution) if solution.coef[-1:].any() else null
        found.append(Fold(rows, split.held[rows], eta[..., rows], null[..., rows]))
    return found


def repeating(
    objective: RowObjective, fold_of: Callable[[Split, RowObjective], Fold], folds: Any, seed: int
) -> HeldOut:
    """`fold_of` repeats the whole fit on a split's training rows. A fold is left out if those are
    too few to tune on, as before the first of some splits in time."""

    def fold(split: Split) -> Fold | InputError:
        try:
            return fold_of(split, training_objective(objective, split))
        except InputError as refusal:
            return refusal

    tried, kind = (
        parallel_map(fold, testing_splits(objective, folds, seed)),
        kind_of(objective, folds),
    )
    if not (found := [one for one in tried if isinstance(one, Fold)]):
        why = "No fold leaves rows enough to repeat the fit. Give `validate` more folds."
        raise InputError(f"{why} ({tried[0]})")
    return HeldOut(objective.family, objective.loss, found, kind, "repeat{} of the whole fit")


def by_repeating(
    objective: RowObjective, again: Callable[[Objective], Solution], folds: Any, seed: int
) -> HeldOut:
    """Each fold's model is the last solution that `again` finds on the other rows."""

    def fold_of(split: Split, trained: RowObjective) -> Fold:
        return _folds(objective, [split], [trained], [again(trained)])[0]

    return repeating(objective, fold_of, folds, seed)


def by_refits(
    objective: RowObjective, procedure: Procedure, lambdas: Floats, folds: Any, seed: int
) -> HeldOut:
    """At the last of `lambdas`. The refits share each pass over X."""
    parts = testing_splits(objective, folds, seed)
    trained = [fold.objective for fold in make_folds(objective, parts, seed)]
    lambdas = lambdas if procedure.penalty.selects else lambdas[-1:]
    solved = procedure.paths(objective, lambdas, trained).extend(len(lambdas))
    found, kind = _folds(objective, parts, trained, solved), kind_of(objective, folds)
    return HeldOut(objective.family, objective.loss, found, kind, AT_LAMBDA)


def _sample(objective: RowObjective, seed: int) -> tuple[Indices, Floats]:
    """About MOST_ROWS rows, with more of a rare class or of rare events; and the chance of each."""
    counted = objective.rows.weights > 0
    sides = [
        counted,
        *(counted & (one > 0) for one in objective.family.sides(objective.loss.y).values()),
    ]
    chances = np.max([side * min(MOST_ROWS / side.sum(), 1) for side in sides], axis=0)
    rows = np.flatnonzero(
        np.random.default_rng([seed, len(counted)]).random(len(counted)) < chances
    )
    return rows, chances[rows]


def _stepped(
    loss: Loss, columns: Floats, fitted: Floats, curvatures: Floats, held: Floats,
    chances: Floats, df: float,
) -> tuple[Floats, float]:  # fmt: skip
    """(K, n) linear predictors without each fold, and the largest leverage.

    Leaving out one observation moves the coefficients by (H + D)^-1 z score / (1 - leverage), and
    `held` has each fold's share of each row. Where the search for `columns` spent more than the
    leverages' sum, the steps are longer in proportion to `df`.
    """
    fit = loss.evaluate(fitted)
    root, kept = inverse_root(loss.hessian(fit, columns) + np.diag(curvatures))
    whitened = root @ columns[kept]
    design, scores = row_terms(loss, fit, whitened)
    if loss.has_intercept:
        total = fit.curvature.sum()
        whitened -= (whitened @ fit.curvature / total)[:, None]
        whitened = np.vstack([whitened, np.full(len(fitted), total**-0.5)])
        design = np.vstack([design, np.sqrt(fit.curvature / total)])
        scores = np.vstack([scores, fit.score / np.sqrt(total)])
    reach = np.einsum("ki,ki->i", design, design)
    leverages = reach * chances / loss.counts.clip(1)
    pulls = (
        (held - (held @ loss.weights)[:, None]) * chances / (1 - leverages.clip(max=MOST_LEVERAGE))
    )
    steps = pulls @ scores.T * max(df / (reach.sum() or 1), 1)
    return fit.eta + fit.intercept - steps @ whitened, float(leverages.max())


def by_newton_steps(
    objective: RowObjective, procedure: Procedure, point: Solution, df: float, seed: int
) -> HeldOut | None:
    """From the fit itself. None if some row is too influential for one step to describe."""
    loss, matrix, counts = objective.loss, objective.unweighted, objective.rows.counts
    is_sampled = np.count_nonzero(loss.weights) > 2 * MOST_ROWS
    if is_sampled:
        rows, chances = _sample(objective, seed)
        counts = counts[rows] / chances
        loss = on_rows(loss, rows, counts)
        matrix = replace(matrix.take(rows), root_weights=np.ones(len(rows)))
        matrix = matrix.standardized(objective.center, objective.multiplier)
        held = np.eye(FOLDS)[:, np.arange(len(rows)) % FOLDS]
    else:
        rows, chances = np.arange(len(counts)), np.ones(len(counts))
        held = np.array([one.held for one in splits(objective, FOLDS, seed)]) / counts.clip(1)
    (places, curvatures), active = (
        next(free_columns(objective, procedure.penalty, point)),
        point.coef[0] != 0,
    )
    fitted = matrix.fitted(point.columns[active], point.coef[:, active])[0]
    columns = matrix.columns(point.columns[places])
    eta, leverage = _stepped(loss, columns, fitted, curvatures, held, chances, df)
    null = _stepped(loss, columns[:0], 0 * fitted, curvatures[:0], held, chances, 0)[0]
    if leverage > MOST_LEVERAGE and not is_sampled:
        return None
    folds = [
        Fold(rows[some], (share * counts)[some], own[some], plain[some])
        for share, own, plain in zip(held, eta if active.any() else null, null, strict=True)
        for some in [np.flatnonzero(share * loss.weights)]
    ]
    kind = f"a sample of {len(rows):,} rows" if is_sampled else ROWS
    return HeldOut(objective.family, objective.loss, folds, kind, f"approximate {AT_LAMBDA}")


def held_out(
    objective: RowObjective, procedure: Procedure, solution: Solution, df: float, tuning: Tuning
) -> HeldOut:
    """For the last of `solution`, with its penalty and lambda held fixed.

    The folds are the user's, if those say which rows belong together. Otherwise they are dealt
    afresh, since the model was chosen for doing well on any that tuned it.
    """
    folds = FOLDS if isinstance(tuning.folds, Integral) else tuning.folds
    point, seed = solution[-1:], tuning.seed + 1
    is_simple = procedure.is_plain and kind_of(objective, folds) == ROWS
    is_simple &= objective.loss.blocks() is None and not (
        solution.separating or objective.has_blocks
    )
    is_simple &= objective.n >= min(ROWS_PER_COLUMN * objective.usable.sum(), ROWS_PER_DF * df)
    if is_simple and (stepped := by_newton_steps(objective, procedure, point, df, seed)):
        return stepped
    found = by_refits(objective, procedure, solution.lambdas, folds, seed)
    if point.coef.any():
        return found
    return replace(found, folds=[replace(one, eta=one.null) for one in found.folds])
