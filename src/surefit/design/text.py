"""What pieces of text say, as numbers or as labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from surefit.arrays import Flags, Floats

# In lower case. Among categories "None" and "-" are often real answers; among numbers they are not.
NO_CATEGORY = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
NO_NUMBER = {*NO_CATEGORY, "n.a.", "none", "missing", ".", "-", "--", "\u2013", "\u2014", "?"}
NO_NUMBER |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}  # of spreadsheets
BLANK = ""  # the label of a missing value; no other label is empty
CODE = r"^0\d+$"  # a leading zero, which no measurement has
# So few different values may be named classes, such as "2WD" or "3+", however like numbers.
FEW_VALUES = 12
# Accountants write -5 as "(5)" or "5-". A column that does is read as if that were its unit.
LEDGER = "(-)"

_SIGN, _LETTER = r"[^\w\s.,+\u2212-]", r"[^\W\d_]"
_UNIT = re.compile(
    rf"[-+\u2212]?({_SIGN})\s?[-+]?[\d.]"
    rf"|[-+\u2212]?[\d.,]*\d\s?((?:{_LETTER}|\u00b0)(?:{_LETTER}|/){{0,7}}|{_SIGN})$"
)
_NEGATIVE = re.compile(r"\((\D*\d.*)\)|([\d.]+)-")
_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")
_WHOLE = re.compile(r"-?\d+\.0")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def flags(answers: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, answers), bool)


def _is_currency(unit: str) -> bool:
    return len(unit) == 1 and unicodedata.category(unit) == "Sc"


def _without(unit: str, texts: list[str]) -> list[str]:
    """Commas in "$1,200" are thousands. In euros they may be decimal."""
    if unit == LEDGER or _is_currency(unit):
        signed = zip(texts, map(_NEGATIVE.fullmatch, texts), strict=True)
        texts = [f"-{minus[1] or minus[2]}" if minus else text for text, minus in signed]
    leading = re.compile(rf"([-+]?){re.escape(unit)}\s?(.*)")
    suffix, may_lead = unit.lower(), _is_currency(unit)

    def bare(text: str) -> str:
        if not (may_lead and (found := leading.fullmatch(text))):
            return text.removesuffix(suffix).rstrip()
        rest = found[1] + found[2]
        return rest.replace(",", "") if unit != "€" and _THOUSANDS.fullmatch(rest) else rest

    return list(map(bare, texts))


def _plain_numbers(texts: Sequence[str]) -> Floats:
    """NaN for anything else. Python's own `float` would also read "1_2"."""
    return np.array(pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy())


def parse_numbers(texts: Sequence[str], unit: str = "") -> tuple[Floats, Flags]:
    """Trimmed text as floats or NaN, and whether each is stray: neither a number nor missing."""
    numbers, stray = _plain_numbers(texts), np.zeros(len(texts), bool)
    if len(failed := np.flatnonzero(np.isnan(numbers))):
        rest = [texts[k].lower().replace("\u2212", "-", 1) for k in failed.tolist()]
        truths = {"true": "1", "false": "0", "-nan": "", "+nan": ""}
        rest = rest if unit else [truths.get(one, one) for one in rest]
        bare = _without(unit, rest) if unit else rest
        numbers[failed] = _plain_numbers([one if one.isascii() else _narrow(one) for one in bare])
        stray[failed] = np.isnan(numbers[failed]) & ~flags(map(NO_NUMBER.__contains__, rest))
    return numbers, stray


def _narrow(text: str) -> str:
    """Full-width digits as ordinary ones."""
    return unicodedata.normalize("NFKC", text) if re.search("[\uff0b-\uff19]", text) else text


def unit_of(distinct: Sequence[str]) -> str:
    """The one currency or unit that these cells put on their numbers, or "" if there is none."""
    plain, stray = parse_numbers(distinct)
    if not stray.any():
        return ""
    first, is_varied = distinct[int(stray.argmax())], len(distinct) > FEW_VALUES
    found = _UNIT.match(first.strip("()"))
    before, after = found.groups("") if found else ("", "")
    if _is_currency(unit := before or after):
        return "" if parse_numbers(distinct, unit)[1].any() else unit
    if after == "%" or re.match(rf"{_LETTER}|\u00b0", after):
        is_everywhere = not np.nan_to_num(plain).any()  # beside "45%", 0.3 may be a fraction
        is_likely = is_everywhere and (after == "%" or is_varied)
        return after if is_likely and not parse_numbers(distinct, after)[1].any() else ""
    is_likely = is_varied and bool((plain > 0).any()) and not (plain < 0).any()
    return LEDGER if is_likely and not parse_numbers(distinct, LEDGER)[1].any() else ""


def label_of(value: object) -> str:
    """A code is one label, whether it was stored as 3 or as 3.0, as True or as "TRUE"."""
    text = str(value).strip()
    if text.endswith(".0") and _WHOLE.fullmatch(text):
        return text[:-2]
    return _BOOLEANS.get(text, text) if text.isascii() else unicodedata.normalize("NFC", text)


def spelling_key(label: str) -> str:
    """What labels share that differ only by case, width, spacing, a word's final period or leading
    zeros. Single and doubled letters keep their case: AA, Aa and aa are three genotypes."""
    if label.isdecimal():
        return label.lstrip("0") or "0"
    folded = " ".join(unicodedata.normalize("NFKC", label).split()).casefold()
    folded = folded.removesuffix(".") if folded[-3:-1].isalpha() else folded
    return label if len(label) < 9 and re.fullmatch(r".|(?:(.)\1)+", folded) else folded
