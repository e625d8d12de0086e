"""A working set for a likelihood: its columns, and a quadratic model of the loss on them."""

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats, Indices
from surefit.families.loss import Evaluation
from surefit.kernels.active_set import empty_active_set
from surefit.kernels.storage import Block, GramBlock, SparseBlock
from surefit.linalg.sparse import SparseMatrix, compressed
from surefit.objective.base import FEW_COLUMNS
from surefit.objective.kinds import LikelihoodObjective
from surefit.solvers.working import placed, require_room
from surefit.threads import parallel_map, shares

# Sparse columns are held dense, for an exact Hessian, while they have fewer entries than this.
LARGEST_HELD_DENSE = 2_000_000
# A Hessian leaves out the idle columns if the others are less than this share of all.
FEW_LIVE = 0.7


class IrlsSet:
    def __init__(self, objective: LikelihoodObjective, most_members: int) -> None:
        self.matrix, self.loss, self.most_members = (
            objective.unweighted,
            objective.loss,
            most_members,
        )
        self.columns: Indices = np.empty(0, np.intp)
        self.members = self.columns  # the model is formed anew whenever the columns change
        self.places = self.columns  # of the columns that the latest model is on
        self._dense: Floats | None = np.empty((0, self.matrix.shape[0]))

    def add(self, new: Indices, vacancies: Indices) -> None:
        self.columns, places = placed(self.columns, new, vacancies)
        matrix, size = self.matrix, len(self.columns)
        self.places = np.arange(size)
        if isinstance(matrix, SparseMatrix) and size * matrix.shape[0] > LARGEST_HELD_DENSE:
            self._dense, (self._sparse, self._shift) = None, matrix.split(self.columns)
        elif self._dense is not None:
            require_room(size)
            held = np.empty((size, matrix.shape[0]))
            held[: len(self._dense)] = self._dense
            held[places] = matrix.columns(new)
            self._dense = self._modelled = held

    def fitted(self, coef: Floats) -> Floats:
        held = self._dense
        if held is None:
            return np.asarray(self._sparse @ coef - self._shift @ coef)
        if np.count_nonzero(coef[self.places]) == np.count_nonzero(coef):
            held, coef = self._modelled, coef[self.places]
        parts = shares(held.shape[1], held.size / 2)
        return np.concatenate(parallel_map(lambda rows: coef @ held[:, rows], parts))

    def gradient(self, score: Floats) -> Floats:
        held = self._dense
        if held is None:
            return np.asarray(score @ self._sparse - self._shift * score.sum())
        parts = shares(len(held), held.size / 2)
        # Unlike `@`, `dot` releases the GIL even when its result is short.
        return np.concatenate(parallel_map(lambda some: np.dot(held[some], score), parts))

    def model(self, at: Evaluation, damping: float, is_live: Flags) -> Block:
        """A block whose G is the Hessian at `at`, with `damping` added to each row's curvature.

        It is on `places`: the live columns, or all of them if that would save little.
        """
        held = len(is_live)
        saves = (
            self._dense is not None and held > FEW_COLUMNS and 0 < is_live.sum() < FEW_LIVE * held
        )
        self.places = places = np.flatnonzero(is_live) if saves else np.arange(held)
        size, loss = len(places), self.loss
        at = at._replace(curvature=at.curvature + damping * loss.weights)
        linear, gradient = np.empty((2, size))
        if self._dense is not None:
            self._modelled = self._dense if size == len(self._dense) else self._dense[places]
            gram = loss.hessian(at, self._modelled)
            active_set, waiting = (
                empty_active_set(min(size, self.most_members)),
                np.empty(size, np.intp),
            )
            diagonal = gram.diagonal().clip(0)
            return GramBlock(linear, diagonal, gradient, gram, active_set, np.zeros(size), waiting)
        # Only the overall mean is taken out, so for Cox this is an upper bound on the Hessian.
        root_weights = np.sqrt(at.curvature)
        values = sparse.csc_array(sparse.diags_array(root_weights) @ self._sparse)
        centred = loss.is_centred
        shift = root_weights @ values / np.linalg.norm(root_weights) * centred
        diagonal = (values.power(2).sum(axis=0) - shift**2).clip(0)
        return SparseBlock.of(
            linear, diagonal, gradient, compressed(values), shift, len(root_weights)
        )
