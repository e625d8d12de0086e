"""From the command's flags to a chosen model."""

from dataclasses import dataclass, replace
from typing import Any

from surefit import api
from surefit.design.cells import numbers_of
from surefit.design.response import family_of_column, is_zero_or_one
from surefit.design.roles import checked
from surefit.design.table import Table
from surefit.errors import InputError
from surefit.model import Model
from surefit.objective.base import MANY_COLUMNS
from surefit.options import DataOptions, ShapeOptions, TuningOptions
from surefit.penalties import as_penalty

MOST_STREAMED = 500  # columns of a likelihood, unasked: a pass takes time as their square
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

    tuning: TuningOptions
    shapes: ShapeOptions
    mfdr: float | None
    formula: str | None

    def __post_init__(self) -> None:
        asked = self.tuning
        is_tuned = (
            asked.criterion or asked.folds or asked.one_se or asked.measure != TuningOptions.measure
        )
        if self.mfdr is not None and is_tuned:
            raise InputError(
                "--mfdr chooses the model by itself. Leave out --criterion, --measure, --folds "
                "and --one-se."
            )
        if self.mfdr is not None and (self.shapes.monotone or self.formula or not self.is_linear):
            raise InputError(
                "--mfdr is for a plain linear model. Leave out --terms, --monotone and --formula."
            )

    @property
    def is_linear(self) -> bool:
        return self.shapes.terms == ShapeOptions.terms

    @property
    def is_default(self) -> bool:
        asked = self.tuning
        return (asked.criterion, asked.folds, self.mfdr, asked.noise_variance) == (None,) * 4

    def needs_rows(self, y: Any, roles: DataOptions, first: Table) -> bool:
        """Whether a file's first chunk shows work that passes cannot do, or would do slowly."""
        width, asked = len(first.names), self.tuning
        of_rows = roles.clusters or roles.ordered_by or str(asked.criterion).lower() == "loo"
        if width > MANY_COLUMNS or of_rows or asked.measure != TuningOptions.measure:
            return True
        if not isinstance(y, str) or ("," in y and not first.match(y)):  # times, or several
            return True
        if width <= MOST_STREAMED:
            return False
        if family := checked(replace(roles, reference=None)).family:
            return not family.is_quadratic
        name = first.find(y)
        is_classes = roles.positive_class or family_of_column(first, name).n_classes
        return bool(is_classes) or is_zero_or_one(numbers_of(first, name))

    def fit(self, data: Any, y: Any, penalty: Any, is_uneven: bool, **options: Any) -> Model:
        asked = self.tuning
        if self.mfdr is not None:
            gammas = options["gamma"] or ()
            if len(gammas) > 1 or (isinstance(penalty, list) and len(penalty) > 1):
                raise InputError("--mfdr chooses along one path. Give one penalty and one gamma.")
            penalty = ("mcp" if gammas else "lasso") if penalty == "auto" else penalty
            path = api.fit_path(data, y, penalty, **options)
            return path.select_mfdr(self.mfdr, asked.noise_variance, seed=asked.seed)
        folds = int(asked.folds) if asked.folds and asked.folds.isdecimal() else asked.folds
        asked = replace(asked, criterion="cv" if is_uneven else asked.criterion, folds=folds)
        model = api.fit(
            data, y, penalty, formula=self.formula, **vars(asked), **vars(self.shapes), **options
        )
        return replace(model, reason=model.reason + UNEVEN) if is_uneven else model
