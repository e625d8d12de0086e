"""A pass over files, here or on a cluster."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import TypeVar

from surefit.design.table import Table
from surefit.io.chunks import chunks_of
from surefit.io.reading import Reading
from surefit.large.accumulator import Accumulator
from surefit.large.chunk import accumulate
from surefit.large.plan import Plan, Stream

Result = TypeVar("Result")


def _apply(
    function: Callable[[Table, int], Result], read: Callable[[], Table], index: int, done: float
) -> tuple[Result, float]:
    return function(read(), index), done


def _accumulator(plan: Plan, table: Table, index: int) -> Accumulator:
    return accumulate(table, plan, index)


@dataclass
class FileStream(Stream):
    path: Path  # of a file or a folder
    reading: Reading
    scheduler: str | None = None
    report: Callable[[str, float | None], None] = lambda step, done: None

    def __post_init__(self) -> None:
        self.name = self.path.resolve().name if self.path.is_dir() else self.path.name

    def first(self) -> Table:
        return next(chunks_of(self.path, self.reading)).read()

    def map(self, function: Callable[[Table, int], Result]) -> Iterator[Result]:
        """`function` of each chunk and its index, in order."""
        tasks = (
            partial(_apply, function, read, index, done)
            for index, (read, done) in enumerate(chunks_of(self.path, self.reading))
        )
        results: Generator[tuple[Result, float]]
        if self.scheduler is None:
            results = (task() for task in tasks)
        else:
            from surefit.large.cluster import run_on

            results = run_on(self.scheduler, tasks)
        with closing(results):
            for result, done in results:
                self.report("Reading", done)
                yield result

    def accumulate(self, plan: Plan) -> Accumulator:
        reading = replace(self.reading, text=[*self.reading.text, *plan.text])
        accumulator = reduce(
            Accumulator.merged, replace(self, reading=reading).map(partial(_accumulator, plan))
        )
        self.report("Fitting", None)
        return accumulator
