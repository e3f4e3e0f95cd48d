"""The nodes whose totals stand out from their peers', and the places that explain it."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.noise import LOCK_DELAY, noise_of
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.rates import common_length
from symbolize_app.profile.table import Capture, SampleType

MIN_PEERS = 3  # of two nodes, neither is the odd one
HIGH, LOW = 1.5, 0.5  # times the median
DEVIATIONS = 3  # median absolute deviations, so that a wide spread has no outliers
MAX_CAUSES = 3
MIN_CAUSE_SHARE = 0.1  # of the node's distance from the median


class Cause(NamedTuple):
    place: Place
    flat: int
    median: int


class Outlier(NamedTuple):
    node: str
    program: str
    peers: int  # this node included
    total: int
    median: int
    causes: list[Cause]  # the largest first
    scaled_to_nanos: int  # where the captures differ in length, the one that the weights are for
    is_beyond_noise: bool  # so that `findings` reports the total too


def find_outliers(
    cluster: Cluster, sample_type: SampleType, flat: Mapping[str, Mapping[Place, int]]
) -> list[Outlier]:
    """Furthest from its median first. `flat` holds each node's flat weights."""
    incomplete = {each.path for each in cluster.caveats}
    outliers = []
    for group in cluster.peer_groups():
        if len(group) < MIN_PEERS:
            continue
        length = common_length(group)
        tables = [_for_length(flat[each.node], each, length) for each in group]
        totals = [sum(each.values()) for each in tables]
        middle = round(median(totals))
        spread = median(abs(total - middle) for total in totals)
        usual, noise = None, noise_of(group, sample_type)
        for capture, table, total in zip(group, tables, totals):
            may_be_cut = total < middle and capture.path in incomplete
            if _stands_out(total, middle, spread) and not may_be_cut:
                peers = [each for peer, each in zip(group, totals) if peer is not capture]
                is_beyond_noise = noise is not None and noise.total_differs(total, peers)
                if noise and noise.tolerance is LOCK_DELAY and total - middle < noise.least:
                    continue
                # A block profile's total is mostly idle waits, which findings leave out.
                is_beyond_noise &= cluster.kind != "block"
                usual = usual or _medians(tables)
                program, causes = (
                    cluster.table.program_of(capture),
                    _causes(table, usual, total - middle),
                )
                outliers.append(
                    Outlier(
                        capture.node,
                        program,
                        len(group),
                        total,
                        middle,
                        causes,
                        length,
                        is_beyond_noise,
                    )
                )
    return sorted(outliers, key=lambda each: -abs(each.total - each.median))


def _for_length(flat: Mapping[Place, int], capture: Capture, nanos: int) -> Mapping[Place, int]:
    if not nanos:
        return flat
    return {place: round(weight * nanos / capture.duration_nanos) for place, weight in flat.items()}


def _stands_out(total: int, middle: int, spread: float) -> bool:
    is_near = middle != 0 and LOW < total / middle < HIGH
    return not is_near and abs(total - middle) > DEVIATIONS * spread


def _medians(tables: list[Mapping[Place, int]]) -> dict[Place, int]:
    places = sorted(set[Place]().union(*tables))
    return {place: round(median(table.get(place, 0) for table in tables)) for place in places}


def _causes(own: Mapping[Place, int], usual: dict[Place, int], gap: int) -> list[Cause]:
    candidates = (Cause(place, own.get(place, 0), weight) for place, weight in usual.items())
    causes = [each for each in candidates if (each.flat - each.median) / gap >= MIN_CAUSE_SHARE]
    return sorted(causes, key=lambda each: -abs(each.flat - each.median))[:MAX_CAUSES]
