"""Which sections of a file are fetched. To fetch another kind, add a function to `GROUPS`."""

from __future__ import annotations

from collections.abc import Callable, Collection

from symbolize_app.binary import pclntab
from symbolize_app.binary.elf import INDEX_SECTION, ElfFile
from symbolize_app.binary.frames import Detail

_DWARF = "abbrev addr aranges info line line_str ranges rnglists str str_offsets sup"
_LARGEST_NOTE = 65536

SectionGroup = Callable[[ElfFile, Detail], Collection[str]]
"""The names of the sections of one kind that a file needs in order to give that detail."""


def _symbols(elf: ElfFile, detail: Detail) -> Collection[str]:
    if elf.section(".symtab"):
        return ".symtab", ".symtab_shndx"
    return ".dynsym", ".gnu_debugdata"


def _dwarf(elf: ElfFile, detail: Detail) -> Collection[str]:
    if detail < Detail.INLINES:
        return ()
    names = [f".{prefix}_{name}" for prefix in ("debug", "zdebug") for name in _DWARF.split()]
    return [*names, ".gnu_debugaltlink"]


def _go_table(elf: ElfFile, detail: Detail) -> Collection[str]:
    """For any detail, as it may be the only source of names."""
    if elf.has_dwarf or not elf.has_go_table:
        return ()
    return pclntab.needed_sections(each.name for each in elf.sections)


GROUPS: tuple[SectionGroup, ...] = (_symbols, _dwarf, _go_table)


def needed_sections(elf: ElfFile, detail: Detail, only_index: bool = False) -> set[int]:
    """By index: those of the groups, their string tables, and the notes."""
    names = {name for group in GROUPS for name in group(elf, detail)}
    if only_index:
        names = {INDEX_SECTION}
    needed = set()
    for index, section in enumerate(elf.sections):
        is_note = section.type == "SHT_NOTE" and section.size <= _LARGEST_NOTE
        if section.has_bytes and (section.name in names or is_note):
            needed.add(index)
            if section.type in ("SHT_SYMTAB", "SHT_DYNSYM") and section.link < len(elf.sections):
                needed.add(section.link)
    return needed
