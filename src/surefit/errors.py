"""What surefit raises and warns."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from traceback import walk_stack

# The most that any one step may hold, beside the input.
MOST_BYTES = 8e9
# What to change when the machine has less.
SMALLER_PATH = "Use fewer lambdas, or fit with `max_size`, fewer columns or a sample of the rows."
FEWER_ROWS = "Predict fewer rows at a time."


class InputError(ValueError):
    """Something that the caller can put right. The message says what, where and how."""


class ConvergenceWarning(UserWarning):
    """A solution missed the tolerance on its certificate."""


class MissingExtraError(InputError, ModuleNotFoundError):
    """A library that only some jobs need is not installed."""


class OutOfMemoryError(MemoryError):
    """The machine has less memory than a step within the limits needs."""


@contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Around the import of a library that comes with an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{job} needs {error.name}, which is not installed. Install the extra "
            f"surefit[{extra}]: in a clone, pip install '.[{extra}]'."
        ) from None


@contextmanager
def short_of_memory(job: str, way_out: str) -> Iterator[None]:
    """Say what to change if `job` runs out of memory. It may decorate a function."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"There is not enough memory for {job}. {way_out}") from error


def require_memory(what: str, size: float, way_out: str, limit: float = MOST_BYTES) -> None:
    """Refuse, before it starts, a step that would hold more than `limit` bytes."""
    if size > limit:
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB, and the limit is {limit / 1e9:g} GB. "
            f"{way_out}"
        )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line: the first frame outside the package and its decorators."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inside = takewhile(
        lambda name: name.startswith(("surefit.", "contextlib", "functools")), modules
    )
    warnings.warn(message, category, stacklevel=1 + sum(1 for _ in inside))


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not one of `choices`, with the nearest as a suggestion."""
    names = list(choices)
    by_lower = {choice.lower(): choice for choice in names}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f"Did you mean {by_lower[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return InputError(f"Unknown {kind} {name!r}. {hint}Choose from {listed}.")
