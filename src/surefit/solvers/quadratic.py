"""Solve least squares with a penalty on a working set: the door to the kernel."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from surefit.arrays import EPSILON, Floats, Indices
from surefit.kernels.path import Run, Search, solve_block
from surefit.kernels.penalty import HEIGHT, Terms
from surefit.kernels.storage import Block, SparseBlock
from surefit.objective.base import Objective
from surefit.penalties import Penalty
from surefit.solvers.irls import IrlsSet
from surefit.solvers.solution import Solution
from surefit.solvers.working import WorkingSet, working_set

# Rounds for one lambda. Sweeps over sparse columns get fewer if the active-set Newton step could
# take over.
PATIENCE, SPARSE_PATIENCE = 2000, 30
LARGEST_SPARSE_GRAM = 8000
# A correlation with the residual below this starts no grid: rounding would near the tolerance.
LEAST_PULL = 1e-9


def entry_thresholds(objective: Objective, penalty: Penalty) -> Floats:
    """For each column, the |gradient| / lambda up to which its coefficient stays at zero.

    That is l1 / lambda, unless the column curves so little that a leap to the penalty's plateau
    pays sooner.
    """
    plain: Floats = penalty.l1_ratio * objective.options.factors
    if penalty.concavity and not objective.options.standardize and objective.leaps:
        plain *= np.minimum(np.sqrt(2 * penalty.pieces()[-1, HEIGHT] * objective.diagonal), 1)
    return plain


def targets(objective: Objective, penalty: Penalty, lambdas: Floats) -> Floats:
    """The violation to get below: half of tol * lambda, or less if y's units make that lax."""
    size = np.sqrt(objective.total) or 1.0
    pull = size if objective.family.is_robust else min(size, 1.0)  # of a ridge, over its lambda
    levels = lambdas * (penalty.l1_ratio or pull)
    levels = np.where(lambdas > 0, np.minimum(levels, size), 1e-4 * size)
    # Chasing a violation that is only rounding would slide coefficients away without end.
    rounding = 4 * EPSILON * np.sqrt(objective.total * objective.diagonal.max())
    return np.asarray(np.maximum(0.5 * objective.options.tol * levels, rounding))


def empty_run(lambdas: Floats, goals: Floats, size: int) -> Run:
    count = len(lambdas)
    figures = np.empty(count), np.empty(count), np.empty(count, np.intp)
    return Run(lambdas, goals, np.empty((0, size)), np.empty((count, size)), *figures)


def empty_search(start: Floats, patience: int) -> Search:
    size = len(start)
    scratch = np.empty(size), np.empty(size), np.empty(size, np.intp)
    return Search(start, *scratch, np.zeros(2, np.intp), patience)


def run_kernel(
    block: Block,
    terms: Terms,
    start: Floats,
    lambdas: Floats,
    goals: Floats,
    patience: int = PATIENCE,
    linear: Floats | None = None,
) -> Run:
    """Each lambda from the one before it; or, given its own `linear`, from its row of `start`."""
    run = empty_run(lambdas, goals, start.shape[-1])
    if linear is not None:
        run = run._replace(linear=linear, coef=start.copy())
    search, count = (
        empty_search((start if linear is None else start[0]).copy(), patience),
        len(goals),
    )
    reached = 0
    while reached < count:
        reached = solve_block(block, terms, search, run, reached)
    return run


class Proposal(NamedTuple):
    """Solutions that hold within a working set."""

    solution: Solution
    gradient: Floats  # (m,) at the last of them
    residuals: Floats | None  # (k, n) whose products with the other columns are their gradients


class Solver(ABC):
    """Of one problem and penalty, on a working set that its caller fills."""

    working: WorkingSet | IrlsSet
    first_wanted = np.inf  # a convex path does not end before this lambda, where it has a fit

    def __init__(self, objective: Objective, penalty: Penalty) -> None:
        self.objective, self.penalty = objective, penalty
        self.entry_thresholds = entry_thresholds(objective, penalty)
        self.priors = np.zeros(objective.p)
        self.pieces = penalty.scaled_pieces(objective.curvature)
        self.concavity = penalty.concavity * objective.curvature
        # Without a ridge, no more than n columns can be independent.
        self.most_members = objective.p if penalty.has_ridge else min(objective.p, objective.n + 1)

    @property
    def step_work(self) -> float:
        """Multiplications between two returns to Python, if those come at every step."""
        return np.inf

    @abstractmethod
    def solve(self, start: Floats, lambdas: Floats, with_residuals: bool) -> Proposal:
        """Each of `lambdas` in turn, from the coefficients `start`; fewer if the path must stop."""

    def terms(self, columns: Indices) -> Terms:
        lower, upper = self.objective.bounds
        share, factors = float(self.penalty.l1_ratio), self.objective.options.factors[columns]
        l1, l2 = np.empty((2, len(columns)))
        return Terms(
            self.pieces,
            self.concavity,
            self.objective.leaps,
            share,
            factors,
            self.priors[columns],
            self.entry_thresholds[columns],
            lower[columns],
            upper[columns],
            l1,
            l2,
        )


class QuadraticSolver(Solver):
    def __init__(self, objective: Objective, penalty: Penalty) -> None:
        super().__init__(objective, penalty)
        self.working: WorkingSet = working_set(objective, self.most_members)

    def solve(self, start: Floats, lambdas: Floats, with_residuals: bool) -> Proposal:
        objective, working = self.objective, self.working
        columns, goals = working.columns.copy(), targets(objective, self.penalty, lambdas)
        while True:
            block = working.block()
            can_switch = isinstance(block, SparseBlock) and len(columns) <= LARGEST_SPARSE_GRAM
            patience = SPARSE_PATIENCE if can_switch else PATIENCE
            run = run_kernel(block, self.terms(columns), start, lambdas, goals, patience)
            if not can_switch or (run.violations <= goals).all():
                break
            working.needs_gram = True
        is_lasso = self.penalty.is_linear
        df = np.where(is_lasso & (run.ranks >= 0), run.ranks, np.nan)
        solution = Solution(
            lambdas,
            columns,
            run.coef,
            run.violations,
            objective.total + 2 * run.losses,
            df,
            np.full(len(df), objective.y_center),
        )
        residuals = working.residuals(run.coef) if with_residuals else None
        return Proposal(solution, block.gradient, residuals)
