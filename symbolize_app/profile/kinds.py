"""Tells what a profile measures: by its content, or by its name where the content cannot."""

from __future__ import annotations

import re

from symbolize_app.profile.model import Profile, sample_types, text

STALL = "stall"  # of a Seastar reactor, from its log
NATIVE_HEAP = "native-heap"  # the C allocator's heap, in a process that also has Go's
# In the order in which a command picks its default. "contention" is mutex or block, unknown which.
KINDS = (
    *("heap", NATIVE_HEAP, "cpu", "goroutine", "goroutineleak"),
    *("mutex", "block", "contention", "threadcreate", STALL, "other"),
)

_FAMILIES = {
    NATIVE_HEAP: "heap",
    STALL: "other",
    "mutex": "contention",
    "block": "contention",
    "goroutineleak": "goroutine",
}
_SAMPLE_TYPES = {
    "heap": {
        *("inuse_space", "inuse_objects", "alloc_space", "alloc_objects"),
        *("space", "objects", "allocations", "memory", "heap"),
    },
    "contention": {"contentions", "delay"},
    "goroutine": {"goroutine", "goroutines"},
    "goroutineleak": {"goroutineleak"},
    "threadcreate": {"threadcreate"},
    "cpu": {"cpu", "cycles"},
    STALL: {"stalled"},
}
_WORDS = {
    "heap": re.compile(r"memprof|(?<!native-)heap|jeprof|allocs"),
    NATIVE_HEAP: re.compile(NATIVE_HEAP),
    "cpu": re.compile(r"cpu|perf\.data"),
    "goroutine": re.compile(r"stacks(?!.*\.(folded|collapsed))|goroutine(?!s?[-_.]?leak)"),
    "goroutineleak": re.compile(r"goroutines?[-_.]?leak"),
    "mutex": re.compile(r"mutex"),
    "block": re.compile(r"(?<![a-z])block"),
    "contention": re.compile(r"contention"),
    "threadcreate": re.compile(r"threadcreate"),
}
# Go gives both profiles the same sample types. It records a mutex event where a lock is released,
# and a block event where a goroutine waited.
_GO_LEAVES = {
    "mutex": re.compile(
        r"(internal/)?sync\.\(\*(RW)?Mutex\)\.[rR]?[uU]nlock.*"
        r"|runtime\.(unlock.*|_LostContendedRuntimeLock)"
    ),
    "block": re.compile(
        r"(internal/)?sync\.\(\*\w+\)\.(R?Lock|lockSlow|Wait)"
        r"|runtime\.(chanrecv|chansend|select).*"
    ),
}


def family(kind: str) -> str:
    """Returns the `kind` of the JSON outputs, such as `contention` for both mutex and block."""
    return _FAMILIES.get(kind, kind)


def kind_of(profile: Profile) -> str:
    names = {name for name, _ in sample_types(profile)}
    period = text(profile, profile.period_type.type)
    for evidence in (names, {period}):
        for kind, known in _SAMPLE_TYPES.items():
            if evidence & known:
                return _kind_of_contention(profile) if kind == "contention" else kind
    # pprof_util's CPU profiles say no more than this. Wall-clock profilers add a type or a period.
    return "cpu" if names == {"samples"} and period in ("", "samples") else "other"


def kind_by_name(path: str) -> str | None:
    """Returns the kind that a file's name suggests, or None. `heap-0.cpu.pprof` gives `cpu`."""
    name = path.rpartition("/")[2].lower()
    last_seen = {kind: m.start() for kind, word in _WORDS.items() for m in word.finditer(name)}
    return max(last_seen, key=last_seen.__getitem__, default=None)


def finer_kind(kind: str, by_name: str | None) -> str:
    """Returns `by_name` if it refines `kind`, as mutex does contention, and otherwise `kind`."""
    is_finer = by_name in ("mutex", "block", NATIVE_HEAP) and family(by_name) == kind
    return by_name if by_name and is_finer else kind


def _kind_of_contention(profile: Profile) -> str:
    leaves = {sample.location_id[0] for sample in profile.sample if sample.location_id}
    named = (location for location in profile.location if location.id in leaves and location.line)
    functions = {location.line[0].function_id for location in named}
    names = [text(profile, entry.name) for entry in profile.function if entry.id in functions]
    found = [kind for kind, leaf in _GO_LEAVES.items() if any(map(leaf.fullmatch, names))]
    return found[0] if len(found) == 1 else "contention"
