"""SUMMARY.md: what a reader with no tools needs first."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from string import Template

from symbolize_app import __version__
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.analysis.findings.finding import FindingType
from symbolize_app.analysis.gaps import known_nodes
from symbolize_app.analysis.top import Top
from symbolize_app.analysis.views import gaps_of
from symbolize_app.dump import paths
from symbolize_app.profile.kinds import STALL
from symbolize_app.report.builds import CAME_NAMED, Builds
from symbolize_app.report.commands import command_for
from symbolize_app.report.overview import (
    DETAILS,
    coverage,
    kind_title,
    logs_tally,
    node_title,
    overview,
)
from symbolize_app.report.text import percent, printable, table
from symbolize_app.report.text.cluster import note_lines, problem_lines
from symbolize_app.report.text.findings import finding_lines
from symbolize_app.report.text.top import heaviest_lines, top_heading
from symbolize_app.report.ticket.fields import Sharing
from symbolize_app.report.ticket.markdown import block, code
from symbolize_app.report.weights import format_weight
from symbolize_app.report.wording import describe
from symbolize_app.report.wording.findings import (
    caveat_sentences,
    each_caveat_once,
    nothing_found,
    sentence,
)
from symbolize_app.util.ordering import in_order
from symbolize_app.util.problems import Status
from symbolize_app.util.resources import template
from symbolize_app.util.units import format_size, plural

_WIDTH = 100
_FUNCTIONS = 10
_FINDINGS = 5
_ABSENT_NAMED = 5  # before the table, which has them all
_LEFT_OUT_LISTED = 20
_LEFT_OUT = {
    Sharing.REDACTED: "Redacted: messages are left out, and nodes and label values have aliases.",
    Sharing.DEFAULT: "Left out: the text of messages, and the label values that the program chose. "
    "`--with-text` adds them.",
    Sharing.WITH_TEXT: "With text: messages and label values are included. "
    "Read them before you share this.",
}


class Summary:
    def __init__(self, diagnosis: Diagnosis, sharing: Sharing) -> None:
        self.diagnosis, run, views = diagnosis, diagnosis.run, diagnosis.views
        self.run, self.views, self.findings = run, views, diagnosis.findings
        self.gaps, self._sharing = gaps_of(run, views), sharing
        self._tops = [each.top for each in views if each.whole.nodes]
        self._programs: dict[str, str] = {}  # of each node that has any usable profile
        for node in (node for top in self._tops for node in top.cluster.nodes):
            self._programs[node.node] = self._programs.get(node.node) or run.table.program_of(node)
        self._absent = [each for each in known_nodes(run) if each not in self._programs]

    def text(self, held: list[str], left_out: list[str], max_size: int) -> str:
        """`held` and `left_out` name the files of the attachment."""
        files = "\n".join(_files(held, left_out, max_size))
        return Template(template("SUMMARY.md")).substitute(self._sections, files=files)

    @cached_property
    def _sections(self) -> dict[str, str]:
        return {
            "title": code(self.run.title),
            "findings": "\n\n".join(self._findings()),
            "headlines": "\n".join(f"- {line}" for line in self._headlines()),
            "nodes": self._nodes(),
            "builds": self._builds(),
            "kinds": "".join(f"{_kind(each)}\n\n" for each in self._tops),
            "version": __version__,
        }

    def _findings(self) -> Iterator[str]:
        if not self.findings:
            heaviest = " The heaviest functions are listed below." if self._tops else ""
            yield nothing_found(self.diagnosis, code) + heaviest
        for number, finding in enumerate(each_caveat_once(self.findings[:_FINDINGS]), 1):
            yield f"**{number}.** {sentence(finding, code)}"
            yield from (f"Also: {sentence(each, code)}" for each in finding.also)
            yield from (f"Note: {each}" for each in caveat_sentences(finding, code))
            # The attachment has no logs to run a command on.
            is_crash = finding.type is FindingType.CRASH
            command = [] if is_crash else [f"$ {printable(command_for(finding))}"]
            if lines := [*finding_lines(finding, _WIDTH), *command]:
                yield block(lines)
        if self.findings:
            more = len(self.findings[_FINDINGS:])
            rest = f"`run.json` has {plural(more, 'more finding')}. " if more else ""
            crashes = [each.type is FindingType.CRASH for each in self.findings[:_FINDINGS]]
            if any(crashes):
                rest += "Every frame of each crash is in `run.json`, under `logs`. "
            if not all(crashes):
                rest += "Run a command in the unzipped attachment, or in the dump."
            yield rest.strip()

    def _headlines(self) -> Iterator[str]:
        yield f"{overview(self.run)}."
        present, absent = len(self._programs), self._absent
        readable = f"{present:,} of {plural(present + len(absent), 'node')}"
        if absent:
            names = ", ".join(map(code, absent[:_ABSENT_NAMED]))
            more = f" and {len(absent) - _ABSENT_NAMED:,} more" if absent[_ABSENT_NAMED:] else ""
            yield f"**{readable}** can be read. Nothing from {names}{more}."
        elif present:
            yield f"{readable} can be read."
        yield from (f"{each}." for each in logs_tally(self.run.logs))
        for top in self._tops:
            title = kind_title(top.cluster.kind)
            if len(top.cluster.nodes) < present and top.cluster.kind != STALL:
                yield f"**{title}:** only {coverage(top.cluster)}."
        if any(top.cluster.caveats for top in self._tops):
            yield "Some numbers are incomplete: see below."
        if any(top.cluster.doubts for top in self._tops):
            yield "Some names are less than certain: see Builds."
        yield _LEFT_OUT[self._sharing]

    def _nodes(self) -> str:
        tops, shares = self._tops, dict[str, float]()
        named = {each.path: each.named_share or 0 for each in self.run.profiles}
        for node in (node for top in tops for node in top.cluster.nodes):
            shares[node.node] = min(shares.get(node.node, 1), named[node.path])
        rows = [["NODE", "PROGRAM", *(top.cluster.kind.upper() for top in tops), "NAMED"]]
        for name in in_order([*self._programs, *self._absent]):
            share = percent(shares[name]) if name in shares else "-"
            program = self._programs.get(name) or "-"
            rows.append([name, program, *(_total(top, name) for top in tops), share])
        lines = table(rows, right=range(2, len(rows[0])))
        if self.gaps:
            lines += ["", "Missing or incomplete", *problem_lines(self.gaps, _WIDTH)]
        if choices := [each for top in tops for each in top.cluster.choices]:
            notes = ((node_title(e.node or ""), f"{e.path}: {describe(e)}") for e in choices)
            lines += ["", "Counted", *note_lines(notes, _WIDTH)]
        return block(lines)

    def _builds(self) -> str:
        builds = Builds(self.run.binaries, [top.cluster for top in self._tops])
        rows, notes = [], []
        for each in builds.binaries():
            if each.status is Status.SKIPPED and each.system:
                notes.append((each.name, "system code, left unnamed"))
                continue
            detail = CAME_NAMED if each.source == CAME_NAMED else DETAILS.get(each.detail, "none")
            count = str(builds.node_count(each) or "-")
            rows.append((each.name, each.build_id or "-", count, f"{each.status.value}: {detail}"))
            notes += [(each.name, describe(problem)) for problem in each.problems]
        lines = ["The profiles name no binary."]
        if rows:
            lines = table([("BINARY", "BUILD ID", "NODES", "NAMES"), *dict.fromkeys(rows)], [2])
        return block([*lines, "", *note_lines(notes, _WIDTH)] if notes else lines)


def _total(top: Top, node: str) -> str:
    weights = top.by_node.get(node)
    return "-" if weights is None else format_weight(weights.total, top.sample_type.unit)


def _kind(top: Top) -> str:
    lines = [*top_heading(top), "", *heaviest_lines(top, _FUNCTIONS, "flat", _WIDTH)]
    return f"## {kind_title(top.cluster.kind)}\n\n{block(lines)}"


def _files(held: list[str], left_out: list[str], max_size: int) -> Iterator[str]:
    if paths.REPORT_NAME in held:
        yield f"- `{paths.REPORT_NAME}`: flame graphs. Open it in a browser; it needs no network."
    if merged := [code(name) for name in held if name.startswith("merged/")]:
        yield f"- {', '.join(merged)}: all nodes in one profile, for pprof."
    if count := sum(name.startswith(f"{paths.PROFILES}/") for name in held):
        yield f"- `{paths.PROFILES}/`: {plural(count, 'symbolized profile')} of single nodes."
    yield "- `run.json`: the findings, and the status of every profile and binary."
    if left_out:
        lines = list(map(printable, left_out[:_LEFT_OUT_LISTED]))
        if more := len(left_out) - len(lines):
            lines.append(f"and {more:,} more, listed in run.json")
        yield f"\nLeft out to stay under {format_size(max_size)}:\n\n{block(lines)}"
