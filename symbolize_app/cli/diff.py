"""What grew and what shrank from BASE to NEW. Functions match by name, so releases compare.

BASE and NEW are each a profile, a dump or a node. A node is its folder, DUMP/NAME, or just its
NAME in this dump. Add @TIME, as for --at, to take a snapshot.

examples:
  symbolize diff monday.zip tuesday.zip -o diff.html
  symbolize diff debug.zip@first debug.zip@last --by line
  symbolize diff debug.zip/1 debug.zip/3 --kind cpu -o diff.pprof.gz
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from symbolize_app.analysis import filters
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diff import Diff, as_rates, in_common
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.top import top
from symbolize_app.cli import question_options, questions
from symbolize_app.cli.destination import write_destination
from symbolize_app.cli.diff_sides import DiffSide, locate
from symbolize_app.cli.options import progress_for
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.nodes import ALL_NODES
from symbolize_app.profile.table import SampleType, Table
from symbolize_app.report.exports import diff_profile
from symbolize_app.report.json.cluster import diff_json
from symbolize_app.report.text.cluster import terminal_width
from symbolize_app.report.text.diff import ROWS, diff_text
from symbolize_app.util.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", metavar="BASE", help="a profile, a dump or a node")
    add("new", metavar="NEW", help="the same, to compare with BASE")
    written = "also write a flame graph (FILE.html), or a profile that pprof shows as a diff"
    add("-o", dest="output", type=Path, metavar="FILE", help=written)
    question_options.add_limit(parser, f"rows to list each way (default: {ROWS}; all with --json)")
    question_options.add_ranking(parser)
    question_options.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    sides, table = (locate(args.base), locate(args.new)), Table()
    runs = [questions.run_selected(args, sides[0].paths, sides[0].node, table)]
    is_one_run = (sides[0].paths, sides[0].node) == (sides[1].paths, sides[1].node)
    runs += (
        runs if is_one_run else [questions.run_selected(args, sides[1].paths, sides[1].node, table)]
    )
    files = [side.file_in(dump) for side, dump in zip(sides, runs)]
    args.kind = args.kind or next((each.kind for each in files if each), None)
    kind = questions.choose_kind(args, *runs)

    loaded = filters.only_labels(
        [_load(args, *each, kind) for each in zip(sides, runs)], args.label
    )
    base, new = map(questions.require_nodes, loaded, runs)
    sample_type = _shared_type(base, new, args.sample_type)
    taken = in_common(base.having(sample_type), new.having(sample_type))
    *whole, scaled_to = as_rates(*taken)
    shown = [questions.with_frame_options(args, dump, each) for dump, each in zip(runs, whole)]
    questions.require_samples(whole, shown)
    for dump, cluster in zip(runs, shown):
        questions.tell_choices(args, dump, cluster)
    if args.output:
        _write(args, runs, whole, shown, sample_type, scaled_to)

    before, after = (top(each, sample_type, args.by) for each in shown)
    diff = Diff(before, after, taken, scaled_to)
    breakdown = diff.breakdown(OwnCode(table, runs[1].own))
    titles, width = (args.base, args.new), terminal_width()
    questions.show(
        args,
        text=lambda: diff_text(diff, breakdown, titles, args.limit or ROWS, args.sort, width),
        json=lambda: diff_json(diff, breakdown, args.limit, args.sort),
    )
    return max(map(questions.exit_code, runs, shown))


def _load(args: argparse.Namespace, side: DiffSide, dump: Run, kind: str) -> Cluster:
    cluster = questions.selected_nodes(args, dump, kind, side.pick(dump))
    file = side.file_in(dump)
    if node := (file.node if file and file.node != ALL_NODES else side.node):
        cluster = filters.only_nodes(cluster, [node])
    return questions.require_nodes(cluster, dump)


def _shared_type(base: Cluster, new: Cluster, name: str | None) -> SampleType:
    shared = set(base.sample_types) & set(new.sample_types)
    nodes = [
        replace(node, values={each: node.values[each] for each in node.values if each in shared})
        for node in (*base.nodes, *new.nodes)
    ]
    if not any(name in (None, each.name) for each in shared):
        was, now = (", ".join(map("/".join, each.sample_types)) for each in (base, new))
        what = f"the sample type {name}" if name else "a sample type"
        raise UsageError(f"BASE and NEW do not share {what}: BASE has {was}; NEW has {now}")
    return new.with_nodes(nodes).sample_type(name)


def _write(
    args: argparse.Namespace,
    runs: list[Run],
    whole: list[Cluster],
    shown: list[Cluster],
    sample_type: SampleType,
    scaled_to_nanos: int,
) -> None:
    if args.output.suffix.lower() in (".html", ".htm"):
        from symbolize_app.report.html import render_diff

        titles = _title(args.base), _title(args.new)
        if titles[0] == titles[1]:
            titles = _title(args.base, parts=2), _title(args.new, parts=2)
        data = render_diff(
            *shown,
            titles=titles,
            sample_type=sample_type,
            runs=runs,
            scaled_to_nanos=scaled_to_nanos,
        )
        what = "a flame graph in HTML"
    else:
        base, new = (
            questions.with_frame_options(args, *e, for_file=True) for e in zip(runs, whole)
        )
        data = diff_profile(base, new, sample_type).gzipped()
        what = "a gzipped pprof profile; for a flame graph, name it FILE.html"
    write_destination(args.output, data)
    progress_for(args).step(f"wrote {args.output}, {what}")


def _title(written: str, parts: int = 1) -> str:
    """The end of the path: the page may be shared, so it leaves out this machine's folders."""
    path = Path(written).resolve()
    inner = path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path
    return "/".join(inner.parts[-parts:]) or "home"
