"""Finds the fields of perf's records, whose layout depends on the event. See perf_event.h."""

from __future__ import annotations

import struct
from typing import NamedTuple

from symbolize_app.profile.formats.problems import Corrupt, check_count
from symbolize_app.util import limits

U64 = struct.Struct("<Q")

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

_ATTRIBUTE = struct.Struct("<IIQQQQQ")
_HARDWARE, _SOFTWARE = 0, 1
CPU_TIME = ("cpu", "nanoseconds")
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
    """One `perf_event_attr`. Its methods raise `struct.error` for a record that is too short."""

    def __init__(self, attribute: bytes) -> None:
        source, _, config, rate, fields, self._read_format, flags = _ATTRIBUTE.unpack_from(
            attribute
        )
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

        self._fields = fields
        present = [field for field in _SAMPLE_FIELDS if fields & field]
        self._fixed = struct.Struct(f"<{len(present)}Q")
        self._slots = [
            present.index(f) if f in present else -1 for f in (_TIME, _TID, _IP, _PERIOD)
        ]
        trailer = [field for field in _TRAILER_FIELDS if fields & field and flags & _SAMPLE_ID_ALL]
        self._time_from_end = 8 * (len(trailer) - trailer.index(_TIME)) if _TIME in trailer else 0
        id_field = _IDENTIFIER if fields & _IDENTIFIER else _ID
        self.id_offset = 8 * present.index(id_field) if id_field in present else None
        self.id_from_end = (
            8 * (len(trailer) - trailer.index(id_field)) if id_field in trailer else 0
        )

    def time_of(self, body: bytes) -> int:
        """Returns the time of a record other than a sample, or 0 if it has none."""
        return _from_end(body, self._time_from_end) if self._time_from_end else 0

    def sample(self, body: bytes) -> tuple[int, PerfSample]:
        """Parses a sample, and returns its time with it."""
        values = (*self._fixed.unpack_from(body), 0)  # a missing field's slot is -1
        time, ids, address, period = [values[slot] for slot in self._slots]
        chain = b""
        if self._fields & _CALLCHAIN:
            start = self._fixed.size + 8
            if self._fields & _READ:
                start += self._size_of_counts(body)
            if start > len(body) or (end := start + 8 * U64.unpack_from(body, start - 8)[0]) > len(
                body
            ):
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
        if first.id_offset is None or len(self.all) == 1:
            return first
        event = self._by_id.get(U64.unpack_from(body, first.id_offset)[0])
        if not event:
            raise Corrupt("a sample is of an event that the file does not describe")
        return event

    def time_of(self, body: bytes) -> int:
        """Returns the time of a record other than a sample. Those that perf made up have 0."""
        if not self.all:
            return 0
        event = self.all[0]
        if event.id_from_end and len(self.all) > 1:
            event = self._by_id.get(_from_end(body, event.id_from_end), event)
        return event.time_of(body)


def _from_end(body: bytes, distance: int) -> int:
    return int(U64.unpack_from(body, -distance)[0])
