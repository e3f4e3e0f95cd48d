"""Whose a file is, and where it lies in that node's series."""

from __future__ import annotations

from typing import NamedTuple


class Placement(NamedTuple):
    node: str
    is_snapshot: bool = False  # one of a node's series, as against its current profile
    time_nanos: int = 0  # as its path says
    sequence: tuple[int, ...] = ()  # orders snapshots; it is equal for the files of one moment
    role_folder: str = ""  # such as `server`, where other nodes lie in `client`
    kind: str | None = None  # where the other files show more than the file's own content does
