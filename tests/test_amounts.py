"""The gamma, Tweedie and negative binomial families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import simulate
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import surefit as sf
from surefit.report.answers import _evidence
from surefit.results.evidence import Evidence

LOG = sm.families.links.Log()
PAIRS = {
    "gamma": ("gamma", sm.families.Gamma(LOG)),
    "tweedie": (sf.Tweedie(1.4), sm.families.Tweedie(LOG, var_power=1.4)),
    "negative_binomial": (sf.NegativeBinomial(2), sm.families.NegativeBinomial(alpha=0.5)),
}
each = pytest.mark.parametrize("name", PAIRS)


def sample(name, n, p, seed=0, power=1.4):
    X, eta = simulate(n, p, seed, noise=0)
    rng, mean = np.random.default_rng(seed), np.exp(0.7 * (eta - eta.mean()) / eta.std())
    if name == "tweedie":
        counts = rng.poisson(mean ** (2 - power) / (2 - power) / 1.5)
        shape = counts * (2 - power) / (power - 1)
        return X, rng.gamma(shape, 1.5 * (power - 1) * mean ** (power - 1)), mean
    amounts = rng.gamma(2, mean / 2)
    return X, amounts if name == "gamma" else 1.0 * rng.poisson(amounts), mean


@each
def test_no_penalty_is_maximum_likelihood(name):
    (X, y, _), (family, theirs) = sample(name, 300, 6), PAIRS[name]
    weights, offset = np.linspace(0.5, 2, 300), np.sin(np.arange(300)) / 3
    expected = sm.GLM(y, sm.add_constant(X), theirs, offset, var_weights=weights).fit(tol=1e-14)
    model = sf.fit(X, y, "none", family=family, weights=weights, offset=offset)
    assert_allclose([model.intercept, *model.coef], expected.params, atol=1e-7)
    assert model.training_error * weights.sum() == pytest.approx(expected.deviance)


@each
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(400, 10), (60, 200)])
def test_lasso_paths_are_optimal(name, store, shape):
    (X, y, _), (family, theirs) = sample(name, *shape), PAIRS[name]
    path = sf.fit_path(store(X), y, family=family)
    Z, means = (X - X.mean(axis=0)) / X.std(axis=0), np.exp(X @ path.coef.T + path.intercept).T
    gradients = (y - means) * means / theirs.variance(means) @ Z / len(y) / path.lambdas[:, None]
    gaps = np.where(path.coef, abs(gradients - np.sign(path.coef)), abs(gradients) - 1)
    assert len(path.lambdas) == 100
    assert gaps.max() < 1e-6


def test_the_gamma_likelihood():
    X, y, _ = sample("gamma", 200, 3)
    model = sf.fit(X, y, "none", family="gamma")
    shape = 1 / model.training_error
    expected = stats.gamma.logpdf(y, shape, scale=model.predict(X) / shape).sum()
    assert model.log_likelihood == pytest.approx(expected)


def test_theta_is_the_maximum_likelihood_estimate():
    X, y, _ = sample("negative_binomial", 2000, 6)
    expected = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0, method="newton")
    model = sf.fit(X, y, "none", family="negative_binomial")
    assert model.distribution.theta == pytest.approx(1 / expected.params[-1], rel=1e-7)
    assert model.log_likelihood == pytest.approx(expected.llf, abs=1e-3)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.8])
def test_the_power_is_recovered_in_any_unit(power):
    X, y, _ = sample("tweedie", 4000, 6, power=power)
    found = [sf.fit(X, unit * y, "ridge", family="tweedie").distribution.power for unit in (1, 1e6)]
    assert_allclose(found, power, atol=0.03)


@pytest.mark.parametrize("dispersion", [1e-3, 0.1, 1, 30])
@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_the_tweedie_density_is_its_compound_sum(power, dispersion):
    y, counts = np.array([0.2, 1, 7]), np.arange(1, 30_000)[:, None]
    chances = stats.poisson.pmf(counts, y ** (2 - power) / (2 - power) / dispersion)
    scale = dispersion * (power - 1) * y ** (power - 1)
    expected = (chances * stats.gamma.pdf(y, counts * (2 - power) / (power - 1), 0, scale)).sum(0)
    found = sf.Tweedie(power)._log_peaks(y, np.full(3, dispersion))
    assert_allclose(found, np.log(expected), atol=1e-4)


@each
@pytest.mark.parametrize(
    "options", [{}, {"penalty_groups": np.arange(8) // 2}, {"terms": "curves"}]
)
def test_the_default_predicts_is_shown_and_is_saved(name, options, tmp_path):
    X, y, mean = sample(name, 3000, 8)
    model = sf.fit(X[:1000], y[:1000], family=name, **options)
    assert np.mean(np.log(model.predict(X) / mean) ** 2) < 0.04
    low, high = model.predict_interval(X[1000:]).T
    assert 0.87 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.98
    model.report(tmp_path / "report.html")
    model.save(tmp_path / "model.json")
    loaded = sf.load(tmp_path / "model.json")
    assert loaded.distribution == model.distribution
    assert_allclose(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("family", ["negative_binomial", sf.Tweedie(1.2), sf.Tweedie(1.8)])
def test_a_level_with_only_zeros_is_named(family):
    X, y, _ = sample("negative_binomial", 300, 2)
    table = pd.DataFrame({"x": X[:, 0], "region": ["none"] * 20 + ["some"] * 280, "y": y})
    table.loc[:19, "y"] = 0
    model = sf.fit(table, "y", "none", family=family)
    assert model.converged
    assert "Separation" in model.cautions[0]
    assert abs(model.coef).max() < 20


def test_a_level_of_zeros_that_a_light_penalty_barely_holds_is_named():
    X, y, _ = sample("negative_binomial", 300, 2)
    table = pd.DataFrame({"x": X[:, 0] / 1e3, "region": ["none"] * 20 + ["some"] * 280, "y": y})
    table.loc[:19, "y"] = 0
    light, heavy = (
        sf.fit(table, "y", "lasso", family="negative_binomial", lambdas=[lam], criterion="aic")
        for lam in (1e-6, 0.05)
    )
    (caution,) = light.cautions
    assert "by 'region[some]', as" in caution
    assert "light penalty" in caution
    assert not heavy.cautions


def test_several_responses_are_sent_to_the_gaussian_family():
    table = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(30, 3)), columns=list("xab"))
    with pytest.raises(sf.InputError, match=r"gamma family takes one.*responses to the gaussian"):
        sf.fit(table, ["a", "b"], family="gamma")


@pytest.mark.parametrize("p", [1, 2])
def test_q_alone_is_shown_only_if_another_predictor_could_stand_in(p):
    X = np.random.default_rng(0).normal(size=(30, p + 1))
    model = sf.fit(X[:, :p], X.sum(axis=1), "none")
    one = np.ones(1)
    found = Evidence(
        columns=(0,), debiased=one, se=one, df=20 * one, q_value=0.3 * one, q_alone=1e-5 * one,
        method="least squares",
    )  # fmt: skip
    assert np.isnan(_evidence(model, found, 0.95)[4, 0]) == (p == 1)


def test_values_outside_the_support_are_refused_by_row():
    X, y, _ = sample("gamma", 50, 2)
    for name, value in ("gamma", 0), ("tweedie", -1), ("negative_binomial", -1):
        with pytest.raises(sf.InputError, match="row 7"):
            sf.fit(X, np.where(np.arange(50) == 7, value, y), family=name)
    with pytest.raises(sf.InputError, match="between 1 and 2"):
        sf.Tweedie(2)


@pytest.mark.parametrize("penalty", ["auto", "ridge", "adaptive"])
def test_the_unit_of_a_tweedie_amount_changes_nothing(penalty):
    X, y, _ = sample("tweedie", 300, 8)
    small, large = (sf.fit(X, unit * y, penalty, family="tweedie") for unit in (1e-6, 1e6))
    assert_allclose(small.coef, large.coef, atol=1e-3)
    assert np.abs(small.coef).max() > 0.1


def test_the_tweedie_likelihood_is_that_of_the_compound_sum():
    X, y, _ = sample("tweedie", 60, 2)
    weights, numbers = np.linspace(0.5, 2, 60), np.arange(1, 200)[:, None]
    model = sf.fit(X, y, "none", family=sf.Tweedie(1.5), weights=weights)

    def misfit(phi):
        rates, scales = (2 * weights / phi) ** np.c_[[1, -1]] * np.sqrt(model.predict(X))
        densities = stats.poisson.pmf(numbers, rates) * stats.gamma.pdf(y, numbers, 0, scales)
        return -np.log(np.where(y > 0, densities.sum(axis=0), np.exp(-rates))).sum()

    best = optimize.minimize_scalar(misfit, bounds=(0.3, 10))
    assert model.log_likelihood == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize("name", ["gamma", "tweedie", "negative_binomial"])
def test_a_skewed_response_fitted_as_gaussian_gets_its_family_named(name):
    X, y, _ = sample(name, 400, 4)
    assert f"family='{name}'" in sf.fit(X, y).summary(inference=False, stability=False)


def test_a_response_that_only_its_predictor_skews_gets_no_hint():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    assert not sf.fit(np.exp(x)[:, None], 5 + 3 * np.exp(x) + noise).source.notes
