"""Sorting one dump's files into profiles, outputs, logs and manifests."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from symbolize_app.dump import manifest, paths
from symbolize_app.dump.manifest import Manifest
from symbolize_app.dump.members import Member, Unreadable
from symbolize_app.dump.state import may_hold_state
from symbolize_app.profile.formats import HEAD_BYTES, Content, could_be_profile, folded
from symbolize_app.util import limits
from symbolize_app.util.ordering import natural_order
from symbolize_app.util.urls import is_shareable_server

# A first line with a time near its start or in a JSON field, or a runtime's last words.
_LOG_START = re.compile(
    rb'\s*(?:[^\n\0,"]{0,60}\d\d:\d\d:\d\d[^\n\0]* \w|\{[^\n]*"(?:msg|message|log|MESSAGE)": ?"'
    rb"|panic: |fatal error: |thread '.* panicked at |SIG[A-Z]+: |=+\d*=* ?(?:ERROR|\w+ BUG))"
)


@dataclass
class SortedFiles:
    """Each by path, in natural order."""

    everything: dict[str, Member] = field(default_factory=dict)  # except litter
    candidates: dict[str, Member] = field(default_factory=dict)  # by first bytes or by name
    outputs: dict[str, Member] = field(default_factory=dict)  # ours, from an earlier run
    folded: set[str] = field(default_factory=set)  # the candidates that hold folded stacks
    logs: dict[str, Member] = field(default_factory=dict)
    state_files: dict[str, Member] = field(default_factory=dict)  # such as pod objects


def sort_out(members: Iterable[Member]) -> SortedFiles:
    """Costs each file one look at its first bytes."""
    contents = SortedFiles()
    for member in sorted(members, key=lambda each: natural_order(each.path)):
        path = member.path
        if paths.is_litter(path) or path.endswith(paths.STALE_SUFFIX):
            continue
        contents.everything[path] = member
        if path.endswith(paths.OUTPUT_SUFFIX):
            contents.outputs[path] = member
            continue
        head = head_of(member)
        if paths.is_named_like_profile(path) or could_be_profile(head):
            contents.candidates[path] = member
            if folded.recognizes(Content([head]).head):
                contents.folded.add(path)
        elif may_hold_state(path, head):
            contents.state_files[path] = member
        is_taken = path in contents.candidates or path in contents.state_files
        is_log = paths.is_named_like_log(path) or (not is_taken and _starts_like_log(head))
        if is_log and not paths.is_named_like_profile(path) and not member.refusal:
            contents.logs[path] = member
    return contents


def _starts_like_log(head: bytes) -> bool:
    return bool(_LOG_START.match(Content([head]).head))


def read_manifests(members: Iterable[Member], warn: Callable[[str], None]) -> dict[str, Manifest]:
    """Each readable manifest, by the prefix of the dump that it describes."""
    manifests = {}
    for member in members:
        if (top := paths.dump_of_manifest(member.path)) is not None:
            try:
                found = read_manifest(member)
            except manifest.BadManifest as error:
                warn(f"going on without {member.path}: {error}")
                continue
            servers = tuple(filter(is_shareable_server, found.servers))
            if servers != found.servers:
                warn(f"{member.path} names a server that is not plain http or https; ignoring it")
            manifests[top] = replace(found, servers=servers)
    return manifests


def read_manifest(member: Member) -> Manifest:
    """Raises `BadManifest`."""
    try:
        return manifest.parse(member.read(limits.MANIFEST_BYTES))
    except Unreadable as error:
        raise manifest.BadManifest("it cannot be read") from error
    except limits.OverLimit as error:
        raise manifest.BadManifest(str(error)) from error


def head_of(member: Member) -> bytes:
    try:
        return member.head(HEAD_BYTES)
    except Unreadable:
        return b""
