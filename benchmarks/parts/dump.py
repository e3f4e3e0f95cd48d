"""A whole dump, with its debug info on a server: against the recipe, and ten times as large."""

from __future__ import annotations

from benchmarks import recipe
from benchmarks.bench import Bench, Outcome, median
from benchmarks.findings import TIMES, Table
from benchmarks.parts import OUTCOME_HEADER, cells
from benchmarks.parts.engines import build_image
from benchmarks.server import serving

TARGETED = "ceph-osd"


def measure_part(bench: Bench) -> None:
    title = f"A dump of {bench.scale.pods} pods, debug info on a server"
    header = ("Program", "Run", *OUTCOME_HEADER, "Faster than the recipe")
    table = bench.findings.table(title, *header)
    for name in bench.scale.programs:
        _against_the_recipe(bench, name, table)


def _against_the_recipe(bench: Bench, name: str, table: Table) -> None:
    inputs, pods = bench.inputs(name), bench.scale.pods
    by_hand = recipe.follow(bench, name)
    table.add(name, "the recipe", *cells(by_hand))

    def add(label: str, outcome: Outcome, engine: str = "", least: float = 0) -> None:
        ratio = by_hand.cost.seconds / outcome.cost.seconds
        table.add(name, label, *cells(outcome, engine), TIMES.format(ratio))
        if least and name == TARGETED:
            measured = f"Faster than the recipe, {name}: {label}"
            bench.findings.at_least(measured, least, ratio, TIMES, outcome.agreement.right)

    with serving(inputs.program) as server:
        source = ("--server", server.url)
        for engine in bench.engines:
            if engine == "docker":
                build_image(bench)
            bench.forget()
            cold = bench.symbolize(inputs, pods, engine, *source)
            add(f"cold, {engine}", cold, engine, least=10 if engine == "pprof" else 0)
        again = (bench.engines[-1], *source)
        warm = median([bench.symbolize(inputs, pods, *again) for _ in range(bench.scale.repeats)])
        add("warm", warm, least=60)
        if name == TARGETED:
            large = bench.symbolize(inputs, 10 * pods, *again)
            table.add(name, f"warm, {10 * pods} pods", *cells(large))
            _judge_growth(bench, warm, large)


def _judge_growth(bench: Bench, small: Outcome, large: Outcome) -> None:
    pods, right = bench.scale.pods, small.agreement.right and large.agreement.right
    for what, bound, ratio in (
        ("time", 11, large.cost.seconds / small.cost.seconds),
        ("peak memory", 2, large.cost.peak_bytes / small.cost.peak_bytes),
    ):
        measured = f"{10 * pods} pods against {pods}, warm: {what}"
        bench.findings.at_most(measured, bound, ratio, TIMES, right)
