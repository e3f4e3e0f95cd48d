"""One read of a profile, keeping only what naming it needs: its bare addresses."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from symbolize_app.dump import paths
from symbolize_app.dump.discover import Entry
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.errors import SymbolizeError
from symbolize_app.profile import formats
from symbolize_app.profile.addresses import Region, regions
from symbolize_app.profile.apply import named_positions
from symbolize_app.profile.model import Profile, is_output, text
from symbolize_app.profile.nodes import ALL_NODES, spans_nodes
from symbolize_app.profile.weights import Weights, weigh
from symbolize_app.record import NodeError, ProfileRecord, Status

TOO_LARGE = "too large for this machine's memory"


class Mapped(NamedTuple):
    """A mapping's file, as the profile spells it. Both are empty for an address with no mapping."""

    path: str = ""
    build_id: str = ""


class Usage(NamedTuple):
    """A mapping that samples refer to, and its bare locations among theirs."""

    mapping_id: int
    mapped: Mapped
    region: Region | None
    positions: array[int]  # in `profile.location`
    addresses: array[int]


@dataclass
class Survey:
    entry: Entry
    record: ProfileRecord  # FAILED or SKIPPED if unreadable, else OK until it is judged
    size: int = 0
    sha256: str = ""
    format: str = ""
    time_nanos: int = 0
    is_output: bool = False
    unnameable: str = ""
    errors: tuple[NodeError, ...] = ()
    usages: list[Usage] = field(default_factory=list)

    @property
    def is_readable(self) -> bool:
        return self.record.status in (Status.OK, Status.PARTIAL)

    @property
    def listed_binaries(self) -> Sequence[ListedBinary]:
        """A match by path holds only for the very profiles that were packed."""
        manifest = self.entry.manifest
        if any(each.sha256 == self.sha256 for each in manifest.profiles):
            return manifest.binaries
        return [each for each in manifest.binaries if not each.matched_by_path]

    def give_up(self, status: Status, reason: str) -> None:
        self.record.status, self.record.reason = status, reason

    def read_again(self) -> Profile:
        """A run holds one profile at a time. Raises `SymbolizeError`."""
        data = self.entry.member.read()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise SymbolizeError(f"{self.record.path} changed during the run; run it again")
        return formats.read_again(data, self.format)

    @cached_property
    def weights(self) -> dict[int, Weights]:
        """By mapping ID. On demand, as it is slow and a wholly named profile needs none."""
        bare = {usage.mapping_id: usage.positions for usage in self.usages}
        try:
            return weigh(self.read_again(), bare)
        except SymbolizeError:  # writing it will fail for the same reason, and say so
            return {key: Weights([1] * len(each), len(each)) for key, each in bare.items()}


def survey(entry: Entry) -> Survey:
    """Never raises for a bad file: its record says what is wrong."""
    record = ProfileRecord(entry.path, entry.node, paths.kind_of(entry.path), Status.OK)
    result = Survey(entry, record)
    try:
        data = entry.member.read()
        result.size, result.sha256 = len(data), hashlib.sha256(data).hexdigest()
        reading = formats.read(data)
        profile = reading.profile
        result.usages = _usages(profile)
    except SymbolizeError as error:
        is_other = isinstance(error, formats.NotAProfile)
        is_other |= bool(entry.member.refusal) and not entry.named
        result.give_up(Status.SKIPPED if is_other else Status.FAILED, str(error))
    except MemoryError:
        result.give_up(Status.FAILED, TOO_LARGE)
    else:
        record.kind = reading.kind
        if spans_nodes(profile, reading.kind):
            record.node = ALL_NODES
        result.format, result.unnameable = reading.format, reading.unnameable
        result.time_nanos, result.is_output = profile.time_nanos, is_output(profile)
        result.is_output |= entry.path.endswith(paths.OUTPUT_SUFFIX)  # or it would overwrite itself
        result.errors = reading.errors
        if not profile.sample:
            result.give_up(Status.SKIPPED, "empty: a profile with no samples")
    return result


def mapped_files(profile: Profile) -> dict[int, Mapped]:
    """By mapping ID."""
    return {
        each.id: Mapped(text(profile, each.filename), text(profile, each.build_id))
        for each in profile.mapping
    }


def _usages(profile: Profile) -> list[Usage]:
    files, spans, named = mapped_files(profile), regions(profile), named_positions(profile)
    sampled = set(chain.from_iterable([sample.location_id[:] for sample in profile.sample]))
    usages: dict[int, Usage] = {}
    for position, location in enumerate(profile.location):
        if location.id in sampled:
            if (key := location.mapping_id) not in usages:
                mapped = files.get(key, Mapped())
                usages[key] = Usage(key, mapped, spans.get(key), array("I"), array("Q"))
            if position not in named:
                usages[key].positions.append(position)
                usages[key].addresses.append(location.address)
    return list(usages.values())
