"""The fields that a ticket may hold, which docs/ticket.md lists for users.

Every file of a ticket is made from the run that `shareable` returns. That run is built record by
record from the fields that are named here, so a new field stays out until someone adds it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache
from itertools import chain

from symbolize_app.analysis import waits
from symbolize_app.analysis.diff import BASE_LABEL
from symbolize_app.analysis.gaps import known_nodes
from symbolize_app.analysis.selection import age, rank
from symbolize_app.backtraces.trace import TraceEvent
from symbolize_app.binary.frames import Line
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.dump.node import Ending, Node, State
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import Backtrace, BinaryRecord, Logs, ProfileRecord, Run
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.kinds import family
from symbolize_app.profile.nodes import ALL_NODES, NODE_LABEL
from symbolize_app.profile.reader import in_base_unit
from symbolize_app.profile.table import Capture, Label, Location, Mapping, Table
from symbolize_app.util.ordering import in_order
from symbolize_app.util.problems import Problem
from symbolize_app.util.urls import without_credentials

_MEASUREMENTS = {"bytes", waits.WAIT, waits.LONGEST_WAIT}
_MEASURING_UNITS = {"bytes", "nanoseconds", "minutes", "hours"}
_GO_RUNTIME_KEYS = {waits.STATE, waits.CREATED_BY, "locked_to_thread"}
_THREAD_KEYS = {"thread", "thread_name", "thread name"}
_THREAD_KEYS_BY_FORMAT = {"mzfg": {"annotation"}, "perf": {"process", "tid"}}
# Other problems quote this machine's tools, whose messages have this machine's paths.
_QUOTING_THE_DUMP = (DumpProblem, FormatProblem, ProfileProblem)
_SNAPSHOT_FOLDERS = {"cpu": "cpuprof", "goroutine": "goroutines"}  # else heapprof

_URL = re.compile(r"(?<=\w:)((?:\\?/){2})(\S+)")
_CUT_PASSWORD = re.compile(r"^[^/\[]*:(?!\d+\b)[^/]*")  # a long message may end before the @
_WORD = re.compile(r"[\w.+-]+")
_SOURCE_FILE = re.compile(r"[^\s=\"]*")
_OPERATOR = re.compile(
    r"operator(?: [\w: ]+|(?:<=>|<<|>>|->|[<>]|[^\w\s(<\[]*)=? ?)|@@?(?:plt|[A-Z]+_[\d.]+)$| = |->"
)
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
# In these two, a zero byte stands for a bracketed part. A C++ template has its return type first.
_QUALIFIER = re.compile(r"^(?:[\w-]+ thunk to|unsigned|long) | (?:const\b|volatile\b|&+$|(?=\0))")
_SYMBOL = re.compile(r"(?:\S+ (?=\S*\0))?[\w\0.:$*&~/%#·+-]*")


class Sharing(Enum):
    """How much of the dump a ticket holds."""

    REDACTED = "redacted"
    DEFAULT = "default"
    WITH_TEXT = "with text"


def shareable(run: Run, sharing: Sharing) -> tuple[Run, dict[str, str]]:
    """Returns the run that a ticket is made from, and the alias of each node that has one."""
    copier = _Copier(run, sharing)
    return copier.run(), dict(copier.node_aliases)


class _Aliases(dict[str, str]):
    """Gives out `STEM-1`, `STEM-2` and so on, with the first stem that no real name resembles."""

    def __init__(self, stems: Iterable[str], real_names: Iterable[str] = ()) -> None:
        names = [name.casefold() for name in real_names]
        unlike = (s for s in stems if not any(re.fullmatch(rf"{s}[-_ ]?\d+", n) for n in names))
        self._stem = next(unlike, "alias")

    def __missing__(self, name: str) -> str:
        alias = self[name] = f"{self._stem}-{len(self) + 1}"
        return alias


class _Copier:
    def __init__(self, run: Run, sharing: Sharing) -> None:
        self._run, self._sharing = run, sharing
        self._is_redacted = sharing is Sharing.REDACTED
        self._table = Table(stacks=run.table.stacks)
        names = list(dict.fromkeys([*known_nodes(run), *in_order(run.nodes)]))
        logged = {log.node for log in run.logs.backtraces} | {file.node for file in run.profiles}
        names += in_order(logged - {*names, ALL_NODES, ""})
        values = (str(label.value) for labels in run.table.label_sets for label in labels)
        self.node_aliases = _Aliases(("node", "redacted"), names)
        self._value_aliases = _Aliases(("value", "redacted-value"), values)
        self._role_aliases = _Aliases(["role"])
        self._paths: dict[str, str] = {}
        self._file_names = Counter[str]()
        # Aliases are numbered as they are first asked for, so these loops set their order.
        for name in names:
            self._node(name)
        for record in _in_naming_order(run.profiles):
            if not record.is_from_log:
                self._path(record.path, record.node, record.kind, *record.captures[:1])

    def run(self) -> Run:
        run = self._run
        profiles, logs = list(map(self._profile, run.profiles)), self._logs(run.logs)
        self._copy_frames(profiles, [backtrace.stack for backtrace in logs.backtraces])
        return Run(
            title="a redacted dump" if self._is_redacted else run.title,
            table=self._table,
            hidden=HiddenFrames(self._table),
            profiles=profiles,
            binaries=list(map(self._binary, run.binaries)),
            problems=self._problems(run.problems),
            own=run.own,
            logs=logs,
            nodes={self._node(name): self._process(node) for name, node in run.nodes.items()},
        )

    def _process(self, node: Node) -> Node:
        state, ending = node.state, node.state.ending
        return Node(
            name=self._node(node.name),
            role=self._role(node.role),
            program=node.program,
            state=State(
                version=None if self._is_redacted else _word(state.version or "") or None,
                started=state.started,
                restarts=state.restarts,
                memory_limit=state.memory_limit,
                rss=state.rss,
                is_crash_looping=state.is_crash_looping,
                ending=ending
                and Ending(
                    reason=_word(ending.reason),
                    exit_code=ending.exit_code,
                    seconds=ending.seconds,
                    path=self._path(ending.path, node.name),
                ),
            ),
        )

    def _logs(self, logs: Logs) -> Logs:
        crashes = [
            Backtrace(
                node=self._node(crash.node),
                path=self._path(crash.path, crash.node),
                line=crash.line,
                form=crash.form,
                event=crash.event,
                message=self._text(crash.message),
                stack=crash.stack,
                handler_frames=crash.handler_frames,
                count=crash.count,
                seconds=crash.seconds,
                time=crash.time,
                milliseconds=crash.milliseconds,
                problems=self._problems(crash.problems),
                doubts=self._problems(crash.doubts),
                is_sent=crash.is_sent,
            )
            for crash in logs.backtraces
            if crash.event == TraceEvent.CRASH
        ]
        return Logs(logs.searched, crashes, self._problems(logs.problems))

    def _binary(self, binary: BinaryRecord) -> BinaryRecord:
        return BinaryRecord(
            build_id=binary.build_id,
            name=binary.name,
            status=binary.status,
            engine=binary.engine,
            detail=binary.detail,
            source=binary.source,
            bytes_downloaded=binary.bytes_downloaded,
            problems=self._problems(binary.problems),
            system=binary.system,
        )

    def _profile(self, record: ProfileRecord) -> ProfileRecord:
        return ProfileRecord(
            path=self._path(record.path, record.node),
            node=self._node(record.node),
            kind=record.kind,
            status=record.status,
            problems=self._problems(record.problems),
            doubts=self._problems(record.doubts),
            named_share=record.named_share,
            captures=list(map(self._capture, record.captures)),
            is_from_log=record.is_from_log,
        )

    def _capture(self, capture: Capture) -> Capture:
        label_sets = {
            index: self._table.add_labels(
                tuple(self._label(label, capture) for label in self._run.table.label_sets[index])
            )
            for index in dict.fromkeys(capture.labels)
        }
        # `drop_frames` is free text, so the frames that it hides are taken off in its place.
        (cut,) = self._run.hidden.cut([capture]) if capture.drop_frames else [capture]
        return Capture(
            stacks=cut.stacks,
            labels=list(map(label_sets.__getitem__, capture.labels)),
            values=capture.values,
            node=self._node(capture.node),
            time_nanos=capture.time_nanos,
            duration_nanos=capture.duration_nanos,
            kind=capture.kind,
            program=capture.program,
            peers=self._role(capture.peers),
            path=self._path(capture.path, capture.node),
            # A digest would confirm a guess at the redacted names of a small profile.
            sha256="" if self._is_redacted else capture.sha256,
            days_behind=capture.days_behind,
            format=capture.format,
            is_snapshot=capture.is_snapshot,
            sequence=capture.sequence,
            is_from_log=capture.is_from_log,
            spans_nodes=capture.spans_nodes,
            default_type=capture.default_type,
            period_type=capture.period_type,
            period=capture.period,
        )

    def _label(self, label: Label, capture: Capture) -> Label:
        key, value, unit = label
        if key == NODE_LABEL and value == capture.node:
            return Label(key, self._node(capture.node))
        is_thread = key in _THREAD_KEYS or key in _THREAD_KEYS_BY_FORMAT.get(capture.format, ())
        is_asked_for = self._sharing is Sharing.WITH_TEXT or (is_thread and not self._is_redacted)
        if not (is_asked_for or _is_runtimes(label, capture)):
            return Label(key, self._value_aliases[str(value)])
        return Label(key, value if isinstance(value, int) else _without_credentials(value), unit)

    def _copy_frames(self, profiles: Sequence[ProfileRecord], crashes: Iterable[int]) -> None:
        """Fills the table with the frames that the kept stacks have. Each keeps its index."""
        old, new = self._run.table, self._table
        captures = [capture for record in profiles for capture in record.captures]
        sampled, logged = (
            old.stacks.locations_in(
                chain(more, *(c.stacks for c in captures if c.is_from_log == is_from_log))
            )
            for is_from_log, more in ((False, ()), (True, crashes))
        )
        problem = cache(self._problem)  # many locations share a reason
        new.locations = [Location()] * len(old.locations)
        for index in sampled | logged:
            lines, binary, address, is_folded, why = old.locations[index]
            if index not in sampled and not all(map(_is_code, lines)):
                lines = ()
            new.locations[index] = Location(lines, binary, address, is_folded, why and problem(why))

        of_profiles = {old.locations[i].mapping for i in sampled} | {c.program for c in captures}
        of_logs = {old.locations[index].mapping for index in logged}
        new.mappings = [Mapping()] * len(old.mappings)
        for index in of_profiles | of_logs:
            mapping = old.mappings[index]
            path = mapping.binary if self._is_redacted else mapping.path
            new.mappings[index] = Mapping(
                path=path if index in of_profiles else _word(mapping.binary),
                build_id=gnu_build_id(mapping.build_id) or go_build_id(mapping.build_id) or "",
                start=mapping.start,
                limit=mapping.limit,
                offset=mapping.offset,
                is_system=mapping.is_system,
                is_allocator=mapping.is_allocator,
            )

    def _problems(self, problems: Iterable[Problem]) -> list[Problem]:
        return list(map(self._problem, problems))

    def _problem(self, problem: Problem) -> Problem:
        return Problem(
            code=problem.code,
            node=problem.node and self._node(problem.node),
            kind=problem.kind,
            path=problem.path and self._path(problem.path, problem.node, problem.kind),
            details=problem.details,
            quote=self._text(problem.quote) if isinstance(problem.code, _QUOTING_THE_DUMP) else "",
            causes=tuple(self._problems(problem.causes)),
        )

    def _text(self, text: str) -> str:
        return _without_credentials(text) if self._sharing is Sharing.WITH_TEXT else ""

    def _node(self, name: str) -> str:
        return (
            self.node_aliases[name] if self._is_redacted and name not in (ALL_NODES, "") else name
        )

    def _role(self, role: str) -> str:
        return self._role_aliases[role] if self._is_redacted and role else role

    def _path(
        self, path: str, node: str | None, kind: str | None = None, *captures: Capture
    ) -> str:
        """A made-up path follows CockroachDB's layout, so that the ticket reads like a dump."""
        if not self._is_redacted:
            return path
        if path not in self._paths:
            folder = f"nodes/{self._node(node)}/" if node and node != ALL_NODES else ""
            name = "stacks" if any(map(waits.has_waits, captures)) else kind or "file"
            if is_snapshot := any(capture.is_snapshot for capture in captures):
                folder += _SNAPSHOT_FOLDERS.get(family(kind or ""), "heapprof") + "/"
            self._file_names[folder + name] += 1
            number = self._file_names[folder + name]
            suffix = f".{number}" if is_snapshot or number > 1 else ""
            self._paths[path] = f"{folder}{name}{suffix}{'.pprof' if kind else ''}"
        return self._paths[path]


