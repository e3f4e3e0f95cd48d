"""Names our own files in a dump, and says what a path's name suggests. Paths use `/`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

PROFILES = "profiles"
APP = f"{PROFILES}/symbolize.pyz"
MANIFEST = f"{PROFILES}/manifest.json"
README = f"{PROFILES}/README.txt"
REPORT_NAME = "symbolize-report.html"
OUTPUT_SUFFIX = ".symbolized.pprof.gz"
STALE_SUFFIX = ".stale"  # added to the output of an older dump
OUTPUT_FOLDER_SUFFIX = ".symbolized"  # of the folder beside an archive

_COMPRESSED = r"\.(?:gz|zst|zstd|bz2|xz|lz4|br|sz)"
_COMPRESSION = re.compile(rf"(?<=[^/]){_COMPRESSED}$", re.IGNORECASE)
_EXTENSION = re.compile(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]*$")
_PROFILE_NAME = re.compile(
    rf"(?:\.(?:pprof|prof|heap|mzfg|folded|collapsed)|\.pb{_COMPRESSED}"
    rf"|(?:^|/)stacks(?:_with_labels)?\.txt|(?:^|[/.])perf\.data)(?:{_COMPRESSED})*$",
    re.IGNORECASE,
)
_CUSTOMER_DATA = re.compile(r"(?:^|(?<!\bnodes)/)(?:secrets|configmaps|system_catalog)/", re.I)
_ARCHIVE = re.compile(rf"(?<=[^/])\.(?:zip|tgz|tzst|tbz2|txz|tar(?:{_COMPRESSED})?)$", re.I)
_LOG_NAME = re.compile(
    r"(?:^|/)(?:logs?|crash(?:es)?)/"
    r"|(?:\.(?:log|out)|(?:^|[/._-])(?:logs?|syslog|messages|std(?:err|out)|crash|panic|backtrace)"
    rf"(?:[._-][^/]{{0,80}}\.txt|\.txt|\.jsonl?)?)(?:[._-][0-9][0-9T:_.-]{{0,40}})?(?:{_COMPRESSED})?$",
    re.IGNORECASE,
)


def is_litter(path: str) -> bool:
    """Tells whether it is a file that macOS or Windows adds when it zips a folder."""
    parts = path.split("/")
    name = parts[-1]
    return "__MACOSX" in parts or name.startswith("._") or name in (".DS_Store", "Thumbs.db")


def is_customer_data(path: str) -> bool:
    """Tells whether the path lies in a folder of secrets or customer data, which is never read."""
    return bool(_CUSTOMER_DATA.search(path))


def escapes(path: str) -> bool:
    """Tells whether the path could name a file outside its folder, on any system."""
    has_drive = re.search(r"(^|/)[A-Za-z]:/|^[A-Za-z]:", path) is not None
    return path.startswith("/") or ".." in path.split("/") or has_drive or "\0" in path


def folders_of(path: str) -> list[str]:
    """Returns the folders that hold the path: "", "a/" and "a/b/" for a/b/c."""
    return ["", *(path[: index + 1] for index, char in enumerate(path) if char == "/")]


def top_folder(paths: Iterable[str]) -> str:
    """Returns the folder where `profiles/` lies or belongs, with its slash, or "" for the top."""
    split = [path.split("/") for path in paths if not is_litter(path) and not escapes(path)]
    tops = {parts[0] if len(parts) > 1 else "" for parts in split}
    if PROFILES in tops:
        return ""
    holders = {parts[0] for parts in split if len(parts) > 2 and parts[1] == PROFILES}
    if len(holders) == 1:
        return f"{holders.pop()}/"
    return f"{tops.pop()}/" if len(tops) == 1 and not tops & {"", "nodes"} else ""


def dump_of_manifest(path: str) -> str | None:
    """Returns the folder of the dump that a manifest describes, or None for any other file."""
    return path.removesuffix(MANIFEST) if f"/{path}".endswith(f"/{MANIFEST}") else None


def is_output(path: str) -> bool:
    return path.endswith(OUTPUT_SUFFIX)


def is_named_like_profile(path: str) -> bool:
    return bool(_PROFILE_NAME.search(path))


def is_named_like_archive(path: str) -> bool:
    return bool(_ARCHIVE.search(path))


def is_named_like_log(path: str) -> bool:
    return bool(_LOG_NAME.search(path))


def stem(path: str) -> str:
    """Returns the path without the extensions of its format and its compression."""
    if is_output(path):
        return path.removesuffix(OUTPUT_SUFFIX)
    return _EXTENSION.sub("", _COMPRESSION.sub("", path))


def output_paths(paths: Sequence[str]) -> list[str]:
    """Returns a distinct `*.symbolized.pprof.gz` path for each profile, even ignoring case."""
    stems = list(map(stem, paths))
    uses = Counter(map(str.casefold, stems))
    taken: set[str] = set()
    outputs = []
    for path, its_stem in zip(paths, stems):
        base = candidate = its_stem if uses[its_stem.casefold()] == 1 else path
        number = 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{base}.{number}"
        taken.add(candidate.casefold())
        outputs.append(candidate + OUTPUT_SUFFIX)
    return outputs


def output_of_each(files: Collection[str], moved: Callable[[str], str] = str) -> dict[str, str]:
    """Maps each path to its output's path, after `moved` renames it. An output maps to itself."""
    inputs = [path for path in files if not is_output(path)]
    return {path: path for path in files} | dict(zip(inputs, output_paths([*map(moved, inputs)])))
