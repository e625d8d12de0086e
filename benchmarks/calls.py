"""The time of every public call and command, with default arguments, in every family.

    python benchmarks/calls.py [--cpu] [--sizes small usual ...] [--families gaussian ...]

The table has numbers with missing values, two categories and a date. Each call is timed once, on a
model that has worked nothing out yet. A call that a family refuses is a dash. The commands run in
this process; what starting one adds is in the last table.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from printing import header, row
from stress_tuning import FAMILIES, NAMES, response
from typer.testing import CliRunner

import surefit as sf
from surefit.cli.commands import app
from surefit.sklearn import SureClassifier, SureRegressor

SIZES = {"small": (150, 5), "usual": (1000, 12), "large": (10_000, 12)}  # rows, numeric columns


def table(family: str, n: int, p: int) -> tuple[pd.DataFrame, list[str]]:
    """With the names of its response."""
    rng = np.random.default_rng(n)
    X = rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))
    region, day = rng.integers(6, size=n), rng.integers(1000, size=n)
    eta = X[:, :4] @ [0.5, -0.4, 0.3, 0.1] + 0.3 * np.sin(2 * X[:, 0]) + 0.3 * (region == 1)
    X[rng.random(n) < 0.05, 1] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    frame = frame.assign(
        region=np.array([*"abcdef"])[region], smoker=rng.choice(["yes", "no"], n),
        day=(np.datetime64("2020-01-01") + day).astype(str),
    )  # fmt: skip
    y = pd.DataFrame(response(rng, family, eta)).add_prefix("y")
    return frame.join(y), list(y)


def command(*arguments: object) -> None:
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise sf.InputError(result.output)


def flags(family: str, names: list[str]) -> list[str]:
    """For the command, of the response."""
    if not family.startswith("cox"):
        return ["--family", NAMES.get(family, family), *(f"--target={name}" for name in names)]
    return [
        f"--{role}={name}"
        for role, name in zip(("event", "target", "start"), names[::-1], strict=False)
    ]


def calls(family: str, n: int, p: int, folder: Path) -> dict[str, Callable[[], object]]:
    (frame, names), name = table(family, n, p), NAMES.get(family, family)
    y, data, saved = names if names[1:] else names[0], folder / "table.csv", folder / "model.json"
    fit = partial(sf.fit, frame, y, family=name)
    model, path = fit(), sf.fit_path(frame, y, family=name)
    frame.to_csv(data, index=False)
    numbers = frame.filter(like="x").fillna(0)
    has_classes = bool(model.classes)

    def on(start: object, method: str, *arguments: object) -> Callable[[], object]:
        return partial(getattr(copy.deepcopy(start), method), *arguments)

    found = {
        "fit": fit,
        "fit, groups": partial(fit, penalty_groups="columns"),
        "fit, curves": partial(fit, terms="curves"),
        "fit, interactions": partial(fit, terms="interactions"),
        "fit_path": partial(sf.fit_path, frame, y, family=name),
        "path.at": on(path, "at", path.lambdas[20]),
    }
    for method in "select", "risk", "df", "convexity", "mfdr":
        found[f"path.{method}"] = on(path, method)
    for method in "predict", "predict_interval", "contributions":
        found[method] = on(model, method, frame)
    found["survival"] = on(model, "survival", frame, [1.0])
    found["performance"] = partial(getattr, copy.deepcopy(model), "performance")
    for method in "summary", "residuals", "inference", "stability", "validate":
        found[method] = on(model, method)
    estimator = SureClassifier() if has_classes else SureRegressor(family=name)
    return found | {
        "plot": lambda: model.plot().figure.canvas.draw(),
        "report": on(model, "report", folder / "report.html"),
        "save": on(model, "save", saved),
        "load": partial(sf.load, saved),
        "estimator": partial(estimator.fit, numbers, frame[y]),
        "surefit fit": partial(command, "fit", data, *flags(family, names)),
        "surefit predict": partial(command, "predict", saved, data),
    }


def timed(call: Callable[[], object], clock: Callable[[], float]) -> str:
    start = clock()
    try:
        call()
    except sf.InputError:
        return "-"
    return f"{clock() - start:.3f}"


def starts(folder: Path) -> None:
    data, saved = Path(__file__).parents[1] / "examples" / "diabetes.csv", folder / "model.json"
    header("in a new process, on examples/diabetes.csv", "seconds")
    for words in (
        ["--help"],
        ["fit", data, "--target=y", f"--save={saved}"],
        ["predict", saved, data],
    ):
        run = partial(subprocess.check_output, [sys.executable, "-m", "surefit", *words])
        row(f"surefit {words[0]}", timed(run, time.perf_counter))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES])
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    asked = parser.parse_args()
    clock = time.process_time if asked.cpu else time.perf_counter
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")

    def column(family: str, n: int, p: int) -> dict[str, str]:
        return {name: timed(call, clock) for name, call in calls(family, n, p, folder).items()}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for family in asked.families:  # imports and compiled code
            column(family, 100, 4)
        for size in asked.sizes:
            columns = [column(family, *SIZES[size]) for family in asked.families]
            header(
                "seconds, {:,} rows and {} numeric columns".format(*SIZES[size]), *asked.families
            )
            for call in columns[0]:
                row(call, *(times[call] for times in columns))
        starts(folder)


if __name__ == "__main__":
    main()
