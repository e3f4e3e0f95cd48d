"""From the options of top, merge, diff and goroutines to the cluster that they select."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from symbolize_app.analysis import filters, selection
from symbolize_app.analysis.breakdown import Frames
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.frame_filters import FrameFilters
from symbolize_app.analysis.gaps import concerns
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.cli.destination import check_destination
from symbolize_app.cli.options import open_run, progress_for
from symbolize_app.pipeline import run as runs
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.kinds import KINDS, family
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import SampleType, Table
from symbolize_app.report.json import as_json
from symbolize_app.report.text import table
from symbolize_app.report.text.cluster import problem_lines
from symbolize_app.report.wording import describe
from symbolize_app.util.errors import SymbolizeError, UsageError
from symbolize_app.util.problems import Status

_FRAME_OPTIONS = ("focus", "ignore", "hide", "show", "callers")


def run_selected(
    args: argparse.Namespace,
    paths: Sequence[str],
    node: str | None = None,
    shared_table: Table | None = None,
) -> Run:
    """A run that spends nothing on what --kind, --node and `node` leave out."""
    side = [node] if node else []

    def select(profile: ProfileRecord) -> bool:
        is_node = all(filters.node_matches(profile.node, each) for each in (args.node, side))
        is_kind = args.kind in (None, profile.kind, family(profile.kind or ""))
        return is_kind and (is_node or profile.node == ALL_NODES)

    output: Path | None = getattr(args, "output", None)
    if output:
        check_destination(output, paths)
    with open_run(args, paths, select=select, table=shared_table) as (inputs, run):
        if output:
            check_destination(output, inputs.input_files)
    return run


def choose_kind(args: argparse.Namespace, *compared: Run) -> str:
    """The first kind that --kind allows and all the runs can show. Says what else there is."""
    listed = [{each.kind for each in run.profiles if each.kind} for run in compared]
    allowed = [kind for kind in KINDS if args.kind in (None, kind, family(kind))]
    for kinds in filter(None, listed):
        if kinds.isdisjoint(allowed):
            there_is = filters.listing(kinds)
            raise UsageError(f"there is no {args.kind} profile; --kind can be {there_is}")
    present = [kind for kind in allowed if all(kind in kinds for kinds in listed)]
    if not present and all(listed):
        raise UsageError(f"cannot compare {' with '.join(map(filters.listing, listed))} profiles")
    readable = [kind for kind in present if all(kind in selection.kinds(run) for run in compared)]
    kind = (readable or present or allowed)[0]
    progress = progress_for(args)
    for better in takewhile(kind.__ne__, present):
        progress.warn(f"no {better} profile can be used; --kind {better} says why")
    if readable[1:]:
        progress.step(f"showing {kind}; --kind also takes {', '.join(readable[1:])}")
    return kind


def selected_nodes(
    args: argparse.Namespace, run: Run, kind: str, pick: selection.Pick | None = None
) -> Cluster:
    """The cluster under --node and --at."""
    pick = pick or (args.at.pick if args.at else None)
    return filters.only_nodes(selection.cluster_of(run, kind, pick), args.node)


def require_nodes(cluster: Cluster, run: Run) -> Cluster:
    """Raises, with each node's reason, where none is left."""
    if cluster.nodes:
        return cluster
    failed = any(each.status is Status.FAILED for each in _concerned(run, cluster))
    lines = [f"no {cluster.kind} profile could be used", *problem_lines(cluster.gaps, None)]
    raise (SymbolizeError if failed else UsageError)("\n".join(lines))


def ask(args: argparse.Namespace, run: Run) -> tuple[Cluster, SampleType]:
    """The samples that the options select, with whole stacks. Every node has the sample type."""
    cluster = require_nodes(selected_nodes(args, run, choose_kind(args, run)), run)
    cluster = require_nodes(filters.only_labels([cluster], args.label)[0], run)
    sample_type = cluster.sample_type(args.sample_type)
    return cluster.having(sample_type), sample_type


def with_frame_options(
    args: argparse.Namespace, run: Run, cluster: Cluster, *, for_file: bool = False
) -> Cluster:
    """A file that is written keeps the allocator's and the profiler's frames."""
    given = {name: each for name in _FRAME_OPTIONS if (each := getattr(args, name, None))}
    own_code = OwnCode(run.table, run.own) if args.own_code or args.own else None
    hidden = None if for_file or args.all_frames else run.hidden
    nodes = FrameFilters(**given, own_code=own_code).apply(run.table, cluster.nodes, hidden)
    written = [f"--{name} {each.pattern}" for name, each in given.items()]
    written += ["--own-code"] if own_code else []
    return replace(cluster, nodes=nodes, filters=(*cluster.filters, *written))


def comparison_of(args: argparse.Namespace, run: Run, whole: Cluster, of: SampleType) -> Comparison:
    """Compares the chosen samples. Options that only hide frames do not change the verdict."""
    nodes = FrameFilters(args.focus, args.ignore).apply(run.table, whole.nodes, None)
    return Comparison(
        run, whole.with_nodes(nodes), of, Frames(run.table, OwnCode(run.table, run.own))
    )


def require_samples(before: Sequence[Cluster], after: Sequence[Cluster]) -> None:
    """Raises where the frame options leave nothing, as a mistyped name does."""

    def has_samples(clusters: Sequence[Cluster]) -> bool:
        return any(len(node.stacks) for each in clusters for node in each.nodes)

    if has_samples(before) and not has_samples(after):
        raise UsageError(
            f"no {after[0].kind} sample is left with {' and '.join(after[0].filters)}; these are "
            "regular expressions, so escape ( [ * and +, and `top --sort cum` lists the names"
        )


def tell_choices(
    args: argparse.Namespace, run: Run, cluster: Cluster, always: bool = False
) -> None:
    """Which profile counts for each node: by default only where it is not the obvious one."""
    why = {each.node: describe(each) for each in cluster.choices}
    rows = [(f"node {each.node}", each.path, why.get(each.node, "")) for each in cluster.nodes]
    progress = progress_for(args)
    for line, row in zip(table(rows), rows):
        (progress.step if always or row[-1] else progress.detail)(line)
    if cluster.gaps or cluster.doubts:
        for problem in run.unused_files:
            progress.warn(problem)


def show(
    args: argparse.Namespace, text: Callable[[], list[str]], json: Callable[[], object]
) -> None:
    print(as_json(json()) if args.json else "\n".join(text()))


def exit_code(run: Run, cluster: Cluster) -> int:
    return runs.exit_code(_concerned(run, cluster))


def _concerned(run: Run, cluster: Cluster) -> list[ProfileRecord]:
    """The profiles of other kinds and other nodes are no part of the answer."""
    nodes = {ALL_NODES, *cluster.names}
    return [e for e in run.profiles if concerns(cluster.kind, e.kind) and e.node in nodes]
