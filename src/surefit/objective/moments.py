"""All that least squares needs to know of some rows: their count, means and covariances."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.checks import LARGEST, require_finite, require_in_range
from surefit.linalg.matrix import Matrix
from surefit.objective.rows import Rows


@dataclass(frozen=True, eq=False)
class SampleMoments:
    """Weighted moments of the p predictors and, last, the K responses less their offset.

    A mean is kept as `origin + means`, so that an origin of 1e9 costs merged means no digits.
    """

    count: int  # observations of positive weight
    weight: float  # their total
    origin: Floats  # (p + K,)
    means: Floats  # (p + K,)
    covariance: Floats  # (p + K, p + K), with divisor `weight`
    n_outputs: int = 1  # K

    @property
    def p(self) -> int:
        return len(self.means) - self.n_outputs

    @classmethod
    def of(cls, rows: Rows) -> "SampleMoments":
        matrix = rows.matrix.weighted(rows.weights)
        y = rows.y - rows.offset
        y_origin = y[matrix.root_weights.argmax()]
        with np.errstate(over="ignore", invalid="ignore"):
            origin, moments = matrix.second_moments(matrix.root_weights * (y - y_origin))
        require_usable(matrix, origin, moments.diagonal()[:-2])
        means = moments[-1, :-1].copy()
        covariance = np.outer(means, -means)
        covariance += moments[:-1, :-1]
        return cls(
            rows.n, float(rows.weights.sum()), np.append(origin, y_origin), means, covariance
        )

    @classmethod
    def of_several(cls, rows: Rows, responses: Floats) -> "SampleMoments":
        """With (n, K) responses in place of the rows' own."""
        first = cls.of(replace(rows, y=responses[:, 0]))
        matrix, p, values = rows.matrix.weighted(rows.weights), first.p, responses.T - rows.offset
        roots = matrix.root_weights
        origin = values[:, roots.argmax()]
        values = values - origin[:, None]
        means = values @ roots**2
        values = roots * (values - means[:, None])
        cross = matrix.standardized((first.origin + first.means)[:p], np.ones(p)).correlate(values)
        covariance = np.block([[first.covariance[:p, :p], cross.T], [cross, values @ values.T]])
        origin, means = np.append(first.origin[:p], origin), np.append(first.means[:p], means)
        return cls(first.count, first.weight, origin, means, covariance, len(values))

    def merged(self, other: "SampleMoments", sign: int = 1) -> "SampleMoments":
        """These rows together with `other`'s or, with a sign of -1, without them."""
        weight = self.weight + sign * other.weight
        share = sign * other.weight / weight
        gap = (other.origin - self.origin) + (other.means - self.means)
        covariance = np.outer(gap, share * (1 - share) * gap)
        covariance += (1 - share) * self.covariance
        covariance += share * other.covariance
        count = self.count + sign * other.count
        return replace(
            self, count=count, weight=weight, means=self.means + share * gap, covariance=covariance
        )

    def take(self, columns: Indices) -> "SampleMoments":
        """These predictors, where -1 stands for a column of zeros, and the responses."""
        order = np.append(columns, np.arange(self.p, len(self.means)))
        known = order >= 0
        covariance = self.covariance[np.ix_(order, order)]
        covariance[~known] = covariance[:, ~known] = 0
        origin, means = self.origin[order] * known, self.means[order] * known
        return replace(self, origin=origin, means=means, covariance=covariance)

    def response(self, k: int) -> "SampleMoments":
        """With only one of the responses."""
        order = np.append(np.arange(self.p), self.p + k)
        covariance = self.covariance[np.ix_(order, order)]
        return SampleMoments(
            self.count, self.weight, self.origin[order], self.means[order], covariance
        )

    def added(self, targets: Indices, sources: Indices, multiples: Floats) -> "SampleMoments":
        """After X[:, targets] += multiples * X[:, sources]. No column is among both."""
        origin, means, covariance = self.origin.copy(), self.means.copy(), self.covariance.copy()
        for values in (origin, means, covariance, covariance.T):
            values[..., targets] += multiples * values[..., sources]
        return replace(self, origin=origin, means=means, covariance=covariance)


def require_usable(matrix: Matrix, origin: Floats, squares: Floats) -> None:
    """Refuse NaN, infinity and extreme scales in X, given its columns' mean squares."""
    tiny = (squares < LARGEST**-2) & ((squares > 0) | ((origin != 0) & (abs(origin) < 1 / LARGEST)))
    for j in np.flatnonzero(~(squares < LARGEST**2) | tiny):
        column = matrix.raw_column(int(j))
        require_finite("X", column, f"row {{}}, column {j}")
        require_in_range(f"Column {j} of X", column)
