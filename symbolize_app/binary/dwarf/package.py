"""Reads split DWARF: the binary keeps a skeleton of each unit, and a package (.dwp) has the rest.

A package has no build ID. Each unit is paired with its skeleton by a 64-bit hash of its contents,
so the package of another build gives nothing.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from symbolize_app.binary.dwarf.encoding import DAMAGE, BadDwarf, read_uint
from symbolize_app.binary.dwarf.sections import find_dwarf
from symbolize_app.binary.dwarf.units import DwarfFile, Unit, header_at
from symbolize_app.binary.elf import BadElf, ElfFile
from symbolize_app.util.limits import MIB

_INDEX_HEADER = struct.Struct("<H2xIII")  # the version; how many columns, units and slots
_INFO, _ABBREV, _STR_OFFSETS, _RNGLISTS = 1, 3, 6, 8  # DW_SECT_*; the last only in version 5
_SEARCHED_BYTES = 8 * MIB


def has_skeleton_units(elf: ElfFile) -> bool:
    """Tells whether a unit in the first few megabytes is a skeleton. Damage counts as no."""
    with suppress(BadElf, *DAMAGE):
        file = DwarfFile(elf.stream, find_dwarf(elf))
        if file.addr.size:  # every skeleton has its addresses there
            early = takewhile(lambda header: header.end <= _SEARCHED_BYTES, file.headers())
            return any(file.read(header).is_skeleton for header in early)
    return False


def package_paths(debug_file: Path) -> list[Path]:
    """Lists the .dwp files that exist: for `server.debug`, server.debug.dwp and server.dwp."""
    files = debug_file, debug_file.resolve()
    names = (file.with_name(f"{name}.dwp") for file in files for name in (file.name, file.stem))
    return [path for path in dict.fromkeys(names) if path.is_file()]


class DwarfPackage(DwarfFile):
    """Finds the units of a .dwp file. Any method may raise one of `DAMAGE`."""

    def unit_for(self, skeleton: Unit) -> Unit | None:
        offsets = self._index.get(_unit_id(skeleton))
        if offsets is None:
            return None
        header = header_at(self.info, offsets.get(_INFO, 0))
        if header is None:
            raise BadDwarf("a package's index leads to no unit")
        abbreviations = header.abbreviations + offsets.get(_ABBREV, 0)
        unit = self.read(header._replace(abbreviations=abbreviations))
        # What the linker had to relocate stays in the skeleton.
        unit.skeleton, unit.code_start = skeleton, skeleton.code_start
        unit.base_address = skeleton.base_address
        version, offset_size = header.encoding
        # DWARF 5 opens each table with a length and 4 more bytes; range lists, with 8.
        table_header = (4 if offset_size == 4 else 12) + 4 if version >= 5 else 0
        unit.bases["DW_AT_str_offsets_base"] = offsets.get(_STR_OFFSETS, 0) + table_header
        unit.bases["DW_AT_rnglists_base"] = offsets.get(_RNGLISTS, 0) + table_header + 4
        gnu_base = skeleton.root_number("DW_AT_GNU_ranges_base") or 0
        unit.ranges_base = offsets.get(_RNGLISTS, 0) if version >= 5 else gnu_base
        if _unit_id(unit) != _unit_id(skeleton):  # offsets wrap around in a package over 4 GB
            raise BadDwarf("a package's index leads to another unit")
        return unit

    @cached_property
    def _index(self) -> dict[int | None, dict[int, int]]:
        """Maps each unit's ID to where its part of each section starts."""
        data = self.cu_index.read(0, self.cu_index.size)
        version, columns, units, slots = _INDEX_HEADER.unpack_from(data)
        if version not in (2, 5) or columns > 16:
            raise BadDwarf("a package's index is damaged")
        layout = f"<{slots}Q{slots}I{(units + 1) * columns}I"
        arrays = struct.unpack_from(layout, data, _INDEX_HEADER.size)
        ids, rows, cells = arrays[:slots], arrays[slots : 2 * slots], arrays[2 * slots :]
        # Row 0 says which section each column is for.
        return {
            unit_id: dict(zip(cells, cells[row * columns : (row + 1) * columns]))
            for unit_id, row in zip(ids, rows)
            if 0 < row <= units
        }


def _unit_id(unit: Unit) -> int | None:
    if unit.header.encoding.version >= 5:
        return read_uint(unit.data, unit.header.root - 8, 8)[0]  # the header ends with it
    return unit.root_number("DW_AT_GNU_dwo_id")
