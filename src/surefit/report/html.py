"""The HTML report and the notebook display."""

import base64
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from surefit.errors import InputError
from surefit.objective.kinds import RowObjective
from surefit.report import answers, terms, wording
from surefit.report.extras import evidence_of, extras
from surefit.report.listings import LONGEST_NAME, Listing, Row, listing, probability
from surefit.results.evidence import Evidence
from surefit.results.fit import Fit
from surefit.results.sampled import Sampled
from surefit.results.tables import Intervals, PredictorTable

NOTEBOOK_TERMS = 10
MOST_INTERVALS = 20
MOST_ROWS = 200  # of a table by predictor, most of them folded away
HALF = (4.9, 3.3)
# Inches, and the left and right edges of the axes. Fixed, since a layout engine draws twice.
Frame = tuple[tuple[float, float], float, float]
# For a wide page, and for a narrow one.
PATH_FRAMES = ((10, 4.0), 0.085, 0.82), ((4.9, 3.8), 0.16, 0.7)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("surefit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = wording.printable
    return environment


def _figure(frame: Frame | None) -> Any:
    """With no frame it is half a page wide, and its margins fit its labels."""
    from matplotlib.figure import Figure

    if frame is None:
        return Figure(figsize=HALF, layout="constrained")
    size, left, right = frame
    figure = Figure(figsize=size)
    figure.subplots_adjust(left=left, right=right, bottom=0.5 / size[1], top=1 - 0.3 / size[1])
    return figure


def _picture(draw: Callable[[Any], object], frame: Frame | None) -> str:
    """A plot as the address of an SVG image, whose text the browser sets in its own fonts."""
    import matplotlib.style

    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "surefit"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, stream = _figure(frame), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _kinds(model: Fit) -> list[str]:
    """The plots that have something to show."""
    path, curve = model.path, model.curve
    has_path = path is not None and len(path) > 1
    has_rows = model.assessment is not None and isinstance(model.assessment.objective, RowObjective)
    is_held_out = has_rows or isinstance(model.assessment, Sampled)
    possible = {
        "coefficients": has_path,
        "risk": has_path if curve is None else len(curve.lambdas) > 1,
        "residuals": has_rows,
        **dict.fromkeys(model.distribution.plots, is_held_out and not model.is_empty),
        "quantiles": has_rows and not model.is_empty and "quantiles" in model.distribution.plots,
    }
    return [kind for kind, is_possible in possible.items() if is_possible]


def _common(model: Fit, most: int, level: float, evidence: Evidence | None) -> dict[str, Any]:
    is_empty = model.is_empty
    return {
        "headline": wording.headline(model),
        "cautions": wording.cautions(model),
        "performance": answers.performance_listing(model.performance, model.distribution, is_empty),
        "predictors": terms.what_matters(model, most, level, evidence),
        "data": wording.data_facts(model),
        "choice": terms.choice_facts(model),
    }


def _pictures(model: Fit, table: Intervals | str | None) -> dict[str, list[str]]:
    """Each plot, and after it any other version for a narrow page."""
    from surefit.report.plots import draw_intervals, plot_model

    pictures = {}
    for kind in _kinds(model):
        frames = PATH_FRAMES if kind == "coefficients" else ((HALF, 0.175, 0.97),)
        with suppress(InputError):  # too few rows to hold any out
            pictures[kind] = [_picture(partial(plot_model, model, kind), one) for one in frames]
    if isinstance(table, Intervals) and (rows := len(table.plotted(MOST_INTERVALS))):
        draw, height = partial(draw_intervals, table, most=MOST_INTERVALS), 1 + 0.2 * rows
        frames = ((10, height), 0.18, 0.97), ((5.4, height), 0.29, 0.98)
        pictures["intervals"] = [_picture(draw, one) for one in frames]
    return pictures


def _effects(model: Fit) -> list[tuple[str, str]]:
    """The name and picture of each important term, if shapes were sought."""
    from surefit.report.effects import MOST_PANELS, draw_term

    names = [one.name for one in terms.ranked(model)[: MOST_PANELS + 1]] if model.shapes else []
    return [(name, _picture(partial(draw_term, model, name), None)) for name in names]


def _drifts(model: Fit) -> Listing | None:
    tests, failing = model.figures.drifts, wording.drifting(model)
    rows = [
        Row((wording.printable(model.names[j], LONGEST_NAME), probability(p)), "", j in failing)
        for j, p in sorted(tests.items(), key=lambda test: test[1])
    ]
    remark = (
        "Each tests for a trend of the Schoenfeld residuals in the rank of time. Those in bold "
        f"stay below {wording.DRIFT_LEVEL:g} when multiplied by the number of tests."
    )
    title = "Tests of proportional hazards"
    return Listing(title, ("Predictor", "p"), rows, 0, [remark]) if rows else None


def render(model: Fit, inference: bool | None, stability: bool | None, level: float) -> str:
    parts = extras(model, inference, stability, level)
    evidence = evidence_of(model, parts.inference)
    context = _common(model, MOST_ROWS, level, evidence)
    for name, part in parts._asdict().items():
        context[name] = listing(part, MOST_ROWS) if isinstance(part, PredictorTable) else part
    compared = len(model.comparison) > 1
    return _templates().get_template("report.html").render(
        **context,
        model=model,
        pictures=_pictures(model, parts.inference),
        effects=_effects(model),
        penalty=wording.penalty_name(model),
        size=wording.size(model),
        criterion=model.lam and model.criterion and wording.criterion_title(model.criterion),
        is_explained=evidence and (model.path is None or evidence.refusal == parts.inference),
        drifts=_drifts(model),
        comparison=compared and answers.comparison_listing(model.comparison, *wording.score(model)),
        version=version("surefit"),
    )  # fmt: skip


def notebook_listing(shown: Listing) -> str:
    return _templates().get_template("listing.html").render(listing=shown)


def notebook_display(model: Fit) -> str:
    context = _common(model, NOTEBOOK_TERMS, 0.95, model.figures.evidence)
    return _templates().get_template("notebook.html").render(**context)
