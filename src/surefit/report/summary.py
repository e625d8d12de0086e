"""A model as text: for a person, for a program, and for a spreadsheet."""

import csv
import io
import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from surefit.report import wording
from surefit.report.extras import extras
from surefit.report.listings import Row, listing
from surefit.report.wording import figure, printable
from surefit.results.fit import Fit
from surefit.results.tables import PredictorTable

WIDTH, LABEL_WIDTH = 88, 16


class Text(str):
    """Shown as it is at a prompt, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def _entry(label: str, value: str) -> str:
    return textwrap.fill(
        value, WIDTH, initial_indent=label.ljust(LABEL_WIDTH), subsequent_indent=" " * LABEL_WIDTH
    )


def _aligned(rows: Sequence[Row], least_width: int = 0) -> list[str]:
    """Names to the left and figures to the right. The first row is the header."""
    widths = [
        max(cell_len(row.cells[k]) for row in rows if k < len(row.cells))
        for k in range(len(rows[0].cells))
    ]
    lines = []
    for (name, *figures), note, _ in rows:
        cells = (
            one.rjust(max(width, least_width))
            for one, width in zip(figures, widths[1:], strict=False)
        )
        lines.append("  ".join([name + " " * (widths[0] - cell_len(name)), *cells, note]).rstrip())
    return lines


def _coefficients(model: Fit, most: int | None) -> list[str]:
    terms = wording.selected(model)
    ratio = model.distribution.words.ratio
    rows = [
        ("Predictor", "Coefficient", "Per sd", ratio),
        *[("(intercept)", figure(model.intercept), "", "")] * model.distribution.has_intercept,
        *(
            (printable(one.name), figure(one.coef), figure(one.effect), figure(one.ratio))
            for one in terms[:most]
        ),
    ]
    lines = _aligned([Row(cells if ratio else cells[:3]) for cells in rows], least_width=12)
    if not terms:
        lines.append("No predictor is selected.")
    elif most is not None and len(terms) > most:
        lines.append(f"... and {len(terms) - most:,} smaller ones: see `coef`, or --json.")
    return lines


def summarize_table(table: PredictorTable, most: int | None) -> Text:
    shown = listing(table, most)
    lines = [shown.title, "", *_aligned([Row(shown.header), *shown.rows])]
    if shown.left_out:
        lines.append(f"... and {shown.left_out:,} more.")
    return Text("\n".join([*lines, "", *(textwrap.fill(one, WIDTH) for one in shown.remarks)]))


def summarize(
    model: Fit, most: int | None, inference: bool | None, stability: bool | None, level: float
) -> Text:
    lines = [wording.headline(model), ""]
    lines += [_entry("Caution", printable(one)) for one in model.cautions]
    lines += [_entry(*fact) for fact in wording.facts(model)]
    for i, note in enumerate(model.source.notes):
        lines.append(_entry("" if i else "Data", printable(note)))
    lines += ["", *_coefficients(model, most)]
    parts = extras(model, inference, stability, level)
    for label, part in ("No intervals", parts.inference), ("No stability", parts.stability):
        if part is not None:
            lines += [
                "",
                _entry(label, part) if isinstance(part, str) else summarize_table(part, most),
            ]
    return Text("\n".join(lines))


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


def as_json_text(
    model: Fit, inference: bool = False, stability: bool = False, level: float = 0.95
) -> str:
    """What `surefit fit --json` prints."""
    from surefit.results.saved import as_json

    same = (
        "family criterion reason df df_se df_method risk risk_se risk_criterion noise_variance "
        "noise_method is_convex is_locally_convex gamma_threshold converged kkt n_rows intercept "
        "mfdr mfdr_is_trusted measure stop_reason classes ties"
    )
    record = {
        "penalty": model.penalty.name,
        **model.penalty.parameters(),
        "lambda": model.lam,
        **{name: getattr(model, name) for name in same.split()},
        "coef": dict(zip(model.names, model.coef, strict=True)),
        "selected": [term.name for term in wording.selected(model)],
        "response": model.source.response,
        "rows_left_out": model.source.rows_left_out,
        "notes": model.source.notes,
    }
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
    effects = (model.coef * model.scales).tolist()
    rows = zip(model.names, model.coef.tolist(), effects, strict=True)
    intercept = [("(intercept)", model.intercept, None)] * model.distribution.has_intercept
    return as_csv(["name", "coefficient", "per_sd"], [*intercept, *rows])
