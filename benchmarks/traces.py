"""Seeded backtraces without build IDs, and the builds that they are and are not of."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import output
from symbolize_app.backtraces.naming import NamedTrace, Surroundings, name_traces
from symbolize_app.backtraces.scan import LogScan
from symbolize_app.backtraces.trace import LoggedFrame, Trace
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.progress import Progress

SEED = 14
_FUNCTIONS = 400
_PRELUDE = r"""
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
volatile long sink;
static unsigned long state = 1;
static inline unsigned pick(unsigned n) {
  state = state * 6364136223846793005UL + 1;
  return (state >> 33) % n;
}
__attribute__((noinline)) void report(int kept) {
  void *frames[64];
  int count = backtrace(frames, 64);
  fputs("fatal error\n", stdout), fflush(stdout);
  backtrace_symbols_fd(frames, count < kept ? count : kept, 1);
}
"""
_WORK = (
    "sink += {n};",
    "sink ^= sink >> {s};",
    "if (sink % {n} == 1) sink = rand();",
    "sink *= {n};",
)


def source(before: str = "", changed: str = "", order: int = 1, seed: int = SEED) -> str:
    """Functions that call one another directly, by pointer and in tail position.

    `changed` goes into the function in the middle, and `before` in front of it.
    """
    chance = random.Random(seed)
    names = [f"f{number}" for number in range(_FUNCTIONS)]

    def work() -> str:
        lines = chance.choices(_WORK, k=chance.randrange(5))
        return " ".join(
            e.format(n=chance.randrange(3, 999), s=chance.randrange(1, 9)) for e in lines
        )

    def call() -> str:
        callee = chance.choice(names) if chance.random() < 0.85 else f"table[pick({_FUNCTIONS})]"
        rest = "return;" if chance.random() < 0.15 else f"sink++; {work()} return;"
        return f"{work()} {callee}(depth - 1); {rest}"

    bodies = []
    for name in names:
        is_middle = name == names[_FUNCTIONS // 2]
        cases = "".join(f"  case {case}: {call()}\n" for case in range(3))
        bodies.append(
            f"{before * is_middle}__attribute__((noinline)) void {name}(int depth) {{\n"
            f"  {changed * is_middle}{work()}\n"
            "  if (depth <= 0) { report(pick(2) ? 64 : 2 + pick(8)); sink++; return; }\n"
            f"  switch (pick(3)) {{\n{cases}  }}\n}}\n"
        )
    return (
        f"{_PRELUDE}void {', '.join(f'{name}(int)' for name in names)};\n"
        f"void (*table[])(int) = {{{', '.join(names)}}};\n{''.join(bodies[::order])}"
        "int main(int argc, char **argv) {\n  for (int left = atoi(argv[1]); left--; sink++)\n"
        f"    table[pick({_FUNCTIONS})](pick(12));\n}}\n"
    )


class Build(NamedTuple):
    text: Callable[[], str]
    compiler: str = "gcc"
    flags: tuple[str, ...] = (
        "-O2",
        "-fno-toplevel-reorder",
    )  # so that an edit moves what follows it

    def make(self, folder: Path) -> Path:
        """Every build has the same name, in its own folder, and the same source path."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "srv.c").write_text(self.text())
        options = ("-g", "-w", f"-fdebug-prefix-map={folder}=/src", "-o", "srv", "srv.c")
        output(self.compiler, *self.flags, *options, cwd=folder)
        return folder / "srv"


RIGHT = Build(source)
REBUILDS = {
    "another optimization level": Build(source, flags=("-O1",)),
    "another compiler": Build(source, "clang-19", ("-O2",)),
    "the functions in another order": Build(lambda: source(order=-1)),
    "an unrelated program": Build(lambda: source(seed=SEED + 1)),
}
CLOSE_REBUILDS = {
    "one line changed": Build(lambda: source(changed="sink += rand() % 77; ")),
    "a function added": Build(lambda: source(before="void added(void) { sink = rand() % 7; } ")),
}


def traces_of(program: Path, count: int) -> list[Trace]:
    """That many distinct ones. Every other one says neither its file nor its load address."""
    scan = LogScan()
    scan.read([output(program, str(count * 3 // 2)).encode()])
    traces = scan.traces[:count]
    for trace in traces[::2]:
        trace.frames = [LoggedFrame(each.address) for each in trace.frames]
    return traces


def named(
    traces: Sequence[Trace], cache: Path, *files: Path, quick: bool = False
) -> list[NamedTrace]:
    options = Options(engine="builtin", offline=True, quick=quick, symbols=files, cache=cache)
    with Symbolizer(options, Progress()) as symbolizer:
        nothing = Surroundings()
        return name_traces([(each, nothing) for each in traces], symbolizer)


def names_in(trace: NamedTrace) -> list[tuple[int, str, int]]:
    """Those that the binary gave, as position, function and line."""
    return [
        (position, line.function.name, line.line)
        for position, frame in enumerate(trace.frames)
        if frame.module.build_id
        for line in frame.resolved.lines
    ]


def own_frames(trace: Trace) -> int:
    """How many distinct ones lie in the program."""
    return len({each.address for each in trace.frames if each.address >> 44 != 7})


def llvm_frames(
    symbolizer: str, file: Path, addresses: Sequence[int]
) -> list[list[tuple[str, int]]]:
    """For each ELF address the linkage names and lines, innermost first."""
    options = ("--output-style=JSON", "--no-demangle", f"--obj={file}")
    rows = json.loads(output(symbolizer, *options, *map(hex, addresses)))
    return [[(each["FunctionName"], each["Line"]) for each in row["Symbol"]] for row in rows]


def direct_calls(executable: Path) -> dict[int, int]:
    """Returns the target of each direct call by its return address, as objdump decodes them."""
    listing = output("objdump", "-d", "--no-show-raw-insn", "-j", ".text", executable)
    found = re.findall(r"\tcall +([0-9a-f]+) <.*\n +(\w+):\t", listing)
    return {int(return_address, 16): int(target, 16) for target, return_address in found}
