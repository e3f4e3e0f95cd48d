"""Writing resolved frames into a profile. Everything that it already holds is kept."""

from __future__ import annotations

from functools import cache
from itertools import chain, count, filterfalse
from typing import NamedTuple

from symbolize_app.frames import encode
from symbolize_app.profile.model import Profile

# Wire format, as adding a million lines through protobuf's Python API takes three times as long.
_LINE = b"\x22\x0c\x08%b\x10%b"  # Location.line: function_id, line
_FUNCTION = b"\x2a\x18\x08%b\x10%b\x18%b\x20%b"  # Profile.function: id and its three strings


class SourceFunction(NamedTuple):
    name: str  # for display
    linkage_name: str
    file: str


class Place(NamedTuple):
    """What one address resolved to."""

    frames: tuple[tuple[SourceFunction, int], ...]  # with line numbers, innermost first
    shared: bool = False  # the linker folded several functions into this code


def apply_places(profile: Profile, places: dict[int, Place]) -> None:
    """`places` is by position in `profile.location`."""
    functions = dict.fromkeys([each for frames, _ in places.values() for each, _ in frames])
    ids = _add_functions(profile, list(functions))
    has_lines: dict[int, bool] = {}  # by mapping ID
    locations = profile.location
    for position, (frames, shared) in places.items():
        location = locations[position]
        location.ClearField("line")  # pprof leaves a nameless line at an address that it missed
        lines = [_LINE % (ids[function], _varint(line)) for function, line in frames]
        location.MergeFromString(b"".join(lines))
        if shared:
            location.is_folded = True
        if not has_lines.get(mapping_id := location.mapping_id):
            has_lines[mapping_id] = frames[-1][1] > 0
    for mapping in profile.mapping:
        if mapping.id in has_lines:
            mapping.has_functions = True
        if has_lines.get(mapping.id):
            mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames = True


def _add_functions(
    profile: Profile, functions: list[SourceFunction]
) -> dict[SourceFunction, bytes]:
    """Their encoded IDs, which leave no gap: Parca refuses a profile with one."""
    table = profile.string_table
    strings = dict.fromkeys(chain.from_iterable(functions))
    strings.pop("", None)
    indexes = {"": _varint(0), **dict(zip(strings, map(_varint, count(len(table)))))}
    table.extend(list(map(encode, strings)))

    taken = {function.id for function in profile.function}
    ids = dict(zip(functions, map(_varint, filterfalse(taken.__contains__, count(1)))))
    records = [
        _FUNCTION % (function_id, indexes[name], indexes[linkage_name], indexes[file])
        for (name, linkage_name, file), function_id in ids.items()
    ]
    profile.MergeFromString(b"".join(records))
    return ids


@cache
def _varint(value: int) -> bytes:
    """The low 35 bits, padded to five bytes so that each record has one length."""
    more = 0x80
    low = (more | value & 127, more | value >> 7 & 127, more | value >> 14 & 127)
    return bytes((*low, more | value >> 21 & 127, value >> 28 & 127))


def named_positions(profile: Profile) -> set[int]:
    """Where in `profile.location` there is a name. No `has_functions` flag is believed."""
    if not profile.function:
        return set()
    blank = {index for index, raw in enumerate(profile.string_table[:]) if raw in (b"", b"??")}
    nameless = {f.id for f in profile.function if f.name in blank and f.system_name in blank}
    return {
        position
        for position, location in enumerate(profile.location)
        if location.line
        and (not nameless or any(line.function_id not in nameless for line in location.line))
    }
