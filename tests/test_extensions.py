"""A family, a penalty, a criterion and a procedure, each defined outside the package."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import statsmodels.api as sm
from cases import simulate
from numpy.testing import assert_allclose
from scipy import optimize

import surefit as sf
from surefit.families import Log
from surefit.solvers.paths import Paths


@dataclass(frozen=True)
class BerHu(sf.Penalty):
    """lambda |b| up to delta lambda, and quadratic beyond."""

    name, l1_ratio = "berhu", 1.0
    delta: float = 2.0

    def pieces(self):
        delta = self.delta
        return np.array([[0, delta, 0, 1, 0], [delta, np.inf, delta / 2, 0, 1 / delta]])


class Waiting(sf.GLM):
    """Gamma-distributed times."""

    name, link, has_dispersion = "waiting", Log(), True

    def variance(self, mean):
        return mean**2

    def unit_deviance(self, y, eta):
        return 2 * (y * np.exp(-eta) - np.log(y) + eta - 1)


class PseudoHuber(sf.GLM):
    name = "pseudo_huber"

    def variance(self, mean):
        return np.ones_like(mean)

    def unit_deviance(self, y, eta):
        return 2 * (np.hypot(1, y - eta) - 1)

    def derivatives(self, y, eta):
        return (y - eta) / np.hypot(1, y - eta), np.hypot(1, y - eta) ** -3


class HannanQuinn(sf.InformationCriterion):
    name, title = "hq", "Hannan-Quinn"

    def complexity(self, df, n):
        return 2 * df * np.log(np.log(n))


class Screened(sf.Procedure):
    """Only the three columns that are most correlated with y may enter."""

    def paths(self, objective, lambdas, resamples, start=None):
        def screened(one):
            reach = np.where(abs(one.linear) >= np.sort(abs(one.linear))[-3], np.inf, 0)
            return replace(one, options=replace(one.options, lower=-reach, upper=reach))

        return Paths(objective, self.penalty, lambdas, list(map(screened, resamples)), start)


def divergence(X, y, *penalty, **options):
    def fitted(y):
        path = sf.fit_path(X, y, *penalty, tol=1e-10, **options)
        return X @ path.coef[0] + path.intercept[0]

    steps = 1e-4 * np.eye(len(y))
    return sum((fitted(y + step) - fitted(y - step)) @ step for step in steps) / 2e-8


def assert_shown_and_not_saved(model, tmp_path, word):
    model.report(tmp_path / "report.html")
    assert word in model.summary()
    assert word in (tmp_path / "report.html").read_text()
    with pytest.raises(sf.InputError, match=f"{word} is not part of surefit"):
        model.save(tmp_path / "model.json")


def test_a_new_penalty(tmp_path):
    X, y = simulate(40, 8)
    X, lam = (X - X.mean(axis=0)) / X.std(axis=0), 0.15

    def objective(b):
        penalty = np.where(abs(b) < 2 * lam, lam * abs(b), lam**2 + b**2 / 4)
        return np.var(y - X @ b) / 2 + penalty.sum()

    model = sf.fit_path(X, y, BerHu()).at(lam)
    rival = optimize.minimize(objective, np.zeros(8), method="Powell", tol=1e-12)
    assert objective(model.coef) <= rival.fun + 1e-12
    assert model.df == pytest.approx(divergence(X, y, BerHu(), lambdas=lam), rel=1e-5)
    assert model.df < np.count_nonzero(model.coef)
    assert_shown_and_not_saved(sf.fit(X, y, BerHu()), tmp_path, "BerHu")


def test_a_new_family(tmp_path):
    X, eta = simulate(200, 6, noise=0)
    y = np.random.default_rng(1).gamma(4, np.exp(eta / 4) / 4)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Gamma(sm.families.links.Log()))
    model = sf.fit(X, y, "none", family=Waiting())
    assert_allclose([model.intercept, *model.coef], expected.fit(tol=1e-13).params, atol=1e-7)
    assert_allclose(model.predict(X), expected.fit(tol=1e-13).mu, rtol=1e-6)
    assert_shown_and_not_saved(sf.fit(X, y, family=Waiting()), tmp_path, "Waiting")


@pytest.mark.parametrize("penalty", ["ridge", "elasticnet"])
def test_a_new_family_has_the_right_df(penalty):
    X, y = simulate(40, 6)
    options = {"family": PseudoHuber(), "lambdas": 0.1}
    df = sf.fit_path(X, y, penalty, **options).df()[0]
    assert df == pytest.approx(divergence(X, y, penalty, **options), rel=1e-4)


def test_a_new_criterion(tmp_path):
    X, y = simulate(80, 20)
    model = sf.fit(X, y, "lasso", criterion=HannanQuinn(), noise_variance=1)
    path = model.path
    squares = np.sum((y - path.coef @ X.T - path.intercept[:, None]) ** 2, axis=1)
    scores = squares + 2 * (np.count_nonzero(path.coef, axis=1) + 1) * np.log(np.log(80))
    assert model.lam == path.lambdas[scores.argmin()]
    assert_allclose(model.curve.values, scores + 80 * np.log(2 * np.pi))
    model.save(tmp_path / "model.json")
    model.report(tmp_path / "report.html")
    assert "HQ" in sf.load(tmp_path / "model.json").summary()


def test_folds_and_draws_repeat_a_procedure():
    X, y = simulate(60, 30, effects=0)
    labels, procedure = np.arange(60) % 3, Screened(sf.Lasso())
    path = sf.fit_path(X, y, procedure, lambdas=[0.1, 0.001])
    assert np.count_nonzero(path.coef[-1]) == 3
    assert path.df()[-1] > 6  # the search among 30 columns costs more than its 3 coefficients
    refit = sf.fit_path(X[labels > 0], y[labels > 0], procedure, lambdas=path.lambdas)
    errors = (y[::3] - refit.coef @ X[::3].T - refit.intercept[:, None]) ** 2
    assert_allclose(path.risk(folds=labels).fold_scores[0], errors.mean(axis=1))


def test_a_table_of_pieces_may_be_in_either_memory_order():
    class Transposed(BerHu):
        def pieces(self):
            return np.asfortranarray(super().pieces())

    X, y = simulate(200, 6)
    paths = [sf.fit_path(X, y > np.median(y), one) for one in (BerHu(), Transposed())]
    assert_allclose(paths[1].coef, paths[0].coef)
