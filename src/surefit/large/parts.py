"""A chunk's rows with their response read, and those of them that join the sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Indices
from surefit.design.cells import declared_order
from surefit.design.dataset import Dataset, as_named_columns, dataset_of_rows
from surefit.design.encoding import Design, encode
from surefit.design.learning import DROP
from surefit.design.response import family_of_column, has_several, is_zero_or_one, response_of
from surefit.design.roles import Roles, assign_roles
from surefit.design.table import Table, of_length
from surefit.design.text import label_of
from surefit.design.vectors import located
from surefit.errors import InputError
from surefit.families import Gaussian, Multinomial, implied_family
from surefit.large.accumulator import Accumulator
from surefit.large.chunk import fold_rows, of_array, of_table
from surefit.large.plan import Plan
from surefit.objective.rows import as_table
from surefit.threads import serial_blas

# The sample has about so many rows, or cells if that is fewer. Its AUC is then good to 0.003.
SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 2**23
# Each class gets at least this share of a chunk's quota, so that a rare one is well represented.
LEAST_SHARE = 0.05
MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows, whose predictors are not yet encoded. Its classes are the chunk's own."""

    table: Table  # with no columns, if X is an array
    values: Any  # that array
    roles: Roles
    order: tuple[str, ...] = ()  # in which the response's type declares its labels
    chances: Any = None  # in a sample: that each row had of being in it
    folds: Any = None  # in a sample: each row's label

    def take(self, rows: Indices) -> "Part":
        roles = self.roles
        roles = replace(
            roles, response=roles.response._replace(values=roles.response.values[rows]),
            answered=len(rows), kept=np.arange(len(rows)),
            vectors={role: one[rows] for role, one in roles.vectors.items()},
        )  # fmt: skip
        values = None if self.values is None else self.values[rows]
        return replace(self, table=self.table.take(rows), values=values, roles=roles)

    @property
    def labels(self) -> tuple[Any, ...]:
        """What the response's values stand for, if it is taken as classes."""
        return self.roles.response.classes or (0, 1)

    def encoded(
        self, plan: Plan, design: Design | None, places: dict[str, int]
    ) -> tuple[Dataset, Indices]:
        """The rows that are fitted, and which those are. `places` numbers the classes, if any."""
        roles, kept, X = self.roles, self.roles.kept, self.values
        is_whole = len(kept) == len(self.table)
        if design is None:
            X = X if is_whole else X[kept]
        else:
            found = encode(
                self.table if is_whole else self.table.take(kept), design.columns, design=design
            )
            X = found.matrix()
            if roles.rules.missing == DROP and found.missing:
                present = np.flatnonzero(~np.any(list(found.missing.values()), axis=0))
                X, kept = X[present], kept[present]
        if places:
            codes = np.array([places.get(label_of(one), np.nan) for one in self.labels], float)
            values = codes[np.nan_to_num(roles.response.values).astype(np.intp)]
            roles = replace(roles, response=roles.response._replace(values=values))
        return dataset_of_rows(self.table, roles, plan.data, None, X, design, kept), kept


