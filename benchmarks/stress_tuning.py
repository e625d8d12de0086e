"""Tune default fits on generated untidy problems in every family, and report what goes wrong.

    python benchmarks/stress_tuning.py [COUNT] [FIRST_SEED]

A claim of separation is checked by linear programming. A model is clearly worse if its excess
deviance on new rows is over twice the lasso's by CV, and by more than the noise of 20 df.
"""

import sys
import warnings

import numpy as np
from scipy import optimize, special
from stress import tally

import surefit as sf

FAMILIES = ["gaussian", "binomial", "poisson", "cox"]
NEW_ROWS = 500


def problem(rng: np.random.Generator, family: str) -> tuple:
    """Training rows with their options, and new rows with their true linear predictor."""
    n, p = rng.choice([15, 40, 100, 400]), rng.choice([2, 5, 12, 30])
    X = rng.standard_normal((n + NEW_ROWS, p)) + rng.choice([0, 1]) * rng.standard_normal(
        (n + NEW_ROWS, 1)
    )
    if rng.random() < 0.4:  # rare levels
        X[:, -2:] = rng.random((n + NEW_ROWS, 2)) < rng.choice([0.01, 0.05])
    beta = (
        rng.choice([0, 0.3, 1]) * rng.standard_normal(p) * (rng.random(p) < rng.choice([3 / p, 1]))
    )
    eta, options = X @ beta, {}
    eta /= max(eta.std() / 1.5, 1)
    if rng.random() < 0.25:
        options["offset"] = rng.uniform(-1, 1, n)
    if rng.random() < 0.25:
        options["weights"] = rng.uniform(0.3, 3, n)
    full = eta[:n] + options.get("offset", 0)
    y = {
        "gaussian": full + rng.standard_normal(n),
        "binomial": 1.0 * (rng.logistic(size=n) < full),
        "poisson": 1.0 * rng.poisson(np.exp(full)),
        "cox": np.column_stack([rng.exponential(np.exp(-full)).round(2), rng.random(n) < 0.7]),
    }[family]
    if rng.random() < 0.2:
        X[0, 0] = rng.choice([30, 1000])
    elif rng.random() < 0.15 and family in ("gaussian", "poisson"):
        y[0] += 1000
    return X[:n], y, options, X[n:], eta[n:]


def excess(family: str, eta: np.ndarray, truth: np.ndarray) -> float:
    """The expected deviance of a new row, less that of the truth."""
    if family == "binomial":
        chance = special.expit(truth)
        return 2 * np.mean(np.logaddexp(0, eta) - np.logaddexp(0, truth) - chance * (eta - truth))
    if family == "poisson":
        return 2 * np.mean(np.exp(eta.clip(max=50)) - np.exp(truth) * (1 + eta - truth))
    return np.var(eta - truth) if family == "cox" else np.mean((eta - truth) ** 2)


def is_separated(family: str, X: np.ndarray, y: np.ndarray) -> bool:
    """Whether some direction raises a margin and lowers none."""
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    if family == "cox":
        first, later = np.nonzero((y[:, 1:] > 0) & (y[:, 0] >= y[:, :1]))
        margins = X[first] - X[later]
    else:
        X = np.column_stack([X, np.ones(len(X))])
        margins = np.vstack([X[y > 0], -X[y == 0] if family == "binomial" else -X])
    found = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -found.fun > 1e-7


def outcome(seed: int) -> str:
    rng, family = np.random.default_rng(seed), FAMILIES[seed % 4]
    X, y, options, new, truth = problem(rng, family)
    model = sf.fit(X, y, family=family, **options)
    if not (np.isfinite([*model.coef, model.df, model.risk]).all() and model.converged):
        return "not finite, or not certified"
    for columns in list(model.path.solution.separating.values())[-1:]:
        if len(columns) and not is_separated(family, X[:, columns], y):
            return "false separation"
    ours = excess(family, new @ model.coef + model.intercept, truth) - 20 / len(X)
    if ours <= 0:
        return "sound"
    lasso = sf.fit(X, y, "lasso", family=family, criterion="cv", **options)
    if ours <= 2 * excess(family, new @ lasso.coef + lasso.intercept, truth):
        return "sound"
    return "worse, with a note" if model.cautions or model.source.notes else f"worse: {family}"


def main(count: int = 5000, first: int = 0) -> None:
    warnings.simplefilter("error")
    tally(outcome, range(first, first + count), "sound")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
