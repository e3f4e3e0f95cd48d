"""Reads Linux's perf.data in one pass: it replays the records by time, and adds up the samples.

One address means another function in each process, so the replay follows each one's memory map.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats import perf_records
from symbolize_app.profile.formats.builder import Builder, Reading, int64
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.perf_records import U64, Events, PerfSample
from symbolize_app.profile.formats.problems import Corrupt, FormatProblem
from symbolize_app.profile.table import Label, Mapping
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count
from symbolize_app.util.problems import Problem
from symbolize_app.util.streams import ChunkReader
from symbolize_app.util.utf8 import decode


def recognizes(head: bytes) -> bool:
    return head.startswith((perf_records.MAGIC, perf_records.MAGIC[::-1]))


def read(content: Content) -> Reading:
    source, recording = ChunkReader(content.chunks(limits.STREAM_BYTES)), _Recording()
    try:
        perf_records.read(source, recording.events, recording.add)
        recording.finish()
    except struct.error:
        raise Corrupt(f"a record before byte {source.position:,} is too short") from None
    return _to_reading(recording)


class MappedCode(NamedTuple):
    """Identifies a mapped range of a file, whatever address a process has put it at."""

    path: str
    build_id: str  # where the record itself has one
    inode: int
    offset: int
    size: int


class CodeAddress(NamedTuple):
    """Identifies an instruction in a way that is the same in every process."""

    code: MappedCode | None
    offset: int  # without `code`, an address that no mapping holds


@dataclass
class MemoryMap:
    """Holds a process's code ranges in order. A new one hides what it overlaps, as with `mmap`."""

    _starts: list[int] = field(default_factory=list)
    _ranges: list[tuple[int, int, MappedCode]] = field(default_factory=list)  # limit, base, code

    def __len__(self) -> int:
        return len(self._starts)

    def copy(self) -> MemoryMap:
        return MemoryMap(self._starts[:], self._ranges[:])

    def add(self, start: int, code: MappedCode) -> None:
        limit = start + code.size
        first, end = bisect_left(self._starts, start), bisect_left(self._starts, limit)
        starts, ranges = [start], [(limit, start, code)]
        if end and self._ranges[end - 1][0] > limit:
            starts.append(limit)
            ranges.append(self._ranges[end - 1])
        if first and self._ranges[first - 1][0] > start:
            self._ranges[first - 1] = (start, *self._ranges[first - 1][1:])
        self._starts[first:end], self._ranges[first:end] = starts, ranges

    def find(self, address: int) -> CodeAddress | None:
        if after := bisect_right(self._starts, address):
            limit, base, code = self._ranges[after - 1]
            if address < limit:
                return CodeAddress(code, address - base)
        return None


_KERNEL = CodeAddress(None, (1 << 64) - 1)  # stands for all the frames outside the process
_KERNEL_MAPPING = Mapping("[kernel.kallsyms]", start=1 << 63, limit=(1 << 64) - 1)
_LIBRARY = re.compile(r"\.so(\.|$)|^\[|^//")

_MMAP, _LOST, _COMM, _FORK, _SAMPLE, _MMAP2, _LOST_SAMPLES, _ROUND = 1, 2, 3, 7, 9, 10, 13, 68
_EXIT, _DEFERRED_CHAIN = 4, 22
# Bits of a record's `misc`. What bit 13 means depends on the record.
_MODE, _USER_MODE = 7, 2
_IS_DATA = _IS_EXEC = _IS_MADE_UP = 1 << 13
_HAS_BUILD_ID, _HAS_BUILD_ID_SIZE = 1 << 14, 1 << 15
_FIRST_MARKER, _USER_MARKER = (1 << 64) - 4095, (1 << 64) - 512
_DEFERRED_MARKER = U64.pack((1 << 64) - 640)  # a cookie follows in place of the user's frames
_SLEEP = re.compile(rb"(?:^|[/ ])sleep ([0-9]{1,9}(?:\.[0-9]+)?)([smh]?)$")
_SECONDS = {b"": 1, b"s": 1, b"m": 60, b"h": 3600}
_IDS = struct.Struct("<II")
_RANGE = struct.Struct("<I4xQQQ")
_FILE = struct.Struct("<8xQ16x")
_WAITING_BYTES = 128 * limits.MIB  # for a file without rounds, which could not be sorted whole
_BYTES_PER_RECORD = 400  # of Python's own
_NO_MAP = MemoryMap()
_Handler = Callable[[int, Any], None]


