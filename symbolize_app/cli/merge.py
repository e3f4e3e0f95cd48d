"""One profile for the whole cluster, each sample labelled with its node.

Each node counts once: its current profile, else its newest snapshot. Without --kind it merges the
heap, else the CPU, else the goroutines.

examples:
  symbolize merge dump.zip -o heap.pprof.gz
  symbolize merge dump.zip --kind cpu --label job=7 -o cpu.folded
"""

from __future__ import annotations

import argparse
from pathlib import Path

from symbolize_app.analysis.merge import annotated_with_nodes, merged_profile
from symbolize_app.analysis.model import Cluster, SampleType
from symbolize_app.cli import questions
from symbolize_app.cli.destination import check_destination, write_destination
from symbolize_app.profile import model
from symbolize_app.profile.formats import folded, mzfg
from symbolize_app.report import cluster as view
from symbolize_app.report.text import printable

_FORMATS = ("pprof", "folded", "mzfg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    parser.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="FILE", help="the file to write"
    )
    parser.add_argument(
        "--format", choices=_FORMATS, help="default: by a .folded or .mzfg name, else pprof"
    )
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    check_destination(args.output, args.paths)
    with questions.open_selected(args, args.paths) as dump:
        cluster, sample_type = questions.ask(args, dump)
    questions.tell_choices(args, cluster, always=True)
    suffix = args.output.suffix.lower().lstrip(".")
    chosen = args.format or (suffix if suffix in _FORMATS else "pprof")
    write_destination(args.output, _encode(cluster, sample_type, chosen), dump)
    coverage = view.coverage_json(cluster, sample_type)
    questions.show(
        args,
        text=lambda: [
            view.heading(cluster, sample_type, coverage["total"]),
            printable(f"Wrote {args.output} ({chosen})"),
            *view.missing(cluster, view.terminal_width()),
        ],
        json=lambda: {
            **view.envelope(cluster, sample_type),
            "output": str(args.output),
            "format": chosen,
            **coverage,
        },
    )
    return questions.exit_code(dump, cluster)


def _encode(cluster: Cluster, sample_type: SampleType, chosen: str) -> bytes:
    if chosen == "mzfg":
        cluster = annotated_with_nodes(cluster)
    profile = merged_profile(cluster, sample_type)
    if chosen == "pprof":
        return model.to_gzip(profile)
    write = mzfg.write if chosen == "mzfg" else folded.write
    return write(profile, model.default_column(profile))
