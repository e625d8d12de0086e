"""A table whose chunks each tell another story, for the tests of data read in chunks."""

from operator import attrgetter

import numpy as np
import polars as pl
from cases import simulate


def untidy_frame(shift=1e9):
    """Late levels, missing values, an empty stretch, and codes that start out as numbers."""
    X, y = simulate(400, 4, seed=3)
    rng = np.random.default_rng(4)
    city = rng.choice(["Oslo", "Rome", "Bern"], 400, p=[0.2, 0.5, 0.3]).astype(object)
    city[:50], city[370:] = "Oslo", "Åre"
    code = rng.choice(["01", "x", "y", "z"], 400)
    code[:120] = "01"
    y += 2 * (city == "Bern") + (code == "x")
    X[:, 0] += shift
    X[rng.random(400) < 0.1, 0] = X[50:100, 0] = y[::37] = np.nan
    city[rng.random(400) < 0.05] = city[200:250] = None
    others = {"w": rng.uniform(0.5, 2, 400), "base": rng.random(400), "fold": np.arange(400) % 4}
    columns = {f"x{j}": X[:, j] for j in range(4)} | {"city": city.tolist(), "code": code}
    return pl.DataFrame(columns | others | {"void": np.full(400, np.nan), "y": y}).fill_nan(None)


def raw_frame():
    """As it comes: names, dates whose order shows late, prices, spellings, and yes or a blank."""
    rng, n = np.random.default_rng(5), 900
    days = np.sort(rng.integers(0, 1000, n))
    days[:300] = rng.integers(0, 12, 300)
    dates = (np.datetime64("2020-01-01") + days).tolist()
    price, smokes = rng.uniform(900, 1100, n).round(2), rng.random(n) < 0.5
    columns = {
        "name": [None if k % 90 == 0 else f"person {k}" for k in range(n)],
        "id": np.arange(n),
        "day": [None if k % 50 == 7 else f"{one:%m/%d/%Y}" for k, one in enumerate(dates)],
        "price": [f"${one:,.2f}" for one in price],
        "tier": rng.choice(["gold", "GOLD", "tin", "Tin"], n, p=[0.4, 0.1, 0.4, 0.1]),
        "town": [f"t{one}" for one in rng.zipf(1.5, n)],
        "shop": [f"s{k % 300}" for k in range(n)],
        "smoker": np.where(smokes, "yes", None).tolist(),
        "y": days / 300 + price / 50 + 2 * smokes + rng.normal(size=n),
    }
    return pl.DataFrame(columns)


def assert_same_fit(model, expected):
    facts = ("names", "penalty.name", "n_rows", "has_offset", "source.rows_left_out")
    assert attrgetter(*facts)(model) == attrgetter(*facts)(expected)
    np.testing.assert_allclose(model.coef, expected.coef, rtol=0, atol=1e-8)
    figures = attrgetter("lam", "intercept", "df", "risk", "noise_variance")
    np.testing.assert_allclose(figures(model), figures(expected), rtol=1e-8, atol=1e-8)
