"""Penalties on groups, classes and responses, beside adelie, grpreg, skglm and glmnet.

    python benchmarks/groups.py speed | agreement | tuning

`speed` times paths of 100 lambdas, with every program at its default tolerance. `agreement` solves
small problems tightly. `tuning` compares the risk of models chosen by SURE and by CV.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from printing import header, row
from rivals import HERE, HOST, _install
from sklearn import datasets

import surefit as sf

CASES = [
    ("gaussian", "lasso", ["adelie", "grpreg", "skglm"]),
    ("binomial", "lasso", ["adelie", "grpreg", "skglm"]),
    ("gaussian", "mcp", ["grpreg"]),
    ("gaussian", "scad", ["grpreg"]),
    ("mgaussian", "lasso", ["adelie", "glmnet"]),
    ("multinomial", "lasso", ["adelie", "glmnet"]),
]
GRPREG = {"lasso": "grLasso", "mcp": "grMCP", "scad": "grSCAD"}
CAP, COMPILING = 12, 20  # seconds for a peer, and for skglm to compile


def simulate(n: int, p: int, family: str, seed: int = 0, effects: int = 20):
    """X, y, groups of five columns or four outputs, and the linear predictor."""
    rng, is_several = np.random.default_rng(seed), family.startswith("m")
    X = np.asfortranarray(rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1)))
    eta = X[:, :effects] @ rng.normal(size=(effects, 4)) / 3
    y = {
        "gaussian": eta[:, 0] + rng.normal(size=n),
        "binomial": 1.0 * (eta[:, 0] + rng.logistic(size=n) > 0),
        "mgaussian": eta + rng.normal(size=(n, 4)),
        "multinomial": (eta + rng.gumbel(size=(n, 4))).argmax(axis=1),
    }[family]
    return X, y, np.arange(p) // (1 if is_several else 5), eta


def run_peer(peer, X, y, groups, lambdas, family, penalty, tol=0.0):
    """Seconds and flat coefficients; infinite and None past the cap."""
    programs = _install(HOST[peer]).resolve()
    program, script = ("python", "blocks.py") if HOST[peer] != "r" else ("Rscript", "blocks.R")
    cap = CAP + COMPILING * (peer == "skglm")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "groups": groups, "lambdas": lambdas}.items():
            np.ascontiguousarray(values.T, float).tofile(Path(folder, f"{name}.bin"))
        job = [peer, family, GRPREG[penalty], str(tol)]
        command = [programs / program, (HERE / "peers" / script).resolve(), *job]
        try:
            seconds = float(subprocess.check_output(command, cwd=folder, timeout=cap))
        except subprocess.TimeoutExpired:
            return np.inf, None
        return seconds, np.fromfile(Path(folder, "coef.bin"))


def real(family: str):
    """scikit-learn's tables: three powers of each column as a group, or its pixels."""
    if family == "multinomial":
        X, y = datasets.load_digits(return_X_y=True)
        return X[:, X.std(axis=0) > 1], y, np.arange(np.sum(X.std(axis=0) > 1))
    load = datasets.load_breast_cancer if family == "binomial" else datasets.load_diabetes
    X, y = load(return_X_y=True)
    X = X[:, [len(set(column)) > 3 for column in X.T]]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    if family == "mgaussian":
        X, y = X[:, :-3], np.column_stack([X[:, -3:], y / y.std()])
    powers = (X[:, :, None] ** [1, 2, 3]).reshape(len(X), -1)
    return powers, y, np.arange(powers.shape[1]) // (1 if family == "mgaussian" else 3)


def speed() -> None:
    header("family", "penalty", "size", "surefit ms", "peers' ms", "speed-up", "memory over X")
    for family, penalty, peers in CASES:
        for X, y, groups, *_ in (
            simulate(200, 10_000, family),
            simulate(5000, 200, family),
            real(family),
        ):
            labels, times = None if family.startswith("m") else groups, []
            solve = partial(sf.fit_path, X, y, penalty, family=family, penalty_groups=labels)
            for _ in range(3):
                start, path = time.perf_counter(), solve()
                times.append(time.perf_counter() - start)
            tracemalloc.start()
            solve()
            memory = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            job = X, y, groups, path.lambdas, family, penalty
            found = {peer: run_peer(peer, *job)[0] for peer in peers}
            shown = ", ".join(f"{peer} {1000 * seconds:.0f}" for peer, seconds in found.items())
            size, ratio = f"{len(X):,} x {X.shape[1]:,}", min(found.values()) / min(times)
            row(family, penalty, size, round(1000 * min(times)), shown, ratio, memory)


def agreement() -> None:
    header("family", "size", "peer", "largest difference in a coefficient")
    for family, penalty, peers in CASES:
        for n, p in ((60, 100), (300, 40)) if penalty == "lasso" else ():
            X, y, groups, _ = simulate(n, p, family)
            path = sf.fit_path(
                X, y, family=family, penalty_groups=groups, n_lambdas=20, min_ratio=0.05
            )
            for peer in peers[:2]:
                coef = run_peer(peer, X, y, groups, path.lambdas, family, penalty, 1e-18)[1]
                is_whole = coef is not None and coef.size == path.coef.size
                gap = f"{np.abs(coef - path.coef.ravel()).max():.0e}" if is_whole else "no path"
                row(family, f"{n} x {p}", peer, gap)


def tuning(repeats: int = 20) -> None:
    header("size", "effects", "penalty", "risk by SURE over risk by CV")
    ratios = []
    for n, p, effects in (100, 50, 10), (100, 300, 10), (300, 100, 40):
        for penalty in "lasso", "mcp":
            risks = np.zeros(2)
            for seed in range(repeats):
                X, y, groups, eta = simulate(n, p, "gaussian", seed, effects)
                for k, criterion in enumerate(["sure", "cv"]):
                    model = sf.fit(X, y, penalty, penalty_groups=groups, criterion=criterion)
                    risks[k] += np.mean((model.predict(X) - eta[:, 0]) ** 2)
            ratios.append(risks[0] / risks[1])
            row(f"{n} x {p}", effects, penalty, ratios[-1])
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.3f}")


if __name__ == "__main__":
    {"speed": speed, "agreement": agreement, "tuning": tuning}[sys.argv[1]]()
