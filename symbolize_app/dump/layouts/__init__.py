"""Says which node each of a dump's files belongs to, and what the dump is missing.

One general rule places the files of any tool. Read `names.py`, then `rule.py`, which asks
`signs.py` where the paths leave a question open, then `logs.py` and `roles.py`. A tool has a
module of its own only for what nothing else could tell, such as what its error files mean.

Every path here is one inside the dump. The folders above a dump say nothing about its nodes.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from symbolize_app.dump.layouts import cockroachdb, materialize
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.util.problems import Problem


def place_by_tool(path: str) -> Placement | None:
    """Places a profile or our output of it. Returns None for a path in no tool's layout."""
    return materialize.place(path) or cockroachdb.place(path)


def log_node_by_tool(path: str) -> str | None:
    return materialize.log_node(path) or cockroachdb.log_node(path)


def missing(members: Mapping[str, Member], profiles: Collection[str]) -> list[Problem]:
    """Returns what the tools could not collect. `profiles` are paths of `members`."""
    return [*materialize.missing(members, profiles), *cockroachdb.missing(members, profiles)]
