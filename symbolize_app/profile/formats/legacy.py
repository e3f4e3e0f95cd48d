"""Reads the formats that came before pprof's protobuf, which jemalloc, gperftools and Go write.

They are the heap text, jemalloc's `heap_v2`, the contention text, the binary CPU profile and Go's
count text. Each may end with a memory map, and jeprof may put a table of names before it.
"""

from __future__ import annotations

import io
import math
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.formats.builder import Builder, Reading, Rounder, int64
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.go_traceback import parse_labels
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, as_utf8, starts_with
from symbolize_app.profile.formats.problems import Corrupt, FormatProblem, Truncated
from symbolize_app.profile.table import CPU_TIME, Label, Mapping
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_stack_depth
from symbolize_app.util.problems import Problem

HEADINGS = ("MAPPED_LIBRARIES:", "--- Memory map: ---")  # of the memory map

is_heap = starts_with(r"heap profile: *[0-9]+:")
is_heap_v2 = starts_with(r"heap_v2/[0-9]")
is_contention = starts_with(
    r"--- (contention:|mutex:|contentionz [0-9]+ ---)[ \t]*\n(?!format *= *java)"
)
is_counts = starts_with(rf"\S+ profile: total {NUMBER}[ \t]*(\n|\Z)")
has_names = starts_with(r"--- symbol[ \t]*\n")

_IN_USE = (("inuse_objects", "count"), ("inuse_space", "bytes"))
_ALLOCATED = (("alloc_objects", "count"), ("alloc_space", "bytes"))
_SPACE = ("space", "bytes")
_HEAP_COUNTS = re.compile(rf"(-?{NUMBER}): *(-?{NUMBER}) *\[ *({NUMBER}): *({NUMBER}) *\]")
_HEAP_HEADER = re.compile(
    rf"heap profile: *{_HEAP_COUNTS.pattern} *@ *"
    rf"(?P<source>heap|heapz?_v2|heapprofile|growthz?|fragmentationz?)(?:/(?P<rate>{NUMBER}))?"
)


def read_heap(content: Content) -> Reading:
    """Reads the heap text of gperftools' tcmalloc, or Go's `heap?debug=1`."""
    lines = Lines(content.whole())
    header = lines.expect(_HEAP_HEADER, "a heap profile's header")
    objects, size, ever_objects, ever_size = map(int, header.groups()[:4])
    source, rate = header["source"], int(header["rate"] or 0)
    if source == "heap":
        rate //= 2  # Go writes twice its MemProfileRate
    # This is the mean number of bytes between samples, or 0 if every allocation was recorded.
    interval = rate if rate > 1 and source in ("heap", "heap_v2", "heapz_v2") else 0
    # Without counts of its own, a profiler writes zeros there or repeats those in use.
    has_allocated = ever_objects not in (0, objects) or ever_size not in (0, size)
    types = _ALLOCATED + _IN_USE if has_allocated else _IN_USE
    builder = Builder.of(*types, period_type=_SPACE, period=interval or 1)
    records = StackRecords(lines, builder, _HEAP_COUNTS)
    found = ever_found = 0
    for (count, space, ever_count, ever_space), locations, _ in records:
        values = _scaled(ever_count, ever_space, interval) if has_allocated else []
        average = space // count if count else ever_space // (ever_count or 1)
        labels = [Label("bytes", average, "bytes")] if average else []
        builder.sample(locations, values + _scaled(count, space, interval), labels)
        found += count
        ever_found += ever_count
    # Where a memory map follows, nothing was cut: tcmalloc drops what does not fit its buffer.
    if not lines.peek():
        if found < objects or (records.has_names and ever_found < ever_objects):
            raise lines.cut("before all the stacks that its header counts")
        if source == "heapprofile":
            raise lines.cut("before the memory map")
    return finish_with_map(builder, lines, "legacy", "heap")


def _scaled(objects: int, size: int, interval: int) -> list[int]:
    """Estimates a stack's true objects and bytes from sampled ones. It rounds down, as Go does."""
    if not interval:
        return [objects, size]
    scale = _heap_scale(objects, size, interval)
    return [int(objects * scale), int(size * scale)] if size else [0, 0]


def _heap_scale(objects: int, size: int, mean_interval: int) -> float:
    """Returns how many allocations each sampled one stands for.

    One byte in `mean_interval` is picked at random, so an allocation of `n` bytes is seen with
    probability 1 - exp(-n / mean_interval).
    """
    if objects <= 0 or size <= 0 or mean_interval <= 0:
        return 1.0
    seen = 1 - math.exp(-(size / objects) / mean_interval)  # not expm1, to match pprof exactly
    return 1 / seen if seen else 1.0


