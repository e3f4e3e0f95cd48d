"""A whole debug file through the builtin engine. It is slow; `elf` and `dwarf` go deeper."""

from __future__ import annotations

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.dwarf.package import has_skeleton_units
from symbolize_app.binary.elf import BadElf, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.symbols import SymbolTable, read_symbols
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer.engines.problems import EngineError
from symbolize_app.symbolizer.engines.select import EngineOptions, Engines
from symbolize_app.util.progress import Progress

_BUILT = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "dwarf" / "built"
_COMPILED = ("gcc-5", "gcc-5-lto", "clang-2", "clang-5", "clang-5-64bit", "rust-4-lto")
_CONVERTED = ("dwz.debug", "zlib.debug", "zlib-gnu.debug", "zstd.debug", "gnu-debugdata.so")
_ENGINES = Engines(EngineOptions("builtin"), Progress())
_ADDRESSES = sorted(
    {
        first
        for name in _COMPILED
        for first, _, _ in json.loads((_BUILT / f"{name}.json").read_bytes())[::3]
    }
)


def run(data: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        path = Path(file.name)
        with suppress(BadElf), open_elf(path) as elf:
            _ = elf.build_id, elf.layout, has_skeleton_units(elf), is_zstd(elf)
        debug_file = DebugFile(path, Detail.INLINES, supplement=_BUILT / "dwz-supplement.debug")
        try:
            found = _ENGINES.resolve(debug_file, _ADDRESSES, lambda: _symbols(path), "")
        except (EngineError, BadElf):
            return
    for lines, _ in found.frames.values():
        assert lines
        assert all(each.function.name and 0 <= each.line < 1 << 32 for each in lines)


def _symbols(path: Path) -> SymbolTable:
    with open_elf(path) as elf:
        return read_symbols(elf)


def seeds() -> list[bytes]:
    names = [*(f"{name}.debug" for name in _COMPILED), *_CONVERTED]
    return [(_BUILT / name).read_bytes() for name in names]
