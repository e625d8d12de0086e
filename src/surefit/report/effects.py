"""Plots of a model's terms: curves over their data, effects by level, and pairs."""

import re
from contextlib import suppress
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from surefit.additive.stages import cells_in
from surefit.additive.tables import Axis, Cells, Table
from surefit.arrays import Floats
from surefit.errors import InputError, unknown
from surefit.report import style
from surefit.report.style import FAINT, INK, LINES, LITERAL, MUTED, SMALL
from surefit.report.terms import leading_outputs, ranked
from surefit.report.wording import number, printable
from surefit.results.fit import Fit
from surefit.results.terms import Term, as_curve, levels_of, name_of

MOST_PANELS, ACROSS, PANEL = 9, 3, (3.6, 2.8)  # the last in inches
MOST_POINTS, MOST_LABELS = 600, 12
FEW_LEVELS = 6  # a pair with so few on one side is drawn as a line for each

# Some training rows, and their (K, rows) residuals if those are on the scale of the terms.
Sample = tuple[Cells, Floats | None]


def _sample(model: Fit) -> Sample | None:
    with suppress(InputError):  # a loaded model is drawn without its data
        own = model.assessed("This plot")
        rows = own.rows("This plot").rows
        some = np.random.default_rng(0).permutation(np.flatnonzero(rows.weights))[:MOST_POINTS]
        responses = own.rows("This plot").loss.responses()
        is_measured = own.objective.is_squared_error
        misses = (
            np.atleast_2d(responses - own.predictor("This plot"))[:, some] if is_measured else None
        )
        return cells_in(rows.matrix.take(some)), misses
    return None


def _name(model: Fit, axis: Axis) -> str:
    return printable(name_of(axis, model.names, model.source.encoding), 32)


def _labels(model: Fit, axis: Axis) -> list[str]:
    levels = levels_of(axis, model.source.encoding)
    return [printable(one, 14) for one in levels] or [number(one, 3) for one in axis.knots]


def _declared(model: Fit, axis: Axis) -> Floats:
    """Each level's place in the column's own order, where the baseline need not be first."""
    assert model.source.encoding is not None
    column = model.source.encoding.column_of(axis.columns[0])
    first = column.levels.index(column.baseline) if column.baseline in column.levels else 0
    return np.append(first, np.delete(np.arange(len(axis)), first)).astype(float)


def _ticks(side: Any, labels: list[str]) -> None:
    step = -(-len(labels) // MOST_LABELS)
    is_crowded = side.axis_name == "x" and sum(map(len, labels)) > 30
    slant: Any = {"rotation": 35, "ha": "right", "fontsize": SMALL - 2} if is_crowded else {}
    side.set_ticks(range(0, len(labels), step), labels[::step], **slant, **LITERAL)


def _places(model: Fit, axis: Axis, ax: Axes, side: str = "x") -> Floats:
    """Where its knots or levels lie, along a side that this labels."""
    own = ax.xaxis if side == "x" else ax.yaxis
    own.set_label_text(_name(model, axis), color=MUTED, **LITERAL)
    if not levels_of(axis, model.source.encoding):
        own.set_major_locator(MaxNLocator(4))
        return np.array(axis.knots)
    places = _declared(model, axis)
    _ticks(own, np.array(_labels(model, axis))[places.argsort()].tolist())
    return places


def _as_table(model: Fit, term: Term) -> Table:
    """Coefficients too: by level, or over the range of the training rows."""
    if term.table is not None:
        return term.table
    axis, extent = term.axes[0], model.extent
    if levels_of(axis, model.source.encoding):
        return Table(
            (axis,), np.insert(term.coef, 0, 0, axis=-1) - (term.coef @ term.means)[..., None]
        )
    ends = term.means + np.array([-2, 2]) * (model.scales[axis.columns] or 1)
    if extent is not None:
        k = extent.terms.index(axis.columns[0])
        ends = (
            np.array([extent.lowest[k], extent.highest[k]])
            if extent.lowest[k] < extent.highest[k]
            else ends
        )
    return Table((Axis(axis.columns, tuple(ends)),), (ends - term.means) * term.coef)


def _legend(ax: Axes, lines: list[Any], labels: list[str], title: str = "") -> None:
    legend = ax.legend(
        lines, labels, title=title, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5),
        handlelength=1, borderaxespad=0, fontsize=SMALL - 1, title_fontsize=SMALL - 1,
    )  # fmt: skip
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)


def _shown_outputs(model: Fit, term: Term) -> dict[int, str]:
    """The colour of each. If all fit, each has the same in every panel."""
    shown = sorted(leading_outputs(model, term)[: len(LINES)]) if model.outputs else [0]
    return dict(zip(shown, LINES, strict=False))


def _lines(model: Fit, term: Term, places: Floats, values: Floats, form: str, ax: Axes) -> None:
    """One for each class or response."""
    shown, rows = _shown_outputs(model, term), np.atleast_2d(values)
    lines = [ax.plot(places, rows[k], form, color=colour, lw=2)[0] for k, colour in shown.items()]
    if model.outputs:
        _legend(ax, lines, [printable(model.outputs[k], 14) for k in shown])


def _single(model: Fit, term: Term, sample: Sample | None, ax: Axes) -> None:
    table = _as_table(model, term)
    axis, values = table.axes[0], table.values
    places, is_level = _places(model, axis, ax), bool(levels_of(axis, model.source.encoding))
    if sample is not None:
        across = axis.weights(sample[0](axis.columns)) @ places
        across += is_level * np.random.default_rng(0).uniform(-0.25, 0.25, len(across))
        if sample[1] is None:
            edge = ax.get_xaxis_transform()
            ax.plot(across, np.full(len(across), 0.02), "|", color=MUTED, alpha=0.3, transform=edge)
        else:
            heights = term.at(sample[0]).T + sample[1]
            for k, colour in _shown_outputs(model, term).items():
                shade = colour if model.outputs else MUTED
                ax.plot(across, heights[k], "o", ms=2.5, mew=0, color=shade, alpha=0.3)
            shown = np.append(np.quantile(heights, [0.01, 0.99]), values)
            ax.set_ylim(
                np.array([shown.min(), shown.max()]) + np.ptp(shown) * np.array([-0.08, 0.08])
            )
    _lines(model, term, places, values, "o" if is_level else "-", ax)


