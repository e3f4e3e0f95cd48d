"""pprof's own message, which every format is read into on its way to the sample table."""

from __future__ import annotations

from symbolize_app.profile.profile_pb2 import Profile, Sample
from symbolize_app.util.utf8 import decode, encode

__all__ = ["Profile", "Sample"]

# An unreferenced last string, so that we know our outputs under any name and no viewer shows it.
OUTPUT_MARK = b"written by symbolize"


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
        profile.string_table.append(OUTPUT_MARK)


def is_output(profile: Profile) -> bool:
    return bool(profile.string_table) and profile.string_table[-1] == OUTPUT_MARK
