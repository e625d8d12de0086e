"""Time and memory on data that is not held in memory.

    python benchmarks/large.py tall FOLDER [--rows 20000000]
    python benchmarks/large.py logistic FOLDER [--rows 20000000]
    python benchmarks/large.py wide FOLDER [--columns 500000]

The data is written to FOLDER if it is not there yet: 16, 8 and 2.5 GB at the default sizes.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

TALL_COLUMNS, LOGISTIC_COLUMNS, FILE_ROWS = 100, 50, 1_000_000
ROW_GROUP = 2**17
WIDE_ROWS, BAND = 5000, 100

# The least that any method must do, with the same reader.
READ_AND_MULTIPLY = """
import sys, pathlib, polars as pl
total = 0
path = pathlib.Path(sys.argv[1])
for file in sorted(path.iterdir()) if path.is_dir() else [path]:
    scan = pl.scan_parquet(file)
    for start in range(0, scan.select(pl.len()).collect().item(), 2**17):
        X = scan.slice(start, 2**17).collect().to_numpy()
        total = total + X.T @ X
"""
READ = READ_AND_MULTIPLY.replace("total + X.T @ X", "total + len(X)")

# The command, which then says how many passes it made.
COUNTED = """
import atexit
from surefit.cli import app
from surefit.large.streams import FileStream
streams, reduce = set(), FileStream.reduce
def counted(stream, *arguments):
    streams.add(stream.passes + 1)
    return reduce(stream, *arguments)
FileStream.reduce = counted
atexit.register(lambda: print(max(streams)))
app()
"""


def write_logistic(file, rows):
    """One file. The predictors have correlation 0.2, and ten have effects, from 1 down to 0.002."""
    file.parent.mkdir(parents=True, exist_ok=True)
    rng, draft = np.random.default_rng(0), file.with_suffix(".draft")
    names = [*(f"x{j}" for j in range(LOGISTIC_COLUMNS)), "y"]
    schema = pa.schema([(name, pa.int8() if name == "y" else pa.float64()) for name in names])
    with pq.ParquetWriter(draft, schema, use_dictionary=False) as writer:
        for start in range(0, rows, ROW_GROUP):
            count = min(ROW_GROUP, rows - start)
            X = rng.standard_normal((LOGISTIC_COLUMNS, count)) + rng.standard_normal(count) / 2
            y = rng.logistic(size=count) < (-0.5) ** np.arange(10) @ X[:10] - 1
            writer.write_table(pa.table([*X, y.astype(np.int8)], schema=schema))
    draft.rename(file)


def write_tall(folder, rows):
    """Files share their predictors' values, shifted by a row count, and have their own noise."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((TALL_COLUMNS, min(rows, FILE_ROWS)))
    for k in range(-(-rows // FILE_ROWS)):
        columns = {f"x{j}": np.roll(column, j * k) for j, column in enumerate(X)}
        y = sum(columns[f"x{j}"] for j in range(10)) + 3 * rng.standard_normal(X.shape[1])
        frame = pl.DataFrame({**columns, "y": y}).head(rows - k * FILE_ROWS)
        frame.write_parquet(folder / f"{k:04}.parquet", compression="snappy")


def measured(*arguments):
    """Seconds, peak resident gigabytes and output of a new Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def cache(files):
    """Or the first to be timed would fill the cache for the rest."""
    for file in files:
        with file.open("rb") as data:
            while data.read(2**24):
                pass


def logistic(file, rows):
    write_logistic(small := file.with_name("warm-up.parquet"), 100_000)
    measured("-c", COUNTED, "fit", small, "-t", "y", "--stream")  # compiles
    small.unlink()
    cache([file])
    floor, memory, _ = measured("-c", READ, file)
    print(f"one read: {floor:.1f} s, {memory:.2f} GB", flush=True)
    seconds, memory, output = measured("-c", COUNTED, "fit", file, "-t", "y", "--stream", "--json")
    text, passes = output.rsplit(maxsplit=1)
    model = json.loads(text)
    assert (model["n_rows"], model["family"]) == (rows, "binomial")
    print(
        f"default fit: {int(passes)} passes, {seconds:.1f} s ({seconds / floor:.1f} reads), "
        f"{memory:.2f} GB; {model['penalty']} with {len(model['selected'])} predictors, of 10 "
        f"true; certificate {model['kkt']:.1e}"
    )


def tall(folder, rows):
    cache(folder.iterdir())
    floor, memory, _ = measured("-c", READ_AND_MULTIPLY, folder)
    print(f"read and X'X: {floor:.1f} s, {memory:.2f} GB")
    for criterion in ("sure", "cv"):
        command = ("-m", "surefit", "fit", folder, "-t", "y", "--json", "--criterion", criterion)
        seconds, memory, output = measured(*command)
        model = json.loads(output)
        assert model["n_rows"] == rows
        print(
            f"fit by {criterion}: {seconds:.1f} s ({seconds / floor:.2f} times), {memory:.2f} GB; "
            f"{model['penalty']} with {len(model['selected'])} predictors, of 10 true"
        )


def write_wide(file, columns):
    """Genotypes 0, 1 and 2, with allele frequencies from 0.05 to 0.5."""
    file.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(file, "w+", np.int8, (WIDE_ROWS, columns))
    bars = rng.integers(13, 128, columns, np.uint8)
    for top in range(0, WIDE_ROWS, BAND):
        X[top : top + BAND] = (rng.integers(0, 256, (2, BAND, columns), np.uint8) < bars).sum(
            axis=0, dtype=np.int8
        )
    X.flush()


def wide(file):
    import surefit as sf

    X, rng = np.load(file, mmap_mode="r"), np.random.default_rng(1)
    causal = rng.choice(X.shape[1], 50, replace=False)
    signal = X[:, causal] @ rng.choice([-1.0, 1.0], len(causal))
    y = signal + signal.std() * rng.standard_normal(len(X))
    sf.fit_path(np.array(X[:100, :1000]), y[:100], "mcp")  # compiles
    tracemalloc.start()
    start = time.perf_counter()
    path = sf.fit_path(X, y, "mcp")
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    print(
        f"{X.shape}: {len(path)} lambdas in {seconds:.1f} s, {peak / 1e9:.2f} GB allocated, "
        f"certificate {path.kkt.max():.1e}, up to {np.diff(path.sparse_coef.indptr).max()} columns"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["tall", "logistic", "wide"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=500_000)
    parser.add_argument("--write-only", action="store_true")
    given = parser.parse_args()
    name, size, write, run = {
        "tall": (f"tall-{given.rows}", given.rows, write_tall, tall),
        "logistic": (f"logistic-{given.rows}.parquet", given.rows, write_logistic, logistic),
        "wide": (
            f"wide-{given.columns}.npy",
            given.columns,
            write_wide,
            lambda file, _: wide(file),
        ),
    }[given.kind]
    data = given.folder / name
    if given.write_only:
        write(data, size)
    else:
        if not data.exists():  # in a process of its own: a child inherits its parent's peak memory
            measured(*sys.argv, "--write-only")
        run(data, size)
