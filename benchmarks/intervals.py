"""Coverage of the intervals and false discovery rates, in simulation.

python benchmarks/intervals.py [--draws 100] [--first-seed 1000] [--settings 0 1 ...]
                               [--families binomial poisson cox]
"""

import argparse
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np
from simulation import autoregressive

import surefit as sf

EFFECTS = np.array([1, -1, 0.75, -0.75, 0.5, -0.5, 0.25, -0.25])  # the noise has variance 1
SIGNAL_BLOCK = 30  # the effects lie among these first columns, which the rest are independent of
RATE = 0.1
STRENGTHS = {"gaussian": 1.0, "binomial": 1.0, "poisson": 0.5, "cox": 0.7}  # multiply the effects
FIGURES = [
    "covered, all", "covered, nonzero", "median width", "false at q 10%", "false at mFDR 10%",
    "effects found at mFDR 10%",
]  # fmt: skip


def response(eta: np.ndarray, family: str, rng: np.random.Generator) -> np.ndarray:
    if family == "binomial":
        return (rng.logistic(size=len(eta)) < eta).astype(int)
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    if family == "cox":
        failure, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
        return np.column_stack([np.minimum(failure, censoring), failure < censoring])
    return eta + rng.standard_normal(len(eta))


@dataclass(frozen=True)
class Dataset:
    n: int
    p: int
    rho: float

    def __str__(self) -> str:
        return f"{self.n} x {self.p:,}, " + (f"AR({self.rho})" if self.rho else "independent")

    def sample(
        self, seed: int, family: str = "gaussian"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, self.n, self.p, int(100 * self.rho)])
        blocks = np.hsplit(rng.standard_normal((self.n, self.p)), [SIGNAL_BLOCK])
        X = np.hstack([autoregressive(block, self.rho) for block in blocks])
        beta = np.zeros(self.p)
        beta[rng.choice(SIGNAL_BLOCK, len(EFFECTS), replace=False)] = STRENGTHS[family] * EFFECTS
        return X, response(X @ beta, family, rng), beta


DESIGNS = [
    Dataset(n, p, rho)
    for n, p in [(200, 60), (120, 100), (100, 500), (200, 1000)]
    for rho in (0, 0.5)
]
FAMILY_DESIGNS = [
    Dataset(n, p, rho) for n, p in [(900, 40), (200, 60), (200, 500)] for rho in (0, 0.5)
] + [Dataset(100, 300, 0.5)]


def interval_figures(table, beta: np.ndarray) -> list[float]:
    """Coverage of all and of nonzero effects, median width, and the false share at q <= RATE."""
    covered = (table.lower <= beta) & (beta <= table.upper)
    found = table.q_value <= RATE
    false = np.sum(found & (beta == 0)) / max(found.sum(), 1)
    return [covered.mean(), covered[beta != 0].mean(), np.median(table.upper - table.lower), false]


def selection_figures(path: sf.Path, design: Dataset, beta: np.ndarray) -> list[float]:
    """At a marginal FDR of RATE: the share selected that is independent of y, and effects found."""
    index = path.mfdr().largest_under(RATE)
    chosen = path.coef[index] != 0
    noise = np.arange(design.p) >= SIGNAL_BLOCK if design.rho else beta == 0
    return [np.sum(chosen & noise) / max(chosen.sum(), 1), np.sum(chosen & (beta != 0))]


def row(design: Dataset, penalty: str, seeds: range) -> list[str]:
    figures = []
    for seed in seeds:
        X, y, beta = design.sample(seed)
        figures.append(interval_figures(sf.fit(X, y, penalty).inference(), beta))
        if penalty != "auto":
            figures[-1] += selection_figures(sf.fit_path(X, y, penalty), design, beta)
    means = np.mean(figures, axis=0)
    selection = [f"{means[4]:.1%}", f"{means[5]:.1f}"] if penalty != "auto" else ["", ""]
    return [str(design), penalty, *interval_cells(means), *selection]


def interval_cells(means: np.ndarray) -> list[str]:
    return [f"{means[0]:.1%}", f"{means[1]:.1%}", f"{means[2]:.2f}", f"{means[3]:.1%}"]


def family_row(design: Dataset, family: str, seeds: range) -> list[str]:
    """A likelihood's intervals do not depend on the penalty, so the lasso's path serves for all."""
    intervals, selections = [], []
    for seed in seeds:
        X, y, beta = design.sample(seed, family)
        path = sf.fit_path(X, y, "lasso", family=family, n_lambdas=40, min_ratio=0.08)
        selections.append(selection_figures(path, design, beta))
        with suppress(sf.InputError):
            intervals.append(interval_figures(path.select_mfdr(RATE).inference(), beta))
    false, found = np.mean(selections, axis=0)
    cells = interval_cells(np.mean(intervals, axis=0)) if intervals else [""] * 4
    refused = f"{1 - len(intervals) / len(seeds):.0%}"
    return [str(design), family, *cells, f"{false:.1%}", f"{found:.1f}", refused]


def show(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--settings", type=int, nargs="+")
    parser.add_argument("--families", nargs="+", choices=list(STRENGTHS)[1:])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.draws)
    designs = FAMILY_DESIGNS if options.families else DESIGNS
    designs = [designs[index] for index in options.settings or range(len(designs))]
    header = ["design", "penalty", *FIGURES]
    header = ["design", "family", *FIGURES, "refused"] if options.families else header
    show(header)
    print("|---" * len(header) + "|")
    if options.families:
        for family, design in product(options.families, designs):
            show(family_row(design, family, seeds))
    else:
        for design, penalty in product(designs, ("auto", "lasso", "mcp")):
            show(row(design, penalty, seeds))


if __name__ == "__main__":
    main()
