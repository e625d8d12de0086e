"""The ways of scoring. Each turns the paths of some resamples of a problem into `Scores`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, singledispatch

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.errors import ConvergenceWarning, warn
from surefit.families.measures import DEVIANCE, Measure
from surefit.objective.base import Objective, roughly
from surefit.objective.kinds import RowObjective, is_dependent, with_rows
from surefit.penalties import Penalty
from surefit.selection.blocks import selected_counts
from surefit.selection.constants import (
    CHOOSING_DRAWS,
    CHOOSING_STEP,
    DRAW_STRIDE,
    FOLD_BYTES,
    FOLD_STRIDE,
    FOLDS,
    ROUGH_TOLERANCE,
    ROWS_FOR_FEWER_FOLDS,
    SATURATED,
)
from surefit.selection.convexity import is_convex
from surefit.selection.criteria import Criterion, DfCriterion, LeaveOneOut
from surefit.selection.df import formula_df
from surefit.selection.draws import Draws, draw
from surefit.selection.folds import Fold, fold_batches, make_folds
from surefit.selection.leverage import left_out_errors
from surefit.selection.noise import Noise, has_cheap_spectrum, is_cheap, noise_of
from surefit.selection.outliers import wild_rows
from surefit.selection.scores import Scores, mean_and_se, sampling_se
from surefit.selection.tuning import Tuning
from surefit.solvers.paths import has_converged, is_spectral
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    objective: Objective
    criterion: Criterion

    @property
    def resamples(self) -> list[Objective]:
        """The problems whose paths it needs."""
        return [self.objective]

    @property
    def stride(self) -> int:
        """It scores one in so many lambdas of the default grid."""
        return self.resamples[0].options.stride

    @abstractmethod
    def method(self, penalty: Penalty) -> str:
        """How its scores are made, for the user."""

    @abstractmethod
    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores: ...

    def score_unsolved(self, penalty: Penalty, lambdas: Floats) -> Scores | None:
        """The scores, if they can be had without solving the resamples."""
        return None

    def _converged(self, penalty: Penalty, solutions: list[Solution], kind: str = "") -> Flags:
        resamples = self.resamples
        if kind and is_spectral(self.objective, penalty):  # they are as exact as rounding allows
            resamples = [roughly(one, ROUGH_TOLERANCE) for one in resamples]
        pairs = zip(resamples, solutions, strict=True)
        flags = np.array([has_converged(resample, penalty, one) for resample, one in pairs])
        for k in np.flatnonzero(~flags.all(axis=1)) if kind else ():
            warn(
                f"{kind} {k + 1} of {len(flags)} did not converge for {penalty} at lambda = "
                f"{solutions[k].lambdas[flags[k].argmin()]:.4g}. Such points are not chosen.",
                ConvergenceWarning,
            )
        return np.asarray(flags.all(axis=0))


@dataclass(frozen=True, eq=False)
class ByFormula(Estimator):
    criterion: DfCriterion
    noise: Noise

    def method(self, penalty: Penalty) -> str:
        return "closed form"

    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores:
        objective, (solution,), variance = self.objective, solutions, self.noise.variance
        df = formula_df(objective, penalty, solution)
        sizes = np.minimum(selected_counts(objective, solution), df)
        values = self.criterion.score(objective, variance, solution.errors, df, sizes)
        se = sampling_se(objective, variance, values)
        return Scores(
            values, se, df, 0 * df, self._converged(penalty, solutions), values[None], values
        )


@dataclass(frozen=True, eq=False)
class ByPerturbation(Estimator):
    criterion: DfCriterion
    draws: Draws

    @property
    def resamples(self) -> list[Objective]:
        return self.draws.resamples

    def method(self, penalty: Penalty) -> str:
        return "perturbation"

    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores:
        sizes = np.mean([selected_counts(self.objective, one) for one in solutions], axis=0)
        return self._scores(
            *self.draws.read(solutions), sizes, self._converged(penalty, solutions, "Draw")
        )

    def score_unsolved(self, penalty: Penalty, lambdas: Floats) -> Scores | None:
        if not is_spectral(self.objective, penalty) or not self.objective.options.factors.any():
            return None
        sizes = np.full(len(lambdas), float(self.objective.p))
        return self._scores(*self.draws.read_ridge(lambdas), sizes, np.ones(len(lambdas), bool))

    def _scores(self, errors: Floats, dfs: Floats, sizes: Floats, converged: Flags) -> Scores:
        objective, variance = self.objective, self.draws.variance
        df = np.maximum(dfs.mean(axis=0), 0)
        sizes = np.minimum(sizes, df)
        values = self.criterion.score(objective, variance, errors.mean(axis=0), df, sizes)
        parts = self.criterion.score(objective, variance, errors, dfs, sizes)
        return Scores(
            values,
            sampling_se(objective, variance, values),
            df,
            mean_and_se(dfs)[1],
            converged,
            parts,
            values,
        )


def _mean_of_folds(objective: Objective, parts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """And its standard error."""
    values = np.average(parts, axis=0, weights=weights)
    size = values.clip(1e-300)
    spread = np.average((parts / size - 1) ** 2, axis=0, weights=weights) * (values > 0)
    # Repeated splits reuse the same rows, and add no certainty.
    whole = objective.n * objective.mean_weight
    independent = min(len(parts), round(whole / weights.mean()))
    return values, size * np.sqrt(spread / max(independent - 1, 1))


@dataclass(frozen=True, eq=False)
class ByFolds(Estimator):
    folds: Sequence[Fold]
    measure: Measure = DEVIANCE

    @property
    def resamples(self) -> list[Objective]:
        return [fold.objective for fold in self.folds]

    def method(self, penalty: Penalty) -> str:
        return "refits" if isinstance(self.criterion, LeaveOneOut) else f"{len(self.folds)} folds"

    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores:
        pairs = list(zip(self.folds, solutions, strict=True))
        weights = np.array([fold.weight for fold in self.folds])
        both = np.array([fold.scores(one, self.measure) for fold, one in pairs])
        errors, parts = np.average(both[:, 0], axis=0, weights=weights), both[:, 1]
        values, se = _mean_of_folds(self.objective, parts, weights)
        if len(parts) == 1 and self.measure is DEVIANCE:
            se = self.folds[0].row_errors(solutions[0])
        # With a share of ridge a count overstates df: it shows growth, but never saturation.
        most = SATURATED * self.objective.n / 2 * penalty.selects if penalty.has_ridge else np.inf
        counts = np.minimum([selected_counts(self.objective, one) for one in solutions], most)
        known = np.array([one.df for one in solutions])
        df = np.where(np.isnan(known), counts, known).mean(axis=0)
        return Scores(
            values,
            se,
            df + self.objective.intercept_df,
            np.nan * df,
            self._converged(penalty, solutions, "Fold"),
            parts,
            errors,
        )


@dataclass(frozen=True, eq=False)
class InBatches(Estimator):
    """Folds that do not fit in memory together. Each batch is made, scanned and let go."""

    batches: Sequence[Callable[[], ByFolds]]
    pace: int
    counts: list[int] = field(default_factory=list)  # of the folds in each, once they are made

    @property
    def stride(self) -> int:
        return self.pace

    def method(self, penalty: Penalty) -> str:
        return "refits" if isinstance(self.criterion, LeaveOneOut) else f"{sum(self.counts)} folds"

    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores:
        raise TypeError("Its batches are scored one by one, and merged.")

    def merged(self, scored: list[Scores], weights: list[Floats]) -> Scores:
        """From each batch's scores, and the weights of its folds."""
        self.counts[:] = map(len, weights)
        scored = [one.at(slice(min(len(one.values) for one in scored))) for one in scored]
        parts, totals = np.vstack([one.parts for one in scored]), [one.sum() for one in weights]
        df = np.average([one.df for one in scored], axis=0, weights=self.counts)
        return Scores(
            *_mean_of_folds(self.objective, parts, np.concatenate(weights)),
            df,
            np.nan * df,
            np.all([one.converged for one in scored], axis=0),
            parts,
            np.average([one.errors for one in scored], axis=0, weights=totals),
        )


