"""Penalties on groups of columns, checked against NumPy code that knows only the definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import surefit as sf

PENALTIES = [sf.Lasso(), sf.ElasticNet(0.6), sf.MCP(3), sf.SCAD(3.7, 0.9), sf.Ridge()]


def grouped(n, p, seed=0):
    """Scattered groups of unequal size, of which the first is rank-deficient."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.append([0, 0, 0, 1, 1, 2], rng.integers(1, p // 3, p - 6)))
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * (rng.random((n, p)) < 0.6)
    first = np.flatnonzero(labels == 0)
    X[:, first[2]] = X[:, first[0]] - 2 * X[:, first[1]]
    eta = X @ (rng.normal(size=p) * (labels < 3)) / 3
    return X * rng.uniform(0.1, 10, p), labels, eta, rng


def slope(penalty, size, level, curvature):
    l1, size_seen = level * penalty.l1_ratio, curvature * size
    if isinstance(penalty, sf.MCP):
        l1 = max(l1 - size_seen / penalty.gamma, 0)
    elif isinstance(penalty, sf.SCAD):
        l1 = min(l1, max(penalty.gamma * l1 - size_seen, 0) / (penalty.gamma - 1))
    return l1 + level * (1 - penalty.l1_ratio) * size


def certificate(X, labels, weights, coef, residuals, penalty, lam, factors, curvature):
    """For (K, p) coefficients and (n, K) residuals, with weights that sum to 1."""
    roots, worst = np.sqrt(weights)[:, None], np.abs(weights @ residuals).max()
    for label in np.unique(labels):
        Z = roots * (X - weights @ X)[:, labels == label]
        basis, values, _ = np.linalg.svd(Z / np.linalg.norm(Z, axis=0), full_matrices=False)
        basis = basis[:, values > 1e-8]
        own, gradient = basis.T @ Z @ coef[:, labels == label].T, basis.T @ (roots * residuals)
        level, size = lam * factors[label] * np.sqrt(basis.shape[1]), np.linalg.norm(own)
        if size:
            gap = np.linalg.norm(gradient - slope(penalty, size, level, curvature) * own / size)
        else:
            gap = np.linalg.norm(gradient) - level * penalty.l1_ratio
        worst = max(worst, gap)
    return worst / lam


def cox_residuals(y, eta, weights):
    risks = weights * np.exp(eta)
    at_risk = y[:, 0] >= y[:, :1]
    return y[:, 1] - np.exp(eta) * ((weights * y[:, 1] / (at_risk @ risks)) @ at_risk)


def response(family, eta, rng):
    """y, and its residuals as a function of the (n, K) linear predictor and the weights."""
    several = np.column_stack([eta, -eta, 0 * eta])
    if family == "gaussian":
        y = eta + rng.normal(size=len(eta))
        return y, lambda eta, _: y[:, None] - eta
    if family == "mgaussian":
        y = several + rng.normal(size=several.shape)
        return y, lambda eta, _: y - eta
    if family == "multinomial":
        y = (several + rng.gumbel(size=several.shape)).argmax(axis=1)
        return y, lambda eta, _: np.eye(3)[y] - special.softmax(eta, axis=1)
    if family == "cox":
        y = np.column_stack([rng.exponential(np.exp(-eta)), rng.random(len(eta)) < 0.8])
        return y, lambda eta, weights: cox_residuals(y, eta[:, 0], weights)[:, None]
    mean = special.expit if family == "binomial" else np.exp
    y = rng.random(len(eta)) < mean(eta) if family == "binomial" else rng.poisson(mean(eta / 2))
    return y, lambda eta, _: y[:, None] - mean(eta)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "cox", "multinomial", "mgaussian"]
)
@pytest.mark.parametrize(
    ("n", "p", "storage"),
    [(150, 18, np.asarray), (50, 240, np.asarray), (50, 240, sparse.csc_array)],
)
def test_certificates_hold_over_all_groups(penalty, family, n, p, storage):
    p = p if penalty.selects else min(p, 60)
    X, labels, eta, rng = grouped(n, p)
    y, residuals = response(family, eta, rng)
    weights, factors = rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, p)
    factors[0] = 0 if n > p else 1
    offset = rng.normal(size=n) / 4 * (not family.startswith("m"))
    path = sf.fit_path(
        storage(X), y, penalty, family=family, weights=weights, offset=offset, n_lambdas=12,
        min_ratio=0.1 if penalty.selects else 1e-3, penalty_groups=labels,
        penalty_factors=factors[labels],
    )  # fmt: skip
    weights, curvature = weights / weights.sum(), path.objective.curvature
    assert len(path) > 1
    assert np.count_nonzero(path.coef[-1]) > np.count_nonzero(path.coef[0]) or not penalty.selects
    for lam, coef, intercept in zip(path.lambdas, path.coef, path.intercept, strict=True):
        coef = np.atleast_2d(coef)
        left = residuals(X @ coef.T + intercept + offset[:, None], weights)
        assert certificate(X, labels, weights, coef, left, penalty, lam, factors, curvature) < 1e-6


