"""Curves and interactions on real tables, beside the lasso, LightGBM and the boosting machine EBM.

    python benchmarks/curves.py [TABLE ...] [--family binomial] [--seeds 0 1] [--fresh 15] [--ebm]
    python benchmarks/curves.py --check large wide straight

The tables, splits and errors are those of real.py. LightGBM stops early in each of five folds, and
the five are averaged. EBM has four outer bags, and runs on the first split of the Gaussian tables.
Every fit has one thread, and is timed by the processor. All run anew, unless --cached.
"""

import argparse
import itertools
import json
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import lightgbm
import numpy as np
import pandas as pd
import real
from interpret import glassbox
from printing import header, row
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import surefit as sf
from surefit.design.matching import new_terms

CACHE = real.HOME / "curves"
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


def run_peer(peer, task: real.Task, train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """Test error and seconds of processor time."""
    classes, (X, new) = sorted(set(train[task.y])), real.plainly_encoded(task, train, test)
    start = time.process_time()
    predicted = peer(task.family, X, real.response(task, train, classes), new)
    seconds = time.process_time() - start
    return [real.error_of(task.family, real.response(task, test, classes), predicted), seconds]


PEERS = {
    "lasso": lambda task, train, test: real.run_peer(
        task, train.sample(frac=1, random_state=0), test
    ),
    "LightGBM": partial(run_peer, boosted),
    "EBM": partial(run_peer, ebm),
}


def splits(frame: pd.DataFrame, arguments: argparse.Namespace) -> dict[str, tuple]:
    """Training and test rows, by name."""
    if not arguments.each_row_once:
        return {str(seed): real.split(frame, seed) for seed in arguments.seeds}
    parts = enumerate(KFold(4, shuffle=True, random_state=arguments.seeds[0]).split(frame))
    return {f"{arguments.seeds[0]}.{k}": (frame.iloc[a], frame.iloc[b]) for k, (a, b) in parts}


def peer_figures(name: str, task: real.Task, parts: dict[str, tuple], cached: bool) -> np.ndarray:
    """The mean test error and seconds."""
    found = []
    for split, part in parts.items():
        file = CACHE / f"{name}-{task.package}-{task.item}-{task.target[0]}-{split}.json"
        if not (cached and file.exists()):
            CACHE.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(PEERS[name](task, *part)))
        found.append(json.loads(file.read_text()))
    return np.mean(found, axis=0)


def beyond(model: sf.Model, test: pd.DataFrame) -> np.ndarray:
    """What the curves would add if they went on at their mean slope, and did not stay level."""
    X, added = new_terms(model.source, len(model.names), test).matrix(), np.zeros(len(test))
    for table in (one for one in model.tables if len(one.axes) == 1):
        x, knots = X[:, table.axes[0].columns[0]], table.axes[0].knots
        added += (x - x.clip(knots[0], knots[-1])) * np.polyfit(knots, table.values, 1)[0]
    return added


def run_surefit(
    task: real.Task, train: pd.DataFrame, test: pd.DataFrame, terms: str
) -> list[float]:
    """Test error, seconds of processor time, stated error, the cover of 90% intervals, and the
    test error of curves that go straight on."""
    family, start = task.family, time.process_time()
    model = sf.fit(train, task.y, family=family, terms=terms)
    seconds, y = time.process_time() - start, real.response(task, test, list(model.classes))
    cover = onward = np.nan
    if task.family == "gaussian":
        lower, upper = model.predict_interval(test).T
        cover = np.mean((lower <= y) & (y <= upper))
        onward = real.error_of(task.family, y, model.predict(test) + beyond(model, test))
    error = real.error_of(task.family, y, model.predict(test))
    return [error, seconds, real.stated_error(model), cover, onward]


