import numpy as np
import pytest
from cases import simulate
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold, TimeSeriesSplit

import surefit as sf
from surefit.selection.criteria import CRITERIA
from surefit.selection.folds import make_folds
from surefit.selection.search import lowest_within

SHAPES = [(60, 8), (30, 260)]  # folds come from moments in the first, from weights in the second


def predictions(path, X):
    return path.coef @ X.T + path.intercept[:, None]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty", ["lasso", "mcp", "ridge"])
@pytest.mark.parametrize("splitter", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(2)])
@pytest.mark.parametrize("store", [np.array, sparse.csc_array])
def test_cv_is_explicit_refits(shape, penalty, splitter, store):
    X, y = simulate(*shape)
    weights = np.linspace(0.5, 2, len(y))
    path = sf.fit_path(store(X), y, penalty, weights=weights)
    curve = path.risk("cv", folds=splitter)
    for scores, (train, test) in zip(curve.fold_scores, splitter.split(X), strict=True):
        refit = sf.fit_path(
            X[train], y[train], penalty, weights=weights[train], lambdas=path.lambdas
        )
        errors = np.average(
            (y[test] - predictions(refit, X[test])) ** 2, axis=1, weights=weights[test]
        )
        # Further down, a nonconvex fold may settle in another local minimum.
        same = slice(25) if penalty == "mcp" else slice(None)
        assert_allclose(scores[same], errors[same], rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_huge_held_out_value_does_not_move_its_fold(shape):
    X, y = simulate(*shape)
    spoiled = X.copy()
    spoiled[0, :] = 1e9
    lambdas, labels, found = np.array([1, 0.3]), np.arange(len(y)) % 3, []
    lasso = sf.Procedure(sf.Lasso())
    for data in X, spoiled:
        problem = sf.fit_path(data, y, n_lambdas=1).objective
        fold = make_folds(problem, labels, 0)[0].objective
        found.append(sf.Path(lasso, fold, lasso.solve(fold, lambdas)).coef)
    assert found[0].any()
    assert_allclose(*found, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("criterion", ["cv", "sure"])
def test_the_scale_of_the_weights_changes_no_curve(shape, criterion):
    X, y = simulate(*shape)
    plain, heavy = (
        sf.fit_path(X, y, "mcp", weights=w).risk(criterion) for w in (None, np.full(len(y), 7))
    )
    assert_allclose(heavy.values, plain.values, rtol=1e-6)


def test_the_one_standard_error_rule():
    means, allowed = np.array([5, 4.2, 4, 4.25]), np.ones(4, bool)
    assert [1, 0.5, 0.25, 0.1][lowest_within(means, allowed, np.full(4, 0.3))] == 0.5
    model = sf.fit(*simulate(60, 20), "lasso", criterion="cv", one_se=True)
    values, best = model.curve.values, model.curve.values.argmin()
    assert model.lam == model.curve.lambdas[values <= values[best] + model.curve.se[best]].max()


def test_a_fold_that_does_not_converge_is_named_and_not_chosen():
    with pytest.warns(sf.ConvergenceWarning) as caught:
        model = sf.fit(*simulate(60, 8), "lasso", criterion="cv", tol=1e-20)
    assert any(str(warning.message).startswith("Fold 1 of 10") for warning in caught)
    assert model.converged
    assert model.lam > sf.fit(*simulate(60, 8), "lasso", criterion="cv").lam


@pytest.mark.parametrize("shape", [(5, 8), (12, 3), (6, 230)])
def test_ridge_leave_one_out_is_exact(shape):
    (n, _), (X, y) = shape, simulate(*shape)
    Z, errors = X / X.std(axis=0), []
    for i in range(n):
        rest, others = np.delete(Z, i, axis=0), np.delete(y, i)
        centered = rest - rest.mean(axis=0)
        coef = np.linalg.solve(
            centered.T @ centered + n * 0.4 * np.eye(shape[1]), centered.T @ others
        )
        errors.append((y[i] - others.mean() - (Z[i] - rest.mean(axis=0)) @ coef) ** 2)
    curve = sf.fit_path(X, y, "ridge", lambdas=[0.4]).risk("loo")
    assert curve.method == "exact"
    assert_allclose(curve.values, [np.mean(errors)])


def test_approximate_leave_one_out_is_close_to_refits_and_nonconvex_fits_are_refitted():
    X, y = simulate(80, 20)
    path = sf.fit_path(X, y, "lasso", min_ratio=0.01)
    assert_allclose(path.risk("loo").values, path.risk("cv", folds=80).values, rtol=0.06)
    assert sf.fit_path(X[:15], y[:15], "mcp").risk("loo").method == "refits"


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_pure_noise_never_gives_a_saturated_model(criterion, penalty):
    models = [
        sf.fit(*simulate(20, 100, seed, effects=0), penalty, criterion=criterion)
        for seed in range(15)
    ]
    sizes = [np.count_nonzero(model.coef) for model in models]
    assert np.median(sizes) <= 2
    assert max(sizes) < 18


def test_the_default_mostly_selects_nothing_from_pure_noise():
    empty = [not sf.fit(*simulate(40, 15, seed, effects=0)).coef.any() for seed in range(60)]
    assert np.mean(empty) >= 0.8


def test_predictors_that_only_work_together_are_found():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 1)) + 0.01 * rng.standard_normal((200, 2))
    model = sf.fit(X, 100 * (X[:, 0] - X[:, 1]) + 0.3 * rng.standard_normal(200))
    assert_allclose(model.coef, [100, -100], rtol=0.1)


