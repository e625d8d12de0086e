"""Plots. Each draws on the Matplotlib axes it is given, or on new ones, and returns them."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from surefit.arrays import Floats
from surefit.checks import as_count
from surefit.errors import InputError, unknown
from surefit.families import Family
from surefit.report import diagnostics, effects, held_out, style
from surefit.report.extras import quick_inference
from surefit.report.style import BLUE, FAINT, GREEN, INK, LITERAL, MUTED, ORANGE, SMALL
from surefit.report.wording import criterion_title, measure_name, printable
from surefit.results.fit import Fit
from surefit.results.path import SolvedPath
from surefit.results.tables import DISCOVERY_RATE, Intervals
from surefit.selection.criteria import CRITERIA
from surefit.selection.curves import Curve

# More lines than these add bytes and no information.
MOST_LINES = 200
LONGEST_NAME = 20


def _marker(lambdas: Floats) -> str:
    return "o" if len(lambdas) < 3 else ""


def _name_lines(ax: Axes, names: list[str], ends: Floats) -> None:
    low, high = ax.get_ylim()
    heights = (ends - low) / (high - low)
    places = style.spread_out(heights, 0.055)
    for name, height, place, color in zip(names, heights, places, style.LINES, strict=False):
        ax.annotate(
            printable(name, LONGEST_NAME),
            (1, height),
            (1.035, place),
            xycoords="axes fraction",
            color=color,
            fontsize=SMALL,
            va="center",
            annotation_clip=False,
            arrowprops={"arrowstyle": "-", "color": color, "lw": 0.5, "relpos": (0, 0.5)},
            **LITERAL,
        )


def _shade_nonconvex(ax: Axes, path: SolvedPath) -> None:
    first = path.convexity().first_nonconvex if path.penalty.concavity else None
    if first is not None:
        span = path.lambdas[first], path.lambdas[-1]
        ax.axvspan(*span, color=style.SHADE, zorder=0, label="nonconvex region")


def _effects(path: SolvedPath, model: Fit | None) -> tuple[list[str], Floats, Floats]:
    """Names, (L, m) effects along the path, and their sizes in the model. With groups or several
    outputs, each is the norm of the effects that are selected together."""
    p, used = path.objective.p, np.unique(path.sparse_coef.indices)
    effects = path.sparse_coef[:, used].toarray() * path.scales[used % p]
    own = np.zeros(len(used)) if model is None else np.abs(model.coef * model.scales).ravel()[used]
    if not path.objective.has_blocks:
        return [path.names[j] for j in used], effects, own
    labels = np.array(path.source.groups or path.names)[used % p]
    names, owners = np.unique(labels, return_inverse=True)
    norms = np.sqrt([np.bincount(owners, one**2) for one in (own, *effects)])
    return names.tolist(), norms[1:], norms[0]


def coefficients(path: SolvedPath, model: Fit | None, ax: Axes | None) -> Axes:
    """Effects of one standard deviation. The largest, in the model if there is one, are named."""
    ax, lambdas = style.ready(ax, right=0.78), path.lambdas
    used, effects, in_model = _effects(path, model)
    order = np.lexsort([-np.abs(effects).mean(axis=0), -in_model])
    count = min(len(style.LINES), np.count_nonzero(in_model) or len(used))
    named, others = order[:count], order[count : count + MOST_LINES]
    if len(others):
        share = f"{len(others)} of " if len(used) - count > len(others) else ""
        lines = [np.column_stack([lambdas, effects[:, j]]) for j in others]
        label = f"{share}{len(used) - count:,} more"
        ax.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.7, label=label))
    for j, color in zip(named, style.LINES, strict=False):
        ax.plot(lambdas, effects[:, j], color=color, linewidth=1.6, marker=_marker(lambdas))
    ax.axhline(0, color=MUTED, linewidth=0.6)
    _shade_nonconvex(ax, path)
    style.lambda_axis(ax, lambdas, None if model is None else model.lam)
    if count:
        _name_lines(ax, [used[j] for j in named], effects[-1, named])
    what = "norm of the effects" if path.objective.has_blocks else "effect"
    ax.set_ylabel(f"{what} of one standard deviation", color=MUTED)
    style.legend(ax)
    return ax


def _band(ax: Axes, lambdas: Floats, values: Floats, se: Floats | None, label: str) -> None:
    if se is not None:
        style.band(ax, lambdas, values - se, values + se, BLUE)
    ax.plot(lambdas, values, color=BLUE, linewidth=2, label=label, marker=_marker(lambdas))


def risk(
    curve: Curve, family: Family, total_weight: float, chosen: float | None, ax: Axes | None
) -> Axes:
    """The criterion within one standard error. SURE is split into its fit and df terms."""
    ax, lambdas, name = style.ready(ax), curve.lambdas, criterion_title(curve.criterion)
    _band(ax, lambdas, curve.values, curve.se, name)
    if (
        curve.criterion == "sure"
        and family.is_quadratic
        and curve.df is not None
        and curve.noise_variance is not None
    ):
        complexity = 2 * curve.noise_variance * curve.df / total_weight
        ax.plot(lambdas, curve.values - complexity, color=GREEN, linewidth=1.2, label="fit term")
        ax.plot(lambdas, complexity, color=ORANGE, linewidth=1.2, label="df term")
        ax.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
        name = "estimated risk"
    elif (
        curve.criterion in CRITERIA
        and CRITERIA[curve.criterion].is_error
        and curve.training_error is not None
    ):
        # What held-out rows add to a partial deviance is not on the scale of its mean.
        if curve.measure == "deviance" and family.has_intercept:
            ax.plot(lambdas, curve.training_error, color=GREEN, lw=1.2, label="training error")
        name = measure_name(family, curve.measure)
    style.lambda_axis(ax, lambdas, chosen)
    ax.set_ylabel(name, color=MUTED)
    style.legend(ax)
    return ax


def degrees_of_freedom(
    path: SolvedPath, curve: Curve, chosen: float | None, ax: Axes | None
) -> Axes:
    """The curve's df beside the count of nonzero coefficients, the intercept among them."""
    ax = style.ready(ax)
    assert curve.df is not None
    _band(ax, curve.lambdas, curve.df, curve.df_se, f"df, by {curve.method}")
    counts = path.solution.sizes * path.objective.contrasts.shape[1] + path.objective.intercept_df
    if not path.penalty.selects:  # ridge keeps every column; that line would flatten the other
        ax.set_ylim(0, 1.05 * max(curve.df.max(), 1))
    else:
        ax.step(path.lambdas, counts, where="mid", color=ORANGE, lw=1.2, label="nonzero count")
    style.lambda_axis(ax, path.lambdas, chosen)
    ax.set_ylabel("degrees of freedom", color=MUTED)
    style.legend(ax)
    return ax


