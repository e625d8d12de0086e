"""What a model takes from its training rows besides coefficients."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Floats
from surefit.families.cox import Cox
from surefit.objective.base import Objective
from surefit.objective.rows import Rows
from surefit.results.model import Model


def training_predictor(model: Model, rows: Rows) -> Floats:
    """(n,) the linear predictor, offset included. It means nothing for a row of weight 0."""
    used = np.flatnonzero(model.coef)
    linear = rows.matrix.fitted(used, model.coef[None, used])[0] / rows.matrix.root_weights
    return np.asarray(linear + model.intercept + rows.offset)


def with_likelihood(model: Model, objective: Objective) -> Model:
    """With the null deviance, and for Cox the baseline hazards."""
    likelihood, rows = objective.likelihood, objective.rows
    if likelihood is None or rows is None:
        return model
    null = likelihood.evaluate(np.zeros(len(rows.y)))
    model = replace(model, null_error=max(2 * null.loss, 0.0))
    if not isinstance(likelihood, Cox):
        return model
    baselines = likelihood.baselines(training_predictor(model, rows))
    return replace(model, ties="efron" if likelihood.efron else "breslow", baselines=baselines)
