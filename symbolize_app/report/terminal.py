"""A run, as the main command prints it: one row a profile, and each cause said once."""

from __future__ import annotations

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from symbolize_app.record import BinaryRecord, ProfileRecord, RunRecord, Status
from symbolize_app.report.overview import DETAILS, tally
from symbolize_app.report.text import percent, printable, table
from symbolize_app.util.units import format_size

_MOST_OK_ROWS = 20
_COLOURS = {Status.OK: 32, Status.PARTIAL: 33, Status.FAILED: 31, Status.SKIPPED: 2}


def render(record: RunRecord, places: Sequence[tuple[str, str]], *, every_row: bool) -> str:
    """`places` says where the results are, as (what, path)."""
    blocks = [
        _profiles(record, every_row),
        _binaries(record.binaries),
        [
            line
            for e in record.errors
            for line in _wrap(f"node {e.node or '?'}: {e.message}", "Missing: ")
        ],
        iter([tally(record.profiles), *table([(f"{what}:", path) for what, path in places])]),
    ]
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def _profiles(record: RunRecord, every_row: bool) -> Iterator[str]:
    fine = [each for each in record.profiles if each.status is Status.OK and not each.reason]
    left_out = set() if every_row else set(map(id, fine[_MOST_OK_ROWS:]))
    shown = [each for each in record.profiles if id(each) not in left_out]
    rows = [(p.status.value, _named(p), p.kind or "", p.path) for p in shown]
    heading, *lines = table([("STATUS", "NAMED", "KIND", "PROFILE"), *rows], right={1})
    yield heading
    said_below = {f"{b.name}: {line}" for b in record.binaries for line in _lines(b.reason)}
    for profile, line, following in zip(shown, lines, [*shown[1:], None]):
        yield _coloured(line, profile.status)
        if following is None or following.reason != profile.reason:
            for reason in _lines(profile.reason):
                if reason not in said_below:
                    yield from _wrap(reason, " " * 9)
    if left_out:
        yield f"and {len(left_out)} more that are OK (-v lists them)"


def _binaries(binaries: Sequence[BinaryRecord]) -> Iterator[str]:
    quiet = [each for each in binaries if each.system and each.status is not Status.OK]
    for index, binary in enumerate(binaries):
        if binary not in quiet and binary not in binaries[:index]:
            build = f" ({binary.build_id})" if binary.build_id else ""
            yield printable(f"{binary.name}{build}")
            if binary.detail in DETAILS:
                yield from _wrap(_how(binary), "  ")
            for reason in _lines(binary.reason):
                yield from _wrap(reason, "  ")
    if quiet:
        names = ", ".join(dict.fromkeys(each.name for each in quiet))
        yield from _wrap(f"System libraries not fully named, which lowers no status: {names}", "")


def _how(binary: BinaryRecord) -> str:
    fetched = f", {format_size(binary.bytes_downloaded)} fetched" if binary.bytes_downloaded else ""
    return f"{DETAILS[binary.detail]}, by {binary.engine}; source: {binary.source}{fetched}"


def _named(profile: ProfileRecord) -> str:
    return "" if profile.named_share is None else percent(profile.named_share)


def _lines(reason: str | None) -> list[str]:
    return reason.split("\n") if reason else []


def _wrap(text: str, indent: str) -> list[str]:
    """Only on a terminal, so that a message stays one line for grep."""
    if not sys.stdout.isatty():
        return [indent + printable(text)]
    return textwrap.wrap(
        printable(text),
        max(60, min(shutil.get_terminal_size().columns, 120)),
        initial_indent=indent,
        subsequent_indent=" " * (len(indent) + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _coloured(row: str, status: Status) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return row
    return row.replace(status.value, f"\x1b[{_COLOURS[status]}m{status.value}\x1b[0m", 1)
