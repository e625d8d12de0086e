"""The figures of a fit whose rows are elsewhere. Those that need rows are from a sample of them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families import GLM
from surefit.inference.mfdr import MarginalFdr, marginal_fdr
from surefit.inference.stability import selects
from surefit.objective.kinds import RowObjective
from surefit.objective.partitioned import PartitionedObjective, log_likelihood
from surefit.performance.held_out import AT_LAMBDA, Fold, HeldOut
from surefit.performance.spread import Spread, spread_of
from surefit.results.figures import Assessment
from surefit.selection.constants import FOLDS
from surefit.solvers.paths import unscaled
from surefit.solvers.solution import Solution
from surefit.threads import serial_blas


@dataclass(frozen=True, eq=False)
class Sampled(Assessment):
    objective: PartitionedObjective

    def _on_sample(self, point: Solution) -> Solution:
        """The same fit, as the sample's own objective is standardized."""
        sample, (coef, intercept) = self.objective.sample, unscaled(self.objective, point)
        multiplier, center = sample.multiplier[point.columns], sample.center[point.columns]
        return replace(
            point, coef=coef * (multiplier > 0) / np.where(multiplier > 0, multiplier, 1),
            levels=intercept + coef @ center,
        )  # fmt: skip

    def _held(self, place: Floats, df: float, parts: list[Indices]) -> list[Floats]:
        """The linear predictors of parts of the sample, each after one Newton step to the fit
        without it: on the active columns, and scaled to the df that the fit has spent."""
        whole, sample, r = self.objective, self.objective.sample, self.objective.passes.rank
        coef, levels = whole.by_output(place[None])
        point = replace(self.solution[-1:], columns=np.arange(whole.p), coef=coef, levels=levels)
        point = self._on_sample(point)
        eta = sample.predictors(point.columns, point.coef, point.levels)[0]
        loss = replace(sample.loss, has_intercept=False)
        scores = loss.evaluate(eta - loss.offset).score * whole.chances / loss.counts.clip(1)
        pulls = np.atleast_2d(scores).T @ whole.contrasts
        active = np.flatnonzero(place[:-r].reshape(-1, r).any(axis=1))
        used = np.append(active, whole.p)[: len(active) + bool(whole.intercept_df)]
        flat = (r * used[:, None] + np.arange(r)).ravel()
        hessian = whole.passes.hessian_near(place)[np.ix_(flat, flat)]
        inverse = np.linalg.pinv(hessian, 1e-11, hermitian=True) * df / max(len(flat), 1)
        found = []
        for rows in parts:
            matrix = replace(sample.rows.matrix.take(rows), root_weights=np.ones(len(rows)))
            values = matrix.standardized(whole.center, whole.multiplier).columns(active)
            values = np.vstack([values, np.ones(len(rows))])[: len(used)]
            step = (inverse @ (values @ pulls[rows]).ravel()).reshape(len(used), r)
            change = whole.contrasts @ step.T @ values
            found.append(eta[..., rows] - (change if eta.ndim > 1 else change[0]))
        return found

    @cached_property
    @serial_blas()
    def held_out(self) -> HeldOut:
        whole, sample, point = self.objective, self.objective.sample, self.solution[-1:]
        slopes, counts = whole.slopes(point.columns, point.coef)[0], sample.rows.counts
        place = np.append(slopes, np.atleast_1d(point.levels[0]) @ whole.contrasts)
        dealt = np.random.default_rng(self.tuning.seed).permutation(len(counts))
        parts = [np.sort(dealt[k::FOLDS]) for k in range(min(FOLDS, len(dealt)))]
        null = self._held(whole.null.place, whole.intercept_df, parts)
        eta = self._held(place, self.df, parts) if slopes.any() else null
        folds = [
            Fold(rows, counts[rows], *own) for rows, *own in zip(parts, eta, null, strict=True)
        ]
        kind = f"a sample of {len(counts):,} rows"
        return HeldOut(whole.family, sample.loss, folds, kind, f"approximate {AT_LAMBDA}")

    @cached_property
    @serial_blas()
    def spread(self) -> Spread | None:
        family, sample, chances = (
            self.objective.family,
            self.objective.sample,
            self.objective.chances,
        )
        if not isinstance(family, GLM) or family.n_classes:
            return None
        with suppress(InputError):
            # Here a weight is a precision, so the rows that each stands for go into its count.
            rows, held = replace(sample.rows, weights=sample.rows.weights * chances), self.held_out
            relative = np.median(chances) / chances
            folds = [replace(one, counts=one.counts * relative[one.rows]) for one in held.folds]
            held = replace(held, folds=folds)
            return spread_of(replace(sample, rows=rows), family, held, self.effects)
        return None

    def _for_curves(self) -> tuple[RowObjective, Solution]:
        return self.objective.sample, self._on_sample(self.solution[-1:])

    @cached_property
    def log_likelihood(self) -> float:
        whole, error = self.objective, float(self.solution.errors[-1])
        return log_likelihood(whole.family, whole.pilot, error, whole.n * whole.mean_weight)

    @cached_property
    def _chance(self) -> MarginalFdr | None:
        penalty = self.procedure.penalty
        with suppress(InputError):
            if selects(self.objective, penalty, float(self.solution.lambdas[-1])):
                return marginal_fdr(self.objective, penalty, self.solution)
        return None
