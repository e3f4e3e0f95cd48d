"""Tells where a build makes calls, from its machine code or else from its debug file.

All addresses are ELF addresses. `check` weighs a stack against what these classes say.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

from symbolize_app.binary.calls import LONGEST_CALL, Call, branch_targets, call_before
from symbolize_app.binary.layout import FileOffset, Layout, Segment
from symbolize_app.binary.symbols import Symbol, SymbolTable
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.util.once import Once

if TYPE_CHECKING:
    from symbolize_app.binary.dwarf.call_sites import Callee, FunctionCalls
    from symbolize_app.binary.dwarf.names import RawName
    from symbolize_app.symbolizer.build import Build

UNLISTED = Call(None, False)
"""Stands for a call where the debug file lists none, but admits that its list has gaps."""
ELSEWHERE = -1
"""Stands for the target of a call to a function that the binary does not define."""

_BLOCK = 2048
_MOST_REQUESTS = 200  # blocks from a server, after which all of the code is cheaper
_MOST_TAIL_CALLS = 32  # functions to follow before any function counts as reachable
_LONGEST_FUNCTION = 1 << 14


class Calls(ABC):
    """Answers questions about a build's call instructions. A method may raise any of `FAILURES`."""

    def __init__(self, build: Build, layout: Layout) -> None:
        self._build, self.layout = build, layout
        self.reachable = cache(self._find_reachable)

    def symbols(self) -> SymbolTable:
        return self._build.symbols()

    @abstractmethod
    def prefetch(self, addresses: Iterable[int], margin: int = LONGEST_CALL) -> None:
        """Loads the calls within `margin` bytes of the addresses in one go, to save requests."""

    @abstractmethod
    def ending_at(self, site: int) -> Call | None:
        """Returns the call whose last byte is `site`, or None if there is certainly none."""

    @abstractmethod
    def callees(self, function: Symbol, by_jump: bool) -> Iterator[Symbol | None]:
        """Yields the functions that `function` calls, or jumps to. None is an unknown target."""

    def _find_reachable(self, start: Symbol) -> set[Symbol | None]:
        """Returns `start` and all that it reaches by tail calls, with None for unknown targets."""
        seen: set[Symbol | None] = {start}
        pending = [start]
        while pending and len(seen) <= _MOST_TAIL_CALLS:
            further = set(self.callees(pending.pop(), by_jump=True)) - seen
            pending += sorted(filter(None, further))
            seen |= further
        return seen | {None} if pending else seen

    def segment_at(self, address: int) -> Segment | None:
        for segment in self.layout.segments:
            if segment.executable and 0 <= address - segment.elf_address < segment.memory_size:
                return segment
        return None

    def starts_function(self, address: int) -> bool:
        symbol = self.segment_at(address) and self.symbols().at(address)
        return bool(symbol and symbol.start == address)

    def behind_stubs(self, addresses: Collection[int]) -> dict[int, int | None]:
        """Maps PLT stubs to the addresses that they jump to. It is empty without machine code.

        A target is `ELSEWHERE` if this binary does not define it, and None if it is unknown.
        """
        return {}

    def _start_of(self, name: str) -> int | None:
        return self._starts.get(name, ELSEWHERE) if name else None

    @cached_property
    def _starts(self) -> dict[str, int | None]:
        """Maps each function's name to its address, or to None where several have the name."""
        starts: dict[str, int | None] = {}
        for name, start, _ in self.symbols():
            starts[name] = start if starts.get(name, start) == start else None
        return starts


