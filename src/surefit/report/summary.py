"""A model as text: for a person, for a program, and for a spreadsheet."""

import csv
import io
import json
import textwrap
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from rich.cells import cell_len

from surefit.checks import as_count
from surefit.errors import InputError
from surefit.performance.estimates import Performance
from surefit.report import answers, terms, wording
from surefit.report.extras import evidence_of, extras
from surefit.report.listings import Listing, Row, listing
from surefit.report.wording import printable
from surefit.results.fit import Fit
from surefit.results.tables import PredictorTable
from surefit.results.validation import Validated

WIDTH, LABEL_WIDTH = 88, 16


class Text(str):
    """Shown as it is at a prompt, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def _entry(label: str, value: str) -> str:
    return textwrap.fill(
        value, WIDTH, initial_indent=label.ljust(LABEL_WIDTH), subsequent_indent=" " * LABEL_WIDTH
    )


def _aligned(rows: Sequence[Row]) -> list[str]:
    """Names to the left and figures to the right. The first row is the header."""
    widths = [
        max(cell_len(row.cells[k]) for row in rows if k < len(row.cells))
        for k in range(len(rows[0].cells))
    ]
    lines = []
    for (name, *figures), note, *_ in rows:
        cells = (one.rjust(width) for one, width in zip(figures, widths[1:], strict=False))
        lines.append("  ".join([name + " " * (widths[0] - cell_len(name)), *cells, note]).rstrip())
    return lines


def _lines(shown: Listing) -> list[str]:
    lines = _aligned([Row(shown.header), *shown.rows]) if shown.rows else []
    if shown.left_out:
        lines.append(f"... and {shown.left_out:,} more.")
    return [*lines, *[""] * bool(lines), *(textwrap.fill(one, WIDTH) for one in shown.remarks)]


def _section(title: str, lines: Iterable[str]) -> str:
    title = textwrap.fill(title, WIDTH)
    return "\n".join([title, "-" * min(len(title), WIDTH), *lines])


def as_text(shown: Listing) -> Text:
    return Text(_section(shown.title, _lines(shown)))


def summarize(
    model: Fit, most: int | None, inference: bool | None, stability: bool | None, level: float
) -> Text:
    parts, is_empty = extras(model, inference, stability, level), model.is_empty
    most = None if most is None else as_count("most", most, 0)
    sections = [
        wording.headline(model),
        *(_entry("Caution", one) for one in wording.cautions(model)),
        as_text(answers.performance_listing(model.performance, model.distribution, is_empty)),
        as_text(terms.what_matters(model, most, level, evidence_of(model, parts.inference))),
        _section("The data", starmap(_entry, wording.data_facts(model))),
        _section("How it was chosen", starmap(_entry, terms.choice_facts(model))),
    ]
    for label, part in ("No intervals", parts.inference), ("No stability", parts.stability):
        if part is not None:
            sections.append(
                _entry(label, part) if isinstance(part, str) else as_text(listing(part, most))
            )
    return Text("\n\n".join(sections))


def _by_name(part: PredictorTable | str) -> dict[str, Any]:
    """A table's rows by predictor, or the reason why there is none."""
    if isinstance(part, str):
        return {"refused": part}
    columns = part.to_dict()
    rows = {
        name: {field: values[j] for field, values in columns.items() if field != "name"}
        for j, name in enumerate(part.names)
    }
    about = {
        name: getattr(part, name) for name in ("level", "method", "halves") if hasattr(part, name)
    }
    return {**about, "predictors": rows}


def _measures(found: Performance) -> dict[str, Any]:
    details = {"intervals": found.intervals, "null": found.null, "method": found.method}
    return {"performance": dict(found), "performance_details": details}


def as_json_text(
    model: Fit, inference: bool = False, stability: bool = False, level: float = 0.95,
    validation: Validated | None = None,
) -> str:  # fmt: skip
    """What `surefit fit --json` prints."""
    from surefit.results.saved import as_json

    same = (
        "family criterion reason df df_se df_method risk risk_se risk_criterion noise_variance "
        "noise_method is_convex is_locally_convex gamma_threshold converged kkt n_rows intercept "
        "mfdr mfdr_is_trusted measure stop_reason classes ties cautions dispersion log_likelihood"
    )
    record = {
        "penalty": model.penalty.name,
        **model.penalty.parameters(),
        "lambda": model.lam,
        **{name: getattr(model, name) for name in same.split()},
        "coef": dict(zip(model.names, model.coef.T, strict=True)),
        "selected": [model.names[j] for j in wording.selected(model)],
        "response": model.source.response,
        "rows_left_out": model.source.rows_left_out,
        "notes": model.source.notes,
        **_measures(model.performance),
    }
    if model.shapes is not None:
        record["shapes"] = vars(model.shapes)
        record["terms"] = {one.name: terms.importance(model, one) for one in terms.ranked(model)}
    if not model.is_linear:
        record["selected"] = list(record["terms"])
    if model.outputs:
        record["outputs"] = model.outputs
    if found := model.figures.evidence:
        names = (model.names[j] for j in found.columns)
        record["q_values"] = dict(zip(names, found.q_value, strict=True))
    if validation is not None:
        record["validation"] = _measures(validation.performance)
        record["validation"]["calibration"] = vars(validation.calibration)
    for name, part in extras(model, inference, stability, level)._asdict().items():
        if part is not None:
            record[name] = _by_name(part)
    return json.dumps(as_json(record), indent=2)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return None if cell != cell else cell
    is_number = cell[1:].replace(".", "", 1).isdecimal() and cell[0] in "+-"
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number
    return ("'" if is_formula else "") + printable(cell)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return stream.getvalue()


def coefficients_csv(model: Fit) -> str:
    if model.tables:
        raise InputError("Coefficients do not describe a model with curves. Use --save instead.")
    if model.outputs:
        table = np.vstack([model.intercept, model.coef.T]).tolist()
        named = zip(("(intercept)", *model.names), table, strict=True)
        return as_csv(["name", *model.outputs], ([name, *row] for name, row in named))
    effects = (model.coef * model.scales).tolist()
    rows = zip(model.names, model.coef.tolist(), effects, strict=True)
    intercept = [("(intercept)", model.intercept, None)] * model.distribution.has_intercept
    return as_csv(["name", "coefficient", "per_sd"], [*intercept, *rows])
