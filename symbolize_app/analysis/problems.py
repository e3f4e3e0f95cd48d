"""Why a node is not counted, or is counted with another file than a reader would expect."""

from symbolize_app.util.problems import Code


class ClusterProblem(Code):
    ABSENT = "absent"
    NONE_TAKEN = "none-taken"
    TOO_OLD = "too-old"
    FILE_FAILED = "file-failed"
    FILES_FAILED = "files-failed"
    FILE_SKIPPED = "file-skipped"
    FILE_PARTIAL = "file-partial"
    FILE_IN_DOUBT = "file-in-doubt"
    OTHER_SAMPLE_TYPE = "other-sample-type"
    LENGTH_UNKNOWN = "length-unknown"
    FOLDED_PLACE = "folded-place"
    NO_CALLERS = "no-callers"
    HEAP_UNDER_RSS = "heap-under-rss"
    NO_PEER = "no-peer"
    FEW_SAMPLES = "few-samples"
    CUT = "cut"
    ON_ONE_SIDE = "on-one-side"
    LEFT_OUT_OF_TICKET = "left-out-of-ticket"

    NEWEST_SNAPSHOT = "newest-snapshot"
    ONLY_SNAPSHOT = "only-snapshot"
    ASKED_SNAPSHOT = "asked-snapshot"
    IN_PLACE_OF = "in-place-of"
    IN_PLACE_OF_SEVERAL = "in-place-of-several"
    A_FILE = "a-file"
