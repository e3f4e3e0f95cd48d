"""From a pprof message into the sample table."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from symbolize_app.binary.frames import Function, Line
from symbolize_app.profile.formats import columns
from symbolize_app.profile.model import Profile, default_column, sample_types, text
from symbolize_app.profile.table import (
    NO_MAPPING,
    Capture,
    Label,
    Location,
    SampleType,
    Table,
)
from symbolize_app.util.utf8 import decode

_ADDRESS_SPACE = 1 << 64
# pprof_util takes 1 off the null return address that ends a stack. It is no frame.
_NULL_LESS_ONE = _ADDRESS_SPACE - 1
_NO_NAMES = ("", "??")  # the second is addr2line's
_UNCOUNTED = SampleType("samples", "count")  # for a profile without sample types
_SIZES = ("byte b", "kilobyte kb", "megabyte mb", "gigabyte gb", "terabyte tb")
_TIMES = ("nanosecond ns", "microsecond us", "millisecond ms", "second sec s")
_BASE_UNITS = {
    spelling: (base, step**power)
    for base, step, ladder in (("bytes", 1024, _SIZES), ("nanoseconds", 1000, _TIMES))
    for power, names in enumerate(ladder)
    for spelling in (*names.split(), names.split()[0] + "s")
}


class MappingMove(NamedTuple):
    """Where a profile's mapping lies in the table."""

    mapping: int = NO_MAPPING
    shift: int = 0  # from the profile's addresses to the table's


class Added(NamedTuple):
    capture: Capture  # with what the message itself says: no node, kind or path
    locations: array[int]  # the table's index for each entry of `Profile.location`


class TableReader:
    """Adds profiles to a table. Those of one reader share their unnamed locations."""

    def __init__(self, table: Table, display_name: Callable[[str], str] = str) -> None:
        """`display_name` is applied to each name that a profile already has."""
        self.table = table
        self._display_name = display_name
        self._unnamed: dict[tuple[int, int], int] = {}
        self._null: set[int] = set()
        self._named: dict[tuple[int, int, int, int | str], int] = {}

    def add(
        self,
        profile: Profile,
        moves: Sequence[MappingMove],
        find_move: Callable[[int], MappingMove] = lambda address: MappingMove(),
    ) -> Added:
        """`moves` has one entry for each mapping. `find_move` is for an address that has none.

        The message must be valid. Its samples are left without stacks and values.
        """
        keys, locations = self._add_locations(profile, moves, find_move)
        null_roots = set(compress(keys, map(self._null.__contains__, locations)))
        read_labels = self._label_reader(profile)
        ids: list[int] = []
        depths, values, labels = [], [], array("I")
        for sample in profile.sample:
            stack = sample.location_id[:]
            while null_roots and stack and stack[-1] in null_roots:
                del stack[-1]
            ids += stack
            depths.append(len(stack))
            values.append(sample.value[:])
            labels.append(read_labels(sample) if sample.label else 0)
        is_dense = keys == list(range(1, len(keys) + 1))  # then a list does, and is faster
        index_of = [0, *locations] if is_dense else dict(zip(keys, locations))
        # itemgetter is the fastest way, but gives no tuple for fewer than two.
        indexes = itemgetter(*ids)(index_of) if ids[1:2] else [index_of[each] for each in ids]
        stacks = self.table.stacks.add_all(indexes, depths)
        programs = (each for each, _ in moves if self.table.mappings[each].is_program)
        capture = _capture(profile, stacks, labels, values, next(programs, NO_MAPPING))
        return Added(capture, locations)

    def _add_locations(
        self,
        profile: Profile,
        moves: Sequence[MappingMove],
        find_move: Callable[[int], MappingMove],
    ) -> tuple[list[int], array[int]]:
        """Their IDs in the message, and their indexes in the table."""
        table, unnamed = self.table, self._unnamed
        move_of = {entry.id: move for entry, move in zip(profile.mapping, moves)}
        functions = _Functions(profile, self._display_name) if profile.function else None
        keys, indexes = [], array("I")
        entries = profile.location if functions else repeat(None)
        for (key, mapping_id, address), entry in zip(columns.addresses(profile), entries):
            mapping, shift = move_of.get(mapping_id) or find_move(address)
            if shift and address:
                address = (address + shift) % _ADDRESS_SPACE
            index = self._add_named(entry, functions, mapping, address) if functions else None
            if index is None:
                index = unnamed.get((mapping, address))
            if index is None:
                index = unnamed[mapping, address] = len(table.locations)
                table.locations.append(Location((), mapping, address))
                if address == _NULL_LESS_ONE:
                    self._null.add(index)
            keys.append(key)
            indexes.append(index)
        return keys, indexes

    def _add_named(self, entry: Any, functions: _Functions, mapping: int, at: int) -> int | None:
        lines = entry.line
        if not lines:
            return None
        key = None
        if at and self.table.mappings[mapping].build_id:
            # Nodes of one build repeat each other, so the innermost frame stands for the rest.
            innermost = lines[0]
            key = mapping, at, len(lines), innermost.line or functions[innermost.function_id].name
            if key in self._named:
                return self._named[key]
        read = [Line(functions[each.function_id], each.line, each.column) for each in lines]
        named = tuple([each for each in read if each.function.name not in _NO_NAMES])
        if not named:
            return None
        index = self.table.add_location(Location(named, mapping, at, entry.is_folded))
        if key:
            self._named[key] = index
        return index

    def _label_reader(self, profile: Profile) -> Callable[[Any], int]:
        known: dict[bytes, int] = {}

        def read(sample: Any) -> int:
            # pprof_util repeats its label for each frame: too many to decode one by one.
            sample.ClearField("location_id")
            sample.ClearField("value")
            encoded = sample.SerializeToString()
            if encoded not in known:
                distinct = dict.fromkeys((e.key, e.str, e.num, e.num_unit) for e in sample.label)
                labels = tuple(dict.fromkeys(label(*each) for each in distinct))
                known[encoded] = self.table.add_labels(labels)
            return known[encoded]

        def label(key: int, string: int, number: int, unit: int) -> Label:
            value = text(profile, string) if string or not (number or unit) else number
            return Label(text(profile, key), value, text(profile, unit))

        return read


