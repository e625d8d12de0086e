"""Curves and pairs for several classes or responses."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special
from typer.testing import CliRunner

import surefit as sf
from surefit.additive import outputs
from surefit.additive.smoothing import _newton
from surefit.cli import app
from surefit.families.multinomial import Multinomial
from surefit.sklearn import SureClassifier


def truth(frame):
    eta = np.column_stack([2 * np.sin(2 * frame.a), 1.5 * frame.b * frame.c, frame.site == "v"])
    return eta - eta.mean(axis=1, keepdims=True)


def table(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=[*"abc"])
    frame["site"] = rng.choice([*"uvw"], n)
    return frame.assign(y=np.array([*"pqr"])[(truth(frame) + rng.gumbel(size=(n, 3))).argmax(1)])


@pytest.fixture(scope="module")
def model():
    return sf.fit(table(1200, 0), "y", "lasso", terms="interactions")


def test_each_class_gets_its_own_shapes(model):
    new = table(3000, 1)
    eta, shares = model.linear_predictor(new), model.contributions(new)
    assert np.std(eta - truth(new)) < 0.3 * np.std(truth(new))
    assert np.allclose(eta.sum(axis=1), 0)
    assert np.allclose(np.asarray(shares).sum(axis=1) + shares.base, eta)
    real = -2 * np.log(model.predict(new)[new.y.to_numpy()[:, None] == [*"pqr"]]).mean()
    assert model.performance["deviance"] == pytest.approx(real, rel=0.1)
    lines = {line.split("  ")[0]: line for line in model.summary().splitlines()}
    assert "q: pair" in lines["b * c"] and "p: falls and rises" in lines["a"]


def test_steps_for_classes_reach_the_penalized_maximum():
    rng, n = np.random.default_rng(0), 80
    Z, scales, family = rng.normal(size=(4, n)), rng.uniform(2, 9, (3, 4)), Multinomial()
    y = (2 * Z[:3] + rng.gumbel(size=(3, n))).argmax(axis=0)
    loss = family.loss(family.read(y), np.full(n, 1 / n), np.zeros(n), np.ones(n), True)

    def penalized(flat):
        coef = flat[3:].reshape(3, 4)
        logs = special.log_softmax(coef @ Z + flat[:3, None], axis=0)
        return np.sum((coef / scales) ** 2) / 2 - logs[y, np.arange(n)].mean()

    coef = np.zeros((3, 4))
    for _ in range(10):
        at = outputs.evaluate(loss, coef @ Z)
        hessians = outputs.hessians(loss, at, Z)
        coef = _newton(loss, at, Z, hessians, coef, scales, np.zeros(4, bool))[0]
    expected = optimize.minimize(penalized, np.zeros(15), tol=1e-9).x[3:]
    assert np.allclose(coef.ravel(), expected, atol=1e-4)


def test_the_saved_file_has_a_row_of_values_for_each_class(model, tmp_path):
    model.save(file := tmp_path / "model.json")
    new, saved = table(50, 2), json.loads(file.read_text())
    assert (sf.load(file).predict(new) == model.predict(new)).all()
    assert sf.load(file).summary() == model.summary()
    curve = saved["tables"][0]
    by_rule = [np.interp(new.a, curve["axes"][0]["knots"], one) for one in curve["values"]]
    assert np.allclose(np.transpose(by_rule), model.contributions(new)["a"])
    del curve["values"][0]
    file.write_text(json.dumps(saved))
    with pytest.raises(sf.InputError, match="values for each class"):
        sf.load(file)


def test_a_curve_is_drawn_for_each_class(model):
    figure = Figure()
    first = model.plot("effects", figure.add_subplot())
    assert {"for q"} <= {ax.get_title() for ax in first.figure.axes}
    ax = model.plot(ax=Figure().add_subplot(), term="a")
    assert [one.get_text() for one in ax.get_legend().get_texts()] == [*"pqr"]
    places, values = ax.lines[-1].get_data()
    shares = model.contributions(table(len(places), 3).assign(a=places))
    assert np.allclose(values, shares["a"][:, 2])


def test_responses_in_unlike_units_are_each_smoothed_to_their_own_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (600, 3))
    means = np.column_stack([100 * X[:, 0] ** 2, np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2]])
    Y = means + rng.normal(size=means.shape) * [30, 0.2]
    model = sf.fit(X, Y, "lasso", family="gaussian", terms="curves")
    assert (
        np.std(model.predict(X) - means + np.outer(X[:, 0] * X[:, 2], [0, 1]), axis=0) < [8, 0.3]
    ).all()
    assert np.allclose(model.residuals("response"), Y - model.predict(X))
    assert len(model.plot(ax=Figure().add_subplot(), term="x0").get_legend().get_texts()) == 2
    with pytest.raises(sf.InputError, match="monotone is for one response"):
        sf.fit(X, Y, family="gaussian", terms="curves", monotone={0: 1})


def test_the_command_and_the_estimator_take_classes(tmp_path):
    frame, data, saved = table(400, 0), str(tmp_path / "data.csv"), str(tmp_path / "model.json")
    frame.drop(columns="site").to_csv(data, index=False)
    flags = ["--terms", "curves", "--penalty", "lasso", "--save", saved, "--json"]
    result = CliRunner().invoke(app, ["fit", data, "-t", "y", *flags])
    assert next(iter(json.loads(result.stdout)["terms"])) == "a"
    predicted = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["predict", saved, data]).stdout))
    X = frame[[*"abc"]]
    chances = SureClassifier("lasso", terms="curves").fit(X, frame.y).predict_proba(X)
    assert np.allclose(predicted.select_dtypes("number"), chances, atol=1e-4)
