"""Reads and writes flamegraph.pl's folded stacks: `main;parse;read 12`, root first, one a line."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache, partial

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.formats.builder import Builder, Reading, Rounder
from symbolize_app.profile.formats.content import HEAD_BYTES, Content
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.problems import FormatProblem, NotAProfile, Unsupported
from symbolize_app.profile.kinds import family
from symbolize_app.profile.model import Profile, Strings, text
from symbolize_app.profile.table import NO_STACK
from symbolize_app.util.limits import check_stack_depth
from symbolize_app.util.problems import Problem
from symbolize_app.util.utf8 import encode

FORMAT = "folded"

_WEIGHT = re.compile(rf"(-?{NUMBER})(\.[0-9]*)?")
_ADDRESS = re.compile(ADDRESS)
_CALL = re.compile(r"[^\s;];[^\s;]")
# Logs, metrics and source code can also have a semicolon in a line that ends in a number.
_OTHER_TEXT = re.compile(
    r"[\0-\x08\x0e-\x1f]|^\W?(\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|[IWEF]\d{4,6} )", re.MULTILINE
)
_QUOTED_VALUE = re.compile(r'="[^"\n]*"')  # of a metric or a log; a semicolon in it is no call
_CALLS_IN_A_LONG_LINE = 3
_CONTROL = re.compile("[\0-\x1f\x7f-\xa0\u2028\u2029]")


def recognizes(head: bytes) -> bool:
    """Tells whether every line is a stack and a weight, since the format has no signature."""
    if b";" not in head:
        return False
    text = _QUOTED_VALUE.sub("", head_text(head))
    *whole, last = text.split("\n")
    is_cut = len(head) >= HEAD_BYTES
    lines = [line.strip() for line in (whole if whole or is_cut else [last])]
    lines = [line for line in lines if line and not line.startswith("# ")]
    if _OTHER_TEXT.search(text) or not all(map(_split, lines)):
        return False
    if not lines:
        return is_cut and len(_CALL.findall(last)) >= _CALLS_IN_A_LONG_LINE and "=" not in last
    return any(map(_CALL.search, [*lines, last] if is_cut or _split(last) else lines))


def read(content: Content) -> Reading:
    lines, builder, rounded = Lines(content.whole()), Builder.of(("samples", "count")), Rounder()
    location_of = cache(partial(_location, builder))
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
        value = rounded(float(weight[0])) if weight[2] else int(weight[1])
        builder.sample(list(map(location_of, names)), [value])
    if has_two_weights and len(builder.profile.sample) > 1:
        remedy = "give both files to `diff` instead"
        raise Unsupported(f"folded stacks with two weights a line; {remedy}")
    problems = [] if builder.is_named() else [Problem(FormatProblem.NO_MAPPINGS)]
    return builder.finish(FORMAT, "cpu", problems)


def of_kind(reading: Reading, kind: str) -> Reading:
    """Labels folded stacks as `kind`, such as heap, in the sample type too so outputs keep it."""
    name = "delay" if family(kind) == "contention" else kind
    reading.profile.sample_type[0].type = Strings(reading.profile).index(name)
    return reading._replace(kind=kind)


def _split(line: str) -> tuple[str, re.Match[str]] | None:
    parts = line.rsplit(None, 1)
    weight = _WEIGHT.fullmatch(parts[1]) if len(parts) == 2 else None
    return (parts[0], weight) if weight else None


def _location(builder: Builder, name: str) -> int:
    if _ADDRESS.fullmatch(name):
        return builder.bare([int(name, 16)])[0]
    return builder.named(Frame(name))


def write(profile: Profile, column: int) -> bytes:
    """Returns the folded stacks of value column `column`. It omits zero totals; `;` becomes `:`."""
    names = names_by_location(profile)
    frames = {
        location.id: ";".join(name.replace(";", ":") for name in names[location.id])
        or f"{location.address:#x}"
        for location in profile.location
    }
    weights: Counter[str] = Counter()
    for sample in profile.sample:
        stack = ";".join(map(frames.__getitem__, sample.location_id[::-1]))
        weights[stack or NO_STACK] += sample.value[column]
    lines = (f"{stack} {total}\n" for stack, total in sorted(weights.items()) if total)
    return encode("".join(lines))


def one_line(name: str) -> str:
    """Spells out control characters, which neither folded stacks nor .mzfg can escape."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], name)


def names_by_location(profile: Profile) -> dict[int, list[str]]:
    """Maps each location's ID to its function names, outermost first. An unnamed one has []."""
    names = {
        function.id: one_line(text(profile, function.name) or text(profile, function.system_name))
        for function in profile.function
    }
    return {
        location.id: [name for line in location.line[::-1] if (name := names[line.function_id])]
        for location in profile.location
    }
