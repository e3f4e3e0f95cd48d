"""What every reader returns and raises."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.profile.model import Profile
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.limits import MIB, OverLimit
from symbolize_app.util.problems import Problem

HEAD_BYTES = 4096  # a format is recognized from this much


class Reading(NamedTuple):
    """A profile as it was read, with what it lacks.

    A problem that names a node says why a cluster-wide file lacks that node. A problem in
    `problems.UNNAMEABLE` says why the profile's bare addresses can never be named.
    """

    profile: Profile  # every ID and string index in it resolves
    format: str  # as docs/formats.md lists them
    kind: str  # one of `kinds.KINDS`
    problems: tuple[Problem, ...] = ()
    message: bytes = b""  # the profile, serialized, where its format is "pprof"


class FormatError(SymbolizeError):
    """A file cannot be read. `what` is in our words, and any text from the file is in `quote`."""

    prefix = ""

    def __init__(self, what: str, quote: str = "") -> None:
        super().__init__(what, quote)
        self.what, self.quote = what, quote

    def __str__(self) -> str:
        return self.prefix + self.what + (f", but is {self.quote}" if self.quote else "")


class NotAProfile(FormatError):
    """The file is empty or something else. `what` says what it looks like."""


class Unsupported(FormatError):
    """The profile is in a form that cannot be read here. `what` includes the next step."""


class DamagedProfile(FormatError):
    """The profile is cut or corrupt. `what` says where."""


class Truncated(DamagedProfile):
    prefix = "truncated: "


class Corrupt(DamagedProfile):
    prefix = "corrupt: "


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise OverLimit(f"the number of {things}", f"{limit:,}")


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise OverLimit(what, f"{limit // MIB:,} MiB")


def check_stack_depth(depth: int) -> None:
    if depth > limits.STACK_DEPTH:
        raise OverLimit("a stack's depth", f"{limits.STACK_DEPTH:,} frames")
