"""How many times its family's own variance a response's is."""

import numpy as np

from surefit.arrays import Floats
from surefit.families.loss import Evaluation


def pearson_dispersion(
    at: Evaluation, shares: Floats | float, residual_df: float, counts: Floats | None = None
) -> float:
    """Pearson's statistic over the residual df.

    At a dispersion of 1, a row's score has `shares` times its curvature as its variance. A row
    whose share is 0 is left out. Given the rows' `counts`, they are pooled by those variances, as
    they are in a gradient: the excess that a shrunken fit leaves is mostly in the large counts.
    """
    is_seen = np.broadcast_to(np.greater(shares, 0), at.score.shape)
    squares, variances = at.score[is_seen] ** 2, (at.curvature * shares)[is_seen].clip(1e-300)
    if counts is None:
        return float(np.sum(squares / variances)) / residual_df
    counts = counts[is_seen]
    return float(np.sum(squares / counts) / variances.sum() * counts.sum()) / residual_df
