"""The interface of every place that may have a build's files."""

from __future__ import annotations

from typing import Protocol

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.check import Candidate, Contents


class Source(Protocol):
    """One place to look for one build."""

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        """Its files of that build, on this machine and accepted by `check.accept`.

        It may leave out what gives no more towards `detail` than `have`. Raises `SourceError`.
        """
