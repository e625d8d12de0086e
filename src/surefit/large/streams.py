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
from surefit.io.chunks import chunks_of
from surefit.io.reading import Reading
from surefit.large.accumulator import Accumulator
from surefit.large.chunk import accumulate
from surefit.large.design import revised
from surefit.large.plan import Plan

Result = TypeVar("Result")

PATIENCE = 10  # seconds, for the scheduler to answer
TASKS_PER_THREAD = 2  # in flight: enough that no worker waits, and no more results pile up


class Stream(ABC):
    name: str | None = None

    @abstractmethod
    def one_pass(self, plan: Plan) -> Accumulator:
        """The merged accumulators of all chunks."""

    def accumulate(self, plan: Plan) -> Accumulator:
        """One pass; and another if chunks took a column for what, over all rows, it is not."""
        accumulator = self.one_pass(plan)
        for _ in range(2):  # one may settle how columns are read, and one which are used
            if (again := revised(accumulator, plan)) is not None:
                plan, accumulator = again, self.one_pass(again)
        return accumulator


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
            results = _run_on(self.scheduler, tasks)
        with closing(results):
            for result, done in results:
                self.report("Reading", done)
                yield result

    def one_pass(self, plan: Plan) -> Accumulator:
        text = [name for name, profile in plan.known.items() if profile.kind == LABELS]
        reading = replace(self.reading, text=[*self.reading.text, *text])
        accumulator = reduce(
            Accumulator.merged, replace(self, reading=reading).map(partial(_accumulator, plan))
        )
        self.report("Fitting", None)
        return accumulator
