"""Curves and interactions on real tables, beside the lasso, LightGBM and the boosting machine EBM.

    python benchmarks/curves.py [TABLE ...] [--family binomial] [--seeds 0 1] [--fresh 15] [--ebm]

The tables, splits and errors are those of real.py. LightGBM stops early in each of five folds, and
the five are averaged. EBM has four outer bags. The peers' results are kept under benchmarks/.peers.
"""

import argparse
import itertools
import json
import resource
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
import real
from interpret import glassbox
from printing import header, row
from sklearn.model_selection import KFold

import surefit as sf
from surefit.design.matching import new_terms

CACHE = real.HOME / "curves.json"
OBJECTIVES = {
    "gaussian": "regression",
    "binomial": "binary",
    "poisson": "poisson",
    "multinomial": "multiclass",
}


def boosted(family: str, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    settings = {"objective": OBJECTIVES[family], "learning_rate": 0.05, "verbose": -1}
    settings["num_class"] = y.max() + 1 if family == "multinomial" else 1
    found = []
    for train, held in KFold(5, shuffle=True, random_state=0).split(X):
        trees = lightgbm.train(
            settings | {"num_threads": 1}, lightgbm.Dataset(X[train], y[train]), 2000,
            [lightgbm.Dataset(X[held], y[held])],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )  # fmt: skip
        found.append(trees.predict(new))
    return np.mean(found, axis=0)


def ebm(family: str, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return glassbox.ExplainableBoostingRegressor(outer_bags=4, n_jobs=1).fit(X, y).predict(new)


def run_peer(peer, task: real.Task, frame: pd.DataFrame, seed: int) -> list[float]:
    """Test error and seconds of processor time."""
    key = repr((peer.__name__, *task, seed))
    if key not in (json.loads(CACHE.read_text()) if CACHE.exists() else {}):
        train, test = real.split(frame, seed)
        classes, (X, new) = sorted(set(train[task.y])), real.plainly_encoded(task, train, test)
        start = time.process_time()
        predicted = peer(task.family, X, real.response(task, train, classes), new)
        seconds = time.process_time() - start
        error = real.error_of(task.family, real.response(task, test, classes), predicted)
        known = json.loads(CACHE.read_text()) if CACHE.exists() else {}
        CACHE.write_text(json.dumps(known | {key: [error, seconds]}))
    return json.loads(CACHE.read_text())[key]


def beyond(model: sf.Model, test: pd.DataFrame) -> np.ndarray:
    """What the curves would add if they went on at their mean slope, and did not stay level."""
    X, added = new_terms(model.source, len(model.names), test).matrix(), np.zeros(len(test))
    for table in (one for one in model.tables if len(one.axes) == 1):
        x, knots = X[:, table.axes[0].columns[0]], table.axes[0].knots
        added += (x - x.clip(knots[0], knots[-1])) * np.polyfit(knots, table.values, 1)[0]
    return added


def run_surefit(task: real.Task, frame: pd.DataFrame, seed: int, terms: str) -> list[float]:
    """Test error, seconds of processor time, stated error, the cover of 90% intervals, and the
    test error of curves that go straight on."""
    train, test = real.split(frame, seed)
    family, start = "poisson" if task.family == "poisson" else None, time.process_time()
    model = sf.fit(train, task.y, family=family, terms=terms)
    seconds, y = time.process_time() - start, real.response(task, test, list(model.classes))
    cover = onward = np.nan
    if task.family == "gaussian":
        lower, upper = model.predict_interval(test).T
        cover = np.mean((lower <= y) & (y <= upper))
        onward = real.error_of(task.family, y, model.predict(test) + beyond(model, test))
    error = real.error_of(task.family, y, model.predict(test))
    return [error, seconds, real.stated_error(model), cover, onward]


def figures(task: real.Task, arguments: argparse.Namespace) -> dict[str, float]:
    """Ratios of means over the splits. EBM is compared on the first split alone."""
    frame, seeds = real.load(task), arguments.seeds
    runs = np.array([run_surefit(task, frame, seed, arguments.terms) for seed in seeds])
    error, seconds, stated, cover, onward = runs.mean(axis=0)
    lasso = np.mean([real.cached_peer(task, frame, seed, False)[0] for seed in seeds])
    trees = machine = np.full(2, np.nan)
    if task.family in OBJECTIVES:
        trees = np.mean([run_peer(boosted, task, frame, seed) for seed in seeds], axis=0)
    if task.family == "gaussian" and arguments.ebm and task.item not in arguments.no_ebm:
        machine = run_peer(ebm, task, frame, seeds[0])
    return {
        "over lasso": error / lasso, "over LightGBM": error / trees[0],
        "over EBM": runs[0, 0] / machine[0], "s": seconds, "s over LightGBM": seconds / trees[1],
        "s over EBM": seconds / machine[1], "root of real / stated": np.sqrt(error / stated),
        "cover": cover, "straight on / level": onward / error,
    }  # fmt: skip


def large(terms: str, n: int = 100_000, p: int = 50) -> None:
    """Friedman's first function, of five of the columns."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n + 10_000, p))
    a, b, c, d, e = X.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(X))
    fits = {
        "surefit": lambda: sf.fit(X[:n], y[:n], terms=terms).predict(X[n:]),
        "LightGBM": lambda: boosted("gaussian", X[:n], y[:n], X[n:]),
    }
    header("fit", "test error (the noise is 1)", "s", "peak MB of the process")
    for name, fit in fits.items():
        start, error = time.process_time(), real.error_of("gaussian", y[n:], fit())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        row(name, f"{error:.3f}", time.process_time() - start, peak)


def straight(terms: str, draws: int = 40) -> None:
    """Correlated normal columns, of which three in five have a linear effect."""
    header("rows", "columns", "test error over the linear fit's", "draws with a curve or pair")
    for n, p in (30, 3), (100, 5), (100, 40), (300, 10), (1000, 20):
        found = []
        for rng in map(np.random.default_rng, range(1000, 1000 + draws)):
            X = rng.normal(size=(n + 2000, p)) + 0.5 * rng.normal(size=(n + 2000, 1))
            y = X @ (rng.normal(size=p) * (rng.random(p) < 0.6)) + 1.5 * rng.normal(size=len(X))
            fits = [sf.fit(X[:n], y[:n], terms=one) for one in (terms, "linear")]
            errors = [real.error_of("gaussian", y[n:], one.predict(X[n:])) for one in fits]
            found.append([errors[0] / errors[1], bool(fits[0].tables)])
        row(str(n), str(p), *(f"{one:.3f}" for one in np.mean(found, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help="items of the list; by default all")
    parser.add_argument("--family", nargs="+", default=[*OBJECTIVES, "cox"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5), help="of the splits")
    parser.add_argument("--terms", default="interactions")
    parser.add_argument("--ebm", action="store_true", help="run EBM too, which is slow")
    parser.add_argument("--no-ebm", nargs="+", default=(), help="but not on these tables")
    parser.add_argument("--fresh", type=int, help="draw so many tables that are not on the list")
    parser.add_argument("--large", action="store_true", help="only time 100,000 x 50")
    parser.add_argument("--straight", action="store_true", help="only try truly linear data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.large or arguments.straight:
        return (large if arguments.large else straight)(arguments.terms)
    tasks = real.fresh_tasks(0) if arguments.fresh else real.listed_tasks()
    tasks = (one for one in tasks if one.family in arguments.family)
    tasks = (one for one in tasks if one.item in (arguments.tables or [one.item]))
    found = []
    for task in itertools.islice(tasks, arguments.fresh):
        own = figures(task, arguments)
        if not found:
            header("table", "family", *own)
        found.append({"family": task.family} | own)
        row(task.name, task.family, *(f"{one:.3f}" for one in own.values()))
    header("family", "", *own)
    for family, group in pd.DataFrame(found).set_index("family").groupby("family"):
        usual = {"geometric mean": np.exp(np.log(group).mean()), "median": group.median()}
        for name, values in (usual | {"least": group.min(), "most": group.max()}).items():
            row(family, name, *(f"{one:.3f}" for one in values))


if __name__ == "__main__":
    main()
