"""The HTML report and the notebook display."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from surefit.objective.kinds import RowObjective
from surefit.report import wording
from surefit.report.extras import extras
from surefit.report.listings import listing
from surefit.results.fit import Fit
from surefit.results.tables import Intervals, PredictorTable

FIRST_TERMS, NOTEBOOK_TERMS = 15, 10
MOST_INTERVALS = 20
MOST_ROWS = 200  # of a table by predictor, most of them folded away
HALF = (4.9, 3.3)
# Inches, and the left and right edges of the axes. Fixed, since a layout engine draws twice.
Frame = tuple[tuple[float, float], float, float]
FRAMES: dict[str, Frame] = {
    "coefficients": ((10, 4.0), 0.085, 0.82),
    "comparison": (HALF, 0.44, 0.95),
}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("surefit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=wording.number,
        figure=wording.figure,
        printable=wording.printable,
        with_error=wording.with_error,
    )
    return environment


def _picture(draw: Callable[[Any], object], frame: Frame) -> str:
    """A plot as the address of an SVG image, whose text the browser sets in its own fonts."""
    import matplotlib.style
    from matplotlib.figure import Figure

    size, left, right = frame
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "surefit"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, stream = Figure(figsize=size), io.BytesIO()
        figure.subplots_adjust(left=left, right=right, bottom=0.5 / size[1], top=1 - 0.3 / size[1])
        draw(figure.add_subplot())
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _kinds(model: Fit) -> list[str]:
    """The plots that have something to show."""
    path, curve = model.path, model.curve
    has_path = path is not None and len(path) > 1
    has_rows = path is not None and isinstance(path.objective, RowObjective)
    possible = {
        "coefficients": has_path,
        "risk": has_path if curve is None else len(curve.lambdas) > 1,
        "df": has_path,
        "comparison": len(model.comparison) > 1,
        "mfdr": has_path and model.mfdr is not None,
        "residuals": has_rows,
        **dict.fromkeys(model.distribution.plots, has_rows),
    }
    return [kind for kind, is_possible in possible.items() if is_possible]


def _common(model: Fit) -> dict[str, Any]:
    terms = wording.selected(model)
    return {
        "model": model,
        "headline": wording.headline(model),
        "facts": wording.facts(model),
        "terms": terms,
        "words": model.distribution.words,
    }


def _pictures(model: Fit, table: Intervals | str | None) -> dict[str, str]:
    from surefit.report.plots import draw_intervals, plot_model

    pictures = {
        kind: _picture(partial(plot_model, model, kind), FRAMES.get(kind, (HALF, 0.175, 0.97)))
        for kind in _kinds(model)
    }
    if isinstance(table, Intervals) and (rows := len(table.plotted(MOST_INTERVALS))):
        frame = (10, 1 + 0.2 * rows), 0.18, 0.97
        pictures["intervals"] = _picture(partial(draw_intervals, table, most=MOST_INTERVALS), frame)
    return pictures


def render(model: Fit, inference: bool | None, stability: bool | None, level: float) -> str:
    context, parts = _common(model), extras(model, inference, stability, level)
    for name, part in parts._asdict().items():
        context[name] = listing(part, MOST_ROWS) if isinstance(part, PredictorTable) else part
    return (
        _templates()
        .get_template("report.html")
        .render(
            **context,
            pictures=_pictures(model, parts.inference),
            penalty=wording.penalty_name(model),
            meaning=model.penalty.meaning,
            criterion=model.criterion and wording.criterion_title(model.criterion),
            strict_choice=wording.strict_choice(model),
            highlights=wording.highlights(model),
            is_higher_better=model.distribution.measure(model.measure).is_agreement,
            largest=max((abs(term.effect) for term in context["terms"]), default=0) or 1,
            first=FIRST_TERMS if len(context["terms"]) > FIRST_TERMS + 3 else FIRST_TERMS + 3,
            version=version("surefit"),
        )
    )


def notebook_table(table: PredictorTable) -> str:
    shown = listing(table, 2 * NOTEBOOK_TERMS)
    return _templates().get_template("listing.html").render(listing=shown)


def notebook_display(model: Fit) -> str:
    return _templates().get_template("notebook.html").render(**_common(model), most=NOTEBOOK_TERMS)
