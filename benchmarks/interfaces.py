"""What frames, files, the report and the command cost. Run: python benchmarks/interfaces.py

Each figure is the best of several runs, taken in turn with what it is compared to. The exit status
is 1 if a target is missed.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import surefit as sf
from surefit.design.dataset import prepare
from surefit.io.files import read_table
from surefit.io.reading import Reading

FRAME_RATIO, FILE_RATIO, REPORT_SECONDS, HELP_SECONDS = 1.2, 1.5, 3.0, 0.3
FIRST_REPORT = """
import pickle, sys, time
model = pickle.load(open(sys.argv[1], "rb"))
model.path.at(model.lam)  # loads the solver, as the fit before any report has
start = time.perf_counter()
model.report(sys.argv[2])
print(time.perf_counter() - start)
"""


def table(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, :10] @ np.linspace(0.5, 2, 10) + rng.standard_normal(n)


def best_times(calls, repeats=3):
    times = np.empty((repeats, len(calls)))
    for i, j in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[j]()
        times[i, j] = time.perf_counter() - start
    return times.min(axis=0)


def frames(folder):
    """The default `fit`, and the cheapest call there is: one lasso path."""
    for n, p in (200, 10_000), (50_000, 200):
        X, y = table(n, p)
        names = [f"c{j}" for j in range(p)]
        kinds = {
            "pandas": pd.DataFrame(X, columns=names),
            "polars": pl.DataFrame(np.asfortranarray(X), schema=names, orient="row"),
            "Arrow": pa.table(dict(zip(names, np.ascontiguousarray(X.T), strict=True))),
        }
        for call in sf.fit, sf.fit_path:
            array, *others = best_times([partial(call, one, y) for one in (X, *kinds.values())])
            for kind, seconds in zip(kinds, others, strict=True):
                label = f"{call.__name__}, {n:,} x {p:,}, {kind} over the array's {array:.3f} s"
                yield label, seconds / array, FRAME_RATIO


def before_fitting(file):
    """All that the command does between its imports and the fit."""
    return prepare(read_table(str(file), Reading(["y"])), "y")


def files(folder):
    for n, p in (200, 10_000), (1_000_000, 20):
        X, y = table(n, p)
        file = folder / "table.csv"
        pl.DataFrame(X).with_columns(y=y).write_csv(file, float_precision=6)
        own, ours = best_times([partial(pl.read_csv, file), partial(before_fitting, file)])
        yield f"CSV, {n:,} x {p:,}, over polars' {own:.3f} s", ours / own, FILE_RATIO


def reports(folder):
    """The first in a process, so with the import of Matplotlib."""
    for n, p, penalty in (300, 20, "auto"), (200, 20_000, "mcp"), (200, 20_000, "ridge"):
        (folder / "model").write_bytes(pickle.dumps(sf.fit(*table(n, p), penalty)))
        command = [sys.executable, "-c", FIRST_REPORT, folder / "model", folder / "report.html"]
        seconds = min(float(subprocess.check_output(command)) for _ in range(2))
        yield f"report, {n:,} x {p:,}, {penalty}, seconds", seconds, REPORT_SECONDS


def start(folder):
    command = [sys.executable, "-m", "surefit", "fit", "--help"]
    yield (
        "--help, seconds",
        best_times([partial(subprocess.check_output, command)])[0],
        HELP_SECONDS,
    )


def main():
    parts = {part.__name__: part for part in (frames, files, reports, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().only:
            for label, figure, target in parts[name](Path(folder)):
                verdict = "" if figure <= target else "  MISSED"
                print(f"{label:<62}{figure:6.2f}  (target {target}){verdict}", flush=True)
                missed |= figure > target
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
