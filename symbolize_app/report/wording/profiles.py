"""Why a profile is partly named, or does not count."""

from symbolize_app.analysis.problems import ClusterProblem
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {
    ProfileProblem.UNNAMED_IN_BINARY: "{binary}: {causes}",
    ProfileProblem.MORE_BINARIES: "and {count} more binaries",
    ProfileProblem.DOUBT_IN_BINARY: "{binary}: {causes}",
    ProfileProblem.FRAMES_LOST: (
        "the program's frames were lost when it was taken: pprof-rs drops those that a stripped "
        "binary has no name for; take it with pprof_util, which keeps their addresses"
    ),
    ProfileProblem.FROM_EARLIER_OUTPUT: (
        "its debug info is not at hand, so its names are those of an earlier run's outputs"
    ),
    ProfileProblem.KEPT_EARLIER_OUTPUT: (
        "kept the output of an earlier run, which has more names or lines"
    ),
    ProfileProblem.UNSAFE_DROP_FRAMES: (
        "its drop_frames expression is not valid or could take very long, so it is not applied "
        "and an allocator's frames may show; hide them with --hide"
    ),
    ProfileProblem.CANNOT_WRITE: "cannot write {what}: {cause}; use --out DIR to write elsewhere",
    ProfileProblem.DISK_FULL: (
        "cannot write {what}: {cause}; free some space, or use --out DIR to write elsewhere"
    ),
    ProfileProblem.STATED_BY_MERGE: ("missing or incomplete when it was merged", "{quote}"),
    ClusterProblem.ABSENT: "{causes}",
    ClusterProblem.NONE_TAKEN: "no {kind} profile",
    ClusterProblem.TOO_OLD: (
        "its {kind} profile is {age} older than the other nodes', so it is not compared with them; "
        "name the file to read it"
    ),
    ClusterProblem.FILE_FAILED: "{file} failed: {causes}",
    ClusterProblem.FILES_FAILED: "{count:,} files failed: {causes}",
    ClusterProblem.FILE_SKIPPED: "{file} was skipped: {causes}",
    ClusterProblem.FILE_PARTIAL: "{file} is partial: {causes}",
    ClusterProblem.FILE_IN_DOUBT: "{file}: {causes}",
    ClusterProblem.OTHER_SAMPLE_TYPE: "{path} has {has}, which cannot be added to {wanted}",
    ClusterProblem.LENGTH_UNKNOWN: (
        "a capture does not say how long it ran, so the totals compare only if all ran equally long"
    ),
    ClusterProblem.FOLDED_PLACE: "the linker folded identical functions, so it may be any of them",
    ClusterProblem.NO_CALLERS: "most stacks end after a frame or two, so the callers are missing; "
    "that is usual for a program built without frame pointers (-fno-omit-frame-pointer)",
    ClusterProblem.HEAP_UNDER_RSS: "the heap profile explains only {heap:,.0f} MiB "
    "of the {rss:,.0f} MiB that are resident",
    ClusterProblem.NO_PEER: "no peer to compare",
    ClusterProblem.FEW_SAMPLES: "too few samples",
    ClusterProblem.CUT: "the profile is cut",
    ClusterProblem.ON_ONE_SIDE: "not compared, as the other side lacks it",
    ClusterProblem.LEFT_OUT_OF_TICKET: "its {kind} profile was left out of the ticket",
    ClusterProblem.NEWEST_SNAPSHOT: "the newest snapshot",
    ClusterProblem.ONLY_SNAPSHOT: "the only snapshot",
    ClusterProblem.ASKED_SNAPSHOT: "the nearest to what was asked for",
    ClusterProblem.IN_PLACE_OF: "in place of {causes}",
    ClusterProblem.IN_PLACE_OF_SEVERAL: "in place of {causes} and {count:,} more",
    ClusterProblem.A_FILE: "{path}",
}
