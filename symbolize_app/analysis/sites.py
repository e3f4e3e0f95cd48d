"""One table of code locations for all nodes, whatever their load addresses and builds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from symbolize_app.profile.model import Location, Mapping, Profile, text
from symbolize_app.profile.places import Place
from symbolize_app.util.utf8 import decode

_ADDRESS_SPACE = 1 << 64
_NO_NAMES = ("", "??")  # the second is addr2line's
_LIBRARY = re.compile(r"\.so(\.|$)|^\[|^$")


class StackFrame(NamedTuple):
    name: str  # a function's identity in every view; `[its binary]` where it has no name
    system_name: str = ""
    file: str = ""
    start_line: int = 0
    line: int = 0
    column: int = 0
    inlined: bool = False
    shared: bool = False  # the linker folded other functions into this one
    unnamed: str = ""  # why it has no name


class Segment(NamedTuple):
    """A mapping, at the address where the first node that has it loaded it."""

    id: int
    path: str
    build_id: str
    start: int
    limit: int
    offset: int

    @property
    def binary(self) -> str:
        return posixpath.basename(self.path).removesuffix(" (deleted)")

    @property
    def is_library(self) -> bool:
        """Or the kernel, the vDSO or anonymous code: anything but a program."""
        return _LIBRARY.search(self.binary) is not None


class Site(NamedTuple):
    """A pprof location."""

    frames: tuple[StackFrame, ...]  # innermost first; never empty
    segment: Segment | None = None
    address: int = 0


Stack = tuple[int, ...]
"""Site IDs, leaf first."""


class Sites:
    """Sites by ID. IDs count from 1, and equal sites have the same one."""

    def __init__(self) -> None:
        self.by_id: dict[int, Site] = {}
        self._ids: dict[Site, int] = {}
        self._segments: dict[tuple[str, str, int, int], Segment] = {}
        self._placed: dict[tuple[Segment | None, int], tuple[Place, int]] = {}
        self._in_builds: dict[tuple[int, int, int, int | bytes], int] = {}

    def __getitem__(self, site_id: int) -> Site:
        return self.by_id[site_id]

    def frames(self, stack: Stack) -> list[StackFrame]:
        """Leaf first."""
        return [frame for site_id in stack for frame in self.by_id[site_id].frames]

    def add(self, site: Site) -> int:
        site_id = self._ids.setdefault(site, len(self._ids) + 1)
        self.by_id[site_id] = site
        return site_id

    def segment(self, profile: Profile, mapping: Mapping) -> Segment:
        path, build_id = text(profile, mapping.filename), text(profile, mapping.build_id)
        start, limit, offset = mapping.memory_start, mapping.memory_limit, mapping.file_offset
        new = Segment(len(self._segments) + 1, path, build_id, start, limit, offset)
        return self._segments.setdefault((path, build_id, offset, limit - start), new)

    def add_all(
        self, profile: Profile, places: dict[int, Place], why_bare: Callable[[int], str]
    ) -> dict[int, int]:
        """The site ID for each location ID, with the frames that `places` has for its position.

        `why_bare` takes a mapping ID.
        """
        code = _Code(profile, why_bare)
        moves: dict[int, tuple[Segment | None, int]] = {}
        for mapping in profile.mapping:
            found = self.segment(profile, mapping)
            moves[mapping.id] = found, found.start - mapping.memory_start
        ids = {}
        for position, location in enumerate(profile.location):
            segment, shift = moves.get(location.mapping_id, (None, 0))
            address = location.address
            if shift and address:
                address = (address + shift) % _ADDRESS_SPACE
            if position in places:
                ids[location.id] = self._add_place(places[position], segment, address)
            else:
                ids[location.id] = self._add_location(location, code, segment, address)
        return ids

    def _add_place(self, place: Place, segment: Segment | None, address: int) -> int:
        known = self._placed.get((segment, address))
        if known is None or known[0] is not place:
            site_id = self.add(Site(_frames_of(place), segment, address))
            known = self._placed[segment, address] = place, site_id
        return known[1]

    def _add_location(
        self, location: Location, code: _Code, segment: Segment | None, address: int
    ) -> int:
        lines = location.line
        if not (segment and segment.build_id and address and lines):
            return self.add(Site(code.frames(location, segment), segment, address))
        # Nodes of one build repeat each other, so the innermost frame stands for the rest.
        line = lines[0]
        key = segment.id, address, len(lines), line.line or code.raw_name(line.function_id)
        if key not in self._in_builds:
            self._in_builds[key] = self.add(Site(code.frames(location, segment), segment, address))
        return self._in_builds[key]


class _Code:
    """A profile's functions, each decoded when it is first needed."""

    def __init__(self, profile: Profile, why_bare: Callable[[int], str]) -> None:
        self._strings = profile.string_table
        self._functions = profile.function
        self._why_bare = why_bare
        self._decoded: dict[int, tuple[str, str, str, int]] = {}

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {each.id: position for position, each in enumerate(self._functions)}

    def raw_name(self, function_id: int) -> bytes:
        return self._strings[self._functions[self._positions[function_id]].name]

    def frames(self, location: Location, segment: Segment | None) -> tuple[StackFrame, ...]:
        frames = []
        outermost = len(location.line) - 1
        for depth, line in enumerate(location.line):
            function = self._decoded.get(line.function_id) or self._decode(line.function_id)
            if function[0] in _NO_NAMES:
                frames.append(_unnamed(segment, self._why_bare(location.mapping_id)))
                continue
            inlined = depth < outermost
            shared = not inlined and location.is_folded
            frames.append(StackFrame(*function, line.line, line.column, inlined, shared))
        return tuple(frames) or (_unnamed(segment, self._why_bare(location.mapping_id)),)

    def _decode(self, function_id: int) -> tuple[str, str, str, int]:
        function, strings = self._functions[self._positions[function_id]], self._strings
        system_name = decode(strings[function.system_name])
        name, file = (
            decode(strings[function.name]) or system_name,
            decode(strings[function.filename]),
        )
        decoded = self._decoded[function_id] = name, system_name, file, function.start_line
        return decoded


def _frames_of(place: Place) -> tuple[StackFrame, ...]:
    *inlined, (function, line) = place.frames
    return (
        *(StackFrame(*each, line=number, inlined=True) for each, number in inlined),
        StackFrame(*function, line=line, shared=place.shared),
    )


def _unnamed(segment: Segment | None, reason: str) -> StackFrame:
    binary = segment.binary.strip("[]") if segment else ""
    return StackFrame(f"[{binary or 'unknown'}]", unnamed=reason or "no name was found")
