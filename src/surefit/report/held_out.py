"""Plots of predictions for rows that were held out, and of proportional hazards."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from surefit.arrays import Floats
from surefit.errors import InputError
from surefit.inference.hazards import drift
from surefit.performance.estimates import Calibration, calibration_of, groups_of
from surefit.performance.held_out import HeldOut
from surefit.report import style
from surefit.report.diagnostics import require_plot, response_name
from surefit.report.style import BLUE, GREEN, INK, LITERAL, MUTED, ORANGE
from surefit.report.wording import printable
from surefit.results.fit import Fit

Z = float(special.ndtri(0.975))
POINTS = 400  # along a curve: more add bytes and no information
PERIODS, EVENTS_PER_PERIOD = 8, 12
RISK_GROUPS = {
    1: [("all rows", BLUE)],
    2: [("low risk", GREEN), ("high", ORANGE)],
    3: [("low risk", GREEN), ("middle", BLUE), ("high", ORANGE)],
}


def _held_out(model: Fit, kind: str) -> HeldOut:
    require_plot(model, kind)
    return model.assessed("This plot").held_out


def draw_calibration(found: Calibration, mean: str, ax: Axes | None) -> Axes:
    """`mean` is the name of what is predicted."""
    ax, both = style.ready(ax), np.concatenate([found.predicted, found.observed])
    ax.plot(*2 * [[both.min(), both.max()]], color=INK, linewidth=0.7)
    ax.vlines(found.predicted, found.lower, found.upper, color=BLUE, linewidth=1.2)
    ax.plot(found.predicted, found.observed, "o", ms=5, color=BLUE)
    ax.locator_params(nbins=6)
    ax.set_xlabel(f"predicted {mean}", color=MUTED, **LITERAL)
    ax.set_ylabel("observed", color=MUTED)
    return ax


def calibration(model: Fit, ax: Axes | None) -> Axes:
    """Observed against predicted means, in groups of rows with like predictions."""
    found, mean = calibration_of(_held_out(model, "calibration")), model.distribution.words.mean
    of = repr(model.classes[1]) if model.classes else response_name(model, "y")
    of = "each class" if model.outputs else of
    return draw_calibration(found, f"{mean} of {printable(of, 30)}", ax)


def roc(model: Fit, ax: Axes | None) -> Axes:
    """The mean of the folds' curves, whose area is the stated AUC."""
    held, grid = _held_out(model, "roc"), np.linspace(0, 1, POINTS)
    curves, sizes = [], []
    for fold in held.folds:
        y, weights = held.whole.y[fold.rows], held.whole.shares[fold.rows] * fold.counts
        steps = np.unique(-fold.eta, return_inverse=True)[1] + 1
        found, false = (np.cumsum(np.bincount(steps, weights * one)) for one in (y, 1 - y))
        if found[-1] and false[-1]:
            curves.append(np.interp(grid, false / false[-1], found / found[-1]))
            sizes.append(weights.sum())
    if not curves:
        raise InputError("No fold holds both classes, so there is no ROC curve.")
    ax, mean = style.ready(ax), np.average(curves, axis=0, weights=sizes)
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.7)
    if (df := len(curves) - 1) > 1:
        margin = special.stdtrit(df, 0.975) * np.std(curves, axis=0) / np.sqrt(df)
        style.band(ax, grid, (mean - margin).clip(0), (mean + margin).clip(max=1), BLUE)
    ax.plot(np.append(0, grid), np.append(0, mean), color=BLUE, linewidth=1.8)
    ax.set_xlabel("false positive rate", color=MUTED)
    ax.set_ylabel("true positive rate", color=MUTED)
    return ax


