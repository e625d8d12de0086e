"""From the text of a formula to a table to fit. formulaic only lists the terms."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.design.cells import numbers_of
from surefit.design.dataset import Dataset
from surefit.design.encoding import Block, Column
from surefit.design.expressions import Expression, Reader, applied
from surefit.design.formula import INVERSES, Formula, named_columns, number_behind
from surefit.design.learning import DROP, Rules, learn, survey
from surefit.design.roles import ROLES
from surefit.design.table import Table
from surefit.errors import InputError, needing, require_memory
from surefit.families import Gaussian
from surefit.options import DataOptions

EXAMPLE = "such as 'log(price) ~ bs(age, df=4) + rooms * city'"
# Products of sums grow exponentially. Listing this many takes a few seconds.
MOST_TERMS, MOST_DERIVED = 100_000, 20_000
GRID = 30  # points at which a spline is drawn


@dataclass(frozen=True, eq=False)
class Parsed:
    formula: Formula
    table: Table  # of the response, the predictors, and the columns that options name
    y: str | tuple[str, ...]
    data: DataOptions
    has_intercept: bool

    def described(self, dataset: Dataset) -> Dataset:
        """The dataset of `table`, whose source then knows the formula."""
        notes = [f"The formula is {self.formula.text}."]
        if self.formula.transform:
            notes.append(
                f"Effects and figures are for {self.y}. Predictions and their intervals undo the "
                f"{self.formula.transform}."
            )
        source = replace(
            dataset.source, formula=self.formula, notes=(*notes, *dataset.source.notes)
        )
        return replace(dataset, source=source)

    def groups_among(self, predictors: tuple[str, ...]) -> dict[str, list[str]]:
        known = set(predictors)
        return {
            term: [one for one in own if one in known] for term, own in self.formula.terms.items()
        }


@dataclass(frozen=True)
class Factor:
    """A column as it is, or else the text of an expression."""

    name: str
    is_column: bool
    is_declared: bool = False  # as a category


def _products(root: Any, columns: int) -> float:
    """At most how many terms formulaic forms for its tree, before it drops those that repeat."""
    nodes, sizes = [root], dict[int, float]()
    for node in nodes:  # a long sum is too deep for recursion
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        sign = node.operator.symbol if hasattr(node, "operator") else ""
        parts = [sizes[id(one)] for one in getattr(node, "args", ())]
        if sign in ("**", "^"):
            power = float(text) if (text := str(node.args[1])).isdecimal() else 1
            size = max(parts[0] ** min(power, 30), power)
        else:
            size = columns if sign == "." else max(sum(parts), 1)
            size += prod(parts) if sign in ("*", ":") else 0
        sizes[id(node)] = min(size, MOST_TERMS + 1)
    return sizes[id(root)]


def _with_intercept(text: str) -> str:
    from formulaic.parser.algos import tokenize

    for token in tokenize(text):
        if token.kind is token.Kind.OPERATOR and "~" in token.token:
            end = text.index("~", token.source_start) + 1
            return f"{text[:end]} 1 + {text[end:]}"
    return text


def _sides(text: Any, available: list[str]) -> tuple[Any, list[Any]]:
    """formulaic's factor for the response, and its terms for the predictors."""
    with needing("formula", "A formula"):
        import formulaic
    if not isinstance(text, str):
        raise InputError(f"formula is {text!r}. Give it as text, {EXAMPLE}.")
    try:
        # Where formulaic adds the intercept, it also evaluates the functions left of the "~".
        parser = formulaic.parser.DefaultFormulaParser(include_intercept=False)
        whole = _with_intercept(text)
        context = {
            "__formulaic_variables_available__": available, "__formulaic_variables_used_lhs__": [],
        }  # fmt: skip
        tree = parser.get_ast(whole, context=context)
        if _products(tree, len(available)) > MOST_TERMS:
            raise ValueError(f"its products come to over {MOST_TERMS:,} terms")
        parsed: Any = formulaic.Formula.from_spec(whole, parser=parser, context=context)
    except (
        formulaic.errors.FormulaicError,
        SyntaxError,
        ValueError,
        RecursionError,
        StopIteration,
    ) as error:
        why = str(error).split("\n")[0].rstrip(".") or "a power must be a positive whole number"
        raise InputError(f"The formula {text!r} cannot be read: {why}.") from None
    left, right = (getattr(parsed, side, None) for side in ("lhs", "rhs"))
    are_plain = all(isinstance(side, formulaic.SimpleFormula) for side in (left, right))
    if not (left and right and are_plain) or len(left) != 1 or len(left[0].factors) != 1:
        raise InputError(f"The formula {text!r} needs one response, a ~ and terms, {EXAMPLE}.")
    return left[0].factors[0], [term.factors for term in right]


def _factor(given: Any, table: Table) -> Factor:
    if given.eval_method.value == "lookup":
        return Factor(table.find(given.expr), True)
    reader = Reader(given.expr, table)
    if reader.called(reader.root) == "C":
        return Factor(reader.column(reader.arguments(reader.root, 1)[0]), True, True)
    return Factor(given.expr, False)


def _response(given: Any, table: Table) -> tuple[str | tuple[str, ...], dict[str, Expression]]:
    """Its name, or for Cox its two or three names; and its expression, if it is no column."""
    if (factor := _factor(given, table)).is_column:
        return factor.name, {}
    reader = Reader(factor.name, table)
    if reader.called(reader.root) == "Surv":
        count = 3 if len(getattr(reader.root, "args", ())) > 2 else 2
        return tuple(map(reader.column, reader.arguments(reader.root, count))), {}
    return factor.name, {factor.name: reader.expression(reader.root)}


