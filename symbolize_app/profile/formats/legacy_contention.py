"""The contention text of C++ servers, and Go's `block?debug=1` and `mutex?debug=1`."""

from __future__ import annotations

import math
import re
from itertools import islice

from symbolize_app.profile.formats.builder import Builder, int64
from symbolize_app.profile.formats.lines import NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import finish_with_map
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.profile.formats.stack_records import StackRecords
from symbolize_app.util import limits

_START = re.compile(r"--- (contention:|mutex:|contentionz [0-9]+ ---)[ \t]*\n(?!format *= *java)")
_SETTING = re.compile(rf"([a-z/ ]*[a-z]) *= *({NUMBER})")
_CYCLES_AND_COUNT = re.compile(rf"({NUMBER})\s+({NUMBER})")
_CONTENTIONS = ("contentions", "count")
_RULES_OUT_CHANCE = 4  # records, whose eight numbers share a factor once in 250 times


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read(data: bytes) -> Reading:
    lines = Lines(data)
    title = lines.take()
    settings = _read_settings(lines)
    period, hertz = settings.get("sampling period", 1), settings.get("cycles/second", 0)
    builder = Builder([_CONTENTIONS, ("delay", "nanoseconds")], _CONTENTIONS, period)
    builder.profile.duration_nanos = int64(settings.get("ms since reset", 0) * 1_000_000)
    records = StackRecords(lines, builder, _CYCLES_AND_COUNT)
    found = list(islice(records, limits.PROFILE_RECORDS + 1))
    is_scaled = title == "--- mutex:" and _is_scaled([record.numbers for record in found], period)
    scale = 1 if is_scaled else period
    for (delay, count), locations, _ in found:
        if scale and hertz:
            delay = int(float(delay) * scale / (hertz / 1e9))
        builder.sample(locations, [count * (scale or 1), delay])
    # Go's block profile shares its title with C++ servers, which print no names.
    is_block = title == "--- contention:" and records.has_names
    kind = "mutex" if title == "--- mutex:" else "block" if is_block else "contention"
    return finish_with_map(builder, lines, "legacy", kind)


def _is_scaled(records: list[list[int]], period: int) -> bool:
    """Tells whether Go has multiplied a mutex profile's numbers by the sampling period already.

    It does from 1.20 on, and the text does not name its version. So all numbers are then multiples
    of the period or, where the program has changed that, have some other common factor.
    """
    factor = math.gcd(*(number for numbers in records for number in numbers))
    return not period or factor % period == 0 or (factor > 1 and len(records) >= _RULES_OUT_CHANCE)


def _read_settings(lines: Lines) -> dict[str, int]:
    settings = {}
    while (setting := _SETTING.fullmatch(lines.take())) and not lines.unfinished:
        settings[setting[1]] = int(setting[2])
    lines.put_back()
    if not settings and not lines.peek():
        raise lines.cut("after its first line")
    return settings
