"""The average of lines, curves and pairs that does best on held-out rows.

Each fold repeats all that looks at y: the screening, the variances and the choice of pairs.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from surefit.additive.stages import Request, predictor, stages
from surefit.additive.tables import Sum, average
from surefit.arrays import Floats
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective, canonical_order
from surefit.performance.held_out import Fold, HeldOut, kind_of, null_predictor, testing_splits
from surefit.selection.folds import make_folds
from surefit.selection.splits import Split, splits
from surefit.solvers.paths import unscaled
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution

FOLDS = 5
STEPS = 8  # the weights of an average are multiples of one over this
# A richer model is taken if its gain is this many standard errors, or this share of the error: a
# few rows can make a large gain look unsure. Asking for a whole standard error costs 0.5% on the
# real tables.
CLEAR, LARGE = 0.5, 0.03
# And its bends and pairs must have this chi-square between them: on few rows, a gain is often luck.
# At 4, linear data of 300 x 10 get a shape in 13% of draws, and at 12 in 7%.
DISTINCT = 12.0
# For the check behind a linear fit's hint, which is given for a gain of so many standard errors and
# such a share of the error.
QUICK_FOLDS, QUICK_ROWS, SURE_GAIN, WORTH_SAYING = 4, 2000, 2.0, 0.05
QUICK_COLUMNS = 300  # with more, the check would not be quick
QUICK_SHAPES = 8  # the most promising predictors, which hold nearly all of a gain


@dataclass(frozen=True, eq=False)
class Found:
    model: Sum | None  # None if the linear fit is as good
    weights: Floats  # of the lines, the curves and the pairs
    errors: Floats  # held-out mean deviance: of the linear fit, the curves, and the pairs
    held: HeldOut  # for each fold, the weights too are chosen without it


def as_sum(objective: Objective, solution: Solution, df: float = 0.0) -> Sum:
    """The last solution of a path."""
    values, intercept = unscaled(objective, solution[-1:])
    coef = np.zeros((*values.shape[1:-1], objective.p))
    coef[..., solution.columns] = values[0]
    return Sum(intercept[0], coef, (), df)


def fold_of(objective: RowObjective, split: Split, models: list[Sum]) -> Fold:
    """Its `eta` has a row for each model, which were fitted to the split's training rows."""
    own = objective.rows
    rows = np.flatnonzero(split.held * own.weights)
    matrix = own.matrix.take(rows)
    eta = np.array([predictor(matrix, one) for one in models]) + own.offset[rows]
    if not objective.family.has_intercept:  # the folds' predictors must share an origin
        trained = np.flatnonzero(split.training)
        matrix, shares = own.matrix.take(trained), split.training[trained] / split.training.sum()
        eta -= np.array([[shares @ predictor(matrix, one)] for one in models])
    return Fold(
        rows, split.held[rows], eta, null_predictor(objective.loss, split.training)[..., rows]
    )


def _mixtures(count: int) -> Floats:
    """Weights for the linear fit and `count` stages. First is the linear fit alone."""
    grid = [(0, *one) for one in product(range(STEPS + 1), repeat=count) if sum(one) == STEPS]
    return np.vstack([np.eye(1, count + 1), np.array(grid) / STEPS])


def _gain(before: Floats, after: Floats, sizes: Floats) -> tuple[float, float]:
    """In the total of some groups' losses, and its standard error."""
    gain = float(np.sum(before - after))
    return gain, float(np.linalg.norm(before - after - gain * sizes / sizes.sum()))


def _chosen(mixtures: Floats, losses: Floats, sizes: Floats) -> int:
    """From (mixtures, groups) total losses of independent groups of rows, of those weights."""
    best, totals = 0, np.nan_to_num(losses.sum(axis=1), nan=np.inf)
    for stage in range(2, mixtures.shape[1]):
        able = np.flatnonzero((mixtures[:, stage] > 0) & ~mixtures[:, stage + 1 :].any(axis=1))
        rival = int(able[totals[able].argmin()])
        gain, se = _gain(losses[best], losses[rival], sizes)
        if gain > min(CLEAR * se, LARGE * totals[best]):
            best = rival
    return best


