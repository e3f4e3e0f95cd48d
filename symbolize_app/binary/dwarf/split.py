"""Split DWARF: the binary keeps a skeleton of each unit, and .dwo files hold the functions."""

from __future__ import annotations

from contextlib import suppress
from itertools import takewhile

from symbolize_app.binary.dwarf.encoding import DAMAGE
from symbolize_app.binary.dwarf.sections import DwarfSections, find_dwarf
from symbolize_app.binary.dwarf.units import UnitFile, read_headers
from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.util.limits import MIB

_SEARCHED_BYTES = 8 * MIB


def has_skeleton_units(elf: ElfFile) -> bool:
    """Tells whether a unit in the first few megabytes is a skeleton. Damage counts as no."""
    with suppress(BadElf, *DAMAGE):
        file = UnitFile(DwarfSections(elf.stream, find_dwarf(elf)))
        if not file.sections.addr.size:  # every skeleton has its addresses there
            return False
        headers = filter(None, read_headers(file.sections.info))
        early = takewhile(lambda header: header.end <= _SEARCHED_BYTES, headers)
        return any(file.read(header).is_skeleton for header in early)
    return False
