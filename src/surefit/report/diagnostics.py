"""Plots of a model against its training rows."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.families import FAMILIES
from surefit.families.cox import PartialLikelihood
from surefit.objective.kinds import RowObjective, with_rows
from surefit.report import style
from surefit.report.style import BLUE, GREEN, INK, LITERAL, MUTED, ORANGE
from surefit.report.wording import printable
from surefit.results.fit import Fit, training_predictor

# More points than this add bytes and no information.
MOST_POINTS = 1500
GROUPS = 10


def _objective(model: Fit) -> RowObjective:
    return with_rows(model.training("This plot").objective, "This plot")


def _require_plot(model: Fit, kind: str) -> None:
    if kind not in model.distribution.plots:
        able = " or ".join(one.name for one in FAMILIES.values() if kind in one.plots)
        raise InputError(
            f"The {kind} plot is for a {able} model, and this one is {model.family}. Try "
            "'residuals'."
        )


def _fitted_and_residuals(model: Fit) -> tuple[Floats, Floats]:
    """For the rows of positive weight: the linear predictor, and deviance residuals scaled to a
    row of average weight."""
    rows, loss = _objective(model).rows, _objective(model).loss
    eta, counted = training_predictor(model, rows), rows.weights > 0
    score = replace(loss, has_intercept=False).evaluate(eta - rows.offset).score
    misses = np.sign(score) * np.sqrt(loss.deviances(eta).clip(0))
    return eta[counted], (misses * np.sqrt(rows.weights / model.mean_weight))[counted]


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


def _response(model: Fit, default: str) -> str:
    return printable(model.source.response or default, 40)


def residuals(model: Fit, ax: Axes | None) -> Axes:
    fitted, misses = _fitted_and_residuals(model)
    ax = style.ready(ax)
    ax.axhline(0, color=INK, linewidth=0.7)
    _scatter(ax, fitted, misses)
    if model.distribution.is_quadratic:
        ax.set_xlabel(f"fitted {_response(model, 'y')}", color=MUTED, **LITERAL)
    else:
        ax.set_xlabel("linear predictor", color=MUTED)
        ax.set_ylabel("deviance residual", color=MUTED)
    return ax


def quantiles(model: Fit, ax: Axes | None) -> Axes:
    """Residuals against normal quantiles: SURE assumes normal noise."""
    _require_plot(model, "quantiles")
    misses = np.sort(_fitted_and_residuals(model)[1])
    ax, normal = style.ready(ax), special.ndtri((np.arange(len(misses)) + 0.5) / len(misses))
    ends = normal[[0, -1]]
    ax.plot(ends, misses.mean() + misses.std() * ends, color=INK, linewidth=0.7)
    _scatter(ax, normal, misses)
    ax.set_xlabel("normal quantile", color=MUTED)
    return ax


def calibration(model: Fit, ax: Axes | None) -> Axes:
    """Observed against predicted means, in groups of rows with like predictions."""
    _require_plot(model, "calibration")
    rows = _objective(model).rows
    counted = rows.weights > 0
    means = model.distribution.link.mean(training_predictor(model, rows)[counted])
    # Equal predictions stay together: split by position, they would show the order of the rows.
    edges = np.quantile(means, np.arange(1, GROUPS) / GROUPS)
    groups = np.unique(np.searchsorted(edges, means), return_inverse=True)[1]
    weights = rows.weights[counted]
    predicted, observed = (
        np.bincount(groups, weights * one) / np.bincount(groups, weights)
        for one in (means, rows.y[counted])
    )
    ax, ends = style.ready(ax), [0, max(predicted.max(), observed.max())]
    ax.plot(ends, ends, color=INK, linewidth=0.7)
    ax.plot(predicted, observed, "o", ms=6, color=BLUE)
    mean = model.distribution.words.mean
    ax.set_xlabel(f"predicted {mean}", color=MUTED)
    share = f"share of {printable(repr(model.classes[1]), 30)}" if model.classes else f"mean {mean}"
    ax.set_ylabel(f"observed {share}", color=MUTED, **LITERAL)
    return ax


def survival(model: Fit, ax: Axes | None) -> Axes:
    """Predicted curves at three percentiles of the linear predictor, in the stratum with the
    most events."""
    _require_plot(model, "survival")
    rows, cox = _objective(model).rows, _objective(model).loss
    assert isinstance(cox, PartialLikelihood)
    stratum = int(np.bincount(cox.strata, rows.weights * rows.y).argmax())
    members, baseline = (cox.strata == stratum) & (rows.weights > 0), model.baselines[stratum]
    levels = np.percentile(training_predictor(model, rows)[members], [10, 50, 90])
    steps = baseline.times[:: len(baseline.times) // MOST_POINTS + 1]
    ax, times = style.ready(ax), np.concatenate([[0], steps, [cox.times[members].max()]])
    styles = ("low risk", GREEN), ("median", BLUE), ("high", ORANGE)
    for curve, (label, color) in zip(baseline.survival(levels, times), styles, strict=True):
        ax.step(times, curve, where="post", color=color, linewidth=1.6, label=label)
    labels = model.source.stratum_labels
    where = f", in stratum {printable(labels[stratum], 20)}" if labels else ""
    ax.set_xlabel(_response(model, "time") + where, color=MUTED, **LITERAL)
    ax.set_ylabel("predicted survival", color=MUTED)
    ax.set_ylim(0, 1.02)
    style.legend(ax)
    return ax
