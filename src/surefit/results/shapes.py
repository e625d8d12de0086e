"""From a linear fit to one with curves and pairs."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from surefit.additive.search import FOLDS, Found, as_sum, fold_of, search
from surefit.additive.stages import Request, cells_in, predictor
from surefit.additive.tables import Sum, evaluated
from surefit.arrays import Floats
from surefit.design.extent import Extent
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective, with_rows, with_structure
from surefit.performance.held_out import Fold, HeldOut, repeating
from surefit.results.figures import Assessment
from surefit.results.fit import Fit, Shapes, smeared
from surefit.results.terms import term_sizes
from surefit.selection.choice import Choice
from surefit.selection.splits import Split
from surefit.selection.tuning import Tuning

PURPOSE = "A search for curves"


def _folds(tuning: Tuning) -> Any:
    return FOLDS if isinstance(tuning.folds, Integral) else tuning.folds


def _search(choice: Choice, request: Request, tuning: Tuning) -> Found:
    objective = with_rows(choice.objective, PURPOSE)
    if choice.is_order_guessed:  # the rows may just be sorted
        objective = with_structure(objective, order=None)
    solution, seed = choice.solution[: choice.index + 1], tuning.seed + 1
    df = float(solution.sizes[-1] if np.isnan(solution.df[-1]) else solution.df[-1])
    return search(objective, request, choice.procedure, solution, df, _folds(tuning), seed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Searched(Assessment):
    """Of a linear fit that did as well as curves."""

    request: Request
    choose: Callable[[Objective], Choice]  # the linear fit, on other rows
    curves_gain = None

    def repeated(self, folds: Any, seed: int) -> HeldOut:
        objective = self.tested("Validation")

        def fold(split: Split, trained: RowObjective) -> Fold:
            choice = self.choose(trained)
            model = _search(choice, self.request, self.tuning).model
            linear = as_sum(choice.objective, choice.solution[: choice.index + 1])
            found = fold_of(objective, split, [model or linear])
            return replace(found, eta=found.eta[0])

        return repeating(objective, fold, folds, seed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shaped(Searched):
    """Of a fit with curves or pairs. `solution` is still the linear fit's."""

    model: Sum
    held: HeldOut  # from the search
    evidence = rival = _chance = None

    @cached_property
    def effects(self) -> Floats:
        sizes = np.abs(super().effects)
        for table in self.model.tables:
            sizes[..., [j for axis in table.axes for j in axis.columns]] += table.size
        return sizes

    def predictor(self, purpose: str) -> Floats:
        rows = self.rows(purpose).rows
        return predictor(rows.matrix, self.model) + rows.offset

    def holding_out(self, objective: RowObjective) -> HeldOut:
        if objective.rows.order is None or not self.is_order_guessed:
            return self.held
        given = self.procedure, self.solution, self.df, _folds(self.tuning), self.tuning.seed + 1
        return search(objective, self.request, *given).held


def centred(objective: RowObjective, model: Sum) -> Sum:
    """Each table has mean 0 over the rows, and knows its size."""
    weights, tables, intercept = objective.loss.weights, [], model.intercept
    cells = cells_in(objective.rows.matrix)
    for table, values in zip(model.tables, evaluated(model.tables, cells), strict=True):
        mean = values @ weights
        intercept = intercept + mean
        if size := float(np.sqrt(np.sum((values - mean[..., None]) ** 2 @ weights))):
            tables.append(replace(table, values=table.values - mean[..., None], size=size))
    intercept = intercept * objective.family.has_intercept
    return Sum(
        intercept if np.ndim(intercept) else float(intercept), model.coef, tuple(tables), model.df
    )


def with_shapes(linear: Fit, choice: Choice, request: Request) -> Fit:
    """The linear fit, or a better one with the shapes that `request` allows."""
    own = linear.assessed(PURPOSE)
    objective, found = own.rows(PURPOSE), _search(choice, request, own.tuning)
    shapes = Shapes(tuple(found.errors.tolist()), tuple(found.weights.tolist()))
    kept: Any = {one.name: getattr(own, one.name) for one in fields(own)}
    kept |= {"request": request, "choose": choice.again}
    if found.model is None:
        return replace(linear, shapes=shapes, assessment=Searched(**kept))
    model, family, held = centred(objective, found.model), objective.family, found.held
    df, used = model.df + objective.intercept_df, model.coef != 0
    used[..., [j for table in model.tables for axis in table.axes for j in axis.columns]] = True
    assessment = Shaped(**kept | {"coef": model.coef.copy(), "df": df}, model=model, held=held)
    eta = assessment.predictor(PURPOSE)
    error, n = objective.loss.mean_deviance(eta), objective.n
    errors = [held.loss(fold).mean_deviance(fold.eta) for fold in held.folds]
    noise = error * objective.mean_weight * n / max(n * family.n_outputs - df, 1)
    shaped = replace(
        linear, coef=model.coef, intercept=model.intercept, tables=model.tables, shapes=shapes,
        baselines=() if family.has_intercept else objective.loss.baselines(eta),
        term_sizes=term_sizes(objective, model.coef, linear.source),
        extent=Extent.of(objective, used * 1.0), training_error=error,
        df=df, df_se=0.0, df_method="trace", risk=float(np.mean(errors)),
        risk_se=float(np.std(errors) / np.sqrt(max(len(errors) - 1, 1))), risk_criterion="cv",
        noise_variance=noise if objective.is_squared_error else linear.noise_variance,
        noise_method="residuals" if objective.is_squared_error else linear.noise_method,
        measure="deviance", criterion="cv", reason="", curve=None, comparison=(), stop_reason="",
        path=None, assessment=assessment,
    )  # fmt: skip
    return smeared(shaped, objective)
