"""The predictors whose effect is beyond doubt, fitted without shrinkage.

For a likelihood they are found by forward selection. A penalized path understates each one's gain,
and intervals that start from its best model fall short.
"""

import numpy as np

from surefit.arrays import Indices
from surefit.errors import InputError
from surefit.families.loss import Evaluation
from surefit.inference.information import (
    dispersion,
    effective_events,
    gradient_variances,
    usual_share,
)
from surefit.inference.sandwich import Units
from surefit.inference.wald import Maximum, maximum_likelihood
from surefit.objective.base import unrestricted
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.selection.pilot import strong_columns

# With fewer events than this many times log p, a large effect can pass for chance, and leaving it
# out draws the others towards zero.
EVENTS_PER_LOG = 10
# With fewer events than this for each clear effect, maximum likelihood overstates them.
EVENTS_PER_EFFECT = 5
# Two effects that mask each other may pay only together.
PATIENCE = 2
ENOUGH_COLUMNS = 100  # to judge the effect of dependence by


def _refusal(reason: str) -> InputError:
    return InputError(
        f"Intervals would not hold their level here: {reason}. They need fewer predictors, chosen "
        "without looking at y."
    )


def _most_promising(
    objective: LikelihoodObjective, fit: Evaluation, taken: Indices
) -> tuple[int, float]:
    """The column with the largest score statistic, and that statistic."""
    gradient = objective.unweighted.correlate(fit.score[None])[0]
    variances = gradient_variances(objective, [fit])[0]
    evidence = gradient**2 / np.where(objective.usable & (variances > 0), variances, np.inf)
    evidence[taken] = 0
    return int(evidence.argmax()), float(evidence.max())


def _design_effect(objective: LikelihoodObjective, fit: Evaluation) -> float:
    """How many times the variance of a typical column's gradient is raised by dependent rows."""
    units = Units.of(objective.rows, fit.score)
    if not units.title:
        return 1.0
    usable = np.flatnonzero(objective.usable)
    terms = objective.unweighted.columns(usable[:: len(usable) // ENOUGH_COLUMNS + 1]) * fit.score
    plain = (terms**2 @ (1 / objective.rows.counts.clip(1))).clip(1e-300)
    return max(float(np.mean(np.sum(units.sums(terms) ** 2, axis=1) / plain)), 1.0)


def least_squares_pilot(objective: RowObjective) -> tuple[Indices, Maximum]:
    """The unpenalized columns and the strong ones, fitted without shrinkage."""
    columns = np.union1d(objective.unpenalized, strong_columns(unrestricted(objective)))
    columns = columns[objective.usable[columns]]
    coef = np.linalg.lstsq(objective.matrix.columns(columns).T, objective.response)[0].astype(float)
    fit = objective.loss.evaluate(objective.unweighted.fitted(columns, coef[None])[0])
    return columns, Maximum(coef, fit)


def likelihood_pilot(objective: LikelihoodObjective) -> tuple[Indices, Maximum]:
    """The unpenalized columns, and by forward selection those that each gain 2 log p in deviance:
    the most that any of p useless columns is expected to. Refuses if that is no fair picture."""
    columns, p = objective.unpenalized, int(objective.usable.sum())
    if (current := maximum_likelihood(objective, columns)) is None:
        raise _refusal("the unpenalized predictors have no fit")
    inflation, log_p = _design_effect(objective, current.fit), np.log(max(p, 3))
    rows = 1 / usual_share(objective) / inflation
    events = min(effective_events(objective), objective.n) / inflation
    kind = objective.family.words.events
    worth = f"{events:,.0f}" + " independent ones" * (inflation > 1)
    if events < EVENTS_PER_LOG * log_p:
        raise _refusal(
            f"{p:,} predictors need {np.ceil(EVENTS_PER_LOG * log_p):.0f} {kind}, not {worth}"
        )
    best, lead = (columns, current), 0.0
    while len(columns) < len(best[0]) + PATIENCE:
        if len(best[0]) * EVENTS_PER_EFFECT > events:
            raise _refusal(f"{len(best[0])} or more clear effects need more {kind} than {worth}")
        column, evidence = _most_promising(objective, current.fit, columns)
        if not evidence:
            break
        columns = np.append(columns, column)
        if (larger := maximum_likelihood(objective, columns)) is None:
            break
        scale = dispersion(objective, larger.fit, pooled=True)
        gain = 2 * rows * (current.fit.loss - larger.fit.loss) / scale
        current, lead = larger, lead + gain - 2 * log_p
        if lead > 0:
            best, lead = (columns, current), 0.0
    return best
