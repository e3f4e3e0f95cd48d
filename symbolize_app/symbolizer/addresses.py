"""The arithmetic between the three kinds of address. `normalize` decides which applies.

A *runtime address* is where code ran, a *file offset* is where it lies in the executable, and an
*ELF address* is what symbols and DWARF call it. lld makes the last two differ by a page or so, and
mixing them up gives plausible wrong names.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symbolize_app.binary.layout import Layout, Segment
from symbolize_app.symbolizer.module import ADDRESS_SPACE_END, Module

NOWHERE = 0  # no code lies at ELF address 0
SMALLEST_PAGE = 0x1000
_PAGE_SIZES = {"x86_64": (0x1000,)}
_OTHER_PAGE_SIZES = (0x1000, 0x4000, 0x10000)
_MOST_OFFSETS = 1024


class Window(NamedTuple):
    """Addresses from `start` up to `limit` become ELF addresses by adding `shift`."""

    start: int
    limit: int
    shift: int


Conversion = tuple[Window, ...]
UNCHANGED: Conversion = (Window(0, ADDRESS_SPACE_END, 0),)


def convert(conversion: Conversion, addresses: Sequence[int]) -> Sequence[int]:
    """Returns the ELF addresses, with `NOWHERE` for an address outside every window."""
    if conversion == UNCHANGED:
        return addresses
    converted = [NOWHERE] * len(addresses)
    for start, limit, shift in conversion:
        start, limit = max(start, -shift), min(limit, ADDRESS_SPACE_END - shift)
        converted = [
            each + shift if start <= each < limit else so_far
            for each, so_far in zip(addresses, converted)
        ]
    return converted


def anchored(module: Module, elf_address: int) -> Conversion:
    """Returns the conversion for a mapping whose start is known to lie at `elf_address`."""
    return (Window(module.start, module.limit, elf_address - module.start),)


def from_file_offsets(code: Iterable[Segment]) -> Conversion:
    """`code` must be the executable's own: a debug file's offsets and file sizes are not."""
    return tuple(
        Window(s.file_offset, s.file_offset + s.memory_size, s.elf_address - s.file_offset)
        for s in code
    )


def by_size(module: Module, layout: Layout) -> Conversion | None:
    """Converts a mapping that is as long as the one code segment. A debug file is enough."""
    if len(layout.code) != 1:
        return None
    (code,) = layout.code
    end = code.elf_address + code.memory_size
    starts = set()
    for page in (1, *_page_sizes(layout)):  # 1: pprof_util 0.7 does not round
        first, last = code.elf_address & -page, end + page - 1 & -page
        aligned = max(page, SMALLEST_PAGE)
        if (
            last - first == module.limit - module.start
            and (module.start - first) % aligned == 0
            and (module.offset - first) % aligned == 0
            and module.offset <= first - (layout.segments[0].elf_address & -aligned)
        ):
            starts.add(first)
    return anchored(module, starts.pop()) if len(starts) == 1 else None


def by_offset(
    module: Module, layout: Layout, code: Iterable[Segment], may_be_longer: bool
) -> Conversion | None:
    """Converts by the file offsets of `code`. Returns None if the mapping contradicts them.

    A mapping is a code segment or a piece of one. It may also hold a whole one and more, as pprof
    joins neighbours. Any other overlap means that the file which ran had other offsets.
    """
    numbers = module.start | module.limit | module.offset
    page = max((size for size in _page_sizes(layout) if numbers % size == 0), default=1)
    bias = module.start - module.offset
    low, high = module.offset, module.limit - bias
    is_fixed = bool(layout.segments and layout.segments[0].elf_address)
    windows = []
    for start, limit, shift in from_file_offsets(code):
        is_piece = start & -page <= low and high <= limit + page - 1 & -page
        if is_piece or (may_be_longer and low <= start and limit <= high):
            # Code that lies at its own ELF addresses was not moved, whatever the offsets say.
            is_unmoved = module.start < limit + shift and start + shift < module.limit
            if is_fixed and is_unmoved and shift != bias:
                return None
            windows.append(Window(max(start, low) + bias, min(limit, high) + bias, shift - bias))
    return tuple(windows) or None


def possible_code(layout: Layout) -> list[Segment]:
    """Returns every place in the executable where a debug file's one code segment could lie.

    The first segment starts the file, segments do not overlap in it, they lie no further apart in
    it than in memory, and offset and address agree within a page. GNU ld leaves one choice, lld
    at least two. Empty where this does not bound the choice.
    """
    if len(layout.code) != 1 or layout.segments[0].elf_address % SMALLEST_PAGE:
        return []
    first, (code,) = layout.segments[0], layout.code
    lowest = 0 if code is first else first.memory_size
    highest = code.elf_address - first.elf_address
    if highest - lowest > _MOST_OFFSETS * SMALLEST_PAGE:
        return []
    offsets = range(highest, lowest - 1, -SMALLEST_PAGE)
    return [code._replace(file_offset=offset) for offset in offsets]


def _page_sizes(layout: Layout) -> Sequence[int]:
    return _PAGE_SIZES.get(layout.machine, _OTHER_PAGE_SIZES)
