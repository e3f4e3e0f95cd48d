"""The functions that an ELF file's symbol tables name."""

from __future__ import annotations

import io
import struct
from array import array
from bisect import bisect_left, bisect_right
from itertools import compress
from typing import NamedTuple

from symbolize_app.binary.compression import SectionOverLimit
from symbolize_app.binary.elf import BadElf, ElfFile, Section
from symbolize_app.util import limits
from symbolize_app.util.utf8 import decode

_SYMBOL = struct.Struct("<I2xHQQ")  # Elf64_Sym: name, section, address, size
_KIND_AT = 4
_IS_FUNCTION = bytes(kind & 0xF in (2, 10) for kind in range(256))  # STT_FUNC, STT_GNU_IFUNC

_Row = tuple[int, int, int]  # start, size, the name's offset


class Symbol(NamedTuple):
    name: str
    start: int
    size: int


class SymbolTable:
    """Columns, sorted by start and then size. A name is decoded only when it is asked for."""

    def __init__(self, rows: list[_Row], names: bytes, damage: str = "") -> None:
        self.damage = damage  # why a table of the file was left out, if one was
        rows = sorted(rows, key=lambda row: row[0] << 64 | row[1])
        self._starts, self._sizes, self._name_offsets = (
            array("Q", [row[column] for row in rows]) for column in range(3)
        )
        self._names = names

    def __len__(self) -> int:
        return len(self._starts)

    def at(self, elf_address: int) -> Symbol | None:
        """The function that holds the address within its size.

        Of several with one start it is the largest, then the last in the file, as in LLVM.
        """
        index = bisect_right(self._starts, elf_address) - 1
        if index < 0 or elf_address >= self._starts[index] + self._sizes[index]:
            return None
        name = self._name(index)
        return Symbol(name, self._starts[index], self._sizes[index]) if name else None

    def aliases(self, symbol: Symbol) -> list[str]:
        """Every distinct name with the symbol's start, its own included."""
        first = bisect_left(self._starts, symbol.start)
        names = map(self._name, range(first, bisect_right(self._starts, symbol.start, first)))
        return list(dict.fromkeys(filter(None, names)))

    def _name(self, index: int) -> str:
        start = self._name_offsets[index]
        return decode(self._names[start : self._names.find(b"\0", start)])


def read_symbols(elf: ElfFile) -> SymbolTable:
    """From .symtab, .gnu_debugdata and .dynsym; each adds the starts that those before it lack.

    A damaged table is left out and named in `damage`. Raises `BadElf` for damaged headers.
    """
    rows: list[_Row] = []
    names, damage = b"", ""
    for name in (".symtab", ".gnu_debugdata", ".dynsym"):
        section = elf.section(name)
        if section is None:
            continue
        read = _read_embedded_table if name == ".gnu_debugdata" else _read_table
        try:
            new_rows, new_names = read(elf, section)
        except (BadElf, SectionOverLimit) as error:
            damage = f"{name} cannot be read: {error}"
            continue
        if rows:
            known = {row[0] for row in rows}
            new_rows = [(a, size, at + len(names)) for a, size, at in new_rows if a not in known]
        if new_rows:
            rows += new_rows
            names += new_names
    return SymbolTable(rows, names, damage)


def _read_table(elf: ElfFile, table: Section) -> tuple[list[_Row], bytes]:
    strings = elf.sections[table.link] if table.link < len(elf.sections) else None
    if strings is None or strings.type != "SHT_STRTAB":
        raise BadElf("its names are missing")
    names = elf.read(strings.file_offset, strings.size)
    if not names.endswith(b"\0"):
        raise BadElf("its names are cut short")
    symbols = elf.read(table.file_offset, table.size - table.size % _SYMBOL.size)
    is_function = symbols[_KIND_AT :: _SYMBOL.size].translate(_IS_FUNCTION)
    rows = [
        (start, size, name)
        for name, section, start, size in compress(_SYMBOL.iter_unpack(symbols), is_function)
        if size and section and 0 < name < len(names)
    ]
    return rows, names


def _read_embedded_table(elf: ElfFile, section: Section) -> tuple[list[_Row], bytes]:
    """Fedora's and RHEL's "MiniDebugInfo": an xz-compressed ELF file that holds a .symtab."""
    try:
        import lzma
    except ImportError as error:
        raise BadElf("this Python was built without the lzma module") from error
    inflater = lzma.LZMADecompressor(memlimit=limits.UNIT_BYTES)
    inflated = io.BytesIO()
    block = elf.read(section.file_offset, section.size)
    try:
        while not inflater.eof and (block or not inflater.needs_input):
            inflated.write(inflater.decompress(block, limits.MIB))
            block = b""
            if inflated.tell() > limits.UNIT_BYTES:
                raise SectionOverLimit("its inflated size", limits.UNIT_BYTES)
    except lzma.LZMAError as error:
        raise BadElf("it does not inflate") from error
    embedded = ElfFile(inflated)
    table = embedded.section(".symtab")
    return _read_table(embedded, table) if table else ([], b"")
