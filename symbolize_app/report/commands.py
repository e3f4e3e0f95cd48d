"""Builds the command that shows more of a finding, quoted for a POSIX shell."""

from __future__ import annotations

import glob
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from symbolize_app.analysis.findings import Crashes, Finding, FindingType, Waiters
from symbolize_app.profile.table import Place
from symbolize_app.report.shorten import without_import_path

_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_MOST_NODES = 4


class Invocation(NamedTuple):
    """Says how the user ran symbolize, so that a suggested command reads the same dump."""

    program: Sequence[str] = ("symbolize",)
    inputs: Sequence[str] = ()  # the paths, and the options that find debug info
    own: str | None = None  # what --own was given
    in_ticket: bool = False  # a ticket has no logs, and no files of the nodes' state


def command_for(finding: Finding, invocation: Invocation) -> str:
    """Returns the command that shows more of a finding, or "" if a ticket lacks its files."""
    command, *options = _arguments(finding)
    if invocation.in_ticket and (finding.is_from_log or command in ("backtraces", "findings")):
        return ""
    if invocation.own and ("--own-code" in options or command == "backtraces"):
        options.append(f"--own={invocation.own}")  # elsewhere it would hide frames unasked
    return shlex.join([*invocation.program, command, *invocation.inputs, *options])


def listing_command(invocation: Invocation) -> str:
    own = [f"--own={invocation.own}"] if invocation.own else []
    return shlex.join([*invocation.program, "findings", *invocation.inputs, *own])


def _arguments(finding: Finding) -> list[str]:
    kind = ["--kind", finding.kind] if finding.kind else []
    if finding.type is FindingType.CRASH:  # one known only from Kubernetes has no log line
        is_logged = any(isinstance(row, Crashes) and row.backtrace.line for row in finding.figures)
        return ["backtraces" if is_logged else "findings"]
    if finding.type is FindingType.MISSING:
        return ["top", *kind]
    if finding.type is FindingType.MEMORY_LIMIT:
        return ["top", *kind, *_only_nodes(finding), "--own-code"] if kind else ["findings"]
    if finding.type is FindingType.BLOCKED:
        places = [row.place for row in finding.figures if isinstance(row, Waiters)]
        functions = "|".join(dict.fromkeys(map(_pattern, places)))
        which = kind if finding.kind == "goroutineleak" else ["--sort", "wait"]
        return ["goroutines", *which, *_only_nodes(finding), "--focus", functions]
    # With one function shown, each row is the weight that passes through one of its lines.
    place = ["--show", _pattern(finding.place), "--by", finding.by] if finding.place else []
    if finding.type is FindingType.GROWTH:
        return ["top", *kind, "--over-time", *_only_nodes(finding), *place]
    return ["top", *kind, *(place or ["--own-code", "--by", "line"])]


def _only_nodes(finding: Finding) -> list[str]:
    nodes = finding.nodes if len(finding.nodes) <= _MOST_NODES else []
    globs = ("".join(c if c.isprintable() else "?" for c in glob.escape(node)) for node in nodes)
    return [f"--node={pattern}" for pattern in globs]


def _pattern(place: Place) -> str:
    """Returns a pattern for this function alone, such as `/store\\.Put\\.func1$`."""
    short = without_import_path(place.name)
    name = _SPECIAL.sub(r"\\\g<0>", short)
    start = "^" if short == place.name else "/"
    return start + "".join(letter if letter.isprintable() else "." for letter in name) + "$"
