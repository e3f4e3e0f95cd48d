"""Builds a pprof profile from another format, within the limits and with every ID resolving."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Union

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.formats.problems import Corrupt, check_count, check_stack_depth
from symbolize_app.profile.model import Profile, Sample, Strings
from symbolize_app.profile.profile_pb2 import Location
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem

TypeAndUnit = tuple[str, str]  # type and unit
PlainLabel = Union[tuple[str, str], tuple[str, int, str]]  # key and text, or key, number and unit

IN_USE = (("inuse_objects", "count"), ("inuse_space", "bytes"))
ALLOCATED = (("alloc_objects", "count"), ("alloc_space", "bytes"))
SPACE = ("space", "bytes")
_INT64 = range(-(1 << 63), 1 << 63)


class Reading(NamedTuple):
    """A profile as it was read, with what it lacks.

    A problem that names a node says why a cluster-wide file lacks that node. A problem in
    `problems.UNNAMEABLE` says why the profile's bare addresses can never be named.
    """

    profile: Profile  # every ID and string index in it resolves
    format: str  # as docs/formats.md lists them
    kind: str  # one of `kinds.KINDS`
    problems: tuple[Problem, ...] = ()
    message: bytes = b""  # the profile, serialized, where its format is "pprof"


class Region(NamedTuple):
    """A line of a memory map."""

    start: int
    limit: int
    offset: int
    path: str
    build_id: str


class Builder:
    """Adds to a new profile. Every method may raise `DamagedProfile` or `OverLimit`."""

    def __init__(
        self, types: Sequence[TypeAndUnit], period_type: TypeAndUnit | None = None, period: int = 1
    ) -> None:
        self.profile = Profile()
        self._index = Strings(self.profile).index
        self._bare: dict[int, int] = {}
        self._named: dict[tuple[int, Frame], int] = {}
        self._functions: dict[tuple[str, str], int] = {}
        self._frames = self._parts = 0
        for name, unit in types:
            self.profile.sample_type.add(type=self._index(name), unit=self._index(unit))
        if period_type:
            self.profile.period_type.type, self.profile.period_type.unit = map(
                self._index, period_type
            )
            self.profile.period = int64(period)

    @classmethod
    def around(cls, profile: Profile) -> Builder:
        """Returns a builder that can name the bare locations of a finished profile."""
        builder = cls([])
        builder.profile, builder._index = profile, Strings(profile).index
        builder._bare = {location.address: location.id for location in profile.location}
        return builder

    def bare(self, addresses: Sequence[int]) -> list[int]:
        """Returns the ID of a location without a name for each address."""
        check_stack_depth(len(addresses))
        known = self._bare
        for address in addresses:
            if address not in known:
                known[address] = self._new_location(address).id
        return [known[address] for address in addresses]

    def callers(self, return_addresses: Iterable[int]) -> list[int]:
        """Returns the location of the call before each return address. Zeros are padding."""
        return self.bare([address - 1 for address in return_addresses if address])

    def named(self, frame: Frame, address: int = 0) -> int:
        key = (address, frame)
        if key not in self._named:
            location = self._new_location(address)
            self._add_lines(location, (frame,))
            self._named[key] = location.id
        return self._named[key]

    def in_mapping(self, mapping_id: int, address: int, frame: Frame | None = None) -> int:
        """Adds a location to a given mapping, since those of several processes may overlap."""
        location = self._new_location(address)
        location.mapping_id = mapping_id
        self._add_lines(location, (frame,) if frame else ())
        return location.id

    def name(self, address: int, chain: Chain) -> None:
        """Names the bare location at `address`, if there is one."""
        if address in self._bare:
            location = self.profile.location[self._bare[address] - 1]
            if not location.line:
                self._add_lines(location, chain)

    def sample(
        self, locations: Sequence[int], values: Sequence[int], labels: Sequence[PlainLabel] = ()
    ) -> None:
        """Adds a sample. `locations` are leaf first."""
        self._frames += len(locations)
        self._check_counts(parts=len(values) + len(labels))
        sample = self.profile.sample.add(location_id=locations, value=list(map(int64, values)))
        add_labels(sample, labels, self._index)

    def comment(self, comment: str) -> None:
        self._check_counts(parts=1)
        self.profile.comment.append(self._index(comment))

    def mapping(self, region: Region) -> int:
        self._check_counts()
        return self.profile.mapping.add(
            id=len(self.profile.mapping) + 1,
            memory_start=region.start,
            memory_limit=region.limit,
            file_offset=region.offset,
            filename=self._index(region.path),
            build_id=self._index(region.build_id),
        ).id

    def map(self, regions: Iterable[Region]) -> None:
        """Adds the regions as they are, and puts each location in the one that holds it."""
        for region in regions:
            self.mapping(region)
        ranges = sorted((m.memory_start, m.memory_limit, m.id) for m in self.profile.mapping)
        starts = [start for start, _, _ in ranges]
        for location in self.profile.location:
            after = bisect_right(starts, location.address)
            if after and location.address < ranges[after - 1][1]:
                location.mapping_id = ranges[after - 1][2]

    def finish(self) -> Profile:
        check_depth(self.profile, line_counts(self.profile))
        return self.profile

    def _new_location(self, address: int) -> Location:
        self._check_counts()
        return self.profile.location.add(id=len(self.profile.location) + 1, address=address)

    def _add_lines(self, location: Location, chain: Chain) -> None:
        self._check_counts(parts=len(chain))
        for frame in chain:
            location.line.add(function_id=self._function(frame), line=int64(frame.line))

    def _function(self, frame: Frame) -> int:
        key = (frame.linkage_name, frame.file)
        if key not in self._functions:
            self._functions[key] = len(self.profile.function) + 1
            # No system name: pprof cuts `<...>` and `(...)` out of a name that equals it.
            self.profile.function.add(
                id=self._functions[key], name=self._index(key[0]), filename=self._index(key[1])
            )
        return self._functions[key]

    def _check_counts(self, parts: int = 0) -> None:
        self._parts += parts
        held = self.profile
        records = len(held.sample) + len(held.location) + len(held.function) + len(held.mapping)
        check_count(records + len(held.string_table), limits.PROFILE_RECORDS, "records")
        check_count(self._frames, limits.PROFILE_FRAMES, "frames")
        check_count(self._parts, limits.PROFILE_PARTS, "labels, values and lines")


class Rounder:
    """Rounds a column of weights down, carrying each remainder on so that the total stays right."""

    def __init__(self) -> None:
        self._remainder = 0.0

    def __call__(self, weight: float) -> int:
        whole, fraction = divmod(weight, 1)
        carried, self._remainder = divmod(self._remainder + fraction, 1)
        return int(whole) + int(carried)


def add_labels(sample: Sample, labels: Sequence[PlainLabel], index: Callable[[str], int]) -> None:
    for label in labels:
        added = sample.label.add(key=index(label[0]))
        if len(label) == 2:
            added.str = index(label[1])
        else:
            added.num, added.num_unit = int64(label[1]), index(label[2])


def int64(value: int) -> int:
    if value not in _INT64:
        raise Corrupt(f"the number {value} does not fit in 64 bits")
    return value


def line_counts(profile: Profile) -> list[int]:
    return [len(location.line) for location in profile.location]


def check_depth(profile: Profile, lines: list[int]) -> None:
    """Refuses stacks that are too deep once their inlined calls are counted.

    A few bytes can refer many times to one location that has many lines.
    """
    depths = [len(sample.location_id) for sample in profile.sample]
    most_lines = max([1, *lines])
    if (
        max(depths, default=0) * most_lines > limits.STACK_DEPTH
        or sum(depths) * most_lines > limits.PROFILE_FRAMES
    ):
        frames = {location.id: len(location.line) or 1 for location in profile.location}
        depths = [sum(map(frames.__getitem__, sample.location_id[:])) for sample in profile.sample]
        check_stack_depth(max(depths))
        check_count(sum(depths), limits.PROFILE_FRAMES, "frames")
