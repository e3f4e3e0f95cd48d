"""The run record: what happened to each profile and binary. Every view renders it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from symbolize_app.util.problems import Status as Status

SCHEMA = 1
NOT_SELECTED = "not selected"  # the reason of a profile that a command's filter left out


@dataclass
class ProfileRecord:
    path: str  # relative to the dump
    node: str
    kind: str | None  # None where neither the content nor the name tells
    status: Status
    output: str | None = None  # relative to the dump, or to --out
    named_share: float | None = None
    reason: str | None = None


@dataclass
class BinaryRecord:
    build_id: str | None  # None where the profile gives no usable one
    name: str
    status: Status  # SKIPPED: a system library that stays unnamed
    engine: str | None = None
    detail: str = "none"
    source: str | None = None  # never a local path or a credential
    bytes_downloaded: int = 0
    reason: str | None = None
    system: bool = False


@dataclass(frozen=True)
class NodeError:
    """Something of a node's that is not there to be read."""

    node: str | None
    message: str


@dataclass
class RunRecord:
    profiles: list[ProfileRecord] = field(default_factory=list)
    binaries: list[BinaryRecord] = field(default_factory=list)
    errors: list[NodeError] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}

    @property
    def exit_code(self) -> int:
        statuses = {profile.status for profile in self.profiles}
        if statuses <= {Status.SKIPPED}:
            return 2
        return 1 if statuses & {Status.PARTIAL, Status.FAILED} else 0
