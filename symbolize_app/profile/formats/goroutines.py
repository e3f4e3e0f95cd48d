"""Go's goroutine text, of one process or, as CockroachDB joins them, of a whole cluster."""

from __future__ import annotations

import re

from symbolize_app.profile.formats import go_counts, go_traceback
from symbolize_app.profile.formats.builder import Builder, Label
from symbolize_app.profile.formats.go_labels import with_own
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import HEADINGS, finish_with_map
from symbolize_app.profile.formats.reading import Reading, check_count
from symbolize_app.profile.formats.stack_records import StackRecords
from symbolize_app.record import NodeError
from symbolize_app.util import limits

_STACKS = "Stacks for node: "
_BANNERS = (_STACKS, "No goroutines collected for node ", "Failed to collect goroutines for node ")
_BANNER = re.compile(rf"({'|'.join(_BANNERS)})({NUMBER})(?::\s*(.*))?")
_START = re.compile(
    rf"goroutine profile: total [0-9]|{_BANNER.pattern}|{go_traceback.START}"
    rf"|{NUMBER} @(?: {ADDRESS})+\s*\n#"  # filtering by label can drop the total
)
_GOROUTINES = ("goroutine", "count")
_DEBUG1, _DEBUG2 = "goroutine-debug1", "goroutine-debug2"


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read(data: bytes) -> Reading:
    lines = Lines(data)
    builder = Builder([_GOROUTINES], _GOROUTINES)
    if lines.peek().startswith(_BANNERS):
        return _read_cluster(lines, builder)
    format_name = _read_process(lines, builder, [], ends=HEADINGS)
    return finish_with_map(builder, lines, format_name, "goroutine")


def _read_cluster(lines: Lines, builder: Builder) -> Reading:
    format_name = _DEBUG1
    errors: list[NodeError] = []
    while lines.peek():
        banner, node, why = lines.expect(_BANNER, "a node's banner").groups()
        if banner != _STACKS:
            what = banner.partition(" for node")[0].lower()
            errors.append(NodeError(node, f"{what}: {why}" if why else what))
            check_count(len(errors), limits.PROFILE_RECORDS, "records")
            _skip_to_banner(lines)  # an error can take several lines
        elif lines.unfinished:
            raise lines.cut("in the middle of a node's banner")
        elif _read_process(lines, builder, [("node", node)], ends=_BANNERS) == _DEBUG2:
            format_name = _DEBUG2
    reading = finish_with_map(builder, lines, format_name, "goroutine")
    return reading._replace(errors=tuple(errors))


def _skip_to_banner(lines: Lines) -> None:
    if any(line.startswith(_BANNERS) for line in lines):
        lines.put_back()


def _read_process(lines: Lines, builder: Builder, own: list[Label], ends: tuple[str, ...]) -> str:
    """Adds one process's goroutines with the labels `own`, and returns their format."""
    if go_traceback.HEADER.match(lines.peek()):
        go_traceback.read_goroutines(lines, builder, own, ends)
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
