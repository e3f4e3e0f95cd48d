"""The nodes that stand out from those that run the same program, and the functions to blame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from symbolize_app.analysis.model import Node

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
        odd = [name for name, total in totals.items() if _stands_out(total, middle, spread)]
        usual = _medians([flat[name] for name in names]) if odd else {}
        for name in odd:
            causes = _causes(flat[name], usual, totals[name] - middle)
            outliers.append(Outlier(name, program, len(names), totals[name], middle, causes))
    return sorted(outliers, key=lambda each: -abs(each.total - each.median))


def _stands_out(total: int, middle: int, spread: float) -> bool:
    is_near = middle != 0 and LOW < total / middle < HIGH
    return not is_near and abs(total - middle) > DEVIATIONS * spread


def _medians(tables: list[Mapping[str, int]]) -> dict[str, int]:
    names = sorted(set[str]().union(*tables))
    return {name: round(median(table.get(name, 0) for table in tables)) for name in names}


def _causes(own: Mapping[str, int], usual: dict[str, int], gap: int) -> list[Cause]:
    candidates = (Cause(name, own.get(name, 0), weight) for name, weight in usual.items())
    causes = [each for each in candidates if (each.flat - each.median) / gap >= MIN_CAUSE_SHARE]
    return sorted(causes, key=lambda each: -abs(each.flat - each.median))[:MAX_CAUSES]
