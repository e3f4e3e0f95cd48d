"""The default run on a whole dump, report included, with its debug info on a server."""

from __future__ import annotations

import zipfile

from benchmarks import answers, measure, recipe
from benchmarks.bench import Bench, Outcome, fastest
from benchmarks.findings import TIMES, Table
from benchmarks.inputs import Inputs
from benchmarks.parts import OUTCOME_HEADER, cells
from benchmarks.parts.engines import build_image, llvm_symbolizer
from benchmarks.server import serving
from benchmarks.tools import fresh

TARGETED = "ceph-osd"
COLD_TARGETS = {"pprof": 10, "builtin": 20}


def measure_part(bench: Bench) -> None:
    title = f"A dump of {bench.scale.pods} pods, debug info on a server"
    header = (
        "Program",
        "Run",
        *OUTCOME_HEADER,
        "Faster than the recipe",
        "In passes of llvm-symbolizer",
    )
    table = bench.findings.table(title, *header)
    for name in bench.scale.programs:
        _against_the_recipe(bench, name, table)


def _against_the_recipe(bench: Bench, name: str, table: Table) -> None:
    inputs, pods = bench.inputs(name), bench.scale.pods
    by_hand = recipe.follow(bench, name)
    one_pass = llvm_symbolizer(bench, inputs).cost.seconds
    table.add(
        name, "the recipe", *cells(by_hand), "", TIMES.format(by_hand.cost.seconds / one_pass)
    )

    def add(label: str, outcome: Outcome, engine: str = "", least: float = 0) -> None:
        ratio = by_hand.cost.seconds / outcome.cost.seconds
        ratios = map(TIMES.format, (ratio, outcome.cost.seconds / one_pass))
        table.add(name, label, *cells(outcome, engine), *ratios)
        if least and name == TARGETED:
            measured = f"Faster than the recipe, {name}: {label}"
            bench.findings.at_least(measured, least, ratio, TIMES, outcome.agreement.right)

    with serving(inputs.program) as server:

        def run(engine: str, pods: int = pods) -> Outcome:
            return bench.symbolize(inputs, pods, engine, "--server", server.url, report=True)

        def cold(engine: str) -> Outcome:
            bench.forget()
            return run(engine)

        for engine in bench.engines:
            if engine == "docker":
                build_image(bench)
            runs = [cold(engine) for _ in range(bench.scale.repeats)]
            add(f"cold, {engine}", fastest(runs), engine, COLD_TARGETS.get(engine, 0))
        turns = [
            (run("builtin"), _ticket(bench, inputs, server.url)) for _ in range(bench.scale.repeats)
        ]
        warm, ticket = map(fastest, zip(*turns))
        add("warm", warm, least=100)
        table.add(name, "warm, `ticket`", *cells(ticket))
        if name == TARGETED:
            ratio = ticket.cost.seconds / warm.cost.seconds
            measured = "`ticket` against the warm run: time"
            bench.findings.at_most(measured, 1.3, ratio, TIMES, ticket.agreement.right)
            large = run("builtin", 10 * pods)
            table.add(name, f"warm, {10 * pods} pods", *cells(large))
            _judge_growth(bench, warm, large)


def _ticket(bench: Bench, inputs: Inputs, server: str) -> Outcome:
    """Checks every address of the profiles that the zip has room for."""
    attachment = bench.scratch / "ticket.zip"
    attachment.unlink(missing_ok=True)
    command = [*bench.app, "ticket", inputs.dump(bench.scale.pods), "-o", attachment]
    command += ["--server", server, "--cache", bench.scratch / "cache"]
    cost, _ = measure.run(command, bench.env)
    with zipfile.ZipFile(attachment) as archive:
        archive.extractall(fresh(bench.out))
    return Outcome(
        cost, answers.compare(inputs.expected, map(answers.from_profile, bench.outputs()))
    )


def _judge_growth(bench: Bench, small: Outcome, large: Outcome) -> None:
    pods, right = bench.scale.pods, small.agreement.right and large.agreement.right
    for what, bound, ratio in (
        ("time", 10, large.cost.seconds / small.cost.seconds),
        ("peak memory", 2, large.cost.peak_bytes / small.cost.peak_bytes),
    ):
        measured = f"{10 * pods} pods against {pods}, warm: {what}"
        bench.findings.at_most(measured, bound, ratio, TIMES, right)
