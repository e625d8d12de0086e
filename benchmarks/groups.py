"""Penalties on groups, classes and responses, beside adelie, grpreg and glmnet.

    python benchmarks/groups.py speed | agreement | tuning

`speed` times paths of 100 lambdas, with every program at its default tolerance. `agreement` solves
small problems tightly. `tuning` compares the risk of models chosen by SURE and by CV.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from printing import header, row
from rivals import HERE, HOST, _install

import surefit as sf

CASES = [
    ("gaussian", "lasso", ["adelie", "grpreg"]),
    ("binomial", "lasso", ["adelie", "grpreg"]),
    ("gaussian", "mcp", ["grpreg"]),
    ("gaussian", "scad", ["grpreg"]),
    ("mgaussian", "lasso", ["adelie", "glmnet"]),
    ("multinomial", "lasso", ["adelie", "glmnet"]),
]
GRPREG = {"lasso": "grLasso", "mcp": "grMCP", "scad": "grSCAD"}
CAP = 20  # seconds for a peer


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
    program, script = ("python", "blocks.py") if peer == "adelie" else ("Rscript", "blocks.R")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "groups": groups, "lambdas": lambdas}.items():
            np.ascontiguousarray(values.T, float).tofile(Path(folder, f"{name}.bin"))
        job = [peer, family, GRPREG[penalty], str(tol)]
        command = [programs / program, (HERE / "peers" / script).resolve(), *job]
        try:
            seconds = float(subprocess.check_output(command, cwd=folder, timeout=CAP))
        except subprocess.TimeoutExpired:
            return np.inf, None
        return seconds, np.fromfile(Path(folder, "coef.bin"))


def speed() -> None:
    header("family", "penalty", "size", "surefit ms", "peers' ms", "fastest over surefit")
    for family, penalty, peers in CASES:
        for n, p in (200, 10_000), (5000, 200):
            (X, y, groups, _), times = simulate(n, p, family), []
            labels = None if family.startswith("m") else groups
            for _ in range(3):
                start = time.perf_counter()
                path = sf.fit_path(X, y, penalty, family=family, penalty_groups=labels)
                times.append(time.perf_counter() - start)
            found = {
                one: run_peer(one, X, y, groups, path.lambdas, family, penalty)[0] for one in peers
            }
            shown = ", ".join(f"{one} {1000 * seconds:.0f}" for one, seconds in found.items())
            ratio = min(found.values()) / min(times)
            row(family, penalty, f"{n} x {p}", round(1000 * min(times)), shown, ratio)


def agreement() -> None:
    header("family", "size", "peer", "largest difference in a coefficient")
    for family, penalty, peers in CASES:
        for n, p in ((60, 100), (300, 40)) if penalty == "lasso" else ():
            X, y, groups, _ = simulate(n, p, family)
            path = sf.fit_path(
                X, y, family=family, penalty_groups=groups, n_lambdas=20, min_ratio=0.05
            )
            for peer in peers:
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