def _derived(model: Fit, term: Term, ax: Axes) -> None:
    """A formula's term of several columns: its curve, or else the effect of each column."""
    if curve := as_curve(term, model.source):
        ax.set_xlabel(printable(curve[0], 32), color=MUTED, **LITERAL)
        return _lines(model, term, np.array(curve[1].axes[0].knots), curve[1].values, "-", ax)
    columns = [*term.axes[0].columns]
    ax.set_xlabel(f"{printable(term.name, 32)}, for one sd", color=MUTED, **LITERAL)
    labels = [",".join(re.findall(r"\[(.*?)\]", model.names[j])) for j in columns]
    _ticks(ax.xaxis, [printable(one, 14) for one in labels])
    return _lines(
        model,
        term,
        np.arange(len(columns), dtype=float),
        term.coef * model.scales[columns],
        "o",
        ax,
    )


def _by_level(model: Fit, axes: tuple[Axis, ...], grid: Floats, ax: Axes) -> None:
    """A line for each place on the second axis."""
    places = _places(model, axes[0], ax)
    form = "o:" if levels_of(axes[0], model.source.encoding) else "-"
    lines = [
        ax.plot(np.sort(places), one, form, color=c)[0]
        for one, c in zip(grid[places.argsort()].T, LINES, strict=False)
    ]
    _legend(ax, lines, _labels(model, axes[1]), _name(model, axes[1]))


def _map(model: Fit, table: Table, sample: Sample | None, ax: Axes) -> None:
    places = [_places(model, axis, ax, side) for axis, side in zip(table.axes, "xy", strict=True)]
    reach = np.abs(table.values).max()
    if sample is not None:  # corners with no rows do not set the colours
        weights = [axis.weights(sample[0](axis.columns)) for axis in table.axes]
        reach = np.abs(table.at(weights)).max() or reach
        points = (one @ at for one, at in zip(weights, places, strict=True))
        ax.plot(*points, "o", ms=1.5, mew=0, color=INK, alpha=0.4)
    is_smooth = all(axis.knots for axis in table.axes)
    mesh = ax.pcolormesh(
        *map(np.sort, places), table.grid[np.ix_(*map(np.argsort, places))].T,
        shading="gouraud" if is_smooth else "nearest", cmap="RdBu_r",
        vmin=-reach, vmax=reach, rasterized=True,
    )  # fmt: skip
    bar = ax.figure.colorbar(mesh, ax=ax, ticks=MaxNLocator(4, symmetric=True))
    bar.ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=SMALL - 1)
    bar.outline.set_visible(False)


def _pair(model: Fit, table: Table, sample: Sample | None, ax: Axes) -> None:
    if min(table.grid.shape) > FEW_LEVELS:
        _map(model, table, sample, ax)
    elif len(table.axes[0]) < len(table.axes[1]):
        _by_level(model, table.axes[::-1], table.grid.T, ax)
    else:
        _by_level(model, table.axes, table.grid, ax)


def _draw(model: Fit, term: Term, sample: Sample | None, ax: Axes) -> None:
    """A pair is drawn for one class or response: the one that it moves most."""
    style.ready(ax)
    if len(term.axes) == 1 or min(map(len, term.axes)) <= FEW_LEVELS:
        ax.axhline(0, color=FAINT, linewidth=0.7)
        scale = model.distribution.words.scale.format(printable(model.source.response or "y", 20))
        ax.set_ylabel(fill(f"adds to {scale}", 32), color=MUTED, fontsize=SMALL, **LITERAL)
    if len(term.axes) == 1:
        return (
            _derived(model, term, ax)
            if term.name in model.term_sizes
            else _single(model, term, sample, ax)
        )
    if model.outputs:
        k = leading_outputs(model, term)[0]
        ax.set_title(
            f"for {printable(model.outputs[k], 32)}", color=MUTED, fontsize=SMALL, **LITERAL
        )
        term = term.output(k)
    return _pair(model, _as_table(model, term), sample, ax)


def draw_term(model: Fit, name: str, ax: Axes | None) -> Axes:
    terms = {term.name: term for term in model.terms}
    if name not in terms:
        raise unknown("term", name, terms)
    _draw(model, terms[name], _sample(model), ax := style.ready(ax))
    return ax


def effects(model: Fit, ax: Axes | None) -> Axes:
    """The most important terms, in panels that take the place of `ax`. Returns the first."""
    if not (terms := ranked(model)[:MOST_PANELS]):
        raise InputError("The model has no predictors, so there are no effects to draw.")
    shape = -(-len(terms) // ACROSS), min(len(terms), ACROSS)
    if ax is None:
        import matplotlib.pyplot as plt

        size = PANEL[0] * shape[1], PANEL[1] * shape[0]
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    figure, place, sample = ax.figure, ax.get_subplotspec(), _sample(model)
    if place is None:
        raise InputError("The effects need a subplot to divide. Give one, or name a single term.")
    ax.remove()
    grid = place.subgridspec(*shape)
    panels = [figure.add_subplot(grid[k]) for k in range(len(terms))]
    for term, panel in zip(terms, panels, strict=True):
        _draw(model, term, sample, panel)
    return panels[0]
