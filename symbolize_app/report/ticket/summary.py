"""Writes SUMMARY.md: the terminal's first screen, and then what the ticket covers and holds.

All text from the dump goes into code spans and blocks, which no renderer reads as Markdown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from string import Template

from symbolize_app import __version__
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.selection import known_nodes
from symbolize_app.dump import paths
from symbolize_app.profile.kinds import STALL
from symbolize_app.report import overview, wording
from symbolize_app.report.commands import Invocation
from symbolize_app.report.text import node_title, note_lines, printable, problem_lines, table
from symbolize_app.report.text.cluster import heaviest_lines
from symbolize_app.report.text.run import entry_lines, node_lines
from symbolize_app.report.ticket.fields import Sharing
from symbolize_app.report.wording import DETAILS, coverage, kind_title
from symbolize_app.util.problems import Status, describe
from symbolize_app.util.resources import template
from symbolize_app.util.units import format_size, listing, plural

_WIDTH = 100
_FUNCTIONS = 10
_FINDINGS = 5
_NODES = 20
_ABSENT_NAMED = 5
_LEFT_OUT_LISTED = 20
_LEFT_OUT = {
    Sharing.REDACTED: "Redacted: messages are left out, and nodes and label values have aliases.",
    Sharing.DEFAULT: "Left out: the text of messages, and the label values that the program chose, "
    "which read `value-1` and so on. `--with-text` adds them.",
    Sharing.WITH_TEXT: "With text: messages and label values are included. "
    "Read them before you share this.",
}


class Markdown:
    """Writes the summary. It caches the sections that do not depend on which files fit the zip."""

    def __init__(self, diagnosis: Diagnosis, sharing: Sharing, max_size: int) -> None:
        self.diagnosis, self._run, self._sharing = diagnosis, diagnosis.run, sharing
        self._max_size = max_size
        self._tops = [view.top for view in diagnosis.shown]
        nodes = node_lines(diagnosis.nodes, _WIDTH, _NODES, "run.json")
        tables = {t.cluster.kind: heaviest_lines(t, _FUNCTIONS, "flat", _WIDTH) for t in self._tops}
        kinds = (f"## {kind_title(kind)}\n\n{_block(lines)}\n\n" for kind, lines in tables.items())
        self._sections = {
            "title": _code(self._run.title),
            "nodes": _block(nodes) + "\n\n" if nodes else "",
            "coverage": "\n".join(self._coverage()),
            "builds": self._builds(),
            "kinds": "".join(kinds),
            "version": __version__,
        }

    def text(self, held: list[str], left_out: list[str]) -> str:
        """Returns the summary of a ticket that has the files `held`, and lacks `left_out`."""
        files = "\n".join(_files(held, left_out, self._max_size))
        has_profiles = any(name.startswith(f"{paths.PROFILES}/") for name in held)
        findings = "\n\n".join(self._findings(has_profiles))
        page = Template(template("SUMMARY.md"))
        return page.substitute(self._sections, findings=findings, files=files)

    def _findings(self, with_commands: bool) -> Iterator[str]:
        findings = self.diagnosis.findings
        invocation = Invocation(in_ticket=True)
        cards, more = overview.opening_cards(self.diagnosis, invocation, _FINDINGS, _code)
        if not findings:
            yield wording.nothing_found(self.diagnosis, _code)
        for number, card in enumerate(cards, 1):
            yield f"**{number}.** {card.sentence}" if findings else card.sentence
            command = [f"$ {printable(card.command)}"] if card.command and with_commands else []
            if lines := entry_lines(card, _WIDTH) + command:
                yield _block(lines)
            yield from card.remarks
        if findings and more:
            yield f"`run.json` has {plural(more, 'more finding')}."

    def _coverage(self) -> Iterator[str]:
        """Says how much of the dump could be used, and lists what could not."""
        present = {node.node for top in self._tops for node in top.cluster.nodes}
        absent = [name for name in known_nodes(self._run) if name not in present]
        readable = f"{len(present):,} of {plural(len(present) + len(absent), 'node')}"
        yield f"- {wording.run_tally(self._run)}."
        if absent:
            names = listing(list(map(_code, absent)), _ABSENT_NAMED)
            yield f"- **{readable}** can be read. Nothing from {names}."
        elif present:
            yield f"- {readable} can be read."
        yield from (f"- {tally}." for tally in wording.logs_tally(self._run.logs))
        for cluster in (top.cluster for top in self._tops):
            if len(cluster.nodes) < len(present) and cluster.kind != STALL:
                yield f"- **{kind_title(cluster.kind)}:** only {coverage(cluster)}."
        if any(top.cluster.doubts for top in self._tops):
            yield "- Some names are less than certain: see Builds."
        yield f"- {_LEFT_OUT[self._sharing]}"
        gaps = self.diagnosis.gaps
        lines = ["Missing or incomplete", *problem_lines(gaps, _WIDTH)] if gaps else []
        if choices := [choice for top in self._tops for choice in top.cluster.choices]:
            notes = ((node_title(c.node or ""), f"{c.path}: {describe(c)}") for c in choices)
            lines += ["Counted", *note_lines(notes, _WIDTH)]
        if lines:
            yield "\n" + _block(lines)

    def _builds(self) -> str:
        rows, notes = [], []
        builds = overview.builds(self._run.binaries, [top.cluster for top in self._tops])
        # One profile may identify a library that another does not, which makes two records.
        named = {binary.name for binary, _ in builds if binary.status is not Status.SKIPPED}
        for binary, count in builds:
            if binary.status is Status.SKIPPED and binary.system:
                if binary.name not in named:
                    notes.append((binary.name, "system code, left unnamed"))
                continue
            is_named = binary.source == overview.CAME_NAMED
            detail = binary.source if is_named else DETAILS.get(binary.detail, "none")
            names = f"{binary.status.value}: {detail}"
            rows.append((binary.name, binary.build_id or "-", str(count or "-"), names))
            notes += [(binary.name, describe(problem)) for problem in binary.problems]
        lines = ["The profiles name no binary."]
        if rows:
            lines = table([("BINARY", "BUILD ID", "NODES", "NAMES"), *dict.fromkeys(rows)], [2])
        return _block([*lines, "", *note_lines(notes, _WIDTH)] if notes else lines)


def _files(held: list[str], left_out: list[str], max_size: int) -> Iterator[str]:
    if paths.REPORT_NAME in held:
        yield f"- `{paths.REPORT_NAME}`: flame graphs. Open it in a browser; it needs no network."
    if merged := [_code(name) for name in held if name.startswith("merged/")]:
        yield f"- {', '.join(merged)}: all nodes in one profile, for pprof."
    if count := sum(name.startswith(f"{paths.PROFILES}/") for name in held):
        yield (
            f"- `{paths.PROFILES}/`: {plural(count, 'symbolized profile')} of single nodes. "
            "symbolize reads the attachment like a dump."
        )
    yield "- `run.json`: the findings, every frame of each crash, and the status of each profile."
    if left_out:
        lines = list(map(printable, left_out[:_LEFT_OUT_LISTED]))
        if more := len(left_out) - len(lines):
            lines.append(f"and {more:,} more, listed in run.json")
        yield f"\nLeft out to stay under {format_size(max_size)}:\n\n{_block(lines)}"


def _code(text: str) -> str:
    text = printable(text) or " "
    ticks = _ticks_around(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _block(lines: Sequence[str]) -> str:
    """Wraps lines in a Markdown code fence. The caller has already made them printable."""
    text = "\n".join(lines)
    fence = _ticks_around(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _ticks_around(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest + 1, least)
