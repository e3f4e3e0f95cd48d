"""What grew and what shrank from BASE to NEW. Functions match by name, so releases compare.

BASE and NEW are each a profile, a dump or a node. A node is its folder, DUMP/NAME, or just its
NAME in this dump.

examples:
  symbolize diff monday.zip tuesday.zip -o diff.html
  symbolize diff debug.zip/1 debug.zip/3 --kind cpu -o diff.pprof.gz
"""

from __future__ import annotations

import argparse
import glob
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symbolize_app.analysis import filters
from symbolize_app.analysis.diff import Diff, diff_profile
from symbolize_app.analysis.model import Cluster, SampleType
from symbolize_app.analysis.sites import Sites
from symbolize_app.analysis.top import top
from symbolize_app.cli import questions
from symbolize_app.cli.destination import check_destination, write_destination
from symbolize_app.cli.options import progress_for
from symbolize_app.dump.paths import is_named_like_profile
from symbolize_app.profile.model import to_gzip
from symbolize_app.record import BinaryRecord
from symbolize_app.report.cluster import terminal_width
from symbolize_app.report.diff import ROWS, diff_json, diff_text
from symbolize_app.run import Run
from symbolize_app.util.errors import UsageError


class _Side(NamedTuple):
    written: str
    paths: list[str]  # none for the default dump
    node: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="a profile, a dump or a node")
    parser.add_argument("new", metavar="NEW", help="the same, to compare with BASE")
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="FILE",
        help="also write a flame graph (FILE.html), or a profile that pprof shows as a diff",
    )
    questions.add_limit(parser, f"functions to list each way (default: {ROWS}; all with --json)")
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    before, after = _locate(args.base), _locate(args.new)
    if args.output:
        check_destination(args.output, [*before.paths, *after.paths])
    with (
        questions.open_selected(args, before.paths, before.node) as base_run,
        questions.open_selected(args, after.paths, after.node) as new_run,
    ):
        kind, sites = questions.choose_kind(args, base_run, new_run), Sites()
        base = _load(args, before, base_run, kind, sites)
        new = _load(args, after, new_run, kind, sites)
    base, new = filters.only_labels([base, new], args.label)
    base, new = questions.require_nodes(base, base_run), questions.require_nodes(new, new_run)
    sample_type = _shared_type(base, new, args.sample_type)
    base, new = base.having(sample_type), new.having(sample_type)
    for cluster in (base, new):
        questions.tell_choices(args, cluster)
    if args.output:
        binaries = base_run.record.binaries
        binaries = binaries + [each for each in new_run.record.binaries if each not in binaries]
        data = _encode(args, base, new, sample_type, binaries)
        write_destination(args.output, data, base_run, new_run)
        progress_for(args).step(f"wrote {args.output}")
    diff = Diff(*(top(questions.visible(args, each), sample_type) for each in (base, new)))
    questions.show(
        args,
        text=lambda: diff_text(diff, (args.base, args.new), args.limit or ROWS, terminal_width()),
        json=lambda: diff_json(diff, args.limit),
    )
    return max(questions.exit_code(base_run, base), questions.exit_code(new_run, new))


def _locate(written: str) -> _Side:
    path = Path(written)
    if path.exists():
        return _Side(written, [written])
    if path.suffix == ".zip" or is_named_like_profile(written):
        raise UsageError(f"{written}: no such file")
    if written == path.name:
        return _Side(written, [], path.name)
    holder = next((folder for folder in path.parents if folder.exists()), path.parent)
    # A folder is searched only on a sign of the node, since a mistyped path may lie anywhere.
    name = glob.escape(path.name)
    signs = (f"{name}.*", f"profiles/{name}.*", f"nodes/{name}", f"*/nodes/{name}")
    if holder.is_file() or (holder == path.parent and any(any(holder.glob(s)) for s in signs)):
        return _Side(written, [str(holder)], path.name)
    raise UsageError(f"{written} is not a file, a folder or a node of a dump")


def _load(args: argparse.Namespace, side: _Side, dump: Run, kind: str, sites: Sites) -> Cluster:
    cluster = questions.selected_nodes(args, dump, kind, sites)
    if side.node:
        cluster = filters.only_nodes(cluster, [side.node])
    return questions.require_nodes(cluster, dump)


def _shared_type(base: Cluster, new: Cluster, name: str | None) -> SampleType:
    shared = set(base.sample_types) & set(new.sample_types)
    nodes = [
        replace(node, weights={each: node.weights[each] for each in node.weights if each in shared})
        for node in (*base.nodes, *new.nodes)
    ]
    if not any(name in (None, each.name) for each in shared):
        was, now = (", ".join(map("/".join, each.sample_types)) for each in (base, new))
        what = f"the sample type {name}" if name else "a sample type"
        raise UsageError(f"BASE and NEW do not share {what}: BASE has {was}; NEW has {now}")
    return replace(new, nodes=nodes).sample_type(name)


def _encode(
    args: argparse.Namespace,
    base: Cluster,
    new: Cluster,
    sample_type: SampleType,
    binaries: list[BinaryRecord],
) -> bytes:
    if args.output.suffix.lower() not in (".html", ".htm"):
        return to_gzip(diff_profile(base, new, sample_type))
    from symbolize_app.report.html import render_diff

    titles = _title(args.base), _title(args.new)
    if titles[0] == titles[1]:
        titles = _title(args.base, parts=2), _title(args.new, parts=2)
    base, new = questions.visible(args, base), questions.visible(args, new)
    return render_diff(base, new, titles=titles, sample_type=sample_type, binaries=binaries)


def _title(written: str, parts: int = 1) -> str:
    """The end of the path: the page may be shared, and this machine's folders are not its news."""
    path = Path(written).resolve()
    inner = path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path
    return "/".join(inner.parts[-parts:]) or "home"
