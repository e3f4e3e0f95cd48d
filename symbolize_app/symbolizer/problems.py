"""Says why an address has no name, why a name is in doubt, and why a file was not used."""

from __future__ import annotations

from symbolize_app.util.files import cause
from symbolize_app.util.problems import Code, Problem, ProblemError, SymbolizeError


class Reason(Code):
    NO_MAPPING = "no-mapping", "the profile does not say which binary these addresses belong to"
    ANONYMOUS = (
        "anonymous-memory",
        "these addresses lie in memory that has no file, as generated code does",
    )
    KERNEL = "kernel", "the kernel moves at each boot, and the profile does not say where to"
    VDSO = "vdso", "the kernel supplies this code, and the profile has no build ID for it"
    NO_BUILD_ID = (
        "no-build-id",
        "the profile has no usable build ID; name the binary with --symbols, or pack with --binary",
    )
    # Files were given, and none is known to be this one.
    NO_NAMESAKE = (
        "no-namesake",
        "the profile has no usable build ID, and none of the given files is known to be {name}; "
        "say which it is with --map {name}=FILE",
    )
    DELETED = (
        "deleted",
        "the profile has no usable build ID, and the file was replaced while it ran; name the "
        "build that ran with --map {name}=FILE",
    )
    GO_BUILD_ID = (
        "go-build-id",
        "the profile has only a Go build ID, which servers do not know; name the binary with "
        "--symbols, or pack with --binary",
    )
    # Files were given, and none has that ID.
    NO_GO_BUILD = (
        "no-go-build",
        "the profile has only a Go build ID, and none of the given files has it; get the binary "
        "that ran",
    )
    SEVERAL_BUILDS = (
        "several-builds",
        "the profile has no usable build ID, and several builds of that name fit it; say which "
        "ran with --map {name}=FILE",
    )
    ANOTHER_BUILD = "another-build", "{causes}; get the binary that ran"  # the cause is `Refused`
    NO_DEBUG_INFO = "no-debug-info", "{causes}"
    NEEDS_EXECUTABLE = (
        "needs-executable",
        "the executable is needed to convert its addresses, and a stripped one will do: {causes}",
    )
    PIECE_NEEDS_EXECUTABLE = (
        "piece-needs-executable",
        "the executable is needed to tell a piece of its code from another build, and a stripped "
        "one will do: {causes}",
    )
    UNMARKED_NEEDS_EXECUTABLE = (
        "unmarked-needs-executable",
        "the executable is needed to tell file offsets from ELF addresses, and a stripped one will "
        "do (or pass --addresses elf or --addresses file-offset): {causes}",
    )
    HEADERS_CONFLICT = (
        "headers-conflict",
        "{causes}, as after patchelf or prelink; get the executable from the machine that ran it, "
        "and add it to --symbols",
    )
    UNMARKED = (
        "unmarked-addresses",
        "its addresses could be ELF addresses (pprof_util 0.8.1) or file offsets (0.8.0); say "
        "which with --addresses elf or --addresses file-offset",
    )
    OUTSIDE_CODE = (
        "outside-code",
        "some addresses lie outside its code, so the stacks were probably unwound wrongly",
    )
    UNCONFIRMED = (
        "unconfirmed-build",
        "the profile has no usable build ID, and the debug file alone does not show that it is "
        "the build that ran; add the executable to --symbols, and a stripped one will do, or if "
        "you know that it is, say so with --map {name}=FILE",
    )
    TOO_FEW_CALLS = (
        "too-few-calls",
        "the profile has no usable build ID, and too few callers to show that the file is the "
        "build that ran; if you know that it is, say so with --map {name}=FILE",
    )
    # The build passed, but its calls do not confirm this address.
    NOT_A_CALL = (
        "not-a-call",
        "no build ID confirms the file, and its calls do not confirm some of the addresses; give "
        "the executable too, or if you know that this build ran, pass it with --map",
    )
    OUTSIDE_SYMBOLS = (
        "outside-symbols",
        "some addresses lie outside every symbol; its full debug file may name them",
    )
    OUTSIDE_FUNCTIONS = (
        "outside-functions",
        "some addresses lie outside every function in its debug info",
    )
    ENGINE_FAILED = "no-engine-answered", "{causes}"
    UNREADABLE = "unreadable", "its debug info cannot be used: {why}"
    TOO_LARGE = (
        "too-large",
        "its debug info is too large for this machine's memory; names alone (--quick) need far "
        "less",
    )


