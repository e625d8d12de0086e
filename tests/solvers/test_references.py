"""Agreement with ncvreg, The Elements of Statistical Learning, NIST and scikit-learn."""

import json
import re
from fractions import Fraction

import numpy as np
import pytest
from cases import SHARED, diabetes, needs_shared, shared_table, simulate
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from sklearn import linear_model

import surefit as sf


def test_elastic_net_is_scikit_learns_on_standardized_columns():
    X, y = simulate(40, 260)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    path = sf.fit_path(X, y, sf.ElasticNet(0.7), n_lambdas=20)
    peer = linear_model.enet_path(
        X, y, l1_ratio=0.7, alphas=path.lambdas, tol=1e-13, max_iter=10**5
    )
    assert_allclose(path.coef, peer[1].T, atol=1e-6)


@pytest.mark.parametrize("shape", [(50, 6), (10, 250)])
def test_ridge_runs_from_no_df_to_the_rank(shape):
    df = sf.fit_path(*simulate(*shape), "ridge").df() - 1
    assert df[0] < 0.02
    assert df[-1] > 0.99 * min(shape[0] - 1, shape[1])


def test_wide_least_squares_is_the_shortest_solution():
    X, y = simulate(15, 300)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(sf.fit_path(X, y, "none").coef[0] * X.std(axis=0), np.linalg.pinv(Z, 1e-12) @ y)


def test_bounded_least_squares_is_nnls():
    X, y = simulate(40, 12, effects=12)
    path = sf.fit_path(X, y, "none", bounds=(0, None), fit_intercept=False)
    assert_allclose(path.coef[0], optimize.nnls(X, y)[0], atol=1e-10)


def test_ridge_keeps_its_digits_where_the_normal_equations_lose_them():
    x = np.linspace(1, 2, 40)
    X, y = np.vander(x, 9)[:, :-1], np.sin(9 * x)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    stacked = np.vstack([Z, np.sqrt(40 * 1e-13) * np.eye(8)])
    expected = np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(8)))[0]
    with pytest.warns(sf.ConvergenceWarning):  # rounding in the gradient is large beside 1e-13
        path = sf.fit_path(X, y, "ridge", lambdas=[1e-13])
    assert_allclose(path.coef[0] * X.std(axis=0), expected, rtol=1e-7)


def test_sure_picks_seven_diabetes_predictors():
    X, y, names = diabetes()
    selected = np.array(names)[sf.fit(X, y, "lasso").coef != 0]
    assert selected.tolist() == ["sex", "bmi", "bp", "s1", "s3", "s5", "s6"]


@needs_shared
@pytest.mark.parametrize("number", range(15))
def test_ncvreg(number):
    entry = json.loads((SHARED / "reference" / "ncvreg_gaussian.json").read_text())[number]
    X, y = shared_table(entry["data"])
    X = X[:, :8] if entry["data"] == "prostate.csv" else X
    kind = {"mcp": sf.MCP, "scad": sf.SCAD}.get(entry["penalty"])
    path = sf.fit_path(X, y, kind(entry["gamma"], entry["l1_ratio"]) if kind else "lasso")
    assert_allclose(path.lambdas, entry["lambdas"], rtol=1e-10)
    expected = entry["first_nonconvex"]
    if entry["data"] == "diabetes.csv" and entry["l1_ratio"] < 1:
        # ncvreg repeats the test only when the active set changes. Here all ten columns are
        # active long before that, and the shrinking ridge alone ends convexity.
        assert path.coef[65 : expected + 1].all()
        least = np.linalg.eigvalsh(np.corrcoef(X.T))[0]
        expected = np.argmax(least + path.lambdas / 2 < 1 / 3)
    assert path.convexity().first_nonconvex == expected
    rows = np.array(entry["rows"])
    convex = rows < (entry["first_nonconvex"] or 100)
    gaps = (path.coef[rows] - entry["coef"]) * X.std(axis=0)
    assert np.abs(gaps[convex]).max() <= 1e-5 * y.std()


@needs_shared
@pytest.mark.parametrize("method", ["ls", "ridge", "lasso"])
def test_the_books_prostate_table(method):
    book = np.genfromtxt(SHARED / "reference" / "esl_table_3_3.csv", delimiter=",", names=True)
    X, y = shared_table("prostate.csv")
    train, X = X[:, 8] == 1, X[:, :8]
    X, y = ((X - X.mean(axis=0)) / X.std(axis=0, ddof=1))[train], y[train]
    if method == "ridge":
        plain = {"standardize": False, "fit_intercept": False}
        path = sf.fit_path(X, y - y.mean(), "ridge", lambdas=[24.1764 / 67], **plain)
        intercept = y.mean()
    else:
        path = sf.fit_path(X, y, "none" if method == "ls" else "lasso", lambdas=[0.2092])
        intercept = path.intercept[0]
    assert_allclose(np.round([intercept, *path.coef[0]], 3), np.nan_to_num(book[method][:9]))


def exact_least_squares(X, y):
    """By elimination on the normal equations, in rational numbers."""
    table = np.vectorize(Fraction, otypes=[object])(np.column_stack([X, y]))
    system = table[:, :-1].T @ table
    for j in range(len(system)):
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    return system[:, -1].astype(float)


@needs_shared
@pytest.mark.parametrize("name", ["Filip", "Longley", "NoInt1", "Norris", "Wampler1", "Wampler4"])
def test_least_squares_keeps_the_digits_of_a_pivoted_qr(name):
    lines = (SHARED / "data" / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [float(line.split()[1]) for line in lines if re.match(r"\s+B\d+ +[-\d]", line)]
    )
    table, centered = np.loadtxt(lines[60:]), name != "NoInt1"
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) - centered + 1)

    def digits(intercept, coef):
        found = np.append([intercept] * centered, coef)
        return -np.log10(np.max(np.abs(found / certified - 1)) + 1e-15)  # 15 are certified

    center = X.mean(axis=0) * centered
    scale = np.sqrt(np.mean((X - center) ** 2, axis=0))
    q, r, order = linalg.qr((X - center) / scale, mode="economic", pivoting=True)
    by_qr = linalg.solve_triangular(r, q.T @ (y - y.mean() * centered))[np.argsort(order)] / scale
    path = sf.fit_path(X, y, "none", fit_intercept=centered)
    ours = digits(path.intercept[0], path.coef[0])
    # QR's rounding may happen to undo some of the data's own. The exact solution is the limit.
    exact = exact_least_squares(np.column_stack([np.ones(len(y))] * centered + [X]), y)
    limit = digits(exact[0], exact[int(centered) :])
    assert ours >= min(digits(y.mean() - center @ by_qr, by_qr), limit - 0.01)
    assert name != "Longley" or ours >= 10
