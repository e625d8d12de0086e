"""Coverage of the intervals and false discovery rates, in simulation.

    python benchmarks/intervals.py [noise] [forced] [sparse] [cases] [--draws 100]
                                   [--families gaussian binomial poisson cox]

`noise` has uneven, clustered and autocorrelated noise; `forced` an unpenalized, confounded
treatment; `sparse` a few effects among many columns; `cases` some small hard designs.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from printing import header, row
from scipy import signal, special
from simulation import autoregressive

import surefit as sf

EFFECTS = np.array([1, -1, 0.75, -0.75, 0.5, -0.5, 0.25, -0.25])  # the noise has variance 1
SIGNAL_BLOCK = 30  # the effects lie among these first columns, which the rest are independent of
STRENGTHS = {"gaussian": 1.0, "binomial": 1.0, "poisson": 0.5, "cox": 0.7}  # multiply the effects
RATE, VISITS, RHO = 0.1, 6, 0.8
Random = np.random.Generator


class Draw(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    options: dict
    watched: int | None = None  # the one column of interest, if there is one


def response(eta: np.ndarray, family: str, noise: np.ndarray, rng: Random) -> np.ndarray:
    """Each row has the family's own distribution, and rows depend as their normal `noise` does."""
    from scipy import stats

    chance = special.ndtr(noise)
    if family == "binomial":
        return (special.logit(chance) < eta).astype(int)
    if family == "poisson":
        return stats.poisson.ppf(chance, np.exp(eta))
    if family == "cox":
        failure, censoring = -np.log(chance) * np.exp(-eta), rng.exponential(3, len(eta))
        return np.column_stack([np.minimum(failure, censoring), failure < censoring])
    return eta + noise


def sparse(n: int, p: int, rho: float, family: str, rng: Random) -> Draw:
    blocks = np.hsplit(rng.standard_normal((n, p)), [SIGNAL_BLOCK])
    X, beta = np.hstack([autoregressive(block, rho) for block in blocks]), np.zeros(p)
    beta[rng.choice(SIGNAL_BLOCK, len(EFFECTS), replace=False)] = STRENGTHS[family] * EFFECTS
    return Draw(X, response(X @ beta, family, rng.standard_normal(n), rng), beta, {})


