"""The words that depend on a model's family."""

from typing import NamedTuple

from surefit.results.model import Model


class Words(NamedTuple):
    unpenalized: str  # the name of the fit with no penalty
    error: str  # what is minimized, for each row
    scale: str  # what a coefficient changes; {} is the response
    ratio: str  # the name of exp(coefficient), if it has one


WORDS = {
    "gaussian": Words("Least squares", "mean squared error", "{}", ""),
    "binomial": Words("Maximum likelihood", "mean deviance", "the log odds", "Odds ratio"),
    "poisson": Words("Maximum likelihood", "mean deviance", "log expected {}", "Rate ratio"),
    "cox": Words(
        "Maximum partial likelihood", "mean partial deviance", "the log hazard", "Hazard ratio"
    ),
}
MEASURE_NAMES = {"auc": "AUC", "error": "error rate", "concordance": "concordance"}


def measure_name(family: str, measure: str) -> str:
    return MEASURE_NAMES.get(measure) or WORDS[family].error


def description(model: Model) -> str:
    """The family, and what it made of the response."""
    source = model.source
    if model.family == "binomial":
        first, second = model.classes
        return f"binomial (logistic): the probability of {second!r} rather than {first!r}"
    if model.family == "poisson":
        return "Poisson, with a log link" + (" and an offset" if model.has_offset else "")
    if model.family != "cox":
        return "Gaussian"
    parts = [f"Cox proportional hazards, with {str(model.ties).title()}'s rule for ties"]
    if source.event is not None:
        parts.append(f"events from {source.event!r}")
    if count := len(source.stratum_labels):
        column = f" of {source.strata!r}" if source.strata else ""
        parts.append(f"{count:,} {'strata' if count > 1 else 'stratum'}{column}")
    return "; ".join(parts)
