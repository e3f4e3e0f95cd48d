"""Fitting a backtrace to machine code. An input is a count, that many frames, and the code."""

from __future__ import annotations

import struct
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from symbolize_app.backtraces.fit import Fitter, FrameGroup, Misfit
from symbolize_app.backtraces.trace import LoggedFrame
from symbolize_app.binary.layout import ElfAddress, FileOffset, Layout, Segment
from symbolize_app.binary.symbols import SymbolTable
from symbolize_app.symbolizer.build import Build
from symbolize_app.symbolizer.calls import MachineCode

_START, _BASE, _FUNCTION_BYTES = 0x1000, 0x55AA10000000, 16


def run(data: bytes) -> None:
    count = data[0] & 7 if data else 0
    rows, body = data[1 : 1 + 2 * count], data[1 + 2 * count :]
    if not (count and body):
        return
    machine, base = ("aarch64" if data[0] & 8 else "x86_64"), _BASE if data[0] & 16 else None
    frames = [
        LoggedFrame(_BASE + _START + at, bool(flags & 1), base, name="f" if flags & 2 else "")
        for at, flags in struct.iter_unpack("BB", rows)
    ]
    starts = range(_START, _START + len(body), _FUNCTION_BYTES)
    symbols = SymbolTable(starts, [_FUNCTION_BYTES] * len(starts), lambda row: "f")
    header = Segment(FileOffset(0), ElfAddress(0), _START, _START, False)
    text = Segment(FileOffset(_START), ElfAddress(_START), len(body), len(body), True)
    layout = Layout(machine, (header, text))
    search = SimpleNamespace(
        layouts=lambda: [layout],
        executables_at_hand=[Path()],
        whole_code=lambda: [memoryview(body)],
    )
    build = SimpleNamespace(search=search, symbols=lambda: symbols, stub_targets=lambda _: None)
    code = MachineCode(cast(Build, build))
    with suppress(Misfit):
        fit = Fitter(code, "srv", FrameGroup(frames, range(count))).fit((), 1)
        assert all(map(code.segment_at, fit.instructions.values()))


def seeds() -> list[bytes]:
    """Each function calls the one before it."""
    x86 = b"".join((b"\x90" * n + b"\xe8" + struct.pack("<i", -21 - n)).ljust(16) for n in range(5))
    arm = struct.pack("<4I", 0x97FFFFFC, 0xD63F0020, 0x17FFFFFA, 0xD65F03C0) * 5
    chain = bytes(each for n in range(1, 5) for each in (17 * n + 5, 0))
    return [b"\x04" + chain + x86, b"\x14" + chain + x86, b"\x1b\x14\x02\x24\x00\x34\x00" + arm]
