"""Bytes counted at the server, beside the recipe's; and the memory that a download takes."""

from __future__ import annotations

from benchmarks import recipe
from benchmarks.bench import Bench
from benchmarks.dumps import SEED
from benchmarks.findings import BYTES, MEGABYTES, SECONDS, SHARE, Table
from benchmarks.inputs import Inputs
from benchmarks.programs import Program, unstripped
from benchmarks.server import serving
from symbolize_app.util.units import format_size


def measure_part(bench: Bench) -> None:
    header = ("On the server", "Run", "Sent", "Of the recipe's", "Time", "Answers equal")
    table = bench.findings.table("Bytes from the server, one profile", *header)
    inputs = bench.inputs("ceph-osd")
    _count(bench, table, "ceph-osd", inputs.program, {"quick": 0.03, "full": 0.82, "second": 0})
    merged = unstripped(inputs.program, bench.work / "ceph-osd")
    _count(bench, table, "ceph-osd, not stripped", merged, {"full": 0.45})
    _download_memory(bench, bench.inputs("ceph-osd", addresses=10))


def _count(
    bench: Bench, table: Table, label: str, program: Program, bounds: dict[str, float]
) -> None:
    """`bounds` names the runs, in order, each with its share of the recipe's bytes."""
    titles = {"quick": "`--quick`", "full": "full", "second": "second dump, other addresses"}
    with serving(program) as server:
        recipe.download(bench, program, server)
        by_hand = server.take_bytes_sent()
        table.add(label, "the recipe", format_size(by_hand))
        for run, bound in bounds.items():
            if run != "second":
                bench.forget()
            inputs = bench.inputs(program.name, seed=SEED + (run == "second"))
            options = ["--server", server.url] + ["--quick"] * (run == "quick")
            cost, agreement = bench.symbolize(inputs, 1, "builtin", *options)
            sent = server.take_bytes_sent()
            figures = format_size(sent), SHARE.format(sent / by_hand), SECONDS.format(cost.seconds)
            table.add(label, titles[run], *figures, agreement)
            # As a share, a few bytes would round to none.
            value, form = (sent / by_hand, SHARE) if bound else (sent, BYTES)
            measured = f"Bytes against the recipe's, {label}: {titles[run]}"
            bench.findings.at_most(measured, bound, value, form, agreement.right)


def _download_memory(bench: Bench, few: Inputs) -> None:
    """With pprof, which reads the file in another process, ours does little but download it."""
    for ranges, how in ((True, "in parts"), (False, "whole")):
        bench.forget()
        with serving(few.program, ranges) as server:
            cost, agreement = bench.symbolize(few, 1, "pprof", "--server", server.url)
            measured = f"Peak memory, downloading {format_size(server.take_bytes_sent())} {how}"
        bench.findings.at_most(measured, 150, cost.own_peak_bytes / 1e6, MEGABYTES, agreement.right)
