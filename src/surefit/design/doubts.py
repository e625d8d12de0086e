"""One warning for all that makes the predictions of new rows less sure."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from surefit.design.encoding import Column, Design
from surefit.design.learning import RARE, listed_counts
from surefit.design.table import counted, listed, option
from surefit.errors import InputError, warn

# A column that is unknown in most rows is likely coded another way, unless the rows are this few.
FEW_ROWS = 10


@dataclass
class Doubts:
    """What makes the predictions for some new rows less sure. Those of chunks add up."""

    rows: int = 0  # all that were predicted
    averaged: int = 0  # those that got the training average for a cell, by default
    missing: Counter[str] = field(default_factory=Counter)  # such cells, by column
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # of an unseen level, with its place
    far: Counter[str] = field(
        default_factory=Counter
    )  # rows far outside the training data, by term
    first_far: str = ""

    def add(self, other: "Doubts") -> None:
        self.rows += other.rows
        self.averaged += other.averaged
        self.missing += other.missing
        self.unseen += other.unseen
        self.examples = other.examples | self.examples
        self.far += other.far
        self.first_far = self.first_far or other.first_far

    def report(self, design: Design | None) -> None:
        """One warning; or an error for a column that is mostly unknown, and had no rare levels."""
        for column in design.categories if design and self.unseen else ():
            count = self.unseen[column.name]
            if count > max(FEW_ROWS, self.rows / 2) and RARE not in column.levels:
                raise unseen_error(column, f"{self.examples[column.name]} and {count - 1:,} more")
        causes = [f"missing values in {listed_counts(self.missing)}"] if self.missing else []
        if self.unseen:
            example = next(iter(self.examples.values()))
            causes.append(f"unseen levels in {listed_counts(self.unseen)}, such as {example}")
        rows, sentences = counted(self.rows, "row"), []
        if causes:
            both = ", and for ".join(causes)
            sentences.append(f"{self.averaged:,} of {rows} got the training average for {both}.")
        if self.far:
            sentences.append(
                f"{self.far.total():,} of {rows} went far outside the training data, in "
                f"{listed_counts(self.far)}: {self.first_far}. Such predictions are extrapolations."
            )
        if sentences:
            warn(" ".join(sentences))


_collector: ContextVar[Doubts | None] = ContextVar("collector", default=None)


@contextmanager
def collecting() -> Iterator[Doubts]:
    """Count what predictions within would report, for a caller that has more chunks to come."""
    token = _collector.set(total := Doubts())
    try:
        yield total
    finally:
        _collector.reset(token)


def unseen_error(column: Column, example: str) -> InputError:
    return InputError(
        f"Column {column.name!r} has {example}, which the model has not seen. It knows "
        f"{listed(repr(level) for level in column.levels if level)}. Correct it, or give such rows "
        f"the average effect with {option('unseen', 'average')}."
    )


def submit(doubts: Doubts, design: Design | None) -> None:
    """Report them now, unless they are being collected."""
    if (collector := _collector.get()) is None:
        doubts.report(design)
    else:
        collector.add(doubts)
