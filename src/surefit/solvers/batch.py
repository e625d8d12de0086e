"""Newton steps for many lambdas at once, where rows far outnumber the working columns.

One Hessian serves a stretch of the path. Each round solves its model at every lambda, with a linear
term for each, and one pass over the columns gives all their true gradients. Anderson's method then
corrects the linear terms. What does not converge so is left to the safeguarded steps.
"""

from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.families.loss import Evaluation
from surefit.kernels.anderson import empty_history, mix
from surefit.kernels.newton import DAMPING, DEBT, HAS_MODEL, LEVEL, LIVE, LOSS, Points
from surefit.kernels.path import assess_points
from surefit.solvers.newton import INNER_PATIENCE, OBJECTIVE_ROUNDING, NewtonSolver
from surefit.solvers.quadratic import run_kernel

LONGEST, SHORTEST = 16, 3  # lambdas in a batch
MOST_ROUNDS = 12
FREE_ROUNDS = 3  # that a batch needs even with a fresh Hessian
# With fewer rows for each column, the models cost more than the passes that are saved.
ROWS_PER_MEMBER = 5
# A Hessian of this many columns costs as much as the gradient at one lambda.
COLUMNS_PER_PASS = 4


class BatchNewtonSolver(NewtonSolver):
    _length = LONGEST  # of the next batch; it shrinks when one fails
    _excess = np.inf  # rounds at one lambda that the Hessian's age has cost

    def _advance(self, asked: Floats, path: Points, first: int) -> tuple[int, str]:
        working, stretch = self.working, slice(first, first + int(self._length))
        is_tall = working.has_gram and len(self.loss.y) >= ROWS_PER_MEMBER * len(working.columns)
        if not is_tall or working.is_compiled:
            return super()._advance(asked, path, first)
        if len(lambdas := asked[0, stretch]) >= SHORTEST and lambdas[-1] > 0:
            with np.errstate(all="ignore"):
                count = self._batch(Points(*(one[first:] for one in path)), *asked[:, stretch])
            self._length = min(2 * self._length, LONGEST) if count == len(lambdas) else count // 2
            if count:
                return first + count, ""
        self._length += 1
        return self._follow(asked, path, first, first + 1)

    def _renew(self, at: Evaluation) -> None:
        """Form the model, on all columns."""
        state, block = self._state, self._block
        state.is_live[:], self._levels[DAMPING], self._excess = True, 0.0, 0.0
        state.counts[[HAS_MODEL, LIVE, DEBT]] = True, len(state.is_live), 0
        self._form(self.loss.observed(at))
        block.active_set.inverse.counts[:] = 0  # type: ignore[union-attr]

    def _batch(self, path: Points, lambdas: Floats, goals: Floats, floors: Floats) -> int:
        """Fill in, after the path's first point, the leading solutions that converge and each
        descend from the one before. Returns their number."""
        working, state, start = self.working, self._state, path.coef[0]
        count, size = len(lambdas), len(start)
        block: Any = self._block
        is_unformed = (
            not state.counts[HAS_MODEL] or not state.is_live.all() or self._levels[DAMPING]
        )
        if is_unformed or not path.gradient[0].any():
            fit = self._fit_at(start, path.figures[0, LEVEL])
            path.gradient[0], path.figures[0, LOSS] = working.held.gradient(fit.score), fit.loss
            if is_unformed:
                self._renew(fit)
        if is_unformed or self._excess * COLUMNS_PER_PASS > size:
            # Form it anew where the old one puts the middle of the batch.
            block.linear[:], middle = path.gradient[0] + block.gram @ start, slice(count // 2 + 1)
            run = run_kernel(
                block, self._terms, start, lambdas[middle], goals[middle], INNER_PATIENCE
            )
            fit = self._fit_at(run.coef[-1], path.figures[0, LEVEL])
            self._renew(fit if fit.loss <= self._null.loss else self._fit_at(start))
        # The intercept is carried as the linear predictor at the curvature's centre, times `total`.
        total, means = self._total, self._data.means
        inputs = np.empty((count, size + 1))
        inputs[:, :-1] = block.linear[:] = path.gradient[0] + block.gram @ start
        inputs[:, -1] = (path.figures[0, LEVEL] + means @ start) * total
        coef = run_kernel(block, self._terms, start, lambdas, goals, INNER_PATIENCE).coef
        gradients, (levels, penalties, violations) = np.empty((count, size)), np.empty((3, count))
        history, pending = empty_history(count, size + 1), np.arange(count)
        now, residuals = coef.copy(), np.empty((count, size + 1))
        for rounds in range(1, MOST_ROUNDS + 1):
            level, out = inputs[:, -1] / total - now @ means, np.empty((2, len(now)))
            gradient, sums = working.gradients(now, level)
            assess_points(self._terms, lambdas[pending], now, gradient, out)
            worst = np.maximum(out[1], np.abs(sums))
            coef[pending], gradients[pending], levels[pending] = now, gradient, level
            penalties[pending], violations[pending] = out[0], worst + 0 * gradient.sum(axis=1)
            residuals[:, :-1] = gradient - sums[:, None] * means - inputs[:, :-1] + now @ block.gram
            residuals[:, -1] = sums
            self._excess += (rounds > FREE_ROUNDS) * len(now)
            goes_on = (violations[pending] > goals[pending]) & (worst < np.inf)
            if not goes_on.all():
                pending, now, inputs, residuals = (
                    one[goes_on] for one in (pending, now, inputs, residuals)
                )
            if not len(pending):
                break
            mix(history, pending, inputs, residuals, now)
            inner = np.maximum(1e-3 * worst[goes_on], 1e-3 * goals[pending])
            linear = np.ascontiguousarray(inputs[:, :-1])
            now = run_kernel(
                block, self._terms, now, lambdas[pending], inner, INNER_PATIENCE, linear
            ).coef
        losses, out = working.losses(coef, levels), np.empty((2, count))
        assess_points(self._terms, lambdas, np.vstack([start, coef[:-1]]), gradients, out)
        before = (
            np.append(path.figures[0, LOSS], losses[:-1])
            + out[0]
            + OBJECTIVE_ROUNDING * self._scale
        )
        is_good = (violations <= goals) & (losses + penalties <= before)
        solved = int(np.append(is_good & (losses >= floors), False).argmin())
        found = coef, gradients, np.column_stack([losses, levels, violations])
        for whole, part in zip(path, found, strict=True):
            whole[1 : solved + 1, : part.shape[1]] = part[:solved]
        return solved
