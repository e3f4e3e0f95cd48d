"""Materialize's `mz-debug`: `profiles/<pod>.memprof.pprof.gz` and `<pod>.cpuprof.pprof.gz`.

A pod that could not be profiled leaves no file, only a warning in `tracing.log`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from symbolize_app.dump import paths
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Placement
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem
from symbolize_app.util.units import plural

_TRACING_LOG = "tracing.log"
_TRACING_BYTES = 16 * limits.MIB
_EMULATOR = "environmentd"  # the emulator's one process, which its warnings do not name
_KINDS = ("heap", "cpu")

_PROFILE = re.compile(r"(?P<folder>(?:.*/)?)(?P<pod>[^/]+?)\.(?:mem|cpu)prof\.[^/]*")
_POD_LOG = re.compile(r"(?:^|/)logs/[^/]+/([^/]+)\.(?:current|previous)\.log[^/]*$")
_EMULATOR_LOG = re.compile(r"(?:^|/)docker/[^/]+/logs-std(?:out|err)\.txt$")
# The last number tells the processes of one replica apart. Services, named before it, have none.
_REPLICA = re.compile(
    r"(?P<replica>(?P<cluster>(?:.*-)?cluster-\w+)-replica-\w+(?P<generation>-gen-\d+|))"
    r"(?:-(?P<ordinal>\d{1,9}))?"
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
    match = _PROFILE.fullmatch(path)
    return Placement(match["pod"]) if match else None


def roles(nodes: Iterable[str]) -> dict[str, str]:
    """Returns the role of each pod of a replica.

    The replicas of a cluster compute the same dataflows, and each divides them among its pods. So
    the pods of two replicas are peers only if the replicas have as many.
    """
    pods = [match for match in map(_REPLICA.fullmatch, nodes) if match]
    sizes: dict[str, int] = defaultdict(int)
    for pod in pods:
        sizes[pod["replica"]] = max(sizes[pod["replica"]], int(pod["ordinal"] or 0) + 1)
    alike = defaultdict(list)
    for pod in pods:
        alike[pod["cluster"], pod["generation"], sizes[pod["replica"]]].append(pod)
    found = {}
    for (cluster, generation, size), peers in alike.items():
        replicas = {pod["replica"] for pod in peers}
        shared = f"{cluster}{generation} ({plural(size, 'pod')} in each replica)"
        role = shared if len(replicas) > 1 else replicas.pop()
        found.update({pod.string: role for pod in peers})
    return found


def log_node(path: str) -> str | None:
    if match := _POD_LOG.search(path):
        return match[1]
    return _EMULATOR if _EMULATOR_LOG.search(path) else None


def missing(members: Mapping[str, Member], profiles: Collection[str]) -> Iterator[Problem]:
    logs = [file for path, file in members.items() if path.rpartition("/")[2] == _TRACING_LOG]
    present = {
        (match["folder"], match["pod"], kind_by_name(path))
        for path in (profiles if logs else ())
        if (match := _PROFILE.fullmatch(path)) and not path.endswith(paths.OUTPUT_SUFFIX)
    }
    for log in logs:
        folder = f"{log.path.removesuffix(_TRACING_LOG)}{paths.PROFILES}/"
        for (pod, kind), why in _failures(log).items():
            lacking = [usual for usual in _KINDS if (folder, pod, usual) not in present]
            if kind or len(lacking) == len(_KINDS):
                yield Problem(DumpProblem.NOT_PROFILED, pod, kind, quote=why)
            elif lacking:  # it could not be reached once, and gave the other kind
                yield Problem(DumpProblem.NOT_PROFILED, pod, lacking[0], quote=why)


def _failures(log: Member) -> dict[tuple[str, str | None], str]:
    """Returns the first reason for each pod and kind. The kind is None for an unreached pod."""
    text = log.head(_TRACING_BYTES).decode(errors="replace")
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
