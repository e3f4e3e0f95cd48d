"""Why an index cannot be used, or made."""

from __future__ import annotations

from symbolize_app.util.problems import Code, Problem, ProblemError


class IndexProblem(Code):
    DAMAGED = "index-damaged"
    FOREIGN = "index-of-another-build"
    TOO_NEW = "index-too-new"
    TOO_OLD = "index-too-old"
    OVER_LIMIT = "index-over-limit"

    NOT_MADE = "index-not-made"  # names the file, and has the reasons as its causes
    NO_DWARF = "index-needs-dwarf"
    NOT_LINKED = "index-needs-linked-file"
    NO_SUPPLEMENT = "index-needs-supplement"


class BadIndex(ProblemError):
    """The index is of no use. The DWARF beside it may be."""

    @classmethod
    def of(cls, code: IndexProblem, **details: str | int) -> BadIndex:
        return cls(Problem(code, details=details))
