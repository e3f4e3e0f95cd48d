"""Prints a run: the table of nodes, the findings or summaries, and the status of its files."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path

from symbolize_app.analysis.diagnosis import Diagnosis, NodeRow
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import BinaryRecord, Run
from symbolize_app.profile.table import Place
from symbolize_app.report import overview, text, wording
from symbolize_app.report.commands import Invocation, listing_command
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.text import percent, printable, screen_width, table, wrapped
from symbolize_app.report.wording import DETAILS, logs_tally, source_of, tally
from symbolize_app.symbolizer.engines.problems import EngineProblem
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.units import format_size, plural

_INDENT = "   "
_FIRST_FEW = 3  # findings or summaries, on the first screen
_FIRST_NODES = 12
_COLOURS = {Status.OK: 32, Status.PARTIAL: 33, Status.FAILED: 31, Status.SKIPPED: 2}


def first_screen(
    diagnosis: Diagnosis, invocation: Invocation, width: int, *, is_whole: bool
) -> list[str]:
    """Returns a run's overview: the node table, then the findings or, if none, the summaries.

    Without `is_whole`, it has only the first few of each.
    """
    lines = [*node_lines(diagnosis.nodes, width, None if is_whole else _FIRST_NODES), ""]
    findings = diagnosis.findings
    cards, more = overview.opening_cards(diagnosis, invocation, None if is_whole else _FIRST_FEW)
    title = plural(len(findings), "finding") if findings else wording.nothing_found(diagnosis)
    lines += wrapped(title, width, "", "")
    for number, card in enumerate(cards, 1):
        label, indent = (f"{number}. ", _INDENT) if findings else ("", None)
        lines += ["", *wrapped(label + card.sentence, width, "", indent), *_card_body(card, width)]
    if more:
        rest = f"{more:,} more" if findings else plural(more, "more summary", "more summaries")
        lines += ["", f"and {rest}:", *_command_lines(listing_command(invocation), width)]
    return lines


def node_lines(
    rows: Sequence[NodeRow], width: int, limit: int | None, rest_in: str = "-v"
) -> list[str]:
    """Tabulates `limit` nodes, preferring those with findings. `rest_in` says what lists all."""
    kept = sorted(sorted(range(len(rows)), key=lambda at: not rows[at].signs)[:limit])
    columns, numbers, notes = [], [], []
    for at, (title, cells) in enumerate(overview.node_table([rows[at] for at in kept]).items()):
        is_number = title not in overview.WORD_COLUMNS
        numbers += [at] if is_number else []
        padding = ""
        if any(cell.is_unusual for cell in cells):
            padding, notes = " ", ["* stands out from its peers, in all or in one place"]
        texts = [(value or "-" * is_number) + ("*" if odd else padding) for value, odd in cells]
        columns.append([title + padding, *texts])
    names = columns[0][1:] if columns else []
    words = zip(*(name.split("-")[:-1] for name in names))  # `db-eu-1` and `db-eu-2` share `db-eu`
    prefix = "-".join(same[0] for same in takewhile(lambda column: len(set(column)) == 1, words))
    if prefix[3:] and names[1:] and max(map(len, table(list(zip(*columns))))) > width:
        notes.append(f"... is {prefix}")
        columns[0][1:] = [f"...{name.removeprefix(prefix)}" for name in names]
    if len(kept) < len(rows):
        notes.append(f"{rest_in} lists {plural(len(rows) - len(kept), 'more node')}")
    return [*table(list(zip(*columns)), numbers), *wrapped("; ".join(notes), width)]


def entry_lines(card: overview.Card, width: int, indent: str = "") -> list[str]:
    """Lists a finding's or summary's functions under their callers. `>` marks the one to blame."""
    no_bracket = "  " * any(entry.rose_together for entry in card.entries)
    cells = [
        (size, f"{row.share:.0%}{' |' if rose_together else no_bracket}") if row else ()
        for _, _, row, size, rose_together in card.entries
    ]
    numbers = table(cells, right=[0, 1])
    used = max(map(len, numbers), default=0)
    lines = []
    for (place, is_marked, row, _, _), figures in zip(card.entries, numbers):
        start = f"{indent}{'>' if is_marked else ' '} "
        start += f" {figures:{used}}  {'  ' * row.depth}" if row else ""
        lines.append(start + _place_text(place, width - len(start)))
    return lines


def _place_text(place: Place, room: int) -> str:
    """Returns a function's name, file and line, shortened to `room` columns."""
    name, source = without_import_path(place.name), source_of(place)
    if len(f"{name}  {source}") > room:
        source = shorten(source.rpartition("/")[2], room // 2)
    return f"{shorten(name, room - len(source) - 2)}  {source}".rstrip()


def _card_body(card: overview.Card, width: int) -> list[str]:
    lines = entry_lines(card, width, _INDENT)
    for remark in card.remarks:
        lines += wrapped(remark, width, _INDENT, _INDENT * 3)
    return lines + _command_lines(card.command, width) if card.command else lines


def _command_lines(command: str, width: int) -> list[str]:
    """Breaks a long command with backslashes, so that it can still be pasted."""
    lines = [f"{_INDENT}$"]
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if len(lines[-1]) + len(word) + 3 > width and lines[-1][-1] != "$":
            lines[-1:] = f"{lines[-1]} \\", 2 * _INDENT
        lines[-1] += f" {word}"
    return lines


def run_text(run: Run, results: Sequence[tuple[str, str]], *, every_row: bool) -> str:
    """Lists the files that are not OK and why, then the outputs' (label, path) in `results`."""
    missing = text.problem_lines(run.problems, screen_width())
    blocks = [
        _profiles(run, every_row),
        _binaries(run.binaries, every_row),
        [line for problem in run.unused_files for line in _wrap(describe(problem), "Not used: ")],
        ["Missing or in doubt", *missing] if missing else [],
        [line for problem in run.logs.problems for line in _wrap(describe(problem), "")],
        ["; ".join([tally(run.profiles), *logs_tally(run.logs)]), *_results(results)],
    ]
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def _results(results: Sequence[tuple[str, str]]) -> list[str]:
    """Lists the outputs' paths. If they are too long for a line, their folder is named once."""
    lines = table([(f"{what}:", path) for what, path in results])
    if all(len(line) <= screen_width() for line in lines):
        return lines
    paths = {what: Path(path).absolute() for what, path in results}
    folder = os.path.commonpath([str(path.parent).partition("*")[0] for path in paths.values()])
    rows = [(f"  {what}:", str(path.relative_to(folder))) for what, path in paths.items()]
    return [printable(f"In {folder}"), *table(rows)]


def _profiles(run: Run, every_row: bool) -> Iterator[str]:
    shown = [p for p in run.profiles if every_row or p.status is not Status.OK or p.problems]
    if not shown:
        return
    rows = [(p.status.value, percent(p.named_share), p.kind or "", p.path) for p in shown]
    heading, *lines = table([("STATUS", "NAMED", "KIND", "PROFILE"), *rows], right={1})
    yield heading

    listed = [binary for binary in run.binaries if not _is_quiet(binary)]
    said_below = {(binary.name, problem) for binary in listed for problem in binary.problems}
    reasons = [
        [
            describe(problem)
            for problem in profile.problems
            if problem.code is not ProfileProblem.UNNAMED_IN_BINARY
            or (problem.details["binary"], *problem.causes) not in said_below
        ]
        for profile in shown
    ]
    for profile, line, own, following in zip(shown, lines, reasons, [*reasons[1:], None]):
        yield _coloured(line, profile.status)
        if own != following:
            for reason in own:
                yield from _wrap(reason, " " * 9)


def _binaries(binaries: Sequence[BinaryRecord], is_whole: bool) -> Iterator[str]:
    blocks = (tuple(_binary(binary, is_whole)) for binary in binaries if not _is_quiet(binary))
    yield from chain.from_iterable(dict.fromkeys(blocks))
    if names := ", ".join(dict.fromkeys(binary.name for binary in binaries if _is_quiet(binary))):
        note = f"No full debug info for {names}. System libraries do not affect the status."
        yield from _wrap(note, "")


def _binary(binary: BinaryRecord, is_whole: bool) -> Iterator[str]:
    yield printable(f"{binary.name} ({binary.build_id})" if binary.build_id else binary.name)
    if binary.detail in DETAILS:
        engine = f", by {binary.engine}" if binary.engine else ""
        fetched = binary.bytes_downloaded
        size = f", {format_size(fetched)} fetched" if fetched else ""
        yield from _wrap(f"{DETAILS[binary.detail]}{engine}; source: {binary.source}{size}", "  ")
    # The progress lines have said once why an engine was passed over.
    problems = (p for p in binary.problems if is_whole or p.code is not EngineProblem.PASSED_OVER)
    for reason in dict.fromkeys(map(describe, problems)):
        yield from _wrap(reason, "  ")


def _is_quiet(binary: BinaryRecord) -> bool:
    return binary.system and binary.status is not Status.OK


def _wrap(message: str, indent: str) -> list[str]:
    return wrapped(message, screen_width(), indent, " " * (len(indent) + 2))


def _coloured(row: str, status: Status) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return row
    return row.replace(status.value, f"\x1b[{_COLOURS[status]}m{status.value}\x1b[0m", 1)