_V2_HEADER = re.compile(f"heap_v2/({NUMBER})")
_V2_STACK = re.compile(rf"@((?:\s+{ADDRESS})*)")
_ALL_THREADS = re.compile(rf"t\*:\s*({NUMBER}):\s*({NUMBER})\s*\[\s*({NUMBER}):\s*({NUMBER})\]")
# One thread's share, one live allocation, or the use of one size class's slabs.
_DETAIL = re.compile(r"t[0-9]+:|f:|frag_util:")


def read_heap_v2(content: Content) -> Reading:
    lines = Lines(content.whole())
    interval = int(lines.expect(_V2_HEADER, "the header")[1])
    has_allocated = _v2_counts(lines)[0] > 0  # only under prof_accum
    types = _ALLOCATED + _IN_USE if has_allocated else _IN_USE
    builder = Builder.of(*types, period_type=_SPACE, period=interval)
    rounders = [Rounder() for _ in types]
    for addresses in _v2_stacks(lines):
        counts = _v2_counts(lines)[-len(types) :]
        weights = [
            count * _heap_scale(*pair, interval)
            for pair in zip(counts[::2], counts[1::2])
            for count in pair
        ]
        values = [rounded(weight) for rounded, weight in zip(rounders, weights)]
        # The first is a return address too: jemalloc unwinds from a call, not from a signal.
        builder.sample(builder.callers(addresses), values)
    return finish_with_map(builder, lines, "jemalloc", "heap")


def _v2_counts(lines: Lines) -> list[int]:
    """Reads the objects and bytes that were ever allocated, then those in use."""
    if not lines.peek():
        raise lines.cut("before a stack's counts")
    counts = list(map(int, lines.expect(_ALL_THREADS, "the counts of all threads").groups()))
    return counts[2:] + counts[:2]


def _v2_stacks(lines: Lines) -> Iterator[list[int]]:
    for line in filter(None, lines):
        if line in HEADINGS:
            if not lines.peek():
                break
            return
        if stack := _V2_STACK.fullmatch(line):
            yield [int(word, 16) for word in stack[1].split()]
        elif not _DETAIL.match(line):
            raise lines.unexpected("a stack")
    raise lines.cut("before the memory map")


_SETTING = re.compile(rf"([a-z/ ]*[a-z]) *= *({NUMBER})")
_CYCLES_AND_COUNT = re.compile(rf"({NUMBER})\s+({NUMBER})")
_COUNTED = ("contentions", "count")
_RULES_OUT_CHANCE = 4  # records, whose eight numbers share a factor once in 250 times


def read_contention(content: Content) -> Reading:
    """Reads the contention text of C++ servers, or Go's `block?debug=1` or `mutex?debug=1`."""
    lines = Lines(content.whole())
    title = lines.take()
    settings = {}
    while (setting := _SETTING.fullmatch(lines.take())) and not lines.unfinished:
        settings[setting[1]] = int(setting[2])
    lines.put_back()
    if not settings and not lines.peek():
        raise lines.cut("after its first line")
    period, hertz = settings.get("sampling period", 1), settings.get("cycles/second", 0)
    builder = Builder.of(_COUNTED, ("delay", "nanoseconds"), period_type=_COUNTED, period=period)
    builder.profile.duration_nanos = int64(settings.get("ms since reset", 0) * 1_000_000)
    records = StackRecords(lines, builder, _CYCLES_AND_COUNT)
    found = list(islice(records, limits.PROFILE_RECORDS + 1))
    is_scaled = title == "--- mutex:" and _is_scaled([numbers for numbers, _, _ in found], period)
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


# A binary CPU profile's first words tell its byte order and its size of a word.
_CPU_STARTS = {
    struct.pack(layout.format(3), 0, 3, 0): layout for layout in ("<{}Q", "<{}I", ">{}Q", ">{}I")
}


def is_cpu(head: bytes) -> bool:
    return head.startswith(tuple(_CPU_STARTS))


