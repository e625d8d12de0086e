"""A model's terms in words: how much each matters, and what shape it has."""

import numpy as np

from surefit.additive.tables import Table
from surefit.arrays import Floats
from surefit.report import answers, wording
from surefit.report.listings import LONGEST_NAME, Listing, Row
from surefit.report.wording import figure, number, percent, printable
from surefit.results.evidence import Evidence
from surefit.results.fit import Fit
from surefit.results.terms import Term, as_curve, levels_of

# A curve is said to turn if it goes back by this share of its range, and to be straight if a
# line misses it by less than that share of its spread.
NOTICEABLE = 0.1
INDENT = "\u00a0" * 2  # a page keeps these spaces
FAINT = 0.02  # of the largest term: smaller ones are counted, not listed


def importance(model: Fit, term: Term) -> float:
    """The standard deviation of its share of the linear predictor, over the training rows."""
    if term.table is not None:
        return term.table.size
    if len(term.means) == 1:
        return float(np.linalg.norm(term.coef) * model.scales[term.axes[0].columns])
    if term.name in model.term_sizes:
        return model.term_sizes[term.name]
    variances = term.coef**2 @ term.means - (term.coef @ term.means) ** 2
    return float(np.sqrt(max(np.sum(variances), 0)))


def leading_outputs(model: Fit, term: Term) -> list[int]:
    """The classes or responses, from the one that a term moves most."""
    table = term.table
    spreads = (
        table.values.std(axis=1)
        if table
        else np.linalg.norm(term.coef * model.scales[[*term.axes[0].columns]], axis=1)
    )
    return [int(k) for k in np.argsort(-spreads, kind="stable")]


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
    if not np.ptp(values):
        return "level"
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
    if term.coef.ndim > 1:
        k = leading_outputs(model, term)[0]
        return f"{printable(model.outputs[k], 16)}: {shape(model, term.output(k))}"
    if len(term.axes) == 2:
        return "pair"
    if term.table is not None:
        return _curve(term.table)
    if curve := as_curve(term, model.source):
        return _curve(curve[1])
    if term.name in model.term_sizes:
        return f"{len(term.means)} columns"
    levels = [printable(one, 16) for one in levels_of(term.axes[0], model.source.encoding)]
    if not levels:
        return f"{number(term.coef[0], 3)} per unit"
    values = np.append(0, term.coef)
    high, low = levels[values.argmax()], levels[values.argmin()]
    return f"{high} is {number(np.ptp(values), 3)} above {low}"


def _is_readable(model: Fit, term: Term) -> bool:
    """Whether its columns mean something singly, as levels do and a spline's do not."""
    formula = model.source.formula
    assert formula is not None
    parts = (part for one in formula.expressions(term.name) for part in one.parts())
    return term.name not in formula.grids and all(part.function != "spline" for part in parts)


def _by_formula_term(model: Fit, whole: Listing, most: int | None) -> Listing:
    """From a row for every column in use, one for each term. Levels are listed under their term."""
    order = wording.selected(model)
    rows = dict(zip(answers.listing_order(model), whole.rows[-len(order) :], strict=True))
    terms = sorted(ranked(model), key=lambda term: not {*term.axes[0].columns} & {*model.forced})
    sizes, shown = [importance(model, term) for term in terms], whole.rows[: -len(order)]
    blanks, room = ("",) * (not model.outputs), np.inf if most is None else most - len(terms)
    for term, size in zip(terms[:most], sizes, strict=False):
        own = [(model.names[j], rows[j]) for j in term.axes[0].columns if j in rows]
        if len(term.means) == 1:
            shown.append(own[0][1]._replace(bar=np.sign(own[0][1].bar) * size / max(sizes)))
            continue
        has_levels = _is_readable(model, term) and len(own) <= room
        cells = printable(term.name, LONGEST_NAME), *blanks, figure(size)
        note = f"{len(own)} columns:" if has_levels else shape(model, term)
        shown.append(Row(cells, note, bar=size / max(sizes)))
        room -= len(own) * has_levels
        for name, row in own * has_levels:
            label = INDENT + printable(name.removeprefix(term.name), LONGEST_NAME - len(INDENT))
            shown.append(row._replace(cells=(label, *row.cells[1:]), bar=0.0))
    remark = (
        "For a term of several columns, the figure is the standard deviation of its whole effect."
    )
    return whole._replace(
        rows=shown, left_out=len(terms[len(terms[:most]) :]), remarks=[*whole.remarks, remark]
    )


def what_matters(model: Fit, most: int | None, level: float, evidence: Evidence | None) -> Listing:
    """The terms by importance; for a linear model, its coefficients with their evidence."""
    if model.is_linear and model.source.formula and any(len(one.means) > 1 for one in model.terms):
        return _by_formula_term(
            model, answers.predictors_listing(model, None, level, evidence), most
        )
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
    if model.outputs:
        kind = "class" if model.classes else "response"
        remark += f" The figure is the norm of {len(model.outputs)} such."
        remark += f" The shape is for the {kind} that the term moves most."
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
    if any(shapes.weights[2:]) and all(len(table.axes) == 1 for table in model.tables):
        chosen += " On all the rows, no pair was distinct enough to keep."
    return [*facts, ("Chosen", chosen), ("df", f"{model.df:,.1f}")]


def choice_facts(model: Fit) -> list[tuple[str, str]]:
    return [*wording.choice_facts(model), *_search_facts(model)]
