"""What the search found in the data that its user should know, in sentences."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from surefit.arrays import Floats, Indices
from surefit.design.table import listed, option
from surefit.objective.base import Objective
from surefit.objective.kinds import LikelihoodObjective, RowObjective, is_dependent
from surefit.objective.partitioned import PartitionedObjective
from surefit.performance.held_out import on_rows
from surefit.results.fit import Fit, training_predictor
from surefit.selection.dependence import unit_column
from surefit.selection.outliers import Wild, determining_column, wild_values
from surefit.solvers.separation import MOST_SOUGHT, PRIOR_SD, SLACK

MOST_NAMED = 5  # wild values
FAR = 2 * PRIOR_SD  # a level's effect, on the scale of the link


def _column(fit: Fit, j: int) -> str:
    return repr(fit.names[j])


def _wild(fit: Fit, objective: RowObjective, place: Callable[[int], str]) -> list[str]:
    farthest: dict[int, Wild] = {}
    found = []
    for wild in wild_values(objective):
        # Among more columns than rows, others stand in for one that is spoiled.
        is_used = fit.penalty.selects and fit.is_selected[wild.column or 0]
        if wild.column is None or objective.p < objective.n or is_used:
            farthest.setdefault(wild.row, wild)
    for row, column, deviations in list(farthest.values())[:MOST_NAMED]:
        name = repr(fit.source.response or "y") if column is None else _column(fit, column)
        value = (objective.rows.y if column is None else objective.matrix.raw_column(column))[row]
        found.append(
            f"{name} is {value:,.6g} at {place(row)}, {deviations:,.0f} standard deviations "
            "from the "
            "other rows, and can decide the fit by itself."
        )
    if found:
        found[-1] += " Correct such a value, or leave its row out, and fit again."
        if objective.family.is_quadratic and any(one.column is None for one in farthest.values()):
            found[-1] += f" If it is real, {option('family', 'huber')} limits its pull."
    return found


def _units(fit: Fit, objective: RowObjective) -> list[str]:
    def residuals(rows: Indices) -> Floats:
        loss = on_rows(objective.loss, rows, objective.rows.counts[rows])
        at = loss.evaluate(training_predictor(fit, objective.rows.take(rows)) - loss.offset)
        return np.asarray(np.atleast_2d(at.score)[0] / loss.weights)

    if (design := fit.source.encoding) is None or fit.source.formula is not None:
        return []
    if (j := unit_column(objective, residuals)) is None or not design.column_of(j).is_plain:
        return []
    return [
        f"{_column(fit, j)} was taken as a quantity, but seems to name units with several rows "
        "each: other columns are constant within it, and its rows err together. If so, give "
        f"{option('clusters', fit.names[j])}. Without that, the figures are too kind for new "
        "units, and the intervals too narrow."
    ]


def _separation(fit: Fit, columns: Sequence[int], holder: str) -> list[str]:
    if not columns:
        return []
    return [
        f"Separation: some rows are fitted exactly by {listed(_column(fit, j) for j in columns)}, "
        f"as when a level never has the event. The best coefficient is infinite, and {holder} "
        "keeps it finite: trust its sign, but not its size."
    ]


def _under_priors(fit: Fit) -> list[int]:
    return list(fit.path.solution.separating.get(fit.lam, ())) if fit.path else []


def separation(fit: Fit) -> list[str]:
    """Of the columns whose coefficients would be infinite at the fit's lambda."""
    return _separation(fit, _under_priors(fit), "a weak prior")


def _barely_held(fit: Fit, objective: Objective) -> list[str]:
    """Of separating levels that a light penalty lets go further than the weak prior would.

    Their held-out rows are fitted ever better as lambda falls, so the search does not stop them.
    """
    if not isinstance(objective, LikelihoodObjective) or fit.coef.ndim > 1:
        return []
    loss, sizes = objective.loss, np.abs(fit.coef)
    sizes[_under_priors(fit)] = 0

    def runs_off(j: int) -> bool:
        change = fit.coef[j] * objective.matrix.raw_column(j)
        reach = float(np.ptp(change[loss.weights > 0]))
        return reach > FAR and loss.recedes(change, SLACK * reach)

    far = np.flatnonzero(sizes > FAR)
    largest = far[np.argsort(-sizes[far])[:MOST_SOUGHT]].tolist()
    return _separation(fit, list(filter(runs_off, largest)), "only a light penalty")


def _notes(fit: Fit, given: Objective, objective: Objective) -> list[str]:
    """What was learnt of the rows and columns of `given`, on the way to `objective`."""
    notes = []
    if len(lone := np.flatnonzero(given.usable & ~objective.usable)):
        names = listed(_column(fit, j) for j in lone.tolist())
        notes.append(f"Given no effect, since a single row would decide it: {names}.")
    if isinstance(objective, RowObjective) and not is_dependent(given):
        if (clusters := objective.rows.clusters) is not None:
            sizes = np.bincount(clusters)
            notes.append(
                f"{sizes[sizes > 1].sum():,} rows have a twin, with the same predictors and nearly "
                "the same response. Twins were kept together, as clusters."
            )
        if fit.assessment and fit.assessment.is_order_doubted:
            notes.append(
                "Neighbouring rows have like residuals, as when they are in time or listed by "
                "place. The figures are for new rows that lie among these. If they are to be "
                "later ones, or from other places, give `ordered_by` or `clusters`."
            )
        elif objective.rows.order is not None:
            notes.append(
                "The residuals follow the order of the rows, as in a time series, so the "
                "figures are for later rows. Give `ordered_by` or `clusters` to choose the model "
                "that way too. If new rows will lie among these, shuffle the rows."
            )
    return notes


def with_cautions(fit: Fit, given: Objective, place: Callable[[int], str]) -> Fit:
    """`given` is the objective before the search, and `place` names one of its rows."""
    objective, found = fit.training("Checking the data").objective, []
    if isinstance(objective, RowObjective):
        found += _wild(fit, objective, place)
        found += [] if is_dependent(given) else _units(fit, objective)
        found += _barely_held(fit, objective)
    seen = objective.sample if isinstance(objective, PartitionedObjective) else objective
    if (leak := determining_column(seen)) is not None:
        found.append(
            f"{_column(fit, leak)} determines the response exactly, which is likely a leak. "
            "Leave it "
            "out unless it will be known when you predict."
        )
    source = replace(fit.source, notes=(*fit.source.notes, *_notes(fit, given, objective)))
    return replace(fit, cautions=(*found, *fit.cautions), source=source)
