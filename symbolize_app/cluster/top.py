"""Flat and cumulative weight by function, for the cluster and for each node."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from symbolize_app.cluster.model import Cluster, Node, SampleType
from symbolize_app.cluster.outliers import Outlier, find_outliers
from symbolize_app.cluster.sites import Sites, StackFrame

NO_STACK = "[no stack]"


class Row(NamedTuple):
    name: str
    flat: int
    cumulative: int


@dataclass(frozen=True)
class Weights:
    """By function name. The flat weights add up to `total`."""

    total: int
    magnitude: int  # what shares are of: the total with every sample taken as positive
    flat: dict[str, int]
    cumulative: dict[str, int]  # a function counts once in a stack, however often it recurs

    def rows(self, limit: int | None = None) -> list[Row]:
        """By flat weight, then cumulative, whatever their signs; then by name."""
        keys = [
            (-abs(self.flat.get(name, 0)), -abs(weight), name)
            for name, weight in self.cumulative.items()
            if weight or self.flat.get(name)
        ]
        best = sorted(keys) if limit is None else heapq.nsmallest(limit, keys)
        return [Row(name, self.flat.get(name, 0), self.cumulative[name]) for _, _, name in best]


@dataclass(frozen=True)
class Top:
    cluster: Cluster  # the nodes that lack the sample type are absent from it
    sample_type: SampleType
    overall: Weights
    by_node: dict[str, Weights]
    outliers: list[Outlier]
    shared: set[str]  # the functions that the linker folded with others
    unnamed: dict[str, str]  # the rows that stand for a binary's unnamed frames, with the reason


def top(cluster: Cluster, sample_type: SampleType) -> Top:
    """Of the stacks as they are: apply `hidden.without_hidden` first for the default view."""
    cluster = cluster.having(sample_type)
    sites_of: dict[str, list[int]] = defaultdict(list)
    frames: list[StackFrame] = []
    for site_id, site in cluster.sites.by_id.items():
        frames += site.frames
        for name in {frame.name for frame in site.frames}:
            sites_of[name].append(site_id)
    by_node = {
        node.name: _weigh(node, sample_type, cluster.sites, sites_of) for node in cluster.nodes
    }
    overall = Weights(
        sum(each.total for each in by_node.values()),
        sum(each.magnitude for each in by_node.values()),
        _add_up(each.flat for each in by_node.values()),
        _add_up(each.cumulative for each in by_node.values()),
    )
    flat = {name: weights.flat for name, weights in by_node.items()}
    return Top(
        cluster,
        sample_type,
        overall,
        by_node,
        find_outliers(cluster.nodes, flat),
        shared={frame.name for frame in frames if frame.shared},
        unnamed={frame.name: frame.unnamed for frame in frames if frame.unnamed},
    )


def _weigh(
    node: Node, sample_type: SampleType, sites: Sites, sites_of: dict[str, list[int]]
) -> Weights:
    weights = node.weights[sample_type]
    flat: dict[str, int] = defaultdict(int)
    samples_at: list[list[int]] = [[] for _ in range(len(sites.by_id) + 1)]
    for sample, (stack, weight) in enumerate(zip(node.stacks, weights)):
        if weight:
            flat[sites[stack[0]].frames[0].name if stack else NO_STACK] += weight
            for site_id in stack:
                samples_at[site_id].append(sample)
    cumulative = {NO_STACK: flat[NO_STACK]} if NO_STACK in flat else {}
    for name, site_ids in sites_of.items():
        if samples := set[int]().union(*map(samples_at.__getitem__, site_ids)):
            cumulative[name] = sum(map(weights.__getitem__, samples))
    return Weights(sum(weights), sum(map(abs, weights)), dict(flat), cumulative)


def _add_up(tables: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = defaultdict(int)
    for table in tables:
        for name, weight in table.items():
            total[name] += weight
    return dict(total)
