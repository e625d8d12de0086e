"""The default choice on data with the faults of real tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import diabetes, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, RepeatedKFold

import surefit as sf
from surefit.selection.splits import splits

FAMILIES = ["gaussian", "binomial", "poisson", "cox"]


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def response(family, eta, rng):
    n = len(eta)
    if family == "cox":
        return np.column_stack([rng.exponential(np.exp(-eta)), rng.random(n) < 0.8])
    if family == "gaussian":
        return eta + rng.standard_normal(n)
    return rng.poisson(np.exp(eta)) if family == "poisson" else 1 * (rng.logistic(size=n) < eta)


def said(model):
    return " ".join([*model.cautions, *model.source.notes])


@settings(derandomize=True, deadline=None, database=None, max_examples=24)
@given(
    st.sampled_from(FAMILIES), st.sampled_from([(40, 3), (150, 12), (40, 50)]),
    st.sampled_from([0, 0.3, 1]), st.integers(0, 1000),
)  # fmt: skip
def test_the_model_never_scores_clearly_worse_than_a_candidate(family, shape, size, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    model = sf.fit(X, response(family, size * (X[:, 0] - X[:, 1]), rng), family=family)
    (chosen,) = (row for row in model.comparison if row.chosen)
    assert chosen.score <= min(row.score for row in model.comparison) + chosen.se + 1e-9
    assert model.comparison[-1].is_empty
    assert chosen.is_empty == (not model.coef.any())


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_pure_noise_mostly_gives_the_empty_model(family):
    rng = np.random.default_rng(0)
    data = (
        (rng.standard_normal((150, 10)), response(family, np.zeros(150), rng)) for _ in range(30)
    )
    assert np.mean([not sf.fit(X, y, family=family).coef.any() for X, y in data]) >= 0.8


def test_a_small_table_of_rates_is_no_noise(rng):
    kind, year = np.divmod(np.arange(34) % 20, 4)
    exposure = np.exp(rng.uniform(6, 11, 34))
    rate = 0.002 * np.exp(
        np.array([0, -0.5, -0.7, 0, 0.3])[kind] + np.array([0, 0.7, 0.8, 0.5])[year]
    )
    table = pd.DataFrame({"kind": kind, "year": year, "n": rng.poisson(rate * exposure)})
    model = sf.fit(
        table, "n", family="poisson", offset=np.log(exposure), categorical=["kind", "year"]
    )
    assert model.training_error < 0.6 * model.null_error


def test_a_weak_effect_is_found_beside_a_strong_unpenalized_one(rng):
    X = rng.standard_normal((100, 2000))
    y = 5 * X[:, 0] + X[:, 1] + rng.standard_normal(100)
    assert sf.fit(X, y, penalty_factors=np.arange(2000) > 0).coef[1] > 0.3


def test_an_exact_fit_needs_only_one_residual_df(rng):
    X = rng.standard_normal((12, 10))
    assert_allclose(sf.fit(X, X.sum(axis=1)).coef, 1, atol=1e-3)


def test_matched_pairs_show_their_effect_as_often_as_to_the_lasso():
    found, rng = [], np.random.default_rng(0)
    for _ in range(10):
        X = rng.standard_normal((300, 4))
        y, pairs = response("cox", 0.5 * X[:, 0], rng), np.arange(300) // 2
        models = (sf.fit(X, y, one, family="cox", strata=pairs) for one in ("auto", "lasso"))
        found.append([model.coef[0] > 0 for model in models])
    assert np.sum(found, axis=0)[0] >= np.sum(found, axis=0)[1] - 1


@pytest.mark.parametrize("family", ["poisson", "cox"])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 500)], ids=["even", "weighted"])
def test_one_wild_cell_spoils_only_its_own_column(family, weights, rng):
    X = rng.standard_normal((500, 5))
    y = response(family, X[:, 0] - X[:, 1] / 2, rng)
    X[7, 0] = 30
    model = sf.fit(X, y, family=family, weights=weights)
    spoiled = sf.fit(X, y, "none", family=family, weights=weights).coef[1]
    assert model.coef[1] == pytest.approx(spoiled, abs=0.15)
    assert model.coef[1] < -0.25
    assert model.cautions[0].startswith("'x0' is 30 at row 7")


@pytest.mark.parametrize(("column", "value"), [("y", 99_999), ("bmi", 999)])
def test_a_mistyped_cell_is_named_first(column, value, rng):
    X, y, names = diabetes()
    table, row = pd.DataFrame(X, columns=names).assign(y=y), rng.integers(442)
    assert not sf.fit(table, "y").cautions
    table.loc[row, column] = value
    start = " ".join(sf.fit(table, "y").summary().split())[:400]
    assert f"'{column}' is {value:,} at row {row}" in start
    assert "leave its row out" in start


def test_a_level_without_events_does_not_end_the_path(rng):
    X = np.column_stack([rng.standard_normal((3000, 4)), rng.random(3000) < 0.1])
    y = response("binomial", X[:, :4] @ [1, 0.3, 0.3, 0.3], rng) * (1 - X[:, 4])
    model = sf.fit(X, y, "mcp", family="binomial")
    assert_allclose(model.coef[:4], [1, 0.3, 0.3, 0.3], atol=0.15)
    assert -10 < model.coef[4] < -4
    assert "fitted exactly by 'x4'," in said(model)


def test_large_coefficients_are_not_separation():
    r = np.random.default_rng(5)
    X = r.normal(size=(5100, 10))
    y = 5 * (X[:, 0] - X[:, 1]) + r.logistic(size=5100) > 0
    path = sf.fit_path(X[:100, :2], y[:100], "mcp")
    assert_allclose(path.coef[-1], [11.42, -12.29], atol=0.01)
    assert not path.solution.separating


@pytest.mark.parametrize("criterion", [None, "cv"])
def test_a_fold_that_separates_refuses_nothing(criterion, rng):
    X = rng.standard_normal((32, 2))
    y = 1 * (X[:, 0] > 0)
    y[np.argsort(np.abs(X[:, 0]))[[6, 7]]] ^= 1
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13).params[1:]
    assert_allclose(sf.fit(X, y, "none", criterion=criterion).coef, expected, atol=1e-6)
    assert sf.fit(X, y, penalty_factors=[0, 1], criterion=criterion).coef[0] > 1


@pytest.mark.parametrize("baseline", ["a", "rare"])
def test_an_unpenalized_level_without_events_is_named(baseline, rng):
    table = pd.DataFrame({"x": rng.standard_normal(200), "site": rng.choice(["a", "b"], 200)})
    table["y"] = response("binomial", table["x"], rng)
    table.loc[:2, ["site", "y"]] = "rare", 0
    model = sf.fit(table, "y", penalty_factors={"site": 0}, reference={"site": baseline})
    assert model.converged
    assert 0.5 < model.coef[0] < 1.6
    assert ("'site[rare]'" if baseline == "a" else "'site[b]'") in model.cautions[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_counts_choose_as_repeated_rows_do(family, rng):
    X = rng.integers(3, size=(40, 4)) - 1.0
    y, counts = response(family, X[:, 0] - X[:, 1], rng), rng.integers(1, 60, 40)
    options = {"family": family, "criterion": "aic"}
    counted = sf.fit(X, y, "lasso", counts=counts, **options)
    repeated = sf.fit(X.repeat(counts, 0), y.repeat(counts, 0), "lasso", **options)
    assert (counted.n_rows, counted.lam) == (counts.sum(), pytest.approx(repeated.lam))
    assert_allclose(counted.coef, repeated.coef, atol=1e-5)
    held = [one.held for one in splits(counted.path.objective, 10, 0)]
    assert np.array_equal(np.sum(held, axis=0), counts)


@pytest.mark.parametrize("is_rounded", [False, True])
def test_twin_rows_are_a_cluster(is_rounded):
    risks, rng = [], np.random.default_rng(0)
    for _ in range(5):
        X, beta = rng.standard_normal((50, 100)), 1.0 * (np.arange(100) < 3)
        y = X @ beta + rng.standard_normal(50)
        y = (
            np.tile(np.round(y).clip(-3, 3), 2)
            if is_rounded
            else np.tile(y, 2) + 0.1 * rng.standard_normal(100)
        )
        model, rival = sf.fit(np.tile(X, (2, 1)), y), LassoCV(max_iter=10**5).fit(X, y[:50])
        assert "100 rows have a twin" in said(model)
        assert model.risk > 0.5
        risks.append([np.sum((coef - beta) ** 2) for coef in (model.coef, rival.coef_)])
    assert np.mean(risks, axis=0)[0] <= np.mean(risks, axis=0)[1]


def test_rows_that_agree_by_chance_are_no_twins(rng):
    X = rng.integers(4, size=(1500, 5))
    assert "twin" not in said(sf.fit(X, X[:, 0] + rng.standard_normal(1500)))


def test_clusters_and_time_set_the_folds(rng):
    X, y = simulate(120, 5)
    labels, times = rng.integers(30, size=120), rng.integers(50, size=120)
    for train, held in splits(sf.fit(X, y, "lasso", clusters=labels).path.objective, 5, 0):
        assert not set(labels[train > 0]) & set(labels[held > 0])
    for train, held in splits(sf.fit(X, y, "lasso", ordered_by=times).path.objective, 5, 0):
        assert times[train > 0].max() < times[held > 0].min()


@pytest.mark.parametrize("criterion", [None, "sure"])
def test_declared_clusters_keep_their_own_noise_out_of_the_model(criterion):
    sizes, rng, labels = [], np.random.default_rng(0), np.arange(600) // 15
    for _ in range(8):
        X, y = rng.standard_normal((40, 12))[labels], rng.standard_normal(40)[labels]
        X, y = X + 0.1 * rng.standard_normal(X.shape), y + rng.standard_normal(600)
        models = (
            sf.fit(X, y, "lasso", criterion=criterion, clusters=one) for one in (labels, None)
        )
        sizes.append([model.coef @ model.coef for model in models])
    assert np.mean(sizes, axis=0)[0] < 0.4 * np.mean(sizes, axis=0)[1]


def test_residuals_that_follow_the_rows_are_noticed_but_sorting_is_not(rng):
    walks = rng.standard_normal((300, 21)).cumsum(axis=0)
    assert "order of the rows" in said(sf.fit(walks[:, 1:], walks[:, 0]))
    X = rng.standard_normal((300, 3))
    y = X[:, 0] + X[:, 0] ** 2 + 0.3 * rng.standard_normal(300)
    for key in y, X[:, 0], -X[:, 0]:
        assert "order of the rows" not in said(sf.fit(X[np.argsort(key)], y[np.argsort(key)]))


def test_times_that_differ_by_rounding_are_tied(rng):
    X, entry = rng.standard_normal((200, 2)), rng.uniform(40, 70, 200).round(1)
    times = np.ceil(10 * rng.exponential(np.exp(-X[:, 0]))) / 10
    exact, computed = (
        sf.fit(X, np.column_stack([one, np.ones(200)]), "none", family="cox")
        for one in (times, (entry + times).round(1) - entry)
    )
    assert_allclose(computed.coef, exact.coef, rtol=1e-8)
    assert_allclose(computed.survival(X, [0.1, 0.5]), exact.survival(X, [0.1, 0.5]), rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "cox"])
def test_shuffling_rows_that_look_alike_changes_nothing(family, rng):
    X, offset = 1.0 * (rng.random((200, 4)) < 0.5), rng.uniform(-1, 1, 200) * (family == "poisson")
    y = response(family, X[:, 0] + offset, rng)
    lambdas = {
        round(
            sf.fit(X[rows], y[rows], "lasso", family=family, offset=offset[rows], folds=10).lam, 9
        )
        for rows in (rng.permutation(200) for _ in range(3))
    }
    assert len(lambdas) == 1


def test_every_criterion_allows_for_overdispersion(rng):
    X = rng.standard_normal((3000, 22))
    mean = np.exp(1.5 + 0.3 * X[:, 0] - 0.3 * X[:, 1])
    y = rng.poisson(rng.gamma(mean / 6, 6))
    model = sf.fit(X, y, "mcp", family="poisson", criterion="bic")
    assert model.noise_variance == pytest.approx(7, rel=0.15)
    assert np.count_nonzero(model.coef[2:]) <= 1


def test_one_row_cannot_buy_a_coefficient(rng):
    table = pd.DataFrame({"x": rng.standard_normal(300), "roof": rng.choice(["a", "b"], 300)})
    table["y"] = table["x"] + rng.standard_normal(300)
    table.loc[0, ["roof", "y"]] = "tile", -7.0
    model = sf.fit(table, "y")
    assert model.coef[model.names.index("roof[tile]")] == 0
    assert "a single row would decide it: 'roof[tile]'" in said(model)


def test_repeated_and_single_splits_have_honest_standard_errors(rng):
    X, y = simulate(200, 5, int(rng.integers(100)))
    repeated = sf.fit(X, y, "lasso", folds=RepeatedKFold(n_splits=5, n_repeats=20, random_state=0))
    assert repeated.risk_se == pytest.approx(repeated.risk * np.sqrt(2 / 200), rel=0.35)
    single = sf.fit(X, y, "lasso", folds=[(np.arange(150), np.arange(150, 200))])
    squares = (y[150:] - sf.fit_path(X[:150], y[:150]).at(single.lam).predict(X[150:])) ** 2
    assert single.risk_se == pytest.approx(squares.std() / np.sqrt(50), rel=1e-4)


@pytest.mark.parametrize("restate", [lambda x: 2 * x, np.exp, lambda x: x > 0.3])
def test_a_column_that_determines_y_is_a_likely_leak(restate, rng):
    X = rng.standard_normal((100, 4))
    assert "'x2' determines the response exactly" in said(sf.fit(X, restate(X[:, 2])))
    assert "leak" not in said(sf.fit(X, X[:, 2] + 0.05 * rng.standard_normal(100)))


@pytest.mark.parametrize(
    ("family", "shape"),
    [("gaussian", (1300, 450)), ("gaussian", (60, 260)), ("binomial", (1500, 60))],
)
def test_storage_does_not_change_the_choice(family, shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) * (rng.random(shape) < max(0.02, 30 / shape[0]))
    y = response(family, 3 * X[:, :5].sum(axis=1), rng)
    dense, stored = (sf.fit(store(X), y, family=family) for store in (np.array, sparse.csc_array))
    assert (stored.penalty, stored.noise_method) == (dense.penalty, dense.noise_method)
    assert_allclose(
        [row.score for row in stored.comparison], [row.score for row in dense.comparison], rtol=0.01
    )
    assert_allclose(stored.coef, dense.coef, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_sure_on_the_quadratic_model_is_the_true_deviance_plus_its_df(family):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 8))
    model = sf.fit(X, response(family, X[:, 0] - X[:, 1] / 2, rng), "lasso", family=family)
    sizes = np.count_nonzero(model.path.coef, axis=1) + (family != "cox")
    expected = model.curve.training_error + 2 * model.noise_variance * sizes / 600
    assert model.criterion == "sure"
    assert np.median(np.abs(model.curve.values - expected)) < 1e-9
    assert model.lam == model.curve.lambdas[model.curve.values.argmin()]


def test_folds_from_a_generator_serve_the_choice_and_the_figures():
    X, y = simulate(80, 5, 0)
    lazy, listed = (sf.fit(X, y, "lasso", folds=kept(KFold(4).split(X))) for kept in (iter, list))
    assert pickle.loads(pickle.dumps(lazy)).summary() == listed.summary()


def test_copies_among_many_columns_spend_no_df():
    X, y = simulate(1500, 520, 0)
    copied = np.column_stack([X, X[:, :5]])
    found = sf.fit_path(copied, y, "mcp", lambdas=[0.5, 1e-5]).df()
    assert found[-1] == pytest.approx(521, rel=0.03)
