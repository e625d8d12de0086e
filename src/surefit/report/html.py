"""The HTML report and the notebook display."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from surefit.report import wording
from surefit.report.extras import extras
from surefit.report.families import WORDS
from surefit.report.listings import listing
from surefit.results.model import Model
from surefit.results.predictors import InferenceTable, PredictorTable
from surefit.selection.held_out import AGREEMENTS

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


def _kinds(model: Model) -> list[str]:
    """The plots that have something to show."""
    path, curve = model.path, model.curve
    has_path = path is not None and len(path) > 1
    has_rows = path is not None and path.objective.rows is not None
    possible = {
        "coefficients": has_path,
        "risk": has_path if curve is None else len(curve.lambdas) > 1,
        "df": has_path,
        "comparison": len(model.comparison) > 1,
        "mfdr": has_path and model.mfdr is not None,
        "residuals": has_rows,
        "quantiles": has_rows and model.family == "gaussian",
        "calibration": has_rows and model.family in ("binomial", "poisson"),
        "survival": has_rows and model.family == "cox",
    }
    return [kind for kind, is_possible in possible.items() if is_possible]


def _common(model: Model) -> dict[str, Any]:
    terms = wording.selected(model)
    return {
        "model": model,
        "headline": wording.headline(model),
        "facts": wording.facts(model),
        "terms": terms,
        "words": WORDS[model.family],
    }


def _pictures(model: Model, table: InferenceTable | str | None) -> dict[str, str]:
    pictures = {
        kind: _picture(partial(model.plot, kind), FRAMES.get(kind, (HALF, 0.175, 0.97)))
        for kind in _kinds(model)
    }
    if isinstance(table, InferenceTable) and (rows := len(table.plotted(MOST_INTERVALS))):
        frame = (10, 1 + 0.2 * rows), 0.18, 0.97
        pictures["intervals"] = _picture(partial(table.plot, most=MOST_INTERVALS), frame)
    return pictures


def render(model: Model, inference: bool | None, stability: bool | None, level: float) -> str:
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
            meaning=wording.PENALTY_MEANINGS[model.penalty.name],
            criterion=wording.CRITERION_NAMES.get(model.criterion or ""),
            strict_choice=wording.strict_choice(model),
            highlights=wording.highlights(model),
            is_higher_better=model.measure in AGREEMENTS,
            largest=max((abs(term.effect) for term in context["terms"]), default=0) or 1,
            first=FIRST_TERMS if len(context["terms"]) > FIRST_TERMS + 3 else FIRST_TERMS + 3,
            version=version("surefit"),
        )
    )


def notebook_table(table: PredictorTable) -> str:
    shown = listing(table, 2 * NOTEBOOK_TERMS)
    return _templates().get_template("listing.html").render(listing=shown)


def notebook_display(model: Model) -> str:
    return _templates().get_template("notebook.html").render(**_common(model), most=NOTEBOOK_TERMS)
