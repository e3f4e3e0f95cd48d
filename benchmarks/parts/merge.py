"""Merging a symbolized dump's profiles, against pprof on the same files."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from benchmarks import answers, measure
from benchmarks.bench import Bench
from benchmarks.findings import SECONDS, TIMES
from benchmarks.tools import tool
from symbolize_app.profile.model import text
from symbolize_app.util.units import format_size


def measure_part(bench: Bench) -> None:
    inputs, pods = bench.inputs(bench.scale.programs[0]), bench.scale.pods
    bench.symbolize(inputs, pods, "builtin", "--symbols", inputs.program.debug)
    ours, theirs = bench.scratch / "ours.pprof.gz", bench.scratch / "theirs.pprof.gz"
    commands: list[list[str | Path]] = [
        [*bench.app, "merge", "--offline", "--cache", bench.scratch / "cache", "-o", ours],
        [tool("pprof"), "-proto", "-symbolize=none", f"-output={theirs}"],
    ]
    turns = [
        [measure.run([*command, *bench.outputs()], bench.env)[0] for command in commands]
        for _ in range(bench.scale.repeats)
    ]
    costs = list(map(measure.fastest, zip(*turns)))
    title = f"Merging {pods} symbolized pods of {inputs.program.name}"
    table = bench.findings.table(title, "Tool", "Time", "Peak memory")
    for label, cost in zip(("`symbolize merge`", "`pprof -proto`"), costs):
        table.add(label, SECONDS.format(cost.seconds), format_size(cost.peak_bytes))
    ratio = costs[0].seconds / costs[1].seconds
    right = _weight_by_stack(ours) == _weight_by_stack(theirs)
    bench.findings.at_most("`merge` against `pprof -proto`: time", 1, ratio, TIMES, right)


def _weight_by_stack(path: Path) -> Counter[tuple[str, ...]]:
    profile = answers.load(path)
    names = {each.id: text(profile, each.name) for each in profile.function}
    places = {
        each.id: ";".join(names[line.function_id] for line in each.line)
        for each in profile.location
    }
    weights = Counter[tuple[str, ...]]()
    for sample in profile.sample:
        weights[tuple(map(places.__getitem__, sample.location_id))] += sample.value[0]
    return weights
