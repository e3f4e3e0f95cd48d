"""Says why an index cannot be used, or made."""

from __future__ import annotations

from symbolize_app.util.problems import Code, ProblemError


class IndexProblem(Code):
    DAMAGED = (
        "index-damaged",
        "it is damaged; the file's publisher can run `symbolize index` on it again",
    )
    FOREIGN = (
        "index-of-another-build",
        "it was made for another build; the file's publisher can run `symbolize index` on it again",
    )
    TOO_NEW = "index-too-new", "it has format {version}, which needs a newer symbolize"
    TOO_OLD = (
        "index-too-old",
        "it holds frames that symbolize has since corrected; the file's publisher can run "
        "`symbolize index` on it again",
    )
    OVER_LIMIT = "index-over-limit", "it, or a part of it, is over the limit of {limit}"

    # Names the file, and has the reasons as its causes.
    NOT_MADE = "index-not-made", "{causes}"
    NO_DWARF = (
        "index-needs-dwarf",
        "it has no DWARF; name the debug file, or a binary that was built with -g and is not "
        "stripped",
    )
    NOT_LINKED = (
        "index-needs-linked-file",
        "it is no executable or library, and no debug file of one",
    )
    NO_SUPPLEMENT = (
        "index-needs-supplement",
        "its DWARF needs the supplementary file (dwz) with build ID {build_id}; name that with "
        "--dwz",
    )


class BadIndex(ProblemError):
    """The index is of no use. The DWARF beside it may be."""