def _in_naming_order(records: Sequence[ProfileRecord]) -> list[ProfileRecord]:
    """Orders the files so that their made-up names choose the same ones when the ticket is read.

    The profile that counts gets the plain name, and snapshots are numbered by age.
    """
    read = [record for record in records if record.captures]
    current = [record for record in read if not record.captures[0].is_snapshot]
    snapshots = [record for record in read if record.captures[0].is_snapshot]
    return [
        *sorted(current, key=lambda record: rank(record.captures[0]), reverse=True),
        *sorted(snapshots, key=lambda record: age(record.captures[0])),
        *(record for record in records if not record.captures),
    ]


def _is_runtimes(label: Label, capture: Capture) -> bool:
    """Whether a label is a size, a time or what Go says of a goroutine, which no program chose."""
    if isinstance(label.value, int):
        unit = in_base_unit(label.key, label.unit)[0].unit
        return unit in _MEASURING_UNITS or label.key in _MEASUREMENTS
    is_gos = waits.has_waits(capture) and label.key in _GO_RUNTIME_KEYS
    return is_gos or label.value == "" or label == BASE_LABEL


def _is_code(line: Line) -> bool:
    """Whether a frame from a log has a symbol's form, since prose can be misread as a frame."""
    function = line.function
    for name in (function.name, function.system_name):
        name, count = _OPERATOR.sub("_", name), 1
        if re.search(r'[@="]|://', name):
            return False
        while count:
            name, count = _BRACKETED.subn("\0", name)
        if not _SYMBOL.fullmatch(_QUALIFIER.sub("", name)):
            return False
    return bool(_SOURCE_FILE.fullmatch(function.filename))


def _word(text: str) -> str:
    return text if _WORD.fullmatch(text) else ""


def _without_credentials(text: str) -> str:
    return _URL.sub(
        lambda url: url[1] + _CUT_PASSWORD.sub("...", without_credentials(url[2])), text
    )
