"""Carries the doubts about a binary's names in the comments of the profiles that we write."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.symbolizer.problems import Doubt
from symbolize_app.util.problems import Problem

_COMMENT = "symbolize: no build ID confirms {}, which was {}"  # a stored format
_PATTERN = re.compile(_COMMENT.format("(.+)", "(matched-[a-z-]+)"))
_MATCHES = {each.value: each for each in Doubt if each is not Doubt.EARLIER_LOSS}


def doubt_in(binary: str, doubt: Problem) -> Problem:
    return Problem(ProfileProblem.DOUBT_IN_BINARY, details={"binary": binary}, causes=(doubt,))


def as_comments(doubts: Iterable[Problem]) -> list[str]:
    return [
        _COMMENT.format(each.details["binary"], cause.code.value)
        for each in doubts
        for cause in each.causes
        if cause.code in _MATCHES.values()
    ]


def from_comments(comments: Iterable[str], binaries: Collection[str]) -> list[tuple[str, Problem]]:
    """Returns each stated doubt about one of `binaries`, with that binary's name."""
    return [
        (match[1], Problem(_MATCHES[match[2]], details={"name": "a file of another name"}))
        for match in map(_PATTERN.fullmatch, comments)
        if match and match[1] in binaries and match[2] in _MATCHES
    ]