def comparison(model: Fit, ax: Axes | None) -> Axes:
    """Each penalty at its best lambda, within one standard error of its gap to the best."""
    if not model.comparison or model.criterion is None:
        raise InputError("This model's lambda was given, so no penalties were compared. Use `fit`.")
    ax, rows = style.ready(ax, left=0.32), model.comparison
    best, better = (
        (max, "higher")
        if model.distribution.measure(model.measure).is_agreement
        else (min, "lower")
    )
    ax.axvline(best(row.score for row in rows), color=FAINT, linewidth=0.8, zorder=0)
    for height, row in enumerate(rows):
        ax.axhline(height, color=FAINT, linewidth=0.4, zorder=0)
        color, label = (BLUE, "chosen") if row.chosen else (MUTED, None)
        ax.errorbar(row.score, height, xerr=row.se or None, fmt="o", color=color, label=label)
    ax.set_yticks(
        range(len(rows)), ["no predictors" if row.is_empty else str(row.penalty) for row in rows]
    )
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=4)
    name = model.distribution.measure(model.measure).title or criterion_title(model.criterion)
    ax.set_xlabel(f"{name} ({better} is better)", color=MUTED)
    style.legend(ax)
    return ax


def draw_intervals(table: Intervals, ax: Axes | None, most: int = 20) -> Axes:
    """At most `most` predictors, as effects of one standard deviation."""
    shown = table.plotted(as_count("most", most, 1))
    if not len(shown):
        raise InputError("No predictor in this table has an interval. Its `notes` say why.")
    ax, heights = style.ready(ax, left=0.24), np.arange(len(shown))
    estimate, center, lower, upper = (
        values[shown] * table.scales[shown]
        for values in (table.estimate, table.debiased, table.lower, table.upper)
    )
    found = table.q_value[shown] <= DISCOVERY_RATE
    ax.axvline(0, color=INK, linewidth=0.7)
    for rows, color, sign in (found, BLUE, "\u2264"), (~found, MUTED, ">"):
        if rows.any():
            ax.hlines(heights[rows], lower[rows], upper[rows], color=color, linewidth=1.6)
            label = f"q {sign} {DISCOVERY_RATE:g}"
            ax.plot(center[rows], heights[rows], "o", ms=5, color=color, label=label)
    ax.plot(estimate, heights, "|", ms=9, mew=1.8, color=ORANGE, label="model's estimate")
    ax.set_yticks(heights, [printable(table.names[j], LONGEST_NAME) for j in shown], **LITERAL)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.grid(axis="y", color=FAINT, linewidth=0.3)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=6)
    part = f" ({len(shown)} of {table.n_predictors:,})" if len(shown) < table.n_predictors else ""
    ax.set_xlabel(f"effect of one sd, {100 * table.level:.10g}% interval{part}", color=MUTED)
    style.legend(ax)
    return ax


