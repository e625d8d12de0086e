"""A working set: some of the columns, in the form that the kernel solves fastest."""

from abc import ABC, abstractmethod
from functools import singledispatch
from typing import Any

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.errors import InputError
from surefit.kernels.active_set import empty_active_set, enlarged
from surefit.kernels.inverse import SIZE
from surefit.kernels.storage import Block, GramBlock, SparseBlock
from surefit.linalg.dense import DenseMatrix
from surefit.linalg.sparse import SparseMatrix, compressed
from surefit.objective.base import Objective
from surefit.objective.kinds import CompressedObjective, GramObjective, RowObjective, is_sparse
from surefit.objective.standardize import gram_pays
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


class WorkingSet(ABC):
    """m columns. Each keeps its place until it is replaced, so the active set stays valid."""

    def __init__(self, objective: Objective, most_members: int) -> None:
        self.objective, self.most_members = objective, most_members
        self.columns: Indices = np.empty(0, np.intp)
        self.active_set = empty_active_set(0)
        self.needs_gram = False  # set when sweeps alone have stalled
        self._gram = np.empty((0, 0))

    @property
    def members(self) -> Indices:
        return self.active_set.members[: self.active_set.inverse.counts[SIZE]]

    def add(self, new: Indices, vacancies: Indices) -> None:
        self.columns = placed(self.columns, new, vacancies)[0]

    def _vectors(self) -> tuple[Floats, Floats, Floats]:
        objective, columns = self.objective, self.columns
        return objective.linear[columns], objective.diagonal[columns], np.empty(len(columns))

    def block(self) -> Block:
        """The kernel's view of the columns as they now stand."""
        size = len(self.columns)
        if min(size, self.most_members) >= len(self.active_set.members):
            self.active_set = enlarged(self.active_set, min(len(self._gram), self.most_members))
        scratch = np.zeros(size), np.empty(size, np.intp)
        return GramBlock(*self._vectors(), self._gram, self.active_set, *scratch)

    @abstractmethod
    def residuals(self, coef: Floats) -> Floats:
        """(k, n) whose products with the other columns are their gradients."""


class WholeSet(WorkingSet):
    """All columns, since G is at hand."""

    def __init__(self, objective: GramObjective, most_members: int) -> None:
        super().__init__(objective, most_members)
        self.columns, self._gram = np.arange(objective.p), objective.gram

    def residuals(self, coef: Floats) -> Floats:
        return np.empty((len(coef), 0))  # there are no other columns


class DenseSet(WorkingSet):
    """Copies of dense columns, and their part of G."""

    def __init__(self, objective: RowObjective, matrix: DenseMatrix, most_members: int) -> None:
        super().__init__(objective, most_members)
        self.matrix, self.response = matrix, objective.response
        self._held = np.empty((0, 0))  # Z[:, columns].T

    def add(self, new: Indices, vacancies: Indices) -> None:
        matrix, before = self.matrix, len(self.columns)
        self.columns, places = placed(self.columns, new, vacancies)
        require_room(len(self.columns))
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

    def residuals(self, coef: Floats) -> Floats:
        return self.response - coef @ self._held[: len(self.columns)]


class SparseSet(WorkingSet):
    """Sparse columns, and their part of G only where that pays."""

    def __init__(self, objective: RowObjective, matrix: SparseMatrix, most_members: int) -> None:
        super().__init__(objective, most_members)
        self.matrix, self.response = matrix, objective.response

    def block(self) -> Block:
        matrix = self.matrix
        self._sparse, self._shift = matrix.split(self.columns)
        if self.needs_gram or gram_pays(matrix, len(self.columns), self._sparse.nnz):
            self._gram = np.ascontiguousarray(matrix.gram(self.columns))
            return super().block()
        self.active_set, self._gram = empty_active_set(0), np.empty((0, 0))
        columns = compressed(self._sparse)
        return SparseBlock.of(*self._vectors(), columns, self._shift, matrix.shape[0])

    def residuals(self, coef: Floats) -> Floats:
        means = np.outer(coef @ self._shift, self.matrix.root_weights)
        return np.asarray(self.response - ((self._sparse @ coef.T).T - means))


class CompressedSet(WorkingSet):
    """All columns, as those of a sparse root of G."""

    def __init__(self, objective: CompressedObjective, most_members: int) -> None:
        super().__init__(objective, most_members)
        self.columns, self.root = np.arange(objective.p), objective.root

    def block(self) -> Block:
        if self.needs_gram:
            self._gram = self._gram if self._gram.size else self.objective.gram_of(self.columns)
            return super().block()
        values, ones, shift, *_ = self.root
        return SparseBlock.of(*self._vectors(), compressed(values), shift, len(ones))

    def residuals(self, coef: Floats) -> Floats:
        return np.empty((len(coef), 0))


@singledispatch
def working_set(objective: Any, most_members: int) -> WorkingSet:
    """The kind that suits how the objective's data are stored."""
    kind: Any = SparseSet if is_sparse(objective) else DenseSet
    found: WorkingSet = kind(objective, objective.matrix, most_members)
    return found


working_set.register(GramObjective, WholeSet)
working_set.register(CompressedObjective, CompressedSet)
