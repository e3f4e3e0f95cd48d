"""One read of a profile, keeping only what naming it needs: its bare addresses and their weight."""

from __future__ import annotations

import hashlib
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from symbolize_app.cluster.spanning import ALL_NODES, spans_nodes
from symbolize_app.dump import paths
from symbolize_app.dump.discover import Entry
from symbolize_app.errors import SymbolizeError
from symbolize_app.profile import formats
from symbolize_app.profile.addresses import Region, regions
from symbolize_app.profile.apply import named_positions
from symbolize_app.profile.model import Profile, default_column, is_output, text
from symbolize_app.record import NodeError, ProfileRecord, Status

TOO_LARGE = "too large for this machine's memory"


class Mapped(NamedTuple):
    """A mapping's file, as the profile spells it. Both are empty for an address with no mapping."""

    path: str = ""
    build_id: str = ""


@dataclass
class Usage:
    """The locations of one mapping that samples refer to. The arrays hold the bare ones."""

    mapped: Mapped
    region: Region | None
    named_weight: float = 0
    positions: array[int] = field(default_factory=lambda: array("I"))  # in `profile.location`
    addresses: array[int] = field(default_factory=lambda: array("Q"))
    weights: array[float] = field(default_factory=lambda: array("d"))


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

    def give_up(self, status: Status, reason: str) -> None:
        self.record.status, self.record.reason = status, reason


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
    files, spans = mapped_files(profile), regions(profile)
    by_mapping: defaultdict[int, list[int]] = defaultdict(list)
    locations = profile.location[:]
    for position, location in enumerate(locations):
        by_mapping[location.mapping_id].append(position)
    usages = {key: Usage(files.get(key, Mapped()), spans.get(key)) for key in by_mapping}

    named = named_positions(profile)
    if len(named) == len(locations):  # Go's profiles: nothing to weigh against
        return list(usages.values())
    weight_by_id = _location_weights(profile)
    weights = [weight_by_id.get(location.id) for location in locations]
    for key, positions in by_mapping.items():
        usage = usages[key]
        usage.named_weight = sum(weights[each] or 0 for each in named.intersection(positions))
        bare = [each for each in positions if weights[each] is not None and each not in named]
        usage.positions.extend(bare)
        usage.addresses.extend([locations[each].address for each in bare])
        usage.weights.extend([weights[each] or 0 for each in bare])
    return [each for each in usages.values() if each.addresses or each.named_weight]


def _location_weights(profile: Profile) -> dict[int, int]:
    """Each frame counts its sample's absolute default value, or 1 where none has any."""
    column = default_column(profile)
    values = [] if column is None else [abs(sample.value[column]) for sample in profile.sample]
    if not any(values):
        values = [1] * len(profile.sample)
    weights: defaultdict[int, int] = defaultdict(int)
    for sample, value in zip(profile.sample, values):
        for location_id in sample.location_id[:]:  # a slice is a list, and much faster to walk
            weights[location_id] += value
    return weights
