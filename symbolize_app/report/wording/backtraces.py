"""Why a backtrace has no names."""

from symbolize_app.backtraces.problems import TraceProblem
from symbolize_app.report.wording.sentences import Sentences

_OLDER = "the log may be older than this build, so name the binary that wrote it with --symbols"

SENTENCES: Sentences = {
    TraceProblem.NO_BINARY: "the backtrace does not say which binary it is of; "
    "name that with --symbols",
    TraceProblem.NO_NAMESAKE: "the backtrace has no build ID for {name}; name it with --symbols",
    TraceProblem.NONE_FITS: "the backtrace does not say which binary it is of, and fits none of "
    "the {count} given; add the executable that wrote it, and a stripped one will do",
    TraceProblem.STRIPPED: "{name} is stripped, and has no symbol there; "
    "add its debug file to --symbols",
    TraceProblem.IN_LIBRARY: "it lies in a library that the backtrace does not identify",
    TraceProblem.NOT_CODE: "it is no address of code, so the stack was unwound wrongly",
    TraceProblem.NEEDS_EXECUTABLE: "the backtrace has no build ID, and the debug file of {name} "
    "cannot confirm it alone; add the executable to --symbols, and a stripped one will do",
    TraceProblem.TOO_FEW: "the backtrace has no build ID, and too few frames "
    "to show that this {name} is the build that wrote it; if you know that it is, "
    "say so with --map {name}=FILE, or use `symbolize addr`",
    TraceProblem.TOO_FEW_FOR_BASE: "the backtrace has too few frames to show where {name} was "
    "loaded; if you know that, take it off the addresses and use `symbolize addr`",
    TraceProblem.ANOTHER_BUILD: "{name} does not fit the backtrace: {causes}; " + _OLDER,
    TraceProblem.NO_BASE: "at no load address does {name} have a call at each of the backtrace's "
    f"return addresses; {_OLDER}",
    TraceProblem.AMBIGUOUS: "the backtrace has no build ID, and fits {name} in several places",
    TraceProblem.SEVERAL_BUILDS: "the backtrace has no build ID, and fits several builds of "
    "{name}; give only the one that ran",
    TraceProblem.NO_FRAMES: "the panic printed no frames; run it with RUST_BACKTRACE=full",
    TraceProblem.FITS_BY_CODE: "matched to {name} by its code; "
    "without a build ID, its line numbers may be those of a close rebuild",
    TraceProblem.FITS_BY_MAP: "matched to {name} by --map; its code does not contradict that, "
    "and no build ID confirms it",
    TraceProblem.LOG_UNREADABLE: "{path} was not searched to its end: {causes}",
    TraceProblem.TOO_MANY: "{path} has more distinct backtraces than are kept, "
    "so {count:,} are not counted; split the log",
}
