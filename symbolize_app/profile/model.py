"""The one profile model: pprof's own messages, and the few things everyone asks of them."""

from __future__ import annotations

import gzip

from symbolize_app.profile.profile_pb2 import (
    Function,
    Label,
    Line,
    Location,
    Mapping,
    Profile,
    Sample,
    ValueType,
)
from symbolize_app.util.utf8 import decode, encode

__all__ = ["Function", "Label", "Line", "Location", "Mapping", "Profile", "Sample", "ValueType"]

# An unreferenced last string, so that we know our outputs under any name and no viewer shows it.
_OUTPUT_MARK = b"written by symbolize"


class Strings:
    """Appends to a profile's string table, each string once."""

    def __init__(self, profile: Profile) -> None:
        self._table = profile.string_table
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


def text(profile: Profile, index: int) -> str:
    return decode(profile.string_table[index])


def sample_types(profile: Profile) -> list[tuple[str, str]]:
    """The (type, unit) of each value column."""
    return [(text(profile, each.type), text(profile, each.unit)) for each in profile.sample_type]


def default_column(profile: Profile) -> int | None:
    """The value column that pprof shows: the declared one, else the last. None without columns."""
    names = [name for name, _ in sample_types(profile)]
    declared = text(profile, profile.default_sample_type)
    if declared and declared in names:
        return names.index(declared)
    return len(names) - 1 if names else None


def mark_as_output(profile: Profile) -> None:
    if not is_output(profile):
        profile.string_table.append(_OUTPUT_MARK)


def is_output(profile: Profile) -> bool:
    return bool(profile.string_table) and profile.string_table[-1] == _OUTPUT_MARK


def to_gzip(profile: Profile, level: int = 1) -> bytes:
    """A pprof file, marked as our output. Equal profiles give equal bytes."""
    mark_as_output(profile)
    return gzip.compress(profile.SerializeToString(), level, mtime=0)