def _is_void(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 2 and not X.shape[0]


def _is_labelled(table: Table, plan: Plan) -> bool:
    """Whether this chunk's response is classes. Alone, it cannot tell that of 0 and 1."""
    data = plan.data
    if has_several(plan.y, data.family, table):
        return False
    if data.family is not None:
        return bool(data.family.n_classes) and data.trials is None
    if data.positive_class is not None or plan.y is None:
        return plan.y is not None
    if not table.names and implied_family(plan.y).n_classes:  # beside an array, all text is labels
        return True
    return bool(family_of_column(*located(table, "y", plan.y, as_labels=True)).n_classes)


def read(X: Any, plan: Plan) -> Part:
    """Checks that need all rows, such as that both classes occur, are left to the sample."""
    (table, data), values, order = as_named_columns(X, plan.y, plan.data), None, tuple[str, ...]()
    if table is None:
        values = X if _is_void(X) else as_table(X)
        values = sparse.csr_array(values) if sparse.issparse(values) else values
        table = of_length(values.shape[0])
    family, is_labelled = data.family, _is_labelled(table, plan)
    if family and not (family.is_quadratic or family.n_classes):
        response_of(table, plan.y, family, data.positive_class)
    reading = Multinomial() if is_labelled else family if data.trials is not None else Gaussian()
    roles = assign_roles(
        table, plan.y, replace(data, family=reading, positive_class=None), plan.folds
    )
    if len(roles.response.names) > 1 and plan.has_shapes:
        raise InputError(
            "Curves for several responses need the rows in memory. Fit each by itself."
        )
    if len(classes := roles.response.classes) > (
        2 if family and family.n_classes == 2 else MOST_CLASSES
    ):
        response_of(table, plan.y, family, data.positive_class)
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"The response has over {MOST_CLASSES:,} different labels, which are too many to "
                "be classes. Merge them, or for a measurement give numbers."
            )
    if values is not None and roles.answered < len(table):
        row = int(np.isnan(roles.response.columns).any(axis=1).argmax())
        raise InputError(f"y has NaN at {table.place(row)}. Remove or replace it.")
    if len(roles.response.names) == 1 and (family is None or family.n_classes):
        order = declared_order(*located(table, "y", plan.y, as_labels=True))
    return Part(table, values, roles, order)


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass learns of some chunks."""

    accumulator: Accumulator
    parts: tuple[Part, ...]  # of the sample, in the order of the chunks
    lengths: tuple[int, ...]  # of those chunks
    is_labelled: bool  # some chunk's response is classes
    is_measured: bool  # some chunk's is numbers besides 0 and 1

    @property
    def is_whole(self) -> bool:
        """Whether the sample is all rows."""
        return all((part.chances == 1).all() for part in self.parts)

    def merged(self, other: "Survey") -> "Survey":
        is_labelled, is_measured = (
            self.is_labelled or other.is_labelled, self.is_measured or other.is_measured
        )  # fmt: skip
        return Survey(
            self.accumulator.merged(other.accumulator), self.parts + other.parts,
            self.lengths + other.lengths, is_labelled, is_measured,
        )  # fmt: skip


def _drawn(strata: Indices, quota: float, least: float, seed: list[int]) -> tuple[Indices, Floats]:
    """About `quota` places, and at least `least` of each stratum; and the chance of each."""
    sizes = np.bincount(strata)
    counts = np.minimum(np.ceil(np.maximum(quota * sizes / max(len(strata), 1), least)), sizes)
    rng, places = np.random.default_rng(seed), [strata[:0]]
    for k in np.flatnonzero(sizes):
        places.append(rng.choice(np.flatnonzero(strata == k), int(counts[k]), replace=False))
    chosen = np.sort(np.concatenate(places))
    return chosen, (counts / sizes.clip(1))[strata[chosen]]


def fold_labels(part: Part, plan: Plan, kept: Indices, index: int) -> Any:
    """(len(kept),), or None if the plan has no folds."""
    if (folds := fold_rows(plan, part.table, kept, index)) is None:
        return None
    labels = np.empty(len(kept), object)
    for label, places in folds.items():
        labels[places] = label
    return labels.astype(str)


def _accumulated(part: Part, plan: Plan, index: int) -> tuple[Accumulator, Indices]:
    roles, kept = part.roles, part.roles.kept
    if part.values is None:
        return of_table(part.table, roles, plan, index)
    counts: Any = roles.product(np.arange(len(part.table)), "counts", "trials")
    if len(kept) < len(part.table):
        counts = np.isin(np.arange(len(part.table)), kept) * (1.0 if counts is None else counts)
    given = {"y": roles.response.values, "counts": counts, "weights": roles.vectors.get("weights")}
    return of_array(part.values, plan.with_vectors(given), index), kept


@serial_blas()
def survey(X: Any, plan: Plan, index: int, share: float) -> Survey:
    """Of the chunk at `index`, which has about that share of the rows."""
    part, family = read(X, plan), plan.data.family
    accumulator, kept = _accumulated(part, plan, index)
    y, is_labelled = part.roles.response.values[kept], bool(part.roles.response.classes)
    is_measured = not (is_labelled or is_zero_or_one(y))
    is_gaussian = is_measured if family is None else family.is_quadratic
    if (is_gaussian or accumulator.responses) and not plan.has_shapes:
        return Survey(accumulator, (), (), False, is_measured)
    weights = part.roles.at("weights", kept)
    counted = np.arange(len(kept)) if weights is None else np.flatnonzero(weights)
    quota = share * min(SAMPLE_ROWS, SAMPLE_CELLS / max(len(accumulator.predictors), 1))
    quota = len(kept) if plan.takes_all else quota
    has_classes = is_labelled or (family is None and not is_measured)
    strata = (y if has_classes else y > 0)[counted].astype(np.intp)
    least = quota * min(LEAST_SHARE, 1 / (strata.max(initial=0) + 1)) if has_classes else 0
    places, chances = _drawn(strata, quota, max(least, 1), [plan.seed, index, 1])
    labels, places = fold_labels(part, plan, kept, index), counted[places]
    some = replace(part.take(kept[places]), chances=chances)
    some = some if labels is None else replace(some, folds=labels[places])
    return Survey(accumulator, (some,), (len(part.table),), is_labelled, is_measured)
