"""A pass over a Dask array or data frame, on whichever scheduler Dask is set to use."""

import sys
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from surefit.errors import InputError
from surefit.large.accumulator import Accumulator
from surefit.large.chunk import accumulate
from surefit.large.plan import VECTORS, Plan, Stream, require_room

FAN_IN = 4  # accumulators merged by one task


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(values))


@dataclass(frozen=True)
class _Task:
    """Not a container that Dask would search for further tasks."""

    plan: Plan
    roles: tuple[str, ...]  # the fields of the plan that come with each chunk

    def __call__(self, index: int, X: Any, *vectors: Any) -> Accumulator:
        plan = replace(self.plan, **dict(zip(self.roles, vectors, strict=True)))
        try:
            return accumulate(X, plan, index)
        except InputError as error:
            raise InputError(f"In partition {index} of X: {error}") from None


def _merged(*accumulators: Accumulator) -> Accumulator:
    return reduce(Accumulator.merged, accumulators)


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
        values = da.from_array(np.asarray(values), name=False)
    lengths = _lengths(X, True) or ()
    if values.shape[:1] != (sum(lengths),):
        raise InputError(
            f"{role} has shape {values.shape}, but X has {sum(lengths)} rows. "
            "Give one value for each row."
        )
    return _blocks(values.rechunk({0: lengths}))


@dataclass
class DaskStream(Stream):
    X: Any

    def accumulate(self, plan: Plan) -> Accumulator:
        from dask import delayed

        X = self.X
        if getattr(X, "ndim", None) != 2:
            raise InputError("X must be a Dask array of rows by columns, or a Dask data frame.")
        if plan.y is None:
            raise InputError("y is missing. Give the response, one value for each row of X.")
        given = {role: getattr(plan, role) for role in VECTORS}
        others = sum(isinstance(one, str) for one in given.values()) + np.size(plan.drop or ())
        require_room(X.shape[1] - others, plan.fold_count)
        vectors = {
            role: _cut_like(X, role, values)
            for role, values in given.items()
            if not (values is None or isinstance(values, str | Integral))
        }
        bare: dict[str, Any] = dict.fromkeys(vectors)
        task = delayed(_Task(replace(plan, **bare), tuple(vectors)).__call__)
        chunks = zip(_blocks(X), *vectors.values(), strict=True)
        level = [task(index, *chunk) for index, chunk in enumerate(chunks)]
        while len(level) > 1:
            level = [delayed(_merged)(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        accumulator: Accumulator = level[0].compute()
        return accumulator