class MachineCode(Calls):
    """Reads the executable, and fetches no more of it from a server than is needed."""

    def __init__(self, build: Build) -> None:
        super().__init__(build, build.search.layouts()[0])
        self._search = build.search
        self._stubs: dict[int, int | None] = {}
        self._blocks: dict[int, bytes] = {}  # by file offset, in blocks
        self._whole: list[memoryview] | None = None
        self._fetch_whole = Once(self._search.whole_code)

    def symbols(self) -> SymbolTable:
        try:
            return super().symbols()
        except Unavailable:  # `pack` checks stripped static binaries, which have no table
            return SymbolTable()

    def prefetch(self, addresses: Iterable[int], margin: int = LONGEST_CALL) -> None:
        self._load(
            number
            for address in addresses
            if (segment := self.segment_at(address))
            for at in [address - segment.elf_address + segment.file_offset]
            for number in _block_numbers(FileOffset(max(at - margin, 0)), 2 * margin)
        )

    def ending_at(self, site: int) -> Call | None:
        machine = self.layout.machine
        end = (site | 3 if machine == "aarch64" else site) + 1  # sanitizers give a call's start
        call = call_before(machine, self.read(end - LONGEST_CALL, LONGEST_CALL), end)
        if call and call.target is not None and not self.segment_at(call.target):
            return Call(None, True) if call.may_be_indirect else None
        return call

    def callees(self, function: Symbol, by_jump: bool) -> Iterator[Symbol | None]:
        if function.size > _LONGEST_FUNCTION:
            yield None
            return
        body = self.read(function.start, function.size)
        for target in branch_targets(self.layout.machine, body, function.start, not by_jump):
            if target is None:
                yield None
            elif not 0 <= target - function.start < function.size and self.segment_at(target):
                other = self.symbols().at(target)
                if other and (other.start == target or ".cold" in other.name + function.name):
                    yield other
                elif not other and target % 8 == 0:  # a stub in the PLT
                    yield None

    def behind_stubs(self, addresses: Collection[int]) -> dict[int, int | None]:
        if new := sorted(set(addresses) - self._stubs.keys()):
            names = self._build.stub_targets(new) or {}
            for address in new:
                self._stubs[address] = self._start_of(names.get(address, ""))
        return self._stubs

    def whole(self) -> list[tuple[Segment, memoryview]]:
        """Returns each code segment with its bytes. From a server that is one large download."""
        if self._whole is None:
            self._whole = self._fetch_whole()
        return list(zip(self.layout.code, self._whole))

    def read(self, address: int, size: int) -> bytes:
        """Returns the code at the address, up to the end of its segment, or nothing outside it."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        at = address - segment.elf_address
        size = max(min(size, segment.file_size - at), 0)
        numbers = _block_numbers(FileOffset(segment.file_offset + at), size)
        self._load(numbers)
        if self._whole is not None:
            return bytes(self._whole[self.layout.code.index(segment)][at : at + size])
        held = b"".join(map(self._blocks.__getitem__, numbers))
        return held[(segment.file_offset + at) % _BLOCK :][:size]

    def _load(self, numbers: Iterable[int]) -> None:
        if self._whole is not None or not (missing := sorted(set(numbers) - self._blocks.keys())):
            return
        if self._search.executables_at_hand or len(self._blocks) + len(missing) > _MOST_REQUESTS:
            self.whole()
        elif noted := self._search.noted_whole_code():
            self._whole = noted
        else:
            spans = [(number * _BLOCK, _BLOCK) for number in missing]
            self._blocks.update(zip(missing, self._search.code(spans)))


class ListedCalls(Calls):
    """Reads the call sites in DWARF, which gcc and clang write for optimized code.

    An index that was made from the executable also shows where no call ends. It does not say where
    a call leads, so it can refute a build but not confirm one.
    """

    def __init__(self, build: Build) -> None:
        super().__init__(build, build.debug_layout())
        self._functions: dict[Symbol, FunctionCalls | None] = {}
        self._names: dict[RawName, str] = {}  # of their callees
        self._no_calls: set[int] = set()  # addresses at which the index says that no call ends

    def prefetch(self, addresses: Iterable[int], margin: int = LONGEST_CALL) -> None:
        reach = margin & -16
        nearby = {at + shift for at in addresses for shift in range(-reach, reach + 1, 16)}
        nearby = set(filter(self.segment_at, nearby))
        indexed = self._build.from_indexed_code(lambda index: index.calls_among(nearby))
        if indexed is not None:
            self._no_calls |= nearby - indexed
        functions = set(filter(None, map(self.symbols().at, nearby))) - self._functions.keys()
        if functions:
            from symbolize_app.symbolizer.engines.builtin import read_call_sites

            starts = sorted({function.start for function in functions})
            found, names = read_call_sites(self._build.debug_file(), starts)
            self._names.update(names)
            self._functions.update({function: found.get(function.start) for function in functions})

    def ending_at(self, site: int) -> Call | None:
        function = self.symbols().at(site) if self.segment_at(site) else None
        if function is None:
            return UNLISTED if self.segment_at(site) and not self._build.has_all_symbols() else None
        listed = self._functions.get(function)
        if self.layout.machine == "aarch64":
            site |= 3
        if listed and site in listed.calls:
            target = self._target(listed.calls[site])
            return Call(target, target is None)
        return None if site in self._no_calls or (listed and listed.has_all_calls) else UNLISTED

    def callees(self, function: Symbol, by_jump: bool) -> Iterator[Symbol | None]:
        listed = self._functions.get(function)
        if listed:
            for target in map(
                self._target, listed.tail_calls if by_jump else listed.calls.values()
            ):
                yield None if target is None else self.symbols().at(target)
        if not (listed and (listed.has_all_tail_calls if by_jump else listed.has_all_calls)):
            yield None

    def _target(self, callee: Callee) -> int | None:
        return callee if isinstance(callee, int) else self._start_of(self._names[callee])


def _block_numbers(file_offset: FileOffset, size: int) -> range:
    return range(file_offset // _BLOCK, (file_offset + size - 1) // _BLOCK + 1)
