from typing import NamedTuple

import numpy as np

from surefit.errors import InputError
from surefit.objective.standardize import reweighted
from surefit.selection.folds import _splits


class Split(NamedTuple):
    training: np.ndarray
    held: np.ndarray


def splits(objective, folds, seed):
    r = objective.rows
    n = len(r.y)
    c = r.counts * (r.weights > 0)
    s = [
        Split(c * np.bincount(a, minlength=n), c * np.bincount(b, minlength=n))
        for a, b in _splits(objective, r, folds, seed)[1]
    ]
    s = [x for x in s if x.held.any()]
    if not all(x.training.any() for x in s):
        raise InputError("too few rows")
    return s


def training_objective(objective, split):
    r = objective.rows
    return reweighted(objective, r.weights * split.training / r.counts.clip(1), split.training)
