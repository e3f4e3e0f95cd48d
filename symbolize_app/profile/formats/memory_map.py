"""The copy of /proc/self/maps that ends a jemalloc or gperftools profile."""

from __future__ import annotations

import re
from collections.abc import Iterator

from symbolize_app.profile.formats.builder import Builder, Region
from symbolize_app.profile.formats.lines import Lines
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.util.problems import Problem

HEADINGS = ("MAPPED_LIBRARIES:", "--- Memory map: ---")

_HEX = r"[0-9a-fA-F]{1,16}"
_RANGE = rf"(?:0x)?(?P<start>{_HEX})-(?:0x)?(?P<limit>{_HEX}):?"
_KERNEL = re.compile(
    rf"{_RANGE}\s+(?P<mode>[-rwxps]{{4}})\s+(?P<offset>{_HEX})\s+{_HEX}:{_HEX}\s+[0-9]+\s*(?P<path>.*)"
)
_BRIEF = re.compile(  # Google's servers list executable ranges only
    rf"{_RANGE}(?:\s+(?P<mode>[-rwxps]{{4}}))?(?:\s+(?P<path>\S+))?"
    rf"(?:\s+\(@(?P<offset>{_HEX})\))?(?:\s+(?P<build_id>[0-9a-fA-F]+))?"
)
_VARIABLE = re.compile(r"(\w+)=(.{0,4096})")  # `build=/bin/server`, then `$build` as a path
_REFERENCE = re.compile(r"^\$(\w+)")


def finish_with_map(builder: Builder, lines: Lines, format_name: str, kind: str) -> Reading:
    """Reads the rest of `lines` as the memory map."""
    builder.map(_executable_regions(lines))
    profile = builder.finish()
    is_nameable = profile.mapping or all(location.line for location in profile.location)
    problems = () if is_nameable else (Problem(FormatProblem.NO_MEMORY_MAP),)
    return Reading(profile, format_name, kind, problems)


def _executable_regions(lines: Lines) -> Iterator[Region]:
    variables: dict[str, str] = {}
    for line in lines:
        # The kernel's own ranges come last. Any other last line may have lost part of its path.
        if lines.unfinished and line and not line.endswith("]"):
            raise lines.cut("in the middle of the memory map")
        if variable := _VARIABLE.fullmatch(line):
            variables[variable[1]] = variable[2]
        elif match := _KERNEL.fullmatch(line) or _BRIEF.fullmatch(line):
            found = match.groupdict("")
            if "x" in (found["mode"] or "x"):
                start, limit, offset = (int(found[key] or "0", 16) for key in Region._fields[:3])
                path = _REFERENCE.sub(lambda name: variables.get(name[1], name[0]), found["path"])
                yield Region(start, limit, offset, path, found.get("build_id", ""))
