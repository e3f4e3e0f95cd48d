"""Which builds the nodes run. The run has records only of the binaries that needed names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.pipeline.run import BinaryRecord
from symbolize_app.util.problems import Status

CAME_NAMED = "names came with the profiles"


class Builds:
    def __init__(self, recorded: Sequence[BinaryRecord], clusters: Iterable[Cluster]) -> None:
        self._recorded = recorded
        self._running: dict[tuple[str, str | None], set[str]] = {}
        for cluster in clusters:
            for node in cluster.nodes:
                mapping = cluster.table.mappings[node.program]
                if mapping.binary:
                    build = self._identify(mapping.binary, gnu_build_id(mapping.build_id))
                    self._running.setdefault(build, set()).add(node.node)

    def binaries(self) -> list[BinaryRecord]:
        """Returns the recorded binaries, and then the programs that came already named."""
        known = {(each.name, each.build_id) for each in self._recorded}
        others = [
            BinaryRecord(build_id, name, Status.OK, source=CAME_NAMED)
            for name, build_id in self._running
            if (name, build_id) not in known
        ]
        return [*self._recorded, *others]

    def node_count(self, binary: BinaryRecord) -> int:
        return len(self._running.get((binary.name, binary.build_id), ()))

    def _identify(self, name: str, build_id: str | None) -> tuple[str, str | None]:
        """A profile without a build ID gets that of the binary that named it."""
        namesakes = {each.build_id for each in self._recorded if each.name == name}
        return name, namesakes.pop() if build_id is None and len(namesakes) == 1 else build_id
