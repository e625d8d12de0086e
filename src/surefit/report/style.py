"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from surefit.arrays import Floats
from surefit.report.wording import number

INK, MUTED, FAINT, SHADE = "#1c2430", "#5d6877", "#c3cad4", "#f6efe2"
BLUE, ORANGE, GREEN = "#1f5fa8", "#c8571b", "#1b8062"
# Dark enough to read as text on white.
LINES = (BLUE, ORANGE, GREEN, "#8c4aa8", "#b0304e", "#0f8299", "#8a6d00", "#4d4dbf", "#7a4b32", INK)
# Users' names are not mathematics, whatever dollar signs they hold.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL = 9


def ready(ax: Axes | None, right: float = 0.96, left: float = 0.14) -> Axes:
    """`ax` or a new one, with a light frame."""
    if ax is None:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(figsize=(7.5, 4.5))
        figure.subplots_adjust(left=left, right=right, bottom=0.13, top=0.9)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(which="both", color=FAINT, labelcolor=MUTED, labelsize=SMALL)
    return ax


def lambda_axis(ax: Axes, lambdas: Floats, chosen: float | None) -> None:
    """Lambda falls to the right, so that models grow as one reads."""
    shown = lambdas if chosen is None else np.append(lambdas, chosen)
    positive = shown[shown > 0]
    if len(positive) == len(shown):
        ax.set_xscale("log")
        decades = np.log10(positive.max() / positive.min())
        ticks = LogLocator(subs=(1, 2, 5)) if decades < 2.5 else LogLocator(numticks=6)
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_minor_locator(LogLocator(subs=(1,)))
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 3)))
    ax.xaxis.set_minor_formatter(NullFormatter())
    if shown.max() > shown.min():
        ax.set_xlim(shown.max(), shown.min())
    ax.set_xlabel("lambda", color=MUTED)
    if chosen is not None:
        ax.axvline(chosen, color=INK, linewidth=1, linestyle=(0, (4, 3)), label="chosen")


def band(ax: Axes, across: Floats, lower: Floats, upper: Floats, color: str, **how: Any) -> None:
    ax.fill_between(across, lower, upper, color=color, alpha=0.14, linewidth=0, **how)


def legend(ax: Axes) -> None:
    """Above the axes, where it hides nothing."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1.01),
            ncols=4,
            frameon=False,
            fontsize=SMALL,
            labelcolor=MUTED,
            borderaxespad=0,
            borderpad=0,
            handlelength=1.5,
            handletextpad=0.5,
            columnspacing=1.2,
        )


def spread_out(heights: Floats, gap: float) -> Floats:
    """Heights within 0 to 1, near the given ones and in their order, at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    order, steps = np.argsort(heights), gap * np.arange(len(heights))
    lowered = isotonic_regression(heights[order] - steps).x
    placed = np.empty(len(heights))
    placed[order] = np.clip(lowered, 0, 1 - steps[-1]) + steps
    return placed
