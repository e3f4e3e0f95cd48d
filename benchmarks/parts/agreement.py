"""How many of the builtin engine's chains equal llvm-symbolizer's, on C++, Rust, C and Go."""

from __future__ import annotations

from benchmarks.answers import LEAST_AGREEMENT
from benchmarks.bench import Bench
from benchmarks.findings import SHARE
from benchmarks.parts.engines import cold_run
from benchmarks.programs import inflated_dwarf_bytes
from symbolize_app.util.units import format_size


def measure_part(bench: Bench) -> None:
    header = ("Program", "Debug file", "Inflated DWARF", "Call sites", "Frames", "Chains equal")
    table = bench.findings.table("`builtin` against llvm-symbolizer's answers", *header)
    for name in dict.fromkeys((*bench.scale.programs, "libc", "go")):
        inputs = bench.inputs(name)
        agreement = cold_run(bench, inputs, "builtin").agreement
        table.add(
            name,
            format_size(inputs.program.debug.stat().st_size),
            format_size(inflated_dwarf_bytes(inputs.program.debug)),
            f"{len(inputs.expected):,}",
            f"{sum(map(len, inputs.expected.values())):,}",
            agreement,
        )
        measured = f"`builtin`'s chains equal to llvm-symbolizer's, {name}"
        bench.findings.at_least(measured, LEAST_AGREEMENT, agreement.share, SHARE, right=True)
