"""Checks whether the stacks of a profile or a log can have come from a build.

In the build that ran, every return address follows a call, and a direct call leads to the function
of the next frame. A rebuild breaks the first rule where it moved code, and the second where it put
one function in another's place.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

from symbolize_app.binary.calls import Call
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.layout import ElfAddress
from symbolize_app.binary.symbols import Symbol
from symbolize_app.symbolizer.calls import ELSEWHERE, UNLISTED, Calls
from symbolize_app.symbolizer.demangle import display_name
from symbolize_app.symbolizer.problems import Evidence
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Problem

_SITES_PER_ODDITY = 50  # hand-written assembly and odd unwinders leave a few in the right build
_DENSE_SITES = 32  # fewer leave gaps in which whole functions could have changed places
_BROKEN_PER_DIRECT = 8
_NEIGHBOURS = 32  # on each side; a swap in the source moves functions only within their file
_ENTRY_POINT = "_start"  # it has no DWARF, and is at the root of most stacks
_RUST_SYMBOL = re.compile(r"_R|_ZN.*17h[0-9a-f]{16}E")
_RUST_LIBRARY = re.compile(r"<?(std|core|alloc)::")
_RUST_CLOSURE_CALL = "core::ops::function::"  # it holds the code of one of the program's closures


class ElfStep(NamedTuple):
    """Holds a call site in a stack and the address in the frame it called, as ELF addresses."""

    site: ElfAddress
    callee: ElfAddress
    may_skip: bool
    may_be_no_call: bool = False


class _Link(Enum):
    """Says how a call gets to the function of the next frame."""

    DIRECT = auto()
    BY_TAIL_CALLS = auto()
    BY_SKIPPED_FRAME = auto()  # its target calls that function, and the unwinder left it out
    POSSIBLE = auto()  # a pointer is on the way
    BROKEN = auto()


class Check:
    """Compares the return addresses of some stacks with the calls that one build makes."""

    def __init__(self, calls: Calls, steps: Collection[ElfStep]) -> None:
        self._calls, self._callees = calls, {step.callee for step in steps}
        sites = {step.site for step in steps}
        calls.prefetch(sites)
        found = {site: calls.ending_at(site) for site in sites}
        self.fits = {site for site, call in found.items() if call and call is not UNLISTED}
        self.misses = {s.site for s in steps if not (found[s.site] or s.may_be_no_call)}
        self.is_dense = len(self.fits) >= _DENSE_SITES
        self._unconfirmed = sites - self.fits - self.misses

        links = self._links({s: c for s in steps if s.callee and (c := found[s.site]) and c.target})
        self.direct = {step for step, link in links.items() if link is _Link.DIRECT}
        self.broken = {step for step, link in links.items() if link is _Link.BROKEN}
        traced = {_Link.DIRECT, _Link.BY_TAIL_CALLS}
        if all(step.may_skip for step in steps):  # the unwinder is known to follow frame pointers
            traced.add(_Link.BY_SKIPPED_FRAME)
        self._traced = {step for step, link in links.items() if link in traced}

    def refutation(self) -> Problem | None:
        """Returns what shows that the stacks are of another build, if anything does."""
        count = len(self.fits) + len(self.misses)
        broken = len({step.site for step in self.broken})
        if len(self.misses) + broken <= count // _SITES_PER_ODDITY:
            return None
        if self.misses:
            return self._missed_calls()
        return Problem.of(Evidence.TARGETS, count=broken)

    def forget_chains(self) -> None:
        """Forgets the calls that miss the next frame's function, if nearly all direct calls do.

        If every return address still follows a call, that points to an unwinder that drops frames.
        """
        if not self.misses and len(self.broken) >= _BROKEN_PER_DIRECT * max(len(self.direct), 1):
            self.broken = set()

    def rough_refutation(self) -> Problem | None:
        """Returns what shows that perf's stacks are of another build, if anything does.

        perf may take any word on the stack for a return address. Such misses are scattered,
        while a rebuild moves all of the code from some address on.
        """
        calls = self._calls
        misses = {
            site
            for site in self.misses
            if calls.symbols().at(site) and not calls.starts_function(site + 1)
        }
        from_the_top = sorted(misses | self.fits, reverse=True)
        missed = accumulate(site in misses for site in from_the_top)
        has_moved = any(count >= 3 and 2 * count > seen for seen, count in enumerate(missed, 1))
        return self._missed_calls() if has_moved or len(misses) > max(len(self.fits), 1) else None

    def limits(
        self, addresses: Collection[ElfAddress], is_vouched: bool
    ) -> dict[ElfAddress, Detail]:
        """Maps each doubtful address to the most that may be shown: a function's name, or nothing.

        A rebuild can pass the check as a whole and still have moved some code. So an address is
        named only if a call links it to the next frame of its stack, or if the nearest return
        addresses below and above it do follow calls. With `is_vouched` (--map or `pack` says that
        this build ran), only the addresses that contradict the code are limited.
        """
        limits = dict.fromkeys({*self.misses, *(step.callee for step in self.broken)}, Detail.NONE)
        if is_vouched:
            return limits
        symbol_at = self._calls.symbols().at
        reached = {symbol_at(step.callee) for step in self.direct}
        linked = {address for step in self._traced for address in (step.site, step.callee)}
        entries = {s for s in self._unconfirmed if (f := symbol_at(s)) and f.name == _ENTRY_POINT}
        doubtful, is_dense = {*limits, *self._unconfirmed} - entries, self.is_dense
        checked = sorted(self.fits | doubtful)
        confirmed = {symbol_at(site) for site in self.fits} - {None}
        for address in set(addresses) - limits.keys() - entries:
            below, above = bisect_left(checked, address), bisect_right(checked, address)
            is_calm = doubtful.isdisjoint(checked[max(below - 1, 0) : above + 1])
            if address in self.fits:
                is_sure = address in linked or (is_calm and (is_dense or not doubtful))
            else:  # an interrupted instruction, which could lie anywhere
                is_entry = address not in self._callees  # it was called from another binary
                is_enclosed = (is_dense and above < len(checked)) or symbol_at(address) in confirmed
                is_sure = is_calm and (address in linked or is_enclosed or is_entry)
            if not is_sure:
                limits[address] = Detail.NAMES if symbol_at(address) in reached else Detail.NONE
        swappable = self._swappable({symbol_at(step.callee) for step in self._traced})
        for address in addresses if swappable else ():
            if (detail := swappable.get(symbol_at(address))) is not None:
                limits[address] = min(detail, limits.get(address, detail))
        return limits

    def _swappable(self, reached: set[Symbol | None]) -> dict[Symbol | None, Detail]:
        """Returns how much may be shown of each function that a rebuild may have swapped unseen.

        A swap is unseen if two functions have the same size and make the same calls, and neither is
        in `reached`, the functions that a call in the stacks is known to lead to.
        """
        calls, symbols = self._calls, self._calls.symbols()
        rivals = [
            (function, other, {site: site - function.start + other.start for site in own})
            for function, own in grouped(self.fits, symbols.at).items()
            if function and function not in reached
            for other in symbols.around(function, _NEIGHBOURS)
            if other not in reached and -other.size // 16 == -function.size // 16
        ]
        calls.prefetch(moved for *_, pairs in rivals for moved in pairs.values())
        limits: dict[Symbol | None, Detail] = {}
        for function, other, pairs in rivals:
            if all(
                calls.ending_at(site) == calls.ending_at(moved) for site, moved in pairs.items()
            ):
                detail = _detail_despite_swap(function.name, other.name)
                if detail < limits.get(function, Detail.INLINES):
                    limits[function] = detail
        return limits

    def _links(self, direct_calls: dict[ElfStep, Call]) -> dict[ElfStep, _Link]:
        calls, ends = self._calls, {}
        if not direct_calls:
            return {}
        symbol_at = calls.symbols().at
        targets = {step: call.target or 0 for step, call in direct_calls.items()}
        stubs = calls.behind_stubs({at for at in targets.values() if not symbol_at(at)})
        for step, target in targets.items():
            # A stub may lead to an IFUNC's choice, and some bytes also read as an indirect call.
            is_unclear = target in stubs or direct_calls[step].may_be_indirect
            target = stubs.get(target) or target
            if target == ELSEWHERE and not self.is_dense:  # yet the next frame is in this binary
                self._unconfirmed.add(step.site)
            elif (called := symbol_at(target)) and (reached := symbol_at(step.callee)):
                ends[step] = called, reached, step.may_skip, is_unclear
        calls.prefetch(called.start for called, reached, *_ in ends.values() if called != reached)
        distinct = {end: self._link(*end) for end in set(ends.values())}
        return {step: distinct[end] for step, end in ends.items()}

    def _link(self, called: Symbol, reached: Symbol, may_skip: bool, is_unclear: bool) -> _Link:
        def holds_it(functions: Iterable[Symbol | None]) -> bool:
            """Tells whether `reached` is among `functions`. `f.cold` counts as a part of `f`."""
            return any(
                f and (f == reached or reached.name.startswith(f"{f.name}.")) for f in functions
            )

        calls = self._calls
        if holds_it([called]):
            return _Link.DIRECT
        reachable = calls.reachable(called)
        if holds_it(reachable):
            return _Link.BY_TAIL_CALLS
        if called.size == reached.size:  # far likelier a swap than one of the excuses below
            return _Link.BROKEN
        callees = {f for g in filter(None, reachable) for f in calls.callees(g, by_jump=False)}
        further = callees.union(*map(calls.reachable, filter(None, callees)))
        if holds_it(further):
            return _Link.BY_SKIPPED_FRAME
        is_possible = is_unclear or None in reachable or (may_skip and None in further)
        return _Link.POSSIBLE if is_possible else _Link.BROKEN

    def _missed_calls(self) -> Problem:
        return Problem.of(
            Evidence.CALLS, misses=len(self.misses), count=len(self.fits) + len(self.misses)
        )


def _detail_despite_swap(symbol: str, other: str) -> Detail:
    """Returns how much may be shown of `symbol`, given that a rebuild may have put `other` there.

    No edit of a program reorders Rust's standard library. Two instances of one template have the
    same name, but different code may be inlined into them.
    """
    names = display_name(symbol), display_name(other)
    is_library = _RUST_SYMBOL.match(symbol) and all(map(_RUST_LIBRARY.match, names))
    if is_library and not names[0].startswith(_RUST_CLOSURE_CALL):
        return Detail.INLINES
    return Detail.NAMES if names[0] == names[1] else Detail.NONE
