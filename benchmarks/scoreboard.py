"""How well surefit chooses, on simulations with a known truth and on splits of real data.

    python benchmarks/scoreboard.py [choice] [real] [noise] [df] [null] [--data FOLDER]

The method was developed on seeds below 2000, and is reported on those from 2000 on.
"""

import argparse
import multiprocessing
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from printing import header, row
from scipy import sparse, stats
from simulation import SETTINGS, Setting, sample
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from workloads import REAL, real

import surefit as sf

FIXED = [sf.Lasso(), sf.Ridge(), sf.ElasticNet(), sf.MCP(), sf.SCAD()]
MCP_CV = 1 + 2 * FIXED.index(sf.MCP())
CALIBRATED = [
    Setting(200, 20, "none", "5", 2, "normal"),
    Setting(100, 50, "ar", "5", 2, "normal"),
    Setting(100, 300, "ar", "5", 5, "normal"),
]


def lasso_cv(X, y) -> tuple[np.ndarray, float]:
    """scikit-learn's, at its defaults, on standardized columns."""
    scaler, lasso = make_pipeline(StandardScaler(with_mean=not sparse.issparse(X)), LassoCV()).fit(
        X, y
    )
    coef = lasso.coef_ / scaler.scale_
    return coef, lasso.intercept_ - (0 if sparse.issparse(X) else scaler.mean_ @ coef)


def choice_trial(number: int, seed: int) -> np.ndarray:
    """Risks by SURE and by CV for each fixed penalty, then of the default and of LassoCV."""
    data = sample(SETTINGS[number], [number, seed])
    models = [sf.fit(data.X, data.y, one, criterion=name) for one in FIXED for name in (None, "cv")]
    fits = [(model.coef, model.intercept) for model in [*models, sf.fit(data.X, data.y)]]
    return np.array([data.risks(*fit) for fit in [*fits, lasso_cv(data.X, data.y)]])


def choice(run, seeds) -> None:
    risks = np.array(
        [np.mean(run(partial(choice_trial, k), seeds), axis=0) for k in range(len(SETTINGS))]
    )
    ratios = np.concatenate(
        [risks[:, 0:-2:2] / risks[:, 1:-2:2], risks[:, [-2]] / risks[:, [-1, MCP_CV]]], axis=1
    )
    header(
        "setting",
        *(f"{one.name}: SURE / CV" for one in FIXED),
        "auto / LassoCV",
        "auto / MCP by CV",
    )
    for setting, cells in zip(SETTINGS, ratios, strict=True):
        row(setting, *cells[:, 0])
    for kind, where in enumerate(["", ", at new rows"]):
        row("**geometric mean**" + where, *stats.gmean(ratios[..., kind]))
        row("**worst**" + where, *ratios[..., kind].max(axis=0))


def real_trial(name: str, folder: Path, seed: int) -> list[float]:
    X, y = real(name, folder)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 4 // 5])
    models = sf.fit(X[train], y[train]), sf.fit(X[train], y[train], "mcp", criterion="cv")
    fits = [*((model.coef, model.intercept) for model in models), lasso_cv(X[train], y[train])]
    return [np.mean((y[test] - X[test] @ coef - intercept) ** 2) for coef, intercept in fits]


def real_sets(run, seeds, folder: Path) -> None:
    header("data", "splits", "auto / LassoCV", "auto / MCP by CV")
    for name in [*REAL, "we8there"]:
        some = seeds[: 4 if name in ("wheat", "we8there") else None]
        ours, mcp, lasso = np.mean(run(partial(real_trial, name, folder), some), axis=0)
        row(name, len(some), ours / lasso, ours / mcp)


def noise_trial(number: int, seed: int) -> list[float]:
    """Ours; RSS / (n - df) at the lasso by GCV, then by CV; and the same at ridge by GCV."""
    data = sample(SETTINGS[number], [number, seed])
    rivals = [("lasso", "gcv"), ("lasso", "cv"), ("ridge", "gcv")]
    models = [sf.fit(data.X, data.y, penalty, criterion=name) for penalty, name in rivals]
    residual = [
        np.sum((data.y - one.predict(data.X)) ** 2) / (len(data.y) - one.df) for one in models
    ]
    return [models[0].noise_variance, *residual]


