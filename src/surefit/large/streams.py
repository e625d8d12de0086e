"""Rows that are read in chunks, more than once if need be: files, here or on a Dask cluster."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

from surefit.design.profile import LABELS
from surefit.design.table import Table
from surefit.errors import InputError, needing
from surefit.io.chunks import Chunk, chunks_of
from surefit.io.reading import Reading
from surefit.large.design import revised
from surefit.large.parts import Survey, survey
from surefit.large.plan import Plan

Result = TypeVar("Result")
# Of a chunk, the plan with that chunk's vectors, its index, and about its share of the rows.
OfChunk = Callable[[Any, Plan, int, float], Result]

PATIENCE = 10  # seconds, for the scheduler to answer
TASKS_PER_THREAD = 2  # in flight: enough that no worker waits, and no more results pile up


class Stream(ABC):
    name: str | None = None

    @abstractmethod
    def reduce(
        self, function: OfChunk[Result], merge: Callable[[Result, Result], Result], plan: Plan
    ) -> Result:
        """One pass. The results of all chunks are merged in their order."""

    def survey(self, plan: Plan) -> tuple[Survey, Plan]:
        """One pass; and another if chunks took a column for what, over all rows, it is not. Later
        passes are to follow the plan that is returned."""
        found = self.reduce(survey, Survey.merged, plan)
        for _ in range(2):  # one may settle how columns are read, and one which are used
            if (again := revised(found.accumulator, plan)) is not None:
                plan, found = again, self.reduce(survey, Survey.merged, again)
        return found, plan


def _connect(address: str) -> Any:
    with needing("dask", "A scheduler"):
        from distributed import Client
    try:
        return Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that it "
            "printed when it started."
        ) from None


def _run_on(address: str, tasks: Iterable[Callable[[], Result]]) -> Generator[Result]:
    """Their results, in order. Dask runs a task again if its worker is lost."""
    with _connect(address) as client:
        window = TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        running: deque[Any] = deque()
        for task in tasks:
            running.append(client.submit(task, pure=False))
            if len(running) > window:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _apply(
    function: Callable[[Table, int, float], Result], chunk: Chunk, index: int, before: float
) -> tuple[Result, float]:
    return function(chunk.read(), index, chunk.done - before), chunk.done


def _of_table(
    function: Callable[[Table, int], Result], table: Table, index: int, _: float
) -> Result:
    return function(table, index)


def _planned(
    function: OfChunk[Result], plan: Plan, table: Table, index: int, share: float
) -> Result:
    return function(table, plan, index, share)


def _silent(step: str, done: float | None) -> None:
    pass


@dataclass
class FileStream(Stream):
    path: Path  # of a file or a folder
    reading: Reading
    scheduler: str | None = None
    report: Callable[[str, float | None], None] = _silent
    passes: int = 0  # made so far

    def __post_init__(self) -> None:
        self.name = self.path.resolve().name if self.path.is_dir() else self.path.name

    def first(self) -> Table:
        return next(chunks_of(self.path, self.reading)).read()

    def _tasks(
        self, function: Callable[[Table, int, float], Result]
    ) -> Iterator[Callable[[], tuple[Result, float]]]:
        before = 0.0
        for index, chunk in enumerate(chunks_of(self.path, self.reading)):
            yield partial(_apply, function, chunk, index, before)
            before = chunk.done

    def _results(self, function: Callable[[Table, int, float], Result]) -> Iterator[Result]:
        results: Generator[tuple[Result, float]]
        if self.scheduler is None:
            results = (task() for task in self._tasks(function))
        else:
            results = _run_on(self.scheduler, self._tasks(function))
        with closing(results):
            for result, done in results:
                self.report(f"Pass {self.passes}" if self.passes > 1 else "Reading", done)
                yield result

    def map(self, function: Callable[[Table, int], Result]) -> Iterator[Result]:
        """`function` of each chunk and its index, in order."""
        return self._results(partial(_of_table, function))

    def reduce(
        self, function: OfChunk[Result], merge: Callable[[Result, Result], Result], plan: Plan
    ) -> Result:
        self.passes += 1
        text = [name for name, profile in plan.known.items() if profile.kind == LABELS]
        reading = replace(self.reading, text=[*self.reading.text, *text])
        found = reduce(
            merge, replace(self, reading=reading)._results(partial(_planned, function, plan))
        )
        self.report("Fitting", None)
        return found
