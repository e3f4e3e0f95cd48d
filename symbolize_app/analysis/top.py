"""Flat and cumulative weight by place, for the cluster and for each node."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.outliers import Outlier, find_outliers
from symbolize_app.analysis.places import Place, Places, line_place
from symbolize_app.profile.table import NO_STACK, Location, SampleType, Table
from symbolize_app.util.problems import Problem

_Key = TypeVar("_Key")


class TopRow(NamedTuple):
    place: Place
    flat: int
    cumulative: int


@dataclass(frozen=True)
class Weights:
    """The flat weights add up to `total`."""

    total: int
    magnitude: int  # what shares are of: the total with every sample taken as positive
    flat: dict[Place, int]
    cumulative: dict[Place, int]  # a place counts once in a stack, however often it recurs

    def rows(self, limit: int | None = None, sort: str = "flat") -> list[TopRow]:
        """By one weight and then the other, whatever their signs; then by name."""
        rows = [TopRow(at, self.flat.get(at, 0), weight) for at, weight in self.cumulative.items()]

        def rank(row: TopRow) -> tuple[int, int, Place]:
            flat, cumulative = -abs(row.flat), -abs(row.cumulative)
            return (
                (flat, cumulative, row.place) if sort == "flat" else (cumulative, flat, row.place)
            )

        rows = [each for each in rows if each.flat or each.cumulative]
        return sorted(rows, key=rank) if limit is None else heapq.nsmallest(limit, rows, key=rank)


class Marks(NamedTuple):
    """What a reader must know of some places."""

    shared: set[Place]  # the linker folded them with other functions
    unnamed: dict[Place, Problem | None]  # they stand for a binary's unnamed code, with the reason


@dataclass(frozen=True)
class Top:
    cluster: Cluster  # the nodes that lack the sample type are absent from it
    sample_type: SampleType
    by: str
    overall: Weights
    by_node: dict[str, Weights]
    places: Places

    @cached_property
    def outliers(self) -> list[Outlier]:
        return find_outliers(self.cluster, {node: e.flat for node, e in self.by_node.items()})

    @cached_property
    def marks(self) -> Marks:
        marks = Marks(set(), {})
        for index, location in self._locations.items():
            if not location.lines or location.is_folded:
                outermost = self.places.found[self.places[index][-1]]
                if not location.lines:
                    marks.unnamed.setdefault(outermost, location.problem)
                elif self.by in ("function", "line"):
                    marks.shared.add(outermost)
        return marks

    @cached_property
    def sources(self) -> dict[str, Place]:
        """For each function's name: its heaviest line, else its file."""
        table = self.cluster.table
        lines: dict[Place, int] = defaultdict(int)
        for node in self.cluster.nodes:
            for stack, weight in node.weights(self.sample_type).items():
                if (leaf := table.stacks.leaf(stack)) is not None:
                    lines[line_place(table.lines_at(leaf)[0])] += abs(weight)
        functions = {line.function for each in self._locations.values() for line in each.lines}
        files = {each.name: Place(each.name, each.filename) for each in sorted(functions)}
        return files | {each.name: each for each in sorted(lines, key=lines.__getitem__)}

    @cached_property
    def _locations(self) -> dict[int, Location]:
        table, used = self.cluster.table, set[int]()
        for stack in set[int]().union(*(node.stacks for node in self.cluster.nodes)):
            used.update(table.stacks[stack])
        return {index: table.locations[index] for index in sorted(used)}


def top(
    cluster: Cluster, sample_type: SampleType, by: str = "function", limit: int | None = None
) -> Top:
    """Of the stacks as they are: hide and filter frames first.

    With `limit`, only that many rows by flat weight can be asked for, at a fraction of the cost.
    """
    cluster = cluster.having(sample_type)
    table, places = cluster.table, Places(cluster.table, by)
    weights = {node.node: node.weights(sample_type) for node in cluster.nodes}
    flat = {node: flat_weights(table, places, own) for node, own in weights.items()}
    wanted = _contenders([_add_up(flat.values()), *flat.values()], limit)
    at = places if wanted is None else _only(table, places, wanted)

    by_node = {}
    for node in cluster.nodes:
        own, values = flat[node.node], node.values[sample_type]
        cumulative = _cumulative(table, at, weights[node.node], wanted is not None)
        if (empty := places.index(Place(NO_STACK))) in own:
            cumulative[empty] = own[empty]
        named = ({places.found[i]: w for i, w in each.items()} for each in (own, cumulative))
        by_node[node.node] = Weights(sum(values), sum(map(abs, values)), *named)
    overall = Weights(
        sum(each.total for each in by_node.values()),
        sum(each.magnitude for each in by_node.values()),
        _add_up(each.flat for each in by_node.values()),
        _add_up(each.cumulative for each in by_node.values()),
    )
    return Top(cluster, sample_type, by, overall, by_node, places)


def flat_weights(table: Table, places: Places, weights: Mapping[int, int]) -> dict[int, int]:
    """From weights by stack to weights by the index of each leaf's place."""
    flat: dict[int, int] = defaultdict(int)
    for stack, weight in weights.items():
        leaf = table.stacks.leaf(stack)
        flat[places.index(Place(NO_STACK)) if leaf is None else places[leaf][0]] += weight
    return dict(flat)


def _contenders(tables: list[dict[int, int]], limit: int | None) -> set[int] | None:
    """The places that can be among any table's first rows. None where all can."""
    if limit is None:
        return None
    wanted: set[int] = set()
    for flat in tables:
        heaviest = heapq.nlargest(limit, filter(None, map(abs, flat.values())))
        if len(heaviest) < limit:
            return None
        wanted.update(place for place, weight in flat.items() if abs(weight) >= heaviest[-1])
    return wanted


def _only(table: Table, places: Places, wanted: set[int]) -> dict[int, tuple[int, ...]]:
    """Only the locations that have a wanted place, and only those places."""
    found = ((index, wanted.intersection(places[index])) for index in range(len(table.locations)))
    return {index: tuple(own) for index, own in found if own}


def _cumulative(
    table: Table, at: Mapping[int, tuple[int, ...]], weights: dict[int, int], is_sparse: bool
) -> dict[int, int]:
    cumulative: dict[int, int] = defaultdict(int)
    known = set(at) if is_sparse else None
    for stack, weight in weights.items():
        locations = (
            table.stacks[stack] if known is None else known.intersection(table.stacks[stack])
        )
        for place in set[int]().union(*map(at.__getitem__, locations)):
            cumulative[place] += weight
    return cumulative


def _add_up(tables: Iterable[dict[_Key, int]]) -> dict[_Key, int]:
    total: dict[_Key, int] = defaultdict(int)
    for table in tables:
        for key, weight in table.items():
            total[key] += weight
    return dict(total)
