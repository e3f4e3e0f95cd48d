"""Reads the functions that an ELF file's symbol tables name."""

from __future__ import annotations

import io
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from symbolize_app.binary.compression import SectionOverLimit
from symbolize_app.binary.elf import BadElf, ElfFile, Section
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream, find_decoder
from symbolize_app.util.streams import ChunkReader
from symbolize_app.util.utf8 import decode

_SYMBOL = struct.Struct("<IBBHQQ")  # Elf64_Sym: name, info, visibility, section, address, size
# The high half of a symbol's info is its binding, and the low half is its type.
_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_LOCAL_FUNCTION = 0x02
_EXPORTED_LABELS = (0x10, 0x20)  # global or weak, with no type
_SECTION_MARKERS = (b"__start_", b"__stop_")

_Extent = tuple[int, int, int]  # start, size, the name's offset


class Symbol(NamedTuple):
    name: str
    start: int
    size: int


@dataclass(eq=False)
class SymbolTable:
    """Holds the symbols in columns, sorted by start and then size."""

    starts: Sequence[int] = ()
    sizes: Sequence[int] = ()
    name: Callable[[int], str] = str  # gives a row's name, which is decoded only on demand
    damage: str = ""  # why a table of the file was left out, if one was

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Symbol]:
        return map(Symbol, map(self.name, range(len(self))), self.starts, self.sizes)

    def at(self, elf_address: int) -> Symbol | None:
        """Returns the function that holds the address within its size, or None if there is none.

        Of several with one start it is the largest, then the last in the file, as in LLVM.
        """
        index = bisect_right(self.starts, elf_address) - 1
        if index < 0 or elf_address >= self.starts[index] + self.sizes[index]:
            return None
        name = self.name(index)
        return Symbol(name, self.starts[index], self.sizes[index]) if name else None

    def around(self, symbol: Symbol, count: int) -> Iterator[Symbol]:
        """Yields the other functions among the `count` on each side of this one."""
        middle = bisect_right(self.starts, symbol.start) - 1
        for index in range(max(middle - count, 0), min(middle + count + 1, len(self))):
            if self.starts[index] != symbol.start:
                yield Symbol(self.name(index), self.starts[index], self.sizes[index])

    def aliases(self, symbol: Symbol) -> list[str]:
        """Returns every distinct name with the symbol's start, its own included."""
        first = bisect_left(self.starts, symbol.start)
        end = bisect_right(self.starts, symbol.start, first)
        return list(dict.fromkeys(filter(None, map(self.name, range(first, end)))))


def read_symbols(elf: ElfFile) -> SymbolTable:
    """Reads the functions of .symtab, .gnu_debugdata and .dynsym. At one address the first wins.

    A damaged table is left out and named in `damage`. Raises `BadElf` for damaged headers.
    """
    extents: list[_Extent] = []
    names, damage = b"", ""
    for name in (".symtab", ".gnu_debugdata", ".dynsym"):
        section = elf.section(name)
        if section is None:
            continue
        try:
            if name == ".gnu_debugdata":
                more, more_names = _read_embedded_table(elf, section)
            else:
                more, more_names = _read_table(elf, section, may_be_full=name == ".symtab")
        except (BadElf, SectionOverLimit) as error:
            damage = f"{name} cannot be read: {error}"
            continue
        known, shift = set(map(itemgetter(0), extents)), len(names)
        more = [(start, size, shift + at) for start, size, at in more if start not in known]
        if more:
            extents += more
            names += more_names
    extents.sort(key=itemgetter(1))
    extents.sort(key=itemgetter(0))
    starts, sizes, offsets = (array("Q", map(itemgetter(column), extents)) for column in range(3))

    def name_of(row: int) -> str:
        return decode(names[offsets[row] : names.find(0, offsets[row])])

    return SymbolTable(starts, sizes, name_of, damage)


def _read_table(elf: ElfFile, table: Section, may_be_full: bool) -> tuple[list[_Extent], bytes]:
    strings = elf.sections[table.link] if table.link < len(elf.sections) else None
    if strings is None or strings.type != "SHT_STRTAB":
        raise BadElf("its names are missing")
    names = elf.read(strings.file_offset, strings.size)
    if not names.endswith(b"\0"):
        raise BadElf("its names are cut short")
    symbols = elf.read(table.file_offset, table.size - table.size % _SYMBOL.size)
    code = {index: section for index, section in enumerate(elf.sections) if section.is_code}
    functions, untyped, sizeless = [], [], []
    has_static_functions = False
    for name, info, visibility, section, start, size in _SYMBOL.iter_unpack(symbols):
        has_static_functions |= info == _LOCAL_FUNCTION and not visibility
        is_function = info & 0xF in _FUNCTION_TYPES
        if not 0 < name < len(names):
            continue
        if size and section and is_function:
            functions.append((start, size, name))
        elif size and section in code and not info & 0xF:
            # clang's -fbasic-block-sections gives the parts of a function a size and no type.
            untyped.append((start, size, name))
        elif not size and section in code:
            may_start_code = is_function or info in _EXPORTED_LABELS
            if may_start_code and not names.startswith(_SECTION_MARKERS, name):
                sizeless.append((start, code[section], name))
    # Without its static functions, a table cannot tell where a function with no size ends.
    if not (may_be_full and has_static_functions):
        sizeless = []
    return functions + list(_in_the_gaps(functions, untyped, sizeless)), names


def _in_the_gaps(
    functions: list[_Extent], untyped: list[_Extent], sizeless: list[tuple[int, Section, int]]
) -> Iterator[_Extent]:
    """Yields the symbols with no type or no size, except labels, which start inside a function.

    A symbol with no size, common in assembly, reaches to the next symbol or its section's end.
    """
    if not (untyped or sizeless):
        return
    functions = sorted(functions, key=itemgetter(0))
    starts = list(map(itemgetter(0), functions))
    ends = list(accumulate((start + size for start, size, _ in functions), max, initial=0))
    yield from (extent for extent in untyped if ends[bisect_right(starts, extent[0])] <= extent[0])
    bounds = sorted([*starts, *(extent[0] for extent in (*untyped, *sizeless)), 1 << 64])
    for start, section, name in sizeless:
        end = min(bounds[bisect_right(bounds, start)], section.elf_address + section.size)
        if section.elf_address <= start < end and ends[bisect_right(starts, start)] <= start:
            yield start, end - start, name


def _read_embedded_table(elf: ElfFile, section: Section) -> tuple[list[_Extent], bytes]:
    """Reads Fedora's "MiniDebugInfo", which is an xz-compressed ELF file that holds a .symtab."""
    if not (decoder := find_decoder("xz")):
        raise BadElf("this Python was built without the lzma module")
    source, inflated = ChunkReader([elf.read(section.file_offset, section.size)]), io.BytesIO()
    try:
        for chunk in decoder.inflate(source, limits.MIB):
            inflated.write(chunk)
            if inflated.tell() > limits.UNIT_BYTES:
                raise SectionOverLimit("its inflated size", limits.UNIT_BYTES)
    except (BadStream, CutStream) as error:
        raise BadElf("it does not inflate") from error
    embedded = ElfFile(inflated)
    table = embedded.section(".symtab")
    return _read_table(embedded, table, may_be_full=False) if table else ([], b"")