class _Group(NamedTuple):
    """Holds what samples must have in common to be added up."""

    counter: tuple[int, int]
    stack: int  # its place in `_Recording.stacks`
    process: str
    thread: str
    tid: int


class _Recording:
    """Replays records. Its methods raise `struct.error` for a record that is too short."""

    def __init__(self) -> None:
        self.events = Events()
        self.stacks: dict[tuple[CodeAddress, ...], int] = {}  # leaf first
        self.groups: defaultdict[_Group, list[int]] = defaultdict(lambda: [0, 0])  # count, period
        self.starts: dict[MappedCode, int] = {}  # where the first process mapped it
        self.build_ids: defaultdict[str, set[str]] = defaultdict(set)  # by path
        self.lost = {_LOST: 0, _LOST_SAMPLES: 0}  # perf may report one loss in both
        self._command = b""  # perf's own arguments

        self._first_time = 0
        self._program: int | None = None  # the first process to call `exec`
        self._has_program_ended = False
        self._deferred: defaultdict[bytes, list[tuple[int, PerfSample]]] = defaultdict(list)
        self._deferred_count = 0
        self._maps: dict[int, MemoryMap] = {}  # by process
        self._names: dict[int, str] = {0: "swapper"}  # by thread
        self._known_chains: defaultdict[int, dict[bytes, int]] = defaultdict(dict)  # by process
        self._waiting: list[tuple[int, _Handler, int, Any]] = []
        self._waiting_bytes = self._known_bytes = self._newest = self._safe_time = 0
        self._frames = self._ranges = self._listed = 0
        self._handlers: dict[int, _Handler] = {
            _MMAP: self._mmap,
            _MMAP2: self._mmap2,
            _COMM: self._comm,
            _FORK: self._fork,
            _EXIT: self._exit,
            _DEFERRED_CHAIN: self._deferred_chain,
        }

    def add(self, kind: int, misc: int, body: bytes) -> None:
        """Takes the file's next record. Timed records are queued, as perf writes them unsorted."""
        if kind == _SAMPLE:
            time, sample = self.events.of_sample(body).sample(body)
            self._waiting.append((time, self._sample, misc, sample))
            self._waiting_bytes += len(sample.chain) + _BYTES_PER_RECORD
        elif kind in self._handlers:
            time = self.events.time_of(body)
            self._waiting.append((time, self._handlers[kind], misc, body))
            self._waiting_bytes += len(body) + _BYTES_PER_RECORD
        else:
            self._add_untimed(kind, misc, body)
            return
        self._newest = max(self._newest, time)
        if time:
            self._first_time = min(self._first_time or time, time)
        if self._waiting_bytes > _WAITING_BYTES:
            self._replay_until(self._newest)

    def _add_untimed(self, kind: int, misc: int, body: bytes) -> None:
        if kind == _ROUND:  # only the round before this one is complete for every processor
            if self._safe_time:
                self._replay_until(self._safe_time)
            self._safe_time = self._newest
        elif kind in self.lost:
            self.lost[kind] += U64.unpack_from(body, 8 if kind == _LOST else 0)[0]
        elif kind == perf_records.ATTRIBUTE:
            (size,) = struct.unpack_from("<4xI", body)
            self.events.add(body[:size], body[size:])
        elif kind == perf_records.BUILD_ID:
            self._add_build_id(misc, body)
        elif kind == perf_records.FEATURE and U64.unpack_from(body)[0] == perf_records.COMMAND:
            self._command = b" ".join(_words(body[U64.size :]))

    def _add_build_id(self, misc: int, body: bytes) -> None:
        raw, size = struct.unpack_from("<4x20sB3x", body)
        self._listed += 1
        check_count(self._listed, limits.PROFILE_RECORDS, "records")
        if misc & _MODE == _USER_MODE and any(raw):
            build_id = raw[:size] if misc & _HAS_BUILD_ID_SIZE else raw
            self.build_ids[_text(body, 28)].add(build_id.hex())

    def finish(self) -> None:
        self._replay_until(self._newest)
        for cookie in list(self._deferred):  # their threads never left the kernel again
            self._join(cookie, b"")

    def nanoseconds(self) -> int:
        """Returns how long perf recorded, or 0 where that is unknown.

        The file holds neither end of the recording, and a quiet process leaves no record near
        them. So the time from the first record to the last counts only where perf ran the program
        from its start to its exit, or where it nearly fills the `sleep 30` that timed perf.
        """
        span = self._newest - self._first_time
        if self._has_program_ended and any(event.starts_with_program for event in self.events.all):
            return span
        sleep = _SLEEP.search(self._command)
        planned = int(float(sleep[1]) * _SECONDS[sleep[2]] * 1e9) if sleep else 0
        return max(span, planned) if planned and span >= 0.9 * planned else 0

    def _replay_until(self, time: int) -> None:
        self._waiting.sort(key=itemgetter(0))
        count = bisect_left(self._waiting, (time + 1,))
        for _, handle, misc, record in self._waiting[:count]:
            handle(misc, record)
        self._waiting_bytes -= self._waiting_bytes * count // max(len(self._waiting), 1)
        del self._waiting[:count]

    def _sample(self, misc: int, sample: PerfSample) -> None:
        if sample.chain[-16:-8] == _DEFERRED_MARKER:
            cookie, in_kernel = sample.chain[-8:], sample.chain[:-16]
            self._deferred[cookie].append((misc, sample._replace(chain=in_kernel)))
            self._deferred_count += 1
            check_count(self._deferred_count, limits.PROFILE_RECORDS, "records")
        else:
            self._count(misc, sample)

    def _count(self, misc: int, sample: PerfSample) -> None:
        counter, pid, tid, period, address, chain = sample
        if len(chain) <= 8:  # recorded without -g, or with a marker alone
            marker = _USER_MARKER if misc & _MODE == _USER_MODE else _FIRST_MARKER
            chain = struct.pack("<QQ", marker, address)
        if (stack := self._known_chains[pid].get(chain)) is None:
            stack = self._new_chain(pid, chain)
        process = self._names.get(pid, "")
        totals = self.groups[_Group(counter, stack, process, self._names.get(tid, process), tid)]
        totals[0] += 1
        totals[1] += period
        if totals[0] == 1:
            check_count(len(self.groups), limits.PROFILE_RECORDS, "records")

    def _deferred_chain(self, _: int, body: bytes) -> None:
        """Joins samples with their user frames, which Linux 6.19 can write in a later record."""
        cookie, depth = struct.unpack_from("<8sQ", body)
        self._join(cookie, U64.pack(_USER_MARKER) + body[16 : 16 + 8 * depth] if depth else b"")

    def _join(self, cookie: bytes, user_chain: bytes) -> None:
        for misc, sample in self._deferred.pop(cookie, ()):
            self._deferred_count -= 1
            self._count(misc, sample._replace(chain=sample.chain + user_chain))

    def _new_chain(self, pid: int, chain: bytes) -> int:
        stack = _stack_of(chain, self._maps.get(pid, _NO_MAP))
        if stack not in self.stacks:
            self._frames += len(stack)
            check_count(self._frames, limits.PERF_FRAMES, "frames")
        self._known_bytes += len(chain) + _BYTES_PER_RECORD
        if self._known_bytes > _WAITING_BYTES:
            self._known_chains.clear()
            self._known_bytes = 0
        number = self._known_chains[pid][chain] = self.stacks.setdefault(stack, len(self.stacks))
        return number

    def _mmap2(self, misc: int, body: bytes) -> None:
        (inode,) = _FILE.unpack_from(body, _RANGE.size)
        build_id = ""
        if misc & _HAS_BUILD_ID:  # in place of the device and inode
            size, raw = struct.unpack_from("<B3x20s", body, _RANGE.size)
            build_id, inode = raw[:size].hex(), 0
        self._mmap(misc, body[: _RANGE.size] + body[_RANGE.size + _FILE.size :], build_id, inode)

    def _mmap(self, misc: int, body: bytes, build_id: str = "", inode: int = 0) -> None:
        pid, start, size, offset = _RANGE.unpack_from(body)
        if misc & _MODE != _USER_MODE or misc & _IS_DATA or not 0 < size < (1 << 64) - start:
            return
        code = MappedCode(_text(body, _RANGE.size), build_id, inode, offset, size)
        self.starts.setdefault(code, start)
        memory = self._maps.setdefault(pid, MemoryMap())
        memory.add(start, code)
        self._known_chains.pop(pid, None)
        check_count(len(memory), limits.PERF_MAPPINGS, "mappings of one process")
        check_count(len(self.starts) + len(self._maps), limits.PROFILE_RECORDS, "records")
        self._count_ranges(1)

    def _comm(self, misc: int, body: bytes) -> None:
        pid, tid = _IDS.unpack_from(body)
        self._name(tid, _text(body, _IDS.size)[:64])
        if misc & _IS_EXEC:
            self._set_map(pid, MemoryMap())
            self._program = self._program or pid

    def _exit(self, _: int, body: bytes) -> None:
        (tid,) = struct.unpack_from("<8xI", body)
        self._has_program_ended |= tid == self._program

    def _fork(self, misc: int, body: bytes) -> None:
        pid, parent, tid, parent_tid = struct.unpack_from("<4I", body)
        self._name(tid, self._names.get(parent_tid, ""))
        # For a process that was already running, perf lists the mappings itself.
        if pid != parent and pid == tid:
            inherited = _NO_MAP if misc & _IS_MADE_UP else self._maps.get(parent, _NO_MAP)
            self._set_map(pid, inherited.copy())

    def _name(self, tid: int, name: str) -> None:
        self._names[tid] = name
        check_count(len(self._names), limits.PROFILE_RECORDS, "records")

    def _set_map(self, pid: int, memory: MemoryMap) -> None:
        self._count_ranges(len(memory) - len(self._maps.get(pid, ())))
        self._maps[pid] = memory
        self._known_chains.pop(pid, None)
        check_count(len(self._maps), limits.PROFILE_RECORDS, "records")

    def _count_ranges(self, more: int) -> None:
        self._ranges += more
        check_count(self._ranges, limits.PROFILE_PARTS, "mappings of all processes")


