"""Fits beside one another: in threads, after a fork, in a new process, and under Ctrl-C."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest
from cases import ROOT, T_X, T_Y, simulate
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import surefit as sf
from surefit import threads
from surefit.kernels import dense, path
from surefit.kernels.compile import kernel


def tuned(seed):
    return sf.fit(*simulate(60, 900, seed), "mcp").coef


def test_threads_joblib_and_forks_give_the_results_of_one_thread():
    before = [library["num_threads"] for library in threadpool_info()]
    expected = [tuned(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(tuned, range(4))), expected, atol=1e-9)
    assert [library["num_threads"] for library in threadpool_info()] == before
    jobs = (joblib.delayed(sf.fit)(*simulate(60, 900, seed), "mcp") for seed in range(4))
    assert_allclose([model.coef for model in joblib.Parallel(2)(jobs)], expected, atol=1e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = tuned(0)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_allclose(tuned(0), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


UNTIDY = """
import multiprocessing, os, numpy as np, pandas as pd, surefit as sf
rng, n = np.random.default_rng(0), 200
when = pd.date_range("2020-01-01", periods=n, freq="5D")
frame = pd.DataFrame({
    "city": rng.choice(["Leeds", "leeds ", "York", None], n), "y": rng.normal(size=n),
    "kind": pd.Categorical(rng.choice(3, n)), "price": [f"${k:,}" for k in range(900, 900 + n)],
    "day": when.strftime("%d/%m/%Y"), "stamp": when.tz_localize("Europe/Paris"), "date": when.date,
    "flag": rng.choice([True, False, None], n), "wait": when - when[0], "id": range(n),
    "sick": rng.choice(["yes", "no"], n), "ward": rng.choice(30, n) / 2,
})
def job():
    models = [sf.fit(frame, "y", "lasso", clusters="ward", ordered_by="stamp", categorical="wait"),
              sf.fit(frame, "sick", "lasso"), sf.fit(frame, formula="y ~ city * log(price)")]
    return [(model.summary(), model.predict(frame).tolist()) for model in models]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_forked_child_can_read_text_and_use_polars():
    program = """
expected = job()
def child():
    import polars as pl
    assert job() == expected and pl.Series(["b", "a"]).sort().str.to_uppercase()[0] == "A"
process = multiprocessing.get_context("fork").Process(target=child)
process.start(); process.join(60); process.kill()
print(process.exitcode)
"""
    run = subprocess.run([sys.executable, "-c", UNTIDY + program], capture_output=True, text=True)
    assert run.stdout == "0\n", run.stderr


