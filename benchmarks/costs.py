"""Start-up, memory and growth with size.

python benchmarks/costs.py [start] [growth]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

from printing import header, row
from scipy import sparse
from speed import best_time
from workloads import simulated

import surefit as sf

SMALL_FIT = "import numpy as np, surefit as sf; X = np.eye(20)[:, :5]; sf.fit_path(X, X[:, 0])"
LONG_FIT = """
import numpy as np, surefit as sf
X = np.random.default_rng(0).standard_normal((3000, 6000)); y = X.sum(axis=1)
sf.fit_path(X[:30, :300], y[:30]); print(flush=True)
while True: sf.fit_path(X, y, "mcp", min_ratio=0.005)
"""


def seconds(function) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def interrupt_delay(after: float) -> float:
    command = [sys.executable, "-c", LONG_FIT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        time.sleep(after)
        process.send_signal(signal.SIGINT)
        return seconds(process.wait)


def start() -> None:
    header("", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
        for label in "import and a small fit, first run", "the same, later runs":
            command = [sys.executable, "-c", SMALL_FIT]
            row(label, seconds(partial(subprocess.run, command, env=environment, check=True)))
    X, y = simulated(100, 10, "ar", 0.5)
    row("a 100 x 10 MCP path", f"{best_time(lambda: sf.fit_path(X, y, 'mcp'))[0]:.4f}")
    row("Ctrl-C to exit, worst of three", max(map(interrupt_delay, (0.2, 1.5, 3))))


def growth() -> None:
    header("data", "MCP path, s", "peak memory over the size of X")
    for shape in [
        (10_000, 300, "ar", 0.5), (100_000, 300, "ar", 0.5), (400, 10_000, "ar", 0.5),
        (400, 100_000, "ar", 0.5), (20_000, 100_000, "sparse", 0.001),
    ]:  # fmt: skip
        X, y = simulated(*shape)
        taken = best_time(partial(sf.fit_path, X, y, "mcp"))[0]
        tracemalloc.start()
        sf.fit_path(X, y, "mcp")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        row("{:,} x {:,} {}".format(*shape), f"{taken:.3f}", peak / size)


if __name__ == "__main__":
    parts = {"start": start, "growth": growth}
    for part in sys.argv[1:] or parts:
        parts[part]()
