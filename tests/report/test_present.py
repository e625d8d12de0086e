import base64
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from cases import T_X, T_Y, simulate
from matplotlib.figure import Figure

import surefit as sf
from surefit.report.summary import coefficients_csv

NAMES = [
    "<script>alert(1)</script>",
    r"$\broken{$",
    "=1+1",
    "\x1b[2Jred",
    "_hidden",
    "\u8eab\u9577",
]


@pytest.fixture(scope="module")
def awkward():
    X, y = simulate(60, 6, effects=6)
    return sf.fit(pl.DataFrame(X, schema=NAMES), pl.Series("<b>$y$", y), ["lasso", "mcp"])


def axes():
    return Figure().add_subplot()


def report(model, tmp_path):
    model.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    images = re.findall(r'src="[^"]+base64,([^"]+)"', page)
    return page, [ElementTree.fromstring(base64.b64decode(one)) for one in images]


def test_the_summary_states_the_facts_of_table_t():
    path = sf.fit_path(pl.DataFrame(T_X, schema=["a", "b"]), T_Y, "mcp", lambdas=[2, 0.5])
    model = path.at(0.5, noise_variance=1)
    text = " ".join(model.summary().split())
    for fact in ["MCP(gamma=3)", "Lambda 0.5", "df 3.5", "as given", "b -0.7500"]:
        assert fact in text
    assert "objective is convex" in text
    assert repr(model).startswith("<Model MCP(gamma=3) at lambda 0.5: 2 of 2 predictors, df 3.5")
    assert repr(path) == "<Path MCP(gamma=3): 2 lambdas from 2 to 0.5, on 4 x 2>"


def test_local_convexity_is_not_called_unique_or_global():
    path = sf.fit_path(*simulate(40, 80), "mcp")
    text = " ".join(path.at(path.lambdas[2]).summary().split())
    assert "not convex, but it is locally convex" in text
    assert not re.search("unique|global", text)


def test_names_stay_text_everywhere(awkward, tmp_path):
    page, images = report(awkward, tmp_path)
    for html in (
        page,
        *(one._repr_html_() for one in (awkward, awkward.inference(), awkward.stability(2))),
    ):
        assert not re.search(r"<script|<b>\$|\x1b", html)
        assert "&lt;script&gt;" in html
    assert not re.search(r"(src|href)=\"(?!data:)", page)
    assert len(images) == 6
    for intervals_or_paths in images[1], images[4]:
        assert {NAMES[1], NAMES[4], NAMES[5]} < set(intervals_or_paths.itertext())
    assert "\x1b" not in awkward.summary(inference=True, stability=True)
    assert "\n'=1+1," in coefficients_csv(awkward)


def test_a_loaded_model_gives_a_reduced_report(awkward, tmp_path):
    awkward.save(tmp_path / "m.json")
    loaded = sf.load(tmp_path / "m.json")
    page, images = report(loaded, tmp_path)
    assert (len(images), "without the training data" in page) == (1, True)
    with pytest.raises(sf.InputError, match="training data"):
        loaded.plot("residuals", axes())


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (lambda X, y: sf.fit(X, y, "none"), 4),
        (lambda X, y: sf.fit(X, y, "ridge", criterion="cv"), 6),
        (lambda X, y: sf.fit(X, y, "lasso", criterion="bic", lambdas=[1, 0.1, 0]), 6),
        (lambda X, y: sf.fit_path(X, y, "scad").at(0.3), 6),
    ],
)
def test_reports_show_what_there_is(make, count, tmp_path):
    assert len(report(make(*simulate(40, 5)), tmp_path)[1]) == count


def test_a_constant_response_has_a_report(tmp_path):
    assert "No predictor is selected" in report(sf.fit(T_X, np.full(4, 7.0)), tmp_path)[0]


def test_plots_show_the_right_numbers():
    X, y = simulate(50, 8)
    weights = np.linspace(1, 5, 50)
    model = sf.fit(X, y, "lasso", weights=weights)
    ax = axes()
    assert model.plot("risk", ax) is ax
    lines = {line.get_label(): line for line in ax.lines}
    noise = model.noise_variance / weights.mean()
    assert lines["fit term"].get_ydata() == pytest.approx(model.curve.training_error - noise)
    assert lines["chosen"].get_xdata()[0] == model.lam
    fitted, misses = model.plot("residuals", axes()).lines[-1].get_data()
    assert fitted == pytest.approx(model.predict(X))
    assert misses == pytest.approx((y - fitted) * np.sqrt(weights / weights.mean()))


def test_the_nonconvex_region_is_shaded():
    path = sf.fit_path(*simulate(40, 80), "mcp")
    (shade,) = path.plot(ax=axes()).patches
    assert shade.get_x() == path.lambdas[path.convexity().first_nonconvex]


def test_a_very_wide_path_stays_readable():
    ax = sf.fit_path(*simulate(20, 20_000), "ridge", n_lambdas=20).plot(ax=axes())
    heights = np.sort([text.get_position()[1] for text in ax.texts])
    assert len(heights) == 10
    assert np.diff(heights).min() > 0.05
    assert len(ax.collections[0].get_segments()) == 200
