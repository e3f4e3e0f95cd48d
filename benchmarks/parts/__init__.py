"""One module to a question. Each has `measure_part(bench)`, which adds to `bench.findings`."""

from __future__ import annotations

from benchmarks.bench import Outcome
from benchmarks.findings import SECONDS
from symbolize_app.util.units import format_size

OUTCOME_HEADER = ("Time", "Peak memory", "Chains equal to llvm-symbolizer's")


def cells(outcome: Outcome, engine: str = "") -> tuple[object, ...]:
    """To go under `OUTCOME_HEADER`."""
    # A container's processes are the daemon's children, not ours.
    memory = "not seen" if engine == "docker" else format_size(outcome.cost.peak_bytes)
    return SECONDS.format(outcome.cost.seconds), memory, outcome.agreement