class Refused(Code):
    """Says how a file that proved to be the wrong build had been chosen: by ID, name and so on."""

    BY_ID = "refused-by-id", "the file with its build ID is another build: {causes}"
    BY_NAME = "refused-by-name", "the file of that name is another build: {causes}"
    BY_MAP = "refused-by-map", "the file that --map names is another build: {causes}"
    PACKED = "refused-packed", "the file that the dump was packed with is another build: {causes}"


class Evidence(Code):
    """Says what shows that a file is not the one that ran."""

    CODE_SIZE = "code-size", "its code has another size than the mapping"
    CALLS = "calls", "it has no call at {misses} of {count} return addresses"
    TARGETS = "call-targets", "{count} of its calls cannot lead to the next frame"
    FUNCTIONS = "functions", "{misses} of {count} addresses lie outside its functions"
    NAMES = "logged-names", "it has another function where the log names one"
    NONE = "no-evidence", "the profiles have too few callers to check it"
    COPIES_DIFFER = "copies-differ", "its program headers contradict each other"
    MAPPING_DIFFERS = "mapping-differs", "its program headers contradict the mapping"
    DEBUG_FILE_DIFFERS = "debug-differs", "its program headers contradict those of its debug file"


class Doubt(Code):
    """Says what makes names less certain, or less complete."""

    MATCHED_BY_NAME = (
        "matched-by-name",
        "matched by file name and by its calls; without a build ID, its line numbers may be those "
        "of a close rebuild",
    )
    MATCHED_AT_PACKING = (
        "matched-at-packing",
        "matched by its path when the dump was packed; without a build ID, its line numbers may "
        "be those of a close rebuild",
    )
    MATCHED_BY_CODE = (
        "matched-by-code",
        "matched to {name}, whose code fits the stacks; without a build ID, its line numbers may "
        "be those of a close rebuild",
    )
    MATCHED_BY_MAP = "matched-by-map", "matched by --map; no build ID confirms it"
    # Another version of symbolize cached a loss of detail that this one has no code for.
    EARLIER_LOSS = "earlier-loss", "its cached frames lack some detail", "{quote}"


def _unused(name: str, why: str) -> tuple[str, str, str]:
    """Returns `name` with two "was not used" messages: one with a base name, one with a path."""
    return name, "{option} {name} was not used: " + why, "{option} {quote} was not used: " + why


class Unused(Code):
    """Says why a file of --symbols or --map was not used."""

    NOT_ELF = _unused("not-elf", "{why}")
    EMPTY_FOLDER = _unused("empty-folder", "it holds no ELF file")
    NO_MATCH_IN_FOLDER = _unused(
        "no-match-in-folder",
        "no file in it has the build ID or the name of a binary with unnamed frames",
    )
    NO_SUCH_MAPPING = _unused(
        "no-such-mapping", "no mapping with unnamed frames is called {mapped}"
    )
    OTHER_BUILD_ID = _unused("other-build-id", "its build ID is {found}, and {mapped} has {wanted}")
    LACKS_BUILD_ID = _unused("lacks-build-id", "it has no build ID, and {mapped} has {wanted}")
    REFUSED = _unused("refused", "it is not the build of {mapped} that ran: {causes}")
    NOT_FOR_BACKTRACE = _unused("not-for-backtrace", "{causes}")
    OUTRANKED = _unused("outranked", "another file fits {mapped} better")
    TIED = _unused("tied", "another build fits {mapped} as well")
    UNCONFIRMED = _unused(
        "unconfirmed",
        "nothing confirms that it is {mapped}; if it is, say so with --map {mapped}=FILE",
    )
    WRONG_CRC = _unused(
        "wrong-crc", "its checksum is not the one in the .gnu_debuglink of {linked_by}"
    )
    UNRELATED = _unused("unrelated", "no binary with unnamed frames has its build ID, name or code")
    # This one is about a file of `pack --binary` or `--sysroot`.
    NOT_PACKED = (
        "not-packed",
        "the profiles do not confirm that the {name} at hand is the build that ran, so the "
        "manifest does not list it: {causes}",
    )


FAILURES = (SymbolizeError, OSError, MemoryError)  # what reading a binary's files may raise


def evidence_in(reason: Problem | None) -> Problem | None:
    """Returns what proved a file to be the wrong build, or None if `reason` is something else."""
    return reason.causes[0].causes[0] if reason and reason.code is Reason.ANOTHER_BUILD else None


def reason_for(error: Exception) -> Problem:
    """Turns one of `FAILURES` into the reason why addresses stay bare."""
    if isinstance(error, ProblemError):
        if isinstance(error.problem.code, Reason):
            return error.problem
        return Problem.of(Reason.NO_DEBUG_INFO, error.problem)
    if isinstance(error, MemoryError):
        return Problem(Reason.TOO_LARGE)
    return Problem.of(Reason.UNREADABLE, why=cause(error))
