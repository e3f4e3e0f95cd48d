"""What one build's code and symbols say of a frame, and of the step from one frame to the next."""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import cache

from symbolize_app.backtraces.trace import LoggedFrame
from symbolize_app.binary.branches import Call, call_before, jump_targets
from symbolize_app.binary.calls import LONGEST_CALL
from symbolize_app.binary.symbols import Symbol, SymbolTable
from symbolize_app.symbolizer.code import MachineCode

_MOST_TAIL_CALLS = 32  # functions to follow before a link counts as possible
_LONGEST_FUNCTION = 1 << 14
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
_PLAIN_NAME = re.compile(r"(?!std::)(?:[\w:~ ]*[: ~])?(\w+)(?: const)?")


class Link(Enum):
    DIRECT = auto()  # the call leads to the function of the next frame
    POSSIBLE = auto()  # through a pointer, the PLT or tail calls
    BROKEN = auto()


class Links:
    """All addresses are ELF addresses. The symbols are read only once the calls have fitted."""

    def __init__(self, code: MachineCode, symbols: Callable[[], SymbolTable]) -> None:
        self.code, self._symbols = code, symbols
        self._tail_calls = cache(self._find_tail_calls)

    def call_at(self, return_address: int) -> Call | None:
        machine = self.code.layout.machine
        if machine == "aarch64":  # the sanitizers take 4 off there, not 1
            return_address = return_address + 3 & -4
        before = self.code.read(return_address - LONGEST_CALL, LONGEST_CALL)
        call = call_before(machine, before, return_address)
        if call and call.target is not None and not self.code.segment_at(call.target):
            return Call(None, True) if call.may_be_indirect else None
        return call

    def starts_function(self, address: int) -> bool:
        symbol = self.code.segment_at(address) and self._symbols().at(address)
        return bool(symbol and symbol.start == address)

    def between(self, return_address: int, callee: int) -> Link:
        """From the call before `return_address` to the function that holds `callee`."""
        call, symbol_at = self.call_at(return_address), self._symbols().at
        if call is None or call.target is None:
            return Link.POSSIBLE
        called, reached = symbol_at(call.target), symbol_at(callee)
        if called is None or reached is None:
            return Link.POSSIBLE
        is_its_part = reached.name.startswith(f"{called.name}.")  # as `f.cold` is
        if call.target == reached.start or (call.target == called.start and is_its_part):
            return Link.DIRECT
        is_possible = call.may_be_indirect or self._may_jump(called, reached)
        return Link.POSSIBLE if is_possible else Link.BROKEN

    def has_name(self, frame: LoggedFrame, address: int, instruction: int) -> bool | None:
        """Whether the log's name is the build's. None where they cannot be compared."""
        start = None if frame.name_offset is None else address - frame.name_offset
        symbol = self._symbols().at(instruction if start is None else start)
        if symbol is None:
            return None
        if start not in (None, symbol.start):
            return False
        aliases = self._symbols().aliases(symbol)
        if frame.name in aliases:
            return True
        name = frame.name
        while (shorter := _BRACKETED.sub("", name)) != name:
            name = shorter
        plain = _PLAIN_NAME.fullmatch(name)
        # With its line, the name came from debug info, and may be that of an inlined call.
        if not plain or frame.file or "operator" in name:
            return None
        return any(plain[1] in each for each in aliases)

    def _may_jump(self, start: Symbol, end: Symbol) -> bool:
        seen, pending = {start}, [start]
        while pending and end not in seen:
            further = self._tail_calls(pending.pop())
            if further is None or len(seen) > _MOST_TAIL_CALLS:
                return True
            pending += further - seen
            seen |= further
        return end in seen

    def _find_tail_calls(self, function: Symbol) -> set[Symbol] | None:
        """None where it may jump anywhere."""
        if function.size > _LONGEST_FUNCTION:
            return None
        found = set()
        body = self.code.read(function.start, function.size)
        for target in jump_targets(self.code.layout.machine, body, function.start):
            if target is None:
                return None
            if not 0 <= target - function.start < function.size and self.code.segment_at(target):
                other = self._symbols().at(target)
                if other and (other.start == target or ".cold" in other.name + function.name):
                    found.add(other)
                elif not other and target % 16 == 0 and abs(target - function.start) > 256:
                    return None  # the PLT
        return found
