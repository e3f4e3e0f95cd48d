"""Reads the link to a supplementary file (dwz): .gnu_debugaltlink, or DWARF 5's .debug_sup."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from symbolize_app.binary.dwarf.encoding import DAMAGE, read_string, read_uleb
from symbolize_app.binary.elf import ElfFile
from symbolize_app.util.utf8 import decode

# .debug_sup opens with its version, and whether this file is the supplementary one.
_IN_MAIN_FILE, _IN_SUPPLEMENT = b"\5\0\0", b"\5\0\1"


class SupplementLink(NamedTuple):
    path: str
    file_id: str  # in lowercase hex


def find_link(elf: ElfFile) -> SupplementLink | None:
    """Returns the path and ID of the dwz file that `elf` needs, or None. Raises `BadElf`."""
    path, _, build_id = _contents(elf, ".gnu_debugaltlink").partition(b"\0")
    if build_id:
        return SupplementLink(decode(path), build_id.hex())
    return _read_sup(elf, _IN_MAIN_FILE)


def file_id(elf: ElfFile) -> str | None:
    """Returns the GNU build ID, else a DWARF 5 supplement's checksum, or None. Raises `BadElf`."""
    if elf.build_id:
        return elf.build_id
    own = _read_sup(elf, _IN_SUPPLEMENT)
    return own.file_id if own else None


def _read_sup(elf: ElfFile, opening: bytes) -> SupplementLink | None:
    data = _contents(elf, ".debug_sup")
    if data.startswith(opening):
        with suppress(*DAMAGE):
            path, position = read_string(data, len(opening))
            size, position = read_uleb(data, position)
            return SupplementLink(decode(path), data[position : position + size].hex())
    return None


def _contents(elf: ElfFile, name: str) -> bytes:
    section = elf.section(name)
    return elf.read(section.file_offset, section.size) if section else b""
