"""FILE as a table in memory, or as a stream of chunks."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefit.cli import values
from surefit.cli.console import Step
from surefit.errors import InputError
from surefit.options import DataOptions

if TYPE_CHECKING:
    from surefit.design.table import Table
    from surefit.io.reading import Reading

# Fixed, so that a file gives the same answer on every machine.
LARGE_BYTES = 1e9


def inputs(file: str) -> list[str]:
    from surefit.io.chunks import files_in

    return [file] if file == "-" else list(map(str, files_in(Path(file))))


def reading(
    expected: Sequence[str], text: Sequence[str], separator: str | None, decimal: str | None,
    encoding: str, sheet: str | None, has_header: bool,
) -> "Reading":  # fmt: skip
    from surefit.io.reading import Reading

    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator or "", separator)
    return Reading(expected, text, separator, decimal, values.encoding(encoding), sheet, has_header)


def opened(
    file: str, how: "Reading", stream: bool | None, scheduler: str | None, step: Step,
    needs_rows: Callable[["Table"], bool] = lambda first: False,
) -> tuple[Any, "Table"]:  # fmt: skip
    """The data, and its first chunk. Of a table that is read whole, these are the same.

    A large file is streamed unasked, unless its first chunk shows that the work `needs_rows`.
    """
    from surefit.io.chunks import size_in_memory
    from surefit.io.files import read_table
    from surefit.large.streams import FileStream

    path = Path(file)
    if file == "-" and sys.stdin.isatty():
        raise InputError("FILE is -, but nothing is piped in. Give a file name.")
    is_folder = file != "-" and path.is_dir()
    if stream is False and (is_folder or scheduler):
        raise InputError("A folder, or a file on a cluster, is always streamed. Omit --no-stream.")
    is_pipe = file == "-" or (path.exists() and not is_folder and not path.is_file())
    if is_pipe and (stream or scheduler):
        raise InputError("A pipe cannot be streamed, since it may need reading twice. Give a file.")
    is_asked = bool(stream or scheduler or is_folder)
    is_free = stream is None and not is_pipe
    if is_asked or (is_free and size_in_memory(path, how) > LARGE_BYTES):
        data = FileStream(path, how, scheduler, step)
        first = data.first()
        if is_asked or not needs_rows(first):
            return data, first
    table = read_table(file, how)
    return table, table


def is_uneven(first: "Table", y: Any, roles: DataOptions) -> bool:
    """Whether the first chunk shows noise that would turn a fit in memory from SURE to CV."""
    from surefit.api import fit_path
    from surefit.design.roles import checked
    from surefit.selection.heteroscedasticity import noise_follows_leverage
    from surefit.threads import serial_blas

    try:
        if (family := checked(roles).family) and not family.is_quadratic:
            return False
        objective = fit_path(first, y, n_lambdas=1, **vars(roles)).objective
        with serial_blas():
            return objective.family.is_quadratic and bool(noise_follows_leverage(objective))
    except InputError:
        return False  # whether the whole table is at fault is for the pass to say
