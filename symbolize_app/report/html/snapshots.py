"""Which of the nodes' snapshots the page has room for."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from symbolize_app.profile.table import Capture

MAX_VALUES = 1_000_000  # for one kind: a sample has a stack and one value of each type
_FEWEST = 2  # a node's first and last


class Snapshots(NamedTuple):
    by_node: dict[str, dict[int, Capture]]  # by their numbers for --at, which start at 1
    total: int  # before thinning

    @property
    def kept(self) -> int:
        return sum(map(len, self.by_node.values()))


NO_SNAPSHOTS = Snapshots({}, 0)


def thinned(
    series: Mapping[str, Sequence[Capture]], needed: Callable[[], Container[str]]
) -> Snapshots:
    """Evenly spaced ones within MAX_VALUES, and those whose paths are `needed`."""
    series = {node: own for node, own in series.items() if len(own) > 1}
    size = sum(len(e.stacks) * (1 + len(e.values)) for own in series.values() for e in own)
    share = min(1, MAX_VALUES / (size or 1))
    paths, by_node = needed() if share < 1 else (), {}
    for node, own in series.items():
        count = max(_FEWEST, int(len(own) * share))
        spaced = {round(step * (len(own) - 1) / (count - 1)) for step in range(count)}
        by_node[node] = {i + 1: e for i, e in enumerate(own) if i in spaced or e.path in paths}
    return Snapshots(by_node, sum(map(len, series.values())))
