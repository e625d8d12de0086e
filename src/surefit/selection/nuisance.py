"""Estimate the parameters that a family was not given, such as a negative binomial's theta."""

from dataclasses import replace

import numpy as np

from surefit.families import Family
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.objective.standardize import with_family
from surefit.penalties import LeastSquares
from surefit.selection.noise import Pilot, is_plentiful, pilot_at, pilot_fit
from surefit.selection.outliers import wild_rows
from surefit.solvers.procedure import Procedure

# Fit and estimate take turns until the estimate changes by less than this share: roughly for a
# pilot, and exactly where the model is the unpenalized fit itself.
ROUGHLY, EXACTLY = 0.1, 1e-8
MOST_ROUGH_ROUNDS, MOST_ROUNDS = 8, 50
MOST_SPENT = 0.5  # share of the rows' df, that an estimate allows for


def _unpenalized(objective: LikelihoodObjective) -> Pilot:
    tight = replace(objective, options=replace(objective.options, tol=1e-6))
    found = Procedure(LeastSquares()).solve(tight, np.zeros(1))
    return pilot_at(objective, found) if len(found) else pilot_fit(objective)


def _change(before: Family, after: Family) -> float:
    pairs = zip(before.parameters().values(), after.parameters().values(), strict=True)
    return max(np.inf if old is None else abs(new / old - 1) for old, new in pairs)


def with_nuisance(objective: RowObjective, is_unpenalized: bool) -> RowObjective:
    """They describe the data, so every penalty and every fold shares them."""
    if not (family := objective.family).is_incomplete:
        return objective
    assert isinstance(objective, LikelihoodObjective)
    objective = replace(objective, family=getattr(objective.loss, "family", family))  # a stand-in
    is_exact = is_unpenalized and is_plentiful(objective)
    weights = objective.loss.weights.copy()
    if not is_exact:
        weights[wild_rows(objective)] = 0
    for _ in range(MOST_ROUNDS if is_exact else MOST_ROUGH_ROUNDS):
        assert isinstance(objective, LikelihoodObjective)
        (coef, fit), loss = (_unpenalized if is_exact else pilot_fit)(objective), objective.loss
        spent = 0 if is_exact else (np.count_nonzero(coef) + objective.intercept_df) / objective.n
        eta = np.where(weights > 0, fit.eta, 0) + fit.intercept
        found = family.estimated(loss.reweighted(weights), eta, min(spent, MOST_SPENT))
        if (change := _change(objective.family, found)) > EXACTLY:
            objective = with_family(objective, found)
        if change <= (EXACTLY if is_exact else ROUGHLY):
            break
    return objective
