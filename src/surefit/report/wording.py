"""A model's facts as phrases, shared by the summary, the report and the notebook display."""

import math
from typing import NamedTuple

import numpy as np

from surefit.design.table import counted
from surefit.families import Family
from surefit.results.fit import Fit
from surefit.results.tables import DISCOVERY_RATE
from surefit.selection.criteria import CRITERIA

RANKING = (
    "; higher is better. It judges only the order of the rows, so predicted probabilities may be "
    "too alike."
)
PARTIAL = "; not on the scale of the training deviance"


def printable(text: str, most: int | None = None) -> str:
    """With control characters spelled out, so that a name cannot act on a terminal or a page."""
    shown = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    return shown if most is None or len(shown) <= most else shown[: most - 3] + "..."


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
    places = max(1 - math.floor(math.log10(se)), 0)
    return f"{value:,.{places}f} \u00b1 {se:,.{places}f}"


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


def description(model: Fit) -> str:
    """The family, and what it made of the response."""
    source, family = model.source, model.distribution
    parts = [family.title]
    if model.classes:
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


def penalty_name(model: Fit) -> str:
    is_plain = model.penalty.is_zero
    return model.distribution.words.unpenalized if is_plain else str(model.penalty)


def headline(model: Fit) -> str:
    response = f" for {printable(model.source.response)}" if model.source.response else ""
    size = f"{np.count_nonzero(model.coef):,} of {counted(len(model.coef), 'predictor')}"
    return f"{penalty_name(model)}{response}: {size}, {counted(model.n_rows, 'row')}"


def choice(model: Fit) -> str:
    if model.criterion is None or model.curve is None:
        return model.reason or "Lambda was given, not chosen."
    among = f" among {len(model.comparison)} penalties" if len(model.comparison) > 1 else ""
    return f"By {criterion_title(model.criterion)} ({model.curve.method}){among}. {model.reason}"


def convexity(model: Fit) -> str:
    if not model.penalty.concavity:
        return "The objective is convex, so no other coefficients give it a lower value."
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


def _risk(model: Fit) -> str:
    figure = f"{number(model.risk)} (standard error {number(model.risk_se, 2)})"
    measure = measure_name(model.distribution, model.measure)
    if model.risk_criterion == "aic":
        return f"{figure}: {measure} plus 2 df / n; AIC on the scale of one row"
    if model.risk_criterion != "sure":
        where = "a new response" if model.distribution.is_quadratic else "rows held out"
        remark = (
            RANKING
            if model.distribution.measure(model.measure).is_agreement
            else PARTIAL * (not model.distribution.has_intercept)
        )
        return f"{figure}: {measure} on {where}, by {criterion_title(model.risk_criterion)}{remark}"
    below = "; an estimate below 0 means too small to measure" if model.risk < 0 else ""
    return f"{figure}: mean squared distance of the fit from the true mean, by SURE{below}"


def new_error(model: Fit) -> float:
    """The root mean squared error to expect on a new response of average weight."""
    noise = model.noise_variance / model.mean_weight if model.risk_criterion == "sure" else 0.0
    return math.sqrt(max(model.risk, 0) + noise)


def _explained(model: Fit) -> str:
    return percent(max(1 - model.training_error / model.null_error, 0) if model.null_error else 0)


def _spread(model: Fit) -> tuple[str, str]:
    if not model.distribution.is_quadratic:
        both = f"{number(model.training_error)}, against {number(model.null_error)}"
        return "Deviance", f"{both} with no predictors, for each training row"
    how = "as given" if model.noise_method == "given" else f"from {model.noise_method}"
    deviation = number(math.sqrt(model.noise_variance))
    return "Noise", f"variance {number(model.noise_variance)} (sd {deviation}), {how}"


def highlights(model: Fit) -> list[tuple[str, str]]:
    """Two figures of merit, each with its caption."""
    if model.distribution.is_quadratic:
        null, noise = math.sqrt(model.null_error), model.noise_variance / model.mean_weight
        caption = f"estimated RMS error, against {number(null, 3)} with no predictors"
        return [
            (number(new_error(model), 3), caption),
            (number(math.sqrt(noise), 3), "standard deviation of the noise"),
        ]
    how = measure_name(model.distribution, model.measure)
    how += f" by {criterion_title(model.risk_criterion)}"
    if model.risk_criterion == "aic":
        how = "deviance plus 2 df, for each row"
    return [
        (number(model.risk, 3), how),
        (_explained(model), "of the training deviance explained"),
    ]


def _chance(model: Fit) -> list[tuple[str, str]]:
    if model.mfdr is None or not model.coef.any():
        return []
    if not model.mfdr_is_trusted:
        meaning = "unknown: it passed 50% at a larger lambda, and cannot be measured beyond that"
    elif model.mfdr == 1:
        meaning = (
            "100%: at this lambda chance alone could select as many, so being selected is no "
            "evidence. Some may still be real."
        )
    else:
        meaning = f"{percent(model.mfdr)}: the share of the selection that chance could explain"
    return [("Marginal FDR", meaning)]


def strict_choice(model: Fit) -> str:
    """What the model's path offers at a marginal FDR of 10%; empty if that is not known."""
    if model.path is None or model.mfdr is None:
        return ""
    chance = model.path.mfdr()
    if chance.rate[0] > DISCOVERY_RATE:
        return ""
    index = chance.largest_under(DISCOVERY_RATE)
    size = counted(int(chance.selected[index]), "penalized predictor")
    lam = number(chance.lambdas[index], 3)
    return f"The largest model within {percent(DISCOVERY_RATE)} has {size}, at lambda {lam}."


def facts(model: Fit) -> list[tuple[str, str]]:
    """Labels and values."""
    spread = f", standard error {number(model.df_se, 2)}" if model.df_se else ""
    rows = [
        ("Family", description(model)),
        ("Penalty", penalty_name(model)),
        ("Lambda", number(model.lam)),
        ("Chosen", choice(model)),
        ("df", f"{model.df:,.1f} (by {model.df_method}{spread})"),
        (
            "Score" if model.distribution.measure(model.measure).is_agreement else "Estimated risk",
            _risk(model),
        ),
        _spread(model),
        *_chance(model),
        ("Convexity", convexity(model)),
    ]
    if model.stop_reason:
        rows.append(("Path", f"It ended early, by {model.stop_reason}."))
    if not model.converged:
        rows.append(
            ("Warning", f"The fit missed its tolerance; its certificate is {model.kkt:.1e}.")
        )
    return [(label, printable(value)) for label, value in rows]


class Term(NamedTuple):
    name: str
    coef: float
    effect: float  # of one standard deviation of the predictor

    @property
    def ratio(self) -> float:
        """Of odds, rates or hazards, for one unit of the predictor."""
        return math.exp(self.coef) if self.coef < 700 else math.inf


def selected(model: Fit) -> list[Term]:
    """The predictors in the model, largest effect first."""
    effects = model.coef * model.scales
    used = np.flatnonzero(model.coef)
    order = used[np.argsort(-np.abs(effects[used]), kind="stable")]
    return [Term(model.names[j], float(model.coef[j]), float(effects[j])) for j in order]
