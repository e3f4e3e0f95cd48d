"""What follows the findings: the files that are not OK with their causes, and the outputs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import BinaryRecord, ProfileRecord, Run
from symbolize_app.report.overview import DETAILS, logs_tally, tally
from symbolize_app.report.text import percent, printable, table
from symbolize_app.report.text.cluster import problem_lines, screen_width, wrapped
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.units import format_size

_COLOURS = {Status.OK: 32, Status.PARTIAL: 33, Status.FAILED: 31, Status.SKIPPED: 2}


def run_text(run: Run, results: Sequence[tuple[str, str]], *, every_row: bool) -> str:
    """`results` says where the outputs are, as (what, path)."""
    blocks = [
        _profiles(run, every_row),
        _binaries(run.binaries, every_row),
        [line for problem in run.unused_files for line in _wrap(describe(problem), "Not used: ")],
        ["Missing or in doubt", *problem_lines(run.problems, screen_width())] * bool(run.problems),
        [line for problem in run.logs.problems for line in _wrap(describe(problem), "")],
        ["; ".join([tally(run.profiles), *logs_tally(run.logs)]), *_results(results)],
    ]
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def _results(results: Sequence[tuple[str, str]]) -> list[str]:
    """Names the folder once where the paths would be too long for a line."""
    lines = table([(f"{what}:", path) for what, path in results])
    if all(len(line) <= screen_width() for line in lines):
        return lines
    paths = [Path(path).absolute() for _, path in results]
    folder = Path(os.path.commonpath([str(path.parent).partition("*")[0] for path in paths]))
    rows = [
        (f"  {what}:", str(path.relative_to(folder))) for (what, _), path in zip(results, paths)
    ]
    return [printable(f"In {folder}"), *table(rows)]


def _profiles(run: Run, every_row: bool) -> Iterator[str]:
    shown = [p for p in run.profiles if every_row or p.status is not Status.OK or p.problems]
    if not shown:
        return
    rows = [(each.status.value, _named(each), each.kind or "", each.path) for each in shown]
    heading, *lines = table([("STATUS", "NAMED", "KIND", "PROFILE"), *rows], right={1})
    yield heading

    listed = [each for each in run.binaries if not _is_quiet(each)]
    said_below = {(binary.name, each) for binary in listed for each in binary.problems}
    reasons = [
        [
            describe(each)
            for each in profile.problems
            if each.code is not ProfileProblem.UNNAMED_IN_BINARY
            or (each.details["binary"], *each.causes) not in said_below
        ]
        for profile in shown
    ]
    for profile, line, own, following in zip(shown, lines, reasons, [*reasons[1:], None]):
        yield _coloured(line, profile.status)
        if own != following:
            for reason in own:
                yield from _wrap(reason, " " * 9)


def _binaries(binaries: Sequence[BinaryRecord], is_whole: bool) -> Iterator[str]:
    blocks = dict.fromkeys(
        tuple(_binary(each, is_whole)) for each in binaries if not _is_quiet(each)
    )
    for block in blocks:
        yield from block
    if names := ", ".join(dict.fromkeys(each.name for each in binaries if _is_quiet(each))):
        yield from _wrap(
            f"No full debug info for {names}. System libraries do not affect the status.", ""
        )


def _binary(binary: BinaryRecord, is_whole: bool) -> Iterator[str]:
    yield printable(f"{binary.name} ({binary.build_id})" if binary.build_id else binary.name)
    if binary.detail in DETAILS:
        engine = f", by {binary.engine}" if binary.engine else ""
        size = (
            f", {format_size(binary.bytes_downloaded)} fetched" if binary.bytes_downloaded else ""
        )
        yield from _wrap(f"{DETAILS[binary.detail]}{engine}; source: {binary.source}{size}", "  ")
    # The progress lines have said once why an engine was passed over.
    problems = (p for p in binary.problems if is_whole or p.code is not EngineProblem.PASSED_OVER)
    for reason in dict.fromkeys(map(describe, problems)):
        yield from _wrap(reason, "  ")


def _is_quiet(binary: BinaryRecord) -> bool:
    return binary.system and binary.status is not Status.OK


def _named(profile: ProfileRecord) -> str:
    return "" if profile.named_share is None else percent(profile.named_share)


def _wrap(text: str, indent: str) -> list[str]:
    return wrapped(text, screen_width(), indent, " " * (len(indent) + 2))


def _coloured(row: str, status: Status) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return row
    return row.replace(status.value, f"\x1b[{_COLOURS[status]}m{status.value}\x1b[0m", 1)
