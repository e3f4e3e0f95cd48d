"""`cockroach debug zip`, whose layout `collect` also writes: `nodes/<N>/heap.pprof`.

Older profiles lie in folders below a node's. A file that could not be collected is replaced by
`<name>.err.txt`, and a node that was left out by `nodes/<N>.skipped`.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from symbolize_app.dump import paths
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.problems import Problem

NODES = "nodes"
SNAPSHOT_FOLDERS = ("heapprof", "cpuprof", "goroutines")

_FILE = re.compile(r"(?P<cluster>(?:.*/)?nodes/)(?P<node>[^/]+)/(?:(?P<folder>[^/]+)/)?[^/]+")
_SKIPPED = re.compile(r"(?P<cluster>(?:.*/)?nodes/)(?P<node>[^/]+)\.skipped")
_ERROR_SUFFIX = ".err.txt"
_QUOTED_BYTES = 300


def place(path: str) -> Placement | None:
    match = _FILE.fullmatch(path)
    return match and Placement(match["node"], is_snapshot=match["folder"] in SNAPSHOT_FOLDERS)


def log_node(path: str) -> str | None:
    match = _FILE.fullmatch(path)
    return match["node"] if match else None


def path_from_top(folder: Path) -> str:
    """Returns the layout's folders down to `folder`, where a part of a dump was named."""
    if folder.parent.name == NODES and any((folder / name).is_dir() for name in SNAPSHOT_FOLDERS):
        return f"{NODES}/{folder.name}/"
    if folder.name in SNAPSHOT_FOLDERS and folder.parent.parent.name == NODES:
        return f"{NODES}/{folder.parent.name}/{folder.name}/"
    return f"{NODES}/" if folder.name == NODES else ""


def missing(members: Mapping[str, Member], profiles: Collection[str]) -> Iterator[Problem]:
    heard_of = {log_node(path) for path in profiles}
    for marker, problem, contradicted in _markers(members, profiles):
        heard_of.add(problem.node)
        if not any(file.modified > marker.modified for file in contradicted):
            yield problem
    silent = {node for path in members if (node := log_node(path)) and node not in heard_of}
    for node in sorted(silent, key=natural_order):
        yield Problem(DumpProblem.NODE_WITHOUT_PROFILES, node)


def left_by_older_dump(members: Mapping[str, Member], profiles: Collection[str]) -> set[str]:
    """Returns the profiles that a newer dump, unzipped over theirs, says it could not collect.

    One dump never holds both a file and its marker, so the older of the two is another dump's.
    """
    outdated = {
        (_folder_of(marker.path), problem.kind): marker.modified
        for marker, problem, contradicted in _markers(members, profiles)
        if contradicted and all(file.modified < marker.modified for file in contradicted)
    }
    return {
        path
        for path in (profiles if outdated else ())
        for kind in (None, kind_by_name(path))
        if members[path].modified < outdated.get((_folder_of(path), kind), 0)
    }


def _markers(
    members: Mapping[str, Member], profiles: Collection[str]
) -> Iterator[tuple[Member, Problem, list[Member]]]:
    """Yields each marker file, what it says, and the files that it says are not there."""
    by_folder: dict[str | None, list[Member]] = {}
    for path in profiles:
        if not path.endswith(paths.OUTPUT_SUFFIX):
            by_folder.setdefault(_folder_of(path), []).append(members[path])
    for path, marker in members.items():
        failed = path.removesuffix(_ERROR_SUFFIX)
        if skipped := _SKIPPED.fullmatch(path):
            problem = Problem(DumpProblem.NODE_SKIPPED, skipped["node"])
            yield marker, problem, by_folder.get(_folder_of(path), [])
        elif failed != path and paths.is_named_like_profile(failed):
            about = (log_node(failed), kind_by_name(failed), failed)
            problem = Problem(DumpProblem.NOT_COLLECTED, *about, quote=_first_line(marker))
            yield marker, problem, [members[failed]] if failed in members else []


def _folder_of(path: str) -> str:
    match = _SKIPPED.fullmatch(path) or _FILE.fullmatch(path)
    return match["cluster"] + match["node"] if match else path.rpartition("/")[0]


def _first_line(marker: Member) -> str:
    return marker.head(_QUOTED_BYTES).decode(errors="replace").strip().partition("\n")[0].strip()
