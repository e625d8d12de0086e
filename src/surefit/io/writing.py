"""Write a file whole or not at all."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from surefit.errors import InputError


def require_writable(file: str | os.PathLike[str]) -> None:
    path = Path(file)
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {str(path.parent)!r} does not exist. Create it first.")


def write_text(file: str | os.PathLike[str], text: str) -> None:
    """Replace `file` in one step, so that a failure leaves what was there."""
    require_writable(file)
    data = text.encode("utf-8", "backslashreplace")
    if Path(file).exists() and not Path(file).is_file():  # a pipe or a device
        Path(file).write_bytes(data)
        return
    path = Path(file).resolve()
    draft = path.with_name(f".surefit-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(file)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def spooled(output: Path | None) -> Iterator[IO[str]]:
    """Text of any length, which reaches `output` or standard output whole or not at all."""
    is_file = output is not None and (output.is_file() or not output.exists())
    home = output.resolve().parent if output and is_file else None
    with tempfile.TemporaryDirectory(prefix=".surefit-", dir=home) as folder:
        draft = Path(folder, "draft")
        with draft.open("w+", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
            stream.seek(0)
            if output is None:
                shutil.copyfileobj(stream, sys.stdout)
            elif is_file:
                os.fsync(stream.fileno())
            else:  # a pipe or a device
                with output.open("w", encoding="utf-8", newline="") as sink:
                    shutil.copyfileobj(stream, sink)
        if output and is_file:
            if output.exists():
                shutil.copymode(output, draft)
            draft.replace(output.resolve())