def _stack_of(chain: bytes, memory: MemoryMap) -> tuple[CodeAddress, ...]:
    """Converts a call chain to a stack. It merges kernel frames and stops at unmapped callers."""
    stack: list[CodeAddress] = []
    in_process = is_first = False
    for (address,) in U64.iter_unpack(chain):
        if address >= _FIRST_MARKER:
            in_process = is_first = address == _USER_MARKER
        elif not in_process:
            stack = stack or [_KERNEL]
        elif found := memory.find(address if is_first else address - 1):
            stack.append(found)
            is_first = False
        else:
            # Code without frame pointers leads the kernel's unwinder into data.
            return tuple(stack) or (CodeAddress(None, address),)
    return tuple(stack)


def _text(body: bytes, start: int) -> str:
    return decode(body[start : start + 4096].partition(b"\0")[0])


def _words(feature: bytes) -> Iterator[bytes]:
    """Parses a count, and then strings that each follow their padded size."""
    position = 4
    while position < len(feature) and (size := struct.unpack_from("<I", feature, position)[0]):
        yield feature[position + 4 : position + 4 + size].partition(b"\0")[0]
        position += 4 + size


def _to_reading(recording: _Recording) -> Reading:
    """Builds a profile with a sample type for each sampled event, and a count of the main one."""
    if not recording.events.all:
        raise Corrupt("it describes no event")
    sampled = {group.counter for group in recording.groups}
    by_counter = {event.counter: event for event in recording.events.all}
    events = [event for event in by_counter.values() if event.counter in sampled]
    events.sort(key=lambda event: event.value_type[0] not in ("cpu", "cycles"))
    main, *others = events or recording.events.all[:1]
    types = [("samples", "count"), main.value_type]
    for name, unit in (event.value_type for event in others):
        types.append((f"{name}-{len(types)}" if (name, unit) in types else name, unit))
    builder = Builder.of(*types, period_type=main.value_type, period=main.period)
    builder.profile.default_sample_type = builder.profile.period_type.type
    builder.profile.duration_nanos = int64(recording.nanoseconds())
    stacks, locations = list(recording.stacks), _add_locations(builder, recording)
    for group, (count, period) in recording.groups.items():
        values = [count if group.counter == main.counter else 0]
        values += (period if group.counter == event.counter else 0 for event in (main, *others))
        names = (Label("process", group.process), Label("thread", group.thread))
        labels = [*(name for name in names if name.value), Label("tid", group.tid, "id")]
        builder.sample([locations[address] for address in stacks[group.stack]], values, labels)
    problems = []
    if main.unwinder:
        problems.append(Problem.of(FormatProblem.NO_USER_STACKS, method=main.unwinder))
    if lost := max(recording.lost.values()):
        problems.append(Problem.of(FormatProblem.LOST_SAMPLES, count=lost))
    return builder.finish("perf", problems=problems)


