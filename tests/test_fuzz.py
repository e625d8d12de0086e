"""Edited model files and arbitrary formulas either work, or are refused with a reason.

For a longer run, multiply the number of examples: FUZZ=100 pytest tests/test_fuzz.py
"""

import json
import os
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surefit as sf

SEEDED = settings(derandomize=True, deadline=None, database=None)
LENGTH = int(os.environ.get("FUZZ", 1))
RESPONSES = ["y", "sick", "grade", "count", "time", "event"]


def _table():
    rng, n = np.random.default_rng(0), 150
    a, b, city = rng.uniform(1, 5, n), rng.normal(size=n), rng.choice([*"pqr"], n)
    eta = np.sin(2 * a) + b * (city == "p") + b / 2
    return pd.DataFrame({
        "a": a, "b": np.where(rng.random(n) < 0.1, np.nan, b), "city": city,
        "day": pd.date_range("2020-01-01", periods=n, freq="5D").strftime("%Y-%m-%d"),
        "y": 9 + eta + rng.normal(size=n) / 5, "sick": eta > rng.logistic(size=n),
        "grade": np.array([*"uvw"])[np.digitize(eta + rng.normal(size=n), [-1, 1])],
        "count": rng.poisson(np.exp(eta)), "time": rng.exponential(np.exp(-eta)),
        "event": rng.random(n) < 0.8,
    })  # fmt: skip


TABLE = _table()
MODELS = {
    "pairs": ("y", {"terms": "interactions"}),
    "formula": (None, {"formula": "log(y) ~ bs(a, df=4) + I(a > 2):city"}),
    "binomial": ("sick", {"penalty": "mcp", "penalty_groups": "columns"}),
    "multinomial": ("grade", {"penalty": "lasso", "n_lambdas": 10}),
    "counts": ("count", {"penalty": "ridge", "family": "negative_binomial", "exposure": "a"}),
    "cox": (("time", "event"), {"penalty": "relaxed", "strata": "city"}),
    "responses": (["y", "time"], {"penalty": "lasso", "family": "gaussian", "n_lambdas": 10}),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The text of each kind of model, and a file to put an edited one in."""
    file, texts = tmp_path_factory.mktemp("fuzz") / "model.json", {}
    for kind, (y, options) in MODELS.items():
        others = [one for one in RESPONSES if one not in np.ravel(y)] if y else []
        sf.fit(TABLE.drop(columns=others), y, **options).save(file)
        texts[kind] = file.read_text()
    return texts, file


def _places(value, path=()):
    """Every key, but only the ends of a list."""
    keys = value if isinstance(value, dict) else ()
    for key in sorted({0, len(value) - 1}) if value and isinstance(value, list) else keys:
        yield (*path, key)
        yield from _places(value[key], (*path, key))


VALUES = [None, -1, 0, 1, 99, 0.5, 1e300, 1e999, 10**400, "", "x", "a", [], [1], [[]], {}, True]
EDITS = {
    "remove": lambda parent, key, _: parent.pop(key),
    "repeat": lambda parent, key, _: isinstance(parent, list) and parent.append(parent[key]),
    "replace": lambda parent, key, value: parent.__setitem__(key, value),
}


def problem_with(file):
    """Use a file as its owner would. An edited number may overflow, which is no fault of ours."""
    with warnings.catch_warnings(action="ignore"):
        model = sf.load(file)
        assert repr(model) and model.summary() and model._repr_html_()
        assert len(model.predict(TABLE)) == len(TABLE)
        model.save(file)
        if model.family == "cox":
            model.survival(TABLE, [1])
        if model.classes:
            model.predict_class(TABLE)
        model.contributions(TABLE)
        model.predict_interval(TABLE)


@pytest.mark.parametrize("kind", MODELS)
@settings(SEEDED, max_examples=25 * LENGTH)
@given(st.data(), st.sampled_from([*EDITS, "replace", "replace"]), st.sampled_from(VALUES))
def test_an_edited_model_works_or_is_refused(saved, kind, data, edit, value):
    texts, file = saved
    record = parent = json.loads(texts[kind])
    *above, last = data.draw(st.sampled_from(list(_places(record))))
    for key in above:
        parent = parent[key]
    EDITS[edit](parent, last, value)
    file.write_text(json.dumps(record))
    try:
        problem_with(file)
    except sf.InputError as error:
        assert str(error).endswith(".")


WORDS = [
    "a", "b", "city", "day", "`a`", "0", "1", "2", "-1", "0.5", "1e400", "9" * 400, "'a'", "True",
    "None", "1j", ".", "a.real", "np.pi", "__name__", "df=4", "degree=2", "*a", "**a", "[a]", "{a}",
    "lambda: 0", "(c := a)", "f'{a}'", "`", "\0", "",
]  # fmt: skip
FUNCTIONS = [
    "", "I", "log", "np.exp", "bs", "poly", "C", "scale", "center", "maximum", "Surv", "Q",
    "print", "eval", "__import__", "np.load", "a.sum",
]  # fmt: skip
SIGNS = ["+", "+", "-", "*", ":", "/", "**", "^", "<", "==", "|", "~", ",", " ", "%in%", "@", "."]
EXPRESSIONS = st.recursive(
    st.sampled_from(WORDS[:3]) | st.sampled_from(WORDS),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(FUNCTIONS), inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(SIGNS), inner)
    ),
    max_leaves=5,
)


@settings(SEEDED, max_examples=150 * LENGTH)
@given(st.sampled_from(["y", "y", "y", "sqrt(y)"]) | EXPRESSIONS, EXPRESSIONS)
def test_any_formula_fits_or_is_refused_and_none_is_run(response, terms):
    ran, table = [], TABLE[["a", "b", "city", "day", "y"]]

    def watch(frame, event, function):
        if event == "c_call" and function in (eval, print):
            ran.append(frame.f_code.co_filename)

    sys.setprofile(watch)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = sf.fit(table, None, "ridge", formula=f"{response} ~ {terms}", lambdas=1.0)
            assert len(model.predict(table)) == len(table)
    except sf.InputError:
        pass
    finally:
        sys.setprofile(None)
    assert [file for file in ran if "formulaic" in file or "surefit" in file] == []


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(a + b + city)**99999999", "over 100,000 terms"),
        ("*".join(f"I(a + {k})" for k in range(25)), "over 100,000 terms"),
        (":".join(f"bs(a + {k}, df=50)" for k in range(4)), "over 20,000 columns"),
        (f"I({'+'.join('a' * 200)})", "operations deep"),
        (f"I({'-' * 3000}a)", "cannot be read"),
    ],
    ids=lambda text: text[:12],
)
def test_a_formula_that_would_never_end_is_refused(terms, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(TABLE, formula=f"y ~ {terms}")


def test_the_deepest_formula_can_be_loaded(tmp_path):
    model = sf.fit(TABLE, None, "none", formula=f"y ~ poly({'+'.join('a' * 77)}, 2):city")
    model.save(tmp_path / "model.json")
    assert np.array_equal(sf.load(tmp_path / "model.json").predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("formula", ["{} ~ a", "log({}) ~ a", "y ~ {}", "y ~ {} ~ a", "{}"])
def test_a_call_in_a_formula_is_not_made(formula, capsys):
    with pytest.raises(sf.InputError):
        sf.fit(TABLE, formula=formula.format("I(print('ran')())"))
    assert not capsys.readouterr().out
