"""Each process's memory map as it changes. One address means another function in each process."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple


class MappedCode(NamedTuple):
    """A range of a file, wherever a process has put it."""

    path: str
    build_id: str  # where the record itself has one
    inode: int
    offset: int
    size: int


class CodeAddress(NamedTuple):
    """The same in every process. Without `code`, an address that no mapping holds."""

    code: MappedCode | None
    offset: int


@dataclass
class MemoryMap:
    """Disjoint ranges in order. A new mapping hides what it overlaps, as `mmap` does."""

    _starts: list[int] = field(default_factory=list)
    _ranges: list[tuple[int, int, MappedCode]] = field(default_factory=list)  # limit, base, code

    def __len__(self) -> int:
        return len(self._starts)

    def copy(self) -> MemoryMap:
        return MemoryMap(self._starts[:], self._ranges[:])

    def add(self, start: int, code: MappedCode) -> None:
        limit = start + code.size
        first, end = bisect_left(self._starts, start), bisect_left(self._starts, limit)
        starts, ranges = [start], [(limit, start, code)]
        if end and self._ranges[end - 1][0] > limit:
            starts.append(limit)
            ranges.append(self._ranges[end - 1])
        if first and self._ranges[first - 1][0] > start:
            self._ranges[first - 1] = (start, *self._ranges[first - 1][1:])
        self._starts[first:end], self._ranges[first:end] = starts, ranges

    def find(self, address: int) -> CodeAddress | None:
        if after := bisect_right(self._starts, address):
            limit, base, code = self._ranges[after - 1]
            if address < limit:
                return CodeAddress(code, address - base)
        return None
