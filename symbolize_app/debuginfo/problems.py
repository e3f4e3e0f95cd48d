"""Lists the reasons why a debug file or an executable could not be fetched or found.

The code says what happened, and the class of the error says what to do next.
"""

from __future__ import annotations

from symbolize_app.util.problems import Code, ProblemError, SymbolizeError

_DISK_FULL = "cannot write to the cache: the disk is full"
_MAKE_ROOM = "free some space, run `symbolize cache clear` or name another folder with --cache"
_LOG_IN = "run `aws sso login` or set new ones, and check $AWS_PROFILE"


class Fault(Code):
    """Says what went wrong with one server. The detail `server` is its URL without credentials."""

    NOT_FOUND = "not-found", "not found on {server}"
    REFUSED = (
        "refused",
        "{server} refused access ({status}); put credentials in $DEBUGINFOD_HEADERS_FILE, or "
        "check those",
    )
    REFUSED_WITHOUT_HEADERS = (
        "refused-without-headers",
        "{server} refused access ({status}); it gets your credentials only if you name it with "
        "--server",
    )
    TOO_LARGE_TO_SEND = "too-large-to-send", "the file is too large for {server} to send ({status})"
    ODD_STATUS = "odd-status", "{server} answered {status}; check that it is a debuginfod server"
    FAILING = "server-failing", "{server} is failing ({status}); try later"
    RATE_LIMITED = "rate-limited", "{server} is limiting requests ({status}); try later"
    LONG_WAIT = "long-wait", "{causes} (it asks for {seconds:.0f} s)"
    UNREACHABLE = "unreachable", "cannot reach {server}: {cause}"
    PROXY_LOGIN = (
        "proxy-login",
        "the proxy for {server} wants a login (407); put user:password@ in $HTTP_PROXY",
    )
    STALLED = (
        "stalled",
        "{server} sent nothing for {seconds:g} s; check the network and run again, or raise "
        "$DEBUGINFOD_TIMEOUT",
    )
    CUT = "cut", "the connection to {server} keeps being cut; run again to go on"
    ENDLESS_REDIRECTS = (
        "endless-redirects",
        "{server} redirects without end; check the URL and any login",
    )
    INSECURE_REDIRECT = (
        "insecure-redirect",
        "{server} redirects to an insecure or non-HTTP address; tell its owner",
    )
    WRONG_FILE = (
        "wrong-file",
        "{server} sent the wrong file ({what}); check the URL and any proxy or login",
    )
    CHANGED = "changed", "the file on {server} changed during the download; run again"
    OVER_MAX_SIZE = (
        "over-max-size",
        "the file on {server} is too large ({size}, over the limit of {limit}); raise "
        "$DEBUGINFOD_MAXSIZE",
    )
    OVER_MAX_TIME = (
        "over-max-time",
        "the download from {server} took over {seconds:g} s; raise $DEBUGINFOD_MAXTIME",
    )
    TRY_QUICK = "try-quick", "{causes} or use --quick"
    CACHE_FULL = "cache-full", _DISK_FULL + "; " + _MAKE_ROOM
    CACHE_TOO_SMALL = "cache-too-small", _DISK_FULL + " (it needs {size}); " + _MAKE_ROOM
    CACHE_UNWRITABLE = (
        "cache-unwritable",
        "cannot write to the cache: {cause}; name another folder with --cache",
    )
    NO_AWS = "no-aws", "{server} needs the aws command; install the AWS CLI"
    AWS_BROKEN = "aws-broken", "the aws command does not start; reinstall it"
    AWS_FAILED = "aws-failed", "aws could not read {server}; -v shows what it said"
    AWS_EXPIRED = "aws-expired", "the AWS credentials for {server} have expired; " + _LOG_IN
    AWS_NO_CREDENTIALS = (
        "aws-no-credentials",
        "there are no valid AWS credentials for {server}; " + _LOG_IN,
    )
    AWS_REFUSED = (
        "aws-refused",
        "{server} refused access, as S3 also does for a missing build unless you may list the "
        "bucket; check $AWS_PROFILE",
    )
    AWS_UNREACHABLE = "aws-unreachable", "aws cannot reach {server}; check the network and any VPN"
    NO_BUCKET = "no-bucket", "{server}: no such bucket; check the URL"


class Missing(Code):
    """Says why a file was found nowhere. The detail `what` is "debug file" or "executable"."""

    # The causes are the servers' faults, and then the codes below.
    SEVERAL = "missing", "{causes}"
    NOT_ON_SERVERS = "not-on-servers", "no {what} on {servers} (404); the build may have expired"
    OFFLINE = "offline", "no {what} in the cache; run without --offline"
    STRIPPED = "only-stripped", "only a stripped file was found"
    UNUSABLE = "unusable-file", "the file that was found for this build ID cannot be used: {why}"
    NO_SERVER = (
        "no-server",
        "no {what} with this build ID on this machine; name a server with --server",
    )
    NOT_IN_FOLDER = "not-in-folder", "no {what} with this build ID in the file:// folder"
    NONE_GIVEN = "none-given", "if you have the {what}, pass it with --symbols"
    NOT_AMONG_GIVEN = "not-among-given", "this build's {what} is not under --symbols"
    TOO_SLOW = "too-slow", "its download was too slow to wait for; run again to go on"
    NO_SUPPLEMENT = "no-supplement", "its dwz file {build_id} is missing: {causes}"


class Unavailable(ProblemError):
    """The file could not be obtained. It may still exist, as when a server fails."""


class Cancelled(SymbolizeError):
    """The run is over, so a download that was still going has been stopped."""


class SourceError(ProblemError):
    """One server failed to give a file, so the next server is asked."""


class Declined(SourceError):
    """The server refuses one of a build's debug file and executable, but may give the other."""


class NotFound(Declined):
    """The server does not have the file. This is the only failure that the cache remembers."""


class Transient(SourceError):
    """The request failed in a way that is worth another try."""

    retry_after = 0.0  # seconds, if the server says


class Unreachable(SourceError):
    """The server cannot be used at all, so it is not asked again in this run."""


class Changed(SourceError):
    """The file was replaced on the server between two Range requests."""
