"""Reads the facts of a `State` from the files of Kubernetes, Docker, CockroachDB and Prometheus.

A JSON or YAML field that is not in `_FIELDS` is dropped with all that it holds, so a container's
environment, or a Secret in the same list as the pods, never gets past this module. A value of the
wrong type or out of range counts as unknown, and the other values are still read.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from symbolize_app.dump.members import Unreadable
from symbolize_app.dump.node import Ending, State
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.util import limits
from symbolize_app.util.limits import check_count, check_size

OOM_KILLED = "OOMKilled"
BACKING_OFF = "CrashLoopBackOff"
_FAILURES_IN_A_LOOP = 3
_LAST_SECOND = 1 << 33  # in the year 2242

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_FIELDS = frozenset(
    {
        *("annotations", _DEFAULT_CONTAINER),
        *("items", "kind", "metadata", "name", "namespace", "spec", "status", "podIP"),
        *("containers", "initContainers", "image", "resources", "limits", "memory"),
        *("containerStatuses", "initContainerStatuses", "restartCount", "state", "lastState"),
        *("waiting", "running", "terminated", "reason", "exitCode", "startedAt", "finishedAt"),
        *("Name", "Config", "Image", "HostConfig", "Memory", "RestartCount", "State"),
        *("Running", "Restarting", "OOMKilled", "ExitCode", "StartedAt", "FinishedAt"),
        *("build_info", "tag", "started_at", "metrics", "sys.rss"),
    }
)
# Service meshes put their proxy before the pod's own container.
_INJECTED = ("istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar", "envoy")

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_NEXT_JSON = re.compile(r'^(?:\[\s*)?\{\s*"', re.MULTILINE)
_ANCHOR = re.compile(r"[:-] &[\w-]+(?: |$)", re.MULTILINE)
_DOCUMENT_START = re.compile(r"^---(?: .*)?$", re.MULTILINE)
_LIST_START = re.compile(r"^(?:items:\n( *)|)- ", re.MULTILINE)
_KEY = re.compile(r"( *(?:- )?)([\w./-]+):(?: |$)")

_QUANTITY = re.compile(r"(\d{1,30}(?:\.\d{0,30})?(?:[eE][+-]?\d\d?)?)(?:([kKMGTP])(i?)|(m))?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|([+-]\d\d:\d\d))")
_WORD = re.compile(r"\w[\w.+-]{0,252}", re.ASCII)
_NAME_WORD = re.compile("[a-z0-9]+")
_IMAGE_NAME = re.compile(r"(?:.*/)?([^/:@]+)[^/]*")
_IMAGE_TAG = re.compile(r"[^@]*:([^:/@]+)(?:@.*)?")

_LABEL_VALUE = r'"(?:[^"\\\n]|\\.)*"'
_LABEL = re.compile(rf"\b(\w+)=({_LABEL_VALUE})")
_RSS = re.compile(r"(?:\w+_)?process_resident_memory_bytes|sys_rss|mz_memory_limiter_vm_rss_bytes")
_START = re.compile(r"(?:\w+_)?process_start_?time_seconds")
_MZ_USAGE = "mz_metrics_resource_usage"  # one of its series, `vm_rss`, is the resident size
_VERSION = re.compile(
    r"(?!go_)\w+_build_info|etcd_server_version|build_timestamp|mz_start_time_environmentd"
)
_VERSION_LABELS = ("version", "server_version", "git_version", "tag")
SAMPLE = re.compile(
    rf"^({_RSS.pattern}|{_START.pattern}|{_MZ_USAGE}|{_VERSION.pattern})(\{{.*\}})?[ \t]+(\S+)",
    re.MULTILINE,
)


class Record(NamedTuple):
    """Holds the state that one pod, container or file of metrics gives for one process."""

    path: str
    state: State
    name: str = ""
    namespace: str = ""
    address: str = ""
    container: str = ""  # within a pod
    image: str = ""  # without its registry and tag
    is_main: bool = True  # False for a pod's sidecars and init containers
    is_guess: bool = False  # it is taken as the main one only because it comes first

    def is_named_in(self, name: str) -> bool:
        """Tells whether `name` contains every word of the container's name, or of its image's."""
        own = (set(_NAME_WORD.findall(text)) for text in (self.container, self.image))
        return any(words and words <= set(_NAME_WORD.findall(name.lower())) for words in own)


def read_objects(path: str, text: str, is_wanted: Callable[[str], bool]) -> Iterator[Record]:
    """Yields the processes in pod objects, `docker inspect` or CockroachDB's status.json.

    An item of YAML is parsed only if `is_wanted` accepts its text.
    """
    for found in _objects(text, is_wanted):
        if field(found, "kind") in ("Pod", None) and field(found, "metadata"):  # a PodList has none
            yield from _pod(path, found)
        elif field(found, "State") and field(found, "HostConfig") is not None:
            yield _docker_container(path, found)
        elif field(found, "build_info") and field(found, "started_at"):
            started = (_amount(found["started_at"]) or 0) / 1e9
            rss = _bytes(field(found, "metrics", "sys.rss"))
            version = _word(field(found, "build_info", "tag"))
            yield Record(path, State(version, _seconds(started), rss=rss))


def read_metrics(text: str) -> State:
    """Reads Prometheus text. A fact stays unknown if it has several different values."""
    sizes: dict[str, set[int | None]] = {}
    starts, versions = set(), set()
    for name, label_text, value in SAMPLE.findall(text):
        labels = {key: quoted[1:-1] for key, quoted in _LABEL.findall(label_text)}
        if _RSS.fullmatch(name) or (name == _MZ_USAGE and labels.get("metric") == "vm_rss"):
            sizes.setdefault(name, set()).add(_bytes(value))
        elif _START.fullmatch(name):
            starts.add(_seconds(_amount(value)))
        elif _VERSION.fullmatch(name):
            versions.add(_word(next(filter(None, map(labels.get, _VERSION_LABELS)), None)))
    # One process may give its size under several names, measured at different moments.
    rss = next(filter(None, (_sole(sizes[name]) for name in sorted(sizes, key=len))), None)
    return State(_sole(versions), _sole(starts), rss=rss)


def as_metrics(state: State) -> str:
    """Returns the resident size, start time and version as Prometheus text, or "" if unknown."""
    lines = [
        state.rss and f"process_resident_memory_bytes {state.rss}\n",
        state.started and f"process_start_time_seconds {state.started}\n",
        state.version and f'process_build_info{{version="{state.version}"}} 1\n',
    ]
    return "".join(line for line in lines if isinstance(line, str))


def from_stored(stored: Any) -> State:
    """Reads a state from a ticket's manifest. That is untrusted too, so each value is checked."""

    def text(*keys: str) -> str | None:
        value = field(stored, *keys)
        return str(value) if isinstance(value, (str, int, float)) else None

    reason, path = _word(text("ending", "reason")), text("ending", "path") or ""
    ended = _seconds(_amount(text("ending", "seconds"))) or 0
    code = _integer(text("ending", "exit_code"))
    return State(
        version=_word(text("version")),
        started=_seconds(_amount(text("started"))),
        restarts=_integer(text("restarts")),
        memory_limit=_bytes(text("memory_limit")),
        rss=_bytes(text("rss")),
        ending=Ending(reason, code, ended, path if path.isprintable() else "") if reason else None,
        is_crash_looping=field(stored, "is_crash_looping") is True,
    )