def noisy(kind: str, n: int, p: int, family: str, rng: Random) -> Draw:
    """Three effects. Columns are clustered or autocorrelated as the noise is. Uneven noise grows
    with the size of column 3, which has no effect."""
    values, options = rng.standard_normal((n + 50, p + 1)), {}
    if kind == "clustered":
        options = {"clusters": np.arange(n) // VISITS}
        shared = rng.standard_normal((n, p + 1))[options["clusters"]]
        values = (values[:n] + shared) / np.sqrt(2)
    if kind == "autocorrelated":
        options = {"ordered_by": np.arange(n)}
        values = signal.lfilter([np.sqrt(1 - RHO**2)], [1, -RHO], values, axis=0)
    X, noise, beta = values[-n:, :p], values[-n:, p], np.zeros(p)
    beta[:3] = STRENGTHS[family] * np.array([0.8, -0.5, 0.3])
    eta = X @ beta
    if kind != "uneven":
        return Draw(X, response(eta, family, noise, rng), beta, options)
    spread = 0.2 + X[:, 3] ** 2
    if family == "gaussian":
        return Draw(X, eta + np.sqrt(spread) * noise, beta, {}, 3)
    frailty = rng.gamma(1 / spread, spread).clip(1e-12)  # of mean 1, so counts keep their effects
    return Draw(X, response(eta + np.log(frailty), family, noise, rng), beta, {}, 3)


def forced(n: int, p: int, count: int, effect: float, family: str, rng: Random) -> Draw:
    """The sum of `count` columns drives both the treatment, in column 0, and the response."""
    X, beta = rng.standard_normal((n, p + 1)), np.zeros(p + 1)
    confounder = X[:, 1 : count + 1].sum(axis=1) / np.sqrt(count)
    X[:, 0] = rng.logistic(size=n) < confounder
    beta[0], beta[1 : count + 1] = effect, STRENGTHS[family] / np.sqrt(count)
    eta = X @ beta - 0.85 * (family == "binomial")
    y = response(eta, family, rng.standard_normal(n), rng)
    return Draw(X, y, beta, {"penalty_factors": np.arange(p + 1) > 0}, 0)


def lognormal(family: str, rng: Random) -> Draw:
    X = np.column_stack([rng.lognormal(size=500), rng.standard_normal((500, 4))])
    return Draw(X, X[:, 0] * (1 + rng.standard_normal(500)), np.eye(5)[0], {}, 0)


def noisy_tenth(family: str, rng: Random) -> Draw:
    X = np.column_stack([np.arange(300) < 30, rng.standard_normal((300, 4))])
    return Draw(X, X[:, 1] + (1 + 3 * X[:, 0]) * rng.standard_normal(300), np.eye(5)[1], {}, 0)


def patients(family: str, rng: Random) -> Draw:
    patient = np.arange(60 * VISITS) // VISITS
    X = np.column_stack([patient % 2, rng.standard_normal((len(patient), 4))])
    y = X[:, 1] + rng.standard_normal(60)[patient] + rng.standard_normal(len(patient))
    return Draw(X, y, np.eye(5)[1], {"clusters": patient}, 0)


def walks(family: str, rng: Random) -> Draw:
    values = rng.standard_normal((300, 21)).cumsum(axis=0)
    return Draw(values[:, 1:], values[:, 0], np.zeros(20), {"ordered_by": np.arange(300)})


def designs(suite: str, family: str) -> Iterator[tuple[str, Callable[[str, Random], Draw]]]:
    if suite == "noise":
        kinds = "even", "uneven", "clustered", "autocorrelated"
        for kind, (n, p) in product(kinds, [(600, 10), (300, 400)]):
            yield f"{n} x {p}, {kind}", partial(noisy, kind, n, p)
    elif suite == "forced":
        shapes = (1000, 40, 25), (400, 100, 25), (300, 500, 5), (300, 500, 25)
        for (n, p, count), effect in product(shapes, [0, 0.5]):
            name = f"{n:,} x {p}, {count} confounders, effect {effect}"
            yield name, partial(forced, n, p, count, effect)
    elif suite == "sparse":
        for n, p, rho in (900, 40, 0.5), (200, 60, 0.5), (200, 500, 0), (100, 300, 0.5):
            yield f"{n} x {p}, correlation {rho}", partial(sparse, n, p, rho)
    elif family == "gaussian":
        yield from ((one.__name__, one) for one in (lognormal, noisy_tenth, patients, walks))


def table_of(draw: Draw, family: str) -> sf.InferenceTable:
    """Only debiasing a Gaussian fit depends on the model. Elsewhere the empty one is quicker."""
    if family == "gaussian" and draw.X.shape[1] > len(draw.X) / 2:
        return sf.fit(draw.X, draw.y, **draw.options).inference()
    return sf.fit_path(draw.X, draw.y, family=family, lambdas=9, **draw.options).at(9).inference()


def figures(draw: Draw, family: str) -> list[float]:
    """Effects covered, other columns rejected, false and true discoveries. A latent variable that
    is left out changes the size of odds and hazard ratios, so those have no known truth."""
    table, is_real = table_of(draw, family), draw.beta != 0
    covered, found = (table.lower <= draw.beta) & (draw.beta <= table.upper), table.q_value <= RATE
    shown = np.arange(len(found)) == draw.watched if draw.watched is not None else found | True
    return [
        covered[shown & is_real].mean() if (shown & is_real).any() else np.nan,
        1 - covered[shown & ~is_real].mean() if (shown & ~is_real).any() else np.nan,
        np.sum(found & ~is_real) / max(found.sum(), 1),
        np.sum(found & is_real),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", default=["noise", "forced", "sparse", "cases"])
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--families", nargs="+", choices=STRENGTHS, default=STRENGTHS)
    parser.add_argument("--only", default="", help="designs whose name holds this")
    options = parser.parse_args()
    header("design", "family", "covered", "rejected", "false at q 10%", "found", "refused")
    for suite, family in product(options.suites, options.families):
        for name, make in designs(suite, family):
            found = []
            for seed in range(options.draws * (options.only in name)):
                with suppress(sf.InputError):
                    rng = np.random.default_rng(options.first_seed + seed)
                    found.append(figures(make(family, rng), family))
            if options.only in name:
                *shares, count = np.mean(found or [[np.nan] * 4], axis=0)
                cells = ["" if np.isnan(one) else f"{one:.1%}" for one in shares]
                refused = f"{1 - len(found) / options.draws:.0%}"
                row(name, family, *cells, f"{count:.1f}" if found else "", refused)


if __name__ == "__main__":
    main()
