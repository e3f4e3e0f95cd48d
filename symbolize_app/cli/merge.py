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

from symbolize_app.cli import questions
from symbolize_app.cli.options import progress_for, write_destination
from symbolize_app.report.exports import FORMATS, merged_file
from symbolize_app.report.json.cluster import cluster_json
from symbolize_app.report.text import printable
from symbolize_app.report.text.cluster import gap_sections, heading, terminal_width
from symbolize_app.util.progress import waiting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    questions.add_paths(parser)
    add = parser.add_argument
    add("-o", dest="output", type=Path, required=True, metavar="FILE", help="the file to write")
    add("--format", choices=FORMATS, help="default: by a .folded or .mzfg name, else pprof")
    questions.add_question_options(parser)


def run(args: argparse.Namespace) -> int:
    dump = questions.run_selected(args, args.paths)
    _, cluster, sample_type = questions.ask(args, dump, for_file=True)
    questions.tell_choices(args, dump, cluster, always=True)
    suffix = args.output.suffix.lower().lstrip(".")
    chosen = args.format or (suffix if suffix in FORMATS else "pprof")
    with waiting(progress_for(args), "merging the profiles"):
        write_destination(args.output, merged_file(cluster, sample_type, chosen))

    wrote = printable(f"Wrote {args.output} ({chosen})")
    written = {"output": str(args.output), "format": chosen}
    questions.show(
        args,
        lambda: [heading(cluster, sample_type), wrote, *gap_sections(cluster, terminal_width())],
        lambda: {**cluster_json(cluster, sample_type), **written},
    )
    return questions.exit_code(dump, cluster)
