"""A working set: some of the columns, in the form that the kernel solves fastest."""

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.kernels.active_set import empty_active_set, enlarged
from surefit.kernels.inverse import SIZE
from surefit.kernels.storage import Block, GramBlock, SparseBlock
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.sparse import SparseMatrix, compressed
from surefit.objective.base import Objective, gram_pays
from surefit.threads import parallel_map, shares

# Buffers grow by this factor, so that copying them costs less than filling them.
GROWTH = 1.6
# Its Gram matrix and the inverse then take 3.6 GB, and inverting takes minutes.
LARGEST = 15_000


def placed(columns: Indices, new: Indices, vacancies: Indices) -> tuple[Indices, Indices]:
    """`columns` with the new in the places of `vacancies`, then at the end; and those places."""
    vacancies = vacancies[: len(new)]
    places = np.concatenate([vacancies, len(columns) + np.arange(len(new) - len(vacancies))])
    columns = np.concatenate([columns, new[len(vacancies) :]])
    columns[places] = new
    return columns, places


def require_room(size: int) -> None:
    if size > LARGEST:
        raise InputError(
            f"This fit needs {size:,} dense columns in play at once, and the limit is {LARGEST:,}. "
            "Use larger lambdas, a larger l1_ratio, or max_size."
        )


class WorkingSet:
    """m columns. Each keeps its place until it is replaced, so the active set stays valid."""

    def __init__(self, objective: Objective, most_members: int) -> None:
        self.objective = objective
        self.columns: Indices = np.empty(0, np.intp)
        self.active_set = empty_active_set(0)
        self.most_members = most_members
        self.needs_gram = False  # set when sweeps alone have stalled
        self._gram = np.empty((0, 0))
        self._held = np.empty((0, 0))  # Z[:, columns].T, for dense data
        if objective.gram is not None:
            self.columns, self._gram = np.arange(objective.p), objective.gram

    @property
    def members(self) -> Indices:
        return self.active_set.members[: self.active_set.inverse.counts[SIZE]]

    def add(self, new: Indices, vacancies: Indices) -> None:
        size = len(self.columns)
        self.columns, places = placed(self.columns, new, vacancies)
        if isinstance(self.objective.matrix, DenseMatrix):
            require_room(len(self.columns))
            self._add_dense(self.objective.matrix, new, places, size)

    def _add_dense(self, matrix: DenseMatrix, new: Indices, places: Indices, before: int) -> None:
        n, size = matrix.shape[0], len(self.columns)
        if size > len(self._gram):
            capacity = min(max(int(GROWTH * size), 256), self.objective.p, LARGEST) // 16 * 16 + 24
            gram, held = np.empty((capacity, capacity)), np.empty((capacity, n))
            if before:
                gram[:before, :before] = self._gram[:before, :before]
                held[:before] = self._held[:before]
            self._gram, self._held = gram, held
        matrix.copy_columns(new, places, self._held)
        added = self._held[places]

        def fill(part: slice) -> None:
            cross = added @ self._held[part].T
            self._gram[places, part] = cross
            self._gram[part, places] = cross.T

        parallel_map(fill, shares(size, size * len(new) * n / 16))

    def block(self) -> Block:
        """The kernel's view of the columns as they now stand."""
        objective, size = self.objective, len(self.columns)
        vectors = objective.linear[self.columns], objective.diagonal[self.columns], np.empty(size)
        if objective.gram is None and isinstance(objective.matrix, SparseMatrix):
            self._sparse, self._shift = objective.matrix.split(self.columns)
            if not self.needs_gram and not gram_pays(objective.matrix, size, self._sparse.nnz):
                self.active_set, self._gram = empty_active_set(0), np.empty((0, 0))
                n = objective.matrix.shape[0]
                return SparseBlock.of(*vectors, compressed(self._sparse), self._shift, n)
            self._gram = np.ascontiguousarray(objective.matrix.gram(self.columns))
        if min(size, self.most_members) >= len(self.active_set.members):
            self.active_set = enlarged(self.active_set, min(len(self._gram), self.most_members))
        return GramBlock(
            *vectors, self._gram, self.active_set, np.zeros(size), np.empty(size, np.intp)
        )

    def fitted(self, coef: Floats) -> Floats:
        """coef @ Z[:, columns].T"""
        matrix = self.objective.matrix
        assert matrix is not None
        if isinstance(matrix, SparseMatrix):
            return np.asarray(
                (self._sparse @ coef.T).T - np.outer(coef @ self._shift, matrix.root_weights)
            )
        return coef @ self._held[: len(self.columns)]
