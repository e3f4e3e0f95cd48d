"""Turns a dump into a `Run`: it loads the profiles, names their addresses and searches the logs.

Binaries are symbolized, not profiles: loading debug info is nearly all the cost, and the nodes of
a cluster run the same build.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from symbolize_app.dump.discover import Entry, Inputs, Log
from symbolize_app.pipeline import stamps, status
from symbolize_app.pipeline.load import Loaded, Loader
from symbolize_app.pipeline.naming import name_locations
from symbolize_app.pipeline.nodes import identify
from symbolize_app.pipeline.run import Logs, ProfileRecord, Run
from symbolize_app.profile.formats.problems import FormatProblem
from symbolize_app.profile.hidden import HiddenFrames
from symbolize_app.profile.kinds import STALL
from symbolize_app.profile.table import Table
from symbolize_app.symbolizer.symbolizer import Symbolizer
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Status
from symbolize_app.util.progress import Progress, waiting

_LOG_KINDS = ("goroutine", STALL)


def symbolize_dump(
    inputs: Inputs,
    symbolizer: Symbolizer,
    progress: Progress,
    *,
    table: Table | None = None,
    select: Callable[[ProfileRecord], bool] | None = None,
    for_outputs: bool = False,
    reuse_outputs: bool = False,
    own: re.Pattern[str] | None = None,
    peers: re.Pattern[str] | None = None,
    for_source: bool = False,
    search_logs: bool = False,
) -> Run:
    """One bad profile or binary never stops the rest: the run says what became of each.

    Runs that are to be compared share a `table`. Only the profiles that `select` takes are named.
    `for_outputs` keeps what `outputs.py` needs. With `reuse_outputs`, an earlier run's outputs
    stand in for debug info that is gone. `for_source` also reads the checksums of source files.
    """
    table = table or Table()
    loaded = Loader(table, for_outputs, reuse_outputs).load(inputs, select, progress)
    results = name_locations(loaded, symbolizer)
    if reuse_outputs:
        stamps.take_missing_frames(loaded, results)
    if for_outputs:
        stamps.note_namings(loaded, results)

    hidden = HiddenFrames(table)
    with waiting(progress, "counting what was named"):
        status.judge_profiles(loaded, results, hidden)
        binaries = status.judge_binaries(loaded, results)
    logs = Logs()
    if search_logs and (wanted := _logs_to_search(inputs, loaded.records, select)):
        from symbolize_app.pipeline.crashes import LogSearch

        search = LogSearch(wanted, progress)
        search.name(loaded, symbolizer, inputs, select)
        search.add_profiles(loaded, select)
        logs = search.result
    nodes = identify(inputs, loaded, logs, peers)
    if search_logs and not select and any(node.state.ending for node in nodes.values()):
        from symbolize_app.pipeline.crashes import add_endings

        add_endings(logs, nodes.values(), table)
    return Run(
        inputs.title,
        table,
        hidden,
        loaded.records,
        binaries,
        loaded.problems,
        symbolizer.unused_files(),
        own or _own_in_manifest(inputs),
        logs,
        source_md5s=symbolizer.source_md5s() if for_source else {},
        nodes=nodes,
        were_bare=[index for asked in loaded.asked.values() for index in asked],
    )


def backtraces_of(
    inputs: Inputs, symbolizer: Symbolizer, progress: Progress, own: re.Pattern[str] | None
) -> Run:
    """Names only the logs. The profiles are loaded if needed to tell which binaries ran."""
    from symbolize_app.pipeline.crashes import LogSearch

    # A file that starts with a goroutine is taken for a profile, and is a backtrace all the same.
    search = LogSearch(_with_entries(inputs, [e for e in inputs.entries if e.named]), progress)
    table = Table()
    loaded = Loaded(table, 0, 0)
    if search.needs_profiles:
        loaded = Loader(table).load(inputs, None, progress)
    search.name(loaded, symbolizer, inputs)
    logs = search.result
    own = own or _own_in_manifest(inputs)
    return Run(inputs.title, table, HiddenFrames(table), [], [], [], own=own, logs=logs)


def _logs_to_search(
    inputs: Inputs, records: list[ProfileRecord], select: Callable[[ProfileRecord], bool] | None
) -> list[Log]:
    """Returns all logs, or for a question those of the nodes that have no profile to answer it."""
    others = [  # such as a stacks.txt that starts with a panic
        each.entry
        for each in records
        if each.entry and any(e.code is FormatProblem.NOT_A_PROFILE for e in each.problems)
    ]
    logs = _with_entries(inputs, others)
    if select is None:
        return logs
    usable = [each for each in records if each.is_usable]
    if any(each.kind != "goroutine" for each in usable):
        return []
    answered = {capture.node for each in usable for capture in each.captures}
    return [
        log
        for log in logs
        if log.node not in answered
        if any(select(ProfileRecord(log.path, log.node, kind, Status.OK)) for kind in _LOG_KINDS)
    ]


def _with_entries(inputs: Inputs, entries: list[Entry]) -> list[Log]:
    logs = {each.path: each for each in inputs.logs}
    for each in entries:
        logs.setdefault(each.path, Log(each.member, each.path, each.node, each.manifest))
    return list(logs.values())


def _own_in_manifest(inputs: Inputs) -> re.Pattern[str] | None:
    manifests = [e.manifest for e in inputs.entries] + [e.manifest for e in inputs.logs]
    written = next((each.own for each in manifests if each.own), None)
    return untrusted_pattern(written) if written else None
