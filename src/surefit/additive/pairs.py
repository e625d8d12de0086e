"""Which pairs of predictors to try, and the products that stand for each."""

from dataclasses import dataclass

import numpy as np

from surefit.additive.bases import Variable
from surefit.additive.tables import Table
from surefit.arrays import EPSILON, Flags, Floats, Indices
from surefit.families.loss import Evaluation

# On the real tables, raising any of these by half lowers the error by under 0.5%.
MOST_VARIABLES = 24  # the strongest, among which pairs are sought
MOST_FACTORS = 6  # functions of each
FINEST = (
    12  # the i-th of one's functions is multiplied by the j-th of another's if ij is at most this
)
MOST_PRODUCTS = 300
# A pair is expected to be as strong as the product of its two effects, to this power.
HEREDITY = 0.35
FAINTEST = 1e-3  # of the largest effect: a predictor with none may still act in a pair
EVIDENT = 8.0  # a score that noise hardly reaches in any of some hundreds of pairs


@dataclass(frozen=True, eq=False)
class Pair:
    """Some products of a function of one variable and a function of another."""

    variables: tuple[Variable, Variable]
    bases: tuple[Floats, Floats]
    places: tuple[Indices, Indices]  # of the factors in the two bases
    expected: float  # its variance, relative to other pairs'
    evident: Floats  # (K,) the variance that the residuals show it to have, if they clearly do

    def __len__(self) -> int:
        return len(self.places[0])

    def on_rows(self) -> Floats:
        """(len(self), n)."""
        first, second = (
            one.on_rows(basis)[places]
            for one, basis, places in zip(self.variables, self.bases, self.places, strict=True)
        )
        return first * second

    def table(self, coef: Floats) -> Table:
        first, second = (basis[:, at] for basis, at in zip(self.bases, self.places, strict=True))
        grid = first * coef[..., None, :] @ second.T
        return Table(tuple(one.axis for one in self.variables), grid.reshape(*coef.shape[:-1], -1))


def _scores(
    factors: Floats, owners: Indices, is_used: Flags, fits: list[Evaluation], noise: Floats
) -> tuple[Floats, Floats]:
    """For each two variables: the sum of their products' squared gradients, in standard deviations
    above what noise would give; and for each output, the variance of the coefficients that would
    explain that."""
    members, squares, sums = np.eye(owners.max() + 1)[owners], factors**2, []
    for at, variance in zip(fits, noise, strict=True):
        gradients = factors * at.score @ factors.T
        curvatures = squares * at.curvature @ squares.T * is_used
        sums.append(
            members.T @ [gradients**2 * is_used / variance - curvatures, curvatures**2] @ members
        )
    excess, reach = np.swapaxes(sums, 0, 1)
    reach = reach.clip(EPSILON**2)
    return excess.sum(axis=0) / np.sqrt(2 * reach.sum(axis=0)), noise[
        :, None, None
    ] * excess / reach


def promising(
    variables: list[Variable], effects: list[Floats], fits: list[Evaluation], noise: Floats
) -> list[Pair]:
    """By what they would add to a fit in which the variables have those (K, places) effects. `fits`
    and `noise` are each output's."""
    effects = [one / np.sqrt(noise)[:, None] for one in effects]
    sizes = np.array([one.size(effect) for one, effect in zip(variables, effects, strict=True)])
    if len(sizes) < 2:
        return []
    top = np.sort(np.argsort(-sizes, kind="stable")[:MOST_VARIABLES])
    bases = [variables[j].factors(effects[j], MOST_FACTORS) for j in top]
    owners = np.repeat(np.arange(len(top)), [basis.shape[1] for basis in bases])
    ranks = np.concatenate([np.arange(basis.shape[1]) + 1 for basis in bases])
    is_used = np.outer(ranks, ranks) <= FINEST
    factors = np.vstack([variables[j].on_rows(basis) for j, basis in zip(top, bases, strict=True)])
    strengths = (sizes[top] / (sizes.max() or 1)).clip(FAINTEST) ** HEREDITY
    expected = np.outer(strengths, strengths)
    scores, variances = _scores(factors, owners, is_used, fits, noise)
    promise, evident = (scores.clip(0) + 1) * np.sqrt(expected), variances * (scores > EVIDENT)
    places, found = np.transpose(np.triu_indices(len(top), 1)), list[Pair]()
    for a, b in places[np.argsort(-promise[*places.T], kind="stable")]:
        first, second = np.nonzero(is_used[owners == a][:, owners == b])
        both = variables[top[a]], variables[top[b]]
        found.append(
            Pair(both, (bases[a], bases[b]), (first, second), expected[a, b] ** 2, evident[:, a, b])
        )
        if sum(map(len, found)) >= MOST_PRODUCTS:
            break
    return found
