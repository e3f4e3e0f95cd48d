"""Gives each node its `State`, from the pod objects, metrics and status files in a dump.

`producers.py` reads the facts. This module picks the files, and decides whose each one is.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

from symbolize_app.dump import paths
from symbolize_app.dump.layouts import names
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Node, State
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state import producers
from symbolize_app.dump.state.producers import OOM_KILLED, Record
from symbolize_app.profile.formats import Content
from symbolize_app.profile.formats.lines import head_text
from symbolize_app.util import limits, utf8
from symbolize_app.util.ordering import values_by_key
from symbolize_app.util.problems import Problem, ProblemError

_METRICS_HEAD = re.compile(r"^# (?:HELP|TYPE) \w+ ", re.MULTILINE)
_JSON_KEYS = r'"(?:apiVersion|resourceVersion|containerStatuses|State|Args|build_info)"\s*:'
_OBJECTS_HEAD = re.compile(
    rf'\A[\[{{](?s:.*?){_JSON_KEYS}|^(?:- |  )?(?:apiVersion|kind): "?\w', re.MULTILINE
)
_POD_KIND = re.compile(r'kind"?: ?"?Pod(?:List)?\b')
_CONTAINERS = re.compile(r'containers"?:')
_TELLING_KEYS = ("containerStatuses", '"HostConfig"', '"started_at"')
_POD_NAME = re.compile(r"""(?:name|podIP): ["']?([\w.-]+)""")
_SYSTEM_NAMESPACES = ("kube-", "openshift-")
# What a part of a path says besides whose the file is: what it holds, and when it was taken.
_DATE = r"\d{4}-?\d\d-?\d\d[\dTZ:_.+-]{0,24}(?<![_.-])"
_CONTENT = rf"metrics?|vars|status|inspect|before|after|{_DATE}"
_BEFORE_NAME = re.compile(rf"^(?:(?:{_CONTENT})[._-]){{1,3}}")
_AFTER_NAME = re.compile(rf"(?<=.)(?:[._-](?:{_CONTENT})){{1,3}}$")
_NAMELESS = re.compile(rf"pod|docker|(?:prom_|docker[._-])?(?:(?:{_CONTENT})[._-]?){{1,3}}\d*")


def may_hold_state(path: str, head: bytes) -> bool:
    """Tells whether a file that is no log starts like pod objects, metrics or a node's status."""
    if paths.is_named_like_log(path.rpartition("/")[2]):
        return False
    text = head_text(head)
    return any(sign.search(text) for sign in (_OBJECTS_HEAD, _METRICS_HEAD, producers.SAMPLE))


def with_states(
    nodes: Mapping[str, Node],
    files: Mapping[str, Member],
    owners: Mapping[str, str],
    bystanders: Container[str] = (),
) -> tuple[dict[str, Node], list[Problem]]:
    """Returns the nodes with their restarts, limits and the like, and why some files are unread.

    `owners` has the node of each profile and log, by path. A container that was OOM-killed or is
    in a crash loop often leaves neither, so it becomes a node here if it shares a node's namespace.
    `bystanders` are the nodes with only a quiet log, of which a cluster-wide bundle has thousands.
    One whose pod is known stays only if it shares such a namespace too.
    """
    if not files:
        return dict(nodes), []
    matcher = _Matcher(nodes, owners)
    records: list[Record] = []
    problems = []
    for path in sorted(files, key=_moment):
        try:
            records.extend(_read(path, files[path], matcher))
        except ProblemError as error:
            problems.append(Problem(DumpProblem.UNREAD_STATE, path=path, causes=(error.problem,)))

    containers = matcher.containers([record for record in records if record.name])
    # Of a series of such files, the last is the newest, and it wins.
    processes = {matcher.node_of_file(record.path): record for record in records if not record.name}
    namespaces = {record.namespace for name, record in containers.items() if name not in bystanders}

    def is_near(record: Record) -> bool:
        """Tells whether a pod is in a node's namespace or, if none is known, in no system one."""
        is_system = record.namespace.startswith(_SYSTEM_NAMESPACES)
        return record.namespace in namespaces if namespaces else not is_system

    result = {
        name: replace(node, state=_joined(node.state, containers.get(name), processes.get(name)))
        for name, node in nodes.items()
        if name not in containers or is_near(containers[name])
    }
    pods = {_identity(record)[:2] for record in containers.values()}
    for record in filter(is_near, _other_dead(records, list(containers.values()))):
        is_whole_pod = record.is_main and _identity(record)[:2] not in pods
        name = record.name if is_whole_pod else f"{record.name}/{record.container}"
        if name in result:
            name = f"{record.namespace or 'container'}/{name}"
        result[name] = Node(name, state=record.state)
    return result, problems


def _moment(path: str) -> tuple[float, ...]:
    """Returns a key that sorts files from old to new by their paths, as snapshots are sorted."""
    name = names.read(paths.stem(path))
    return name.time_nanos or math.inf, *name.order, 0  # a file with no time is the current one


def _read(path: str, member: Member, matcher: _Matcher) -> Iterator[Record]:
    content = Content(member.chunks())
    is_metrics = not _OBJECTS_HEAD.search(head_text(content.head))
    is_of_a_node = bool(matcher.node_of_file(path))
    if is_metrics and not is_of_a_node:
        return
    chunks: list[bytes] = []
    try:
        chunks.extend(content.chunks(limits.STATE_BYTES))
    except limits.OverLimit:
        if is_metrics or _has_facts(_text(chunks[:1] + chunks[-1:])):  # not a huge list of events
            raise
        return
    text = _text(chunks)
    if is_metrics:
        if (state := producers.read_metrics(text)) != State():
            yield Record(path, state)
    elif _has_facts(text):
        is_wanted = _has_facts if is_of_a_node else matcher.may_concern
        yield from producers.read_objects(path, text, is_wanted)


