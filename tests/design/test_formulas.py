"""Formulas mean what they do in R, and are never run as code."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app

pytest.importorskip("formulaic")


@pytest.fixture(scope="module")
def houses():
    rng, n = np.random.default_rng(0), 2000
    age, rooms, city = rng.uniform(1, 80, n), rng.integers(1, 6, n), rng.choice([*"abc"], n)
    eta = np.sin(age / 20) + 0.2 * rooms * (city == "b")
    return pd.DataFrame({
        "age": age, "rooms": rooms, "city": city, "noise": rng.normal(size=n),
        "price": np.exp(eta + 0.6 * rng.normal(size=n)), "expected": np.exp(eta + 0.18),
    })  # fmt: skip


@pytest.mark.parametrize(
    "terms",
    [
        "bs(age, df=5) + rooms * city",
        "C(rooms) * city + np.log(age)",
        "city:age + I(rooms**2) - 1",
        "city + city:bs(age, df=3, degree=2)",
        "(age + rooms + city)**2 + center(noise)",
        "C(rooms):city",
    ],
)
def test_least_squares_agrees_with_statsmodels(houses, terms):
    model, new = sf.fit(houses, penalty="none", formula=f"price ~ {terms}"), houses[:50]
    assert np.allclose(model.predict(new), smf.ols(f"price ~ {terms}", houses).fit().predict(new))


@pytest.mark.parametrize("transform", ["log", "log10", "sqrt"])
def test_predictions_are_means_on_the_responses_scale(houses, transform):
    model = sf.fit(
        houses, penalty="lasso", formula=f"{transform}(price) ~ bs(age, df=4) + rooms * city"
    )
    assert model.predict(houses).mean() == pytest.approx(houses["expected"].mean(), rel=0.03)
    lower, upper = model.predict_interval(houses).T
    assert houses["price"].between(lower, upper).mean() == pytest.approx(0.9, abs=0.02)
    assert model.validate(3).predictions.mean() == pytest.approx(houses["price"].mean(), rel=0.03)


def test_curves_go_with_a_transformed_response(houses):
    fits = (
        sf.fit(houses, None, "lasso", formula="log(price) ~ . - expected", terms=one)
        for one in ("interactions", "linear")
    )
    curved, straight = (np.log(one.predict(houses) / houses["expected"]) for one in fits)
    assert abs(curved.mean()) < 0.03 and curved.std() < straight.std() / 2


def test_a_spline_is_selected_whole(houses):
    formula = "log(price) ~ bs(age, df=5) + bs(noise, df=5) + poly(rooms, 2)"
    model = sf.fit(houses, penalty="mcp", criterion="bic", formula=formula)
    coef = pd.Series(model.coef, model.names)
    assert coef.filter(like="age").all() and not coef.filter(like="noise").any()
    assert np.std(model.contributions(houses)["bs(age, df=5)"] - np.sin(houses["age"] / 20)) < 0.06


def test_a_spline_or_factor_is_shown_as_one_term(houses, tmp_path):
    model = sf.fit(houses, penalty="lasso", formula="log(price) ~ bs(age, df=5) + rooms * city")
    shares, summary = model.contributions(houses), model.summary()
    listed = summary[summary.index("(intercept)") : summary.index("Per sd is")].splitlines()
    rows = {line.split("  ")[0]: line.split("  ", 1)[1].split() for line in listed if line}
    assert {name for name in rows if name[0].isalpha()} == {*shares}
    for name in "bs(age, df=5)", "rooms:city":
        assert float(rows[name][0]) == pytest.approx(shares[name].std(), rel=1e-3)
    assert float(rows["bs(age, df=5)"][3].strip(",")) == pytest.approx(10 * np.pi, abs=6)
    ages, curve = model.plot(ax=Figure().add_subplot(), term="bs(age, df=5)").lines[-1].get_data()
    drawn = model.contributions(houses[: len(ages)].assign(age=ages))
    assert np.allclose(curve, drawn["bs(age, df=5)"])
    model.save(tmp_path / "model.json")
    assert sf.load(tmp_path / "model.json").summary() == summary


def test_survival_and_options_that_name_columns(houses):
    frame = houses.assign(died=houses["noise"] < 1)
    options = {"penalty": "none", "strata": "city", "weights": "rooms"}
    model = sf.fit(frame, formula="Surv(price, died) ~ . - noise - expected", **options)
    plain = sf.fit(frame, ("price", "died"), drop=["noise", "expected"], **options)
    assert np.allclose(model.survival(frame[:5], [1]), plain.survival(frame[:5], [1]))


def test_an_awkward_name_is_just_a_name(houses):
    name = "__import__('os').getcwd() ~ $x"
    frame = houses.rename(columns={"age": name})
    model = sf.fit(frame, penalty="none", formula=f"price ~ `{name}` + log(`{name}`)")
    plain = sf.fit(houses, penalty="none", formula="price ~ age + log(age)")
    assert np.allclose(model.predict(frame), plain.predict(houses))


def test_rows_with_missing_values_are_left_out(houses):
    frame = houses.assign(age=houses["age"].where(houses.index >= 10))
    model = sf.fit(frame, penalty="none", formula="price ~ bs(age, df=4) + I(age > 30):city")
    assert model.n_rows == len(frame) - 10
    assert np.isnan(model.predict(frame, missing="drop")).sum() == 10


def test_the_command_saves_a_formula_that_holds_no_code(houses, tmp_path):
    data, file = str(tmp_path / "data.csv"), tmp_path / "model.json"
    houses.to_csv(data, index=False)
    formula = "log(price) ~ bs(age, df=4) + C(rooms):city"
    fitted = CliRunner().invoke(
        app, ["fit", data, "--formula", formula, "--penalty", "ridge", "--save", str(file)]
    )
    assert "for log(price)" in fitted.stdout
    found = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["predict", str(file), data]).stdout))
    assert np.allclose(
        found["prediction"], sf.fit(houses, None, "ridge", formula=formula).predict(houses)
    )
    saved = json.loads(file.read_text())
    next(iter(saved["source"]["formula"]["derived"].values()))["function"] = "eval"
    file.write_text(json.dumps(saved))
    with pytest.raises(sf.InputError, match="no function 'eval'"):
        sf.load(file)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ print(age)", "Unknown function in the formula 'print'"),
        ("price ~ I([age][0])", "only columns, numbers"),
        ("price ~ agee", "Did you mean 'age'"),
        ("price ~ log(noise)", r"no finite value at row \d+"),
        ("price ~ log(bs(age))", "bs cannot be inside"),
        ("price ~ bs(age, df=2)", "whole number from 3"),
        ("price ~ bs(age, knots=2)", "takes 1 argument, and then df and degree"),
        ("price ~ log(city)", "city"),
        ("price ~ age +", "cannot be read"),
        ("age + rooms", "needs one response"),
        ("price ~ age | city", "needs one response"),
        ("price ~ 1", "has no predictor"),
        ("price ~ price + age", "has another use"),
    ],
)
def test_bad_formulas_are_explained(houses, formula, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(houses, formula=formula)
