"""What every reader returns and raises."""

from __future__ import annotations

from typing import NamedTuple

from symbolize_app.profile.model import Profile
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.limits import MIB, OverLimit
from symbolize_app.util.problems import Problem

HEAD_BYTES = 4096  # a format is recognized from this much


class Reading(NamedTuple):
    """A problem with a node is a node that a cluster-wide file lacks. The others concern the file.

    Those in `problems.UNNAMEABLE` say why its bare addresses can never be named.
    """

    profile: Profile  # every ID and string index in it resolves
    format: str  # as docs/formats.md lists them
    kind: str  # one of `kinds.KINDS`
    problems: tuple[Problem, ...] = ()


class FormatError(SymbolizeError):
    """`what` is in our own words. Text from the file goes in `quote`, which redaction drops."""

    prefix = ""

    def __init__(self, what: str, quote: str = "") -> None:
        super().__init__(what, quote)
        self.what, self.quote = what, quote

    def __str__(self) -> str:
        return self.prefix + self.what + (f", but is {self.quote}" if self.quote else "")


class NotAProfile(FormatError):
    """The file is empty or something else. `what` says what it looks like."""


class Unsupported(FormatError):
    """A profile in a form that cannot be read here. `what` includes the next step."""


class DamagedProfile(FormatError):
    """A profile, but cut or corrupt. `what` says where."""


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
