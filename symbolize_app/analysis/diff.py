"""Finds what grew and shrank between two clusters. Places match by name, so builds may differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from symbolize_app.analysis.breakdown import Frames, Row, added_up, break_down
from symbolize_app.analysis.cluster import Cluster, ClusterProblem, common_length, scaled
from symbolize_app.analysis.top import Top, rank
from symbolize_app.profile.own_code import OwnCode
from symbolize_app.profile.table import Capture, Label, Place, SampleType, Table
from symbolize_app.util.problems import Problem

BASE_LABEL = Label("pprof::base", "true")  # how `pprof -diff_base` marks what it subtracts


class Pair(NamedTuple):
    base: int
    new: int

    @property
    def change(self) -> int:
        return self.new - self.base


class Change(NamedTuple):
    place: Place
    flat: Pair
    cumulative: Pair


class NodeChange(NamedTuple):
    node: str
    total: Pair
    has_namesake: bool  # else it is compared with the mean of the base's nodes
    place: Place | None  # where the flat weight moved furthest in the total's direction


class Diff:
    def __init__(
        self, shown: Sequence[Cluster], taken: Sequence[Cluster], sample_type: SampleType, by: str
    ) -> None:
        """`shown` has the base and the new side, and `taken` has both before `as_rates`."""
        self.base, self.new = (Top(side, sample_type, by) for side in shown)
        self.total = Pair(self.base.overall.total, self.new.overall.total)
        self.taken = taken
        self.scaled_to_nanos = common_length([*taken[0].nodes, *taken[1].nodes])

    def changes(self, sort: str) -> list[Change]:
        """Returns the places that differ, the largest change first, whatever its sign."""
        base, new = self.base.overall, self.new.overall
        every = (
            Change(
                place,
                Pair(base.flat.get(place, 0), new.flat.get(place, 0)),
                Pair(base.cumulative.get(place, 0), new.cumulative.get(place, 0)),
            )
            for place in {*base.cumulative, *new.cumulative}
        )
        changed = (change for change in every if change.flat.change or change.cumulative.change)
        return sorted(
            changed, key=lambda c: rank(sort, c.place, c.flat.change, c.cumulative.change)
        )

    def breakdown(self, own: OwnCode) -> tuple[Row, ...]:
        """Returns the call tree of what grew or, if the total fell, of what shrank (negative)."""
        cluster, sign = self.new.cluster, -1 if self.total.change < 0 else 1
        new, base = (
            added_up(node.weights(side.sample_type) for node in side.cluster.nodes)
            for side in (self.new, self.base)[::sign]
        )
        rows, _ = break_down(Frames(own), new, base, cluster.kind)
        return tuple(row._replace(weight=sign * row.weight) for row in rows)

    def by_node(self) -> list[NodeChange]:
        """Returns how each node on the diff's newer side changed, the largest change first."""
        count, overall = len(self.base.by_node), self.base.overall
        mean = {place: weight // count for place, weight in overall.flat.items()}
        changes = []
        for node, new in self.new.by_node.items():
            old = self.base.by_node.get(node)
            total = Pair(old.total if old else overall.total // count, new.total)
            before, sign = old.flat if old else mean, 1 if total.change > 0 else -1
            moves = {p: new.flat.get(p, 0) - before.get(p, 0) for p in {*before, *new.flat}}
            place = max(sorted(moves), key=lambda p: sign * moves[p]) if total.change else None
            changes.append(NodeChange(node, total, old is not None, place))
        return sorted(changes, key=lambda change: -abs(change.total.change))


def in_common(base: Cluster, new: Cluster) -> tuple[Cluster, Cluster]:
    """Keeps the nodes that both sides have, so that a missing node is not taken for a change.

    Sides with no name in common, such as two nodes or two sets of pods, stay whole.
    """
    # A crash log lists the runtime's own goroutines too, so it is not compared with a profile.
    before, after = ({(c.node, c.is_from_log) for c in side.nodes} for side in (base, new))
    shared = {node for node, _ in before & after}

    def narrowed(side: Cluster) -> Cluster:
        alone = [capture.node for capture in side.nodes if capture.node not in shared]
        absent = [Problem(ClusterProblem.ON_ONE_SIDE, node, side.kind) for node in alone]
        nodes = [capture for capture in side.nodes if capture.node in shared]
        return replace(side, nodes=nodes, absent=[*side.absent, *absent])

    return (narrowed(base), narrowed(new)) if shared else (base, new)


def as_rates(base: Cluster, new: Cluster) -> Iterator[Cluster]:
    """Yields both sides, scaled to one length if their lengths differ."""
    length = common_length([*base.nodes, *new.nodes])
    for side in base, new:
        is_unknown = side.kind == "cpu" and not all(node.duration_nanos for node in side.nodes)
        caveats = side.caveats + is_unknown * [Problem(ClusterProblem.LENGTH_UNKNOWN)]
        yield replace(side, nodes=[scaled(node, length) for node in side.nodes], caveats=caveats)


def subtracted(table: Table, capture: Capture) -> Capture:
    """Negates and labels a capture, as pprof writes the base of a diff."""
    values = {type_: [-value for value in column] for type_, column in capture.values.items()}
    negative = replace(capture, values={**values})
    return table.relabelled(negative, lambda labels: (*labels, BASE_LABEL))
