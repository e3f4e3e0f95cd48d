"""One table of code locations for all nodes, whatever their load addresses and builds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from symbolize_app.frames import decode
from symbolize_app.profile.model import Function, Location, Mapping, Profile, text

_ADDRESS_SPACE = 1 << 64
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
        self._in_builds: dict[tuple[int, int, int, int, bytes], int] = {}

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

    def add_all(self, profile: Profile, why_bare: Callable[[int], str]) -> dict[int, int]:
        """The site ID for each of the profile's location IDs. `why_bare` takes a mapping ID."""
        strings = profile.string_table[:]
        functions = {function.id: function for function in profile.function}
        placed: dict[int, tuple[Segment | None, int]] = {0: (None, 0)}
        for mapping in profile.mapping:
            found = self.segment(profile, mapping)
            placed[mapping.id] = found, found.start - mapping.memory_start
        ids = {}
        for location in profile.location:
            segment, shift = placed[location.mapping_id]
            address = location.address
            if shift and address:
                address = (address + shift) % _ADDRESS_SPACE
            lines = location.line
            key = site_id = None
            if segment and segment.build_id and address and lines:
                # Nodes of one build repeat each other, so the innermost frame stands for the rest.
                line = lines[0]
                function = functions.get(line.function_id)
                name = strings[function.name] if function else b""
                key = segment.id, address, len(lines), line.line, name
                site_id = self._in_builds.get(key)
            if site_id is None:
                frames = _frames(location, segment, functions, strings, why_bare)
                site_id = self.add(Site(frames, segment, address))
                if key:
                    self._in_builds[key] = site_id
            ids[location.id] = site_id
        return ids


def _frames(
    location: Location,
    segment: Segment | None,
    functions: dict[int, Function],
    strings: list[bytes],
    why_bare: Callable[[int], str],
) -> tuple[StackFrame, ...]:
    frames = []
    outermost = len(location.line) - 1
    for depth, line in enumerate(location.line):
        function = functions.get(line.function_id)
        if function is None or not (strings[function.name] or strings[function.system_name]):
            frames.append(_unnamed(segment, why_bare(location.mapping_id)))
            continue
        system_name = decode(strings[function.system_name])
        frames.append(
            StackFrame(
                decode(strings[function.name]) or system_name,
                system_name,
                decode(strings[function.filename]),
                function.start_line,
                line.line,
                line.column,
                depth < outermost,
                depth == outermost and location.is_folded,
            )
        )
    return tuple(frames) or (_unnamed(segment, why_bare(location.mapping_id)),)


def _unnamed(segment: Segment | None, reason: str) -> StackFrame:
    binary = segment.binary.strip("[]") if segment else ""
    return StackFrame(f"[{binary or 'unknown'}]", unnamed=reason or "no name was found")
