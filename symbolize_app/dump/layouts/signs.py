"""Compares the content of two profiles, to tell whether one process wrote them both."""

from __future__ import annotations

from collections import Counter
from enum import Enum
from functools import cached_property

from symbolize_app.dump.members import Member
from symbolize_app.profile import formats
from symbolize_app.profile.formats import Content, Reading, perf
from symbolize_app.profile.model import sample_types, text
from symbolize_app.util import limits
from symbolize_app.util.problems import ProblemError

_MOST_BYTES = 16 * limits.MIB  # a larger file is not worth parsing twice
_MOST_PERF_BYTES = limits.MIB  # perf.data is parsed in Python, and has few signs
_SECOND = 10**9
_SPACED = 5 * _SECOND  # a collector that asks one node after another is quicker than this
_FEWEST_COUNTERS = 3
_FIXED_ADDRESSES = (0x5555_5555, 0xAAAA_AAAA)  # the top of a load address where ASLR is off


class Relation(Enum):
    """Says how likely it is that two profiles of one kind came from the same process."""

    SAME = "same"
    MAYBE_SAME = "maybe same"  # one random load address, which forked workers share too
    UNKNOWN = "unknown"
    MAYBE_OTHER = "maybe other"  # the allocated total grew, but one stack's share of it fell
    OTHER = "other"


class Signs:
    """Holds the facts in a profile that can identify its process, such as the load address."""

    def __init__(self, reading: Reading) -> None:
        profile = self._profile = reading.profile
        self.kind, self._format = reading.kind, reading.format
        self.time_nanos, self._duration_nanos = profile.time_nanos, profile.duration_nanos
        program = profile.mapping[0] if profile.mapping else None
        self._build_id = text(profile, program.build_id) if program else ""
        start = program.memory_start if program else 0
        is_random = start >> 40 and start >> 16 not in _FIXED_ADDRESSES
        self._load_address = start if is_random else 0

    def relation_to(self, later: Signs) -> Relation:
        first, second = (later, self) if 0 < later.time_nanos < self.time_nanos else (self, later)
        pairs = (self._build_id, later._build_id), (self._load_address, later._load_address)
        if any(mine and theirs and mine != theirs for mine, theirs in pairs):
            return Relation.OTHER
        if self.kind != later.kind:
            return Relation.UNKNOWN
        gap = second.time_nanos - first.time_nanos if self.time_nanos and later.time_nanos else None
        if gap is not None and gap < max(first._duration_nanos // 2, 1):
            return Relation.OTHER  # a process takes one profile of a kind at a time
        if first._allocated and second._allocated:
            if sum(second._allocated.values()) < sum(first._allocated.values()):
                return Relation.OTHER if gap else Relation.UNKNOWN
            growth = [second._allocated[stack] - size for stack, size in first._allocated.items()]
            if min(growth) < 0:
                return Relation.MAYBE_OTHER
            # Sampling is random, so two processes would not agree on a stack to the byte.
            if len(growth) >= _FEWEST_COUNTERS and min(growth) == 0 and (gap or 0) >= _SECOND:
                return Relation.SAME
        if self._load_address and later._load_address:
            return Relation.SAME if self.is_well_before(later) else Relation.MAYBE_SAME
        return Relation.UNKNOWN

    def is_of_same_process(self, other: Signs) -> bool:
        return Relation.SAME in (self.relation_to(other), other.relation_to(self))

    def is_well_before(self, later: Signs) -> bool:
        end = self.time_nanos + self._duration_nanos
        return bool(self.time_nanos) and later.time_nanos - end >= _SPACED

    def is_copy_of(self, other: Signs) -> bool:
        is_timed = bool(self.time_nanos and self._profile.sample)
        return is_timed and self._profile == other._profile

    @cached_property
    def is_of_go(self) -> bool | None:
        """Tells whether this heap profile is Go's and not a C allocator's, or None if unclear."""
        profile = self._profile
        if self._format == "jemalloc" or not profile.function:
            return False if profile.sample else None
        files = [text(profile, function.filename) for function in profile.function]
        return 2 * sum(file.endswith(".go") for file in files) > len(files)

    @cached_property
    def entry_points(self) -> frozenset[str]:
        """Returns the outermost function of each stack, not counting those of Go's runtime."""
        starts = set()
        for stack in {tuple(sample.location_id) for sample in self._profile.sample}:
            names = (name for location in stack[::-1] for name in self._names[location][::-1])
            starts.add(next((name for name in names if not name.startswith("runtime.")), ""))
        return frozenset(starts - {""})

    @cached_property
    def _allocated(self) -> Counter[tuple[object, ...]]:
        """Returns the bytes that each stack has ever allocated. It is empty without such totals."""
        profile, sizes = self._profile, Counter[tuple[object, ...]]()
        columns = [name for name, _ in sample_types(profile)]
        if "alloc_space" in columns and not self._duration_nanos:  # else it is a difference
            column = columns.index("alloc_space")
            places = {
                place.id: place.address or self._names[place.id] for place in profile.location
            }
            for sample in profile.sample:
                sizes[tuple(map(places.get, sample.location_id))] += sample.value[column]
        return +sizes

    @cached_property
    def _names(self) -> dict[int, tuple[str, ...]]:
        profile = self._profile
        names = {function.id: text(profile, function.name) for function in profile.function}
        return {
            location.id: tuple(names.get(line.function_id, "") for line in location.line)
            for location in profile.location
        }


def signs_of(member: Member) -> Signs | None:
    """Reads the facts that identify a profile's process. Returns None if it is large or bad."""
    try:
        content = Content(member.chunks())
        if member.size > (_MOST_PERF_BYTES if perf.recognizes(content.head) else _MOST_BYTES):
            return None
        return Signs(formats.read(content))
    except (ProblemError, MemoryError):
        return None
