"""ELF headers, notes, symbol tables and compressed sections, in memory."""

from __future__ import annotations

import io
from contextlib import suppress
from pathlib import Path

from symbolize_app.binary.compression import BadSection, inflate, is_zstd
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.binary.symbols import read_symbols

_BUILT = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "dwarf" / "built"


def run(data: bytes) -> None:
    with suppress(BadElf, BadSection):
        elf = ElfFile(io.BytesIO(data))
        _ = elf.build_id, elf.go_build_id, elf.layout, is_zstd(elf)
        symbols = read_symbols(elf)
        for section in elf.sections:
            symbols.at(section.elf_address)
        for stored in find_dwarf(elf).stored.values():
            assert sum(map(len, inflate(elf.stream, stored))) <= stored.size


def seeds() -> list[bytes]:
    names = (
        "dwz-supplement.debug",
        "zlib.debug",
        "zlib-gnu.debug",
        "zstd.debug",
        "gnu-debugdata.so",
    )
    return [(_BUILT / name).read_bytes() for name in names]
