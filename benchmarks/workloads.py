"""The data that speed is measured on. y has unit variance, where all elastic nets agree."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from simulation import autoregressive

Data = tuple[np.ndarray | sparse.csc_array, np.ndarray]


def response(X: np.ndarray, rng: np.random.Generator, effects: int, family: str) -> np.ndarray:
    beta = np.zeros(X.shape[1])
    sizes = rng.choice([-1, 1], effects) * rng.uniform(0.5, 1.5, effects)
    beta[rng.choice(len(beta), effects, replace=False)] = sizes
    signal = X @ beta
    signal = (signal - signal.mean()) / signal.std()
    n = len(signal)
    if family == "binomial":
        return 1.0 * (rng.logistic(size=n) < 2 * signal)
    if family == "poisson":
        return 1.0 * rng.poisson(np.exp(0.5 + 0.7 * signal))
    if family == "cox":
        event, censored = rng.exponential(np.exp(-signal)), rng.exponential(3, n)
        return np.column_stack([np.minimum(event, censored), event <= censored])
    if family == "start-stop":  # half of the rows enter late
        start = rng.exponential(1, n) * (rng.random(n) < 0.5)
        event, censored = rng.exponential(np.exp(-signal)), rng.exponential(3, n)
        return np.column_stack([start, start + np.minimum(event, censored), event <= censored])
    if family in ("gamma", "negative_binomial"):  # shape, or theta, 2
        amounts = rng.gamma(2, np.exp(0.5 + 0.7 * signal) / 2)
        return amounts if family == "gamma" else 1.0 * rng.poisson(amounts)
    if family == "tweedie":  # power 1.5
        roots = np.exp(0.35 * signal)
        return rng.gamma(1.0 * rng.poisson(roots), roots)
    if family == "huber":  # noise of variance 1, and a twentieth of gross outliers
        return np.sqrt(3) * signal + rng.standard_normal(n) + 50 * (rng.random(n) < 0.05)
    return signal + rng.standard_normal(n) / np.sqrt(3)


def simulated(
    n: int, p: int, kind: str, level: float, seed: int = 0, family: str = "gaussian"
) -> Data:
    """Signal-to-noise 3, from 20 effects, or 200 in sparse data."""
    rng = np.random.default_rng(seed)
    if kind == "sparse":
        normal = rng.standard_normal
        X = sparse.random_array((n, p), density=level, format="csc", rng=rng, data_sampler=normal)
    elif kind == "categories":  # indicators of `level` levels each, the later ones ever rarer
        size, chances = int(level), 0.6 ** np.arange(level + 1)
        codes = rng.choice(size + 1, (n, p // size), p=chances / chances.sum())
        X = 1.0 * (codes[:, :, None] == np.arange(1, size + 1)).reshape(n, -1)
    elif kind == "ar":
        X = autoregressive(rng.standard_normal((n, p)), level)
    else:
        X = np.sqrt(1 - level) * rng.standard_normal((n, p))
        X += np.sqrt(level) * rng.standard_normal((n, 1))
    return X, response(X, rng, 200 if kind == "sparse" else min(20, p), family)


REAL = {  # file, response, other columns that are not predictors
    "prostate": ("prostate.csv", "lpsa", ["train"]),
    "diabetes": ("diabetes.csv", "y", []),
    "hitters": ("hitters.csv", "Salary", []),
    "eye": ("eye.csv", "trim32", []),
    "riboflavin": ("riboflavin.csv.gz", "y", []),
    "wheat": ("wheat.csv.gz", "yield_env1", ["yield_env2", "yield_env4", "yield_env5"]),
    "diamonds": ("diamonds.csv.gz", "price", []),
}


def real(name: str, folder: Path) -> Data:
    if name == "we8there":
        X = sparse.csc_array(sparse.load_npz(folder / "we8there_X.npz"), dtype=float)
        return X, pl.read_csv(folder / "we8there_y.csv")["Overall"].to_numpy().astype(float)
    file, target, others = REAL[name.removesuffix(" pairs")]
    table = pl.read_csv(folder / file, infer_schema_length=None).drop(others).drop_nulls(target)
    text = [column for column, kind in table.schema.items() if kind == pl.String]
    predictors = (
        table.drop(target).to_dummies(text, drop_first=True) if text else table.drop(target)
    )
    X = np.ascontiguousarray(predictors.to_numpy(), float)
    if name.endswith(" pairs"):
        X = np.column_stack([X, *(a * b for a, b in itertools.combinations(X.T, 2))])
        X = np.ascontiguousarray(X[:, X.std(axis=0) > 0])
    return X, table[target].to_numpy().astype(float)


def workloads(folder: Path | None) -> dict[str, tuple[Callable[..., Data], float]]:
    """Name, maker and the last lambda as a share of the first."""
    named = {
        "100x1000": (partial(simulated, 100, 1000, "ar", 0.5), 0.05),
        "500x20000": (partial(simulated, 500, 20_000, "ar", 0.5), 0.05),
        "1000x2000 equal": (partial(simulated, 1000, 2000, "equal", 0.6), 0.01),
        "50000x500": (partial(simulated, 50_000, 500, "ar", 0.7), 0.001),
        "2000x50000": (partial(simulated, 2000, 50_000, "ar", 0.5), 0.05),
        "20000x100000 sparse": (partial(simulated, 20_000, 100_000, "sparse", 0.001), 0.05),
    }
    ratios = {"wheat": 0.05, "riboflavin": 0.05, "we8there": 0.001, "diamonds pairs": 0.001}
    for name, ratio in ratios.items() if folder else ():
        named[name] = partial(real, name, folder), ratio
    return named


# Not used in tuning the solver, but for 5000x30000 sparse.
HELD_OUT = {
    "300x8000": (partial(simulated, 300, 8000, "ar", 0.8, seed=11), 0.05),
    "700x3000 equal": (partial(simulated, 700, 3000, "equal", 0.3, seed=12), 0.05),
    "8000x900": (partial(simulated, 8000, 900, "ar", 0.3, seed=13), 0.001),
    "5000x30000 sparse": (partial(simulated, 5000, 30_000, "sparse", 0.005, seed=14), 0.05),
    "8000x20000 sparse": (partial(simulated, 8000, 20_000, "sparse", 0.003, seed=15), 0.05),
}
