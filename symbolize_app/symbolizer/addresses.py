"""From an address in a profile to an ELF address.

A *runtime address* is where code ran, a *file offset* is where it lies in the executable, and an
*ELF address* is what symbols and DWARF call it. lld makes the last two differ by a page or so, and
mixing them up gives plausible wrong names.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from symbolize_app.binary.layout import Layout, Segment
from symbolize_app.profile.model import Profile, text

ADDRESS_SPACE_END = (1 << 64) - 1
NOWHERE = 0  # no code lies at ELF address 0
_SMALLEST_PAGE = 0x1000
_PAGE_SIZES = {"x86_64": (0x1000,)}
_OTHER_PAGE_SIZES = (0x1000, 0x4000, 0x10000)
_MOST_OFFSETS = 1024
_SEGMENT_COMMENT = re.compile(r"executableInfo=[0-9a-f]+;([0-9a-f]{1,16});([0-9a-f]{1,16})")


class Form(Enum):
    ELF = "ELF addresses"  # pprof_util 0.8.2
    UNMARKED = "ELF addresses or file offsets"  # pprof_util 0.8.1 or 0.8.0
    RUNTIME = "runtime addresses"


class Region(NamedTuple):
    """A mapping's numbers."""

    start: int
    limit: int
    file_offset: int
    elf_address: int | None = None  # of `start`, where a comment gives it

    @property
    def form(self) -> Form:
        if self.start == self.file_offset == 0 and self.limit in (0, ADDRESS_SPACE_END):
            return Form.ELF if self.limit else Form.UNMARKED
        return Form.RUNTIME


class Window(NamedTuple):
    """Addresses from `start` up to `limit` become ELF addresses by adding `shift`."""

    start: int
    limit: int
    shift: int


Conversion = tuple[Window, ...]
UNCHANGED: Conversion = (Window(0, ADDRESS_SPACE_END, 0),)


def convert(conversion: Conversion, addresses: Sequence[int]) -> Sequence[int]:
    """`NOWHERE` for an address outside every window."""
    if conversion == UNCHANGED:
        return addresses
    converted = array("Q", [NOWHERE]) * len(addresses)
    for start, limit, shift in conversion:
        start, limit = max(start, -shift), min(limit, ADDRESS_SPACE_END - shift)
        for index, address in enumerate(addresses):
            if start <= address < limit:
                converted[index] = address + shift
    return converted


def regions(profile: Profile) -> dict[int, Region]:
    """By mapping ID."""
    found = [Region(m.memory_start, m.memory_limit, m.file_offset) for m in profile.mapping]
    matches = (_SEGMENT_COMMENT.fullmatch(text(profile, index)) for index in profile.comment)
    segments = [(int(match[1], 16), int(match[2], 16)) for match in matches if match]
    # pprof_util up to 0.7 writes one comment per mapping, in order. A merge by pprof drops and
    # reorders both, so they count only while every pair agrees.
    if len(segments) == len(found) and all(
        file_offset == region.file_offset and (region.start - elf_address) % _SMALLEST_PAGE == 0
        for region, (file_offset, elf_address) in zip(found, segments)
    ):
        found = [r._replace(elf_address=segment[1]) for r, segment in zip(found, segments)]
    return {mapping.id: region for mapping, region in zip(profile.mapping, found)}


def anchored(region: Region, elf_address: int) -> Conversion:
    """For a region whose start is known to lie at `elf_address`."""
    return (Window(region.start, region.limit, elf_address - region.start),)


def from_file_offsets(code: Iterable[Segment]) -> Conversion:
    """`code` must be the executable's own: a debug file's offsets and file sizes are not."""
    return tuple(
        Window(s.file_offset, s.file_offset + s.memory_size, s.elf_address - s.file_offset)
        for s in code
    )


def from_runtime(region: Region, code: Iterable[Segment]) -> Conversion:
    """Through file offsets, so `code` must be the executable's own."""
    bias = region.start - region.file_offset
    return tuple(
        Window(max(w.start + bias, region.start), min(w.limit + bias, region.limit), w.shift - bias)
        for w in from_file_offsets(code)
    )


def proven_by_size(region: Region, layout: Layout) -> Conversion | None:
    """Needs only a debug file: a region as long as the one code segment is that segment."""
    if len(layout.code) != 1:
        return None
    (code,) = layout.code
    end = code.elf_address + code.memory_size
    starts = set()
    for page in (1, *_PAGE_SIZES.get(layout.machine, _OTHER_PAGE_SIZES)):  # 1: pprof_util 0.7
        first, last = code.elf_address & -page, end + page - 1 & -page
        aligned = max(page, _SMALLEST_PAGE)
        if (
            last - first == region.limit - region.start
            and (region.start - first) % aligned == 0
            and (region.file_offset - first) % aligned == 0
            and region.file_offset <= first - (layout.segments[0].elf_address & -aligned)
        ):
            starts.add(first)
    return anchored(region, starts.pop()) if len(starts) == 1 else None


def possible_code(layout: Layout) -> list[Segment]:
    """Every place in the executable where a debug file's one code segment could lie.

    The first segment starts the file, segments do not overlap in it, they lie no further apart in
    it than in memory, and offset and address agree within a page. GNU ld leaves one choice, lld
    at least two. Empty where this does not bound the choice.
    """
    if len(layout.code) != 1 or layout.segments[0].elf_address % _SMALLEST_PAGE:
        return []
    first, (code,) = layout.segments[0], layout.code
    lowest = 0 if code is first else first.memory_size
    highest = code.elf_address - first.elf_address
    if highest - lowest > _MOST_OFFSETS * _SMALLEST_PAGE:
        return []
    offsets = range(highest, lowest - 1, -_SMALLEST_PAGE)
    return [code._replace(file_offset=offset) for offset in offsets]
