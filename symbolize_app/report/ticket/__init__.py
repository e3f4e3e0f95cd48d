"""The ticket attachment: a summary, the report, the run record and the named profiles."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from symbolize_app.analysis import selection
from symbolize_app.analysis.hidden import without_hidden
from symbolize_app.analysis.load import load_cluster
from symbolize_app.analysis.merge import merged_profile
from symbolize_app.analysis.top import Top, top
from symbolize_app.dump import paths
from symbolize_app.dump.manifest import ListedError, Manifest
from symbolize_app.profile.model import to_gzip
from symbolize_app.record import NodeError
from symbolize_app.report import html
from symbolize_app.report.text import as_json
from symbolize_app.report.ticket import archive
from symbolize_app.report.ticket.summary import FUNCTIONS, Findings, problems, summary
from symbolize_app.run import NamedProfile, Run

SUMMARY = "SUMMARY.md"
RECORD = "run.json"
_GZIP_LEVEL = 6
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*\ud800-\udfff]|(?<![^/])\.\.?(?![^/])|^/')


class Ticket(NamedTuple):
    zip: bytes
    summary: str


def build_ticket(run: Run, max_size: int, redacted: bool) -> Ticket:
    """From a run that is fit to share. Raises `UsageError` where not even the summary fits."""
    findings = Findings(run, redacted)
    overview = [archive.Entry(paths.REPORT_NAME, html.render(run))]
    for kind in selection.kinds(run):
        cluster = load_cluster(run, kind)
        if cluster.nodes:
            merged = to_gzip(merged_profile(cluster), _GZIP_LEVEL)
            overview.append(archive.Entry(f"merged/{kind}.pprof.gz", merged))
            findings.tops.append(top(without_hidden(cluster), cluster.sample_type(), FUNCTIONS))
    members = _member_names(run)
    per_node: dict[str, Callable[[], bytes]] = {
        members[each.record.path]: partial(_encoded, each)
        for each in _most_telling_first(run, findings.tops)
    }
    describe = partial(_descriptions, findings, members, max_size)
    data, descriptions = archive.pack(overview, per_node, describe, max_size)
    return Ticket(data, descriptions[0].data.decode())


def _encoded(profile: NamedProfile) -> bytes:
    return to_gzip(profile.load(), _GZIP_LEVEL)


def _descriptions(
    findings: Findings, members: dict[str, str], max_size: int, held: list[str], left_out: list[str]
) -> list[archive.Entry]:
    present = set(held)
    outputs = {path: member for path, member in members.items() if member in present}
    record = findings.run.record
    profiles = [replace(each, output=outputs.get(each.path)) for each in record.profiles]
    content = {**replace(record, profiles=profiles).to_json(), "left_out": left_out}
    entries = [
        archive.Entry(SUMMARY, summary(findings, held, left_out, max_size).encode()),
        archive.Entry(RECORD, f"{as_json(content)}\n".encode()),
    ]
    omitted = set(left_out)
    gaps = problems(findings) + [
        NodeError(node.name, f"its {each.cluster.kind} profile was left out of the ticket")
        for each in findings.tops
        for node in each.cluster.nodes
        if members[node.source.path] in omitted
    ]
    if gaps:  # or a command that reads the ticket would take the nodes in it for all there are
        entries.append(
            archive.Entry(
                paths.MANIFEST,
                Manifest(
                    errors=tuple(ListedError(each.node, each.message) for each in gaps)
                ).to_bytes(),
            )
        )
    return entries


def _member_names(run: Run) -> dict[str, str]:
    """Each profile's name in the zip: as in the dump, so that its node can be read back."""
    inputs = [each.record.path for each in run.profiles]
    portable = [_UNPORTABLE.sub("_", path.removeprefix(f"{paths.PROFILES}/")) for path in inputs]
    outputs = paths.output_paths(portable)
    return {path: f"{paths.PROFILES}/{output}" for path, output in zip(inputs, outputs)}


def _most_telling_first(run: Run, tops: list[Top]) -> list[NamedProfile]:
    """The nodes that stand out, then the other profiles that count, then the snapshots."""
    rank = {}
    for each in tops:
        odd = {outlier.node for outlier in each.outliers}
        rank.update({node.source.path: int(node.name not in odd) for node in each.cluster.nodes})
    return sorted(run.profiles, key=lambda each: rank.get(each.record.path, 2))
