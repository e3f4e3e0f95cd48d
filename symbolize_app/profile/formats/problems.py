"""Lists why a file cannot be read as a profile or what it lacks, and the errors that say so."""

from __future__ import annotations

from symbolize_app.util.problems import Code, Problem, ProblemError


class FormatProblem(Code):
    NOT_A_PROFILE = "not-a-profile", "{what}"
    UNSUPPORTED = "unsupported", "{what}"
    TRUNCATED = "truncated", "truncated: {what}; copy or collect it again"
    CORRUPT = (
        "corrupt",
        "corrupt: {what}; copy or collect it again",
        "corrupt: {what}, but is {quote}; copy or collect it again",
    )

    # The file was read, and its numbers are partial.
    CUT_BY_GO = (
        "cut-by-go",
        "cut at exactly {mebibytes} MiB, as Go does when its buffer is full, so only the "
        "goroutines before the cut count; the goroutine profile with debug=1 has them all",
    )
    LOST_SAMPLES = (
        "lost-samples",
        "perf lost {count:,} records while recording; record with a lower -F or a larger -m",
    )
    NO_USER_STACKS = (
        "no-user-stacks",
        "recorded with --call-graph {method}, so it shows the sampled functions without their "
        "callers; record with --call-graph fp, or fold `perf script` with stackcollapse-perf.pl",
    )

    NO_MEMORY_MAP = (
        "no-memory-map",
        "the file has no memory map, so nothing says which binary its addresses are in",
    )
    NO_MAPPINGS = (
        "no-mappings",
        "this format has no mappings or build IDs; export it with symbols, or take a pprof profile",
    )

    # A cluster-wide file lacks one node.
    NO_GOROUTINES = "no-goroutines", "no goroutines collected"
    GOROUTINES_FAILED = "goroutines-failed", "failed to collect goroutines{any_quote}"


UNNAMEABLE = frozenset({FormatProblem.NO_MEMORY_MAP, FormatProblem.NO_MAPPINGS})


class FormatError(ProblemError):
    """A file cannot be read. `what` is in our words, and any text from the file is in `quote`."""

    code: FormatProblem

    def __init__(self, what: str, quote: str = "") -> None:
        super().__init__(Problem.of(self.code, quote=quote, what=what))


class NotAProfile(FormatError):
    code = FormatProblem.NOT_A_PROFILE


class Unsupported(FormatError):
    code = FormatProblem.UNSUPPORTED


class DamagedProfile(FormatError):
    """The profile is cut or corrupt. `what` says where."""

    def __str__(self) -> str:  # `collect` shows this for a server's reply, which nobody copied
        return super().__str__().removesuffix("; copy or collect it again")


class Truncated(DamagedProfile):
    code = FormatProblem.TRUNCATED


class Corrupt(DamagedProfile):
    code = FormatProblem.CORRUPT
