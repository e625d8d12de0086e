"""What the cells of a column mean: numbers, categories, or something to ask the user about."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from surefit.arrays import Floats
from surefit.design.table import Table, option
from surefit.errors import InputError

# In lower case. Among categories "None" and "-" are often real answers; among numbers they are not.
NO_CATEGORY = ["", "na", "n/a", "#n/a", "<na>", "nan", "null"]
NO_NUMBER = [*NO_CATEGORY, "n.a.", "none", "missing", ".", "-", "--", "\u2013", "\u2014", "?"]
# Text with more levels than this, or with hardly a repeat, is a category only if the user says so.
MOST_LEVELS, FEW_LEVELS = 50, 5

CODE = r"^0\d+$"  # a leading zero, which no measurement has
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    r"(?i)^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}[-/]\d\d$|\d{1,2}:\d\d"
    rf"|(\d{{1,2}}[-. ]+)?{_MONTH}[-., ]+\d)"
)
# A number with grouping, a currency or a unit: "1,200", "$5", "(3.1)", "12 kg".
DRESSED_NUMBER = r"^[^\p{L}\d]{0,3}\d[\d.,'\s]*\D{0,12}$"


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def parse_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Text as floats, and whether each cell is stray: neither a number nor a missing value."""
    text = _trimmed(cells)
    numbers = text.cast(pl.Float64, strict=False)
    failed = numbers.is_null().arg_true()
    rest = text.gather(failed).str.to_lowercase().str.replace("\u2212", "-", literal=True)
    second = rest.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    stray = pl.zeros(len(text), pl.Boolean, eager=True)
    if len(failed):
        numbers = numbers.scatter(failed, second)
        stray = stray.scatter(failed, second.is_null() & ~rest.is_in(NO_NUMBER))
    return numbers.fill_nan(None), stray


def _cells(table: Table, name: str) -> pl.Series:
    cells = table.column(name)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(
            f"Column {name!r} holds {cells.dtype}, not single numbers or labels. "
            f"Leave it out with {option('drop', name)}."
        )
    return cells.cast(pl.Int64) if cells.dtype == pl.Duration else cells


def _stray_error(table: Table, name: str, advice: str = "") -> InputError:
    cells = _cells(table, name)
    stray = parse_numbers(cells)[1].arg_true()
    cell = str(cells[stray[0]])
    others = f" (as are {len(stray) - 1:,} more)" if len(stray) > 1 else ""
    if table.has_decimal_option and "," in cell and not any(map(str.isalpha, cell)):
        marks = f"{option('decimal', ',')} or {option('decimal', '.')}"
        advice = f" If it is a number, name the decimal mark: {marks}.{advice}"
    return InputError(
        f"Column {name!r} has {cell[:60]!r} at {table.place(stray[0])}, which is not a plain "
        f"number{others}. Write the number alone, or leave the cell empty.{advice}"
    )


def numbers_of(table: Table, name: str) -> Floats:
    """A column that must be numbers, with NaN for missing values."""
    if name in table.numeric:
        return np.array(table.column(name).cast(pl.Float64).to_numpy(), float)
    if table.column(name).dtype.is_temporal():
        raise InputError(f"Column {name!r} holds dates or times. Turn it into numbers first.")
    numbers, stray = parse_numbers(_cells(table, name))
    if stray.any():
        raise _stray_error(table, name)
    return np.asarray(numbers.to_numpy(), float)


def _labels(cells: pl.Series, kept: Collection[str] | None) -> pl.Series:
    """Null for a missing value. Spellings of one such as "NA" stay if in `kept`, or it is None."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    # A code is one level, whether it was stored as 3 or as 3.0, as True or as "TRUE".
    text = _trimmed(cells).str.replace(r"^(-?\d+)\.0$", "$1").str.normalize("NFC")
    text = text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
    absent = text == ""
    if kept is not None:
        absent |= text.str.to_lowercase().is_in(NO_CATEGORY) & ~text.is_in(list(kept))
    return text.set(absent, None)


def codes_of(table: Table, name: str, levels: tuple[str, ...]) -> tuple[Floats, list[str]]:
    """Each row's place in `levels`, NaN if missing and -1 if unseen; and the unseen labels."""
    cells = _cells(table, name).cast(pl.String)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    places = {level: float(k) for k, level in enumerate(levels)}
    labels = _labels(distinct, levels).to_list()
    codes = [np.nan if label is None else places.get(label, -1.0) for label in labels]
    unseen = [label for label, code in zip(labels, codes, strict=True) if code == -1]
    if not codes:
        return np.full(len(cells), np.nan), unseen
    mapped = cells.replace_strict(distinct, codes, default=np.nan, return_dtype=pl.Float64)
    return np.asarray(mapped.to_numpy(), float), unseen


