"""Estimate the parameters that a family was not given, such as a negative binomial's theta."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.families import Family
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.objective.standardize import with_family
from surefit.penalties import LeastSquares
from surefit.selection.constants import ROWS_PER_COLUMN
from surefit.selection.outliers import wild_rows
from surefit.selection.pilot import Pilot, is_plentiful, pilot_at, pilot_fit
from surefit.solvers.procedure import Procedure

# Fit and estimate take turns until the estimate changes by less than this share: roughly for a
# pilot, and exactly where the model is the unpenalized fit itself.
ROUGHLY, EXACTLY = 0.1, 1e-8
MOST_ROUGH_ROUNDS, MOST_ROUNDS = 8, 50
MOST_SPENT = 0.5  # share of the rows' df, that an estimate allows for
# Huber's loss limits an outlier's pull, but a twentieth of the rows at that limit still raise the
# risk by a quarter, and by more if they lie to one side. So rows this many scales out are set
# aside, if they hold no more than this share of the weight.
GROSS, MOST_GROSS = 5.0, 0.25
TELLING = 15  # a column's chi-square for those rows, beyond the 2 log p of chance


def _unpenalized(objective: LikelihoodObjective) -> Pilot:
    tight = replace(objective, options=replace(objective.options, tol=1e-6))
    found = Procedure(LeastSquares()).solve(tight, np.zeros(1))
    return pilot_at(objective, found) if len(found) else pilot_fit(objective)


def _change(before: Family, after: Family) -> float:
    pairs = zip(before.parameters().values(), after.parameters().values(), strict=True)
    return max(np.inf if old is None else abs(new / old - 1) for old, new in pairs)


def _gross_rows(whole: RowObjective, residuals: Floats, noise: float) -> Flags:
    """Those far from a robust fit, unless a column tells which they are. They are then an effect
    that the fit has missed, or noise that grows with that column."""
    weights = whole.loss.weights
    is_gross: Flags = (np.abs(residuals) > GROSS * np.sqrt(noise)) & (weights > 0)
    if not 0 < weights @ is_gross <= MOST_GROSS:
        return np.zeros_like(is_gross)
    marks = np.array([is_gross, is_gross * np.sign(residuals)])
    marks -= (marks @ weights)[:, None]
    explained = whole.unweighted.correlate(marks * weights) ** 2 / whole.diagonal.clip(1e-300)
    evidence = whole.n * explained.max(axis=1) / (marks**2 @ weights)
    return is_gross & bool(evidence.max() < 2 * np.log(whole.p) + TELLING)


def with_nuisance(
    objective: RowObjective, is_unpenalized: bool, may_set_aside: bool
) -> RowObjective:
    """They describe the data, so every penalty and every fold shares them.

    If it `may_set_aside` rows, a robust family's gross outliers get a weight of 0.
    """
    if not (family := objective.family).is_incomplete:
        return objective
    assert isinstance(objective, LikelihoodObjective)
    whole = objective = replace(objective, family=getattr(objective.loss, "family", family))
    is_exact = is_unpenalized and is_plentiful(objective) and whole.n >= ROWS_PER_COLUMN * whole.p
    is_tame, is_gross = np.ones(len(whole.response), bool), np.zeros(len(whole.response), bool)
    if not is_exact:
        is_tame[wild_rows(objective)] = False
    for _ in range(MOST_ROUNDS if is_exact else MOST_ROUGH_ROUNDS):
        assert isinstance(objective, LikelihoodObjective)
        (coef, fit), loss = (_unpenalized if is_exact else pilot_fit)(objective), objective.loss
        spent = 0 if is_exact else (np.count_nonzero(coef) + objective.intercept_df) / objective.n
        eta = np.where(whole.loss.weights * is_tame > 0, fit.eta, 0) + fit.intercept
        found = family.estimated(
            loss.reweighted(loss.weights * is_tame), eta, min(spent, MOST_SPENT)
        )
        change, before = _change(objective.family, found), is_gross
        if may_set_aside and found.is_robust:
            is_gross = _gross_rows(whole, is_tame * (whole.loss.y - eta), found.known_noise or 0)
            change += np.sum(is_gross != before) / max(is_gross.sum(), 1)
        if change > EXACTLY:
            rows = replace(whole.rows, weights=whole.rows.weights * ~is_gross)
            objective = with_family(replace(whole, rows=rows), found)
        if change <= (EXACTLY if is_exact else ROUGHLY):
            break
    return objective
