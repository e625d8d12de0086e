"""Fit generated hard problems, and report every crash, NaN, slow fit and unflagged wrong answer.

python benchmarks/stress.py [COUNT] [FIRST_SEED]
"""

import collections
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

import surefit as sf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases import certificates

SLOW_SECONDS = 5


def hard_problem(rng: np.random.Generator) -> tuple:
    n, p = rng.choice([2, 3, 5, 12, 40, 150]), rng.choice([1, 2, 7, 30, 120, 260, 600])
    X = rng.standard_normal((n, p))
    kind = rng.integers(6)
    if kind == 1:  # near duplicates
        X = X[:, rng.integers(max(p // 3, 1), size=p)] + 10.0 ** rng.integers(-12, -1) * X
    elif kind == 2:
        X = rng.choice([0.03, 0.3]) * X + rng.standard_normal((n, 1))
    elif kind == 3:  # ties, copies and constants
        X = 1.0 * (rng.random((n, p)) < rng.choice([0.05, 0.5]))
    elif kind == 4:
        X = rng.standard_cauchy((n, p))
    y = X[:, :3].sum(axis=1) * rng.choice([0, 1, 1]) + rng.choice(
        [0, 1e-6, 1, 1]
    ) * rng.standard_normal(n)
    options = {"family": "gaussian"}  # some responses are 0 or 1
    if rng.random() < 0.3:
        X, y = X * 10 ** rng.uniform(-30, 30, p), y * 10 ** rng.uniform(-30, 30)
    elif rng.random() < 0.2:
        options["standardize"] = False
    if rng.random() < 0.25:
        options["weights"] = 10 ** (rng.uniform(-1, 1, n) * rng.choice([1, 6]))
    if rng.random() < 0.2:
        options["penalty_factors"] = 10 ** rng.uniform(-2, 2, p) * (np.arange(p) != 1)
    if rng.random() < 0.15:
        options["bounds"] = (0, np.inf)
    if rng.random() < 0.15:
        options["fit_intercept"] = False
    penalties = [
        sf.Lasso(),
        sf.Ridge(),
        sf.ElasticNet(),
        sf.MCP(),
        sf.SCAD(),
        sf.MCP(1.001),
        sf.SCAD(2.001),
        sf.MCP(2, 0.9),
    ]
    return (
        sparse.csc_array(X) if rng.random() < 0.2 else X,
        y,
        penalties[rng.integers(len(penalties))],
        options,
    )


def outcome(seed: int) -> str:
    rng = np.random.default_rng(seed)
    X, y, penalty, options = hard_problem(rng)
    start = time.perf_counter()
    path = sf.fit_path(X, y, penalty, **options)
    numbers = [path.coef, path.intercept, path.kkt]
    if seed % 5 == 0:
        criterion = rng.choice(
            ["sure", "sure", "cv", "gcv", "bic", "ebic"] + ["loo"] * (len(y) < 50)
        )
        model = sf.fit(X, y, "auto" if seed % 25 == 0 else penalty, criterion=criterion, **options)
        numbers += [model.coef, model.df, model.risk, model.risk_se, path.convexity().is_local]
    if time.perf_counter() - start > SLOW_SECONDS:
        return "slow"
    if not all(np.isfinite(values).all() for values in numbers):
        return "not finite"
    if not path.converged.all():
        return "flagged"
    if not path.lambdas.all() or not path.coef.any():
        return "certified"
    # Recomputing from rounded coefficients has an error of its own, which grows with their terms.
    terms = np.abs(path.coef) @ abs(X).T + np.abs(path.intercept)[:, None] + np.abs(y)
    spread = 1 if options.get("standardize", True) else abs(X).max()
    rounding = 1e-14 * spread * terms.max(axis=1) / path.lambdas
    allowed = 1e-6 * (max(np.abs(y).max(), 1) if penalty.name == "ridge" else 1) + rounding
    del options["family"]
    found = certificates(path, X, y, **options)
    return "certified" if (found <= allowed).all() else "wrong"


def tally(outcome: Callable[[int], str], tried: range, usual: str) -> None:
    """Count the outcomes, and list some seeds of each but the `usual` one."""
    seeds = collections.defaultdict(list)
    for seed in tried:
        try:
            seeds[outcome(seed)].append(seed)
        except sf.InputError as error:
            seeds[f"refused: {str(error)[:40]}"].append(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)
            line = [frame for frame in place if "site-packages" not in frame.filename][-1]
            seeds[f"crash: {str(error)[:60]} in {line.name}:{line.lineno}"].append(seed)
    for name, found in seeds.items():
        print(f"{len(found):6} {name} {found[:12] if name != usual else ''}")


def main(count: int = 10_000, first: int = 0) -> None:
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", sf.ConvergenceWarning)
    tally(outcome, range(first, first + count), "certified")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
