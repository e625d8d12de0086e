"""Likelihoods in passes. The sample is made small, so that it is only a start."""

import json

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app

N = 1500
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 5)) + RNG.normal(size=(N, 1)) / 2
ETA = X[:, :3] @ [0.8, -0.5, 0.3]
CASES = RNG.random(N) < special.expit(ETA - 1)
COUNTS = RNG.poisson(RNG.gamma(3, np.exp(ETA / 2) / 2))
CLASSES = (np.column_stack([ETA, 0 * ETA, X[:, 4]]) + RNG.gumbel(size=(N, 3))).argmax(axis=1)
AMOUNTS = RNG.gamma(COUNTS.astype(float))
WEIGHTS = RNG.uniform(0.5, 2, N) * (np.arange(N) % 9 > 0)
LAZY = da.from_array(X, ((700, 0, 800), 5))

FRAME = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
FRAME["a"] = FRAME["a"].mask(RNG.random(N) < 0.1)
FRAME["city"] = RNG.choice(["Oslo", "Rome", "Bern", None], N, p=[0.5, 0.3, 0.15, 0.05])
FRAME["w"], FRAME["t"] = WEIGHTS + 1, RNG.integers(0, 4, N)
TIGHT = {"n_lambdas": 6, "min_ratio": 0.05, "tol": 1e-7}


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr("surefit.large.parts.SAMPLE_ROWS", 300)
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same_path(path, expected):
    assert type(path.objective).__name__ == "PartitionedObjective"
    assert (path.names, path.source.classes) == (expected.names, expected.source.classes)
    assert path.converged.all()
    for name in ("lambdas", "coef", "intercept"):
        found, wanted = getattr(path, name), getattr(expected, name)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-6)


def counting(reads):
    return LAZY.map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])


@pytest.mark.parametrize(
    ("family", "y", "penalty", "options"),
    [
        ("binomial", CASES, "mcp", {}),
        ("binomial", CASES, "relaxed", {}),
        ("binomial", CASES, "lasso", {"bounds": (0, 0.5), "penalty_factors": [1, 1, 0, 2, np.inf]}),
        ("poisson", COUNTS, "ridge", {"offset": X[:, 3] / 4, "fit_intercept": False}),
        ("poisson", COUNTS, "adaptive", {"standardize": False}),
        ("multinomial", CLASSES, "elasticnet", {"penalty_groups": [0, 0, 1, 1, 2]}),
        ("gamma", AMOUNTS + 0.1, "none", {}),
        (sf.Tweedie(1.4), AMOUNTS, "scad", {"min_ratio": 0.3}),
        (sf.NegativeBinomial(3), COUNTS, "lasso", {"exposure": WEIGHTS + 1}),
        (sf.Huber(scale=1), ETA + RNG.standard_t(2, N), "lasso", {}),
    ],
)
def test_a_path_in_passes_is_the_path_in_memory(family, y, penalty, options):
    options = TIGHT | options | {"family": family, "weights": WEIGHTS}
    assert_same_path(*(sf.fit_path(one, y, penalty, **options) for one in (LAZY, X)))


def test_the_certificate_is_of_all_rows():
    path = sf.fit_path(LAZY, CASES, n_lambdas=8)
    misses = CASES - special.expit(path.coef @ X.T + path.intercept[:, None])
    pulls = misses @ (X - X.mean(axis=0)) / X.std(axis=0) / N / path.lambdas[:, None]
    gaps = np.where(path.coef, np.abs(pulls - np.sign(path.coef)), np.abs(pulls) - 1)
    assert gaps.max() < 1e-6
    assert np.abs(misses.mean(axis=1)).max() < 1e-8


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (pd.Categorical(np.where(CASES, "ill", "well"), ["well", "ill"]), {"missing": "drop"}),
        (np.array(["x", "y", "z"])[CLASSES], {"counts": "t", "penalty_groups": "columns"}),
        (RNG.binomial(FRAME["t"], special.expit(ETA)), {"trials": "t", "weights": "w"}),
    ],
)
def test_a_partition_may_hold_one_class_of_an_untidy_table(y, options):
    frame = FRAME.assign(y=y).sort_values("y", ignore_index=True)
    lazy, options = dd.from_pandas(frame, 3), TIGHT | options
    path, expected = (sf.fit_path(one, "y", **options) for one in (lazy, frame))
    assert_same_path(path, expected)
    assert path.source.notes == expected.source.notes


def test_many_levels_stay_sparse(monkeypatch):
    monkeypatch.setattr("surefit.design.encoding.SPARSE_ENTRIES", 0)
    frame = pd.DataFrame({"a": X[:, 0] + 10, "shop": [f"s{k % 30}" for k in range(N)]})
    options = TIGHT | {"family": "poisson"}
    lazy = dd.from_pandas(frame, 2)
    assert_same_path(*(sf.fit_path(one, COUNTS, **options) for one in (lazy, frame)))


def test_a_level_without_cases_gets_the_same_prior_and_caution():
    frame = FRAME.assign(y=CASES & (FRAME["city"] != "Bern"))
    model, expected = (sf.fit(one, "y", "none") for one in (dd.from_pandas(frame, 2), frame))
    assert model.coef == pytest.approx(expected.coef, abs=1e-6)
    assert model.cautions == expected.cautions != ()


