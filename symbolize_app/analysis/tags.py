"""Between a sample's labels and `Tags`, with the work done once for each distinct set."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from symbolize_app.analysis.model import Tag, Tags
from symbolize_app.profile.model import Profile, Sample, Strings, text


def tag_reader(profile: Profile, renamed_keys: Mapping[str, str]) -> Callable[[Sample], Tags]:
    """A function that gives a sample's tags, each once. It clears the sample's stack and values."""
    known: dict[bytes, Tags] = {}

    def read(sample: Sample) -> Tags:
        # pprof_util repeats its label for each frame: too many to decode one by one.
        sample.ClearField("location_id")
        sample.ClearField("value")
        encoded = sample.SerializeToString()
        if encoded not in known:
            distinct = dict.fromkeys((e.key, e.str, e.num, e.num_unit) for e in sample.label)
            known[encoded] = tuple(dict.fromkeys(tag(*each) for each in distinct))
        return known[encoded]

    def tag(key_index: int, string: int, number: int, unit: int) -> Tag:
        key = text(profile, key_index)
        value = text(profile, string) if string or not (number or unit) else number
        return Tag(renamed_keys.get(key, key), value, text(profile, unit))

    return read


def encode_tags(strings: Strings, tags: Tags) -> bytes:
    """What `Sample.MergeFromString` takes to add these labels."""
    sample = Sample()
    for key, value, unit in tags:
        if isinstance(value, str):
            sample.label.add(key=strings.index(key), str=strings.index(value))
        else:
            sample.label.add(key=strings.index(key), num=value, num_unit=strings.index(unit))
    return sample.SerializeToString()
