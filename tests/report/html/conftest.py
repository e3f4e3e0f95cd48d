import pytest

from tests.support.browser import Report, chromium
from tests.support.cli import symbolize
from tests.support.profiles import write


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
        url = path.as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda each: each.url == url or complaints.append(each.url))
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
    return lambda *args: symbolize(*args, "--offline", "--engine", "builtin", "--cache", cache)


@pytest.fixture(scope="session")
def make_report(tmp_path_factory, run_offline):
    """From {file name: a profile, or its bytes} to the path of that dump's report."""

    def make(files, *options):
        folder = tmp_path_factory.mktemp("reported") / "dump" / "profiles"
        folder.mkdir(parents=True)
        for name, content in files.items():
            if isinstance(content, bytes):
                (folder / name).write_bytes(content)
            else:
                write(folder / name, content)
        run_offline(folder.parent, *options)
        return folder / "symbolize-report.html"

    return make
