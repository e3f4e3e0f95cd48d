"""Says which node each of a dump's files belongs to, and what the dump is missing.

One general rule places the files of any tool. Read `names.py`, then `rule.py`, which asks
`signs.py` where the paths leave a question open, then `logs.py` and `roles.py`. A tool has a
module of its own only for what nothing else could tell, such as what its error files mean.

Every path here is one inside the dump. The folders above a dump say nothing about its nodes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from symbolize_app.dump.layouts import cockroachdb, materialize
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.util.problems import Problem


class DumpTool(Protocol):
    """What the module of a tool that dumps whole clusters offers."""

    def place(self, path: str) -> Placement | None:
        """Places a profile or our output of it. Returns None for a path of another layout."""

    def log_node(self, path: str) -> str | None:
        """Returns the node that wrote this log, or None for a path of another layout."""

    def missing(
        self, members: Mapping[str, Member], profiles: Collection[str]
    ) -> Iterator[Problem]:
        """Yields what the tool could not collect. `profiles` are paths of `members`."""


TOOLS: tuple[DumpTool, ...] = (materialize, cockroachdb)


def place_by_tool(path: str) -> Placement | None:
    return next(filter(None, (tool.place(path) for tool in TOOLS)), None)


def log_node_by_tool(path: str) -> str | None:
    return next(filter(None, (tool.log_node(path) for tool in TOOLS)), None)


def missing(members: Mapping[str, Member], profiles: Collection[str]) -> list[Problem]:
    return [problem for tool in TOOLS for problem in tool.missing(members, profiles)]