def _text(chunks: list[bytes]) -> str:
    data = b"".join(chunks)
    return utf8.text_decoder(data).decode(data, final=True).replace("\r\n", "\n")


def _has_facts(text: str) -> bool:
    """Tells from a quick search whether the text may describe a pod, a container or a node."""
    is_pod = _POD_KIND.search(text) and _CONTAINERS.search(text)
    return bool(is_pod) or any(key in text for key in _TELLING_KEYS)


class _Matcher:
    """Decides which node a pod, a container or a file of metrics belongs to."""

    def __init__(self, nodes: Mapping[str, Node], owners: Mapping[str, str]) -> None:
        self._nodes = nodes
        self._by_word = values_by_key((word, name) for name in nodes for word in _words(name))
        self._folders: dict[str, set[str]] = defaultdict(set)  # that hold a node's files
        self._in_folder: dict[str, set[str]] = defaultdict(set)
        for path, name in owners.items():
            for folder in paths.folders_of(path):
                self._folders[name].add(folder)
                self._in_folder[folder].add(name)

    def may_concern(self, text: str) -> bool:
        """Tells from its text whether a YAML object may be a node's pod or a crashed pod."""
        may_be_dead = OOM_KILLED in text or producers.BACKING_OFF in text
        return _has_facts(text) and (
            may_be_dead
            or ("lastState:\n" in text and "running:" not in text)
            or any(word in self._by_word for word in _POD_NAME.findall(text))
        )

    def node_of_file(self, path: str) -> str | None:
        """Returns the node in a name like `web-1.metrics.txt`, or its folder's node, or None."""
        stem = paths.stem(path)
        for part, folder in zip(stem.split("/")[::-1], paths.folders_of(stem)[::-1]):
            beside, is_nameless = self._in_folder.get(folder, ()), _NAMELESS.fullmatch(part)
            start = _AFTER_NAME.sub("", part)
            spellings = (part, start, _BEFORE_NAME.sub("", start))
            named = next(filter(None, map(self._by_word.get, spellings)), [])
            for found in (beside if is_nameless else (), named):
                if len(found) == 1:
                    return next(iter(found))
            if beside or not is_nameless:
                break
        return None

    def containers(self, records: list[Record]) -> dict[str, Record]:
        """Returns each node's container. A container that fits several nodes goes to none."""
        names_in_file = Counter(path for path, _ in {(r.path, r.name) for r in records})
        offers: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            named = self._by_word.get(record.name) or self._by_word.get(record.address, [])
            is_alone = not named and names_in_file[record.path] == 1
            for name in [self.node_of_file(record.path) or ""] if is_alone else named:
                offers[name].append(record)
        best = {name: self._best(name, offers[name]) for name in offers if name in self._nodes}
        claims = Counter(best.values())
        return {name: record for name, record in best.items() if record and claims[record] == 1}

    def _best(self, name: str, offers: list[Record]) -> Record | None:
        """Picks the container whose names best match the node's, or None if different ones tie."""
        words, program = _words(name), self._nodes[name].program
        own_parts = words | {part for folder in self._folders[name] for part in folder.split("/")}

        def signs(record: Record) -> tuple[bool, ...]:
            is_in_name = record.container != record.name and record.container in words
            return is_in_name, record.container == program, record.is_named_in(program)

        def fit(record: Record) -> tuple[int, ...]:
            return (
                record.name in words,
                record.namespace in own_parts,
                len(self._folders[name].intersection(paths.folders_of(record.path))),
                *signs(record),
                record.is_main,
            )

        closest = max(map(fit, offers))
        tied = [record for record in offers if fit(record) == closest]
        if len(set(map(_identity, tied))) > 1:
            return None
        newest = max(reversed(tied), key=lambda record: record.state.restarts or 0)
        if newest.is_guess and not any(signs(newest)):  # the pod is known, but not the container
            return newest._replace(container="", state=State())
        return newest


def _words(node: str) -> set[str]:
    """Returns the pod names that a node's name may hold, as `web-0` in `web-0.web.svc:80`."""
    parts = re.findall(r"[A-Za-z0-9.-]+", node)
    hosts = [part.partition(".")[0] for part in parts if not part[0].isdigit()]
    return {node, *node.split("/"), *parts, *hosts} - {""}


def _identity(record: Record) -> tuple[str, str, str]:
    return record.namespace, record.name, record.container


def _joined(known: State, container: Record | None, process: Record | None) -> State:
    """Merges a container's state with the process's own metrics.

    The metrics win for the start time and the resident size, and the container for the rest.
    """
    state = container.state if container else known
    own = process.state if process else State()
    rss, limit = own.rss or known.rss, state.memory_limit
    return replace(
        state,
        memory_limit=None if rss and limit and limit < rss else limit,  # it is another's limit
        version=state.version or own.version,
        started=own.started or state.started,
        rss=rss,
    )


def _other_dead(records: list[Record], taken: list[Record]) -> Iterator[Record]:
    """Yields the OOM-killed and crash-looping containers that were matched to no node."""
    known = set(map(_identity, taken))
    for identity, record in {_identity(record): record for record in records}.items():
        state = record.state
        is_dead = state.is_crash_looping or (state.ending and state.ending.reason == OOM_KILLED)
        if is_dead and record.name and identity not in known:
            yield record
