"""The comments in which a merged profile says which nodes it holds and lacks."""

from __future__ import annotations

from symbolize_app.analysis.model import Cluster
from symbolize_app.profile.nodes import MERGED
from symbolize_app.record import NodeError

OWN_NODE_LABEL = "exported_node"  # what a program's own `node` label becomes, as in Prometheus

_NO_NODE = "(any)"
_COUNTED, _ABSENT, _CAVEAT = "counted node ", "absent node ", "incomplete node "
DESCRIPTIONS = (MERGED, _COUNTED, _ABSENT, _CAVEAT)
FILTERED = "only samples with "


def describe(cluster: Cluster) -> list[str]:
    """Comments that say what a merge holds and lacks. `counted` and `lacking` read them back."""
    return [
        f"{MERGED}{cluster.kind}, {cluster.coverage}",
        *([FILTERED + cluster.filtered_by] if cluster.filtered_by else []),
        *(f"{_ABSENT}{error.node}: {error.message}" for error in cluster.absent),
        *(f"{_CAVEAT}{error.node or _NO_NODE}: {error.message}" for error in cluster.caveats),
        *(f"{_COUNTED}{node.name}: {node.source.path}" for node in cluster.nodes),
    ]


def counted(comments: tuple[str, ...]) -> list[str]:
    """The nodes of a merge, those without samples too."""
    return [name for name, _ in _entries(comments, _COUNTED)]


def lacking(comments: tuple[str, ...]) -> list[NodeError]:
    return [
        NodeError(None if name == _NO_NODE else name, message)
        for name, message in _entries(comments, _ABSENT) + _entries(comments, _CAVEAT)
    ]


def _entries(comments: tuple[str, ...], prefix: str) -> list[tuple[str, str]]:
    parts = (each[len(prefix) :].partition(": ") for each in comments if each.startswith(prefix))
    return [(name, rest) for name, _, rest in parts]
