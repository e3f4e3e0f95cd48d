"""Hides the frames at a stack's leaf that belong to an allocator, a profiler or Go's runtime."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from symbolize_app.binary.frames import Line
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture, Table
from symbolize_app.util.patterns import untrusted_pattern

_NOT_YET = -1
_NEVER = re.compile(r"(?!)")


class _Rule(NamedTuple):
    entry: re.Pattern[str] = _NEVER  # hidden with all that it calls, whatever that is named
    wrapper: re.Pattern[str] = _NEVER  # hidden while it is the leaf
    in_libraries: bool = False  # also hide leaves in system libraries and shared allocators


# Whole names only: a program may well have a `je_parse_row` of its own.
ALLOCATOR = re.compile(
    r"""(__libc_|__GI___libc_|je_|tc_|mi_)?
        ( malloc(_default)? | calloc | realloc | reallocarray | memalign | posix_memalign
        | aligned_alloc | p?valloc | (do_)?[mrx]allocx | [im]?malloc_(body|fastpath)
        | imalloc | i[rx]allocx_prof | prof_(backtrace(_impl)?|tctx_create|alloc_prep) )$
      | _rjem_ | tc_new(array)?(_nothrow|_aligned)*$ | tcmalloc:: | MallocHook(::|_)
      | TCMallocInternal | operator\ new
      | (__rustc::)?__(rust|rg|rdl)_(alloc|alloc_zeroed|realloc)$
      | <.*\ as\ core::alloc::(global::)?GlobalAlloc>::
      | runtime\.mallocgc""",
    re.VERBOSE,
)
# Standard containers are hidden too: the caller of `Vec::push` is what explains the memory.
_STANDARD = r"""(std|__gnu_cxx|hashbrown
    | alloc::(alloc|borrow|boxed|collections|ffi|fmt|raw_vec|rc|slice|str|string|sync|vec)
    | core::(array|clone|convert|fmt|iter|ops|option|result|slice|str))::"""
_ALLOCATOR_WRAPPER = re.compile(
    rf"""(<(&|&mut\ |dyn\ )? | [\w:*&]+\ )? {_STANDARD}    # after a C++ return type too
      | <[^:<>]*(>::|\ as\ (<\[|{_STANDARD}))              # a method of a Rust primitive
      | <[^<>]*\ as\ alloc::(vec|slice|string)::
      | runtime\.(newobject|newarray|makeslice|growslice|makemap|makechan|rawstring|cgocall)""",
    re.VERBOSE,
)
# A program's own allocator, such as `zmalloc` or `Arena::Allocate`, by the last part of its name.
OWN_ALLOCATOR = re.compile(r"(alloc|strn?dup)\w*$", re.IGNORECASE)
_LEAST_CALLERS = 3
_SIGNAL_HANDLER = re.compile(
    r"((pprof::profiler::)?perf_signal_handler|ProfileHandler::SignalHandler"
    r"|CpuProfiler::prof_handler)$"
)
_TRAMPOLINE = r"(__restore_rt|__kernel_rt_sigreturn|_sigtramp)$"
# Go's text forms leave some of these out themselves; its binary form ends each stack in gopark.
_GO_WAITING = re.compile(r"runtime\.[a-z]|(internal/)?sync\.|internal/runtime/|[\w/]+\.runtime_")
_RULES = {
    "heap": _Rule(ALLOCATOR, _ALLOCATOR_WRAPPER, in_libraries=True),
    "cpu": _Rule(_SIGNAL_HANDLER, re.compile(rf"{_TRAMPOLINE}|runtime\.(asm)?cgocall$")),
    "goroutine": _Rule(wrapper=_GO_WAITING),
    "contention": _Rule(wrapper=_GO_WAITING),
}


class HiddenFrames:
    """Removes allocator, profiler and Go runtime frames from the leaves of one table's stacks."""

    def __init__(self, table: Table) -> None:
        self._cutter = cache(partial(_Cutter, table))

    def cut(self, captures: Sequence[Capture]) -> list[Capture]:
        """Drops the leaf frames that `_RULES` or `drop_frames` hide, unless no others remain."""
        cutters = (self._cutter(family(c.kind), c.drop_frames, c.keep_frames) for c in captures)
        return [replace(c, stacks=cutter.cut(c.stacks)) for c, cutter in zip(captures, cutters)]


class _Cutter:
    def __init__(self, table: Table, kind: str, drop_frames: str, keep_frames: str) -> None:
        self._table, self._rule = table, _RULES.get(kind, _Rule())
        self._drop = untrusted_pattern(drop_frames) if drop_frames else None
        self._keep = untrusted_pattern(keep_frames) if keep_frames else _NEVER
        self._is_entry, self._rest = cache(self._find_is_entry), cache(self._find_rest)
        self._is_wrapper = cache(self._rule.wrapper.match)
        self._own_allocators: set[str] = set()
        self._entries: set[int] = set()  # the locations that have an entry among their frames
        self._classified = 0
        self._cut = array("i")  # by stack: what is left of it, or `_NOT_YET`
        if kind == "heap":
            self._find_own_allocators()

    def cut(self, stacks: Sequence[int]) -> Sequence[int]:
        self._classify()
        table, known, rest_of = self._table.stacks, self._cut, self._rest
        known.extend(array("i", [_NOT_YET]) * (len(table) - len(known)))
        cuts = []
        for stack in stacks:
            if known[stack] != _NOT_YET:
                continue
            known[stack], locations = stack, table[stack]
            for depth in range(self._outermost_entry(locations), len(locations)):
                if (rest := rest_of(locations[depth])) is not None:
                    if depth or rest != locations[0]:
                        cuts.append((stack, depth, rest))
                    break
        for (stack, _, _), shorter in zip(cuts, table.shortened(cuts)):
            known[stack] = shorter
        return array("I", map(known.__getitem__, stacks))

    def _find_own_allocators(self) -> None:
        """Finds the functions that are named like an allocator, and that several others call."""
        table = self._table
        names = {line.function.name for location in table.locations for line in location.lines}
        named = {n for n in filter(OWN_ALLOCATOR.search, names) if self._is_shown(n)}
        self._classify()
        callers = defaultdict(set)
        leaves = list(map(table.stacks.leaf, range(len(table.stacks) if named else 0)))
        rests = {leaf: self._rest(leaf) for leaf in set(leaves) if leaf is not None}
        # Most stacks end in a function that is neither hidden nor named like an allocator.
        plain = {
            leaf
            for leaf, rest in rests.items()
            if rest is not None and table.lines_at(rest)[0].function.name not in named
        }
        for stack in (stack for stack, leaf in enumerate(leaves) if leaf not in plain):
            run: list[str] = []  # such functions may call one another
            for name in (line.function.name for line in self._shown_lines(stack)):
                if name not in named:
                    for allocator in run:
                        callers[allocator].add(name)
                    break
                run.append(name)
        self._own_allocators = {name for name in callers if len(callers[name]) >= _LEAST_CALLERS}
        if self._own_allocators:
            self._rest.cache_clear()

    def _shown_lines(self, stack: int) -> Iterator[Line]:
        locations = self._table.stacks[stack]
        for rest in map(self._rest, locations[self._outermost_entry(locations) :]):
            yield from () if rest is None else self._table.lines_at(rest)

    def _outermost_entry(self, locations: Sequence[int]) -> int:
        """Counts the leaf locations hidden beneath an allocator or signal handler. It may be 0."""
        if self._entries.isdisjoint(locations):
            return 0
        entries = self._entries.intersection(locations)
        depth = len(locations) - 1 - min(map(locations[::-1].index, entries))
        if self._rule is _RULES["cpu"] and depth + 1 < len(locations):
            # The kernel calls a signal handler from a trampoline, which seldom has a name.
            entry, caller = (self._table.locations[index] for index in locations[depth : depth + 2])
            is_trampoline = not caller.lines or self._table.mappings[caller.mapping].is_system
            if is_trampoline and _SIGNAL_HANDLER.match(entry.lines[-1].function.name):
                return depth + 2
        return depth

    def _classify(self) -> None:
        """Finds the locations that are hidden together with all that they call, as malloc is.

        It looks only at those that were added to the sample table since it last ran.
        """
        locations = self._table.locations
        for index in range(self._classified, len(locations)):
            if any(self._is_entry(line.function.name) for line in locations[index].lines):
                self._entries.add(index)
        self._classified = len(locations)

    def _find_is_entry(self, name: str) -> bool:
        """Tells whether a function is hidden with all that it calls."""
        # The profile's own rule is not used if either of its patterns was refused as unsafe.
        drop, keep = self._drop, self._keep
        is_dropped = drop and keep and drop.fullmatch(name) and not keep.fullmatch(name)
        return bool(is_dropped or self._rule.entry.match(name))

    def _is_shown(self, name: str) -> bool:
        return not (self._is_entry(name) or self._is_wrapper(name) or name in self._own_allocators)

    def _find_rest(self, index: int) -> int | None:
        """Returns the index of the location without its hidden frames, or None if all are."""
        location = self._table.locations[index]
        mapping = self._table.mappings[location.mapping]
        if self._rule.in_libraries and (mapping.is_system or mapping.is_allocator):
            return None
        names = [line.function.name for line in location.lines]
        ends = (depth + 1 for depth, name in enumerate(names) if self._is_entry(name))
        for depth in range(max(ends, default=0), len(names)):
            if self._is_shown(names[depth]):
                rest = location._replace(lines=location.lines[depth:])
                return self._table.add_location(rest) if depth else index
        return None if names else index