def false_discoveries(path: SolvedPath, chosen: float | None, ax: Axes | None) -> Axes:
    """How many predictors are selected, and how many chance alone would select."""
    ax, chance = style.ready(ax), path.mfdr()
    lambdas, marker = chance.lambdas, _marker(chance.lambdas)
    false = np.where(list(map(chance.is_trusted, range(len(path)))), chance.expected_false, np.nan)
    ax.step(
        lambdas, chance.selected, where="mid", color=BLUE, lw=2.5, marker=marker, label="selected"
    )
    ax.step(lambdas, false, where="mid", color=ORANGE, lw=1.2, marker=marker, label="by chance")
    style.lambda_axis(ax, lambdas, chosen)
    ax.locator_params(axis="y", integer=True)
    ax.set_ylabel("predictors", color=MUTED)
    style.legend(ax)
    return ax


def _path_of(model: Fit) -> SolvedPath:
    return model.training("This plot")


def _df_curve(path: SolvedPath, noise_variance: float | None = None) -> Curve:
    """A criterion that rests on df, and needs no folds."""
    return (
        path.risk("sure", noise_variance)
        if path.objective.family.is_quadratic
        else path.risk("aic")
    )


def _curve_of(model: Fit, with_df: bool = False) -> Curve:
    """The curve that the model was chosen on, or else its path's SURE or AIC."""
    if model.curve is not None and not (with_df and model.curve.df is None):
        return model.curve
    return _df_curve(_path_of(model), model.noise_variance)


MODEL_PLOTS: dict[str, Callable[[Fit, Axes | None], Axes]] = {
    "coefficients": lambda model, ax: coefficients(_path_of(model), model, ax),
    "risk": lambda model, ax: risk(
        _curve_of(model), model.distribution, model.n_rows * model.mean_weight, model.lam, ax
    ),
    "df": lambda model, ax: degrees_of_freedom(
        _path_of(model), _curve_of(model, True), model.lam, ax
    ),
    "effects": effects.effects,
    "comparison": comparison,
    "intervals": lambda model, ax: draw_intervals(quick_inference(model), ax),
    "mfdr": lambda model, ax: false_discoveries(_path_of(model), model.lam, ax),
    "residuals": diagnostics.residuals,
    "quantiles": diagnostics.quantiles,
    "calibration": held_out.calibration,
    "roc": held_out.roc,
    "survival": held_out.survival,
    "hazards": held_out.hazards,
}
PATH_PLOTS: dict[str, Callable[[SolvedPath, Axes | None], Axes]] = {
    "coefficients": lambda path, ax: coefficients(path, None, ax),
    "risk": lambda path, ax: risk(
        path.risk(), path.objective.family, path.objective.n * path.objective.mean_weight, None, ax
    ),
    "df": lambda path, ax: degrees_of_freedom(path, _df_curve(path), None, ax),
    "mfdr": lambda path, ax: false_discoveries(path, None, ax),
}


def plot_model(model: Fit, kind: str, ax: Axes | None) -> Axes:
    if kind not in MODEL_PLOTS:
        raise unknown("plot", kind, MODEL_PLOTS)
    return MODEL_PLOTS[kind](model, ax)


def plot_path(path: SolvedPath, kind: str, ax: Axes | None) -> Axes:
    if kind not in PATH_PLOTS:
        raise unknown("plot", kind, PATH_PLOTS)
    return PATH_PLOTS[kind](path, ax)
