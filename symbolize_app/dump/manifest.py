"""Reads and writes `profiles/manifest.json`. It is untrusted, and the profiles outrank it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from symbolize_app import __version__
from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id
from symbolize_app.dump.members import Member, Unreadable
from symbolize_app.dump.node import State
from symbolize_app.dump.paths import dump_of_manifest, is_named_like_profile
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state.producers import from_stored
from symbolize_app.profile.kinds import KINDS, kind_by_name
from symbolize_app.symbolizer.module import ListedBinary as ListedBinary
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem, SymbolizeError
from symbolize_app.util.urls import is_shareable_server

SCHEMA = 1
_T = TypeVar("_T")
# How the first version worded its errors, which had neither a kind nor a code.
_FIRST_WORDING = {
    DumpProblem.NOT_COLLECTED: re.compile(r"\S+ was not collected: "),
    DumpProblem.NODE_SKIPPED: re.compile("skipped when the dump was taken"),
    DumpProblem.NODE_WITHOUT_PROFILES: re.compile("its folder holds no profile"),
}
_KIND_WORD = re.compile(r"\b(?:heap|memprof|cpu|goroutine|stacks|contention|threadcreate)")


class BadManifest(SymbolizeError):
    """The manifest cannot be read. A run warns and goes on without it."""


@dataclass(frozen=True)
class ListedProfile:
    path: str  # relative to the folder that holds `profiles/`
    node: str
    kind: str | None
    size: int
    sha256: str
    build_ids: tuple[str, ...]
    error: str | None = None  # why it could not be read


@dataclass(frozen=True)
class ListedError:
    """Describes something that could not be collected, in words that any program can show."""

    node: str | None
    message: str
    kind: str | None = None  # None: it concerns every kind
    code: str | None = None  # the value of the `Problem`'s code, where it was one

    def as_problem(self) -> Problem:
        return Problem(DumpProblem.IN_MANIFEST, self.node or None, self.kind, quote=self.message)


@dataclass(frozen=True)
class ListedNode:
    """Records a node in a support ticket's manifest, as the ticket may rename or omit its files."""

    name: str
    role: str
    profiles: tuple[str, ...] = ()  # their paths, as in `ListedProfile`
    state: State = field(default_factory=State)


@dataclass(frozen=True)
class Manifest:
    servers: tuple[str, ...] = ()
    profiles: tuple[ListedProfile, ...] = ()
    binaries: tuple[ListedBinary, ...] = ()
    errors: tuple[ListedError, ...] = ()
    own: str | None = None  # a regular expression for the program's own code
    peers: str | None = None  # what --peers was given at packing
    nodes: tuple[ListedNode, ...] = ()

    def binaries_for(self, sha256: str) -> tuple[ListedBinary, ...]:
        """Returns the binaries to use for the profile with this digest.

        A binary that was matched by path, and not by build ID, applies only to the profiles that
        this manifest lists.
        """
        return self.binaries if sha256 in self._digests else self._binaries_by_id

    @cached_property
    def _digests(self) -> frozenset[str]:
        return frozenset(profile.sha256 for profile in self.profiles)

    @cached_property
    def _binaries_by_id(self) -> tuple[ListedBinary, ...]:
        return tuple(binary for binary in self.binaries if not binary.matched_by_path)

    def to_bytes(self) -> bytes:
        document = {
            "schema": SCHEMA,
            "version": __version__,
            "servers": self.servers,
            "profiles": list(map(asdict, self.profiles)),
            "binaries": list(map(_binary_to_json, self.binaries)),
            "errors": list(map(asdict, self.errors)),
        }
        optional = {"own": self.own, "peers": self.peers, "nodes": list(map(asdict, self.nodes))}
        document.update({key: value for key, value in optional.items() if value})
        return (json.dumps(document, indent=2) + "\n").encode()


def read_manifests(members: Iterable[Member], warn: Callable[[str], None]) -> dict[str, Manifest]:
    """Returns each readable manifest, by the prefix of the dump that it describes."""
    manifests = {}
    for member in members:
        if (top := dump_of_manifest(member.path)) is not None:
            try:
                found = read_manifest(member)
            except BadManifest as error:
                warn(f"going on without {member.path}: {error}")
                continue
            servers = tuple(filter(is_shareable_server, found.servers))
            if servers != found.servers:
                warn(f"{member.path} names a server that is not plain http or https; ignoring it")
            manifests[top] = replace(found, servers=servers)
    return manifests


