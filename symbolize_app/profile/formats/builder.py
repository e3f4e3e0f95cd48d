"""Builds a valid pprof profile for the readers of other formats, and enforces the limits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.formats.problems import Corrupt
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import INT64, Profile, Strings
from symbolize_app.profile.profile_pb2 import Location
from symbolize_app.profile.table import Label, Mapping
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_stack_depth
from symbolize_app.util.problems import Problem


class Reading(NamedTuple):
    """Holds a profile as it was read, and says what it lacks.

    A problem that names a node says why a cluster-wide file lacks that node. A problem in
    `problems.UNNAMEABLE` says why the profile's bare addresses can never be named.
    """

    profile: Profile  # every ID and string index in it resolves
    format: str  # as docs/formats.md lists them
    kind: str  # one of `kinds.KINDS`
    problems: tuple[Problem, ...] = ()
    message: bytes = b""  # the profile, serialized, where its format is "pprof"


class Builder:
    """Adds records to a profile. Every method may raise `DamagedProfile` or `OverLimit`."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self._strings = profile, Strings(profile)
        self._bare = {location.address: location.id for location in profile.location}
        self._named: dict[tuple[int, Frame], int] = {}
        self._functions: dict[tuple[str, str], int] = {}
        self._frames = self._parts = 0

    @classmethod
    def of(
        cls, *types: tuple[str, str], period_type: tuple[str, str] = ("", ""), period: int = 1
    ) -> Builder:
        """Starts a profile that has these sample types, each of which is a name and a unit."""
        builder = cls(Profile())
        profile, index = builder.profile, builder._strings.index
        for name, unit in types:
            profile.sample_type.add(type=index(name), unit=index(unit))
        if any(period_type):
            profile.period_type.type, profile.period_type.unit = map(index, period_type)
            profile.period = int64(period)
        return builder

    def location(self, address: int, chain: Chain = (), mapping_id: int = 0) -> int:
        """Adds a location, even if an equal one exists, and returns its ID."""
        key = len(self.profile.location) + 1
        location = self.profile.location.add(id=key, mapping_id=mapping_id, address=address)
        self._add_lines(location, chain)
        return key

    def bare(self, addresses: Sequence[int]) -> list[int]:
        """Returns the ID of each address's unsymbolized location, adding those that are new."""
        check_stack_depth(len(addresses))
        known = self._bare
        for address in addresses:
            if address not in known:
                known[address] = self.location(address)
        return [known[address] for address in addresses]

    def callers(self, return_addresses: Iterable[int]) -> list[int]:
        """Returns the location ID of the call before each return address, and skips any zero."""
        return self.bare([address - 1 for address in return_addresses if address])

    def named(self, frame: Frame, address: int = 0) -> int:
        key = (address, frame)
        if key not in self._named:
            self._named[key] = self.location(address, (frame,))
        return self._named[key]

    def name(self, address: int, chain: Chain) -> None:
        """Names the bare location at `address`, if there is one."""
        if address in self._bare:
            location = self.profile.location[self._bare[address] - 1]
            if not location.line:
                self._add_lines(location, chain)

    def sample(
        self, locations: Sequence[int], values: Sequence[int], labels: Sequence[Label] = ()
    ) -> None:
        """Adds a sample. `locations` are leaf first."""
        self._frames += len(locations)
        self._check_counts(parts=len(values) + len(labels))
        sample = self.profile.sample.add(location_id=locations, value=list(map(int64, values)))
        for label in labels:
            if isinstance(label.value, int):
                int64(label.value)
        self._strings.add_labels(sample, labels)

    def comment(self, comment: str) -> None:
        self._check_counts(parts=1)
        self.profile.comment.append(self._strings.index(comment))

    def mapping(self, mapping: Mapping) -> int:
        self._check_counts()
        return self._strings.add_mapping(mapping)

    def is_named(self) -> bool:
        return all(location.line for location in self.profile.location)

    def finish(self, format_name: str, kind: str = "", problems: Iterable[Problem] = ()) -> Reading:
        """Checks the stacks' depth and returns the result. By default, content decides the kind."""
        profile = self.profile
        most_lines = max([1, *(len(location.line) for location in profile.location)])
        check_depth(profile, [len(sample.location_id) for sample in profile.sample], most_lines)
        return Reading(profile, format_name, kind or kind_of(profile), tuple(problems))

    def _add_lines(self, location: Location, chain: Chain) -> None:
        self._check_counts(parts=len(chain))
        functions, index = self._functions, self._strings.index
        for name, file, line in chain:
            if (name, file) not in functions:
                key = functions[name, file] = len(self.profile.function) + 1
                # No system name: pprof cuts `<...>` and `(...)` out of a name that equals it.
                self.profile.function.add(id=key, name=index(name), filename=index(file))
            location.line.add(function_id=functions[name, file], line=int64(line))

    def _check_counts(self, parts: int = 0) -> None:
        self._parts += parts
        held = self.profile
        records = len(held.sample) + len(held.location) + len(held.function) + len(held.mapping)
        check_count(records + len(held.string_table), limits.PROFILE_RECORDS, "records")
        check_count(self._frames, limits.PROFILE_FRAMES, "frames")
        check_count(self._parts, limits.PROFILE_PARTS, "labels, values and lines")


class Rounder:
    """Rounds a column of weights down, carrying each remainder on so that the total stays right."""

    _remainder = 0.0

    def __call__(self, weight: float) -> int:
        whole, fraction = divmod(weight, 1)
        carried, self._remainder = divmod(self._remainder + fraction, 1)
        return int(whole) + int(carried)


def int64(value: int) -> int:
    if value not in INT64:
        raise Corrupt(f"the number {value} does not fit in 64 bits")
    return value


def check_depth(profile: Profile, depths: list[int], most_lines: int) -> None:
    """Refuses stacks that are too deep once their inlined calls are counted.

    A few bytes can refer many times to one location that has many lines. `depths` has each
    sample's number of locations, and no location has more than `most_lines` lines.
    """
    if (
        max(depths, default=0) * most_lines > limits.STACK_DEPTH
        or sum(depths) * most_lines > limits.PROFILE_FRAMES
    ):
        frames = {location.id: len(location.line) or 1 for location in profile.location}
        depths = [sum(map(frames.__getitem__, sample.location_id[:])) for sample in profile.sample]
        check_stack_depth(max(depths))
        check_count(sum(depths), limits.PROFILE_FRAMES, "frames")