def _categories(table: Table, names: list[str], data: DataOptions) -> dict[str, Column]:
    """Those of `names` that are categorical, with the levels that a fit would give them."""
    reference = {table.find(name): level for name, level in data.reference.items()}
    rules = Rules(str(data.missing), {*data.categorical}, data.date_order, reference)
    columns = learn(names, survey(table, names, Block.of(table, names), rules), rules)[0]
    return {one.name: one for one in columns if one.levels}


def _columns(
    factor: Factor, table: Table, categories: dict[str, Column], has_every_level: bool
) -> dict[str, Expression]:
    name = factor.name
    if not factor.is_column:
        basis = Reader(name, table).basis()
        return {f"{name}[{k + 1}]" if basis[1:] else name: one for k, one in enumerate(basis)}
    if (column := categories.get(name)) is None:
        return {name: Expression("column", column=name)}
    return {
        f"{name}[{column.label(level)}]": Expression("level", column=name, level=level)
        for level in column.levels
        if has_every_level or level != column.baseline
    }


def _derived(
    term: tuple[Factor, ...], terms: list[tuple[Factor, ...]], table: Table,
    categories: dict[str, Column],
) -> dict[str, Expression]:  # fmt: skip
    """As in R, a category loses its baseline if the term without it is in the formula too."""
    present = [{one.name for one in other} for other in terms]
    parts = [
        _columns(one, table, categories, {each.name for each in term} - {one.name} not in present)
        for one in term
    ]
    if prod(map(len, parts)) > MOST_DERIVED:
        raise InputError(
            f"The formula's term {':'.join(one.name for one in term)!r} has over "
            f"{MOST_DERIVED:,} columns. Use fewer levels or knots in it."
        )
    return {
        ":".join(name for name, _ in chosen): reduce(
            partial(applied, "*"), (one for _, one in chosen)
        )
        for chosen in product(*(part.items() for part in parts))
    }


def _grid(values: Floats) -> Floats:
    """Some of the values, evenly spread both in rank and in size."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= 2 * GRID:
        return distinct
    by_size = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], GRID))
    return np.asarray(distinct[np.union1d(by_size, np.arange(GRID) * len(distinct) // GRID)])


def parse(text: Any, X: Any, y: Any, data: DataOptions, folds: Any) -> Parsed:
    """`data` is `checked`."""
    if y is not None:
        raise InputError("The formula names the response. Leave out y, or in the command --target.")
    table = named_columns(X)
    given = [folds if role == "folds" else getattr(data, role) for role in ROLES]
    roles = [table.find(one) for one in given if isinstance(one, str)]
    spare = {*roles, *map(table.find, data.drop or ())}
    y, response = _response(_sides(text, [*table.names])[0], table)
    own = {part.column for one in response.values() for part in one.parts()}
    own |= set() if response else {y} if isinstance(y, str) else {*y}
    right = _sides(text, [name for name in table.names if name not in spare | own])[1]
    has_intercept = any([one.expr for one in term] == ["1"] for term in right)
    terms = [tuple(_factor(one, table) for one in term) for term in right[has_intercept:]]
    plain = [*dict.fromkeys(term[0].name for term in terms if len(term) == 1 and term[0].is_column)]
    if not terms:
        raise InputError(f"The formula {text!r} has no predictor. Give at least one.")
    for name in {*plain} & ({*roles} if response else {*roles, *own}):
        raise InputError(
            f"The formula has {name!r} as a predictor, and that column has another use. Leave it "
            "out, or copy the column."
        )
    declared = [one.name for term in terms for one in term if one.is_declared]
    declared += map(table.find, data.categorical or ())
    data = replace(
        data, missing=data.missing or DROP, categorical=declared, reference=data.reference or {}
    )
    crossed = [*{one.name: 0 for term in terms for one in term if one.is_column and term[1:]}]
    categories = _categories(table, crossed, data) if crossed else {}
    derived, groups = dict[str, Expression](), {name: [name] for name in plain}
    grids = {}
    for term in (one for one in terms if one[1:] or not one[0].is_column):
        derived |= (columns := _derived(term, terms, table, categories))
        groups[name := ":".join(one.name for one in term)] = [*columns]
        if len(columns) > 1 and (column := number_behind(columns.values())):
            grids[name] = _grid(numbers_of(table, table.find(column)))
    require_memory("The formula's columns", 24 * len(derived) * len(table), "Use fewer terms.")
    transform = next((one.function for one in response.values() if one.function in INVERSES), "")
    if transform and data.family and not data.family.is_quadratic:
        raise InputError(f"{y!r} is fitted by least squares. Leave out the family, or {transform}.")
    grids = {name: grid for name, grid in grids.items() if len(grid) > 1}
    formula = Formula(
        text, tuple(plain), derived, groups, tuple(categories.values()), transform, grids
    )
    reference = {table.find(name): level for name, level in data.reference.items()}
    reference |= {name: one.baseline for name, one in categories.items() if one.baseline}
    data = replace(
        data, family=Gaussian() if transform else data.family, drop=None,
        categorical=[name for name in declared if name in plain],
        reference={name: level for name, level in reference.items() if name in plain},
    )  # fmt: skip
    fitted = formula.on(table, [*roles, *([] if response else sorted(own))], **response)
    return Parsed(formula, fitted, y, data, has_intercept)
