import json
import os
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cases import simulate
from hypothesis import given, settings
from hypothesis import strategies as st

import surefit as sf

FIXTURE = Path(__file__).with_name("model-v1.json")
QUICK = settings(derandomize=True, deadline=None, database=None)
NEW = pl.DataFrame({"kind": ["a", "b", "b"], "size": [1.0, -1.0, None]})


def test_a_version_1_file_still_loads():
    # Table T with its second column as text, by the lasso at 0.5: 10 + 2.5 size - 0.5 (+1 for a).
    assert sf.load(FIXTURE).predict(NEW) == pytest.approx([12, 8, 10.5])


@settings(QUICK, max_examples=25)
@given(
    names=st.lists(st.text(min_size=1, max_size=5), min_size=3, max_size=3, unique=True),
    penalty=st.sampled_from(["lasso", "ridge", "none", "scad", sf.MCP(2.5, 0.7)]),
    criterion=st.sampled_from(["sure", "cv", "loo", "bic"]),
    unit=st.sampled_from([1e-30, 1.0, 1e30]),
)
def test_loading_changes_nothing(tmp_path_factory, names, penalty, criterion, unit):
    X, y = simulate(24, 2)
    frame = pl.DataFrame(dict(zip(names, [*X.T * unit, ["p", "q", "r"] * 8], strict=True)))
    model = sf.fit(frame, y, penalty, criterion=criterion, n_lambdas=10)
    file = tmp_path_factory.getbasetemp() / "model.json"
    model.save(file)
    loaded = sf.load(file)
    assert np.array_equal(loaded.predict(frame), model.predict(frame))
    assert (loaded.summary(), loaded.comparison) == (model.summary(), model.comparison)
    assert np.array_equal(loaded.curve.values, model.curve.values)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@settings(QUICK, max_examples=400)
@given(st.data(), st.sampled_from([..., None, -1, 0, 1e999, 10**400, "x", [], [1], {}, True]))
def test_a_changed_file_works_or_is_refused(tmp_path_factory, data, value):
    record = parent = json.loads(FIXTURE.read_text())
    *above, last = data.draw(st.sampled_from(list(places(record))))
    for key in above:
        parent = parent[key]
    if value is ...:
        del parent[last]
    else:
        parent[last] = value
    file = tmp_path_factory.getbasetemp() / "changed.json"
    file.write_text(json.dumps(record))
    try:
        model = sf.load(file)
        predictions = model.predict(NEW)
    except sf.InputError:
        return
    assert np.isfinite(predictions).all()
    assert "Lambda" in model.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: '{"coef": {}}', "not a saved model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*Upgrade"),
        (lambda text: text.replace('"coef": [', '"coef": [1, '), "one entry for each term"),
    ],
)
def test_damage_is_named(tmp_path, change, message):
    (tmp_path / "m.json").write_text(change(FIXTURE.read_text()))
    with pytest.raises(sf.InputError, match=message):
        sf.load(tmp_path / "m.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    file = tmp_path / "m.json"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"m\.json"):
        sf.load(FIXTURE).save(file)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])


def test_pickles_work_and_hold_the_data_at_most_once():
    X, y = simulate(100, 3000)
    model = sf.fit(X, y, "mcp")
    coef = model.path.coef
    data = pickle.dumps(model)
    copy = pickle.loads(data)
    assert np.array_equal(copy.predict(X), model.predict(X))
    assert np.array_equal(copy.path.coef, coef)
    assert copy.path.at(model.lam).coef == pytest.approx(model.coef)
    assert len(data) < 1.25 * X.nbytes
    assert len(pickle.dumps(model.without_data())) < 0.05 * X.nbytes


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox", "moments"])
def test_files_of_the_first_release_predict_as_they_did(family, tmp_path):
    folder = FIXTURE.with_name("v1")
    rows, expected = (
        pl.read_csv(folder / "rows.csv"),
        json.loads((folder / "predictions.json").read_text()),
    )
    if family == "moments":
        model = sf.fit(sf.Moments.load(folder / "moments.json"), penalty="lasso", lambdas=0.05)
    else:
        model = sf.load(folder / f"{family}.json")
    model.save(tmp_path / "again.json")
    for one in model, sf.load(tmp_path / "again.json"):
        assert one.predict(rows) == pytest.approx(expected[family], rel=1e-12)
        assert one.summary() == model.summary()
        if family == "cox":
            assert one.survival(rows, [2, 9]) == pytest.approx(np.array(expected["survival"]))


def test_knots_are_not_made_of_rounding(tmp_path, monkeypatch):
    """Such knots can come out equal, and the saved model would then be refused as damaged."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.poisson(1, 400)
    level = np.repeat([0.0126, 0.1132], 200) * (1 + 1e-15 * rng.normal(size=400))
    monkeypatch.setattr("surefit.performance.spread._index", lambda *_: level)
    sf.fit(X, y, family="poisson").save(tmp_path / "m.json")
    assert sf.load(tmp_path / "m.json").kept.spread.knots == pytest.approx([0.0126, 0.1132])
