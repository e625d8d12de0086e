"""Numbers as a file spells them: with a decimal point or comma, and perhaps grouped digits."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from surefit.design.distinct import of_polars
from surefit.design.table import option
from surefit.design.text import CODE
from surefit.errors import InputError

OTHER_MARK = {".": ",", ",": "."}
SPACES = "'\u2019 \u00a0\u202f"
# "1,234" is a little over one in Berlin and over a thousand in Boston.
_BEFORE, _AFTER = r"^[+-]?(?:\p{Sc} ?[+-]?)?", r"(?:\s?[%\p{Sc}])?$"
EITHER = rf"{_BEFORE}[1-9]\d{{0,2}}[.,]\d{{3}}{_AFTER}"
GROUPED = rf"{_BEFORE}[\d.]*\d[,{SPACES}]\d[\d.,{SPACES}]*(?:[eE][+-]?\d+)?{_AFTER}"


def _spelling(mark: str, groups: str) -> str:
    whole = rf"[1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d*"
    return rf"{_BEFORE}({whole})([{mark}]\d+)?([eE][+-]?\d+)?{_AFTER}"


def marks_shown(cells: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells can be read only with it."""
    shown = {}
    for mark, other in OTHER_MARK.items():
        some = cells.filter(cells.str.contains(mark, literal=True))
        sure = some.str.contains(_spelling(mark, other + SPACES)) & ~some.str.contains(EITHER)
        shown[mark] = int(sure.sum())
    return shown


def _respelled(cells: pl.Series, mark: str, is_certain: bool) -> pl.Series:
    groups = SPACES + (OTHER_MARK[mark] if is_certain else "")
    plain = cells.str.replace_all(f"[{groups}]", "").str.replace(mark, ".", literal=True)
    return plain.zip_with(cells.str.contains(_spelling(mark, groups)).fill_null(False), cells)


def _parsed(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """As numbers, and whether each is stray. Only what is no plain number is read in Python."""
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    failed = (numbers.is_null() & cells.is_not_null()).arg_true()
    rest, stray = of_polars(cells.gather(failed)), np.zeros(len(cells), bool)
    if len(failed):
        values, is_stray = rest.numbers()
        numbers = numbers.scatter(failed, pl.Series(values[rest.codes]).fill_nan(None))
        stray[failed.to_numpy()] = is_stray[rest.codes]
    return numbers, pl.Series(stray)


def with_numbers(
    frame: pl.DataFrame,
    names: Sequence[str],
    text: Collection[str],
    decimal: str | None,
    doubts_points: bool,
    file: str,
    is_whole: bool = True,
) -> pl.DataFrame:
    """A frame of text, with its columns of numbers as floats. Those in `text` stay as they are.

    With `doubts_points`, "1.234" is a decimal only if another cell shows that points are. A chunk
    of a file may not settle on commas by itself: others may have read "1.234" as a decimal.
    """
    columns = [column.str.strip_chars() for column in frame.get_columns()]
    open_ = [j for j, column in enumerate(columns) if column.name not in text]
    n = frame.height
    if not open_ or not n:
        return frame
    cells = pl.concat([columns[j] for j in open_], rechunk=True)
    shown = {decimal: 1, OTHER_MARK[decimal]: 0} if decimal else marks_shown(cells)
    mark = "," if shown[","] > shown["."] else "."
    if mark == "," and not (decimal or is_whole):
        raise InputError(
            f"{file} has decimal commas further down, which its first rows do not show. "
            f"Name the decimal mark: {option('decimal', ',')}."
        )
    is_certain = shown[mark] > 0 and not shown[OTHER_MARK[mark]]
    if not is_certain and (mark == "," or (doubts_points and not shown["."])):
        doubtful = cells.str.contains(EITHER) & cells.str.contains(".", literal=True)
        if doubtful.any():
            first = doubtful.arg_true()[0]
            raise InputError(
                f"{cells[first]!r} in column {names[open_[first // n]]!r} of {file} may be "
                f"a decimal or thousands. Name the decimal mark: {option('decimal', '.')} or "
                f"{option('decimal', ',')}."
            )
    if mark == "," or cells.str.contains(GROUPED).any():
        cells = _respelled(cells, mark, is_certain)
    numbers, stray = _parsed(cells)
    is_odd = stray | cells.str.contains(CODE).fill_null(False)
    is_word = stray & ~cells.str.contains(_spelling(".", SPACES)).fill_null(False)
    odd, words = (
        np.reshape(one.to_numpy(), (len(open_), n)).sum(axis=1) for one in (is_odd, is_word)
    )
    for k, j in enumerate(open_):
        # Mostly numbers: respelled, so that an error to come points at the cell that is at fault.
        if 2 * words[k] <= n:
            better = cells if odd[k] else numbers
            columns[j] = better.slice(k * n, n).alias(columns[j].name)
    return pl.DataFrame(columns)
