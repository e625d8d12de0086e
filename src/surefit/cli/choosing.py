"""From the command's flags to a chosen model."""

from dataclasses import dataclass, replace
from typing import Any

from surefit import api
from surefit.errors import InputError
from surefit.penalties.base import as_penalty
from surefit.results.model import Model

UNEVEN = " The noise varies with the predictors in the first chunk of the file, so CV was used."


def penalties(names: list[str], l1_ratio: float | None) -> Any:
    if l1_ratio is None:
        return names if len(names) > 1 else next(iter(names), "auto")
    given: list[Any] = [as_penalty(name) for name in names if name != "auto"]
    mixable = [one for one in given if "l1_ratio" in one.parameters()]
    if not mixable:
        raise InputError("--l1-ratio needs --penalty elasticnet, mcp or scad.")
    return [replace(one, l1_ratio=l1_ratio) if one in mixable else one for one in given]


@dataclass(frozen=True)
class Rule:
    """The flags that say how to choose."""

    criterion: str | None
    measure: str | None
    folds: str | None
    one_se: bool
    mfdr: float | None
    noise_variance: float | None
    seed: int

    def __post_init__(self) -> None:
        if self.mfdr is not None and (self.criterion or self.measure or self.folds or self.one_se):
            raise InputError(
                "--mfdr chooses the model by itself. Leave out --criterion, --measure, --folds "
                "and --one-se."
            )

    @property
    def is_default(self) -> bool:
        return (self.criterion, self.folds, self.mfdr, self.noise_variance) == (None,) * 4

    def fit(self, data: Any, y: Any, penalty: Any, is_uneven: bool, **options: Any) -> Model:
        if self.mfdr is not None:
            gammas = options["gamma"] or ()
            if len(gammas) > 1 or (isinstance(penalty, list) and len(penalty) > 1):
                raise InputError("--mfdr chooses along one path. Give one penalty and one gamma.")
            penalty = ("mcp" if gammas else "lasso") if penalty == "auto" else penalty
            path = api.fit_path(data, y, penalty, **options)
            return path.select_mfdr(self.mfdr, self.noise_variance, seed=self.seed)
        model = api.fit(
            data,
            y,
            penalty,
            criterion="cv" if is_uneven else self.criterion,
            measure=self.measure or "deviance",
            noise_variance=self.noise_variance,
            folds=int(self.folds) if self.folds and self.folds.isdecimal() else self.folds,
            one_se=self.one_se,
            seed=self.seed,
            **options,
        )
        return replace(model, reason=model.reason + UNEVEN) if is_uneven else model
