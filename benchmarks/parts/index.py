"""The index: what it costs to make, to fetch and to read, and that it answers as `builtin` does."""

from __future__ import annotations

import random
from pathlib import Path

from benchmarks import measure, recipe
from benchmarks.bench import Bench, fastest
from benchmarks.dumps import SEED
from benchmarks.findings import MEGABYTES, SECONDS, SHARE, TIMES, Table
from benchmarks.inputs import Inputs
from benchmarks.link import held_to
from benchmarks.parts import OUTCOME_HEADER, cells
from benchmarks.parts.engines import llvm_symbolizer
from benchmarks.programs import Program
from benchmarks.server import serving
from benchmarks.tools import BenchmarkError, fresh, say
from symbolize_app.binary.elf import open_elf
from symbolize_app.symbolizer.engines.select import AUTO, INDEX
from symbolize_app.symbolizer.module import Module, Query, RuntimeAddress
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import format_size

MOST_BYTES = {"ceph-osd": 0.07, "jj": 0.20}  # of the debug file's
MOST_TIME = {"ceph-osd": 0.2, "jj": 0.5}  # of llvm-symbolizer's
ON_THE_LINK, LINK_BITS = "ceph-osd", 100e6


def measure_part(bench: Bench) -> None:
    table = bench.findings.table("The index", "Program", "Run", *OUTCOME_HEADER, "Bytes")
    for name in bench.scale.programs:
        inputs = bench.inputs(name)
        say(f"indexing {name}")
        indexed = inputs.program._replace(debug=fresh(bench.scratch / "indexed") / f"{name}.debug")
        command = [*bench.app, "index", inputs.program.debug, "-o", indexed.debug]
        making, _ = measure.run(command, bench.env)
        added = indexed.debug.stat().st_size - inputs.program.debug.stat().st_size
        figures = SECONDS.format(making.seconds), format_size(making.peak_bytes)
        table.add(name, "making it", *figures, "", f"{format_size(added)} added")

        is_right = _compare_with_builtin(bench, inputs.program, indexed)
        llvm_seconds = _look_up(bench, inputs, indexed, table)
        measured, at_most = f"Making the index, {name}", bench.findings.at_most
        ratio = making.seconds / llvm_seconds
        at_most(f"{measured}: time against llvm-symbolizer's", 25, ratio, TIMES, is_right)
        at_most(f"{measured}: peak memory", 2000, making.peak_bytes / 1e6, MEGABYTES, is_right)
        if name in MOST_BYTES:  # libc's debug file would be found on this machine
            _fetch(bench, inputs, indexed, table)
        if name == ON_THE_LINK:
            _over_a_slow_link(bench, inputs, indexed, table)


def _compare_with_builtin(bench: Bench, plain: Program, indexed: Program) -> bool:
    """On any bytes of the code, padding too. Display names and the mark of shared code count."""
    with open_elf(plain.debug) as elf:
        code = [each for each in elf.sections if each.is_code]
    whole = range(min(s.elf_address for s in code), max(s.elf_address + s.size for s in code))
    addresses = random.Random(SEED).sample(whole, min(10 * bench.scale.addresses, len(whole)))

    def frames(debug: Path, asked: str, engine: str) -> list[object]:
        cache = fresh(bench.scratch / "compared")
        options = Options(engine=asked, offline=True, symbols=(debug,), cache=cache)
        with Symbolizer(options, Progress()) as symbolizer:
            query = Query(Module(plain.name, plain.build_id), list(map(RuntimeAddress, addresses)))
            (found,) = symbolizer.symbolize_all([query])
        if found.binary.engine != engine:
            raise BenchmarkError(f"{engine} was to answer, and the run says {found.binary}")
        return list(found.frames)

    pairs = zip(frames(plain.debug, "builtin", "builtin"), frames(indexed.debug, AUTO, INDEX))
    equal = sum(theirs == ours for theirs, ours in pairs)
    measured = f"Chains equal to `builtin`'s, of {len(addresses):,} by the index, {plain.name}"
    bench.findings.at_least(measured, len(addresses), equal, "{:,}", right=True)
    return equal == len(addresses)


def _look_up(bench: Bench, inputs: Inputs, indexed: Program, table: Table) -> float:
    """Returns llvm-symbolizer's seconds."""
    name, llvm, runs = indexed.name, llvm_symbolizer(bench, inputs), []
    for _ in range(bench.scale.repeats):
        bench.forget()
        runs.append(bench.symbolize(inputs, 1, INDEX, "--symbols", indexed.debug))
    ours = fastest(runs)
    table.add(name, "one profile, llvm-symbolizer", *cells(llvm))
    table.add(name, "one profile, by the index", *cells(ours))
    if name in MOST_TIME:
        measured = f"The index against llvm-symbolizer, {name}: time"
        ratio = ours.cost.seconds / llvm.cost.seconds
        bench.findings.at_most(measured, MOST_TIME[name], ratio, TIMES, ours.agreement.right)
    return llvm.cost.seconds


def _fetch(bench: Bench, inputs: Inputs, indexed: Program, table: Table) -> None:
    name = indexed.name
    bench.forget()
    with serving(indexed) as server:
        outcome = bench.symbolize(inputs, 1, INDEX, "--server", server.url)
        sent = server.take_bytes_sent()
    table.add(name, "one profile, from a server", *cells(outcome), f"{format_size(sent)} sent")
    measured = f"Bytes fetched with an index, of the debug file's without one, {name}"
    share = sent / inputs.program.debug.stat().st_size
    bench.findings.at_most(measured, MOST_BYTES[name], share, SHARE, outcome.agreement.right)


def _over_a_slow_link(bench: Bench, inputs: Inputs, indexed: Program, table: Table) -> None:
    """The recipe's download is measured on the link, and its minutes of pprof only once a run."""
    name, pods = indexed.name, bench.scale.pods
    with serving(inputs.program) as server, held_to(LINK_BITS, server) as slow:
        downloads = recipe.download(bench, inputs.program, slow)
        sent = server.take_bytes_sent()
    by_hand = sum(each.seconds for each in downloads) + recipe.pprof_seconds(bench, name)
    title = f"{pods} pods at {LINK_BITS / 1e6:.0f} Mbit/s"
    figures = SECONDS.format(by_hand), "", "", f"{format_size(sent)} sent"
    table.add(name, f"{title}, the recipe", *figures)
    runs = []
    with serving(indexed) as server, held_to(LINK_BITS, server) as slow:
        for _ in range(bench.scale.repeats):
            bench.forget()
            runs.append(bench.symbolize(inputs, pods, INDEX, "--server", slow.url, report=True))
        bench.forget()
        plain = bench.symbolize(inputs, pods, INDEX, "--server", slow.url)
    ours = fastest(runs)
    table.add(name, f"{title}, cold, `--no-report`", *cells(plain))
    table.add(name, f"{title}, cold, with the report", *cells(ours))
    measured = f"Faster than the recipe, {name}: {title}, cold, with an index"
    bench.findings.at_least(measured, 60, by_hand / ours.cost.seconds, TIMES, ours.agreement.right)
