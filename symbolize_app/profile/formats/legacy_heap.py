"""The heap text of gperftools' tcmalloc, and Go's `heap?debug=1`."""

from __future__ import annotations

import re

from symbolize_app.profile.formats.builder import ALLOCATED, IN_USE, SPACE, Builder, PlainLabel
from symbolize_app.profile.formats.lines import NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import finish_with_map
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.profile.formats.sampling import heap_scale
from symbolize_app.profile.formats.stack_records import StackRecords

_START = re.compile(r"heap profile: *[0-9]+:")
_COUNTS = re.compile(rf"(-?{NUMBER}): *(-?{NUMBER}) *\[ *({NUMBER}): *({NUMBER}) *\]")
_HEADER = re.compile(
    rf"heap profile: *{_COUNTS.pattern} *@ *"
    rf"(?P<source>heap|heapz?_v2|heapprofile|growthz?|fragmentationz?)(?:/(?P<rate>{NUMBER}))?"
)


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read(data: bytes) -> Reading:
    lines = Lines(data)
    header = lines.expect(_HEADER, "a heap profile's header")
    objects, size, ever_objects, ever_size = map(int, header.groups()[:4])
    interval = _mean_interval(header["source"], int(header["rate"] or 0))
    # Without counts of its own, a profiler writes zeros there or repeats those in use.
    has_allocated = ever_objects not in (0, objects) or ever_size not in (0, size)
    builder = Builder(ALLOCATED + IN_USE if has_allocated else IN_USE, SPACE, interval or 1)
    records = StackRecords(lines, builder, _COUNTS)
    found = ever_found = 0
    for (count, space, ever_count, ever_space), locations, _ in records:
        values = _scaled(ever_count, ever_space, interval) if has_allocated else []
        each = space // count if count else ever_space // (ever_count or 1)
        labels: list[PlainLabel] = [("bytes", each, "bytes")] if each else []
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
    """0 where every allocation was recorded."""
    if source == "heap":
        rate //= 2  # Go writes twice its MemProfileRate
    return rate if rate > 1 and source in ("heap", "heap_v2", "heapz_v2") else 0


def _scaled(objects: int, size: int, interval: int) -> list[int]:
    """Rounded down, as pprof and Go's own protobuf output do."""
    if not interval:
        return [objects, size]
    scale = heap_scale(objects, size, interval)
    return [int(objects * scale), int(size * scale)] if size else [0, 0]
