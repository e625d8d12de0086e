"""How the user wants a model chosen."""

from dataclasses import dataclass, replace
from typing import Any

from surefit.checks import as_count, as_positive
from surefit.errors import InputError
from surefit.families.measures import DEVIANCE
from surefit.objective.base import Objective
from surefit.objective.kinds import RowObjective, is_dependent
from surefit.objective.partitioned import PartitionedObjective
from surefit.options import TuningOptions
from surefit.selection.constants import FOLDS
from surefit.selection.criteria import SURE, Criterion, CrossValidation, as_criterion
from surefit.selection.heteroscedasticity import noise_follows_leverage
from surefit.selection.local import pilot_model


@dataclass(frozen=True, eq=False)
class Tuning:
    criterion: Criterion
    noise_variance: float | None
    folds: Any
    one_se: bool
    seed: int
    measure: str
    is_default: bool  # the user named no criterion, so it may give way to a safer one
    is_rough: bool = False  # nor a penalty, so that there are many to rank


def as_tuning(asked: TuningOptions) -> Tuning:
    """Folds imply CV. Without them, a criterion of None leaves the choice of one to `suited`."""
    folds, variance = asked.folds, asked.noise_variance
    named = CrossValidation() if asked.criterion is None and folds is not None else asked.criterion
    rule = SURE() if named is None else as_criterion(named)
    if folds is not None and not isinstance(rule, CrossValidation):
        raise InputError(
            f"Folds belong to the criterion 'cv', not to {rule.name!r}. Leave one out."
        )
    return Tuning(
        criterion=rule,
        noise_variance=None if variance is None else as_positive("noise_variance", variance),
        folds=FOLDS if folds is None else folds,
        one_se=bool(asked.one_se),
        seed=as_count("seed", asked.seed, 0),
        measure=str(asked.measure).lower(),
        is_default=named is None,
    )


def doubt_about_sure(objective: Objective, tuning: Tuning) -> str:
    """Why SURE cannot be trusted to choose here, as the start of a sentence; empty if it can."""
    if tuning.noise_variance is not None or isinstance(objective, PartitionedObjective):
        return ""
    if is_dependent(objective):
        return "The rows are not independent"
    if objective.family.n_outputs > 1 and isinstance(objective, RowObjective):
        return "There are several classes or responses"
    if not objective.is_squared_error:
        return "" if pilot_model(objective) else "The data are too few or too uneven for SURE"
    if noise_follows_leverage(objective):
        return "Rows of high leverage are noisier, which misleads SURE"
    return ""


def suited(objective: Objective, tuning: Tuning) -> Tuning:
    """`tuning` with the default criterion settled, once it is known to suit the family."""
    family, criterion = objective.family, tuning.criterion
    measure = family.measure(tuning.measure)
    if not objective.is_squared_error and tuning.noise_variance is not None:
        raise InputError(
            f"The {family.name} family fixes its own variance. Leave noise_variance out."
        )
    if tuning.is_default and (measure is not DEVIANCE or doubt_about_sure(objective, tuning)):
        return replace(tuning, criterion=CrossValidation())
    if criterion.is_for_least_squares and not objective.is_squared_error:
        raise InputError(
            f"{criterion.title} is for Gaussian noise, not for the {family.name} family. Use "
            "criterion='sure', 'cv', 'aic', 'bic', 'ebic' or 'loo'."
        )
    if measure is not DEVIANCE and not isinstance(criterion, CrossValidation):
        raise InputError(f"measure={tuning.measure!r} needs criterion='cv'.")
    return tuning