@pytest.mark.parametrize("criterion", ["sure", "cv", "gcv", "aic", "bic", "ebic"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_the_choice_does_not_depend_on_how_far_the_grid_runs(criterion, penalty):
    X, y = simulate(50, 150)
    grid = sf.fit_path(X, y).lambdas[0] * 0.97 ** np.arange(260)
    short, long = (
        sf.fit(X, y, penalty, criterion=criterion, lambdas=some) for some in (grid[:150], grid)
    )
    assert short.lam == long.lam
    assert sf.fit_path(X, y, penalty, lambdas=grid).select(criterion).lam == long.lam


def test_a_default_grid_is_carried_on_while_the_best_is_at_its_end():
    X, y = simulate(60, 120, noise=0.02)
    assert sf.fit(X, y, "lasso").lam < 0.5 * sf.fit_path(X, y).lambdas[-1]


@pytest.mark.parametrize("shape", [(80, 12), (50, 240)])
@pytest.mark.parametrize("effects", [4, 240])
def test_the_choice_does_not_depend_on_units_or_the_order_of_rows(shape, effects):
    X, y = simulate(*shape, effects=effects)
    scales, rows = (
        10.0 ** np.linspace(-5, 5, shape[1]),
        np.random.default_rng(0).permutation(len(y)),
    )
    plain, other = sf.fit(X, y), sf.fit((X * scales)[rows], 1e4 * y[rows])
    assert_allclose(
        [1e-8 * row.score for row in other.comparison],
        [row.score for row in plain.comparison],
        rtol=1e-4,
    )
    assert_allclose(other.coef * scales / 1e4, plain.coef, atol=1e-5)


def test_auto_suits_the_penalty_to_the_signal():
    assert sf.fit(*simulate(100, 300, rho=0, noise=0.5)).penalty.name in ("mcp", "scad")
    assert sf.fit(*simulate(100, 80, effects=80, noise=10)).penalty.name == "ridge"


def test_lists_of_gammas_and_penalties_are_all_that_is_compared():
    X, y = simulate(60, 30)
    rows = sf.fit(X, y, ["lasso", "scad"], gamma=[3, 8]).comparison
    assert [row.penalty for row in rows] == [sf.Lasso(), sf.SCAD(3), sf.SCAD(8)]
    assert sum(row.chosen for row in rows) == 1


def test_results_repeat_and_the_seed_changes_the_draws():
    X, y = simulate(40, 90)
    first, again, other = (sf.fit(X, y, "mcp", seed=seed).curve.values[:30] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("criterion", ["sure", "cv"])
def test_the_cap_on_size_holds_for_the_choice(criterion):
    assert np.count_nonzero(sf.fit(*simulate(60, 30), criterion=criterion, max_size=3).coef) == 3


@pytest.mark.parametrize("effects", [5, 200])
def test_the_noise_is_estimated_when_p_exceeds_n(effects):
    spread = 1 if effects == 5 else 20
    data = (simulate(100, 200, seed, effects=effects, noise=spread) for seed in range(120))
    estimates = [sf.fit_path(X, y, n_lambdas=1).risk().noise_variance for X, y in data]
    assert np.median(estimates) == pytest.approx(spread**2, rel=0.15)


def test_the_default_turns_to_cv_where_noise_follows_leverage():
    X, y = simulate(300, 30)
    scales = np.exp(0.7 * np.random.default_rng(1).standard_normal(300))
    assert sf.fit(X, y, "lasso").criterion == "sure"
    assert sf.fit(X * scales[:, None], y * scales, "lasso").criterion == "cv"
    assert sf.fit(X * scales[:, None], y * scales, "lasso", criterion="sure").criterion == "sure"


def test_giving_folds_means_cross_validation():
    X, y = simulate(60, 8)
    assert sf.fit(X, y, "lasso", folds=4).curve.method == "4 folds"
    assert sf.fit_path(X, y).select(folds=np.arange(60) % 3).curve.method == "3 folds"


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_copied_rows_are_not_taken_for_rows_without_noise(store):
    X, y = simulate(80, 200)
    rows = np.r_[:80, :10, :3]
    model = sf.fit(store(X[rows]), y[rows])
    assert_allclose(model.coef, sf.fit(X, y, weights=np.bincount(rows)).coef, atol=1e-8)
    assert model.noise_variance > 0.3
    assert "Merged 13 rows" in model.summary()


def test_rows_that_agree_by_design_stay_apart():
    groups = np.arange(120) % 12
    assert sf.fit(np.eye(12)[groups], 1.0 * (groups < 5), "lasso").n_rows == 120
    X, y = simulate(40, 100)
    assert sf.fit(np.vstack([X, X]), np.r_[y, y[::-1]], "lasso").n_rows == 80


@pytest.mark.parametrize("shape", SHAPES)
def test_a_nonconvex_path_can_be_followed_to_least_squares(shape):
    X, y = simulate(*shape)
    model, exact = sf.fit_path(X, y, "mcp").at(0), sf.fit_path(X, y, "none")
    assert_allclose(model.coef, exact.coef[0])
    assert_allclose(exact.df("perturbation"), exact.df(), rtol=0.3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_folds_in_batches_score_as_they_do_together(family, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 8)), rng.random(300)
    y = 1.0 * (X[:, 0] + rng.normal(size=300) > 0)
    options = {"family": family, "weights": weights, "folds": 7, "min_ratio": 0.01}
    together = sf.fit(X, y, "lasso", **options)
    monkeypatch.setattr("surefit.selection.estimators.FOLD_BYTES", 1.0)
    batched = sf.fit(X, y, "lasso", **options)
    assert (batched.lam, batched.curve.method) == (together.lam, "7 folds")
    assert batched.curve.values == pytest.approx(together.curve.values)
    assert batched.curve.se == pytest.approx(together.curve.se)


def test_labels_that_spell_numbers_stay_classes_beside_clusters():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 3)), rng.integers(0, 3, 90).astype(str)
    assert sf.fit(X, y, "lasso", clusters=np.arange(90) // 3).family == "multinomial"