def _add_locations(builder: Builder, recording: _Recording) -> dict[CodeAddress, int]:
    """Adds each sampled instruction's location, using one load address for each mapped file."""
    stacks, uses, weights = list(recording.stacks), Counter[CodeAddress](), Counter[MappedCode]()
    for group, (count, _) in recording.groups.items():
        for address in stacks[group.stack]:
            uses[address] += count
    for (code, _), count in uses.items():
        if code:
            weights[code] += count
    build_ids, mappings = _build_ids_by_path(recording), {}
    # The busiest program comes first, as pprof takes the first mapping for the main binary.
    for code in sorted(weights, key=lambda key: (bool(_LIBRARY.search(key.path)), -weights[key])):
        start, build_id = recording.starts[code], code.build_id or build_ids.get(code.path, "")
        mapping = Mapping(code.path, build_id, start, start + code.size, code.offset)
        mappings[code] = builder.mapping(mapping)

    def add(code: MappedCode | None, offset: int) -> int:
        if code:
            return builder.location(recording.starts[code] + offset, (), mappings[code])
        if (code, offset) != _KERNEL:
            return builder.location(offset)
        kernel = builder.mapping(_KERNEL_MAPPING)
        return builder.location(_KERNEL_MAPPING.start, (Frame("[kernel]"),), kernel)

    return {address: add(*address) for address in uses}


def _build_ids_by_path(recording: _Recording) -> dict[str, str]:
    """Returns build IDs by path, except where a path led to two files, as across an upgrade."""
    inodes = defaultdict(set)
    for code in recording.starts:
        if code.inode:
            inodes[code.path].add(code.inode)
    return {
        path: min(ids)
        for path, ids in recording.build_ids.items()
        if len(ids) == 1 and len(inodes[path]) <= 1
    }