def test_a_default_fit_takes_a_few_passes_and_its_figures_none(tmp_path):
    reads = []
    model, expected = sf.fit(counting(reads), CASES), sf.fit(X, CASES)
    passes = sum(reads) / N
    assert passes <= 9
    assert (model.penalty.name, model.y_total) == (expected.penalty.name, CASES.sum())
    assert model.coef == pytest.approx(expected.coef, abs=1e-6)
    assert model.log_likelihood == pytest.approx(expected.log_likelihood)
    assert model.mfdr == pytest.approx(expected.mfdr, abs=1e-3)
    low, high = model.performance.intervals["auc"]
    assert low < expected.performance["auc"] < high
    table, wanted = model.inference(), expected.inference()
    assert table.se == pytest.approx(wanted.se, rel=0.02)
    assert np.abs((table.debiased - wanted.debiased) / wanted.se).max() < 0.02
    model.save(tmp_path / "m.json")
    assert sf.load(tmp_path / "m.json").summary() == model.summary()
    assert sum(reads) / N == passes


def test_cross_validation_on_the_quadratic_model_is_near_the_true_one():
    options = {"family": "poisson", "folds": np.arange(N) % 4, "lambdas": [0.03, 0.01, 0.003]}
    model, expected = (sf.fit(one, COUNTS, "lasso", **options) for one in (LAZY, X))
    assert model.curve.values == pytest.approx(expected.curve.values, rel=1e-3)
    assert model.dispersion == pytest.approx(expected.dispersion, rel=0.01)
    lower, upper = model.predict_interval(X).T
    assert np.mean((lower <= COUNTS) & (upper >= COUNTS)) > 0.87


@pytest.mark.parametrize(("n", "copies"), [(200, 1), (400, 3)])
def test_few_rows_or_few_for_each_column_are_fitted_in_memory(n, copies):
    few, y = np.hstack(np.split(X[: n * copies], copies)), COUNTS[:n]
    lazy, options = da.from_array(few, (100, 5)), {"family": "negative_binomial", "n_lambdas": 3}
    path, expected = (sf.fit_path(one, y, **options) for one in (lazy, few))
    assert path.coef == pytest.approx(expected.coef, abs=1e-12)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_curves_from_the_sample_are_bettered_by_all_rows(family, monkeypatch):
    rng = np.random.default_rng(1)
    values = rng.uniform(-2, 2, (6000, 2))
    eta = 2 * np.sin(2 * values[:, 0]) + np.tanh(3 * values[:, 1])
    y = eta + rng.normal(size=6000) if family == "gaussian" else rng.logistic(size=6000) < eta
    lazy = da.from_array(values, (3000, 2))
    options = {"penalty": "lasso", "terms": "curves", "monotone": {1: "increasing"}}
    model = sf.fit(lazy, y, **options)
    monkeypatch.setattr("surefit.api.refitted", lambda fit, *_: fit)
    own, plain = (
        np.mean((one.linear_predictor(values) - eta) ** 2)
        for one in (model, sf.fit(lazy, y, **options))
    )
    assert own < plain / 2
    assert model.n_rows == 6000
    line = np.column_stack([np.zeros(50), np.linspace(-2, 2, 50)])
    assert np.diff(model.linear_predictor(line)).min() > -1e-9
    misses = model.distribution.unit_deviance(1.0 * y, model.linear_predictor(values))
    assert model.training_error == pytest.approx(misses.mean())


def test_a_streamed_file_gives_the_model_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("surefit.io.chunks.CHUNK_CHARACTERS", 50_000)
    FRAME.assign(y=COUNTS).to_csv(file := str(tmp_path / "d.csv"), index=False)
    flags = ["-t", "y", "--exposure", "w", "--penalty", "lasso", "--lambda", "0.01", "--json"]
    streamed, whole = (
        json.loads(CliRunner().invoke(app, ["fit", file, *flags, how]).stdout)
        for how in ("--stream", "--no-stream")
    )
    assert streamed["coef"] == pytest.approx(whole["coef"], abs=1e-6)
    assert "a sample of" in str(streamed)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.where(np.arange(N) == 707, -1, COUNTS), {"family": "poisson"}, "partition 2 .* row 7"),
        (np.arange(N) // 700, {"family": "binomial"}, "3 classes"),
        (np.zeros(N), {"family": "binomial"}, "1 class"),
        (np.zeros(N), {"family": "poisson"}, "no counts above 0"),
        (CASES, {"measure": "auc"}, "rows in memory"),
        (np.column_stack([AMOUNTS, CASES]), {"family": "cox"}, "then at risk"),
    ],
)
def test_what_passes_cannot_fit_is_refused(y, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(LAZY, y, **options)


@pytest.mark.filterwarnings("error")
def test_predictions_for_a_dask_frame_raise_no_doubt_of_their_own():
    frame = FRAME.dropna().assign(a=lambda own: own["a"] + 100)
    model, lazy = sf.fit(frame, "b", "none", missing="error"), dd.from_pandas(frame, 2)
    for found in lazy.map_partitions(model.predict).compute(), model.predict(lazy):
        assert found == pytest.approx(model.predict(frame))


def test_rows_that_change_between_passes_are_refused():
    reads = []
    weights = da.ones(N, chunks=LAZY.chunks[0:1]).map_blocks(
        lambda block: block * (reads.append(1) or len(reads)), meta=WEIGHTS[:0]
    )
    with pytest.raises(sf.InputError, match="changed between two passes"):
        sf.fit(LAZY, CASES, weights=weights)


def test_a_wild_value_that_the_sample_lacks_does_not_derail_the_fit():
    wild = X.copy()
    wild[777, 0] = 300
    lazy, options = da.from_array(wild, (500, 5)), TIGHT | {"family": "poisson"}
    path, expected = (sf.fit_path(one, COUNTS, **options) for one in (lazy, wild))
    assert path.objective.sample.rows.matrix.raw_column(0).max() < 300
    assert_same_path(path, expected)
