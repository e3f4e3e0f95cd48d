"""Lists the reasons why a backtrace has no names, or a log was not read to its end."""

from symbolize_app.util.problems import Code


class TraceProblem(Code):
    NO_BINARY = (
        "trace-without-binary",
        "the backtrace does not say which binary it is of; name that with --symbols",
    )
    NO_NAMESAKE = (
        "trace-without-namesake",
        "the backtrace has no build ID for {name}; name it with --symbols",
    )
    NONE_FITS = (
        "trace-fits-no-file",
        "the backtrace does not say which binary it is of, and fits none of the {count} given; "
        "add the executable that wrote it, and a stripped one will do",
    )
    STRIPPED = (
        "trace-of-stripped-binary",
        "{name} is stripped, and has no symbol there; add its debug file to --symbols",
    )
    IN_LIBRARY = "trace-in-library", "it lies in a library that the backtrace does not identify"
    NOT_CODE = "trace-not-code", "it is no address of code, so the stack was unwound wrongly"
    NEEDS_EXECUTABLE = (
        "trace-needs-executable",
        "the backtrace has no build ID, and the debug file of {name} cannot confirm it alone; add "
        "the executable to --symbols, and a stripped one will do",
    )
    TOO_FEW = (
        "trace-too-few-addresses",
        "the backtrace has no build ID, and too few frames to show that this {name} is the build "
        "that wrote it; if you know that it is, say so with --map {name}=FILE, or use `symbolize "
        "addr`",
    )
    TOO_FEW_FOR_BASE = (
        "trace-too-few-for-base",
        "the backtrace has too few frames to show where {name} was loaded; if you know that, take "
        "it off the addresses and use `symbolize addr`",
    )
    ANOTHER_BUILD = (
        "trace-of-another-build",
        "{name} does not fit the backtrace: {causes}; the log may be older than this build, so "
        "name the binary that wrote it with --symbols",
    )
    NO_BASE = (
        "trace-fits-no-base",
        "at no load address does {name} have a call at each of the backtrace's return addresses; "
        "the log may be older than this build, so name the binary that wrote it with --symbols",
    )
    AMBIGUOUS = (
        "trace-fits-several-places",
        "the backtrace has no build ID, and fits {name} in several places",
    )
    SEVERAL_BUILDS = (
        "trace-fits-several-builds",
        "the backtrace has no build ID, and fits several builds of {name}; give only the one that "
        "ran",
    )
    NO_FRAMES = (
        "panic-without-frames",
        "the panic printed no frames; run it with RUST_BACKTRACE=full",
    )
    # The next two are doubts: the frames have names, which may be wrong.
    FITS_BY_CODE = (
        "trace-fits-by-code",
        "matched to {name} by its code; without a build ID, its line numbers may be those of a "
        "close rebuild",
    )
    FITS_BY_MAP = (
        "trace-fits-by-map",
        "matched to {name} by --map; its code does not contradict that, and no build ID confirms "
        "it",
    )
    LOG_UNREADABLE = "log-unreadable", "{path} was not searched to its end: {causes}"
    TOO_MANY = (
        "too-many-traces",
        "{path} has more distinct backtraces than are kept, so {count:,} are not counted; split "
        "the log",
    )


ASIDE = (TraceProblem.IN_LIBRARY, TraceProblem.NOT_CODE)
"""A frame that is unnamed for one of these reasons is not the program's, and needs no warning."""
