"""A linear predictor as terms that can be read: one for each predictor, and one for each pair."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefit.additive.tables import Axis, Cells, Table, evaluated
from surefit.arrays import Floats
from surefit.design.dataset import Source
from surefit.design.encoding import Design
from surefit.design.formula import number_behind
from surefit.objective.base import Objective


class Contributions(dict[str, Floats]):
    """Each term's share of each row's linear predictor, by the term's name.

    `pandas.DataFrame` takes it as it is, and `numpy.asarray` gives it as (n, terms). With K
    classes or responses each share is (n, K), and the array is (n, terms, K).

    Attributes
    ----------
    base : float, or ndarray of shape (K,)
        The mean linear predictor of the training rows. With the shares, and any offset, it sums to
        a row's own.
    """

    base: Any
    n_rows: int

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        shape = len(self), self.n_rows, *np.shape(self.base)
        return np.array([*self.values()], dtype).reshape(shape).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Term:
    """A table, or else the coefficients of one axis's columns, about their means. Those are a
    number, the levels of a category, or the columns that a formula makes for one term."""

    name: str
    axes: tuple[Axis, ...]
    table: Table | None
    coef: Floats
    means: Floats

    def output(self, k: int) -> "Term":
        """Its part in one of several classes or responses."""
        table = self.table and replace(self.table, values=self.table.values[k])
        return replace(self, table=table, coef=self.coef[k])

    def at(self, cells: Cells) -> Floats:
        """(n,) or (n, K): its share of some rows' linear predictor."""
        if self.table is not None:
            return next(evaluated([self.table], cells)).T
        return np.asarray((cells(self.axes[0].columns) - self.means) @ self.coef.T)


def levels_of(axis: Axis, design: Design | None) -> list[str]:
    """In the axis's order; none for a number."""
    if design is None or not (column := design.column_of(axis.columns[0])).levels:
        return []
    return [column.label(level or "") for level in (column.baseline, *column.parts)]


def name_of(axis: Axis, names: tuple[str, ...], design: Design | None) -> str:
    if design is not None and (column := design.column_of(axis.columns[0])).levels:
        return column.name
    return names[axis.columns[0]]


def derived_terms(source: Source) -> dict[str, tuple[int, ...]]:
    """The encoded columns of each term for which a formula makes several, such as a spline."""
    formula, design, found = source.formula, source.encoding, dict[str, tuple[int, ...]]()
    if formula is None or design is None:
        return found
    owners = {name: term for term, names in formula.terms.items() for name in names}
    for j in range(len(design.names)):
        if (name := design.column_of(j).name) in formula.derived and name in owners:
            found[owners[name]] = (*found.get(owners[name], ()), j)
    return {term: own for term, own in found.items() if len(own) > 1 < len(formula.terms[term])}


def term_sizes(objective: Objective, coef: Floats, source: Source) -> dict[str, float]:
    """The standard deviation of each of the `derived_terms`, which no column's own can tell."""
    found = {}
    for name, own in derived_terms(source).items():
        columns = np.array(own)
        multiplier = objective.multiplier[columns]
        scaled = coef[..., columns] / np.where(multiplier, multiplier, np.inf)
        found[name] = float(np.sqrt(abs(np.vdot(scaled @ objective.gram_of(columns), scaled))))
    return found


def as_curve(term: Term, source: Source) -> tuple[str, Table] | None:
    """A formula's term that is a function of one number: the name of that, and the function."""
    formula, design = source.formula, source.encoding
    if formula is None or design is None or term.name not in formula.grids:
        return None
    grid, known, axis = formula.grids[term.name], formula.on_grid(term.name), term.axes[0]
    cells = [known.get(design.names[j], 0 * grid) for j in axis.columns]
    values = term.at(lambda _: np.transpose(cells)).T
    return number_behind(formula.expressions(term.name)), Table(
        (Axis(axis.columns[:1], tuple(grid)),), values
    )


def terms_of(
    coef: Floats, means: Floats, tables: tuple[Table, ...], names: tuple[str, ...], source: Source
) -> list[Term]:
    """Those in use: single predictors in their order, and then pairs."""
    design = source.encoding
    derived = {Axis(columns): name for name, columns in derived_terms(source).items()}
    wholes = [*(design.groups if design else ()), *(axis.columns for axis in derived)]
    groups = {j: one for one in wholes for j in one}
    used = np.flatnonzero(np.atleast_2d(coef).any(axis=0)).tolist()
    axes = dict.fromkeys(Axis(groups.get(j, (j,))) for j in used)
    found: list[tuple[tuple[Axis, ...], Table | None]] = [((axis,), None) for axis in axes]
    found += [(table.axes, table) for table in tables]
    terms, taken = [], set[str]()
    for own, table in sorted(found, key=lambda one: (len(one[0]), one[0][0].columns)):
        name = " * ".join(derived.get(one) or name_of(one, names, design) for one in own)
        columns = [*own[0].columns]
        while name in taken:  # a column may be named as a pair is
            name += "'"
        taken.add(name)
        terms.append(Term(name, own, table, coef[..., columns], means[columns]))
    return terms
