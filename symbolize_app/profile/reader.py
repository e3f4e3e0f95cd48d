"""Moves a pprof message into the sample table, in two steps.

`take_columns` needs only the message, so a worker process can run it. `TableReader` then adds the
columns to the table.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile import model
from symbolize_app.profile.model import Profile, Sample, text
from symbolize_app.profile.table import NO_MAPPING, Capture, Labels, Location, SampleType, Table
from symbolize_app.util.utf8 import decode

_ADDRESS_SPACE = 1 << 64
# pprof_util takes 1 off the null return address that ends a stack. It is no frame.
_NULL_LESS_ONE = _ADDRESS_SPACE - 1
_NO_NAMES = (b"", b"??")  # the second is addr2line's
_SAMPLES_AT_ONCE = 1 << 13  # bounds memory: a tuple of frames is ten times an array's size
_UNCOUNTED = SampleType("samples", "count")  # for a profile without sample types
_SIZES = ("byte b", "kilobyte kb", "megabyte mb", "gigabyte gb", "terabyte tb")
_TIMES = ("nanosecond ns", "microsecond us", "millisecond ms", "second sec s")
_BASE_UNITS = {
    spelling: (base, step**power)
    for base, step, ladder in (("bytes", 1024, _SIZES), ("nanoseconds", 1000, _TIMES))
    for power, names in enumerate(ladder)
    for spelling in (*names.split(), names.split()[0] + "s")
}


class Columns(NamedTuple):
    """Holds one profile in a compact form that is quick to send to another process."""

    profile: Profile  # without its samples
    # Each location's mapping ID, address, number of lines, and the line number of the innermost.
    locations: list[tuple[int, int, int, int]]
    frames: array[int]  # the stacks end to end, as positions in `locations` that count from 1
    depths: array[int]
    label_sets: list[Labels]
    capture: Capture  # without stacks. Its labels are positions in `label_sets`


def drop_empty_names(profile: Profile) -> bool:
    """Clears locations whose frames are all `??` or blank. Tells if any function is so named."""
    blank = {index for index, raw in enumerate(profile.string_table[:]) if raw in _NO_NAMES}
    empty = {f.id for f in profile.function if f.name in blank and f.system_name in blank}
    for location in profile.location if empty else ():
        if all(line.function_id in empty for line in location.line):
            location.ClearField("line")
    return bool(empty)


def take_columns(profile: Profile) -> Columns:
    """Converts a valid profile to columns, and removes the samples from the profile."""
    keys, locations, has_names = [], [], bool(profile.function)
    for entry in profile.location:
        keys.append(entry.id)
        if has_names and (lines := entry.line):
            locations.append((entry.mapping_id, entry.address, len(lines), lines[0].line))
        else:
            locations.append((entry.mapping_id, entry.address, 0, 0))
    null_roots = {key for key, found in zip(keys, locations) if found[1:3] == (_NULL_LESS_ONE, 0)}
    positions = None if keys == list(range(1, len(keys) + 1)) else dict(zip(keys, count(1)))

    label_sets: list[Labels] = [()]
    label_positions: dict[bytes, int] = {}

    def position_of_labels(sample: Sample) -> int:
        # pprof_util repeats its label for each frame: too many to decode for every sample.
        sample.ClearField("location_id")
        sample.ClearField("value")
        position = label_positions.setdefault(sample.SerializeToString(), len(label_sets))
        if position == len(label_sets):
            label_sets.append(model.decode_labels(profile, map(model.LABEL_FIELDS, sample.label)))
        return position

    frames, depths, labels, values = array("I"), array("I"), array("I"), array("q")
    for sample in profile.sample:
        stack = sample.location_id[:]
        while null_roots and stack and stack[-1] in null_roots:
            del stack[-1]
        frames.fromlist(list(map(positions.__getitem__, stack)) if positions else stack)
        depths.append(len(stack))
        values.fromlist(sample.value[:])
        labels.append(position_of_labels(sample) if sample.label else 0)
    profile.ClearField("sample")
    if not has_names:
        profile.ClearField("location")
    capture = _capture(profile, labels, values)
    return Columns(profile, locations, frames, depths, label_sets, capture)


def in_base_unit(name: str, unit: str) -> tuple[SampleType, int]:
    """Returns the sample type in bytes or nanoseconds if it can be, and the factor to convert."""
    base, factor = _BASE_UNITS.get(unit.lower(), (unit, 1))
    return SampleType(name, base), factor


def _capture(profile: Profile, labels: array[int], rows: array[int]) -> Capture:
    types = [in_base_unit(name, unit) for name, unit in model.sample_types(profile)]
    values: dict[SampleType, Sequence[int]] = {}
    for column, (sample_type, factor) in enumerate(types):
        numbers = rows[column :: len(types)]
        values.setdefault(sample_type, numbers if factor == 1 else [n * factor for n in numbers])
    period = profile.period_type
    period_type, factor = in_base_unit(text(profile, period.type), text(profile, period.unit))
    return Capture(
        (),
        labels,
        values or {_UNCOUNTED: [1] * len(labels)},
        time_nanos=profile.time_nanos,
        duration_nanos=max(profile.duration_nanos, 0),
        default_type=types[model.default_column(profile)][0] if types else _UNCOUNTED,
        period_type=period_type if any(period_type) else None,
        period=profile.period * factor,
        comments=tuple(text(profile, index) for index in profile.comment),
        drop_frames=text(profile, profile.drop_frames),
        keep_frames=text(profile, profile.keep_frames),
    )


class MappingMove(NamedTuple):
    """Holds a mapping's index in the sample table, and the shift to its addresses there."""

    mapping: int = NO_MAPPING
    shift: int = 0  # from the profile's addresses to the table's


