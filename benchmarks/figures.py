"""Whether the stated figures hold on real tables, and what they cost.

    python benchmarks/figures.py [TABLE ...] [--family gaussian] [--seeds 0 1]

Each table is fitted on three quarters of its rows, and tested on the rest. "real / stated" is for
the RMSE, or else for the root of the mean deviance; "rank" is the AUC or the concordance. Times
are over the fit's: of `performance`, of the whole summary, and of `validate`.
"""

import argparse
import time
import warnings
from collections.abc import Callable

import numpy as np
from printing import header, row
from real import Task, error_of, listed_tasks, load, response, split, stated_error

import surefit as sf
from surefit.families import FAMILIES


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def concordance(y: np.ndarray, predicted: np.ndarray) -> float:
    """Of a class, or of a time and an event."""
    times, events = (-y, y) if y.ndim == 1 else y.T
    known = (times[:, None] < times) & (events[:, None] > 0)
    return float(np.mean((np.sign(predicted[:, None] - predicted)[known] + 1) / 2))


def trial(task: Task, frame, seed: int, validate: bool) -> list[float]:
    train, test = split(frame, seed)
    start = time.process_time()
    model = sf.fit(train, task.y, family="poisson" if task.family == "poisson" else None)
    fit, first = time.process_time() - start, seconds(lambda: model.performance)
    times = [
        fit,
        first,
        first + seconds(model.summary),
        seconds(model.validate) if validate else np.nan,
    ]
    y, predicted = response(task, test, list(model.classes)), model.predict(test)
    rank = model.performance.get("auc", model.performance.get("concordance", np.nan))
    rank = rank if np.isnan(rank) else model.performance.interleaved or rank
    covered = np.nan
    if np.isnan(rank):
        lower, upper = model.predict_interval(test).T
        covered = np.mean((lower <= y) & (y <= upper))
    real_rank = np.nan if np.isnan(rank) else concordance(y, predicted)
    return [
        error_of(task.family, y, predicted),
        stated_error(model),
        covered,
        real_rank,
        rank,
        *times,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help="items of the list; by default all")
    parser.add_argument("--family", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5), help="of the splits")
    parser.add_argument("--validate", action="store_true", help="time that too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header(
        "table", "real / stated", "covered at 90%", "real - stated rank", "fit, s", "performance",
        "summary", "validate",
    )  # fmt: skip
    for family in options.family:
        found = []
        for task in listed_tasks():
            if task.family == family and task.item in (options.tables or [task.item]):
                frame = load(task)
                if not found:
                    trial(task, frame, 0, False)  # loads the compiled code
                trials = [trial(task, frame, seed, options.validate) for seed in options.seeds]
                real, stated, covered, real_rank, rank, fit, *times = np.mean(trials, axis=0)
                figures = np.sqrt(real / stated), covered, real_rank - rank, fit
                found.append([*figures, *np.divide(times, fit)])
                row(task.name, *cells(found[-1]))
        if found:
            row(f"mean, {family}", *cells(np.mean(found, axis=0)))


def cells(figures: list[float]) -> list[str]:
    forms = ".2f", ".1%", "+.3f", ".3f", ".0%", ".0%", ".1f"
    return [
        "" if np.isnan(one) else format(one, form) for one, form in zip(figures, forms, strict=True)
    ]


if __name__ == "__main__":
    main()
