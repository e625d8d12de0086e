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
    df_se: Floats
    converged: Flags
    parts: Floats  # (K, L) by fold or by draw
    errors: Floats  # the values, unless they are an AUC or the like: then the deviance

    @staticmethod
    def joined(stretches: Sequence["Scores"]) -> "Scores":
        return Scores._make(np.concatenate(field, -1) for field in zip(*stretches, strict=True))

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
