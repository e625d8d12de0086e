"""Where the table sits in a file: its separator, its header and the names in it."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from surefit.errors import InputError

SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur within numbers and names


def split(lines: Iterable[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows of cells, and how many lines have passed after each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    return rows, ends


def find_separator(lines: Sequence[str]) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        if not any(separator in line for line in lines):
            return 0
        try:
            widths = Counter(len(row) for row in split(lines, separator)[0] if len(row) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    return max(SEPARATORS, key=agreement)


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def has_name(row: Sequence[str], names: Collection[str]) -> bool:
    cells = {cell.strip().casefold() for cell in row}
    return any(name.strip().casefold() in cells for name in names)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str], file: str) -> int:
    """The first row that spans the table and holds an expected name, or else just spans it."""
    counts = [_filled(row) for row in rows]
    if not any(counts):
        raise InputError(f"{file} is empty. It needs a header row of column names, and data.")
    spanning = [i for i, count in enumerate(counts) if 2 * count > max(counts)]
    for i in spanning:
        if has_name(rows[i], expected):
            return i
    if not any(character.isalpha() for cell in rows[spanning[0]] for character in cell):
        raise InputError(
            f"{file} has no header: row {spanning[0] + 1} holds numbers. Add a row of column names."
        )
    return spanning[0]


def column_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    """One for each column of the body, "" where the header gives none."""
    names = [cell.strip() for cell in header]
    rows = [row for row in body if len(row) > 1]
    if rows and all(len(row) == len(names) + 1 for row in rows):
        if not any(row[-1].strip() for row in rows):
            return [*names, ""]
        if len(names) > 1:  # R's write.table gives the row names no header cell
            return ["", *names]
    return names
