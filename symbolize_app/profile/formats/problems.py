"""Why a file could not be read as a profile, or what it lacks."""

from __future__ import annotations

from symbolize_app.profile.formats import reading
from symbolize_app.util.limits import OverLimit
from symbolize_app.util.problems import Code, Problem


class FormatProblem(Code):
    NOT_A_PROFILE = "not-a-profile"
    UNSUPPORTED = "unsupported"
    TRUNCATED = "truncated"
    CORRUPT = "corrupt"
    OVER_LIMIT = "over-limit"

    # The file was read, and its numbers are partial.
    CUT_BY_GO = "cut-by-go"
    LOST_SAMPLES = "lost-samples"
    NO_USER_STACKS = "no-user-stacks"

    NO_MEMORY_MAP = "no-memory-map"
    NO_MAPPINGS = "no-mappings"

    # Of one node in a cluster-wide file.
    NO_GOROUTINES = "no-goroutines"
    GOROUTINES_FAILED = "goroutines-failed"


UNNAMEABLE = frozenset({FormatProblem.NO_MEMORY_MAP, FormatProblem.NO_MAPPINGS})

_CODES = {
    reading.NotAProfile: FormatProblem.NOT_A_PROFILE,
    reading.Unsupported: FormatProblem.UNSUPPORTED,
    reading.Truncated: FormatProblem.TRUNCATED,
    reading.Corrupt: FormatProblem.CORRUPT,
}


def as_problem(error: reading.FormatError | OverLimit) -> Problem:
    if isinstance(error, OverLimit):
        what, limit = error.args
        return Problem(FormatProblem.OVER_LIMIT, details={"what": what, "limit": limit})
    return Problem(_CODES[type(error)], details={"what": error.what}, quote=error.quote)