@dataclass(frozen=True, eq=False)
class ByLeverage(Estimator):
    objective: RowObjective

    def method(self, penalty: Penalty) -> str:
        return "exact" if is_spectral(self.objective, penalty) else "approximate"

    def score(self, penalty: Penalty, solutions: list[Solution]) -> Scores:
        values, se = mean_and_se(left_out_errors(self.objective, penalty, solutions[0]).T)
        df = formula_df(self.objective, penalty, solutions[0])
        return Scores(
            values, se, df, 0 * df, self._converged(penalty, solutions), values[None], values
        )


def has_formula(objective: Objective, procedure: Procedure, least_lambda: float) -> bool:
    """Whether closed forms are right, down to that lambda, and within reach."""
    penalty = procedure.penalty
    if not (procedure.is_plain and is_convex(objective, penalty, least_lambda)):
        return False
    return penalty.is_linear or has_cheap_spectrum(objective) or is_spectral(objective, penalty)


def estimator_for(
    objective: Objective, procedures: Sequence[Procedure], tuning: Tuning
) -> Estimator:
    """One method for all the procedures: a closed form only if it is right for every one."""
    is_smooth = all(has_formula(objective, procedure, 0.0) for procedure in procedures)
    return _estimator(tuning.criterion, objective, is_smooth, tuning)


