"""The pprof writer: a message from the table's captures, and the table's frames into a message.

A cluster's profiles have millions of lines between them, which protobuf's Python API adds five
times too slowly. So lines and functions are formatted as wire bytes, a whole profile's at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, count, filterfalse
from typing import NamedTuple

from symbolize_app.binary.frames import Function
from symbolize_app.profile.model import Profile, Sample, Strings
from symbolize_app.profile.table import NO_MAPPING, Capture, Labels, SampleType, Table
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.utf8 import encode

_INT64 = range(-(1 << 63), 1 << 63)
_ID_BYTES = 5  # an ID is padded to this, so that a record's length is known before its IDs are
_LINE, _FUNCTION = b"\x22", b"\x2a"  # the tags of Location.line and Profile.function
# pprof_util pairs these comments with its mappings by position, and we write other mappings.
_MAPPING_COMMENT = "executableInfo="


class _Encoded(NamedTuple):
    """A record, or a location's lines, with `%b` in place of each ID."""

    template: bytes
    numbers: list[int]  # the writer's own, for what each ID stands for
    size: int


class Writer:
    """Encodes each of the table's locations and functions once, for all that it writes."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._string_numbers = {"": 0}
        self._strings = [b""]
        self._function_numbers: dict[Function, int] = {}
        self._functions: list[_Encoded] = []
        self._lines: dict[int, _Encoded] = {}

    def message(
        self, captures: Sequence[Capture], default: SampleType, comments: Sequence[str] = ()
    ) -> Profile:
        """One profile with every sample type that the captures share, `default` among them.

        Raises `SymbolizeError` for a weight past 64 bits.
        """
        profile = Profile()
        strings = Strings(profile)
        types = [each for each in captures[0].values if all(each in c.values for c in captures)]
        for each in types:
            profile.sample_type.add(type=strings.index(each.name), unit=strings.index(each.unit))
        profile.default_sample_type = strings.index(default.name)
        _write_header(profile, strings, captures, comments)

        used = set[int]()
        for stack in set(chain.from_iterable(each.stacks for each in captures)):
            used.update(self._table.stacks[stack])
        ids = dict(zip(sorted(used), count(1)))  # with no gaps, as Parca refuses them
        for capture in captures:
            self._write_samples(profile, strings, capture, types, ids)
        self._write_locations(profile, strings, ids, {each.program for each in captures})
        self.name_locations(profile, dict(enumerate(ids)))
        return profile

    def name_locations(self, profile: Profile, locations: dict[int, int]) -> None:
        """Gives entries of `profile.location`, by position, the frames of the table's locations.

        Everything else in the message is kept.
        """
        table, known = self._table.locations, self._lines
        named = {position: index for position, index in locations.items() if table[index].lines}
        encoded = [known.get(index) or self._encode_lines(index) for index in named.values()]
        may_have_lines = bool(profile.function)
        numbers = list(chain.from_iterable([each.numbers for each in encoded]))
        ids = self._add_functions(profile, numbers)
        lines = b"".join([each.template for each in encoded]) % tuple(map(ids.__getitem__, numbers))

        has_lines: dict[int, bool] = {}  # by mapping ID
        entries, end = profile.location, 0
        for (position, index), (_, _, size) in zip(named.items(), encoded):
            entry, location = entries[position], table[index]
            if may_have_lines:  # pprof leaves a nameless one at an address that it missed
                entry.ClearField("line")
            entry.MergeFromString(lines[end : end + size])
            end += size
            if location.is_folded:
                entry.is_folded = True
            if not has_lines.get(mapping_id := entry.mapping_id):
                has_lines[mapping_id] = location.lines[-1].line > 0
        for mapping in profile.mapping:
            if mapping.id in has_lines:
                mapping.has_functions = True
            if has_lines.get(mapping.id):
                mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames = True

    def _write_samples(
        self,
        profile: Profile,
        strings: Strings,
        capture: Capture,
        types: list[SampleType],
        ids: dict[int, int],
    ) -> None:
        added: dict[tuple[int, int], tuple[int, ...]] = {}
        rows = zip(*(capture.values[each] for each in types))
        for key, row in zip(zip(capture.stacks, capture.labels), rows):
            earlier = added.get(key)
            added[key] = tuple(map(sum, zip(earlier, row))) if earlier else row
        label_sets, stacks = self._table.label_sets, self._table.stacks
        encoded = {e: _encode_labels(strings, label_sets[e]) for e in dict.fromkeys(capture.labels)}
        try:
            for (stack, labels), row in added.items():
                location_ids = list(map(ids.__getitem__, stacks[stack]))
                sample = profile.sample.add(location_id=location_ids, value=row)
                sample.MergeFromString(encoded[labels])
        except ValueError:
            raise SymbolizeError(
                f"{capture.path} has a weight that does not fit in 64 bits; it is probably "
                "damaged, so choose the other nodes with --node"
            ) from None

    def _write_locations(
        self, profile: Profile, strings: Strings, ids: dict[int, int], programs: set[int]
    ) -> None:
        table = self._table
        used = {table.locations[index].mapping for index in ids} | programs
        # pprof takes the first mapping for the program.
        ordered = sorted(used - {NO_MAPPING}, key=lambda index: (index not in programs, index))
        mapping_ids = {NO_MAPPING: 0, **dict(zip(ordered, count(1)))}
        for index in ordered:
            mapping = table.mappings[index]
            profile.mapping.add(
                id=mapping_ids[index],
                memory_start=mapping.start,
                memory_limit=mapping.limit,
                file_offset=mapping.offset,
                filename=strings.index(mapping.path),
                build_id=strings.index(mapping.build_id),
            )
        for index, key in ids.items():
            _, mapping_index, address, *_ = table.locations[index]
            profile.location.add(id=key, mapping_id=mapping_ids[mapping_index], address=address)

    def _encode_lines(self, location: int) -> _Encoded:
        template, numbers, size = b"", [], 0
        for function, line, column in self._table.locations[location].lines:
            number = self._function_numbers.setdefault(function, len(self._functions))
            if number == len(self._functions):
                self._functions.append(self._encode_function(function))
            record, record_size = _line_record(line, column)
            template += record
            size += record_size
            numbers.append(number)
        encoded = self._lines[location] = _Encoded(template, numbers, size)
        return encoded

    def _encode_function(self, function: Function) -> _Encoded:
        numbers = []
        for string in function[:3]:
            numbers.append(self._string_numbers.setdefault(string, len(self._strings)))
            if numbers[-1] == len(self._strings):
                self._strings.append(encode(string))
        template, size = _function_record(function.start_line)
        return _Encoded(template, numbers, size)

    def _add_functions(self, profile: Profile, numbers: list[int]) -> dict[int, bytes]:
        """The encoded ID of each function's number. The new IDs fill any gaps."""
        taken = {function.id for function in profile.function}
        free = filterfalse(taken.__contains__, count(1))
        ids = dict(zip(dict.fromkeys(numbers), map(_padded, free)))
        functions = list(map(self._functions.__getitem__, ids))
        strings = list(chain.from_iterable([each.numbers for each in functions]))
        new = dict.fromkeys(filter(None, strings))
        indexes = dict(zip(new, map(_padded, count(len(profile.string_table)))))
        indexes[0] = _padded(0)
        profile.string_table.extend(list(map(self._strings.__getitem__, new)))
        columns = [map(indexes.__getitem__, strings[first::3]) for first in range(3)]
        fields = tuple(chain.from_iterable(zip(ids.values(), *columns)))
        profile.MergeFromString(b"".join([each.template for each in functions]) % fields)
        return ids


