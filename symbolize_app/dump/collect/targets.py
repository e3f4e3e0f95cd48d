"""Reads the nodes to collect from, as typed on the command line or listed in a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from symbolize_app.profile.formats.lines import Lines
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.files import cause
from symbolize_app.util.urls import is_url, without_credentials

Targets = dict[str, list[str]]
"""Each node's URLs, in the order given."""

_EXAMPLE = "as in web-1=http://10.0.0.7:6060"
_TARGET = re.compile(r"([^=\s]*)\s*[=\s]\s*(\S+)")
# A name becomes a folder, on any system: no separator, and no dot at either end.
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9_-])?")
_COMMENT = re.compile(r"(?:^|\s)#.*")


def read_targets(typed: Sequence[str], file: Path | None) -> Targets:
    """Raises `UsageError`, whose message holds no credential."""
    given = [(f"target {number}", text) for number, text in enumerate(typed, 1)]
    targets: Targets = {}
    spellings: dict[str, str] = {}
    for where, text in [*given, *(_listed(file) if file else ())]:
        name, url = _parse(where, text)
        if spellings.setdefault(name.lower(), name) != name:
            other = spellings[name.lower()]
            raise UsageError(f"{where}: {name} and {other} are one folder on macOS; rename one")
        if url not in targets.setdefault(name, []):
            targets[name].append(url)
    if not targets:
        raise UsageError(f"no targets; give NAME=URL, {_EXAMPLE}, or list them in --targets FILE")
    return targets


def _listed(file: Path) -> Iterator[tuple[str, str]]:
    try:
        lines = Lines(file.read_bytes())
        for line in lines:
            if text := _COMMENT.sub("", line).strip():
                yield f"{file}, line {lines.number}", text
    except OSError as error:
        raise UsageError(f"{file}: {cause(error)}; --targets takes a file of NAME=URL") from error
    except SymbolizeError as error:
        raise UsageError(f"{file}: {error}") from error


def _parse(where: str, text: str) -> tuple[str, str]:
    match = _TARGET.fullmatch(text)
    if not match or re.search("[:@?]", match[1]):
        raise UsageError(f"{where} is not NAME=URL; write it {_EXAMPLE}")
    name, url = match.groups()
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{where}: {name!r} cannot name a folder; use up to 128 letters, digits, '.', '_' "
            "and '-', starting with a letter or digit"
        )
    if not is_url(url):
        shown = without_credentials(url)
        raise UsageError(f"{where}: {shown} is not an http or https URL; write it {_EXAMPLE}")
    return name, url
