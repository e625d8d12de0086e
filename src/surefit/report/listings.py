"""The tables by predictor as cells of text, shared by the summary, the report and notebooks."""

from typing import NamedTuple

import numpy as np

from surefit.checks import as_count
from surefit.design.table import counted, listed
from surefit.inference.table import DEBIASED, Term
from surefit.report.wording import figure, number, percent, printable
from surefit.results.tables import (
    DISCOVERY_RATE,
    Frequencies,
    Intervals,
    PredictorTable,
)

STABLE = 0.8
LONGEST_NAME = 40


class Row(NamedTuple):
    cells: tuple[str, ...]
    note: str = ""  # stands in for the cells that are missing
    is_strong: bool = False
    bar: float = 0.0  # from -1 to 1, for a page to draw


class Listing(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: list[Row]
    left_out: int
    remarks: list[str]

    def trimmed(self) -> "Listing":
        """Without the columns that are empty."""
        kept = [k for k in range(len(self.header)) if any(row.cells[k] for row in self.rows)]
        rows = [row._replace(cells=tuple(row.cells[k] for k in kept)) for row in self.rows]
        return self._replace(header=tuple(self.header[k] for k in kept), rows=rows)


def method_phrase(method: str, robust: bool, units: str) -> str:
    """How intervals were made."""
    how = "debiasing" if method == DEBIASED else f"{method} on all predictors"
    errors = f"{'robust' if robust else 'classical'} standard errors"
    return f"by {how}, with {errors}" + (units and f" from {units}")


def probability(value: float) -> str:
    if np.isnan(value):
        return ""
    if value < 1e-15:
        return "<1e-15"
    return f"{value:.0e}" if value < 1e-3 else f"{value:.3f}"


def _cells(name: str, table: Intervals | Term, place: int | tuple[()]) -> tuple[str, ...]:
    *figures, p_value = (
        float(np.asarray(getattr(table, field))[place])
        for field in ("estimate", "debiased", "se", "lower", "upper", "p_value")
    )
    return printable(name, LONGEST_NAME), *map(figure, figures), probability(p_value)


def _interval_row(table: Intervals, j: int) -> Row:
    cells, q_value = _cells(table.names[j], table, j), float(table.q_value[j])
    if table.notes[j]:
        return Row(cells[:2], f"no interval: {table.notes[j]}")
    return Row((*cells, probability(q_value)), is_strong=q_value <= DISCOVERY_RATE)


def _interval_remarks(table: Intervals) -> list[str]:
    found = int(np.sum(table.q_value <= DISCOVERY_RATE))
    verdict = (
        f"{counted(found, 'predictor')} {'has' if found == 1 else 'have'} q at most "
        f"{DISCOVERY_RATE:g}; expect about that share of such predictors to have no effect."
        if found
        else f"No predictor here has q at most {DISCOVERY_RATE:g}."
    )
    remarks = [
        f"{verdict} Each effect holds all other predictors fixed, so among correlated ones a large "
        "q does not show that there is none."
    ]
    if len(table) < table.n_predictors:
        remarks.append(
            f"The table covers {len(table):,} of {table.n_predictors:,} predictors. Its q-values "
            "allow for them all, and may be higher than in the whole table."
        )
    for note in sorted(set(table.notes) - {""}):
        names = [name for name, own in zip(table.names, table.notes, strict=True) if own == note]
        remarks.append(f"No interval ({note}): {printable(listed(names))}.")
    return remarks


def _intervals(table: Intervals, most: int | None) -> Listing:
    rows = [_interval_row(table, j) for j in table.order[:most]]
    left_out = len(table) - len(rows)
    if table.intercept is not None:
        rows.insert(0, Row((*_cells("(intercept)", table.intercept, ()), "")))
    header = "Predictor", "Estimate", "Debiased", "Std. error", "Lower", "Upper", "p", "q"
    how = method_phrase(table.method, table.robust, table.units)
    title = f"{100 * table.level:.10g}% intervals {how}"
    return Listing(title, header, rows, left_out, _interval_remarks(table))


def _frequencies(table: Frequencies, most: int | None) -> Listing:
    shown = np.lexsort([table.estimate == 0, -table.frequency])[:most]
    rows = [
        Row(
            (printable(table.names[j], LONGEST_NAME), figure(table.estimate[j]), percent(share)),
            is_strong=share >= STABLE,
        )
        for j, share in zip(shown, table.frequency[shown].tolist(), strict=True)
    ]
    stable, bound = int(np.sum(table.frequency >= STABLE)), table.expected_false(STABLE)
    verdict = f"{stable:,} of {len(table):,} reached {percent(STABLE)}"
    if bound < stable:  # a higher bound says nothing
        verdict += f", where chance would give at most {number(bound, 2)} on average"
    remark = (
        f"{verdict}. A frequency is not the probability of an effect, and correlated predictors "
        "share theirs."
    )
    title = f"Selection in {table.halves:,} refits on half of the rows"
    header = "Predictor", "Estimate", "Selected"
    return Listing(title, header, rows, len(table) - len(rows), [remark])


def listing(table: PredictorTable, most: int | None) -> Listing:
    """The `most` leading rows, and what a reader needs to know of them."""
    most = None if most is None else as_count("most", most, 0)
    if isinstance(table, Intervals):
        return _intervals(table, most)
    assert isinstance(table, Frequencies)
    return _frequencies(table, most)
