"""The sample table holds every sample of a run, and all views are computed from it.

Mappings, locations, stacks and label sets are stored once and referred to by index. The samples
are columns, in one `Capture` for each node and time.
"""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress
from typing import NamedTuple

from symbolize_app.binary.frames import Detail, Function, Line
from symbolize_app.util.problems import Problem

NO_STACK = "[no stack]"

_MOST_INDEXED = 100_000  # stacks; each takes more room in the index than in the array
_SEARCHED_AT_ONCE = 1 << 16
_LIBRARY = re.compile(r"\.so(\.|$)|^\[|^$")


class Mapping(NamedTuple):
    """Describes a mapped code segment, at the address where the first node loaded it."""

    path: str = ""
    build_id: str = ""
    start: int = 0
    limit: int = 0
    offset: int = 0
    is_system: bool = False  # a system library, the vDSO or the kernel
    is_allocator: bool = False  # a shared jemalloc, tcmalloc or mimalloc

    @property
    def binary(self) -> str:
        return self.path.replace("\\", "/").rpartition("/")[2].removesuffix(" (deleted)")

    @property
    def is_program(self) -> bool:
        """Tells whether this is an executable, and not a library, the kernel or anonymous code."""
        return _LIBRARY.search(self.binary) is None


NO_MAPPING = 0  # the index of the empty mapping


class Location(NamedTuple):
    lines: tuple[Line, ...] = ()  # innermost first: all but the last are inlined. Empty if unnamed
    mapping: int = NO_MAPPING
    address: int = 0
    is_folded: bool = False  # the linker folded several functions into this code
    problem: Problem | None = None  # why it is unnamed

    @property
    def detail(self) -> Detail:
        if not self.lines:
            return Detail.NONE
        return Detail.INLINES if self.lines[-1].line else Detail.NAMES


class Place(NamedTuple):
    """Names what a weight belongs to: a function, a line, a file or a package."""

    name: str
    file: str = ""
    line: int = 0


def line_place(line: Line) -> Place:
    return Place(line.function.name, line.function.filename, line.line)


class SampleType(NamedTuple):
    name: str
    unit: str  # every size is in `bytes` and every time in `nanoseconds`


CPU_TIME = SampleType("cpu", "nanoseconds")


class Label(NamedTuple):
    key: str
    value: str | int
    unit: str = ""


Labels = tuple[Label, ...]


@dataclass(frozen=True)
class Capture:
    """Holds the samples of one node at one time. Each column has one entry for each sample."""

    stacks: Sequence[int]
    labels: Sequence[int]  # of `Table.label_sets`
    values: dict[SampleType, Sequence[int]]

    node: str = ""
    time_nanos: int = 0  # 0 where it is not known, as are the duration and the period
    duration_nanos: int = 0
    kind: str = "other"
    program: int = NO_MAPPING  # the mapping of the main executable
    peers: str = ""  # the node's role: nodes with equal roles are compared

    path: str = ""  # of the file, relative to the dump
    sha256: str = ""  # of the file, for the stamp of what is made from it
    format: str = "pprof"
    is_snapshot: bool = False  # one of a series, and not the node's current profile
    sequence: tuple[int, ...] = ()  # orders a series that has no times
    is_from_log: bool = False  # used only if the node has no real profile, never as a snapshot
    leftover: Problem | None = None  # why it is taken for an older dump's, and is not compared
    spans_nodes: bool = False  # its file holds other nodes too

    default_type: SampleType | None = None
    period_type: SampleType | None = None
    period: int = 0
    comments: tuple[str, ...] = ()
    drop_frames: str = ""
    keep_frames: str = ""

    def total(self, sample_type: SampleType) -> int:
        return sum(self.values[sample_type])

    def weights(self, sample_type: SampleType) -> dict[int, int]:
        """Returns the total of each stack. A stack whose samples are all 0 is left out."""
        values = self.values[sample_type]
        weights: dict[int, int] = {}
        for stack, value in compress(zip(self.stacks, values), values):
            weights[stack] = weights.get(stack, 0) + value
        return weights

    def only(self, kept: Sequence[bool]) -> Capture:
        return replace(
            self,
            stacks=list(compress(self.stacks, kept)),
            labels=list(compress(self.labels, kept)),
            values={key: list(compress(column, kept)) for key, column in self.values.items()},
        )


