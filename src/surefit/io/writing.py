"""Write a file whole or not at all."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from surefit.errors import InputError

_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


def require_writable(file: str | os.PathLike[str]) -> None:
    path = Path(file)
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {str(path.parent)!r} does not exist. Create it first.")


@contextmanager
def _replacing(path: Path) -> Iterator[IO[str]]:
    """A draft beside `path`, which takes its place in one step if all goes well."""
    draft = path.with_name(f".surefit-{secrets.token_hex(8)}")
    try:
        with draft.open("x", **_TEXT) as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename not in (None, str(draft)):  # a file that was being read
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_output(file: str | os.PathLike[str] | None) -> Iterator[IO[str]]:
    """Text of any length, which reaches `file` (None: standard output) whole or not at all."""
    if file is not None:
        require_writable(file)
        if Path(file).is_file() or not Path(file).exists():
            with _replacing(Path(file).resolve()) as stream:
                yield stream
            return
    with tempfile.TemporaryFile("w+", **_TEXT) as stream:  # a pipe or a device cannot be replaced
        yield stream
        stream.seek(0)
        with nullcontext(sys.stdout) if file is None else open(file, "w", **_TEXT) as sink:
            shutil.copyfileobj(stream, sink)


def write_text(file: str | os.PathLike[str], text: str) -> None:
    with atomic_output(file) as stream:
        stream.write(text)