def _objects(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Any]:
    """Yields each document of the text or, where a document is a list, each of its items.

    PyYAML reads only about 100 KB a second without its native code, and a cluster's pods fill many
    megabytes. So it gets only the items whose text `is_wanted`, less their other fields.
    Raises `Unreadable` or `OverLimit` once it has yielded the objects before the fault.
    """
    is_json = _JSON_START.match(text)
    values = sum(map(text.count, ",[{" if is_json else "\n"))
    check_count(values, limits.STATE_VALUES, "values")
    try:
        for document in _json(text) if is_json else _yaml(text, is_wanted):
            items = document.get("items", [document]) if isinstance(document, dict) else document
            yield from items if isinstance(items, list) else ()
    except RecursionError:
        raise Unreadable.of(DumpProblem.TOO_DEEP) from None


def _json(text: str) -> Iterator[Any]:
    """Yields each document. Several may follow each other, as when a loop appends to a file."""
    decoder = json.JSONDecoder(
        object_hook=lambda entries: {key: entries[key] for key in _FIELDS & entries.keys()},
        parse_int=str,  # as YAML's numbers are here; converting a huge one takes minutes
        parse_float=str,
    )
    position: int | None = len(text) - len(text.lstrip())
    while position is not None:
        try:
            document, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise Unreadable.of(DumpProblem.BAD_JSON, line=error.lineno) from None
        yield document
        following = _NEXT_JSON.search(text, end)
        position = following.start() if following else None


