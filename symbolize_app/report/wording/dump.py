"""What is wrong with a dump's files, or missing from it."""

from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.report.wording.sentences import Sentences

_AS_NODES = "if they are of different nodes, move each node's files to a folder nodes/NAME/"
_AS_SNAPSHOTS = "if they are of one node, move them to one folder nodes/NAME/"
_CONFLICTS = {
    DumpProblem.TAKEN_AS_SNAPSHOTS: (
        f"look like snapshots of one process, so only the newest counts; {_AS_NODES}"
    ),
    DumpProblem.TAKEN_AS_NODES: (
        "are numbered like snapshots, but come from different processes, so they are added up as "
        f"nodes; {_AS_SNAPSHOTS}"
    ),
    DumpProblem.MIXED_SNAPSHOTS: (
        "are named as snapshots of one node, so only the newest counts, but come from different "
        f"processes. It may have restarted; {_AS_NODES}"
    ),
    DumpProblem.COUNTED_TWICE: (
        "are added up as two nodes, but look like profiles of one process; " + _AS_SNAPSHOTS
    ),
}

SENTENCES: Sentences = {
    **{code: (f"some files {text}", f"{{quote}} {text}") for code, text in _CONFLICTS.items()},
    DumpProblem.ONLY_LOGS: "the dump has its log, but no profile of it",
    DumpProblem.ONLY_STATE: "the dump describes its container, but has no profile of it",
    DumpProblem.NOT_COLLECTED: ("{file} was not collected", "{file} was not collected: {quote}"),
    DumpProblem.NOT_PROFILED: (
        "mz-debug could not profile it",
        "mz-debug could not profile it: {quote}",
    ),
    DumpProblem.NODE_SKIPPED: "skipped when the dump was taken",
    DumpProblem.NODE_WITHOUT_PROFILES: "its folder holds no profile",
    DumpProblem.IN_MANIFEST: ("the manifest says that something is missing", "{quote}"),
    DumpProblem.BAD_MANIFEST: "its manifest cannot be read, so absent nodes may not be listed",
    DumpProblem.GONE: "the manifest lists it, but it is gone; unzip the dump again",
    DumpProblem.UNREADABLE_FOLDER: "cannot look into the folder {file}: {cause}",
    DumpProblem.CUT_ARCHIVE: (
        "{file} is cut short or damaged, so the files at its end are missing; download it again"
    ),
    DumpProblem.INNER_ARCHIVE: "{file} was not opened: {causes}",
    DumpProblem.UNREADABLE: "cannot be read: {cause}",
    DumpProblem.DAMAGED_ARCHIVE: "the archive is cut short or damaged; download it again",
    DumpProblem.DAMAGED_MEMBER: "damaged or encrypted in the archive; get the dump again",
    DumpProblem.ZIP_METHOD: "not compressed with deflate; unzip the dump and name the folder",
    DumpProblem.NO_ROOM: (
        "cannot make a temporary copy of it: {cause}; set TMPDIR to a folder with room"
    ),
    DumpProblem.LEADS_OUTSIDE: "its name leads outside the dump",
    DumpProblem.LINK: "a link, which could lead outside the dump; name its target to read it",
    DumpProblem.NOT_A_FILE: "not a regular file; save it to one, or pipe it to `symbolize -`",
    DumpProblem.OUT_OF_MEMORY: "too large for this machine's memory",
    DumpProblem.ALREADY_OUTPUT: "written by symbolize from a file that is read in its place",
    DumpProblem.FROM_OLDER_DUMP: (
        "left by an older dump, as a newer one could not collect it; "
        "unzip each dump into its own folder"
    ),
    DumpProblem.MAY_BE_DERIVED: (
        "folded stacks, which may have been made from the other profiles here; name it to read it"
    ),
    DumpProblem.CHANGED: (
        "changed since the dump was packed ({packed:,} bytes then, {found:,} now), "
        "so its numbers may be wrong; unzip the dump again"
    ),
    DumpProblem.BAD_STATE: (
        "limits and restarts may be missing, as {file} was not read in full: {what}; "
        "copy or collect it again"
    ),
    DumpProblem.UNREAD_STATE: (
        "limits, restarts or sizes may be missing, as {file} was not read in full: {causes}"
    ),
    FormatProblem.NOT_A_PROFILE: "{what}",
    FormatProblem.UNSUPPORTED: "{what}",
    FormatProblem.TRUNCATED: "truncated: {what}; copy or collect it again",
    FormatProblem.CORRUPT: (
        "corrupt: {what}; copy or collect it again",
        "corrupt: {what}, but is {quote}; copy or collect it again",
    ),
    FormatProblem.OVER_LIMIT: (
        "{what} is over the limit of {limit}; it is probably damaged, so get it again"
    ),
    FormatProblem.CUT_BY_GO: (
        "cut at exactly {mebibytes} MiB, as Go does when its buffer is full, so only the "
        "goroutines before the cut count; the goroutine profile with debug=1 has them all"
    ),
    FormatProblem.LOST_SAMPLES: (
        "perf lost {count:,} records while recording; record with a lower -F or a larger -m"
    ),
    FormatProblem.NO_USER_STACKS: (
        "recorded with --call-graph {method}, so it shows the sampled functions without their "
        "callers; record with --call-graph fp, or fold `perf script` with stackcollapse-perf.pl"
    ),
    FormatProblem.NO_MEMORY_MAP: (
        "the file has no memory map, so nothing says which binary its addresses are in"
    ),
    FormatProblem.NO_MAPPINGS: (
        "this format has no mappings or build IDs; export it with symbols, or take a pprof profile"
    ),
    FormatProblem.NO_GOROUTINES: "no goroutines collected",
    FormatProblem.GOROUTINES_FAILED: (
        "failed to collect goroutines",
        "failed to collect goroutines: {quote}",
    ),
}
