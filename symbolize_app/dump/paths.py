"""What a path inside a dump says: its node, its kind, its output's name. Paths use `/`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

PROFILES = "profiles"
APP = f"{PROFILES}/symbolize.pyz"
MANIFEST = f"{PROFILES}/manifest.json"
README = f"{PROFILES}/README.txt"
REPORT_NAME = "symbolize-report.html"
OUTPUT_SUFFIX = ".symbolized.pprof.gz"

_PROFILE_NAME = re.compile(
    r"(\.(pprof|prof|heap|mzfg)(\.gz)?|\.pb\.gz|(^|/)stacks(_with_labels)?\.txt)$", re.IGNORECASE
)
_POD = re.compile(r"(?:^|/)([^/]+?)\.(?:mem|cpu)prof\.[^/]*$")
_NODE_FOLDER = re.compile(r"(?:.*/)?nodes/([^/]+)/(?:[^/]+/)?[^/]+$")
_GENERIC_NAME = re.compile(
    r"(^|/)(heap|cpu|allocs|block|mutex|threadcreate|goroutines?|stacks(_with_labels)?"
    r"|(heapprof|goroutines)/[^/]+)$"
)
_KINDS = {
    "heap": re.compile(r"memprof|heap"),
    "cpu": re.compile(r"cpu"),
    "goroutine": re.compile(r"stacks|goroutine"),
}


def is_litter(path: str) -> bool:
    """What macOS and Windows add when they zip a folder."""
    parts = path.split("/")
    name = parts[-1]
    return "__MACOSX" in parts or name.startswith("._") or name in (".DS_Store", "Thumbs.db")


def escapes(path: str) -> bool:
    return (
        path.startswith("/") or ".." in path.split("/") or bool(re.search(r"(^|/)[A-Za-z]:/", path))
    )


def top_folder(paths: Iterable[str]) -> str:
    """The prefix under which `profiles/` lies or belongs: "" or one folder with its slash."""
    split = [path.split("/") for path in paths if not is_litter(path) and not escapes(path)]
    tops = {parts[0] if len(parts) > 1 else "" for parts in split}
    if PROFILES in tops:
        return ""
    holders = {parts[0] for parts in split if len(parts) > 2 and parts[1] == PROFILES}
    if len(holders) == 1:
        return f"{holders.pop()}/"
    return f"{tops.pop()}/" if len(tops) == 1 and not tops & {"", "nodes"} else ""


def is_named_like_profile(path: str) -> bool:
    return bool(_PROFILE_NAME.search(path))


def node_folder(path: str) -> str | None:
    match = _NODE_FOLDER.match(path)
    return match[1] if match else None


def stated_node(path: str) -> str | None:
    """The pod in the file's name, else the N of `nodes/<N>/`."""
    pod = _POD.search(path)
    return pod[1] if pod else node_folder(path)


def loose_node(path: str) -> str:
    """Where no node is stated: the folder of a file such as `heap.pprof`, else the file itself.

    Empty for such a file at the top.
    """
    return _GENERIC_NAME.sub("", stem(path).removeprefix(f"{PROFILES}/"))


def kind_of(path: str) -> str | None:
    """For a file whose content cannot tell."""
    name = PurePosixPath(path).name.lower()
    last_seen = {kind: m.start() for kind, word in _KINDS.items() for m in word.finditer(name)}
    return max(last_seen, key=last_seen.__getitem__, default=None)  # a pod's name comes first


def stem(path: str) -> str:
    """The path without its format's extension, and without `.gz`."""
    if path.endswith(OUTPUT_SUFFIX):
        return path.removesuffix(OUTPUT_SUFFIX)
    return re.sub(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]*$", "", re.sub(r"(?<=[^/])\.gz$", "", path))


def output_paths(paths: Sequence[str]) -> list[str]:
    """A distinct output for each input, even where the file system ignores case."""
    stems = Counter(stem(path).casefold() for path in paths)
    taken: set[str] = set()
    outputs = []
    for path in paths:
        base = candidate = stem(path) if stems[stem(path).casefold()] == 1 else path
        number = 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{base}.{number}"
        taken.add(candidate.casefold())
        outputs.append(candidate + OUTPUT_SUFFIX)
    return outputs
