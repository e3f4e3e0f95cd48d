"""A file that passed the build-ID check, or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from symbolize_app.binary.frames import Detail
from symbolize_app.util.errors import SymbolizeError
from symbolize_app.util.problems import Problem


@dataclass(frozen=True)
class Wanted:
    build_id: str  # cleaned by `gnu_build_id`
    name: str  # the mapping's base name
    system: bool = False  # a system library, which is not worth a long wait
    files: tuple[Path, ...] = ()  # the user's, for a build that has no ID


@dataclass(frozen=True)
class DebugFile:
    path: Path
    detail: Detail  # the most that it can give
    source: str = "local"  # for the run record, so never a local path or a credential
    scope: str | None = None  # where in the cache its answers may be remembered; None: nowhere
    supplement: Path | None = None  # dwz's second file
    shortfall: tuple[
        Problem, ...
    ] = ()  # why nothing better was to be had, where less than was asked for

    @property
    def is_given(self) -> bool:
        return self.source == "--symbols"


class Unavailable(SymbolizeError):
    """No source has the file. The message gives the cause and the next step, and no local path."""
