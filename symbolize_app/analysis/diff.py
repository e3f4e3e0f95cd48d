"""What grew and shrank between two clusters. Functions match by name, so builds may differ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from symbolize_app.analysis import spanning
from symbolize_app.analysis.merge import write_profile
from symbolize_app.analysis.model import Cluster, Node, SampleType, Tag
from symbolize_app.analysis.top import Top
from symbolize_app.profile.model import Profile

BASE_TAG = Tag("pprof::base", "true")  # how `pprof -diff_base` marks what it subtracts


class Pair(NamedTuple):
    base: int
    new: int

    @property
    def change(self) -> int:
        return self.new - self.base


class Change(NamedTuple):
    name: str
    flat: Pair
    cumulative: Pair


@dataclass(frozen=True)
class Diff:
    base: Top
    new: Top

    @property
    def total(self) -> Pair:
        return Pair(self.base.overall.total, self.new.overall.total)

    def changes(self) -> list[Change]:
        """The functions that differ, the largest flat change first, whatever its sign."""
        base, new = self.base.overall, self.new.overall
        every = (
            Change(
                name,
                Pair(base.flat.get(name, 0), new.flat.get(name, 0)),
                Pair(base.cumulative.get(name, 0), new.cumulative.get(name, 0)),
            )
            for name in {*base.cumulative, *new.cumulative}
        )
        return sorted(
            (each for each in every if each.flat.change or each.cumulative.change),
            key=lambda each: (-abs(each.flat.change), -abs(each.cumulative.change), each.name),
        )


def diff_profile(base: Cluster, new: Cluster, sample_type: SampleType) -> Profile:
    """`new` less `base`, as pprof writes it. They share their sites, and all nodes the type."""
    comments = [
        f"{side}: {line}"
        for side, cluster in (("base", base), ("new", new))
        for line in spanning.describe(cluster)
    ]
    nodes = [*new.nodes, *map(_subtracted, base.nodes)]
    return write_profile(nodes, new.sites, sample_type, comments)


def _subtracted(node: Node) -> Node:
    return replace(
        node,
        tags=[(*tags, BASE_TAG) for tags in node.tags],
        weights={each: [-weight for weight in column] for each, column in node.weights.items()},
    )
