"""What top, merge, diff and goroutines share: their options, and the cluster that these select."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile

from symbolize_app.analysis import filters, selection
from symbolize_app.analysis.hidden import without_hidden
from symbolize_app.analysis.load import load_cluster
from symbolize_app.analysis.model import Cluster, SampleType
from symbolize_app.analysis.sites import Sites
from symbolize_app.cli.options import add_source_options, open_run, progress_for
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.record import ProfileRecord, RunRecord, Status
from symbolize_app.report.cluster import node_error_lines
from symbolize_app.report.text import as_json, table
from symbolize_app.run import Run
from symbolize_app.util.errors import SymbolizeError, UsageError


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a profile, a folder or a dump zip (default: this dump, else the current folder)",
    )


def add_limit(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--limit", type=_count, metavar="N", help=what)


def add_question_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    group = parser.add_argument_group("choosing samples")
    group.add_argument(
        "--kind",
        choices=selection.KINDS,
        metavar="KIND",
        help=f"one of {', '.join(selection.KINDS)}",
    )
    group.add_argument(
        "--node", action="append", default=[], metavar="GLOB", help="only these nodes; repeatable"
    )
    group.add_argument(
        "--label",
        action="append",
        default=[],
        type=_label,
        metavar="KEY=VALUE",
        help="only samples with this label, or KEY~REGEX; repeatable",
    )
    group.add_argument(
        "--sample-type", metavar="TYPE", help="what to weigh by (a heap's default: inuse_space)"
    )
    group.add_argument(
        "--all-frames",
        action="store_true",
        help="show the allocator's and profiler's own frames; files that are written always do",
    )
    add_source_options(parser)


def open_selected(
    args: argparse.Namespace, paths: Sequence[str], node: str | None = None
) -> AbstractContextManager[Run]:
    """A run that spends nothing on what --kind, --node and `node` leave out."""
    side = [node] if node else []

    def keep(profile: ProfileRecord) -> bool:
        is_node = all(filters.node_matches(profile.node, each) for each in (args.node, side))
        return args.kind in (None, profile.kind) and (is_node or profile.node == ALL_NODES)

    return open_run(args, paths, keep)


def choose_kind(args: argparse.Namespace, *runs: Run) -> str:
    """--kind, else the first kind that all the runs can show. Says what else there is."""
    listed = [{each.kind for each in run.record.profiles if each.kind} for run in runs]
    if args.kind:
        for kinds in filter(None, listed):
            if args.kind not in kinds:
                there_is = filters.listing(kinds)
                raise UsageError(f"there is no {args.kind} profile; --kind can be {there_is}")
        return str(args.kind)
    present = [kind for kind in selection.KINDS if all(kind in kinds for kinds in listed)]
    if not present and all(listed):
        raise UsageError(f"cannot compare {' with '.join(map(filters.listing, listed))} profiles")
    readable = [kind for kind in present if all(kind in selection.kinds(run) for run in runs)]
    kind = (readable or present or selection.KINDS)[0]
    progress = progress_for(args)
    for better in takewhile(kind.__ne__, present):
        progress.warn(f"no {better} profile can be used; --kind {better} says why")
    if readable[1:]:
        progress.step(f"showing {kind}; --kind also takes {', '.join(readable[1:])}")
    return kind


def selected_nodes(
    args: argparse.Namespace, run: Run, kind: str, sites: Sites | None = None
) -> Cluster:
    """The cluster under --node."""
    return filters.only_nodes(load_cluster(run, kind, sites), args.node)


def require_nodes(cluster: Cluster, run: Run) -> Cluster:
    """Raises, with each node's reason, where none is left."""
    if cluster.nodes:
        return cluster
    failed = any(p.status is Status.FAILED for p in _concerned(run, cluster))
    lines = [f"no {cluster.kind} profile could be used", *node_error_lines(cluster.errors, None)]
    raise (SymbolizeError if failed else UsageError)("\n".join(lines))


def ask(args: argparse.Namespace, run: Run) -> tuple[Cluster, SampleType]:
    """The samples that the options select, with whole stacks. Every node has the sample type."""
    cluster = require_nodes(selected_nodes(args, run, choose_kind(args, run)), run)
    cluster = require_nodes(filters.only_labels([cluster], args.label)[0], run)
    sample_type = cluster.sample_type(args.sample_type)
    return cluster.having(sample_type), sample_type


def tell_choices(args: argparse.Namespace, cluster: Cluster, always: bool = False) -> None:
    """Which profile counts for each node: by default only where it is not the obvious one."""
    rows = [(node.name, node.source.path, node.source.why) for node in cluster.nodes]
    progress = progress_for(args)
    for line, (_, _, why) in zip(table([(f"node {row[0]}", *row[1:]) for row in rows]), rows):
        (progress.step if always or selection.is_notable(why) else progress.detail)(line)


def visible(args: argparse.Namespace, cluster: Cluster) -> Cluster:
    return cluster if args.all_frames else without_hidden(cluster)


def show(
    args: argparse.Namespace, text: Callable[[], list[str]], json: Callable[[], object]
) -> None:
    print(as_json(json()) if args.json else "\n".join(text()))


def exit_code(run: Run, cluster: Cluster) -> int:
    return RunRecord(_concerned(run, cluster)).exit_code


def _concerned(run: Run, cluster: Cluster) -> list[ProfileRecord]:
    """The profiles of other kinds and other nodes are no part of the answer."""
    nodes = {ALL_NODES, *cluster.names}
    return [p for p in run.record.profiles if p.kind in (cluster.kind, None) and p.node in nodes]


def _label(written: str) -> filters.LabelFilter:
    try:
        return filters.parse_label(written)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(written: str) -> int:
    if not written.isdecimal() or not int(written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a count of 1 or more")
    return int(written)
