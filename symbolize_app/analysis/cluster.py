"""Defines the `Cluster`, which holds one profile of one kind, such as heap, for each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from symbolize_app.profile.kinds import family
from symbolize_app.profile.table import CPU_TIME, Capture, SampleType, Table
from symbolize_app.util.ordering import grouped
from symbolize_app.util.problems import Code, Problem, UsageError


class ClusterProblem(Code):
    """Lists why a node is not counted or checked, or is counted with an unexpected file."""

    ABSENT = "absent", "{causes}"
    NONE_TAKEN = "none-taken", "no {kind} profile"
    FILE_FAILED = "file-failed", "{file} failed: {causes}"
    FILES_FAILED = "files-failed", "{count:,} files failed: {causes}"
    FILE_SKIPPED = "file-skipped", "{file} was skipped: {causes}"
    FILE_PARTIAL = "file-partial", "{file} is partial: {causes}"
    FILE_IN_DOUBT = "file-in-doubt", "{file}: {causes}"
    OTHER_SAMPLE_TYPE = "other-sample-type", "{path} has {has}, which cannot be added to {wanted}"
    LENGTH_UNKNOWN = (
        "length-unknown",
        "a capture does not say how long it ran, so the totals compare only if all ran equally "
        "long",
    )
    FOLDED_PLACE = "folded-place", "the linker folded identical functions, so it may be any of them"
    NO_CALLERS = (
        "no-callers",
        "most stacks end after a frame or two, so the callers are missing; that is usual for a "
        "program built without frame pointers (-fno-omit-frame-pointer)",
    )
    HEAP_UNDER_RSS = (
        "heap-under-rss",
        "the heap profile explains only {heap:,.1f} MiB of the {rss:,.1f} MiB that are resident",
    )
    NO_PEER = "no-peer", "no peer to compare"
    FEW_SAMPLES = "few-samples", "too few samples"
    CUT = "cut", "the profile is cut"
    ON_ONE_SIDE = "on-one-side", "not compared, as the other side lacks it"
    LEFT_OUT_OF_TICKET = "left-out-of-ticket", "its {kind} profile was left out of the ticket"

    NEWEST_SNAPSHOT = "newest-snapshot", "the newest snapshot"
    ONLY_SNAPSHOT = "only-snapshot", "the only snapshot"
    ASKED_SNAPSHOT = "asked-snapshot", "the nearest to what was asked for"
    IN_PLACE_OF = "in-place-of", "in place of {causes}"
    IN_PLACE_OF_SEVERAL = "in-place-of-several", "in place of {causes} and {count:,} more"
    A_FILE = "a-file", "{path}"


_HEAP_DEFAULT = "inuse_space"


@dataclass(frozen=True)
class Cluster:
    kind: str
    table: Table
    nodes: list[Capture]
    absent: list[Problem] = field(default_factory=list)  # one for each node that is not counted
    caveats: list[Problem] = field(default_factory=list)  # other reasons why totals are incomplete
    doubts: list[Problem] = field(default_factory=list)  # what makes a name less certain
    choices: list[Problem] = field(default_factory=list)  # why a node's file was chosen over others
    filters: tuple[str, ...] = ()  # as the user wrote them

    @property
    def gaps(self) -> list[Problem]:
        return [*self.absent, *self.caveats]

    @property
    def names(self) -> list[str]:
        """Returns the names of all nodes, the absent ones included."""
        return [node.node for node in self.nodes] + [gap.node for gap in self.absent if gap.node]

    @property
    def sample_types(self) -> list[SampleType]:
        return list(dict.fromkeys(type_ for node in self.nodes for type_ in node.values))

    def with_nodes(self, nodes: Sequence[Capture]) -> Cluster:
        return replace(self, nodes=list(nodes))

    def peer_groups(self) -> list[list[Capture]]:
        """Groups the nodes that do the same work, such as all replicas of one service."""
        return list(grouped(self.nodes, lambda node: node.peers).values())

    def sample_type(self, name: str | None = None) -> SampleType:
        """Returns the sample type of that name, or the default one, or raises `UsageError`."""
        known = Counter(type_ for node in self.nodes for type_ in node.values)
        is_heap = family(self.kind) == "heap"
        if name is None and is_heap and any(type_.name == _HEAP_DEFAULT for type_ in known):
            name = _HEAP_DEFAULT
        candidates = [type_ for type_ in known if name in (None, type_.name)]
        if not candidates:
            names = ", ".join(type_.name for type_ in known)
            raise UsageError(f"no {self.kind} profile has the sample type {name}; there is {names}")
        declared = Counter(node.default_type for node in self.nodes)
        return max(candidates, key=lambda type_: (known[type_], declared[type_]))

    def having(self, sample_type: SampleType) -> Cluster:
        """Returns the cluster with the nodes that do not measure `sample_type` listed as absent."""
        nodes, absent = [], list(self.absent)
        for node in self.nodes:
            if sample_type in node.values:
                nodes.append(node)
                continue
            types = {"has": ", ".join(map("/".join, node.values)), "wanted": "/".join(sample_type)}
            code = ClusterProblem.OTHER_SAMPLE_TYPE
            absent.append(Problem(code, node.node, self.kind, node.path, types))
        return replace(self, nodes=nodes, absent=absent)


ALIKE = 1.1  # lengths within this ratio count as equal, as Go stops a capture up to 0.2 s late


def accumulates(kind: str) -> bool:
    """Says whether a profile of that kind adds up over the time it runs, as CPU time does."""
    return family(kind) in ("cpu", "contention")


def common_length(captures: Sequence[Capture]) -> int:
    """Returns the longest capture's nanoseconds if the others must be scaled to it, or else 0."""
    lengths = [capture.duration_nanos for capture in captures]
    differ = min(lengths, default=0) > 0 and max(lengths) > ALIKE * min(lengths)
    return max(lengths) if differ and all(accumulates(c.kind) for c in captures) else 0


def scaled(capture: Capture, nanos: int) -> Capture:
    """Returns the capture as if it had run that long at the same rate. 0 leaves it as it is."""
    if not nanos or nanos == capture.duration_nanos:
        return capture
    factor = nanos / capture.duration_nanos
    values: dict[SampleType, Sequence[int]] = {}
    for sample_type, column in capture.values.items():
        # Rounding the running sums, and not each value, keeps the total right.
        sums = [0, *(round(total * factor) for total in accumulate(column))]
        values[sample_type] = [after - before for before, after in zip(sums, sums[1:])]
    return replace(capture, values=values, duration_nanos=nanos)


def cores(capture: Capture) -> float | None:
    """Returns how many cores were busy on average, if the profile has CPU time and a length."""
    if capture.duration_nanos and CPU_TIME in capture.values:
        return capture.total(CPU_TIME) / capture.duration_nanos
    return None
