"""Cox models whose rows are at risk in (start, stop]."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import surefit as sf
from surefit.families.measures import concordance
from surefit.report.held_out import kaplan_meier

Y, COLUMNS = ("start", "stop", "event"), ["age", "dose", "treated"]


def sample(patients=120, seed=0):
    """Some enter late. A treatment without effect comes to those who live long enough."""
    rng = np.random.default_rng(seed)
    age, dose = rng.normal(size=(2, patients))
    entry = rng.integers(0, 5, patients) * (rng.random(patients) < 0.4)
    death = entry + np.ceil(rng.exponential(12 * np.exp(-0.8 * age)))
    end = np.minimum(death, entry + rng.integers(5, 40, patients))
    change = entry + rng.integers(1, 12, patients)
    own = pd.DataFrame({"id": np.arange(patients), "age": age, "dose": dose})
    before = own.assign(
        treated=0, start=entry, stop=np.minimum(change, end), event=(death == end) & (end <= change)
    )
    after = own.assign(treated=1, start=change, stop=end, event=death == end)[change < end]
    table = pd.concat([before, after]).sort_values(["id", "start"], ignore_index=True)
    return table.astype({"event": int})


def at_risk(table, strata):
    """(n, n) whether the second row is at risk at the first one's stop."""
    start, stop = table["start"].to_numpy(), table["stop"].to_numpy()
    return (start < stop[:, None]) & (stop[:, None] <= stop) & (strata == strata[:, None])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_no_penalty_maximizes_the_partial_likelihood(ties):
    table = sample()
    X, strata = table[COLUMNS].to_numpy(), table["id"].to_numpy() % 2
    # statsmodels counts a row as at risk at its entry itself.
    theirs = sm.PHReg(table["stop"], X, table["event"], table["start"] + 0.5, strata, ties=ties)
    expected = theirs.fit(tol=1e-13)
    model = sf.fit(X, table[[*Y]].to_numpy(), "none", strata=strata, ties=ties)
    assert_allclose(model.coef, expected.params, atol=1e-7)
    assert_allclose(model.inference(robust=False).se, expected.bse, rtol=1e-6)
    assert model.log_likelihood == pytest.approx(expected.llf)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_splitting_rows_changes_neither_fit_nor_clustered_errors(ties):
    whole = sample().query("treated == 0").assign(start=0, w=lambda t: 1 + t["id"] % 3)
    cut = np.random.default_rng(1).uniform(0.1, 0.9, len(whole)) * whole["stop"]
    split = pd.concat([whole.assign(stop=cut, event=0), whole.assign(start=cut)])
    options = {"weights": "w", "ties": ties, "drop": "treated", "clusters": "id"}
    plain, parted = (sf.fit(one, Y, "none", **options) for one in (whole, split))
    assert_allclose(parted.coef, plain.coef, atol=1e-7)
    assert_allclose(parted.inference().se, plain.inference().se, rtol=0.02)
    assert_allclose(parted.survival(whole, [3, 9]), plain.survival(whole, [3, 9]), atol=1e-7)


def test_lasso_paths_are_optimal_with_weights_and_strata():
    table = sample()
    X = np.column_stack([table[COLUMNS], np.random.default_rng(0).normal(size=(len(table), 30))])
    strata, w = table["id"].to_numpy() % 3, 1.0 + table["id"].to_numpy() % 4
    y = table[[*Y]].to_numpy()
    path = sf.fit_path(X, y, weights=w, strata=strata, ties="breslow", standardize=False)
    for lam, coef in zip(path.lambdas[::9], path.coef[::9], strict=True):
        risks = at_risk(table, strata) * w * np.exp(X @ coef)
        gradient = w * y[:, 2] @ (X - risks @ X / risks.sum(axis=1)[:, None]) / w.sum() / lam
        assert np.where(coef, abs(gradient - np.sign(coef)), abs(gradient) - 1).max() < 1e-6


def test_a_huge_risk_that_enters_late_costs_the_others_no_digits():
    table = sample()
    loss = sf.fit_path(table, Y, n_lambdas=1, ties="breslow").objective.loss
    eta = table["age"].to_numpy() + 4.0 * table["start"].to_numpy()
    shares = special.softmax(np.where(at_risk(table, 0 * eta), eta, -np.inf), axis=1)
    events = table["event"].to_numpy()
    assert_allclose(loss.evaluate(eta).curvature, events @ shares / len(eta), rtol=1e-10)


def test_concordance_counts_the_pairs_at_risk_together():
    table = sample()
    strata, events = table["id"].to_numpy() % 2, table["event"].to_numpy() > 0
    loss, stop = (
        sf.fit_path(table, Y, n_lambdas=1, strata=strata).objective.loss,
        table["stop"].values,
    )
    risk = table["age"].to_numpy().round(1)
    pairs = at_risk(table, strata) & events[:, None] & ~(events & (stop == stop[:, None]))
    expected = (np.sign(risk[:, None] - risk)[pairs].mean() + 1) / 2
    assert concordance(loss.sets, risk, loss.weights) == pytest.approx(expected)


def test_kaplan_meier_allows_for_entry():
    start, stop, event = sample()[[*Y]].to_numpy(float).T
    even, times = np.ones(len(stop)), np.unique(stop)[:, None]
    hazards = ((stop == times) @ event) / ((start < times) & (times <= stop)).sum(axis=1)
    assert_allclose(
        kaplan_meier(stop, event, even, even, start)[1, 1:], np.cumprod(1 - hazards), atol=1e-11
    )


def test_the_default_is_not_fooled_by_waiting_and_is_shown_and_saved(tmp_path):
    table = sample(400)
    model = sf.fit(table, Y, clusters="id")
    found = model.inference()
    assert found.lower[2] < 0 < found.upper[2]
    assert found.lower[0] < 0.8 < found.upper[0]
    assert "400 clusters" in model.summary() and "for (start, stop]" in model.summary()
    assert 0.65 < model.performance["concordance"] < 0.75
    model.save(tmp_path / "model.json")
    loaded, path = (
        sf.load(tmp_path / "model.json"),
        table[table["id"] == table.query("treated == 1")["id"].iloc[0]],
    )
    times = [path["start"].iloc[1], path["stop"].iloc[1]]
    first, second = loaded.cumulative_hazard(path, [path["start"].iloc[0], *times])
    expected = first[1] - first[0] + np.array([0, second[2] - second[1]])
    along = loaded.cumulative_hazard(path, times, start="start", stop="stop").sum(axis=0)
    assert_allclose(along, expected)
    median = loaded.median_survival(path, start=5)[0]
    before, at = loaded.survival(path, [median - 0.5, median], start=5)[0]
    assert before > 0.5 >= at


def test_separation_is_named():
    table = sample().assign(spared=lambda t: (t["event"] == 0) & (t["id"] % 5 == 0))
    assert "'spared" in sf.fit(table, Y, "none", drop="id").cautions[0]


@pytest.mark.parametrize("stop", [4, 3, 4 + 1e-12])
def test_a_stop_that_is_not_after_its_start_is_refused_by_row(stop):
    table = sample().astype(float)
    table.loc[7, ["start", "stop"]] = 4, stop
    for X, y in (table, Y), (table[COLUMNS].to_numpy(), table[[*Y]].to_numpy()):
        with pytest.raises(sf.InputError, match=r"row 7\b.* A stop must be after its start"):
            sf.fit(X, y)


def test_three_measurements_are_still_three_responses():
    assert sf.fit_path(sample(), ("start", "stop", "age"), n_lambdas=2).coef.shape[1] == 3
