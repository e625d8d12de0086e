import tracemalloc

import numpy as np
import pytest
from cases import SHARED, needs_shared, shared_table, simulate
from scipy import sparse, stats

import surefit as sf
from surefit.inference.table import inference, q_values
from surefit.objective.standardize import from_moments
from surefit.selection.df import formula_df


def table(X, y, penalty="lasso", lam=0.2, level=0.95, columns=None, robust=True, **options):
    path = sf.fit_path(X, y, penalty, lambdas=lam, **options)
    df = formula_df(path.objective, path.penalty, path.solution)[0]
    return inference(
        path.objective, path.coef[0], path.intercept[0], path.lambdas[0], df, level, columns, robust
    )


def textbook(design, y, weights):
    inverse = np.linalg.inv(design.T @ (design * weights[:, None]))
    coef = inverse @ design.T @ (weights * y)
    spare = np.count_nonzero(weights) - design.shape[1]
    return coef, np.sqrt(inverse.diagonal() * (weights @ (y - design @ coef) ** 2) / spare), spare


@needs_shared
def test_reproduces_table_3_2_of_the_elements_of_statistical_learning():
    X, y = shared_table("prostate.csv")
    X, train = stats.zscore(X[:, :-1], ddof=1), X[:, -1] == 1
    found = table(X[train], y[train], "none", robust=False)
    book = np.loadtxt(
        SHARED / "reference" / "esl_table_3_2.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3)
    )
    for name, printed in zip(("debiased", "se", "statistic"), book.T, strict=True):
        ours = np.r_[getattr(found.intercept, name), getattr(found, name)]
        np.testing.assert_allclose(ours, printed, atol=0.005)


