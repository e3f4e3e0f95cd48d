"""Names PLT stubs, which the linker makes for calls into other libraries and gives no symbols."""

from __future__ import annotations

import struct
from collections.abc import Iterable

from symbolize_app.binary.elf import BadElf, ElfFile, Section
from symbolize_app.util.utf8 import decode

_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_RELOCATION = struct.Struct("<Q4xI8x")  # Elf64_Rela: the slot that it fills, and its symbol
_SYMBOL_SIZE = 24
_X86_PREFIXES = (b"", b"\xf2", b"\xf3\x0f\x1e\xfa", b"\xf3\x0f\x1e\xfa\xf2")  # bnd, endbr64
_MOLD_PREFIX = 10  # bytes: endbr64, and a move of the stub's number
_ARM64_BTI = 0xD503245F


def stub_spans(elf: ElfFile) -> tuple[tuple[int, int], ...]:
    """Returns the address and size of each section of stubs. A debug file has these too."""
    return tuple((part.elf_address, part.size) for part in elf.sections if part.name in _SECTIONS)


def stub_targets(elf: ElfFile, elf_addresses: Iterable[int]) -> dict[int, str]:
    """Returns the symbol that the stub at each address jumps to. `elf` is the executable.

    An address in the PLT's header, or in a stub that has no symbol, is left out. Raises `BadElf`.
    """
    jump_slot = {"x86_64": _x86_slot, "aarch64": _arm64_slot}.get(elf.layout.machine)
    slots = {}
    for section in elf.sections:
        if jump_slot and section.name in _SECTIONS and section.has_bytes:
            code = elf.read(section.file_offset, section.size)
            for address in elf_addresses:
                if 0 <= address - section.elf_address < section.size:
                    slots[address] = jump_slot(section, code, address - section.elf_address)
    names = _slot_symbols(elf, set(slots.values()))
    return {address: names[slot] for address, slot in slots.items() if slot in names}


def _x86_slot(section: Section, code: bytes, offset: int) -> int | None:
    """Returns the address of the GOT slot that the PLT stub at `offset` jumps through, or None."""
    size = 8 if section.name == ".plt.got" and code.startswith((b"\xff", b"\xf2")) else 16
    start = offset - offset % size
    stub = code[start : start + size]
    places = [len(prefix) for prefix in _X86_PREFIXES if stub.startswith(prefix)]
    for at in (*places, _MOLD_PREFIX):
        if stub[at : at + 2] == b"\xff\x25":
            distance = int.from_bytes(stub[at + 2 : at + 6], "little", signed=True)
            return section.elf_address + start + at + 6 + distance
    return None


def _arm64_slot(section: Section, code: bytes, offset: int) -> int | None:
    """Returns the GOT slot's address from the stub's `adrp x16` and `ldr x17`, or else None."""

    def word(at: int) -> int:
        return int.from_bytes(code[at : at + 4], "little")

    offset &= -4
    if word(offset) == _ARM64_BTI:
        offset += 4
    for at in range(offset, max(offset - 24, -4), -4):
        adrp, load = word(at), word(at + 4)
        if adrp & 0x9F00001F == 0x90000010 and load & 0xFFC003FF == 0xF9400211:
            pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
            pages -= pages >> 20 << 21
            return (section.elf_address + at & -4096) + (pages << 12) + (load >> 10 & 0xFFF) * 8
    return None


def _slot_symbols(elf: ElfFile, slots: set[int | None]) -> dict[int | None, str]:
    symbols, strings = elf.section(".dynsym"), elf.section(".dynstr")
    names: dict[int | None, str] = {}
    # .rela.dyn is large, and only .plt.got's stubs need it.
    for table in map(elf.section, (".rela.plt", ".rela.dyn")):
        if table and symbols and strings and slots - names.keys() - {None}:
            rows = elf.read(table.file_offset, table.size - table.size % _RELOCATION.size)
            for slot, symbol in _RELOCATION.iter_unpack(rows):
                if symbol and slot in slots:
                    names[slot] = _symbol_name(elf, symbols, strings, symbol)
    return names


def _symbol_name(elf: ElfFile, symbols: Section, strings: Section, index: int) -> str:
    start = int.from_bytes(elf.read(symbols.file_offset + index * _SYMBOL_SIZE, 4), "little")
    if index * _SYMBOL_SIZE >= symbols.size or start >= strings.size:
        raise BadElf("a relocation has no symbol")
    text = elf.read(strings.file_offset + start, min(strings.size - start, 1 << 14))
    return decode(text.partition(b"\0")[0])
