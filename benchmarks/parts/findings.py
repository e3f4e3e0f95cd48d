"""What findings add to the warm run, and the main command on a long series of snapshots."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import dumps, measure
from benchmarks.bench import Bench
from benchmarks.findings import MEGABYTES, SECONDS, SHARE
from benchmarks.inputs import Inputs
from benchmarks.tools import ROOT, fresh
from symbolize_app.util.units import format_size

SNAPSHOTS = 100


def measure_part(bench: Bench) -> None:
    inputs, pods = bench.inputs(bench.scale.programs[0]), bench.scale.pods
    warming = bench.symbolize(inputs, pods, "builtin", "--symbols", inputs.program.debug)
    table = bench.findings.table(f"Findings, {inputs.program.name}", "Run", "Time", "Peak memory")

    def add(label: str, cost: measure.Cost) -> None:
        table.add(label, SECONDS.format(cost.seconds), format_size(cost.peak_bytes))

    # Both from the checkout, since the zipapp has no way to leave findings out.
    programs = ("symbolize_app", "benchmarks.without_findings")
    turns = [
        [_run(bench, inputs, inputs.dump(pods), [sys.executable, "-m", e])[0] for e in programs]
        for _ in range(2 * bench.scale.repeats + 1)
    ]
    default, without = map(measure.fastest, zip(*turns))
    add(f"{pods} pods, warm", default)
    add("the same without findings", without)
    added = default.seconds / without.seconds - 1
    right = warming.agreement.right
    bench.findings.at_most("Findings add to the warm run", 0.15, added, SHARE, right)

    label = f"{SNAPSHOTS} snapshots on each of {pods} nodes"
    series = dumps.write_snapshot_dump(
        bench.scratch / "snapshots", inputs.program, inputs.addresses, pods, SNAPSHOTS
    )
    cost, printed = _run(bench, inputs, series, bench.app)
    add(label, cost)
    found = [(each["type"], each["nodes"]) for each in json.loads(printed)["findings"]]
    is_found = found == [("growth", [dumps.GROWING_NODE])]
    bench.findings.at_most(
        f"{label}: peak memory", 1000, cost.peak_bytes / 1e6, MEGABYTES, is_found
    )
    (page,) = bench.out.rglob("symbolize-report.html")
    size = page.stat().st_size / 1e6
    bench.findings.at_most(f"{label}: the report's size", 15, size, MEGABYTES, is_found)
    fresh(bench.out)  # over a gigabyte


def _run(
    bench: Bench, inputs: Inputs, dump: Path, program: Sequence[str | Path]
) -> tuple[measure.Cost, str]:
    command = [*program, dump, "--engine", "builtin", "--symbols", inputs.program.debug, "--json"]
    command += ["--cache", bench.scratch / "cache", "--out", fresh(bench.out)]
    path = {} if program is bench.app else {"PYTHONPATH": str(ROOT)}
    return measure.run(command, {**bench.env, **path})
