"""What every reader returns and raises."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.profile.model import Profile
from symbolize_app.record import NodeError
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.limits import MIB, OverLimit

HEAD_BYTES = 4096  # a format is recognized from this much


class Reading(NamedTuple):
    profile: Profile  # every ID and string index in it resolves
    format: str  # pprof, mzfg, goroutine-debug1, goroutine-debug2, jemalloc or legacy
    kind: str  # heap, cpu, goroutine, contention, threadcreate or other
    errors: tuple[NodeError, ...] = ()  # the nodes that a cluster-wide file lacks
    unnameable: str = ""  # why its bare addresses can never be named


class NotAProfile(SymbolizeError):
    """The file is empty or something else. The message says what it looks like."""


class DamagedProfile(SymbolizeError):
    """A profile, but cut or corrupt. The message says where."""


def truncated(where: str) -> DamagedProfile:
    return DamagedProfile(f"truncated: {where}; copy or collect it again")


def corrupt(what: str) -> DamagedProfile:
    return DamagedProfile(f"corrupt: {what}; copy or collect it again")


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise OverLimit(f"the number of {things}", f"{limit:,}")


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise OverLimit(what, f"{limit // MIB} MiB")
