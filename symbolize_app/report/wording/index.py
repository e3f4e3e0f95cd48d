"""Why an index cannot be used, or made."""

from symbolize_app.binary.index.problems import IndexProblem
from symbolize_app.report.wording.sentences import Sentences

_AGAIN = "the file's publisher can run `symbolize index` on it again"

SENTENCES: Sentences = {
    IndexProblem.DAMAGED: f"it is damaged; {_AGAIN}",
    IndexProblem.FOREIGN: f"it was made for another build; {_AGAIN}",
    IndexProblem.TOO_NEW: "it has format {version}, which needs a newer symbolize",
    IndexProblem.TOO_OLD: f"it holds frames that symbolize has since corrected; {_AGAIN}",
    IndexProblem.OVER_LIMIT: "it, or a part of it, is over the limit of {limit}",
    IndexProblem.NOT_MADE: "{causes}",
    IndexProblem.NO_DWARF: "it has no DWARF; name the debug file, or a binary that was built "
    "with -g and is not stripped",
    IndexProblem.NOT_LINKED: "it is no executable or library, and no debug file of one",
    IndexProblem.NO_SUPPLEMENT: "its DWARF needs the supplementary file (dwz) with build ID "
    "{build_id}; name that with --dwz",
}
