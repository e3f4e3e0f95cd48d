"""Reads pprof's protobuf format, and checks that every ID and string index in it resolves.

The protobuf library parses the file. The walk over the wire format at the end of this module
answers what it cannot: whether a few first bytes are a profile, where damage lies, and where a
large file can be split for counting.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from symbolize_app.profile.formats import columns
from symbolize_app.profile.formats.builder import Reading, check_depth, line_counts
from symbolize_app.profile.formats.problems import (
    Corrupt,
    DamagedProfile,
    Truncated,
    check_count,
    check_size,
)
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import Profile
from symbolize_app.util import limits

_RECORDS = Profile.DESCRIPTOR.fields_by_number
_STRING_TABLE = Profile.STRING_TABLE_FIELD_NUMBER
_NOT_TEXT = re.compile(rb"[\0-\x08\x10]")  # the empty string, or a message's first two tags
_RECORDS_TO_JUDGE = 32
_TOO_SMALL_FOR_LIMITS = 2 * limits.PROFILE_RECORDS  # a record takes at least two bytes


def recognizes(head: bytes) -> bool:
    """Tells whether the first records have pprof's shape, since protobuf has no signature."""
    if not _NOT_TEXT.search(head):
        return False
    evidence, has_strings = 0, False
    try:
        for field in islice(_fields(head), _RECORDS_TO_JUDGE):
            content = head[field.start : field.end]
            is_first_string = field.number == _STRING_TABLE and not has_strings
            if not _fits(field, content, Profile.DESCRIPTOR) or (is_first_string and content):
                return False
            has_strings = has_strings or is_first_string
            if is_first_string or (_RECORDS[field.number].message_type and len(content) > 1):
                evidence += 1
            if evidence > 1:  # whatever is wrong from here on is damage
                return True
    except _BadField as error:
        return error.cut and evidence > 0
    return evidence > 0


def _fits(field: _Field, content: bytes, message: Any) -> bool:
    """Tells whether the descriptor `message` declares such a field. Its content may be cut."""
    declared = message.fields_by_number.get(field.number)
    if declared is None:
        return False
    if declared.message_type is None:
        if field.wire_type == _LENGTH:
            return bool(declared.is_repeated)
        return field.wire_type == _VARINT and declared.type != declared.TYPE_BYTES
    try:
        return field.wire_type == _LENGTH and all(
            _fits(inner, content[inner.start : inner.end], declared.message_type)
            for inner in islice(_fields(content), _RECORDS_TO_JUDGE)
        )
    except _BadField as error:
        return error.cut and len(content) < field.end - field.start


def read(data: bytes) -> Reading:
    try:
        if len(data) > _TOO_SMALL_FOR_LIMITS:
            _check_counts(data)
        profile = Profile.FromString(data)
    except (DecodeError, _BadField):
        raise _damage(data) from None
    message = validate(profile)
    return Reading(profile, "pprof", kind_of(profile), message=message)


def header(data: bytes) -> Profile:
    return columns.header(data)


def _check_counts(data: bytes) -> None:
    """Counts a piece at a time, since parsing the whole could take 40 times its size."""
    frames = parts = 0
    for piece in _pieces(data):
        held = columns.parts(piece)
        frames += len(held.sample.location_id)
        parts += sum(
            map(len, (held.sample.value, held.sample.label, held.location.line, held.comment))
        )
        check_count(frames, limits.PROFILE_FRAMES, "frames")
        check_count(parts, limits.PROFILE_PARTS, "labels, values and lines")


def _pieces(data: bytes) -> Iterator[bytes]:
    start = 0
    for count, field in enumerate(_fields(data), 1):
        if count > limits.PROFILE_RECORDS:
            check_count(count, limits.PROFILE_RECORDS, "records")
        if field.end - start > limits.MIB and field.end <= len(data):
            check_size(field.end - field.start, limits.RECORD_BYTES, f"the size of {_name(field)}")
            yield data[start : field.end]
            start = field.end
    yield data[start:]


def _damage(data: bytes) -> DamagedProfile:
    """Finds the first record that does not parse."""
    start = 0
    try:
        for field in _fields(data):
            if field.end > len(data):
                return Truncated(f"it ends at byte {len(data):,}, inside {_name(field)}")
            if not _parses(data[start : field.end]):
                return Corrupt(f"{_name(field)} at byte {start:,} cannot be read")
            start = field.end
    except _BadField as error:
        if error.cut:
            return Truncated(f"it ends at byte {len(data):,}, inside a record")
    return Corrupt(f"no record starts at byte {start:,}")


def _parses(record: bytes) -> bool:
    with suppress(DecodeError):
        Profile.FromString(record)
        return True
    return False


def _name(field: _Field) -> str:
    declared = _RECORDS.get(field.number)
    return f"a {declared.name.replace('_', ' ')} record" if declared else "a record"


