"""A model's facts as phrases, shared by the summary, the report and the notebook display."""

import math

import numpy as np

from surefit.design.table import counted, listed
from surefit.families import Family
from surefit.results.fit import Fit, largest_outputs
from surefit.selection.criteria import CRITERIA

UNEVEN = 2  # times as large an error in some rows as in others is worth a line
DRIFT_LEVEL = 0.05


def printable(text: str, most: int | None = None) -> str:
    """With control characters spelled out, so that a name cannot act on a terminal or a page."""
    shown = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    if most is None or len(shown) <= most:
        return shown
    end = shown[-(most // 2) :] if shown.endswith("]") else ""  # the level tells such names apart
    return f"{shown[: most - 3 - len(end)]}...{end}"


def number(value: float, digits: int = 4) -> str:
    """To so many significant digits, but with every digit of a moderately large whole part."""
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def figure(value: float) -> str:
    """For a column of numbers: four significant digits, even if the last are zeros."""
    return number(value) if abs(value) >= 999.95 or not value else f"{value:#.4g}"


def with_error(value: float, se: float) -> str:
    """Both to the second significant digit of the standard error."""
    if not 1e-5 < se < 1e9:
        return number(value, 2) + (f" \u00b1 {number(se, 2)}" if se > 0 else "")
    return f"{rounded(value, se)} \u00b1 {rounded(se, se)}"


def rounded(value: float, margin: float) -> str:
    """To the second significant digit of a margin of error, or to four of its own."""
    if not 1e-5 < margin < 1e9:
        return number(value)
    places = max(1 - math.floor(math.log10(margin)), 0)
    return f"{round(value, places) + 0.0:,.{places}f}"


def between(lower: float, upper: float) -> str:
    """Empty if the interval is not known."""
    ends = (rounded(end, (upper - lower) / 2) for end in (lower, upper))
    return "" if np.isnan(lower) else " to ".join(ends)


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def criterion_title(name: str) -> str:
    """Its name in prose. One from outside surefit is known only by the name that it gave."""
    return (
        CRITERIA[name].title
        if name in CRITERIA
        else {"mfdr": "marginal FDR"}.get(name, name.upper())
    )


def measure_name(family: Family, measure: str) -> str:
    return family.measure(measure).title or family.words.error


def score(model: Fit) -> tuple[str, bool, float]:
    """The name of what the model was chosen by, whether higher is better, and its lambda."""
    measure, name = (
        model.distribution.measure(model.measure),
        criterion_title(model.criterion or ""),
    )
    return f"{measure.title} in {name}" if measure.title else name, measure.is_agreement, model.lam


def description(model: Fit) -> str:
    """The family, and what it made of the response."""
    source, family = model.source, model.distribution
    parts = [family.title]
    if model.outputs:
        parts[0] += f": {listed(map(repr, model.source.responses or model.classes))}"
    elif model.classes:
        first, second = model.classes
        parts[0] += f": the probability of {second!r} rather than {first!r}"
    elif model.has_offset and family.has_intercept and not family.is_quadratic:
        parts[0] += " and an offset"
    if source.event is not None:
        parts.append(f"events from {source.event!r}")
    if count := len(source.stratum_labels):
        column = f" of {source.strata!r}" if source.strata else ""
        parts.append(f"{count:,} {'strata' if count > 1 else 'stratum'}{column}")
    return "; ".join(parts)


def _groups(model: Fit) -> str:
    """Which are in the model, if any has more than one predictor."""
    groups = model.source.groups
    if len(set(groups)) == len(groups):
        return ""
    kept = list(dict.fromkeys(groups[j] for j in selected(model)))
    return f"{len(kept):,} of {len(set(groups)):,} are in the model" + (
        f": {listed(kept)}." if kept else "."
    )


def penalty_name(model: Fit) -> str:
    if not model.is_linear:
        has_pairs = any(len(table.axes) == 2 for table in model.tables)
        return "Curves and pairs" if has_pairs else "Curves" if model.tables else "Straight lines"
    is_plain = model.penalty.is_zero
    name = str(model.penalty) + " on groups" * bool(_groups(model))
    return model.distribution.words.unpenalized if is_plain else name


def term_counts(model: Fit) -> list[str]:
    pairs = sum(len(term.axes) == 2 for term in model.terms)
    return [counted(len(model.terms) - pairs, "predictor"), *[counted(pairs, "pair")] * bool(pairs)]


def size(model: Fit) -> str:
    """Of the model, and of its data."""
    used, p = int(model.is_selected.sum()), len(model.names)
    share = f"{used:,} of " if used < p or (model.penalty.selects and model.lam) else ""
    terms = [share + counted(p, "predictor")] if model.is_linear else term_counts(model)
    parts = [*terms, counted(model.n_rows, "row")]
    if (total := model.distribution.words.total) and model.y_total is not None:
        parts.append(counted(round(model.y_total), total))
    return ", ".join(parts)


def headline(model: Fit) -> str:
    name, start = model.source.response, model.source.start
    response = f" for {printable(f'({start}, {name}]' if start else name)}" if name else ""
    return f"{penalty_name(model)}{response}: {size(model)}"


def choice(model: Fit) -> str:
    if model.criterion is None or model.curve is None:
        return model.reason or "Lambda was given, not chosen."
    count = sum(not one.is_empty for one in model.comparison)
    among = f" among {count} penalties" if count > 1 else ""
    how = f"{criterion_title(model.criterion)} ({model.curve.method})"
    return f"By {how}{among}. {model.reason}".strip()


def convexity(model: Fit) -> str:
    if model.is_convex:
        return (
            "The objective is convex at this gamma and lambda, so no other coefficients give it a "
            "lower value."
        )
    remedy = (
        f"A gamma above {number(model.gamma_threshold, 3)} would make it convex."
        if math.isfinite(model.gamma_threshold)
        else "No gamma is known to make it convex for these predictors."
    )
    if model.is_locally_convex:
        return (
            "The objective is not convex, but it is locally convex here, in the selected "
            f"predictors. Another set of predictors may still give a lower value. {remedy}"
        )
    return (
        "The objective is not convex, not even locally around this fit: a small change in the "
        f"data may change which predictors are selected. {remedy}"
    )


def cautions(model: Fit) -> list[str]:
    missed = f"The fit missed its tolerance; its certificate is {model.kkt:.1e}."
    return [printable(one) for one in (*model.cautions, *[missed] * (not model.converged))]


def _dispersion(model: Fit) -> str:
    if np.isnan(dispersion := model.dispersion) or model.distribution.is_robust:
        return ""
    if not model.distribution.least_dispersion:
        return number(dispersion, 3)
    if dispersion < 1.05:
        return "1: the response varies no more than the family implies."
    return f"{dispersion:,.1f}: the variance is that many times what the family implies."


def _unevenness(model: Fit) -> str:
    spread = model.figures.spread
    if not (model.distribution.is_quadratic and spread and model.performance.interleaved is None):
        return ""
    if spread.scales[-1] <= UNEVEN * spread.scales[0]:
        return ""
    return (
        f"Uneven: errors are about {number(spread.scales[-1] / spread.scales[0], 2)} times as "
        "large for some kinds of row as for others. Prediction intervals follow that."
    )


def drifting(model: Fit) -> list[int]:
    """The predictors whose hazards are not proportional, allowing for how many were tested."""
    tests = model.figures.drifts
    return [j for j in sorted(tests, key=tests.__getitem__) if tests[j] * len(tests) < DRIFT_LEVEL]


def _hazards(model: Fit) -> str:
    if not (names := [model.names[j] for j in drifting(model)]):
        return ""
    return (
        f"Not proportional for {listed(names)}: the effect changes over time, so the ratio is an "
        "average over these rows' follow-up."
    )


def _applying(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(label, printable(value)) for label, value in rows if value]


def data_facts(model: Fit) -> list[tuple[str, str]]:
    """Labels and values."""
    notes = [("" if i else "Notes", note) for i, note in enumerate(model.source.notes)]
    found = [
        ("Dispersion", _dispersion(model)),
        ("Noise", _unevenness(model)),
        ("Hazards", _hazards(model)),
    ]
    return _applying([("Family", description(model)), *found, *notes])


def choice_facts(model: Fit) -> list[tuple[str, str]]:
    """The same."""
    if not model.is_linear:
        return []
    is_penalized, forced = not model.penalty.is_zero, [model.names[j] for j in model.forced]
    spread = f" (standard error {number(model.df_se, 2)})" if model.df_se >= 0.05 else ""
    share = model.source.lasso_share * is_penalized
    variance = f"{number(model.noise_variance)}, as given" * (model.noise_method == "given")
    return _applying(
        [
            ("Penalty", str(model.penalty) if is_penalized else "None"),
            ("Lambda", number(model.lam) * is_penalized),
            ("Groups", _groups(model) * is_penalized),
            ("Within groups", f"A share {share:g} of the penalty is a lasso." * bool(share)),
            ("Forced in", listed(forced) if forced else ""),
            ("Chosen", choice(model) * is_penalized),
            ("df", f"{model.df:,.1f}{spread}"),
            ("Noise variance", variance),
            ("Convexity", convexity(model) if model.penalty.concavity else ""),
            ("Path", model.stop_reason and f"It ended early, by {model.stop_reason}."),
        ]
    )


def selected(model: Fit) -> list[int]:
    """The predictors in the model, largest effect first."""
    used = np.flatnonzero(model.is_selected)
    order = np.argsort(-np.abs(largest_outputs(model.coef) * model.scales)[used], kind="stable")
    return [int(j) for j in used[order]]
