"""How the command meets its surroundings: messages, progress, exit status and output files."""

import io
import os
import re
import shlex
import sys
import warnings
from ast import literal_eval
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import typer
from typer.core import TyperCommand

from surefit.errors import InputError, OutOfMemoryError, short_of_memory

MISTAKE, FAILURE = 2, 1  # exit statuses: the input is at fault; the system refused


class Recorded(TyperCommand):
    """A command that keeps its arguments as they were typed, to offer them back corrected."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        return super().parse_args(ctx, args)


def _flag(name: str, value: Any) -> str:
    """An option of the library, as it is typed in a shell."""
    name = name.replace("_", "-")
    if value is False:
        return f"--no-{name}"
    words = map(str, value if isinstance(value, list) else [value])
    return " ".join(f"--{name} {shlex.quote(word)}" for word in words)


def _respelled(advice: re.Match[str]) -> str:
    try:
        return _flag(advice[1], literal_eval(advice[2]))
    except (SyntaxError, ValueError):  # a user's text that only looks like advice
        return advice[0]


def say(kind: str, message: object) -> None:
    """To standard error, with the library's `name=value` advice spelled as flags."""
    from surefit.report.wording import printable

    text = re.sub(r"`(\w+)=(.+?)`", _respelled, str(message))
    text = re.sub(r"`(exposure|missing|offset|strata|trials)`", r"--\1", text)
    print(f"{kind}:", "\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def _corrected(error: InputError, context: typer.Context | None) -> str:
    """The message; for the faults of a table, with the whole command that gets past them."""
    from surefit.design.learning import TableError

    if not (isinstance(error, TableError) and context):
        return str(error)
    flags = " ".join(_flag(name, value) for name, value in error.fixes.items())
    command = f"{context.command_path} {shlex.join(context.meta['typed'])} {flags}"
    return f"{error.faults}\nTo fit the table as it is:\n  {command}"


@contextmanager
def plain_errors(context: typer.Context | None = None) -> Iterator[None]:
    """Turn what the user can put right into one message and an exit status."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        say("Warning", message)

    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, redirected output would be in a code page that lacks most letters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings(), short_of_memory("this table", "Use fewer rows or columns."):
            warnings.showwarning = show
            warnings.simplefilter("default", UserWarning)
            yield
        sys.stdout.flush()
    except InputError as error:
        say("Error", _corrected(error, context))
        raise typer.Exit(MISTAKE) from None
    except BrokenPipeError:
        raise  # Typer ends quietly, as befits `| head`
    except OSError as error:
        say("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
        is_mistake = isinstance(error, FileNotFoundError | IsADirectoryError)
        raise typer.Exit(MISTAKE if is_mistake else FAILURE) from None
    except OutOfMemoryError as error:
        say("Error", error)
        raise typer.Exit(FAILURE) from None


class Step(Protocol):
    def __call__(self, name: str, done: float | None = None) -> None:
        """Name the current step, and the share of it that is done if that is known."""


@contextmanager
def progress() -> Iterator[Step]:
    """A bar, which only a terminal shows."""
    if not sys.stderr.isatty():
        yield lambda name, done=None: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def step(name: str, done: float | None = None) -> None:
            if not bar.tasks or bar.tasks[0].description != name:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(name, total=None if done is None else 1)
            bar.update(bar.task_ids[0], completed=done)

        step("Starting")
        yield step


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()


def _is_standard_input(path: Path) -> bool:
    try:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except io.UnsupportedOperation:
        return False


def check_outputs(inputs: Sequence[str], **outputs: Path | None) -> None:
    """Before any work: each output can be written, and replaces no input and no other output."""
    from surefit.io.writing import require_writable

    taken = {Path(name): "an input" for name in inputs if name != "-"}
    for flag, path in outputs.items():
        if path is None:
            continue
        require_writable(path)
        clashes = [role for other, role in taken.items() if _is_same(path, other)]
        if "-" in inputs and _is_standard_input(path):
            clashes.append("an input")
        if clashes:
            raise InputError(
                f"--{flag} {str(path)!r} is also {clashes[0]}, which would be lost. "
                "Give another file name."
            )
        taken[path] = f"the file for --{flag}"
