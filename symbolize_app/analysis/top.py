"""Flat and cumulative weight by function, for the cluster and for each node."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from symbolize_app.analysis.model import Cluster, Node, SampleType
from symbolize_app.analysis.outliers import Outlier, find_outliers
from symbolize_app.analysis.sites import Sites, Stack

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


def top(cluster: Cluster, sample_type: SampleType, limit: int | None = None) -> Top:
    """Of the stacks as they are: apply `hidden.without_hidden` first for the default view.

    With `limit`, only that many rows of each table can be asked for, at a fraction of the cost.
    """
    cluster = cluster.having(sample_type)
    flat = {node.name: _flat(node, sample_type, cluster.sites) for node in cluster.nodes}
    overall_flat = _add_up(flat.values())
    sites_of = _sites_by_function(cluster.sites, _contenders([overall_flat, *flat.values()], limit))
    by_node = {}
    for node in cluster.nodes:
        weights = node.weights[sample_type]
        cumulative = _cumulative(node.stacks, weights, sites_of)
        if NO_STACK in flat[node.name]:
            cumulative[NO_STACK] = flat[node.name][NO_STACK]
        magnitude = sum(map(abs, weights))
        by_node[node.name] = Weights(sum(weights), magnitude, flat[node.name], cumulative)
    overall = Weights(
        sum(each.total for each in by_node.values()),
        sum(each.magnitude for each in by_node.values()),
        overall_flat,
        _add_up(each.cumulative for each in by_node.values()),
    )
    frames = [frame for site in cluster.sites.by_id.values() for frame in site.frames]
    return Top(
        cluster,
        sample_type,
        overall,
        by_node,
        find_outliers(cluster.nodes, flat),
        shared={frame.name for frame in frames if frame.shared},
        unnamed={frame.name: frame.unnamed for frame in frames if frame.unnamed},
    )


def _flat(node: Node, sample_type: SampleType, sites: Sites) -> dict[str, int]:
    flat: dict[str, int] = defaultdict(int)
    for stack, weight in zip(node.stacks, node.weights[sample_type]):
        if weight:
            flat[sites[stack[0]].frames[0].name if stack else NO_STACK] += weight
    return dict(flat)


def _contenders(tables: list[dict[str, int]], limit: int | None) -> set[str] | None:
    """The functions that can be among any table's first rows. None where all can."""
    if limit is None:
        return None
    names: set[str] = set()
    for flat in tables:
        heaviest = heapq.nlargest(limit, filter(None, map(abs, flat.values())))
        if len(heaviest) < limit:
            return None
        names.update(name for name, weight in flat.items() if abs(weight) >= heaviest[-1])
    return names


def _sites_by_function(sites: Sites, names: set[str] | None) -> dict[str, list[int]]:
    sites_of = defaultdict(list)
    for site_id, site in sites.by_id.items():
        for name in {frame.name for frame in site.frames}:
            if names is None or name in names:
                sites_of[name].append(site_id)
    return sites_of


def _cumulative(
    stacks: list[Stack], weights: list[int], sites_of: dict[str, list[int]]
) -> dict[str, int]:
    """By sets of samples, since a step for each frame would be too slow."""
    wanted = set[int]().union(*sites_of.values())
    samples_at: dict[int, list[int]] = {site_id: [] for site_id in wanted}
    for sample, stack in compress(enumerate(stacks), weights):
        for site_id in wanted.intersection(stack):
            samples_at[site_id].append(sample)
    cumulative = {}
    for name, site_ids in sites_of.items():
        if samples := set[int]().union(*map(samples_at.__getitem__, site_ids)):
            cumulative[name] = sum(map(weights.__getitem__, samples))
    return cumulative


def _add_up(tables: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = defaultdict(int)
    for table in tables:
        for name, weight in table.items():
            total[name] += weight
    return dict(total)