def read_cpu(content: Content) -> Reading:
    """Reads the CPU profile of gperftools and early Go: machine words, then a memory map as text.

    The header is 0, 3, 0, the period in microseconds, 0. Each sample is a count, a depth and that
    many addresses. The trailer is 0, 1, 0.
    """
    file = io.BytesIO(content.whole())
    layout = next(layout for start, layout in _CPU_STARTS.items() if content.head.startswith(start))

    def take(count: int) -> tuple[int, ...]:
        words = layout.format(count)
        if len(data := file.read(struct.calcsize(words))) < struct.calcsize(words):
            raise Truncated(f"it ends at byte {file.tell():,}, before its last sample")
        return struct.unpack(words, data)

    period = take(5)[3] * 1000
    builder = Builder.of(("samples", "count"), CPU_TIME, period_type=CPU_TIME, period=period)
    while True:
        count, depth = take(2)
        check_stack_depth(depth)
        stack = take(depth)
        if (count, stack) == (0, (0,)):
            return finish_with_map(builder, Lines(file.read()), "legacy", "cpu")
        # The first address is where the signal struck, and only the others are return addresses.
        # gperftools takes it from the signal's context, and its unwinder may then find it again.
        callers = stack[2:] if stack[1:2] == stack[:1] else stack[1:]
        builder.sample(builder.bare(stack[:1]) + builder.callers(callers), [count, count * period])


COUNTS_HEADER = re.compile(rf"(\S+) profile: total ({NUMBER})")
COUNT = re.compile(f"({NUMBER})")


def read_counts(content: Content) -> Reading:
    """Reads Go's `debug=1` text of a profile that counts stacks, such as threadcreate."""
    lines = Lines(content.whole())
    header = lines.expect(COUNTS_HEADER, "a profile's header")
    builder = Builder.of((header[1], "count"), period_type=(header[1], "count"))
    found = 0
    for (count,), locations, labels in StackRecords(lines, builder, COUNT):
        builder.sample(locations, [count], labels)
        found += count
    if found < int(header[2]):
        raise lines.cut(f"after {found:,} of {int(header[2]):,} stacks")
    return finish_with_map(builder, lines, "legacy")


_ADDRESSES = re.compile(rf"(?:\s+{ADDRESS})*")
_FRAME = re.compile(rf"#\s+({ADDRESS})(?:\s+(\S.*))?")
_OFFSET = re.compile(r"\+0x[0-9a-f]+\s+")
_PLACE = re.compile(rf"(.*):(-?{NUMBER})")
_LABELS = "# labels: "
_Record = tuple[list[int], list[int], list[Label]]  # numbers, locations from the leaf on, labels


@dataclass
class StackRecords:
    """Reads the records that the text formats share: numbers, `@`, and return addresses.

    Go adds `#` lines, which name the frames but do not pair with the addresses, and a blank line:

        2 @ 0x43a 0x46b
        # labels: {"job":"7"}
        #   0x46a   main.f+0x2a   /src/m.go:9

    Iteration stops before a line that starts with one of `ends`.
    """

    _lines: Lines
    _builder: Builder
    _numbers: re.Pattern[str]  # matches what comes before the `@`
    ends: tuple[str, ...] = ("---", *HEADINGS)
    of_goroutines: bool = False
    has_names: bool = False
    _frames: dict[str, tuple[int, int]] = field(default_factory=dict)  # address, location by line
    _goexit: int | None = None  # the one return address that gets no `#` line

    def __iter__(self) -> Iterator[_Record]:
        for line in filter(None, self._lines):
            if line.startswith(self.ends):
                self._lines.put_back()
                return
            if not line.startswith("#"):
                yield self._record(line)
            elif _FRAME.match(line):
                raise self._lines.unexpected("a stack's first line")

    def _record(self, line: str) -> _Record:
        before, at, stack = line.partition("@")
        numbers = self._numbers.fullmatch(before.rstrip())
        if not (at and numbers and _ADDRESSES.fullmatch(stack)) or self._lines.unfinished:
            raise self._lines.unexpected("a stack")
        addresses = [address for word in stack.split() if (address := int(word, 16))]
        labels, named = self._annotations(addresses)
        if self.of_goroutines and len(addresses) == 1 and not named:  # it has not started yet
            named = [self._builder.named(Frame("runtime.goexit"), addresses[0] - 1)]
        return list(map(int, numbers.groups())), named or self._builder.callers(addresses), labels

    def _annotations(self, addresses: list[int]) -> tuple[list[Label], list[int]]:
        """Reads the `#` lines of a record, and returns its labels and named locations."""
        labels: list[Label] = []
        locations: list[int] = []
        root = None
        for line in self._lines:
            if line.startswith(_LABELS):
                if (parsed := parse_labels(line[len(_LABELS) :])) is None:
                    raise self._lines.unexpected("a set of labels")
                labels = [Label(*pair) for pair in parsed]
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
        if not (match := _FRAME.fullmatch(line)):
            return None
        address = int(match[1], 16)
        if not match[2]:  # C code, or the 0 that Go prints for an empty stack
            if address and self._lines.unfinished:
                raise self._lines.unexpected("a frame")
            location = self._builder.bare([address])[0] if address else 0
        else:
            name, *rest = _OFFSET.split(match[2], maxsplit=1)
            if not (place := _PLACE.fullmatch("".join(rest))):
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
_MAP_NUMBERS = ("start", "limit", "offset")
_VARIABLE = re.compile(r"(\w+)=(.{0,4096})")  # `build=/bin/server`, then `$build` as a path
_REFERENCE = re.compile(r"^\$(\w+)")


