"""What findings add to the warm run, and the main command on a long series of snapshots."""

from __future__ import annotations

import json
import statistics
import sys
from pathlib import Path

from benchmarks import dumps, measure
from benchmarks.bench import Bench
from benchmarks.findings import MEGABYTES, SECONDS, SHARE, TIMES
from benchmarks.inputs import Inputs
from benchmarks.tools import ROOT, fresh
from symbolize_app.util.units import format_size

SNAPSHOTS = 100


def measure_part(bench: Bench) -> None:
    inputs, pods = bench.inputs(bench.scale.programs[0]), bench.scale.pods
    warming = bench.symbolize(inputs, pods, "builtin", "--symbols", inputs.program.debug)
    right, title = warming.agreement.right, f"Findings in the warm run, {inputs.program.name}"
    table = bench.findings.table(title, "Dump", "Time", "Of it, findings", "Peak memory")

    def timed(label: str, dump: Path, repeats: int) -> tuple[measure.Cost, float, str]:
        costs, seconds, printed = zip(*(_run(bench, inputs, dump) for _ in range(repeats)))
        cost, own = measure.median(costs), statistics.median(seconds)
        table.add(label, *map(SECONDS.format, (cost.seconds, own)), format_size(cost.peak_bytes))
        return cost, own, printed[0]

    cost, small, _ = timed(f"{pods} pods", inputs.dump(pods), bench.scale.repeats)
    added = small / (cost.seconds - small)
    bench.findings.at_most("Findings add to the warm run", 0.15, added, SHARE, right)
    _, large, _ = timed(f"{10 * pods} pods", inputs.dump(10 * pods), 1)
    measured = f"Findings, {10 * pods} pods against {pods}: time"
    bench.findings.at_most(measured, 12, large / small, TIMES, right)

    label = f"{SNAPSHOTS} snapshots on each of {pods} nodes"
    series = dumps.write_snapshot_dump(
        bench.scratch / "snapshots", inputs.program, inputs.addresses, pods, SNAPSHOTS
    )
    cost, _, printed = timed(label, series, 1)
    found = [(each["type"], each["nodes"]) for each in json.loads(printed)["findings"]]
    is_found = found == [("growth", [dumps.GROWING_NODE])]
    bench.findings.at_most(
        f"{label}: peak memory", 1000, cost.peak_bytes / 1e6, MEGABYTES, is_found
    )
    (page,) = bench.out.rglob("symbolize-report.html")
    size = page.stat().st_size / 1e6
    bench.findings.at_most(f"{label}: the report's size", 15, size, MEGABYTES, is_found)
    fresh(bench.out)  # over a gigabyte


def _run(bench: Bench, inputs: Inputs, dump: Path) -> tuple[measure.Cost, float, str]:
    """From the checkout, since the zipapp has no way to time one step."""
    seconds = bench.scratch / "findings-seconds"
    command: list[str | Path] = [sys.executable, "-m", "benchmarks.timed_findings", seconds, dump]
    command += ["--engine", "builtin", "--symbols", inputs.program.debug, "--json"]
    command += ["--cache", bench.scratch / "cache", "--out", fresh(bench.out)]
    cost, printed = measure.run(command, {**bench.env, "PYTHONPATH": str(ROOT)})
    return cost, float(seconds.read_text()), printed
