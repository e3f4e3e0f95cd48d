"""Reads the container: a header, the events, the records, and features such as build IDs.

From a pipe, the header is short and everything else is a record.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from symbolize_app.profile.formats.content import decoder_for
from symbolize_app.profile.formats.perf.events import U64
from symbolize_app.profile.formats.perf.recording import Recording
from symbolize_app.profile.formats.problems import (
    Corrupt,
    DamagedProfile,
    Truncated,
    Unsupported,
    check_size,
)
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream
from symbolize_app.util.streams import ChunkReader

MAGIC = b"PERFILE2"

_START = struct.Struct("<8sQ")
_HEADER = struct.Struct("<5Q16x32s")
_SECTION = struct.Struct("<QQ")
_RECORD = struct.Struct("<IHH")
_BUILD_ID_FEATURE, _COMMAND_FEATURE, _DIRECTORY_FEATURE = 2, 11, 24
_ATTRIBUTE, _TRACING_DATA, _BUILD_ID, _AUXTRACE, _COMPRESSED, _COMPRESSED2 = 64, 66, 67, 71, 81, 83
_FEATURE = 80
# `2>&1` puts perf's messages into its pipe. A record's second byte is zero, unlike a line's.
_MESSAGE = re.compile(rb"[^\0\n]*\n")
_MESSAGE_BYTES = 4096
_SECTION_BYTES = 64 * limits.MIB

_Record = tuple[int, int, bytes]  # its type, its `misc` flags and its body


def read(source: ChunkReader, recording: Recording) -> None:
    magic, header_size = _START.unpack(_exactly(source, _START.size, "its header"))
    if magic != MAGIC:
        raise Unsupported("a big-endian perf.data; fold `perf script` with stackcollapse-perf.pl")
    if header_size == _START.size:
        _read_records(source, None, recording)
        return
    *sizes, bits = _HEADER.unpack(_exactly(source, _HEADER.size, "its header"))
    event_size, events_start, events_size, data_start, data_size = sizes
    features = int.from_bytes(bits, "little")
    if features >> _DIRECTORY_FEATURE & 1:
        raise Unsupported("recorded with --threads; join it with `perf inject -i DIR -o - > FILE`")
    if events_start >= data_start:
        raise Unsupported(
            "its events follow its samples; convert it with `perf inject -i FILE -o - > NEW`"
        )
    front = bytes(source.position) + _section(source, source.position, data_start - source.position)
    _read_events(front, events_start, events_size, event_size, recording)
    if not data_size:
        raise Truncated("perf was stopped before it finished the file")
    _read_records(source, data_start + data_size, recording)
    _read_features(source, features, recording)


def _read_events(
    front: bytes, start: int, size: int, event_size: int, recording: Recording
) -> None:
    if event_size <= _SECTION.size or start + size > len(front):
        raise Corrupt("its header does not lead to its events")
    ids_left = len(front)  # as their sections could all be the same bytes
    for end in range(start + event_size, start + size + 1, event_size):
        ids_start, ids_size = _SECTION.unpack_from(front, end - _SECTION.size)
        if (ids_left := ids_left - ids_size) < 0:
            raise Corrupt("its events have more IDs than it has room for")
        recording.events.add(front[end - event_size : end], front[ids_start : ids_start + ids_size])


def _read_records(source: ChunkReader, end: int | None, recording: Recording) -> None:
    """Reads the records up to `end`. Compressed ones form one zstd stream of more records."""

    def compressed_pieces() -> Iterator[bytes]:
        for kind, misc, body in _records(source, end):
            if kind == _COMPRESSED:
                yield body
            elif kind == _COMPRESSED2:
                yield body[U64.size : U64.size + U64.unpack_from(body)[0]]
            else:
                _take(kind, misc, body, recording)

    outer = ChunkReader(compressed_pieces())
    if outer.peek(1):
        for record in _records(ChunkReader(_inflated(outer)), None):
            _take(*record, recording)
    recording.finish()


def _take(kind: int, misc: int, body: bytes, recording: Recording) -> None:
    if kind == _ATTRIBUTE:
        (size,) = struct.unpack_from("<I", body, 4)
        recording.events.add(body[:size], body[size:])
    elif kind == _BUILD_ID:
        recording.add_build_id(misc, body)
    elif kind == _FEATURE and U64.unpack_from(body)[0] == _COMMAND_FEATURE:
        recording.command = _words(body[U64.size :])
    else:
        recording.add(kind, misc, body)


def _records(source: ChunkReader, end: int | None) -> Iterator[_Record]:
    while source.peek(1) if end is None else source.position < end:
        is_text = end is None and source.peek(2)[1:] != b"\0"
        if is_text and (message := _MESSAGE.match(source.peek(_MESSAGE_BYTES))):
            source.skip(message.end())
            continue
        kind, misc, size = _RECORD.unpack(_exactly(source, _RECORD.size, "a record"))
        if size < _RECORD.size or not kind:
            raise Corrupt(f"no record starts at byte {source.position - _RECORD.size:,}")
        body = _exactly(source, size - _RECORD.size, "a record")
        if kind in (_TRACING_DATA, _AUXTRACE):  # their data follows them, outside their size
            source.skip(struct.unpack_from("<I" if kind == _TRACING_DATA else "<Q", body)[0])
        yield kind, misc, body


def _read_features(source: ChunkReader, features: int, recording: Recording) -> None:
    """Reads the build IDs and the command. Features have sections in the order of their bits."""
    bits = [bit for bit in range(features.bit_length()) if features >> bit & 1]
    table = _exactly(source, len(bits) * _SECTION.size, "its list of features")
    sections = dict(zip(bits, _SECTION.iter_unpack(table)))
    if _BUILD_ID_FEATURE in sections:
        entries = ChunkReader([_section(source, *sections[_BUILD_ID_FEATURE])])
        while entries.peek(1):
            _, misc, size = _RECORD.unpack(entries.read(_RECORD.size))
            recording.add_build_id(misc, entries.read(max(size - _RECORD.size, 0)))
    if _COMMAND_FEATURE in sections:
        with suppress(DamagedProfile):  # only the recording's length is lost
            recording.command = _words(_section(source, *sections[_COMMAND_FEATURE]))


def _words(feature: bytes) -> list[bytes]:
    """Parses a count, and then strings that each follow their padded size."""
    words, position = [], 4
    while position < len(feature) and (size := struct.unpack_from("<I", feature, position)[0]):
        words.append(feature[position + 4 : position + 4 + size].partition(b"\0")[0])
        position += 4 + size
    return words


def _section(source: ChunkReader, start: int, size: int) -> bytes:
    if start < source.position or size < 0:
        raise Corrupt(f"its sections overlap at byte {source.position:,}")
    check_size(size, _SECTION_BYTES, "the size of a section")
    source.skip(start - source.position)
    return _exactly(source, size, "a section")


def _exactly(source: ChunkReader, size: int, what: str) -> bytes:
    data = source.read(size)
    if len(data) < size:
        raise Truncated(f"it ends at byte {source.position:,}, inside {what}")
    return data


def _inflated(source: ChunkReader) -> Iterator[bytes]:
    size = 0
    try:
        while source.peek(1):
            for chunk in decoder_for("zstd").inflate(source, limits.MIB):
                size += len(chunk)
                check_size(size, limits.STREAM_BYTES, "the inflated size")
                yield chunk
    except CutStream:  # perf flushes its stream and never ends it
        return
    except BadStream:
        raise Corrupt("the zstd stream cannot be inflated") from None
