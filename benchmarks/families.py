"""The gamma, Tweedie, negative binomial, Huber and (start, stop] families beside their peers.

    python benchmarks/families.py [speed] [agreement] [outliers] [--only FAMILY]

Needs micromamba, for R. A ratio after ">" is a lower bound: every peer was stopped by then.
"""

import argparse
from functools import partial

import numpy as np
from printing import header, row
from rivals import Arena
from scipy import stats
from simulation import Setting, sample
from speed import best_time, versus
from workloads import simulated

import surefit as sf

# Ours with its parameter given; that parameter; and the peers that fit it.
FAMILIES = {
    "gamma": ("gamma", 0.0, ["glum", "skglm", "glmnet"]),
    "tweedie": (sf.Tweedie(1.5), 1.5, ["glum", "glmnet"]),
    "negative_binomial": (sf.NegativeBinomial(2), 2.0, ["glum", "glmnet"]),
    "huber": (sf.Huber(1.345, 1), 1.345, ["skglm"]),
    "start-stop": ("cox", 0.0, ["glmnet"]),
}
SHAPES = (400, 20), (20_000, 100), (200, 2000)
FOLDS = 5
PATIENCE, LEAST_CAP = 6, 1.0  # a peer is stopped at so many times our time, but not before that
SETTINGS = [
    Setting(400, 40, "ar", "5", 2, "normal"),
    Setting(1000, 20, "none", "dense", 5, "normal"),
    Setting(200, 50, "block", "decaying", 2, "normal"),
    Setting(100, 50, "none", "15", 10, "normal"),
    Setting(100, 500, "ar", "5", 5, "normal"),
    Setting(200, 800, "none", "decaying", 2, "normal"),
]


def arena_for(name: str, n: int, p: int) -> tuple[np.ndarray, np.ndarray, Arena]:
    X, y = simulated(n, p, "ar", 0.5, family=name)
    return X, y, Arena(X, y, name.replace("start-stop", "cox"), FAMILIES[name][1])


def against(arena: Arena, peers: list[str], lambdas: np.ndarray, ours: float, folds: int) -> str:
    """The fastest peer at its default tolerance, and its time over ours."""
    cap, winner = max(PATIENCE * ours, LEAST_CAP), ""
    for peer in peers:
        seconds, coef = arena.run(peer, sf.Lasso(), lambdas, cap, folds=folds)
        if np.isnan(seconds):
            print(f"{peer} failed")
        elif seconds < cap and (folds or coef.shape[0] == len(lambdas)):
            cap, winner = seconds, peer
    return versus(ours, cap, winner)


def speed(names: list[str]) -> None:
    """A lasso path; and our default fit, parameter and all, beside their lasso's five folds."""
    times = "ours, s", "fastest peer, s", "ratio"
    header("family", "shape", *(f"path: {one}" for one in times), *(f"fit: {one}" for one in times))
    for name in names:
        family, _, peers = FAMILIES[name]
        for n, p in SHAPES:
            X, y, arena = arena_for(name, n, p)
            once, path = best_time(partial(sf.fit_path, X, y, family=family))
            tuned = best_time(partial(sf.fit, X, y, family=arena.family))[0]
            cells = [
                f"{ours:.3g} | {against(arena, peers, path.lambdas, ours, folds)}"
                for ours, folds in ((once, 0), (tuned, FOLDS))
            ]
            row(name, f"{n}x{p}", *cells)


def agreement(names: list[str]) -> None:
    """The largest difference in a coefficient, from peers that are run to a tight tolerance."""
    header("family", "shape", "peer", "penalty", "difference")
    tight = {"glm": 1e-15, "glmnet": 1e-18, "glum": 1e-10, "skglm": 1e-10}
    for name in names:
        family, _, peers = FAMILIES[name]
        for n, p in (300, 10), (60, 100):
            X, y, arena = arena_for(name, n, p)
            for peer in ["glm"] * (n > p and name != "huber") + peers:
                options = {"penalty": "none"} if peer == "glm" else {"min_ratio": 0.1}
                path = sf.fit_path(X, y, family=family, n_lambdas=10, **options)
                coef = arena.run(peer, sf.Lasso(), path.lambdas, 20, tight[peer])[1]
                found = (
                    "no answer" if coef is None else f"{abs(coef.toarray() - path.coef).max():.0e}"
                )
                row(name, f"{n}x{p}", peer, options.get("penalty", "lasso"), found)


def outlier_trial(setting: Setting, seed: int) -> list[float]:
    """Risks: Gaussian and Huber on clean data; Huber with outliers to both sides, and to one; and
    Gaussian with those."""
    data, rng = sample(setting, [setting.n, seed]), np.random.default_rng(seed)
    gross = (rng.permutation(setting.n) < setting.n / 20) * rng.uniform(20, 100, setting.n)
    both = gross * rng.choice([-1, 1], setting.n)
    cases = ("gaussian", 0), ("huber", 0), ("huber", both), ("huber", gross), ("gaussian", gross)
    models = (sf.fit(data.X, data.y + added, family=family) for family, added in cases)
    return [data.risks(one.coef, one.intercept)[1] for one in models]


def outliers(draws: int) -> None:
    """Risk at new rows, over that of the default Gaussian fit on clean data."""
    header("setting", "Huber, clean", "both sides", "one side", "Gaussian, one side")
    ratios = []
    for setting in SETTINGS:
        risks = np.mean([outlier_trial(setting, 2000 + seed) for seed in range(draws)], axis=0)
        ratios.append(risks[1:] / risks[0])
        row(setting, *ratios[-1])
    row("**geometric mean**", *stats.gmean(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed"])
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--draws", type=int, default=40, help="for each setting with outliers")
    arguments = parser.parse_args()
    if "speed" in arguments.parts:
        speed(arguments.only)
    if "agreement" in arguments.parts:
        agreement(arguments.only)
    if "outliers" in arguments.parts:
        outliers(arguments.draws)


if __name__ == "__main__":
    main()
