"""The zipapp's start, against that of a shiv zipapp with nothing in it."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

from benchmarks import measure
from benchmarks.bench import Bench
from benchmarks.findings import TIMES
from benchmarks.tools import fresh, output
from symbolize_app import __version__
from symbolize_app.util.units import format_size

STARTS = 21


def measure_part(bench: Bench) -> None:
    source, empty = fresh(bench.scratch / "empty"), bench.scratch / "empty.pyz"
    (source / "empty.py").write_text("def main():\n    pass\n")
    output(sys.executable, "-m", "shiv", "--site-packages", source, "-e", "empty:main", "-o", empty)
    commands: list[list[str | Path]] = [[*bench.app, "--version"], [bench.python, empty]]
    turns = [[measure.run(each, bench.env) for each in commands] for _ in range(1 + STARTS)]
    ours, theirs = (statistics.median(cost.seconds for cost, _ in runs[1:]) for runs in zip(*turns))
    table = bench.findings.table("Starting, after the first time", "Zipapp", "Size", "Time")
    for label, path, seconds in (
        ("`symbolize.pyz --version`", bench.zipapp, ours),
        ("an empty one, made by shiv", empty, theirs),
    ):
        table.add(label, format_size(path.stat().st_size), f"{seconds * 1000:.0f} ms")
    right = all(__version__ in printed for (_, printed), _ in turns)
    bench.findings.at_most("`--version` against an empty zipapp", 2, ours / theirs, TIMES, right)
