"""Tune default fits on generated untidy problems in every family, and report what goes wrong.

    python benchmarks/stress_tuning.py [COUNT] [FIRST_SEED]

Each is fitted plainly, with groups, with curves or with pairs; summarized; saved and loaded.
A claim of separation is checked by linear programming. A model is clearly worse if its excess
deviance on new rows is over twice the lasso's by CV, and by more than the noise of 20 df.
"""

import sys
import tempfile
import warnings

import numpy as np
from scipy import optimize, special
from sklearn.metrics import mean_tweedie_deviance
from stress import tally

import surefit as sf

FAMILIES = [
    "gaussian", "binomial", "poisson", "cox", "cox with entry", "multinomial", "several responses",
    "negative_binomial", "gamma", "tweedie", "huber",
]  # fmt: skip
NAMES = {"cox with entry": "cox", "several responses": "gaussian"}
# The power of the mean in the variance, for the families with a log link.
POWERS = {"poisson": 1, "negative_binomial": 1, "tweedie": 1.5, "gamma": 2}
NEW_ROWS = 500


def response(rng: np.random.Generator, family: str, eta: np.ndarray) -> np.ndarray:
    n, mean = len(eta), np.exp(eta)
    time, event = rng.exponential(1 / mean).round(2), rng.random(n) < 0.7
    entry, noise = rng.uniform(0, 1, n).round(2), rng.standard_normal((n, 2))
    return {
        "gaussian": eta + noise[:, 0],
        "huber": eta + rng.standard_t(2, n),
        "several responses": np.outer(eta, [1, -1]) + noise,
        "binomial": 1.0 * (rng.logistic(size=n) < eta),
        "multinomial": (np.outer(eta, [1, 0, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "poisson": 1.0 * rng.poisson(mean),
        "negative_binomial": 1.0 * rng.poisson(mean * rng.gamma(2, 1 / 2, n)),
        "gamma": mean * rng.gamma(2, 1 / 2, n),
        "tweedie": rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "cox": np.column_stack([time, event]),
        "cox with entry": np.column_stack([entry, entry + time + 0.01, event]),
    }[family]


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
    if rng.random() < 0.25 and family not in ("multinomial", "several responses"):
        options["offset"] = rng.uniform(-1, 1, n)
    if rng.random() < 0.25:
        options["weights"] = rng.uniform(0.3, 3, n)
    y = response(rng, family, eta[:n] + options.get("offset", 0))
    if rng.random() < 0.2:
        X[0, 0] = rng.choice([30, 1000])
    elif rng.random() < 0.15 and family in ("gaussian", "huber", *POWERS):
        y[0] += 1000
    options["family"] = NAMES.get(family, family)
    grouped = {"penalty_groups": rng.integers(max(p // 3, 1), size=p)}
    options |= rng.choice([{}, {}, grouped, {"terms": "curves"}, {"terms": "interactions"}])
    return X[:n], y, options, X[n:], eta[n:]


def excess(family: str, eta: np.ndarray, truth: np.ndarray) -> float:
    """The expected deviance of a new row, less that of the truth."""
    if family == "binomial":
        chance = special.expit(truth)
        return 2 * np.mean(np.logaddexp(0, eta) - np.logaddexp(0, truth) - chance * (eta - truth))
    if family == "multinomial":
        true = special.log_softmax(np.outer(truth, [1, 0, -1]), axis=1)
        return 2 * np.mean(np.sum(np.exp(true) * (true - special.log_softmax(eta, axis=1)), axis=1))
    if family in POWERS:
        return mean_tweedie_deviance(np.exp(truth), np.exp(eta.clip(-50, 50)), power=POWERS[family])
    truth = np.outer(truth, [1, -1]) if family == "several responses" else truth
    return np.var(eta - truth) if family.startswith("cox") else np.mean((eta - truth) ** 2)


def predictor(model: sf.Model, new: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of rows far outside
        return model.linear_predictor(new, np.zeros(len(new)) if model.has_offset else None)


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
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    X, y, options, new, truth = problem(rng, family)
    model = sf.fit(X, y, **options)
    eta = predictor(model, new)
    if not (np.isfinite([*eta.flat, model.df, model.risk]).all() and model.converged):
        return f"not finite, or not certified: {family}"
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.json")
        loaded = sf.load(f"{folder}/model.json")
    if loaded.summary() != model.summary() or (predictor(loaded, new) != eta).any():
        return "changed by saving"
    is_checked = model.path and family in ("binomial", "poisson", "cox")
    for columns in list(model.path.solution.separating.values())[-1:] if is_checked else ():
        if len(columns) and not is_separated(family, X[:, columns], y):
            return "false separation"
    if family == "multinomial" and len(model.classes) < 3:
        return "sound"
    if (ours := excess(family, eta, truth) - 20 / len(X)) <= 0:
        return "sound"
    plain = {name: one for name, one in options.items() if name not in ("terms", "penalty_groups")}
    lasso = sf.fit(X, y, "lasso", criterion="cv", **plain)
    if ours <= 2 * excess(family, predictor(lasso, new), truth):
        return "sound"
    return "worse, with a note" if model.cautions or model.source.notes else f"worse: {family}"


def main(count: int = 5000, first: int = 0) -> None:
    warnings.simplefilter("error")
    tally(outcome, range(first, first + count), "sound")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
