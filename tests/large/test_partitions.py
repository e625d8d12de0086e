import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import simulate
from distributed import Client, LocalCluster
from sklearn.model_selection import KFold
from typer.testing import CliRunner
from untidy import assert_same_fit, raw_frame, untidy_frame

import surefit as sf
from surefit.cli import app


@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize("criterion", ["sure", "cv"])
def test_arrays_chunked_in_any_way_give_the_fit_in_memory(criterion, shift):
    X, y = simulate(300, 10)
    X += shift
    options = {"weights": 1 + np.arange(300) % 3 / 10, "criterion": criterion}
    lazy = da.from_array(X, ((70, 0, 30, 200), 4)), da.from_array(y, 45)
    options["folds"] = np.arange(300) % 5 if criterion == "cv" else None
    assert_same_fit(sf.fit(*lazy, **options), sf.fit(X, y, **options))


@pytest.mark.parametrize("missing", ["drop", "impute", None])
def test_a_frame_with_categories_and_missing_values_gives_the_fit_in_memory(missing):
    frame = untidy_frame().to_pandas()
    options = {"weights": "w", "folds": "fold", "criterion": "cv", "missing": missing}
    model = sf.fit(dd.from_pandas(frame, 8), "y", "scad", **options)
    expected = sf.fit(frame, "y", "scad", **options)
    assert_same_fit(model, expected)
    assert model.source.notes == expected.source.notes


def test_y_may_be_partitioned_in_another_way_or_not_at_all():
    frame = untidy_frame().select("x1", "city", "y").drop_nulls().to_pandas()
    X, y = frame.drop(columns="y"), frame["y"]
    lazy = dd.from_pandas(X, 5).astype({"city": "category"})
    expected = sf.fit_path(X.astype({"city": "category"}), y).coef
    for given in (dd.from_pandas(y, 5), dd.from_pandas(y, 3), y):
        np.testing.assert_allclose(sf.fit_path(lazy, given).coef, expected, rtol=0, atol=1e-8)
    lengthless = sf.fit_path(lazy[["x1"]].values, dd.from_pandas(y, 5).values)
    np.testing.assert_allclose(lengthless.coef, sf.fit_path(X[["x1"]], y).coef, atol=1e-8)


@pytest.mark.parametrize("missing", ["drop", "impute", None])
def test_a_raw_table_is_read_by_the_rules_of_one_in_memory(missing):
    frame, options = raw_frame().to_pandas(), {"missing": missing, "lambdas": 0.1}
    path = sf.fit_path(dd.from_pandas(frame, 3), "y", **options)
    expected = sf.fit_path(frame, "y", **options)
    assert (path.names, path.source.notes[:-1]) == (expected.names, expected.source.notes)
    assert {"day[Sun]", "price", "tier[tin]", "town[(rare)]", "smoker[yes]"} < set(path.names)
    found = (
        one.at(0.1).predict(frame, missing="impute", unseen="average") for one in (path, expected)
    )
    np.testing.assert_allclose(*found, atol=1e-6)


def test_shuffled_rows_follow_their_index_or_are_refused():
    X, _ = simulate(100, 2)
    X = pd.DataFrame(X, columns=["a", "b"]).sample(frac=1, random_state=0)
    y, lazy = 3 * X["a"] - 2 * X["b"], dd.from_pandas(X, 4)
    assert sf.fit_path(lazy, y, "none").coef[0] == pytest.approx([3, -2])
    with pytest.raises(sf.InputError, match="sorted the rows"):
        sf.fit_path(lazy, y.to_numpy())
    unsorted = dd.from_pandas(X, 4, sort=False)
    assert sf.fit_path(unsorted, y.to_numpy(), "none").coef[0] == pytest.approx([3, -2])
    assert sf.fit_path(lazy, y, drop=lazy.columns[1:]).names == ("a",)


