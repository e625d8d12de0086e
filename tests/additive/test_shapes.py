"""Curves and pairs are found where they exist, and only there."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special

import surefit as sf
from surefit.additive.smoothing import _inverse_root, _posterior


def rows(n=600, p=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(-2, 2, (n, p))


def truth(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_a_known_curve_and_pair_are_recovered():
    rng, X = rows(1500)
    model = sf.fit(X, truth(X) + 0.3 * rng.normal(size=len(X)), terms="interactions")
    new = rows(seed=1)[1]
    shares = model.contributions(new)
    assert np.std(shares.pop("x0") - np.sin(2 * new[:, 0])) < 0.06
    assert np.std(shares.pop("x1 * x2") - 0.5 * new[:, 1] * new[:, 2]) < 0.1
    assert max(map(np.std, shares.values())) < 0.06


def test_curves_have_no_pairs():
    rng, X = rows()
    model = sf.fit(X, truth(X) + 0.3 * rng.normal(size=len(X)), terms="curves")
    assert {len(table.axes) for table in model.tables} == {1}


def test_linear_data_mostly_get_the_linear_fit():
    same = []
    for seed in range(10):
        rng, X = rows(200, seed=seed)
        y = X @ [1, -1, 0.5, 0] + rng.normal(size=len(X))
        model = sf.fit(X, y, "lasso", terms="interactions")
        same.append(model.is_linear and (model.coef == sf.fit(X, y, "lasso").coef).all())
    assert sum(same) >= 8


def response(family, eta, rng):
    if family == "binomial":
        return rng.random(len(eta)) < special.expit(eta)
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    if family == "cox":
        return np.column_stack([rng.exponential(np.exp(-eta)), rng.random(len(eta)) < 0.8])
    return eta + rng.normal(size=len(eta))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_every_family_finds_the_shapes_beside_an_offset(family, tmp_path):
    rng, X = rows(1500)
    offset = 0.3 * X[:, 3] ** 2
    y = response(family, truth(X) + offset, rng)
    model = sf.fit(X, y, "lasso", family=family, offset=offset, terms="interactions")
    eta = model.linear_predictor(X, offset)
    assert np.std(eta - offset - truth(X)) < 0.4 * np.std(truth(X))
    shares = model.contributions(X)
    assert np.allclose(np.asarray(shares).sum(axis=1) + shares.base + offset, eta)
    model.save(tmp_path / "model.json")
    loaded = sf.load(tmp_path / "model.json")
    assert (loaded.predict(X, offset) == model.predict(X, offset)).all()
    assert loaded.summary() == model.summary()
    if family == "cox":
        assert abs(model.residuals("response").sum()) < 1e-6
        assert np.mean(model.survival(X, [1.0], offset)) == pytest.approx(
            np.mean(np.exp(-0.8 * np.exp(truth(X) + offset))), abs=0.05
        )


def test_stated_error_and_intervals_hold_on_new_rows():
    rng, X = rows(5000, 12)
    y = truth(X) + 0.5 * rng.normal(size=len(X))
    model = sf.fit(X[:500], y[:500], "lasso", terms="interactions")
    real = rms(y[500:] - model.predict(X[500:]))
    assert model.performance["rmse"] == pytest.approx(real, rel=0.12)
    assert model.validate(3).performance["rmse"] == pytest.approx(real, rel=0.15)
    lower, upper = model.predict_interval(X[500:]).T
    assert 0.86 < np.mean((lower <= y[500:]) & (y[500:] <= upper)) < 0.95


def test_screening_of_noise_is_not_taken_for_skill():
    rng, X = rows(80, 400)
    model = sf.fit(X, rng.normal(size=80), "lasso", terms="interactions")
    assert model.performance["r2"] < 0.1


def test_clusters_are_held_out_whole():
    rng, X = rows(60)
    clusters = np.repeat(np.arange(60), 10)
    y = rng.normal(size=60)[clusters] + 0.1 * rng.normal(size=600)
    model = sf.fit(X[clusters], y, "lasso", clusters=clusters, terms="interactions")
    assert model.performance["rmse"] > 0.85 * y.std()


def test_the_noise_of_clusters_is_not_taken_for_a_shape():
    rng, X = rows(1200)
    clusters = np.repeat(np.arange(60), 20)
    X[:, 1:] = X[clusters, 1:]
    y = X[:, 0] ** 2 + rng.normal(size=60)[clusters] + 0.3 * rng.normal(size=1200)
    new = rows(seed=1)[1]
    errors = [
        rms(sf.fit(X, y, "lasso", clusters=one, terms="curves").predict(new) - new[:, 0] ** 2)
        for one in (clusters, np.arange(1200))
    ]
    assert errors[0] < 0.5 * errors[1]


def test_rows_of_weight_zero_change_nothing():
    rng, X = rows()
    y, weights = truth(X) + 0.3 * rng.normal(size=600), rng.uniform(0.5, 2, 600)
    weights[500:], y[500:] = 0, 50
    whole = sf.fit(X, y, "lasso", weights=weights, terms="interactions")
    part = sf.fit(X[:500], y[:500], "lasso", weights=weights[:500], terms="interactions")
    assert np.allclose(whole.predict(X), part.predict(X))


def test_units_and_storage_change_nothing():
    rng, X = rows()
    y = truth(X) + 0.3 * rng.normal(size=600)
    plain = sf.fit(X, y, "lasso", terms="interactions").predict(X)
    other = sparse.csr_array(X * 1e6 + 1e7)
    found = sf.fit(other, y * 1e-8, "lasso", terms="interactions").predict(other)
    assert np.allclose(found * 1e8, plain, atol=1e-4)


def test_a_response_without_noise_is_fitted():
    X = rows()[1].round()
    y = X[:, 0] ** 2 + X[:, 1] * X[:, 2]
    assert rms(sf.fit(X, y, "lasso", terms="interactions").predict(X) - y) < 0.02


def test_curves_stay_level_beyond_the_training_range():
    rng, X = rows(p=1)
    model = sf.fit(X, np.exp(X[:, 0]) + 0.1 * rng.normal(size=600), terms="curves")
    assert model.predict([[3.0]]) == model.predict([[X.max()]])


def test_columns_can_be_held_monotone_or_straight():
    rng, X = rows()
    y = 2 * X[:, 0] + 2 * np.sin(4 * X[:, 0]) + np.exp(X[:, 1]) + X[:, 0] * X[:, 2] + X[:, 3] ** 2
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(y=y + rng.normal(size=600))
    model = sf.fit(frame, "y", terms="interactions", monotone={"a": "increasing"}, linear="b")
    grid = np.linspace(-1.9, 1.9, 200)
    for other in -1.5, 1.5:
        steps = np.diff(model.predict(frame[:200].assign(a=grid, b=0.0, c=other, d=0.0)))
        assert steps.min() > -1e-12 and steps.max() > 3 * steps.mean()
    along = model.predict(frame[:200].assign(a=0.0, b=grid, c=1.0, d=1.0))
    assert np.allclose(np.diff(along, 2), 0) and along[-1] > along[0]
    assert sf.fit(X, y, "lasso", monotone={0: "decreasing"}).coef[0] == 0


def test_the_bounded_step_is_the_constrained_minimum():
    rng, Z = rows(50, 6)
    y, scales, is_rising = rng.normal(size=50) - Z[:, 0], rng.uniform(0.5, 2, 6), np.arange(6) < 4
    bounds = np.where(is_rising, 0, -np.inf), np.inf
    stacked = np.vstack([Z, np.diag(1 / scales)]), np.append(y, np.zeros(6))
    expected = optimize.lsq_linear(*stacked, bounds, method="bvls").x
    assert np.allclose(
        _posterior(_inverse_root(Z.T @ Z, scales), Z.T @ y, scales, is_rising), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": "curve"}, "Did you mean 'curves'"),
        ({"terms": "curves", "bounds": (0, None)}, "bounds is for a linear model"),
        ({"terms": "curves", "fit_intercept": False}, "fit_intercept is for a linear model"),
        ({"monotone": ["x0"]}, "Give a dict"),
        ({"monotone": {"x0": "up"}}, "direction for 'x0'"),
        ({"monotone": {9: 1}}, "predictor in monotone"),
        ({"terms": "curves", "linear": "z"}, "predictor in linear"),
    ],
)
def test_bad_options_are_named(options, message):
    X = rows(30)[1]
    with pytest.raises(sf.InputError, match=message):
        sf.fit(X, X[:, 0], **options)
