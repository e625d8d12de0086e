"""What a reader asks of a model: how well it predicts, which predictors matter, how it was chosen.

Each answer is a `Listing`, shared by the summary, the report and notebooks.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from surefit.arrays import Floats
from surefit.families import Family
from surefit.inference.table import DEBIASED, t_table
from surefit.performance.estimates import LEVEL, Performance
from surefit.report import wording
from surefit.report.listings import LONGEST_NAME, Listing, Row, method_phrase, probability
from surefit.report.wording import between, figure, number, printable, rounded
from surefit.results.evidence import Evidence
from surefit.results.fit import Fit
from surefit.results.tables import DISCOVERY_RATE
from surefit.results.validation import Validated
from surefit.selection.comparison import Candidate

# A ratio for one unit is all but 1 if the sd is above this, and astronomical if it is far below.
LARGEST_SD, LARGEST_LOG_RATIO = 30, 10
# An interval for one sd that spans so many of the response's comes from rounding in a column that
# is a sum of others.
WIDEST = 1000
MOST_LEVELS = 5  # of one column, in a listing that is cut short
MOST_OUTPUTS, LONGEST_OUTPUT = 6, 12  # columns of coefficients, and letters in their headings


def _first_title(found: Performance, family: Family) -> str:
    return next(one.title for one in family.figures if one.name in found)


def performance_listing(found: Performance, family: Family, is_empty: bool = False) -> Listing:
    """`is_empty` says that the model is itself the one with no predictors."""
    title = "On new rows" if found.interleaved is None else "On later rows"
    if not found:
        return Listing(title, (), [], 0, [found.method])
    rows = []
    for one in (one for one in family.figures if one.name in found):
        lower, upper = found.intervals.get(one.name, (np.nan, np.nan))
        own, null = (
            rounded(values[one.name], (upper - lower) / 2) for values in (found, found.null)
        )
        shown = between(lower, upper)
        rows.append(Row((one.title, own, shown, "" if is_empty else null)))
    header = "Measure", "Estimate", f"{LEVEL:.0%} interval", "No predictors"
    remark = f"From {found.method}."
    if found.beats_null is False and not is_empty:
        remark = f"It is not clearly better than no predictors. {remark}"
    if found.interleaved is not None:
        among = f"{_first_title(found, family)} is {number(found.interleaved, 3)}"
        remark += f" For new rows that lie among these, and not after them: {among}."
    if found.later is not None:
        after = f"{_first_title(found, family)} is {number(found.later, 3)}"
        remark += f" For rows that come after these, and not among them: {after}."
    return Listing(title, header, rows, 0, [remark]).trimmed()


def validation_listing(found: Validated) -> Listing:
    shown, slope = (
        performance_listing(found.performance, found.distribution),
        found.calibration.slope,
    )
    if np.isfinite(slope) and found.performance.beats_null:
        shown.remarks.append(
            f"The calibration slope is {slope:.2f}. Below 1 the predictions are too extreme, and "
            "above 1 too alike."
        )
    return shown._replace(title="Validation")


def _ratios(logs: Floats) -> tuple[str, str]:
    """A ratio and its interval, from their three logarithms, with digits enough to tell them apart
    or, if there is no interval, to tell the ratio from 1."""
    center, lower, upper = values = np.exp(logs.clip(-700, 700))
    step = min(abs(center - 1), center) if np.isnan(lower) else min(upper - lower, lower)
    if upper > 5 * lower or np.abs(logs[~np.isnan(logs)]).max(initial=0) > np.log(100):
        center, lower, upper = (number(one, 3) for one in values)
    else:
        center, lower, upper = (rounded(one, min(step, 0.99)) for one in values)
    return "" if np.isnan(logs[0]) else center, "" if np.isnan(logs[1]) else f"{lower} to {upper}"


def _evidence(model: Fit, found: Evidence | None, level: float) -> Floats:
    """(5, p) the effect without shrinkage, the ends of its interval, and its two q-values."""
    known = np.full((5, len(model.coef)), np.nan)
    if found is None:
        return known
    df = np.where(np.isnan(found.df), np.inf, found.df)
    _, _, lower, upper, *_ = t_table(found.debiased, found.se, df, level)
    known[:, list(found.columns)] = found.debiased, lower, upper, found.q_value, found.q_alone
    unit = np.sqrt(model.null_error) if model.distribution.is_quadratic else 1.0
    known[:4, (known[2] - known[1]) * model.scales > WIDEST * unit] = np.nan
    is_masked = (known[4] <= DISCOVERY_RATE) & ~(known[3] <= DISCOVERY_RATE)
    is_only = len(model.coef) == 1 and not np.isnan(known[3, 0])  # no other can stand in for it
    if found.method and (is_only or not is_masked.any()):
        known[4] = np.nan  # it would add nothing
    return known


def _meanings(model: Fit, has_intervals: bool, has_per_sd: bool) -> str:
    words, is_shrunk = model.distribution.words, model.lam > 0
    response = printable(model.source.response or "the response", LONGEST_NAME)
    text = (
        f"Per sd is the change in {words.scale.replace('{}', response)} for one standard deviation."
    )
    if words.ratio:
        unless = ", or for one sd where marked" * has_per_sd
        text += f" The {words.ratio.lower()} is for one unit{unless}."
    if is_shrunk and has_intervals:
        others = "ratios and their intervals" if words.ratio else "unshrunk effects and intervals"
        text += f" Coefficients are for prediction; the {others} are for judging an effect."
    return text


def _tally(q_values: Floats) -> str:
    count, known = int(np.sum(q_values <= DISCOVERY_RATE)), int(np.sum(~np.isnan(q_values)))
    return f"at most {DISCOVERY_RATE:g} for {f'{count:,}' if count else 'none'} of {known:,}"


def _verdict(found: Evidence, known: Floats, shown: list[int]) -> str:
    """`known` is from `_evidence`."""
    (given, alone), parts = known[3:], []
    if found.method:
        parts.append(f"Intervals are {method_phrase(found.method, found.robust, found.units)}.")
    if not np.isnan(given).all():
        parts.append(f"q is the false discovery rate, given all other predictors: {_tally(given)}.")
    if not np.isnan(alone).all():
        rate = "the same" if len(parts) > 1 else "the false discovery rate"
        parts.append(f"q alone is {rate} for a predictor taken by itself: {_tally(alone)}.")
        if len(parts) > 2:
            parts.append("Where only that is small, other predictors can stand in for it.")
    if found.method and np.isnan(given[shown]).any():
        is_partial = found.method == DEBIASED and np.sum(~np.isnan(given)) < len(found.columns)
        parts.append(
            "For the predictors without an interval, see `inference`."
            if is_partial
            else "One without an interval is a combination of others, or separates the data."
        )
    return printable(" ".join([*parts, found.refusal]).strip())


def _rival(model: Fit) -> list[str]:
    rival, found = model.figures.rival, model.performance
    if rival is None or not found or rival.size >= model.is_selected.sum():
        return []
    title = _first_title(found, model.distribution)
    return [
        f"{model.penalty} does not select predictors. The best model that does, {rival.penalty} at "
        f"lambda {number(rival.lam, 3)}, keeps {rival.size:,}. {title} on new rows is then "
        f"{number(rival.value, 3)}, against {number(next(iter(found.values())), 3)}."
    ]


def _effect_cells(model: Fit, j: int, figures: Floats) -> tuple[str, str]:
    """An effect and its interval, on the scale of ratios if the family has one."""
    if not model.distribution.words.ratio:
        center, lower, upper = figures
        return "" if np.isnan(center) or not model.lam else figure(center), between(lower, upper)
    scale, is_many = model.scales[j], np.count_nonzero(model.coef) > model.n_rows
    if is_many or scale > LARGEST_SD or (abs(figures[0]) > LARGEST_LOG_RATIO and scale < 0.1):
        ratio, interval = _ratios(figures * scale)
        return ratio and f"{ratio} per sd", interval
    return _ratios(figures)


def listing_order(model: Fit) -> list[int]:
    """The predictors that were forced in, then the others by size of effect."""
    order = wording.selected(model)
    if model.outputs:
        sizes = np.linalg.norm(model.coef, axis=0) * model.scales
        order.sort(key=lambda j: -sizes[j])
    return sorted(order, key=lambda j: j not in model.forced)


def _shortened(model: Fit, order: list[int], most: int | None) -> list[int]:
    """Where not all can be shown, one column's many levels do not crowd out the other columns."""
    if most is None or len(order) <= most or (design := model.source.encoding) is None:
        return order[:most]
    seen, shown = Counter[str](), []
    for j in order:
        seen[name := design.column_of(j).name] += 1
        shown += [j] * (seen[name] <= MOST_LEVELS or j in model.forced)
        if len(shown) == most:
            break
    return shown


