import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cases import simulate
from matplotlib.figure import Figure
from scipy import stats

import surefit as sf
from surefit.report import extras
from surefit.report.wording import with_error
from surefit.results import evidence


@pytest.fixture(scope="module")
def named():
    X, y = simulate(90, 4, effects=2)
    frame = pl.DataFrame(X, schema=list("abcd"))
    return sf.fit(frame.with_columns(g=pl.Series(list("uvw") * 30)), y, "lasso")


@pytest.fixture(scope="module")
def wide():
    return sf.fit(*simulate(60, 300, effects=3), "lasso")


def page(model, tmp_path, **switches):
    model.report(tmp_path / "r.html", **switches)
    return (tmp_path / "r.html").read_text("utf-8")


def test_one_predictor_gives_the_textbook_row():
    X, y = simulate(30, 1)
    line = stats.linregress(X[:, 0], y)
    table = sf.fit(pl.DataFrame({"dose": X[:, 0]}), y, "none").inference(0.9, robust=False)
    row = table.row("dose")
    assert (row["debiased"], row["se"]) == pytest.approx((line.slope, line.stderr))
    assert row["upper"] == pytest.approx(line.slope + stats.t.ppf(0.95, 28) * line.stderr)
    assert table.intercept.se == pytest.approx(line.intercept_stderr)
    assert repr(table).startswith("90% intervals by least squares")
    assert f"{line.stderr:#.4g}" in repr(table)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ("b", ["b"]),
        (["d", 0, "d"], ["d", "a"]),
        (np.array([2, 1]), ["c", "b"]),
        ("g", ["g[v]", "g[w]"]),
        (np.arange(6) == 3, ["d"]),
        ([], []),
    ],
)
def test_columns_are_chosen_by_name_position_or_mask(named, columns, names):
    table, whole = named.inference(columns=columns), named.inference()
    assert list(table.names) == names
    assert table.se.tolist() == [whole.row(name)["se"] for name in names]
    assert f"covers {len(names)} of 6" in " ".join(repr(table).split())


@pytest.mark.parametrize("columns", ["A", [6], [-1], [1.5], [True], [[0]]])
def test_other_columns_are_refused(named, columns):
    with pytest.raises(sf.InputError, match=r"Did you mean 'a'|positions from 0 to 5"):
        named.inference(columns=columns)


def test_tables_become_frames_and_pickle(named):
    for table, field in (named.inference(), "lower"), (named.stability(3), "frequency"):
        assert table.to_polars()["name"].to_list() == list(named.names)
        assert table.to_pandas().loc["c", field] == getattr(table, field)[2]
        assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_a_row_without_an_interval_says_why(tmp_path):
    X, y = simulate(80, 5)
    X[:, 1], X[:, 3] = 7, X[:, 2]
    limits = np.array([np.inf] * 4 + [0])
    model = sf.fit(X, y, "lasso", bounds=(-limits, limits))
    table, twin = model.inference(), "a combination of others"
    assert table.notes == ("", "constant", twin, twin, "held at zero")
    assert np.isnan(table.se).tolist() == [False, True, True, True, True]
    for text in repr(table), table._repr_html_(), page(model, tmp_path):
        assert "no interval: constant" in text
        assert ">nan<" not in text
        assert " nan " not in text
    with pytest.raises(sf.InputError, match="has an interval"):
        model.inference(columns=[1]).plot(Figure().add_subplot())


def test_the_plot_of_a_wide_table_shows_discoveries_and_the_model(wide):
    table, ax = wide.inference(), Figure().add_subplot()
    assert table.plot(ax, most=8) is ax
    shown = [wide.names.index(label.get_text()) for label in ax.get_yticklabels()]
    assert 3 <= len(shown) <= 8
    assert shown[0] == table.p_value.argmin()
    assert ((wide.coef != 0) | (table.q_value <= 0.1))[shown].all()
    ends = np.concatenate([bars.get_segments() for bars in ax.collections])[:, :, 0]
    assert ends == pytest.approx((np.array([table.lower, table.upper]) * wide.scales).T[shown])


@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_a_model_chosen_by_mfdr_says_so_after_saving(penalty, tmp_path):
    path = sf.fit_path(*simulate(80, 120), penalty)
    model, chance = path.select_mfdr(0.1), path.mfdr()
    assert np.count_nonzero(model.coef) == chance.selected[chance.rate <= 0.1].max() >= 5
    assert model.mfdr == pytest.approx(chance.rate[path.lambdas == model.lam][0])
    assert pl.DataFrame(chance.to_dict()).shape == (len(path), 4)
    model.save(tmp_path / "m.json")
    loaded = sf.load(tmp_path / "m.json")
    assert loaded.mfdr == model.mfdr <= 0.1
    assert "marginal FDR of at most 10%" in loaded.summary()
    assert "chosen by marginal FDR" in page(model, tmp_path, stability=False)
    for door in loaded.inference, loaded.stability:
        with pytest.raises(sf.InputError, match="training data"):
            door()


def test_a_rate_that_fell_by_fitting_noise_is_not_trusted():
    path = sf.fit_path(*simulate(50, 300, effects=0), sf.MCP(1.5), min_ratio=0.005)
    rates = path.mfdr().rate
    fallen = np.flatnonzero((np.maximum.accumulate(rates) == 1) & (rates < 0.5))
    assert not path.at(path.lambdas[fallen[0]]).mfdr_is_trusted


def test_a_refusal_takes_the_place_of_its_part(wide, tmp_path):
    saturated = replace(wide, df=60.0)
    for switch in None, True:
        assert "leaves none to measure" in page(
            saturated, tmp_path, inference=switch, stability=False
        )
    ridge = sf.fit(*simulate(30, 4), "ridge")
    assert ridge.mfdr is None
    assert "No stability    Ridge" in ridge.summary(stability=True)


def test_switches_decide_what_is_computed(wide, tmp_path, monkeypatch):
    assert "Std. error" not in wide.summary()
    assert "Which predictors" in page(wide, tmp_path, inference=False, stability=False)
    monkeypatch.setattr(evidence, "QUICK_WORK", 1e5)
    monkeypatch.setattr(extras, "QUICK_ENTRIES", 0)
    quick = page(wide, tmp_path)
    assert "The table covers 2 of 300" in quick
    assert "Refits take a while" in quick
    whole = wide.summary(inference=True, stability=True, level=0.8)
    assert ("80% intervals" in whole, "100 refits" in whole, "covers" in whole) == (
        True,
        True,
        False,
    )
    for bad in {"level": 95}, {"inference": "no"}:
        with pytest.raises(sf.InputError, match=next(iter(bad))):
            wide.summary(**bad)


def test_a_gap_is_rounded_as_its_standard_error_is():
    assert with_error(0.0100, 0.0153) == "0.010 \u00b1 0.015"
    assert with_error(1208.4, 1772.2) == "1,208 \u00b1 1,772"
    assert with_error(0.5, float("nan")) == "0.5"
