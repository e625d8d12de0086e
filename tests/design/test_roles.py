"""Counts, trials, exposure, clusters and order."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import surefit as sf
from surefit.design.dataset import prepare
from surefit.options import DataOptions

N = 120


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, trials, years = rng.normal(size=N), rng.integers(1, 9, N), rng.uniform(1, 40, N)
    return pd.DataFrame(
        {
            "x": x, "g": rng.choice(["a", "b", "c"], N), "trials": trials, "years": years,
            "cured": rng.binomial(trials, 1 / (1 + np.exp(-x))), "y": x + rng.normal(size=N),
            "claims": rng.poisson(years * np.exp(x / 2 - 2)),
        }
    )  # fmt: skip


def exact(*data, **options):
    return sf.fit_path(*data, penalty="none", tol=1e-10, **options).at(0)


def test_counts_encode_and_fit_as_repeated_rows_do(frame):
    frame = frame[["x", "g", "y", "trials"]].assign(x=frame["x"].mask(frame.index < 9))
    frame["trials"] *= np.where(frame["g"] == "c", 3, frame.index % 5 > 0)
    repeated = frame.loc[frame.index.repeat(frame["trials"])].drop(columns="trials")
    expected = sf.fit_path(repeated, "y")
    moments = sum(sf.Moments.of(part, "y", counts="trials") for part in (frame[:50], frame[50:]))
    for path in sf.fit_path(frame, "y", counts="trials"), sf.fit_path(moments):
        assert (path.names, path.at(0.1).n_rows) == (expected.names, len(repeated))
        assert path.coef == pytest.approx(expected.coef, abs=1e-8)


def test_successes_out_of_trials_are_the_binomial_glm(frame):
    outcomes = np.c_[frame["cured"], frame["trials"] - frame["cured"]]
    expected = sm.GLM(outcomes, sm.add_constant(frame["x"]), sm.families.Binomial()).fit()
    for model in (
        exact(frame[["x", "cured", "trials"]], "cured", trials="trials"),
        exact(np.c_[frame["x"]], frame["cured"], trials=frame["trials"]),
    ):
        assert (model.family, model.n_rows) == ("binomial", frame["trials"].sum())
        assert [model.intercept, *model.coef] == pytest.approx(list(expected.params))
    with pytest.raises(sf.InputError, match="from 0 to the trials"):
        exact(frame[["x", "cured", "claims"]], "claims", trials="cured")


def test_groups_with_many_trials_are_no_names():
    table = pd.DataFrame({"ward": list("abcdefgh"), "cured": range(2, 10), "treated": 20})
    assert exact(table, "cured", trials="treated").predict(table) == pytest.approx(
        table["cured"] / 20
    )


def test_whole_weights_in_a_contingency_table_are_counts():
    table = pd.DataFrame({"sex": list("ffmm"), "y": ["no", "yes"] * 2, "Freq": [12, 34, 136, 36]})
    model = exact(table, "y", weights="Freq")
    assert (model.n_rows, *model.coef) == pytest.approx((218, np.log(36 / 136 * 12 / 34)))
    assert "they count rows" in " ".join(model.source.notes)
    numbered = pd.concat([table] * 4).assign(rownames=range(16))
    assert exact(numbered, "y", weights="Freq").n_rows == 4 * 218
    assert exact(table.assign(y=[1.5, 2, 3, 5]), "y", weights="Freq").n_rows == 4


def test_exposure_is_a_logged_offset_that_prediction_needs_too(frame, tmp_path):
    frame.loc[0, ["years", "claims"]] = 0
    table, rest, X = frame[["x", "claims", "years"]], frame[1:], np.c_[frame["x"]]
    expected = sm.GLM(
        rest["claims"], sm.add_constant(rest["x"]), sm.families.Poisson(), exposure=rest["years"]
    ).fit()
    exact(table, "claims", exposure="years").save(tmp_path / "m.json")
    model = sf.load(tmp_path / "m.json")
    assert model.predict(table) == pytest.approx([0, *expected.fittedvalues])
    of_arrays = exact(X, frame["claims"], exposure=frame["years"])
    assert of_arrays.predict(X, exposure=frame["years"]) == pytest.approx(model.predict(table))
    assert model.predict(table, exposure=1) * frame["years"].to_numpy() == pytest.approx(
        model.predict(table)
    )
    for one in model, of_arrays:
        with pytest.raises(sf.InputError, match="exposure"):
            one.predict(X)
    with pytest.raises(sf.InputError, match="log link"):
        exact(table, "claims", exposure="years", family="gaussian")


@pytest.mark.parametrize("scale", [0.2, 1, 1000])
def test_an_offset_without_its_logarithm_is_refused(frame, scale):
    for X in frame[["x"]], np.c_[frame["x"]]:
        with pytest.raises(sf.InputError, match="exposure"):
            exact(X, frame["claims"], family="poisson", offset=scale * frame["years"])
        logged = exact(X, frame["claims"], family="poisson", offset=np.log(scale * frame["years"]))
        assert logged.coef == pytest.approx([0.5], abs=0.1)


def test_clusters_and_order_reach_the_rows_and_are_no_predictors(frame):
    table = frame[["x", "y"]].assign(who=[f"p{k // 3}" for k in range(N)], step=np.arange(N)[::-1])
    table.loc[0, "y"] = np.nan
    path = sf.fit_path(table, "y", clusters="who", ordered_by="step")
    rows = path.objective.rows
    assert (path.names, rows.order.tolist()) == (("x",), list(range(N - 1))[::-1])
    assert np.array_equal(pd.factorize(rows.clusters)[0], np.arange(1, N) // 3)
    dated = table.assign(step=pd.date_range("2024-01-01", periods=N).astype(str))
    path = sf.fit_path(dated, "y", clusters="who", ordered_by="step")
    assert "step[years]" in path.names
    assert set(np.diff(path.objective.rows.order)) == {1}
    assert len(set(prepare(table, "y", DataOptions(), folds="who").clusters)) == N / 3


def test_a_fitted_row_and_a_term_can_be_named_as_the_user_knows_them(frame):
    dataset = prepare(frame.assign(y=frame["y"].mask(frame.index < 2)), "y", DataOptions())
    assert dataset.place(3) == "row 5 (counting from 0)"
    assert [dataset.source.encoding.column_of(j).name for j in range(4)] == [
        "x",
        "g",
        "g",
        "trials",
    ]
