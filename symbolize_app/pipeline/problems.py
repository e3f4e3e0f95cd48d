"""Lists the reasons why a profile is only partly named, or is not used for its node.

A doubt about a binary's names is also kept in the comments of the profiles that we write.
"""

import re
from collections.abc import Collection, Iterable

from symbolize_app.symbolizer.problems import Doubt
from symbolize_app.util.problems import Code, Problem

_COMMENT = "symbolize: no build ID confirms {}, which was {}"  # a stored format
_COMMENT_PATTERN = re.compile(_COMMENT.format("(.+)", "(matched-[a-z-]+)"))
_MATCHES = {doubt.value: doubt for doubt in Doubt if doubt is not Doubt.EARLIER_LOSS}


class ProfileProblem(Code):
    UNNAMED_IN_BINARY = "unnamed-in-binary", "{binary}: {causes}"
    IN_LIBRARY = "in-library", "it is a system library or an allocator, which needs no names"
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
        "a file is left from an older dump, and the manifest does not list it; name it to read it",
    )


def doubt_in(binary: str, doubt: Problem) -> Problem:
    return Problem.of(ProfileProblem.DOUBT_IN_BINARY, doubt, binary=binary)


def doubts_as_comments(doubts: Iterable[Problem]) -> list[str]:
    return [
        _COMMENT.format(doubt.details["binary"], cause.code.value)
        for doubt in doubts
        for cause in doubt.causes
        if cause.code in _MATCHES.values()
    ]


def stated_doubts(comments: Iterable[str], binaries: Collection[str]) -> list[tuple[str, Problem]]:
    """Returns the (binary, warning) pairs that a profile's comments state about `binaries`."""
    return [
        (match[1], Problem.of(_MATCHES[match[2]], name="a file of another name"))
        for match in map(_COMMENT_PATTERN.fullmatch, comments)
        if match and match[1] in binaries and match[2] in _MATCHES
    ]