def _yaml(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Any]:
    # An alias may refer to any earlier part, so a text with anchors cannot be taken apart.
    is_divisible = not _ANCHOR.search(text)
    line = 1
    for piece in _pieces(text) if is_divisible else [text]:
        if is_wanted(piece):
            yield from _load(_without_other_fields(piece) if is_divisible else piece, line)
        line += piece.count("\n")


def _pieces(text: str) -> Iterator[str]:
    """Cuts the text into its documents, and a list into its items. No line is lost."""
    for document in _DOCUMENT_START.split(text):
        start = _LIST_START.search(document)
        if start and (start[1] is not None or not document[: start.start()].strip()):
            # The last item ends at the list's next key, such as `kind: List`.
            yield from re.split(rf"(?m)^(?={start[1] or ''}- |kind:|metadata:)", document)
        else:
            yield document


def _without_other_fields(piece: str) -> str:
    """Blanks the lines of the fields that we do not read. The rest keep their line numbers."""
    lines = piece.split("\n")
    dropped = None  # the column of the key whose lines are being dropped
    for number, line in enumerate(lines):
        rest = line.lstrip(" ")
        column = len(line) - len(rest)
        goes_on = rest.startswith(("- ", "]", "}")) and column == dropped
        if dropped is not None and (column > dropped or goes_on or rest[:1] in ("", "#")):
            lines[number] = ""
        elif (key := _KEY.match(line)) and key[2] not in _FIELDS:
            lines[number], dropped = key[1], len(key[1])
        else:
            dropped = None
    return "\n".join(lines)


def _load(piece: str, first_line: int) -> Iterator[Any]:
    """Parses YAML, with every scalar as a string and a limit on what aliases expand to."""
    import yaml

    check_size(len(piece), limits.YAML_BYTES, "the size of one YAML object")
    values = 0

    def plain(node: yaml.Node) -> Any:
        nonlocal values
        values += 1 if isinstance(node, yaml.ScalarNode) else 1 + len(node.value)
        check_count(values, limits.YAML_VALUES, "values that its aliases expand to")
        if isinstance(node, yaml.MappingNode):
            named = (pair for pair in node.value if isinstance(pair[0], yaml.ScalarNode))
            return {key.value: plain(value) for key, value in named if key.value in _FIELDS}
        return list(map(plain, node.value)) if isinstance(node, yaml.SequenceNode) else node.value

    try:  # PyYAML would refuse a byte that is not UTF-8, even in a comment
        yield from map(plain, yaml.compose_all(piece.encode(errors="replace"), yaml.SafeLoader))
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two from `"\U..."`
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        raise Unreadable.of(DumpProblem.BAD_YAML, line=line) from None


def field(value: Any, *keys: str) -> Any:
    """Returns `value[key1][key2]...` of parsed JSON or YAML, or None if there is no such field."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _pod(path: str, pod: Any) -> Iterator[Record]:
    name = _word(field(pod, "metadata", "name")) or ""
    namespace = _word(field(pod, "metadata", "namespace")) or ""
    address = _word(field(pod, "status", "podIP")) or ""
    specs = _by_name(pod, "spec", "containers")
    statuses = _by_name(pod, "status", "containerStatuses")
    own = list(specs or statuses)
    own = [container for container in own if container not in _INJECTED] or own
    specs |= _by_name(pod, "spec", "initContainers")
    statuses |= _by_name(pod, "status", "initContainerStatuses")
    records = {}
    for container in {**specs, **statuses} if name else ():
        spec, status = specs.get(container), statuses.get(container)
        image = _match(_IMAGE_NAME, field(spec, "image") or field(status, "image"))
        state = _container(path, spec, status, pod.get("spec"))
        records[container] = Record(
            path, state, name, namespace, address, container, image[1] if image else ""
        )
    default = field(pod, "metadata", "annotations", _DEFAULT_CONTAINER)
    named = [container for container in own if name and records[container].is_named_in(name)]
    likely = [default] if default in own else named or own
    for container, record in records.items():
        yield record._replace(is_main=container in likely[:1], is_guess=len(likely) > 1)


def _by_name(pod: Any, *keys: str) -> dict[str, Any]:
    listed = field(pod, *keys)
    containers = listed if isinstance(listed, list) else []
    return {name: found for found in containers if (name := _word(field(found, "name")))}


def _container(path: str, spec: Any, status: Any, pod_spec: Any) -> State:
    """Reads a pod's container. The memory limit in `status` wins, as `spec` may not apply yet."""
    quantities = (field(at, "resources", "limits", "memory") for at in (status, spec, pod_spec))
    endings = [
        Ending(
            _word(field(ended, "reason")) or "Error",
            _integer(field(ended, "exitCode")),
            _time(field(ended, "finishedAt")) or 0,
            path,
        )
        for when in ("state", "lastState")
        if isinstance(ended := field(status, when, "terminated"), dict)
    ]
    restarts = _integer(field(status, "restartCount"))
    # Between a failure and the back-off, a looping container is only `terminated`.
    failed_again = sum(bool(ending.exit_code) for ending in endings) == 2
    return State(
        version=_version(field(spec, "image") or field(status, "image")),
        started=_time(field(status, "state", "running", "startedAt")),
        restarts=restarts,
        memory_limit=next(filter(None, map(_bytes, quantities)), None),
        ending=endings[0] if endings else None,
        is_crash_looping=field(status, "state", "waiting", "reason") == BACKING_OFF
        or (failed_again and (restarts or 0) >= _FAILURES_IN_A_LOOP),
    )


