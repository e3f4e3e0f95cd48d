"""Reads the formats that came before pprof's protobuf, which gperftools and Go still write.

They are the heap text, the contention text, the binary CPU profile and Go's count text. The texts
share one kind of record, and each format may end with a memory map.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import (
    ALLOCATED,
    IN_USE,
    SPACE,
    Builder,
    PlainLabel,
    Reading,
    Region,
    int64,
)
from symbolize_app.profile.formats.go_traceback import parse_labels
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.problems import FormatProblem, Truncated, check_stack_depth
from symbolize_app.profile.kinds import kind_of
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem

HEADINGS = ("MAPPED_LIBRARIES:", "--- Memory map: ---")  # of the memory map

_HEAP_START = re.compile(r"heap profile: *[0-9]+:")
_HEAP_COUNTS = re.compile(rf"(-?{NUMBER}): *(-?{NUMBER}) *\[ *({NUMBER}): *({NUMBER}) *\]")
_HEAP_HEADER = re.compile(
    rf"heap profile: *{_HEAP_COUNTS.pattern} *@ *"
    rf"(?P<source>heap|heapz?_v2|heapprofile|growthz?|fragmentationz?)(?:/(?P<rate>{NUMBER}))?"
)


def is_heap(head: bytes) -> bool:
    return bool(_HEAP_START.match(head_text(head)))


def read_heap(data: bytes) -> Reading:
    """Reads the heap text of gperftools' tcmalloc, or Go's `heap?debug=1`."""
    lines = Lines(data)
    header = lines.expect(_HEAP_HEADER, "a heap profile's header")
    objects, size, ever_objects, ever_size = map(int, header.groups()[:4])
    interval = _mean_interval(header["source"], int(header["rate"] or 0))
    # Without counts of its own, a profiler writes zeros there or repeats those in use.
    has_allocated = ever_objects not in (0, objects) or ever_size not in (0, size)
    builder = Builder(ALLOCATED + IN_USE if has_allocated else IN_USE, SPACE, interval or 1)
    records = StackRecords(lines, builder, _HEAP_COUNTS)
    found = ever_found = 0
    for (count, space, ever_count, ever_space), locations, _ in records:
        values = _scaled(ever_count, ever_space, interval) if has_allocated else []
        average = space // count if count else ever_space // (ever_count or 1)
        labels: list[PlainLabel] = [("bytes", average, "bytes")] if average else []
        builder.sample(locations, values + _scaled(count, space, interval), labels)
        found += count
        ever_found += ever_count
    # Where a memory map follows, nothing was cut: tcmalloc drops what does not fit its buffer.
    if not lines.peek():
        if found < objects or (records.has_names and ever_found < ever_objects):
            raise lines.cut("before all the stacks that its header counts")
        if header["source"] == "heapprofile":
            raise lines.cut("before the memory map")
    return finish_with_map(builder, lines, "legacy", "heap")


def _mean_interval(source: str, rate: int) -> int:
    """Returns the mean number of bytes between samples, or 0 if every allocation was recorded."""
    if source == "heap":
        rate //= 2  # Go writes twice its MemProfileRate
    return rate if rate > 1 and source in ("heap", "heap_v2", "heapz_v2") else 0


def _scaled(objects: int, size: int, interval: int) -> list[int]:
    """Undoes the sampling. It rounds down, as pprof and Go's own protobuf output do."""
    if not interval:
        return [objects, size]
    scale = heap_scale(objects, size, interval)
    return [int(objects * scale), int(size * scale)] if size else [0, 0]


def heap_scale(objects: int, size: int, mean_interval: int) -> float:
    """Returns how many allocations each sampled one stands for.

    One byte in `mean_interval` is picked at random, so an allocation of `n` bytes is seen with
    probability 1 - exp(-n / mean_interval).
    """
    if objects <= 0 or size <= 0 or mean_interval <= 0:
        return 1.0
    seen = 1 - math.exp(-(size / objects) / mean_interval)  # not expm1: pprof's digits are the aim
    return 1 / seen if seen else 1.0


