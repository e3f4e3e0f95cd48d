"""Searching logs, against grep; and how often a backtrace without a build ID gets names."""

from __future__ import annotations

import json
import random
from collections import defaultdict
from pathlib import Path

from benchmarks import measure, traces
from benchmarks.bench import Bench
from benchmarks.findings import MEGABYTES, SECONDS, SHARE, TIMES
from benchmarks.tools import say, tool
from symbolize_app.backtraces.scan import MARKERS
from symbolize_app.backtraces.trace import PAGE, LoggedFrame, Trace, TraceEvent
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.util.units import format_size

_FULL_ADDRESSES = 10_000  # the scale at which the log has a gigabyte and there are 1,000 traces
_WORDS = (
    "request completed for client replica range lease acquired compaction of table flushed to disk "
    "connection from accepted raft snapshot applied at index error retrying in next transaction "
    "context canceled goroutine stack panicked"
)
_CRASH = """\
panic: out of slots

goroutine 1 [running]:
main.reserve(0xc000012345)
\t/src/main.go:9 +0x2a
main.main()
\t/src/main.go:4 +0x1d
"""
_BLOCK_BYTES = 1_000_000


def measure_part(bench: Bench) -> None:
    share = min(bench.scale.addresses / _FULL_ADDRESSES, 1)
    _search(bench, max(round(1000 * share), 10))
    _rebuilds(bench, max(round(1000 * share), 20))
    _real_programs(bench, max(round(1000 * share), 20))