@singledispatch
def _estimator(
    criterion: Criterion, objective: Objective, is_smooth: bool, tuning: Tuning
) -> Estimator:
    is_rough = tuning.is_rough and not is_cheap(objective)
    count = FOLDS // 2 if is_rough and objective.n >= ROWS_FOR_FEWER_FOLDS else tuning.folds
    kept = wild_rows(objective) if tuning.is_default else None

    def of_batch(make: Callable[[], list[Fold]]) -> ByFolds:
        folds = make()
        if is_rough:
            rough = (roughly(one.objective, ROUGH_TOLERANCE, FOLD_STRIDE) for one in folds)
            folds = [replace(one, objective=own) for one, own in zip(folds, rough, strict=True)]
        return ByFolds(objective, criterion, folds, objective.family.measure(tuning.measure))

    batches = fold_batches(objective, count, tuning.seed, kept, FOLD_BYTES)
    if len(batches) == 1:
        return of_batch(batches[0])
    lazy = [partial(of_batch, one) for one in batches]
    return InBatches(objective, criterion, lazy, FOLD_STRIDE if is_rough else 1)


@_estimator.register
def _(criterion: LeaveOneOut, objective: Objective, is_smooth: bool, tuning: Tuning) -> Estimator:
    objective = with_rows(objective, "Leave-one-out", "Use SURE.")
    if is_smooth and objective.rows.clusters is None and not objective.has_blocks:
        return ByLeverage(objective, criterion)
    count = max(np.count_nonzero(objective.rows.weights), 2)
    return ByFolds(objective, criterion, make_folds(objective, count, tuning.seed))


@_estimator.register
def _(criterion: DfCriterion, objective: Objective, is_smooth: bool, tuning: Tuning) -> Estimator:
    noise = noise_of(objective, tuning.noise_variance)
    if is_smooth and not is_dependent(objective):
        return ByFormula(objective, criterion, noise)
    draws = draw(objective, noise.variance, CHOOSING_STEP, CHOOSING_DRAWS, [tuning.seed, 0])
    if tuning.is_rough:
        draws = replace(
            draws, resamples=[roughly(one, ROUGH_TOLERANCE, DRAW_STRIDE) for one in draws.resamples]
        )
    return ByPerturbation(objective, criterion, draws)
