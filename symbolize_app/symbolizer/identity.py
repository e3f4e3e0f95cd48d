"""Which binary a mapping is: by its GNU build ID, else by what the packer or the user supplied."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from symbolize_app.binary.layout import Layout
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id
from symbolize_app.debuginfo.locator import LocalBinary
from symbolize_app.dump.manifest import ListedBinary
from symbolize_app.profile.outline import Mapped

_SYSTEM = re.compile(
    r"(lib(c|m|dl|rt|pthread|resolv|util|nss_\w+|gcc_s|stdc\+\+)|ld|ld-linux[\w-]*|ld-musl[\w-]*)"
    r"([-.][\d.]*\d)?(\.musl[\w-]*)?\.so(\.[\d.]+)?"
    r"|linux-(vdso|gate)\.so.*|\[(vdso|vsyscall|vectors)\]"
)
_KERNEL = re.compile(r"\[kernel.*|vmlinu[xz].*|.*\.ko(\.\w+)?")


@dataclass(frozen=True)
class Binary:
    """Equal for all mappings of one build, under whatever path."""

    key: str
    name: str = field(compare=False)
    build_id: str | None = field(default=None, compare=False)
    system: bool = field(default=False, compare=False)
    local_file: Path | None = None  # the user's, where no GNU ID can find it
    layout: Layout | None = None  # the manifest's
    unproven: str = ""  # how it was matched, where no ID in the profile confirms it
    problem: str = field(default="", compare=False)  # why it cannot be looked for


def base_name(path: str) -> str:
    """Linux's " (deleted)" stays, so that the file now at that path, another build, is no match."""
    return path.rpartition("/")[2]


def identify(
    mapped: Mapped,
    listed_binaries: Sequence[ListedBinary],
    local_binaries: Callable[[], Sequence[LocalBinary]],
) -> Binary:
    """`local_binaries` is called only for a mapping without a GNU ID, as it scans folders."""
    name = base_name(mapped.path) or "(no mapping)"
    system = bool(_SYSTEM.fullmatch(name.removesuffix(" (deleted)")))
    build_id, go_id = gnu_build_id(mapped.build_id), go_build_id(mapped.build_id)
    if _KERNEL.fullmatch(name):
        problem = "the kernel moves at each boot, and the profile does not say where to"
        return Binary(name, name, build_id, system=True, problem=problem)
    if not mapped.path and not build_id and not go_id:
        problem = "the profile does not say which binary these addresses belong to"
        return Binary("", name, problem=problem)

    listed = next((b for b in listed_binaries if is_listed_as(b, mapped)), None)
    layout = listed.layout if listed else None
    if build_id:
        return Binary(build_id, base_name(mapped.path) or build_id, build_id, system, layout=layout)
    if listed and listed.build_id:
        unproven = "" if go_id else "matched by its path when the dump was packed"
        return Binary(listed.build_id, name, listed.build_id, system, None, layout, unproven)

    go_id = go_id or (listed.go_build_id if listed else None)
    if go_id:
        matches = [each for each in local_binaries() if each.go_build_id == go_id]
    else:
        matches = [each for each in local_binaries() if _has_name(each.path, name)]
    builds = {each.build_id or each.go_build_id or str(each.path) for each in matches}
    if len(builds) != 1:
        return Binary(go_id or mapped.path, name, None, system, problem=_problem(go_id, builds))
    match = max(matches, key=lambda each: each.path.stat().st_size)  # the one with debug info
    unproven = "" if go_id else "matched by file name alone, so check that it is the same build"
    local_file = None if match.build_id else match.path
    return Binary(builds.pop(), name, match.build_id, system, local_file, None, unproven)


def is_listed_as(listed: ListedBinary, mapped: Mapped) -> bool:
    if build_id := gnu_build_id(mapped.build_id):
        return listed.build_id == build_id and listed.layout is not None
    if go_id := go_build_id(mapped.build_id):
        return listed.go_build_id == go_id
    return listed.matched_by_path and listed.path == mapped.path


def _has_name(file: Path, name: str) -> bool:
    return file.name in (name, f"{name}.debug")


def _problem(go_id: str | None, builds: set[str]) -> str:
    if builds:
        return "the profile has no build ID, and --symbols holds several builds of that name"
    what = "only a Go build ID, which servers do not know" if go_id else "no usable build ID"
    return f"the profile has {what}; name the binary with --symbols, or pack with --binary"