def finish_with_map(builder: Builder, lines: Lines, format_name: str, kind: str = "") -> Reading:
    """Reads the rest of `lines` as a copy of /proc/self/maps, and finishes the profile."""
    mappings = _executable_mappings(lines)
    ranges = sorted((found.start, found.limit, builder.mapping(found)) for found in mappings)
    starts = [start for start, _, _ in ranges]
    for location in builder.profile.location:
        after = bisect_right(starts, location.address)
        if after and location.address < ranges[after - 1][1]:
            location.mapping_id = ranges[after - 1][2]
    problems = [] if ranges or builder.is_named() else [Problem(FormatProblem.NO_MEMORY_MAP)]
    return builder.finish(format_name, kind, problems)


def _executable_mappings(lines: Lines) -> Iterator[Mapping]:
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
                start, limit, offset = (int(found[key] or "0", 16) for key in _MAP_NUMBERS)
                path = _REFERENCE.sub(lambda name: variables.get(name[1], name[0]), found["path"])
                yield Mapping(path, found.get("build_id", ""), start, limit, offset)


_TABLE_END = re.compile(rb"[\r\n]---[ \t]*[\r\n]\s{0,99}--- \w+[ \t]*(?:\r\n?|\n)")
_SYMBOL = re.compile(rf"({ADDRESS})(?:\s+(.*))?")
_INLINED = re.compile(r"(?<!operator)--(?!-)|(?<=operator--)--")
_FUNCTION_START = re.compile(r"<0[0-9a-f]{7,15}>(?=--|$)")  # jeprof adds it to a name
_NO_NAME = re.compile(r"\?*|(0x)?[0-9a-f]{8,16}")
JEPROF_FORMATS = (
    (is_heap_v2, read_heap_v2),
    (is_heap, read_heap),
    (is_contention, read_contention),
    (is_cpu, read_cpu),
)


def read_with_names(content: Content) -> Reading:
    """Reads a profile after the table of names that `jeprof --raw`, ClickHouse and TiKV write.

    The table starts with `--- symbol`, and has lines such as `0x55e3a1c0 outer--inlined`. After
    `---` and a line such as `--- heap`, the profile follows.
    """
    data = as_utf8(content.whole())
    if not (end := _TABLE_END.search(data)):
        raise Truncated("it ends before its profile, inside the table of names")
    chains, rest = _read_table(Lines(data[: end.start() + 1])), Content([data[end.end() :]])
    if not (read := next((read for fits, read in JEPROF_FORMATS if fits(rest.head)), None)):
        raise Corrupt("no profile follows its table of names")
    reading = read(rest)
    builder = Builder(reading.profile)
    for address in (location.address for location in reading.profile.location):
        # We take 1 off every return address. jeprof's table does not for a stack's first, and
        # other writers may not for any.
        builder.name(address, chains[address] if address in chains else chains.get(address + 1, ()))
    problems = () if builder.is_named() else reading.problems
    return builder.finish(reading.format, reading.kind, problems)


def _read_table(lines: Lines) -> dict[int, Chain]:
    lines.take()
    chains: dict[int, Chain] = {}
    frames = 0
    while lines.peek():
        if lines.peek().startswith("binary="):
            lines.take()
            continue
        address, text = lines.expect(_SYMBOL, "an address and its names").groups("")
        check_stack_depth(text.count("--"))
        names = _INLINED.split(_FUNCTION_START.sub("", text))[::-1]
        names = [name for name in names if not _NO_NAME.fullmatch(name)]
        chains[int(address, 16)] = tuple(map(Frame, names))
        frames += len(names) or 1
        check_count(frames, limits.PROFILE_RECORDS, "records")
    return chains