def read_manifest(member: Member) -> Manifest:
    """Reads one manifest, within the limit on its size. Raises `BadManifest`."""
    try:
        return parse(member.read(limits.MANIFEST_BYTES))
    except Unreadable as error:
        raise BadManifest("it cannot be read") from error
    except limits.OverLimit as error:
        raise BadManifest(str(error)) from error


def parse(data: bytes) -> Manifest:
    """Parses a manifest. It ignores unknown fields, filters no server, and raises `BadManifest`."""
    if sum(map(data.count, (b",", b"[", b"{"))) > limits.MANIFEST_VALUES:
        raise BadManifest(f"it is over the limit of {limits.MANIFEST_VALUES:,} values")
    try:
        document = _typed(json.loads(data), dict)
        schema = _typed(document["schema"], int)
        if schema > SCHEMA:
            raise BadManifest(
                f"it has schema {schema}, and this version reads {SCHEMA}; "
                "use the dump's own symbolize.pyz or a newer one"
            )
        return Manifest(
            _items(document, "servers", str),
            tuple(map(_profile, _items(document, "profiles", dict))),
            tuple(map(_binary, _items(document, "binaries", dict))),
            tuple(map(_error, _items(document, "errors", dict))),
            _optional_text(document, "own"),
            _optional_text(document, "peers"),
            tuple(map(_node, _items(document, "nodes", dict))),
        )
    except KeyError as error:
        raise BadManifest(f"it lacks the field {error}") from error
    except (ValueError, RecursionError) as error:
        raise BadManifest(f"it is damaged ({error})") from error


def _profile(row: dict[str, Any]) -> ListedProfile:
    return ListedProfile(
        _typed(row["path"], str),
        _typed(row["node"], str),
        _optional_text(row, "kind"),
        _typed(row["size"], int),
        _typed(row["sha256"], str),
        _items(row, "build_ids", str),
        _optional_text(row, "error"),
    )


def _node(row: dict[str, Any]) -> ListedNode:
    profiles, state = _items(row, "profiles", str), from_stored(row.get("state"))
    return ListedNode(_typed(row["name"], str), _typed(row["role"], str), profiles, state)


def _binary(row: dict[str, Any]) -> ListedBinary:
    layout = None
    if row.get("segments"):
        layout = Layout.from_json({"machine": row["architecture"], "segments": row["segments"]})
    return ListedBinary(
        gnu_build_id(_optional_text(row, "build_id") or ""),
        _typed(row["path"], str),
        _optional_text(row, "go_build_id"),
        layout,
        row.get("matched_by_path") is True,
    )


def _binary_to_json(binary: ListedBinary) -> dict[str, object]:
    layout = binary.layout.to_json() if binary.layout else {}
    return {
        "build_id": binary.build_id,
        "path": binary.path,
        "architecture": layout.get("machine"),
        "go_build_id": binary.go_build_id,
        "segments": layout.get("segments"),
        "matched_by_path": binary.matched_by_path,
    }


def _error(row: dict[str, Any]) -> ListedError:
    node, message = _optional_text(row, "node"), _typed(row["message"], str)
    if "kind" not in row:
        codes = (code.value for code, words in _FIRST_WORDING.items() if words.match(message))
        return ListedError(node, message, _kind_in(message), next(codes, None))
    kind = _optional_text(row, "kind")
    return ListedError(node, message, kind if kind in KINDS else None, _optional_text(row, "code"))


def _kind_in(message: str) -> str | None:
    """Returns the kind of profile that a message names before its colon, or None if unclear."""
    first_word = message.partition(" ")[0]
    if is_named_like_profile(first_word) and (kind := kind_by_name(first_word)):
        return kind
    named = set(map(kind_by_name, set(_KIND_WORD.findall(message.partition(": ")[0].lower()))))
    return named.pop() if len(named) == 1 else None


def _items(row: dict[str, Any], key: str, kind: type[_T]) -> tuple[_T, ...]:
    return tuple(_typed(item, kind) for item in _typed(row.get(key, []), list))


def _optional_text(row: dict[str, Any], key: str) -> str | None:
    return None if row.get(key) is None else _typed(row[key], str)


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    if isinstance(value, str):
        value.encode("utf-8", "surrogateescape")  # JSON can spell what no file or profile can
    return value
