"""Go's goroutine text, of one process or, as CockroachDB joins them, of a whole cluster."""

from __future__ import annotations

import re

from symbolize_app.profile.formats import go_counts, go_traceback
from symbolize_app.profile.formats.builder import Builder, PlainLabel
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.go_labels import with_own
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import HEADINGS, finish_with_map
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.formats.reading import Reading, check_count
from symbolize_app.profile.formats.stack_records import StackRecords
from symbolize_app.profile.kinds import kind_of
from symbolize_app.profile.model import Profile, Strings
from symbolize_app.util import limits
from symbolize_app.util.problems import Problem

_STACKS = "Stacks for node: "
_ABSENCES = {
    "No goroutines collected for node ": FormatProblem.NO_GOROUTINES,
    "Failed to collect goroutines for node ": FormatProblem.GOROUTINES_FAILED,
}
_BANNERS = (_STACKS, *_ABSENCES)
_BANNER = re.compile(rf"({'|'.join(_BANNERS)})({NUMBER})(?::\s*(.*))?")
_START = re.compile(
    rf"goroutine(?:leak)? profile: total [0-9]|{_BANNER.pattern}|{go_traceback.START}"
    rf"|{NUMBER} @(?: {ADDRESS})+\s*\n#"  # filtering by label can drop the total
)
_LEAK = "goroutineleak"
_DEBUG1, _DEBUG2 = "goroutine-debug1", "goroutine-debug2"


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read_stream(content: Content) -> Reading:
    lines = Lines(content.chunks(limits.STREAM_BYTES))
    value_type = (_LEAK if lines.peek().startswith(_LEAK) else "goroutine", "count")
    builder = Builder([value_type], value_type)
    if lines.peek().startswith(_BANNERS):
        return _read_cluster(lines, builder)
    problems: list[Problem] = []
    format_name = _read_process(lines, builder, [], HEADINGS, problems)
    return _finish(builder, lines, format_name, problems)


def only_leaked(reading: Reading) -> Reading:
    """Go's `goroutineleak?debug=2` is the full list, with the leaked goroutines marked."""
    if reading.format != _DEBUG2:
        return reading
    profile = reading.profile
    marked = {i for i, raw in enumerate(profile.string_table) if b" (leaked)" in raw}
    leaked = [each for each in profile.sample if any(x.str in marked for x in each.label)]
    result = Profile()
    result.CopyFrom(profile)
    del result.sample[:]
    result.sample.extend(leaked)
    result.sample_type[0].type = result.period_type.type = Strings(result).index(_LEAK)
    return reading._replace(profile=result, kind=_LEAK)


def _read_cluster(lines: Lines, builder: Builder) -> Reading:
    format_name = _DEBUG1
    problems: list[Problem] = []
    while lines.peek():
        banner, node, why = lines.expect(_BANNER, "a node's banner").groups()
        if banner != _STACKS:
            problems.append(Problem(_ABSENCES[banner], node, "goroutine", quote=why or ""))
            check_count(len(problems), limits.PROFILE_RECORDS, "records")
            _skip_to_banner(lines)  # an error can take several lines
        elif lines.unfinished:
            raise lines.cut("in the middle of a node's banner")
        elif _read_process(lines, builder, [("node", node)], _BANNERS, problems) == _DEBUG2:
            format_name = _DEBUG2
    return _finish(builder, lines, format_name, problems)


def _finish(builder: Builder, lines: Lines, format_name: str, problems: list[Problem]) -> Reading:
    reading = finish_with_map(builder, lines, format_name, kind_of(builder.profile))
    return reading._replace(problems=(*reading.problems, *problems))


def _skip_to_banner(lines: Lines) -> None:
    if any(line.startswith(_BANNERS) for line in lines):
        lines.put_back()


def _read_process(
    lines: Lines,
    builder: Builder,
    own: list[PlainLabel],
    ends: tuple[str, ...],
    problems: list[Problem],
) -> str:
    """Adds one process's goroutines with the labels `own`, and returns their format."""
    if go_traceback.HEADER.match(lines.peek()):
        if go_traceback.read_goroutines(lines, builder, own, ends):
            size = {"mebibytes": lines.size // limits.MIB}
            problems.append(Problem(FormatProblem.CUT_BY_GO, details=size))
        return _DEBUG2
    total = found = 0
    if header := go_counts.HEADER.fullmatch(lines.peek()):
        total = int(header[2])
        lines.take()
    is_labelled = True
    for record in StackRecords(lines, builder, go_counts.COUNT, ends, of_goroutines=True):
        builder.sample(record.locations, record.numbers, with_own(record.labels, own))
        found += record.numbers[0]
        is_labelled = is_labelled and bool(record.labels)
    # CockroachDB's label filter keeps the old total when the first stack matches.
    may_be_filtered = bool(own) and found > 0 and is_labelled
    if found < total and not may_be_filtered and not lines.peek():
        raise lines.cut(f"after {found:,} of {total:,} goroutines")
    return _DEBUG1
