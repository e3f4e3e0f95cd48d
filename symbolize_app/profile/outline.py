"""The little of a profile that naming it needs: its bare addresses, by mapping."""

from __future__ import annotations

import re
from array import array
from itertools import chain
from typing import NamedTuple

from symbolize_app.profile import formats
from symbolize_app.profile.model import Profile, text
from symbolize_app.profile.places import named_positions
from symbolize_app.record import NodeError

TOO_LARGE = "too large for this machine's memory"


class Mapped(NamedTuple):
    """A mapping's file, as the profile spells it. Both are empty for an address with no mapping."""

    path: str = ""
    build_id: str = ""


_SEGMENT_COMMENT = re.compile(r"executableInfo=[0-9a-f]+;([0-9a-f]{1,16});([0-9a-f]{1,16})")


class Region(NamedTuple):
    """A mapping's numbers."""

    start: int
    limit: int
    file_offset: int
    elf_address: int | None = None  # of `start`, where a comment gives it


def regions(profile: Profile) -> dict[int, Region]:
    """By mapping ID."""
    found = [Region(m.memory_start, m.memory_limit, m.file_offset) for m in profile.mapping]
    matches = (_SEGMENT_COMMENT.fullmatch(text(profile, index)) for index in profile.comment)
    segments = [(int(match[1], 16), int(match[2], 16)) for match in matches if match]
    # pprof_util up to 0.7 writes one comment per mapping, in order. A merge by pprof drops and
    # reorders both, so they count only while every pair agrees.
    if len(segments) == len(found) and all(
        file_offset == region.file_offset and (region.start - elf_address) % 0x1000 == 0
        for region, (file_offset, elf_address) in zip(found, segments)
    ):
        found = [r._replace(elf_address=segment[1]) for r, segment in zip(found, segments)]
    return {mapping.id: region for mapping, region in zip(profile.mapping, found)}


class Usage(NamedTuple):
    """A mapping that samples refer to, and its bare locations among theirs."""

    mapping_id: int
    mapped: Mapped
    region: Region | None
    positions: array[int]  # in `profile.location`
    addresses: array[int]


class Outline(NamedTuple):
    """The first four are as in `Reading`. The default is that of a file that was not read."""

    format: str = ""
    kind: str = ""
    errors: tuple[NodeError, ...] = ()
    unnameable: str = ""
    time_nanos: int = 0
    is_empty: bool = False
    is_output: bool = False
    spans_nodes: bool = False
    usages: tuple[Usage, ...] = ()


def outline_of(reading: formats.Reading, errors: tuple[NodeError, ...], unnameable: str) -> Outline:
    profile = reading.profile
    return Outline(
        reading.format,
        reading.kind,
        errors,
        unnameable,
        profile.time_nanos,
        usages=_usages(profile),
    )


def mapped_files(profile: Profile) -> dict[int, Mapped]:
    """By mapping ID."""
    return {
        each.id: Mapped(text(profile, each.filename), text(profile, each.build_id))
        for each in profile.mapping
    }


def _usages(profile: Profile) -> tuple[Usage, ...]:
    files, spans, named = mapped_files(profile), regions(profile), named_positions(profile)

    def empty_usage(key: int) -> Usage:
        return Usage(key, files.get(key, Mapped()), spans.get(key), array("I"), array("Q"))

    if len(named) == len(profile.location):  # as Go's are; then no stack need be walked
        used = dict.fromkeys([location.mapping_id for location in profile.location])
        return tuple(map(empty_usage, used))
    sampled = set(chain.from_iterable([sample.location_id[:] for sample in profile.sample]))
    usages: dict[int, Usage] = {}
    for position, location in enumerate(profile.location):
        if location.id in sampled:
            if (key := location.mapping_id) not in usages:
                usages[key] = empty_usage(key)
            if position not in named:
                usages[key].positions.append(position)
                usages[key].addresses.append(location.address)
    return tuple(usages.values())
