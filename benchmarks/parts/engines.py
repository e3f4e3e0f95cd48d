"""Each engine against the native tools: one profile, a local debug file, an empty cache."""

from __future__ import annotations

from functools import partial

from benchmarks import answers, measure
from benchmarks.bench import Bench, Outcome, fastest
from benchmarks.findings import TIMES, Table
from benchmarks.inputs import Inputs
from benchmarks.parts import OUTCOME_HEADER, cells
from benchmarks.tools import BenchmarkError, tool

MOST_ADDR2LINE_SECONDS = 90
MOST_TIME = {"ceph-osd": 0.62, "jj": 0.75}  # of llvm-symbolizer's


def measure_part(bench: Bench) -> None:
    title = "One profile, a local debug file"
    table = bench.findings.table(title, "Program", "Tool", *OUTCOME_HEADER)
    for name in bench.scale.programs:
        inputs = bench.inputs(name)
        _race(bench, inputs, table)
        others = {"GNU addr2line": partial(_addr2line, bench, inputs)}
        for engine in bench.engines[:-1]:
            others[engine] = partial(cold_run, bench, inputs, engine)
        for label, run in others.items():
            try:
                table.add(name, label, *cells(run(), label))
            except BenchmarkError as error:
                table.add(name, label, error)


def cold_run(bench: Bench, inputs: Inputs, engine: str) -> Outcome:
    if engine == "docker":
        build_image(bench)
    bench.forget()
    return bench.symbolize(inputs, 1, engine, "--symbols", inputs.program.debug)


def build_image(bench: Bench) -> None:
    """The docker engine's first run builds its image, which no row should pay for."""
    small = bench.inputs("libc", addresses=10)
    bench.forget()
    bench.symbolize(small, 1, "docker", "--symbols", small.program.debug)


def _race(bench: Bench, inputs: Inputs, table: Table) -> None:
    """In turns, so that a change in the machine's load falls on both."""
    name = inputs.program.name
    turns = [
        (_llvm_symbolizer(bench, inputs), cold_run(bench, inputs, "builtin"))
        for _ in range(bench.scale.repeats)
    ]
    llvm, builtin = map(fastest, zip(*turns))
    bench.llvm[name] = llvm
    table.add(name, "llvm-symbolizer", *cells(llvm))
    table.add(name, "builtin", *cells(builtin))
    for what, bound, ratio in (
        ("time", MOST_TIME.get(name, 1), builtin.cost.seconds / llvm.cost.seconds),
        ("peak memory", 0.5, builtin.cost.peak_bytes / llvm.cost.peak_bytes),
    ):
        measured = f"`builtin` against llvm-symbolizer, {name}: {what}"
        bench.findings.at_most(measured, bound, ratio, TIMES, builtin.agreement.right)


def llvm_symbolizer(bench: Bench, inputs: Inputs) -> Outcome:
    """The fastest, which is measured once in a run."""
    name = inputs.program.name
    if name not in bench.llvm:
        runs = [_llvm_symbolizer(bench, inputs) for _ in range(bench.scale.repeats)]
        bench.llvm[name] = fastest(runs)
    return bench.llvm[name]


def _llvm_symbolizer(bench: Bench, inputs: Inputs) -> Outcome:
    command = answers.llvm_command(inputs.program.debug)
    cost, printed = measure.run(command, bench.env, inputs.address_list)
    return Outcome(cost, answers.compare(inputs.expected, [answers.from_llvm(printed)]))


def _addr2line(bench: Bench, inputs: Inputs) -> Outcome:
    command = [tool("addr2line"), "-aif", "-e", str(inputs.program.debug)]
    cost, printed = measure.run(command, bench.env, inputs.address_list, MOST_ADDR2LINE_SECONDS)
    found = answers.from_addr2line(printed)
    return Outcome(cost, answers.compare_loosely(inputs.expected, [found]))