def noise(run, seeds) -> None:
    header("median estimate of 1", "ours", "lasso by GCV", "lasso by CV", "ridge by GCV")
    wide = [k for k, setting in enumerate(SETTINGS) if setting.p > setting.n]
    estimates = np.array([run(partial(noise_trial, k), seeds) for k in wide])
    medians = np.median(estimates, axis=1)
    for k, cells in zip(wide, medians, strict=True):
        row(SETTINGS[k], *cells)
    row("**share within 15%**", *np.mean(np.abs(medians - 1) <= 0.15, axis=0))
    row("**root mean square log error**", *np.sqrt(np.mean(np.log(estimates) ** 2, axis=(0, 1))))


def df_trial(setting: Setting, penalty: sf.Penalty, seed: int) -> np.ndarray:
    """With X fixed: the noise's product with the error in the fit, reported df, loss and SURE."""
    data = sample(setting, 0)
    mean, errors = data.X @ data.beta, np.random.default_rng(seed).standard_normal(setting.n)
    lambdas = sf.fit_path(
        data.X, data.y, penalty, min_ratio=None if penalty.name == "ridge" else 0.04
    ).lambdas
    path = sf.fit_path(data.X, mean + errors, penalty, lambdas=lambdas)
    curve = path.risk("sure", noise_variance=1, seed=seed)
    fits = path.coef @ data.X.T + path.intercept[:, None]
    return np.column_stack(
        [
            fits,
            np.tile(errors, (len(path), 1)),
            curve.df,
            np.mean((fits - mean) ** 2, axis=1),
            curve.values,
        ]
    )


def df(run, seeds) -> None:
    header(
        "setting",
        "penalty",
        "worst df error / max(10%, 1)",
        "SURE / risk at the best lambda",
        "worst within 5 steps",
    )
    for setting in CALIBRATED:
        for penalty in FIXED:
            n, trials = setting.n, np.array(run(partial(df_trial, setting, penalty), seeds))
            fits, errors = trials[..., :n], trials[..., n : 2 * n]
            reported, risk, sure = trials[..., 2 * n :].mean(axis=0).T
            true = np.sum((fits - fits.mean(axis=0)) * errors, axis=(0, 2)) / (len(seeds) - 1)
            # The noise's own mean square is known to be 1; its chance excess is in every SURE.
            ratios = (sure - (np.mean(errors**2) - 1)) / risk
            near = ratios[max(risk.argmin() - 5, 0) : risk.argmin() + 6]
            worst = np.max(np.abs(reported - true) / np.maximum(0.1 * true, 1))
            row(
                setting, penalty.name, worst, ratios[risk.argmin()], near[np.abs(near - 1).argmax()]
            )


def null_trial(setting: Setting, family: str, seed: int) -> bool:
    data, rng = sample(setting, seed), np.random.default_rng([seed, 1])
    y = {
        "gaussian": data.y,
        "binomial": rng.random(setting.n) < 0.4,
        "poisson": rng.poisson(2, setting.n),
        "cox": np.column_stack([rng.exponential(size=setting.n), rng.random(setting.n) < 0.7]),
    }[family]
    return not sf.fit(data.X, y, family=family).coef.any()


def null(run, seeds) -> None:
    families = "gaussian", "binomial", "poisson", "cox"
    header("share of empty models", *families)
    for n, p, correlation, kind in [
        (20, 100, "none", "normal"), (200, 20, "none", "normal"), (100, 50, "ar", "heavy"),
        (100, 50, "none", "unequal"), (100, 500, "block", "normal"),
    ]:  # fmt: skip
        setting = Setting(n, p, correlation, "5", 0, kind)
        shares = (np.mean(run(partial(null_trial, setting, one), seeds)) for one in families)
        row(f"{n}x{p} {correlation} {kind}", *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["choice", "real", "noise", "df", "null"])
    parser.add_argument("--data", type=Path, help="the folder of the real data sets")
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=16)
    arguments = parser.parse_args()
    first, repeats = arguments.first_seed, arguments.repeats
    with multiprocessing.Pool(initializer=one_quiet_thread) as pool:
        run = partial(pool.map, chunksize=1)
        parts = {
            "choice": lambda: choice(run, range(first, first + repeats)),
            "real": lambda: (
                arguments.data and real_sets(run, range(first, first + repeats), arguments.data)
            ),
            "noise": lambda: noise(run, range(first, first + 12 * repeats)),
            "df": lambda: df(run, range(first, first + 60 * repeats)),
            "null": lambda: null(run, range(first, first + 5 * repeats)),
        }
        for part in arguments.parts:
            parts[part]()


def one_quiet_thread() -> None:
    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)  # LassoCV's


if __name__ == "__main__":
    main()
