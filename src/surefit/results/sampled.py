"""The figures of a fit whose rows are elsewhere. Those that need rows are from a sample of them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefit.additive.search import gain_from_curves
from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.families import GLM
from surefit.inference.mfdr import MarginalFdr, marginal_fdr
from surefit.inference.stability import selects
from surefit.linalg.matrix import TILE
from surefit.objective.partitioned import PartitionedObjective, log_likelihood
from surefit.performance.held_out import AT_LAMBDA, MOST_LEVERAGE, Fold, HeldOut
from surefit.performance.spread import Spread, spread_of
from surefit.results.figures import Assessment
from surefit.selection.constants import FOLDS
from surefit.solvers.paths import unscaled
from surefit.solvers.solution import Solution
from surefit.threads import serial_blas, spans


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

    def _left_out(self, slopes: Floats, place: Floats, df: float) -> Floats:
        """The sample's linear predictors, each after one Newton step to the fit without its row.

        That is H^-1 z score, on the active columns, and scaled to the df that the fit has spent.
        """
        whole, sample, r = self.objective, self.objective.sample, self.objective.passes.rank
        coef, levels = whole.by_output(place[None])
        point = replace(self.solution[-1:], columns=np.arange(whole.p), coef=coef, levels=levels)
        point = self._on_sample(point)
        eta = sample.predictors(point.columns, point.coef, point.levels)[0]
        loss = replace(sample.loss, has_intercept=False)
        at, own = loss.evaluate(eta - loss.offset), whole.chances / loss.counts.clip(1)
        pulls = whole.contrasts.T @ np.atleast_2d(at.score * own)
        active = np.flatnonzero(slopes.reshape(-1, r).any(axis=1))
        used = np.append(active, whole.p)[: len(active) + bool(whole.intercept_df)]
        flat = (r * used[:, None] + np.arange(r)).ravel()
        hessian = whole.passes.hessian_near(place)[np.ix_(flat, flat)]
        inverse = np.linalg.pinv(hessian, 1e-11, hermitian=True) * df / max(len(flat), 1)
        inverse, steps = inverse.reshape(len(used), r, len(used), r), np.empty(pulls.shape)
        for some in spans(len(own), max(TILE // (len(flat) * r + 1), 256)):
            matrix = sample.rows.matrix.take(np.arange(some.start, some.stop))
            matrix = replace(matrix, root_weights=np.ones(matrix.shape[0]))
            values = matrix.standardized(whole.center, whole.multiplier).columns(active)
            values = np.vstack([values, np.ones(values.shape[1])])[: len(used)]
            reach = np.einsum(
                "akbn,kn->abn", np.tensordot(inverse.swapaxes(0, 1), values, (2, 0)), values
            )
            steps[:, some] = np.einsum("abn,bn->an", reach, pulls[:, some])
            if r == 1:
                steps[:, some] /= 1 - (reach[0] * (at.curvature * own)[some]).clip(
                    max=MOST_LEVERAGE
                )
        return np.asarray(eta - (whole.contrasts @ steps).reshape(eta.shape))

    @cached_property
    @serial_blas()
    def held_out(self) -> HeldOut:
        whole, sample, point = self.objective, self.objective.sample, self.solution[-1:]
        slopes = whole.slopes(point.columns, point.coef)[0]
        place = np.append(slopes, np.atleast_1d(point.levels[0]) @ whole.contrasts)
        null = self._left_out(0 * slopes, whole.null.place, whole.intercept_df)
        eta = self._left_out(slopes, place, self.df) if slopes.any() else null
        counts = sample.rows.counts
        dealt = np.random.default_rng(self.tuning.seed).permutation(len(counts))
        parts = [np.sort(dealt[k::FOLDS]) for k in range(min(FOLDS, len(dealt)))]
        folds = [Fold(rows, counts[rows], eta[..., rows], null[..., rows]) for rows in parts]
        kind = f"a sample of {len(counts):,} rows"
        return HeldOut(whole.family, sample.loss, folds, kind, f"approximate {AT_LAMBDA}")

    @cached_property
    @serial_blas()
    def spread(self) -> Spread | None:
        family, sample = self.objective.family, self.objective.sample
        rows = replace(sample.rows, weights=sample.rows.weights * self.objective.chances)
        with suppress(InputError):
            if isinstance(family, GLM) and not family.n_classes:
                held = self.held_out
                folds = [
                    replace(one, counts=one.counts * relative[one.rows])
                    for relative in [self.objective.chances.max() / self.objective.chances]
                    for one in held.folds
                ]
                held = replace(held, folds=folds)
                return spread_of(replace(sample, rows=rows), family, held, self.effects)
        return None

    @cached_property
    @serial_blas()
    def curves_gain(self) -> float | None:
        if self.objective.options.groups is not None:
            return None
        with suppress(InputError):
            point = self._on_sample(self.solution[-1:])
            return gain_from_curves(self.objective.sample, point, self.tuning.seed)
        return None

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