class Stacks:
    """Stores stacks of location indexes, leaf first, end to end in one array.

    Equal stacks mostly share an index, but need not.
    """

    def __init__(self) -> None:
        self._locations = array("H")  # widened when an index does not fit
        self._ends = array("Q", [0])
        self._by_hash: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, stack: int) -> array[int]:
        return self._locations[self._ends[stack] : self._ends[stack + 1]]

    def leaf(self, stack: int) -> int | None:
        start = self._ends[stack]
        return self._locations[start] if start < self._ends[stack + 1] else None

    def add(self, locations: Sequence[int]) -> int:
        return self.add_all(locations, [len(locations)])[0]

    def add_all(self, locations: Sequence[int], depths: Iterable[int]) -> array[int]:
        """Adds stacks, given their locations end to end and their depths. Returns their indexes."""
        if len(self._by_hash) > _MOST_INDEXED:
            self.drop_index()
        flat, ends, by_hash = self._locations, self._ends, self._by_hash
        try:
            is_packed = isinstance(locations, array) and locations.typecode == flat.typecode
            form = f"{len(locations)}{flat.typecode}"
            packed = bytes(locations) if is_packed else struct.pack(form, *locations)
        except struct.error:
            self._widen()
            return self.add_all(locations, depths)
        stacks, start, width = array("I"), 0, flat.itemsize
        for depth in depths:
            stack, count = packed[start : start + depth * width], len(ends) - 1
            start += depth * width
            known = by_hash.setdefault(hash(stack), count)
            if known == count or self[known].tobytes() != stack:
                flat.frombytes(stack)
                ends.append(len(flat))
                known = count
            stacks.append(known)
        return stacks

    def shortened(self, cuts: Sequence[tuple[int, int, int]]) -> array[int]:
        """Adds `[leaf, *frames[depth + 1:]]` for each (stack, depth, leaf). Returns the indexes."""
        flat, ends = self._locations, self._ends
        if max((leaf for _, _, leaf in cuts), default=0) >> 8 * flat.itemsize:
            flat = self._widen()
        kept, depths = array(flat.typecode), []
        for stack, depth, leaf in cuts:
            callers = flat[ends[stack] + depth + 1 : ends[stack + 1]]
            kept.append(leaf)
            kept += callers
            depths.append(1 + len(callers))
        return self.add_all(kept, depths)

    def _widen(self) -> array[int]:
        self._locations, self._by_hash = array("I", self._locations), {}
        return self._locations

    def locations_in(self, stacks: Iterable[int]) -> set[int]:
        """Returns all locations of these stacks. Consecutive stacks are read in one step."""
        found, flat, ends = set[int](), self._locations, self._ends
        wanted = set(stacks)
        firsts = sorted(stack for stack in wanted if stack - 1 not in wanted)
        lasts = sorted(stack for stack in wanted if stack + 1 not in wanted)
        for first, last in zip(firsts, lasts):
            found.update(flat[ends[first] : ends[last + 1]])
        return found

    def used_among(self, locations: Iterable[int], first_stack: int) -> list[int]:
        """Returns those of the locations that occur in `first_stack` or in a later stack."""
        wanted, flat = list(locations), self._locations
        unseen = set(wanted)
        for start in range(self._ends[first_stack], len(flat), _SEARCHED_AT_ONCE):
            if unseen:  # nodes repeat each other, so the first few stacks often have them all
                unseen.difference_update(flat[start : start + _SEARCHED_AT_ONCE])
        return [location for location in wanted if location not in unseen]

    def drop_index(self) -> None:
        """Frees the hash table that finds equal stacks, since it is larger than the stacks."""
        self._by_hash = {}


@dataclass
class Table:
    mappings: list[Mapping] = field(default_factory=lambda: [Mapping()])
    locations: list[Location] = field(default_factory=list)
    stacks: Stacks = field(default_factory=Stacks)
    label_sets: list[Labels] = field(default_factory=lambda: [()])
    _location_index: dict[Location, int] = field(default_factory=dict)
    _label_index: dict[Labels, int] = field(default_factory=lambda: {(): 0})

    def add_location(self, location: Location) -> int:
        index = self._location_index.setdefault(location, len(self.locations))
        if index == len(self.locations):
            self.locations.append(location)
        return index

    def add_labels(self, labels: Labels) -> int:
        index = self._label_index.setdefault(labels, len(self.label_sets))
        if index == len(self.label_sets):
            self.label_sets.append(labels)
        return index

    def lines_at(self, location: int) -> tuple[Line, ...]:
        """Returns a location's frames. Unnamed code has one, such as `[libc.so.6]`."""
        found = self.locations[location]
        if found.lines:
            return found.lines
        binary = self.mappings[found.mapping].binary.strip("[]")
        return (Line(Function(f"[{binary or 'unknown'}]")),)

    def lines(self, stack: int) -> list[Line]:
        """Returns a stack's frames with their inlined calls, leaf first."""
        return [line for location in self.stacks[stack] for line in self.lines_at(location)]

    def places(self, stack: int) -> tuple[Place, ...]:
        return tuple(map(line_place, self.lines(stack)))

    def program_of(self, capture: Capture) -> str:
        return self.mappings[capture.program].binary

    def restacked(
        self, captures: Iterable[Capture], change: Callable[[int], int | None]
    ) -> list[Capture]:
        """Replaces each stack with what `change` returns. None drops the stack's samples."""
        change, results = cache(change), []
        for capture in captures:
            stacks = list(map(change, capture.stacks))
            if None in stacks:
                capture = capture.only([stack is not None for stack in stacks])
            kept = array("I", [stack for stack in stacks if stack is not None])
            results.append(replace(capture, stacks=kept))
        return results

    def relabelled(self, capture: Capture, change: Callable[[Labels], Labels]) -> Capture:
        distinct = dict.fromkeys(capture.labels)
        changed = {old: self.add_labels(change(self.label_sets[old])) for old in distinct}
        if all(old == new for old, new in changed.items()):
            return capture
        return replace(capture, labels=array("I", map(changed.__getitem__, capture.labels)))
