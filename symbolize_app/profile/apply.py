"""Writing resolved frames into a profile. Everything that it already holds is kept."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from symbolize_app.profile.model import Profile, Strings


class SourceFunction(NamedTuple):
    name: str  # for display
    linkage_name: str
    file: str


class Place(NamedTuple):
    """What one address resolved to."""

    frames: tuple[tuple[SourceFunction, int], ...]  # with line numbers, innermost first
    shared: bool = False  # the linker folded several functions into this code


def apply_places(profile: Profile, places: Iterable[tuple[int, Place]]) -> None:
    """`places` pairs a position in `profile.location` with its frames."""
    strings = Strings(profile)
    taken = {function.id for function in profile.function}
    free_ids = (each for each in range(1, 1 << 62) if each not in taken)
    ids: dict[SourceFunction, int] = {}
    named_mappings = set()
    locations = profile.location
    for position, place in places:
        location = locations[position]
        location.ClearField("line")  # pprof leaves a nameless line at an address that it missed
        for function, line in place.frames:
            if function not in ids:
                ids[function] = next(free_ids)
            location.line.add(function_id=ids[function], line=line)
        if place.shared:
            location.is_folded = True
        named_mappings.add((location.mapping_id, bool(place.frames[-1][1])))
    for function, function_id in ids.items():
        profile.function.add(
            id=function_id,
            name=strings.index(function.name),
            system_name=strings.index(function.linkage_name),
            filename=strings.index(function.file),
        )
    for mapping in profile.mapping:
        if (mapping.id, True) in named_mappings:
            mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames = True
            mapping.has_functions = True
        elif (mapping.id, False) in named_mappings:
            mapping.has_functions = True


def named_function_ids(profile: Profile) -> set[int]:
    table = profile.string_table
    return {
        function.id
        for function in profile.function
        if (table[function.name] or table[function.system_name]) not in (b"", b"??")
    }
