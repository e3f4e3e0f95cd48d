"""Go's table of lines, in ELF files of about a kilobyte, as a real one has a megabyte."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.symbolizer.engines.builtin import add_go_frames
from symbolize_app.symbolizer.verify import EngineResult

TEXT, _TABLE, _TREES, _MODULE = 0x1000, 0x100000, 0x200000, 0x300000
_ADDRESSES = list(map(ElfAddress, range(TEXT - 5, TEXT + 60, 5)))


class GoSource(NamedTuple):
    """A function of the file main.go. Its inlined code is of `inlined`, called at its entry."""

    name: bytes
    runs: Sequence[tuple[int, int, bool]]  # the size, the line, and whether it is inlined code


def run(data: bytes) -> None:
    with suppress(BadElf):
        result = add_go_frames(EngineResult({}, Detail.NONE), ElfFile(io.BytesIO(data)), _ADDRESSES)
        for chain in result.chains.values():
            assert chain
            assert all(frame.linkage_name and 0 <= frame.line < 1 << 32 for frame in chain)


def seeds() -> list[bytes]:
    functions = [
        GoSource(b"main.main", [(8, 3, False), (8, 200, True), (4, 4, False)]),
        GoSource(b"main.leaf", [(30, 9, False)]),
    ]
    return [executable(functions, version) for version in (18, 20)]


def executable(functions: Sequence[GoSource], version: int) -> bytes:
    """With the functions one after another from `TEXT`, as Go 1.18 or 1.20 would lay them out."""
    names, values, records, index = b"first\0inlined\0", b"\0", b"", b""
    entry, records_at = 0, 8 * len(functions) + 4
    for name, runs in functions:
        size = sum(run[0] for run in runs)
        lines, calls = [(n, line) for n, line, _ in runs], [(n, c - 1) for n, _, c in runs]
        offsets = []
        for rows in ([(size, 0)], lines, calls):
            offsets.append(len(values))
            values += _pc_values(rows)
        index += struct.pack("<II", entry, records_at + len(records))
        records += struct.pack("<II12xIIII", entry, len(names), offsets[0], offsets[1], 3, 0)
        records += bytes(3 if version == 18 else 7) + struct.pack("<B8xI12xI", 4, offsets[2], 0)
        names += name + b"\0"
        entry += size
    parts = [names, bytes(4), b"main.go\0", values, index + struct.pack("<I", entry) + records]
    starts = [72 + sum(map(len, parts[:count])) for count in range(5)]
    magic = 0xFFFFFFF0 if version == 18 else 0xFFFFFFF1
    table = struct.pack("<I2xBB8Q", magic, 1, 8, len(functions), 1, TEXT, *starts) + b"".join(parts)
    words = {0: _TABLE, 1: _TABLE + 72, 20: TEXT, 21: TEXT + entry, 22: TEXT}
    words[38 if version == 18 else 40] = _TREES
    module = struct.pack("<48Q", *(words.get(at, 0) for at in range(48)))
    tree = struct.pack("<12xII" if version == 18 else "<4xII4x", len(b"first\0"), 0)
    return _elf(
        {".gopclntab": (_TABLE, table), ".rodata": (_TREES, tree), ".noptrdata": (_MODULE, module)}
    )


def _pc_values(rows: Iterable[tuple[int, int]]) -> bytes:
    merged: list[list[int]] = []
    for size, value in rows:  # only the first change may be 0, as a later one ends the table
        if merged and merged[-1][1] == value:
            merged[-1][0] += size
        else:
            merged.append([size, value])
    stored, last = b"", -1
    for size, value in merged:
        change, last = value - last, value
        stored += _varint(change << 1 if change >= 0 else ~(change << 1)) + _varint(size)
    return stored + b"\0"


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _elf(sections: dict[str, tuple[int, bytes]]) -> bytes:
    names = "\0".join(["", *sections, ".shstrtab", ""]).encode()
    body, headers = b"", bytes(64)
    for name, (address, data) in {**sections, ".shstrtab": (0, names)}.items():
        name_at = names.index(name.encode())
        headers += struct.pack("<IIQQQQ24x", name_at, 1, 2, address, 64 + len(body), len(data))
        body += data
    count = len(headers) // 64
    header = struct.pack("<HHI16xQ4x6H", 2, 62, 1, 64 + len(body), 64, 56, 0, 64, count, count - 1)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + header + body + headers
