"""Plots of a model's terms: curves over their data, effects by level, and pairs."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from surefit.additive.stages import cells_in
from surefit.additive.tables import Axis, Cells, Table
from surefit.arrays import Floats
from surefit.errors import InputError, unknown
from surefit.report import style
from surefit.report.style import BLUE, FAINT, INK, LINES, LITERAL, MUTED, SMALL
from surefit.report.terms import ranked
from surefit.report.wording import number, printable
from surefit.results.fit import Fit
from surefit.results.terms import Term, levels_of, name_of

MOST_PANELS, ACROSS, PANEL = 9, 3, (3.6, 2.8)  # the last in inches
MOST_POINTS, MOST_LABELS = 600, 12
FEW_LEVELS = 6  # a pair with so few on one side is drawn as a line for each

# Some training rows, and their residuals if those are on the scale of the terms.
Sample = tuple[Cells, Floats | None]


def _sample(model: Fit) -> Sample | None:
    with suppress(InputError):  # a loaded model is drawn without its data
        own = model.assessed("This plot")
        rows = own.rows("This plot").rows
        some = np.random.default_rng(0).permutation(np.flatnonzero(rows.weights))[:MOST_POINTS]
        misses = (rows.y - own.predictor("This plot"))[some]
        return cells_in(rows.matrix.take(some)), misses if model.distribution.is_quadratic else None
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


def _places(model: Fit, axis: Axis, ax: Axes, side: str = "x") -> Floats:
    """Where its knots or levels lie, along a side that this labels."""
    own = ax.xaxis if side == "x" else ax.yaxis
    own.set_label_text(_name(model, axis), color=MUTED, **LITERAL)
    if not levels_of(axis, model.source.encoding):
        own.set_major_locator(MaxNLocator(4))
        return np.array(axis.knots)
    places, step = _declared(model, axis), -(-len(axis) // MOST_LABELS)
    labels = np.array(_labels(model, axis))[places.argsort()].tolist()
    is_crowded = side == "x" and sum(map(len, labels)) > 30
    slant: Any = {"rotation": 35, "ha": "right", "fontsize": SMALL - 2} if is_crowded else {}
    own.set_ticks(range(0, len(axis), step), labels[::step], **slant, **LITERAL)
    return places


def _as_table(model: Fit, term: Term) -> Table:
    """Coefficients too: by level, or over the range of the training rows."""
    if term.table is not None:
        return term.table
    axis, extent = term.axes[0], model.extent
    if levels_of(axis, model.source.encoding):
        return Table((axis,), np.append(0, term.coef) - term.means @ term.coef)
    ends = term.means + np.array([-2, 2]) * (model.scales[axis.columns] or 1)
    if extent is not None:
        k = extent.terms.index(axis.columns[0])
        ends = (
            np.array([extent.lowest[k], extent.highest[k]])
            if extent.lowest[k] < extent.highest[k]
            else ends
        )
    return Table((Axis(axis.columns, tuple(ends)),), (ends - term.means) * term.coef)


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
            heights = term.at(sample[0]) + sample[1]
            ax.plot(across, heights, "o", ms=2.5, mew=0, color=MUTED, alpha=0.3)
            shown = np.append(np.quantile(heights, [0.01, 0.99]), values)
            ax.set_ylim(
                np.array([shown.min(), shown.max()]) + np.ptp(shown) * np.array([-0.08, 0.08])
            )
    ax.plot(places, values, "o" if is_level else "-", color=BLUE, lw=2)


def _by_level(model: Fit, axes: tuple[Axis, ...], grid: Floats, ax: Axes) -> None:
    """A line for each place on the second axis."""
    places = _places(model, axes[0], ax)
    form = "o:" if levels_of(axes[0], model.source.encoding) else "-"
    lines = [
        ax.plot(np.sort(places), one, form, color=c)[0]
        for one, c in zip(grid[places.argsort()].T, LINES, strict=False)
    ]
    legend = ax.legend(
        lines, _labels(model, axes[1]), title=_name(model, axes[1]), frameon=False,
        loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, borderaxespad=0,
        fontsize=SMALL - 1, title_fontsize=SMALL - 1,
    )  # fmt: skip
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)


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


def _draw(model: Fit, term: Term, sample: Sample | None, ax: Axes) -> None:
    table = term.table
    if table is not None and len(table.axes) == 2 and min(table.grid.shape) > FEW_LEVELS:
        return _map(model, table, sample, style.ready(ax))
    style.ready(ax).axhline(0, color=FAINT, linewidth=0.7)
    scale = model.distribution.words.scale.format(printable(model.source.response or "y", 20))
    ax.set_ylabel(f"adds to {scale}", color=MUTED, fontsize=SMALL, **LITERAL)
    if table is None or len(table.axes) == 1:
        return _single(model, term, sample, ax)
    if len(table.axes[0]) < len(table.axes[1]):
        return _by_level(model, table.axes[::-1], table.grid.T, ax)
    return _by_level(model, table.axes, table.grid, ax)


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
