"""Why a debug file or an executable could not be had.

The code says what happened, and the class of the error says what to do next.
"""

from __future__ import annotations

from typing import TypeVar

from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.problems import Code, Problem, ProblemError

_Error = TypeVar("_Error", bound="SourceError")


class Fault(Code):
    """What went wrong with one server, whose URL without credentials is the detail `server`."""

    ABOUT = "about"  # for -v: names the binary and the artifact, and has the fault as its cause
    NOT_FOUND = "not-found"
    REFUSED = "refused"
    REFUSED_WITHOUT_HEADERS = "refused-without-headers"
    TOO_LARGE_TO_SEND = "too-large-to-send"
    ODD_STATUS = "odd-status"
    FAILING = "server-failing"
    RATE_LIMITED = "rate-limited"
    LONG_WAIT = "long-wait"
    UNREACHABLE = "unreachable"
    PROXY_LOGIN = "proxy-login"
    STALLED = "stalled"
    CUT = "cut"
    ENDLESS_REDIRECTS = "endless-redirects"
    INSECURE_REDIRECT = "insecure-redirect"
    WRONG_FILE = "wrong-file"
    CHANGED = "changed"
    OVER_MAX_SIZE = "over-max-size"
    OVER_MAX_TIME = "over-max-time"
    CACHE_FULL = "cache-full"
    CACHE_UNWRITABLE = "cache-unwritable"
    NO_AWS = "no-aws"
    AWS_BROKEN = "aws-broken"
    AWS_FAILED = "aws-failed"
    AWS_EXPIRED = "aws-expired"
    AWS_NO_CREDENTIALS = "aws-no-credentials"
    AWS_REFUSED = "aws-refused"
    NO_BUCKET = "no-bucket"


class Missing(Code):
    """The outcome of a whole search. The detail `what` is "debug file" or "executable"."""

    SEVERAL = "missing"  # the causes are the servers' faults, and then the codes below
    NOT_ON_SERVERS = "not-on-servers"
    OFFLINE = "offline"
    STRIPPED = "only-stripped"
    UNUSABLE = "unusable-file"
    NO_SERVER = "no-server"
    NOT_IN_FOLDER = "not-in-folder"
    NONE_GIVEN = "none-given"
    NOT_AMONG_GIVEN = "not-among-given"
    TOO_SLOW = "too-slow"
    NO_SUPPLEMENT = "no-supplement"


class Unavailable(ProblemError):
    """No source has the file."""


class Cancelled(SymbolizeError):
    """The run is over."""


class SourceError(ProblemError):
    """This source gives nothing for now, so the next one is asked."""

    @classmethod
    def of(cls: type[_Error], code: Fault, server: str, **details: str | float) -> _Error:
        return cls(Problem(code, details={"server": server, **details}))


class Declined(SourceError):
    """The server will not give this file, but may give the other one of the same build."""


class NotFound(Declined):
    """The server does not have the file. This is the only failure that the cache remembers."""


class Transient(SourceError):
    """The request failed in a way that is worth another try."""

    retry_after: float | None = None  # seconds, if the server says


class Unreachable(SourceError):
    """The server is not asked again in this run."""


class Changed(SourceError):
    """A part came from another version of the file than the parts before it."""
