"""What the cells of one column say, as numbers or as labels."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from surefit.arrays import Floats, Indices
from surefit.design.table import Table, option
from surefit.errors import InputError

# In lower case. Among categories "None" and "-" are often real answers; among numbers they are not.
NO_CATEGORY = ["", "na", "n/a", "#n/a", "<na>", "nan", "null"]
NO_NUMBER = [*NO_CATEGORY, "n.a.", "none", "missing", ".", "-", "--", "\u2013", "\u2014", "?"]
NO_NUMBER += ["#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"]  # of spreadsheets
BLANK = ""  # the label of a missing value; no other label is empty
MISSING_CODE, UNSEEN_CODE = -1, -2
CODE = r"^0\d+$"  # a leading zero, which no measurement has
# So few different values may be named classes, such as "2WD" or "3+", however like numbers.
FEW_VALUES = 12
_UNIT = (
    r"^[-+\u2212]?(\p{Sc})\s?[-+]?[\d.]"
    r"|^[-+\u2212]?[\d.,]*\d\s?([\p{Sc}%]|[\p{L}\u00b0][\p{L}/]{0,7})$"
)
# Accountants write -5 as "(5)" or "5-". A column that does is read as if that were its unit.
LEDGER = "(-)"
_NEGATIVE = r"^\((.*\d.*)\)$|^([\d.]+)-$"


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def _is_currency(unit: str) -> bool:
    return bool(pl.Series([unit]).str.contains(r"\p{Sc}")[0])


def _without(unit: str, text: pl.Series) -> pl.Series:
    """Commas in "$1,200" are thousands. In euros they may be decimal."""
    if unit == LEDGER or _is_currency(unit):
        text = text.str.replace(_NEGATIVE, "-$1$2")
    sign = re.escape(unit.lower())
    ends = rf"^([-+]?){sign}\s?|\s?{sign}$" if _is_currency(unit) else rf"()\s?{sign}$"
    bare = text.str.replace(ends, "$1")
    if _is_currency(unit):
        is_grouped = text.str.contains(r"^-?\p{Sc}\s?-?\d{1,3}(,\d{3})+(\.\d+)?$") & (unit != "€")
        return bare.str.replace_all(",", "").zip_with(is_grouped, bare)
    return bare


def parse_numbers(cells: pl.Series, unit: str = "") -> tuple[pl.Series, pl.Series]:
    """Text as floats, and whether each cell is stray: neither a number nor a missing value."""
    text = trimmed(cells)
    numbers = text.cast(pl.Float64, strict=False)
    failed = numbers.is_null().arg_true()
    stray = pl.zeros(len(text), pl.Boolean, eager=True)
    if len(failed):
        rest = text.gather(failed).str.to_lowercase().str.replace("\u2212", "-", literal=True)
        bare = _without(unit, rest) if unit else rest.replace({"true": "1", "false": "0"})
        bare = bare.str.normalize("NFKC").zip_with(bare.str.contains("[\uff0b-\uff19]"), bare)
        second = bare.cast(pl.Float64, strict=False)
        numbers = numbers.scatter(failed, second)
        stray = stray.scatter(failed, second.is_null() & ~rest.is_in(NO_NUMBER))
    return numbers.fill_nan(None), stray


def unit_of(distinct: pl.Series) -> str:
    """The one currency or unit that these cells put on their numbers, or "" if there is none."""
    text = trimmed(distinct)
    plain, stray = parse_numbers(text)
    first = text.filter(stray).head(1).str.strip_chars("()").str.extract_groups(_UNIT)
    unit = next((one for row in first.struct.unnest().rows() for one in row if one), "")
    if (
        not unit
        and stray.any()
        and len(text) > FEW_VALUES
        and not parse_numbers(text, LEDGER)[1].any()
    ):
        return LEDGER if (plain > 0).any() and not (plain < 0).any() else ""
    if not unit or parse_numbers(text, unit)[1].any():
        return ""
    if _is_currency(unit):
        return unit
    is_everywhere = not (plain != 0).any()  # beside "45%", a bare number may be a fraction
    return unit if is_everywhere and (unit == "%" or len(text) > FEW_VALUES) else ""


def cells_of(table: Table, name: str) -> pl.Series:
    cells = table.column(name)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(f"Column {name!r} holds {cells.dtype}, not single numbers or labels.")
    if cells.dtype.is_float():
        return cells + 0.0  # -0.0 is no label of its own
    return cells.cast(pl.Int64) if cells.dtype == pl.Duration else cells


def stray_cell(table: Table, name: str, stray: pl.Series, wanted: str = "a plain number") -> str:
    """A sentence on the first of the cells that are flagged, and how to mend it."""
    rows = stray.arg_true()
    cell = str(cells_of(table, name)[rows[0]])
    others = f" (as are {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    found = f"Column {name!r} has {cell[:60]!r} at {table.place(rows[0])}"
    advice = "Correct it, or leave the cell empty."
    if table.has_decimal_option and "," in cell and not any(map(str.isalpha, cell)):
        marks = f"{option('decimal', '.')} or {option('decimal', ',')}"
        advice = f"If it is one, {marks} names its decimal mark."
    return f"{found}, which is not {wanted}{others}. {advice}"


def numbers_of(table: Table, name: str, unit: str | None = None) -> Floats:
    """A column that must be numbers, with NaN for missing values. None stands for its own unit."""
    if name in table.numeric:
        values: Any = table.block([name])
        return np.array(values.toarray() if sparse.issparse(values) else values, float)[:, 0]
    cells = cells_of(table, name)
    if cells.dtype.is_temporal():
        raise InputError(f"Column {name!r} holds dates or times. Turn it into numbers first.")
    numbers, stray = parse_numbers(cells, unit_of(cells.unique()) if unit is None else unit)
    if stray.any():
        raise InputError(stray_cell(table, name, stray))
    return np.array(numbers.to_numpy(), float)


def require_no_infinity(table: Table, name: str, values: Floats) -> None:
    if np.isinf(values).any():
        where = table.place(int(np.isinf(values).argmax()))
        raise InputError(f"Column {name!r} has infinity at {where}. Remove or replace it.")


def as_labels(cells: pl.Series, kept: Collection[str] | None) -> pl.Series:
    """BLANK for a missing value. Spellings of one such as "NA" stay if in `kept`, or it is None."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    # A code is one level, whether it was stored as 3 or as 3.0, as True or as "TRUE".
    text = trimmed(cells).str.replace(r"^(-?\d+)\.0$", "$1").str.normalize("NFC")
    text = text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
    if kept is None:
        return text
    return text.set(text.str.to_lowercase().is_in(NO_CATEGORY) & ~text.is_in(list(kept)), BLANK)


