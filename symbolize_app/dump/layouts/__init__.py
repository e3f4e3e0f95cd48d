"""One module for each kind of dump: which node a file belongs to, and what is missing.

Every path here is one inside the dump. The folders above a dump say nothing about its nodes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from symbolize_app.dump.layouts import cockroachdb, jemalloc, loose, materialize
from symbolize_app.dump.layouts.placement import Placement
from symbolize_app.dump.members import Member
from symbolize_app.util.problems import Problem

__all__ = ["Placement", "log_node", "missing", "peers_of", "place"]


class DumpTool(Protocol):
    """What the module of a tool that dumps whole clusters offers."""

    def place(self, path: str) -> Placement | None:
        """For a profile or our output of it. None where the path is not of this layout."""

    def log_node(self, path: str) -> str | None:
        """The node that wrote this log."""

    def peers_of(self, node: str) -> str:
        """`Placement.peers` from the name alone, as a merge has it. Empty if it cannot tell."""

    def missing(
        self, members: Mapping[str, Member], profiles: Collection[str]
    ) -> Iterator[Problem]:
        """What the tool tried to collect and could not. `profiles` are paths of `members`."""


TOOLS: tuple[DumpTool, ...] = (materialize, cockroachdb)


def place(path: str) -> Placement:
    """A dump tool says whose the file is. Its name may still say where in a series it lies."""
    by_name = jemalloc.place(path) or loose.place(path)
    by_tool = next(filter(None, (tool.place(path) for tool in TOOLS)), None)
    if not by_tool:
        return by_name
    return by_tool._replace(
        is_snapshot=by_tool.is_snapshot or by_name.is_snapshot,
        time_nanos=by_name.time_nanos,
        sequence=by_name.sequence,
    )


def log_node(path: str, nodes: Collection[str]) -> str:
    """`nodes` are those of the dump's profiles. Empty as `Placement.node` is."""
    by_tool = next(filter(None, (tool.log_node(path) for tool in TOOLS)), None)
    return by_tool or loose.log_node(path, nodes)


def peers_of(node: str) -> str:
    return next(filter(None, (tool.peers_of(node) for tool in TOOLS)), "")


def missing(members: Mapping[str, Member], profiles: Collection[str]) -> list[Problem]:
    return [problem for tool in TOOLS for problem in tool.missing(members, profiles)]
