"""Folded stacks, as flamegraph.pl takes them: `main;parse;read 12`, root first, one a line."""

from __future__ import annotations

import re

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, Rounder
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.formats.reading import HEAD_BYTES, NotAProfile, Reading, Unsupported
from symbolize_app.profile.formats.validate import check_stack_depth
from symbolize_app.profile.kinds import family
from symbolize_app.profile.model import Strings
from symbolize_app.util.problems import Problem

FORMAT = "folded"
NO_STACK = "[no stack]"

_WEIGHT = re.compile(rf"(-?{NUMBER})(\.[0-9]*)?")
_ADDRESS = re.compile(ADDRESS)
_CALL = re.compile(r"[^\s;];[^\s;]")
# Logs, metrics and source code can also have a semicolon in a line that ends in a number.
_OTHER_TEXT = re.compile(
    r"[\0-\x08\x0e-\x1f]|^\W?(\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[IWEF]\d{4,6} )", re.MULTILINE
)
_QUOTED_VALUE = re.compile(r'="[^"\n]*"')  # of a metric or a log; a semicolon in it is no call
_CALLS_IN_A_LONG_LINE = 3


def recognizes(head: bytes) -> bool:
    """It has no signature, so every line must fit."""
    if b";" not in head:
        return False
    text = _QUOTED_VALUE.sub("", head_text(head))
    *whole, last = text.split("\n")
    is_cut = len(head) >= HEAD_BYTES
    lines = [each.strip() for each in (whole if whole or is_cut else [last])]
    lines = [each for each in lines if each and not each.startswith("# ")]
    if _OTHER_TEXT.search(text) or not all(map(_split, lines)):
        return False
    if not lines:
        return is_cut and len(_CALL.findall(last)) >= _CALLS_IN_A_LONG_LINE and "=" not in last
    return any(map(_CALL.search, [*lines, last] if is_cut or _split(last) else lines))


def read(data: bytes) -> Reading:
    lines, builder, rounded = Lines(data), Builder([("samples", "count")]), Rounder()
    locations: dict[str, int] = {}
    has_two_weights = True
    for line in lines:
        if not line or line.startswith("# "):
            continue
        parts = _split(line)
        if not parts and not builder.profile.sample:
            raise NotAProfile("not a profile: it looks like a log or other text")
        if not parts:
            raise lines.unexpected("a stack and its weight")
        stack, weight = parts
        has_two_weights = has_two_weights and _split(stack) is not None
        check_stack_depth(stack.count(";"))
        names = [] if stack == NO_STACK else list(filter(None, stack.split(";")[::-1]))
        for name in names:
            if name not in locations:
                locations[name] = _location(builder, name)
        value = rounded(float(weight[0])) if weight[2] else int(weight[1])
        builder.sample([locations[name] for name in names], [value])
    profile = builder.finish()
    if has_two_weights and len(profile.sample) > 1:
        raise Unsupported(
            "folded stacks with two weights a line; give both files to `diff` instead"
        )
    is_named = all(location.line for location in profile.location)
    return Reading(
        profile, FORMAT, "cpu", () if is_named else (Problem(FormatProblem.NO_MAPPINGS),)
    )


def of_kind(reading: Reading, kind: str) -> Reading:
    """The file does not say what it counts. The new sample type keeps the kind in our output."""
    profile = reading.profile
    profile.sample_type[0].type = Strings(profile).index(
        "delay" if family(kind) == "contention" else kind
    )
    return reading._replace(kind=kind)


def _split(line: str) -> tuple[str, re.Match[str]] | None:
    parts = line.rsplit(None, 1)
    weight = _WEIGHT.fullmatch(parts[1]) if len(parts) == 2 else None
    return (parts[0], weight) if weight else None


def _location(builder: Builder, name: str) -> int:
    if _ADDRESS.fullmatch(name):
        return builder.bare([int(name, 16)])[0]
    return builder.named(Frame(name))
