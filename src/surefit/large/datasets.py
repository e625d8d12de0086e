"""The dataset of what holds no rows in memory: moments, a stream or a Dask collection."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from surefit.design.dataset import Dataset
from surefit.design.response import are_survival_names, is_structured
from surefit.design.table import is_dask
from surefit.errors import InputError
from surefit.families import Binomial, Gaussian
from surefit.large.accumulator import Accumulator
from surefit.large.design import finished
from surefit.large.likelihood import HESSIANS_HELD, require_hessians
from surefit.large.moments import Moments, given_accumulator
from surefit.large.partitions import DaskStream
from surefit.large.parts import Survey
from surefit.large.plan import Plan, require_gaussian
from surefit.large.sample import Sample, classes_of, sample_of
from surefit.large.streams import Stream
from surefit.selection.constants import FOLDS

EVEN_NOISE = "Fitted from moments, which take the noise to be even across rows."
OWN_FOLDS = "Folds were drawn chunk by chunk, and differ from those of a fit in memory."
OWN_PARAMETER = "The family's parameter was estimated on a sample of {:,} rows."


def is_rowless(X: Any) -> bool:
    """Whether X is not, or not yet, rows in memory."""
    return isinstance(X, Moments | Stream) or is_dask(X)


def _require_possible(plan: Plan, criterion: str | None) -> None:
    data = plan.data
    is_survival = data.strata is not None or are_survival_names(plan.y) or is_structured(plan.y)
    if data.family.n_columns > 1 if data.family else is_survival:
        raise InputError(
            "The cox family needs the rows in memory, since each event is compared with all rows "
            "then at risk. Give one file, frame or array, which may be a memory map; or cut time "
            "into periods and fit family='poisson' with `exposure`."
        )
    for name in ("clusters", "ordered_by", "strata"):
        if getattr(data, name) is not None:
            raise InputError(
                f"{name} needs the rows in memory, and this fit keeps only their sums."
            )
    if criterion == "loo":
        raise InputError(
            "Leave-one-out needs the rows in memory, and this fit keeps only their sums. Use the "
            "criterion 'gcv' or 'aic', which approximate it, or 'cv'."
        )


def _noted(dataset: Dataset, *notes: str) -> Dataset:
    return replace(dataset, source=replace(dataset.source, notes=(*dataset.source.notes, *notes)))


def _of_moments(
    accumulator: Accumulator, plan: Plan, has_intercept: bool, file: str | None, is_cv: bool
) -> Dataset:
    dataset, folds = finished(accumulator, has_intercept, plan.data.reference, file)
    if is_cv and len(folds) < 2:
        raise InputError("All rows of positive weight are in one fold. Give at least two folds.")
    return replace(dataset, folds=folds)


def _are_few(survey: Survey, whole: Dataset, outputs: int, is_quadratic: bool) -> bool:
    """Whether the rows take less room than the Hessians that passes would hold, which must fit."""
    p = len(whole.X.means) - 1
    size = p * max(outputs - 1, 1)
    if not is_quadratic:
        require_hessians(size)
    return survey.accumulator.rows * p <= HESSIANS_HELD * size**2


def dataset_of(X: Any, plan: Plan, has_intercept: bool, criterion: str | None = None) -> Dataset:
    """For least squares, X and the folds are moments. Otherwise, and for curves, it is a sample."""
    _require_possible(plan, criterion)
    is_cv = criterion == "cv"
    if isinstance(X, Moments):
        require_gaussian(plan.data.family if plan.data.positive_class is None else Binomial())
        if plan.has_shapes:
            raise InputError("Curves need rows, not their moments. Give the rows, or a stream.")
        dataset = _of_moments(given_accumulator(X, plan, is_cv), plan, has_intercept, None, is_cv)
        return dataset if is_cv else _noted(dataset, EVEN_NOISE)
    plan = replace(plan, folds=FOLDS) if is_cv and plan.folds is None else plan
    stream = X if isinstance(X, Stream) else DaskStream(X)
    survey, plan = stream.survey(plan.checked())
    if (classes := classes_of(survey, plan)) is None and survey.is_labelled:
        survey, plan = stream.survey(replace(plan, data=replace(plan.data, family=Gaussian())))
    dataset = _of_moments(survey.accumulator, plan, has_intercept, stream.name, is_cv)
    is_quadratic = not classes and (plan.data.family or Gaussian()).is_quadratic
    is_quadratic |= bool(survey.accumulator.responses)
    if plan.has_shapes or not is_quadratic:
        outputs = classes[0].family.n_outputs if classes else 1
        if not survey.is_whole and _are_few(survey, dataset, outputs, is_quadratic):
            survey, plan = stream.survey(replace(plan, takes_all=True))
        dataset = sample_of(survey, dataset, stream, plan, classes)
        if not isinstance(dataset, Sample):
            return dataset
    notes = [OWN_FOLDS] * isinstance(plan.folds, Integral)
    if dataset.family.is_incomplete:
        notes.append(OWN_PARAMETER.format(len(dataset.y)))
    if is_quadratic and not (is_cv or plan.has_shapes):
        notes.append(EVEN_NOISE)
    return _noted(dataset, *notes)
