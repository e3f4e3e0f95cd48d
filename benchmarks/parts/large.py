"""The largest dumps that customers send: many goroutines, and one profile of many samples."""

from __future__ import annotations

import gzip
import json
import random
from collections.abc import Sequence
from pathlib import Path

from benchmarks import dumps, measure
from benchmarks.bench import Bench
from benchmarks.findings import SECONDS, TIMES, Table
from benchmarks.tools import fresh, tool
from symbolize_app.profile.model import Profile, Strings
from symbolize_app.util.units import format_size

NODES, GOROUTINES, SAMPLES = 20, 100_000, 1_000_000
_FUNCTIONS, _DISTINCT_GOROUTINES, _HEAP_SAMPLES = 5_000, 300, 1_000
_CALLEES, _DEPTHS = 3, (8, 24)  # a stack is a random walk down a graph of calls
_STATES = ("select", "chan receive", "IO wait", "semacquire", "sync.Cond.Wait")
_HEAP, _CPU = ("inuse_space", "bytes"), ("cpu", "nanoseconds")

Command = Sequence["str | Path"]


def measure_part(bench: Bench) -> None:
    table = bench.findings.table("Large dumps", "Dump", "Run", "Time", "Peak memory")
    _many_goroutines(bench, table)
    _many_samples(bench, table)


def _many_goroutines(bench: Bench, table: Table) -> None:
    heaps, whole = fresh(bench.scratch / "heaps"), fresh(bench.scratch / "goroutines")
    write_cluster(heaps, NODES, 0)
    write_cluster(whole, NODES, GOROUTINES)
    question = [*bench.app, "top", "--kind", "heap", "--json", "--offline"]
    runs: dict[str, Command] = {
        "the default run": [*bench.app, whole, "--offline", "--out", bench.out],
        "`top --kind heap`": [*question, whole],
        "the same without the goroutines": [*question, heaps],
    }
    costs, printed = _take_turns(bench, table, f"{NODES} nodes of {GOROUTINES:,} goroutines", runs)
    is_right = _total(bench, bench.out, "goroutine") == NODES * GOROUTINES
    is_right = is_right and json.loads(printed[1])["nodes"] == json.loads(printed[2])["nodes"]
    measured = "`top --kind heap` beside the goroutines, against without them: time"
    bench.findings.at_most(measured, 1.2, costs[1].seconds / costs[2].seconds, TIMES, is_right)
    fresh(whole)  # it takes over a gigabyte


def _many_samples(bench: Bench, table: Table) -> None:
    file = fresh(bench.scratch / "samples") / "cpu.pprof"
    total = write_profile(file, _CPU, SAMPLES, dumps.SEED)
    runs: dict[str, Command] = {
        "`pprof -top`": [tool("pprof"), "-top", "-symbolize=none", file],
        "the default run": [*bench.app, file, "--offline", "--out", bench.out],
    }
    (theirs, ours), _ = _take_turns(bench, table, f"one profile of {SAMPLES:,} samples", runs)
    is_right = _total(bench, bench.out, "cpu") == total
    for what, ratio in (
        ("time", ours.seconds / theirs.seconds),
        ("peak memory", ours.peak_bytes / theirs.peak_bytes),
    ):
        measured = f"The default run on {SAMPLES:,} samples, against `pprof -top`: {what}"
        bench.findings.at_most(measured, 1, ratio, TIMES, is_right)


def _take_turns(
    bench: Bench, table: Table, title: str, runs: dict[str, Command]
) -> tuple[list[measure.Cost], list[str]]:
    """Adds each command's fastest run to the table. Returns those costs, and what each printed."""
    turns = []
    for _ in range(bench.scale.repeats):
        fresh(bench.out)
        turns.append([measure.run(command, bench.env) for command in runs.values()])
    fastest = [min(results) for results in zip(*turns)]
    for label, (cost, _) in zip(runs, fastest):
        table.add(title, label, SECONDS.format(cost.seconds), format_size(cost.peak_bytes))
    return [cost for cost, _ in fastest], [printed for _, printed in fastest]


def _total(bench: Bench, outputs: Path, kind: str) -> int:
    command = [*bench.app, "top", outputs, "--kind", kind, "--json", "--offline"]
    return int(json.loads(measure.run(command, bench.env)[1])["total"])


def write_cluster(folder: Path, nodes: int, goroutines: int) -> None:
    """Writes CockroachDB's layout, with a heap profile and Go's `debug=2` text for each node."""
    for node in range(1, nodes + 1):
        own = fresh(folder / f"nodes/{node}")
        write_profile(own / "heap.pprof", _HEAP, _HEAP_SAMPLES, node)
        if goroutines:
            _write_goroutines(own / "stacks.txt", goroutines, node)


def _write_goroutines(file: Path, count: int, seed: int) -> None:
    """All nodes have the same stacks. Goroutines differ in their numbers, arguments and waits."""
    chance = random.Random(dumps.SEED)
    stacks = [
        f"[{chance.choice(_STATES)}%(wait)s]:\n"
        + "".join(
            f"{_name(key)}(0xc0%(argument)08x, {{0x7a3b2c0, 0xc00a1b2c30}})\n"
            f"\t{_file(key)}:{key} +0x1a5\n"
            for key in chance.sample(range(1, _FUNCTIONS), chance.randint(2, 8))
        )
        + f"created by {_name(1)} in goroutine %(parent)d\n\t{_file(1)}:17 +0x85\n\n"
        for _ in range(_DISTINCT_GOROUTINES)
    ]
    chance = random.Random(seed)
    chosen = chance.choices(stacks, [1 / rank for rank in range(1, len(stacks) + 1)], k=count)
    waits = ["", *(f", {minutes} minutes" for minutes in (2, 5, 9))]
    with file.open("w") as stream:
        for number, stack in enumerate(chosen, 1):
            own = {"wait": chance.choice(waits), "argument": chance.getrandbits(32)}
            stream.write(f"goroutine {number} " + stack % {**own, "parent": number // 2 + 1})


def write_profile(file: Path, sample_type: tuple[str, str], samples: int, seed: int) -> int:
    """Writes a profile with names, as Go does, and returns its total. Few stacks are equal."""
    profile = Profile()
    index = Strings(profile).index
    profile.sample_type.add(type=index(sample_type[0]), unit=index(sample_type[1]))
    profile.mapping.add(id=1, memory_limit=1 << 40, filename=index("/bin/shop"), has_functions=True)
    keys = range(1, min(_FUNCTIONS, samples) + 1)
    for key in keys:
        profile.function.add(id=key, name=index(_name(key)), filename=index(_file(key)))
        location = profile.location.add(id=key, mapping_id=1, address=0x400000 + 64 * key)
        location.line.add(function_id=key, line=key)
    chance = random.Random(dumps.SEED)
    callees = {key: chance.choices(keys, k=_CALLEES) for key in keys}
    chance = random.Random(seed)
    for _ in range(samples):
        stack = [1]
        for choice in chance.choices(range(_CALLEES), k=chance.randint(*_DEPTHS)):
            stack.append(callees[stack[-1]][choice])
        profile.sample.add(location_id=stack[::-1], value=[chance.randint(1, 9) * 10**6])
    file.write_bytes(gzip.compress(profile.SerializeToString(), 1, mtime=0))
    return sum(sample.value[0] for sample in profile.sample)


def _name(key: int) -> str:
    return f"example.com/shop/pkg/part{key % 50}.(*Store).step{key}"


def _file(key: int) -> str:
    return f"example.com/shop/pkg/part{key % 50}/store.go"
