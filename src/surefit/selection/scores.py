"""Scores along a path, and their standard errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.objective.base import Objective


class Scores(NamedTuple):
    """Along L lambdas; lower is better."""

    values: Floats
    se: Floats
    df: Floats  # roughly: enough to tell how large the models are
    df_se: Floats  # NaN from folds
    converged: Flags
    parts: Floats  # (K, L) by fold or by draw
    errors: Floats  # the values, unless they are an AUC or the like: then the deviance

    @staticmethod
    def joined(stretches: Sequence["Scores"]) -> "Scores":
        return Scores._make(np.concatenate(field, -1) for field in zip(*stretches, strict=True))

    @property
    def is_by_folds(self) -> bool:
        return len(self.parts) > 1 and bool(np.isnan(self.df_se).all())

    def shifted(self, change: Floats) -> "Scores":
        """With `change`, (L,), added to the training error."""
        return self._replace(
            values=self.values + change, parts=self.parts + change, errors=self.errors + change
        )

    def point(self, index: int) -> "Scores":
        return self.at(slice(index, index + 1))

    def at(self, points: slice) -> "Scores":
        return Scores._make(field[..., points] for field in self)


def sampling_se(objective: Objective, variance: float, scores: Floats) -> Floats:
    """How far an estimate of prediction error strays from the truth over repeated responses."""
    return np.asarray(
        np.sqrt(variance)
        * np.sqrt((2 * variance + 4 * np.maximum(scores - variance, 0)) / objective.n)
    )


def mean_and_se(parts: Floats) -> tuple[Floats, Floats]:
    mean = parts.mean(axis=0)
    size = np.abs(parts).max(axis=0).clip(1e-300)  # so that squaring cannot overflow
    return mean, size * (parts / size).std(axis=0) / np.sqrt(max(len(parts) - 1, 1))
