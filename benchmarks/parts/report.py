"""The HTML report of a whole dump: its size, and the times to make it, draw it and use it."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks import recipe
from benchmarks.bench import Bench, fastest
from benchmarks.findings import MEGABYTES, SECONDS, SHARE
from benchmarks.tools import BenchmarkError, tool

_NO_NETWORK = ["--disable-background-networking", "--disable-component-update"]
_FIRST_DRAW = "performance.getEntriesByName('first-flame-graph')[0].startTime"
# Until the graph, the panel, the nodes and the table are all on the screen.
_TIME_A_CLICK = """(selector) => new Promise((done, fail) => {
  const target = document.querySelector(selector);
  const start = performance.now();
  const stop = () => requestAnimationFrame(() => done(performance.now() - start));
  setTimeout(() => fail(new Error(`a click on ${selector} had no answer`)), 60000);
  new MutationObserver(stop).observe(document.documentElement, { attributeFilter: ["data-drawn"] });
  const { left, top } = target.getBoundingClientRect();
  const inSecondRow = { bubbles: true, clientX: left + 5, clientY: top + 26 };
  target.dispatchEvent(new PointerEvent("click", inSecondRow));
})"""
_CLICKS = {
    "with libraries": "#with-libraries",
    "a frame": "canvas",
    "a function": "#places td button",
    "own code": "#own-code",
    "by line": "#by-line",
    "a node": "#node-1",
}


class _PageTimes(NamedTuple):
    first_draw: float
    clicks: dict[str, float]


def measure_part(bench: Bench) -> None:
    name, findings = bench.scale.programs[0], bench.findings
    inputs = bench.inputs(name)
    run = (inputs, bench.scale.pods, "builtin", "--symbols", inputs.program.debug)
    bench.symbolize(*run)  # fills the cache
    turns = [
        (bench.symbolize(*run), bench.symbolize(*run, report=True))
        for _ in range(bench.scale.repeats)
    ]
    without, made = map(fastest, zip(*turns))
    (page,) = bench.out.rglob("symbolize-report.html")
    right, title = made.agreement.right, f"Report, {name}"
    findings.at_most(f"{title}: size", 5, page.stat().st_size / 1e6, MEGABYTES, right)

    visits = [_visit(page) for _ in range(bench.scale.repeats)]
    draw = statistics.median(each.first_draw for each in visits)
    findings.at_most(f"{title}: from opening to the first draw", 0.7, draw, SECONDS, right)
    clicks = {what: statistics.median(each.clicks[what] for each in visits) for what in _CLICKS}
    table = findings.table(f"{title}: from a click to the whole answer", "Click on", "Time")
    for what, seconds in clicks.items():
        table.add(what, SECONDS.format(seconds))
    findings.at_most(f"{title}: the slowest click", 0.2, max(clicks.values()), SECONDS, right)

    seconds = made.cost.seconds - without.cost.seconds
    measured = f"{title}: {SECONDS.format(seconds)} to make, against the recipe's time"
    findings.at_most(
        measured, 0.05, seconds / recipe.follow(bench, name).cost.seconds, SHARE, right
    )


def _visit(report: Path) -> _PageTimes:
    """In a new Chromium, in seconds by the page's own clock."""
    from playwright.sync_api import sync_playwright  # only this part needs it

    errors: list[Exception] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=_NO_NETWORK)
        page = browser.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri(), wait_until="commit")
        page.wait_for_selector("html[data-drawn]", state="attached")
        first_draw = page.evaluate(_FIRST_DRAW) / 1000
        page.goto(f"{report.as_uri()}#kind=heap")  # all nodes, which have the most stacks
        page.wait_for_selector('html[data-drawn="#kind=heap"]', state="attached")
        clicks = {what: page.evaluate(_TIME_A_CLICK, at) / 1000 for what, at in _CLICKS.items()}
        browser.close()
    if errors:
        raise BenchmarkError(f"the report's script failed: {errors[0]}")
    return _PageTimes(first_draw, clicks)
