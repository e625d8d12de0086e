"""Newton steps for many lambdas at once, where rows far outnumber the working columns.

One Hessian serves a stretch of the path. Each round solves its model at every lambda, with a linear
term for each, and one pass over the columns gives all their true gradients. Anderson's method then
corrects the linear terms. What does not converge so is left to the safeguarded steps.
"""

from itertools import takewhile
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.kernels.anderson import empty_history, mix
from surefit.kernels.path import assess_points
from surefit.solvers.newton import INNER_PATIENCE, OBJECTIVE_ROUNDING, Found, NewtonSolver
from surefit.solvers.quadratic import run_kernel

LONGEST, SHORTEST = 20, 3  # lambdas in a batch
MOST_ROUNDS = 12
FREE_ROUNDS = 3  # that a batch needs even with a fresh Hessian
# With fewer rows for each column, the models cost more than the passes that are saved.
ROWS_PER_MEMBER = 5
# A Hessian of this many columns costs as much as the gradient at one lambda.
COLUMNS_PER_PASS = 4


class BatchNewtonSolver(NewtonSolver):
    _length = LONGEST  # of the next batch; it shrinks when one fails
    _excess = np.inf  # rounds at one lambda that the Hessian's age has cost

    def _advance(
        self, found: list[Found], lambdas: Floats, goals: Floats
    ) -> tuple[list[Found], str]:
        working, index = self.working, len(found) - 1
        stretch = slice(index, index + int(self._length))
        is_tall = working.has_gram and len(self.loss.y) >= ROWS_PER_MEMBER * len(working.columns)
        if is_tall and len(lambdas[stretch]) >= SHORTEST and lambdas[stretch][-1] > 0:
            with np.errstate(all="ignore"):
                more = self._batch(found[-1], lambdas[stretch], goals[stretch])
            is_whole = len(more) == len(lambdas[stretch])
            self._length = min(2 * self._length, LONGEST) if is_whole else len(more) // 2
            if more:
                return more, ""
        self._length += 1
        return super()._advance(found, lambdas, goals)

    def _model_at_middle(self, last: Found, lambdas: Floats, goals: Floats) -> None:
        """Form the model anew, on all columns, where the old one puts the middle of the batch."""
        middle, coef = slice(len(lambdas) // 2 + 1), np.zeros(len(last.coef))
        self._block.linear[:] = self._linear(last.coef, last.gradient)
        start = last.coef[self.working.places]
        run = run_kernel(
            self._block, self._terms, start, lambdas[middle], goals[middle], INNER_PATIENCE
        )
        coef[self.working.places] = run.coef[-1]
        point = self._point(coef, self._near)
        self._lam, self._excess = 0.0, 0.0
        self._renew(
            point if point.fit.loss <= self._null.loss else self._point(last.coef, self._near)
        )

    def _batch(self, last: Found, lambdas: Floats, goals: Floats) -> list[Found]:
        """The leading solutions that converge, and each descend from the one before."""
        working, count, size = self.working, len(lambdas), len(last.coef)
        if self._excess * COLUMNS_PER_PASS > size or len(working.places) < size or self._damping:
            self._model_at_middle(last, lambdas, goals)
        block: Any = self._block
        at, has_intercept = self._curved, self.loss.has_intercept
        # The intercept is carried as the linear predictor at the curvature's centre, times `total`.
        total = at.curvature.sum()
        means = working.held.gradient(at.curvature / total) * has_intercept
        inputs = np.empty((count, size + 1))
        inputs[:, :-1] = block.linear[:] = self._linear(last.coef, last.gradient)
        inputs[:, -1] = (last.level + means @ last.coef) * total
        coef = run_kernel(block, self._terms, last.coef, lambdas, goals, INNER_PATIENCE).coef
        gradients, (levels, penalties, violations) = np.empty((count, size)), np.empty((3, count))
        history, pending = empty_history(count, size + 1), np.arange(count)
        now, residuals = coef.copy(), np.empty((count, size + 1))
        for rounds in range(1, MOST_ROUNDS + 1):
            level, out = inputs[:, -1] / total - now @ means, np.empty((2, len(now)))
            gradient, sums = working.gradients(now, level)
            assess_points(self._all_terms, lambdas[pending], now, gradient, out)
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
        assess_points(self._all_terms, lambdas, np.vstack([last.coef, coef[:-1]]), gradients, out)
        before = np.append(last.loss, losses[:-1]) + out[0] + OBJECTIVE_ROUNDING * self._scale
        is_good = (violations <= goals) & (losses + penalties <= before)
        self._lam = float(lambdas[0])
        solutions = map(
            Found, coef, gradients, levels.tolist(), losses.tolist(), violations.tolist()
        )
        kept = zip(solutions, is_good, strict=True)
        return [
            one
            for one, _ in takewhile(
                lambda pair: pair[1] and not self._is_saturated(pair[0].loss), kept
            )
        ]