class _Functions(dict[int, Function]):
    """A profile's functions by ID, each decoded when it is first needed."""

    def __init__(self, profile: Profile, display_name: Callable[[str], str]) -> None:
        self._profile, self._display_name = profile, display_name

    def __bool__(self) -> bool:
        return True

    @cached_property
    def _positions(self) -> Mapping[int, int]:
        return {each.id: position for position, each in enumerate(self._profile.function)}

    def __missing__(self, key: int) -> Function:
        entries, strings = self._profile.function, self._profile.string_table
        is_in_place = key <= len(entries) and entries[key - 1].id == key
        entry = entries[key - 1 if is_in_place else self._positions[key]]
        system_name = decode(strings[entry.system_name])
        name = decode(strings[entry.name]) or system_name
        shown = self._display_name(name)
        function = self[key] = Function(
            shown,
            system_name or (name if shown != name else ""),
            decode(strings[entry.filename]),
            entry.start_line,
        )
        return function


def in_base_unit(name: str, unit: str) -> tuple[SampleType, int]:
    """The sample type in bytes or nanoseconds where it can be, and the factor that converts it."""
    base, factor = _BASE_UNITS.get(unit.lower(), (unit, 1))
    return SampleType(name, base), factor


def _capture(
    profile: Profile, stacks: array[int], labels: array[int], rows: list[list[int]], program: int
) -> Capture:
    types = [in_base_unit(*each) for each in sample_types(profile)]
    values: dict[SampleType, Sequence[int]] = {}
    for column, (sample_type, factor) in enumerate(types):
        numbers = array("q", map(itemgetter(column), rows))
        values.setdefault(sample_type, numbers if factor == 1 else [n * factor for n in numbers])
    default = default_column(profile)
    period = profile.period_type
    period_type, factor = in_base_unit(text(profile, period.type), text(profile, period.unit))
    return Capture(
        stacks,
        labels,
        values or {_UNCOUNTED: [1] * len(rows)},
        time_nanos=profile.time_nanos,
        duration_nanos=max(profile.duration_nanos, 0),
        program=program,
        default_type=_UNCOUNTED if default is None else types[default][0],
        period_type=period_type if any(period_type) else None,
        period=profile.period * factor,
        comments=tuple(text(profile, each) for each in profile.comment),
        drop_frames=text(profile, profile.drop_frames),
        keep_frames=text(profile, profile.keep_frames),
    )
