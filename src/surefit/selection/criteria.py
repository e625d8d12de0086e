"""The criteria. All are put on the scale of a mean prediction error, so one search serves them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from surefit.arrays import Flags, Floats
from surefit.errors import InputError, unknown
from surefit.objective.base import Objective
from surefit.objective.rows import as_count, as_positive
from surefit.selection.held_out import MEASURES
from surefit.selection.heteroscedasticity import noise_follows_leverage

CRITERIA = ("sure", "cv", "loo", "gcv", "aic", "bic", "ebic")
FOLDS = 10


@dataclass(frozen=True, eq=False)
class Tuning:
    """How the user wants a model chosen."""

    criterion: str = "sure"
    noise_variance: float | None = None
    folds: Any = FOLDS
    one_se: bool = False
    seed: int = 0
    measure: str = "deviance"
    is_default: bool = False  # the user named no criterion, so it may give way to a safer one


def as_tuning(
    criterion: Any,
    noise_variance: Any,
    seed: Any,
    folds: Any = None,
    one_se: bool = False,
    measure: Any = "deviance",
) -> Tuning:
    """Folds imply CV. Without them, a criterion of None leaves the choice of one to `suited`."""
    criterion = "cv" if criterion is None and folds is not None else criterion
    name = "sure" if criterion is None else str(criterion).lower()
    if name not in CRITERIA:
        raise unknown("criterion", criterion, CRITERIA)
    if folds is not None and name != "cv":
        raise InputError(f"Folds belong to the criterion 'cv', not to {name!r}. Leave one out.")
    given = None if noise_variance is None else as_positive("noise_variance", noise_variance)
    return Tuning(
        name,
        given,
        FOLDS if folds is None else folds,
        bool(one_se),
        as_count("seed", seed, 0),
        str(measure).lower(),
        criterion is None,
    )


def suited(objective: Objective, tuning: Tuning) -> Tuning:
    """`tuning` with the default criterion settled, once it is known to suit the family."""
    family, measures = objective.family, MEASURES[objective.family]
    if tuning.measure not in measures:
        raise unknown(f"measure for the {family} family", tuning.measure, measures)
    if objective.likelihood and tuning.noise_variance is not None:
        raise InputError(f"The {family} family fixes its own variance. Leave noise_variance out.")
    if tuning.is_default and (
        objective.likelihood
        or (tuning.noise_variance is None and noise_follows_leverage(objective))
    ):
        return replace(tuning, criterion="cv")
    if objective.likelihood and tuning.criterion in ("sure", "gcv"):
        raise InputError(
            f"{tuning.criterion.upper()} is for Gaussian noise, not for the {family} family. Use "
            "criterion='cv', the default here, or 'aic', 'bic', 'ebic' or 'loo'."
        )
    if tuning.measure != "deviance" and tuning.criterion != "cv":
        raise InputError(f"measure={tuning.measure!r} needs criterion='cv'.")
    return tuning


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


def penalized_error(
    name: str, objective: Objective, variance: float, errors: Floats, df: Floats, sizes: Floats
) -> Floats:
    """RSS / n with the criterion's complexity for df.

    AIC and BIC use an estimate of the noise, not log RSS, which would reward a saturated model.
    """
    n = objective.n
    if name == "gcv":
        return np.asarray(errors / np.maximum(1 - df / n, 1 / n) ** 2)
    complexity = df * (2 if name in ("sure", "aic") else np.log(n))
    if name == "ebic":  # 2 log (p choose size), held at its peak so that no larger model is cheaper
        p = objective.usable.sum()
        size = np.minimum(sizes, p / 2)
        complexity = complexity - 2 * (np.log(p + 1) + special.betaln(p - size + 1, size + 1))
    return np.asarray(errors + variance * complexity / n)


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