_CONTENTION_START = re.compile(
    r"--- (contention:|mutex:|contentionz [0-9]+ ---)[ \t]*\n(?!format *= *java)"
)
_SETTING = re.compile(rf"([a-z/ ]*[a-z]) *= *({NUMBER})")
_CYCLES_AND_COUNT = re.compile(rf"({NUMBER})\s+({NUMBER})")
_CONTENTIONS = ("contentions", "count")
_RULES_OUT_CHANCE = 4  # records, whose eight numbers share a factor once in 250 times


def is_contention(head: bytes) -> bool:
    return bool(_CONTENTION_START.match(head_text(head)))


def read_contention(data: bytes) -> Reading:
    """Reads the contention text of C++ servers, or Go's `block?debug=1` or `mutex?debug=1`."""
    lines = Lines(data)
    title = lines.take()
    settings = _read_settings(lines)
    period, hertz = settings.get("sampling period", 1), settings.get("cycles/second", 0)
    builder = Builder([_CONTENTIONS, ("delay", "nanoseconds")], _CONTENTIONS, period)
    builder.profile.duration_nanos = int64(settings.get("ms since reset", 0) * 1_000_000)
    records = StackRecords(lines, builder, _CYCLES_AND_COUNT)
    found = list(islice(records, limits.PROFILE_RECORDS + 1))
    is_scaled = title == "--- mutex:" and _is_scaled([record.numbers for record in found], period)
    scale = 1 if is_scaled else period
    for (delay, count), locations, _ in found:
        if scale and hertz:
            delay = int(float(delay) * scale / (hertz / 1e9))
        builder.sample(locations, [count * (scale or 1), delay])
    # Go's block profile shares its title with C++ servers, which print no names.
    is_block = title == "--- contention:" and records.has_names
    kind = "mutex" if title == "--- mutex:" else "block" if is_block else "contention"
    return finish_with_map(builder, lines, "legacy", kind)


def _is_scaled(records: list[list[int]], period: int) -> bool:
    """Tells whether Go has multiplied a mutex profile's numbers by the sampling period already.

    It does from 1.20 on, and the text does not name its version. So all numbers are then multiples
    of the period or, where the program has changed that, have some other common factor.
    """
    factor = math.gcd(*(number for numbers in records for number in numbers))
    return not period or factor % period == 0 or (factor > 1 and len(records) >= _RULES_OUT_CHANCE)


def _read_settings(lines: Lines) -> dict[str, int]:
    settings = {}
    while (setting := _SETTING.fullmatch(lines.take())) and not lines.unfinished:
        settings[setting[1]] = int(setting[2])
    lines.put_back()
    if not settings and not lines.peek():
        raise lines.cut("after its first line")
    return settings


_CPU = ("cpu", "nanoseconds")


class _Words:
    def __init__(self, data: bytes, order: str, code: str) -> None:
        self._data, self._order, self._code = data, order, code
        self.position = 0

    def take(self, count: int) -> tuple[int, ...]:
        """Reads the next words. Raises `struct.error` past the end."""
        layout = f"{self._order}{count}{self._code}"
        words = struct.unpack_from(layout, self._data, self.position)
        self.position += struct.calcsize(layout)
        return words


def is_cpu(head: bytes) -> bool:
    return _past_signature(head) is not None


def _past_signature(data: bytes) -> _Words | None:
    for order, code in ("<Q", "<I", ">Q", ">I"):
        if data.startswith(struct.pack(f"{order}3{code}", 0, 3, 0)):
            words = _Words(data, order, code)
            words.take(3)
            return words
    return None


def read_cpu(data: bytes) -> Reading:
    """Reads the CPU profile of gperftools and early Go: machine words, then a memory map as text.

    The header is 0, 3, 0, the period in microseconds, 0. Each sample is a count, a depth and that
    many addresses. The trailer is 0, 1, 0.
    """
    words = _past_signature(data)
    assert words, "only recognized data is read"
    try:
        period = words.take(2)[0] * 1000
        builder = Builder([("samples", "count"), _CPU], _CPU, period)
        while True:
            count, depth = words.take(2)
            check_stack_depth(depth)
            stack = words.take(depth)
            if (count, stack) == (0, (0,)):
                break
            builder.sample(_cpu_locations(builder, stack), [count, count * period])
    except struct.error:
        raise Truncated(f"it ends at byte {len(data):,}, before its last sample") from None
    return finish_with_map(builder, Lines(data[words.position :]), "legacy", "cpu")