def _is_mostly(flags: pl.Series, counts: pl.Series) -> bool:
    """Whether half of the distinct values are flagged, or half of the cells."""
    return 2 * flags.sum() >= len(flags) or 2 * counts.filter(flags).sum() >= counts.sum()


def _ways(name: str) -> str:
    return f"{option('drop', name)}, or take it as categories with {option('categorical', name)}"


def not_numbers(table: Table, name: str) -> str:
    """Why a column of text cannot be read as numbers; empty if it can."""
    if not parse_numbers(_cells(table, name).unique())[1].any():
        return ""
    return str(_stray_error(table, name, f" Or leave the column out with {_ways(name)}."))


def _require_words(name: str, text: pl.Series, counts: pl.Series, why: Callable[[], str]) -> None:
    """Refuse text that is more likely numbers or dates than categories."""
    if _is_mostly(text.str.contains(DATE), counts):
        raise InputError(
            f"Column {name!r} holds dates or times, such as {text[0]!r}. Turn it into numbers, "
            f"such as days since a start, or leave it out with {_ways(name)}."
        )
    dressed = text.str.contains(DRESSED_NUMBER)
    units = text.filter(dressed).str.replace_all(r"[\d\W]", "").n_unique()  # "1st", "2nd": several
    is_measured = _is_mostly(dressed, counts) and (units == 1 or len(text) > 2 * units)
    if is_measured or _is_mostly(parse_numbers(text)[0].is_not_null(), counts):
        raise InputError(why())


def _require_repeats(name: str, text: pl.Series, counts: pl.Series) -> None:
    if len(text) > MOST_LEVELS or len(text) > max(FEW_LEVELS, counts.sum() / 2):
        raise InputError(
            f"Column {name!r} has {len(text):,} different values in {counts.sum():,} rows, such as "
            f"{text[0][:60]!r}, and looks like an identifier. Leave it out with "
            f"{_ways(name)}."
        )


def is_typed(table: Table, name: str, declared: bool) -> bool:
    """Whether the user or the column's type says that it is categories."""
    return declared or table.column(name).dtype in (pl.Categorical, pl.Enum)


def count_levels(table: Table, name: str, typed: bool, is_text: bool = False) -> dict[str, int]:
    """How often each level occurs. Numbers written as text have no levels, unless `is_text`."""
    cells = _cells(table, name)
    tally = cells.alias("cell").value_counts().sort("cell")
    if not (typed or is_text or parse_numbers(tally["cell"])[1].any()):
        if not cells.dtype.is_temporal():
            return {}
        numbers_of(table, name)
    labels = _labels(tally["cell"], None if typed else ())
    tally = tally.with_columns(cell=labels).drop_nulls().group_by("cell").sum().sort("cell")
    return dict(tally.iter_rows())


def require_categories(
    name: str, levels: dict[str, int], declared: bool, why: Callable[[], str] | None
) -> None:
    """Refuse levels that look like something else. For plain text, `why` gives `not_numbers`."""
    text, counts = pl.Series(list(levels), dtype=pl.String), pl.Series(list(levels.values()))
    if why is not None:
        _require_words(name, text, counts, why)
    if not declared:
        _require_repeats(name, text, counts)


def level_counts(table: Table, name: str, declared: bool) -> dict[str, int]:
    """`count_levels`, for a whole column that is fit to be categories."""
    typed = is_typed(table, name, declared)
    if levels := count_levels(table, name, typed):
        why = None if typed else lambda: not_numbers(table, name)
        require_categories(name, levels, declared, why)
    return levels