def _search(bench: Bench, megabytes: int) -> None:
    small, large = (_write_log(bench.scratch, size) for size in (megabytes // 10, megabytes))
    ours = [*bench.app, "backtraces", "--json", "--cache", bench.scratch / "cache"]
    # With `-e`, a newline would start another pattern.
    markers = "|".join(MARKERS).replace(r"|\r|\n", "").replace("|\r|\n", "")
    commands: list[list[str | Path]] = [[*ours, large], [tool("grep"), "-cE", markers, large]]
    env = {**bench.env, "LC_ALL": "C"}
    turns = [[measure.run(each, env) for each in commands] for _ in range(bench.scale.repeats)]
    costs = [measure.fastest([cost for cost, _ in runs]) for runs in zip(*turns)]
    counts = [each["count"] for each in json.loads(turns[0][0][1])["backtraces"]]
    right = counts == [megabytes] and int(turns[0][1][1]) == 2 * megabytes  # heading and stack
    smaller = measure.run([*ours, small], env)[0]

    title = f"Searching {format_size(large.stat().st_size)} of logs with a crash in each megabyte"
    table = bench.findings.table(title, "Tool", "Time", "Peak memory")
    labels = ("`symbolize backtraces`", "`grep -E`", "`symbolize backtraces`, a tenth of it")
    for label, cost in zip(labels, (*costs, smaller)):
        table.add(label, SECONDS.format(cost.seconds), format_size(cost.peak_bytes))
    ratio, growth = costs[0].seconds / costs[1].seconds, costs[0].peak_bytes - smaller.peak_bytes
    bench.findings.at_most("Searching logs against `grep -E`: time", 3, ratio, TIMES, right)
    more = "Searching ten times the logs: more memory"
    bench.findings.at_most(more, 10, max(growth, 0) / 1e6, MEGABYTES, right)
    large.unlink()


def _write_log(folder: Path, megabytes: int) -> Path:
    chance, words = random.Random(traces.SEED), _WORDS.split()
    lines = [
        f"2026-03-01T12:{number // 600:02}:{number // 10 % 60:02}.{chance.randrange(10**6):06}Z"
        f" INFO [{0x7F3C2A628700 + number % 8:#x}] log: {' '.join(chance.choices(words, k=8))}"
        f" id={chance.getrandbits(48):x} took={number % 997}ms\n"
        for number in range(_BLOCK_BYTES // 100)
    ]
    block = "".join(lines)[: _BLOCK_BYTES - len(_CRASH) - 1].encode() + f"\n{_CRASH}".encode()
    path = folder / f"{megabytes}.log"
    with path.open("wb") as stream:
        stream.writelines(block for _ in range(megabytes))
    return path


def _rebuilds(bench: Bench, count: int) -> None:
    say("building a program and its rebuilds")
    cache, right = bench.scratch / "cache", traces.RIGHT.make(bench.scratch / "right")
    logged = traces.traces_of(right, count)
    truth = list(map(traces.names_in, traces.named(logged, cache, right)))
    title = f"{len(logged):,} real backtraces of a generated C program, without a build ID"
    table = bench.findings.table(title, "Against", "Named", "With a wrong function or line")
    table.add("the right build", sum(map(bool, truth)), "")
    long = [bool(names) for names, each in zip(truth, logged) if traces.own_frames(each) >= 5]
    measured = "Real backtraces of 5 or more frames that the right build names"
    bench.findings.at_least(measured, 0.99, sum(long) / len(long), SHARE, True)
    named_by_others = wrong_by_close = 0
    for number, (label, build) in enumerate({**traces.REBUILDS, **traces.CLOSE_REBUILDS}.items()):
        other = build.make(bench.scratch / f"rebuild-{number}")
        found = list(map(traces.names_in, traces.named(logged, cache, other)))
        wrong = sum(bool(names) and names != its for names, its in zip(found, truth))
        table.add(label, sum(map(bool, found)), wrong)
        named_by_others += sum(map(bool, found)) if label in traces.REBUILDS else 0
        wrong_by_close += wrong if label in traces.CLOSE_REBUILDS else 0
    bench.findings.at_most("Backtraces that another build names", 0, named_by_others, "{:,}", True)
    bench.findings.at_most(
        "Backtraces that a close rebuild misnames", 0, wrong_by_close, "{:,}", True
    )


def _real_programs(bench: Bench, count: int) -> None:
    """Tries to name stacks that a large program could have, with no name and no load address."""
    programs = [bench.inputs(name).program for name in bench.scale.programs if name != "libc"]
    title = f"{count:,} random chains of 5 to 12 calls, with no load address"
    table = bench.findings.table(title, "Of", "Against", "Named")
    for program in programs:
        calls = traces.direct_calls(program.executable)
        logged = _random_chains(calls, program.debug, count)
        for other in programs:
            found = traces.named(
                logged, bench.scratch / "cache", other.executable, other.debug, quick=True
            )
            named = [each for each in found if traces.names_in(each)]
            table.add(program.name, other.name, len(named))
            if other is program:
                right = {frame.address + 1 for each in named for frame in each.frames} <= set(calls)
                measured = f"Random chains of {program.name} that it names"
                bench.findings.at_least(measured, 0.99, len(named) / count, SHARE, right)
            else:
                measured = f"Random chains of {program.name} that {other.name} names"
                bench.findings.at_most(measured, 0, len(named), "{:,}", True)


def _random_chains(calls: dict[int, int], debug: Path, count: int) -> list[Trace]:
    """Walks down from a random call, each time through a random call in the function called."""
    with open_elf(debug) as elf:
        symbols = read_symbols(elf)
    calls_in = defaultdict(list)
    for site in calls:
        if function := symbols.at(site - 1):
            calls_in[function.start].append(site)
    chance, sites, result = random.Random(traces.SEED), list(calls), list[Trace]()
    while len(result) < count:
        chain = [chance.choice(sites)]
        while len(chain) < 12 and (inner := calls_in.get(calls[chain[-1]])):
            chain.append(chance.choice(inner))
        if len(set(chain)) >= 5:
            base = 0x55AA00000000 + PAGE * chance.randrange(1 << 20)
            frames = [LoggedFrame(base + site) for site in reversed(chain)]
            result.append(Trace("rust", TraceEvent.CRASH, frames))
    return result
