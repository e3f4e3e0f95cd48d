"""Turns a replayed recording into a pprof profile."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, PlainLabel, Reading, Region, int64
from symbolize_app.profile.formats.perf.events import Event
from symbolize_app.profile.formats.perf.recording import KERNEL, CodeAddress, MappedCode, Recording
from symbolize_app.profile.formats.problems import Corrupt, FormatProblem
from symbolize_app.profile.kinds import kind_of
from symbolize_app.util.problems import Problem

KERNEL_FRAME = "[kernel]"
_KERNEL_REGION = Region(1 << 63, (1 << 64) - 1, 0, "[kernel.kallsyms]", "")
_LIBRARY = re.compile(r"\.so(\.|$)|^\[|^//")


def to_reading(recording: Recording) -> Reading:
    """Makes a column of each event that has samples. The column `samples` counts the main one."""
    if not recording.events.all:
        raise Corrupt("it describes no event")
    sampled = {group.counter for group in recording.groups}
    by_counter = {event.counter: event for event in recording.events.all}
    events = [event for event in by_counter.values() if event.counter in sampled]
    events = sorted(events, key=lambda event: event.value_type[0] not in ("cpu", "cycles"))
    main, *others = events or recording.events.all[:1]
    types = [("samples", "count"), main.value_type]
    for event in others:
        name, unit = event.value_type
        types.append((f"{name}-{len(types)}" if (name, unit) in types else name, unit))
    builder = Builder(types, main.value_type, main.period)
    builder.profile.default_sample_type = builder.profile.period_type.type
    builder.profile.duration_nanos = int64(recording.nanoseconds())
    stacks = list(recording.stacks)
    uses: Counter[CodeAddress] = Counter()
    for group, (count, _) in recording.groups.items():
        for address in stacks[group.stack]:
            uses[address] += count
    locations = _add_locations(builder, recording, uses)
    for group, (count, period) in recording.groups.items():
        values = [count if group.counter == main.counter else 0]
        values += (period if group.counter == event.counter else 0 for event in (main, *others))
        names = (("process", group.process), ("thread", group.thread))
        labels: list[PlainLabel] = [*(name for name in names if name[1]), ("tid", group.tid, "id")]
        builder.sample([locations[address] for address in stacks[group.stack]], values, labels)
    profile = builder.finish()
    return Reading(profile, "perf", kind_of(profile), tuple(_doubts(recording, main)))


def _add_locations(
    builder: Builder, recording: Recording, uses: Counter[CodeAddress]
) -> dict[CodeAddress, int]:
    """Adds the locations. A file that several processes mapped takes the first one's address."""
    weights: Counter[MappedCode] = Counter()
    for (code, _), count in uses.items():
        if code:
            weights[code] += count
    build_ids = _build_ids_by_path(recording)
    mappings = {}
    # The busiest program comes first, as pprof takes the first mapping for the main binary.
    for code in sorted(
        weights, key=lambda code: (bool(_LIBRARY.search(code.path)), -weights[code])
    ):
        start, build_id = recording.starts[code], code.build_id or build_ids.get(code.path, "")
        region = Region(start, start + code.size, code.offset, code.path, build_id)
        mappings[code] = builder.mapping(region)
    locations = {}
    for place in uses:
        if place.code:
            address = recording.starts[place.code] + place.offset
            locations[place] = builder.in_mapping(mappings[place.code], address)
        elif place == KERNEL:
            mapping = builder.mapping(_KERNEL_REGION)
            locations[place] = builder.in_mapping(
                mapping, _KERNEL_REGION.start, Frame(KERNEL_FRAME)
            )
        else:
            locations[place] = builder.in_mapping(0, place.offset)
    return locations


def _build_ids_by_path(recording: Recording) -> dict[str, str]:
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


def _doubts(recording: Recording, event: Event) -> Iterator[Problem]:
    if event.unwinder:
        yield Problem(FormatProblem.NO_USER_STACKS, details={"method": event.unwinder})
    if lost := max(recording.lost.values()):
        yield Problem(FormatProblem.LOST_SAMPLES, details={"count": lost})
