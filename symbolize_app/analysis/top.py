"""Flat and cumulative weight by place, for the cluster and for each node."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.places import Place, Places, line_place
from symbolize_app.profile.table import NO_STACK, Capture, SampleType, Table
from symbolize_app.util.problems import Problem


class TopRow(NamedTuple):
    place: Place
    flat: int
    cumulative: int


class Weights:
    """Of one node or several. The flat weights add up to `total`."""

    def __init__(
        self,
        places: Places,
        nodes: Sequence[Capture],
        sample_type: SampleType,
        parts: Sequence[Weights] = (),
    ) -> None:
        """`parts` has each node's own weights, where there are several."""
        self._places, self._parts = places, parts
        self._nodes, self._sample_type = nodes, sample_type
        self.total = sum(each.total(sample_type) for each in nodes)
        # What shares are of: the total with every sample taken as positive.
        self.magnitude = sum(sum(map(abs, each.values[sample_type])) for each in nodes)

    @cached_property
    def flat(self) -> dict[Place, int]:
        return self._by_place(self._flat)

    @cached_property
    def cumulative(self) -> dict[Place, int]:
        """A place counts once in a stack, however often it recurs."""
        return self._by_place(self._all_cumulative)

    def rows(self, limit: int | None = None, sort: str = "flat") -> list[TopRow]:
        """By one weight and then the other, whatever their signs; then by name."""
        heaviest = heapq.nlargest(limit or 0, filter(None, map(abs, self._flat.values())))
        if sort == "flat" and len(heaviest) == limit:  # only these few need the costly weight
            wanted = {index for index, flat in self._flat.items() if abs(flat) >= heaviest[-1]}
            cumulative = self._cumulative(self._places.only(wanted))
        else:
            cumulative = self._all_cumulative
        found = self._places.found
        rows = [TopRow(found[at], self._flat.get(at, 0), each) for at, each in cumulative.items()]

        def rank(row: TopRow) -> tuple[int, int, Place]:
            flat, cumulative = -abs(row.flat), -abs(row.cumulative)
            return (
                (flat, cumulative, row.place) if sort == "flat" else (cumulative, flat, row.place)
            )

        return sorted((each for each in rows if each.flat or each.cumulative), key=rank)[:limit]

    @cached_property
    def _flat(self) -> dict[int, int]:
        if self._parts:
            return _add_up(each._flat for each in self._parts)
        return flat_weights(self._places.table, self._places, self._by_stack())

    @cached_property
    def _all_cumulative(self) -> dict[int, int]:
        if self._parts:
            return _add_up(each._all_cumulative for each in self._parts)
        return self._cumulative(None)

    def _cumulative(self, only: dict[int, list[int]] | None) -> dict[int, int]:
        """`only` has the wanted places of each location that has any."""
        if self._parts:
            return _add_up(each._cumulative(only) for each in self._parts)
        stacks, cumulative = self._places.table.stacks, defaultdict[int, int](int)
        places_at = self._places.__getitem__ if only is None else only.__getitem__
        wanted_in = iter if only is None else set(only).intersection
        for stack, weight in self._by_stack().items():
            for place in set[int]().union(*map(places_at, wanted_in(stacks[stack]))):
                cumulative[place] += weight
        if (empty := self._places.index(Place(NO_STACK))) in self._flat:
            cumulative[empty] = self._flat[empty]
        return cumulative

    def _by_stack(self) -> dict[int, int]:
        """Not kept: for 160 nodes, these would be larger than the table."""
        return self._nodes[0].weights(self._sample_type) if self._nodes else {}

    def _by_place(self, weights: dict[int, int]) -> dict[Place, int]:
        return dict(zip(map(self._places.found.__getitem__, weights), weights.values()))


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
    def marks(self) -> Marks:
        marks = Marks(set(), {})
        for index, location in enumerate(self.cluster.table.locations):
            if not location.lines or location.is_folded:
                outermost = self.places.found[self.places[index][-1]]
                if not location.lines and not marks.unnamed.get(outermost):
                    marks.unnamed[outermost] = location.problem
                elif location.lines and self.by in ("function", "line"):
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
        used = table.stacks.locations_in(s for node in self.cluster.nodes for s in node.stacks)
        functions = {line.function for each in used for line in table.locations[each].lines}
        files = {each.name: Place(each.name, each.filename) for each in sorted(functions)}
        return files | {each.name: each for each in sorted(lines, key=lines.__getitem__)}


def top(cluster: Cluster, sample_type: SampleType, by: str = "function") -> Top:
    """Of the stacks as they are: hide and filter frames first. Weights are summed on first use."""
    cluster, places = cluster.having(sample_type), Places(cluster.table, by)
    by_node = {each.node: Weights(places, [each], sample_type) for each in cluster.nodes}
    overall = Weights(places, cluster.nodes, sample_type, list(by_node.values()))
    return Top(cluster, sample_type, by, overall, by_node, places)


def flat_weights(table: Table, places: Places, weights: Mapping[int, int]) -> dict[int, int]:
    """From weights by stack to weights by the index of each leaf's place."""
    flat: dict[int, int] = defaultdict(int)
    for stack, weight in weights.items():
        leaf = table.stacks.leaf(stack)
        flat[places.index(Place(NO_STACK)) if leaf is None else places[leaf][0]] += weight
    return dict(flat)


def _add_up(tables: Iterable[dict[int, int]]) -> dict[int, int]:
    total: dict[int, int] = defaultdict(int)
    for table in tables:
        for key, weight in table.items():
            total[key] += weight
    return dict(total)
