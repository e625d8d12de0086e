"""What a model keeps of its response, once the family has read it."""

from dataclasses import replace

import numpy as np

from surefit.design.dataset import Dataset, Source
from surefit.design.table import as_frame, listed
from surefit.families import Outcome

# A class with fewer rows than this is missing from some folds.
FEW_ROWS = 5


def described(dataset: Dataset, outcome: Outcome) -> Source:
    """The source, with the labels of the classes, strata or responses."""
    source = replace(dataset.source, stratum_labels=outcome.stratum_labels)
    if outcome.targets is None:
        return replace(source, classes=source.classes or outcome.classes)
    if not outcome.classes:
        frame = as_frame(dataset.y)
        names = tuple(f"y{k}" for k in range(outcome.targets.shape[1]))
        names = names if frame is None else frame.names
        return replace(source, responses=source.responses or names)
    # A table's y is places among its labels, and some may have gone with the rows left out.
    classes = tuple(source.classes[int(k)] if source.classes else k for k in outcome.classes)
    is_counted = np.shape(dataset.counts) == np.shape(outcome.y)
    sizes = np.bincount(outcome.y, np.asarray(dataset.counts, float) if is_counted else None)
    rare = [f"{classes[k]!r} ({sizes[k]:g})" for k in np.flatnonzero(sizes < FEW_ROWS)]
    note = (
        f"Classes with too few rows for every fold, whose probabilities are rough: {listed(rare)}."
        + " The only row of a class is never held out." * bool((sizes == 1).any())
    )
    return replace(source, classes=classes, notes=(*source.notes, *[note] * bool(rare)))
