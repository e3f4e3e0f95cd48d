"""Why an engine gave no answer, or less than the debug file holds."""

from symbolize_app.report.wording.sentences import Sentences
from symbolize_app.symbolizer.engines.problems import EngineProblem


def _quoting(sentence: str) -> tuple[str, str]:
    return sentence, sentence + ": {quote}"


SENTENCES: Sentences = {
    EngineProblem.PASSED_OVER: "passed over {engine}: {causes}",
    EngineProblem.FAILED: "{engine}: {causes}",
    EngineProblem.CHOSEN_FAILED: "{engine}: {causes}; --engine auto tries the others",
    EngineProblem.NO_VIEWER: "nothing here runs pprof ({causes})",
    EngineProblem.NOT_INSTALLED: "not installed",
    EngineProblem.ONLY_GO_PPROF: "not installed; `go tool pprof` refuses files with a build ID",
    EngineProblem.ONLY_PERL_PPROF: "not installed; the pprof on PATH is gperftools' Perl script",
    EngineProblem.NO_SYMBOLIZER: "it has no symbolizer; install llvm-symbolizer or addr2line",
    EngineProblem.CANNOT_START: "{tool} cannot be run: {cause}",
    EngineProblem.TIMED_OUT: "`{tool}` did not finish in {seconds} s",
    EngineProblem.SYSTEM_ERROR: "it cannot use its files: {cause}",
    EngineProblem.PPROF_FAILED: _quoting("failed with exit code {exit_code}"),
    EngineProblem.NO_REPLY: _quoting("gave no profile"),
    EngineProblem.UNANSWERED: _quoting("its symbolizer left {count:,} addresses unanswered"),
    EngineProblem.CANNOT_READ_SUPPLEMENT: (
        "its symbolizer cannot read DWARF from a supplementary file (dwz)"
    ),
    EngineProblem.CANNOT_READ_SPLIT: (
        "the DWARF is split, and its symbolizer would open any .dwo path that the file names"
    ),
    EngineProblem.DAEMON_STOPPED: "its daemon is not running; start it",
    EngineProblem.DAEMON_DENIED: "this user may not use its daemon; join the docker group",
    EngineProblem.PODMAN_FAILED: _quoting(
        "Podman does not answer (on a Mac, run `podman machine start`)"
    ),
    EngineProblem.IMAGE_NOT_BUILT: (
        "its image is not built, and --offline and --quick never build it"
    ),
    EngineProblem.IMAGE_BUILD_FAILED: _quoting("its image did not build"),
    EngineProblem.CONTAINER_KILLED: (
        "its container was killed, probably for memory; give Docker more"
    ),
    EngineProblem.CONTAINER_FAILED: _quoting("its container failed"),
    EngineProblem.UNREADABLE_FILE: "the debug file cannot be read: {cause}",
    EngineProblem.OUT_OF_MEMORY: "the debug file does not fit in memory; try --quick",
    EngineProblem.SYMBOLIZER_LACKS_ZSTD: (
        "no lines or inlined calls, as its symbolizer cannot read zstd sections"
    ),
    EngineProblem.SYMBOLIZER_FOUND_NO_DWARF: (
        "no lines or inlined calls, as its symbolizer found no DWARF for these addresses"
    ),
    EngineProblem.NO_ZSTD_DECODER: (
        "its DWARF is compressed with zstd, which nothing here reads; for inlined calls and lines,"
        " install zstd (brew install zstd, apt install libzstd1) or use Python 3.14 or later"
    ),
    EngineProblem.NO_SUPPLEMENT: (
        "part of its DWARF is in a supplementary file (dwz, build ID {build_id}) that was not"
        " found, so some inlined calls are left out; pass that file with --symbols"
    ),
    EngineProblem.SPLIT_DWARF: (
        "it was built with split DWARF and has no .dwp file beside it, so inlined calls are left"
        " out; make one with `llvm-dwp -e BINARY -o BINARY.dwp`, and pass the binary with --symbols"
    ),
    EngineProblem.WRONG_PACKAGE: (
        "the .dwp file beside it lacks some of its units, so their inlined calls are left out;"
        " get the .dwp file of this very build"
    ),
    EngineProblem.SYMBOLIZER_LACKS_GO: (
        "it has no DWARF, and only --engine builtin reads Go's own table of lines"
    ),
    EngineProblem.GO_TOO_OLD: (
        "it has no DWARF, and the table of lines of Go 1.17 and earlier is not read;"
        " build it without -ldflags=-w"
    ),
    EngineProblem.GO_TABLE_DAMAGED: (
        "Go's table of lines is damaged or incomplete, so some addresses have no frames;"
        " pass the whole executable with --symbols"
    ),
    EngineProblem.GO_TABLE_OVER_LIMIT: (
        "{what} is over the limit of {limit}, so Go's table of lines is not read;"
        " build it without -ldflags=-w"
    ),
    EngineProblem.DWARF_UNREADABLE: "its DWARF cannot be read: {cause}; get the debug file again",
    EngineProblem.DWARF_DAMAGED: (
        "part of its DWARF is damaged, so some addresses have only a function's name;"
        " get the debug file again"
    ),
    EngineProblem.DWARF_OVER_LIMIT: (
        "{what} is over the builtin engine's limit of {limit}, so some addresses have only a"
        " function's name; --engine pprof and --engine docker have no such limit"
    ),
    EngineProblem.SYMBOLS_DAMAGED: "{cause}; get the debug file again",
}
