"""What is wrong with a dump's files, or missing from it."""

from symbolize_app.util.problems import Code


class DumpProblem(Code):
    """Manifests store these values, so they never change."""

    # Something is not there to be read.
    NOT_COLLECTED = "not-collected"
    NOT_PROFILED = "not-profiled"
    NODE_SKIPPED = "node-skipped"
    NODE_WITHOUT_PROFILES = "node-without-profiles"
    ONLY_LOGS = "only-logs"
    ONLY_STATE = "only-state"
    IN_MANIFEST = "in-manifest"  # one of the manifest's errors, which is already in words
    BAD_MANIFEST = "bad-manifest"
    GONE = "gone"
    UNREADABLE_FOLDER = "unreadable-folder"
    CUT_ARCHIVE = "cut-archive"
    INNER_ARCHIVE = "inner-archive"

    # A file's bytes cannot be had.
    UNREADABLE = "unreadable"
    DAMAGED_ARCHIVE = "damaged-archive"
    DAMAGED_MEMBER = "damaged-member"
    ZIP_METHOD = "zip-method"
    NO_ROOM = "no-room"
    LEADS_OUTSIDE = "leads-outside"
    LINK = "link"
    NOT_A_FILE = "not-a-file"
    OUT_OF_MEMORY = "out-of-memory"

    # A file is there, and does not count or is in doubt.
    ALREADY_OUTPUT = "already-output"
    FROM_OLDER_DUMP = "from-older-dump"
    MAY_BE_DERIVED = "may-be-derived"
    CHANGED = "changed"

    # The files' names and their content disagree on which are one process.
    TAKEN_AS_SNAPSHOTS = "taken-as-snapshots"
    TAKEN_AS_NODES = "taken-as-nodes"
    MIXED_SNAPSHOTS = "mixed-snapshots"
    COUNTED_TWICE = "counted-twice"

    # A file with facts about the nodes, such as a pod object, cannot be read.
    BAD_STATE = "bad-state"
    UNREAD_STATE = "unread-state"


CONFLICTS = (
    *(DumpProblem.TAKEN_AS_SNAPSHOTS, DumpProblem.TAKEN_AS_NODES),
    *(DumpProblem.MIXED_SNAPSHOTS, DumpProblem.COUNTED_TWICE),
)
