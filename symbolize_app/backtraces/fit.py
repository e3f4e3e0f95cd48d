"""Finds where a build was loaded, for a backtrace without a build ID, and whether it fits there.

A log gives no code size, and often no load address, so a few frames can pass `Check` by chance.
The evidence is therefore added up in bits, each of which halves the chance that another build would
fit as well, and it must exceed a margin.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.backtraces.trace import PAGE, LoggedFrame
from symbolize_app.binary.calls import CALL_MACHINES, TRAMPOLINES, X86_INDIRECT_CALL
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.symbolizer.calls import Calls, MachineCode
from symbolize_app.symbolizer.check import Check, ElfStep
from symbolize_app.symbolizer.problems import Evidence
from symbolize_app.util.problems import Problem, ProblemError

# Under one byte in 24 ends a call on x86-64, and one instruction in 12 is a call on arm64.
_CALL_BITS = {"x86_64": math.log2(24), "aarch64": math.log2(12)}
_LINK_BITS = 6  # a call leads to the very function of the next frame, which may be a popular one
_NAME_BITS = 8  # the log's own name for a frame is the build's
_MARGIN_BITS = 10  # needed on top of log2 of the number of load addresses and builds tried
_LEAST_BITS = 13
_LEAST_FRAMES = 3  # in a rebuild, the frame that prints the trace often stays in its place
_LEAD_BITS = 6  # by which the best load address must beat the next
_ENOUGH_CALLS = 5  # with fewer, a fit must also fail for each small edit in `_EDIT_SHIFTS`
# In code that repeats itself, a rebuild can move the frames onto their neighbours' calls.
_NEARBY_BYTES = 512
_NEARBY_SHIFTS = [shift for shift in range(-_NEARBY_BYTES, _NEARBY_BYTES + 1, 16) if shift]
_MOST_NEARBY_FITS = 2
_EDIT_SHIFTS = [shift for shift in _NEARBY_SHIFTS if abs(shift) <= 96]
_ANCHORS = 3  # frames that the search starts from; the very last may be no return address
# How far before a return address a call can start, and the two bytes that it starts with.
_OPCODES = {
    "x86_64": [(5, rb"\xe8."), *((size, X86_INDIRECT_CALL) for size in (2, 3, 4, 6, 7))],
    "aarch64": [(2, rb".[\x94-\x97\xd6\xd7]")],  # little-endian, so here they end it
}
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
_PLAIN_NAME = re.compile(r"(?!std::)(?:[\w:~ ]*[: ~])?(\w+)(?: const)?")


class Misfit(ProblemError):
    """Says that a backtrace's addresses contradict a build's code, or are too few to confirm it."""


class FrameGroup(NamedTuple):
    """Lists the positions of those frames of a trace that may belong to one binary."""

    frames: Sequence[LoggedFrame]  # all of the trace's
    members: Collection[int]  # these must be in the binary
    neighbours: Collection[int] = ()  # these count only if they fall inside its code
    perhaps_exact: int = -1  # the frame after a signal's trampoline
    skips_frames: bool = False  # the unwinder may leave out the interrupted function's callers


class Fit(NamedTuple):
    base: int
    instructions: dict[int, ElfAddress]  # the address to look up for each position
    bits: float
    check: Check
    handler_frames: int  # up to a trampoline that is linked into the binary
    limits: Mapping[ElfAddress, Detail] = {}  # see `Check.limits`


class Fitter(NamedTuple):
    """Finds the load address at which a backtrace follows a build's calls, or refuses the build."""

    calls: Calls
    name: str
    group: FrameGroup

    def fit(
        self, guesses: Iterable[int], builds: int, is_vouched: bool = False, is_mapped: bool = False
    ) -> Fit:
        """Returns the load address at which the frames match the build's code, or raises `Misfit`.

        `guesses` are tried first. The more `builds` are candidates, the more evidence is needed.
        A build `is_vouched` if --map names it or it matches an earlier stack of the same crash.
        Unless its load address has to be searched, it then passes if no frame contradicts it, and
        frames that a rebuild could have moved are named too. `is_mapped` (--map) always names them.
        """
        if self.calls.layout.machine not in CALL_MACHINES or not self.calls.layout.code:
            raise self._refusal(TraceProblem.NO_BASE)
        stated = self._stated_base()
        if stated is None and is_vouched:
            stated = self._base_by_name()
        if stated is None:
            fit, is_vouched = self._search(guesses, builds), False
        else:
            fit = self._fit_at(stated, builds, is_vouched)
        # A trampoline is known by its own bytes, and needs no other evidence.
        others = [at for p, at in fit.instructions.items() if p != fit.handler_frames - 1]
        return fit._replace(limits=fit.check.limits(others, is_vouched or is_mapped))

    def _stated_base(self) -> int | None:
        layout = self.calls.layout
        for frame in map(self.group.frames.__getitem__, self.group.members):
            if frame.base is not None:
                return frame.base
            if frame.code_start is not None:
                return frame.code_start - (layout.code[0].elf_address & -PAGE)
        return 0 if layout.segments[0].elf_address else None  # only a PIE starts at 0

    def _base_by_name(self) -> int | None:
        """Returns the load address that puts a frame like `abort+0xd3` in its symbol, if unique."""
        code = [(segment.elf_address, segment.memory_size) for segment in self.calls.layout.code]
        for frame in map(self.group.frames.__getitem__, self.group.members):
            if frame.name_offset is not None:
                bases = [
                    frame.address - at
                    for start, size in code
                    for at in range(start + (frame.address - start) % PAGE, start + size + 1, PAGE)
                    if self._has_name(frame, at, at)
                ]
                if len(bases) == 1:
                    return bases[0]
        return None

    def _fit_at(self, base: int, builds: int, is_vouched: bool = False) -> Fit:
        frames, positions = self.group.frames, (*self.group.members, *self.group.neighbours)
        self.calls.prefetch([frames[p].instruction - base for p in positions], _NEARBY_BYTES + 8)
        fit = self._weigh(base)
        if not is_vouched:
            self._require_margin(fit, builds)
        return fit

    def _search(self, guesses: Iterable[int], builds: int) -> Fit:
        """Fits the frames at a guessed load address, or else at any page, or raises `Misfit`."""
        for guess in guesses:
            with suppress(Misfit):
                return self._fit_at(guess, builds)
        if not isinstance(self.calls, MachineCode):
            raise self._refusal(TraceProblem.NEEDS_EXECUTABLE)
        frames, members = self.group.frames, self.group.members
        positions = sorted({*members, *self.group.neighbours})
        returns = dict.fromkeys(frames[p].address for p in positions if not frames[p].is_exact)
        code = self.calls.layout.code
        size = code[-1].elf_address + code[-1].memory_size - code[0].elf_address
        addresses = [frames[p].address for p in members] or [0]
        if (slack := size - (max(addresses) - min(addresses))) < 0:
            raise self._refusal(TraceProblem.NO_BASE)
        tries = builds * (slack // PAGE + 1) * (1 if members else len(returns))
        named = sum(bool(frames[p].name) for p in positions)
        most = len(returns) * (_CALL_BITS["x86_64"] + _LINK_BITS) + named * _NAME_BITS
        if not returns or most < _needed_bits(tries):
            raise self._refusal(TraceProblem.TOO_FEW)

        anchors = list(returns)[-_ANCHORS:] if members else list(returns)
        fits, refusals = [], []
        bases = {base for address in anchors for base in _bases_for(address, self.calls)}
        for base in sorted(bases):
            try:
                fit = self._weigh(base, gives_up_early=True)
                if members or len(fit.instructions) > 1:
                    fits.append(fit)
            except Misfit as error:
                if error.problem.code is not TraceProblem.NO_BASE:
                    refusals.append(error)
        if not fits:
            is_telling = len(refusals) == 1 and members
            raise refusals[0] if is_telling else self._refusal(TraceProblem.NO_BASE)
        best, *others = sorted(fits, key=lambda fit: -fit.bits)
        self._require_margin(best, tries)
        if others and best.bits - others[0].bits < _LEAD_BITS:
            raise self._refusal(TraceProblem.AMBIGUOUS)
        return best

    def _weigh(self, base: int, gives_up_early: bool = False) -> Fit:
        """Scores how well the frames match the build loaded at `base`, or raises `Misfit`."""
        calls, group, frames = self.calls, self.group, self.group.frames
        inside = [p for p in group.neighbours if calls.segment_at(frames[p].instruction - base)]
        positions = sorted({*group.members, *inside})
        instructions: dict[int, ElfAddress] = {}
        exact, handler_frames = set[int](), 0
        for position in positions:
            address = frames[position].address - base
            if frames[position].is_exact or (handler_frames and position == handler_frames):
                exact.add(position)
            elif not calls.ending_at(address - 1):
                is_root = position == len(frames) - 1 and len(positions) > 2
                if not handler_frames and self._is_trampoline(address):
                    exact.add(position)
                    handler_frames = position + 1
                elif position == group.perhaps_exact:
                    exact.add(position)
                elif is_root and calls.starts_function(address):
                    continue  # a coroutine's stack begins here
                elif gives_up_early:
                    raise self._refusal(TraceProblem.NO_BASE)
            if position in exact and not calls.segment_at(address):
                raise self._refusal(TraceProblem.NO_BASE)
            instructions[position] = ElfAddress(address - (position not in exact))

        steps = {
            ElfStep(site, instructions.get(position - 1, ElfAddress(0)), group.skips_frames)
            for position, site in instructions.items()
            if position not in exact
        }
        check = Check(calls, steps)
        if evidence := check.refutation():
            raise self._refusal(TraceProblem.ANOTHER_BUILD, evidence)
        verdicts = {
            instruction: self._has_name(frames[p], frames[p].address - base, instruction)
            for p, instruction in instructions.items()
            if frames[p].name
        }
        if False in verdicts.values():
            raise self._refusal(TraceProblem.ANOTHER_BUILD, Problem(Evidence.NAMES))
        bits = len(check.fits) * _CALL_BITS[calls.layout.machine] + len(check.direct) * _LINK_BITS
        bits += _NAME_BITS * sum(map(bool, verdicts.values()))
        return Fit(base, instructions, bits, check, handler_frames)

    def _is_trampoline(self, address: int) -> bool:
        calls, code = self.calls, TRAMPOLINES[self.calls.layout.machine]
        return isinstance(calls, MachineCode) and calls.read(address, len(code)) == code

    def _has_name(self, frame: LoggedFrame, address: int, instruction: int) -> bool | None:
        """Says whether a frame's logged name is the build's symbol there, or None if unknown."""
        symbols = self.calls.symbols()
        start = None if frame.name_offset is None else address - frame.name_offset
        symbol = symbols.at(instruction if start is None else start)
        if symbol is None:
            return None
        if start not in (None, symbol.start):
            return False
        aliases, name = symbols.aliases(symbol), frame.name
        if name in aliases:
            return True
        while (shorter := _BRACKETED.sub("", name)) != name:
            name = shorter
        plain = _PLAIN_NAME.fullmatch(name)
        # With its line, the name came from debug info, and may be that of an inlined call.
        if not plain or frame.file or "operator" in name:
            return None
        return any(plain[1] in alias for alias in aliases)

    def _require_margin(self, fit: Fit, tries: int) -> None:
        """Raises `Misfit` if the frames could match the build by chance, or match if shifted."""
        frames = [self.group.frames[p] for p in fit.instructions]
        is_pinned = all(f.is_exact or f.name_offset is not None for f in frames)  # by their names
        least = _LEAST_FRAMES - is_pinned
        if fit.bits < _needed_bits(tries) or len(set(fit.instructions.values())) < least:
            has_code = isinstance(self.calls, MachineCode)
            raise self._refusal(TraceProblem.TOO_FEW if has_code else TraceProblem.NEEDS_EXECUTABLE)
        nearby = sum(self._fits_as_well(fit, fit.base + shift) for shift in _NEARBY_SHIFTS)
        if nearby > _MOST_NEARBY_FITS:
            raise self._refusal(TraceProblem.AMBIGUOUS)
        if len(fit.check.fits) < _ENOUGH_CALLS:
            for edited in _after_edits(self.group, fit):
                if self._replace(group=edited)._fits_as_well(fit, fit.base):
                    raise self._refusal(TraceProblem.TOO_FEW)

    def _fits_as_well(self, fit: Fit, base: int) -> bool:
        try:
            return self._weigh(base, gives_up_early=True).bits >= fit.bits
        except Misfit:
            return False

    def _refusal(self, code: TraceProblem, *causes: Problem) -> Misfit:
        return Misfit.of(code, *causes, name=self.name)


def _bases_for(address: int, code: MachineCode) -> Iterator[int]:
    """Yields the load addresses at which the bytes before `address` look like a call opcode."""
    for segment, data in code.whole():
        for distance, opcode in _OPCODES[code.layout.machine]:
            first = (address - distance - segment.elf_address) % PAGE
            seconds = bytes(data[first + 1 :: PAGE])
            pairs = bytearray(2 * len(seconds))
            pairs[::2], pairs[1::2] = bytes(data[first::PAGE])[: len(seconds)], seconds
            for match in re.finditer(rb"(?s)(?=%s)" % opcode, pairs):
                page, is_across_pairs = divmod(match.start(), 2)
                elf_address = segment.elf_address + first + page * PAGE + distance
                if not is_across_pairs and code.ending_at(elf_address - 1):
                    yield address - elf_address


def _after_edits(group: FrameGroup, fit: Fit) -> Iterator[FrameGroup]:
    """Yields copies of the frames, each with the addresses from one call on shifted a little."""
    addresses = {p: group.frames[p].address for p in fit.instructions}
    returns = {at for p, at in addresses.items() if at - fit.base != fit.instructions[p]}
    for first, shift in product(returns, _EDIT_SHIFTS):
        frames = list(group.frames)
        for position in (p for p, at in addresses.items() if at >= first):
            frames[position] = frames[position]._replace(address=addresses[position] + shift)
        yield group._replace(frames=frames)


def _needed_bits(tries: int) -> float:
    return max(math.log2(tries) + _MARGIN_BITS, _LEAST_BITS)
