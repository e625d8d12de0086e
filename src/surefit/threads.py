"""Use every core through one thread pool, with BLAS held to one thread meanwhile.

NumPy and SciPy each ship a BLAS whose idle threads spin, and Numba's own `parallel=True` kills a
forked child. Kernels release the GIL instead, and this pool runs them.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to another thread costs about as much as this many multiplications.
WORTH_A_THREAD = 400_000


class _Shared:
    """What the fits running in this process share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.cores = 0  # that BLAS had before they held it
        self.limits: dict[Any, int] = {}  # of each library, to be restored
        self.by_thread: set[Any] = set()  # the libraries that keep a limit for each thread
        self.pool = ThreadPoolExecutor(thread_name_prefix="surefit")
        self.local = threading.local()


_shared = _Shared()


def _start_afresh() -> None:
    global _shared
    if _shared.users:
        _set_limits(_shared.limits)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_limits(limits: dict[Any, int]) -> None:
    """threadpoolctl obeys only the first thread to set a limit, until that leaves a `with` block.
    This block limits nothing, and frees BLAS for the thread of the last fit, or the user's."""
    if limits:
        with _blas().select(user_api=[]).limit():
            for library, threads in limits.items():
                library.set_num_threads(threads)


def _cores() -> int:
    """As many as BLAS is allowed, so OMP_NUM_THREADS and joblib's limits hold for us too."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usual = int(asked) if asked.isdecimal() else os.cpu_count() or 1
    return min((int(lib.num_threads) for lib in _blas().lib_controllers), default=usual)


def workers() -> int:
    """How many threads a `parallel_map` called from here would use."""
    return 1 if getattr(_shared.local, "busy", False) else _shared.cores or _cores()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last concurrent fit leaves."""
    shared = _shared
    with shared.lock:
        own = {lib: count for lib in _blas().lib_controllers if (count := lib.num_threads) > 1}
        if shared.users == 0:
            shared.cores, shared.limits, shared.by_thread = _cores(), own, set()
        else:  # held by another thread, and yet free in this one
            shared.by_thread.update(own)
        _set_limits(dict.fromkeys(own, 1))
        shared.users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.users -= 1
            _set_limits({lib: own[lib] for lib in own.keys() & shared.by_thread})
            if shared.users == 0:
                common = shared.limits.keys() - shared.by_thread
                _set_limits({lib: shared.limits[lib] for lib in common})
                shared.cores = 0


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], work: float = float("inf")
) -> list[Result]:
    """Apply `function` to each item, on all cores if `work` (multiplications in all) pays for it.

    The caller takes items too, so Ctrl-C is felt after one item.
    """
    helpers = min(workers(), len(items)) - 1
    if helpers < 1 or work < WORTH_A_THREAD:
        return [function(item) for item in items]
    waiting = iter(range(len(items)))
    results: dict[int, Result] = {}

    def take_items() -> None:
        _shared.local.busy = True
        try:
            with serial_blas():
                for index in waiting:
                    results[index] = function(items[index])
        finally:
            _shared.local.busy = False
            for _ in waiting:  # after a failure, nobody starts another item
                pass

    futures = [_shared.pool.submit(take_items) for _ in range(helpers)]
    take_items()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(len(items))]


def spans(length: int, size: int) -> list[slice]:
    """Cut range(length) into the fewest nearly equal slices of at most `size`."""
    count = max(1, -(-length // max(size, 1)))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def shares(length: int, work: float) -> list[slice]:
    """Cut range(length) into one slice for each thread that `work` pays for."""
    return spans(length, length if work < WORTH_A_THREAD else -(-length // workers()))


def interruptible(function: Callable[[], Result]) -> Result:
    """Wait for one long LAPACK call in a way that Ctrl-C can break."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()
