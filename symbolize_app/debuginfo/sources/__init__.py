"""The places that may have a build's files: `local.py` on this machine, `server.py` elsewhere.

A `ServerFile` chooses a kind of `Download`, whose requests go through a `Client` and then through
the `Transport` for HTTP or S3.
"""

from __future__ import annotations

from typing import Protocol

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.check import Candidate, Contents


class Source(Protocol):
    """One place to look for one build."""

    def find(self, detail: Detail, have: Contents) -> list[Candidate]:
        """Returns its files of that build, once they are on disk and have passed `check.accept`.

        It may leave out files that come no closer to `detail` than `have`. Raises `SourceError`.
        """