def test_blas_is_restored_when_the_first_fit_is_not_the_last():
    def limits():
        return [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]

    def overlapping():
        with threads.serial_blas():
            entered.set()
            assert left.wait(30)
            return limits()

    before, entered, left = limits(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with threads.serial_blas():
            during = pool.submit(overlapping)
            assert entered.wait(30)
        left.set()
        assert set(during.result()) == {1}
        assert limits() == before
        with threadpool_limits(1):  # the other thread lives on, but has let go
            assert set(limits()) == {1}


def test_a_second_process_compiles_nothing():
    program = """
import numpy as np, surefit as sf
from numba.core import event
X = np.random.default_rng(0).standard_normal((30, 300))
with event.install_recorder("numba:compile") as recorder:
    sf.fit(X, X[:, 0] + X[:, 1], "mcp")
print(len(recorder.buffer))
"""
    runs = [
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        for _ in "12"
    ]
    assert (runs[1].stdout, runs[1].stderr) == ("0\n", "")


def test_the_layout_of_an_array_compiles_nothing_new():
    sf.fit_path(T_X, T_Y)
    kernels = dense.fill_tile, path.solve_block
    before = [len(kernel.signatures) for kernel in kernels]
    frozen = T_X.copy()
    frozen.flags.writeable = False
    for X in frozen, np.asfortranarray(T_X), T_X[::-1], T_X[:, :1], T_X.astype(int):
        sf.fit_path(X, T_Y[:, None], sf.MCP(3), lambdas=[1, 2])
    assert [len(kernel.signatures) for kernel in kernels] == before


def test_the_kernel_can_be_left_and_resumed(monkeypatch):
    """That is what lets Python hear Ctrl-C during a long path."""
    calls = []

    def counted(*arguments):
        calls.append(path.solve_block(*arguments))
        return calls[-1]

    monkeypatch.setattr("surefit.solvers.quadratic.solve_block", counted)
    fitted = sf.fit_path(*simulate(1500, 1300, effects=1300, rho=0), "mcp")
    assert len(calls) > 1
    assert fitted.converged.all()


def test_a_later_limit_on_threads_is_obeyed():
    tuned(0)
    with threadpool_limits(1), threads.serial_blas():
        assert threads.workers() == 1


def test_a_users_own_numba_code_is_unaffected():
    @numba.njit
    def three():
        with numba.objmode(value="int64"):
            value = 3
        return value

    assert three() == 3


def test_a_damaged_cache_is_compiled_again(tmp_path, monkeypatch):
    def double(x):
        return 2 * x

    def afresh():
        double.__qualname__ = "double"
        return kernel(double)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert afresh()(2) == 4
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert afresh()(2) == 4
    assert index.stat().st_size


def test_nothing_else_in_the_process_changes(tmp_path):
    program = """
import logging, random, signal, sys, warnings
import jinja2, matplotlib, matplotlib.figure, numba, numpy as np, pandas as pd, polars, pydantic
import scipy.stats, threadpoolctl

def state():
    return (
        list(warnings.filters), warnings.showwarning, dict(os.environ), os.getcwd(),
        logging.root.level, list(logging.root.handlers), dict(dict.items(matplotlib.rcParams)),
        "matplotlib.pyplot" in sys.modules, random.getstate(), np.random.get_state()[1].tolist(),
        np.geterr(), np.get_printoptions(), threadpoolctl.threadpool_info(), sys.excepthook,
        signal.getsignal(signal.SIGINT), sys.getrecursionlimit(), polars.Config.state(),
        multiprocessing.get_start_method(allow_none=True), sys.stdout.encoding,
    )

import multiprocessing, os
before = state()
import surefit as sf
model = sf.fit(pd.read_csv(sys.argv[1]).assign(sex=lambda rows: rows.sex.astype(str) + "s"), "y")
model.report("report.html"), model.save("model.json"), sf.load("model.json").summary()
print([(one, other) for one, other in zip(before, state()) if one != other])
"""
    command = [sys.executable, "-c", program, ROOT / "examples" / "diabetes.csv"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (run.stdout, run.stderr) == ("[]\n", "")


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    sf.fit([[0], [1], [2], [3]], [*"\u0416\u042f\u0416\u042f"], "none").save(
        tmp_path / "model.json"
    )
    (tmp_path / "new.csv").write_text("x0\n0\n")
    command = [
        sys.executable,
        "-m",
        "surefit",
        "predict",
        "model.json",
        "new.csv",
        "--type",
        "class",
    ]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "\u0416" in subprocess.check_output(command, cwd=tmp_path, env=windows).decode()


def test_least_squares_needs_no_wider_float(monkeypatch):
    """On Windows, and on Apple's processors, `longdouble` is a double."""
    monkeypatch.setattr(np, "longdouble", np.float64)
    powers = np.arange(21.0)[:, None] ** np.arange(6)
    path = sf.fit_path(powers[:, 1:], powers.sum(axis=1), "none")
    assert_allclose([path.intercept[0], *path.coef[0]], 1, rtol=1e-9)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "surefit.sklearn", raising=False)
    with pytest.raises(ImportError, match=r"surefit\[sklearn\]"):
        import surefit.sklearn  # noqa: F401


def test_running_out_of_memory_says_what_to_change(monkeypatch):
    model = sf.fit(*simulate(60, 3))
    monkeypatch.setattr("surefit.api.choose", lambda *_: np.empty(2**59, np.int8))
    with pytest.raises(MemoryError, match=r"for this fit\. Store X as float32"):
        sf.fit(*simulate(60, 3))
    with pytest.raises(MemoryError, match="fewer rows at a time"):
        model.predict(np.broadcast_to(1, (2**50, 3)))
