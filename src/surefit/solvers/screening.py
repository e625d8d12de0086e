"""Watch the columns outside a working set, in single precision, for any that would come in."""

import numpy as np

from surefit.arrays import Floats, Indices, Singles
from surefit.kernels.screen import score_columns
from surefit.objective.kinds import RowObjective

# Rounding in a single-precision product of unit vectors is below this times the root of their
# length: each step errs by at most 2^-24, so that is twelve standard deviations or more.
SINGLE_ROUNDING = 12 * 2.0**-24
# Scales are held below this, so that products of two stay within single precision.
LARGEST_SINGLE = 1e15
# Gradients are extrapolated over half a batch times this, to see who is due in the next.
AHEAD = 1.5


class Screen:
    """A column is due when |gradient| reaches threshold * lambda; its score is the ratio of the
    two.

    `scanner` is the problem whose matrix forms the gradients. Folds share their parent's, so that
    one product serves them all.
    """

    def __init__(
        self, objective: RowObjective, scanner: RowObjective, entry_thresholds: Floats
    ) -> None:
        self.objective, self.scanner = objective, scanner
        self.screened = objective.usable & (entry_thresholds > 0)
        self.count = int(np.count_nonzero(self.screened))
        reach = self.screened / np.where(self.screened, entry_thresholds, 1)
        lower, upper = objective.bounds
        pull = np.maximum(objective.linear * (upper > 0), -objective.linear * (lower < 0))
        self.first_scores = pull * reach
        if scanner.matrix is not objective.matrix:
            reach *= objective.multiplier / np.where(scanner.multiplier > 0, scanner.multiplier, 1)
        rows = reach * (upper > 0), reach * (lower < 0), reach * np.sqrt(scanner.diagonal)
        self._unit = float(reach.max()) or 1.0
        self._reach = (np.array(rows) / self._unit).clip(0, LARGEST_SINGLE).astype(np.float32)
        self._watched = self._reach.copy()

    def exchange(self, entering: Indices, leaving: Indices) -> None:
        """Take note of columns that enter and leave the working set."""
        self._watched[:, leaving] = self._reach[:, leaving]
        self._watched[:, entering] = 0
        self.count += len(leaving) - int(np.count_nonzero(self.screened[entering]))

    def probes(self, residuals: Floats, lambdas: Floats) -> Floats:
        """The (k, n) residuals, changed in place into unit vectors for the scanner's matrix."""
        own, shared = self.objective.matrix, self.scanner.matrix
        if own is not shared:
            residuals *= own.root_weights / shared.root_weights.clip(1e-300)
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)).clip(1e-300)
        scales = lengths * self._unit / np.maximum(lambdas, lengths * self._unit / LARGEST_SINGLE)
        self._scales = scales.astype(np.float32)
        self._rounding = float(SINGLE_ROUNDING * np.sqrt(residuals.shape[1] + 2))
        residuals /= lengths[:, None]
        return residuals

    def review(self, gradients: Singles) -> tuple[int, Singles]:
        """How many leading probes leave every outside column at zero; and each column's score."""
        scores = np.empty(self.objective.p, np.float32)
        rounding, ahead = np.float32(self._rounding), np.float32(AHEAD)
        return score_columns(
            gradients, self._scales, rounding, self._watched, ahead, scores
        ), scores


def highest(scores: Floats | Singles, count: int) -> Indices:
    """The places of the `count` highest positive scores, and of any tied with them."""
    if count >= len(scores):
        return np.flatnonzero(scores > 0)
    bar = np.partition(scores, -count)[-count]
    return np.flatnonzero(scores >= bar if bar > 0 else scores > 0)
