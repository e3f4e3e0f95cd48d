"""Writing resolved frames into a profile. Everything that it already holds is kept.

A cluster's profiles have millions of lines between them, which protobuf's Python API adds five
times too slowly. So they are formatted as wire bytes, a whole profile's in one step.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import chain, count, filterfalse

from symbolize_app.profile.model import Profile
from symbolize_app.profile.places import Place, SourceFunction
from symbolize_app.util.utf8 import encode

_LINE = b"\x22\x0c\x08%b\x10%b"  # Location.line: function_id, line
_LINE_BYTES = 14
_FUNCTION = b"\x2a\x18\x08%b\x10%b\x18%b\x20%b"  # Profile.function: id and its three strings


class FrameWriter:
    """Numbers each place's functions and strings once, for all the profiles that it writes."""

    def __init__(self) -> None:
        self._strings = {"": 0}
        self._encoded = [b""]
        self._functions: dict[SourceFunction, int] = {}
        self._function_strings: list[tuple[int, ...]] = []
        # By identity, as hashing a place costs what this saves. Holding it keeps its `id` taken.
        self._places: dict[int, tuple[list[int], Place]] = {}

    def write(self, profile: Profile, places: dict[int, Place]) -> None:
        """`places` is by position in `profile.location`."""
        known = self._places
        rows = [(known.get(id(each)) or self._number(each))[0] for each in places.values()]
        cells = list(chain.from_iterable(rows))
        may_have_lines = bool(profile.function)
        ids = self._add_functions(profile, cells[::2])
        lines = _format(_LINE, map(ids.__getitem__, cells[::2]), map(_varint, cells[1::2]))

        has_lines: dict[int, bool] = {}  # by mapping ID
        locations, end = profile.location, 0
        for (position, place), row in zip(places.items(), rows):
            location = locations[position]
            if may_have_lines:  # pprof leaves a nameless one at an address that it missed
                location.ClearField("line")
            start, end = end, end + len(row) // 2 * _LINE_BYTES
            location.MergeFromString(lines[start:end])
            if place.shared:
                location.is_folded = True
            if not has_lines.get(mapping_id := location.mapping_id):
                has_lines[mapping_id] = row[-1] > 0
        _set_flags(profile, has_lines)

    def _number(self, place: Place) -> tuple[list[int], Place]:
        """A function's number and a line, for each frame in turn."""
        row: list[int] = []
        for function, line in place.frames:
            number = self._functions.setdefault(function, len(self._functions))
            if number == len(self._function_strings):
                self._function_strings.append(tuple(map(self._string, function)))
            row += number, line
        self._places[id(place)] = row, place
        return row, place

    def _string(self, text: str) -> int:
        number = self._strings.setdefault(text, len(self._strings))
        if number == len(self._encoded):
            self._encoded.append(encode(text))
        return number

    def _add_functions(self, profile: Profile, numbers: list[int]) -> dict[int, bytes]:
        """The encoded ID for each number. IDs leave no gap, as Parca refuses a profile with one."""
        taken = {function.id for function in profile.function}
        free = filterfalse(taken.__contains__, count(1))
        ids = dict(zip(dict.fromkeys(numbers), map(_varint, free)))

        strings = list(chain.from_iterable(map(self._function_strings.__getitem__, ids)))
        new = dict.fromkeys(filter(None, strings))
        indexes = dict(zip(new, map(_varint, count(len(profile.string_table)))))
        indexes[0] = _varint(0)
        profile.string_table.extend(list(map(self._encoded.__getitem__, new)))

        columns = (map(indexes.__getitem__, strings[first::3]) for first in range(3))
        profile.MergeFromString(_format(_FUNCTION, ids.values(), *columns))
        return ids


def _format(record: bytes, *columns: Iterable[bytes]) -> bytes:
    values = tuple(chain.from_iterable(zip(*columns)))
    return record * (len(values) // len(columns)) % values


def _set_flags(profile: Profile, has_lines: dict[int, bool]) -> None:
    for mapping in profile.mapping:
        if mapping.id in has_lines:
            mapping.has_functions = True
        if has_lines.get(mapping.id):
            mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames = True


@cache
def _varint(value: int) -> bytes:
    """The low 35 bits, padded to five bytes so that each record has one length."""
    more = 0x80
    low = (more | value & 127, more | value >> 7 & 127, more | value >> 14 & 127)
    return bytes((*low, more | value >> 21 & 127, value >> 28 & 127))
