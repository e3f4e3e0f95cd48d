"""Telling what a profile measures from its sample types."""

from __future__ import annotations

from symbolize_app.profile.model import Profile, sample_types, text

_KINDS = {
    "heap": {
        *("inuse_space", "inuse_objects", "alloc_space", "alloc_objects"),
        *("space", "objects", "allocations", "memory", "heap"),
    },
    "contention": {"contentions", "delay"},
    "goroutine": {"goroutine", "goroutines"},
    "threadcreate": {"threadcreate"},
    "cpu": {"cpu"},
}


def kind_of(profile: Profile) -> str:
    names = {name for name, _ in sample_types(profile)}
    period = text(profile, profile.period_type.type)
    for evidence in (names, {period}):
        for kind, known in _KINDS.items():
            if evidence & known:
                return kind
    # pprof_util's CPU profiles say no more than this. Wall-clock profilers add a type or a period.
    return "cpu" if names == {"samples"} and period in ("", "samples") else "other"
