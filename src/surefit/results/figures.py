"""What is said of a fit beyond its coefficients: worked out when first asked for, and saved."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefit.additive.search import gain_from_curves
from surefit.arrays import Floats, MaybeUndefined
from surefit.errors import InputError
from surefit.families import GLM, Gaussian
from surefit.inference.hazards import drift
from surefit.inference.mfdr import MarginalFdr, marginal_fdr
from surefit.inference.stability import selects
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective, with_rows, with_structure
from surefit.penalties import SavedPenalty
from surefit.performance.estimates import Performance, from_training_error, performance_of
from surefit.performance.held_out import LATER, HeldOut, by_refits, by_repeating, held_out
from surefit.performance.spread import Spread, spread_of
from surefit.results.evidence import Evidence, quick_evidence
from surefit.selection.tuning import Tuning
from surefit.solvers.grid import route
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution
from surefit.threads import serial_blas

MOST_DRIFTS = 20  # of the largest effects are checked for proportional hazards
BY_PREDICTOR = {"evidence", "rival", "drifts", "curves_gain"}  # which can take longer than the fit
STAMP = 32  # rows and columns of X that show whether it has been overwritten


@dataclass(frozen=True)
class Rival:
    """The best model that selects, beside one that keeps every predictor."""

    penalty: SavedPenalty
    lam: float
    size: int
    value: float  # of the first measure of performance


@dataclass(frozen=True, eq=False)
class Figures:
    """As they are saved. `Assessment` has the same attributes."""

    performance: Performance | None = None
    spread: Spread | None = None
    spreads: tuple[Spread, ...] = ()  # in its place, one for each of several responses
    evidence: Evidence | None = None
    rival: Rival | None = None
    drifts: dict[int, float] = field(default_factory=dict)  # p-values, by position
    log_likelihood: MaybeUndefined = np.nan
    mfdr: float | None = None
    mfdr_is_trusted: bool = True
    curves_gain: float | None = None  # the share of the error that curves would clearly save


def stamp_of(objective: Objective) -> bytes:
    if not isinstance(objective, RowObjective):
        return b""
    n, p = objective.rows.matrix.shape
    corner = objective.rows.matrix.take(np.arange(0, n, n // STAMP + 1))
    return corner.columns(np.arange(0, p, p // STAMP + 1)).tobytes()


@dataclass(frozen=True, eq=False)
class Assessment:
    """The figures of a fit whose data are at hand. One that cannot be had is None or NaN."""

    objective: Objective
    procedure: Procedure
    solution: Solution  # the path down to the fit
    coef: Floats
    df: float
    tuning: Tuning
    stamp: bytes
    again: Callable[[Objective], Solution] | None = None  # how lambda was chosen, if it was
    sparse: tuple[Procedure, float] | None = None  # the best candidate that selects
    is_order_guessed: bool = False  # then it shapes the figures, and no choice
    is_order_doubted: bool = False  # and then only a note, since the rows may not be in time

    def rows(self, purpose: str) -> RowObjective:
        """The objective, or an error that says that `purpose` needs the rows as they were."""
        if stamp_of(self.objective) != self.stamp:
            raise InputError(
                f"{purpose} needs the rows, and X has changed since the fit. Fit again."
            )
        return with_rows(self.objective, purpose)

    def tested(self, purpose: str) -> RowObjective:
        """The same, with the structure that rows are held out by."""
        objective = self.rows(purpose)
        return with_structure(objective, order=None) if self.is_order_doubted else objective

    def saved(self, brief: bool) -> Figures:
        names = {one.name for one in fields(Figures)} - (BY_PREDICTOR if brief else set())
        return Figures(**{name: getattr(self, name) for name in names})

    @cached_property
    def effects(self) -> Floats:
        """(p,) of one standard deviation."""
        objective = self.objective
        return (
            self.coef * np.sqrt(objective.diagonal) / np.where(self.coef, objective.multiplier, 1)
        )

    def predictor(self, purpose: str) -> Floats:
        """(n,) the linear predictor of the training rows, with offset and intercept."""
        point = self.solution[-1:]
        active = point.active[0]
        used = point.columns[active], point.coef[..., active], point.levels
        return np.asarray(self.rows(purpose).predictors(*used)[0])

    def holding_out(self, objective: RowObjective) -> HeldOut:
        """On its own rows, which may have been given another structure."""
        return held_out(objective, self.procedure, self.solution, self.df, self.tuning)

    @cached_property
    @serial_blas()
    def held_out(self) -> HeldOut:
        return self.holding_out(self.tested("Holding rows out"))

    def repeated(self, folds: Any, seed: int) -> HeldOut:
        """From repeats of the whole fit."""
        objective = self.tested("Validation")
        if self.again is None:
            return by_refits(objective, self.procedure, self.solution.lambdas, folds, seed)
        return by_repeating(objective, self.again, folds, seed)

    @cached_property
    @serial_blas()
    def curves_gain(self) -> float | None:
        if self.objective.options.groups is not None:
            return None
        with suppress(InputError):
            return gain_from_curves(*self._for_curves(), self.tuning.seed)
        return None

    def _for_curves(self) -> tuple[RowObjective, Solution]:
        """The rows to try curves on, and the linear fit there."""
        objective = self.rows("It")
        given = with_structure(objective, order=None) if self.is_order_guessed else objective
        return given, self.solution

    def _interleaved(self) -> float | None:
        if self.held_out.kind != LATER:
            return None
        unordered = with_structure(self.rows("It"), order=None)
        held = self.holding_out(unordered)
        return next(iter(performance_of(held).values()), None)

    def _later(self) -> float | None:
        with suppress(InputError):
            if self.is_order_doubted:
                return next(iter(performance_of(self.holding_out(self.rows("It"))).values()), None)
        return None

    @cached_property
    @serial_blas()
    def performance(self) -> Performance:
        objective = self.objective
        try:
            return replace(
                performance_of(self.held_out), interleaved=self._interleaved(), later=self._later()
            )
        except InputError as refusal:
            if not objective.is_squared_error:
                return Performance(method=f"It cannot be estimated. {refusal}")
        error = max(float(self.solution.errors[-1]), 0.0)
        count = objective.family.n_outputs  # the figures are pooled over the responses
        return from_training_error(
            error / count, objective.null_error / count, self.df / count, objective.n
        )

    @cached_property
    @serial_blas()
    def spread(self) -> Spread | None:
        family = self.objective.family
        with suppress(InputError):
            if isinstance(family, GLM) and not family.n_classes:
                return spread_of(self.rows("It"), family, self.held_out, self.effects)
        return None

    @cached_property
    @serial_blas()
    def spreads(self) -> tuple[Spread, ...]:
        if self.objective.family.n_outputs == 1 or not self.objective.is_squared_error:
            return ()
        with suppress(InputError):
            objective, held, found = self.rows("It"), self.held_out, []
            for k, y in enumerate(objective.loss.responses()):
                folds = [replace(one, eta=one.eta[k], null=one.null[k]) for one in held.folds]
                own = with_structure(objective, y=y), Gaussian(), replace(held, folds=folds)
                found.append(spread_of(*own, self.effects[k]))
            return tuple(found)
        return ()

    @cached_property
    def evidence(self) -> Evidence | None:
        if not self.coef.any() or self.coef.ndim > 1:
            return None
        with suppress(InputError):
            objective = self.rows("It") if self.stamp else self.objective
            lam = float(self.solution.lambdas[-1])
            return quick_evidence(objective, self.coef, self.effects, lam, self.df)
        return None

    @cached_property
    @serial_blas()
    def rival(self) -> Rival | None:
        if self.sparse is None or self.procedure.penalty.selects:
            return None
        procedure, lam = self.sparse
        with suppress(InputError, StopIteration):
            objective = self.tested("It")
            solution = procedure.solve(
                objective, route(objective, procedure.penalty, np.array([lam]))
            )
            size = int(solution.sizes[-1])
            found = performance_of(held_out(objective, procedure, solution, size + 1, self.tuning))
            return Rival(procedure.penalty, lam, size, next(iter(found.values())))
        return None

    @cached_property
    def drifts(self) -> dict[int, float]:
        largest = np.argsort(-np.abs(self.effects))[: min(MOST_DRIFTS, np.count_nonzero(self.coef))]
        with suppress(InputError):
            if "hazards" in self.objective.family.plots and len(largest):
                found = drift(self.rows("It"), self.predictor("It"), largest).p_values
                return dict(zip(largest.tolist(), found.tolist(), strict=True))
        return {}

    @cached_property
    def log_likelihood(self) -> float:
        with suppress(InputError):
            objective = self.rows("It")
            total = float(objective.rows.weights.sum())
            return objective.family.log_likelihood(objective.loss, self.predictor("It"), total)
        return np.nan

    @cached_property
    def _chance(self) -> MarginalFdr | None:
        objective, penalty = self.objective, self.procedure.penalty
        with suppress(InputError):
            if selects(objective, penalty, float(self.solution.lambdas[-1])):
                objective = objective if objective.family.is_quadratic else self.rows("It")
                return marginal_fdr(objective, penalty, self.solution)
        return None

    @property
    def mfdr(self) -> float | None:
        return None if self._chance is None else float(self._chance.rate[-1])

    @property
    def mfdr_is_trusted(self) -> bool:
        return self._chance is None or self._chance.is_trusted(len(self.solution) - 1)
