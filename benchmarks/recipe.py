"""What people do without symbolize: download both files, then run pprof on each profile."""

from __future__ import annotations

import os
from functools import cache

from benchmarks import answers, measure
from benchmarks.bench import Bench, Outcome
from benchmarks.programs import Program
from benchmarks.server import Server, serving
from benchmarks.tools import fresh, say, tool
from symbolize_app.binary.elf import open_elf


def follow(bench: Bench, name: str) -> Outcome:
    return _follow(bench, name)[0]


def pprof_seconds(bench: Bench, name: str) -> float:
    """The recipe's time without its downloads."""
    return _follow(bench, name)[1]


@cache
def _follow(bench: Bench, name: str) -> tuple[Outcome, float]:
    """Once per program and run, because it takes minutes."""
    say(f"following the recipe on {name}")
    inputs = bench.inputs(name)
    with serving(inputs.program) as server:
        costs = download(bench, inputs.program, server)
    downloads = len(costs)
    env = {**bench.env, "PPROF_BINARY_PATH": str(bench.scratch / "binaries")}
    named = fresh(bench.scratch / "recipe")
    for profile in sorted(inputs.dump(bench.scale.pods).glob("profiles/*")):
        options = ["-proto", "-symbolize=local", f"-output={named / profile.name}"]
        costs.append(measure.run([tool("pprof"), *options, profile], env)[0])
    # The profiles are equal work, so the fastest of pprof's runs stands for each of them.
    in_pprof = bench.scale.pods * measure.fastest(costs[downloads:]).seconds
    seconds = in_pprof + sum(cost.seconds for cost in costs[:downloads])
    found = map(answers.from_profile, named.iterdir())
    agreement = answers.compare_loosely(inputs.expected, found)
    return Outcome(measure.fastest(costs)._replace(seconds=seconds), agreement), in_pprof


def download(bench: Bench, program: Program, server: Server) -> list[measure.Cost]:
    folder = fresh(bench.scratch / "binaries" / program.build_id)
    files = {"executable": program.name, "debuginfo": _debug_link(program)}
    curl = [tool("curl"), "--fail", "--silent", "--show-error", "--output"]
    url = f"{server.url}/buildid/{program.build_id}"
    return [
        measure.run([*curl, folder / name, f"{url}/{artifact}"], bench.env)[0]
        for artifact, name in files.items()
    ]


def _debug_link(program: Program) -> str:
    """Under any other name the debug file is ignored, and pprof gives wrong names."""
    with open_elf(program.executable) as elf:
        link = elf.section(".gnu_debuglink")
        if link is None:
            return f"{program.name}.debug"
        return os.fsdecode(elf.read(link.file_offset, link.size).partition(b"\0")[0])
