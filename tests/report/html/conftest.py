import json
from functools import cache

import pytest

from tests.support.browser import Report, chromium
from tests.support.clusters import ask, put
from tests.support.services import DUMPS, SYMBOLS


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_report(browser):
    """Opens a file in a new tab. Any console message, or any request but for it, fails the test."""
    pages, complaints = [], []

    def open_file(path, fragment="", drawn=True, **options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}, **options})
        pages.append(page)
        page.set_default_timeout(20_000)
        url = path.as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on(
            "request", lambda sent: sent.url.partition("#")[0] == url or complaints.append(sent.url)
        )
        page.goto(url + fragment)
        report = Report(page)
        if drawn:
            report.settle()
        return report

    yield open_file
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="session")
def run_offline(tmp_path_factory):
    """The program, for fixtures that outlive a test's private cache."""
    cache = tmp_path_factory.mktemp("cache")
    return lambda *args: ask(*args, "--engine", "builtin", "--cache", cache)


@pytest.fixture(scope="session")
def make_report(tmp_path_factory, run_offline):
    """From {file name: stacks, a profile or its bytes} to the path of that dump's report."""

    def make(files, *options):
        folder = tmp_path_factory.mktemp("reported") / "dump" / "profiles"
        folder.mkdir(parents=True)
        for name, content in files.items():
            put(folder / name, content)
        run_offline(folder.parent, *options)
        return next(folder.parent.rglob("symbolize-report.html"))

    return make


@pytest.fixture(scope="session")
def service_report(tmp_path_factory, run_offline):
    """From the name of a real dump to its top folder and its report."""

    @cache
    def make(name, *options):
        dump = DUMPS[name].copy_to(tmp_path_factory.mktemp("service"))
        run_offline(dump, "--symbols", SYMBOLS, *options)
        return dump, next(dump.rglob("symbolize-report.html"))

    return make


@pytest.fixture(scope="session")
def answer(run_offline):
    """A command's JSON."""
    return lambda *args: json.loads(run_offline(*args, "--json", "--symbols", SYMBOLS).out)


@pytest.fixture(scope="session")
def assert_equals_top(answer):
    """The total, each node's total and every row of the table, against `top` with these options."""

    def title(row, by):
        source = ":".join(str(row[key]) for key in ("file", "line") if row.get(key))
        parts = row["name"], by == "line" and source, row["shared"] and "(shared code)"
        return " ".join(filter(None, parts))

    def check(report, dump, *options):
        top = answer("top", dump, *options)
        rows = [(title(e, top["by"]), e["flat"], e["cumulative"]) for e in top["functions"]]
        assert rows
        assert report.places() == rows
        assert report.total() == top["total"]
        shown = {name.removeprefix("node "): total for name, total in report.nodes().items()}
        assert {node["node"]: node["total"] for node in top["nodes"]}.items() <= shown.items()

    return check
