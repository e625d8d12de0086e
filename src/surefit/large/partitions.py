"""A pass over a Dask array or data frame, on whichever scheduler Dask is set to use."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from surefit.design.table import as_frame, is_dask
from surefit.design.vectors import matching_rows
from surefit.errors import InputError
from surefit.large.plan import Plan, require_room
from surefit.large.streams import OfChunk, Result, Stream

FAN_IN = 4  # results merged by one task


@dataclass(frozen=True)
class _Task:
    """Not a container that Dask would search for further tasks."""

    function: OfChunk[Any]
    plan: Plan
    roles: tuple[str, ...]  # the fields of the plan that come with each chunk
    share: float

    def __call__(self, index: int, X: Any, *vectors: Any) -> Any:
        plan = self.plan.with_vectors(dict(zip(self.roles, vectors, strict=True)))
        if (table := as_frame(X)) is not None:
            X = replace(table, file=f"partition {index}")
        try:
            return self.function(X, plan, index, self.share)
        except InputError as error:
            raise InputError(f"In partition {index} of X: {error}") from None


def _run(task: _Task, *arguments: Any) -> Any:
    """The task is a node of its own, so that it is sent once to each worker."""
    return task(*arguments)


def _merged(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)


def _blocks(values: Any) -> list[Any]:
    """One delayed value for each run of rows."""
    if not hasattr(values, "chunks"):
        return list(values.to_delayed())
    if values.ndim > 1 and values.numblocks[1] > 1:
        values = values.rechunk({1: -1})
    return list(values.to_delayed().ravel())


def _lengths(values: Any, may_count: bool) -> tuple[int, ...] | None:
    """Of the partitions. If they are not known, counting them takes a pass."""
    import dask

    if hasattr(values, "chunks") and not np.isnan(values.chunks[0]).any():
        return tuple(values.chunks[0])
    if not may_count:
        return None
    return tuple(dask.compute(*map(dask.delayed(len), _blocks(values))))


def _was_sorted(X: Any) -> bool:
    """Whether X comes from a pandas frame whose rows Dask has put in the order of their index."""
    steps = X.expr.walk() if hasattr(X, "columns") else ()
    return any(
        step.operand("sort") and not step.operand("frame").index.is_monotonic_increasing
        for step in steps
        if type(step).__name__ == "FromPandas"
    )


def _in_order_of(X: Any, role: str, values: Any) -> Any:
    """A vector in memory, row for row with X. Its index, or that of X, may say otherwise."""
    is_labelled = nw.dependencies.is_pandas_series(values) or nw.dependencies.is_pandas_dataframe(
        values
    )
    if is_labelled and hasattr(X, "columns"):
        index = X.index.compute()
        rows = matching_rows(role, index, values.index) if len(index) == len(values) else None
        return values if rows is None else values.iloc[rows]
    if _was_sorted(X):
        raise InputError(
            f"Dask has sorted the rows of X by their index, and {role} has none to follow it by. "
            f"Give {role} as a series with that index, or use from_pandas(X, sort=False)."
        )
    return values


def _cut_like(X: Any, role: str, values: Any) -> list[Any]:
    """`values`, in the partitions of X."""
    import dask.array as da

    if is_dask(values):
        is_known = _lengths(X, False) and _lengths(values, False)
        if not is_known and len(blocks := _blocks(values)) == len(_blocks(X)):
            return blocks
        if not hasattr(values, "chunks"):
            values = values.to_dask_array(lengths=True)
        elif not _lengths(values, False):
            values = values.copy().compute_chunk_sizes()
    else:
        values = da.from_array(np.asanyarray(_in_order_of(X, role, values)), name=False)
    lengths = _lengths(X, True) or ()
    if values.shape[:1] != (sum(lengths),):
        raise InputError(
            f"{role} has shape {values.shape}, but X has {sum(lengths)} rows. "
            "Give one value for each row."
        )
    return _blocks(values.rechunk({0: lengths}))


def names_columns(y: Any, X: Any) -> bool:
    """Whether y lists columns of X, and is not a label for each row."""
    is_listed = isinstance(y, list | tuple) and len(y) and all(isinstance(one, str) for one in y)
    return bool(is_listed and y[0] in map(str, getattr(X, "columns", ())))


@dataclass
class DaskStream(Stream):
    X: Any
    # By role: a vector, and its blocks. Cutting it may take a pass, so it is done once.
    _cut: dict[str, tuple[Any, list[Any]]] = field(default_factory=dict)

    def _blocks_of(self, role: str, values: Any) -> list[Any]:
        if role not in self._cut or self._cut[role][0] is not values:
            self._cut[role] = values, _cut_like(self.X, role, values)
        return self._cut[role][1]

    def reduce(
        self, function: OfChunk[Result], merge: Callable[[Result, Result], Result], plan: Plan
    ) -> Result:
        from dask import delayed

        X = self.X
        if getattr(X, "ndim", None) != 2:
            raise InputError("X must be a Dask array of rows by columns, or a Dask data frame.")
        if plan.y is None:
            raise InputError("y is missing. Give the response, one value for each row of X.")
        given, drop = plan.vectors, plan.data.drop
        named = {"y": len(plan.y)} if names_columns(plan.y, X) else {}
        others = sum(isinstance(one, str) for one in given.values()) + sum(named.values())
        others += 0 if drop is None else np.size(drop)
        require_room(X.shape[1] - others, plan.fold_count)
        vectors = {
            role: self._blocks_of(role, values)
            for role, values in given.items()
            if not (values is None or isinstance(values, str | Real) or role in named)
        }
        blocks, bare = _blocks(X), plan.with_vectors(dict.fromkeys(vectors))
        task = delayed(_Task(function, bare, tuple(vectors), 1 / len(blocks)), traverse=False)
        chunks = zip(blocks, *vectors.values(), strict=True)
        level = [delayed(_run)(task, index, *chunk) for index, chunk in enumerate(chunks)]
        while len(level) > 1:
            groups = (level[k : k + FAN_IN] for k in range(0, len(level), FAN_IN))
            level = [delayed(_merged)(merge, *group) for group in groups]
        found: Result = level[0].compute()
        return found
