"""Describes a build whose files are wanted, and the debug file that was found for it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from symbolize_app.binary.frames import Detail
from symbolize_app.util.problems import Problem

GIVEN_SOURCE = "--symbols"


@dataclass(frozen=True)
class Wanted:
    build_id: str  # cleaned by `gnu_build_id`; empty for a build that has none
    name: str  # the mapping's base name
    system: bool = False  # a system library, which is not worth a long wait
    files: tuple[Path, ...] = ()  # the files that the user gave for a build that has no ID
    may_use_index: bool = False  # whether an index may replace the DWARF


@dataclass(frozen=True)
class DebugFile:
    path: Path
    detail: Detail  # the most that it can give
    source: str = "local"  # for the run record, so never a local path or a credential
    scope: str | None = None  # the cache scope for its frames, or None if none may hold them
    supplement: Path | None = None  # the supplementary file (dwz)
    shortfall: tuple[Problem, ...] = ()  # why nothing better was found, if it gives too little
    is_indexed: bool = False  # its index is to be read, and it may hold nothing else

    @property
    def is_given(self) -> bool:
        return self.source == GIVEN_SOURCE
