"""A family's compiled loss gives the path that its own methods give."""

import numpy as np
import pytest
from scipy import sparse

import surefit as sf
from surefit.families import Binomial, Gamma, Poisson

FAMILIES = {
    Binomial(): lambda rng, eta: 1.0 * (rng.logistic(size=len(eta)) < eta),
    Poisson(): lambda rng, eta: rng.poisson(np.exp(eta + 3)),
    sf.NegativeBinomial(2.5): lambda rng, eta: rng.poisson(
        np.exp(eta) * rng.gamma(2, size=len(eta))
    ),
    Gamma(): lambda rng, eta: 1e6 * np.exp(eta) * rng.gamma(2, size=len(eta)),
    sf.Tweedie(1.4): lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta))),
    sf.Huber(scale=1e3): lambda rng, eta: 1e3 * (50 + eta + rng.standard_t(2, len(eta))),
}


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
@pytest.mark.parametrize(("n", "p", "density"), [(200, 8, 1), (60, 150, 1), (2500, 260, 0.02)])
def test_compiled_and_plain_paths_agree(family, n, p, density, monkeypatch):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    offset, weights = rng.normal(size=n) / 4, rng.integers(0, 3, n) * rng.random(n)
    y = FAMILIES[family](rng, X[:, :3].sum(axis=1) / 2 + offset)
    options = {"offset": offset, "weights": weights, "n_lambdas": 8, "min_ratio": 0.1, "tol": 1e-8}
    data = X if density == 1 else sparse.csc_array(X)
    compiled = sf.fit_path(data, y, family=family, **options)
    monkeypatch.setattr("surefit.families.forms._FORMS", {})
    plain = sf.fit_path(data, y, family=family, **options)
    assert compiled.converged.all()
    assert compiled.coef == pytest.approx(plain.coef, abs=1e-6 * np.abs(plain.coef).max())
    assert compiled.intercept == pytest.approx(plain.intercept, rel=1e-6, abs=1e-6)
    assert compiled.solution.errors == pytest.approx(plain.solution.errors, rel=1e-7)
