"""Turns a dump into a `Run`: it loads the profiles, names their addresses and searches the logs.

It gathers each binary's addresses from all profiles and names them in one go, because loading debug
info is nearly all the cost, and the nodes of a cluster run the same build.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from symbolize_app.dump.discover import Input, Inputs, Log
from symbolize_app.dump.scan import Needs
from symbolize_app.pipeline import outputs, status
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.naming import name_locations
from symbolize_app.pipeline.nodes import identify
from symbolize_app.pipeline.run import Logs, ProfileRecord, Run, Select
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.kinds import STALL
from symbolize_app.profile.table import Table
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.progress import Progress, waiting


class RunOptions(NamedTuple):
    """Says which profiles a command needs, and what it will do with them."""

    select: Select | None = None  # only these profiles are named
    table: Table | None = None  # runs that are to be compared share one
    for_outputs: bool = False  # keep what `outputs.py` needs to write each profile again
    reuse_outputs: bool = True  # take names from earlier outputs where the debug info is gone
    for_source: bool = False  # also read the checksums of the source files
    search_logs: bool = True
    own: re.Pattern[str] | None = None
    peers: re.Pattern[str] | None = None


def symbolize_dump(
    inputs: Inputs, symbolizer: Symbolizer, progress: Progress, options: RunOptions
) -> Run:
    """Returns the run. A bad profile or binary never stops it, but gets a record that says why."""

    def keeps_message(entry: Input) -> bool:
        return options.for_outputs or (options.reuse_outputs and bool(entry.earlier_output))

    table, select = options.table or Table(), options.select
    wanted = select or (lambda node, kind: True)
    loaded = Loaded(table)
    loaded.read(inputs, progress, Needs(wanted, for_output=keeps_message))
    results = name_locations(loaded, symbolizer)
    if options.reuse_outputs:
        outputs.take_missing_frames(loaded, results)
    if options.for_outputs:
        outputs.note_namings(loaded, results)

    hidden = HiddenFrames(table)
    with waiting(progress, "counting what was named"):
        status.judge_profiles(loaded, results, hidden)
        binaries = status.judge_binaries(loaded, results)
    logs = Logs()
    if options.search_logs and (to_search := _logs_to_search(inputs, loaded.records, select)):
        from symbolize_app.pipeline.logs import LogSearch

        search = LogSearch(to_search, progress)
        search.name(loaded, symbolizer, inputs, select)
        search.add_profiles(loaded, wanted)
        logs = search.result
    nodes = identify(inputs, loaded, logs, options.peers)
    if options.search_logs and not select and any(node.state.ending for node in nodes.values()):
        from symbolize_app.pipeline.logs import add_endings

        add_endings(logs, nodes.values(), table)
    return Run(
        inputs.title,
        table,
        hidden,
        loaded.records,
        binaries,
        loaded.problems,
        symbolizer.matcher.usage.unused(),
        options.own or _own_in_manifest(inputs),
        logs,
        source_md5s=symbolizer.source_md5s() if options.for_source else {},
        nodes=nodes,
        were_bare=[index for asked in loaded.asked.values() for index in asked],
        refused_builds=[build_id for result in results.values() for build_id in result.refused],
    )


def backtraces_of(
    inputs: Inputs, symbolizer: Symbolizer, progress: Progress, own: re.Pattern[str] | None
) -> Run:
    """Returns a run of the logs alone. It loads the profiles only to learn which binaries ran."""
    from symbolize_app.pipeline.logs import LogSearch

    # A file that starts with a goroutine is listed as a profile, but may hold a backtrace too.
    named = [entry for entry in inputs.entries if entry.named]
    search = LogSearch(_with_entries(inputs, named), progress)
    table = Table()
    loaded = Loaded(table)
    if search.needs_profiles:
        loaded.read(inputs, progress, Needs())
    search.name(loaded, symbolizer, inputs)
    own = own or _own_in_manifest(inputs)
    return Run(inputs.title, table, HiddenFrames(table), [], [], [], own=own, logs=search.result)


def _logs_to_search(
    inputs: Inputs, records: list[ProfileRecord], select: Select | None
) -> list[Log]:
    """Returns all logs or, with `select`, those that may supply a goroutine or stall profile."""
    others = [  # such as a stacks.txt that starts with a panic
        record.entry
        for record in records
        if record.entry and any(why.code is FormatProblem.NOT_A_PROFILE for why in record.problems)
    ]
    logs = _with_entries(inputs, others)
    if select is None:
        return logs
    usable = [record for record in records if record.is_usable]
    if any(record.kind != "goroutine" for record in usable):
        return []
    answered = {capture.node for record in usable for capture in record.captures}
    unanswered = (log for log in logs if log.node not in answered)
    return [log for log in unanswered if select(log.node, "goroutine") or select(log.node, STALL)]


def _with_entries(inputs: Inputs, entries: list[Input]) -> list[Log]:
    logs = {log.path: log for log in inputs.logs}
    for entry in entries:
        logs.setdefault(entry.path, Log(entry.member, entry.path, entry.node, entry.manifest))
    return list(logs.values())


def _own_in_manifest(inputs: Inputs) -> re.Pattern[str] | None:
    manifests = [entry.manifest for entry in inputs.entries] + [log.manifest for log in inputs.logs]
    written = next((manifest.own for manifest in manifests if manifest.own), None)
    return untrusted_pattern(written) if written else None
