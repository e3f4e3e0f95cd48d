"""CockroachDB's `stacks.pprof`, from 26.1 on: one sample for each goroutine, with `go::` labels."""

from __future__ import annotations

from collections import Counter

from symbolize_app.profile.formats.builder import PlainLabel, add_labels, int64
from symbolize_app.profile.formats.go_labels import with_own
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.profile.model import Profile, Sample, Strings, text

FORMAT = "goroutine-pprof"
_NUMBER, _CREATOR_NUMBER = "go::goroutine", "go::goroutine_created_by"
_STATE, _WAIT = "go::goroutine_state", "go::goroutine_wait_minutes"


def grouped(reading: Reading) -> Reading:
    """With equal goroutines added up, under the labels of `debug=2`. Other profiles are kept."""
    profile = reading.profile
    if reading.kind != "goroutine" or len(profile.sample_type) != 1:
        return reading
    keys = {label.key for sample in profile.sample for label in sample.label}
    if _NUMBER not in {text(profile, key) for key in keys}:
        return reading
    groups: Counter[tuple[tuple[int, ...], tuple[PlainLabel, ...]]] = Counter()
    for sample in profile.sample:
        groups[tuple(sample.location_id[:]), _labels(profile, sample)] += sample.value[0]
    del profile.sample[:]
    index = Strings(profile).index
    for (stack, labels), count in groups.items():
        add_labels(profile.sample.add(location_id=stack, value=[int64(count)]), labels, index)
    return reading._replace(format=FORMAT)


def _labels(profile: Profile, sample: Sample) -> tuple[PlainLabel, ...]:
    programs: list[PlainLabel] = []
    status: list[PlainLabel] = []
    for label in sample.label:
        key, value = text(profile, label.key), text(profile, label.str)
        if key == _STATE:
            status.insert(0, ("state", value))
        elif key == _WAIT:
            if minutes := int(value) if value.isdecimal() and len(value) < 19 else label.num:
                status.append(("wait", minutes, "minutes"))
        elif key not in (_NUMBER, _CREATOR_NUMBER):
            programs.append(
                (key, value) if value else (key, label.num, text(profile, label.num_unit))
            )
    return tuple(with_own(programs, status))