def kaplan_meier(
    times: Floats, events: Floats, weights: Floats, shares: Floats, entries: Floats | None = None
) -> Floats:
    """(4, distinct times + 1): time, survival, and Greenwood's 95% band on the log-log scale.

    `shares` is the weight of one observation of each row, which is at risk after its entry.
    """
    distinct, steps = np.unique(times, return_inverse=True)
    died, at_risk, squares = (
        np.bincount(steps, one) for one in (weights * events, weights, weights * shares)
    )
    if entries is not None:
        before = np.searchsorted(distinct, entries, side="right")
        at_risk -= np.bincount(before, weights, len(distinct) + 1)[1:]
        squares -= np.bincount(before, weights * shares, len(distinct) + 1)[1:]
    at_risk, squares = (np.cumsum(one[::-1])[::-1] for one in (at_risk, squares))
    lasting = (1 - died / at_risk).clip(1e-12)
    logs = np.cumsum(np.log(lasting))
    se = np.sqrt(np.cumsum((1 - lasting) / lasting * squares / at_risk**2))
    stretch = np.exp(np.minimum(Z * se / np.maximum(-logs, 1e-300), 30))
    curves = np.exp(logs * np.array([1 + 0 * se, stretch, 1 / stretch]))
    curves[1:, lasting <= 1e-12] = 0
    return np.column_stack([[0, 1, 1, 1], np.vstack([distinct, curves])])


def survival(model: Fit, ax: Axes | None) -> Axes:
    """Observed survival in thirds of the held-out risk."""
    held = _held_out(model, "survival")
    pooled = held.pooled()
    loss: Any = held.loss(pooled)
    ax, groups = style.ready(ax), groups_of(pooled.eta, pooled.counts, 3)
    for group, (label, color) in enumerate(RISK_GROUPS[groups.max() + 1]):
        own = groups == group
        shares = loss.weights[own] / pooled.counts[own]
        entries = None if loss.entries is None else loss.entries[own]
        found = kaplan_meier(loss.times[own], loss.y[own], loss.weights[own], shares, entries)
        shown = np.unique(np.linspace(0, found.shape[1] - 1, POINTS).round().astype(int))
        times, curve, lower, upper = found[:, shown]
        style.band(ax, times, lower, upper, color, step="post")
        ax.step(times, curve, where="post", color=color, linewidth=1.6, label=label)
    ax.set_xlabel(response_name(model, "time"), color=MUTED, **LITERAL)
    ax.set_ylabel("observed survival", color=MUTED)
    ax.set_ylim(0, 1.02)
    style.legend(ax)
    return ax


def hazards(model: Fit, ax: Axes | None) -> Axes:
    """The effect that drifts most, in periods with equal numbers of events."""
    require_plot(model, "hazards")
    own = model.assessed("This plot")
    if not own.drifts:
        raise InputError("The model has no predictor whose effect could change over time.")
    objective, j = own.rows("This plot"), min(own.drifts, key=own.drifts.__getitem__)
    loss: Any = objective.loss
    died = np.flatnonzero(loss.weights * loss.y)
    counts, marks, times = loss.counts[died], loss.weights[died], loss.times[died]
    residuals = (
        drift(objective, own.predictor("This plot"), np.array([j])).residuals[0, died] / marks
    )
    variance = np.cov(residuals, aweights=marks, bias=True).clip(1e-300)
    scaled = own.effects[j] + residuals / variance * np.sqrt(objective.diagonal[j])
    periods = groups_of(times, counts, int(np.clip(counts.sum() // EVENTS_PER_PERIOD, 2, PERIODS)))
    totals = np.bincount(periods, marks)
    middles, effects = (np.bincount(periods, marks * one) / totals for one in (times, scaled))
    squares = marks**2 / counts * (scaled - effects[periods]) ** 2
    margins = Z * np.sqrt(np.bincount(periods, squares)) / totals
    ax = style.ready(ax)
    ax.axhline(0, color=INK, linewidth=0.7)
    ax.axhline(totals @ effects / totals.sum(), color=ORANGE, linewidth=1.2, label="overall")
    ax.vlines(middles, effects - margins, effects + margins, color=BLUE, linewidth=1.2)
    ax.plot(middles, effects, "o", ms=5, color=BLUE, label="by period")
    ax.set_xlabel(response_name(model, "time"), color=MUTED, **LITERAL)
    ax.set_ylabel(f"{printable(model.names[j], 16)}: log ratio per sd", color=MUTED, **LITERAL)
    style.legend(ax)
    return ax
