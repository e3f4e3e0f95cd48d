"""Why an address has no name, why a name is in doubt, and why a given file was not used."""

from __future__ import annotations

from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.files import cause
from symbolize_app.util.problems import Code, Problem, ProblemError


class Reason(Code):
    """Why an address has no name."""

    NO_MAPPING = "no-mapping"
    ANONYMOUS = "anonymous-memory"
    KERNEL = "kernel"
    VDSO = "vdso"
    NO_BUILD_ID = "no-build-id"
    NO_NAMESAKE = "no-namesake"  # files were given, and none is known to be this one
    DELETED = "deleted"
    GO_BUILD_ID = "go-build-id"
    NO_GO_BUILD = "no-go-build"  # files were given, and none has that ID
    SEVERAL_BUILDS = "several-builds"
    ANOTHER_BUILD = "another-build"
    NO_DEBUG_INFO = "no-debug-info"
    NEEDS_EXECUTABLE = "needs-executable"
    HEADERS_CONFLICT = "headers-conflict"
    UNMARKED = "unmarked-addresses"
    OUTSIDE_CODE = "outside-code"
    UNCONFIRMED = "unconfirmed-build"
    TOO_FEW_CALLS = "too-few-calls"
    NOT_A_CALL = "not-a-call"  # the build passed, but its calls do not confirm this address
    OUTSIDE_SYMBOLS = "outside-symbols"
    OUTSIDE_FUNCTIONS = "outside-functions"
    ENGINE_FAILED = "no-engine-answered"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too-large"


class Evidence(Code):
    """What shows that a file is another build. The cause of a `Reason` or an `Unused`."""

    CODE_SIZE = "code-size"
    CALLS = "calls"
    TARGETS = "call-targets"
    FUNCTIONS = "functions"
    NAMES = "logged-names"
    NONE = "no-evidence"


class Doubt(Code):
    """What makes names less certain, or less complete."""

    MATCHED_BY_NAME = "matched-by-name"
    MATCHED_AT_PACKING = "matched-at-packing"
    MATCHED_BY_CODE = "matched-by-code"
    MATCHED_BY_MAP = "matched-by-map"
    EARLIER_LOSS = "earlier-loss"  # of detail, as another version of symbolize cached it


class Unused(Code):
    """Why a file of --symbols or --map was not used."""

    NOT_ELF = "not-elf"
    EMPTY_FOLDER = "empty-folder"
    NO_MATCH_IN_FOLDER = "no-match-in-folder"
    NO_SUCH_MAPPING = "no-such-mapping"
    OTHER_BUILD_ID = "other-build-id"
    LACKS_BUILD_ID = "lacks-build-id"
    REFUSED = "refused"
    NOT_FOR_BACKTRACE = "not-for-backtrace"
    OUTRANKED = "outranked"
    TIED = "tied"
    UNCONFIRMED = "unconfirmed"
    WRONG_CRC = "wrong-crc"
    UNRELATED = "unrelated"
    NOT_PACKED = "not-packed"  # of `pack --binary` or `--sysroot`


FAILURES = (SymbolizeError, OSError, MemoryError)
"""What reading a binary's files may raise."""


def failure(code: Code, *causes: Problem, **details: str | int) -> ProblemError:
    return ProblemError(Problem(code, details=details, causes=causes))


def reason_for(error: BaseException) -> Problem:
    """One of `FAILURES`, as the reason why addresses stay bare."""
    if isinstance(error, ProblemError):
        if isinstance(error.problem.code, Reason):
            return error.problem
        return Problem(Reason.NO_DEBUG_INFO, causes=(error.problem,))
    if isinstance(error, MemoryError):
        return Problem(Reason.TOO_LARGE)
    why = cause(error) if isinstance(error, OSError) else str(error)
    return Problem(Reason.UNREADABLE, details={"why": why})
