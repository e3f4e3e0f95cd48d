"""The one check of a build: whether the stacks of a profile or a log can have come from it.

In the build that ran, every return address follows a call, and a direct call leads to the function
of the next frame. A rebuild breaks the first rule where it moved code, and the second where it put
one function in another's place. All addresses here are ELF addresses.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from enum import Enum, auto
from itertools import accumulate

from symbolize_app.binary.frames import Detail
from symbolize_app.binary.symbols import Symbol
from symbolize_app.symbolizer.calls import UNLISTED, Calls
from symbolize_app.symbolizer.module import Step
from symbolize_app.symbolizer.problems import Evidence
from symbolize_app.util.problems import Problem

_SITES_PER_ODDITY = 50  # hand-written assembly and odd unwinders leave a few in the right build
_DENSE_SITES = 32  # fewer leave gaps in which whole functions could have changed places
_ENTRY_POINT = "_start"  # it has no DWARF, and is at the root of most stacks


class _Link(Enum):
    DIRECT = auto()  # the call's target is the function of the next frame
    TRACED = auto()  # it gets there by tail calls, or by one frame that the unwinder skipped
    POSSIBLE = auto()  # it goes through a pointer or the PLT
    BROKEN = auto()


class Check:
    """What one build's calls say of some steps. The attributes are sets of call sites or steps."""

    def __init__(self, calls: Calls, steps: Collection[Step]) -> None:
        self._calls = calls
        sites = {step.site for step in steps}
        self._callees = {step.callee for step in steps}
        calls.prefetch(sites)
        found = {site: calls.ending_at(site) for site in sites}
        self.fits = {site for site, call in found.items() if call and call is not UNLISTED}
        self.misses = {s.site for s in steps if not (found[s.site] or s.may_be_no_call)}
        self._unconfirmed = sites - self.fits - self.misses

        direct_calls = {s: c for s in steps if s.callee and (c := found[s.site]) and c.target}
        symbol_at = calls.symbols().at if direct_calls else lambda address: None
        ends = {
            step: (called, reached, step.may_skip, call.may_be_indirect)
            for step, call in direct_calls.items()
            if (called := symbol_at(call.target or 0)) and (reached := symbol_at(step.callee))
        }
        calls.prefetch(called.start for called, reached, *_ in ends.values() if called != reached)
        distinct = {end: self._link(*end) for end in set(ends.values())}
        links = {step: distinct[end] for step, end in ends.items()}
        self.direct = {step for step, link in links.items() if link is _Link.DIRECT}
        self.broken = {step for step, link in links.items() if link is _Link.BROKEN}
        self._traced = self.direct | {step for step, link in links.items() if link is _Link.TRACED}

    def refutation(self) -> Problem | None:
        """Returns what shows that the stacks are of another build, if anything does."""
        count = len(self.fits) + len(self.misses)
        broken = len({step.site for step in self.broken})
        if len(self.misses) + broken <= count // _SITES_PER_ODDITY:
            return None
        if self.misses:
            return self._missed_calls()
        return Problem(Evidence.TARGETS, details={"count": broken})

    def rough_refutation(self) -> Problem | None:
        """As `refutation`, for perf's stacks, which hold stray words without frame pointers.

        Those are scattered, while a rebuild moves all of the code from some address on.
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

    def limits(self, addresses: Iterable[int], is_vouched: bool) -> dict[int, Detail]:
        """Returns the addresses that must stay bare, or may get only their function's name.

        A rebuild can pass as a whole and still have moved some of the code, so each address needs
        evidence of its own: it is in a traced call, or the call sites around it fit.
        """
        limits = dict.fromkeys({*self.misses, *(step.callee for step in self.broken)}, Detail.NONE)
        if is_vouched:
            return limits
        symbol_at = self._calls.symbols().at
        reached = {symbol_at(step.callee) for step in self.direct}
        linked = {address for step in self._traced for address in (step.site, step.callee)}
        entries = {s for s in self._unconfirmed if (f := symbol_at(s)) and f.name == _ENTRY_POINT}
        doubtful = {*limits, *self._unconfirmed} - entries
        checked = sorted(self.fits | doubtful)
        confirmed = {symbol_at(site) for site in self.fits} - {None}
        is_dense = len(self.fits) >= _DENSE_SITES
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
        return limits

    def _link(self, called: Symbol, reached: Symbol, may_skip: bool, is_unclear: bool) -> _Link:
        def holds_it(functions: Iterable[Symbol | None]) -> bool:
            """`f.cold` is a part of `f`."""
            return any(
                f and (f == reached or reached.name.startswith(f"{f.name}.")) for f in functions
            )

        calls = self._calls
        if holds_it([called]):
            return _Link.DIRECT
        if is_unclear:  # the same bytes can be read as a call through a pointer
            return _Link.POSSIBLE
        reachable = calls.reachable(called)
        if holds_it(reachable):
            return _Link.TRACED
        if called.size == reached.size:  # far likelier a swap than one of the excuses below
            return _Link.BROKEN
        callees = {f for g in filter(None, reachable) for f in calls.callees(g, by_jump=False)}
        further = callees.union(*map(calls.reachable, filter(None, callees)))
        if holds_it(further):
            return _Link.TRACED if may_skip else _Link.POSSIBLE
        is_possible = None in reachable or (may_skip and None in further)
        return _Link.POSSIBLE if is_possible else _Link.BROKEN

    def _missed_calls(self) -> Problem:
        details = {"misses": len(self.misses), "count": len(self.fits) + len(self.misses)}
        return Problem(Evidence.CALLS, details=details)
