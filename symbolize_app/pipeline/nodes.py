"""Lists a run's processes and gives each its role, once the profiles and logs have been read."""

from __future__ import annotations

import re
from dataclasses import replace

from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.layouts import roles
from symbolize_app.dump.layouts.names import without_instance
from symbolize_app.dump.layouts.signs import signs_of
from symbolize_app.dump.members import Member
from symbolize_app.dump.node import Node
from symbolize_app.dump.problems import DumpProblem
from symbolize_app.dump.state import with_states
from symbolize_app.pipeline.leftovers import folders_of_leftovers
from symbolize_app.pipeline.load import Loaded
from symbolize_app.pipeline.run import Logs
from symbolize_app.profile.kinds import kind_by_name
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.util.ordering import in_order
from symbolize_app.util.patterns import untrusted_pattern
from symbolize_app.util.problems import Problem


def identify(
    inputs: Inputs, loaded: Loaded, logs: Logs, peers: re.Pattern[str] | None
) -> dict[str, Node]:
    """Also puts each node's role on its captures, and notes the nodes that have no profile."""
    records = [record for record in loaded.records if not record.is_from_log]
    programs = {record.node: "" for record in records if record.node != ALL_NODES}
    for capture in (capture for record in records for capture in record.captures):
        programs[capture.node] = programs.get(capture.node) or loaded.table.program_of(capture)
    profiled = set(map(without_instance, programs))
    programs = {problem.node: "" for problem in loaded.problems if problem.node} | programs

    # A log with no telling name, beside profiles, may be the dump tool's own.
    # One whose lines name their pods is theirs.
    with_traces = {backtrace.path for backtrace in logs.backtraces}
    logged = {
        log.node
        for log in inputs.logs
        if log.is_of_process or not (profiled or log.path in with_traces)
    }
    logged.update(backtrace.node for backtrace in logs.backtraces)
    logged.update(record.node for record in loaded.records if record.is_from_log)
    logged -= programs.keys()
    bystanders = logged - {backtrace.node for backtrace in logs.backtraces}

    manifests = {id(entry.manifest): entry.manifest for entry in inputs.entries}.values()
    listed = {node.name: node for manifest in manifests for node in manifest.nodes}
    known = {
        name: Node(name, program=programs.get(name, "")) for name in (*programs, *in_order(logged))
    }
    for name in listed if inputs.is_whole else listed.keys() & known.keys():
        known[name] = Node(name, program=programs.get(name, ""), state=listed[name].state)
    owners = {log.path: log.node for log in inputs.logs} | {r.path: r.node for r in records}
    left = folders_of_leftovers(records)
    files = {p: file for p, file in inputs.state_files.items() if p.rpartition("/")[0] not in left}
    nodes, unread = with_states(known, files, owners, bystanders)
    loaded.problems += unread
    for name in in_order(nodes.keys() - programs.keys() - listed.keys()):
        if without_instance(name) in profiled:
            code = DumpProblem.ONLY_LOGS if name in logged else DumpProblem.ONLY_STATE
            loaded.problems.append(Problem(code, name))

    role_of = {name: node.role for name, node in listed.items()}
    if peers or nodes.keys() - role_of.keys():
        stored = next((manifest.peers for manifest in manifests if manifest.peers), None)
        programs = {name: node.program for name, node in nodes.items()}
        role_of = _roles(inputs, programs, peers or (untrusted_pattern(stored) if stored else None))
    for record in records:
        record.captures = [replace(part, peers=role_of[part.node]) for part in record.captures]
    return {name: replace(nodes[name], role=role_of[name]) for name in in_order(nodes)}


def _roles(
    inputs: Inputs, programs: dict[str, str], peers: re.Pattern[str] | None
) -> dict[str, str]:
    # The roles do not depend on what a question selected, so these files are read apart.
    goroutines: dict[str, Member] = {}
    for entry in sorted(inputs.entries, key=lambda entry: entry.member.size):
        if kind_by_name(entry.path) == "goroutine":
            goroutines.setdefault(entry.node, entry.member)

    def entry_points(node: str) -> frozenset[str]:
        signs = signs_of(goroutines[node]) if node in goroutines else None
        return signs.entry_points if signs and signs.kind == "goroutine" else frozenset()

    folders = {entry.node: entry.placement.role_folder for entry in inputs.entries}
    return roles.assign(programs, folders, entry_points, peers)
