"""Which nodes a node is compared with. Findings and the report share this one rule."""

from __future__ import annotations

from itertools import islice

from symbolize_app.analysis.cluster import Cluster
from symbolize_app.binary.frames import Detail
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import Capture

_MOST_PEERS = 200  # enough for a median; all pairs of 1,000 nodes would take seconds
_NAMED_ALIKE = 0.05  # of a profile's weight: less than any finding needs
_CUTS = {  # the file was read, and may lack samples or frames
    DumpProblem.CHANGED,
    FormatProblem.CUT_BY_GO,
    FormatProblem.LOST_SAMPLES,
    FormatProblem.NO_USER_STACKS,
    ProfileProblem.FRAMES_LOST,
}


class Baselines:
    def __init__(self, run: Run) -> None:
        usable = [each for each in run.profiles if each.is_usable]
        self._table = run.table
        self._cut = {each.path for each in usable if any(e.code in _CUTS for e in each.problems)}
        self._named = {each.path: each.named_share or 0 for each in usable}
        self._lacks = {
            each.path: {(e.code, e.details.get("binary")) for e in each.problems} for each in usable
        }
        self._functions: dict[tuple[str, str], set[str]] = {}
        self._details = {each.build_id: each.detail for each in run.binaries if each.engine}

    def of(self, cluster: Cluster) -> dict[str, list[Capture]]:
        """For each node, its peers whose profiles are as complete and as well named as its own."""
        peers = {}
        for group in cluster.peer_groups():
            step = 1 + (len(group) - 1) // _MOST_PEERS
            spread = [each for first in range(step) for each in group[first::step]]
            for node in group:
                alike = (each for each in spread if each is not node and self.compares(node, each))
                peers[node.node] = list(islice(alike, _MOST_PEERS))
        return peers

    def compares(self, capture: Capture, base: Capture) -> bool:
        """What `base` lacks for want of samples or names would look like an excess in `capture`."""
        named, lacks = self._named, self._lacks
        is_as_named = (
            lacks[base.path] <= lacks[capture.path]
            or named[base.path] >= named[capture.path] - _NAMED_ALIKE
        )
        return (
            base.path not in self._cut
            and is_as_named
            and (base.program == capture.program or self._detail(base) >= self._detail(capture))
            and self._is_same_program(capture, base)
        )

    def is_cut(self, capture: Capture) -> bool:
        return capture.path in self._cut

    def _is_same_program(self, one: Capture, other: Capture) -> bool:
        """Profiles that name no program may be of any two, so they must share their functions."""
        if self._table.program_of(one) or family(one.kind) == "contention":  # which has too few
            return True
        fewer, more = sorted(map(self._functions_of, (one, other)), key=len)
        return len(fewer & more) >= len(fewer) / 2

    def _functions_of(self, capture: Capture) -> set[str]:
        key, table = (capture.path, capture.node), self._table
        if key not in self._functions:
            used = (table.locations[each] for each in table.stacks.locations_in(capture.stacks))
            self._functions[key] = {line.function.name for each in used for line in each.lines}
        return self._functions[key]

    def _detail(self, capture: Capture) -> Detail:
        """A profile that came with its names has all there are."""
        return self._details.get(self._table.mappings[capture.program].build_id, Detail.INLINES)
