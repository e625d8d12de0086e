"""Minimize a quadratic with a penalty on groups: sweeps, and Newton steps where those are slow."""

import numpy as np
from scipy import linalg

from surefit.arrays import Floats, Indices
from surefit.kernels.anderson import empty_history
from surefit.kernels.blocks import Descent, GroupTerms, assess, descend
from surefit.kernels.penalty import CURVATURE, END, SLOPE
from surefit.objective.base import Objective
from surefit.objective.blocks import blocks_of
from surefit.penalties import Penalty

# A Newton step costs as much as a sweep for every so many coefficients, and some for its set-up.
COEFFICIENTS_PER_SWEEP, LEAST_SWEEPS = 10, 30
MOST_ROUNDS, HALVINGS = 200, 8
LARGEST_NEWTON = 4000  # coefficients; the Hessian of more is not factored
JITTER = 1e-12  # share of its diagonal that keeps a singular Hessian's factor finite


def group_terms(
    objective: Objective, penalty: Penalty, groups: Indices, width: int = 1
) -> GroupTerms:
    """For some groups, each of whose coordinates has `width` coefficients side by side."""
    blocks = blocks_of(objective)
    return GroupTerms(
        penalty.scaled_pieces(objective.curvature),
        float(penalty.concavity * objective.curvature),
        float(penalty.l1_ratio),
        np.append(0, np.cumsum(blocks.ranks[groups] * width)),
        blocks.weights[groups],
        blocks.within[groups],
    )


def penalty_derivatives(
    terms: GroupTerms, lam: float, coef: Floats, least: float = -np.inf
) -> tuple[Indices, Floats, Floats]:
    """The free places of the active groups in flat `coef`, and the penalty's gradient and Hessian.

    With t = |b| and u = b / t, a group's Hessian is P'(t) (I - uu') / t + P''(t) uu'. P'' is taken
    to be at least `least`.
    """
    owners = np.repeat(np.arange(len(terms.weights)), np.diff(terms.starts))
    norms = np.sqrt(np.bincount(owners, coef**2))
    places = np.flatnonzero(np.where(terms.within[owners], coef, norms[owners]))
    owners = owners[places]
    sizes, levels = norms[owners], lam * terms.weights[owners]
    l1 = levels * terms.l1_ratio
    pieces = terms.pieces[np.sum(sizes[:, None] > np.outer(l1, terms.pieces[:-1, END]), axis=1)]
    along = pieces[:, CURVATURE] + (levels - l1)
    across, units = pieces[:, SLOPE] * l1 / sizes + along, coef[places] / sizes
    hessian = np.outer(units * (np.maximum(along, least) - across), units)
    hessian *= owners[:, None] == owners
    hessian.flat[:: len(places) + 1] += across
    cuts = lam * terms.l1_ratio * terms.within[owners]
    return places, across * coef[places] + cuts * np.sign(coef[places]), hessian


class BlockDescent:
    """For (r, m) coefficients, whose r outputs share one G."""

    def __init__(self, terms: GroupTerms, outputs: int) -> None:
        self.terms, size = terms, int(terms.starts[-1])
        counted = np.repeat([[1.0, 0.0]], outputs * size, axis=1)
        history = empty_history(1, counted.size)
        history.residuals[:] = history.images[:] = 0
        plain, mixed, change = np.zeros((3, *counted.shape))
        self._work = Descent(
            np.zeros((2, outputs, size)), plain, mixed, change, counted,
            np.empty(len(terms.weights)), history, np.zeros(1, np.intp), np.empty(size, np.intp),
        )  # fmt: skip
        self._flat = self._work.state.reshape(-1)

    def minimize(
        self, gram: Floats, linear: Floats, start: Floats, lam: float, goal: float,
        rounds: int = MOST_ROUNDS,
    ) -> tuple[Floats, Floats, float]:  # fmt: skip
        """The coefficients, their downhill gradient, and the violation."""
        state = self._work.state
        state[0] = start
        sweeps = LEAST_SWEEPS + int(np.count_nonzero(start)) * len(start) // COEFFICIENTS_PER_SWEEP
        for count in range(rounds):
            if count and self._newton_step(gram, lam):
                sweeps = max(sweeps // 2, 3)
            violation = descend(gram, linear, self.terms, lam, goal, sweeps, self._work, self._flat)
            if not goal < violation < np.inf:
                break
        return state[0].copy(), state[1].copy(), violation

    def _newton_step(self, gram: Floats, lam: float) -> bool:
        """On the active groups, halved until it descends. Returns whether it did so whole."""
        coef, gradient = self._work.state
        outputs = len(coef)
        if not 0 < np.count_nonzero(coef) <= LARGEST_NEWTON:
            return False
        flat_terms = self.terms._replace(starts=self.terms.starts * outputs)
        for least in -np.inf, 0.0:  # without its concavity, the penalty lies above the true one
            places, slopes, hessian = penalty_derivatives(flat_terms, lam, coef.T.ravel(), least)
            columns = places[::outputs] // outputs
            part = gram.take(columns, 0).take(columns, 1)
            for k in range(outputs):
                hessian[k::outputs, k::outputs] += part
            hessian.flat[:: len(places) + 1] *= 1 + JITTER
            pull = gradient[:, columns].T.ravel() - slopes
            _, solved, failed = linalg.lapack.dposv(hessian.T, pull, overwrite_a=True)
            if not failed:
                break
        else:
            return False
        step = solved.reshape(-1, outputs).T
        gain, bend = np.vdot(gradient[:, columns], step), np.vdot(step @ part, step)
        lowest, best, taken = assess(self.terms, lam, coef, gradient)[0] * (1 + 1e-14), coef, 0.0
        # A step that ignores the concavity is too short, and would leave a saddle point slowly.
        for length in 0.5 ** np.arange(-HALVINGS if least == 0 else 0, HALVINGS):
            moved = coef.copy()
            moved[:, columns] += length * step
            height = assess(self.terms, lam, moved, gradient)[0] - length * (
                gain - length * bend / 2
            )
            if height <= lowest:
                lowest, best, taken = height, moved, length
            elif taken:
                break
        coef[:] = best
        return bool(taken == 1 and least < 0)
