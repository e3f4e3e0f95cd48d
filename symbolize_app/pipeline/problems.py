"""Why a profile is partly named, or is not what counts for its node."""

from symbolize_app.util.problems import Code


class ProfileProblem(Code):
    UNNAMED_IN_BINARY = "unnamed-in-binary"
    MORE_BINARIES = "more-binaries"
    DOUBT_IN_BINARY = "doubt-in-binary"
    FRAMES_LOST = "frames-lost"
    FROM_EARLIER_OUTPUT = "from-earlier-output"
    KEPT_EARLIER_OUTPUT = "kept-earlier-output"
    UNSAFE_DROP_FRAMES = "unsafe-drop-frames"
    CANNOT_WRITE = "cannot-write"
    DISK_FULL = "disk-full"
    STATED_BY_MERGE = "stated-by-merge"