def test_without_standardizing_the_penalty_is_on_the_coefficients():
    X, labels, eta, rng = grouped(80, 15)
    y = eta + rng.normal(size=80)
    model = sf.fit_path(X, y, penalty_groups=labels, standardize=False).at(0.3)
    gradient = X.T @ model.residuals("response") / 80
    assert 0 < model.is_selected.sum() < 15
    for label in np.unique(labels):
        own, pull = model.coef[labels == label], gradient[labels == label]
        level = 0.3 * np.sqrt(len(own))
        if own.any():
            assert_allclose(pull, level * own / np.linalg.norm(own), atol=1e-6)
        else:
            assert np.linalg.norm(pull) <= level


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(100, 18), (50, 240)])
def test_the_sparse_group_lasso(family, shape):
    X, labels, eta, rng = grouped(*shape)
    X, (y, residuals) = (X - X.mean(axis=0)) / X.std(axis=0), response(family, eta, rng)
    path = sf.fit_path(X, y, penalty_groups=labels, lasso_share=0.7, n_lambdas=30, min_ratio=0.1)
    assert not path.coef[0].any()
    assert path.at(0.999 * path.lambdas[0]).coef.any()
    assert np.isin(labels[path.coef[-1] == 0], labels[path.coef[-1] != 0]).any()
    for lam, coef, intercept in zip(path.lambdas, path.coef, path.intercept, strict=True):
        # A solution is a fixed point of a proximal gradient step.
        step = coef + X.T @ residuals((X @ coef + intercept)[:, None], None)[:, 0] / len(X)
        step -= step.clip(-0.7 * lam, 0.7 * lam)
        levels, norms = (
            0.3 * lam * np.sqrt(np.bincount(labels)),
            np.sqrt(np.bincount(labels, step**2)),
        )
        assert_allclose(
            step * (1 - levels / norms.clip(1e-99)).clip(0)[labels], coef, atol=1e-6 * lam
        )


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_groups_of_one_give_the_plain_fit(penalty):
    X, _, eta, rng = grouped(60, 12)
    X, y = X + rng.normal(size=X.shape), eta + rng.normal(size=60)
    plain = sf.fit_path(X, y, penalty)
    assert_array_equal(sf.fit_path(X, y, penalty, penalty_groups=range(12)).coef, plain.coef)
    # A copy of a column adds nothing to its group, and takes the block solver to the same fit.
    lasso, twice = sf.fit_path(X, y), np.column_stack([X, X[:, 0]])
    copied = sf.fit_path(twice, y, penalty_groups=[*range(12), 0])
    assert_allclose(copied.coef @ twice.T, lasso.coef @ X.T, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_recoding_a_group_changes_no_fitted_value(family):
    X, labels, eta, rng = grouped(200, 15)
    y, recoded = response(family, eta, rng)[0], X.copy()
    for label in np.unique(labels):
        size = np.sum(labels == label)
        recoded[:, labels == label] = X[:, labels == label] @ rng.normal(size=(size, size)) + 3
    one, other = (
        sf.fit_path(values, y, family=family, penalty_groups=labels, tol=1e-9).at(0.03)
        for values in (X, recoded)
    )
    assert one.coef.any()
    assert_allclose(one.predict(X), other.predict(recoded), atol=1e-7)


@pytest.mark.parametrize(
    "penalty", [sf.Lasso(), sf.ElasticNet(0.5), sf.MCP(8), sf.Ridge()], ids=str
)
@pytest.mark.parametrize(
    ("family", "share"), [("gaussian", 0), ("gaussian", 0.5), ("mgaussian", 0)]
)
def test_df_is_the_divergence(penalty, family, share):
    X, labels, eta, rng = grouped(20, 9)
    y = response(family, 2 * eta, rng)[0]

    def path(y):
        return sf.fit_path(
            X,
            y,
            penalty,
            penalty_groups=labels,
            family=family,
            lambdas=0.2,
            tol=1e-11,
            lasso_share=share,
        )

    def fitted(y):
        return X @ (found := path(y)).coef[0].T + found.intercept[0]

    steps = 1e-4 * np.eye(y.size).reshape(-1, *y.shape)
    divergence = sum(np.vdot(fitted(y + step) - fitted(y - step), step) for step in steps) / 2e-8
    assert path(y).df("formula")[0] == pytest.approx(divergence, rel=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "mgaussian", "multinomial"])
