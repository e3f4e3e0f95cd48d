"""Why a backtrace has no names, or a log was not read to its end."""

from symbolize_app.util.problems import Code


class TraceProblem(Code):
    NO_BINARY = "trace-without-binary"
    NO_NAMESAKE = "trace-without-namesake"
    NONE_FITS = "trace-fits-no-file"
    STRIPPED = "trace-of-stripped-binary"
    IN_LIBRARY = "trace-in-library"
    NOT_CODE = "trace-not-code"
    NEEDS_EXECUTABLE = "trace-needs-executable"
    TOO_FEW = "trace-too-few-addresses"
    TOO_FEW_FOR_BASE = "trace-too-few-for-base"
    ANOTHER_BUILD = "trace-of-another-build"
    NO_BASE = "trace-fits-no-base"
    AMBIGUOUS = "trace-fits-several-places"
    SEVERAL_BUILDS = "trace-fits-several-builds"
    NO_FRAMES = "panic-without-frames"
    FITS_BY_CODE = "trace-fits-by-code"  # a doubt
    FITS_BY_MAP = "trace-fits-by-map"  # another
    LOG_UNREADABLE = "log-unreadable"
    TOO_MANY = "too-many-traces"


ASIDE = (TraceProblem.IN_LIBRARY, TraceProblem.NOT_CODE)
"""The reasons of frames that are not the program's."""