@needs_shared
def test_longley_has_the_certified_standard_errors():
    lines = (SHARED / "data" / "nist" / "Longley.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[30:37]], float)
    data = np.loadtxt(lines[60:])
    found = table(data[:, 1:], data[:, 0], "none", robust=False)
    np.testing.assert_allclose(np.r_[found.intercept.se, found.se], certified[:, 1], rtol=1e-9)


@pytest.mark.parametrize("penalty", ["none", "lasso", "ridge", "mcp"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("fit_intercept", "standardize"), [(True, True), (False, False)])
def test_with_rows_to_spare_it_is_weighted_least_squares(
    penalty, storage, fit_intercept, standardize
):
    X, y = simulate(60, 6)
    X, weights, offset = X * np.arange(1, 7) + 2, np.arange(60.0) % 5, np.sin(np.arange(60))
    found = table(
        storage(X), y, penalty, level=0.9, weights=weights, offset=offset, robust=False,
        fit_intercept=fit_intercept, standardize=standardize, penalty_factors=np.arange(6),
    )  # fmt: skip
    design = np.column_stack([X, np.ones(60)]) if fit_intercept else X
    coef, se, spare = textbook(design, y - offset, weights)
    assert (found.method, found.residual_df) == ("least squares", spare)
    interval = np.array(stats.t.interval(0.9, spare, coef, se))
    np.testing.assert_allclose([found.lower, found.upper], interval[:, :6])
    np.testing.assert_allclose(found.p_value, 2 * stats.t.sf(np.abs(coef / se), spare)[:6])
    if fit_intercept:
        np.testing.assert_allclose([found.intercept.lower, found.intercept.upper], interval[:, 6])
    else:
        assert found.intercept is None


def test_dependent_columns_are_undetermined_and_leave_the_others_as_they_were():
    X, y = simulate(60, 5)
    plain = table(X, y)
    found = table(np.column_stack([X, -2 * X[:, 0], np.ones(60)]), y)
    assert np.flatnonzero(np.isnan(found.se)).tolist() == [0, 5, 6]
    np.testing.assert_allclose(found.upper[1:5], plain.upper[1:])
    assert found.intercept.se == pytest.approx(plain.intercept.se)
    dummies = table(np.column_stack([X, np.eye(3)[np.arange(60) % 3]]), y)
    assert np.flatnonzero(np.isnan(dummies.se)).tolist() == [5, 6, 7]
    assert dummies.intercept is None


def test_bounds_do_not_limit_the_interval_but_a_column_held_at_zero_is_left_out():
    X, y = simulate(60, 5)
    found = table(X, y, bounds=(0, [0, 0.1, 0.1, 0.1, 0.1]))
    assert np.isnan(found.debiased[0])
    np.testing.assert_allclose(found.lower[1:], table(X[:, 1:], y, "none").lower)


def test_moments_give_the_classical_table_and_no_other():
    def of_moments(X, y):
        path = sf.fit_path(X, y, lambdas=0.2)
        moments = from_moments(path.objective.moments, path.objective.options)
        return inference(moments, path.coef[0], path.intercept[0], 0.2, path.df()[0])

    classical = table(*simulate(50, 8), robust=False)
    np.testing.assert_allclose(of_moments(*simulate(50, 8)).se, classical.se)
    with pytest.raises(sf.InputError, match="needs the rows"):
        of_moments(*simulate(20, 40))


@pytest.mark.parametrize(
    ("penalty", "lam", "options"),
    [
        ("lasso", 0.15, {}),
        ("mcp", 0.25, {}),
        ("ridge", 1.0, {}),
        ("lasso", 100.0, {}),
        ("lasso", 0.1, {"weights": np.geomspace(0.02, 4, 100)}),
        ("lasso", 0.15, {"fit_intercept": False, "standardize": False}),
        ("lasso", 0.15, {"bounds": (0, None), "penalty_factors": np.arange(220) > 0}),
    ],
)
def test_intervals_cover_with_more_columns_than_rows(penalty, lam, options):
    beta = np.zeros(220)
    beta[[0, 1, 2, 50, 100]] = [1, 0.5, 1, -1, 2]
    covered = []
    for seed in range(40):
        X, noise = simulate(100, 220, seed, effects=0)
        y = X @ beta + noise / np.sqrt(options.get("weights", 1))
        found = table(X, y, penalty, lam, **options)
        covered.append((found.lower <= beta) & (beta <= found.upper))
    assert found.method == "debiased"
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(covered, axis=0)[beta != 0].mean() >= 0.88


def test_debiasing_an_empty_model_of_unrelated_columns_gives_the_marginal_slopes():
    X, y = simulate(40, 60, rho=0)
    found = table(X, y, lam=100)
    slopes = [stats.linregress(column, y).slope for column in X.T]
    assert not found.estimate.any()
    assert np.isclose(found.debiased, slopes).mean() > 0.6  # a few have a neighbour by chance


def test_debiasing_follows_units_and_ignores_storage_offsets_and_idle_rows():
    X, y = simulate(51, 230)
    units, weights = np.geomspace(1e-30, 1e30, 230), np.r_[np.full(50, 3.0), 0]
    plain = table(X[:50], y[:50])
    for storage in (np.asarray, sparse.csc_array):
        other = table(storage((X + 1) * units), y + X[:, 0], weights=weights, offset=X[:, 0])
        np.testing.assert_allclose(other.lower * units, plain.lower, atol=1e-5)
        np.testing.assert_allclose(other.p_value, plain.p_value, atol=1e-5)


def test_debiasing_marks_copies_and_constants_as_undetermined():
    X, y = simulate(50, 230)
    X[:, 7], X[:, 9] = 3 * X[:, 100] + 1, 4
    assert np.flatnonzero(np.isnan(table(X, y).q_value)).tolist() == [7, 9, 100]


def test_some_columns_have_the_same_intervals_and_no_lower_q_values():
    X, y = simulate(50, 230)
    whole = table(X, y)
    chosen = whole.estimate != 0
    for columns in (chosen, np.flatnonzero(chosen)):
        part = table(X, y, columns=columns)
        np.testing.assert_allclose(part.upper, np.where(chosen, whole.upper, np.nan))
        assert (part.q_value[chosen] >= whole.q_value[chosen] * (1 - 1e-9)).all()
    assert np.isnan(table(X, y, columns=[]).se).all()


def test_no_square_matrix_is_formed_for_many_columns():
    X, y = simulate(20, 12_000, rho=0)
    tracemalloc.start()
    table(X, y, lam=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2  # one byte for each pair


def test_q_values_are_benjamini_and_hochbergs():
    p_values = np.random.default_rng(0).random(50) ** 4
    np.testing.assert_allclose(q_values(p_values, 50), stats.false_discovery_control(p_values))


@pytest.mark.parametrize("p", [3, 150])
def test_nothing_to_explain_or_to_explain_with(p):
    X, y = simulate(30, p)
    assert (table(X, np.ones(30)).p_value == 1).all()
    assert np.isnan(table(np.ones((30, p)), y).p_value).all()


def test_what_cannot_be_done_is_refused():
    X, y = simulate(20, 30)
    for options, message in [
        ({"penalty": "none"}, "leaves none"),
        ({"level": 95}, "level"),
        ({"columns": [30]}, "positions from 0 to 29"),
        ({"columns": ["age"]}, "positions from 0 to 29"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            table(X, y, **options)
