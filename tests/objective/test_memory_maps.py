import tracemalloc

import numpy as np
import pytest
from cases import certificates

import surefit as sf
from surefit.linalg import dense


@pytest.fixture(autouse=True)
def every_map_is_large(monkeypatch):
    monkeypatch.setattr(dense, "FEW_ENTRIES", 0)


def mapped(folder, values):
    np.save(folder / "X.npy", values)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(("kind", "order"), [("int8", "C"), ("float32", "F")])
def test_a_map_gives_the_path_and_predictions_of_its_values(tmp_path, kind, order):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 3, (80, 900)).astype(kind, order)
    y = values[:, :4].sum(axis=1) + rng.standard_normal(80)
    X = mapped(tmp_path, values)
    path = sf.fit_path(X, y, "mcp")
    assert certificates(path, values, y).max() < 1e-6
    np.testing.assert_allclose(path.coef, sf.fit_path(1.0 * values, y, "mcp").coef, atol=1e-8)
    model = path.at(path.lambdas[30])
    np.testing.assert_allclose(model.predict(X), values @ model.coef + model.intercept)


def test_a_view_of_a_map_is_neither_copied_nor_widened(tmp_path, monkeypatch):
    monkeypatch.setattr(dense, "TILE", 2**12)
    rng = np.random.default_rng(0)
    X = np.asarray(mapped(tmp_path, rng.integers(0, 3, (2000, 20_001), np.int8)))[:, 1:]
    y = X[:, 5] + rng.standard_normal(2000)
    sf.fit_path(X[:50, :300], y[:50], "mcp")  # compiles
    tracemalloc.start()
    path = sf.fit_path(X, y, "mcp", n_lambdas=5, min_ratio=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.sparse_coef[[-1]].indices.tolist() == [5]
    assert peak < X.size


def test_a_map_that_would_be_copied_is_refused(tmp_path):
    with pytest.raises(sf.InputError, match="copied whole"):
        sf.fit(mapped(tmp_path, np.ones((4, 3), np.uint8)), np.arange(4))
