"""What a layout says of one file."""

from __future__ import annotations

from typing import NamedTuple


class Placement(NamedTuple):
    node: str  # empty where only the dump's own name can say
    peers: str = ""  # nodes with one key do the same work; empty where the layout does not know
    is_snapshot: bool = False  # one of a node's series, as against its current profile
    time_nanos: int = 0  # as its name says
    sequence: tuple[int, ...] = ()  # orders one node's snapshots where times do not
    cluster: str | None = None  # the folder that a dump tool wrote all the nodes into
