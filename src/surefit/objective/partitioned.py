"""A likelihood whose rows are elsewhere, and are reached only by passes over all of them.

A pass is dear, so every Hessian that one has given is kept. Others are interpolated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices
from surefit.families import Family, Gaussian
from surefit.objective.base import Hessians, Objective
from surefit.objective.kinds import GramObjective, RowObjective
from surefit.objective.sums import Query, Scatter, Sums

# Of the Hessians that are kept, and no fewer of them.
KEPT_BYTES, FEWEST_KEPT, MOST_KEPT = 2e8, 8, 96
# Hessians in one pass: as many as have so many coefficients in all, within these limits.
CURVED_COEFFICIENTS, FEWEST_CURVED, MOST_CURVED = 2000, 2, 8
# So near a known Hessian, another would be the same to four digits.
SAME_HESSIAN = 1e-4


class Point(NamedTuple):
    """The loss at one place. Both arrays are flat, with the intercepts last."""

    place: Floats
    loss: float
    gradient: Floats  # downhill
    hessian: Any = None
    scatter: Any = None  # a `Scatter`, if it was asked for


def log_likelihood(family: Family, examined: Point, error: float, total_weight: float) -> float:
    """Of a fit with that mean deviance. NaN if it takes a dispersion, and so is no sum."""
    if not (noise := family.known_noise or family.least_dispersion):
        return np.nan
    gain = (examined.loss - error / 2) * total_weight / noise
    return float(examined.scatter.log_likelihood + gain)


class Model(NamedTuple):
    """A quadratic in the slopes b alone, whose downhill gradient is linear - hessian b."""

    hessian: Floats
    linear: Floats
    least: float  # its value where b is 0
    level: Floats  # the best intercepts are level - lean b
    lean: Floats

    def place(self, slopes: Floats) -> Floats:
        return np.concatenate([slopes, self.level - self.lean @ slopes])


@dataclass(eq=False)
class Passes:
    """The way to the rows, and what it has shown so far."""

    read: Callable[[Query], Sums]
    rank: int  # r, the directions among the outputs
    has_intercept: bool
    ruler: Floats  # (q, any): places times this differ by about as much as their log curvatures
    known: list[Point] = field(default_factory=list)  # with their Hessians
    reach: Any = None  # of the columns, from the first pass
    ceiling: float = np.inf  # twice the first loss: the Hessian at a worse point would mislead
    _marks: list[Floats] = field(default_factory=list)  # their places by the ruler

    def marks(self, places: Floats) -> Floats:
        shaped = places.reshape(len(places), -1, self.rank).mT
        return np.asarray((shaped @ self.ruler).reshape(len(places), -1))

    def _farthest(self, places: Floats, taken: list[int], is_open: Flags) -> list[int]:
        """`taken`, and then the open ones whose Hessians the known ones say least about."""
        marks, size = self.marks(places), places.shape[1]
        gaps = np.where(is_open, np.inf, 0.0)
        for mark in [*self._marks, *marks[taken]]:
            gaps = np.minimum(gaps, np.linalg.norm(marks - mark, axis=1))
        most = np.clip(CURVED_COEFFICIENTS // size, FEWEST_CURVED, MOST_CURVED)
        while len(taken) < most and gaps.max() > SAME_HESSIAN:
            taken = [*taken, int(gaps.argmax())]
            gaps = np.minimum(gaps, np.linalg.norm(marks - marks[taken[-1]], axis=1))
        return taken

    def at(
        self, places: Floats, examined: Sequence[int] = (), curved_among: Sequence[int] = ()
    ) -> list[Point]:
        """One pass. The `examined` get a Hessian and a scatter, and some others a Hessian."""
        distinct, owners = np.unique(places, axis=0, return_inverse=True)
        wanted = sorted({int(owners[k]) for k in examined})
        is_open = np.isin(np.arange(len(distinct)), owners[list(curved_among)])
        curved = self._farthest(distinct, wanted, is_open)
        shaped = distinct.reshape(len(distinct), -1, self.rank)
        sums = self.read(Query(shaped, tuple(curved), tuple(wanted), self.reach is None))
        self.reach = self.reach or sums.reach
        hessians = dict(zip(curved, sums.hessians, strict=True))
        scatters = dict(zip(wanted, sums.scatters, strict=True))
        points = [
            Point(place, float(loss), gradient.ravel(), hessians.get(k), scatters.get(k))
            for k, (place, loss, gradient) in enumerate(
                zip(distinct, sums.losses, sums.gradients, strict=True)
            )
        ]
        if not self.known:
            self.ceiling = 2 * abs(points[owners[0]].loss)
        for k in curved:
            if points[k].loss <= self.ceiling and np.isfinite(hessians[k]).all():
                self._keep(points[k])
        return [points[k] for k in owners]

    def _keep(self, point: Point) -> None:
        """If room is short, it displaces the one nearest to it."""
        mark = self.marks(point.place[None])[0]
        if len(self.known) >= np.clip(KEPT_BYTES // point.hessian.nbytes, FEWEST_KEPT, MOST_KEPT):
            nearest = int(np.linalg.norm(self._marks - mark, axis=1).argmin())
            del self.known[nearest], self._marks[nearest]
        self.known.append(point._replace(hessian=point.hessian.copy(), scatter=None))
        self._marks.append(mark)

    def nearest(self, place: Floats) -> Point:
        gaps = np.linalg.norm(self._marks - self.marks(place[None]), axis=1)
        return self.known[int(gaps.argmin())]

    def hessian_near(self, place: Floats) -> Floats:
        """On the line from the nearest known one to whichever other leads closest to `place`."""
        offsets = np.array(self._marks) - self.marks(place[None])
        first = int(np.linalg.norm(offsets, axis=1).argmin())
        lines = offsets - offsets[first]
        shares = (-lines @ offsets[first] / np.sum(lines**2, axis=1).clip(1e-300)).clip(0, 1)
        misses = np.linalg.norm(offsets[first] + shares[:, None] * lines, axis=1)
        # A long line may pass close by, and its ends still be a poor guide to its middle.
        second = int((misses + shares * (1 - shares) * np.sum(lines**2, axis=1)).argmin())
        one, other = self.known[first].hessian, self.known[second].hessian
        return np.asarray(one + shares[second] * (other - one))

    def model(self, about: Point, hessian: Floats) -> Model:
        """The expansion about a point, with the intercepts minimized out."""
        r, place, gradient = self.rank, about.place, about.gradient
        linear = gradient + hessian @ place
        least = about.loss + float((gradient + linear) @ place) / 2
        cross, own = hessian[-r:, :-r], hessian[-r:, -r:]
        inverse = np.linalg.pinv(own, hermitian=True) * self.has_intercept
        level, lean = inverse @ linear[-r:], inverse @ cross
        return Model(
            hessian[:-r, :-r] - cross.T @ lean, linear[:-r] - level @ cross,
            least - float(level @ linear[-r:]) / 2, level, lean,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class FlatObjective(GramObjective):
    """Least squares in the p r coefficients of a loss with r directions."""

    intercepts: int

    @property
    def intercept_df(self) -> int:
        return self.intercepts


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedObjective(Objective):
    """Any loss that is a sum over rows. With K outputs, `linear` holds the norms of gradients."""

    passes: Passes
    gram: Floats  # G
    directions: Floats  # `contrasts`
    null: Point
    pilot: Point  # near the fit of a light ridge, with its scatter
    separating: Floats  # (p,) a weak prior's ridge for each column that separates, and else 0
    sample: RowObjective  # of some rows, weighted to stand for all
    chances: Floats  # that each had of being in the sample
    by_fold: Callable[[Any, int, Query], list[Sums]]  # one pass, for some folds and their seed

    @property
    def contrasts(self) -> Floats:
        return self.directions

    @property
    def linears(self) -> Floats:
        return np.atleast_2d(self.by_output(self.null.gradient[None])[0][0])

    @property
    def null_levels(self) -> Any:
        return self.by_output(self.null.place[None])[1][0]

    @property
    def null_error(self) -> float:
        return max(2 * self.null.loss, 0.0)

    @property
    def scatter(self) -> Scatter:
        """About the pilot."""
        found: Scatter = self.pilot.scatter
        return found

    def by_output(self, flat: Floats) -> tuple[Floats, Floats]:
        """From (k, q r) to the coefficients and levels of a solution."""
        shaped = self.contrasts @ flat.reshape(len(flat), self.p + 1, self.passes.rank).mT
        shaped = shaped if len(self.contrasts) > 1 else shaped[:, 0]
        return shaped[..., :-1], shaped[..., -1]

    def slopes(self, columns: Indices, coef: Floats) -> Floats:
        """(k, p r), from the coefficients of a solution."""
        full = np.zeros((len(coef), len(self.contrasts), self.p))
        full[..., columns] = coef.reshape(len(coef), len(self.contrasts), len(columns))
        return np.asarray((full.mT @ self.contrasts).reshape(len(coef), -1))

    def place_of(self, slopes: Floats) -> Floats:
        """With about the best intercepts."""
        place = np.concatenate([slopes, self.null.place[len(slopes) :]])
        for _ in range(2):
            near = self.passes.nearest(place)
            place = self.passes.model(near, near.hessian).place(slopes)
        return place

    def hessian_near(self, slopes: Floats) -> Floats:
        """(p r, p r), without a pass."""
        return self.passes.model(self.null, self.passes.hessian_near(self.place_of(slopes))).hessian

    def gram_of(self, columns: Indices) -> Floats:
        return np.asarray(self.gram.take(columns, 0).take(columns, 1))

    def gradients(self, columns: Indices, coef: Floats) -> Floats:
        """One pass."""
        points = self.passes.at(np.array([*map(self.place_of, self.slopes(columns, coef))]))
        found = np.zeros((len(points), len(self.null.place)))
        for row, point in zip(found, points, strict=True):
            model = self.passes.model(point, self.passes.hessian_near(point.place))
            size = len(model.linear)
            row[:size] = model.linear - model.hessian @ point.place[:size]
        return self.by_output(found)[0]

    def hessians(self, columns: Indices, coef: Floats, used: Indices) -> Hessians:
        slopes = self.slopes(columns, coef)
        return lambda k, places: self.hessian_near(slopes[k])[np.ix_(*2 * [columns[places]])]

    @cached_property
    def flat(self) -> FlatObjective:
        """G for each direction. Its penalty on the p r slopes is the penalty of this objective."""
        r, own = self.passes.rank, self.options
        lower, upper = (
            np.repeat(np.where(self.usable, one, 0), r) for one in (own.lower, own.upper)
        )
        groups = np.arange(self.p) if own.groups is None else own.groups
        options = replace(
            own, factors=np.repeat(own.factors, r) / np.sqrt(r), lower=lower, upper=upper,
            max_size=r * own.max_size, groups=np.repeat(groups, r) if self.has_blocks else None,
        )  # fmt: skip
        center, multiplier, diagonal = (
            np.repeat(one, r) for one in (self.center, self.multiplier, self.diagonal)
        )
        gram = np.asarray(np.kron(self.gram, np.eye(r)), float) if r > 1 else self.gram
        return FlatObjective(
            family=Gaussian(), options=options, n=self.n, mean_weight=1.0, center=center,
            multiplier=multiplier, diagonal=diagonal, y_center=0.0, linear=self.null.gradient[:-r],
            total=self.total, curvature=self.curvature, leaps=False,
            gram=gram, intercepts=self.intercept_df,
        )  # fmt: skip

    def least_squares(self, model: Model) -> FlatObjective:
        """The model, with this objective's penalty and bounds."""
        flat = self.flat
        varies: Flags = flat.diagonal > 0
        gram = model.hessian * np.outer(varies, varies)
        np.fill_diagonal(gram, np.maximum(gram.diagonal(), 1e-12 * self.curvature * flat.diagonal))
        return replace(
            flat, gram=gram, diagonal=gram.diagonal().copy(), linear=model.linear * varies,
            total=2 * model.least, metric=flat if self.has_blocks else None,
        )  # fmt: skip
