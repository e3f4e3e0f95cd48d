"""The outline of a pprof file's bytes, for what a protobuf parser cannot tell: whether a first
few bytes are a profile, where damage lies, and where a large file can be split."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

VARINT, LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_LONGEST_VARINT = 10


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # of its content
    end: int  # past the data, where that is cut


class BadField(Exception):
    """No field can be read at `position`."""

    def __init__(self, position: int, cut: bool) -> None:
        super().__init__(position, cut)
        self.position = position
        self.cut = cut


def fields(data: bytes) -> Iterator[Field]:
    """The fields of one message, in order. A cut one is yielded before `BadField` is raised."""
    position = 0
    while position < len(data):
        tag, start = _varint(data, position)
        wire_type = tag & 7
        if wire_type == LENGTH:
            size, start = _varint(data, start)
            end = start + size
        elif wire_type == VARINT:
            end = _varint(data, start)[1]
        elif wire_type in _FIXED_SIZES:
            end = start + _FIXED_SIZES[wire_type]
        else:
            raise BadField(position, cut=False)
        if tag < 8:
            raise BadField(position, cut=False)
        yield Field(tag >> 3, wire_type, start, end)
        if end > len(data):
            raise BadField(position, cut=True)
        position = end


def _varint(data: bytes, start: int) -> tuple[int, int]:
    if start < len(data) and data[start] < 0x80:  # nearly every tag and size
        return data[start], start + 1
    value = 0
    for count, byte in enumerate(data[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise BadField(start, cut=start + _LONGEST_VARINT > len(data))