def _docker_container(path: str, container: Any) -> Record:
    """Reads one container of `docker inspect`.

    Docker clears the exit code at each start, so a running container's last end is unknown.
    `OOMKilled` is also set while it runs, when the kernel killed one of its other processes.
    """
    state = container["State"]
    is_restarting, is_killed = field(state, "Restarting") is True, field(state, OOM_KILLED) is True
    is_running = field(state, "Running") is True and not is_restarting
    code = None if is_running else _integer(field(state, "ExitCode"))
    finished = None if is_running else _time(field(state, "FinishedAt"))
    reason = OOM_KILLED if is_killed else "Error" if code else "Completed"
    restarts = _integer(field(container, "RestartCount"))
    facts = State(
        version=_version(field(container, "Config", "Image")),
        started=_time(field(state, "StartedAt")) if is_running else None,
        restarts=restarts,
        memory_limit=_bytes(field(container, "HostConfig", "Memory")),
        ending=Ending(reason, code, finished or 0, path) if finished or is_killed else None,
        is_crash_looping=is_restarting and bool(code) and (restarts or 0) >= _FAILURES_IN_A_LOOP,
    )
    name = field(container, "Name")
    return Record(path, facts, _word(name.lstrip("/") if isinstance(name, str) else None) or "")


def _match(pattern: re.Pattern[str], value: Any) -> re.Match[str] | None:
    return pattern.fullmatch(value) if isinstance(value, str) else None


def _word(value: Any) -> str | None:
    return value if _match(_WORD, value) and value != "null" else None


def _version(image: Any) -> str | None:
    tag = _match(_IMAGE_TAG, image)
    return _word(tag[1]) if tag and tag[1] != "latest" and not image.startswith("sha256:") else None


def _amount(value: Any) -> float | None:
    """Parses a string such as `12` or Kubernetes' `1.5Gi` or `500m`. Anything else gives None."""
    if not (quantity := _match(_QUANTITY, value)):
        return None
    number, prefix, is_binary, is_milli = quantity.groups()
    power = " KMGTP".index((prefix or " ").upper())
    return float(float(number) * (1024 if is_binary else 1000) ** power / (1000 if is_milli else 1))


def _bytes(value: Any) -> int | None:
    """Parses a size. Returns None if it is invalid or under 1 MiB, which may mean "no limit"."""
    amount = _amount(value) or 0
    return round(amount) if limits.MIB <= amount < 1 << 60 else None


def _integer(value: Any) -> int | None:
    return int(value) if isinstance(value, str) and re.fullmatch("-?[0-9]{1,10}", value) else None


def _seconds(seconds: float | None) -> float | None:
    """Returns the Unix time, or None if it is unset (year 1 or 1970) or far in the future."""
    return seconds if seconds and 0 < seconds < _LAST_SECOND else None


def _time(value: Any) -> float | None:
    if time := _match(_TIME, value):
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(time[1] + (time[2] or "+00:00")).timestamp())
    return None


def _sole(values: set[Any]) -> Any:
    known = values - {None}
    return known.pop() if len(known) == 1 else None
