"""Why a profile is partly named, or is not what counts for its node."""

from symbolize_app.util.problems import Code


class ProfileProblem(Code):
    UNNAMED_IN_BINARY = "unnamed-in-binary", "{binary}: {causes}"
    MORE_BINARIES = "more-binaries", "and {count} more binaries"
    DOUBT_IN_BINARY = "doubt-in-binary", "{binary}: {causes}"
    FRAMES_LOST = (
        "frames-lost",
        "the program's frames were lost when it was taken: pprof-rs drops those that a stripped "
        "binary has no name for; take it with pprof_util, which keeps their addresses",
    )
    FROM_EARLIER_OUTPUT = (
        "from-earlier-output",
        "its debug info is not at hand, so its names are those of an earlier run's outputs",
    )
    KEPT_EARLIER_OUTPUT = (
        "kept-earlier-output",
        "kept the output of an earlier run, which has more names or lines",
    )
    UNSAFE_DROP_FRAMES = (
        "unsafe-drop-frames",
        "its drop_frames expression is not valid or could take very long, so it is not applied "
        "and an allocator's frames may show; hide them with --hide",
    )
    CANNOT_WRITE = "cannot-write", "cannot write {what}: {cause}; use --out DIR to write elsewhere"
    DISK_FULL = (
        "disk-full",
        "cannot write {what}: {cause}; free some space, or use --out DIR to write elsewhere",
    )
    STATED_BY_MERGE = "stated-by-merge", "missing or incomplete when it was merged", "{quote}"
    TOO_OLD = (
        "too-old",
        "its {kind} profile is {age} older than the other nodes', so it is not compared with "
        "them; name the file to read it",
    )
    NOT_LISTED = (
        "not-listed",
        "its {kind} profile is an older dump's, which the manifest does not list; "
        "name the file to read it",
    )
