"""Interprets the file names and error markers of CockroachDB's and Materialize's dump tools.

CockroachDB's `debug zip` writes `nodes/<N>/heap.pprof`, as `collect` does, and older profiles in
folders below a node's. It replaces a file that it could not collect by `<name>.err.txt`, and a
node that it left out by `nodes/<N>.skipped`.

Materialize's `mz-debug` writes `profiles/<pod>.memprof.pprof.gz` and `<pod>.cpuprof.pprof.gz`.
A pod that it could not profile leaves no file, only a warning in `tracing.log`.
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
from symbolize_app.util import limits, utf8
from symbolize_app.util.ordering import grouped, in_order
from symbolize_app.util.problems import Problem

NODES = "nodes"
NODE_FILE = re.compile(r"(?P<home>(?:.*/)?nodes/(?P<node>[^/]+))/(?:(?P<folder>[^/]+)/)?[^/]+")
_SNAPSHOT_FOLDERS = ("heapprof", "cpuprof", "goroutines")
_SKIPPED = re.compile(r"(?P<home>(?:.*/)?nodes/(?P<node>[^/]+))\.skipped")
_QUOTED_BYTES = 300

_TRACING_BYTES = 16 * limits.MIB
_EMULATOR = "environmentd"  # the one process of Materialize's emulator, which its files do not name
_POD_PROFILE = re.compile(r"(?P<folder>(?:.*/)?)(?P<pod>[^/]+?)\.(?:mem|cpu)prof\.[^/]*")
_POD_LOG = re.compile(
    r"(?:^|/)logs/[^/]+/(?P<pod>[^/]+)\.(?:current|previous)\.log[^/]*$"
    r"|(?:^|/)docker/[^/]+/logs-std(?:out|err)\.txt$"
)
# From src/mz-debug/src/internal_http_dumper.rs. Older versions profile services and not pods.
_FAILURE = re.compile(
    r"Failed to (?:dump (?P<kind>heap|CPU) profile"
    r"|(?P<step>spawn port forwarder|find HTTP port)(?: `[^`\n]{0,80}`)?"
    r"(?: for (?P<for_cpu>CPU) profiling)?)"
    r"(?: (?:for|of) (?:pod|service) (?P<pod>[\w.-]{1,253}))?(?:[:,] |\r?$)(?P<why>[^\r\n]{0,300})",
    re.MULTILINE,
)
_NO_PODS = re.compile(
    r"(?P<why>Found no pods|Failed to list pods) for service (?P<service>[\w.-]{1,253})"
    r"(?:, skipping|(?P<cause>: [^\r\n]{0,300}))"
)


def place(path: str) -> Placement | None:
    """Returns the node of a profile whose path follows a known tool's layout, or else None."""
    if match := _POD_PROFILE.fullmatch(path):
        return Placement(match["pod"])
    match = NODE_FILE.fullmatch(path)
    return match and Placement(match["node"], is_snapshot=match["folder"] in _SNAPSHOT_FOLDERS)


def log_node(path: str) -> str | None:
    match = _POD_LOG.search(path)
    return (match["pod"] or _EMULATOR) if match else _folder_node(path)


def path_from_top(folder: Path) -> str:
    """Returns a path such as `nodes/2/` if `folder` lies inside a dump's `nodes`, or else ""."""
    if folder.parent.name == NODES and any((folder / name).is_dir() for name in _SNAPSHOT_FOLDERS):
        return f"{NODES}/{folder.name}/"
    if folder.name in _SNAPSHOT_FOLDERS and folder.parent.parent.name == NODES:
        return f"{NODES}/{folder.parent.name}/{folder.name}/"
    return f"{NODES}/" if folder.name == NODES else ""


def missing(
    members: Mapping[str, Member], profiles: Collection[str]
) -> tuple[list[Problem], set[str]]:
    """Returns what the tools could not collect, and the profiles that an older dump left behind.

    `profiles` are paths of `members`. One dump never holds both a file and the marker of its
    failure, so the older of the two is from a dump that was unzipped into the same folder earlier.
    """
    inputs = [path for path in profiles if not paths.is_output(path)]
    in_home = grouped(inputs, _home_of)
    problems, heard_of = list(_not_profiled(members, inputs)), set(map(_folder_node, profiles))
    failed_at = {}
    for path, marker in members.items():
        failed = path.removesuffix(".err.txt")
        if skipped := _SKIPPED.fullmatch(path):
            problem = Problem(DumpProblem.NODE_SKIPPED, skipped["node"])
            rivals = [members[profile] for profile in in_home.get(skipped["home"], ())]
        elif failed != path and paths.is_named_like_profile(failed):
            why = utf8.first_line(marker.head(_QUOTED_BYTES))
            problem = Problem(
                DumpProblem.NOT_COLLECTED,
                _folder_node(failed),
                kind_by_name(failed),
                failed,
                quote=why,
            )
            rivals = [members[failed]] if failed in members else []
        else:
            continue
        heard_of.add(problem.node)
        if all(file.modified <= marker.modified for file in rivals):
            problems.append(problem)
        if rivals and all(file.modified < marker.modified for file in rivals):
            failed_at[_home_of(path), problem.kind] = marker.modified
    for node in in_order(filter(None, set(map(_folder_node, members)) - heard_of)):
        problems.append(Problem(DumpProblem.NODE_WITHOUT_PROFILES, node))
    return problems, {
        path
        for path in (profiles if failed_at else ())
        for kind in (None, kind_by_name(path))
        if members[path].modified < failed_at.get((_home_of(path), kind), 0)
    }


def _folder_node(path: str) -> str | None:
    match = NODE_FILE.fullmatch(path)
    return match["node"] if match else None


def _home_of(path: str) -> str:
    """Returns the folder `nodes/<N>` that a file belongs to, or else the file's own folder."""
    match = _SKIPPED.fullmatch(path) or NODE_FILE.fullmatch(path)
    return match["home"] if match else path.rpartition("/")[0]


def _not_profiled(members: Mapping[str, Member], inputs: list[str]) -> Iterator[Problem]:
    """Yields the failures in mz-debug's log. A pod that failed once may still have a profile."""
    for path, log in members.items():
        if path.rpartition("/")[2] != "tracing.log":
            continue
        folder = f"{log.path.removesuffix('tracing.log')}{paths.PROFILES}/"
        present = {
            (match["pod"], kind_by_name(match.string))
            for match in map(_POD_PROFILE.fullmatch, inputs)
            if match and match["folder"] == folder
        }
        for (pod, kind), why in _failures(utf8.decode(log.head(_TRACING_BYTES))).items():
            lacking = [usual for usual in ("heap", "cpu") if (pod, usual) not in present]
            if kind or lacking:
                only_lack = lacking[0] if len(lacking) == 1 else None
                yield Problem(DumpProblem.NOT_PROFILED, pod, kind or only_lack, quote=why)


def _failures(text: str) -> dict[tuple[str, str | None], str]:
    """Maps each (pod, kind) to its first error in mz-debug's log. An unreached pod has no kind."""
    failures: dict[tuple[str, str | None], str] = {}
    for match in _FAILURE.finditer(text):
        if match["pod"] or match["kind"]:
            kind = (match["kind"] or match["for_cpu"] or "").lower() or None
            step = f"failed to {match['step']}" if match["step"] else ""
            why = ": ".join(filter(None, (step, match["why"].strip())))
            failures.setdefault((match["pod"] or _EMULATOR, kind), why)
    for match in _NO_PODS.finditer(text):
        why = f"{match['why'].lower()} for this service{match['cause'] or ''}"
        failures.setdefault((match["service"], None), why)
    return failures
