"""The samples of one kind on every node: what all cluster views are computed from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

from symbolize_app.analysis.sites import Segment, Sites, Stack
from symbolize_app.record import NodeError
from symbolize_app.util.errors import UsageError
from symbolize_app.util.units import plural

HEAP_DEFAULT = "inuse_space"


class SampleType(NamedTuple):
    name: str
    unit: str  # every size is in `bytes` and every time in `nanoseconds`


class Tag(NamedTuple):
    """A pprof label."""

    key: str
    value: str | int
    unit: str = ""


Tags = tuple[Tag, ...]


class Source(NamedTuple):
    """The profile that counts for a node."""

    path: str
    why: str = ""  # empty where there was nothing to choose from
    default_type: SampleType | None = None
    period_type: SampleType | None = None
    period: int = 0
    time_nanos: int = 0
    duration_nanos: int = 0
    comments: tuple[str, ...] = ()
    pruning: tuple[str, str] = ("", "")  # pprof's drop_frames and keep_frames


@dataclass(frozen=True)
class Node:
    """`stacks`, `tags` and each of `weights` run in parallel, one entry to a sample."""

    name: str
    main: Segment | None  # None where the profile has no mappings
    source: Source
    stacks: list[Stack]
    tags: list[Tags]  # each tag once; never `node`
    weights: dict[SampleType, list[int]]

    @property
    def program(self) -> str:
        return self.main.binary if self.main else ""

    def chosen_as(self, why: str) -> Node:
        return replace(self, source=self.source._replace(why=why))

    def only(self, kept: Sequence[bool]) -> Node:
        return replace(
            self,
            stacks=list(compress(self.stacks, kept)),
            tags=list(compress(self.tags, kept)),
            weights={each: list(compress(column, kept)) for each, column in self.weights.items()},
        )


@dataclass(frozen=True)
class Cluster:
    kind: str
    sites: Sites
    nodes: list[Node]
    absent: list[NodeError] = field(default_factory=list)  # one for each node that is not counted
    caveats: list[NodeError] = field(default_factory=list)  # what else is missing
    filtered_by: str = ""  # the label filters, as the user wrote them

    @property
    def errors(self) -> list[NodeError]:
        return [*self.absent, *self.caveats]

    @property
    def names(self) -> list[str]:
        """Of the nodes, the absent ones too."""
        return [node.name for node in self.nodes] + [e.node for e in self.absent if e.node]

    @property
    def coverage(self) -> str:
        """Like `14 of 16 nodes`."""
        return f"{len(self.nodes):,} of {plural(len(self.nodes) + len(self.absent), 'node')}"

    @property
    def sample_types(self) -> list[SampleType]:
        """Those that any node has."""
        return list(dict.fromkeys(each for node in self.nodes for each in node.weights))

    def sample_type(self, name: str | None = None) -> SampleType:
        """The one of that name, or the default. Needs a node; raises `UsageError`."""
        known = self.sample_types
        if name is None and self.kind == "heap" and any(t.name == HEAP_DEFAULT for t in known):
            name = HEAP_DEFAULT
        candidates = [each for each in known if name in (None, each.name)]
        if not candidates:
            names = ", ".join(each.name for each in known)
            raise UsageError(f"no {self.kind} profile has the sample type {name}; there is {names}")
        having = Counter(each for node in self.nodes for each in node.weights)
        declared = Counter(node.source.default_type for node in self.nodes)
        return max(candidates, key=lambda each: (having[each], declared[each]))

    def having(self, sample_type: SampleType) -> Cluster:
        """The same cluster, with the nodes that do not measure `sample_type` as absent."""
        lacking = [
            NodeError(
                node.name,
                f"{node.source.path} has {', '.join(map('/'.join, node.weights))}, "
                f"which cannot be added to {'/'.join(sample_type)}",
            )
            for node in self.nodes
            if sample_type not in node.weights
        ]
        nodes = [node for node in self.nodes if sample_type in node.weights]
        return replace(self, nodes=nodes, absent=[*self.absent, *lacking])
