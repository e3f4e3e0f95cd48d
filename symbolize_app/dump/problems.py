"""Says what is wrong with a dump's files, or missing from it."""

from symbolize_app.util.problems import Code


def _conflict(name: str, predicate: str) -> tuple[str, str, str]:
    """Returns `name`, and the messages "some files PREDICATE" and "PATHS PREDICATE"."""
    return name, f"some files {predicate}", f"{{quote}} {predicate}"


class DumpProblem(Code):
    """The problems with a dump's files. Manifests store the codes, so never rename one."""

    # Something is not there to be read.
    NOT_COLLECTED = "not-collected", "{file} was not collected{any_quote}"
    NOT_PROFILED = "not-profiled", "mz-debug could not profile it{any_quote}"
    NODE_SKIPPED = "node-skipped", "skipped when the dump was taken"
    NODE_WITHOUT_PROFILES = "node-without-profiles", "its folder holds no profile"
    ONLY_LOGS = "only-logs", "the dump has its log, but no profile of it"
    ONLY_STATE = "only-state", "the dump describes its container, but has no profile of it"
    # One of the manifest's errors, which is already in words.
    IN_MANIFEST = (
        "in-manifest",
        "it is missing, for a reason that the dump's manifest gives",
        "{quote}",
    )
    BAD_MANIFEST = "bad-manifest", "its manifest cannot be read, so absent nodes may not be listed"
    GONE = "gone", "the manifest lists it, but it is gone; unzip the dump again"
    UNREADABLE_FOLDER = "unreadable-folder", "cannot look into the folder {file}: {cause}"
    CUT_ARCHIVE = (
        "cut-archive",
        "{file} is cut short or damaged, so the files at its end are missing; download it again",
    )
    INNER_ARCHIVE = "inner-archive", "{file} was not opened: {causes}"

    # A file's bytes cannot be read.
    UNREADABLE = "unreadable", "cannot be read: {cause}"
    DAMAGED_ARCHIVE = "damaged-archive", "the archive is cut short or damaged; download it again"
    DAMAGED_MEMBER = "damaged-member", "damaged or encrypted in the archive; get the dump again"
    ZIP_METHOD = "zip-method", "not compressed with deflate; unzip the dump and name the folder"
    NO_ROOM = (
        "no-room",
        "cannot make a temporary copy of it: {cause}; set TMPDIR to a folder with room",
    )
    LEADS_OUTSIDE = "leads-outside", "its name leads outside the dump"
    LINK = "link", "a link, which could lead outside the dump; name its target to read it"
    NOT_A_FILE = "not-a-file", "not a regular file; save it to one, or pipe it to `symbolize -`"
    OUT_OF_MEMORY = "out-of-memory", "too large for this machine's memory"

    # A file is there, and does not count or is in doubt.
    ALREADY_OUTPUT = "already-output", "written by symbolize from a file that is read in its place"
    FROM_OLDER_DUMP = (
        "from-older-dump",
        "left by an older dump, as a newer one could not collect it; unzip each dump into its own "
        "folder",
    )
    MAY_BE_DERIVED = (
        "may-be-derived",
        "folded stacks, which may have been made from the other profiles here; name it to read it",
    )
    CHANGED = (
        "changed",
        "changed since the dump was packed ({packed:,} bytes then, {found:,} now), so its numbers "
        "may be wrong; unzip the dump again",
    )

    # The files' names and their content disagree on which are one process.
    TAKEN_AS_SNAPSHOTS = _conflict(
        "taken-as-snapshots",
        "look like snapshots of one process, so they are not added up; if they are of "
        "different nodes, move each node's files to a folder nodes/NAME/",
    )
    TAKEN_AS_NODES = _conflict(
        "taken-as-nodes",
        "are numbered like snapshots, but come from different processes, so they are "
        "added up as nodes; if they are of one node, move them to one folder nodes/NAME/",
    )
    MIXED_SNAPSHOTS = _conflict(
        "mixed-snapshots",
        "are named as snapshots of one node, so they are not added up, but come from "
        "different processes. It may have restarted; if they are of different nodes, move each "
        "node's files to a folder nodes/NAME/",
    )
    COUNTED_TWICE = _conflict(
        "counted-twice",
        "are added up as two nodes, but look like profiles of one process; if they are "
        "of one node, move them to one folder nodes/NAME/",
    )

    # A file with facts about the nodes, such as a pod object, cannot be read.
    UNREAD_STATE = (
        "unread-state",
        "limits, restarts or sizes may be missing, as {file} was not read in full: {causes}",
    )
    BAD_JSON = "bad-json", "its JSON is cut short or damaged at line {line:,}; get it again"
    BAD_YAML = "bad-yaml", "its YAML is cut short or damaged near line {line:,}; get it again"
    TOO_DEEP = "too-deep", "it is nested too deeply; get it again"


CONFLICTS = (
    *(DumpProblem.TAKEN_AS_SNAPSHOTS, DumpProblem.TAKEN_AS_NODES),
    *(DumpProblem.MIXED_SNAPSHOTS, DumpProblem.COUNTED_TWICE),
)
