"""Time the default fit, a lasso tuned by CV and a lasso path, beside glmnet on the same data.

    python benchmarks/defaults.py [workloads] [held-out] [memory] [--family NAME ...]

The paths share their lambdas, and cv.glmnet is given those too. Needs micromamba, for R.
"""

import argparse
import time
import tracemalloc
from functools import partial

import numpy as np
from printing import header, row
from rivals import Arena
from scipy import stats
from speed import best_time
from workloads import simulated

import surefit as sf

FAMILIES = ["gaussian", "binomial", "poisson", "cox"]
SHAPES = {  # rows, columns, and the kind and level of their structure
    "workloads": [
        (1000, 20, "ar", 0.5), (30_000, 100, "ar", 0.5), (300, 6000, "ar", 0.5),
        (12_000, 20_000, "sparse", 0.002), (4000, 60, "categories", 10),
    ],
    "held-out": [(250, 12, "equal", 0.3), (8000, 250, "ar", 0.8), (150, 1500, "ar", 0.3)],
}  # fmt: skip
CAP = 60  # seconds for a peer


def race(shapes: list[tuple], families: list[str], seed: int) -> None:
    header(
        "family", "shape", "default, s", "criterion", "cv.glmnet, s", "ratio", "lasso by CV, ratio",
        "path, s", "glmnet, ratio",
    )  # fmt: skip
    means = {}
    for family in families:
        ratios = []
        for shape in shapes:
            X, y = simulated(*shape, seed=seed, family=family)
            arena, fit = Arena(X, y, family), partial(sf.fit, X, y, family=family)
            default, model = best_time(fit)
            tuned = best_time(partial(fit, penalty="lasso", criterion="cv"))[0]
            solving, path = best_time(partial(sf.fit_path, X, y, family=family))
            plain, folded = (
                arena.run("glmnet", sf.Lasso(), path.lambdas, CAP, folds=k)[0] for k in (0, 10)
            )
            folded = min(folded, CAP)
            ratios.append([folded / default, folded / tuned, plain / solving])
            name = f"{shape[0]:,} x {X.shape[1]:,} {shape[2]}"
            times = f"{default:.3g}", model.criterion, f"{folded:.3g}"
            row(family, name, *times, *ratios[-1][:2], f"{solving:.3g}", ratios[-1][2])
        means[family] = stats.gmean(ratios, nan_policy="omit")
    header("geometric mean of the ratios", "default", "lasso by CV", "path")
    for family, figures in means.items():
        row(family, *figures)


def memory() -> None:
    header("default logistic fit", "s", "peak memory beside X, over the size of X")
    for n, p in (340_000, 5), (200_000, 300), (5_000_000, 20):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n, p))
        y = rng.logistic(size=n) < X[:, :4].sum(axis=1) / 2
        sf.fit(X[:2000], y[:2000])
        tracemalloc.start()
        start = time.perf_counter()
        sf.fit(X, y)
        row(
            f"{n:,} x {p}",
            time.perf_counter() - start,
            tracemalloc.get_traced_memory()[1] / X.nbytes,
        )
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SHAPES, "memory"])
    parser.add_argument("--family", nargs="+", default=FAMILIES)
    arguments = parser.parse_args()
    for seed, part in enumerate(SHAPES):
        if part in arguments.parts:
            race(SHAPES[part], arguments.family, seed)
    if "memory" in arguments.parts:
        memory()


if __name__ == "__main__":
    main()