def _losses(
    objective: RowObjective, held: HeldOut, mixtures: Floats
) -> list[tuple[Floats, Floats]]:
    """For each fold, what `_chosen` takes."""
    groups, found = objective.rows.dependent_groups(), list[tuple[Any, Any]]()
    for fold in held.folds:
        loss, weights = held.loss(fold), held.whole.shares[fold.rows] * fold.counts
        labels = np.unique(fold.rows if groups is None else groups[fold.rows], return_inverse=True)[
            1
        ]
        losses = [
            np.bincount(labels, weights * loss.left_out_deviances(np.tensordot(one, fold.eta, 1)))
            for one in mixtures
        ]
        found.append((np.array(losses), np.bincount(labels, weights)))
    return found


def search(
    objective: RowObjective, request: Request, procedure: Procedure, solution: Solution, df: float,
    folds: Any, seed: int,
) -> Found:  # fmt: skip
    """The linear fit is the last of `solution`, and each fold refits it at that lambda."""
    parts = testing_splits(objective, folds, seed)
    trained = [fold.objective for fold in make_folds(objective, parts, seed)]
    lambdas = solution.lambdas if procedure.penalty.selects else solution.lambdas[-1:]
    solved = procedure.paths(objective, lambdas, trained).extend(len(lambdas))
    tried = [
        fold_of(objective, split, [linear, *stages(objective, request, split.training, linear)])
        for split, linear in zip(parts, map(as_sum, trained, solved), strict=True)
    ]
    how = "repeat{} of the search for shapes"
    held = HeldOut(objective.family, objective.loss, tried, kind_of(objective, folds), how)
    mixtures = _mixtures(2 + request.has_pairs)
    by_fold = _losses(objective, held, mixtures)

    def weights_without(left: int | None) -> Floats:
        others = [one for k, one in enumerate(by_fold) if k != left] or by_fold
        return np.asarray(mixtures[_chosen(mixtures, *map(np.hstack, zip(*others, strict=True)))])

    weights, alone = weights_without(None), [0, *range(2, mixtures.shape[1])]
    errors = np.average(
        [[held.loss(one).mean_deviance(one.eta[k]) for k in alone] for one in tried],
        axis=0, weights=[sizes.sum() for _, sizes in by_fold],
    )  # fmt: skip
    honest = [
        replace(one, eta=np.tensordot(weights_without(k), one.eta, 1))
        for k, one in enumerate(tried)
    ]
    found = Found(None, weights[1:], errors, replace(held, folds=honest))
    if weights[0]:
        return found
    request = replace(request, has_pairs=bool(weights[3:].any()))
    fitted = stages(objective, request, objective.rows.counts, as_sum(objective, solution, df))
    model = average(fitted, weights[1 : len(fitted) + 1])
    return (
        replace(found, model=model)
        if model.signal > DISTINCT
        else replace(found, weights=0 * found.weights)
    )


def gain_from_curves(objective: RowObjective, solution: Solution, seed: int) -> float | None:
    """The share of the linear fit's error that curves would clearly save, if any, on a sample.

    The linear fit has seen the rows that the curves are tested on, so the figure errs low.
    """
    is_free = objective.options.fit_intercept and not objective.is_bounded
    if not (
        is_free and objective.p <= min(objective.n, QUICK_COLUMNS / objective.family.n_outputs)
    ):
        return None
    linear, request = as_sum(objective, solution), Request(has_pairs=False, most=QUICK_SHAPES)
    own, parts = objective.rows, testing_splits(objective, QUICK_FOLDS, seed)
    is_sampled = np.zeros(len(own.y))
    is_sampled[np.random.default_rng(seed).permutation(canonical_order(objective))[:QUICK_ROWS]] = 1
    parts = splits(objective, [Split(*(np.array(one) * is_sampled)) for one in parts], seed)
    tried = [
        fold_of(objective, one, [linear, stages(objective, request, one.training, linear)[1]])
        for one in parts
    ]
    held = HeldOut(objective.family, objective.loss, tried, "", "")
    by_fold = _losses(objective, held, np.eye(2))
    losses, sizes = map(np.hstack, zip(*by_fold, strict=True))
    gain, se = _gain(losses[0], losses[1], sizes)
    total = sum(
        held.loss(one).mean_deviance(one.eta[0]) * part[1].sum()
        for one, part in zip(tried, by_fold, strict=True)
    )
    return float(gain / total) if gain > max(SURE_GAIN * se, WORTH_SAYING * total) else None
