"""Sorting one dump's files into profiles, manifests, and signs of what is missing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from symbolize_app.dump import manifest, paths
from symbolize_app.dump.manifest import Manifest
from symbolize_app.dump.members import Member, Unreadable
from symbolize_app.profile.formats import HEAD_BYTES, could_be_profile
from symbolize_app.record import NodeError
from symbolize_app.util import limits
from symbolize_app.util.errors import SymbolizeError

_SKIPPED_NODE = re.compile(r"(?:.*/)?nodes/([^/]+)\.skipped")
_ERROR_SUFFIX = ".err.txt"  # CockroachDB writes one in place of a file that it could not get


@dataclass
class Contents:
    candidates: list[Member] = field(default_factory=list)  # by first bytes or by name; sorted
    outputs: list[Member] = field(default_factory=list)  # ours, from an earlier run
    errors: list[NodeError] = field(default_factory=list)


def sort_out(members: Iterable[Member]) -> Contents:
    """Costs each file one look at its first bytes."""
    contents = Contents()
    node_folders = set()
    for member in sorted(members, key=lambda each: natural_order(each.path)):
        path = member.path
        if paths.is_litter(path):
            continue
        node_folders.add(paths.node_folder(path))
        if path.endswith(paths.OUTPUT_SUFFIX):
            contents.outputs.append(member)
        elif error := _recorded_error(member):
            contents.errors.append(error)
        elif paths.is_named_like_profile(path) or _starts_like_profile(member):
            contents.candidates.append(member)
    heard_of = {paths.node_folder(each.path) for each in contents.candidates + contents.outputs}
    heard_of |= {error.node for error in contents.errors} | {None}
    silent = sorted(map(str, node_folders - heard_of), key=natural_order)
    contents.errors += [NodeError(node, "its folder holds no profile") for node in silent]
    return contents


def read_manifests(members: Iterable[Member], warn: Callable[[str], None]) -> dict[str, Manifest]:
    """Each readable manifest, by the prefix of the dump that it describes."""
    manifests = {}
    for member in members:
        if f"/{member.path}".endswith(f"/{paths.MANIFEST}"):
            try:
                found = manifest.parse(member.read(limits.MANIFEST_BYTES))
            except SymbolizeError as error:
                warn(f"going on without {member.path}: {error}")
                continue
            servers = tuple(filter(manifest.is_allowed_server, found.servers))
            if servers != found.servers:
                warn(f"{member.path} names a server that is not plain http or https; ignoring it")
            manifests[member.path.removesuffix(paths.MANIFEST)] = replace(found, servers=servers)
    return manifests


def natural_order(text: str) -> list[tuple[int, str]]:
    """Node 2 before node 10."""
    return [(len(digits), digits + rest) for digits, rest in re.findall(r"(\d*)(\D*)", text)]


def _starts_like_profile(member: Member) -> bool:
    try:
        return could_be_profile(member.head(HEAD_BYTES))
    except Unreadable:
        return False


def _recorded_error(member: Member) -> NodeError | None:
    if skipped := _SKIPPED_NODE.fullmatch(member.path):
        return NodeError(skipped[1], "skipped when the dump was taken")
    failed = member.path.removesuffix(_ERROR_SUFFIX)
    if failed == member.path or not paths.is_named_like_profile(failed):
        return None
    try:
        first_line = member.head(300).decode(errors="replace").strip().partition("\n")[0].strip()
    except Unreadable as error:
        first_line = str(error)
    name = failed.rpartition("/")[2]
    return NodeError(paths.stated_node(failed), f"{name} was not collected: {first_line}")
