"""A model's terms in words: how much each matters, and what shape it has."""

import numpy as np

from surefit.additive.tables import Table
from surefit.arrays import Floats
from surefit.report import answers, wording
from surefit.report.listings import LONGEST_NAME, Listing, Row
from surefit.report.wording import figure, number, percent, printable
from surefit.results.evidence import Evidence
from surefit.results.fit import Fit
from surefit.results.terms import Term, levels_of

# A curve is said to turn if it goes back by this share of its range, and to be straight if a
# line misses it by less than that share of its spread.
NOTICEABLE = 0.1
FAINT = 0.02  # of the largest term: smaller ones are counted, not listed


def importance(model: Fit, term: Term) -> float:
    """The standard deviation of its share of the linear predictor, over the training rows."""
    if term.table is not None:
        return term.table.size
    if len(term.coef) == 1:
        return float(abs(term.coef[0]) * model.scales[term.axes[0].columns])
    return float(np.sqrt(np.maximum(term.means @ term.coef**2 - (term.means @ term.coef) ** 2, 0)))


def ranked(model: Fit) -> list[Term]:
    return sorted(model.terms, key=lambda term: -importance(model, term))


def _turns(values: Floats) -> tuple[bool, list[int]]:
    """Whether a curve starts by rising, and the knots at which it noticeably turns."""
    least = NOTICEABLE * np.ptp(values)
    spans = np.maximum.accumulate(values) - np.minimum.accumulate(values)
    extreme = int(np.argmax(spans >= least))
    first = sign = np.sign(values[extreme] - values[0])
    turns = []
    for k in range(extreme + 1, len(values)):
        change = sign * (values[k] - values[extreme])
        if change < -least:
            turns.append(extreme)
            sign = -sign
        extreme = k if change > 0 or change < -least else extreme
    return bool(first > 0), turns


def _place(knot: float) -> str:
    """It may be a year, which has no comma."""
    return f"{knot:.0f}" if 1000 <= abs(knot) < 10_000 else number(knot, 3)


def _curve(table: Table) -> str:
    knots, values = np.array(table.axes[0].knots), table.values
    (rises, turns), places = _turns(values), (knots - knots[0]) / np.ptp(knots)
    first, second = ("rises", "falls") if rises else ("falls", "rises")
    if len(turns) == 1:
        return f"{first} until {_place(knots[turns[0]])}, then {second}"
    if turns:
        return f"{first} and {second}, turning {len(turns)} times"
    line = np.polyval(np.polyfit(places, values, 1), places)
    if np.std(values - line) < NOTICEABLE * np.std(values):
        return f"{first}, by about {number(abs(line[-1] - line[0]) / np.ptp(knots), 2)} per unit"
    half = knots[np.argmax(np.abs(values - values[0]) >= abs(values[-1] - values[0]) / 2)]
    return f"{first} in a curve, halfway by {_place(half)}"


def shape(model: Fit, term: Term) -> str:
    if len(term.axes) == 2:
        return "pair"
    if term.table is not None:
        return _curve(term.table)
    levels = [printable(one, 16) for one in levels_of(term.axes[0], model.source.encoding)]
    if not levels:
        return f"{number(term.coef[0], 3)} per unit"
    values = np.append(0, term.coef)
    high, low = levels[values.argmax()], levels[values.argmin()]
    return f"{high} is {number(np.ptp(values), 3)} above {low}"


def what_matters(model: Fit, most: int | None, level: float, evidence: Evidence | None) -> Listing:
    """The terms by importance; for a linear model, its coefficients with their evidence."""
    if model.is_linear:
        return answers.predictors_listing(model, most, level, evidence)
    terms = ranked(model)
    sizes = [importance(model, term) for term in terms]
    count = len(terms) if most is None else min(most, sum(one >= FAINT * sizes[0] for one in sizes))
    rows = [
        Row(
            (printable(one.name, LONGEST_NAME), figure(size)),
            shape(model, one),
            bar=size / sizes[0],
        )
        for one, size in zip(terms[:count], sizes, strict=False)
    ]
    scale = model.distribution.words.scale.format(printable(model.source.response or "y"))
    remark = (
        f"Importance is the standard deviation of what a term adds to {scale}, over the training "
        "rows."
    )
    if any(len(term.axes) == 2 for term in terms):
        remark += " A pair adds to the effects that its two predictors have alone."
    return Listing("Terms", ("Term", "Importance", ""), rows, len(terms) - count, [remark])


def _search_facts(model: Fit) -> list[tuple[str, str]]:
    """What a search for shapes found, or would find. Labels and values."""
    error = model.distribution.words.error
    if (shapes := model.shapes) is None:
        if (gain := model.figures.curves_gain) is None:
            return []
        advice = 'Ask for them with terms="curves" or "interactions" (in the command, --terms).'
        return [("Shapes", f"Curves would cut the {error} by about {percent(gain)}. {advice}")]
    names = "the linear fit", "curves", "curves and pairs"
    tried = ", ".join(
        f"{number(one)} for {name}" for name, one in zip(names, shapes.errors, strict=False)
    )
    facts = [("Compared", f"The held-out {error} was {tried}.")]
    if not any(shapes.weights):
        return [("Shapes", "None was clearly better than straight lines."), *facts]
    parts = [(weight, name) for weight, name in zip(shapes.weights, names, strict=False) if weight]
    mix = ", ".join(f"{percent(weight)} of {name}" for weight, name in parts)
    chosen = f"An average: {mix}." if len(parts) > 1 else f"{parts[0][1].capitalize()}."
    return [*facts, ("Chosen", chosen), ("df", f"{model.df:,.1f}")]


def choice_facts(model: Fit) -> list[tuple[str, str]]:
    return [*wording.choice_facts(model), *_search_facts(model)]