def test_the_index_that_dask_stores_is_no_predictor(tmp_path):
    frame = untidy_frame().select("x1", "y").drop_nulls().sort("y").to_pandas()
    dd.from_pandas(frame, 2).to_parquet(tmp_path)
    result = CliRunner().invoke(app, ["fit", str(tmp_path), "-t", "y", "--json"])
    assert list(json.loads(result.stdout)["coef"]) == ["x1"]


def test_0_and_1_are_classes_only_if_all_partitions_agree():
    frame = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) % 2})
    assert sf.fit(dd.from_pandas(frame, 2), "y").family == "binomial"
    frame.loc[39, "y"] = 2
    assert sf.fit(dd.from_pandas(frame, 2), "y").family == "gaussian"


def test_cross_validation_reads_each_block_once():
    X, y = simulate(200, 5)
    seen = []
    lazy = da.from_array(X, (50, 5)).map_blocks(lambda block: seen.append(1) or block, meta=X[:0])
    model = sf.fit(lazy, y, "lasso", criterion="cv")
    assert (len(seen), model.curve.method) == (4, "10 folds")


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (50_000, {}, "memory map"),
        (5000, {"criterion": "cv"}, "in 10 folds"),
        (3, {"criterion": "loo"}, "gcv"),
        (3, {"criterion": "cv", "folds": KFold()}, "splitter"),
        (3, {"tol": 2}, "tol"),
        (3, {"weights": np.ones(5)}, "100 rows"),
    ],
)
def test_refusals_come_before_the_pass(p, options, message):
    X = da.zeros((100, p)).map_blocks(lambda _: pytest.fail("it was read"), meta=np.zeros((0, 0)))
    with pytest.raises(sf.InputError, match=message):
        sf.fit(X, np.ones(100), **options)


def test_a_bad_value_is_named_by_its_partition():
    X, y = simulate(100, 3)
    X[57, 2] = np.nan
    with pytest.raises(sf.InputError, match=r"partition 1 .* NaN at row 7, column 2"):
        sf.fit(da.from_array(X, (50, 3)), y, criterion="cv")


@pytest.fixture(scope="module")
def cluster():
    where = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **where) as started:
        yield started


def test_the_command_fits_and_predicts_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("surefit.io.chunks.CHUNK_CHARACTERS", 8000)
    untidy_frame().write_csv(data := str(tmp_path / "d.csv"))
    model, there = str(tmp_path / "m.json"), ["--scheduler", cluster.scheduler_address]

    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    fit = ("fit", data, "-t", "y", "--missing", "impute", "--json", "--save", model)
    assert json.loads(run(*fit, *there)) == json.loads(run(*fit, "--stream"))
    assert run("predict", model, data, *there) == run("predict", model, data, "--stream") != ""


def test_a_worker_killed_during_a_pass_changes_nothing(cluster, tmp_path):
    """It dies in the third pass of a likelihood, whose first gathered moments."""
    X, y = simulate(60_000, 3)
    y = y > np.median(y)
    victim = tmp_path / "victim"

    def stall_once(block, block_id=None):
        with (tmp_path / f"{block_id[0]}").open("a") as reads:
            is_third = reads.write(".") and reads.tell() == 3
        if block_id[0] == 2 and is_third and not victim.exists():
            (tmp_path / "draft").write_text(str(os.getpid()))
            (tmp_path / "draft").rename(victim)
            time.sleep(60)
        return block

    lazy = da.from_array(X, (15_000, 3)).map_blocks(stall_once, meta=X[:0])
    with Client(cluster) as client, ThreadPoolExecutor() as pool:
        workers = set(client.run(os.getpid).values())
        fitting = pool.submit(sf.fit_path, lazy, y, lambdas=[0.1, 0.02], tol=1e-8)
        while not victim.exists() and not fitting.done():
            time.sleep(0.02)
        pid = int(victim.read_text())
        assert len(workers) == 2
        assert pid in workers
        os.kill(pid, signal.SIGKILL)
        expected = sf.fit_path(X, y, lambdas=[0.1, 0.02], tol=1e-8)
        np.testing.assert_allclose(fitting.result().coef, expected.coef, rtol=0, atol=1e-6)
        assert pid not in client.run(os.getpid).values()
