"""What went wrong or is in doubt, as data. Only `report/wording/` turns it into words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from symbolize_app.util.errors import SymbolizeError


class Status(str, Enum):
    """The outcome for a profile or a binary."""

    OK = "OK"
    PARTIAL = "PARTIAL"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"


class Code(Enum):
    """The base of each package's enum of problems. A value is a short name, as `not-found`."""


@dataclass(frozen=True)
class Problem:
    """Every ticket keeps `details`, and only one made with --with-text keeps `quote`.

    So `details` holds only numbers, our own words, build IDs, servers without credentials and the
    base names of binaries. Any other text from an input, a server or a program is a `quote`.
    """

    code: Code
    node: str | None = None
    kind: str | None = None  # None: it concerns every kind of profile
    path: str | None = None  # of a file, relative to the dump
    details: Mapping[str, str | int | float] = field(default_factory=dict, hash=False)
    quote: str = ""
    causes: tuple[Problem, ...] = ()

    def about(self, node: str | None, kind: str | None, path: str | None) -> Problem:
        return replace(self, node=node, kind=kind, path=path)


class ProblemError(SymbolizeError):
    """Carries a `Problem` up to the code that records it, or to the command line."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem
