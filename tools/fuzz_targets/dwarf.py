"""One DWARF section of a real file, in memory, with the file's other sections left whole.

An input is three bytes that pick the file, the section and an address, then the section's content.
"""

from __future__ import annotations

import copy
import io
import json
from pathlib import Path
from typing import NamedTuple, cast

from symbolize_app.binary.dwarf.batches import Batch
from symbolize_app.binary.dwarf.reader import DwarfReader
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.frames import Chain, Frame

_BUILT = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "dwarf" / "built"
_ADDRESSES = 8


class _File(NamedTuple):
    data: bytes
    reader: DwarfReader
    addresses: list[int]  # those with the most inlined calls


class _InMemory(NamedTuple):
    """Stands for the path of a file."""

    data: bytes

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.data)


def _load(name: str) -> _File:
    data = (_BUILT / f"{name}.debug").read_bytes()
    rows = json.loads((_BUILT / f"{name}.json").read_bytes())
    deepest = sorted(rows, key=lambda row: -len(row[2]))[:_ADDRESSES]
    reader = DwarfReader(ElfFile(io.BytesIO(data)), _BUILT / f"{name}.debug", None)
    return _File(data, reader, [row[0] for row in deepest])


_FILES = list(map(_load, ("clang-5", "clang-2", "clang-5-64bit", "gcc-5", "gcc-5-lto")))


def run(data: bytes) -> None:
    for chain in chains_of(data).values():
        assert all(0 <= frame.line < 1 << 32 for frame in chain)


def chains_of(data: bytes) -> dict[int, Chain]:
    if len(data) < 3:
        return {}
    file, content = _FILES[data[0] % len(_FILES)], data[3:]
    dwarf = file.reader.files[0][1]
    stored = dict(dwarf.stored)
    name = list(stored)[data[1] % len(stored)]
    size = len(content)
    stored[name] = stored[name]._replace(file_offset=len(file.data), stored_size=size, size=size)
    altered, reader = _InMemory(file.data + content), copy.copy(file.reader)
    reader.files = {0: (cast(Path, altered), dwarf._replace(stored=stored))}
    address = file.addresses[data[2] % _ADDRESSES]
    for found in reader.search(Batch.look_up, [address]):
        if raw := found.get(address):
            names, paths = reader.fetch_strings({row[0] for row in raw}, {row[1] for row in raw})
            return {address: tuple(Frame(names[name], paths[path], n) for name, path, n in raw)}
    return {}


def seeds() -> list[bytes]:
    return [
        bytes([number, index, 0]) + file.data[part.file_offset : part.file_offset + part.size]
        for number, file in enumerate(_FILES)
        for index, part in enumerate(file.reader.files[0][1].stored.values())
    ]
