"""The ticket attachment: a summary, the report, the run record and the named profiles."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from symbolize_app.analysis.cluster import ClusterProblem
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.dump import paths
from symbolize_app.dump.manifest import ListedError, ListedNode, Manifest
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.writer import Writer
from symbolize_app.report import html
from symbolize_app.report.commands import Invocation
from symbolize_app.report.exports import merged_profile, rebuilt_profile
from symbolize_app.report.json import as_json
from symbolize_app.report.json.findings import diagnosis_json, run_json
from symbolize_app.report.source import Checkout
from symbolize_app.report.ticket import archive
from symbolize_app.report.ticket.archive import ZipEntry
from symbolize_app.report.ticket.fields import Sharing, shareable
from symbolize_app.report.ticket.summary import Summary
from symbolize_app.util.problems import Problem, describe

SUMMARY = "SUMMARY.md"
RECORD = "run.json"
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*\ud800-\udfff]|(?<![^/])\.\.?(?![^/])|^/')


class Ticket(NamedTuple):
    zip: bytes
    summary: str
    aliases: dict[str, str]  # by node; not in the zip


def build_ticket(
    dump: Run, sharing: Sharing, max_size: int, checkout: Checkout | None = None
) -> Ticket:
    """Raises `UsageError` where not even the summary fits."""
    run, aliases = shareable(dump, sharing)
    diagnosis = Diagnosis(run)
    writer = Writer(run.table, shares_functions=True)
    clusters = [view.whole for view in diagnosis.views if view.whole.nodes]
    merges = [
        ZipEntry(
            f"merged/{cluster.kind}.pprof.gz", merged_profile(cluster, writer=writer).gzipped()
        )
        for cluster in clusters
    ]
    page = ZipEntry(paths.REPORT_NAME, html.render(diagnosis, checkout, in_ticket=True))
    members, records = _member_names(run), _most_telling_first(diagnosis)
    data, descriptions = archive.pack(
        [page, *merges],
        [members[record] for record in records],
        (ZipEntry(members[r], rebuilt_profile(run.table, r, writer).gzipped()) for r in records),
        partial(_descriptions, Summary(diagnosis, sharing), members, max_size),
        max_size,
    )
    return Ticket(data, descriptions[0].data.decode(), aliases)


def _descriptions(
    summary: Summary,
    members: dict[ProfileRecord, str],
    max_size: int,
    held: list[str],
    left_out: list[str],
) -> list[ZipEntry]:
    present, run = set(held), summary.diagnosis.run
    outputs = {record: member for record, member in members.items() if member in present}
    profiles = [replace(profile, output=outputs.get(profile)) for profile in run.profiles]
    record = {
        **run_json(replace(run, profiles=profiles)),
        **diagnosis_json(summary.diagnosis, Invocation(in_ticket=True)),
        "left_out": left_out,
    }
    entries = [
        ZipEntry(SUMMARY, summary.text(held, left_out, max_size).encode()),
        ZipEntry(RECORD, f"{as_json(record)}\n".encode()),
    ]
    lacking = set(left_out)
    omitted = {record.path for record, member in members.items() if member in lacking}
    gaps = summary.gaps + [
        Problem(
            ClusterProblem.LEFT_OUT_OF_TICKET, node.node, node.kind, details={"kind": node.kind}
        )
        for view in summary.diagnosis.views
        for node in view.whole.nodes
        if node.path in omitted
    ]
    # Without these, a command that reads the ticket would take the nodes in it for all there are.
    errors = tuple(ListedError(gap.node, describe(gap), gap.kind) for gap in gaps)
    files = defaultdict(list)
    for profile, member in outputs.items():
        files[profile.node].append(member)
    nodes = tuple(
        ListedNode(name, node.role, (*files[name],), node.state) for name, node in run.nodes.items()
    )
    entries.append(ZipEntry(paths.MANIFEST, Manifest(errors=errors, nodes=nodes).to_bytes()))
    return entries


def _member_names(run: Run) -> dict[ProfileRecord, str]:
    """Names each profile in the zip as in the dump, so that its node can be read back."""
    usable = _with_own_file(run)
    portable = [_UNPORTABLE.sub("_", e.path.removeprefix(f"{paths.PROFILES}/")) for e in usable]
    outputs = paths.output_paths(portable)
    return {record: f"{paths.PROFILES}/{output}" for record, output in zip(usable, outputs)}


def _most_telling_first(diagnosis: Diagnosis) -> list[ProfileRecord]:
    """The findings' nodes come first, then the other profiles that count, then the snapshots."""
    odd = {row.node.name for row in diagnosis.nodes if row.signs}
    counted = (node for view in diagnosis.views for node in view.whole.nodes)
    rank = {node.path: int(node.node not in odd) for node in counted}
    return sorted(_with_own_file(diagnosis.run), key=lambda record: rank.get(record.path, 2))


def _with_own_file(run: Run) -> list[ProfileRecord]:
    """Leaves out profiles from logs and older dumps, which would be read back as current ones."""
    usable = (r for r in run.profiles if r.is_usable and r.captures)
    return [r for r in usable if not (r.is_from_log or r.captures[0].leftover)]
