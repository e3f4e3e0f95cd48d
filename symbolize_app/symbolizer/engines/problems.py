"""Says why an engine gave no answer, or less than the debug file holds."""

from __future__ import annotations

from symbolize_app.util.problems import Code, ProblemError


class EngineProblem(Code):
    # These name the engine, and have the reason as their cause.
    PASSED_OVER = "engine-passed-over", "passed over {engine}: {causes}"
    FAILED = "engine-failed", "{engine}: {causes}"
    # --engine allowed no other.
    CHOSEN_FAILED = "chosen-engine-failed", "{engine}: {causes}; --engine auto tries the others"
    NO_VIEWER = "no-viewer", "nothing here runs pprof ({causes})"

    NOT_INSTALLED = "not-installed", "not installed"
    ONLY_GO_PPROF = "only-go-pprof", "not installed; `go tool pprof` refuses files with a build ID"
    ONLY_PERL_PPROF = (
        "only-perl-pprof",
        "not installed; the pprof on PATH is gperftools' Perl script",
    )
    NO_SYMBOLIZER = "no-symbolizer", "it has no symbolizer; install llvm-symbolizer or addr2line"
    CANNOT_START = "tool-cannot-start", "{tool} cannot be run: {cause}"
    TIMED_OUT = "tool-timed-out", "`{tool}` did not finish in {seconds} s"
    SYSTEM_ERROR = "engine-system-error", "it cannot use its files: {cause}"
    PPROF_FAILED = "pprof-failed", "failed with exit code {exit_code}{any_quote}"
    NO_REPLY = "pprof-gave-no-profile", "gave no profile{any_quote}"
    UNANSWERED = (
        "addresses-unanswered",
        "its symbolizer left {count:,} addresses unanswered{any_quote}",
    )
    CANNOT_READ_SUPPLEMENT = (
        "symbolizer-cannot-read-dwz",
        "its symbolizer cannot read DWARF from a supplementary file (dwz)",
    )
    CANNOT_READ_SPLIT = (
        "symbolizer-cannot-read-split-dwarf",
        "the DWARF is split, and its symbolizer would open any .dwo path that the file names",
    )

    DAEMON_STOPPED = "daemon-stopped", "its daemon is not running; start it"
    DAEMON_DENIED = "daemon-denied", "this user may not use its daemon; join the docker group"
    PODMAN_FAILED = (
        "podman-failed",
        "Podman does not answer (on a Mac, run `podman machine start`){any_quote}",
    )
    IMAGE_NOT_BUILT = (
        "image-not-built",
        "its image is not built, and --offline and --quick never build it",
    )
    IMAGE_BUILD_FAILED = "image-build-failed", "its image did not build{any_quote}"
    CONTAINER_KILLED = (
        "container-killed",
        "its container was killed, probably for memory; give Docker more",
    )
    CONTAINER_FAILED = "container-failed", "its container failed{any_quote}"

    UNREADABLE_FILE = "debug-file-unreadable", "the debug file cannot be read: {cause}"
    OUT_OF_MEMORY = "engine-out-of-memory", "the debug file does not fit in memory; try --quick"

    # Losses: there is an answer, with less detail than the file holds.
    SYMBOLIZER_LACKS_ZSTD = (
        "symbolizer-lacks-zstd",
        "no lines or inlined calls, as its symbolizer cannot read zstd sections",
    )
    SYMBOLIZER_FOUND_NO_DWARF = (
        "symbolizer-found-no-dwarf",
        "no lines or inlined calls, as its symbolizer found no DWARF for these addresses",
    )
    SYMBOLIZER_LACKS_GO = (
        "symbolizer-lacks-go-table",
        "it has no DWARF, and only --engine builtin reads Go's own table of lines",
    )
    NO_ZSTD_DECODER = (
        "no-zstd-decoder",
        "its DWARF is compressed with zstd, which nothing here reads; for inlined calls and "
        "lines, install zstd (brew install zstd, apt install libzstd1) or use Python 3.14 or "
        "later",
    )
    NO_SUPPLEMENT = (
        "no-dwz-supplement",
        "part of its DWARF is in a supplementary file (dwz, build ID {build_id}) that was not "
        "found, so some inlined calls are left out; pass that file with --symbols",
    )
    SPLIT_DWARF = (
        "split-dwarf",
        "it was built with split DWARF and has no .dwp file beside it, so inlined calls are left "
        "out; make one with `llvm-dwp -e BINARY -o BINARY.dwp`, and pass the binary with "
        "--symbols",
    )
    WRONG_PACKAGE = (
        "dwp-lacks-units",
        "the .dwp file beside it lacks some of its units, so their inlined calls are left out; "
        "get the .dwp file of this very build",
    )
    DWARF_UNREADABLE = (
        "dwarf-unreadable",
        "its DWARF cannot be read: {cause}; get the debug file again",
    )
    DWARF_DAMAGED = (
        "dwarf-damaged",
        "part of its DWARF is damaged, so some addresses have only a function's name; get the "
        "debug file again",
    )
    DWARF_OVER_LIMIT = (
        "dwarf-over-limit",
        "{what} is over the builtin engine's limit of {limit}, so some addresses have only a "
        "function's name; --engine pprof and --engine docker have no such limit",
    )
    SYMBOLS_DAMAGED = "symbols-damaged", "{cause}; get the debug file again"
    GO_TOO_OLD = (
        "go-too-old",
        "it has no DWARF, and the table of lines of Go 1.17 and earlier is not read; build it "
        "without -ldflags=-w",
    )
    GO_TABLE_DAMAGED = (
        "go-table-damaged",
        "Go's table of lines is damaged or incomplete, so some addresses have no frames; pass the "
        "whole executable with --symbols",
    )
    GO_TABLE_OVER_LIMIT = (
        "go-table-over-limit",
        "{what} is over the limit of {limit}, so Go's table of lines is not read; build it "
        "without -ldflags=-w",
    )


DAMAGED_FILE = frozenset(
    {
        EngineProblem.UNREADABLE_FILE,
        EngineProblem.DWARF_UNREADABLE,
        EngineProblem.DWARF_DAMAGED,
        EngineProblem.SYMBOLS_DAMAGED,
        EngineProblem.GO_TABLE_DAMAGED,
    }
)
"""After one of these problems, another copy of the debug file may do better."""


class EngineError(ProblemError):
    """The engine is absent, or answered for no address. The next one is tried."""