def count_labels(cells: pl.Series, is_typed: bool, counts: Floats | None = None) -> dict[str, int]:
    """How often each label occurs, in sorted order. Among typed categories "NA" is a label."""
    if counts is None:
        found = cells.alias("cell").value_counts()
    else:
        found = (
            pl.DataFrame({"cell": cells, "count": counts.astype(np.int64)}).group_by("cell").sum()
        )
    found = found.with_columns(cell=as_labels(found["cell"], None if is_typed else ()))
    return dict(found.group_by("cell").sum().sort("cell").iter_rows())


def declared_order(cells: pl.Series) -> tuple[str, ...]:
    """The labels in the order that the column's type gives them, if it gives one."""
    if not isinstance(cells.dtype, pl.Enum):
        return ()
    return tuple(dict.fromkeys(as_labels(cells.dtype.categories, None)))


def is_typed(cells: pl.Series) -> bool:
    return cells.dtype in (pl.Categorical, pl.Enum)


def spelling_key(label: str) -> str:
    """What labels share that differ only by case, spacing or leading zeros. Single and doubled
    letters keep their case: AA, Aa and aa are three genotypes."""
    if label.isdecimal():
        return label.lstrip("0") or "0"
    folded = " ".join(label.split()).casefold()
    return label if len(label) < 9 and re.fullmatch(r".|(?:(.)\1)+", folded) else folded


def codes_of(
    cells: pl.Series, places: Mapping[str, int], is_lenient: bool = False
) -> tuple[Indices, list[str]]:
    """Each row's value in `places`, MISSING_CODE or UNSEEN_CODE; and the unseen labels.

    If `is_lenient`, a new spelling of a known label counts as that label.
    """
    distinct = cells.drop_nulls().unique(maintain_order=True)
    labels, blank = as_labels(distinct, places).to_list(), places.get(BLANK, MISSING_CODE)
    known = {**places, BLANK: blank}
    if is_lenient and (new := [label for label in labels if label not in known]):
        by_key = {spelling_key(label): place for label, place in places.items()}
        known |= {label: by_key.get(spelling_key(label), UNSEEN_CODE) for label in new}
    codes = [known.get(label, UNSEEN_CODE) for label in labels]
    unseen = [label for label, code in zip(labels, codes, strict=True) if code == UNSEEN_CODE]
    if not codes:
        return np.full(len(cells), blank), unseen
    text = distinct.cast(pl.String)
    mapped = cells.cast(pl.String).replace_strict(text, codes, default=blank, return_dtype=pl.Int32)
    return np.asarray(mapped.to_numpy()), unseen
