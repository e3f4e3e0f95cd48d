"""--redact: a run built again from the fields that may be shared, with aliases for the rest.

Nothing is searched for and replaced. File names are made up, and comments and quotes left out.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from symbolize_app.analysis import waits
from symbolize_app.analysis.diff import BASE_LABEL
from symbolize_app.analysis.gaps import known_nodes
from symbolize_app.analysis.selection import age, rank
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.pipeline.run import Backtrace, ProfileRecord, Run
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.kinds import family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.reader import in_base_unit
from symbolize_app.profile.table import Capture, Label, Mapping, Table
from symbolize_app.report.ticket.scrub import with_problems
from symbolize_app.util.ordering import in_order
from symbolize_app.util.problems import Problem

TITLE = "a redacted dump"
_MEASUREMENTS = {"bytes", waits.WAIT, waits.LONGEST_WAIT}
_MEASURING_UNITS = {"bytes", "nanoseconds", "minutes", "hours"}
_GO_RUNTIME_KEYS = {waits.STATE, waits.CREATED_BY, "locked_to_thread"}
_SNAPSHOT_FOLDERS = {"cpu": "cpuprof", "goroutine": "goroutines"}  # else heapprof


class _Aliases(dict[str, str]):
    """`STEM-1`, `STEM-2` and so on, in the order in which they are asked for."""

    def __init__(self, stems: Iterable[str], real_names: Iterable[str] = ()) -> None:
        """The stem is the first that no real name could be taken for an alias of."""
        names = [each.casefold() for each in real_names]
        unlike = (s for s in stems if not any(re.fullmatch(rf"{s}[-_ ]?\d+", n) for n in names))
        self._stem = next(unlike, "alias")

    def __missing__(self, name: str) -> str:
        alias = self[name] = f"{self._stem}-{len(self) + 1}"
        return alias


def redacted(run: Run) -> tuple[Run, dict[str, str]]:
    """The run, and the alias of each node."""
    redactor = _Redactor(run)
    return redactor.run(), dict(redactor.nodes)


class _Redactor:
    def __init__(self, run: Run) -> None:
        self._run = run
        in_logs = [each for each in run.profiles if each.is_from_log]
        logged = {(e.path, e.node) for e in in_logs} | {
            (e.path, e.node) for e in run.logs.backtraces
        }
        names = list(dict.fromkeys([*known_nodes(run), *in_order({node for _, node in logged})]))
        values = (str(label.value) for labels in run.table.label_sets for label in labels)
        self.nodes = _Aliases(("node", "redacted"), names)
        self._values = _Aliases(("value", "redacted-value"), values)
        self._peers = _Aliases(["peers"])
        self._paths: dict[str, str] = {}
        self._file_names = Counter[str]()
        for name in names:
            self.nodes[name]
        for number, (path, node) in enumerate(sorted(logged), 1):
            self._paths[path] = f"nodes/{self.nodes[node]}/logs/{number}.log"
        for record in _in_naming_order(run.profiles):
            self._path(record.path, record.node, record.kind, *record.captures[:1])

    def run(self) -> Run:
        run = with_problems(self._run, self._problem)
        table = run.table.copy_with(
            mappings=list(map(_mapping, run.table.mappings)), label_sets=[()]
        )
        profiles = [self._record(each, table) for each in run.profiles]
        logs = replace(run.logs, backtraces=list(map(self._backtrace, run.logs.backtraces)))
        hidden = HiddenFrames(table)
        return Run(TITLE, table, hidden, profiles, run.binaries, run.problems, [], run.own, logs)

    def _backtrace(self, backtrace: Backtrace) -> Backtrace:
        path = self._path(backtrace.path, backtrace.node, None)
        return replace(backtrace, node=self._node(backtrace.node), path=path, message="")

    def _record(self, record: ProfileRecord, table: Table) -> ProfileRecord:
        return ProfileRecord(
            self._paths[record.path],
            self._node(record.node),
            record.kind,
            record.status,
            record.problems,
            record.doubts,
            record.named_share,
            captures=[self._capture(each, table) for each in record.captures],
            is_from_log=record.is_from_log,
        )

    def _capture(self, capture: Capture, table: Table) -> Capture:
        label_sets = {
            index: table.add_labels(
                tuple(self._label(e, capture) for e in self._run.table.label_sets[index])
            )
            for index in dict.fromkeys(capture.labels)
        }
        return replace(
            capture,
            labels=list(map(label_sets.__getitem__, capture.labels)),
            node=self._node(capture.node),
            peers=capture.peers and self._peers[capture.peers],
            path=self._paths[capture.path],
            comments=(),
        )

    def _label(self, label: Label, capture: Capture) -> Label:
        """Sizes, times and what Go's runtime says of a goroutine are not the customer's words."""
        if isinstance(label.value, int):
            unit = in_base_unit(label.key, label.unit)[0].unit
            is_public = unit in _MEASURING_UNITS or label.key in _MEASUREMENTS
        else:
            is_runtimes = (
                capture.format in waits.FORMATS_WITH_WAITS and label.key in _GO_RUNTIME_KEYS
            )
            is_public = is_runtimes or label.value == "" or label == BASE_LABEL
        value = str(label.value)
        return (
            label if is_public else Label(label.key, self.nodes.get(value) or self._values[value])
        )

    def _problem(self, problem: Problem) -> Problem:
        path = problem.path and self._path(problem.path, problem.node, problem.kind)
        node = problem.node and self._node(problem.node)
        return Problem(problem.code, node, problem.kind, path, problem.details)

    def _node(self, name: str) -> str:
        return name if name == ALL_NODES else self.nodes[name]

    def _path(self, path: str, node: str | None, kind: str | None, *captures: Capture) -> str:
        """In CockroachDB's layout, so that the ticket can be read as a dump."""
        if path not in self._paths:
            folder = f"nodes/{self.nodes[node]}/" if node and node != ALL_NODES else ""
            name = "stacks" if any(map(waits.has_waits, captures)) else kind or "file"
            if is_snapshot := any(each.is_snapshot for each in captures):
                folder += _SNAPSHOT_FOLDERS.get(family(kind or ""), "heapprof") + "/"
            self._file_names[folder + name] += 1
            number = self._file_names[folder + name]
            suffix = f".{number}" if is_snapshot or number > 1 else ""
            self._paths[path] = f"{folder}{name}{suffix}.pprof"
        return self._paths[path]


def _in_naming_order(records: Sequence[ProfileRecord]) -> list[ProfileRecord]:
    """So that the same files count when the ticket is read back.

    The first current profile gets the plain name, which wins. Snapshots are numbered by age.
    """
    read = [each for each in records if each.captures]
    current = [each for each in read if not each.captures[0].is_snapshot]
    snapshots = [each for each in read if each.captures[0].is_snapshot]
    return [
        *sorted(current, key=lambda each: rank(each.captures[0]), reverse=True),
        *sorted(snapshots, key=lambda each: age(each.captures[0])),
        *(each for each in records if not each.captures),
    ]


def _mapping(mapping: Mapping) -> Mapping:
    build_id = gnu_build_id(mapping.build_id) or go_build_id(mapping.build_id) or ""
    return mapping._replace(path=posixpath.basename(mapping.path), build_id=build_id)
