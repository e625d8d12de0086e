"""From the first pass to a sample in memory, with the means to go back to all rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from surefit.arrays import Floats
from surefit.design.dataset import Dataset
from surefit.design.encoding import SPARSE_SHARE, Design
from surefit.design.response import Response, response_of
from surefit.design.roles import require_logged_offset
from surefit.design.table import Table
from surefit.design.text import label_of
from surefit.errors import InputError
from surefit.families import Binomial, Gaussian, for_classes
from surefit.large.parts import Part, Survey, fold_labels, read
from surefit.large.plan import Plan
from surefit.large.streams import Stream
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Rows, as_rows
from surefit.objective.sums import Query, Sums
from surefit.threads import serial_blas

Summing = Callable[[Rows, Query], Sums]
SAME_WEIGHT = 1e-9  # two sums of the same weights differ by less than this share
ALL = ""  # the label of the rows, if they are not summed by fold


@dataclass(frozen=True, eq=False)
class _Task:
    """From a chunk to its sums, by fold."""

    design: Design | None
    places: dict[str, int]
    summing: Summing
    query: Query
    is_by_fold: bool

    @serial_blas()
    def __call__(self, X: Any, plan: Plan, index: int, share: float) -> dict[str, Sums]:
        part = read(X, plan)
        if not len(part.roles.kept):
            return {}
        found, kept = part.encoded(plan, self.design, self.places)
        if not len(kept) or (found.weights is not None and not found.weights.any()):
            return {}
        rows = as_rows(found.X, found.y, found.weights, found.offset, found.counts)
        groups = {ALL: rows.weights > 0}
        if self.is_by_fold:
            labels = fold_labels(part, plan, kept, index)[_owners(part, found, kept)]
            groups = {str(one): groups[ALL] & (labels == one) for one in np.unique(labels)}
        return {
            label: self.summing(
                rows if flags.all() else rows.take(np.flatnonzero(flags)), self.query
            )
            for label, flags in groups.items()
            if flags.any()
        }


def _owners(part: Part, found: Any, kept: Any) -> Any:
    """For each row of the dataset, its place among `kept`. With trials, a row may become two."""
    numbers = kept if part.table.row_numbers is None else part.table.row_numbers[kept]
    return np.searchsorted(numbers, found.row_numbers)


def _added(one: dict[str, Sums], other: dict[str, Sums]) -> dict[str, Sums]:
    return one | {
        label: one[label] + sums if label in one else sums for label, sums in other.items()
    }


@dataclass(frozen=True, eq=False)
class Remote:
    """All the rows, where they are."""

    stream: Stream
    plan: Plan
    design: Design | None
    places: dict[str, int]  # the number of each class, by its label

    def sums(self, summing: Summing, query: Query) -> Sums:
        task = _Task(self.design, self.places, summing, query, False)
        return self._pass(task, self.plan)[0]

    def by_fold(self, summing: Summing, folds: Any, seed: int, query: Query) -> list[Sums]:
        task = _Task(self.design, self.places, summing, query, True)
        is_planned = self.plan.folds is not None and folds is self.plan.folds
        plan = self.plan if is_planned else replace(self.plan, folds=folds, seed=seed).checked()
        if isinstance(folds, str) and not is_planned:
            raise InputError(f"folds is the name {folds!r}. Give it to `fit`, which reads it.")
        return self._pass(task, plan)

    def _pass(self, task: _Task, plan: Plan) -> list[Sums]:
        found = self.stream.reduce(task, _added, plan)
        if abs(sum(one.weight for one in found.values()) - 1) > SAME_WEIGHT:
            raise InputError(
                "The rows changed between two passes over them. Fit data that stays the same, such "
                "as files that nothing is writing to."
            )
        return [found[label] for label in sorted(found)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Dataset):
    """Its weights are divided by `chances`, so that it stands for all rows. `folds` are theirs."""

    chances: Floats
    own_folds: Any
    moments: SampleMoments  # of all rows
    remote: Remote

    @property
    def alone(self) -> Dataset:
        """As a dataset of its own."""
        own: Any = {one.name: getattr(self, one.name) for one in fields(Dataset)}
        return Dataset(**own | {"folds": self.own_folds})


def classes_of(survey: Survey, plan: Plan) -> tuple[Response, dict[str, int]] | None:
    """The classes of all chunks as a table in memory would have them, and each label's number.
    None if the response is not classes."""
    data, parts = plan.data, [one for one in survey.parts if len(one.table)]
    is_measured = survey.is_measured if data.family is None else not data.family.n_classes
    if is_measured or data.trials is not None or not parts:
        return None
    found = [
        part.labels[k] for part in parts for k in np.unique(part.roles.response.values).astype(int)
    ]
    labels = [*{label_of(one): one for one in found}.values()]
    if data.family is None and not survey.is_labelled and len(labels) < 2:
        return None
    is_text = any(isinstance(one, str) for one in labels) or len({*map(type, labels)}) > 1
    cells = pl.Series([*map(label_of, labels)] if is_text else labels)
    if (order := parts[0].order) and all(one.order == order for one in parts):
        names = [*map(label_of, labels)]
        cells = pl.Series(names, dtype=pl.Enum([*dict.fromkeys([*order, *names])]))
    name = survey.accumulator.response or "y"
    table = Table(cells.alias("y").to_frame(), (name,))
    family = data.family
    if family is None and (len(labels) <= 2 or data.positive_class is not None):
        family = Binomial()
    elif family is None and not survey.accumulator.is_named:
        family = for_classes(len(labels))
    elif family is None and not is_text:  # numbers, in a type for categories
        return None
    response = response_of(table, name, family, data.positive_class)
    if not response.classes:
        return None
    return response, {label_of(one): int(k) for one, k in zip(labels, response.values, strict=True)}


def _stacked(matrices: list[Any]) -> Any:
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([*map(sparse.csr_array, matrices)], format="csc")
    return np.concatenate(matrices)


def sample_of(
    survey: Survey, whole: Dataset, stream: Stream, plan: Plan,
    classes: tuple[Response, dict[str, int]] | None,
) -> Dataset:  # fmt: skip
    """`whole` holds the moments of all rows. A sample of them all is a plain dataset."""
    design, places, pieces = whole.source.encoding, classes[1] if classes else {}, list[Any]()
    is_sparse = design is not None and len(design.columns) < SPARSE_SHARE * len(design.names)
    for part, before in zip(survey.parts, np.cumsum([0, *survey.lengths]), strict=False):
        if len(part.table):
            found, kept = part.encoded(plan, design, places)
            rows = kept[_owners(part, found, kept)]
            numbers = np.asarray(found.row_numbers) + (0 if stream.name else before)
            found = replace(
                found, X=sparse.csr_array(found.X) if is_sparse else found.X, row_numbers=numbers,
                folds=None if part.folds is None else part.folds[rows],
            )  # fmt: skip
            pieces.append((found, part.chances[rows]))
    datasets, chances = [one for one, _ in pieces], np.concatenate([one for _, one in pieces])

    def joined(name: str, neutral: Any = None) -> Any:
        vectors = [*map(operator.attrgetter(name), datasets)]
        if all(one is None for one in vectors):
            return None
        pairs = zip(vectors, datasets, strict=True)
        return np.concatenate(
            [np.full(len(own.y), neutral) if one is None else one for one, own in pairs]
        )

    own = datasets[0].source
    family = classes[0].family if classes else plan.data.family or Gaussian()
    source = replace(
        whole.source, classes=classes[0].classes if classes else own.classes,
        exposure=own.exposure, shifts=own.shifts,
    )  # fmt: skip
    y, weights, offset = joined("y"), joined("weights", 1.0), joined("offset")
    if offset is not None and not own.shifts:
        require_logged_offset(family, y, offset)
    dataset = replace(
        whole, X=_stacked([one.X for one in datasets]), y=y, source=source, family=family,
        weights=weights, offset=offset, counts=joined("counts", 1.0),
        folds=plan.folds if isinstance(plan.folds, Integral) else joined("folds"),
        row_numbers=joined("row_numbers"),
    )  # fmt: skip
    if survey.is_whole:
        return dataset
    given: Any = vars(dataset) | {"weights": (1 if weights is None else weights) / chances}
    return Sample(
        **given | {"folds": whole.folds if family.is_quadratic else None}, chances=chances,
        own_folds=dataset.folds, moments=whole.X, remote=Remote(stream, plan, design, places),
    )  # fmt: skip