def _outputs_listing(model: Fit, most: int | None) -> Listing:
    """A column of coefficients for each class or response, as far as they fit."""
    order, outputs = listing_order(model), model.outputs[:MOST_OUTPUTS]
    sizes, count = np.linalg.norm(model.coef, axis=0) * model.scales, len(outputs)
    rows = [Row(("(intercept)", "", *map(figure, model.intercept[:count])))]
    for j in order[:most]:
        cells = printable(model.names[j], LONGEST_NAME), figure(sizes[j])
        rows.append(Row((*cells, *map(figure, model.coef[:count, j])), bar=sizes[j] / sizes.max()))
    remarks = [
        f"A coefficient is the change in {model.distribution.words.scale} for one unit. Size is "
        "the norm of a predictor's coefficients, for one standard deviation."
        if order
        else "No predictor is selected."
    ]
    if count < len(model.outputs):
        remarks.append(f"These are {count} of {len(model.outputs):,} columns; `coef` has all.")
    header = "Predictor", "Size", *(printable(one, LONGEST_OUTPUT) for one in outputs)
    left_out = len(order) + 1 - len(rows)
    return Listing("Predictors", header, rows, left_out, remarks + _rival(model)).trimmed()


def predictors_listing(
    model: Fit, most: int | None, level: float, found: Evidence | None
) -> Listing:
    """The intercept, then the predictors in `listing_order`."""
    if model.outputs:
        return _outputs_listing(model, most)
    ratio, order = model.distribution.words.ratio, listing_order(model)
    effects, known = model.coef * model.scales, _evidence(model, found, level)
    shown = _shortened(model, order, most)
    has_intervals, largest = not np.isnan(known[0]).all(), np.abs(effects).max() or 1.0
    if ratio and not has_intervals:
        known[0] = model.coef
    first = Row(("(intercept)", figure(model.intercept), *[""] * 5))
    rows = [first] * model.distribution.has_intercept
    for j in shown:
        name, q_value = printable(model.names[j], LONGEST_NAME), known[3, j]
        cells = figure(model.coef[j]), figure(effects[j]), *_effect_cells(model, j, known[:3, j])
        is_found, bar = q_value <= DISCOVERY_RATE, effects[j] / largest
        rows.append(Row((name, *cells, *map(probability, known[3:, j])), "", is_found, bar))
    header = (
        "Predictor", "Coefficient", "Per sd", ratio or "Unshrunk", f"{100 * level:.10g}% interval",
        "q", "q alone",
    )  # fmt: skip
    remarks = ["No predictor is selected."]
    if len(order):
        has_per_sd = any(row.cells[3].endswith("sd") for row in rows)
        remarks = [_meanings(model, has_intervals, has_per_sd)]
        remarks += [_verdict(found, known, shown)] if found else []
    return Listing(
        "Predictors", header, rows, len(order) - len(shown), remarks + _rival(model)
    ).trimmed()


def comparison_listing(
    candidates: Sequence[Candidate], score: str, is_agreement: bool, lam: float
) -> Listing:
    """`score` is the name of the criterion, and `lam` the model's lambda."""
    best = (max if is_agreement else min)((one.score for one in candidates), default=0.0)
    rows = []
    for one in candidates:
        name = ("No predictors", "") if one.is_empty else (str(one.penalty), number(one.lam, 3))
        gap = "best" if one.score == best else wording.with_error(abs(one.score - best), one.se)
        rows.append(Row((*name, figure(one.score), gap, "chosen" * one.chosen), "", one.chosen))
    remark = (
        f"Each penalty at its best lambda, by {score}; {'higher' if is_agreement else 'lower'} is "
        "better. The scores served to choose, so they do not measure performance."
    )
    if any(one.chosen and not one.is_empty and one.lam != lam for one in candidates):
        remark += f" The winner was then tuned by itself, which gave lambda {number(lam, 3)}."
    header = "Penalty", "Lambda", "Score", "Gap to best", ""
    return Listing(
        "Penalties compared", header, rows, 0, [remark] if rows else ["None: lambda was given."]
    )
