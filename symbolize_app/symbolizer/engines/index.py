"""Answers from a debug file's index, which holds what the builtin engine found in advance."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from symbolize_app.binary.elf import INDEX_SECTION, open_elf
from symbolize_app.binary.frames import Resolved
from symbolize_app.binary.index.format import check_size
from symbolize_app.binary.index.problems import BadIndex, IndexProblem
from symbolize_app.binary.index.reader import Index
from symbolize_app.binary.layout import ElfAddress, Layout
from symbolize_app.debuginfo.build_id import unpadded
from symbolize_app.symbolizer import demangle
from symbolize_app.symbolizer.verify import verify_chains

OLDEST_RESOLVER = 2
"""Raise it to `FRAMES_VERSION` when a change to the builtin engine corrects a wrong frame.

`verify` runs at each look-up, so a change to it leaves every index good.
"""


def open_index(path: Path) -> Index:
    """Reads the index of the file's own build. Raises `BadIndex`, `BadElf` or `OSError`."""
    with open_elf(path) as elf:
        section = elf.section(INDEX_SECTION)
        if section is None:
            raise BadIndex.of(IndexProblem.DAMAGED)
        check_size(section.size)
        index = Index(elf.read(section.file_offset, section.size))
        build_id = elf.build_id or elf.go_build_id or ""
        fits = build_id or _code_ends(index.facts.layout) == _code_ends(elf.layout)
        if not fits or unpadded(index.facts.build_id) != unpadded(build_id):
            raise BadIndex.of(IndexProblem.FOREIGN)
    if index.facts.resolver < OLDEST_RESOLVER:
        raise BadIndex.of(IndexProblem.TOO_OLD)
    return index


def look_up(index: Index, addresses: Sequence[ElfAddress]) -> dict[ElfAddress, Resolved]:
    """Maps the sorted addresses to frames, omitting those in no function. Raises `BadIndex`."""
    chains, symbols = index.chains(addresses), index.symbols
    known = index.display_names if index.facts.spelling == demangle.spelling() else {}
    return verify_chains(chains, addresses, symbols, known)


def _code_ends(layout: Layout) -> list[int]:
    return [segment.elf_address + segment.memory_size for segment in layout.code]
