"""Solutions along a path, on the standardized scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from surefit.arrays import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Solution:
    """L solutions, whose coefficients are zero outside `columns`."""

    lambdas: Floats  # (L,)
    columns: Indices  # (m,)
    coef: Floats  # (L, m); with K outputs (L, K, m), and `levels` is (L, K)
    violations: Floats  # (L,) the largest distance from a gradient to its subdifferential
    errors: Floats  # (L,) the mean loss: RSS / n, or the deviance / n
    df: Floats  # (L,) without the intercept, where solving gave it for nothing; else NaN
    levels: Floats  # (L,) the intercept, for the centred columns
    stop: str = ""  # why the path could not go on, if it could not
    # By lambda, the columns that separate the data, and that a weak prior keeps finite.
    separating: dict[float, Indices] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, points: slice | Indices | Flags) -> "Solution":
        return Solution(
            self.lambdas[points],
            self.columns,
            self.coef[points],
            self.violations[points],
            self.errors[points],
            self.df[points],
            self.levels[points],
            self.stop,
            self.separating,
        )

    def at(self, lambdas: Floats) -> "Solution":
        """The same solutions, with the same certificates, as those of other lambdas."""
        shares = np.divide(lambdas, self.lambdas, out=np.ones(len(self)), where=self.lambdas > 0)
        return replace(self, lambdas=lambdas, violations=self.violations * shares)

    @property
    def active(self) -> Flags:
        """(L, m) whether each column has a coefficient, for any output."""
        return np.asarray(self.coef.any(axis=1) if self.coef.ndim == 3 else self.coef != 0)

    @property
    def sizes(self) -> Indices:
        return np.asarray(self.active.sum(axis=1))


def joined(parts: Sequence[Solution]) -> Solution:
    """One after another, over the columns that any of them uses, in rising order."""
    stop = max(part.stop for part in parts)
    parts = [part for part in parts if len(part)] or parts[:1]
    used = [part.coef.any(axis=tuple(range(part.coef.ndim - 1))) for part in parts]
    if len(parts) == 1 and (part := parts[0]).stop == stop:
        order = np.flatnonzero(used[0])
        order = order[part.columns[order].argsort()]
        figures = part.violations, part.errors, part.df, part.levels, stop, part.separating
        return Solution(part.lambdas, part.columns[order], part.coef.take(order, -1), *figures)
    named = [part.columns[mask] for part, mask in zip(parts, used, strict=True)]
    columns = np.unique(np.concatenate(named))
    coef = np.zeros((sum(map(len, parts)), *parts[0].coef.shape[1:-1], len(columns)))
    start = 0
    for part, mask, names in zip(parts, used, named, strict=True):
        coef[start : start + len(part), ..., np.searchsorted(columns, names)] = part.coef[..., mask]
        start += len(part)
    lambdas, violations, errors, df, levels = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("lambdas", "violations", "errors", "df", "levels")
    )
    separating = {lam: found for part in parts for lam, found in part.separating.items()}
    return Solution(lambdas, columns, coef, violations, errors, df, levels, stop, separating)