def _write_header(
    profile: Profile, strings: Strings, captures: Sequence[Capture], comments: Iterable[str]
) -> None:
    period_types = {each.period_type for each in captures}
    if len(period_types) == 1 and (period_type := period_types.pop()):
        profile.period_type.type = strings.index(period_type.name)
        profile.period_type.unit = strings.index(period_type.unit)
        profile.period = _or_zero(max(each.period for each in captures))
    if len({(each.drop_frames, each.keep_frames) for each in captures}) == 1:
        profile.drop_frames = strings.index(captures[0].drop_frames)
        profile.keep_frames = strings.index(captures[0].keep_frames)
    profile.time_nanos = min((each.time_nanos for each in captures if each.time_nanos), default=0)
    profile.duration_nanos = _or_zero(sum(each.duration_nanos for each in captures))
    inherited = (comment for each in captures for comment in each.comments)
    kept = (each for each in inherited if not each.startswith(_MAPPING_COMMENT))
    profile.comment.extend(map(strings.index, dict.fromkeys([*comments, *kept])))


def _encode_labels(strings: Strings, labels: Labels) -> bytes:
    sample = Sample()
    for key, value, unit in labels:
        if isinstance(value, str):
            sample.label.add(key=strings.index(key), str=strings.index(value))
        else:
            sample.label.add(key=strings.index(key), num=value, num_unit=strings.index(unit))
    return sample.SerializeToString()


@cache
def _line_record(line: int, column: int) -> tuple[bytes, int]:
    return _record(_LINE, 1, [line, column])


@cache
def _function_record(start_line: int) -> tuple[bytes, int]:
    return _record(_FUNCTION, 4, [start_line])


def _record(tag: bytes, id_count: int, numbers: list[int]) -> tuple[bytes, int]:
    """The template and size of a message whose fields are that many IDs and then `numbers`."""
    ids = b"".join(bytes([field << 3]) + b"%b" for field in range(1, id_count + 1))
    numbered = enumerate(numbers, id_count + 1)
    rest = b"".join(bytes([field << 3]) + _varint(each) for field, each in numbered if each)
    size = id_count * (1 + _ID_BYTES) + len(rest)
    head = tag + bytes([size])
    return head.replace(b"%", b"%%") + ids + rest.replace(b"%", b"%%"), len(head) + size


def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


@cache
def _padded(value: int) -> bytes:
    """A varint of `_ID_BYTES` bytes."""
    low = [0x80 | value >> shift & 0x7F for shift in range(0, 7 * (_ID_BYTES - 1), 7)]
    return bytes([*low, value >> 7 * (_ID_BYTES - 1)])


def _or_zero(number: int) -> int:
    return number if number in _INT64 else 0
