"""What the symbolizer reads from a binary's code, so that with an index it needs no executable."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.plt import stub_sections, stub_targets
from symbolize_app.binary.symbols import Symbol

_BLOCK_BYTES = 1 << 20  # of code
# A byte that every call has, and how far behind it the call may end.
_CLUES = {
    "x86_64": ((rb"\xe8", (4,)), (rb"\xff(?=[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7])", range(1, 7))),
    "aarch64": ((rb"[\x94-\x97\xd6\xd7]", (0,)),),
}


def stub_symbols(elf: ElfFile) -> Iterator[Symbol]:
    """Each PLT stub in order, under the name that it jumps to. Raises `BadElf`."""
    sections = sorted((s.elf_address, s.size) for s in stub_sections(elf) if s.has_bytes)
    addresses = [at for start, size in sections for at in range(start, start + min(size, elf.size))]
    targets = stub_targets(elf, addresses)
    # Addresses that follow each other have the same distance from their place in the list.
    for (name, _), run in groupby(
        enumerate(addresses), lambda at: (targets.get(at[1]), at[1] - at[0])
    ):
        places = list(run)
        if name:
            yield Symbol(name, places[0][1], len(places))


def call_bitmaps(elf: ElfFile) -> Iterator[tuple[int, bytes]]:
    """Addresses in order, each with a bit for every byte from there on: whether it ends a call."""
    machine, before = elf.layout.machine, LONGEST_CALL - 1
    for segment in sorted(elf.layout.code, key=lambda each: each.elf_address):
        for start in range(before, segment.file_size, _BLOCK_BYTES):
            size = min(_BLOCK_BYTES, segment.file_size - start)
            code = elf.read(segment.file_offset + start - before, before + size)
            bitmap = bytearray((size + 7) // 8)
            for clue, distances in _CLUES.get(machine, ()):
                for match in re.finditer(clue, code):
                    for distance in distances:
                        at = match.start() + distance - before
                        if at >= 0 and ends_in_call(machine, code[at : at + LONGEST_CALL]):
                            bitmap[at >> 3] |= 1 << (at & 7)
            yield segment.elf_address + start, bytes(bitmap)
