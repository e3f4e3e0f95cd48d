"""Describes one process of a dump: who it is, what work it does, and what state it was in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Ending:
    """Says how a container last ended, as Kubernetes or Docker recorded it."""

    reason: str  # such as "OOMKilled", "Error" or "Completed"
    exit_code: int | None
    seconds: float  # since 1970, or 0 where the record has no time
    path: str  # of the file that says so, relative to the dump


@dataclass(frozen=True)
class State:
    """Holds what pod objects, metrics and status files say of a process. None means unknown."""

    version: str | None = None
    started: float | None = None  # seconds since 1970
    restarts: int | None = None
    memory_limit: int | None = None  # bytes
    rss: int | None = None  # bytes
    ending: Ending | None = None
    is_crash_looping: bool = False


@dataclass(frozen=True)
class Node:
    name: str
    role: str = ""  # nodes with one role do the same work, so they are peers
    program: str = ""
    state: State = State()


class Placement(NamedTuple):
    """Says which node a file belongs to, and where it comes among that node's snapshots."""

    node: str
    is_snapshot: bool = False  # True for one of a series, False for the current profile
    time_nanos: int = 0  # as its path says
    sequence: tuple[int, ...] = ()  # orders snapshots; it is equal for the files of one moment
    role_folder: str = ""  # such as `server`, where other nodes lie in `client`
    kind: str | None = None  # overrides the kind, as for a C heap beside Go's heap
