"""A linear predictor as terms that can be read: one for each predictor, and one for each pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.additive.tables import Axis, Cells, Table, evaluated
from surefit.arrays import Floats
from surefit.design.encoding import Design


class Contributions(dict[str, Floats]):
    """Each term's share of each row's linear predictor, by the term's name.

    `pandas.DataFrame` takes it as it is, and `numpy.asarray` gives it as (n, terms).

    Attributes
    ----------
    base : float
        The mean linear predictor of the training rows. With the shares, and any offset, it sums to
        a row's own.
    """

    base: float
    n_rows: int

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.array([*self.values()], dtype).reshape(len(self), self.n_rows).T


@dataclass(frozen=True, eq=False)
class Term:
    """A table, or else the coefficients of one axis's columns, about their means."""

    name: str
    axes: tuple[Axis, ...]
    table: Table | None
    coef: Floats
    means: Floats

    def at(self, cells: Cells) -> Floats:
        """(n,) its share of some rows' linear predictor."""
        if self.table is not None:
            return next(evaluated([self.table], cells))
        return np.asarray((cells(self.axes[0].columns) - self.means) @ self.coef)


def levels_of(axis: Axis, design: Design | None) -> list[str]:
    """In the axis's order; none for a number."""
    if design is None or not (column := design.column_of(axis.columns[0])).levels:
        return []
    return [column.label(level or "") for level in (column.baseline, *column.parts)]


def name_of(axis: Axis, names: tuple[str, ...], design: Design | None) -> str:
    if design is not None and (column := design.column_of(axis.columns[0])).levels:
        return column.name
    return names[axis.columns[0]]


def terms_of(
    coef: Floats, means: Floats, tables: tuple[Table, ...], names: tuple[str, ...],
    design: Design | None,
) -> list[Term]:  # fmt: skip
    """Those in use: single predictors in their order, and then pairs."""
    groups = {j: one for one in (design.groups if design else ()) for j in one}
    axes = dict.fromkeys(Axis(groups.get(j, (j,))) for j in np.flatnonzero(coef).tolist())
    found: list[tuple[tuple[Axis, ...], Table | None]] = [((axis,), None) for axis in axes]
    found += [(table.axes, table) for table in tables]
    terms, taken = [], set[str]()
    for own, table in sorted(found, key=lambda one: (len(one[0]), one[0][0].columns)):
        name, columns = " * ".join(name_of(one, names, design) for one in own), [*own[0].columns]
        while name in taken:  # a column may be named as a pair is
            name += "'"
        taken.add(name)
        terms.append(Term(name, own, table, coef[columns], means[columns]))
    return terms
