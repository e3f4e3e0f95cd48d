"""Defines the errors that reach the user, and the `Problem`, which records a failure or a doubt.

A problem is a code with a sentence, and the facts to fill it in. Each sentence names the cause and
the next step.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, TypeVar

_Error = TypeVar("_Error", bound="ProblemError")


class SymbolizeError(Exception):
    """The failure is an expected one, so it is shown as one message and never as a traceback."""

    exit_code = 1


class UsageError(SymbolizeError):
    """The command line is wrong, or there is nothing to work on."""

    exit_code = 2


class Status(str, Enum):
    """Says how far a profile or a binary could be symbolized."""

    OK = "OK"
    PARTIAL = "PARTIAL"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"


class Code(Enum):
    """Is the base of each package's enum of problems. A member has a short name and a message.

    The message gives the cause and the next step. It is a format string over the problem's
    `details`, `{path}`, `{file}` (its base name), `{causes}`, `{quote}` and `{any_quote}`, which is
    a colon and the quote if there is one. A second message, if any, is used when there is a quote.
    """

    sentences: tuple[str, ...]

    def __new__(cls, name: str, *sentences: str) -> Code:
        member = object.__new__(cls)
        member._value_, member.sentences = name, sentences
        return member


@dataclass(frozen=True)
class Problem:
    """Describes one failure or doubt.

    `details` go into every support ticket, so they hold only numbers, our own words, build IDs,
    servers without credentials and the base names of binaries. Any other text from an input, a
    server or a program goes in `quote`, which a ticket includes only with --with-text.
    """

    code: Code
    node: str | None = None
    kind: str | None = None  # None: it concerns every kind of profile
    path: str | None = None  # of a file, relative to the dump
    details: Mapping[str, str | int | float] = field(default_factory=dict, hash=False)
    quote: str = ""
    causes: tuple[Problem, ...] = ()

    @classmethod
    def of(cls, code: Code, /, *causes: Problem, quote: str = "", **details: Any) -> Problem:
        """Makes a problem that concerns no one node or file, from the details in its sentence."""
        return cls(code, details=details, quote=quote, causes=causes)

    def about(self, node: str | None, kind: str | None, path: str | None) -> Problem:
        return replace(self, node=node, kind=kind, path=path)


class ProblemError(SymbolizeError):
    """Carries a `Problem` up to the code that records it, or to the command line."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    @classmethod
    def of(cls: type[_Error], code: Code, /, *causes: Problem, **details: Any) -> _Error:
        return cls(Problem.of(code, *causes, **details))

    def __str__(self) -> str:
        return describe(self.problem)


def describe(problem: Problem) -> str:
    """Returns the problem's sentence, on one line and without its node."""
    return problem.code.sentences[-1 if problem.quote else 0].format(
        **problem.details,
        path=problem.path or "",
        file=_file_name(problem),
        causes="; ".join(dict.fromkeys(map(describe, problem.causes))),
        quote=problem.quote,
        any_quote=problem.quote and f": {problem.quote}",
    )


def why_unnamed(problem: Problem | None) -> str:
    """Returns the reason to show for an address that got no function name."""
    return describe(problem) if problem else "the profile gives no name"


def _file_name(problem: Problem) -> str:
    """Returns the file's base name without a `NODE.` prefix, so that nodes can share a message."""
    name = (problem.path or "").rpartition("/")[2]
    rest = name.removeprefix(f"{problem.node}.")
    return rest if "." in rest.removesuffix(".gz") else name
