"""Builds the ticket's zip: a summary, the report, the run record and the named profiles."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from symbolize_app.analysis.cluster import ClusterProblem
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.dump import paths
from symbolize_app.dump.manifest import ListedError, ListedNode, Manifest
from symbolize_app.dump.pack.zipapp import new_entry
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.writer import Writer
from symbolize_app.report import html
from symbolize_app.report.commands import Invocation
from symbolize_app.report.exports import merged_profile, rebuilt_profile
from symbolize_app.report.json import as_json
from symbolize_app.report.json.findings import diagnosis_json, run_json
from symbolize_app.report.source import Checkout
from symbolize_app.report.ticket.fields import Sharing, shareable
from symbolize_app.report.ticket.summary import Markdown
from symbolize_app.util.ordering import values_by_key
from symbolize_app.util.problems import Problem, UsageError, describe
from symbolize_app.util.units import format_size

SUMMARY = "SUMMARY.md"
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*\ud800-\udfff]|(?<![^/])\.\.?(?![^/])|^/')

Files = dict[str, bytes]  # by their names in the zip


class Ticket(NamedTuple):
    zip: bytes
    summary: str
    aliases: dict[str, str]  # by node; not in the zip


def build_ticket(dump: Run, sharing: Sharing, max_size: int, checkout: Checkout | None) -> Ticket:
    """Builds a zip, leaving files out to fit `max_size` bytes. Raises `UsageError` if it cannot."""
    run, aliases = shareable(dump, sharing)
    diagnosis = Diagnosis(run)
    writer = Writer(run.table, shares_functions=True)
    merges = {
        f"merged/{view.whole.kind}.pprof.gz": merged_profile(view.whole, writer=writer).gzipped()
        for view in diagnosis.shown
    }
    overall = {paths.REPORT_NAME: html.render(diagnosis, checkout, in_ticket=True), **merges}
    members = _members(diagnosis)
    per_node = ((members[r], rebuilt_profile(run.table, r, writer).gzipped()) for r in members)
    names = [*overall, *members.values()]
    described = partial(_descriptions, Markdown(diagnosis, sharing, max_size), members)

    room = max_size - len(_zip(described(names, names)))  # the descriptions are never longer
    held, room = _take(overall.items(), room)
    if len(held) == len(overall):
        held |= _take(per_node, room)[0]
    while True:
        descriptions = described(list(held), [name for name in names if name not in held])
        data = _zip(descriptions | held)
        if len(data) <= max_size:
            return Ticket(data, descriptions[SUMMARY].decode(), aliases)
        if not held:
            needed = format_size(len(data) + 100)  # so that rounding never suggests too little
            raise UsageError(f"the summary and the records alone need --max-size '{needed}'")
        held.popitem()  # a shorter text can compress worse


def _descriptions(
    summary: Markdown, members: dict[ProfileRecord, str], held: list[str], left_out: list[str]
) -> Files:
    """Returns SUMMARY.md, run.json and the manifest for a zip whose other files are `held`."""
    present, lacking, run = set(held), set(left_out), summary.diagnosis.run
    outputs = {record: member for record, member in members.items() if member in present}
    profiles = [replace(profile, output=outputs.get(profile)) for profile in run.profiles]
    record = {
        **run_json(replace(run, profiles=profiles)),
        **diagnosis_json(summary.diagnosis, Invocation(in_ticket=True)),
        "left_out": left_out,
    }
    omitted = {record.path for record, member in members.items() if member in lacking}
    gaps = summary.diagnosis.gaps + [
        Problem(ClusterProblem.LEFT_OUT_OF_TICKET, n.node, n.kind, details={"kind": n.kind})
        for view in summary.diagnosis.views
        for n in view.whole.nodes
        if n.path in omitted
    ]
    # Without these, a command that reads the ticket would take the nodes in it for all there are.
    errors = tuple(ListedError(gap.node, describe(gap), gap.kind) for gap in gaps)
    files = values_by_key((profile.node, profile.output) for profile in profiles if profile.output)
    nodes = tuple(
        ListedNode(name, node.role, (*files[name],), node.state) for name, node in run.nodes.items()
    )
    return {
        SUMMARY: summary.text(held, left_out).encode(),
        "run.json": f"{as_json(record)}\n".encode(),
        paths.MANIFEST: Manifest(errors=errors, nodes=nodes).to_bytes(),
    }


def _members(diagnosis: Diagnosis) -> dict[ProfileRecord, str]:
    """Returns each profile's path in the zip. It mirrors the dump's path, which names the node.

    The most useful come first: nodes with a finding, then other nodes, then older snapshots.
    """
    usable = (r for r in diagnosis.run.profiles if r.is_usable and r.captures)
    # A profile from a log or from an older dump would be read back as a current one.
    records = [r for r in usable if not (r.is_from_log or r.captures[0].leftover)]
    portable = [_UNPORTABLE.sub("_", r.path.removeprefix(f"{paths.PROFILES}/")) for r in records]
    names = (f"{paths.PROFILES}/{output}" for output in paths.output_paths(portable))
    odd = {row.node.name for row in diagnosis.nodes if row.signs}
    counted = (node for view in diagnosis.views for node in view.whole.nodes)
    rank = {node.path: int(node.node not in odd) for node in counted}
    return dict(sorted(zip(records, names), key=lambda member: rank.get(member[0].path, 2)))


def _take(files: Iterable[tuple[str, bytes]], room: int) -> tuple[Files, int]:
    taken = {}
    for name, data in files:
        size = len(_zip({name: data}))
        if size <= room:
            taken[name] = data
            room -= size
    return taken, room


def _zip(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            method = zipfile.ZIP_STORED if name.endswith(".gz") else zipfile.ZIP_DEFLATED
            archive.writestr(new_entry(name), data, method)
    return buffer.getvalue()
