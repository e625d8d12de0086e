"""A model with curves, as its user meets it: printed, drawn, saved, and through each door."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app
from surefit.sklearn import SureClassifier, SureRegressor

ODD = "$a^$ <b>"


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 700
    age, dose, site = rng.uniform(20, 80, n), rng.normal(size=n), rng.choice([*"abc"], n)
    y = -(((age - 50) / 15) ** 2) + 2 * dose * (site == "b") + 0.3 * rng.normal(size=n)
    gappy = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    return pd.DataFrame({"age": age, ODD: dose, "site": site, "gappy": gappy, "y": y})


@pytest.fixture(scope="module")
def model(frame):
    return sf.fit(frame, "y", "lasso", terms="interactions")


def test_the_summary_lists_terms_by_importance(model, frame):
    lines = model.summary().splitlines()
    first = lines[lines.index("Terms") + 3]
    assert lines[0].startswith("Curves and pairs for y") and f"{ODD} * site" in model.summary()
    assert first.startswith("age") and abs(float(first.split("until ")[1].split(",")[0]) - 50) < 5
    assert float(first.split()[1]) == pytest.approx(model.contributions(frame)["age"].std(), 1e-3)


def test_a_linear_summary_says_what_curves_would_gain(frame):
    linear, curved = (sf.fit(frame, "y", "lasso", terms=one) for one in ("linear", "curves"))
    gain = 1 - (curved.performance["rmse"] / linear.performance["rmse"]) ** 2
    assert "curves_gain" not in vars(linear.figures)  # it costs the fit nothing
    assert linear.figures.curves_gain == pytest.approx(gain, abs=0.05)
    assert 'terms="curves"' in linear.summary()
    straight = frame.assign(y=frame["age"] + np.random.default_rng(1).normal(size=len(frame)))
    assert "curves" not in sf.fit(straight, "y", "lasso").summary().lower()


def test_the_saved_file_predicts_by_the_documented_rule(model, frame, tmp_path):
    model.save(tmp_path / "model.json")
    saved, new = json.loads((tmp_path / "model.json").read_text()), frame.dropna()[:20]
    site = saved["source"]["encoding"]["columns"][2]
    sites = [new["site"] == one for one in site["levels"] if one != site["baseline"]]
    X = np.column_stack([new["age"] * 1.2, new[ODD], *sites, new["gappy"], [0] * 20])

    def shares(axis, row):
        cells, knots = row[axis["columns"]], axis["knots"]
        if not knots:
            return np.array([1 - cells.sum(), *cells])
        return np.array([np.interp(cells[0], knots, one) for one in np.eye(len(knots))])

    eta = X @ saved["coef"] + saved["intercept"]
    for table in saved["tables"]:
        for i, row in enumerate(X):
            first, second = [*(shares(axis, row) for axis in table["axes"]), [1]][:2]
            eta[i] += np.outer(first, second).ravel() @ table["values"]
    assert np.allclose(eta, model.predict(new.assign(age=new["age"] * 1.2)))


@pytest.mark.parametrize("damage", [{"values": [1.0]}, {"axes": [{"columns": [99], "knots": []}]}])
def test_a_damaged_table_is_refused(model, tmp_path, damage):
    model.save(file := tmp_path / "model.json")
    saved = json.loads(file.read_text())
    saved["tables"][0] |= {"values": [0.0, 1.0]} | damage
    file.write_text(json.dumps(saved))
    with pytest.raises(sf.InputError, match="damaged"):
        sf.load(file)


def test_an_unseen_level_gets_the_average_of_the_levels(model, frame):
    shares = frame["site"].value_counts(normalize=True)
    expected = sum(share * model.predict(frame.assign(site=one)) for one, share in shares.items())
    assert np.allclose(model.predict(frame.assign(site="z"), unseen="average"), expected)


def test_effects_are_drawn_with_and_without_the_data(model, frame):
    for one in model, model.without_data(), sf.fit(frame, "y", "lasso"):
        figure = Figure()
        one.plot("effects", figure.add_subplot())
        figure.savefig(io.BytesIO(), format="svg")
        assert {ODD, "site"} & {ax.get_xlabel() for ax in figure.axes}
    ages, effects = model.plot(ax=Figure().add_subplot(), term="age").lines[-1].get_data()
    assert np.allclose(effects, model.contributions(frame[: len(ages)].assign(age=ages))["age"])


def test_the_report_draws_terms_and_keeps_names_as_text(model, tmp_path):
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert 'alt="The effect of age"' in page and "&lt;b&gt; * site" in page and ODD not in page


def test_what_needs_coefficients_is_refused(model):
    for ask in model.inference, model.stability, lambda: model.plot("coefficients"):
        with pytest.raises(sf.InputError, match="is for a linear model"):
            ask()


def test_the_command_fits_and_predicts(frame, tmp_path):
    data, saved = str(tmp_path / "data.csv"), str(tmp_path / "model.json")
    frame.to_csv(data, index=False)
    flags = ["--terms", "interactions", "--monotone", "gappy=decreasing", "--penalty", "lasso"]
    result = CliRunner().invoke(app, ["fit", data, "-t", "y", *flags, "--save", saved, "--json"])
    assert next(iter(json.loads(result.stdout)["terms"])) == "age"
    predicted = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["predict", saved, data]).stdout))
    assert np.std(predicted.iloc[:, 0] - frame["y"]) < 0.35


def test_the_estimators_take_terms(frame):
    X, y = frame[["age", ODD]], frame["y"]
    regressor = SureRegressor("lasso", terms="curves", linear=[ODD]).fit(X, y)
    assert np.allclose(
        regressor.predict(X), sf.fit(X, y, "lasso", terms="curves", linear=ODD).predict(X)
    )
    is_middle = (X["age"] - 50).abs() < 15
    assert SureClassifier("lasso", terms="curves").fit(X, is_middle).score(X, is_middle) > 0.95
