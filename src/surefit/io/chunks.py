"""Cut a file, or a folder of files, into chunks that can each be read alone."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import polars as pl

from surefit.design.table import Table
from surefit.errors import InputError
from surefit.io.delimited import Layout, find_layout, read_text, split
from surefit.io.files import PACKED, explained, format_of, read_table, unpacked
from surefit.io.formats import read_parquet
from surefit.io.reading import Reading, Stretch

# Large enough to hide the fixed cost of a chunk; a chunk of text takes many times its size to
# parse, and Dask warns of a task that carries 10 MB.
CHUNK_CELLS, CHUNK_CHARACTERS = 2**24, 8_000_000
PACKING_RATIO = 5  # assumed, since most compressed files do not record the size of their contents


class Chunk(NamedTuple):
    read: Callable[[], Table]  # it can be pickled
    done: float  # the share of all bytes that lies in this chunk and those before it


def files_in(path: Path) -> list[Path]:
    """A folder's files by name, without hidden ones and markers such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    files = sorted(one for one in path.iterdir() if not one.name.startswith((".", "_")))
    for folder in filter(Path.is_dir, files):
        raise InputError(
            f"{str(path)!r} holds the folder {folder.name!r}. Give a folder that holds only files "
            "of data, or read nested folders with Dask and pass the frame to surefit.fit."
        )
    if not files:
        raise InputError(f"The folder {str(path)!r} has no files. Give one that holds the data.")
    return files


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _parquet_shape(path: Path) -> tuple[int, int]:
    scan = _scan(path)
    return scan.select(pl.len()).collect().item(), max(len(scan.collect_schema()), 1)


def size_in_memory(path: Path, reading: Reading) -> int:
    """Roughly, in bytes; 0 for a format that cannot be cut."""
    with path.open("rb") as data, explained(path.name, reading):
        kind = format_of(data)
        if kind == "parquet":
            rows, width = _parquet_shape(path)
            return 8 * rows * width
    return path.stat().st_size * (PACKING_RATIO if kind in PACKED else kind == "text")


def _require_reachable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not there. On a cluster, every worker needs it at that path.")


def _read_parquet(path: Path, start: int, length: int) -> Table:
    _require_reachable(path)
    with path.open("rb") as data, explained(path.name, Reading()):
        return read_parquet(data, path.name, _scan(path).slice(start, length).collect(), start)


def _parquet_chunks(path: Path) -> Iterator[Chunk]:
    rows, width = _parquet_shape(path)
    length = 1 << (max(CHUNK_CELLS // width, 1).bit_length() - 1)  # as row groups often are
    for start in range(0, max(rows, 1), length):
        yield Chunk(
            partial(_read_parquet, path, start, length), min((start + length) / (rows or 1), 1)
        )


def _read_text(
    path: Path, body: bytes | range, reading: Reading, layout: Layout, stretch: Stretch
) -> Table:
    if isinstance(body, range):
        _require_reachable(path)
        with path.open("rb") as data:
            data.seek(body.start)
            body = data.read(len(body))
    with explained(path.name, reading):
        text = io.BytesIO(layout.top_text.encode() + body)
        return read_text(text, path.name, reading, layout, stretch)


def _block(text: TextIO, separator: str) -> tuple[str, int]:
    """The next whole rows, and how many they are."""
    block = text.read(CHUNK_CHARACTERS) + text.readline()
    if '"' not in block:
        return block, block.count("\n") or block.count("\r")
    cut = block.split('"')
    if len(cut) % 2:
        outside = "".join(cut[::2])
        return block, outside.count("\n") or outside.count("\r")
    # An odd quote is a cell that goes on in the next line, or only a mark for inches.
    while (rows := split(chain(io.StringIO(block, ""), ["\n"]), separator)[0])[-1]:
        length = len(block)
        for line in iter(text.readline, ""):
            block += line
            if line.count('"') % 2 or len(block) > length + 2**17:
                break
        if len(block) == length:
            break
    return block, len(rows) - 1


def _text_chunks(path: Path, raw: BinaryIO, data: BinaryIO, reading: Reading) -> Iterator[Chunk]:
    """Plain UTF-8 is passed on as a range of bytes, and other text as itself."""
    layout, size = find_layout(data, path.name, reading), path.stat().st_size
    in_place = data is raw and reading.encoding == Reading.encoding
    start = len(layout.top_text.encode()) + 3 * (data.read(3) == b"\xef\xbb\xbf")
    data.seek(0)
    settled = replace(reading, encoding=Reading.encoding, separator=layout.separator)
    with io.TextIOWrapper(data, reading.encoding, newline="") as text:
        text.read(len(layout.top_text))
        (block, rows), before = _block(text, layout.separator), 0
        while True:
            following, count = _block(text, layout.separator)
            body = block.encode()
            span = range(start, start + len(body))
            stretch = Stretch(before, not following or following.isspace())
            read = partial(_read_text, path, span if in_place else body, settled, layout, stretch)
            yield Chunk(read, raw.tell() / size)
            if not following:
                return
            block, rows, before, start = following, count, before + rows, span.stop


def _file_chunks(path: Path, reading: Reading) -> Iterator[Chunk]:
    with path.open("rb") as raw, explained(path.name, reading), unpacked(raw) as data:
        kind = format_of(data)
        if kind == "text":
            yield from _text_chunks(path, raw, data, reading)
        elif kind == "parquet" and data is raw:
            yield from _parquet_chunks(path)
        else:
            yield Chunk(partial(read_table, str(path), reading), 1)


def chunks_of(path: Path, reading: Reading) -> Iterator[Chunk]:
    """In order, and at least one for each file."""
    files = files_in(path.absolute())
    sizes, passed = [one.stat().st_size for one in files], 0
    for file, size in zip(files, sizes, strict=True):
        for read, done in _file_chunks(file, reading):
            yield Chunk(read, (passed + done * size) / sum(sizes))
        passed += size