def validate(profile: Profile) -> bytes:
    """Checks that everything resolves, so that no later step has to. Returns it serialized.

    It drops the fields that pprof does not define. Raises `DamagedProfile` or `OverLimit`.
    """
    profile.DiscardUnknownFields()
    data = profile.SerializeToString()  # unlike the input, holds no scalar twice
    used = columns.references(data)
    _check_strings(profile, used)
    locations = _ids("location", used.location.id, len(profile.location))
    functions = _ids("function", used.function.id, len(profile.function))
    mappings = _ids("mapping", used.mapping.id, len(profile.mapping))
    _check_samples(profile, locations)
    _check_references("a location", "function", used.location.line.function_id[:], functions)
    has_lines = used.location.HasField("line")
    lines = line_counts(profile) if has_lines else []
    if len(used.location.line.function_id) != sum(lines):
        raise Corrupt("a location has a line without a function")
    if not mappings.issuperset(used.location.mapping_id[:]):
        _detach_from_missing_mappings(profile, mappings)
        data = profile.SerializeToString()
    check_depth(profile, lines)
    return data


def _check_strings(profile: Profile, used: Any) -> None:
    count = len(profile.string_table)
    if not count:
        raise Truncated("it ends before its string table")
    if profile.string_table[0]:
        raise Corrupt("its string table does not start with the empty string")
    indexes = {profile.drop_frames, profile.keep_frames, profile.default_sample_type}
    indexes.add(profile.doc_url)
    for value_type in (*profile.sample_type, profile.period_type):
        indexes.update((value_type.type, value_type.unit))
    label, mapping, function = used.sample.label, used.mapping, used.function
    for column in (
        *(profile.comment, label.key, label.str, label.num_unit),
        *(mapping.filename, mapping.build_id),
        *(function.name, function.system_name, function.filename),
    ):
        numbers = column[:]
        indexes.update((min(numbers), max(numbers)) if numbers else ())
    if min(indexes) < 0:
        raise Corrupt(f"it refers to string {min(indexes):,}")
    if max(indexes) >= count:
        raise Truncated(
            f"it refers to string {max(indexes):,}, but its table ends at {count - 1:,}"
        )


def _ids(what: str, column: Sequence[int], count: int) -> set[int]:
    if len(column) != count:
        raise Corrupt(f"a {what} has no ID")
    ids = set(column[:])
    if len(ids) != count:
        raise Corrupt(f"two {what}s have one ID, as when profiles are joined with `cat`")
    return ids


def _check_references(holder: str, what: str, column: Sequence[int], ids: set[int]) -> None:
    if not ids.issuperset(column):
        missing = min(set(column) - ids)
        raise Corrupt(f"{holder} refers to {what} {missing}, which is not in the file")


def _detach_from_missing_mappings(profile: Profile, mappings: set[int]) -> None:
    """Clears a named location's reference to a missing mapping, which pprof tolerates too.

    For a location without a name that is damage, since its binary is then unknown.
    """
    for location in profile.location:
        if location.mapping_id and location.mapping_id not in mappings:
            if not location.line:
                _check_references("a location", "mapping", [location.mapping_id], mappings)
            location.mapping_id = 0


def _check_samples(profile: Profile, locations: set[int]) -> None:
    """Checks a sample at a time, since one column of all frames would double the memory."""
    types = len(profile.sample_type)
    for sample in profile.sample:
        if not locations.issuperset(sample.location_id[:]):
            _check_references("a sample", "location", sample.location_id, locations)
        if (width := len(sample.value)) != types:
            raise Corrupt(f"a sample has {width} values, but the profile's types call for {types}")


_VARINT, _LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_LONGEST_VARINT = 10


class _Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # of its content
    end: int  # past the data, where that is cut


class _BadField(Exception):
    """No field can be read at `position`."""

    def __init__(self, position: int, cut: bool) -> None:
        super().__init__(position, cut)
        self.position = position
        self.cut = cut


def _fields(data: bytes) -> Iterator[_Field]:
    """Yields the fields of one message. A cut one is yielded before `_BadField` is raised."""
    position = 0
    while position < len(data):
        tag, start = _varint(data, position)
        wire_type = tag & 7
        if wire_type == _LENGTH:
            size, start = _varint(data, start)
            end = start + size
        elif wire_type == _VARINT:
            end = _varint(data, start)[1]
        elif wire_type in _FIXED_SIZES:
            end = start + _FIXED_SIZES[wire_type]
        else:
            raise _BadField(position, cut=False)
        if tag < 8:
            raise _BadField(position, cut=False)
        yield _Field(tag >> 3, wire_type, start, end)
        if end > len(data):
            raise _BadField(position, cut=True)
        position = end


def _varint(data: bytes, start: int) -> tuple[int, int]:
    if start < len(data) and data[start] < 0x80:  # nearly every tag and size
        return data[start], start + 1
    value = 0
    for count, byte in enumerate(data[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise _BadField(start, cut=start + _LONGEST_VARINT > len(data))
