"""Go's `debug=1` text for the profiles that count stacks: threadcreate, and a program's own."""

from __future__ import annotations

import re

from symbolize_app.profile.formats.builder import Builder
from symbolize_app.profile.formats.lines import NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import finish_with_map
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.profile.formats.stack_records import StackRecords
from symbolize_app.profile.kinds import kind_of

HEADER = re.compile(rf"(\S+) profile: total ({NUMBER})[ \t]*$", re.MULTILINE)
COUNT = re.compile(f"({NUMBER})")


def recognizes(head: bytes) -> bool:
    return bool(HEADER.match(head_text(head)))


def read(data: bytes) -> Reading:
    lines = Lines(data)
    header = lines.expect(HEADER, "a profile's header")
    value_type = (header[1], "count")
    builder = Builder([value_type], value_type)
    found = 0
    for record in StackRecords(lines, builder, COUNT):
        builder.sample(record.locations, record.numbers, record.labels)
        found += record.numbers[0]
    if found < int(header[2]):
        raise lines.cut(f"after {found:,} of {int(header[2]):,} stacks")
    return finish_with_map(builder, lines, "legacy", kind_of(builder.profile))