def _cpu_locations(builder: Builder, stack: tuple[int, ...]) -> list[int]:
    """The first address is where the signal struck. Only the others are return addresses."""
    # gperftools takes it from the signal's context, and its unwinder may then find it again.
    callers = stack[2:] if stack[1:2] == stack[:1] else stack[1:]
    return builder.bare(stack[:1]) + builder.callers(callers)


COUNTS_HEADER = re.compile(rf"(\S+) profile: total ({NUMBER})[ \t]*$", re.MULTILINE)
COUNT = re.compile(f"({NUMBER})")


def is_counts(head: bytes) -> bool:
    return bool(COUNTS_HEADER.match(head_text(head)))


def read_counts(data: bytes) -> Reading:
    """Reads Go's `debug=1` text of a profile that counts stacks, such as threadcreate."""
    lines = Lines(data)
    header = lines.expect(COUNTS_HEADER, "a profile's header")
    value_type = (header[1], "count")
    builder = Builder([value_type], value_type)
    found = 0
    for record in StackRecords(lines, builder, COUNT):
        builder.sample(record.locations, record.numbers, record.labels)
        found += record.numbers[0]
    if found < int(header[2]):
        raise lines.cut(f"after {found:,} of {int(header[2]):,} stacks")
    return finish_with_map(builder, lines, "legacy", kind_of(builder.profile))


_ADDRESSES = re.compile(rf"(?:\s+{ADDRESS})*")
_FRAME = re.compile(rf"#\s+({ADDRESS})(?:\s+(\S.*))?")
_OFFSET = re.compile(r"\+0x[0-9a-f]+\s+")
_PLACE = re.compile(rf"(.*):(-?{NUMBER})")
_LABELS = "# labels: "


class StackRecord(NamedTuple):
    numbers: list[int]
    locations: list[int]  # leaf first
    labels: list[PlainLabel]


class StackRecords:
    """Reads the records that the text formats share: numbers, `@`, and return addresses.

    Go adds `#` lines, which name the frames but do not pair with the addresses, and a blank line:

        2 @ 0x43a 0x46b
        # labels: {"job":"7"}
        #   0x46a   main.f+0x2a   /src/m.go:9

    Iteration stops before a line that starts with one of `ends`.
    """

    def __init__(
        self,
        lines: Lines,
        builder: Builder,
        numbers: re.Pattern[str],
        ends: tuple[str, ...] = ("---", *HEADINGS),
        of_goroutines: bool = False,
    ) -> None:
        self.has_names = False
        self._of_goroutines = of_goroutines
        self._lines, self._builder, self._numbers, self._ends = lines, builder, numbers, ends
        self._frames: dict[str, tuple[int, int]] = {}  # a line's address and location
        self._goexit: int | None = None  # the one return address that gets no `#` line

    def __iter__(self) -> Iterator[StackRecord]:
        for line in filter(None, self._lines):
            if line.startswith(self._ends):
                self._lines.put_back()
                return
            if not line.startswith("#"):
                yield self._record(line)
            elif _FRAME.match(line):
                raise self._lines.unexpected("a stack's first line")

    def _record(self, line: str) -> StackRecord:
        before, at, stack = line.partition("@")
        numbers = self._numbers.fullmatch(before.rstrip())
        if not (at and numbers and _ADDRESSES.fullmatch(stack)) or self._lines.unfinished:
            raise self._lines.unexpected("a stack")
        addresses = [address for word in stack.split() if (address := int(word, 16))]
        labels, named = self._annotations(addresses)
        if self._of_goroutines and len(addresses) == 1 and not named:  # it has not started yet
            named = [self._builder.named(Frame("runtime.goexit"), addresses[0] - 1)]
        locations = named or self._builder.callers(addresses)
        return StackRecord(list(map(int, numbers.groups())), locations, labels)

    def _annotations(self, addresses: list[int]) -> tuple[list[PlainLabel], list[int]]:
        labels: list[PlainLabel] = []
        locations: list[int] = []
        root = None
        for line in self._lines:
            if line.startswith(_LABELS):
                if (parsed := parse_labels(line[len(_LABELS) :])) is None:
                    raise self._lines.unexpected("a set of labels")
                labels = list(parsed)
            elif frame := self._frames.get(line) or self._frame(line):
                root, location = frame
                if root:
                    locations.append(location)
                    check_stack_depth(len(locations))
            elif self._lines.unfinished and line.startswith("#"):
                raise self._lines.unexpected("a frame")
            else:
                self._lines.put_back()
                if root and addresses and root + 1 != addresses[-1]:
                    self._goexit = addresses[-1]
                return labels, locations
        # No blank line closed the last record, which an editor's trimming also explains.
        if (self.has_names or labels) and not self._is_root(root, addresses):
            raise self._lines.cut("in the middle of a stack")
        return labels, locations

    def _is_root(self, address: int | None, addresses: list[int]) -> bool:
        if not address or not addresses:
            return address is not None or len(addresses) <= 1
        roots = addresses[-2:] if self._goexit in (None, addresses[-1]) else addresses[-1:]
        return address + 1 in roots

    def _frame(self, line: str) -> tuple[int, int] | None:
        match = _FRAME.fullmatch(line)
        if not match:
            return None
        address = int(match[1], 16)
        if not match[2]:  # C code, or the 0 that Go prints for an empty stack
            if address and self._lines.unfinished:
                raise self._lines.unexpected("a frame")
            location = self._builder.bare([address])[0] if address else 0
        else:
            name, *rest = _OFFSET.split(match[2], maxsplit=1)
            place = _PLACE.fullmatch("".join(rest))
            if not place:
                raise self._lines.unexpected("a frame")
            location = self._builder.named(Frame(name, place[1], int(place[2])), address)
        self.has_names = True
        self._frames[line] = (address, location)
        return address, location


