"""Whether a backtrace without a build ID is of one build, and where that build was loaded.

Every return address must follow a call. Beyond that the evidence is added up in bits, each of
which halves the chance that another build would fit as well, and it must exceed a margin.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from symbolize_app.backtraces.links import Link, Links
from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.backtraces.trace import PAGE, LoggedFrame
from symbolize_app.binary.branches import TRAMPOLINES
from symbolize_app.binary.calls import CALL_MACHINES
from symbolize_app.util.problems import Problem, ProblemError

# Under one byte in 24 ends a call on x86-64, and one instruction in 12 is a call on arm64.
_CALL_BITS = {"x86_64": math.log2(24), "aarch64": math.log2(12)}
_LINK_BITS = 6  # a call leads to the very function of the next frame, which may be a popular one
_NAME_BITS = 8  # the log's own name for a frame is the build's
_MARGIN_BITS = 10  # beyond what trying every load address and build uses up
_LEAST_BITS = 13
_LEAST_FRAMES = 3  # in a rebuild, the frame that prints the trace often stays in its place
_LEAD_BITS = 6  # over any other load address
_ENOUGH_CALLS = 5  # to do without a chain, and without a test of each small edit
# In code that repeats itself, a rebuild can move the frames onto their neighbours' calls.
_NEARBY_BYTES = 512
_NEARBY_SHIFTS = [shift for shift in range(-_NEARBY_BYTES, _NEARBY_BYTES + 1, 16) if shift]
_MOST_NEARBY_FITS = 2
_EDIT_SHIFTS = [shift for shift in _NEARBY_SHIFTS if abs(shift) <= 96]
_ANCHORS = 3  # as the last frames may be no return addresses
# How far before a return address a call can start, and the two bytes that it starts with.
_INDIRECT = rb"\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7]"
_OPCODES = {
    "x86_64": [(5, rb"\xe8."), *((size, _INDIRECT) for size in (2, 3, 4, 6, 7))],
    "aarch64": [(2, rb".[\x94-\x97\xd6\xd7]")],  # little-endian, so here they end it
}


class Misfit(ProblemError):
    """The evidence is against a build, or too thin."""


class FrameGroup(NamedTuple):
    """The frames of a trace that may be of one binary, by their positions in it."""

    frames: Sequence[LoggedFrame]  # all of the trace's
    members: Collection[int]  # these must be in it
    neighbours: Collection[int] = ()  # these are in it where they fall inside its code
    perhaps_exact: int = -1  # the frame after a signal's trampoline
    skips_frames: bool = False  # the unwinder may leave out the interrupted function's callers


class Fit(NamedTuple):
    base: int
    instructions: dict[int, int]  # the ELF address to look up for each position
    bits: float
    calls: int  # distinct return addresses that follow a call
    handler_frames: int  # up to a trampoline that is linked into the binary


class _Placed(NamedTuple):
    addresses: dict[int, int]  # ELF addresses, by position
    exact: set[int]
    misses: list[int]
    handler_frames: int


class Fitter:
    """For one build. It raises `Misfit`, and what `MachineCode` does."""

    def __init__(self, links: Links, name: str) -> None:
        self._links, self._code, self._name = links, links.code, name

    def fit(
        self, group: FrameGroup, guesses: Iterable[int], builds: int, is_vouched: bool = False
    ) -> Fit:
        """`guesses` are load addresses worth a try before all are. `builds` are being tried.

        Where something else vouches for the build, nothing need speak for it, and nothing against.
        """
        layout = self._code.layout
        if layout.machine not in CALL_MACHINES or not layout.code:
            raise self._refusal(TraceProblem.NO_BASE)
        stated = self._stated_base(group)
        if stated is None and is_vouched:
            stated = self._base_by_name(group)
        if stated is not None:
            return self._fit_at(group, stated, builds, is_vouched)
        for guess in guesses:
            with suppress(Misfit):
                return self._fit_at(group, guess, builds)
        return self._search(group, builds)

    def _stated_base(self, group: FrameGroup) -> int | None:
        layout = self._code.layout
        for frame in map(group.frames.__getitem__, group.members):
            if frame.base is not None:
                return frame.base
            if frame.code_start is not None:
                return frame.code_start - (layout.code[0].elf_address & -PAGE)
        return 0 if layout.segments[0].elf_address else None  # only a PIE starts at 0

    def _base_by_name(self, group: FrameGroup) -> int | None:
        """From a frame such as `abort+0xd3`, if one page alone puts that function there."""
        for frame in map(group.frames.__getitem__, group.members):
            if frame.name_offset is not None:
                bases = [
                    frame.address - address
                    for segment in self._code.layout.code
                    for first in [
                        segment.elf_address + (frame.address - segment.elf_address) % PAGE
                    ]
                    for address in range(first, segment.elf_address + segment.file_size + 1, PAGE)
                    if self._links.has_name(frame, address, address)
                ]
                if len(bases) == 1:
                    return bases[0]
        return None

    def _fit_at(self, group: FrameGroup, base: int, builds: int, is_vouched: bool = False) -> Fit:
        positions = (*group.members, *group.neighbours)
        self._code.prefetch(
            [group.frames[each].address - base for each in positions], _NEARBY_BYTES + 8
        )
        placed = self._place(group, base)
        if placed.misses:
            count = len(placed.addresses) - len(placed.exact - set(placed.misses))
            raise self._refusal(TraceProblem.MISSES, misses=len(placed.misses), count=count)
        fit = self._weigh(group, base, placed)
        if not is_vouched:
            self._require_margin(group, fit, builds)
        return fit

    def _search(self, group: FrameGroup, builds: int) -> Fit:
        """Tries every page, which needs all of the code."""
        frames = group.frames
        positions = sorted({*group.members, *group.neighbours})
        returns = dict.fromkeys(frames[p].address for p in positions if not frames[p].is_exact)
        code = self._code.layout.code
        size = code[-1].elf_address + code[-1].memory_size - code[0].elf_address
        spread = [frames[each].address for each in group.members] or [0]
        if max(spread) - min(spread) > size:
            raise self._refusal(TraceProblem.NO_BASE)
        pages = (size - (max(spread) - min(spread))) // PAGE + 1
        tries = builds * pages * (1 if group.members else len(returns))
        named = sum(bool(frames[each].name) for each in positions)
        most = len(returns) * (_CALL_BITS["x86_64"] + _LINK_BITS) + named * _NAME_BITS
        if not returns or most < _needed_bits(tries):
            raise self._refusal(TraceProblem.TOO_FEW)

        anchors = list(returns)[-_ANCHORS:] if group.members else list(returns)
        fits, refusals = [], []
        for base in sorted({base for each in anchors for base in self._bases_for(each)}):
            placed = self._place(group, base, stop_early=True)
            if not placed.misses and (group.members or len(placed.addresses) > 1):
                try:
                    fits.append(self._weigh(group, base, placed))
                except Misfit as error:
                    refusals.append(error)
        if not fits:
            is_telling = len(refusals) == 1 and group.members
            raise refusals[0] if is_telling else self._refusal(TraceProblem.NO_BASE)
        best, *others = sorted(fits, key=lambda each: -each.bits)
        self._require_margin(group, best, tries)
        if others and best.bits - others[0].bits < _LEAD_BITS:
            raise self._refusal(TraceProblem.AMBIGUOUS)
        return best

    def _bases_for(self, address: int) -> Iterator[int]:
        """Those that may put this return address after a call: two bytes of each page tell."""
        for segment, data in self._code.whole():
            for distance, opcode in _OPCODES[self._code.layout.machine]:
                first = (address - distance - segment.elf_address) % PAGE
                seconds = bytes(data[first + 1 :: PAGE])
                pairs = bytearray(2 * len(seconds))
                pairs[::2], pairs[1::2] = bytes(data[first::PAGE])[: len(seconds)], seconds
                for match in re.finditer(rb"(?s)(?=%s)" % opcode, pairs):
                    page, is_across_pairs = divmod(match.start(), 2)
                    elf_address = segment.elf_address + first + page * PAGE + distance
                    if not is_across_pairs and self._links.call_at(elf_address):
                        yield address - elf_address

    def _place(self, group: FrameGroup, base: int, stop_early: bool = False) -> _Placed:
        code, frames = self._code, group.frames
        inside = [p for p in group.neighbours if code.segment_at(frames[p].instruction - base)]
        addresses = {p: frames[p].address - base for p in sorted({*group.members, *inside})}
        exact, misses, handler_frames = set[int](), list[int](), 0
        trampoline = TRAMPOLINES[code.layout.machine]
        for position, address in list(addresses.items()):
            if frames[position].is_exact or (handler_frames and position == handler_frames):
                exact.add(position)
                if code.segment_at(address):
                    continue
            elif self._links.call_at(address):
                continue
            elif not handler_frames and code.read(address, len(trampoline)) == trampoline:
                exact.add(position)
                handler_frames = position + 1
                continue
            elif position == group.perhaps_exact and code.segment_at(address):
                exact.add(position)
                continue
            elif (
                position == len(frames) - 1
                and len(addresses) > 2
                and not misses
                and self._links.starts_function(address)
            ):  # where a coroutine's stack begins
                del addresses[position]
                continue
            misses.append(position)
            if stop_early:
                break
        return _Placed(addresses, exact, misses, handler_frames)

    def _weigh(self, group: FrameGroup, base: int, placed: _Placed) -> Fit:
        """Of addresses that all follow calls."""
        addresses, exact = placed.addresses, placed.exact
        instructions = {p: address - (p not in exact) for p, address in addresses.items()}
        calls = len({address for p, address in addresses.items() if p not in exact})
        pairs = {
            (addresses[p + 1], instructions[p], p in exact and group.skips_frames)
            for p in addresses
            if p + 1 in addresses and p + 1 not in exact
        }
        links = [
            (self._links.between(caller, callee), excused) for caller, callee, excused in pairs
        ]
        confirmed = sum(link is Link.DIRECT for link, _ in links)
        broken = sum(link is Link.BROKEN and not excused for link, excused in links)
        # Where most links are broken the unwinder left frames out, and only the calls can tell.
        if broken and (confirmed > broken or calls < _ENOUGH_CALLS):
            raise self._refusal(TraceProblem.BROKEN_CHAIN, count=broken)
        verdicts = {
            addresses[p]: self._links.has_name(group.frames[p], addresses[p], instructions[p])
            for p in addresses
            if group.frames[p].name
        }
        if False in verdicts.values():
            raise self._refusal(TraceProblem.OTHER_NAME)
        bits = calls * _CALL_BITS[self._code.layout.machine] + _NAME_BITS * sum(
            map(bool, verdicts.values())
        )
        bits += 0 if broken else confirmed * _LINK_BITS
        return Fit(base, instructions, bits, calls, placed.handler_frames)

    def _require_margin(self, group: FrameGroup, fit: Fit, tries: int) -> None:
        callers = [group.frames[p] for p in fit.instructions if not group.frames[p].is_exact]
        is_pinned = all(each.name_offset is not None for each in callers)  # by the log's own names
        least = _LEAST_FRAMES - is_pinned
        if fit.bits < _needed_bits(tries) or len(set(fit.instructions.values())) < least:
            raise self._refusal(TraceProblem.TOO_FEW)
        nearby = sum(self._fits_as_well(group, fit, fit.base + each) for each in _NEARBY_SHIFTS)
        if nearby > _MOST_NEARBY_FITS:
            raise self._refusal(TraceProblem.AMBIGUOUS)
        if fit.calls < _ENOUGH_CALLS and any(
            self._fits_as_well(edited, fit, fit.base) for edited in _after_edits(group, fit)
        ):
            raise self._refusal(TraceProblem.TOO_FEW)

    def _fits_as_well(self, group: FrameGroup, fit: Fit, base: int) -> bool:
        placed = self._place(group, base, stop_early=True)
        try:
            return not placed.misses and self._weigh(group, base, placed).bits >= fit.bits
        except Misfit:
            return False

    def _refusal(self, code: TraceProblem, **details: int) -> Misfit:
        return Misfit(Problem(code, details={"name": self._name, **details}))


def _after_edits(group: FrameGroup, fit: Fit) -> Iterator[FrameGroup]:
    """The trace as it would be if a small edit had moved all code from one of its calls on."""
    frames = group.frames
    calls = {
        frames[p].address
        for p, at in fit.instructions.items()
        if frames[p].address - fit.base != at
    }
    for first, shift in product(calls, _EDIT_SHIFTS):
        moved = [
            each._replace(
                address=each.address + shift * (each.address >= first and p in fit.instructions)
            )
            for p, each in enumerate(frames)
        ]
        yield group._replace(frames=moved)


def _needed_bits(tries: int) -> float:
    return max(math.log2(tries) + _MARGIN_BITS, _LEAST_BITS)
