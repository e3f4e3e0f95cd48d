"""Handles protobuf's wire format, where the library is too slow or cannot say what is damaged."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from symbolize_app.profile.profile_pb2 import DESCRIPTOR

VARINT, LENGTH = 0, 2  # wire types, which are the low three bits of a tag
_FIXED_SIZES = {1: 8, 5: 4}
_LONGEST_VARINT = 10


@cache
def view(**kept: str) -> Any:
    """Returns a message class that parses only some fields of a profile, each as one column.

    `view(Profile="location", Location="id").FromString(data).location.id` lists the IDs of all
    locations without a Python loop. That works because protobuf merges the occurrences of a
    singular message, and appends those of a repeated scalar. Zeros are not written, so they are
    not listed. Records of a type that is not named stay encoded.
    """
    file = descriptor_pb2.FileDescriptorProto(name="view", syntax="proto3")
    for message_name, names in kept.items():
        message = file.message_type.add(name=message_name)
        for name in names.split():
            declared = DESCRIPTOR.message_types_by_name[message_name].fields_by_name[name]
            column = message.field.add(name=name, number=declared.number, type=declared.type)
            column.label = column.LABEL_REPEATED
            if declared.message_type and declared.message_type.name in kept:
                column.label, column.type_name = column.LABEL_OPTIONAL, declared.message_type.name
            elif declared.message_type:
                column.type = column.TYPE_BYTES
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Profile"]


def fields(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields the tag of each field of a message, and where its content starts and ends.

    Raises `DecodeError` where no field starts. Raises `EOFError` if the data is cut, after it has
    yielded the field whose content is cut.
    """
    end, size = 0, len(data)
    while end < size:
        tag, start = _read_varint(data, end)
        if tag & 7 == LENGTH:
            length, start = _read_varint(data, start)
        elif tag & 7 == VARINT:
            length = _read_varint(data, start)[1] - start
        else:
            length = _FIXED_SIZES.get(tag & 7, -1)
        if tag < 8 or length < 0:
            raise DecodeError
        end = start + length
        yield tag, start, end
    if end > size:
        raise EOFError


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    if start < len(data) and data[start] < 0x80:  # nearly every tag and size
        return data[start], start + 1
    value = 0
    for count, byte in enumerate(data[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise EOFError if start + _LONGEST_VARINT > len(data) else DecodeError


def record(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return b"%b%c%b" % (tag, size, content) if size < 0x80 else tag + varint(size) + content


def field(tag: bytes, number: int) -> bytes:
    return tag + varint(number) if number else b""


def varint(value: int) -> bytes:
    """Encodes a number. A negative one takes ten bytes, as protobuf's int64 does."""
    if 0 <= value < 0x4000:
        return b"%c" % value if value < 0x80 else b"%c%c" % (value & 0x7F | 0x80, value >> 7)
    value %= 1 << 64
    return b"%c%c" % (value & 0x7F | 0x80, value >> 7 & 0x7F | 0x80) + varint(value >> 14)
