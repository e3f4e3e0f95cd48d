"""The nodes that stand out from those that run the same program, and the functions to blame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from symbolize_app.cluster.model import Node

MIN_PEERS = 3  # of two nodes, neither is the odd one
HIGH, LOW = 1.5, 0.5  # times the median
DEVIATIONS = 3  # median absolute deviations, so that a wide spread has no outliers
MAX_CAUSES = 3
MIN_CAUSE_SHARE = 0.1  # of the node's distance from the median


class Cause(NamedTuple):
    name: str
    flat: int
    median: int


class Outlier(NamedTuple):
    node: str
    program: str
    peers: int  # the nodes that run the program, this one included
    total: int
    median: int
    causes: list[Cause]  # the largest first


def find_outliers(nodes: Sequence[Node], flat: Mapping[str, Mapping[str, int]]) -> list[Outlier]:
    """Furthest from its median first. `flat` holds each node's flat weight by function."""
    programs = defaultdict(list)
    for node in nodes:
        programs[node.program].append(node.name)
    outliers = []
    for program, names in programs.items():
        if len(names) < MIN_PEERS:
            continue
        totals = {name: sum(flat[name].values()) for name in names}
        middle = round(median(totals.values()))
        spread = median(abs(total - middle) for total in totals.values())
        for name, total in totals.items():
            is_far = not LOW * abs(middle) < abs(total) < HIGH * abs(middle) or total * middle < 0
            if is_far and abs(total - middle) > DEVIATIONS * spread:
                causes = _causes(flat[name], [flat[peer] for peer in names], total - middle)
                outliers.append(Outlier(name, program, len(names), total, middle, causes))
    return sorted(outliers, key=lambda each: -abs(each.total - each.median))


def _causes(own: Mapping[str, int], peers: list[Mapping[str, int]], gap: int) -> list[Cause]:
    candidates = (
        Cause(name, own.get(name, 0), round(median(peer.get(name, 0) for peer in peers)))
        for name in sorted(set[str]().union(*peers))
    )
    causes = [each for each in candidates if (each.flat - each.median) / gap >= MIN_CAUSE_SHARE]
    return sorted(causes, key=lambda each: -abs(each.flat - each.median))[:MAX_CAUSES]