_HEX = r"[0-9a-fA-F]{1,16}"
_RANGE = rf"(?:0x)?(?P<start>{_HEX})-(?:0x)?(?P<limit>{_HEX}):?"
_KERNEL = re.compile(
    rf"{_RANGE}\s+(?P<mode>[-rwxps]{{4}})\s+(?P<offset>{_HEX})\s+{_HEX}:{_HEX}\s+[0-9]+\s*(?P<path>.*)"
)
_BRIEF = re.compile(  # Google's servers list executable ranges only
    rf"{_RANGE}(?:\s+(?P<mode>[-rwxps]{{4}}))?(?:\s+(?P<path>\S+))?"
    rf"(?:\s+\(@(?P<offset>{_HEX})\))?(?:\s+(?P<build_id>[0-9a-fA-F]+))?"
)
_VARIABLE = re.compile(r"(\w+)=(.{0,4096})")  # `build=/bin/server`, then `$build` as a path
_REFERENCE = re.compile(r"^\$(\w+)")


def finish_with_map(builder: Builder, lines: Lines, format_name: str, kind: str) -> Reading:
    """Reads the rest of `lines` as a copy of /proc/self/maps, and finishes the profile."""
    builder.map(_executable_regions(lines))
    profile = builder.finish()
    is_nameable = profile.mapping or all(location.line for location in profile.location)
    problems = () if is_nameable else (Problem(FormatProblem.NO_MEMORY_MAP),)
    return Reading(profile, format_name, kind, problems)


def _executable_regions(lines: Lines) -> Iterator[Region]:
    variables: dict[str, str] = {}
    for line in lines:
        # The kernel's own ranges come last. Any other last line may have lost part of its path.
        if lines.unfinished and line and not line.endswith("]"):
            raise lines.cut("in the middle of the memory map")
        if variable := _VARIABLE.fullmatch(line):
            variables[variable[1]] = variable[2]
        elif match := _KERNEL.fullmatch(line) or _BRIEF.fullmatch(line):
            found = match.groupdict("")
            if "x" in (found["mode"] or "x"):
                start, limit, offset = (int(found[key] or "0", 16) for key in Region._fields[:3])
                path = _REFERENCE.sub(lambda name: variables.get(name[1], name[0]), found["path"])
                yield Region(start, limit, offset, path, found.get("build_id", ""))