class TableReader:
    """Adds profiles to a table. The profiles of one reader share their locations."""

    def __init__(self, table: Table, display_name: Callable[[str], str] = str) -> None:
        """Takes `display_name`, which demangles the names that a profile already has."""
        self.table = table
        self._display_name = display_name
        self._known: dict[tuple[int, int, int, int | str], int] = {}

    def add(
        self,
        columns: Columns,
        moves: Sequence[MappingMove] = (),
        find_move: Callable[[int], MappingMove] = lambda address: MappingMove(),
    ) -> tuple[Capture, array[int]]:
        """Adds a profile to the table. Returns its samples, and each location's index there.

        `moves` translates each mapping to the table's, and `find_move` an address with no mapping.
        """
        table, locations = self.table, self._add_locations(columns, moves, find_move)
        index_at, stacks, start = [0, *locations], array("I"), 0
        for first in range(0, len(columns.depths), _SAMPLES_AT_ONCE):
            depths = columns.depths[first : first + _SAMPLES_AT_ONCE]
            frames = columns.frames[start : start + sum(depths)]
            start += len(frames)
            # itemgetter is the fastest way, but gives no tuple for fewer than two.
            found = itemgetter(*frames)(index_at) if frames[1:2] else [index_at[f] for f in frames]
            stacks += table.stacks.add_all(found, depths)
        label_sets = list(map(table.add_labels, columns.label_sets))
        labels = array("I", map(label_sets.__getitem__, columns.capture.labels))
        program = next((m for m, _ in moves if table.mappings[m].is_program), NO_MAPPING)
        return replace(columns.capture, stacks=stacks, labels=labels, program=program), locations

    def _add_locations(
        self, columns: Columns, moves: Sequence[MappingMove], find: Callable[[int], MappingMove]
    ) -> array[int]:
        table, known, profile = self.table, self._known, columns.profile
        move_of = {entry.id: move for entry, move in zip(profile.mapping, moves)}
        functions = _Functions(profile, self._display_name)
        indexes = array("I")
        for mapping_id, address, line_count, line in columns.locations:
            mapping, shift = move_of.get(mapping_id) or find(address)
            if shift and address:
                address = (address + shift) % _ADDRESS_SPACE
            # Within one build, locations with equal innermost frames have equal inlined callers.
            key: tuple[int, int, int, int | str] = mapping, address, line_count, line
            if line_count and not line:
                innermost = profile.location[len(indexes)].line[0]
                key = mapping, address, line_count, functions[innermost.function_id].name
            index = known.get(key)
            if index is None and line_count:
                entry = profile.location[len(indexes)]
                location = Location(functions.lines(entry), mapping, address, entry.is_folded)
                index = table.add_location(location)
                if address and table.mappings[mapping].build_id:
                    known[key] = index
            elif index is None:
                index = known[key] = len(table.locations)
                table.locations.append(Location((), mapping, address))
            indexes.append(index)
        return indexes


class _Functions(dict[int, Function]):
    """Maps a profile's function IDs to functions, and decodes each when it is first needed."""

    def __init__(self, profile: Profile, display_name: Callable[[str], str]) -> None:
        self._profile, self._display_name = profile, display_name

    def lines(self, location: Any) -> tuple[Line, ...]:
        lines = [Line(self[line.function_id], line.line, line.column) for line in location.line]
        return tuple([line for line in lines if line.function.name not in ("", "??")])

    @cached_property
    def _positions(self) -> Mapping[int, int]:
        return {entry.id: position for position, entry in enumerate(self._profile.function)}

    def __missing__(self, key: int) -> Function:
        entries, strings = self._profile.function, self._profile.string_table
        is_in_place = key <= len(entries) and entries[key - 1].id == key
        entry = entries[key - 1 if is_in_place else self._positions[key]]
        system_name = decode(strings[entry.system_name])
        name = decode(strings[entry.name])
        name = system_name or name if name in ("", "??") else name
        shown = self._display_name(name)
        function = self[key] = Function(
            shown,
            system_name or (name if shown != name else ""),
            decode(strings[entry.filename]),
            entry.start_line,
        )
        return function
