"""Run Python peers in their own environment. Each line of input is a job; each answer a line.

A job runs in a forked child, which can be killed at its time limit without losing what skglm has
compiled. Peers that do not standardize have that done for them, inside the timing.
"""

import json
import multiprocessing
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse


def standardized(X):
    if sparse.issparse(X):
        scale = np.sqrt(np.asarray(X.power(2).mean(0) - np.square(X.mean(0))).ravel())
        scale[scale == 0] = 1
        return sparse.csc_matrix(X @ sparse.diags(1 / scale)), scale
    Z = X - X.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
    Z /= scale
    return Z, scale


def run_pycasso(X, y, lambdas, job):
    import pycasso

    options = {"penalty": job["penalty"].replace("lasso", "l1"), "family": job["family"]}
    if job[
        "tol"
    ]:  # its own scaling divides by n - 1, which would put a floor under its certificate
        Z, scale = standardized(X)
        tight = {"prec": job["tol"], "max_ite": 100_000, "standardize": False}
        solver = pycasso.Solver(Z, y, lambdas, gamma=job["gamma"], **tight, **options)
    else:
        shrink, scale = np.sqrt(1 - 1 / len(y)), 1
        solver = pycasso.Solver(X, y, lambdas * shrink, gamma=job["gamma"] / shrink**2, **options)
    if job["folds"]:
        solver.cross_validate(nfolds=job["folds"])
    else:
        solver.train()
    return solver.coef()["beta"] / scale


def run_glum(X, y, lambdas, job):
    import glum

    family = {
        "gamma": glum.GammaDistribution,
        "tweedie": lambda: glum.TweedieDistribution(job["parameter"]),
        "negative_binomial": lambda: glum.NegativeBinomialDistribution(1 / job["parameter"]),
    }.get(job["family"], lambda: job["family"].replace("gaussian", "normal"))()
    link = {"gaussian": "identity", "binomial": "logit"}.get(job["family"], "log")
    options = {"family": family, "link": link, "l1_ratio": 1.0, "scale_predictors": True}
    options |= {"gradient_tol": job["tol"], "max_iter": 1000} if job["tol"] else {}
    if job["folds"]:
        model = glum.GeneralizedLinearRegressorCV(alphas=lambdas, cv=job["folds"], **options)
        return model.fit(X, y).coef_[None]
    model = glum.GeneralizedLinearRegressor(alpha=list(lambdas), alpha_search=True, **options)
    return model.fit(X, y).coef_path_


def skglm_lasso(X, y, lambdas, job):
    """Gamma or Huber, with warm starts. Each fold costs a path without its rows."""
    from skglm import datafits, penalties, solvers
    from skglm.utils.jit_compilation import compiled_clone

    is_huber, tol = job["family"] == "huber", job["tol"] or 1e-4
    solver = (solvers.AndersonCD if is_huber else solvers.ProxNewton)(tol=tol, fit_intercept=True)
    for fold in range(job["folds"], -1, -1):
        rows = np.arange(len(y)) % job["folds"] != fold - 1 if fold else slice(None)
        Z, scale = standardized(X[rows])
        Z, own = np.asfortranarray(Z), y[rows]
        loss = datafits.Huber(job["parameter"]) if is_huber else datafits.Gamma()
        loss, penalty = compiled_clone(loss), compiled_clone(penalties.L1(lambdas[0]))
        loss.initialize(Z, own)
        coef, fitted, path = np.zeros(Z.shape[1] + 1), np.zeros(len(Z)), []
        for penalty.alpha in lambdas:
            coef = solver.solve(Z, own, loss, penalty, coef, fitted)[0]
            fitted = Z @ coef[:-1] + coef[-1]
            path.append(coef[:-1] / scale)
    return np.array(path)


def run_skglm(X, y, lambdas, job):
    from skglm import datafits, penalties, solvers

    if job["family"] != "gaussian":
        return skglm_lasso(X, y, lambdas, job)
    Z, scale = standardized(X)
    if job["penalty"] == "lasso":
        penalty = penalties.L1_plus_L2(lambdas[0], job["l1_ratio"])
    else:
        kind = penalties.MCPenalty if job["penalty"] == "mcp" else penalties.SCAD
        penalty = kind(lambdas[0], job["gamma"])
    centre = sparse.issparse(Z)
    solver = solvers.AndersonCD(tol=job["tol"] or 1e-4, fit_intercept=centre)
    coef = solver.path(Z, y - y.mean(), datafits.Quadratic(), penalty, lambdas)[1]
    return coef[: len(scale)].T / scale