def test_draws_agree_with_the_closed_form(family):
    """For ridge, whose divergence is smooth in y; and weak effects, so that the pilot fit, which
    sets the variance of the draws, has the probabilities of the shrunk one."""
    X, labels, eta, rng = grouped(1500, 18)
    y = response(family, eta / 10, rng)[0]
    path = sf.fit_path(X, y, "ridge", penalty_groups=labels, family=family, lambdas=[0.1, 0.01])
    drawn = np.mean([path.df("perturbation", seed=seed) for seed in range(4)], axis=0)
    assert_allclose(drawn, path.df("formula"), rtol=0.08)


def test_moments_give_the_same_fit():
    X, labels, eta, rng = grouped(100, 12)
    y = eta + rng.normal(size=100)
    rows, moments = (
        sf.fit(X, y, penalty_groups=labels),
        sf.fit(sf.Moments.of(X, y), penalty_groups=labels),
    )
    assert_allclose(moments.coef, rows.coef, atol=1e-5)


@pytest.mark.parametrize("criterion", [None, "sure", "cv", "loo", "aic", "bic", "ebic"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_every_criterion_selects_whole_groups(criterion, family):
    X, labels, eta, rng = grouped(80, 12)
    y = response(family, 2 * eta, rng)[0]
    model = sf.fit(X, y, "lasso", penalty_groups=labels, criterion=criterion, n_lambdas=12)
    assert model.coef.any()
    assert_array_equal(model.is_selected, np.isin(labels, labels[model.is_selected]))


def table(n=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "d"])
    frame["city"], frame["shop"] = rng.choice(list("pqrs"), (2, n))
    frame["y"] = frame.a + 2 * (frame.city == "q") + rng.normal(size=n)
    return frame


def test_a_table_with_named_groups(tmp_path):
    frame = table()
    groups = {"size": ["a", "b"], "place": "city", "other": ["shop", "d"]}
    model = sf.fit(frame, "y", "mcp", penalty_groups=groups, criterion="bic")
    chosen = {
        group for group, flag in zip(model.source.groups, model.is_selected, strict=True) if flag
    }
    assert chosen == {"size", "place"}
    assert model.is_selected.sum() == 5
    assert model.is_locally_convex
    assert "2 of 4 are in the model" in model.summary()
    model.report(tmp_path / "report.html")
    model.save(tmp_path / "model.json")
    assert sf.load(tmp_path / "model.json").summary() == model.summary()
    assert_array_equal(model.stability(5).frequency[:2], 1)
    plain = sf.fit(frame, "y", "none").inference()
    assert_allclose(model.inference().debiased, plain.debiased)
    with pytest.raises(sf.InputError, match="single coefficients"):
        model.path.mfdr()


def test_a_categorical_column_is_selected_whole():
    path = sf.fit_path(table(), "y", penalty_groups="columns")
    is_city = np.char.startswith(path.names, "city")
    assert set(np.count_nonzero(path.coef[:, is_city], axis=1)) == {0, 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_groups": {"one": ["a", "b"], "two": ["b"]}}, "may not overlap"),
        ({"penalty_groups": {"one": ["a", "z"]}}, "'z'"),
        ({"penalty_groups": [1, 1, 2]}, "3 values"),
        ({"penalty_groups": [["a", "b"], ["c"]]}, "a label for each"),
        ({"penalty_groups": {"one": ["a", "b"]}, "penalty_factors": {"a": 2}}, "differ within"),
        ({"penalty_groups": "columns", "bounds": (0, None)}, "bounds do not go"),
        ({"lasso_share": 0.5}, "needs penalty_groups"),
        ({"penalty_groups": "columns", "lasso_share": 1}, "below 1"),
        ({"penalty_factors": [np.inf] * 6}, "all infinite"),
    ],
)
def test_bad_groups(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(table(), "y", **options)


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "mcp", "none"])
@pytest.mark.parametrize("labels", [None, [0, 0, 1, 1, 1]])
def test_an_infinite_factor_leaves_a_column_out(penalty, labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    y, options = X.sum(axis=1) + rng.normal(size=60), {"lambdas": [0.5, 0.1], "tol": 1e-9}
    path = sf.fit_path(
        X, y, penalty, penalty_factors=[1, 1, 1, 1, np.inf], penalty_groups=labels, **options
    )
    fewer = sf.fit_path(X[:, :4], y, penalty, penalty_groups=labels and labels[:4], **options)
    assert_allclose(path.coef, np.pad(fewer.coef, [(0, 0), (0, 1)]), atol=1e-7)
