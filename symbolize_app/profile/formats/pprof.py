"""pprof's protobuf format, already inflated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError

from symbolize_app.profile.formats import columns, wire
from symbolize_app.profile.formats.reading import (
    Corrupt,
    DamagedProfile,
    Reading,
    Truncated,
    check_count,
    check_size,
)
from symbolize_app.profile.formats.validate import validate
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import Profile
from symbolize_app.util import limits

_RECORDS = Profile.DESCRIPTOR.fields_by_number
_STRING_TABLE = Profile.STRING_TABLE_FIELD_NUMBER
_NOT_TEXT = re.compile(rb"[\0-\x08\x10]")  # the empty string, or a message's first two tags
_RECORDS_TO_JUDGE = 32
_TOO_SMALL_FOR_LIMITS = 2 * limits.PROFILE_RECORDS  # a record takes at least two bytes


def recognizes(head: bytes) -> bool:
    """Protobuf has no signature and much parses by luck, so this asks for records of our shape."""
    if not _NOT_TEXT.search(head):
        return False
    evidence, has_strings = 0, False
    try:
        for field in islice(wire.fields(head), _RECORDS_TO_JUDGE):
            content = head[field.start : field.end]
            is_first_string = field.number == _STRING_TABLE and not has_strings
            if not _fits(field, content, Profile.DESCRIPTOR) or (is_first_string and content):
                return False
            has_strings = has_strings or is_first_string
            if is_first_string or (_RECORDS[field.number].message_type and len(content) > 1):
                evidence += 1
            if evidence > 1:  # whatever is wrong from here on is damage
                return True
    except wire.BadField as error:
        return error.cut and evidence > 0
    return evidence > 0


def _fits(field: wire.Field, content: bytes, message: Any) -> bool:
    """Whether the descriptor `message` has such a field. Its content may be cut."""
    declared = message.fields_by_number.get(field.number)
    if declared is None:
        return False
    if declared.message_type is None:
        if field.wire_type == wire.LENGTH:
            return bool(declared.is_repeated)
        return field.wire_type == wire.VARINT and declared.type != declared.TYPE_BYTES
    try:
        return field.wire_type == wire.LENGTH and all(
            _fits(inner, content[inner.start : inner.end], declared.message_type)
            for inner in islice(wire.fields(content), _RECORDS_TO_JUDGE)
        )
    except wire.BadField as error:
        return error.cut and len(content) < field.end - field.start


def read(data: bytes) -> Reading:
    try:
        if len(data) > _TOO_SMALL_FOR_LIMITS:
            _check_counts(data)
        profile = Profile.FromString(data)
    except (DecodeError, wire.BadField):
        raise _damage(data) from None
    validate(profile)
    return Reading(profile, "pprof", kind_of(profile))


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
    for count, field in enumerate(wire.fields(data), 1):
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
        for field in wire.fields(data):
            if field.end > len(data):
                return Truncated(f"it ends at byte {len(data):,}, inside {_name(field)}")
            if not _parses(data[start : field.end]):
                return Corrupt(f"{_name(field)} at byte {start:,} cannot be read")
            start = field.end
    except wire.BadField as error:
        if error.cut:
            return Truncated(f"it ends at byte {len(data):,}, inside a record")
    return Corrupt(f"no record starts at byte {start:,}")


def _parses(record: bytes) -> bool:
    with suppress(DecodeError):
        Profile.FromString(record)
        return True
    return False


def _name(field: wire.Field) -> str:
    declared = _RECORDS.get(field.number)
    return f"a {declared.name.replace('_', ' ')} record" if declared else "a record"
