import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cases import simulate
from scipy import sparse
from untidy import assert_same_fit, raw_frame, untidy_frame

import surefit as sf

FIXTURE = Path(__file__).with_name("moments-v1.json")


def chunked(X, y, weights, order):
    parts = np.array_split(np.arange(len(y)), len(order))
    return sum(sf.Moments.of(X[parts[k]], y[parts[k]], weights=weights[parts[k]]) for k in order)


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad", "ridge", "none"])
def test_chunks_merged_in_any_order_give_the_path_of_the_rows(penalty, shift):
    X, y = simulate(300, 12)
    X[:, ::2] += shift
    weights = np.random.default_rng(1).uniform(0, 2, 300)
    weights[:60] = 0  # a whole chunk
    expected = sf.fit_path(X, y, penalty, weights=weights)
    for order in ([0, 1, 2, 3, 4], [3, 0, 4, 2, 1]):
        path = sf.fit_path(chunked(X, y, weights, order), penalty=penalty)
        np.testing.assert_allclose(path.lambdas, expected.lambdas, rtol=1e-10)
        np.testing.assert_allclose(path.coef, expected.coef, rtol=0, atol=1e-8)
        np.testing.assert_allclose(path.intercept, expected.intercept, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("criterion", ["sure", "gcv", "bic"])
def test_moments_choose_the_model_that_the_rows_do(criterion):
    X, y = simulate(200, 30, rho=0.8)
    moments = sf.Moments.of(sparse.csr_array(X[:50]), y[:50]) + sf.Moments.of(X[50:], y[50:])
    assert_same_fit(sf.fit(moments, criterion=criterion), sf.fit(X, y, criterion=criterion))


def test_moments_of_fewer_rows_than_columns_give_the_same_path_and_noise():
    X, y = simulate(40, 90)
    model, expected = sf.fit(sf.Moments.of(X, y), penalty="lasso"), sf.fit(X, y, "lasso")
    assert_same_fit(model, expected)


@pytest.mark.parametrize("missing", ["drop", "impute", None])
@pytest.mark.parametrize("intercept", [True, False])
def test_chunks_with_their_own_levels_and_missing_values_are_encoded_as_one_table(
    missing, intercept
):
    frame = untidy_frame(shift=1e9 * intercept).drop("void", "code")
    options = {"weights": "w", "offset": "base", "folds": "fold", "missing": missing}
    chunks = [sf.Moments.of(part, "y", **options) for part in frame.iter_slices(50)]
    tuning = {"criterion": "cv", "fit_intercept": intercept, "penalty_factors": {"city": 2}}
    expected = sf.fit(frame, "y", "mcp", **options, **tuning)
    for order in (chunks, chunks[::-1], chunks[1:] + chunks[:1]):
        model = sf.fit(sum(order), penalty="mcp", **tuning)
        assert_same_fit(model, expected)
        assert model.source.notes == expected.source.notes


def test_a_covariance_matrix_gives_the_fit_of_its_rows():
    X, y = simulate(100, 6)
    table = np.column_stack([X + 5, y])
    moments = sf.Moments.from_covariance(np.cov(table.T), 100, table.mean(axis=0))
    assert_same_fit(sf.fit(moments), sf.fit(X + 5, y))
    np.testing.assert_allclose(moments.covariance, np.cov(table.T, ddof=0))


def test_a_model_from_moments_with_an_offset_asks_for_one():
    X, y = simulate(50, 3)
    moments = sf.Moments.of(X, y, offset=X[:, 0])
    for model in (sf.fit(moments), sf.fit_path(moments).select()):
        with pytest.raises(sf.InputError, match="offset"):
            model.predict(X)


X, Y = simulate(30, 3)
SMALL = sf.Moments.of(X, Y)
CODES = [pl.DataFrame({"c": cells, "y": [1.0, 2]}) for cells in (["1", "2"], ["a", "b"])]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.fit(SMALL, criterion="loo"), "needs the rows"),
        (lambda: sf.fit(SMALL, criterion="cv"), "folds=10"),
        (lambda: sf.fit(SMALL, "mcp"), "penalty by keyword"),
        (lambda: sf.fit(SMALL, weights=Y), "Give weights to Moments.of"),
        (lambda: SMALL + sf.Moments.of(X[:, :2], Y), "'x2'"),
        (lambda: SMALL + sf.Moments.of(X, Y, folds=3), "all or none"),
        (lambda: sf.Moments.of(np.ones((2, 20_000)), [1, 2]), "3.2 GB"),
        (lambda: sf.fit(sf.Moments.of(X, Y, weights=0 * Y)), "all 0"),
        (lambda: sf.fit(sum(sf.Moments.of(one, "y") for one in CODES)), "numbers in one part"),
        (lambda: sf.Moments.from_covariance([[1, 2], [2, 1]], 9), "eigenvalue -1"),
        (lambda: sf.Moments.from_covariance([[1, 0], [0.5, 1]], 9), "not symmetric"),
    ],
)
def test_what_moments_cannot_do_is_refused(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()


def test_saved_moments_can_be_added_to(tmp_path):
    frame = untidy_frame().drop("code")
    sf.Moments.of(frame[:150], "y", missing="impute").save(tmp_path / "m.json")
    moments = sf.Moments.load(tmp_path / "m.json") + sf.Moments.of(
        frame[150:], "y", missing="impute"
    )
    options = {"penalty": "lasso", "noise_variance": 1.0}
    assert_same_fit(sf.fit(moments, **options), sf.fit(frame, "y", missing="impute", **options))


def test_saved_moments_keep_dates_units_and_levels(tmp_path):
    frame = raw_frame().drop("shop")
    first, rest = (sf.Moments.of(one, "y", date_order="mdy") for one in (frame[:300], frame[300:]))
    first.save(tmp_path / "m.json")
    options = {"penalty": "ridge", "lambdas": 0.5, "reference": {"tier": "tin"}}
    path = sf.fit_path(sf.Moments.load(tmp_path / "m.json") + rest, **options)
    expected = sf.fit_path(frame, "y", **options)
    assert path.names == expected.names
    np.testing.assert_allclose(path.coef, expected.coef, atol=1e-8)


def test_moments_of_version_1_can_be_added_to():
    more = pl.DataFrame({"x": [8.0], "g": ["c"], "y": [8.0]})
    moments = sf.Moments.load(FIXTURE) + sf.Moments.of(more, "y", missing="impute")
    np.testing.assert_allclose(moments.means, [4, 0.2, 0.2, 4])


def test_version_1_is_still_read():
    """It holds x = 1, 2, missing, 5; g = a, b, a, a; y = 1, 2, 3, 6."""
    moments = sf.Moments.load(FIXTURE)
    table = np.array([[1, 2, 8 / 3, 5], [0, 1, 0, 0], [1, 2, 3, 6]])
    assert (moments.n, moments.names) == (4, ("x", "g[b]"))
    np.testing.assert_allclose(moments.means, table.mean(axis=1))
    np.testing.assert_allclose(moments.covariance, np.cov(table, ddof=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"count": 4', '"count": 5'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade"),
        (lambda text: json.dumps([text]), "does not hold saved moments"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    (tmp_path / "m.json").write_text(change(FIXTURE.read_text()))
    with pytest.raises(sf.InputError, match=message):
        sf.Moments.load(tmp_path / "m.json")


def test_named_means_are_matched_by_name():
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1] + 9, "y": Y}).to_pandas()
    moments = sf.Moments.from_covariance(frame.cov(), len(Y), frame.mean()[::-1])
    expected = sf.fit_path(frame, "y").intercept
    np.testing.assert_allclose(sf.fit_path(moments).intercept, expected)


def test_moments_cannot_be_cut_into_other_folds():
    with pytest.raises(sf.InputError, match="hold 5 folds, not 3"):
        sf.fit(sf.Moments.of(X, Y, folds=5), folds=3)