def run_sklearn(X, y, lambdas, job):
    from sklearn import linear_model

    Z, scale = standardized(X)
    options = {"l1_ratio": job["l1_ratio"], "tol": job["tol"] or 1e-4}
    options["max_iter"] = 100_000 if job["tol"] else 1000
    if job["penalty"] == "ridge":
        return linear_model.RidgeCV(alphas=len(y) * lambdas).fit(Z, y).coef_[None] / scale
    if job["folds"]:
        model = linear_model.ElasticNetCV(alphas=lambdas, cv=job["folds"], **options)
        return model.fit(Z, y).coef_[None] / scale
    if sparse.issparse(Z):  # only the estimator centres sparse columns
        model = linear_model.ElasticNet(warm_start=True, **options)
        return np.array([model.set_params(alpha=lam).fit(Z, y).coef_ / scale for lam in lambdas])
    return linear_model.enet_path(Z, y - y.mean(), alphas=lambdas, **options)[1].T / scale


def run_adelie(X, y, lambdas, job):
    import adelie

    Z, scale = standardized(X)
    Z = adelie.matrix.sparse(Z) if sparse.issparse(Z) else np.asfortranarray(Z)
    if job["family"] == "cox":
        family = adelie.glm.cox(
            np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy(), tie_method="breslow"
        )
    else:
        family = getattr(adelie.glm, job["family"])(y)
    state = adelie.grpnet(
        Z, family, alpha=job["l1_ratio"], lmda_path=lambdas, tol=job["tol"] or 1e-7,
        irls_tol=job["tol"] or 1e-7,
        early_exit=False, progress_bar=False, intercept=job["family"] != "cox",
    )  # fmt: skip
    return state.betas.multiply(1 / scale)


def measure(job, connection):
    folder = Path(job["folder"])
    y, lambdas = np.load(folder / "y.npy"), np.fromfile(folder / "lambdas.bin")
    if job["sparse"]:
        X = sparse.csc_matrix(sparse.load_npz(folder / "X.npz"))
    else:  # in the order that the peer likes best
        X = np.fromfile(folder / "X.bin").reshape(-1, len(y)).T
        X = np.ascontiguousarray(X) if job["peer"] == "pycasso" else X
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        connection.send(None)
        start = time.perf_counter()
        coef = globals()[f"run_{job['peer']}"](X, y, lambdas, job)
        times.append(time.perf_counter() - start)
        connection.send(times[-1])
    coef = sparse.coo_matrix(coef)
    np.concatenate([[coef.shape[0]], coef.row, coef.col, coef.data]).tofile(folder / "coef.bin")


@cache
def compile_skglm(family):
    X = np.random.default_rng(0).standard_normal((30, 40))
    job = {"family": family, "parameter": 1.0, "tol": 0, "folds": 0}
    skglm_lasso(X, np.exp(X[:, 0]), np.array([0.5, 0.1]), job)


def seconds(job):
    if job["peer"] == "skglm" and job["family"] != "gaussian":
        compile_skglm(job["family"])
    receiver, sender = multiprocessing.Pipe(False)
    child = multiprocessing.get_context("fork").Process(target=measure, args=(job, sender))
    child.start()
    sender.close()
    times = []
    try:
        while receiver.recv() is None:
            if not receiver.poll(job["cap"] + 0.2):
                child.kill()
                return np.inf
            times.append(receiver.recv())
    except EOFError:
        pass
    finally:
        child.join()
    return min(times) if times and child.exitcode == 0 else np.nan


def warm_up(peers):
    """Import, and let skglm compile, outside any timing."""
    for peer in peers:
        __import__("sklearn.linear_model" if peer == "sklearn" else peer)
    X = np.asfortranarray(np.random.default_rng(0).standard_normal((30, 40)))
    for penalty in ("lasso", "mcp", "scad") if "skglm" in peers else ():
        job = {"penalty": penalty, "l1_ratio": 1.0, "gamma": 3.0, "tol": 0, "family": "gaussian"}
        for data in X, sparse.csc_matrix(X):
            run_skglm(data, X.sum(axis=1), np.array([0.5, 0.1]), job)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warm_up(sys.argv[1:])
    print("ready", flush=True)
    for line in sys.stdin:
        print("seconds", seconds(json.loads(line)), flush=True)
