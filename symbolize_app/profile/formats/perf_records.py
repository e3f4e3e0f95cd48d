"""Takes the records out of Linux's perf.data, and finds their fields.

A file has a header, the events, the records, and then features such as build IDs. From a pipe, the
header is short and everything else is a record. The formats are described in Linux's
tools/perf/Documentation/perf.data-file-format.txt and in perf_event.h. Any function here raises
`struct.error` for a record that is too short.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from symbolize_app.profile.formats.content import decoder_for
from symbolize_app.profile.formats.problems import Corrupt, DamagedProfile, Truncated, Unsupported
from symbolize_app.profile.table import CPU_TIME
from symbolize_app.util import limits
from symbolize_app.util.inflate import BadStream, CutStream
from symbolize_app.util.limits import check_count, check_size
from symbolize_app.util.streams import ChunkReader

MAGIC = b"PERFILE2"
U64 = struct.Struct("<Q")
ATTRIBUTE, BUILD_ID, FEATURE = 64, 67, 80  # types of record
COMMAND = 11  # the feature that holds perf's command line

_TRACING_DATA, _AUXTRACE, _COMPRESSED, _COMPRESSED2 = 66, 71, 81, 83
_BUILD_ID_FEATURE, _DIRECTORY_FEATURE = 2, 24
_START = struct.Struct("<8sQ")
_HEADER = struct.Struct("<5Q16x32s")
_SECTION = struct.Struct("<QQ")
_RECORD = struct.Struct("<IHH")
# `2>&1` puts perf's messages into its pipe. A record's second byte is zero, unlike a line's.
_MESSAGE = re.compile(rb"[^\0\n]*\n")
_MESSAGE_BYTES = 4096
_SECTION_BYTES = 64 * limits.MIB

Take = Callable[[int, int, bytes], None]  # is given a record's type, `misc` flags and body


def read(source: ChunkReader, events: Events, take: Take) -> None:
    """Calls `take` for each record. Build IDs and the command line are passed as records too."""
    magic, header_size = _START.unpack(_exactly(source, _START.size, "its header"))
    if magic != MAGIC:
        raise Unsupported("a big-endian perf.data; fold `perf script` with stackcollapse-perf.pl")
    if header_size == _START.size:
        _read_records(source, None, take)
        return
    *sizes, features = _HEADER.unpack(_exactly(source, _HEADER.size, "its header"))
    event_size, events_start, events_size, data_start, data_size = sizes
    bits = [bit for bit in range(8 * len(features)) if features[bit // 8] >> bit % 8 & 1]
    if _DIRECTORY_FEATURE in bits:
        raise Unsupported("recorded with --threads; join it with `perf inject -i DIR -o - > FILE`")
    if events_start >= data_start:
        remedy = "convert it with `perf inject -i FILE -o - > NEW`"
        raise Unsupported(f"its events follow its samples; {remedy}")
    front = bytes(source.position) + _section(source, source.position, data_start - source.position)
    _read_events(front, events_start, events_size, event_size, events)
    if not data_size:
        raise Truncated("perf was stopped before it finished the file")
    _read_records(source, data_start + data_size, take)
    _read_features(source, bits, take)


def _read_events(front: bytes, start: int, size: int, event_size: int, events: Events) -> None:
    if event_size <= _SECTION.size or start + size > len(front):
        raise Corrupt("its header does not lead to its events")
    ids_left = len(front)  # as their sections could all be the same bytes
    for end in range(start + event_size, start + size + 1, event_size):
        ids_start, ids_size = _SECTION.unpack_from(front, end - _SECTION.size)
        if (ids_left := ids_left - ids_size) < 0:
            raise Corrupt("its events have more IDs than it has room for")
        events.add(front[end - event_size : end], front[ids_start : ids_start + ids_size])


def _read_records(source: ChunkReader, end: int | None, take: Take) -> None:
    """Reads the records up to `end`. Compressed ones form one zstd stream of more records."""

    def compressed_pieces() -> Iterator[bytes]:
        for kind, misc, body in _records(source, end):
            if kind == _COMPRESSED:
                yield body
            elif kind == _COMPRESSED2:
                yield body[U64.size : U64.size + U64.unpack_from(body)[0]]
            else:
                take(kind, misc, body)

    chunks = _inflated(ChunkReader(compressed_pieces()))
    inner = ChunkReader(limits.bounded(chunks, limits.STREAM_BYTES, "the inflated size"))
    for record in _records(inner, None):
        take(*record)


def _records(source: ChunkReader, end: int | None) -> Iterator[tuple[int, int, bytes]]:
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


def _read_features(source: ChunkReader, bits: list[int], take: Take) -> None:
    """Reads the build IDs and the command. Features have sections in the order of their bits."""
    table = _exactly(source, len(bits) * _SECTION.size, "its list of features")
    sections = dict(zip(bits, _SECTION.iter_unpack(table)))
    if _BUILD_ID_FEATURE in sections:
        entries = ChunkReader([_section(source, *sections[_BUILD_ID_FEATURE])])
        while entries.peek(1):
            _, misc, size = _RECORD.unpack(entries.read(_RECORD.size))
            take(BUILD_ID, misc, entries.read(max(size - _RECORD.size, 0)))
    if COMMAND in sections:
        with suppress(DamagedProfile):  # only the recording's length is lost
            command = _section(source, *sections[COMMAND])
            take(FEATURE, 0, U64.pack(COMMAND) + command)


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
    try:
        while source.peek(1):
            yield from decoder_for("zstd").inflate(source, limits.MIB)
    except CutStream:  # perf flushes its stream and never ends it
        return
    except BadStream:
        raise Corrupt("the zstd stream cannot be inflated") from None


# Bits of `sample_type`.
_IP, _TID, _TIME, _ADDR, _READ, _CALLCHAIN, _ID, _CPU, _PERIOD, _STREAM_ID = (
    1 << bit for bit in range(10)
)
_BRANCH_STACK, _STACK_USER, _IDENTIFIER = 1 << 11, 1 << 13, 1 << 16
_SAMPLE_FIELDS = (_IDENTIFIER, _IP, _TID, _TIME, _ADDR, _ID, _STREAM_ID, _CPU, _PERIOD)
_TRAILER_FIELDS = (_TID, _TIME, _ID, _STREAM_ID, _CPU, _IDENTIFIER)  # of every other record
# Bits of `read_format`.
_READ_TIMES, _READ_GROUP, _READ_PER_VALUE = 0b00011, 0b01000, 0b10100
# Bits of the attribute's flags.
_FREQUENCY, _ENABLE_ON_EXEC, _SAMPLE_ID_ALL, _NO_USER_CALLCHAIN = 1 << 10, 1 << 12, 1 << 18, 1 << 22

_HARDWARE, _SOFTWARE = 0, 1
_VALUE_TYPES = {
    (_HARDWARE, 0): ("cycles", "count"),
    (_HARDWARE, 1): ("instructions", "count"),
    (_HARDWARE, 3): ("cache-misses", "count"),
    (_HARDWARE, 5): ("branch-misses", "count"),
    (_SOFTWARE, 0): CPU_TIME,  # cpu-clock
    (_SOFTWARE, 1): CPU_TIME,  # task-clock
    (_SOFTWARE, 2): ("page-faults", "count"),
    (_SOFTWARE, 3): ("context-switches", "count"),
}


class PerfSample(NamedTuple):
    counter: tuple[int, int]
    pid: int
    tid: int
    period: int
    address: int
    chain: bytes  # 64-bit addresses and context markers, leaf first


class Event:
    """Parses a `perf_event_attr`, which says what is counted and which fields records have."""

    def __init__(self, attribute: bytes) -> None:
        source, config, rate, fields, read_format, flags = struct.unpack_from("<I4x5Q", attribute)
        # On a hybrid processor the upper half says which kind of core, and each has its own event.
        self.counter = (source, config & 0xFFFF_FFFF if source == _HARDWARE else config)
        self.value_type = _VALUE_TYPES.get(self.counter, (f"event-{source}-{config:#x}", "count"))
        self.period = rate
        if flags & _FREQUENCY:
            self.period = 10**9 // rate if rate and self.value_type == CPU_TIME else 1
        self.starts_with_program = bool(flags & _ENABLE_ON_EXEC)  # perf started the program
        self.unwinder = None  # the --call-graph that perf applies only when it reports
        if flags & _NO_USER_CALLCHAIN and fields & (_STACK_USER | _BRANCH_STACK):
            self.unwinder = "dwarf" if fields & _STACK_USER else "lbr"

        self._fields, self._read_format = fields, read_format
        present = [field for field in _SAMPLE_FIELDS if fields & field]
        self._fixed = struct.Struct(f"<{len(present)}Q")
        slots = {field: slot for slot, field in enumerate(present)}
        self._slots = [slots.get(field, -1) for field in (_TIME, _TID, _IP, _PERIOD)]
        trailer = [field for field in _TRAILER_FIELDS if fields & field and flags & _SAMPLE_ID_ALL]
        from_end = {field: 8 * (len(trailer) - slot) for slot, field in enumerate(trailer)}
        id_field = _IDENTIFIER if fields & _IDENTIFIER else _ID
        self.id_slot = slots.get(id_field)
        self.id_from_end, self.time_from_end = from_end.get(id_field), from_end.get(_TIME)

    def sample(self, body: bytes) -> tuple[int, PerfSample]:
        """Parses a sample, and returns its time with it."""
        values = (*self._fixed.unpack_from(body), 0)  # a missing field's slot is -1
        time, ids, address, period = [values[slot] for slot in self._slots]
        chain = b""
        if self._fields & _CALLCHAIN:
            start = self._fixed.size + 8
            if self._fields & _READ:
                start += self._size_of_counts(body)
            end = start + 8 * U64.unpack(body[start - 8 : start])[0]
            if end > len(body):
                raise struct.error
            chain = body[start:end]
        period = period if self._fields & _PERIOD else self.period
        return time, PerfSample(self.counter, ids & 0xFFFF_FFFF, ids >> 32, period, address, chain)

    def _size_of_counts(self, body: bytes) -> int:
        times = bin(self._read_format & _READ_TIMES).count("1")
        per_value = 1 + bin(self._read_format & _READ_PER_VALUE).count("1")
        if self._read_format & _READ_GROUP:
            return int(8 * (1 + times + per_value * U64.unpack_from(body, self._fixed.size)[0]))
        return 8 * (times + per_value)


class Events:
    """Holds a recording's events, and tells which of them wrote a record."""

    def __init__(self) -> None:
        self.all: list[Event] = []
        self._by_id: dict[int, Event] = {}

    def add(self, attribute: bytes, ids: bytes) -> None:
        event = Event(attribute)
        self.all.append(event)
        check_count(len(self.all), limits.PERF_EVENTS, "events")
        self._by_id.update((number, event) for (number,) in U64.iter_unpack(ids))
        check_count(len(self._by_id), limits.PROFILE_RECORDS, "records")

    def of_sample(self, body: bytes) -> Event:
        """Returns a sample's event. perf puts the ID in the same place for all events."""
        if not self.all:
            raise Corrupt("a sample comes before any event is described")
        first = self.all[0]
        if first.id_slot is None or len(self.all) == 1:
            return first
        if event := self._by_id.get(U64.unpack_from(body, 8 * first.id_slot)[0]):
            return event
        raise Corrupt("a sample is of an event that the file does not describe")

    def time_of(self, body: bytes) -> int:
        """Returns the time of a record other than a sample, or 0 if the record carries none."""
        if not self.all:
            return 0
        event = self.all[0]
        if event.id_from_end and len(self.all) > 1:
            event = self._by_id.get(U64.unpack_from(body, -event.id_from_end)[0], event)
        return U64.unpack_from(body, -event.time_from_end)[0] if event.time_from_end else 0
