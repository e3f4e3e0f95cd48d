"""Reads and extends pprof's protobuf message, which every format is first converted to."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from symbolize_app.profile.profile_pb2 import Profile, Sample
from symbolize_app.profile.table import Label, Labels, Mapping
from symbolize_app.util.utf8 import decode, encode

__all__ = ["Profile", "Sample"]

INT64 = range(-(1 << 63), 1 << 63)
# Our outputs end their string table with this, which identifies them and which no viewer shows.
OUTPUT_MARK = b"written by symbolize"
LABEL_FIELDS = attrgetter("key", "str", "num", "num_unit")


class Strings:
    """Appends each string to a profile's table once, and adds records that refer to strings."""

    def __init__(self, profile: Profile) -> None:
        self._table, self._mappings = profile.string_table, profile.mapping
        if not self._table:
            self._table.append(b"")
        self._indexes = {raw: index for index, raw in enumerate(self._table)}
        self._indexes[b""] = 0

    def index(self, value: str | bytes) -> int:
        raw = value if isinstance(value, bytes) else encode(value)
        index = self._indexes.get(raw)
        if index is None:
            index = self._indexes[raw] = len(self._table)
            self._table.append(raw)
        return index

    def add_labels(self, sample: Sample, labels: Iterable[Label]) -> None:
        for key, value, unit in labels:
            if isinstance(value, str):
                sample.label.add(key=self.index(key), str=self.index(value))
            else:
                sample.label.add(key=self.index(key), num=value, num_unit=self.index(unit))

    def add_mapping(self, mapping: Mapping) -> int:
        return self._mappings.add(
            id=len(self._mappings) + 1,
            memory_start=mapping.start,
            memory_limit=mapping.limit,
            file_offset=mapping.offset,
            filename=self.index(mapping.path),
            build_id=self.index(mapping.build_id),
        ).id


def text(profile: Profile, index: int) -> str:
    return decode(profile.string_table[index])


def decode_labels(profile: Profile, encoded: Iterable[tuple[int, ...]]) -> Labels:
    """Decodes a sample's labels from their `LABEL_FIELDS`, and drops any label that repeats."""
    labels = []
    for key, string, number, unit in dict.fromkeys(encoded):
        value = text(profile, string) if string or not (number or unit) else number
        labels.append(Label(text(profile, key), value, text(profile, unit)))
    return tuple(dict.fromkeys(labels))


def sample_types(profile: Profile) -> list[tuple[str, str]]:
    """Returns the name and the unit of each value column."""
    return [(text(profile, kind.type), text(profile, kind.unit)) for kind in profile.sample_type]


def default_column(profile: Profile) -> int:
    """Returns the value column that pprof shows, which is the declared one or else the last."""
    names = [name for name, _ in sample_types(profile)]
    declared = text(profile, profile.default_sample_type)
    return names.index(declared) if declared and declared in names else len(names) - 1


def is_output(profile: Profile) -> bool:
    return bool(profile.string_table) and profile.string_table[-1] == OUTPUT_MARK
