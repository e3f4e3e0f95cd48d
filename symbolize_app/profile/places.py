"""What an address resolves to, and which of a profile's locations need no resolving."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.profile.model import Profile


class SourceFunction(NamedTuple):
    name: str  # for display
    linkage_name: str
    file: str


class Place(NamedTuple):
    """What one address resolved to."""

    frames: tuple[tuple[SourceFunction, int], ...]  # with line numbers, innermost first
    shared: bool = False  # the linker folded several functions into this code


def named_positions(profile: Profile) -> set[int]:
    """Where in `profile.location` there is a name. No `has_functions` flag is believed."""
    if not profile.function:
        return set()
    strings = profile.string_table[:]
    nameless = set()
    if strings.count(b"") > 1 or b"??" in strings or not all(f.name for f in profile.function):
        blank = {index for index, raw in enumerate(strings) if raw in (b"", b"??")}
        nameless = {f.id for f in profile.function if f.name in blank and f.system_name in blank}
    return {
        position
        for position, location in enumerate(profile.location)
        if location.line
        and (not nameless or any(line.function_id not in nameless for line in location.line))
    }
