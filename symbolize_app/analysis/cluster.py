"""The samples of one kind on every node, each node once: what a view is computed from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture, SampleType, Table
from symbolize_app.util.errors import UsageError
from symbolize_app.util.problems import Problem

_HEAP_DEFAULT = "inuse_space"


@dataclass(frozen=True)
class Cluster:
    kind: str
    table: Table
    nodes: list[Capture]
    absent: list[Problem] = field(default_factory=list)  # one for each node that is not counted
    caveats: list[Problem] = field(default_factory=list)  # what else makes a number partial
    doubts: list[Problem] = field(default_factory=list)  # what makes a name less certain
    choices: list[Problem] = field(default_factory=list)  # where an unexpected file counts
    filters: tuple[str, ...] = ()  # as the user wrote them

    @property
    def gaps(self) -> list[Problem]:
        return [*self.absent, *self.caveats]

    @property
    def names(self) -> list[str]:
        """Of the nodes, the absent ones too."""
        return [each.node for each in self.nodes] + [e.node for e in self.absent if e.node]

    @property
    def sample_types(self) -> list[SampleType]:
        """Those that any node has."""
        return list(dict.fromkeys(each for node in self.nodes for each in node.values))

    def with_nodes(self, nodes: Sequence[Capture]) -> Cluster:
        return replace(self, nodes=list(nodes))

    def peer_groups(self) -> list[list[Capture]]:
        """Groups the nodes by role. `dump/layouts/roles.py` decided which do the same work."""
        groups = defaultdict(list)
        for node in self.nodes:
            groups[node.peers].append(node)
        return list(groups.values())

    def sample_type(self, name: str | None = None) -> SampleType:
        """The one of that name, or the default. Needs a node; raises `UsageError`."""
        known = self.sample_types
        if (
            name is None
            and family(self.kind) == "heap"
            and any(t.name == _HEAP_DEFAULT for t in known)
        ):
            name = _HEAP_DEFAULT
        candidates = [each for each in known if name in (None, each.name)]
        if not candidates:
            names = ", ".join(each.name for each in known)
            raise UsageError(f"no {self.kind} profile has the sample type {name}; there is {names}")
        having = Counter(each for node in self.nodes for each in node.values)
        declared = Counter(node.default_type for node in self.nodes)
        return max(candidates, key=lambda each: (having[each], declared[each]))

    def having(self, sample_type: SampleType) -> Cluster:
        """The same cluster, with the nodes that do not measure `sample_type` as absent."""
        lacking = [
            Problem(
                ClusterProblem.OTHER_SAMPLE_TYPE,
                each.node,
                self.kind,
                each.path,
                {"has": ", ".join(map("/".join, each.values)), "wanted": "/".join(sample_type)},
            )
            for each in self.nodes
            if sample_type not in each.values
        ]
        nodes = [each for each in self.nodes if sample_type in each.values]
        return replace(self, nodes=nodes, absent=[*self.absent, *lacking])
