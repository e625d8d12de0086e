"""Plots of a model against its training rows."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families import FAMILIES
from surefit.report import style
from surefit.report.style import BLUE, INK, LITERAL, MUTED
from surefit.report.wording import printable
from surefit.results import validation
from surefit.results.fit import Fit, training_predictor

# More points than this add bytes and no information.
MOST_POINTS = 1500


def require_plot(model: Fit, kind: str) -> None:
    if kind not in model.distribution.plots:
        able = " or ".join(one.name for one in FAMILIES.values() if kind in one.plots)
        raise InputError(
            f"The {kind} plot is for a {able} model, and this one is {model.family}. Try "
            "'residuals'."
        )


def _fitted_and_residuals(model: Fit) -> tuple[Floats, Floats]:
    """For the rows of positive weight: the linear predictor, and deviance residuals scaled to a
    row of average weight."""
    misses = validation.residuals(model, "deviance")
    counted = ~np.isnan(misses)
    rows = model.assessed("This plot").rows("This plot").rows
    return training_predictor(model, rows)[counted], misses[counted]


def _scatter(ax: Axes, across: Floats, misses: Floats) -> None:
    """Of many points, an even sample and the largest residuals."""
    shown: Indices = np.arange(len(misses))
    label = None
    if len(misses) > MOST_POINTS:
        order = np.argsort(np.abs(misses))
        sample = np.linspace(0, len(order) - 1, MOST_POINTS).astype(np.intp)
        shown = np.union1d(order[sample], order[-50:])
        label = f"a sample of {len(misses):,} rows, with the 50 largest residuals"
    ax.plot(across[shown], misses[shown], "o", ms=3.5, mew=0, color=BLUE, alpha=0.55, label=label)
    ax.set_ylabel("residual", color=MUTED)
    style.legend(ax)


def response_name(model: Fit, default: str) -> str:
    return printable(model.source.response or default, 40)


def residuals(model: Fit, ax: Axes | None) -> Axes:
    fitted, misses = _fitted_and_residuals(model)
    ax = style.ready(ax)
    ax.axhline(0, color=INK, linewidth=0.7)
    _scatter(ax, fitted, misses)
    if model.distribution.is_quadratic:
        ax.set_xlabel(f"fitted {response_name(model, 'y')}", color=MUTED, **LITERAL)
    else:
        ax.set_xlabel("linear predictor", color=MUTED)
        ax.set_ylabel("deviance residual", color=MUTED)
    return ax


def quantiles(model: Fit, ax: Axes | None) -> Axes:
    """Residuals against normal quantiles."""
    require_plot(model, "quantiles")
    misses = np.sort(_fitted_and_residuals(model)[1])
    ax, normal = style.ready(ax), special.ndtri((np.arange(len(misses)) + 0.5) / len(misses))
    ends = normal[[0, -1]]
    ax.plot(ends, misses.mean() + misses.std() * ends, color=INK, linewidth=0.7)
    _scatter(ax, normal, misses)
    ax.set_xlabel("normal quantile", color=MUTED)
    return ax
