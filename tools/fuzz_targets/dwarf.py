"""One DWARF section of a real file, in memory, with the file's other sections left whole.

An input is three bytes that pick the file, the section and an address, then the section's content.
"""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import NamedTuple

from symbolize_app.binary.dwarf.batches import Batches
from symbolize_app.binary.dwarf.encoding import DwarfFaults
from symbolize_app.binary.dwarf.lookup import Batch
from symbolize_app.binary.dwarf.sections import StoredDwarf, find_dwarf
from symbolize_app.binary.dwarf.strings import fetch_strings
from symbolize_app.binary.dwarf.units import DwarfFile
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.frames import Chain, Frame

_BUILT = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "dwarf" / "built"
_ADDRESSES = 8


class _File(NamedTuple):
    data: bytes
    dwarf: StoredDwarf
    addresses: list[int]  # those with the most inlined calls


def _load(name: str) -> _File:
    data = (_BUILT / f"{name}.debug").read_bytes()
    rows = json.loads((_BUILT / f"{name}.json").read_bytes())
    deepest = sorted(rows, key=lambda row: -len(row[2]))[:_ADDRESSES]
    return _File(data, find_dwarf(ElfFile(io.BytesIO(data))), [row[0] for row in deepest])


_FILES = list(map(_load, ("clang-5", "clang-2", "clang-5-64bit", "gcc-5", "gcc-5-lto")))


def run(data: bytes) -> None:
    for chain in chains_of(data).values():
        assert all(0 <= frame.line < 1 << 32 for frame in chain)


def chains_of(data: bytes) -> dict[int, Chain]:
    if len(data) < 3:
        return {}
    file, content = _FILES[data[0] % len(_FILES)], data[3:]
    stored = dict(file.dwarf.stored)
    name = list(stored)[data[1] % len(stored)]
    size = len(content)
    stored[name] = stored[name]._replace(file_offset=len(file.data), stored_size=size, size=size)
    altered = DwarfFile(io.BytesIO(file.data + content), file.dwarf._replace(stored=stored))
    faults, address = DwarfFaults(), file.addresses[data[2] % _ADDRESSES]
    for tasks in Batches(altered, [address], faults):
        if raw := Batch(altered, None, tasks).look_up().get(address):
            wanted = {frame[0] for frame in raw}, {frame[1] for frame in raw}
            names, paths = fetch_strings(*wanted, {0: altered}.get, faults)
            return {address: tuple(Frame(names[name], paths[path], n) for name, path, n in raw)}
    return {}


def seeds() -> list[bytes]:
    return [
        bytes([number, index, 0]) + file.data[each.file_offset : each.file_offset + each.size]
        for number, file in enumerate(_FILES)
        for index, each in enumerate(file.dwarf.stored.values())
    ]
