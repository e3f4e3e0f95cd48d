"""The HTML report of a whole dump: its size, the time to make it, and the time to draw it."""

from __future__ import annotations

import statistics
from pathlib import Path

from benchmarks import recipe
from benchmarks.bench import Bench, median
from benchmarks.findings import MEGABYTES, SECONDS, SHARE
from benchmarks.tools import BenchmarkError, tool

_FIRST_DRAW = "performance.getEntriesByName('first-flame-graph')[0].startTime"
_NO_NETWORK = ["--disable-background-networking", "--disable-component-update"]


def measure_part(bench: Bench) -> None:
    name, findings = bench.scale.programs[0], bench.findings
    inputs = bench.inputs(name)
    run = (inputs, bench.scale.pods, "builtin", "--symbols", inputs.program.debug)
    bench.symbolize(*run)  # fills the cache
    turns = [
        (bench.symbolize(*run), bench.symbolize(*run, report=True))
        for _ in range(bench.scale.repeats)
    ]
    without, made = map(median, zip(*turns))
    (page,) = bench.out.rglob("symbolize-report.html")
    right = made.agreement.right
    findings.at_most(f"Report, {name}: size", 5, page.stat().st_size / 1e6, MEGABYTES, right)
    draw = statistics.median(_seconds_to_draw(page) for _ in range(bench.scale.repeats))
    findings.at_most(f"Report, {name}: from opening to the first draw", 1, draw, SECONDS, right)
    seconds = made.cost.seconds - without.cost.seconds
    measured = f"Report, {name}: {SECONDS.format(seconds)} to make, against the recipe's time"
    findings.at_most(
        measured, 0.05, seconds / recipe.follow(bench, name).cost.seconds, SHARE, right
    )


def _seconds_to_draw(report: Path) -> float:
    """In a new Chromium, by the page's own clock."""
    from playwright.sync_api import sync_playwright  # only this part needs it

    errors: list[Exception] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=_NO_NETWORK)
        page = browser.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri(), wait_until="commit")
        page.wait_for_selector("html[data-drawn]", state="attached")
        milliseconds = float(page.evaluate(_FIRST_DRAW))
        browser.close()
    if errors:
        raise BenchmarkError(f"the report's script failed: {errors[0]}")
    return milliseconds / 1000
