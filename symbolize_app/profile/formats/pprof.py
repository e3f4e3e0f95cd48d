"""Reads pprof's protobuf format, and checks that every ID and string index in it resolves."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError

from symbolize_app.profile import wire
from symbolize_app.profile.formats.builder import Reading, check_depth
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.goroutines import grouped
from symbolize_app.profile.formats.problems import Corrupt, Truncated
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import Profile
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_size

_RECORDS = Profile.DESCRIPTOR.fields_by_number
_NOT_TEXT = re.compile(rb"[\0-\x08\x10]")  # the empty string, or a message's first two tags
_RECORDS_TO_JUDGE = 32
_TOO_SMALL_FOR_LIMITS = 2 * limits.PROFILE_RECORDS  # a record takes at least two bytes


def recognizes(head: bytes) -> bool:
    """Tells whether the first records have pprof's shape, since protobuf has no signature."""
    if not _NOT_TEXT.search(head):
        return False
    evidence, has_strings = 0, False
    try:
        for tag, start, end in islice(wire.fields(head), _RECORDS_TO_JUDGE):
            content = head[start:end]
            is_first_string = tag >> 3 == Profile.STRING_TABLE_FIELD_NUMBER and not has_strings
            if not _fits(Profile.DESCRIPTOR, tag, content, end - start):
                return False
            if is_first_string and content:
                return False
            has_strings = has_strings or is_first_string
            if is_first_string or (_RECORDS[tag >> 3].message_type and len(content) > 1):
                evidence += 1
            if evidence > 1:  # whatever is wrong from here on is damage
                return True
    except (EOFError, DecodeError) as error:
        return isinstance(error, EOFError) and evidence > 0
    return evidence > 0


def _fits(message: Any, tag: int, content: bytes, size: int) -> bool:
    """Tells whether a message type declares such a field. `content` may be cut short of `size`."""
    declared = message.fields_by_number.get(tag >> 3)
    if declared is None:
        return False
    if declared.message_type is None:
        if tag & 7 == wire.LENGTH:
            return bool(declared.is_repeated)
        return tag & 7 == wire.VARINT and declared.type != declared.TYPE_BYTES
    try:
        return tag & 7 == wire.LENGTH and all(
            _fits(declared.message_type, inner, content[start:end], end - start)
            for inner, start, end in islice(wire.fields(content), _RECORDS_TO_JUDGE)
        )
    except (EOFError, DecodeError) as error:
        return isinstance(error, EOFError) and len(content) < size


def header(data: bytes) -> Profile:
    """Parses only a file's sample types, period type and strings. Raises `DecodeError`."""
    held = wire.view(Profile="sample_type period_type string_table").FromString(data)
    held.DiscardUnknownFields()
    return Profile.FromString(held.SerializeToString())


def read(content: Content) -> Reading:
    data = content.whole()
    try:
        if len(data) > _TOO_SMALL_FOR_LIMITS:
            _check_counts(data)
        profile = Profile.FromString(data)
    except (EOFError, DecodeError):
        raise _damage(data) from None
    message = validate(profile)
    return grouped(Reading(profile, "pprof", kind_of(profile), message=message))


def _check_counts(data: bytes) -> None:
    """Refuses too many frames or labels before parsing, which could take 40 times the memory."""
    view = wire.view(
        Profile="sample location comment", Sample="location_id value label", Location="line"
    )
    frames = parts = 0
    for held in map(view.FromString, _pieces(data)):
        frames += len(held.sample.location_id)
        parts += len(held.sample.value) + len(held.sample.label)
        parts += len(held.location.line) + len(held.comment)
        check_count(frames, limits.PROFILE_FRAMES, "frames")
        check_count(parts, limits.PROFILE_PARTS, "labels, values and lines")


def _pieces(data: bytes) -> Iterator[bytes]:
    first = 0
    for count, (tag, start, end) in enumerate(wire.fields(data), 1):
        if count > limits.PROFILE_RECORDS:
            check_count(count, limits.PROFILE_RECORDS, "records")
        if end - first > limits.MIB and end <= len(data):
            check_size(end - start, limits.RECORD_BYTES, f"the size of {_name(tag)}")
            yield data[first:end]
            first = end
    yield data[first:]


def _damage(data: bytes) -> Truncated | Corrupt:
    """Returns the error for the first record that does not parse."""
    start, name = 0, ""  # of the record that is being parsed
    try:
        for tag, _, end in wire.fields(data):
            name = _name(tag)
            if end <= len(data):
                Profile.FromString(data[start:end])
                start, name = end, ""
    except EOFError:
        return Truncated(f"it ends at byte {len(data):,}, inside {name or 'a record'}")
    except DecodeError:
        if name:
            return Corrupt(f"{name} at byte {start:,} cannot be read")
    return Corrupt(f"no record starts at byte {start:,}")


def _name(tag: int) -> str:
    declared = _RECORDS.get(tag >> 3)
    return f"a {declared.name.replace('_', ' ')} record" if declared else "a record"


def validate(profile: Profile) -> bytes:
    """Checks every ID and string index, so that no later step has to. Returns the serialized form.

    It drops the fields that pprof does not define. Raises `DamagedProfile` or `OverLimit`.
    """
    profile.DiscardUnknownFields()
    data = profile.SerializeToString()  # unlike the input, holds no scalar twice
    used = wire.view(
        Profile="sample mapping location function",
        Sample="label",
        Label="key str num_unit",
        Mapping="id filename build_id",
        Location="id mapping_id line",
        Line="function_id",
        Function="id name system_name filename",
    ).FromString(data)
    _check_strings(profile, used)
    locations = _ids("location", used.location.id, len(profile.location))
    functions = _ids("function", used.function.id, len(profile.function))
    mappings = _ids("mapping", used.mapping.id, len(profile.mapping))
    depths = _check_samples(profile, locations)
    _check_references("a location", "function", used.location.line.function_id[:], functions)
    lines = [len(at.line) for at in profile.location] if used.location.HasField("line") else []
    if len(used.location.line.function_id) != sum(lines):
        raise Corrupt("a location has a line without a function")
    check_depth(profile, depths, max([1, *lines]))
    if mappings.issuperset(used.location.mapping_id[:]):
        return data
    # Like pprof, we tolerate a missing mapping, but only where the location has a name already.
    for location in profile.location:
        if location.mapping_id and location.mapping_id not in mappings:
            if not location.line:
                _check_references("a location", "mapping", [location.mapping_id], mappings)
            location.mapping_id = 0
    return profile.SerializeToString()


def _check_strings(profile: Profile, used: Any) -> None:
    last = len(profile.string_table) - 1
    if last < 0:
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
    if max(indexes) > last:
        raise Truncated(f"it refers to string {max(indexes):,}, but its table ends at {last:,}")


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


def _check_samples(profile: Profile, locations: set[int]) -> list[int]:
    """Checks each sample's location IDs and number of values, and returns the stacks' depths."""
    types, depths = len(profile.sample_type), []
    for sample in profile.sample:
        stack = sample.location_id[:]
        _check_references("a sample", "location", stack, locations)
        if (width := len(sample.value)) != types:
            raise Corrupt(f"a sample has {width} values, but the profile's types call for {types}")
        depths.append(len(stack))
    return depths
