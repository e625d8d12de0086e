"""Moments of several responses give the fit that their rows would."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import surefit as sf

NAMES = ["u", "v", "w"]


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 240
    X = rng.normal(size=(n, 4)) + 1e3
    Y = X[:, :2] @ rng.normal(size=(2, 3)) + rng.normal(size=(n, 3))
    frame = pd.DataFrame(np.c_[X, Y], columns=[*"abcd", *NAMES])
    frame.loc[3:9, "a"], frame.loc[15, "v"] = np.nan, np.nan
    return frame.assign(site=np.sort(rng.choice([*"pqr"], n)), weight=rng.uniform(1, 2, n))


@pytest.mark.parametrize("criterion", ["sure", "gcv", "bic"])
def test_merged_and_saved_moments_choose_as_the_rows_do(frame, criterion, tmp_path):
    parts = (sf.Moments.of(part, NAMES, weights="weight") for part in (frame[:70], frame[70:]))
    sum(parts).save(file := tmp_path / "moments.json")
    how = {"penalty": "lasso", "criterion": criterion, "n_lambdas": 20}
    found = sf.fit(sf.Moments.load(file), **how)
    expected = sf.fit(frame, NAMES, family="gaussian", weights="weight", **how)
    assert found.outputs == expected.outputs and found.df == pytest.approx(expected.df)
    assert np.allclose(found.predict(frame), expected.predict(frame))
    assert found.performance["rmse"] == pytest.approx(expected.performance["rmse"], rel=0.15)


def test_folds_of_moments_score_as_folds_of_rows(frame):
    complete = frame.dropna()
    X, Y, folds = complete[[*"abcd"]].to_numpy(), complete[NAMES].to_numpy(), complete.index % 3
    found = sf.fit(sf.Moments.of(X, Y, folds=folds), penalty="lasso", criterion="cv")
    assert found.risk == pytest.approx(sf.fit(X, Y, "lasso", family="gaussian", folds=folds).risk)
    given = sf.Moments.from_covariance(np.cov(X.T, Y.T), len(X), n_responses=3)
    slopes = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0))[0]
    assert np.allclose(sf.fit(given, penalty="none").coef, slopes.T)


@pytest.mark.parametrize("family", ["gaussian", "mgaussian"])
def test_a_dask_frame_takes_several_responses(frame, family):
    how = {"family": family, "lambdas": [0.1]}
    found = sf.fit_path(dd.from_pandas(frame, 2), NAMES, **how)
    assert np.allclose(found.coef, sf.fit_path(frame, NAMES, **how).coef)


def test_moments_of_other_responses_do_not_add(frame):
    with pytest.raises(sf.InputError, match="responses="):
        sf.Moments.of(frame, NAMES) + sf.Moments.of(frame, NAMES[::-1])
