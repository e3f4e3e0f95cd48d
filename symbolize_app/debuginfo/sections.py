"""Which sections of a file are fetched. To fetch another kind, add a row to `GROUPS`."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.frames import Detail

_DWARF = "abbrev addr aranges info line line_str ranges rnglists str str_offsets sup"
_LARGEST_NOTE = 65536


class SectionGroup(NamedTuple):
    """Sections that are read together."""

    names: tuple[str, ...]
    least_detail: Detail  # that a run must ask for to need them
    unless: tuple[str, ...] = ()  # a file that has one of these sections does not need them


GROUPS = (
    SectionGroup((".symtab", ".symtab_shndx", ".gnu_debugaltlink"), Detail.NAMES),
    SectionGroup((".dynsym", ".gnu_debugdata"), Detail.NAMES, unless=(".symtab",)),
    SectionGroup(
        tuple(f".{prefix}_{name}" for prefix in ("debug", "zdebug") for name in _DWARF.split()),
        Detail.INLINES,
    ),
)


def needed_sections(elf: ElfFile, detail: Detail) -> set[int]:
    """By index: those of the groups that `detail` needs, their string tables, and the notes."""
    names = {
        name
        for group in GROUPS
        if group.least_detail <= detail and not any(map(elf.section, group.unless))
        for name in group.names
    }
    needed = set()
    for index, section in enumerate(elf.sections):
        is_note = section.type == "SHT_NOTE" and section.size <= _LARGEST_NOTE
        if section.has_bytes and (section.name in names or is_note):
            needed.add(index)
            if section.type in ("SHT_SYMTAB", "SHT_DYNSYM") and section.link < len(elf.sections):
                needed.add(section.link)
    return needed
