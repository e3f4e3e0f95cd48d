"""Problems in words. Each module here has the sentences for one package's codes."""

from __future__ import annotations

from symbolize_app.report.wording import (
    backtraces,
    debuginfo,
    dump,
    engines,
    index,
    profiles,
    symbolizer,
)
from symbolize_app.util.problems import Problem

_SENTENCES = {
    **backtraces.SENTENCES,
    **debuginfo.SENTENCES,
    **dump.SENTENCES,
    **engines.SENTENCES,
    **index.SENTENCES,
    **profiles.SENTENCES,
    **symbolizer.SENTENCES,
}


def describe(problem: Problem) -> str:
    """The cause and the next step, on one line, without the node.

    A sentence is a format string over `details`, `{path}`, `{file}` (its base name), `{causes}`
    and `{quote}`. Where it is a pair, the second is for a problem that has a quote.
    """
    sentence = _SENTENCES[problem.code]
    if not isinstance(sentence, str):
        sentence = sentence[bool(problem.quote)]
    return sentence.format(
        **problem.details,
        path=problem.path or "",
        file=_file_name(problem),
        causes="; ".join(dict.fromkeys(map(describe, problem.causes))),
        quote=problem.quote,
    )


def why_unnamed(problem: Problem | None) -> str:
    """For a location without lines."""
    return describe(problem) if problem else "the profile gives no name"


def _file_name(problem: Problem) -> str:
    """Without its pod's name, so that the nodes with one problem share one message."""
    name = (problem.path or "").rpartition("/")[2]
    rest = name.removeprefix(f"{problem.node}.")
    return rest if "." in rest.removesuffix(".gz") else name
