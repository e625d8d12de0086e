"""What was done to a table on its way to a fit, in sentences."""

from collections.abc import Mapping, Sequence

from surefit.design.encoding import Column, listed_counts
from surefit.design.table import counted, listed
from surefit.errors import InputError


def no_response(rows: int, *names: str | None) -> str:
    return f"Left out {counted(rows, 'row')} with no {' or no '.join(map(repr, names))}."


def no_values(names: Sequence[str]) -> str:
    return f"Left out for having no values: {listed(map(repr, names))}."


def rows_dropped(rows: int, gaps: Mapping[str, int]) -> str:
    return f"Left out {counted(rows, 'row')} with missing values in {listed_counts(gaps)}."


def copies_merged(rows: int) -> str:
    return f"Merged {counted(rows, 'row')} into others that are exactly the same, as weight."


def imputed(gaps: Mapping[str, int]) -> str:
    return f"Missing values were filled in with the column's mean: {listed_counts(gaps)}."


def indicators(categories: Sequence[Column]) -> str:
    described = (
        f"{one.name!r} ({counted(len(one.levels), 'level')}"
        + (")" if one.baseline is None else f", baseline {one.baseline!r})")
        for one in categories
    )
    return f"Encoded as indicators: {listed(described)}."


def nothing_to_fit(file: str | None, has_columns: bool, notes: Sequence[str]) -> InputError:
    lacking = "rows" if has_columns else "predictor columns"
    return InputError(" ".join([f"{file or 'X'} has no {lacking} to fit.", *notes]))
