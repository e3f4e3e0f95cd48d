"""How much of a profile each location stands for."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from symbolize_app.profile.model import Profile, default_column


class Weights(NamedTuple):
    """Of one mapping's frames."""

    chosen: Sequence[float]  # of each location that was asked about
    total: float


def weigh(profile: Profile, positions: Mapping[int, Sequence[int]]) -> dict[int, Weights]:
    """Both by mapping ID. A frame counts its sample's absolute default value; 1 if all are 0."""
    column = default_column(profile)
    values = [] if column is None else [abs(sample.value[column]) for sample in profile.sample]
    if not any(values):
        values = [1] * len(profile.sample)
    by_id: defaultdict[int, int] = defaultdict(int)
    for sample, value in zip(profile.sample, values):
        for location_id in sample.location_id[:]:  # a slice is a list, and much faster to walk
            by_id[location_id] += value
    by_position = [by_id[location.id] for location in profile.location]
    totals: defaultdict[int, int] = defaultdict(int)
    for location, weight in zip(profile.location, by_position):
        totals[location.mapping_id] += weight
    return {
        key: Weights(array("d", [by_position[each] for each in chosen]), totals[key])
        for key, chosen in positions.items()
    }