def figures(arguments: argparse.Namespace, task: real.Task) -> dict[str, float]:
    """Ratios of means over the splits. EBM is compared on the first split alone."""
    parts = splits(real.load(task), arguments)
    runs = np.array([run_surefit(task, *part, arguments.terms) for part in parts.values()])
    error, seconds, stated, cover, onward = runs.mean(axis=0)
    lasso = trees = machine = np.full(2, np.nan)
    if arguments.peers:
        lasso = peer_figures("lasso", task, parts, arguments.cached)
    if arguments.peers and task.family in OBJECTIVES:
        trees = peer_figures("LightGBM", task, parts, arguments.cached)
    if task.family == "gaussian" and arguments.ebm and task.item not in arguments.no_ebm:
        machine = peer_figures("EBM", task, dict([*parts.items()][:1]), arguments.cached)
    return {
        "over lasso": error / lasso[0], "over LightGBM": error / trees[0],
        "over EBM": runs[0, 0] / machine[0], "s": seconds, "s over LightGBM": seconds / trees[1],
        "s over EBM": seconds / machine[1], "root of real / stated": np.sqrt(error / stated),
        "cover": cover, "straight on / level": onward / error,
    }  # fmt: skip


def ready() -> None:
    """One thread, and the compiled code loaded, so that no table is charged for that."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    X = np.random.default_rng(0).normal(size=(100, 3))
    for y in X[:, 0] + X[:, 1] ** 2, X[:, 0] > X[:, 1] ** 2, X.argmax(axis=1).astype(str):
        sf.fit(X[:, :2], y, terms="interactions")
    sf.fit(X[:, :2], np.column_stack([np.exp(X[:, 0] + X[:, 2]), X[:, 1] < 1]), family="cox")


def side_by_side(name: str, X: np.ndarray, y: np.ndarray, n: int, terms: str) -> None:
    """On the first n rows. The peak is of the process so far, so the order is by rising need."""
    fits = {
        "surefit, linear": lambda: sf.fit(X[:n], y[:n]).predict(X[n:]),
        f"surefit, {terms}": lambda: sf.fit(X[:n], y[:n], terms=terms).predict(X[n:]),
        "LightGBM": lambda: boosted("gaussian", X[:n], y[:n], X[n:]),
    }
    header(f"{name}, {n:,} x {X.shape[1]:,}", "test error", "s", "peak MB of the process")
    for label, fit in fits.items():
        start, error = time.process_time(), real.error_of("gaussian", y[n:], fit())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        row(label, f"{error:.3f}", time.process_time() - start, peak)


def wide(terms: str) -> None:
    frame = pd.read_csv(real.LIST.with_name("riboflavin.csv.gz"))
    values = pd.concat(parts := real.split(frame, 0)).to_numpy()
    side_by_side("riboflavin", values[:, 1:], values[:, 0], len(parts[0]), terms)


def large(terms: str, n: int = 100_000, p: int = 50) -> None:
    """Friedman's first function, of five of the columns."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n + 10_000, p))
    a, b, c, d, e = X.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(X))
    side_by_side("Noise of variance 1", X, y, n, terms)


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


CHECKS = {"wide": wide, "large": large, "straight": straight}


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
    parser.add_argument("--each-row-once", action="store_true", help="test on four folds in turn")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--cached", action="store_true", help="reuse the peers' last results")
    parser.add_argument("--jobs", type=int, default=1, help="tables at once")
    parser.add_argument("--check", nargs="+", choices=CHECKS, help="only these, and no tables")
    arguments = parser.parse_args()
    if arguments.check:
        ready()
        for name in (one for one in CHECKS if one in arguments.check):
            CHECKS[name](arguments.terms)
        return
    tasks = real.fresh_tasks(0) if arguments.fresh else real.listed_tasks()
    tasks = (one for one in tasks if one.family in arguments.family)
    tasks = (one for one in tasks if one.item in (arguments.tables or [one.item]))
    tasks, found = list(itertools.islice(tasks, arguments.fresh)), []
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn"), ready) as pool:
        for task, own in zip(tasks, pool.map(partial(figures, arguments), tasks), strict=True):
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
