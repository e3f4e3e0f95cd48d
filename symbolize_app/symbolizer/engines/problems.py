"""Why an engine gave no answer, or less than the debug file holds."""

from __future__ import annotations

from symbolize_app.util.problems import Code, Problem, ProblemError


class EngineProblem(Code):
    # These name the engine, and have the reason as their cause.
    PASSED_OVER = "engine-passed-over"
    FAILED = "engine-failed"
    CHOSEN_FAILED = "chosen-engine-failed"  # --engine allowed no other
    NO_VIEWER = "no-viewer"

    NOT_INSTALLED = "not-installed"
    ONLY_GO_PPROF = "only-go-pprof"
    ONLY_PERL_PPROF = "only-perl-pprof"
    NO_SYMBOLIZER = "no-symbolizer"
    CANNOT_START = "tool-cannot-start"
    TIMED_OUT = "tool-timed-out"
    SYSTEM_ERROR = "engine-system-error"
    PPROF_FAILED = "pprof-failed"
    NO_REPLY = "pprof-gave-no-profile"
    UNANSWERED = "addresses-unanswered"
    CANNOT_READ_SUPPLEMENT = "symbolizer-cannot-read-dwz"
    CANNOT_READ_SPLIT = "symbolizer-cannot-read-split-dwarf"

    DAEMON_STOPPED = "daemon-stopped"
    DAEMON_DENIED = "daemon-denied"
    PODMAN_FAILED = "podman-failed"
    IMAGE_NOT_BUILT = "image-not-built"
    IMAGE_BUILD_FAILED = "image-build-failed"
    CONTAINER_KILLED = "container-killed"
    CONTAINER_FAILED = "container-failed"

    UNREADABLE_FILE = "debug-file-unreadable"
    OUT_OF_MEMORY = "engine-out-of-memory"

    # Losses: there is an answer, with less detail than the file holds.
    SYMBOLIZER_LACKS_ZSTD = "symbolizer-lacks-zstd"
    SYMBOLIZER_FOUND_NO_DWARF = "symbolizer-found-no-dwarf"
    SYMBOLIZER_LACKS_GO = "symbolizer-lacks-go-table"
    NO_ZSTD_DECODER = "no-zstd-decoder"
    NO_SUPPLEMENT = "no-dwz-supplement"
    SPLIT_DWARF = "split-dwarf"
    WRONG_PACKAGE = "dwp-lacks-units"
    DWARF_UNREADABLE = "dwarf-unreadable"
    DWARF_DAMAGED = "dwarf-damaged"
    DWARF_OVER_LIMIT = "dwarf-over-limit"
    SYMBOLS_DAMAGED = "symbols-damaged"
    GO_TOO_OLD = "go-too-old"
    GO_TABLE_DAMAGED = "go-table-damaged"
    GO_TABLE_OVER_LIMIT = "go-table-over-limit"


NOT_INSTALLED = frozenset(
    {EngineProblem.NOT_INSTALLED, EngineProblem.ONLY_GO_PPROF, EngineProblem.ONLY_PERL_PPROF}
)
"""An engine that is absent is no fault, so the run record leaves these out."""

DAMAGED_FILE = frozenset(
    {
        EngineProblem.UNREADABLE_FILE,
        EngineProblem.DWARF_UNREADABLE,
        EngineProblem.DWARF_DAMAGED,
        EngineProblem.SYMBOLS_DAMAGED,
        EngineProblem.GO_TABLE_DAMAGED,
    }
)
"""Another copy of the debug file may do better."""


class EngineError(ProblemError):
    """The engine is absent, or answered for no address. The next one is tried."""

    @classmethod
    def of(cls, code: EngineProblem, quote: str = "", **details: str | int) -> EngineError:
        return cls(Problem(code, details=details, quote=quote))


def of_engine(code: EngineProblem, engine: str, *causes: Problem) -> Problem:
    return Problem(code, details={"engine": engine}, causes=causes)
