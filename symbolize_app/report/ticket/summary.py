"""SUMMARY.md: what a reader with no tools needs first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from string import Template

from symbolize_app import __version__
from symbolize_app.analysis import selection
from symbolize_app.analysis.top import Top
from symbolize_app.dump import paths
from symbolize_app.record import NodeError, Status
from symbolize_app.report import cluster as view
from symbolize_app.report.builds import CAME_NAMED, Builds
from symbolize_app.report.outliers import describe
from symbolize_app.report.overview import DETAILS, kind_title, overview
from symbolize_app.report.shorten import shorten
from symbolize_app.report.text import percent, printable, table
from symbolize_app.report.ticket.markdown import block, code
from symbolize_app.report.top import function_lines, outlier_lines
from symbolize_app.report.weights import format_weight
from symbolize_app.run import Run
from symbolize_app.util.resources import template
from symbolize_app.util.units import format_size, plural

_WIDTH = 100
_NAME_IN_PROSE = 70
FUNCTIONS = 10
_HEADLINES = 3  # outliers of each kind, before their own section
_ABSENT_NAMED = 5  # before the table, which has them all
_LEFT_OUT_LISTED = 20


@dataclass(frozen=True)
class Findings:
    run: Run
    redacted: bool
    tops: list[Top] = field(default_factory=list)  # one for each kind that has a usable profile


def summary(findings: Findings, held: list[str], left_out: list[str], max_size: int) -> str:
    """`held` and `left_out` name the files of the attachment."""
    return Template(template("SUMMARY.md")).substitute(
        title=code(findings.run.title),
        headlines="\n".join(f"- {line}" for line in _headlines(findings)),
        nodes=_nodes(findings),
        builds=_builds(findings),
        kinds="".join(f"{_kind(each)}\n\n" for each in findings.tops),
        files="\n".join(_files(held, left_out, max_size)),
        version=__version__,
    )


def _headlines(findings: Findings) -> Iterator[str]:
    yield f"{overview(findings.run)}."
    present, absent = _present(findings), _absent(findings)
    if absent:
        coverage = f"{len(present):,} of {plural(len(present) + len(absent), 'node')}"
        names = ", ".join(map(code, absent[:_ABSENT_NAMED]))
        more = f" and {len(absent) - _ABSENT_NAMED:,} more" if absent[_ABSENT_NAMED:] else ""
        yield f"**{coverage}** can be read. Nothing from {names}{more}."
    else:
        yield f"{len(present):,} of {plural(len(present), 'node')} can be read."
    for top in findings.tops:
        title = kind_title(top.cluster.kind)
        if len(top.cluster.nodes) < len(present):
            yield f"**{title}:** only {top.cluster.coverage}."
        for outlier in top.outliers[:_HEADLINES]:
            # The program's name comes from the dump, and the sentence is not in a code block.
            sentence = describe(outlier._replace(program=""), top.sample_type.unit)
            if outlier.causes:
                sentence += (
                    f", most of all in {code(shorten(outlier.causes[0].name, _NAME_IN_PROSE))}"
                )
            yield f"**{title}:** node {code(outlier.node)} {sentence}."
    if findings.redacted:
        yield "Node names and label values are replaced by aliases, the same ones in every file."


def _present(findings: Findings) -> dict[str, str]:
    """The program of each node that has any usable profile."""
    programs: dict[str, str] = {}
    for node in (node for top in findings.tops for node in top.cluster.nodes):
        programs[node.name] = programs.get(node.name) or node.program
    return programs


def _absent(findings: Findings) -> list[str]:
    known = set(selection.known_nodes(findings.run.record))
    known.update(name for top in findings.tops for name in top.cluster.names)
    return selection.in_order(known - set(_present(findings)))


def _nodes(findings: Findings) -> str:
    tops, programs = findings.tops, _present(findings)
    shares: dict[str, list[float]] = {}
    named = {each.path: each.named_share for each in findings.run.record.profiles}
    for node in (node for top in tops for node in top.cluster.nodes):
        shares.setdefault(node.name, []).append(named.get(node.source.path) or 0)
    rows = [["NODE", "PROGRAM", *(top.cluster.kind.upper() for top in tops), "NAMED"]]
    for name in selection.in_order([*programs, *_absent(findings)]):
        share = percent(min(shares[name])) if name in shares else "-"
        rows.append([name, programs.get(name) or "-", *(_total(t, name) for t in tops), share])
    lines = table(rows, right=range(2, len(rows[0])))
    choices = [
        NodeError(node.name, f"{node.source.path}: {node.source.why}")
        for top in tops
        for node in top.cluster.nodes
        if selection.is_notable(node.source.why)
    ]
    for title, notes in (("Missing or incomplete", problems(findings)), ("Counted", choices)):
        if notes:
            lines += ["", title, *view.node_error_lines(notes, _WIDTH)]
    return block(lines)


def _total(top: Top, node: str) -> str:
    weights = top.by_node.get(node)
    return "-" if weights is None else format_weight(weights.total, top.sample_type.unit)


def problems(findings: Findings) -> list[NodeError]:
    """What is missing or incomplete, of every kind."""
    record = findings.run.record
    errors = [
        error
        for top in findings.tops
        for error in top.cluster.errors
        if error.message != selection.none_taken(top.cluster.kind)  # the table shows that
    ]
    shown = {top.cluster.kind for top in findings.tops}
    for kind in sorted({each.kind or "other" for each in record.profiles} - shown):
        everyone = selection.known_nodes(record)
        errors += selection.what_is_missing(record, kind, counted=everyone, paths=())[1]
    said = "\n".join(error.message for error in errors)
    unsaid = [error for error in record.errors if error.message not in said]
    return list(dict.fromkeys([*errors, *unsaid]))


def _builds(findings: Findings) -> str:
    builds = Builds(findings.run.record.binaries)
    builds.add(node for top in findings.tops for node in top.cluster.nodes)
    rows, notes = [], []
    for each in builds.binaries():
        if each.status is Status.SKIPPED and each.system:
            notes.append(NodeError(each.name, "system code, left unnamed"))
            continue
        detail = CAME_NAMED if each.source == CAME_NAMED else DETAILS.get(each.detail, "none")
        count = str(builds.node_count(each) or "-")
        rows.append((each.name, each.build_id or "-", count, f"{each.status.value}: {detail}"))
        notes += [NodeError(each.name, line) for line in (each.reason or "").splitlines()]
    header = "BINARY", "BUILD ID", "NODES", "NAMES"
    lines = (
        table([header, *dict.fromkeys(rows)], right=[2])
        if rows
        else ["The profiles name no binary."]
    )
    if notes:
        lines += ["", *view.error_lines(list(dict.fromkeys(notes)), _WIDTH)]
    return block(lines)


def _kind(top: Top) -> str:
    indented = function_lines(top, FUNCTIONS, _WIDTH)
    lines = [view.heading(top.cluster, top.sample_type, top.overall.total), "", *indented]
    if top.outliers:
        lines += ["", "Stands out", *outlier_lines(top, _WIDTH)]
    return f"## {kind_title(top.cluster.kind)}\n\n{block(lines)}"


def _files(held: list[str], left_out: list[str], max_size: int) -> Iterator[str]:
    if paths.REPORT_NAME in held:
        yield f"- `{paths.REPORT_NAME}`: flame graphs. Open it in a browser; it needs no network."
    if merged := [code(name) for name in held if name.startswith("merged/")]:
        yield f"- {', '.join(merged)}: all nodes in one profile, for pprof."
    if count := sum(name.startswith(f"{paths.PROFILES}/") for name in held):
        yield f"- `{paths.PROFILES}/`: {plural(count, 'symbolized profile')} of single nodes."
    yield "- `run.json`: the status of every profile and binary."
    if left_out:
        lines = list(map(printable, left_out[:_LEFT_OUT_LISTED]))
        if more := len(left_out) - len(lines):
            lines.append(f"and {more:,} more, listed in run.json")
        yield f"\nLeft out to stay under {format_size(max_size)}:\n\n{block(lines)}"
